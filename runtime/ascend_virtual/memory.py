"""Device memory and pinned memory, which are both plain host memory here.

Each `npu` storage aliases a CPU storage, and is counted against the chip's total.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import torch.utils._device
from torch import Tensor

from ascend_runtime.devices import ND
from ascend_virtual.chip import CHIP

# A process has one device, and torch's Python backend gives every tensor index 0.
DEVICE = torch.device("privateuseone", 0)
CPU_KEY = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)

_set_storage = torch.ops.aten.set_.source_Storage_storage_offset
_new_tensor = torch._C._acc.create_empty_tensor
_new_storage = torch._C._construct_storage_from_data_pointer
_empty = torch._C._VariableFunctions.empty

_PINNING_FACTORIES = (
    "empty",
    "zeros",
    "ones",
    "full",
    "tensor",
    "arange",
    "empty_like",
    "zeros_like",
    "empty_strided",
)


@dataclass
class Usage:
    allocated: int = 0
    peak: int = 0


usage = Usage()


class MemoryBlock:
    """The host memory behind one device storage. The block lives exactly as long as that storage."""

    __slots__ = ("format", "host", "size")

    def __init__(self, host: torch.UntypedStorage, size: int) -> None:
        self.host = host
        self.size = size
        self.format = ND
        usage.allocated += size

    # `usage` is bound as a default, because the module's globals are gone at exit.
    def __del__(self, usage: Usage = usage) -> None:
        usage.allocated -= self.size


def block_of(tensor: Tensor) -> MemoryBlock:
    return tensor.untyped_storage().block  # type: ignore[attr-defined,no-any-return]


def is_on_device(tensor: Tensor) -> bool:
    return not tensor.is_cpu


def to_host(tensor: Tensor) -> Tensor:
    """Return a CPU tensor on the same memory."""
    host = _empty(0, dtype=tensor.dtype, device="cpu").set_(
        block_of(tensor).host, tensor.storage_offset(), tensor.shape, tensor.stride()
    )
    if tensor.is_conj():
        host = host.conj()
    return host._neg_view() if tensor.is_neg() else host


def to_device(host: Tensor) -> Tensor:
    """Return a device tensor that takes over the memory of `host`."""
    return rebind(_new_tensor((0,), host.dtype), host)


def rebind(tensor: Tensor, host: Tensor) -> Tensor:
    """Point the device tensor at the memory and shape of `host`."""
    backing = host.untyped_storage()
    size = backing.nbytes()
    make_room(size)
    storage: Any = _new_storage(backing.data_ptr(), DEVICE, size)
    storage.block = MemoryBlock(backing, size)
    _set_storage.redispatch(CPU_KEY, tensor, storage, host.storage_offset(), host.shape, host.stride())
    return tensor


def make_room(size: int) -> None:
    """Count a new allocation or a temporary towards the peak, and raise if it does not fit."""
    if usage.allocated + size > CHIP.memory:
        raise torch.OutOfMemoryError(
            f"NPU out of memory. Tried to allocate {_gib(size)} (virtual NPU; {_gib(CHIP.memory)} total "
            f"capacity; {_gib(usage.allocated)} already allocated)"
        )
    usage.peak = max(usage.peak, usage.allocated + size)


def _gib(size: int) -> str:
    return f"{size / 2**30:.2f} GiB"


def ignore_pinning() -> None:
    """Give plain host memory where pinned memory is asked for, which a Python backend cannot offer."""
    # `with torch.device(...)` knows the factories by identity, from a list that it must make first.
    torch.utils._device._device_constructors()
    for name in _PINNING_FACTORIES:
        setattr(torch, name, _unpinned(getattr(torch, name)))
    torch.Tensor.pin_memory = lambda tensor, device=None: tensor.clone()  # type: ignore[method-assign,assignment]


def _unpinned(factory: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(factory)
    def make(*args: Any, pin_memory: bool = False, **kwargs: Any) -> Any:
        return factory(*args, **kwargs)

    return make
