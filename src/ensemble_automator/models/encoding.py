"""Turns typed columns into the matrices that models read. Everything here is learnt from training rows alone."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import repeat
from typing import Any, Self

import numpy as np
import pandas as pd

from ensemble_automator.columns import Columnar, Columns, each
from ensemble_automator.data.schema import Column
from ensemble_automator.data.text import key, spellings
from ensemble_automator.models.imagery import Imagery, descriptors
from ensemble_automator.models.vocabulary import Vocabulary, Words

MAX_LEVELS = 1_000  # of a category, for trees; rarer values count as "other"
MAX_INDICATORS = 50  # of a category, for the dense matrix
COMMON_WORDS = 400  # that trees read
COMMONEST = 50
_NO_AND_YES = ("no", "yes"), ("n", "y"), ("0", "1")  # the last are the keys of false and true too

_DATE_PARTS = {
    "year": lambda times: 1970 + (times - pd.Timestamp(0)).total_seconds() / (365.2425 * 86_400),
    "month": lambda times: times.month,
    "weekday": lambda times: times.day_of_week + 1,
    "hour": lambda times: times.hour,
}


@dataclass(frozen=True)
class Encoded:
    codes: np.ndarray  # (n, c) for trees: standardised numbers, blank flags, and one code for each category
    dense: np.ndarray  # (n, d) for everything else: categories spread into indicators
    categorical: list[int]  # the columns of `codes` that hold categories
    # `codes` ends with the commonest words and the images' descriptors, which `dense` lacks. And where there are such:
    terms: Any = None  # (n, t) sparse TF-IDF
    sequence: np.ndarray | None = None  # (n, steps) words, as rows of the LSTM's table, with 0 for none
    pixels: np.ndarray | None = None  # (n, channels, side, side) bytes
    embedding: np.ndarray | None = None  # (n, e), from a backbone

    def take(self, rows: np.ndarray) -> Encoded:
        by_row = {name: own for name, own in vars(self).items() if name != "categorical" and own is not None}
        return replace(self, **{name: own[rows] for name, own in by_row.items()})


@dataclass(frozen=True)
class Number:
    """A numeric column, or one part of a date. A blank takes the median, and a flag if training had blanks."""

    name: str
    column: str
    part: str | None
    median: float
    scale: float
    low: float
    high: float
    flag_blanks: bool

    def encode(self, values: np.ndarray) -> Iterator[np.ndarray]:
        # A model may follow a trend a little way beyond the training range, but not to absurdity.
        reach = (self.high - self.low) * (2 if self.part == "year" else 0.5)  # new rows are later by their nature
        held = np.minimum(np.maximum(values, self.low - reach), self.high + reach)
        held[blank := np.isnan(values)] = self.median
        yield (held - self.median) / self.scale
        if self.flag_blanks:
            yield blank


@dataclass(frozen=True)
class Category:
    name: str
    levels: list[str]  # commonest first
    keep_case: bool
    flag_blanks: bool
    complete: bool  # the levels are all the values that training had

    @cached_property
    def _usual(self) -> dict[str, str]:
        usual = {key(level, self.keep_case): level for level in self.levels}
        if len(usual) == 2 and (pair := next((own for own in _NO_AND_YES if set(own) == usual.keys()), None)):
            return {name: usual[own] for names in _NO_AND_YES for name, own in zip(names, pair, strict=True)}
        return usual

    @cached_property
    def _codes(self) -> dict[str | None, int]:
        """A blank is a level if training had any."""
        return {level: code for code, level in enumerate([None] * self.flag_blanks + self.levels)}

    def respell(self, text: Any) -> np.ndarray:
        """Known values in their usual spelling, others as they are, and None for blanks."""
        known, usual = self._codes, self._usual
        return each(
            lambda cell: cell if cell is None or cell in known else usual.get(key(cell, self.keep_case), cell), text
        )

    def encode(self, respelt: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Codes (n,), with NaN for other values, and indicators (n, levels)."""
        codes = np.fromiter(map(self._codes.get, respelt.tolist(), repeat(np.nan)), np.float32, len(respelt))
        return codes, codes[:, None] == np.arange(min(len(self._codes), MAX_INDICATORS))

    def unseen(self, respelt: np.ndarray) -> set[str]:
        return set(respelt.tolist()) - {None} - self._codes.keys() if self.complete else set()


def _numbers(values: Any, part: str | None) -> np.ndarray:
    return np.asarray(_DATE_PARTS[part](pd.DatetimeIndex(values)) if part else values, np.float64)


def _matrix(parts: list[np.ndarray], rows: int) -> np.ndarray:
    """Of columns (n,) and blocks (n, d), side by side."""
    blocks = [own[:, None] if own.ndim == 1 else own for own in parts]
    return np.concatenate([np.empty((rows, 0), np.float32), *blocks], axis=1, dtype=np.float32)


