"""The device's kernels beyond aten: the vendor's operators and the engine's Triton kernels.

The `npu::`, `atb::` and `_C_ascend::` operators have the real wheels' schemas, and run the portable kernels.
Triton cannot compile for this device, so each Triton kernel runs as its plain-PyTorch twin.
"""

import contextlib
import functools
import inspect
from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from ascend_runtime.devices import ND
from ascend_runtime.engine_hooks import Misfit, Replacement
from ascend_runtime.imports import when_imported
from ascend_runtime.operators import PORTABLE
from ascend_runtime.triton_twins import TWINS
from ascend_virtual import formats, storage_ops, strictness
from ascend_virtual.chip import CHIP
from ascend_virtual.kernels import DeviceKernel
from ascend_virtual.memory import block_of
from ascend_virtual.modules import unavailable
from ascend_virtual.schemas import installed_release, vendor_schemas
from ascend_virtual.stateful import stateful, with_unmarked_writes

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
    "npu::_npu_fused_infer_attention_score_v2_get_max_workspace": _workspace,
    "atb::_npu_paged_attention_get_workspace": _workspace,
}
# No argument of these is a device tensor, which would select the backend.
_ANY_BACKEND: dict[str, Callable[..., Any]] = {
    "npu::empty_with_format": _empty_with_format,
    "_C_ascend::get_physical_device_id": lambda device: device,
    "_C_ascend::supports_eccpu_offload": lambda: False,
    # The real one also gives None where pinned memory is not mapped, and the engine then copies.
    "_C_ascend::get_npu_view_from_cpu_tensor": lambda tensor: None,
}
# The engine imports these from fla_npu for every model.
_FLA_IMPORTS = (
    "causal_conv1d_fn",
    "causal_conv1d_update",
    "recurrent_gated_delta_rule",
    "chunk_kda_fwd",
    "recurrent_kda",
)
_NOT_PORTABLE = "it has no portable kernel."
# The worker calls this once, to warm ATB up.
_OWN_KERNELS: dict[str, Callable[..., Any]] = {"atb::_npu_matmul_add_fp32": _matmul_add}


def _kernel(schema: torch.FunctionSchema, compute: Callable[..., Any]) -> DeviceKernel:
    check = functools.partial(strictness.check_vendor_call, schema.name)
    parameters = [argument.name for argument in schema.arguments]
    kernel = with_unmarked_writes(DeviceKernel.of(schema, compute, check), parameters)
    has_own_results = not schema.overload_name and any(result.alias_info is None for result in schema.returns)
    return stateful(kernel) if kernel.written and has_own_results else kernel


def _define(library: torch.library.Library, text: str) -> None:
    # With the namespace in a definition, torch 2.13 raises when it destroys the library.
    library.define(text.partition("::")[2])
    schema = torch._C.parse_schema(text)
    name = f"{schema.name}.{schema.overload_name}".rstrip(".")
    bare = name.partition("::")[2]
    if name in _ANY_BACKEND:
        library.impl(bare, _ANY_BACKEND[name], "CompositeExplicitAutograd")
    elif name in _STORAGE:
        library.impl(bare, _STORAGE[name], "PrivateUse1")
    elif compute := PORTABLE.get(name) or _OWN_KERNELS.get(name):
        library.impl(bare, _kernel(schema, compute), "PrivateUse1")
        library.impl(bare, compute if schema.returns else lambda *args, **kwargs: None, "Meta")
    else:
        library.impl(bare, unavailable(name, _NOT_PORTABLE), "PrivateUse1")


@functools.cache
def _schemas() -> list[str]:
    release = installed_release()
    return vendor_schemas(release, with_310p=release is None or CHIP.family == "_310P")


def operator_names(namespace: str = "") -> list[str]:
    names = [line.partition("(")[0].partition(".")[0] for line in _schemas()]
    names += [name for name in PORTABLE if name.startswith("fla_npu::")]
    return [name for name in dict.fromkeys(names) if name.startswith(namespace)]


def fla_functions() -> dict[str, Callable[..., Any]]:
    """The contents of `fla_npu.ops.ascendc`. Like the real ones, they launch without the dispatcher."""
    functions: dict[str, Callable[..., Any]] = {
        name: unavailable(f"fla_npu::{name}", _NOT_PORTABLE) for name in _FLA_IMPORTS
    }
    return functions | {name.partition("::")[2]: _fla_function(name) for name in operator_names("fla_npu::")}


def _fla_function(name: str) -> Callable[..., Any]:
    compute, check = PORTABLE[name], functools.partial(strictness.check_vendor_call, name)
    signature = inspect.signature(compute)
    kernel = stateful(with_unmarked_writes(DeviceKernel(name, compute, check=check), [*signature.parameters]))

    def launch(*args: Any, **kwargs: Any) -> Any:
        bound = signature.bind(*args, **kwargs)
        return kernel(*bound.args, **bound.kwargs)

    launch.__name__ = launch.__qualname__ = name.partition("::")[2]
    # The engine reads the signature to learn what the installed version can do.
    launch.__signature__ = signature  # type: ignore[attr-defined]
    return launch


@functools.cache
def register(namespace: str) -> dict[str, Any]:
    """Define a namespace's operators, and return them by their bare names."""
    library = torch.library.Library(namespace, "FRAGMENT")
    _libraries.append(library)
    for text in _schemas():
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
    with contextlib.suppress(Misfit):
        twin.attach(wrap=functools.partial(DeviceKernel, name))
