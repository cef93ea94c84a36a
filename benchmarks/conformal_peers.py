"""The conformal library beside five peers (see peers.txt), on one thread, through each one's public calls.

Every library gets the same inputs, with no model to run: float64 and 1,000 calibration rows, unless stated. A
peer is timed on the whole input and on chunks that suit the cache. One that would take over two
seconds is timed on part of the rows and scaled up. The scores that crepes takes are worked out before its clock starts.
"""

import sys
import time
import warnings
from unittest.mock import MagicMock

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from ensemble_automator.conformal import ConformalClassifier, ConformalRegressor

# TorchCP imports its graph, language-model and training parts, none of which is timed, along with the rest.
sys.modules.update({name: MagicMock() for name in ("torchsort", "torchcp.graph", "torchcp.llm", "torchcp.regression")})
sys.modules.setdefault("tqdm", MagicMock())

import crepes
from deel.puncc import classification as puncc_sets
from deel.puncc import regression as puncc_intervals
from deel.puncc.api.prediction import BasePredictor
from mapie.classification import SplitConformalClassifier
from mapie.regression import SplitConformalRegressor
from nonconformist.icp import IcpClassifier, IcpRegressor
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from torchcp.classification import predictor as torch_predictors
from torchcp.classification import score as torch_scores


class Given(ClassifierMixin, BaseEstimator):
    """A classifier whose input is its output."""

    def fit(self, p, y=None):
        self.classes_, self.n_features_in_ = np.arange(p.shape[1]), p.shape[1]
        return self

    def predict_proba(self, p):
        return p

    def predict(self, p):
        return p.argmax(axis=1)


class Same(RegressorMixin, BaseEstimator):
    fitted_ = True

    def fit(self, x, y):
        return self

    def predict(self, x):
        return x[:, 0] if x.shape[1] == 1 else x


class Nonconformity:
    def score(self, x, y):
        return np.abs(x[:, 0] - y) if x.shape[1] == 1 else 1 - x[np.arange(len(y)), y]

    def predict(self, x, scores, significance):
        return x + scores[int(significance * (len(scores) + 1)) - 1] * np.array([-1, 1])


def torchcp(p, y, score="LAC", kind="SplitPredictor"):
    peer = getattr(torch_predictors, kind)(getattr(torch_scores, score)("identity"), torch.nn.Identity(), device="cpu")
    peer.calculate_threshold(torch.from_numpy(p), torch.from_numpy(y), 0.1)
    return peer


def crepes_classifier(p, y, by_class=False):
    return crepes.ConformalClassifier().fit(1 - p[np.arange(len(y)), y], bins=y if by_class else None)


def nonconformist(p, y, by_class=False):
    peer = IcpClassifier(Nonconformity(), (lambda row: row[1]) if by_class else None, smoothing=False)
    peer.calibrate(p, y)
    return peer


def p_values(p, y, new):
    theirs, torched = crepes_classifier(p, y), torchcp(p, y)
    return {
        "ours": (ConformalClassifier().calibrate(p, y).p_values, new),
        "crepes": (lambda scores: theirs.predict_p(scores, smoothing=False), 1 - new),
        "nonconformist": (nonconformist(p, y).predict, new),
        "TorchCP": (torched.predict_p, torch.from_numpy(new)),
    }


def sets(p, y, new, score, by_class=False):
    torched = torchcp(p, y, score.upper(), "ClassConditionalPredictor" if by_class else "SplitPredictor")
    kind = getattr(puncc_sets, "ClasswiseLAC" if by_class else score.upper())
    punc = kind(BasePredictor(Same(), is_trained=True), train=False)
    punc.fit(X_calib=p, y_calib=y)
    calls = {
        "ours": (ConformalClassifier(score, by_class).calibrate(p, y).predict_set, new),
        "TorchCP": (torched.predict_with_logits, torch.from_numpy(new)),
        "puncc": (lambda rows: punc.predict(rows, alpha=0.1), new),
    }
    if len(new) == 1:  # puncc raises an error on one row
        del calls["puncc"]
    if not by_class:
        mapie = SplitConformalClassifier(Given().fit(p), 0.9, score, prefit=True).conformalize(p, y)
        calls["MAPIE"] = mapie.predict_set, new
    if score == "lac":
        theirs, old = crepes_classifier(p, y, by_class), nonconformist(p, y, by_class)
        calls["nonconformist"] = lambda rows: old.predict(rows, 0.1), new
        if not by_class:
            calls["crepes"] = lambda scores: theirs.predict_set(scores, confidence=0.9, smoothing=False), 1 - new
    return calls