def _of_texts(texts: list[tuple[Vocabulary, Words]]) -> dict[str, Any]:
    """Each column has words of its own, since a word under `pros` is not the same word under `cons`."""
    from scipy.sparse import hstack

    sequences, start = [], 0
    for text, words in texts:
        sequence = text.sequence(words)
        sequences.append(sequence + start * (sequence > 0).astype(np.int32))
        start += len(text.embedded)
    return {"terms": hstack([text.tf_idf(words) for text, words in texts], "csr"), "sequence": np.hstack(sequences)}


@dataclass(frozen=True)
class Encoder:
    numbers: list[Number]
    categories: list[Category]
    texts: list[Vocabulary] = field(default_factory=list)
    imagery: Imagery | None = None

    @classmethod
    def from_rows(cls, rows: pd.DataFrame, columns: list[Column], n_outputs: int = 1) -> Self:
        numbers, categories = [], []
        prose = [column.name for column in columns if column.kind == "text"]
        texts = [Vocabulary.from_texts(rows[name], f"{name}." * (len(prose) > 1), n_outputs) for name in prose]
        imagery = next((Imagery.from_pictures(rows[column.name]) for column in columns if column.kind == "image"), None)
        for column in (column for column in columns if column.kind not in ("text", "image")):
            values, blanks = rows[column.name], bool(rows[column.name].isna().any())
            if column.kind == "category":
                seen = spellings(values, column.keep_case)
                levels = list(seen["spelling"][:MAX_LEVELS])
                categories.append(Category(column.name, levels, column.keep_case, blanks, len(levels) == len(seen)))
                continue
            for part in _DATE_PARTS if column.kind == "date" else [None]:
                known = _numbers(values.dropna(), part) if values.notna().any() else np.zeros(1)
                leading = part in (None, "year")
                if leading or np.ptp(known) > 0:
                    name = f"{part}({column.name})" if part else column.name
                    name += "" if name == column.name or name not in rows.columns else " "
                    scale = known.std() if np.ptp(known) > 0 else 1
                    summary = map(float, (np.median(known), scale, known.min(), known.max()))
                    median, scale, low, high = summary
                    numbers.append(Number(name, column.name, part, median, scale, low, high, blanks and leading))
        return cls(numbers, categories, texts, imagery)

    def readable(self, rows: pd.DataFrame) -> pd.DataFrame:
        return self.columns(rows).frame(rows.index)

    def columns(self, rows: Columnar) -> Columns:
        """The features in the user's terms, blanks still blank: text for categories, and floats for the rest."""
        return self._readable(rows, *self._media(rows))

    def __call__(self, rows: Columnar) -> tuple[Columns, Encoded]:
        """The readable features, and the matrices."""
        words, pixels = self._media(rows)
        readable = self._readable(rows, words, pixels)
        numeric = [part for number in self.numbers for part in number.encode(readable[number.name])]
        coded = [category.encode(readable[category.name]) for category in self.categories]
        texts, own = list(zip(self.texts, words, strict=True)), len(self.numbers) + len(self.categories)
        common = [text.flags(read, range(min(len(text.words), COMMON_WORDS // len(texts)))) for text, read in texts]
        described = list(readable.arrays.values())[own + sum(len(text.shown) for text in self.texts) :]
        encoded = Encoded(
            codes=_matrix([*numeric, *(codes for codes, _ in coded), *common, *described], len(rows)),
            dense=_matrix([*numeric, *(indicators for _, indicators in coded)], len(rows)),
            categorical=list(range(len(numeric), len(numeric) + len(coded))),
            pixels=pixels,
        )
        return readable, replace(encoded, **_of_texts(texts)) if texts else encoded

    def _media(self, rows: Columnar) -> tuple[list[Words], np.ndarray | None]:
        pixels = self.imagery.pixels(rows[self.imagery.column]) if self.imagery else None
        return [text.read(pd.Series(rows[text.column])) for text in self.texts], pixels

    def _readable(self, rows: Columnar, words: list[Words], pixels: np.ndarray | None) -> Columns:
        """The table's own columns, then the words shown, then the measures of texts and images."""
        columns = {number.name: _numbers(rows[number.column], number.part) for number in self.numbers}
        columns |= {category.name: category.respell(rows[category.name]) for category in self.categories}
        texts = list(zip(self.texts, words, strict=True))
        made = [text.shown_in(read) for text, read in texts] + [text.measures(read) for text, read in texts]
        made += [descriptors(pixels)] if pixels is not None else []
        for name, values in (item for some in made for item in some.items()):
            while name in columns:
                name += " "
            columns[name] = values
        return Columns(columns, len(rows))

    def showing(self, rows: pd.DataFrame, outputs: np.ndarray) -> Self:
        """With the words that go most with a model's outputs (n, k) among the readable features."""
        return replace(self, texts=[text.showing(rows[text.column], outputs) for text in self.texts])

    def showing_commonest(self) -> Self:
        return replace(
            self, texts=[replace(text, shown=list(range(len(text.words[:COMMONEST])))) for text in self.texts]
        )

    def unseen(self, readable: Columnar) -> dict[str, set[str]]:
        """By column, the categories that training never had."""
        return {own.name: new for own in self.categories if (new := own.unseen(readable[own.name]))}
