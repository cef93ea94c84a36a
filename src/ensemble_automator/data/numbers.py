"""Numbers as people write them: 1,234.5 and 1.234,5, currency signs, percentages, units and (negatives)."""

import re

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
_SIGN = r"((?:US|[RCA])?\$|[€£¥₹%]|\b(?:USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|BRL)\b)"
_SUFFIX = r"^[-+(]?[\d.,' ]*\d ?([A-Za-zμ°][A-Za-z/ .]{0,10}[23]?)$"
_DURATION = r"(?:-?\d+ days? \+?)?\d+:[0-5]\d(?::[0-5]\d(?:\.\d+)?)?"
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


def _tidy(text: pd.Series) -> pd.Series:
    return text.str.normalize("NFKC").str.replace("−", "-").str.replace("’", "'")


def unit_of(text: pd.Series) -> str:
    """A column's commonest currency or percent sign, or else the suffix that nine of its values in ten share."""
    sample = _tidy(text.iloc[:: len(text) // _SAMPLE + 1])
    signs = sample.str.extract(_SIGN)[0].dropna()
    if len(signs):
        return signs.mode()[0]
    suffixes = sample.str.extract(_SUFFIX)[0].value_counts()
    return suffixes.index[0] if len(suffixes) and suffixes.iloc[0] >= 0.9 * len(sample) else ""


def _bare(text: pd.Series, unit: str) -> pd.Series:
    """Without the unit, and with the minus in front."""
    text = _tidy(text)
    if unit:
        anchor = "" if re.fullmatch(_SIGN, unit) else "$"
        text = text.str.replace(rf"\s*{re.escape(unit)}\s*{anchor}", "", regex=True)
    return text.str.replace(r"^\((.*)\)$", r"-\1", regex=True).str.replace(r"^(.+)-$", r"-\1", regex=True)


def decimal_marks(text: pd.Series) -> set[str]:
    """The decimal marks that fit a column's cells best: both for "1,234", none where no number has a mark."""
    marked = text[text.str.contains(".", regex=False) | text.str.contains(",", regex=False)]
    bare = _bare(marked.iloc[:: len(marked) // _SAMPLE + 1], unit_of(marked))
    fits = {mark: int(bare.str.fullmatch(pattern).sum()) for mark, pattern in _PATTERNS.items()}
    return {mark for mark, count in fits.items() if count == max(fits.values()) > len(bare) / 2}


def parse_numbers(text: pd.Series, decimal: str) -> pd.Series:
    """Floats from text with no blanks. A cell that is no number becomes NaN; 12% is 0.12; 0:01:30 is 90."""
    codes, distinct = pd.factorize(text)
    written = pd.Series(distinct)
    bare = _bare(written, unit_of(text))
    plain = bare.where(bare.str.fullmatch(_PATTERNS[decimal])).str.replace(_THOUSANDS[decimal], "", regex=True)
    values = plain.str.replace(",", ".").astype("float64") / np.where(written.str.contains("%"), 100, 1)
    if (timed := written.str.fullmatch(_DURATION)).any():
        spans = written[timed].str.replace(r"^(\d+:\d\d)$", r"\1:00", regex=True)
        values[timed] = pd.to_timedelta(spans, errors="coerce").dt.total_seconds()
    return pd.Series(values.to_numpy()[codes], index=text.index)


def quantities(cells: pd.Series) -> pd.Series:
    """The cells that are not blank, as text, indexed by position."""
    return as_text(cells.reset_index(drop=True), NO_QUANTITY).dropna()
