"""What the two sizes in an error of shapes say about its cause."""

import re

from ascend_cli.knowledge.schema import SizeRelation

_PAIRS = re.compile(
    r"size of tensor \w+ [(\[](\d{1,12})[)\]] must match the size of tensor \w+ [(\[](\d{1,12})"
    r"|expanded size of the tensor \((\d{1,12})\) must match the existing size \((\d{1,12})"
    r"|Expected size (\d{1,12}) but got size (\d{1,12})"
    r"|from shape \((\d{1,12})[\d, ]*\) into shape \((\d{1,12})"
    r"|value tensor of shape \[(\d{1,12})[^\]]*\] cannot be [a-z ]+ shape \[(\d{1,12})"
)
_DIMENSION = re.compile(r"dimension (\d)")
# These are the usual numbers of ranks, and of the values that are packed into one.
_FACTORS = (2, 4, 8, 16, 32)
_SMALLEST_BUFFER = 2048
_MOST_PADDING = 16


def relation_of(error: str) -> tuple[SizeRelation, int | None] | None:
    """How the sizes differ, and by which factor. Dimension 0 counts tokens; the others are widths."""
    if not (found := _PAIRS.search(error)):
        return None
    small, large = sorted(int(size) for size in found.groups() if size)
    if small == 0:
        return "empty", None
    factor = next((factor for factor in _FACTORS if small * factor == large), None)
    dimension = _DIMENSION.search(error, found.end())
    if dimension and dimension[1] != "0":
        return "width", factor
    if small >= _SMALLEST_BUFFER and 0 < large - small <= _MOST_PADDING:
        return "overrun", None
    return ("split", factor) if factor else None
