"""The recipes' data, their downloads from a local server, and `automator reproduce`."""

import hashlib
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from pages import opened
from samples import reviews

from ensemble_automator import InputError
from ensemble_automator.experiments.config import ReproduceConfig
from ensemble_automator.experiments.plan import make_plan
from ensemble_automator.experiments.recipes import loaders
from ensemble_automator.experiments.recipes.downloads import Remote, fetch
from ensemble_automator.experiments.reproduction import reproduce
from ensemble_automator.experiments.reproduction.measures import in_tenths

CONTENT = b"hello\n"
BY_SHA = Remote("a/50% x.png", "data/50% x.png", hashlib.sha256(CONTENT).hexdigest())
BY_BLOB = Remote("a/b.txt", "data/50% x.png", "ce013625030ba8dba906f756967f9e9ca394464a", "git blob")


@pytest.fixture
def server(tmp_path, monkeypatch):
    (tmp_path / "served/data").mkdir(parents=True)
    (tmp_path / "served/data/50% x.png").write_bytes(CONTENT)
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "served")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("AUTOMATOR_MIRROR", f"http://127.0.0.1:{running.server_port}/")
        monkeypatch.setenv("AUTOMATOR_DATA", str(tmp_path / "data"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield running
        running.shutdown()


def test_files_are_downloaded_once_and_checked(server, tmp_path):
    assert [path.read_bytes() for path in fetch([BY_SHA, BY_BLOB])] == [CONTENT] * 2
    (tmp_path / "served/data/50% x.png").write_bytes(b"changed")
    assert fetch([BY_SHA])[0].read_bytes() == CONTENT
    for remote in (BY_SHA, BY_BLOB):
        (tmp_path / "data" / remote.place).unlink()
        with pytest.raises(InputError, match="checksum"):
            fetch([remote])
    assert list((tmp_path / "data/a").iterdir()) == []


def test_a_missing_file_and_a_missing_network_are_told_apart(server):
    with pytest.raises(InputError, match="answered 404"):
        make_plan("loans", {})
    server.shutdown()
    server.server_close()
    with pytest.raises(InputError, match=r"there is no network.*AUTOMATOR_DATA"):
        make_plan("covid-ct", {})


def test_the_real_files_have_the_pinned_checksums(real_data):
    assert all(remote.matches((real_data / remote.place).read_bytes()) for remote in (loaders.LOANS, loaders.SOCCER))
    pinned = dict(pd.read_csv(loaders.CT_LIST)[["file", "sha256"]].to_numpy())
    originals = list((real_data / "covid_ct_originals").rglob("*.[pj]*"))
    assert [hashlib.sha256(file.read_bytes()).hexdigest() for file in originals] == [pinned[f.name] for f in originals]


def test_the_downloaded_spam_file_loses_its_index_its_second_label_and_its_repeats(server, tmp_path):
    frame = reviews().rename(columns={"review": "text", "mood": "label"})[["label", "text"]]
    (tmp_path / "data/spam").mkdir(parents=True)
    frame = pd.concat([frame, frame[:9]], ignore_index=True).assign(label_num=lambda f: (f["label"] == "bad") * 1)
    frame.to_csv(tmp_path / "data" / loaders.SPAM.place)
    data = make_plan("spam", {}).data
    assert (data.rows_read, [column.name for column in data.schema.features]) == (300, ["text"])
    assert "restates the target" in data.omitted["label_num"]


@pytest.mark.parametrize(
    ("name", "sizes", "credit"),
    [
        ("covid-ct", [425, 118, 203], "Xingyi Yang"),
        ("spam", [2937, 979, 979], "Metsis"),
        ("digits", [1079, 359, 359], "Alpaydin"),
    ],
)
def test_a_recipe_has_its_split_and_credits_its_makers(real_data, name, sizes, credit):
    data = make_plan(name, {}).data
    assert [len(rows) for rows in data.parts.values()] == sizes
    assert credit in data.notes[0]
    assert any("size and format alone" in finding for finding in data.audit) == (name == "covid-ct")


def test_tenths_are_fixed_and_closed_below():
    table = in_tenths(np.array([0, 0.0999, 1 - 0.9, 0.3, 1 - 0.7, 0.9, 1]), np.array([1, 0, 1, 1, 0, 1, 1], bool))
    assert table.to_dict("list") == {"count": [2, 1, 0, 2, 0, 0, 0, 0, 0, 2], "right": [1, 1, 0, 1, 0, 0, 0, 0, 0, 2]}


def test_reproduce_sets_the_reports_figures_beside_ours(real_data, cluster, browser, tmp_path):
    folder = reproduce(ReproduceConfig(only=["loans"], out=tmp_path / "out"))
    network, ensemble = pd.read_csv(folder / "results.csv").to_dict("records")
    tested = pd.read_csv(folder / "runs/loans-0/predictions.csv")
    assert ensemble["all"] == pytest.approx((tested["prediction"] == tested["Loan_Status"]).mean())
    assert network["half_literal"] < network["all"] < network["half_centroid"]
    assert set(pd.read_csv(folder / "tenths.csv").groupby(["model", "rule"])["count"].sum()) == {len(tested)}
    assert "| Loans | as the report has it |  | 75% | 86% |  |" in (folder / "results.md").read_text()
    page = opened(browser, SimpleNamespace(path=folder))
    assert (page.locator("figure svg").count(), page.locator("tr").count()) == (1, 6)
