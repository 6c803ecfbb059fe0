"""Pinned memory. A backend written in Python cannot offer it, and any host memory serves here."""

import functools
from collections.abc import Callable
from typing import Any

import torch
import torch.utils._device

_FACTORIES = (
    "empty",
    "zeros",
    "ones",
    "full",
    "tensor",
    "arange",
    "empty_like",
    "zeros_like",
    "empty_strided",
)


def _unpinned(factory: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(factory)
    def make(*args: Any, pin_memory: bool = False, **kwargs: Any) -> Any:
        return factory(*args, **kwargs)

    return make


def install() -> None:
    # `with torch.device(...)` knows the factories by identity, from a list that it must make first.
    torch.utils._device._device_constructors()
    for name in _FACTORIES:
        setattr(torch, name, _unpinned(getattr(torch, name)))
    torch.Tensor.pin_memory = lambda tensor, device=None: tensor.clone()  # type: ignore[method-assign,assignment]
