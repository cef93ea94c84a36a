"""One result in plain words."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    label: str
    value: str
    brief: str  # what follows the value in the terminal
    sentence: str  # for the report


def percent(share: float) -> str:
    return f"{share:.1%}"


def level(coverage: float) -> str:
    return f"{100 * coverage:g}%"
