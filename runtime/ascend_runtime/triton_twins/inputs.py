"""The V2 runner's kernels that make a step's inputs, and that note what it sampled.

A request has a row in the batch, and a slot in the runner's state. `idx_mapping` gives each row's slot.
"""

import torch
from torch import Tensor

from ascend_runtime.engine_hooks import by_name
from ascend_runtime.triton_twins.indexing import (
    Grid,
    flat,
    lengths,
    load,
    overwrite,
    rows,
    spans,
    steps,
    store,
)


@by_name("BLOCK_SIZE LOOKAHEAD_BLOCK")
def prefill_inputs(
    grid: Grid,
    input_ids_ptr: Tensor,
    next_prefill_tokens_ptr: Tensor,
    idx_mapping_ptr: Tensor,
    query_start_loc_ptr: Tensor,
    all_token_ids_ptr: Tensor,
    all_token_ids_stride: int,
    prefill_lens_ptr: Tensor,
    num_computed_tokens_ptr: Tensor,
    next_prefill_tokens_stride: int,
    num_lookahead: int,
) -> None:
    count, tokens = grid[0], flat(all_token_ids_ptr)
    slots = idx_mapping_ptr[:count].long()
    computed, prompt = num_computed_tokens_ptr[slots], prefill_lens_ptr[slots]
    first, prefilling = slots * all_token_ids_stride + computed, computed < prompt
    row, step, owned = spans(query_start_loc_ptr, count, len(input_ids_ptr))
    overwrite(input_ids_ptr, load(tokens, first[row] + step), owned & prefilling[row])
    ahead = steps(num_lookahead, slots).unsqueeze(1)
    beyond = lengths(query_start_loc_ptr, count) + ahead
    following = load(tokens, first + beyond) * (computed + beyond < prompt)
    store(flat(next_prefill_tokens_ptr), ahead * next_prefill_tokens_stride + slots, following, prefilling)


@by_name("BLOCK_SIZE")
def positions_and_lengths(
    grid: Grid,
    pos_ptr: Tensor,
    seq_lens_ptr: Tensor,
    idx_mapping_ptr: Tensor,
    query_start_loc_ptr: Tensor,
    num_computed_tokens_ptr: Tensor,
    max_num_reqs: int,
) -> None:
    count = grid[0] - 1
    seq_lens_ptr[count:max_num_reqs].zero_()
    if count:
        computed = num_computed_tokens_ptr[idx_mapping_ptr[:count].long()]
        seq_lens_ptr[:count] = computed + lengths(query_start_loc_ptr, count)
        row, step, owned = spans(query_start_loc_ptr, count, len(pos_ptr))
        overwrite(pos_ptr, computed[row] + step, owned)


@by_name("BLOCK_SIZE draft_tokens_stride")
def sampled_and_draft_tokens(
    grid: Grid,
    input_ids_ptr: Tensor,
    idx_mapping_ptr: Tensor,
    last_sampled_tokens_ptr: Tensor,
    query_start_loc_ptr: Tensor,
    seq_lens_ptr: Tensor,
    prefill_len_ptr: Tensor,
    draft_tokens_ptr: Tensor,
    cu_num_logits_ptr: Tensor,
    logits_indices_ptr: Tensor,
    num_new_sampled_tokens: int,
) -> None:
    """A request's logits belong to its last tokens: the one sampled before, then its drafts.

    No token of the prompt is overwritten. The kernel of vLLM 0.24 lacks that care.
    """
    row, step, owned = spans(cu_num_logits_ptr, grid[0], len(logits_indices_ptr))
    slots, logits = idx_mapping_ptr[row].long(), lengths(cu_num_logits_ptr, grid[0])[row]
    places = query_start_loc_ptr[row + 1] - logits + step
    overwrite(logits_indices_ptr, places, owned)
    length, prompt = seq_lens_ptr[row], prefill_len_ptr[slots]
    tokens, draft = flat(last_sampled_tokens_ptr)[slots], step - num_new_sampled_tokens
    if most := draft_tokens_ptr.shape[-1]:
        tokens = torch.where(draft < 0, tokens, draft_tokens_ptr[slots, draft.clamp(0, most - 1)])
    is_generated = (length > prompt) & ((draft >= 0) | (length - logits >= prompt))
    store(input_ids_ptr, places, tokens, owned & is_generated)


@by_name("BLOCK_SIZE")
def expand_slots(
    grid: Grid,
    idx_mapping_ptr: Tensor,
    expanded_idx_mapping_ptr: Tensor,
    expanded_local_pos_ptr: Tensor,
    cu_num_logits_ptr: Tensor,
) -> None:
    row, step, owned = spans(cu_num_logits_ptr, grid[0], len(expanded_idx_mapping_ptr))
    overwrite(expanded_idx_mapping_ptr, idx_mapping_ptr[row], owned)
    overwrite(expanded_local_pos_ptr, step, owned)


