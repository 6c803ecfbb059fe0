"""Tables of device addresses, which some kernels follow, and which tensor operations cannot.

While the engine makes such a table, we note whose addresses it takes. A table never changes, so it is read
from the device once, at its first launch, and its addresses become views of the noted memory.
"""

import functools
import weakref
from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch
from torch import Tensor, UntypedStorage
from torch.overrides import TorchFunctionMode

from ascend_runtime.engine_hooks import Site, find, rebind

# Like a pointer, a view of host memory has no known end.
_ENDLESS = 2**40

_noted: "weakref.WeakSet[UntypedStorage]" = weakref.WeakSet()
_known: "weakref.WeakKeyDictionary[UntypedStorage, dict[object, Any]]" = weakref.WeakKeyDictionary()


class _Noting(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is Tensor.data_ptr:
            _noted.add(args[0].untyped_storage())
        return func(*args, **(kwargs or {}))


def watch(site: Site, _module: ModuleType | None = None) -> None:
    """Note the memory whose addresses this method of the engine takes."""
    method = find(site)
    if method is None or hasattr(method, "is_watched"):
        return

    @functools.wraps(method)
    def watched(*args: Any, **kwargs: Any) -> Any:
        with _Noting():
            return method(*args, **kwargs)

    vars(watched)["is_watched"] = True
    rebind(site, watched)


def _once(table: Tensor, key: object, compute: Callable[[], Any]) -> Any:
    if table.is_cpu:
        return compute()
    known = _known.setdefault(table.untyped_storage(), {})
    key = key, table.storage_offset(), table.numel()
    if key not in known:
        known[key] = compute()
    return known[key]


def constants(table: Tensor) -> list[int]:
    """Return the entries of a table that never changes."""
    # An NPU cannot copy uint64.
    signed = table.view(torch.int64) if table.dtype == torch.uint64 else table
    entries: list[int] = _once(table, None, lambda: signed.flatten().tolist())
    return entries


def follow(table: Tensor, entry: int, dtype: torch.dtype = torch.int32) -> Tensor:
    """Return the memory from the address in a table's entry onwards, as one axis of `dtype`."""
    view: Tensor = _once(table, (entry, dtype), lambda: _view(constants(table)[entry], dtype, table.device))
    return view


def _view(address: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    storage: Any  # torch's stubs give its two kinds of storage unrelated types.
    if device.type == "cpu":
        storage = torch._C._construct_storage_from_data_pointer(address, device, _ENDLESS)
    else:
        storage = next((one for one in _noted if 0 <= address - one.data_ptr() < one.nbytes()), None)
    if storage is None:
        raise NotImplementedError(
            f"A Triton kernel was given the address {address:#x}, from a table that its torch tier did not "
            "see being made. Use the kernel's vendor tier with this release and these options."
        )
    start = (address - storage.data_ptr()) // dtype.itemsize
    size = storage.nbytes() // dtype.itemsize - start
    return torch.empty(0, dtype=dtype, device=device).set_(storage, start, (size,), (1,))
