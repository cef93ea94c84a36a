"""Looks for what would make a run's figures mislead, before anything is trained. It reports, and changes nothing."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ensemble_automator.data.dataset import Dataset, Rows
from ensemble_automator.experiments.finding import percent
from ensemble_automator.models.encoding import Encoder

FALSE_ALARMS = 0.01  # of each check
LEAST_GAIN = 0.25  # the share of guessing's errors that a file's traits must put right
LEAST_GAP = 0.1  # between two distributions, as a share of the rows
MOST_ROWS = 5_000
MOST_NAMED = 4


def _some(rows: Rows) -> Rows:
    return rows.take(np.sort(np.random.default_rng(0).permutation(len(rows))[:MOST_ROWS]))


def _file_traits(pictures: pd.Series) -> pd.DataFrame:
    traits = pd.DataFrame(
        [(own.width, own.height, own.width / own.height, own.bytes, own.encoding) for own in pictures],
        columns=["width", "height", "shape", "bytes", "format"],
    )
    # Among files of one shape and format, the bytes only measure how much detail the pixels have.
    is_uniform = len(traits.drop_duplicates(["width", "height", "format"])) == 1
    return pd.get_dummies(traits.assign(bytes=0) if is_uniform else traits)


def _shortcut(data: Dataset) -> Iterator[str]:
    """A forest that sees no pixel is trained and tested as the model will be."""
    if not (data.schema.image and data.target.classes):
        return
    train, test = _some(data.train), _some(data.test)
    traits = _file_traits(pd.concat([rows.features[data.schema.image.name] for rows in (train, test)]))
    if (traits.nunique() == 1).all():
        return
    from scipy.stats import binom
    from sklearn.ensemble import RandomForestClassifier

    forest = RandomForestClassifier(60, min_samples_leaf=3, random_state=0).fit(traits[: len(train)], train.truth)
    right, guess = forest.predict(traits[len(train) :]) == test.truth, np.bincount(test.truth).max() / len(test)
    if right.mean() > guess + LEAST_GAIN * (1 - guess) and binom.sf(right.sum() - 1, len(test), guess) < FALSE_ALARMS:
        yield (
            f"The files' size and format alone, with no pixels, predict the class of {percent(right.mean())} of the "
            f"test images; guessing gets {percent(guess)}. The classes were saved in different ways, so the model may "
            "learn where an image came from, and not what it shows."
        )


def _gap(first: pd.Series, second: pd.Series) -> tuple[float, float]:
    """The distance between two samples' distributions, and its p-value."""
    from scipy.stats import chi2_contingency, ks_2samp

    if first.dtype.kind == "f":
        result = ks_2samp(first.fillna(-np.inf), second.fillna(-np.inf), method="asymp")
        return result.statistic, result.pvalue
    both = pd.concat([first, second], ignore_index=True).fillna("")
    both = both.where(both.map(both.value_counts()) >= 10, "\0")  # rare values are one, or the test would be wrong
    counts = pd.crosstab(np.arange(len(both)) < len(first), both).to_numpy()
    return np.abs(np.diff(counts / counts.sum(axis=1, keepdims=True), axis=0)).sum() / 2, chi2_contingency(
        counts
    ).pvalue


def _independent(rows: Rows) -> Rows:
    rows = rows.take(np.random.default_rng(0).permutation(len(rows)))
    return _some(rows if rows.groups is None else rows.take(np.unique(rows.groups, return_index=True)[1]))


def _shift(data: Dataset) -> Iterator[str]:
    """Each column is tested, with Bonferroni's correction. So is each descriptor, common word, and the target."""
    columns = [column for column in data.schema.features if column.name != data.time_column]
    parts = _independent(data.calibration), _independent(data.test)
    encoder = Encoder.from_rows(_some(data.train).features, columns).showing_commonest()
    frames = [encoder.readable(rows.features) for rows in parts]
    pairs = {name: [frame[name] for frame in frames] for name in frames[0]}
    pairs[data.schema.target] = [pd.Series(rows.truth, dtype="str" if data.target.classes else float) for rows in parts]
    gaps = {name: _gap(*pair) for name, pair in pairs.items()}
    moved = [name for name, (gap, p_value) in gaps.items() if gap >= LEAST_GAP and p_value < FALSE_ALARMS / len(gaps)]
    if moved := sorted(moved, key=lambda name: -gaps[name][0]):
        more = f" and {len(moved) - MOST_NAMED} more" if len(moved) > MOST_NAMED else ""
        yield (
            f"The test rows differ from the calibration rows in {', '.join(moved[:MOST_NAMED])}{more}. Coverage is "
            "promised only for rows like the calibration rows, so it may fall short on these."
        )


def audit(data: Dataset, is_split_at_random: bool) -> list[str]:
    return [*_shortcut(data), *(() if is_split_at_random else _shift(data))]
