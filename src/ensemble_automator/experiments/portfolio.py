"""Which model each trial tries. It depends only on the trial's number, the seed and the data's size and kind."""

from dataclasses import dataclass
from itertools import chain, zip_longest
from typing import Any, NamedTuple

import numpy as np


@dataclass(frozen=True)
class Candidate:
    family: str  # linear, lightgbm, mlp, tfidf, lstm, cnn or backbone
    settings: dict[str, Any]

    @property
    def name(self) -> str:
        name = _NAMES[self.family].format(**self.settings)
        if self.family == "backbone":
            return f"{name}, {'kernel' if self.settings['gamma'] else 'linear'} head"
        return name + ", plain" * self.settings.get("plain", False)


class Kinds(NamedTuple):
    """What the rows hold."""

    columns: bool = True  # of numbers, categories or dates
    text: bool = False
    pixels: bool = False
    embedding: bool = False


TABLE = Kinds()
_NAMES = {
    "linear": "linear",
    "lightgbm": "LightGBM, {num_leaves} leaves",
    "mlp": "MLP, {layers} layers of {width}",
    "tfidf": "TF-IDF linear",
    "lstm": "LSTM of {width}",
    "cnn": "CNN, {layers} layers",
    "backbone": "backbone",
}


def _trees(rate: float, leaves: int, leaf_rows: int, columns: float, rows: float, l2: float, extra: bool) -> Candidate:
    names = ("learning_rate", "num_leaves", "min_data_in_leaf", "feature_fraction", "bagging_fraction", "lambda_l2")
    return Candidate(
        "lightgbm", dict(zip(names, (rate, leaves, leaf_rows, columns, rows, l2), strict=True), extra_trees=extra)
    )


def _mlp(layers: int, width: int, dropout: float, rate: float, decay: float, batch: int) -> Candidate:
    names = ("layers", "width", "dropout", "learning_rate", "weight_decay", "batch_size")
    return Candidate("mlp", dict(zip(names, (layers, width, dropout, rate, decay, batch), strict=True)))


def _opening(rows: int) -> list[Candidate]:
    """Sound choices of every family, so that even three trials make a fair ensemble."""
    small = rows < 5_000
    rate, leaf_rows = 0.05 if small else 0.1, min(20, max(2, rows // 25))
    width, batch = (64, 64) if small else (256, 256)
    return [
        Candidate("linear", {"penalty": 1.0}),
        _trees(rate, 15 if small else 31, leaf_rows, 0.7, 0.9, 1.0 if small else 0.1, False),
        _mlp(3, width, 0.0, 3e-3, 0.0, batch),  # the classic three-layer network, under plain Adam
        _mlp(4, max(width, 128), 0.1, 3e-3, 0.05, batch),
        _trees(2 * rate, 4 if small else 12, leaf_rows // 2, 0.6, 0.8, 1.0, False),
        Candidate("linear", {"penalty": 20.0}),
        _trees(2 * rate, 16 if small else 63, max(2, leaf_rows // 4), 0.9, 1.0, 1.0, True),
        _mlp(2, 2 * width, 0.2, 1e-2, 0.05, batch),
    ]


def _lstm(width: int, dropout: float, rate: float) -> Candidate:
    return Candidate("lstm", {"width": width, "dropout": dropout, "learning_rate": rate})


def _cnn(layers: int, width: int, plain: bool, dropout: float, rate: float) -> Candidate:
    return Candidate(
        "cnn", {"layers": layers, "width": width, "plain": plain, "dropout": dropout, "learning_rate": rate}
    )


def _head(penalty: float, gamma: float) -> Candidate:
    return Candidate("backbone", {"penalty": penalty, "gamma": gamma})


def _tfidf(penalty: float) -> Candidate:
    return Candidate("tfidf", {"penalty": penalty})


def classic(rows: int, kinds: Kinds) -> Candidate:
    """The textbook network for the data: two convolutions, one LSTM layer, or three dense layers, under plain Adam."""
    if kinds.pixels:
        return _cnn(2, 16, True, 0.4, 1e-3)
    return _lstm(64, 0.2, 5e-3) if kinds.text else _opening(rows)[2]


def compared(rows: int, kinds: Kinds) -> list[Candidate]:
    """The trials that can be tested alone after a sweep: the classic network, and for images its normalised twin."""
    return [classic(rows, kinds), *[_cnn(2, 16, False, 0.2, 1e-3)] * kinds.pixels]


def _media_opening(rows: int, kinds: Kinds) -> list[Candidate]:
    """The quick and strong come first, so that a short time limit still gives a fair ensemble."""
    heads = [_head(0.01, 0.5), _head(0.05, 0.0), _head(0.002, 0.5), _head(0.01, 1.2)]
    texts = [_tfidf(0.02), classic(rows, Kinds(text=True)), _tfidf(0.002), _tfidf(0.3)]
    plain, normalised = compared(rows, Kinds(pixels=True))
    cnns = [plain, _cnn(4, 16, False, 0.2, 3e-3), normalised]
    table = _opening(rows)
    lists = [heads * kinds.embedding, texts * kinds.text, cnns * kinds.pixels, table[1 : 3 if kinds.columns else 2]]
    return list(filter(None, chain(*zip_longest(*lists))))


def candidate(number: int, seed: int, rows: int, kinds: Kinds = TABLE) -> Candidate:
    """Trials count from 0: first the opening, then random draws."""
    opening = _opening(rows) if kinds == TABLE else _media_opening(rows, kinds)
    if number < len(opening):
        return opening[number]
    rng = np.random.default_rng([seed, number])

    def between(low: float, high: float) -> float:
        return float(f"{np.exp(rng.uniform(np.log(low), np.log(high))):.2g}")

    def one_of(*options: Any) -> Any:
        return options[rng.integers(len(options))]

    if kinds == TABLE:
        family = "linear" if number % 7 == 6 else "mlp" if number % 2 else "lightgbm"
    else:
        turns = ["backbone"] * 3 * kinds.embedding + ["lstm", "tfidf"] * kinds.text + ["cnn"] * kinds.pixels
        turns += ["lightgbm"] * kinds.columns
        family = turns[(number - len(opening)) % len(turns)]
    if family == "backbone":
        return _head(between(5e-4, 0.3), one_of(0.0, between(0.2, 2), between(0.2, 2)))
    if family == "lstm":
        return _lstm(one_of(32, 64, 96), one_of(0.1, 0.2, 0.4), between(2e-3, 1e-2))
    if family == "tfidf":
        return _tfidf(between(5e-4, 3))
    if family == "cnn":
        return _cnn(one_of(3, 4, 5), one_of(16, 24, 32), False, one_of(0.0, 0.2, 0.4), between(1e-3, 5e-3))
    if family == "linear":
        return Candidate("linear", {"penalty": between(0.01, 300)})
    if family == "mlp":
        width, batch = (one_of(32, 64, 128), one_of(32, 64, 128)) if rows < 5_000 else (one_of(128, 256, 384), 256)
        return _mlp(one_of(2, 3, 4), width, one_of(0.0, 0.1, 0.3), between(1e-3, 1e-2), between(1e-3, 0.3), batch)
    leaves = round(between(3, min(127, max(8, rows // 20))))
    leaf_rows = round(between(2, min(100, max(3, rows // 15))))
    columns, share = between(0.3, 1), one_of(0.6, 0.8, 1.0)
    return _trees(between(0.03, 0.15), leaves, leaf_rows, columns, share, between(0.01, 10), one_of(False, False, True))
