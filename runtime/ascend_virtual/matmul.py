"""Matrix products in 16-bit floats, which most CPUs do far faster by way of float32."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

# Below this many rows, converting the weights costs more than it saves.
_CONVERT_FROM_ROWS = 4
# Weights are converted a piece at a time, so that each piece stays in the CPU's cache.
_PIECE_ELEMENTS = 1 << 18


def _converts(left: Tensor, right: Tensor) -> bool:
    return left.shape[0] >= _CONVERT_FROM_ROWS and left.itemsize == 2 and left.dtype == right.dtype


def _in_float32(left: Tensor, right: Tensor) -> Tensor:
    left = left.float()
    pieces = right.split(max(16, _PIECE_ELEMENTS // max(1, right.shape[0])), 1)
    return torch.cat([torch.mm(left, piece.float()) for piece in pieces], 1)


def _mm(left: Tensor, right: Tensor) -> Tensor:
    if left.is_floating_point() and _converts(left, right):
        return _in_float32(left, right).to(left.dtype)
    return torch.mm(left, right)


def _addmm(bias: Tensor, left: Tensor, right: Tensor, **factors: Any) -> Tensor:
    if left.is_floating_point() and _converts(left, right) and not factors:
        return _in_float32(left, right).add_(bias).to(left.dtype)
    return torch.addmm(bias, left, right, **factors)


FASTER: dict[object, Callable[..., Tensor]] = {
    torch.ops.aten.mm.default: _mm,
    torch.ops.aten.addmm.default: _addmm,
}
