"""Repetition, frequency and presence penalties."""

from typing import Any

import torch
from torch import Tensor

from ascend_runtime.engine_hooks import by_name
from ascend_runtime.sampling.binding import refuse_ascend_options


def token_counts(tokens: Tensor, vocabulary: int) -> Tensor:
    """Count each row's tokens. One outside the vocabulary is padding."""
    is_token = (tokens >= 0) & (tokens < vocabulary)
    counts = torch.zeros((len(tokens), vocabulary), dtype=torch.int32, device=tokens.device)
    return counts.scatter_add_(1, tokens.long() * is_token, is_token.int())


def penalise_(
    logits: Tensor, in_prompt: Tensor, counts: Tensor, repetition: Tensor, frequency: Tensor, presence: Tensor
) -> Tensor:
    """`counts` are those of the generated tokens. Only the repetition penalty applies to the prompt's too."""
    repetition, frequency, presence = (x[: len(logits), None] for x in (repetition, frequency, presence))
    values, generated = logits.float(), counts > 0
    lowered = torch.where(values > 0, values / repetition, values * repetition)
    values = torch.where(in_prompt | generated, lowered, values)
    return logits.copy_(values - frequency * counts - presence * generated)


@by_name("metadata")
def draft_penalties(
    logits: Tensor, sampling_metadata: Any, repeat_indices: Tensor, output_token_ids: list[list[int]]
) -> Tensor:
    """Apply the V1 runner's penalties to the logits of drafts. `repeat_indices` gives each row's request."""
    settings, vocabulary = sampling_metadata, logits.shape[1]
    if settings.no_penalties or len(logits) == 0:
        return logits
    refuse_ascend_options("draft_penalties", "enable_reduce_sample")
    longest = max(map(len, output_token_ids))
    padded = [[*tokens, *[-1] * (longest + 1 - len(tokens))] for tokens in output_token_ids]
    counts = token_counts(torch.tensor(padded, device="cpu").to(logits.device), vocabulary)
    in_prompt = token_counts(settings.prompt_token_ids, vocabulary)[repeat_indices] > 0
    penalties = settings.repetition_penalties, settings.frequency_penalties, settings.presence_penalties
    return penalise_(logits, in_prompt, counts, *(penalty[repeat_indices] for penalty in penalties))
