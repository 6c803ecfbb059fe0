"""Fused infer attention: all attention on A2, A3 and A5."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

from ascend_runtime.operators.arguments import require_defaults, require_one_of
from ascend_runtime.operators.attention import HIDDEN, Attention, Mask, Run, causal_mask, no_mask
from ascend_runtime.operators.kv_cache import PagedCache

_NAME = "npu_fused_infer_attention_score"
_UNLIMITED = 2**31 - 1
_NO_MASK, _CAUSAL, _BAND = 0, 3, 4
_V1_TAIL = {
    "antiquant_mode": 0,
    "key_antiquant_mode": 0,
    "value_antiquant_mode": 0,
    "softmax_lse_flag": False,
}
_V2_TAIL = {"query_quant_mode": 0, "key_quant_mode": 0, "value_quant_mode": 0, "return_softmax_lse": False}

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


def fused_attention_v2(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    *,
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
    **tail: object,
) -> Result:
    """`inner_precise` trades precision for speed. Float32 is as precise as either choice."""
    require_defaults(_NAME, tail, _V2_TAIL)
    require_one_of(_NAME, "input_layout", input_layout, ("TND",))
    require_one_of(_NAME, "inner_precise", inner_precise, (0, 1))
    require_one_of(_NAME, "the key's dtype", key.dtype, (query.dtype,))
    if actual_seq_qlen is None or actual_seq_kvlen is None or query.shape[1] != num_query_heads:
        raise ValueError(
            f"The TND layout needs both lists of lengths, and a query of {num_query_heads} heads."
        )
    kv_heads = num_key_value_heads or num_query_heads
    head = value.shape[-1] if block_table is None else value.shape[-1] // kv_heads
    out = query.new_empty((*query.shape[:2], head))
    if not query.is_meta:
        mask = _mask(sparse_mode, atten_mask, pre_tokens, next_tokens)
        call = Attention(query, _counts(actual_seq_qlen), out, softmax_scale, mask, learnable_sink)
        if block_table is None:
            call.over_packed(key, value, _counts(actual_seq_kvlen))
        else:
            require_one_of(_NAME, "the cache's dimensions", key.dim(), (3,))
            if block_size != key.shape[1]:
                raise ValueError(f"block_size is {block_size}, but the cache's blocks hold {key.shape[1]}.")
            caches = PagedCache(key, nz=False), PagedCache(value, nz=False)
            call.over_paged(*caches, kv_heads, block_table, torch.tensor(actual_seq_kvlen, device="cpu"))
    return out, query.new_empty(0, dtype=torch.float32)


def fused_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    *,
    atten_mask: Tensor | None = None,
    actual_seq_lengths: Sequence[int] | None = None,
    actual_seq_lengths_kv: Sequence[int] | None = None,
    block_table: Tensor | None = None,
    num_heads: int = 1,
    scale: float = 1.0,
    pre_tokens: int = _UNLIMITED,
    next_tokens: int = _UNLIMITED,
    input_layout: str = "BSH",
    num_key_value_heads: int = 0,
    sparse_mode: int = 0,
    inner_precise: int = 0,
    block_size: int = 0,
    **tail: object,
) -> Result:
    require_defaults(_NAME, tail, _V1_TAIL)
    return fused_attention_v2(
        query,
        key,
        value,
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
        out[0].copy_(attention(query, key, value, **options)[0].view(out[0].shape))
        return out[0], out[1]

    return into


fused_attention_out = _out_overload(fused_attention)
fused_attention_v2_out = _out_overload(fused_attention_v2)
