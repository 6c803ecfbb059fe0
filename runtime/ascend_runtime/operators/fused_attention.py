"""Fused infer attention: all attention on A2, A3 and A5."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

from ascend_runtime.operators.arguments import require_defaults, require_one_of, require_unset
from ascend_runtime.operators.attention import HIDDEN, Attention, Mask, Run, causal_mask, no_mask
from ascend_runtime.operators.kv_cache import PagedCache

_NAME = "npu_fused_infer_attention_score"
_UNLIMITED = 2**31 - 1
_NO_MASK, _CAUSAL, _BAND = 0, 3, 4
_V1_TAIL = {"antiquant_mode": 0, "key_antiquant_mode": 0, "value_antiquant_mode": 0}
_V2_TAIL = {"query_quant_mode": 0, "key_quant_mode": 0, "value_quant_mode": 0}
# A layout names the query's dimensions, and after an underscore the output's if they differ.
_PACKED = ("TND", "TND_NTD")
_BATCHED = ("BNSD", "BNSD_NBSD", "BSND", "BSND_NBSD")

Result = tuple[Tensor, Tensor]


def _mask(sparse_mode: int, atten_mask: Tensor | None, before: int, after: int) -> Mask:
    """In the causal and band modes the vendor's mask is a fixed triangle, and the mode says everything."""
    require_one_of(_NAME, "sparse_mode", sparse_mode, (_NO_MASK, _CAUSAL, _BAND))
    if sparse_mode == _NO_MASK:
        if atten_mask is not None:
            raise NotImplementedError(
                f"The portable {_NAME} does not implement atten_mask with sparse_mode=0."
            )
        return no_mask
    if sparse_mode == _CAUSAL:
        return causal_mask

    def band(run: Run, queries: slice) -> Tensor:
        ahead = run.keys_ahead(queries)
        return ((ahead > after) | (ahead < -before)) * HIDDEN

    return band


def _counts(ends: Sequence[int]) -> list[int]:
    return [end - start for start, end in pairwise([0, *ends])]


def _reordered(x: Tensor, source: str, target: str) -> Tensor:
    return x.permute([source.index(letter) for letter in target])


def paged_cache(storage: Tensor) -> PagedCache:
    """It is `[blocks, block, heads * head]`, `[blocks, heads, block, head]`, or that cut up for NZ."""
    require_one_of(_NAME, "the cache's dimensions", storage.dim(), (3, 4, 5))
    return PagedCache(storage.flatten(1, 2) if storage.dim() == 5 else storage, nz=storage.dim() > 3)


def same_tensor(first: Tensor, second: Tensor) -> bool:
    return (first.data_ptr(), first.shape, first.stride()) == (
        second.data_ptr(),
        second.shape,
        second.stride(),
    )


def _query_counts(layout: str, rows: Tensor, lengths: Sequence[int] | None) -> list[int]:
    if layout in _BATCHED:
        counts = [rows.shape[1]] * len(rows)
        require_one_of(_NAME, f"the query lengths of {layout}", list(lengths or counts), (counts,))
        return counts
    if lengths is None:
        raise ValueError(f"The {layout} layout needs the lengths of the queries.")
    return _counts(lengths)


