"""What is done to logits around sampling: penalties, temperature, min-p and log-probabilities."""

import torch
from torch import Tensor

from ascend_runtime.engine_hooks import by_name
from ascend_runtime.sampling.penalties import penalise_, token_counts
from ascend_runtime.triton_twins.indexing import Grid, steps

_BYTE, _WORD = 8, 32


def _bit_values(like: Tensor) -> Tensor:
    return torch.full((_BYTE,), 2.0, device=like.device).pow(steps(_BYTE, like)).round().to(torch.uint8)


@by_name(
    "num_seqs vocab_size BLOCK_SIZE stride_logits_seq stride_logits_vocab stride_prompt_mask_seq "
    "stride_prompt_mask_vocab stride_output_mask_seq stride_output_mask_vocab stride_bin_counts_seq "
    "stride_bin_counts_vocab output_mask_ptr"
)
def penalties_by_row(
    grid: Grid,
    logits_ptr: Tensor,
    prompt_mask_ptr: Tensor,
    output_bin_counts_ptr: Tensor,
    repetition_penalties_ptr: Tensor,
    frequency_penalties_ptr: Tensor,
    presence_penalties_ptr: Tensor,
) -> None:
    penalties = repetition_penalties_ptr, frequency_penalties_ptr, presence_penalties_ptr
    penalise_(logits_ptr, prompt_mask_ptr, output_bin_counts_ptr, *penalties)


@by_name(
    "tokens_batch_stride tokens_seq_stride batch_size seq_len counts_batch_stride counts_vocab_stride "
    "total_blocks SEQ_BLOCK"
)
def count_by_row(
    grid: Grid, tokens_ptr: Tensor, vocab_size: int, bin_counts_ptr: Tensor, tp_rank: int = 0
) -> None:
    bin_counts_ptr += token_counts(tokens_ptr - tp_rank * vocab_size, vocab_size)


@by_name(
    "logits_stride prompt_bin_mask_stride output_bin_counts_stride total_tiles tiles_per_worker "
    "NUM_VOCAB_BLOCKS VOCAB_GRID_SIZE BLOCK_SIZE"
)
def penalties_by_slot(
    grid: Grid,
    logits_ptr: Tensor,
    expanded_idx_mapping_ptr: Tensor,
    token_ids_ptr: Tensor,
    expanded_local_pos_ptr: Tensor,
    repetition_penalty_ptr: Tensor,
    frequency_penalty_ptr: Tensor,
    presence_penalty_ptr: Tensor,
    prompt_bin_mask_ptr: Tensor,
    output_bin_counts_ptr: Tensor,
    vocab_size: int,
) -> None:
    """The V2 runner's penalties. A prompt's tokens are bits, and the drafts up to a row count as output."""
    count = len(logits_ptr)
    slots, row = expanded_idx_mapping_ptr[:count].long(), steps(count, logits_ptr)
    is_earlier_draft = (row <= row[:, None]) & (row > (row - expanded_local_pos_ptr[:count])[:, None])
    drafts = token_counts(torch.where(is_earlier_draft, token_ids_ptr[:count], -1), vocab_size)
    packed = prompt_bin_mask_ptr[slots].view(torch.uint8)
    in_prompt = (packed.unsqueeze(2) & _bit_values(packed)).flatten(1)[:, :vocab_size] != 0
    penalties = (x[slots] for x in (repetition_penalty_ptr, frequency_penalty_ptr, presence_penalty_ptr))
    penalise_(logits_ptr, in_prompt, output_bin_counts_ptr[slots][:, :vocab_size] + drafts, *penalties)


@by_name("all_token_ids_stride prompt_flag_stride output_bin_counts_stride num_requests")
def count_by_slot(
    grid: Grid,
    expanded_idx_mapping_ptr: Tensor,
    all_token_ids_ptr: Tensor,
    prompt_len_ptr: Tensor,
    prefill_len_ptr: Tensor,
    prompt_flag_ptr: Tensor,
    output_bin_counts_ptr: Tensor,
    num_token_blocks: int,
    block_size: int,
) -> None:
    """Flag the tokens of each new request's prompt, and count those that it has generated already."""
    slots = expanded_idx_mapping_ptr.long()
    tokens = all_token_ids_ptr[slots][:, : num_token_blocks * block_size]
    places = steps(tokens.shape[1], slots)
    in_prompt, known = places < prompt_len_ptr[slots, None], places < prefill_len_ptr[slots, None]
    flagged = token_counts(tokens.masked_fill(~in_prompt, -1), prompt_flag_ptr.shape[1]) > 0
    prompt_flag_ptr.masked_fill_(flagged, 1)
    generated = token_counts(tokens.masked_fill(in_prompt | ~known, -1), output_bin_counts_ptr.shape[1])
    output_bin_counts_ptr.index_add_(0, slots, generated)


@by_name("prompt_flag_words_stride prompt_bin_mask_stride num_word_blocks WORDS_PER_BLOCK")
def pack_flags(
    grid: Grid,
    expanded_idx_mapping_ptr: Tensor,
    prompt_flag_words_ptr: Tensor,
    prompt_bin_mask_ptr: Tensor,
    num_requests: int,
    num_words: int,
) -> None:
    flags = prompt_flag_words_ptr.view(torch.uint8).view(num_requests, num_words * _WORD // _BYTE, _BYTE)
    packed = (flags.int() * _bit_values(flags)).sum(2).to(torch.uint8)
    prompt_bin_mask_ptr[expanded_idx_mapping_ptr.long()] = packed.view(torch.int32)


@by_name("logits_stride vocab_size BLOCK_SIZE")
def temperature(
    grid: Grid, logits_ptr: Tensor, expanded_idx_mapping_ptr: Tensor, temperature_ptr: Tensor
) -> None:
    divisors = temperature_ptr[expanded_idx_mapping_ptr[: grid[0], None].long()]
    logits_ptr.div_(divisors.masked_fill(divisors == 0, 1))


@by_name("logits_stride vocab_size BLOCK_SIZE")
def min_p(
    grid: Grid,
    in_logits_ptr: Tensor,
    out_logits_ptr: Tensor,
    expanded_idx_mapping_ptr: Tensor,
    min_p_ptr: Tensor,
    num_tokens: int,
) -> None:
    least = in_logits_ptr.amax(1) + min_p_ptr[expanded_idx_mapping_ptr[:num_tokens].long()].log()
    out_logits_ptr.copy_(in_logits_ptr.masked_fill(in_logits_ptr < least.unsqueeze(1), -torch.inf))


@by_name("logits_stride topk_ids_stride topk vocab_size BLOCK_SIZE TOPK_BLOCK_SIZE PADDED_TOPK")
def chosen_logprobs(grid: Grid, output_ptr: Tensor, logits_ptr: Tensor, topk_ids_ptr: Tensor) -> None:
    output_ptr.copy_(logits_ptr.log_softmax(1, dtype=torch.float32).gather(1, topk_ids_ptr))


@by_name("logits_stride vocab_size rows_per_core BLOCK_SIZE")
def ranks(grid: Grid, output_ptr: Tensor, logits_ptr: Tensor, token_ids_ptr: Tensor, batch_size: int) -> None:
    """The best token has rank 1, as in vLLM. Before 0.35, vllm-ascend's kernel gives it rank 0."""
    output_ptr.copy_((logits_ptr >= logits_ptr.gather(1, token_ids_ptr[:batch_size, None].long())).sum(1))
