"""The `torch` tier of what the dispatcher never sees: the engine's samplers and Triton kernels."""

import functools
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from ascend_runtime.imports import when_imported
from ascend_runtime.plan import Tier
from ascend_runtime.sampling import REPLACEMENTS
from ascend_runtime.switchboard.wiring import Wiring
from ascend_runtime.triton_twins import TWINS


class Replacements:
    def __init__(self, wiring: Wiring) -> None:
        self._wiring = wiring
        self._wired: dict[str, Callable[..., Any]] = {}
        self._planned = {
            name: replacement
            for name, replacement in {**TWINS, **REPLACEMENTS}.items()
            if wiring.session.plan.tier_of(name) is Tier.TORCH
        }
        for name, replacement in self._planned.items():
            for module in replacement.modules:
                when_imported(module, functools.partial(self._attach, name))

    def sweep(self) -> None:
        """Attach each replacement again, because vllm-ascend's own patches may have overwritten it."""
        for name in self._planned:
            self._attach(name)

    def _attach(self, name: str, _module: ModuleType | None = None) -> None:
        session, replacement = self._wiring.session, self._planned[name]
        if not any(hasattr(sys.modules.get(module), attribute) for module, attribute in replacement.sites):
            return
        with session.optional(f"attach {name}"):
            if name not in self._wired:
                self._wired[name] = self._wire(name, replacement.function)
            replacement.attach(self._wired[name])
            session.refused.pop(name, None)

    def _wire(self, name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        if name in TWINS:
            return self._wiring.wire(name, "", function, Tier.TORCH, (Tier.TORCH,))
        run = self._wiring.wire(name, "", lambda _, /, *a, **k: function(*a, **k), Tier.TORCH, (Tier.TORCH,))
        return functools.wraps(function)(lambda *args, **kwargs: run(None, *args, **kwargs))
