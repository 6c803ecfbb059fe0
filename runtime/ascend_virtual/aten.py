"""Gives the device a kernel of its own for every aten operator that has one on the CPU."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ascend_runtime.index_dtypes import with_long_index
from ascend_runtime.overloads import overload_named
from ascend_virtual import formats, generators, storage_ops, strictness
from ascend_virtual.composites import COMPOSITES
from ascend_virtual.kernels import Args, DeviceKernel, Kwargs, tensors_in
from ascend_virtual.streams import current_stream

_has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key

# These composite operators get a kernel too: the CPU runs them far faster whole, or a backend must supply
# their parts.
_WHOLE = ("embedding", "convolution", "convolution_backward", "native_layer_norm", "native_group_norm")
_TAKE_HOST_INDICES = ("aten::index", "aten::_index_put_impl_")
# Most CPUs multiply 16-bit matrices far faster by way of float32.
# Below this many rows, converting the weights costs more than it saves.
_CONVERT_FROM_ROWS = 4
# Weights are converted a piece at a time, so that each piece stays in the CPU's cache.
_PIECE_ELEMENTS = 1 << 18


def install(library: torch.library.Library) -> list[str]:
    """Register the kernels, and return the names of the operators that compute."""
    for name, kernel in storage_ops.KERNELS.items():
        library.impl(name, kernel, "PrivateUse1")
    for key in ("Conjugate", "Negative"):  # torch would resolve these views by copying for ever.
        library.impl("_copy_from", torch.library.fallthrough_kernel, key)
    Tensor.record_stream = lambda tensor, stream: None  # type: ignore[method-assign,assignment]
    computing = [*_WHOLE]
    for full_name in torch._C._dispatch_get_all_op_names():
        namespace, _, name = full_name.partition("::")
        if (
            namespace == "aten"
            and name not in (*storage_ops.KERNELS, *_WHOLE)
            and (_has_kernel(full_name, "CPU") or name in _NOT_ON_CPU)
        ):
            computing.append(name)
    for name in computing:
        library.impl(name, COMPOSITES.get(name) or _lazy_kernel(name), "PrivateUse1")
    return [f"aten::{name.partition('.')[0]}" for name in computing]


def _lazy_kernel(name: str) -> Callable[..., Any]:
    """Build the kernel at its first call: a process uses a tenth of the operators, and many use none."""

    @functools.cache
    def build() -> DeviceKernel:
        operator = overload_named(f"aten::{name}")
        return DeviceKernel.of(operator._schema, _computation(operator), _checker(operator))

    return lambda *args, **kwargs: build()(*args, **kwargs)


def _waits_for_device(operator: Any, args: Args, kwargs: Kwargs) -> bool:
    """Whether the host needs values from the device to go on, as it does for a mask's count."""
    if operator._schema.name in _TAKE_HOST_INDICES:
        fills = len(args) > 2 and args[2].numel() == 1
        return not fills and any(index.dtype == torch.bool for index in tensors_in(args[1]))
    return kwargs.get("output_size") is None


def _checker(operator: Any) -> Callable[[Args, Kwargs], None]:
    name = operator._schema.name
    indexes = name in _TAKE_HOST_INDICES
    may_wait = indexes or not {torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output}.isdisjoint(
        operator.tags
    )

    def check(args: Args, kwargs: Kwargs) -> None:
        strictness.check_dtypes(name, args)
        strictness.check_one_device(name, args[:1] if indexes else args)
        formats.check_operator(name, args, kwargs)
        if may_wait and _waits_for_device(operator, args, kwargs):
            current_stream().synchronize()

    return check


def _computation(operator: Any) -> Callable[..., Any]:
    schema = operator._schema
    compute: Callable[..., Any] = _FASTER_PRODUCTS.get(operator, operator._op)
    compute = _NOT_ON_CPU.get(operator.name().partition("::")[2], compute)
    names = [argument.name for argument in schema.arguments]
    if "generator" in names:
        compute = _with_host_generator(compute, names.index("generator"))
    compute = with_long_index(schema, compute)
    if "device" in names:
        compute = _on_cpu(compute)
    if not torch._C._should_allow_numbers_as_tensors(schema.name.partition("::")[2]):
        positions = [i for i, argument in enumerate(schema.arguments) if str(argument.type) == "Tensor"]
        if len(positions) > 1:
            compute = _with_numbers_as_tensors(compute, positions)
    return compute


def _with_host_generator(compute: Callable[..., Any], position: int) -> Callable[..., Any]:
    def draw(*args: Any, **kwargs: Any) -> Any:
        if position < len(args):
            args = (*args[:position], generators.for_kernel(args[position]), *args[position + 1 :])
        else:
            kwargs["generator"] = generators.for_kernel(kwargs.get("generator"))
        return compute(*args, **kwargs)

    return draw


def _on_cpu(compute: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args, **kwargs: compute(*args, **{**kwargs, "device": "cpu"})


def _with_numbers_as_tensors(compute: Callable[..., Any], positions: list[int]) -> Callable[..., Any]:
    """The dispatcher hands Python a wrapped number as a number, which most operators won't take back."""

    def call(*args: Any, **kwargs: Any) -> Any:
        for i in positions:
            if i < len(args) and isinstance(args[i], int | float):
                dtype = torch.result_type(next(tensors_in(args)), args[i])
                args = (*args[:i], torch.scalar_tensor(args[i], dtype=dtype, device="cpu"), *args[i + 1 :])
        return compute(*args, **kwargs)

    return call


def _is_faster_in_float32(left: Tensor, right: Tensor) -> bool:
    return left.shape[0] >= _CONVERT_FROM_ROWS and left.itemsize == 2 and left.dtype == right.dtype


def _mm_in_float32(left: Tensor, right: Tensor) -> Tensor:
    left = left.float()
    pieces = right.split(max(16, _PIECE_ELEMENTS // max(1, right.shape[0])), 1)
    return torch.cat([torch.mm(left, piece.float()) for piece in pieces], 1)


def _mm(left: Tensor, right: Tensor) -> Tensor:
    if left.is_floating_point() and _is_faster_in_float32(left, right):
        return _mm_in_float32(left, right).to(left.dtype)
    return torch.mm(left, right)


def _addmm(bias: Tensor, left: Tensor, right: Tensor, **factors: Any) -> Tensor:
    if left.is_floating_point() and _is_faster_in_float32(left, right) and not factors:
        return _mm_in_float32(left, right).add_(bias).to(left.dtype)
    return torch.addmm(bias, left, right, **factors)


def _mm_into(left: Tensor, right: Tensor, out_dtype: torch.dtype) -> Tensor:
    if left.dtype != right.dtype or out_dtype not in (left.dtype, torch.float32):
        raise RuntimeError(f"mm cannot multiply {left.dtype} by {right.dtype} into {out_dtype}.")
    return _mm_in_float32(left, right).to(out_dtype)


# The router of a bfloat16 mixture of experts asks for its logits in float32.
_NOT_ON_CPU: dict[str, Callable[..., Tensor]] = {"mm.dtype": _mm_into}
_FASTER_PRODUCTS: dict[object, Callable[..., Tensor]] = {
    torch.ops.aten.mm.default: _mm,
    torch.ops.aten.addmm.default: _addmm,
}
