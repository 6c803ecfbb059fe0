"""Examples for attention and the cache."""

from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor

from ascend_runtime.operators.examples.inputs import Builder, Example, Inputs, int32

_HEADS, _KV_HEADS, _HEAD, _BLOCK, _BLOCKS = 4, 2, 128, 128, 8
_CONTEXTS, _QUERIES = [150, 17, 128], [12, 17, 3]
_TOKENS = sum(_QUERIES)
_COMPRESSED = 2048
_CACHES = ("key_cache", "value_cache")
_ATB = {"num_heads": _HEADS, "num_kv_heads": _KV_HEADS, "scale_value": _HEAD**-0.5}


def _caches(inputs: Inputs) -> dict[str, Tensor]:
    block = (_KV_HEADS * _HEAD // 16, _BLOCK, 16) if inputs.is_310p else (_BLOCK, _KV_HEADS, _HEAD)
    return {name: inputs.normal(_BLOCKS, *block) for name in _CACHES}


def _block_table(inputs: Inputs) -> Tensor:
    return int32(inputs.shuffled(1, _BLOCKS)[0, :6].view(3, 2))


def _new_rows(inputs: Inputs) -> dict[str, Tensor]:
    return {name: inputs.normal(_TOKENS, _KV_HEADS, _HEAD) for name in ("key", "value")}


def _query_and_out(inputs: Inputs, tokens: int) -> dict[str, Tensor]:
    return {"query": inputs.normal(tokens, _HEADS, _HEAD), "out": inputs.zeros(tokens, _HEADS, _HEAD)}


def _triangle(size: int, value: float) -> Tensor:
    return torch.full((size, size), value, dtype=torch.float16).triu(1)


def _nz(mask: Tensor) -> Tensor:
    return mask.view(1, len(mask), -1, 16).transpose(1, 2).contiguous()


def _write(inputs: Inputs, slots: str, **options: Any) -> Example:
    places = int32(inputs.shuffled(1, _BLOCKS * _BLOCK)[0, :_TOKENS])
    values = {**_new_rows(inputs), **_caches(inputs), slots: places, **options}
    return Example(values, nz=_CACHES if inputs.is_310p else (), written=_CACHES)


def _gather(inputs: Inputs) -> Example:
    outputs = {name: inputs.zeros(_TOKENS, _KV_HEADS, _HEAD) for name in ("key", "value")}
    places = {
        "block_tables": _block_table(inputs),
        "seq_lens": int32(_QUERIES),
        "seq_offset": int32([128, 0, 0]),
    }
    return Example({**_caches(inputs), **places, **outputs}, written=("key", "value"))


def _flash(inputs: Inputs, mask_size: int | None, **options: Any) -> Example:
    values = {**_query_and_out(inputs, _TOKENS), **_new_rows(inputs), "seq_len": int32(_QUERIES), **_ATB}
    if mask_size:
        values["mask"] = _nz(_triangle(mask_size, -torch.inf))
    return Example({**values, **options}, on_host=("seq_len",), nz=("mask",), written=("out",))


def _paged(inputs: Inputs, tokens: int = len(_CONTEXTS)) -> Example:
    places = {"block_table": _block_table(inputs), "context_lens": int32(_CONTEXTS)}
    values = {**_query_and_out(inputs, tokens), **_caches(inputs), **places, **_ATB}
    if inputs.is_310p:
        return Example(values, nz=_CACHES, written=("out",))
    return Example(values, on_host=("context_lens",), written=("out",))


def _splitfuse(inputs: Inputs, compressed: bool) -> Example:
    paged = _paged(inputs, _TOKENS)
    if compressed:
        mask, nz = _triangle(_COMPRESSED, -10000), paged.nz
    else:
        rows = [
            row for end, count in zip(_CONTEXTS, _QUERIES, strict=True) for row in range(end - count, end)
        ]
        mask, nz = _nz(_triangle(2 * _BLOCK, -torch.inf)[rows]), (*paged.nz, "mask")
    values = {**paged.values, "mask": mask, "seq_len": int32(_QUERIES)}
    return replace(paged, values=values, on_host=("seq_len",), nz=nz)


def _fused(inputs: Inputs, v2: bool, out: bool) -> Example:
    ends, scale = list(accumulate(_QUERIES)), _HEAD**-0.5
    values: dict[str, Any] = {
        "query": inputs.normal(_TOKENS, _HEADS, _HEAD),
        **{name: inputs.normal(_BLOCKS, _BLOCK, _KV_HEADS * _HEAD) for name in ("key", "value")},
        "atten_mask": _triangle(_COMPRESSED, 1).to(torch.int8),
        "block_table": _block_table(inputs),
        "block_size": _BLOCK,
        "input_layout": "TND",
        "num_key_value_heads": _KV_HEADS,
        "sparse_mode": 3,
    }
    if v2:
        values.update(actual_seq_qlen=ends, actual_seq_kvlen=_CONTEXTS, num_query_heads=_HEADS)
        values.update(softmax_scale=scale, learnable_sink=inputs.normal(_HEADS, std=2))
    else:
        values.update(actual_seq_lengths=ends, actual_seq_lengths_kv=_CONTEXTS, num_heads=_HEADS, scale=scale)
    if out:
        values["out"] = [inputs.zeros(_TOKENS, _HEADS, _HEAD), inputs.zeros(1)]
    return Example(values, defined=1)


def _latent(inputs: Inputs) -> Example:
    """MLA's decode, as a full graph holds it."""
    tokens, heads, rank, rope = len(_CONTEXTS), 16, 512, 64
    latents = inputs.normal(_BLOCKS, 1, _BLOCK, rank)
    values = {
        "query": inputs.normal(tokens, heads, 1, rank),
        "key": latents,
        "value": latents,
        "query_rope": inputs.normal(tokens, heads, 1, rope),
        "key_rope": inputs.normal(_BLOCKS, 1, _BLOCK, rope),
        "block_table": _block_table(inputs),
        "block_size": _BLOCK,
        "actual_seq_kvlen": _CONTEXTS,
        "num_query_heads": heads,
        "num_key_value_heads": 1,
        "softmax_scale": (_HEAD + rope) ** -0.5,
        "input_layout": "BNSD_NBSD",
        "out": [inputs.zeros(heads, tokens, 1, rank), inputs.zeros(tokens)],
    }
    return Example(values, defined=1)


BUILDERS: dict[str, Builder] = {
    "atb::_npu_reshape_and_cache": partial(_write, slots="slot_indices"),
    "npu::npu_scatter_pa_kv_cache": partial(_write, slots="slot_mapping", cache_mode="Norm"),
    "npu::npu_gather_pa_kv_cache": _gather,
    "atb::_npu_flash_attention": partial(_flash, mask_size=_BLOCK),
    "atb::_npu_flash_attention_v3": partial(_flash, mask_size=_COMPRESSED),
    "atb::_npu_flash_attention_unpad": partial(_flash, mask_size=None),
    "atb::_npu_flash_attention_unpad_v2": partial(_flash, mask_size=None, kernel_type=2),
    "atb::_npu_paged_attention": _paged,
    "atb::_npu_paged_attention_splitfuse": partial(_splitfuse, compressed=False),
    "atb::_npu_paged_attention_splitfuse_v2": partial(_splitfuse, compressed=True),
    "npu::npu_fused_infer_attention_score": partial(_fused, v2=False, out=False),
    "npu::npu_fused_infer_attention_score.out": partial(_fused, v2=False, out=True),
    "npu::npu_fused_infer_attention_score_v2": partial(_fused, v2=True, out=False),
    "npu::npu_fused_infer_attention_score_v2.out": _latent,
}
