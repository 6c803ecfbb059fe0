"""Checks of arguments. A portable operator raises for one that it does not implement, and ignores none."""

from collections.abc import Collection, Mapping

import torch

# The schemas declare a dtype as `int`, so the dispatcher hands over its number.
_DTYPES = {
    0: torch.uint8,
    1: torch.int8,
    2: torch.int16,
    3: torch.int32,
    4: torch.int64,
    5: torch.float16,
    6: torch.float32,
    7: torch.float64,
    11: torch.bool,
    12: torch.qint8,
    15: torch.bfloat16,
}

Dtype = torch.dtype | int | None


def require_unset(operator: str, **arguments: object) -> None:
    for name, value in arguments.items():
        if value is not None:
            raise NotImplementedError(f"The portable {operator} does not implement the argument {name}.")


def require_one_of(operator: str, name: str, value: object, implemented: Collection[object]) -> None:
    if value not in implemented:
        choices = ", ".join(map(repr, implemented))
        raise NotImplementedError(
            f"The portable {operator} does not implement {name}={value!r}, only {choices}."
        )


def require_defaults(operator: str, arguments: Mapping[str, object], defaults: Mapping[str, object]) -> None:
    """Raise unless each argument has its default value, which is None if `defaults` does not list it."""
    for name, value in arguments.items():
        if name in defaults:
            require_one_of(operator, name, value, (defaults[name], None))
        else:
            require_unset(operator, **{name: value})


def dtype_of(
    operator: str, name: str, value: Dtype, default: torch.dtype, implemented: Collection[torch.dtype] | None
) -> torch.dtype:
    """With `implemented` None, the operator takes any of torch's own dtypes."""
    dtype = default if value is None else _DTYPES.get(value, value) if isinstance(value, int) else value
    if implemented is not None or not isinstance(dtype, torch.dtype):
        require_one_of(operator, name, dtype, implemented or _DTYPES.values())
    assert isinstance(dtype, torch.dtype)
    return dtype
