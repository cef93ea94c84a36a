"""Wall time of each command and of its Python form, as the median of several tries. Needs the recipes' data."""

import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer

import ensemble_automator as ea
from ensemble_automator.experiments.recipes import RECIPES
from ensemble_automator.models.vocabulary import Vocabulary


def report(name, action, tries):
    seconds = []
    for _ in range(tries):
        started = time.perf_counter()
        action()
        seconds.append(time.perf_counter() - started)
    print(f"{name:<48}{statistics.median(seconds):8.3f} s", flush=True)


def command(line, folder=None):
    """In a new folder unless one is given, so that a run pays for creating its MLflow store."""
    with tempfile.TemporaryDirectory() as empty:
        arguments = [sys.executable, "-m", "ensemble_automator", *line.split()]
        status = subprocess.run(arguments, cwd=folder or empty, stdout=subprocess.DEVNULL).returncode
        assert status == 0 or (status == 1 and line.startswith("monitor"))


def media(scratch):
    """A model of texts and one of images, with the TF-IDF beside scikit-learn's."""
    texts, scans = RECIPES["spam"].load().cells, RECIPES["covid-ct"].load()
    paths = pd.DataFrame({"image": scans.files("image")})
    for name, rows, counts in (("spam", texts, (1, 5_000)), ("covid-ct", paths, (1, 200))):
        report(f"automator run {name}", lambda name=name: command(f"run {name} --out {name}", scratch), 1)
        predictor = ea.load(Path(scratch, name))
        for count in counts:
            frame = rows.sample(count, replace=count > len(rows), random_state=0)
            frame.to_csv(Path(scratch, "rows.csv"), index=False)
            report(
                f"automator predict, {count:,} of {name}",
                lambda name=name: command(f"predict {name} rows.csv", scratch),
                1,
            )
            report(f"Predictor.predict, {count:,} of {name}", partial(predictor.predict, frame), 3 if count == 1 else 1)

    def ours():
        vocabulary = Vocabulary.from_texts(texts["text"], "", 2)
        vocabulary.tf_idf(vocabulary.read(texts["text"]))

    report("TF-IDF of spam", ours, 3)
    theirs = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True)
    report("scikit-learn's TfidfVectorizer", lambda: theirs.fit_transform(texts["text"]), 3)


if __name__ == "__main__":
    report("automator --help", lambda: command("--help"), 9)
    report("automator run demo", lambda: command("run demo"), 3)
    with tempfile.TemporaryDirectory() as scratch:
        command("run demo --trials 2 --out run", scratch)
        predictor, rows = ea.load(Path(scratch, "run")), RECIPES["demo"].load().cells
        for count in (1, 500, 100_000):
            frame = rows.sample(count, replace=True, random_state=0)
            frame.to_csv(Path(scratch, "rows.csv"), index=False)
            report(f"automator predict, {count:,} rows", lambda: command("predict run rows.csv", scratch), 3)
            report(f"Predictor.predict, {count:,} rows", lambda frame=frame: predictor.predict(frame), 3)
            report(f"automator monitor, {count:,} rows", lambda: command("monitor run rows.csv", scratch), 1)
            with chdir(scratch):
                report(f"ea.monitor, {count:,} rows", partial(ea.monitor, "run", frame, quiet=True), 3)
        media(scratch)
        rng = np.random.default_rng(0)
        for count in (1_000, 1_000_000):
            frame = pd.DataFrame(rng.normal(size=(count, 10)).round(3), columns=list("abcdefghij"))
            frame = frame.assign(y=frame["a"] > rng.logistic(size=count), probability=1 / (1 + np.exp(-frame["a"])))
            frame.to_csv(file := Path(scratch, "scores.csv"), index=False)
            report(f"automator calibrate, {count:,} rows", lambda file=file: command(f"calibrate {file} --target y"), 3)
            with chdir(scratch):
                report(f"ea.calibrate, {count:,} rows", lambda frame=frame: ea.calibrate(frame, "y", quiet=True), 3)
