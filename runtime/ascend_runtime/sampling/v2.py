"""The samplers of the V2 runner. It keeps each request's settings on the device, in the request's slot.

On A2, A3 and A5 the seeds are there too, and graphs hold the drafts' sampler, so numbers are drawn there.
"""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from ascend_runtime.engine_hooks import by_name
from ascend_runtime.operators.arguments import require_defaults, require_one_of, require_unset
from ascend_runtime.sampling import noise, philox
from ascend_runtime.sampling.binding import refuse_ascend_options
from ascend_runtime.sampling.inverse_cdf import pick_by
from ascend_runtime.sampling.rejection import PLACEHOLDER

_GREEDY_BELOW_310P = 1e-5
_UNIMPLEMENTED = {
    "use_fp64": False,
    "use_block_verification": False,
    "contexts": None,
    "watermarking": None,
    "watermarking_skip_mask": None,
    "watermark_key": None,
    "fly_window_size": 0,
    "use_entropy_verify": False,
}


def temperatures(temperature: Tensor, slots: Tensor) -> tuple[Tensor, Tensor]:
    """Return which rows are greedy, and a column to divide the logits by. A padding row's slot is -1."""
    own = temperature[slots.long().clamp(min=0)].float()
    greedy = (own == 0) | (slots < 0)
    return greedy, own.masked_fill(greedy, 1).unsqueeze(1)


def keep_draft_logits(cache: Tensor | None, step: Tensor | None, logits: Tensor, slots: Tensor) -> None:
    """Store each row's logits in `cache[slot, step]`, where the rejection sampler finds them."""
    if cache is None:
        return
    slots = slots.long()
    step = torch.zeros_like(slots) if step is None else step.flatten()[: len(slots)].long().expand(len(slots))
    # A padding row repeats the write of a real one. If there is none, they all write an old value back.
    row = torch.where(slots >= 0, torch.arange(len(slots), device=slots.device), slots.float().argmax())
    at, vocabulary = (slots[row].clamp(min=0), step[row].clamp(0, cache.shape[1] - 1)), logits.shape[1]
    kept = cache[at]
    kept[:, :vocabulary] = torch.where(slots[row, None] >= 0, logits[row], kept[:, :vocabulary])
    cache[at] = kept


@by_name()
def sample(
    logits: Tensor,
    expanded_idx_mapping: Tensor,
    temperature: Tensor,
    seed: Tensor,
    pos: Tensor,
    apply_temperature: bool,
    logits_cache: Tensor | None,
    logits_cache_col: Tensor | None,
    use_fp64: bool,
    is_drafting: bool,
) -> Tensor:
    require_one_of("random_sample", "use_fp64", use_fp64, (False,))
    slots = expanded_idx_mapping[: len(logits)]
    if len(logits) == 0:
        return slots.long()
    keep_draft_logits(logits_cache, logits_cache_col, logits, slots)
    greedy, divisors = temperatures(temperature, slots)
    weights = (logits / divisors if apply_temperature else logits).softmax(1, dtype=torch.float32)
    numbers = philox.uniforms(*philox.stream(seed, slots, pos, is_drafting, logits_cache_col))
    return torch.where(greedy, logits.argmax(1), pick_by(weights, numbers[0], numbers[1]))