@by_name("BLOCK_SIZE")
def rope_positions(
    grid: Grid,
    positions_ptr: Tensor,
    positions_stride: int,
    prefill_positions_ptr: Tensor,
    prefill_positions_stride0: int,
    prefill_positions_stride1: int,
    prefill_delta_ptr: Tensor,
    idx_mapping_ptr: Tensor,
    query_start_loc_ptr: Tensor,
    prefill_lens_ptr: Tensor,
    input_positions_ptr: Tensor,
    num_dims: int,
) -> None:
    """A prompt's positions on each axis are stored. Later ones are the plain position, shifted."""
    size = min(len(input_positions_ptr), positions_ptr.shape[-1])
    row, _, owned = spans(query_start_loc_ptr, grid[0], size)
    slots, plain = idx_mapping_ptr[row].long(), input_positions_ptr[:size]
    prefilling = load(input_positions_ptr, query_start_loc_ptr[row]) < prefill_lens_ptr[slots]
    axes = steps(num_dims, slots).unsqueeze(1) * prefill_positions_stride1
    stored = load(flat(prefill_positions_ptr), slots * prefill_positions_stride0 + plain + axes)
    positions = torch.where(prefilling, stored, plain + prefill_delta_ptr[slots])
    overwrite(rows(positions_ptr, num_dims, size, positions_stride), positions, owned)


@by_name()
def sampled_and_rejected(
    grid: Grid,
    num_sampled_ptr: Tensor,
    num_rejected_ptr: Tensor,
    seq_lens_ptr: Tensor,
    cu_num_logits_ptr: Tensor,
    idx_mapping_ptr: Tensor,
    prefill_len_ptr: Tensor,
) -> None:
    count = grid[0]
    in_prompt = seq_lens_ptr[:count] < prefill_len_ptr[idx_mapping_ptr[:count].long()]
    sampled = num_sampled_ptr[:count].masked_fill_(in_prompt, 0)
    num_rejected_ptr[:count] = (lengths(cu_num_logits_ptr, count) - sampled).masked_fill_(in_prompt, 0)


@by_name("sampled_tokens_stride")
def post_update(
    grid: Grid,
    idx_mapping_ptr: Tensor,
    num_computed_tokens_ptr: Tensor,
    last_sampled_tokens_ptr: Tensor,
    output_bin_counts_ptr: Tensor | None,
    output_bin_counts_stride: int,
    sampled_tokens_ptr: Tensor,
    num_sampled_ptr: Tensor,
    num_rejected_ptr: Tensor,
    query_start_loc_ptr: Tensor | None,
    all_token_ids_ptr: Tensor,
    all_token_ids_stride: int,
    total_len_ptr: Tensor,
    draft_tokens_ptr: Tensor | None,
    draft_tokens_out_ptr: Tensor,
    num_draft_tokens: int,
) -> None:
    """A row whose slot is negative is skipped. It adds 0 to the counts of slot 0."""
    count = grid[0]
    live, slots = idx_mapping_ptr[:count, None] >= 0, idx_mapping_ptr[:count, None].long().clamp(min=0)
    if draft_tokens_ptr is not None:
        places = slots * num_draft_tokens + steps(num_draft_tokens, slots)
        store(flat(draft_tokens_out_ptr), places, rows(draft_tokens_ptr, count, num_draft_tokens), live)
    tokens, sampled = sampled_tokens_ptr[:count], num_sampled_ptr[:count, None] * live
    step = steps(tokens.shape[1], slots)
    kept = step < sampled
    store(flat(last_sampled_tokens_ptr), slots, tokens, step == sampled - 1)
    store(flat(all_token_ids_ptr), slots * all_token_ids_stride + total_len_ptr[slots] + step, tokens, kept)
    _add(total_len_ptr, slots, sampled)
    if output_bin_counts_ptr is not None:
        _add(flat(output_bin_counts_ptr), slots * output_bin_counts_stride + tokens * kept, kept)
    scheduled = 0 if query_start_loc_ptr is None else lengths(query_start_loc_ptr, count)
    _add(num_computed_tokens_ptr, slots, (scheduled - num_rejected_ptr[:count]) * live[:, 0])


@by_name()
def count_computed(
    grid: Grid, idx_mapping_ptr: Tensor, num_computed_tokens_ptr: Tensor, query_start_loc_ptr: Tensor
) -> None:
    _add(num_computed_tokens_ptr, idx_mapping_ptr[: grid[0]], lengths(query_start_loc_ptr, grid[0]))


def _add(counts: Tensor, index: Tensor, amounts: Tensor) -> None:
    counts.index_add_(0, index.flatten().long(), amounts.flatten().to(counts.dtype))
