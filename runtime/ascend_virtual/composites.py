"""The aten operators that torch-npu makes of other operators, which it calls through the dispatcher."""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ascend_virtual import injection, streams
from ascend_virtual.chip import CHIP
from ascend_virtual.graphs import run_or_capture
from ascend_virtual.memory import to_host
from ascend_virtual.streams import current_stream


def _exponential(tensor: Tensor, lambd: float = 1.0, *, generator: Any = None) -> Tensor:
    """This makes the seven calls of op-plugin's ExponentialKernelNpuOpApi.cpp."""
    if lambd <= 0:
        raise RuntimeError(f"exponential_ expects lambd > 0.0, but found lambd={lambd}")
    if math.isinf(lambd):
        return tensor.zero_()
    below_one = 1 - torch.finfo(tensor.dtype).eps / 2
    tensor.uniform_(0, 1, generator=generator).neg_().add_(1)
    return tensor.masked_fill_(tensor >= below_one, below_one).log_().mul_(-1 / lambd)


class _OuterFaults:
    """Applies the faults on a composite's own name, around its inner calls."""

    def __init__(self, name: str, result: Tensor) -> None:
        self._name, self._result = name, to_host(result)
        self._damage: injection.Damage | None = None
        self._racing = False

    def begin(self) -> None:
        stream = current_stream()
        self._damage = injection.on_launch(self._name, stream)
        self._racing, stream.racing = stream.racing, False

    def end(self) -> None:
        current_stream().racing |= self._racing
        if self._damage and not streams.queue.failed:
            self._damage(self._result)


def _in_place(
    name: str, function: Callable[..., Tensor], tensor: Tensor, *args: Any, **kwargs: Any
) -> Tensor:
    if not injection.armed:
        return function(tensor, *args, **kwargs)
    faults = _OuterFaults(name, tensor)
    run_or_capture(faults.begin)
    function(tensor, *args, **kwargs)
    run_or_capture(faults.end)
    return tensor


# A5 has a kernel for `exponential_`.
COMPOSITES: dict[str, Callable[..., Tensor]] = (
    {}
    if CHIP.family == "A5"
    else {"exponential_": functools.partial(_in_place, "aten::exponential_", _exponential)}
)
