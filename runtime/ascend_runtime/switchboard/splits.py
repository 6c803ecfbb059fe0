"""Operators at which a piecewise graph is cut.

The piece after the cut reads its input from the address that it saw at capture. So each call site of the
operator has a buffer of its own, and the result is copied there.
"""

import sys
from collections.abc import Callable, Hashable
from typing import Any

import torch
from torch import Tensor

_BREAKABLE = "vllm.compilation.breakable_cudagraph"


class _Buffers:
    def __init__(self) -> None:
        self._buffers: dict[Hashable, Tensor] = {}
        self._views: dict[Hashable, Tensor] = {}

    def keep(self, site: Hashable, result: Any) -> Any:
        if isinstance(result, Tensor):
            return self._view(site, result).copy_(result)
        return tuple(self.keep((site, index), value) for index, value in enumerate(result))

    def _view(self, place: Hashable, value: Tensor) -> Tensor:
        key = (place, value.dtype, value.shape)
        if key not in self._views:
            # vLLM captures the largest size first, so all sizes share one buffer.
            buffer = self._buffers.get((place, value.dtype))
            if buffer is None or buffer.numel() < value.numel():
                buffer = torch.empty(value.numel(), dtype=value.dtype, device=value.device)
                self._buffers[place, value.dtype] = buffer
            self._views[key] = buffer[: value.numel()].view(value.shape)
        return self._views[key]


def with_stable_outputs(run: Callable[..., Any]) -> Callable[..., Any]:
    """For graphs that torch.compile has cut at the operator."""
    buffers = _Buffers()

    def stable(*args: Any, **kwargs: Any) -> Any:
        result = run(*args, **kwargs)
        if not _between_graphs() or _breakable() or (site := _call_site()) is None:
            return result
        return buffers.keep(site, result)

    return stable


def with_break(run: Callable[..., Any]) -> Callable[..., Any]:
    """For breakable graphs, which are cut as they are captured. Each replay calls the operator again."""
    buffers = _Buffers()

    def breaking(*args: Any, **kwargs: Any) -> Any:
        engine = _breakable()
        if not engine or (capture := engine.BreakableCUDAGraphCapture.current()) is None:
            return run(*args, **kwargs)
        # Inside another break, such as attention's, the caller is eager code that needs no fixed address.
        if not capture._capturing:
            return run(*args, **kwargs)
        site = capture.num_eager_breaks

        def into_buffers(*args: Any, **kwargs: Any) -> Any:
            return buffers.keep(site, run(*args, **kwargs))

        return engine.eager_break_during_capture(into_buffers)(*args, **kwargs)

    return breaking


def _breakable() -> Any:
    """vLLM's module of breakable graphs, if the engine uses them."""
    module = sys.modules.get(_BREAKABLE)
    return module if module and module.is_breakable_cudagraph_enabled() else None


def _between_graphs() -> bool:
    try:
        context = sys.modules["vllm.forward_context"].get_forward_context()
    except (KeyError, AssertionError):  # No model is running.
        return False
    return bool(context.cudagraph_runtime_mode.name == "PIECEWISE")


def _call_site() -> Hashable | None:
    """Return the calling line of generated code, or None if the caller is eager code, such as attention."""
    frame: Any = sys._getframe()
    while not frame.f_code.co_filename.startswith("<"):
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package in ("vllm", "vllm_ascend"):
            return None
        if package not in ("ascend_runtime", "torch"):
            break
        frame = frame.f_back
    # Layers that are alike have equal code, so only its identity tells them apart.
    return id(frame.f_code), frame.f_lasti
