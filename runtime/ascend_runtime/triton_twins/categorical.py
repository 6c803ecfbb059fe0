"""The V2 runner's sampler on A2, A3 and A5: one kernel weighs stretches of the vocabulary, and one draws."""

import torch
from torch import Tensor
from torch.nn import functional

from ascend_runtime.engine_hooks import by_name
from ascend_runtime.sampling import philox
from ascend_runtime.sampling.v2 import keep_draft_logits, temperatures
from ascend_runtime.triton_twins.indexing import Grid, steps

_STRIDES = "block_argmax_stride block_max_stride block_mass_stride fine_mass_stride_0 fine_mass_stride_1"


def _finite(largest: Tensor) -> Tensor:
    return largest.masked_fill(largest == -torch.inf, 0)


@by_name(
    f"{_STRIDES} logits_cache_stride_0 logits_cache_stride_1 logits_stride NUM_FINE_BLOCKS PER_TOKEN_COL "
    "FINE_BLOCK_SIZE"
)
def weigh(
    grid: Grid,
    block_argmax_ptr: Tensor,
    block_max_ptr: Tensor,
    block_mass_ptr: Tensor,
    fine_mass_ptr: Tensor,
    logits_cache_ptr: Tensor | None,
    logits_cache_col_ptr: Tensor | None,
    logits_ptr: Tensor,
    expanded_idx_mapping_ptr: Tensor,
    temp_ptr: Tensor,
    num_tokens: int,
    vocab_size: int,
    num_blocks: int,
    coarse_block_size: int,
    apply_temperature: bool,
) -> None:
    """A block's masses are relative to its own largest logit. A greedy row has none."""
    slots = expanded_idx_mapping_ptr[:num_tokens]
    greedy, divisors = temperatures(temp_ptr, slots)
    keep_draft_logits(logits_cache_ptr, logits_cache_col_ptr, logits_ptr, slots)
    logits = logits_ptr.float() / divisors if apply_temperature else logits_ptr.float()
    logits = functional.pad(logits, (0, num_blocks * coarse_block_size - vocab_size), value=-torch.inf)
    blocks = logits.view(num_tokens, num_blocks, coarse_block_size)
    largest = blocks.amax(2)
    block_max_ptr.copy_(largest)
    block_argmax_ptr.copy_(blocks.argmax(2) + steps(num_blocks, slots) * coarse_block_size)
    weights = (blocks - _finite(largest).unsqueeze(2)).exp_()
    fine_mass_ptr.copy_(weights.view(*fine_mass_ptr.shape, -1).sum(3).masked_fill_(greedy[:, None, None], 0))
    block_mass_ptr.copy_(fine_mass_ptr.sum(2))


def _passing(masses: Tensor, threshold: Tensor) -> tuple[Tensor, Tensor]:
    """Return where the running sum passes the threshold, and how much of the threshold is left there."""
    running, places = masses.cumsum(1), steps(masses.shape[1], masses).float()
    last = (places * (masses > 0)).amax(1, keepdim=True)
    place = torch.where((running > threshold) & (masses > 0), places, last).amin(1, keepdim=True).long()
    return place, (threshold - (running - masses).gather(1, place)).clamp(min=0)


@by_name(
    f"{_STRIDES} block_mass_ptr logits_stride num_blocks COARSE_BLOCK_SIZE NUM_FINE_BLOCKS PADDED_NUM_BLOCKS "
    "PER_TOKEN_COL"
)
def draw(
    grid: Grid,
    sampled_ptr: Tensor,
    block_argmax_ptr: Tensor,
    block_max_ptr: Tensor,
    fine_mass_ptr: Tensor,
    logits_ptr: Tensor,
    expanded_idx_mapping_ptr: Tensor,
    seeds_ptr: Tensor,
    draft_step_ptr: Tensor | None,
    pos_ptr: Tensor,
    temp_ptr: Tensor,
    num_tokens: int,
    vocab_size: int,
    fine_block_size: int,
    apply_temperature: bool,
    is_drafting: bool,
) -> None:
    """It draws the same number as the kernel does, so a seeded request gets the same tokens."""
    slots = expanded_idx_mapping_ptr[:num_tokens]
    greedy, divisors = temperatures(temp_ptr, slots)
    best = block_argmax_ptr.gather(1, block_max_ptr.argmax(1, keepdim=True))[:, 0]
    # On the host it costs nothing to look.
    if greedy.is_cpu and greedy.all():
        sampled_ptr.copy_(best)
        return
    largest = _finite(block_max_ptr.amax(1, keepdim=True))
    masses = (fine_mass_ptr * (block_max_ptr - largest).exp().unsqueeze(2)).flatten(1)
    total = masses.sum(1, keepdim=True)
    key = philox.words(*philox.stream(seeds_ptr, slots, pos_ptr, is_drafting, draft_step_ptr))[0]
    number = philox.as_triton_does(philox.words(key, torch.zeros_like(key))[0])
    stretch, left = _passing(masses, number.unsqueeze(1) * total)
    tokens = stretch * fine_block_size + steps(fine_block_size, slots)
    logits = logits_ptr.gather(1, tokens.clamp(max=vocab_size - 1)).float()
    weights = ((logits / divisors if apply_temperature else logits) - largest).exp()
    drawn = tokens.gather(1, _passing(weights.masked_fill(tokens >= vocab_size, 0), left)[0])[:, 0]
    sampled_ptr.copy_(torch.where(~greedy & (total[:, 0] > 0), drawn, best))
