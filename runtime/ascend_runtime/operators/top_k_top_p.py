"""Cutting each row of logits to its top k, then to its top p."""

import torch
from torch import Tensor


def top_k_top_p(logits: Tensor, p: Tensor | None = None, k: Tensor | None = None) -> Tensor:
    ascending, order = logits.sort(dim=-1, stable=True)
    if k is not None:
        vocabulary = logits.shape[-1]
        smallest_kept = ascending.gather(-1, (vocabulary - k.long().clamp(1, vocabulary)).unsqueeze(-1))
        ascending = ascending.masked_fill(ascending < smallest_kept, -torch.inf)
    if p is not None:
        dropped = ascending.float().softmax(-1).cumsum(-1) <= 1 - p.float().unsqueeze(-1)
        dropped[..., -1].fill_(False)
        ascending = ascending.masked_fill(dropped, -torch.inf)
    return torch.empty_like(ascending).scatter_(-1, order, ascending)
