"""Predicts with LightGBM's trees, from their text. LightGBM's own call costs more than a row, and a second to load."""

import re
from typing import NamedTuple, Self

import numpy as np

from ensemble_automator.compiled import kernel

_BLOCK = 256  # rows that stay in the cache while the trees pass over them
_CATEGORICAL, _DEFAULT_LEFT, _KNOWS_BLANKS = 1, 2, 8  # bits of LightGBM's decision_type


class Forest(NamedTuple):
    """A node is a position in `splits`, or the complement of one in `leaves`."""

    roots: np.ndarray
    splits: np.ndarray  # (nodes, 6): feature, left, right, where a blank goes, and a category's span in `bits`
    thresholds: np.ndarray
    leaves: np.ndarray
    bits: np.ndarray  # 32 categories to each: set for those that go left

    @classmethod
    def parse(cls, text: str) -> Self:
        def field(name: str, dtype: type = np.int64) -> np.ndarray:
            lines = " ".join(re.findall(rf"\n{name}=(.+)", text))
            return np.fromstring(lines, dtype, sep=" ") if lines else np.empty(0, dtype)

        def starts(counts: np.ndarray) -> np.ndarray:
            return counts.cumsum() - counts

        leaves, sets, kind = field("num_leaves"), field("num_cat"), field("decision_type")
        tree, thresholds = np.repeat(np.arange(len(leaves)), leaves - 1), field("threshold", np.float64)
        first_split, first_leaf = starts(leaves - 1), starts(leaves)
        left, right = (
            np.where(own < 0, own - first_leaf[tree], own + first_split[tree])
            for own in (field("left_child"), field("right_child"))
        )
        is_set = kind & _CATEGORICAL > 0
        blank_left = np.where(kind & _KNOWS_BLANKS, kind & _DEFAULT_LEFT, thresholds >= 0).astype(bool) & ~is_set
        spans, bounds = np.zeros((2, len(tree)), np.int64), field("cat_boundaries")
        first_bound = starts(sets + (sets > 0))
        words = np.zeros(len(sets), np.int64)
        words[sets > 0] = bounds[(first_bound + sets)[sets > 0]]
        which = first_bound[tree[is_set]] + thresholds[is_set].astype(np.int64)
        spans[:, is_set] = starts(words)[tree[is_set]] + bounds[[which, which + 1]]
        splits = np.column_stack([field("split_feature"), left, right, np.where(blank_left, left, right), *spans])
        roots = np.where(leaves > 1, first_split, ~first_leaf)
        return cls(roots, splits.astype(np.int32), thresholds, field("leaf_value", np.float64), field("cat_threshold"))

    def __call__(self, rows: np.ndarray, outputs: int) -> np.ndarray:
        """(n, outputs): the sums of the leaves, before any link."""
        sums = np.zeros((len(rows), outputs))
        _add_leaves(np.ascontiguousarray(rows, np.float64), *self, sums)
        return sums


@kernel("f8[:,:] i8[:] i4[:,:] f8[:] f8[:] i8[:] f8[:,:]!")
def _add_leaves(
    rows: np.ndarray,
    roots: np.ndarray,
    splits: np.ndarray,
    thresholds: np.ndarray,
    leaves: np.ndarray,
    bits: np.ndarray,
    sums: np.ndarray,
) -> None:
    """The rows of a block descend a level together, so the CPU overlaps them and has no branch to guess."""
    nodes, moving = np.empty(_BLOCK, np.int64), np.empty(_BLOCK, np.uint64)
    for start in range(0, len(rows), _BLOCK):
        size = min(_BLOCK, len(rows) - start)
        for tree in range(len(roots)):
            for at in range(size):
                nodes[at], moving[at] = roots[tree], at
            count = size if roots[tree] >= 0 else 0
            while count:
                kept = np.uint64(0)
                for turn in range(count):
                    row = moving[turn]
                    node = np.uint64(nodes[row])
                    value = rows[np.uint64(start) + row, np.uint64(splits[node, 0])]
                    side = np.uint64(2) - np.uint64(value <= thresholds[node])
                    if value != value:
                        side = np.uint64(3)
                    elif splits[node, 5]:
                        code = np.int64(value)
                        word = splits[node, 4] + (code >> 5)
                        is_left = (bits[word] >> (code & 31)) & 1 if code >= 0 and word < splits[node, 5] else 0
                        side = np.uint64(2 - is_left)
                    nodes[row] = splits[node, side]
                    moving[kept] = row
                    kept += np.uint64(nodes[row] >= 0)
                count = int(kept)
            output = tree % sums.shape[1]
            for at in range(size):
                sums[start + at, output] += leaves[np.uint64(~nodes[at])]
