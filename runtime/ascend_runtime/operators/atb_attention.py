"""ATB's attention operators: all attention on 310P, and optional paged attention on A2 and A3."""

from itertools import accumulate

from torch import Tensor
from torch.nn.functional import pad

from ascend_runtime.operators.arguments import require_one_of
from ascend_runtime.operators.attention import HIDDEN, Attention, Mask, Run, no_mask
from ascend_runtime.operators.kv_cache import PagedCache


def _window(mask: Tensor, rows: slice, width: int) -> Tensor:
    """Return part of an additive mask that is `[rows, columns]`, or NZ: `[1, columns / 16, rows, 16]`."""
    if mask.dim() == 4:
        part = mask[0, : -(-width // mask.shape[3]), rows].transpose(0, 1).flatten(1)[:, :width]
    else:
        part = mask[rows, :width]
    # A batch padded for a graph can outgrow the mask. Only padding lies beyond the mask.
    missing = (0, width - part.shape[1], 0, rows.stop - rows.start - part.shape[0])
    return pad(part.float(), missing, value=HIDDEN) if any(missing) else part


def _row_per_position(mask: Tensor) -> Mask:
    return lambda run, queries: _window(mask, queries, run.width)


def _row_per_token(mask: Tensor) -> Mask:
    def bias(run: Run, queries: slice) -> Tensor:
        if run.size == 1:
            first = run.first_token
            return _window(mask, slice(first + queries.start, first + queries.stop), run.width)
        return _window(mask, run.tokens, run.width).reshape(run.size, -1, run.width)[:, queries]

    return bias


def _compressed(mask: Tensor) -> Mask:
    """A compressed mask stands for a triangle of any size, filled as its own upper triangle is."""

    def bias(run: Run, queries: slice) -> Tensor | None:
        if run.query_count == 1:
            return None
        above_diagonal = mask[(0,) * (mask.dim() - 1) + (slice(1, 2),)].float().clamp(min=HIDDEN)
        return (run.keys_ahead(queries) > 0) * above_diagonal

    return bias


def _heads(x: Tensor, heads: int) -> Tensor:
    if x.dim() == 2:
        return x.view(len(x), heads, x.shape[1] // heads)
    if x.shape[1] != heads:
        raise ValueError(f"Expected {heads} heads, but got a tensor of shape {tuple(x.shape)}.")
    return x


def _call(query: Tensor, counts: list[int], out: Tensor, heads: int, scale: float, mask: Mask) -> Attention:
    return Attention(_heads(query, heads), counts, _heads(out, heads), scale, mask)


def _over_itself(call: Attention, key: Tensor, value: Tensor, kv_heads: int) -> None:
    call.over_packed(_heads(key, kv_heads), _heads(value, kv_heads), call.query_counts)


def _over_cache(
    call: Attention, keys: Tensor, values: Tensor, kv_heads: int, block_table: Tensor, lengths: Tensor
) -> None:
    caches = PagedCache.of(keys, kv_heads), PagedCache.of(values, kv_heads)
    call.over_paged(*caches, kv_heads, block_table, lengths)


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
    call = _call(query, seq_len.tolist(), out, num_heads, scale_value, _row_per_position(mask))
    _over_itself(call, key, value, num_kv_heads)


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
    call = _call(query, seq_len.tolist(), out, num_heads, scale_value, _compressed(mask))
    _over_itself(call, key, value, num_kv_heads)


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
    call = _call(query, seq_len.tolist(), out, num_heads, scale_value, no_mask)
    _over_itself(call, key, value, num_kv_heads)


def flash_attention_unpad_v2(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    seq_len: Tensor,
    scale_value: float,
    num_heads: int,
    num_kv_heads: int,
    *,
    kernel_type: int | None = 0,
    out: Tensor,
) -> None:
    """The kernel type trades precision for speed. Float32 is as precise as any of them."""
    require_one_of("_npu_flash_attention_unpad_v2", "kernel_type", kernel_type, (None, 0, 1, 2))
    flash_attention_unpad(query, key, value, seq_len, scale_value, num_heads, num_kv_heads, out)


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
    call = _call(query, counts, out, num_heads, scale_value, no_mask)
    _over_cache(call, key_cache, value_cache, num_kv_heads, block_table, context_lens)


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
    call = _call(query, _within(seq_len, query), out, num_heads, scale_value, _row_per_token(mask))
    _over_cache(call, key_cache, value_cache, num_kv_heads, block_table, context_lens)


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
    call = _call(query, _within(seq_len, query), out, num_heads, scale_value, _compressed(mask))
    _over_cache(call, key_cache, value_cache, num_kv_heads, block_table, context_lens)


def _within(seq_len: Tensor, query: Tensor) -> list[int]:
    """The engine cuts the queries of a padded batch to the real tokens, but keeps the padding's lengths."""
    counts: list[int] = seq_len.tolist()
    ends = list(accumulate(counts))
    return counts[: ends.index(len(query)) + 1] if len(query) in ends else counts
