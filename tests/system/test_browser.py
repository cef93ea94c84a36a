"""The report and the MLflow UI, in a real browser."""

import subprocess

import numpy as np
import pytest
from commands import AUTOMATOR, plain_environment
from pages import opened
from playwright.sync_api import expect
from tables import customers

import ensemble_automator as ea


@pytest.mark.parametrize(("fixture", "figures"), [("classified", 5), ("regressed", 4)])
@pytest.mark.parametrize("width", [900, 380])
def test_the_report_stands_alone_and_puts_words_first(browser, request, fixture, figures, width):
    run = request.getfixturevalue(fixture)
    page = opened(browser, run, width)
    assert f"{run.metrics['coverage']:.1%}" in page.locator(".finding", has_text="Coverage").inner_text()
    boxes = [figure.bounding_box() for figure in page.locator("figure svg").all()]
    assert len(boxes) == figures
    assert all(box["height"] > 50 and box["y"] > page.locator(".finding").last.bounding_box()["y"] for box in boxes)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert run.equations.query("pick")["equation"].item() in " ".join(page.locator(".equation").inner_text().split())
    page.get_by_text("The bins as a table").click()
    expect(page.locator("#bin-table tr:visible")).to_have_count(11)


def test_the_report_on_an_own_model_has_its_certificate_and_drift_but_no_cell_or_leaderboard(browser):
    frame = customers(1000).assign(p_yes=lambda f: 1 / (1 + np.exp((1120 - f["spend"]) / 50)), age=range(1000))
    frame = frame.astype({"income": object}).assign(income=lambda f: f["income"].mask(f["age"] == 7, "secret"))
    run = ea.calibrate(frame, "churn", time="joined", accuracy=0.9, quiet=True)
    page = opened(browser, run, 380)
    assert f"{run.metrics['accepted_share']:.1%}" in page.locator(".finding", has_text="certified").inner_text()
    assert f"{run.metrics['coverage_adaptive']:.1%}" in page.locator(".finding", has_text="Online").inner_text()
    assert [page.locator(part).count() for part in ("figure svg", "#drift", "#models")] == [7, 1, 0]
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
    assert "income" in run.info["left_out"]
    assert "secret" not in page.content()


def test_users_text_stays_text(browser, cluster, capsys):
    column, label = "<img src=x> [/bold] \x1b[2J", "</text><script>$\\frac$ 猫"
    frame = customers().drop(columns="spend").rename(columns={"age": column, "churn": "<b>y</b>"})
    frame["<b>y</b>"] = np.where(frame["<b>y</b>"] == "yes", label, "=1+1")
    run = ea.run(frame, "<b>y</b>", trials=1)
    page = opened(browser, run)
    assert page.locator("script, img").count() == 0
    assert page.locator("h1").inner_text() == "Predicting <b>y</b>"
    assert "<img src=x>" in page.locator(".equation").inner_text()
    assert page.locator("svg text", has_text=label).count() == 1
    printed = capsys.readouterr().out
    assert "[/bold]" in printed
    assert "\x1b" not in printed
    assert ",=1+1" not in (run.path / "predictions.csv").read_text()


def test_the_ui_link_opens_on_the_runs(browser, classified, workspace):
    with subprocess.Popen(
        [*AUTOMATOR, "ui"], cwd=workspace, env=plain_environment(), stdout=subprocess.PIPE, text=True
    ) as ui:
        try:
            page = browser.new_page(viewport={"width": 1400, "height": 2000})
            page.route(lambda url: not url.startswith("http://127.0.0.1"), lambda route: route.abort())
            page.goto(ui.stdout.readline().split()[-1])
            page.get_by_role("link", name=classified.path.name, exact=True).click(timeout=60_000)
            expect(page.get_by_text("accuracy_confident_half").first).to_be_visible(timeout=30_000)
        finally:
            ui.terminate()
