"""Activations, computed in float32."""

import torch
from torch import Tensor
from torch.nn.functional import silu

from ascend_runtime.operators.arguments import require_unset


def _halves(x: Tensor, dim: int, interleaved: bool = False) -> tuple[Tensor, Tensor]:
    dim %= x.dim()
    half, odd = divmod(x.shape[dim], 2)
    if odd:
        raise ValueError(f"A gated activation needs an even size, but dimension {dim} has {x.shape[dim]}.")
    if interleaved:
        gate, up = x.unflatten(dim, (half, 2)).unbind(dim + 1)
    else:
        gate, up = x.split_with_sizes((half, half), dim)
    return gate, up


def swiglu(input: Tensor, dim: int = -1) -> Tensor:
    gate, up = _halves(input.float(), dim)
    return silu(gate).mul_(up).to(input.dtype).contiguous()


def clipped_swiglu(
    x: Tensor,
    *,
    group_index: Tensor | None = None,
    dim: int = -1,
    alpha: float = 1.702,
    limit: float = 7.0,
    bias: float = 1.0,
    interleaved: bool = True,
) -> Tensor:
    require_unset("npu_clipped_swiglu", group_index=group_index)
    gate, up = _halves(x.float(), dim, interleaved)
    gate = gate.clamp(max=limit)
    return (gate * torch.sigmoid(alpha * gate) * (up.clamp(-limit, limit) + bias)).to(x.dtype).contiguous()


def fast_gelu(input: Tensor) -> Tensor:
    x = input.float()
    return (x * torch.sigmoid(1.702 * x)).to(input.dtype)
