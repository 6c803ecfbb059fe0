"""The `host` tier of a Triton kernel: Triton's own interpreter, on copies of the arguments."""

import contextlib
import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from ascend_runtime import triton_source

_ABSENT = object()
# Where the releases of triton-ascend keep their additions to the language.
_LIBRARIES = (
    "triton.language",
    "triton.language.extra.cann.extension",
    "triton.language.extra.cann.libdevice",
    "triton.language.extra.ascend.libdevice",
    "triton.language.extra.libdevice",
)


def function_of(kernel: Any) -> Any:
    """The Python function inside a kernel, and inside the heuristics and autotuners that wrap it."""
    while hasattr(kernel, "fn"):
        kernel = kernel.fn
    return kernel


def obstacle(kernel: Any) -> str | None:
    """Why the kernel has no `host` tier, if it has none."""
    try:
        sources = [inspect.getsource(function) for function in _reached(function_of(kernel))]
        return next(filter(None, map(triton_source.obstacle, sources)), None)
    except (OSError, SyntaxError):
        return "its source cannot be read"


def interpret(kernel: Any, grid: Any, *args: Any, **kwargs: Any) -> None:
    from ascend_runtime import triton_mends

    # Heuristics and autotuners wrap the kernel, and supply some of its arguments.
    while hasattr(kernel.fn, "fn"):
        if getattr(kernel, "configs", None):
            kwargs = {**kernel.configs[0].kwargs, **kwargs}
        for name, heuristic in getattr(kernel, "values", {}).items():
            kwargs[name] = heuristic({**dict(zip(kernel.arg_names, args, strict=False)), **kwargs})
        kernel = kernel.fn
    memory = _HostMemory()
    host_args = [memory.down(value) for value in args]
    host_kwargs = {name: memory.down(value) for name, value in kwargs.items()}
    with _interpreting(kernel.fn):
        triton_mends.bind(kernel.fn, grid, host_args, host_kwargs)()
    memory.write_back()


@functools.cache
def _reached(kernel: Callable[..., Any]) -> list[Callable[..., Any]]:
    """The kernel's function, and those outside Triton itself that it calls."""
    found = [kernel]
    for function in found:
        for name in function.__code__.co_names:
            called = function_of(value := function.__globals__.get(name))
            is_kernel = called is not value and inspect.isfunction(called)
            if is_kernel and called not in found and not called.__module__.startswith("triton."):
                found.append(called)
    return found


class _HostMemory:
    """Host copies of whole storages, because a kernel sees pointers and may reach anywhere in a storage."""

    def __init__(self) -> None:
        self._storages: dict[tuple[int, torch.dtype], tuple[Tensor, Tensor, Tensor]] = {}

    def down(self, value: Any) -> Any:
        if not isinstance(value, Tensor) or value.is_cpu:
            return value
        storage = value.untyped_storage()
        key = (storage.data_ptr(), value.dtype)
        if key not in self._storages:
            whole = value.detach().as_strided((storage.nbytes() // value.element_size(),), (1,), 0)
            copy = whole.cpu()
            self._storages[key] = (whole, copy, copy.clone())
        return self._storages[key][1].as_strided(value.shape, value.stride(), value.storage_offset())

    def write_back(self) -> None:
        for whole, copy, before in self._storages.values():
            if not torch.equal(copy.view(torch.uint8), before.view(torch.uint8)):
                whole.copy_(copy)


@contextlib.contextmanager
def _interpreting(kernel: Callable[..., Any]) -> Iterator[None]:
    """Interpret the functions that the kernel calls too, and leave Triton able to compile afterwards.

    The interpreter rewrites `triton.language` in place, and does not undo all of it.
    """
    import triton.language as tl
    from triton.runtime.jit import JITFunction

    from ascend_runtime import triton_mends

    before: dict[Any, dict[str, Any]] = {}

    def remember(owner: Any) -> None:
        if owner not in before:
            before[owner] = dict(vars(owner))

    def put(owner: Any, name: str, value: Any) -> None:
        remember(owner)
        setattr(owner, name, value)

    for owner in (tl, tl.core, tl.math, tl.tensor, tl.dtype):
        remember(owner)
    if hasattr(tl.core, "tensor_descriptor_base"):
        remember(tl.core.tensor_descriptor_base)
    # vllm-ascend binds the additions by name as it is imported, so its modules hold copies of them.
    holders = (*_LIBRARIES, *(function.__module__ for function in _reached(kernel)))
    additions = [
        (module, name, ours)
        for module in filter(None, map(sys.modules.get, holders))
        for name, ours in triton_mends.EXTENSIONS.items()
        if getattr(vars(module).get(name), "__module__", "").startswith("triton")
    ]
    try:
        triton_mends.mend(put)
        triton_mends.interpret_language(put)
        put(JITFunction, "__call__", lambda jit, /, *a, **k: triton_mends.rewritten(jit.fn)(*a, **k))
        for addition in additions:
            put(*addition)
        yield
    finally:
        for owner, attributes in before.items():
            for name, value in list(vars(owner).items()):
                old = attributes.get(name, _ABSENT)
                if old is not _ABSENT and old is not value:
                    setattr(owner, name, old)
                # The interpreter adds names to a kernel's module, which its cached form of the kernel needs.
                elif old is _ABSENT and getattr(owner, "__module__", owner.__name__).startswith("triton"):
                    delattr(owner, name)
