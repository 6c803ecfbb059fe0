"""The bookkeeping of speculation by MTP and EAGLE: a draft model's inputs, and the tokens to verify."""

import torch
from torch import Tensor

from ascend_runtime.engine_hooks import by_name
from ascend_runtime.triton_twins.indexing import Grid, flat, lengths, overwrite, spans, steps


@by_name("BLOCK_SIZE")
def first_inputs(
    grid: Grid,
    last_token_indices_ptr: Tensor,
    draft_current_step_ptr: Tensor,
    draft_input_ids_ptr: Tensor,
    draft_positions_ptr: Tensor,
    draft_query_start_loc_ptr: Tensor,
    draft_seq_lens_ptr: Tensor,
    target_input_ids_ptr: Tensor,
    target_positions_ptr: Tensor,
    idx_mapping_ptr: Tensor,
    last_sampled_ptr: Tensor,
    next_prefill_tokens_ptr: Tensor,
    num_sampled_ptr: Tensor,
    num_rejected_ptr: Tensor,
    query_start_loc_ptr: Tensor,
    seq_lens_ptr: Tensor,
    max_num_reqs: int,
) -> None:
    """The draft model first sees the target's accepted tokens, moved up by one, and then the next token."""
    count, size = grid[0], min(len(target_input_ids_ptr), len(target_positions_ptr), len(draft_input_ids_ptr))
    slots = idx_mapping_ptr[:count].long()
    kept = lengths(query_start_loc_ptr, count) - num_rejected_ptr[:count]
    following = torch.where(
        num_sampled_ptr[:count] > 0, flat(last_sampled_ptr)[slots], flat(next_prefill_tokens_ptr)[slots]
    )
    row, step, owned = spans(query_start_loc_ptr, count, size)
    owned &= step < kept[row]
    tokens = torch.where(step == kept[row] - 1, following[row], target_input_ids_ptr[:size].roll(-1))
    overwrite(draft_input_ids_ptr[:size], tokens, owned)
    overwrite(draft_positions_ptr[:size], target_positions_ptr[:size], owned)
    last_token_indices_ptr[:count] = query_start_loc_ptr[:count] + kept - 1
    last_token_indices_ptr[count:max_num_reqs].zero_()
    draft_seq_lens_ptr[:count] = seq_lens_ptr[:count]
    draft_seq_lens_ptr[count:max_num_reqs].zero_()
    bounds = steps(max_num_reqs + 1, slots).clamp(max=count)
    draft_query_start_loc_ptr[: max_num_reqs + 1] = query_start_loc_ptr[bounds]
    draft_current_step_ptr.zero_()


@by_name("BLOCK_SIZE")
def second_inputs(
    grid: Grid,
    draft_tokens_ptr: Tensor,
    draft_tokens_stride: int,
    target_seq_lens_ptr: Tensor,
    num_rejected_ptr: Tensor,
    input_ids_ptr: Tensor,
    positions_ptr: Tensor,
    sample_src_positions_ptr: Tensor,
    query_start_loc_ptr: Tensor,
    seq_lens_ptr: Tensor,
    max_model_len: int,
    max_num_reqs: int,
    advance_draft_positions: bool,
) -> None:
    """From the second draft on, each request has one token."""
    count = grid[0] - 1
    input_ids_ptr[:count] = draft_tokens_ptr.as_strided((count,), (draft_tokens_stride,))
    sample_src_positions_ptr[:count].add_(1)
    seq_lens_ptr[:count] = target_seq_lens_ptr[:count] - num_rejected_ptr[:count]
    if advance_draft_positions:
        positions_ptr[:count].add_(1).clamp_(max=max_model_len - 1)
        seq_lens_ptr[:count].add_(1).clamp_(max=max_model_len)
    seq_lens_ptr[count:max_num_reqs].zero_()
    query_start_loc_ptr[: max_num_reqs + 1] = steps(max_num_reqs + 1, seq_lens_ptr).clamp(max=count)


