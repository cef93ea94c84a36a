"""How the package reports a user's mistake."""

import re
import traceback
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path


class InputError(ValueError):
    """A fault in the data or settings. The message names the cause and the fix; the CLI exits with status 2."""


class InputWarning(UserWarning):
    """The answer stands, but something about the input weakens it."""


def listing(values: Iterable[object], most: int = 8) -> str:
    """The first few values, quoted, for a message."""
    quoted = [repr(value) for value in values]
    return ", ".join(quoted[:most]) + (f" and {len(quoted) - most:,} more" if len(quoted) > most else "")


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the known name nearest to a mistyped one, or else lists the choices."""
    by_case = {option.casefold(): option for option in known}
    nearest = get_close_matches(name.casefold(), by_case, n=1)
    return f"Did you mean {by_case[nearest[0]]!r}?" if nearest else f"There are: {listing(by_case.values(), 20)}."


def failure(error: Exception) -> str:
    """An error in a user's own code, with the place that raised it."""
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error} ({Path(place.filename).name}, line {place.lineno})"


def printable(text: str) -> str:
    """Without control characters, so that a user's text cannot command the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "?", text)