def fused_attention_v2(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    *,
    query_rope: Tensor | None = None,
    key_rope: Tensor | None = None,
    atten_mask: Tensor | None = None,
    actual_seq_qlen: Sequence[int] | None = None,
    actual_seq_kvlen: Sequence[int] | None = None,
    block_table: Tensor | None = None,
    learnable_sink: Tensor | None = None,
    num_query_heads: int = 1,
    num_key_value_heads: int = 0,
    softmax_scale: float = 1.0,
    pre_tokens: int = _UNLIMITED,
    next_tokens: int = _UNLIMITED,
    input_layout: str = "BSH",
    sparse_mode: int = 0,
    block_size: int = 0,
    inner_precise: int = 0,
    return_softmax_lse: bool = False,
    **tail: object,
) -> Result:
    """MLA gives the rotated ends of queries and keys separately, as `query_rope` and `key_rope`.

    A row with no keys has a log-sum-exp of minus infinity. `inner_precise` trades precision for speed, and
    float32 is as precise as either choice.
    """
    require_defaults(_NAME, tail, _V2_TAIL)
    require_one_of(
        _NAME, "input_layout", input_layout, _PACKED if block_table is None else _PACKED + _BATCHED
    )
    require_one_of(_NAME, "inner_precise", inner_precise, (0, 1))
    require_one_of(_NAME, "the key's dtype", key.dtype, (query.dtype,))
    if return_softmax_lse:
        require_unset(f"{_NAME} with a log-sum-exp", learnable_sink=learnable_sink)
    if (query_rope is None) != (key_rope is None):
        raise ValueError("query_rope and key_rope must be given together.")
    source, _, target = input_layout.partition("_")
    by_token = "TND" if input_layout in _PACKED else "BSND"
    rows = _reordered(query if query_rope is None else torch.cat((query, query_rope), -1), source, by_token)
    if actual_seq_kvlen is None or rows.shape[-2] != num_query_heads:
        raise ValueError(f"{_NAME} needs the lengths of the keys, and a query of {num_query_heads} heads.")
    counts, kv_heads = (
        _query_counts(input_layout, rows, actual_seq_qlen),
        num_key_value_heads or num_query_heads,
    )
    head = (
        value.shape[-1]
        if block_table is None
        else value[0].numel() // paged_cache(value).block_size // kv_heads
    )
    out = query.new_empty((*rows.shape[:-1], head))
    sums = None
    if return_softmax_lse:
        sums = query.new_full((*rows.shape[:-1], 1), -torch.inf, dtype=torch.float32)
    if not query.is_meta:
        call = Attention(
            rows.flatten(0, -3),
            counts,
            out.flatten(0, -3),
            softmax_scale,
            _mask(sparse_mode, atten_mask, pre_tokens, next_tokens),
            learnable_sink,
            None if sums is None else sums.view(-1, num_query_heads),
        )
        if block_table is None:
            key = key if key_rope is None else torch.cat((key, key_rope), -1)
            call.over_packed(key, value, _counts(actual_seq_kvlen))
        else:
            keys, tails = paged_cache(key), None if key_rope is None else paged_cache(key_rope)
            if block_size != keys.block_size:
                raise ValueError(
                    f"block_size is {block_size}, but the cache's blocks hold {keys.block_size}."
                )
            values = keys if same_tensor(key, value) else paged_cache(value)
            lengths = torch.tensor(actual_seq_kvlen, device="cpu")
            call.over_paged(keys, values, kv_heads, block_table, lengths, tails)
    out = _reordered(out, by_token, target or source).contiguous()
    if sums is None:
        return out, query.new_empty(0, dtype=torch.float32)
    return out, sums if input_layout in _PACKED else sums.transpose(1, 2).contiguous()


def fused_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    *,
    atten_mask: Tensor | None = None,
    actual_seq_lengths: Sequence[int] | None = None,
    actual_seq_lengths_kv: Sequence[int] | None = None,
    block_table: Tensor | None = None,
    query_rope: Tensor | None = None,
    key_rope: Tensor | None = None,
    num_heads: int = 1,
    scale: float = 1.0,
    pre_tokens: int = _UNLIMITED,
    next_tokens: int = _UNLIMITED,
    input_layout: str = "BSH",
    num_key_value_heads: int = 0,
    sparse_mode: int = 0,
    inner_precise: int = 0,
    block_size: int = 0,
    softmax_lse_flag: bool = False,
    **tail: object,
) -> Result:
    require_defaults(_NAME, tail, _V1_TAIL)
    return fused_attention_v2(
        query,
        key,
        value,
        query_rope=query_rope,
        key_rope=key_rope,
        atten_mask=atten_mask,
        actual_seq_qlen=actual_seq_lengths,
        actual_seq_kvlen=actual_seq_lengths_kv,
        block_table=block_table,
        num_query_heads=num_heads,
        num_key_value_heads=num_key_value_heads,
        softmax_scale=scale,
        pre_tokens=pre_tokens,
        next_tokens=next_tokens,
        input_layout=input_layout,
        sparse_mode=sparse_mode,
        block_size=block_size,
        inner_precise=inner_precise,
        return_softmax_lse=softmax_lse_flag,
    )


def _out_overload(attention: Callable[..., Result]) -> Callable[..., Result]:
    """Make the `out` overload, which full graphs use. Its workspace has no bearing on the result."""

    def into(
        query: Tensor,
        key: Tensor,
        value: Tensor,
        *,
        workspace: Tensor | None = None,
        out: Sequence[Tensor],
        **options: Any,
    ) -> Result:
        for target, result in zip(out, attention(query, key, value, **options), strict=True):
            if result.numel():
                target.copy_(result.view(target.shape))
        return out[0], out[1]

    return into


fused_attention_out = _out_overload(fused_attention)
fused_attention_v2_out = _out_overload(fused_attention_v2)
