"""Putting our own functions in place of the engine's Python functions and Triton kernels."""

import functools
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

_ENGINE_PACKAGES = ("vllm", "vllm_ascend")


class Kernel:
    """Stands in for a Triton kernel, and turns `kernel[grid](...)` into `function(grid, ...)`."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def __getitem__(self, grid: Any) -> Callable[..., Any]:
        return functools.partial(self.function, grid)


@dataclass(frozen=True)
class Replacement:
    function: Callable[..., Any]
    sites: tuple[tuple[str, str], ...]
    """The module and the attribute under which some release defines the original."""
    is_kernel: bool = False

    @property
    def modules(self) -> tuple[str, ...]:
        return tuple(module for module, _ in self.sites)

    def attach(self, function: Callable[..., Any] | None = None) -> list[str]:
        """Rebind the original, and its `from ... import` copies, in the modules that are already imported.

        If `function` is given, it is bound in place of `self.function`. Returns the modules changed.
        """
        function = function or self.function
        stand_in = Kernel(function) if self.is_kernel else function
        # This uses `vars` and not `getattr`, because vLLM has modules that import on any attribute access.
        loaded = {
            name: vars(module)
            for name, module in list(sys.modules.items())
            if name.partition(".")[0] in _ENGINE_PACKAGES and module is not None
        }
        originals = [(key, loaded[name][key]) for name, key in self.sites if key in loaded.get(name, ())]
        changed = set()
        for key, original in originals:
            for name, namespace in loaded.items():
                if key in namespace and namespace[key] is original:
                    namespace[key] = stand_in
                    changed.add(name)
        return sorted(changed)
