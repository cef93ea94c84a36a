"""A file that is read in pieces gets the answers of the whole file."""

import io
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import kill_first
from hypothesis import given
from hypothesis import strategies as st
from tables import customers

import ensemble_automator as ea
from ensemble_automator.data.text import BLANKS, as_categories, as_text
from ensemble_automator.data.writers import to_csv

FIXTURES = Path(__file__).parents[1] / "fixtures"
RUN, IMAGES = FIXTURES / "format-4/classification", FIXTURES / "media-format-4/images"
ROWS = customers(240, seed=2).drop(columns=["spend", "churn"])


@pytest.fixture(autouse=True)
def _small_pieces(monkeypatch):
    monkeypatch.setattr("ensemble_automator.data.pieces.PIECE_BYTES", 1_500)


def streamed(file, run=RUN):
    ea.predict(run, file, (out := io.BytesIO()).write)
    return out.getvalue().decode()


def whole(data, run=RUN):
    return to_csv(ea.load(run).predict(data))


LATE_DAYS = ROWS.assign(joined=pd.Timestamp("2023-02-01") + pd.to_timedelta(np.arange(240) // 16, "D"))
LATE_CENTS = ROWS.assign(income=ROWS["income"].round().where(ROWS.index < 239, 50_000.5))
QUOTED = ROWS.assign(note='a "b",\n' * 30)
FORMS = {
    "plain": (ROWS, lambda f: f.to_csv(index=False).encode()),
    "windows": (ROWS, lambda f: f.to_csv(index=False, sep=";", decimal=",", lineterminator="\r\n").encode("cp1252")),
    "utf-16": (ROWS, lambda f: f.to_csv(index=False, sep="\t").encode("utf-16")),
    "lines in cells": (ROWS, lambda f: QUOTED.to_csv(index=False).encode()),
    "day first, shown late": (LATE_DAYS, lambda f: f.to_csv(index=False, date_format="%d/%m/%Y").encode()),
    "month first, shown late": (LATE_DAYS, lambda f: f.to_csv(index=False, date_format="%m/%d/%Y").encode()),
    "decimal comma, shown late": (
        LATE_CENTS,
        lambda f: f.to_csv(
            index=False, sep=";", float_format=lambda x: f"{x:,.0f}".replace(",", ".") + ",5" * bool(x % 1)
        ).encode(),
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_clean_answers(tmp_path, form):
    frame, save = FORMS[form]
    (tmp_path / "rows.csv").write_bytes(save(frame))
    assert streamed(tmp_path / "rows.csv") == whole(frame)


def test_a_title_a_total_and_a_faulty_row_are_found_in_any_piece(tmp_path):
    text = "Customers\n" + ROWS.to_csv(index=False) + "\n" * 3_000
    (file := tmp_path / "rows.csv").write_text(f"{text}Total,{ROWS['age'].sum()},,,\n")
    with pytest.warns(ea.InputWarning, match="header|is a total") as warned:
        assert streamed(file) == whole(ROWS)
    assert len(warned) == 2
    for row, message in (("C1,old,1,Zürich,2023-01-01", "row 3243, column 'age'"), ("C1,2", "row 3243: 2 cells")):
        file.write_text(text + row)
        with pytest.raises(ea.InputError, match=message):
            ea.predict(RUN, file, tmp_path / "out.csv")
        assert list(tmp_path.iterdir()) == [file]


def test_parquet_keeps_its_index_and_its_whole_numbers(tmp_path):
    ids = pd.array(2**60 + np.arange(240), "Int64")
    ids[200] = None
    for frame in (ROWS.assign(customer_id=ids), ROWS.drop(columns="customer_id").rename_axis("customer_id")):
        listed = frame if "customer_id" in frame else frame.reset_index()
        frame.to_parquet(tmp_path / "rows.parquet", row_group_size=100)
        assert ea.predict(RUN, tmp_path / "rows.parquet", tmp_path / "out.parquet") == 240
        assert to_csv(pd.read_parquet(tmp_path / "out.parquet", dtype_backend="numpy_nullable")) == whole(listed)


def test_large_data_goes_through_actors_in_order_even_if_one_is_killed(cluster, tmp_path, monkeypatch, capfd):
    monkeypatch.setattr("ensemble_automator.experiments.batch.LARGE_ROWS", 100)
    frame = customers(20_000, seed=3)
    frame.to_csv(file := tmp_path / "rows.csv", index=False)
    with ThreadPoolExecutor() as pool:
        killed = pool.submit(kill_first, "MapBatches(_Worker)).submit")
        assert streamed(file) == whole(frame)
    assert killed.result() is None


def test_many_images_go_to_the_actors_as_bytes_and_a_broken_one_is_named(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr("ensemble_automator.experiments.batch.LARGE_EMBEDDED", 1)
    monkeypatch.setattr("ensemble_automator.experiments.batch.LARGE_MEDIA", 1)
    folder = (IMAGES / "new").copy(tmp_path / "new")
    expected = whole(folder, IMAGES)
    (folder / "zzz.png").write_bytes(b"not an image")
    for number in range(128):
        next(folder.rglob("scan*.png")).copy(folder / f"z{number}.png")
    with pytest.raises(ea.InputError, match=r"^Cannot read the image zzz\.png"):
        ea.predict(IMAGES, folder, (out := io.BytesIO()).write, workers=1)
    assert out.getvalue().decode().startswith(expected)


@given(
    st.lists(
        st.one_of(
            st.none(), st.sampled_from([*BLANKS, "Na", " NA ", "\tx\xa0"]), st.text(max_size=3), st.integers(2, 5)
        )
    )
)
def test_both_readers_of_text_agree(cells):
    series = pd.Series(cells, dtype=object)
    assert pd.array(as_categories(cells, BLANKS), "str").equals(as_text(series).array)