@by_name("BLOCK_SIZE output_draft_tokens_stride next_input_hidden_states_stride hidden_states_stride")
def later_inputs(
    grid: Grid,
    output_draft_tokens_ptr: Tensor,
    next_input_hidden_states_ptr: Tensor,
    input_ids_ptr: Tensor,
    positions_ptr: Tensor,
    sample_src_positions_ptr: Tensor,
    seq_lens_ptr: Tensor,
    draft_tokens_ptr: Tensor,
    current_draft_step_ptr: Tensor,
    hidden_states_ptr: Tensor,
    hidden_size: int,
    max_model_len_ptr: Tensor,
    num_speculative_steps: int,
    advance_draft_positions: bool,
) -> None:
    """Keep a step's drafts. Unless it was the last step, make them the next one's input."""
    count, step, limit = grid[0], flat(current_draft_step_ptr, 1), flat(max_model_len_ptr, 1)
    tokens, goes_on = flat(draft_tokens_ptr, count), step < num_speculative_steps - 1
    columns = steps(output_draft_tokens_ptr.shape[1], step)
    overwrite(output_draft_tokens_ptr[:count], tokens.unsqueeze(1), columns == step)
    sample_src_positions_ptr[:count].add_(goes_on)
    overwrite(input_ids_ptr[:count], tokens, goes_on)
    overwrite(next_input_hidden_states_ptr[:count, :hidden_size], hidden_states_ptr[:count], goes_on)
    if advance_draft_positions:
        overwrite(positions_ptr[:count], torch.minimum(positions_ptr[:count] + 1, limit - 1), goes_on)
        overwrite(seq_lens_ptr[:count], torch.minimum(seq_lens_ptr[:count] + 1, limit), goes_on)


@by_name("BLOCK_SIZE")
def tokens_to_verify(
    grid: Grid,
    draft_sampled_ptr: Tensor,
    pos_ptr: Tensor,
    input_ids_ptr: Tensor,
    positions_ptr: Tensor,
    logits_indices_ptr: Tensor,
    expanded_idx_mapping_ptr: Tensor,
    expanded_local_pos_ptr: Tensor,
    prefill_len_ptr: Tensor,
    num_logits: int,
) -> None:
    """What follows a token of the prompt is no draft, and becomes -1."""
    places, step = logits_indices_ptr[:num_logits], expanded_local_pos_ptr[:num_logits]
    pos_ptr.copy_(positions_ptr[places])
    in_prompt = pos_ptr - step < prefill_len_ptr[expanded_idx_mapping_ptr[:num_logits].long()]
    draft_sampled_ptr.copy_(input_ids_ptr[places].masked_fill((step > 0) & in_prompt, -1))


@by_name("sampled_stride")
def flatten_sampled(
    grid: Grid,
    flat_sampled_ptr: Tensor,
    sampled_ptr: Tensor,
    num_sampled_ptr: Tensor,
    cu_num_logits_ptr: Tensor,
) -> None:
    row, step, owned = spans(cu_num_logits_ptr, grid[0], len(flat_sampled_ptr))
    tokens = sampled_ptr[row, step.clamp(max=sampled_ptr.shape[1] - 1)]
    overwrite(flat_sampled_ptr, tokens, owned & (step < num_sampled_ptr[row]))


def _from_zero(ends: Tensor) -> Tensor:
    return torch.cat((ends.new_zeros(1), ends))


@by_name("BLOCK_SIZE")
def padded_inputs(
    grid: Grid,
    cu_num_draft_tokens_ptr: Tensor,
    valid_sampled_tokens_count_ptr: Tensor,
    query_start_loc_gpu_ptr: Tensor,
    token_indices_to_sample_ptr: Tensor,
    num_rejected_tokens_gpu_ptr: Tensor,
    num_reqs: int,
) -> None:
    """The V1 runner keeps rejected drafts as padding, and drafts on from the last accepted token."""
    drafted = lengths(_from_zero(cu_num_draft_tokens_ptr), num_reqs)
    rejected = (drafted + 1 - valid_sampled_tokens_count_ptr[:num_reqs]) * (drafted > 0)
    num_rejected_tokens_gpu_ptr[:num_reqs] = rejected
    token_indices_to_sample_ptr[:num_reqs] = query_start_loc_gpu_ptr[1 : num_reqs + 1] - 1 - rejected


@by_name("MAX_NUM_TOKENS BLOCK_SIZE")
def expand_to_drafts(
    grid: Grid,
    output_ptr: Tensor,
    input_ptr: Tensor,
    cu_num_tokens_ptr: Tensor,
    replace_from: float,
    replace_to: float,
    vec_len: int,
) -> None:
    """Repeat each request's setting for each of its drafts."""
    row, _, owned = spans(_from_zero(cu_num_tokens_ptr), vec_len, len(output_ptr))
    overwrite(output_ptr, input_ptr.masked_fill(input_ptr == replace_from, replace_to)[row], owned)
