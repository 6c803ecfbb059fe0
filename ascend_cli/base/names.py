"""Matching the names that people type against the names that exist."""

import difflib
from collections.abc import Iterable, Mapping
from typing import TypeVar

from ascend_cli.base.errors import UsageError

T = TypeVar("T")

_MOST_LISTED = 16


def fold(name: str) -> str:
    """Names ignore case, and `-` equals `_`."""
    return name.strip().lower().replace("-", "_")


def nearest(name: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    by_folded = {fold(candidate): candidate for candidate in known}
    matches = difflib.get_close_matches(fold(name), by_folded, n=1, cutoff=cutoff)
    return by_folded[matches[0]] if matches else None


def did_you_mean(name: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    """Return a suggestion to put before further advice, or an empty string if no name is near."""
    near = nearest(name, known, cutoff)
    return f"Did you mean {near}? " if near else ""


def choose(name: str, choices: Mapping[str, T], what: str) -> T:
    """Return the value that `name` stands for, or raise an error with a "did you mean"."""
    for candidate, value in choices.items():
        if fold(candidate) == fold(name):
            return value
    hints = []
    if near := nearest(name, choices):
        hints.append(f"Did you mean {near}?")
    if len(choices) <= _MOST_LISTED or not near:
        more = ", ..." if len(choices) > _MOST_LISTED else "."
        hints.append(f"Choose from: {', '.join(list(choices)[:_MOST_LISTED])}{more}")
    raise UsageError(f"Unknown {what} {name!r}.", " ".join(hints))
