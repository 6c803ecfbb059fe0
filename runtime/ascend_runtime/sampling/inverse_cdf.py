"""Sampling from one random number a request."""

from collections.abc import Mapping

import torch
from torch import Tensor

from ascend_runtime.operators.arguments import require_one_of
from ascend_runtime.sampling import noise

_STRETCH = 512


def _invert(weights: Tensor, uniform: Tensor) -> Tensor:
    """Return the first index at which the running sum passes `uniform` of the total. Its weight is not 0."""
    # A device's parallel sum need not be flat over zeros, and `uniform * total` can round up to the total.
    running = weights.cumsum(1).masked_fill(weights <= 0, -1)
    total = running.amax(1, keepdim=True)
    passed = (running > uniform.unsqueeze(1) * total) | (running == total)
    places = torch.arange(weights.shape[1], dtype=torch.float32, device=weights.device)
    return torch.where(passed, places, places[-1]).amin(1).long()


def pick(weights: Tensor, numbers: Tensor) -> Tensor:
    """Pick a column for each row, in proportion to its weight, by the row's float64 host number."""
    return pick_by(weights, *torch.stack(noise.split(numbers)).to(weights.device))


def pick_by(weights: Tensor, first: Tensor, second: Tensor) -> Tensor:
    """Pick a column for each row, in proportion to its weight, by two float32 numbers on the device.

    It picks a stretch of the vocabulary, then a token within it. One float32 running sum over the whole
    vocabulary would be slower, and would round the rarest tokens away.
    """
    vocabulary = weights.shape[1]
    if vocabulary <= _STRETCH:
        return _invert(weights.float(), first)
    whole = vocabulary - vocabulary % _STRETCH
    sums = weights[:, :whole].unflatten(1, (-1, _STRETCH)).sum(2, dtype=torch.float32)
    if whole < vocabulary:
        sums = torch.cat((sums, weights[:, whole:].sum(1, keepdim=True, dtype=torch.float32)), 1)
    start = _invert(sums, first) * _STRETCH
    columns = start.unsqueeze(1) + torch.arange(_STRETCH, device=weights.device)
    within = (
        weights.gather(1, columns.clamp(max=vocabulary - 1)).float().masked_fill(columns >= vocabulary, 0)
    )
    # Only a row of NaN can point past the end.
    return (start + _invert(within, second)).clamp(max=vocabulary - 1)


def random_sample(
    probs: Tensor, generators: Mapping[int, torch.Generator], use_fp64_gumbel: bool = False
) -> Tensor:
    require_one_of("random_sample", "use_fp64_gumbel", use_fp64_gumbel, (False,))
    return pick(probs, noise.uniforms([1] * len(probs), generators)[:, 0])
