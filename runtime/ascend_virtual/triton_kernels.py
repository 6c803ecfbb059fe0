"""The engine's Triton kernels. With no compiler for this device, their twins are its own kernels."""

from functools import partial
from types import ModuleType

from ascend_runtime.engine_hooks import Replacement
from ascend_runtime.imports import when_imported
from ascend_runtime.triton_twins import TWINS
from ascend_virtual.chip import CHIP
from ascend_virtual.kernels import Kernel


def _attach(name: str, twin: Replacement, module: ModuleType) -> None:
    twin.attach(Kernel(name, twin.function))


def install() -> list[str]:
    """Return the kernels' names. Triton cannot compile for 310P, so there it has none."""
    if CHIP.family == "_310P":
        return []
    for name, twin in TWINS.items():
        for module in twin.modules:
            when_imported(module, partial(_attach, name, twin))
    return list(TWINS)
