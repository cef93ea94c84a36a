"""For rows in time order: tests that they are exchangeable, and replays the test rows at a level that adapts."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ensemble_automator.conformal import ExchangeabilityMartingale
from ensemble_automator.conformal.labels import one_of_each
from ensemble_automator.conformal.online import Level
from ensemble_automator.data.dataset import Dataset, Rows
from ensemble_automator.experiments.config import Settings
from ensemble_automator.serving.trust import Arrays, Trust

FALSE_ALARMS = 0.01
POINTS = 100  # of each part, in the table


@dataclass(frozen=True)
class Drift:
    metrics: dict[str, float]
    table: pd.DataFrame  # by `row`, counted in time order from the first calibration row
    alarm_in: str | None  # the part in which the alarm was raised


def _in_time_order(rows: Rows, seed: int) -> np.ndarray:
    """Rows of one moment are shuffled: a file's order within it, such as by class, would look like drift."""
    if rows.time is None:
        return np.arange(len(rows))
    return np.lexsort((np.random.default_rng(seed).random(len(rows)), rows.time))


def _independent(rows: Rows, order: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Places in the order, and the rows to test there. A group's rows are alike by design: one stands for it."""
    if rows.groups is None:
        return np.arange(len(rows)), order
    chosen = one_of_each(rows.groups, len(rows), seed)
    starts = np.sort(np.unique(rows.groups[order], return_index=True)[1])
    return starts, pd.Series(chosen, rows.groups[chosen]).loc[rows.groups[order[starts]]].to_numpy()


def follow(trust: Trust, scored: Arrays, assessed: Arrays, data: Dataset, config: Settings) -> Drift:
    """From the calibration rows' scores and the assessed test rows."""
    martingale, parts, alarm_in = ExchangeabilityMartingale(FALSE_ALARMS, config.seed), [], None
    for name, rows, scores in (
        ("calibration", data.calibration, scored["score"]),
        ("test", data.test, assessed["score"]),
    ):
        order = _in_time_order(rows, config.seed)
        places, chosen = _independent(rows, order, config.seed)
        capital = pd.Series(martingale.update(scores[chosen]), places).reindex(range(len(rows))).ffill()
        parts.append(pd.DataFrame({"part": name, "log10_martingale": capital}))
        alarm_in = alarm_in or (name if martingale.alarm else None)

    truth, level = data.test.truth[order], Level(config.coverage)
    fixed = {name: values[order] for name, values in assessed.items()}
    adaptive = trust.at_level(fixed, level.follow(trust.true_p_values(fixed, truth), together=False))
    for name, answers in (("coverage", fixed), ("coverage_adaptive", adaptive)):
        parts[1][name] = trust.held(answers, truth).cumsum() / np.arange(1, len(truth) + 1)
    sizes = trust.sizes(adaptive)
    bounded = sizes[np.isfinite(sizes)]  # the first always is
    metrics = {
        "coverage_adaptive": trust.held(adaptive, truth).mean(),
        "coverage_adaptive_promised": level.promised,
        "set_size_adaptive" if data.target.classes else "interval_width_adaptive": bounded.mean(),
        **({} if data.target.classes else {"unbounded_share_adaptive": 1 - len(bounded) / len(sizes)}),
        "drift_log10_martingale": max(part["log10_martingale"].max() for part in parts),
        "drift_alarm": martingale.alarm,
    }
    table = pd.concat(parts, ignore_index=True)
    table.insert(0, "row", np.arange(1, len(table) + 1))
    points = [
        np.linspace(start, start + len(part) - 1, POINTS) for start, part in zip((0, len(parts[0])), parts, strict=True)
    ]
    shown = np.unique(np.concatenate([*points, [table["log10_martingale"].argmax()]]).astype(int))
    return Drift({name: float(value) for name, value in metrics.items()}, table.iloc[shown], alarm_in)