def intervals(predicted, true, new):
    theirs, old = crepes.ConformalRegressor().fit(true - predicted), IcpRegressor(Nonconformity())
    old.calibrate(predicted[:, None], true)
    punc = puncc_intervals.SplitCP(BasePredictor(Same(), is_trained=True), train=False)
    punc.fit(X_calib=predicted[:, None], y_calib=true)
    mapie = SplitConformalRegressor(Same(), 0.9, prefit=True).conformalize(predicted[:, None], true)
    return {
        "ours": (ConformalRegressor().calibrate(predicted, true).predict_interval, new),
        "crepes": (lambda rows: theirs.predict_int(rows, confidence=0.9), new),
        "nonconformist": (lambda rows: old.predict(rows, 0.1), new[:, None]),
        "puncc": (lambda rows: punc.predict(rows, alpha=0.1), new[:, None]),
        "MAPIE": (mapie.predict_interval, new[:, None]),
    }


def seconds(call, rows, chunk):
    """The best of several passes over the rows."""
    pieces = [rows[start : start + chunk] for start in range(0, len(rows), chunk)]
    pieces *= (repeats := 200 if len(rows) == 1 else 1)
    call(pieces[0])
    best, began = np.inf, time.perf_counter()
    while time.perf_counter() - began < 0.5:
        started, kept = time.perf_counter(), []
        for piece in pieces:
            kept.append(call(piece))
            if len(rows) > 1 and time.perf_counter() - started > 2:
                break
        best = min(best, (time.perf_counter() - started) * len(pieces) / len(kept) / repeats)
    return best


def fastest(call, rows):
    """The time for the whole input in one call, where that is quick enough to try; and the best in any chunks."""
    width, times = np.prod(rows.shape[1:], dtype=int), {}
    for chunk in sorted({min(len(rows), max(2, cells // width)) for cells in (200, 2_000, 30_000, 200_000, 10**8)}):
        if chunk > 1000 and min(times.values(), default=0) / len(rows) * chunk > 0.5:  # it may exhaust memory
            break
        times[chunk] = seconds(call, rows, chunk)
    return times.get(len(rows), min(times.values())), min(times.values())


def classes(rng, rows, k, calibration=1000, kind=np.float64):
    logits = rng.normal(0, 3, (calibration + rows, k))
    p = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    y = rng.multinomial(1, p[:calibration]).argmax(axis=1)
    y[: min(k, calibration)] = np.arange(k)[:calibration]  # some peers refuse a class with no calibration row
    return p[:calibration].astype(kind), y, p[calibration:].astype(kind)


def values(rng, rows):
    return *rng.normal(size=(2, 1000)), rng.normal(size=rows)


WORK = {
    "p-values, 1e6 × 2": lambda rng: p_values(*classes(rng, 10**6, 2)),
    "p-values, 1e6 × 2, 1e5 calibration rows": lambda rng: p_values(*classes(rng, 10**6, 2, 10**5)),
    "p-values, 1e4 × 10": lambda rng: p_values(*classes(rng, 10**4, 10)),
    "APS sets, 1e6 × 10": lambda rng: sets(*classes(rng, 10**6, 10), "aps"),
    "APS sets, 1e4 × 1,000": lambda rng: sets(*classes(rng, 10**4, 1000, 10**4), "aps"),
    "LAC sets, 1e6 × 10": lambda rng: sets(*classes(rng, 10**6, 10), "lac"),
    "LAC sets, 1e6 × 10, float32": lambda rng: sets(*classes(rng, 10**6, 10, kind=np.float32), "lac"),
    "LAC sets, 1e6 × 2": lambda rng: sets(*classes(rng, 10**6, 2), "lac"),
    "LAC sets, 1e4 × 1,000": lambda rng: sets(*classes(rng, 10**4, 1000), "lac"),
    "Sets by class, 1e6 × 10": lambda rng: sets(*classes(rng, 10**6, 10), "lac", by_class=True),
    "Intervals, 1e6": lambda rng: intervals(*values(rng, 10**6)),
    "One row's p-values, 2 classes": lambda rng: p_values(*classes(rng, 1, 2)),
    "One row's p-values, 10 classes": lambda rng: p_values(*classes(rng, 1, 10)),
    "One row's LAC set, 10 classes": lambda rng: sets(*classes(rng, 1, 10), "lac"),
    "One row's interval": lambda rng: intervals(*values(rng, 1)),
}


def milliseconds(seconds):
    return f"{1e3 * seconds:.3g}" if seconds < 0.1 else f"{1e3 * seconds:,.0f}"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    print("| Work | Ours, ms | Fastest peer, one call | Ratio | Fastest peer, best chunks | Ratio |\n|" + " --- |" * 6)
    with threadpool_limits(1):
        for title, make in WORK.items():
            if sys.argv[1:] and not any(word in title for word in sys.argv[1:]):
                continue
            calls = make(np.random.default_rng(0))
            call, rows = calls.pop("ours")
            times = {name: fastest(*work) for name, work in calls.items()}
            ours, cells = seconds(call, rows, len(rows)), []
            for way in (0, 1):
                theirs, peer = min((both[way], name) for name, both in times.items())
                cells += [f"{peer} {milliseconds(theirs)}", f"{theirs / ours:,.1f}"]
            print(title, {name: milliseconds(both[1]) for name, both in times.items()}, file=sys.stderr)
            print(f"| {title} | {milliseconds(ours)} | {' | '.join(cells)} |", flush=True)
