"""Operators at which a piecewise graph is cut.

The piece after the cut reads its input from the address that it saw at capture. So each call site of the
operator has a buffer of its own, and the result is copied there.
"""

import sys
from collections.abc import Callable, Hashable
from typing import Any

import torch
from torch import Tensor


def with_stable_outputs(run: Callable[..., Any]) -> Callable[..., Any]:
    buffers: dict[Hashable, Tensor] = {}
    views: dict[Hashable, Tensor] = {}

    def keep(place: Hashable, value: Tensor) -> Tensor:
        key = (place, value.dtype, value.shape)
        if key not in views:
            # vLLM captures the largest size first, so all sizes share one buffer.
            buffer = buffers.get((place, value.dtype))
            if buffer is None or buffer.numel() < value.numel():
                buffer = torch.empty(value.numel(), dtype=value.dtype, device=value.device)
                buffers[place, value.dtype] = buffer
            views[key] = buffer[: value.numel()].view(value.shape)
        return views[key].copy_(value)

    def stable(*args: Any, **kwargs: Any) -> Any:
        result = run(*args, **kwargs)
        if not _between_graphs() or (site := _call_site()) is None:
            return result
        if isinstance(result, Tensor):
            return keep(site, result)
        return tuple(keep((site, index), value) for index, value in enumerate(result))

    return stable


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
