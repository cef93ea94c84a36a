"""Free text: telling it from names and categories, and cutting it into words."""

import re

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

LONG, SHORT = 6, 2.5  # mean words
MANY = 50  # different values, more than a category has indicators for
_SAMPLE, _OPENING = 1_000, 500  # rows, and characters of each
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"
_PROPER = re.compile("name|address|street", re.IGNORECASE)


def _arrow(texts: pd.Series) -> pa.Array:
    array = pa.array(texts.fillna(""), pa.large_string())
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def _plain(texts: pd.Series) -> pa.Array:
    """In lower case and one Unicode form, with single spaces in place of blanks and control characters."""
    lower = pc.utf8_lower(pc.utf8_normalize(_arrow(texts), "NFKC"))
    return pc.utf8_trim_whitespace(
        pc.replace_substring_regex(lower, r"[\p{Z}\p{Cc}]{2,}|[\p{Cc}\x{2028}\x{2029}]", " ")
    )


def text_keys(texts: pd.Series) -> pd.Series:
    """What repeats of a text share, whatever their case and spacing. A blank stays missing."""
    return pd.Series(_plain(texts), dtype="str").set_axis(texts.index).mask(texts.isna())


def words_of(texts: pd.Series) -> pa.LargeListArray:
    """Each text's words. A symbol is a word, and so is each character of a script that is written without spaces."""
    apart = pc.replace_substring_regex(_plain(texts), rf"(?:{_UNSPACED}|[\p{{P}}\p{{S}}])\p{{M}}*", r" \0 ")
    trimmed = pc.utf8_trim_whitespace(apart)
    return pc.utf8_split_whitespace(pc.if_else(pc.equal(trimmed, ""), None, trimmed))


def _sample(texts: pd.Series) -> pd.Series:
    return texts.iloc[:: len(texts) // _SAMPLE + 1].str.slice(0, _OPENING)


def mean_words(texts: pd.Series) -> float:
    """Of texts with no blank among them. Two characters of an unspaced script count as a word."""
    some = _arrow(_sample(texts))
    gaps, unspaced = (pc.mean(pc.count_substring_regex(some, pattern)).as_py() for pattern in (r"\s+", _UNSPACED))
    return max(gaps + 1, unspaced / 2)


def is_prose(name: str, texts: pd.Series, is_alone: bool) -> bool:
    """`is_alone` says that the table has nothing else to learn from."""
    texts = texts.dropna()
    if texts.empty or texts.nunique() <= min(len(texts) / 2, max(MANY, 0 if is_alone else len(texts) / 10)):
        return False
    if (length := mean_words(texts)) >= LONG:
        return True
    if length < (1.5 if is_alone else SHORT) or (_PROPER.search(name) and not is_alone):
        return False
    words = pd.Series(pc.list_flatten(words_of(_sample(texts.drop_duplicates()))), dtype="str")
    return bool(words[words.str.isalpha()].duplicated(keep=False).mean() > 0.5)  # names and codes seldom recur
