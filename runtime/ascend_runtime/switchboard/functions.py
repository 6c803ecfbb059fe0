"""Switching what the dispatcher never sees: Triton kernels, and the engine's sampling functions."""

import functools
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from ascend_runtime.engine_hooks import Replacement
from ascend_runtime.imports import when_imported
from ascend_runtime.plan import Tier
from ascend_runtime.sampling import REPLACEMENTS
from ascend_runtime.switchboard.interpreter import interpret
from ascend_runtime.switchboard.wiring import Run, Wiring
from ascend_runtime.triton_twins import TWINS

_TRITON = "triton.runtime.jit"


class Functions:
    def __init__(self, wiring: Wiring) -> None:
        self._wiring = wiring
        self._session = session = wiring.session
        self._wired: dict[str, Callable[..., Any]] = {}
        self._launchers: dict[int, tuple[Any, Run | None]] = {}
        self._replacements = {
            name: replacement
            for name, replacement in {**TWINS, **REPLACEMENTS}.items()
            if session.plan.tier_of(name) is Tier.TORCH
        }
        for name, replacement in self._replacements.items():
            for module, _ in replacement.sites:
                when_imported(module, functools.partial(self._attach, name, replacement))
        when_imported(_TRITON, self._follow_launches)
        for name, twin in TWINS.items():
            if name not in self._replacements and (wiring.recorder or name in session.plan.synchronised):
                for module, attribute in twin.sites:
                    when_imported(module, functools.partial(self._follow_other, name, attribute))

    def sweep(self) -> None:
        """Again, because vllm-ascend's own patches may have replaced ours."""
        for name, replacement in self._replacements.items():
            self._attach(name, replacement)

    def may_appear(self, name: str) -> bool:
        """A Triton kernel becomes known to us only when it is first launched."""
        if not name.startswith("triton::") or name in self._replacements:
            return False
        if self._session.plan.tier_of(name) is Tier.TORCH:
            self._session.refuse(name, "it has no torch tier")
        elif _TRITON not in sys.modules:
            self._session.refuse(name, "the engine has not loaded Triton, whose interpreter is the host tier")
        return True

    def _attach(self, name: str, replacement: Replacement, _module: ModuleType | None = None) -> None:
        if not any(hasattr(sys.modules.get(module), attribute) for module, attribute in replacement.sites):
            return
        with self._session.optional(f"attach {name}"):
            if name not in self._wired:
                self._wired[name] = self._wire(name, replacement.function)
            replacement.attach(self._wired[name])
            self._session.refused.pop(name, None)

    def _wire(self, name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        if name in TWINS:
            return self._wiring.wire(name, "", function, Tier.TORCH, (Tier.TORCH,))
        run = self._wiring.wire(name, "", lambda _, /, *a, **k: function(*a, **k), Tier.TORCH, (Tier.TORCH,))
        return functools.wraps(function)(lambda *args, **kwargs: run(None, *args, **kwargs))

    def _follow_launches(self, jit: ModuleType) -> None:
        """Every launch is `kernel[grid](...)`, whatever autotuners and heuristics wrap the kernel."""
        with self._session.optional("follow Triton's launches"):
            launcher_for = jit.KernelInterface.__getitem__

            def switched_launcher(kernel: Any, grid: Any) -> Any:
                if id(kernel) not in self._launchers:
                    self._launchers[id(kernel)] = kernel, self._launcher(kernel, launcher_for)
                run = self._launchers[id(kernel)][1]
                return launcher_for(kernel, grid) if run is None else functools.partial(run, grid)

            jit.KernelInterface.__getitem__ = switched_launcher

    def _follow_other(self, name: str, attribute: str, module: ModuleType) -> None:
        """A kernel that we know by name, if something other than Triton provides it."""
        kernel: Any = vars(module).get(attribute)
        if hasattr(kernel, "__getitem__") and not hasattr(kernel, "fn") and name not in self._wired:
            run = self._wiring.wire(
                name, "", lambda grid, *a, **k: kernel[grid](*a, **k), Tier.VENDOR, (Tier.TORCH,)
            )
            self._wired[name] = run
            TWINS[name].attach(run)

    def _launcher(self, kernel: Any, launcher_for: Callable[..., Any]) -> Run | None:
        function = kernel
        while hasattr(function, "fn"):
            function = function.fn
        name, plan = f"triton::{function.__name__}", self._session.plan
        tiers = (Tier.TORCH, Tier.HOST) if name in TWINS else (Tier.HOST,)
        if plan.tier_of(name) is Tier.HOST:
            return self._wiring.wire(name, "", functools.partial(interpret, kernel), Tier.HOST, tiers)
        if self._wiring.recorder is None and name not in plan.synchronised:
            return None

        def launch(grid: Any, /, *args: Any, **kwargs: Any) -> Any:
            return launcher_for(kernel, grid)(*args, **kwargs)

        return self._wiring.wire(name, "", launch, Tier.VENDOR, tiers)
