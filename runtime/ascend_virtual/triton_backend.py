"""Makes Triton's interpreter the device's backend. Import this module only after Triton.

A device pointer is a host address here, so a kernel runs on the device's memory with no copy.
"""

import functools
import inspect
import sys
from collections.abc import Callable
from types import ModuleType, SimpleNamespace
from typing import Any

import torch
import triton.language as tl
from triton.backends import backends
from triton.language.extra import libdevice
from triton.runtime.autotuner import Autotuner
from triton.runtime.jit import JITFunction

from ascend_runtime import triton_mends, triton_twins
from ascend_virtual import injection, streams
from ascend_virtual.chip import CHIP
from ascend_virtual.graphs import NPUGraph
from ascend_virtual.kernels import Args, DeviceKernel, Kwargs
from ascend_virtual.triton_writes import written_parameters

# The engine sizes its grids by the number of cores, and the interpreter runs their programs one by one.
_CORES = 2


class VirtualDriver:
    utils = SimpleNamespace(
        get_device_properties=lambda device: {"num_aicore": _CORES, "num_vectorcore": _CORES}
    )

    @staticmethod
    def is_active() -> bool:
        return True

    def get_current_device(self) -> int:
        return streams.current.device

    def get_active_torch_device(self) -> torch.device:
        return torch.device("npu", streams.current.device)

    def get_current_target(self) -> SimpleNamespace:
        return SimpleNamespace(backend="npu", arch=CHIP.name, warp_size=0)


class TritonKernel(DeviceKernel):
    """Its first argument is the grid. It has no results, and may write through pointers that it loads."""

    def _record(self, graph: NPUGraph, args: Args, kwargs: Kwargs) -> None:
        if self._targets(args, kwargs):
            super()._record(graph, args, kwargs)
        else:
            graph.add(functools.partial(self._replay, args, kwargs, []))

    def _dropped(self, args: Args, kwargs: Kwargs) -> None:
        return None

    def _damaged(self, damage: injection.Damage, args: Args, kwargs: Kwargs) -> None:
        self.compute(*args, **kwargs)
        targets = self._targets(args, kwargs)
        for tensor in [target for target in targets if target.is_floating_point()] or targets:
            damage(tensor)


def _interpret(function: Callable[..., Any], grid: Any, /, *args: Any, **kwargs: Any) -> None:
    triton_mends.bind(function, grid, args, kwargs)()


@functools.cache
def _device_kernel(function: Callable[..., Any], direct: Callable[..., Any] | None) -> TritonKernel:
    names, written = [*inspect.signature(function).parameters], written_parameters(function)
    return TritonKernel(
        f"triton::{function.__name__}",
        direct or functools.partial(_interpret, function),
        tuple((place, name) for place, name in enumerate(names, 1) if name in written),
        returns_nothing=True,
    )


def _run(kernel: Any, /, *args: Any, grid: Any, warmup: bool = False, **kwargs: Any) -> None:
    if warmup:
        return
    if (launch := vars(kernel).get("_virtual_launch")) is None:
        direct = None if CHIP.triton == "interpret" else triton_twins.twin_of(kernel)
        launch = kernel._virtual_launch = _device_kernel(kernel.fn, direct)
    if callable(grid):  # A graph keeps the grid of its capture.
        defaults = {parameter.name: parameter.default for parameter in kernel.params if parameter.has_default}
        grid = grid({**defaults, **dict(zip(kernel.arg_names, args, strict=False)), **kwargs})
    launch(tuple(grid), *args, **kwargs)


def _add_ascend_language() -> None:
    """triton-ascend adds these modules, and gives Triton's empty `libdevice` its functions."""
    extensions = triton_mends.EXTENSIONS
    vars(libdevice).update({name: extensions[name] for name in extensions if hasattr(libdevice, name)})
    vars(libdevice).update(
        fast_expf=tl.exp, fast_logf=tl.log, fast_log2f=tl.log2, fast_dividef=lambda x, y: x / y
    )
    cann, extension = (ModuleType(f"{tl.extra.__name__}.{name}") for name in ("cann", "cann.extension"))
    vars(extension).update(extensions)
    vars(cann).update(__path__=[], extension=extension, libdevice=libdevice)
    tl.extra.cann = cann
    sys.modules.update(
        {cann.__name__: cann, extension.__name__: extension, f"{cann.__name__}.libdevice": libdevice}
    )


def install() -> None:
    # vLLM uses Triton only if exactly one driver is active, and the host may have a GPU.
    backends.clear()
    backends["ascend"] = SimpleNamespace(compiler=None, driver=VirtualDriver)
    triton_mends.mend()
    triton_mends.interpret_language()
    _add_ascend_language()
    JITFunction.run = _run
    JITFunction.__call__ = lambda jit, /, *args, **kwargs: triton_mends.rewritten(jit.fn)(*args, **kwargs)
    # Every configuration is as fast as any other, so an autotuner keeps its first.
    Autotuner._bench = lambda *args, **kwargs: [0.0]
