"""Whole runs on text and on images."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pages import opened
from samples import TELLING, class_folders, reviews, tiny_backbone

import ensemble_automator as ea
from ensemble_automator.experiments import pipeline
from ensemble_automator.experiments.reproduction.measures import alone

FIXTURES = Path(__file__).parents[1] / "fixtures/media-format-4"
MARKUP = "<script>alert(1)</script>"


def finished(source, **settings):
    return pipeline.run(source, settings, started=0, dry_run=False, quiet=True)


@pytest.fixture(scope="module")
def texts(cluster):
    frame = reviews().drop(columns="stars")
    frame["review"] = [f"{MARKUP} secret{at} {text}" for at, text in enumerate(frame["review"])]
    frame.loc[:2, "review"] = ["", None, "superb " * 100_000]
    return finished(frame, target="mood", trials=3)


@pytest.fixture(scope="module")
def images(cluster, tmp_path_factory):
    root = tmp_path_factory.mktemp("images")
    return finished(class_folders(root / "scans"), backbone=tiny_backbone(root / "tiny"), trials=2, log_examples=False)


def logged_files(run):
    from mlflow import MlflowClient

    place = run.info["mlflow"]
    store = Path(MlflowClient(place["uri"]).get_run(place["run_id"]).info.artifact_uri.removeprefix("file://"))
    return {file.name: file.read_text() for file in store.rglob("*.*")}


def test_a_text_is_learnt_beside_a_number_and_explained_by_its_words(texts):
    run, new = texts.run, reviews(200, seed=1)
    assert run.info["columns"] == {"price": "number", "review": "text"}
    assert set(run.leaderboard["family"]) == {"tfidf", "lstm", "lightgbm"}
    words = set(re.findall(r"has\((\w+)\)", run.equations.query("pick")["equation"].item()))
    assert len(words & {*TELLING["good"], *TELLING["bad"]}) >= 2
    answers = ea.load(run.path).predict(new, details=True)
    assert (answers["prediction"] == new["mood"]).mean() > 0.95
    pd.testing.assert_frame_equal(ea.load(run.path).predict(new[7:8], details=True), answers[7:8])


def test_empty_unknown_and_very_long_texts_get_answers(texts):
    odd = pd.DataFrame({"review": [None, "", "ไม่ดี", "awful broken " * 100_000], "price": 9.0})
    answers = ea.load(texts.run.path).predict(odd)
    assert answers.notna().all(axis=None)
    assert answers["prediction"].iloc[-1] == "bad"
    assert ea.load(texts.run.path).predict(odd[:0]).empty


def test_distance_scores_use_the_networks_own_features(texts, images):
    for own in (texts, images):
        predictor = ea.load(own.run.path)
        assert predictor.model.lens or predictor.model.backbone
        assert predictor.trust.centroids.points.shape == (2, 2 * 8 * 2 if predictor.model.backbone else 64)
        assert own.run.metrics["accuracy_confident_half_centroid"] > 0.9


def test_the_reports_network_can_be_tested_alone(texts, images):
    for own, architecture in ((texts, "lstm"), (images, "cnn")):
        network = alone(own.results, 0)
        assert {net.architecture for member in network.predictor.model.members for net in member.models} == {
            architecture
        }
        assert network.metrics["accuracy"] > 0.9


def test_images_are_predicted_from_a_folder_a_file_or_a_table(images, tmp_path):
    predictor, root = ea.load(images.run.path), class_folders(tmp_path, 20, seed=1, side=40)
    answers = predictor.predict(root)
    assert (answers["prediction"] == answers["image"].str.split("/").str[0]).mean() > 0.9
    listed = predictor.predict(pd.DataFrame({"image": [str(root / name) for name in answers["image"]]}))
    pd.testing.assert_frame_equal(listed.iloc[:, 1:], answers.iloc[:, 1:])
    pd.testing.assert_frame_equal(predictor.predict(root / answers["image"][0]).iloc[:, 1:], answers.iloc[:1, 1:])
    assert images.run.metrics["fidelity"] > 0.7
    assert re.search("(top_left|bottom_right)", images.run.equations.query("pick")["equation"].item())


def test_occlusion_finds_what_tells_the_class(texts, images):
    for shown in images.results.showcase[:3]:
        corner = np.unravel_index(shown.image_support.argmax(), shown.image_support.shape)
        assert max(corner) <= 1 or min(corner) >= 3
    for shown in texts.results.showcase[:3]:
        assert shown.pieces[shown.text_support.argmax()].strip() in TELLING["good"] + TELLING["bad"]


def test_the_report_shows_examples_and_mlflows_copy_has_none(browser, texts, images):
    page = opened(browser, images.run)
    assert page.evaluate("[...document.images].map(image => image.naturalWidth)") == [224] * 12
    assert "".join(opened(browser, texts.run).locator(".card .text").all_inner_texts()).count(MARKUP[:8]) >= 4
    for own, private in ((texts, "secret"), (images, "data:image/jpeg"), (images, "scan0-")):
        files = logged_files(own.run)
        assert private in (own.run.path / "report.html").read_text()
        assert "--log-examples" in files["report.html"]
        assert [name for name, content in files.items() if private in content] == []


def test_a_quantity_from_text_with_its_examples_logged_when_asked(cluster):
    run = ea.run(reviews().drop(columns="mood"), "stars", trials=2, log_examples=True, quiet=True)
    assert run.metrics["r2"] > 0.85
    assert logged_files(run)["report.html"].count('class="card"') == 6


@pytest.mark.parametrize(("name", "source"), [("text", "new.csv"), ("images", "new")])
def test_the_released_format_still_opens(name, source):
    folder = FIXTURES / name
    assert ea.open_run(folder).metrics["accuracy"] > 0.9
    answers, expected = ea.load(folder).predict(folder / source, details=True), pd.read_csv(folder / "answers.csv")
    answers["set"] = answers["set"].map(json.dumps)
    pd.testing.assert_frame_equal(answers.drop(columns="reason"), expected.drop(columns="reason"), atol=1e-4)
