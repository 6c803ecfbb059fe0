"""The `host` tier of any Triton kernel: Triton's own interpreter, on copies of the arguments."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

_ABSENT = object()


def interpret(kernel: Any, grid: Any, *args: Any, **kwargs: Any) -> None:
    from triton.runtime.interpreter import InterpretedFunction

    # Heuristics and autotuners wrap the kernel, and supply some of its arguments.
    while not callable(getattr(kernel.fn, "__get__", None)):
        if hasattr(kernel, "configs"):
            kwargs = {**kernel.configs[0].kwargs, **kwargs}
        for name, heuristic in getattr(kernel, "values", {}).items():
            kwargs[name] = heuristic({**dict(zip(kernel.arg_names, args, strict=False)), **kwargs})
        kernel = kernel.fn
    memory = _HostMemory()
    host_args = [memory.down(value) for value in args]
    host_kwargs = {name: memory.down(value) for name, value in kwargs.items()}
    with _interpreting():
        InterpretedFunction(kernel.fn).run(*host_args, grid=grid, warmup=False, **host_kwargs)
    memory.write_back()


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
def _interpreting() -> Iterator[None]:
    """Interpret the functions that the kernel calls too, and leave Triton able to compile afterwards.

    The interpreter rewrites `triton.language` in place, and does not undo all of it.
    """
    import triton.language as tl
    from triton.runtime import interpreter
    from triton.runtime.jit import JITFunction

    rewritten = [tl, tl.core, tl.math, tl.tensor, tl.dtype, JITFunction]
    rewritten += [tl.core.tensor_descriptor_base] if hasattr(tl.core, "tensor_descriptor_base") else []
    before = [dict(vars(owner)) for owner in rewritten]
    patch_tensor = interpreter._patch_lang_tensor

    def patch_tensor_for_any_numpy(tensor: Any, *rest: Any) -> None:
        patch_tensor(tensor, *rest)
        # Triton calls int() on an array of one element, which NumPy 2.4 refuses.
        tensor.__index__ = lambda self: int(self.handle.data.item())

    def call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
        return interpreter.InterpretedFunction(function.fn)(*args, **kwargs)

    interpreter._patch_lang_tensor, JITFunction.__call__ = patch_tensor_for_any_numpy, call
    try:
        yield
    finally:
        interpreter._patch_lang_tensor = patch_tensor
        for owner, attributes in zip(rewritten, before, strict=True):
            for name, value in list(vars(owner).items()):
                if (old := attributes.get(name, _ABSENT)) is _ABSENT:
                    delattr(owner, name)
                elif old is not value:
                    setattr(owner, name, old)
