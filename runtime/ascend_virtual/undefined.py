"""Garbage in the results that a chip leaves undefined, as op-plugin's manual of each operator lists them."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from ascend_virtual.chip import CHIP


def spoil(tensor: Tensor) -> Tensor:
    """Fill a tensor with garbage: finite, as stale memory mostly is, and harmless as an index."""
    return tensor.fill_(-417.0 if tensor.is_floating_point() else 0)


def _add_rms_norm(result: Any, kwargs: dict[str, Any]) -> None:
    if CHIP.family == "_310P":
        spoil(result[1])


def _init_routing(result: Any, kwargs: dict[str, Any]) -> None:
    if kwargs.get("quant_mode", -1) == -1 and kwargs.get("scale") is None:
        spoil(result[3])


_UNDEFINED = {"npu::npu_add_rms_norm": _add_rms_norm, "npu::npu_moe_init_routing_v2": _init_routing}


def with_garbage(name: str, compute: Callable[..., Any]) -> Callable[..., Any]:
    if name not in _UNDEFINED:
        return compute

    def run(*args: Any, **kwargs: Any) -> Any:
        result = compute(*args, **kwargs)
        _UNDEFINED[name](result, kwargs)
        return result

    return run
