"""Reading and writing some rows of a large cache, without touching the rest.

The engine lays several caches in one padded page, so that each is a strided view. An NPU makes a whole view
contiguous before it indexes it. These functions index the contiguous memory under the view instead.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor


def _in_pieces(cache: Tensor, index: Sequence[Tensor]) -> tuple[Tensor, Tensor] | None:
    """Return the view's memory as a matrix, and the lines of it that make up the indexed rows."""
    if cache.is_contiguous() or not (row := cache[(0,) * len(index)]).is_contiguous():
        return None
    size, strides = row.numel(), cache.stride()[: len(index)]
    width = math.gcd(size, *strides)
    span = size + sum((count - 1) * stride for count, stride in zip(cache.shape, strides, strict=False))
    lines = torch.arange(size // width, device=cache.device)
    for numbers, stride in zip(index, strides, strict=True):
        lines = lines + numbers.long().unsqueeze(1) * (stride // width)
    return cache.as_strided((span // width, width), (width, 1)), lines.flatten()


def take(cache: Tensor, numbers: Tensor) -> Tensor:
    """Return a copy of these rows. A negative number is padding, and reads row 0."""
    numbers = numbers.clamp(min=0)
    if (pieces := _in_pieces(cache, (numbers,))) is None:
        return cache.index_select(0, numbers)
    return pieces[0].index_select(0, pieces[1]).view(len(numbers), *cache.shape[1:])


def _without_padding(rows: Tensor, slots: Tensor, first: Tensor) -> tuple[Tensor, Tensor]:
    """A graph's shapes are fixed, so padding cannot be dropped: it repeats a real row's write.

    Where every row is padding, slot 0 is given `first`, which it already holds.
    """
    source = torch.where(slots >= 0, torch.arange(len(slots), device=slots.device), slots.argmax())
    rows, slots = rows.index_select(0, source), slots.index_select(0, source)
    real = (slots >= 0).view(-1, *[1] * (rows.dim() - 1))
    return torch.where(real, rows, first), slots.clamp(min=0)


def put(cache: Tensor, slots: Tensor, rows: Tensor, in_blocks: bool = False) -> None:
    """Store one row in each slot. Rows whose slot is negative are padding.

    With `in_blocks`, the slots count through the cache's first two dimensions.
    """
    if len(rows) != len(slots):
        raise ValueError(f"Got {len(rows)} rows for {len(slots)} cache slots.")
    if len(rows) == 0:
        return
    rows = rows.reshape(len(rows), *cache.shape[1 + in_blocks :])
    slots = slots.to(cache.device, torch.int64)
    if not slots.is_cpu:
        rows, slots = _without_padding(rows, slots, cache[:1][0, 0] if in_blocks else cache[0])
    elif min(slots.tolist()) < 0:
        rows, slots = rows[slots >= 0], slots[slots >= 0]
    index = (slots // cache.shape[1], slots % cache.shape[1]) if in_blocks else (slots,)
    if (pieces := _in_pieces(cache, index)) is None:
        cache.index_put_(index, rows)
    else:
        pieces[0].index_put_((pieces[1],), rows.reshape(-1, pieces[0].shape[1]))
