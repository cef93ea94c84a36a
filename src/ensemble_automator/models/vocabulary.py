"""A column of free text as numbers: TF-IDF of words and pairs of words, and the sequence that an LSTM reads."""

import unicodedata
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ensemble_automator.data.prose import words_of

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MOST_TERMS = 120_000  # words and pairs
MOST_WEIGHTS = 3_000_000  # terms × classes
MOST_LETTERS = 40  # of a word
MOST_EMBEDDED = 12_000  # words with a vector of their own
MOST_STEPS = 128  # words that the LSTM reads
MOST_SHOWN = 200  # words that an equation chooses from
_NEGATIONS = {"no", "not", "nor", "never", "none", "nothing", "cannot", "neither", "without"}


class Words(NamedTuple):
    """All the words of some texts, in order."""

    place: np.ndarray  # in the vocabulary, or -1
    row: np.ndarray
    rows: int


def _cut(texts: pd.Series) -> tuple[pa.Array, np.ndarray]:
    lists = words_of(texts)
    return lists.flatten(), pc.list_parent_indices(lists).to_numpy()


def _commonest(keys: np.ndarray, row: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """The keys that two texts or more have, commonest first, and the number of texts that have each."""
    codes, distinct = pd.factorize(keys)
    texts = np.bincount(pd.unique(row * len(distinct) + codes) % max(len(distinct), 1))
    order = np.lexsort([distinct, -texts])[: min(most, (texts > 1).sum())]
    return distinct[order], texts[order]


def _pairs(words: Words, size: int) -> tuple[np.ndarray, np.ndarray]:
    """A key for each two known words that follow one another, and its row."""
    place, row = words.place.astype(np.int64), words.row
    joined = (row[1:] == row[:-1]) & (place[1:] >= 0) & (place[:-1] >= 0)
    return (place[:-1] * size + place[1:])[joined], row[1:][joined]


def _is_telling(word: str) -> bool:
    return word in "!?" or unicodedata.category(word[0])[0] in "LN" or unicodedata.category(word[0]) in ("Sc", "So")


@dataclass(frozen=True)
class Vocabulary:
    column: str
    prefix: str  # of its names in equations, where there are several columns of text
    words: list[str]  # commonest first
    pairs: np.ndarray
    rarity: np.ndarray  # the inverse document frequency of each word, then of each pair
    stop_words: np.ndarray  # their places
    steps: int
    shown: list[int] = field(default_factory=list)  # the places of the words that equations may use

    @classmethod
    def from_texts(cls, texts: pd.Series, prefix: str, n_outputs: int) -> Self:
        from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

        most, (flat, row) = min(MOST_TERMS, MOST_WEIGHTS // n_outputs), _cut(texts)
        coded = flat.dictionary_encode()
        codes, short = coded.indices.to_numpy(), pc.utf8_length(coded.dictionary).to_numpy() <= MOST_LETTERS
        kept, counts = _commonest(codes[short[codes]], row[short[codes]], most // 2)
        words = coded.dictionary.take(kept).to_pylist()
        place = pd.Index(kept).get_indexer(codes)
        pairs, pair_counts = _commonest(*_pairs(Words(place, row, len(texts)), len(words)), most - len(words))
        rarity = 1 + np.log((1 + len(texts)) / (1 + np.concatenate([counts, pair_counts])))
        stops = ENGLISH_STOP_WORDS - _NEGATIONS
        skipped = np.flatnonzero([word in stops or not _is_telling(word) for word in words])
        lengths = np.bincount(row[~np.isin(place, skipped)], minlength=len(texts))
        steps = int(np.clip(np.quantile(lengths, 0.95), 4, MOST_STEPS))
        return cls(str(texts.name), prefix, words, pairs, rarity.astype(np.float32), skipped, steps)

    @cached_property
    def _lookups(self) -> tuple[pd.Index, pd.Index]:
        return pd.Index(self.words, dtype=object), pd.Index(self.pairs)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_lookups"}

    def read(self, texts: pd.Series) -> Words:
        flat, row = _cut(texts)
        coded = flat.dictionary_encode()
        place = self._lookups[0].get_indexer(pd.Index(coded.dictionary.to_pylist(), dtype=object))
        return Words(place[coded.indices.to_numpy()], row, len(texts))

    def tf_idf(self, words: Words) -> csr_array:
        """(n, terms): (1 + log count) × rarity, with rows of length 1."""
        from scipy.sparse import csr_array

        keys, pair_row = _pairs(words, len(self.words))
        pair = self._lookups[1].get_indexer(keys)
        term = np.concatenate([words.place, np.where(pair < 0, -1, pair + len(self.words))])
        row, known = np.concatenate([words.row, pair_row]), term >= 0
        places = row[known].astype(np.int32), term[known].astype(np.int32)
        matrix = csr_array((np.ones(known.sum(), np.float32), places), (words.rows, len(self.rarity)))
        matrix.data = (1 + np.log(matrix.data)) * self.rarity[matrix.indices]
        matrix.data /= np.repeat(np.sqrt(matrix.power(2).sum(axis=1)), np.diff(matrix.indptr))
        return matrix

    @property
    def embedded(self) -> list[str]:
        """What the numbers of `sequence` stand for, from 1. The first stands for all the rarer words."""
        return ["", *self.words[:MOST_EMBEDDED]]

    def sequence(self, words: Words) -> np.ndarray:
        """(n, steps): each text's first words but for stop words, then zeros."""
        kept = ~np.isin(words.place, self.stop_words)
        place, row = words.place[kept], words.row[kept]
        step = np.arange(len(row)) - np.searchsorted(row, np.arange(words.rows))[row]
        sequence, early = np.zeros((words.rows, self.steps), np.int32), step < self.steps
        sequence[row[early], step[early]] = np.where(place < MOST_EMBEDDED, place + 2, 1)[early]
        return sequence

    def flags(self, words: Words, places: list[int] | range) -> np.ndarray:
        """(n, places): 1 where a text has the word."""
        column = pd.Index(places, dtype=int).get_indexer(words.place)
        flags = np.zeros((words.rows, len(places)), np.float32)
        flags[words.row[column >= 0], column[column >= 0]] = 1
        return flags

    def shown_in(self, words: Words) -> dict[str, np.ndarray]:
        flags = zip(self.shown, self.flags(words, self.shown).T, strict=True)
        return {f"{self.prefix}has({self.words[at]})": own for at, own in flags}

    def measures(self, words: Words) -> dict[str, np.ndarray]:
        return {f"{self.prefix}word_count": np.bincount(words.row, minlength=words.rows).astype(np.float64)}

    def showing(self, texts: pd.Series, outputs: np.ndarray) -> Self:
        """With the words that go most with a model's outputs (n, k). A rare word could give a text away, so none is."""
        present = (self.tf_idf(self.read(texts))[:, : len(self.words)] > 0).astype(np.float32)
        count = present.sum(axis=0)
        centred = (outputs - outputs.mean(axis=0)).astype(np.float32)
        strength = np.abs(present.T @ centred) / np.sqrt(count * (1 - count / len(texts)) + 1)[:, None]
        usable = np.flatnonzero((count >= max(5, len(texts) // 500)) & np.fromiter(map(_is_telling, self.words), bool))
        by_output = usable[np.argsort(-strength[usable], axis=0, kind="stable")[:MOST_SHOWN]]
        return replace(self, shown=pd.unique(by_output.ravel())[:MOST_SHOWN].tolist())
