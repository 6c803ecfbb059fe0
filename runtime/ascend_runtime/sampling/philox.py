"""Random numbers on the device that depend only on a request's seed and a token's position.

This is Philox-4x32-10 (Salmon and others, 2011), as Triton has it. An NPU has no unsigned integers, so each
32-bit word is kept in an int64, and nothing overflows.
"""

import torch
from torch import Tensor

_SPAN, _MASK, _ROUNDS = 2**32, 2**32 - 1, 10
_MULTIPLIERS, _KEY_STEPS = (0xCD9E8D57, 0xD2511F53), (0x9E3779B9, 0xBB67AE85)
# vLLM moves a draft's positions this far, so that a draft and its verification draw different numbers.
_DRAFT_OFFSET = 2**30


def stream(
    seeds: Tensor, slots: Tensor, positions: Tensor, is_drafting: bool = False, step: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Return each row's seed and counter. `step` tells apart the drafts for one position."""
    # vLLM may keep seeds as uint64.
    seeds = seeds.view(torch.int64)[slots.long().clamp(min=0)]
    if is_drafting and step is not None:
        seeds = seeds ^ (step.flatten()[: len(slots)].long() * _SPAN)
    return seeds, (positions[: len(slots)].long() + is_drafting * _DRAFT_OFFSET) & _MASK


def words(seeds: Tensor, counters: Tensor) -> Tensor:
    """Return four independent 32-bit words for each seed and counter, as `[4, rows]`."""
    second = torch.arange(2, device=seeds.device).unsqueeze(1)

    def pair(values: tuple[int, int]) -> Tensor:
        # A tensor made from a list would be a copy from the host, which no graph can hold.
        return second * (values[1] - values[0]) + values[0]

    rounds = torch.arange(_ROUNDS, device=seeds.device).view(-1, 1, 1)
    keys = (torch.stack((seeds, seeds // _SPAN)) & _MASK) + rounds * pair(_KEY_STEPS) & _MASK
    multipliers = pair(_MULTIPLIERS) - _SPAN
    even = counters * (1 - second)
    odd = torch.zeros_like(even)
    for key in keys:
        factors = even.flip(0)
        # This is the product less `factors * 2**32`, which leaves the low word as it is.
        product = factors * multipliers
        even, odd = (product // _SPAN + factors) ^ odd ^ key, product & _MASK
    return torch.stack((even, odd), 1).flatten(0, 1)


def uniforms(seeds: Tensor, counters: Tensor) -> Tensor:
    """Return four float32 numbers in [0, 1) for each seed and counter, as `[4, rows]`."""
    return (words(seeds, counters) & 2**24 - 1).float() / 2**24


def as_triton_does(word: Tensor) -> Tensor:
    """Turn a word into the number in [0, 1) that `tl.rand` makes of it."""
    return torch.minimum(word, _MASK - word).float() * 4.6566127342e-10
