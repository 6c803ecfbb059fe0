"""A kernel's pointer arithmetic and masks, as tensor operations whose shapes the host knows."""

import torch
from torch import Tensor

Grid = tuple[int, ...]


def flat(tensor: Tensor, size: int | None = None) -> Tensor:
    """Return the elements that follow a tensor's first, as a pointer to it reaches them."""
    return tensor.as_strided((tensor.numel() if size is None else size,), (1,))


def rows(tensor: Tensor, count: int, width: int, stride: int | None = None) -> Tensor:
    return tensor.as_strided((count, width), (width if stride is None else stride, 1))


def steps(count: int, like: Tensor) -> Tensor:
    return torch.arange(count, device=like.device)


def load(source: Tensor, index: Tensor) -> Tensor:
    """Index the first axis. An index out of range gives some other entry, which the caller must mask."""
    return source[index.long().clamp(0, len(source) - 1)]


def store(target: Tensor, index: Tensor, values: Tensor, mask: Tensor) -> None:
    """Do `target[index] = values` on one axis, where `mask` holds.

    Selecting by the mask would wait for the device. So each masked lane repeats the write of the first live
    one. If none is live, all write the first entry's own value back.
    """
    index, values, mask = (x.flatten() for x in torch.broadcast_tensors(index, values.to(target.dtype), mask))
    if len(mask) and len(target):
        lane = torch.where(mask, steps(len(mask), mask), mask.float().argmax())
        live = mask[lane]
        target[index.long()[lane] * live] = torch.where(live, values[lane], target[:1])


def overwrite(target: Tensor, values: Tensor, mask: Tensor) -> None:
    target.copy_(torch.where(mask, values.to(target.dtype), target))


def spans(starts: Tensor, count: int, size: int) -> tuple[Tensor, Tensor, Tensor]:
    """Give each of `size` places its span among the first `count`, its step there, and if it has one.

    `starts` begins with 0, and has each span's end.
    """
    bounds, places = starts[: count + 1].long(), steps(size, starts)
    span = torch.searchsorted(bounds[1:], places, right=True)
    return span.clamp(max=count - 1), places - bounds[span], span < count


def lengths(starts: Tensor, count: int) -> Tensor:
    return starts[1 : count + 1] - starts[:count]