def _verify(
    logits: Tensor,
    inputs: Tensor,
    starts: Tensor,
    most: int,
    greedy: Tensor,
    numbers: Tensor,
    offered: Tensor | None = None,
    rates: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """Return each request's `most + 1` tokens, padded with placeholders, and how many are not padding.

    A request has a row of logits for each draft and one more. The draft that a row judges is the next row's
    input. `numbers` is `[3, requests, most + 1]`: one judges a draft, and two pick a token in its place.
    `offered` is `[requests, most, vocabulary]`, the drafts' probabilities, or None if the drafts are certain.
    """
    requests, last_row = torch.arange(len(greedy), device=logits.device), len(logits) - 1
    step, drafted = torch.arange(most + 1, device=logits.device), starts.diff() - 1
    rows = (starts[:-1].unsqueeze(1) + step).clamp(max=last_row)
    drafts = inputs.long()[(rows + 1).clamp(max=last_row)]
    is_draft, drafts = (step < drafted.unsqueeze(1)) & (drafts >= 0), drafts.clamp(0, logits.shape[1] - 1)
    best, wanted = logits.argmax(1), logits.softmax(1, dtype=torch.float32)
    # The last step has no draft, so any entry will do for it.
    draft_step = step.clamp(max=most - 1)
    if rates is not None:
        accept = numbers[0] < rates[draft_step]
    else:
        chance = 1.0 if offered is None else offered[requests.unsqueeze(1), draft_step, drafts]
        by_chance = numbers[0] * chance < wanted[rows, drafts]
        accept = torch.where(greedy.unsqueeze(1), drafts == best[rows], by_chance)
    kept = (~(accept & is_draft)).cumsum(1) == 0
    accepted = kept.sum(1)

    at = requests, accepted
    whole = wanted[rows[at]]
    if offered is None:
        excess = whole.scatter(1, drafts[at].unsqueeze(1), 0)
    else:
        excess = (whole - offered[requests, draft_step[accepted]]).clamp(min=0)
    # Synthetic rates can reject a draft that equals the target, which leaves no excess.
    was_rejected = is_draft[at] & (excess.sum(1) > 0)
    drawn = pick_by(torch.where(was_rejected.unsqueeze(1), excess, whole), numbers[1][at], numbers[2][at])
    last = torch.where(greedy, best[rows[at]], drawn)
    tokens = drafts.masked_fill(~kept, PLACEHOLDER).scatter_(1, accepted.unsqueeze(1), last.unsqueeze(1))
    return tokens, (accepted + 1).int()


@by_name(
    "expanded_local_pos skip_masked_vocab_blocks "
    # These only tune what is refused.
    "fly_entropy_threshold fly_entropy_top_k posterior_threshold posterior_alpha",
    more=tuple(_UNIMPLEMENTED),
)
def rejection_sample(
    target_logits: Tensor,
    draft_logits_cache: Any,
    draft_sampled: Tensor,
    cu_num_logits: Tensor,
    pos: Tensor,
    idx_mapping: Tensor,
    expanded_idx_mapping: Tensor,
    temperature: Tensor,
    seed: Tensor,
    num_speculative_steps: int,
    synthetic_conditional_rates: Tensor | None,
    draft_temperature: Tensor | None,
    **options: Any,
) -> tuple[Tensor, Tensor]:
    """The target's logits have had their temperature applied. The drafts' have not."""
    require_defaults("rejection_sample", options, _UNIMPLEMENTED)
    refuse_ascend_options("rejection_sample", "enable_entropy_verify")
    most, offered = num_speculative_steps, None
    starts, slots = cu_num_logits.long(), idx_mapping[: len(cu_num_logits) - 1].long()
    if (cache := draft_logits_cache) is not None:
        require_unset("rejection_sample", row_mapping=getattr(cache, "row_mapping", None))
        cache = cache if isinstance(cache, Tensor) else cache.values
        divisors = temperatures(temperature if draft_temperature is None else draft_temperature, slots)[1]
        # Either vocabulary may be padded.
        target_logits = target_logits[:, : cache.shape[2]]
        offered = (cache[slots][..., : target_logits.shape[1]] / divisors.unsqueeze(2)).softmax(2)
    numbers = philox.uniforms(*philox.stream(seed, expanded_idx_mapping[: len(target_logits)], pos))
    rows = (starts[:-1, None] + torch.arange(most + 1, device=pos.device)).clamp(max=len(target_logits) - 1)
    # The first two numbers pick a token, as in `sample`, so a step without drafts gives the same one.
    numbers = numbers[:3].roll(1, 0)[:, rows]
    greedy, rates = temperatures(temperature, slots)[0], synthetic_conditional_rates
    return _verify(target_logits, draft_sampled, starts, most, greedy, numbers, offered, rates)


@by_name()
def rejection_sample_310p(
    target_logits: Tensor,
    draft_sampled_cpu: Tensor,
    cu_num_logits_np: Any,
    num_speculative_steps: int,
    temperature_np: Any,
    idx_mapping_np: Any,
    source_generators: Mapping[int, torch.Generator],
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """On 310P the runner keeps its state on the host, and needs the tokens there too."""
    device, width, slots = target_logits.device, num_speculative_steps + 1, idx_mapping_np.tolist()
    generators = {row: source_generators[slot] for row, slot in enumerate(slots) if slot in source_generators}
    drawn = noise.uniforms([2 * width] * len(slots), generators)
    numbers = torch.stack((noise.split(drawn[:, :width])[0], *noise.split(drawn[:, width:]))).to(device)
    starts = torch.from_numpy(cu_num_logits_np).long().to(device)
    greedy = torch.from_numpy(temperature_np[idx_mapping_np] < _GREEDY_BELOW_310P).to(device)
    tokens, counts = _verify(target_logits, draft_sampled_cpu.to(device), starts, width - 1, greedy, numbers)
    tokens = tokens.int()
    return tokens, counts, tokens.cpu(), counts.cpu()
