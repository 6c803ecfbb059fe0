"""The rejection sampler of speculative decoding. It never reads the device."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

import torch
from torch import Tensor

from ascend_runtime.sampling import noise
from ascend_runtime.sampling.inverse_cdf import pick

PLACEHOLDER = -1


@dataclass(frozen=True)
class Drafts:
    """The draft tokens of all requests, end to end."""

    tokens: Tensor
    counts: Sequence[int]
    most: int
    probabilities: Tensor | None
    """The drafts' probabilities, or None where the drafts are certain, as an n-gram's are."""


def _recovered(drafts: Drafts, target: Tensor, rows: Tensor, numbers: Tensor) -> Tensor:
    """Draw a token at each request's rejected row, from the target's probability beyond the draft's."""
    wanted = target.index_select(0, rows)
    if drafts.probabilities is None:
        vocabulary = torch.arange(target.shape[1], device=target.device)
        excess = wanted.masked_fill(vocabulary == drafts.tokens.index_select(0, rows).unsqueeze(1), 0)
    else:
        excess = (wanted - drafts.probabilities.index_select(0, rows)).clamp(min=0)
    # Synthetic rates can reject a draft that equals the target, which leaves no excess.
    return pick(torch.where(excess.sum(1, keepdim=True) > 0, excess, wanted), numbers)


def accept_drafts(
    drafts: Drafts,
    target: Tensor,
    bonus_tokens: Tensor,
    greedy: Tensor | bool,
    generators: Mapping[int, torch.Generator],
    synthetic_rates: Tensor | None = None,
) -> Tensor:
    """Return `[requests, most + 1]`: the accepted drafts, a recovered or bonus token, then placeholders.

    `target` has a row of probabilities for each draft token. If all requests are greedy, logits will do.
    With `synthetic_rates`, a draft at position i is accepted with that chance, whatever it is.
    """
    device, requests = target.device, len(drafts.counts)
    out = torch.full((requests, drafts.most + 1), PLACEHOLDER, dtype=torch.int32, device=device)
    bonus = bonus_tokens.view(requests).long()
    if len(target) == 0:
        out[:, 0] = bonus
        return out
    layout = [list(drafts.counts), list(accumulate(drafts.counts[:-1], initial=0))]
    counts, starts = torch.tensor(layout, device="cpu").to(device)
    positions = torch.arange(max(drafts.counts), device=device)
    rows = (starts.unsqueeze(1) + positions).clamp(max=len(target) - 1)
    drafted = drafts.tokens.long()[rows]
    best = target.argmax(1)
    accept = drafted == best[rows]

    if greedy is not True or synthetic_rates is not None:
        # A request's first number picks its recovered token, and the others judge its drafts.
        numbers = noise.uniforms([count and count + 1 for count in drafts.counts], generators)
        chances = noise.split(numbers[:, 1:])[0].to(device)
    is_greedy = greedy if isinstance(greedy, Tensor) else torch.full((requests,), greedy, device=device)
    if synthetic_rates is not None:
        accept = chances < synthetic_rates[: len(positions)]
    elif greedy is not True:
        at = rows, drafted.clamp(min=0)
        offered = torch.ones_like(chances) if drafts.probabilities is None else drafts.probabilities[at]
        by_chance = (offered > 0) & (chances * offered < target[at])
        accept = torch.where(is_greedy.unsqueeze(1), accept, by_chance)

    # Asynchronous scheduling leaves placeholders among the drafts.
    accept = accept & (positions < counts.unsqueeze(1)) & (drafted != PLACEHOLDER)
    kept = (~accept).cumsum(1) == 0
    accepted = kept.sum(1)
    rejected_rows = (starts + accepted).clamp(max=len(target) - 1)
    last = best[rejected_rows]
    if greedy is not True:
        last = torch.where(is_greedy, last, _recovered(drafts, target, rejected_rows, numbers[:, 0]))
    last = torch.where(accepted == counts, bonus, last)
    out[:, : len(positions)] = drafted.masked_fill(~kept, PLACEHOLDER)
    return out.scatter_(1, accepted.unsqueeze(1), last.to(torch.int32).unsqueeze(1))
