"""int8 quantisation and matrix products."""

import torch
from torch import Tensor

from ascend_runtime.operators.arguments import (
    Dtype,
    dtype_of,
    require_defaults,
    require_one_of,
    require_unset,
)

FLOATS = (torch.float16, torch.bfloat16, torch.float32)
# Float32 holds a sum of this many int8 products exactly: 1024 * 128 * 128 = 2 ** 24.
_EXACT_TERMS = 1024


def _to_int8(x: Tensor) -> Tensor:
    return x.round().clamp_(-128, 127).to(torch.int8)


def quantise_rows(x: Tensor) -> tuple[Tensor, Tensor]:
    """Return int8 values, and one float32 scale for each row."""
    x = x.float()
    scale = x.abs().amax(-1, keepdim=True) / 127
    return _to_int8(x / scale.masked_fill(scale == 0, 1)), scale.squeeze(-1)


def float_product(x: Tensor, weight: Tensor) -> Tensor:
    """Return the product in float32. Most CPUs have no fast half-precision product."""
    return torch.matmul(x.float(), weight.float()) if x.is_cpu else torch.matmul(x, weight).float()


def int8_product(operator: str, x: Tensor, weight: Tensor) -> Tensor:
    """Return the exact int32 product. Devices have no integer matmul, so float32 pieces are summed."""
    require_one_of(operator, "the operands' dtypes", (x.dtype, weight.dtype), ((torch.int8, torch.int8),))
    pieces = zip(x.split(_EXACT_TERMS, -1), weight.split(_EXACT_TERMS, -2), strict=True)
    first, *rest = (torch.matmul(left.float(), right.float()).to(torch.int32) for left, right in pieces)
    return sum(rest, first)


def float_scale(scale: Tensor) -> Tensor:
    """Float16 models pack a float32 scale into the low half of an int64."""
    return scale.to(torch.int32).view(torch.float32) if scale.dtype == torch.int64 else scale.float()


def dequantise(product: Tensor, scale: Tensor, row_scale: Tensor | None, bias: Tensor | None) -> Tensor:
    """An integer bias belongs to the product, and a float one to the result."""
    if bias is not None and not bias.is_floating_point():
        product, bias = product + bias, None
    result = product.float() * float_scale(scale)
    if row_scale is not None:
        result = result * row_scale.unsqueeze(-1)
    return result if bias is None else result + bias


def dynamic_quant(
    input: Tensor,
    *,
    smooth_scales: Tensor | None = None,
    group_index: Tensor | None = None,
    dst_type: Dtype = None,
    quant_mode: str = "pertoken",
    dst_type_max: float = 0.0,
) -> tuple[Tensor, Tensor]:
    name = "npu_dynamic_quant"
    require_unset(name, group_index=group_index)
    dtype_of(name, "dst_type", dst_type, torch.int8, (torch.int8,))
    require_one_of(name, "quant_mode", quant_mode, ("pertoken",))
    require_one_of(name, "dst_type_max", dst_type_max, (0,))
    return quantise_rows(input if smooth_scales is None else input.float() * smooth_scales)


def quantize(
    input: Tensor,
    scales: Tensor,
    zero_points: Tensor | None,
    dtype: Dtype,
    axis: int = 1,
    div_mode: bool = True,
) -> Tensor:
    dtype_of("npu_quantize", "dtype", dtype, torch.qint8, (torch.qint8, torch.int8))
    along_axis = (-1, *[1] * (input.dim() - 1 - axis % input.dim()))
    scales = scales.float().view(along_axis)
    x = input.float() / scales if div_mode else input.float() * scales
    return _to_int8(x if zero_points is None else x + zero_points.view(along_axis))


def quant_matmul(
    x1: Tensor,
    x2: Tensor,
    scale: Tensor,
    *,
    pertoken_scale: Tensor | None = None,
    bias: Tensor | None = None,
    output_dtype: Dtype = None,
    **tail: object,
) -> Tensor:
    name = "npu_quant_matmul"
    require_defaults(name, tail, {})
    dtype = dtype_of(name, "output_dtype", output_dtype, torch.int8, (*FLOATS, torch.int8, torch.int32))
    product = int8_product(name, x1, x2)
    if dtype == torch.int32:
        # Return the unscaled sum, because the engine passes the scale on to `npu_dequant_swiglu_quant`.
        require_unset(f"{name} into int32", pertoken_scale=pertoken_scale)
        require_one_of(
            f"{name} into int32", "the bias's dtype", (product if bias is None else bias).dtype, (dtype,)
        )
        return product if bias is None else product + bias
    result = dequantise(product, scale, pertoken_scale, bias)
    return _to_int8(result) if dtype == torch.int8 else result.to(dtype)
