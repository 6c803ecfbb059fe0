"""RMS norms, computed in float32."""

import torch
from torch import Tensor


def _normalised(x: Tensor, gamma: Tensor, epsilon: float) -> tuple[Tensor, Tensor]:
    x = x.float()
    rstd = (x * x).mean(tuple(range(-gamma.dim(), 0)), keepdim=True).add_(epsilon).rsqrt_()
    return (x * rstd).mul_(gamma), rstd


def rms_norm(input: Tensor, gamma: Tensor, epsilon: float = 1e-6) -> tuple[Tensor, Tensor]:
    y, rstd = _normalised(input, gamma, epsilon)
    return y.to(input.dtype).contiguous(), rstd


def gemma_rms_norm(x: Tensor, gamma: Tensor, epsilon: float = 1e-6) -> tuple[Tensor, Tensor]:
    return rms_norm(x, gamma.float() + 1, epsilon)


def add_rms_norm_bias(
    x1: Tensor, x2: Tensor, gamma: Tensor, beta: Tensor | None = None, epsilon: float = 1e-6
) -> tuple[Tensor, Tensor, Tensor]:
    total = torch.add(x1, x2).contiguous()
    y, rstd = _normalised(total, gamma, epsilon)
    if beta is not None:
        y.add_(beta)
    return y.to(x1.dtype), rstd, total


def add_rms_norm(
    x1: Tensor, x2: Tensor, gamma: Tensor, epsilon: float = 1e-6
) -> tuple[Tensor, Tensor, Tensor]:
    return add_rms_norm_bias(x1, x2, gamma, None, epsilon)
