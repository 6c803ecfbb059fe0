"""RMS norms, computed in float32, and the forms that the compiler fuses with a cast or a quantisation."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ascend_runtime.operators.arguments import Dtype, dtype_of, require_one_of
from ascend_runtime.operators.quantisation import quantise_rows, quantize


def _normalised(x: Tensor, gamma: Tensor, epsilon: float) -> tuple[Tensor, Tensor]:
    x = x.float()
    rstd = (x * x).mean(tuple(range(-gamma.dim(), 0)), keepdim=True).add_(epsilon).rsqrt_()
    return (x * rstd).mul_(gamma), rstd


def rms_norm(input: Tensor, gamma: Tensor, epsilon: float = 1e-6) -> tuple[Tensor, Tensor]:
    y, rstd = _normalised(input, gamma, epsilon)
    return y.to(input.dtype).contiguous(), rstd


def gemma_rms_norm(x: Tensor, gamma: Tensor, epsilon: float = 1e-6) -> tuple[Tensor, Tensor]:
    return rms_norm(x, gamma.float() + 1, epsilon)


def _added(
    x1: Tensor, x2: Tensor, gamma: Tensor, beta: Tensor | None, epsilon: float
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the norm of the sum in float32, the reciprocal of its root mean square, and the sum."""
    total = torch.add(x1, x2).contiguous()
    y, rstd = _normalised(total, gamma, epsilon)
    return y if beta is None else y.add_(beta), rstd, total


def add_rms_norm_bias(
    x1: Tensor, x2: Tensor, gamma: Tensor, beta: Tensor | None = None, epsilon: float = 1e-6
) -> tuple[Tensor, Tensor, Tensor]:
    y, rstd, total = _added(x1, x2, gamma, beta, epsilon)
    return y.to(x1.dtype), rstd, total


def add_rms_norm(
    x1: Tensor, x2: Tensor, gamma: Tensor, epsilon: float = 1e-6
) -> tuple[Tensor, Tensor, Tensor]:
    return add_rms_norm_bias(x1, x2, gamma, None, epsilon)


def add_rms_norm_cast(
    x1: Tensor, x2: Tensor, gamma: Tensor, epsilon: float = 1e-6
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The first result is the second one widened, so it has been rounded too."""
    y, rstd, total = add_rms_norm(x1, x2, gamma, epsilon)
    return y.float(), y, rstd, total


def dtype_cast(input: Tensor, dtype: Dtype) -> Tensor:
    """torch-npu's own casts may end in this operator, so it casts by a copy."""
    dtype = dtype_of("_npu_dtype_cast", "dtype", dtype, input.dtype, None)
    return torch.empty_like(input, dtype=dtype).copy_(input)


def add_rms_norm_quant(
    x1: Tensor,
    x2: Tensor,
    gamma: Tensor,
    scales1: Tensor,
    zero_points1: Tensor | None,
    beta: Tensor | None = None,
    scales2: Tensor | None = None,
    zero_points2: Tensor | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-6,
    div_mode: bool = True,
    dst_type: Dtype = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """Without `scales2` the second result is undefined."""
    name = "npu_add_rms_norm_quant"
    require_one_of(name, "axis", axis, (-1,))
    dtype_of(name, "dst_type", dst_type, torch.int8, (torch.int8,))
    y, _, total = _added(x1, x2, gamma, beta, epsilon)
    first = quantize(y, scales1, zero_points1, torch.int8, axis, div_mode)
    if scales2 is None:
        return first, torch.zeros_like(first), total
    return first, quantize(y, scales2, zero_points2, torch.int8, axis, div_mode), total


def add_rms_norm_dynamic_quant(
    x1: Tensor,
    x2: Tensor,
    gamma: Tensor,
    *,
    smooth_scale1: Tensor | None = None,
    smooth_scale2: Tensor | None = None,
    beta: Tensor | None = None,
    epsilon: float = 1e-6,
    output_mask: Sequence[bool] = (),
    y_dtype: Dtype = None,
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    """Where the mask leaves the second quantisation out, its values are empty and its scales undefined."""
    name = "npu_add_rms_norm_dynamic_quant"
    require_one_of(name, "output_mask", list(output_mask), ([], [True, False], [True, True]))
    dtype_of(name, "y_dtype", y_dtype, torch.int8, (torch.int8,))
    y, _, total = _added(x1, x2, gamma, beta, epsilon)
    first, first_scale = quantise_rows(y if smooth_scale1 is None else y * smooth_scale1)
    if output_mask and not output_mask[1]:
        return first, first.new_empty(0), total, first_scale, torch.zeros_like(first_scale)
    second, second_scale = quantise_rows(y if smooth_scale2 is None else y * smooth_scale2)
    return first, second, total, first_scale, second_scale
