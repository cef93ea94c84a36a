"""Each recipe's data, as a table."""

import re
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from ensemble_automator.data.folders import IMAGE, read_class_folders
from ensemble_automator.data.prose import text_keys
from ensemble_automator.data.readers import read_table
from ensemble_automator.data.table import ReadOptions, Table
from ensemble_automator.errors import InputError
from ensemble_automator.experiments.recipes.downloads import Remote, cache_folder, data_folder, fetch

LOANS = Remote(
    "loans/train.csv", "data/ANN/loan/train.csv", "8c2cc67a13279ec746b15f76f14e8503154274ef7f221d2437033b4407c80ca8"
)
SPAM = Remote(
    "spam/spam_ham_dataset.csv",
    "data/RNN/spam/spam_ham_dataset.csv",
    "9d3a28e357600f9462eb27283ec2569c0aebbae1",
    "git blob",
)
SOCCER = Remote(
    "soccer/soccerdatacsv.csv",
    "data/actor-critic/soccerdatacsv.csv",
    "b85f6fd86f6fce39112b0999a9d718e12a368827fb76e7016bd04feedfb9a723",
)
CT_LIST = Path(__file__).with_name("covid_ct.csv")


def _table(remote: Remote, target: str) -> Table:
    return read_table(fetch([remote])[0], [target], ReadOptions())


def breast_cancer() -> Table:
    from sklearn.datasets import load_breast_cancer

    data = load_breast_cancer(as_frame=True)
    return read_table(data.data.assign(diagnosis=data.target_names[data.target]), [], ReadOptions())


def digits() -> Table:
    """As image files in the user's cache, so that there are some to predict on."""
    if not (folder := cache_folder() / "digits").is_dir():
        try:
            folder.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
                _write_digits(Path(scratch, "digits"))
                with suppress(OSError):  # another run was first
                    Path(scratch, "digits").rename(folder)
        except OSError as error:
            raise InputError(f"Cannot write the digits to {folder}: {error.strerror}.") from None
    return read_class_folders(folder, "digit", with_subfolder=False)


def _write_digits(folder: Path) -> None:
    from PIL import Image
    from sklearn.datasets import load_digits

    data = load_digits()
    for number, (pixels, digit) in enumerate(zip(data.images, data.target, strict=True)):
        (folder / str(digit)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.round(pixels * 255 / 16).astype(np.uint8)).save(folder / str(digit) / f"{number:04}.png")


def loans() -> Table:
    return _table(LOANS, "Loan_Status")


def spam() -> Table:
    """Without repeats. The same corpus as `enron1.csv` serves in place of the download."""
    is_at_hand = not (data_folder() / SPAM.place).is_file() and (data_folder() / "spam/enron1.csv").is_file()
    table = _table(replace(SPAM, place="spam/enron1.csv") if is_at_hand else SPAM, "label")
    repeats = text_keys(table.cells[table.find("text")]).duplicated().to_numpy()
    table.notes.append(f"{repeats.sum():,} repeated texts are left out.")
    return table.where(~repeats)


def soccer() -> Table:
    """The statistics. Names, goals, assists and cards mostly sit on the row below, so they are not read."""
    table = _table(SOCCER, "performance")
    statistics = table.cells.loc[:, table.find("Shots") : table.find("AccThB")].drop(
        columns="keypasses", errors="ignore"
    )
    return replace(table, cells=statistics.assign(performance=table.cells[table.find("performance")]))


def _origin(folder: str, file: str) -> str:
    """A COVID image is named for the paper that it was cut from. The others are numbered, a patient's in a run."""
    if folder == "CT_COVID":
        return re.split(r"-p\d|_\d+%|%", file)[0]
    number = int(re.split(r"\D", file)[0] or 0)
    return f"figure {number}" if file.endswith(".jpg") else f"run {number // 25}"


def covid_ct() -> Table:
    """The official lists: the validation images calibrate."""
    listed = pd.read_csv(CT_LIST)
    listed.index += 1
    paths = listed["folder"] + "/" + listed["file"]
    fetch(
        [Remote(f"covid_ct/{path}", f"data/CNN/{path}", own) for path, own in zip(paths, listed["sha256"], strict=True)]
    )
    return Table(
        "covid-ct",
        pd.DataFrame({IMAGE: paths, "label": listed["folder"]}),
        folder=data_folder() / "covid_ct",
        parts=listed["split"].replace("val", "calibration"),
        kin=listed["folder"].combine(listed["file"], _origin),
    )
