"""Tests, as rows arrive, whether they are exchangeable, which is all that conformal prediction assumes."""

from typing import Any

import numpy as np

from ensemble_automator.compiled import kernel
from ensemble_automator.conformal import inputs

_BETS = np.array([-1.8, -1.0, -0.4, 0.0, 0.4, 1.0, 1.8])  # a bet e pays 1 + e × (p - 1/2)
_JUMPS = np.array([1e-5, 1e-3, 1e-2, 1e-1, 1.0])  # the share of a gambler's capital that is spread anew at each step


@kernel("i8[:] i8[:]! i8[:]!")
def _count_earlier(ranks: np.ndarray, above: np.ndarray, tied: np.ndarray) -> None:
    """Adds how many earlier rows rank above each row, and level with it, by a Fenwick tree."""
    tree, seen = np.zeros(len(ranks) + 1, np.int32), np.zeros(len(ranks), np.int32)
    for row in range(len(ranks)):
        at, up_to = ranks[row] + 1, 0
        while at > 0:
            up_to, at = up_to + tree[at], at & (at - 1)
        above[row] += row - up_to
        tied[row] += seen[ranks[row]]
        seen[ranks[row]] += 1
        at = ranks[row] + 1
        while at < len(tree):
            tree[at] += 1
            at += at & -at


@kernel("f8[:] f8[:,:]! f8[:]! f8[:]!")
def _bet(p_values: np.ndarray, stakes: np.ndarray, logs: np.ndarray, out: np.ndarray) -> None:
    """`stakes` are each gambler's shares on the bets, and `logs` the log of its capital. Writes log10 of the mean."""
    for row in range(len(p_values)):
        best = -np.inf
        for gambler in range(len(_JUMPS)):
            total, jump = 0.0, _JUMPS[gambler]
            for bet in range(len(_BETS)):
                stake = (1 - jump) * stakes[gambler, bet] + jump / len(_BETS)
                stakes[gambler, bet] = stake * (1 + _BETS[bet] * (p_values[row] - 0.5))
                total += stakes[gambler, bet]
            for bet in range(len(_BETS)):
                stakes[gambler, bet] *= 1 / total
            logs[gambler] += np.log(total)
            best = max(best, logs[gambler])
        total = 0.0
        for gambler in range(len(_JUMPS)):
            total += np.exp(logs[gambler] - best)
        out[row] = (best + np.log(total / len(_JUMPS))) / np.log(10)


class ExchangeabilityMartingale:
    """The capital, from 1, of a gambler who bets against exchangeability: Vovk's composite jumper.

    Each score gets a smoothed p-value among all scores so far. If the rows are exchangeable those are independent and
    uniform, and the chance that the capital ever reaches 1 / `false_alarms` is at most `false_alarms`, however often it
    is looked at. Silence does not prove exchangeability.

    >>> m = ExchangeabilityMartingale()
    >>> _ = m.update(np.random.default_rng(0).normal(size=500))
    >>> m.alarm
    False
    >>> _ = m.update(np.random.default_rng(1).normal(2, size=100))
    >>> m.alarm
    True
    """

    def __init__(self, false_alarms: float = 0.01, seed: int = 0) -> None:
        self.false_alarms = inputs.share(false_alarms, "false_alarms")
        self.count = 0
        self.log10_capital = 0.0
        self.alarm_at: int | None = None  # the score, counted from 0, that raised the alarm
        self._rng = np.random.default_rng(
            [inputs.whole(seed, "seed", 0), 1]
        )  # not the stream that a caller's seed gives
        self._runs: list[np.ndarray] = []  # the scores so far, as sorted runs that each at least halve in length
        self._stakes, self._logs = np.full((len(_JUMPS), len(_BETS)), 1 / len(_BETS)), np.zeros(len(_JUMPS))

    @property
    def alarm(self) -> bool:
        return self.alarm_at is not None

    def update(self, scores: Any) -> np.ndarray:
        """Takes scores (n,) in order of arrival, such as a `nonconformity`. Returns log10 of the capital after each."""
        scores = inputs.vector(scores, "scores")
        out = np.empty(len(scores))
        for block in inputs.blocks(len(scores), 1):
            _bet(self._p_values(scores[block]), self._stakes, self._logs, out[block])
            reached = out[block] >= -np.log10(self.false_alarms)
            if self.alarm_at is None and reached.any():
                self.alarm_at = self.count + int(reached.argmax())
            self.count, self.log10_capital = self.count + len(reached), float(out[block.stop - 1])
        return out

    def _p_values(self, scores: np.ndarray) -> np.ndarray:
        distinct, ranks = np.unique(scores, return_inverse=True)
        above, at_least = np.zeros((2, len(distinct)), np.int64)
        for run in self._runs:
            above += len(run) - np.searchsorted(run, distinct, "right")
            at_least += len(run) - np.searchsorted(run, distinct, "left")
        above, tied = above[ranks], (at_least - above)[ranks]
        _count_earlier(ranks, above, tied)
        run = np.sort(scores)
        while self._runs and len(self._runs[-1]) < 2 * len(run):
            run = np.concatenate([self._runs.pop(), run])
            run.sort()
        self._runs.append(run)
        return (above + self._rng.random(len(scores)) * (tied + 1)) / (self.count + np.arange(1, len(scores) + 1))
