"""ATB's attention operators: all attention on 310P, and optional paged attention on A2 and A3."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from ascend_runtime.operators.arguments import require_one_of
from ascend_runtime.operators.attention import HIDDEN, Mask, Tile, attend_packed, attend_paged, no_mask
from ascend_runtime.operators.kv_cache import PagedCache


def _window(mask: Tensor, rows: slice, width: int) -> Tensor:
    """Part of an additive mask that is `[rows, columns]`, or NZ: `[1, columns / 16, rows, 16]`."""
    if mask.dim() == 4:
        part = mask[0, : -(-width // mask.shape[3]), rows].transpose(0, 1).flatten(1)[:, :width]
    else:
        part = mask[rows, :width]
    # A batch padded for a graph can outgrow the mask. Only padding lies out there.
    missing = (0, width - part.shape[1], 0, rows.stop - rows.start - part.shape[0])
    return pad(part.float(), missing, value=HIDDEN) if any(missing) else part


def _compressed(mask: Tensor) -> Mask:
    """A compressed mask stands for a triangle of any size, filled as its own upper triangle is."""
    above_diagonal = mask[(0,) * (mask.dim() - 1) + (1,)].float()
    return lambda tile: (
        None if tile.query_count == 1 else torch.where(tile.keys_ahead() > 0, above_diagonal, 0)
    )


def _heads(x: Tensor, heads: int) -> Tensor:
    if x.dim() == 2:
        return x.unflatten(1, (heads, -1))
    if x.shape[1] != heads:
        raise ValueError(f"Expected {heads} heads, but got a tensor of shape {tuple(x.shape)}.")
    return x


def _packed(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Mask,
    seq_len: Tensor,
    scale: float,
    heads: int,
    kv_heads: int,
    out: Tensor,
) -> None:
    counts = seq_len.tolist()
    key, value = _heads(key, kv_heads), _heads(value, kv_heads)
    attend_packed(_heads(query, heads), key, value, counts, counts, scale, mask, _heads(out, heads))


def flash_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor,
    seq_len: Tensor,
    scale_value: float,
    num_heads: int,
    num_kv_heads: int,
    out: Tensor,
) -> None:
    def given(tile: Tile) -> Tensor:
        return _window(mask, tile.queries, tile.width)

    _packed(query, key, value, given, seq_len, scale_value, num_heads, num_kv_heads, out)


def flash_attention_v3(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor,
    seq_len: Tensor,
    scale_value: float,
    num_heads: int,
    num_kv_heads: int,
    *,
    mask_type: int | None = 3,
    out: Tensor,
) -> None:
    require_one_of("_npu_flash_attention_v3", "mask_type", mask_type, (None, 3))
    _packed(query, key, value, _compressed(mask), seq_len, scale_value, num_heads, num_kv_heads, out)


def flash_attention_unpad(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    seq_len: Tensor,
    scale_value: float,
    num_heads: int,
    num_kv_heads: int,
    out: Tensor,
) -> None:
    _packed(query, key, value, no_mask, seq_len, scale_value, num_heads, num_kv_heads, out)


def _paged(
    query: Tensor,
    key_cache: Tensor,
    value_cache: Tensor,
    block_table: Tensor,
    context_lens: Tensor,
    mask: Mask,
    query_counts: list[int],
    kv_heads: int,
    heads: int,
    scale: float,
    out: Tensor,
) -> None:
    keys, values = PagedCache.of(key_cache, kv_heads), PagedCache.of(value_cache, kv_heads)
    query, out = _heads(query, heads), _heads(out, heads)
    attend_paged(query, keys, values, kv_heads, block_table, query_counts, context_lens, scale, mask, out)


def paged_attention(
    query: Tensor,
    key_cache: Tensor,
    value_cache: Tensor,
    num_kv_heads: int,
    num_heads: int,
    scale_value: float,
    block_table: Tensor,
    context_lens: Tensor,
    out: Tensor,
    *,
    workspace: Tensor | None = None,
) -> None:
    """The workspace is the vendor's scratch memory, and has no bearing on the result."""
    counts = [1] * min(len(query), len(context_lens), len(block_table))
    caches = key_cache, value_cache
    _paged(
        query, *caches, block_table, context_lens, no_mask, counts, num_kv_heads, num_heads, scale_value, out
    )


def paged_attention_workspace(
    query: Tensor,
    key_cache: Tensor,
    value_cache: Tensor,
    num_kv_heads: int,
    num_heads: int,
    scale_value: float,
    block_table: Tensor,
    context_lens: Tensor,
    out: Tensor,
) -> Tensor:
    return query.new_empty(1, dtype=torch.uint8)


def paged_attention_splitfuse(
    query: Tensor,
    key_cache: Tensor,
    value_cache: Tensor,
    block_table: Tensor,
    context_lens: Tensor,
    mask: Tensor,
    seq_len: Tensor,
    num_kv_heads: int,
    num_heads: int,
    scale_value: float,
    out: Tensor,
) -> None:
    def row_per_token(tile: Tile) -> Tensor:
        batch = tile.sequences.stop - tile.sequences.start
        rows = slice(tile.first_token, tile.first_token + batch * tile.query_count)
        if batch == 1:
            rows = slice(rows.start + tile.queries.start, rows.start + tile.queries.stop)
            return _window(mask, rows, tile.width)
        return _window(mask, rows, tile.width).unflatten(0, (batch, -1))[:, tile.queries]

    caches, counts = (key_cache, value_cache), seq_len.tolist()
    _paged(
        query,
        *caches,
        block_table,
        context_lens,
        row_per_token,
        counts,
        num_kv_heads,
        num_heads,
        scale_value,
        out,
    )


def paged_attention_splitfuse_v2(
    query: Tensor,
    key_cache: Tensor,
    value_cache: Tensor,
    block_table: Tensor,
    context_lens: Tensor,
    mask: Tensor,
    seq_len: Tensor,
    num_kv_heads: int,
    num_heads: int,
    scale_value: float,
    *,
    mask_type: int | None = 5,
    out: Tensor,
) -> None:
    require_one_of("_npu_paged_attention_splitfuse_v2", "mask_type", mask_type, (None, 5))
    caches, counts, causal = (key_cache, value_cache), seq_len.tolist(), _compressed(mask)
    _paged(
        query, *caches, block_table, context_lens, causal, counts, num_kv_heads, num_heads, scale_value, out
    )
