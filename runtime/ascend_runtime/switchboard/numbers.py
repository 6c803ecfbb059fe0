"""Handing a kernel a number where its schema says Tensor.

`x + 1` reaches a Python kernel with a plain 1, which torch takes back only inside an operator of the
`prims` namespace. A tensor made from the number would promote and round differently.
"""

import functools
import threading
from collections.abc import Callable
from typing import Any

import torch

_NUMBERS = frozenset({int, float, bool, complex})
_waiting = threading.local()


@functools.cache
def _trampoline() -> tuple[torch.library.Library, Callable[[], None]]:
    library = torch.library.Library("prims", "FRAGMENT")
    library.define("_ascend_cli_call() -> ()")
    library.impl("_ascend_cli_call", lambda: _waiting.call(), "CompositeImplicitAutograd")
    return library, torch.ops.prims._ascend_cli_call.default


def taking_numbers(schema: torch.FunctionSchema, boxed: Callable[..., Any]) -> Callable[..., Any]:
    """`boxed(keys, *args, **kwargs)`, made to accept such numbers."""
    positions = [
        position
        for position, argument in enumerate(schema.arguments, 1)
        if str(argument.type) in ("Tensor", "Optional[Tensor]") and not argument.kwarg_only
    ]
    if len(positions) < 2:
        return boxed

    def call(*args: Any, **kwargs: Any) -> Any:
        for position in positions:
            if position < len(args) and type(args[position]) in _NUMBERS:
                return _inside_prims(boxed, args, kwargs)
        return boxed(*args, **kwargs)

    return call


def _inside_prims(boxed: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    results: list[Any] = []
    _waiting.call = lambda: results.append(boxed(*args, **kwargs))
    try:
        _trampoline()[1]()
    finally:
        _waiting.call = None
    return results[0]
