"""The device's kernels beyond aten: the vendor's operators and the engine's Triton kernels.

The `npu::`, `atb::` and `_C_ascend::` operators have the real wheels' schemas, and run the portable kernels.
Triton cannot compile for this device, so each Triton kernel runs as its plain-PyTorch twin.
"""

import functools
from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from ascend_runtime.devices import ND
from ascend_runtime.engine_hooks import Replacement
from ascend_runtime.imports import when_imported
from ascend_runtime.operators import PORTABLE
from ascend_runtime.triton_twins import TWINS
from ascend_virtual import formats, storage_ops, strictness
from ascend_virtual.chip import CHIP
from ascend_virtual.faults import vendor_schemas
from ascend_virtual.kernels import DeviceKernel
from ascend_virtual.memory import block_of
from ascend_virtual.modules import unavailable

_libraries: list[torch.library.Library] = []  # A registration lasts only as long as its library.


def _empty_with_format(
    size: list[int], *, dtype: Any = None, acl_format: int = ND, **placement: Any
) -> Tensor:
    return formats.with_format(storage_ops.empty(size, dtype=dtype), acl_format)


def _workspace(query: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    """The portable kernels need no scratch memory."""
    return storage_ops.empty([1], dtype=torch.uint8)


def _matmul_add(x: Tensor, weight: Tensor, total: Tensor) -> None:
    total.add_(x.float().t() @ weight.float())


_STORAGE: dict[str, Callable[..., Any]] = {
    "npu::npu_format_cast": formats.format_cast,
    "npu::get_npu_format": lambda tensor: block_of(tensor).format,
    "npu::_npu_fused_infer_attention_score_get_max_workspace": _workspace,
    "atb::_npu_paged_attention_get_workspace": _workspace,
}
# The worker calls this once, to warm ATB up.
_OWN_KERNELS: dict[str, Callable[..., Any]] = {"atb::_npu_matmul_add_fp32": _matmul_add}


def _define(library: torch.library.Library, text: str) -> None:
    library.define(text)
    schema = torch._C.parse_schema(text)
    name = f"{schema.name}.{schema.overload_name}".rstrip(".")
    compute = None if name in _STORAGE else PORTABLE.get(name) or _OWN_KERNELS.get(name)
    if name == "npu::empty_with_format":  # It has no tensor argument that would select a backend.
        library.impl(name, _empty_with_format, "CompositeExplicitAutograd")
    elif compute is not None:
        check = functools.partial(strictness.check_vendor_call, schema.name)
        library.impl(name, DeviceKernel.of(schema, compute, check), "PrivateUse1")
        library.impl(name, compute if schema.returns else lambda *args, **kwargs: None, "Meta")
    else:
        library.impl(
            name, _STORAGE.get(name) or unavailable(name, "it has no portable kernel."), "PrivateUse1"
        )


def operator_names(namespace: str = "") -> list[str]:
    names = (line.partition("(")[0].partition(".")[0] for line in vendor_schemas())
    return [name for name in dict.fromkeys(names) if name.startswith(namespace)]


@functools.cache
def register(namespace: str) -> dict[str, Any]:
    """Define a namespace's operators, and return them by their bare names."""
    library = torch.library.Library(namespace, "FRAGMENT")
    _libraries.append(library)
    for text in vendor_schemas():
        if text.startswith(f"{namespace}::"):
            _define(library, text)
    bare = (name.partition("::")[2] for name in operator_names(f"{namespace}::"))
    return {name: getattr(getattr(torch.ops, namespace), name) for name in bare}


def register_triton_kernels() -> list[str]:
    """Replace the engine's Triton kernels, and return their names. Triton has no compiler for 310P."""
    if CHIP.family == "_310P":
        return []
    for name, twin in TWINS.items():
        for module in twin.modules:
            when_imported(module, functools.partial(_attach_twin, name, twin))
    return list(TWINS)


def _attach_twin(name: str, twin: Replacement, module: ModuleType) -> None:
    twin.attach(DeviceKernel(name, twin.function))
