"""Numbers as people write them: 1,234.5 and 1.234,5, currency signs, percentages, units and (negatives)."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ensemble_automator.data.text import NO_QUANTITY, as_text

_EXPONENT = r"(?:[eE][-+]?\d+)?"
_PATTERNS = {
    ".": rf"[-+]?(?:(?:\d+|[1-9]\d{{0,2}}(?:,\d\d)*(?:[, ']\d{{3}})+)(?:\.\d*)?|\.\d+){_EXPONENT}",
    ",": rf"[-+]?(?:\d+|[1-9]\d{{0,2}}(?:[. ']\d{{3}})+)(?:,\d+)?{_EXPONENT}",
}
_THOUSANDS = {".": "[, ']", ",": "[. ']"}
_CLEAR_POINT = r"\.(\d{0,2}|\d{4,})($|[eE])|^-?0?\.|\d{4}\."  # a point that cannot mark thousands
_USUAL_BLANKS = pa.array(["", "NA", "N/A", "NaN", "nan", "null", "NULL", "?"], pa.large_string())
_SAMPLE = 5_000
CODE = r"0\d{2,}"  # as postcodes are: digits, but no quantity


def plain_numbers(cells: pd.Series) -> np.ndarray | None:
    """The fast path: floats, if every cell is empty or a number as a program writes it. None if there is any doubt."""
    if cells.dtype != "str":
        return None
    text = pa.array(cells)
    text = pc.if_else(pc.is_in(text, _USUAL_BLANKS), None, text)
    try:
        values = text.cast(pa.float64())
    except pa.ArrowInvalid:
        return None

    def some(within: pa.Array, pattern: str) -> bool:
        return bool(pc.any(pc.match_substring_regex(within, pattern)).as_py())

    has_point = pc.any(pc.match_substring(text, ".")).as_py()
    if has_point is None or (has_point and not some(text[:_SAMPLE], _CLEAR_POINT)) or some(text[:_SAMPLE], f"^{CODE}$"):
        return None
    return values.to_numpy(zero_copy_only=False)


def _bare(text: pd.Series) -> pd.Series:
    """Without currency signs, percent signs and a unit that every cell shares, and with the minus in front."""
    text = text.str.normalize("NFKC").str.replace("−", "-").str.replace("’", "'")
    text = text.str.replace(r"\s*[$€£¥₹%]\s*", "", regex=True)
    if len(text) and (unit := text.iloc[:1].str.extract(r"\d( ?[A-Za-z°][A-Za-z°/]*)$").iloc[0, 0]) is not np.nan:
        text = text.str.removesuffix(unit) if text.str.endswith(unit).all() else text
    return text.str.replace(r"^\((.*)\)$", r"-\1", regex=True).str.replace(r"^(.+)-$", r"-\1", regex=True)


def decimal_marks(text: pd.Series) -> set[str]:
    """The decimal marks that fit a column's cells best: both for "1,234", none where no number has a mark."""
    marked = text[text.str.contains(".", regex=False) | text.str.contains(",", regex=False)]
    bare = _bare(marked.iloc[:: len(marked) // _SAMPLE + 1])
    fits = {mark: int(bare.str.fullmatch(pattern).sum()) for mark, pattern in _PATTERNS.items()}
    return {mark for mark, count in fits.items() if count == max(fits.values()) > len(bare) / 2}


def parse_numbers(text: pd.Series, decimal: str) -> pd.Series:
    """Floats from text with no blanks. A cell that is no number becomes NaN; 12% is 0.12."""
    codes, distinct = pd.factorize(text)
    written = pd.Series(distinct)
    bare = _bare(written)
    plain = bare.where(bare.str.fullmatch(_PATTERNS[decimal])).str.replace(_THOUSANDS[decimal], "", regex=True)
    values = plain.str.replace(",", ".").astype("float64") / np.where(written.str.contains("%"), 100, 1)
    return pd.Series(values.to_numpy()[codes], index=text.index)


def quantities(cells: pd.Series) -> pd.Series:
    """The cells that are not blank, as text, indexed by position."""
    return as_text(cells.reset_index(drop=True), NO_QUANTITY).dropna()
