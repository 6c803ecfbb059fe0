"""Matrix products in 16-bit floats, which most CPUs do far faster by way of float32."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

# Below this many rows, converting the weights costs more than it saves.
_CONVERT_FROM_ROWS = 6


def _converts(left: Tensor) -> bool:
    return left.shape[-2] >= _CONVERT_FROM_ROWS and left.dtype in (torch.float16, torch.bfloat16)


def _mm(left: Tensor, right: Tensor) -> Tensor:
    if _converts(left) and left.dtype == right.dtype:
        return torch.mm(left.float(), right.float()).to(left.dtype)
    return torch.mm(left, right)


def _addmm(bias: Tensor, left: Tensor, right: Tensor, **factors: Any) -> Tensor:
    if _converts(left) and left.dtype == right.dtype:
        return torch.addmm(bias.float(), left.float(), right.float(), **factors).to(left.dtype)
    return torch.addmm(bias, left, right, **factors)


FASTER: dict[object, Callable[..., Tensor]] = {
    torch.ops.aten.mm.default: _mm,
    torch.ops.aten.addmm.default: _addmm,
}
