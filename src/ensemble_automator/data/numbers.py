"""Numbers as people write them: 1,234.5 and 1.234,5, currency signs, percentages, units and (negatives)."""

import numpy as np
import pandas as pd
import pyarrow as pa

from ensemble_automator.data.text import NO_QUANTITY, as_text

_EXPONENT = r"(?:[eE][-+]?\d+)?"
_PATTERNS = {
    ".": rf"[-+]?(?:(?:\d+|[1-9]\d{{0,2}}(?:,\d\d)*(?:[, ']\d{{3}})+)(?:\.\d*)?|\.\d+){_EXPONENT}",
    ",": rf"[-+]?(?:\d+|[1-9]\d{{0,2}}(?:[. ']\d{{3}})+)(?:,\d+)?{_EXPONENT}",
}
_THOUSANDS = {".": "[, ']", ",": "[. ']"}
_SAMPLE = 5_000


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
    if decimal == ".":
        try:
            return pd.Series(pa.array(text).cast(pa.float64()).to_numpy(zero_copy_only=False), index=text.index)
        except pa.ArrowInvalid:
            pass
    codes, distinct = pd.factorize(text)
    written = pd.Series(distinct)
    bare = _bare(written)
    plain = bare.where(bare.str.fullmatch(_PATTERNS[decimal])).str.replace(_THOUSANDS[decimal], "", regex=True)
    values = plain.str.replace(",", ".").astype("float64") / np.where(written.str.contains("%"), 100, 1)
    return pd.Series(values.to_numpy()[codes], index=text.index)


def quantities(cells: pd.Series) -> pd.Series:
    """The cells that are not blank, as text, indexed by position."""
    return as_text(cells.reset_index(drop=True), NO_QUANTITY).dropna()
