"""Running a fallback on tensors that the engine stores in NZ format. `nz_operands` says why it must cast."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch import Tensor

from ascend_runtime.devices import ND, is_nz

Written = Callable[[tuple[Any, ...], dict[str, Any]], Iterable[Tensor]]


def nz_tensors(values: Iterable[Any]) -> Iterator[Tensor]:
    for value in values:
        if isinstance(value, list | tuple):
            yield from nz_tensors(value if value and isinstance(value[0], Tensor) else ())
        elif isinstance(value, Tensor) and value.dim() > 1 and is_nz(value):
            yield value


def on_nd(function: Callable[..., Any], written: Written) -> Callable[..., Any]:
    """Cast each NZ argument once, and copy those that the call changes back whole.

    Each read of a part of such a tensor would cast all of it, and a copy from the host into a part of it
    ignores where that part starts.
    """

    def run(*args: Any, **kwargs: Any) -> Any:
        originals = {id(tensor): tensor for tensor in nz_tensors((*args, *kwargs.values()))}
        if not originals:
            return function(*args, **kwargs)
        copies = {key: torch.ops.npu.npu_format_cast(tensor, ND) for key, tensor in originals.items()}
        result = function(*_swapped(args, copies), **{k: _swapped(v, copies) for k, v in kwargs.items()})
        changed = [tensor for tensor in written(args, kwargs) if id(tensor) in copies]
        for tensor in changed:
            tensor.copy_(copies[id(tensor)])
        return _swapped(result, {id(copies[id(tensor)]): tensor for tensor in changed})

    return run


def _swapped(value: Any, others: dict[int, Tensor]) -> Any:
    if type(value) in (list, tuple):
        return type(value)(_swapped(item, others) for item in value)
    return others.get(id(value), value)
