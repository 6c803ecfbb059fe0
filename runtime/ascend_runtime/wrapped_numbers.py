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


class TakingNumbers:
    """Wraps `boxed(keys, *args, **kwargs)` so that it accepts a number where the schema says Tensor."""

    def __init__(self, schema: torch.FunctionSchema, boxed: Callable[..., Any]) -> None:
        self._schema = schema
        self._boxed = boxed

    def __call__(self, keys: Any, /, *args: Any, **kwargs: Any) -> Any:
        return self.path_for(args)(keys, *args, **kwargs)

    def path_for(self, args: tuple[Any, ...]) -> Callable[..., Any]:
        pairs = zip(self._takes_tensor, args, strict=False)
        has_number = any(takes_tensor and type(value) in _NUMBERS for takes_tensor, value in pairs)
        return self._inside_prims if has_number else self._boxed

    @functools.cached_property
    def _takes_tensor(self) -> list[bool]:
        return [str(argument.type) in ("Tensor", "Optional[Tensor]") for argument in self._schema.arguments]

    def _inside_prims(self, /, *args: Any, **kwargs: Any) -> Any:
        results: list[Any] = []
        _waiting.call = lambda: results.append(self._boxed(*args, **kwargs))
        try:
            _trampoline()[1]()
        finally:
            _waiting.call = None
        return results[0]
