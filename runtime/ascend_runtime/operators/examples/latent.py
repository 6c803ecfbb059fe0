"""Examples for MLA's helpers, in the sizes of DeepSeek, which are the only ones that the vendor takes."""

import torch
from torch import Tensor

from ascend_runtime.operators.examples.inputs import Builder, Example, Inputs, int32

_TOKENS, _HEADS, _BLOCKS, _BLOCK = 4, 16, 3, 128
_HIDDEN, _QUERY_RANK, _RANK, _HEAD, _ROPE = 1024, 1536, 512, 128, 64


def _angles(inputs: Inputs, *shape: int) -> tuple[Tensor, Tensor]:
    angles = inputs.normal(_TOKENS, _ROPE // 2, std=2, dtype=torch.float32).repeat(1, 2).view(*shape, _ROPE)
    return angles.cos().to(inputs.dtype), angles.sin().to(inputs.dtype)


def _caches(inputs: Inputs, latent: str, rotated: str) -> dict[str, Tensor]:
    return {
        name: inputs.normal(_BLOCKS, _BLOCK, 1, width) for name, width in ((latent, _RANK), (rotated, _ROPE))
    }


def _slots(inputs: Inputs) -> Tensor:
    return inputs.shuffled(1, _BLOCKS * _BLOCK)[0, :_TOKENS]


def _rope(inputs: Inputs) -> Example:
    cos, sin = _angles(inputs, _TOKENS, 1, 1)
    return Example({"x": inputs.normal(_TOKENS, _HEADS, 1, _ROPE), "cos": cos, "sin": sin})


def _write(inputs: Inputs) -> Example:
    cos, sin = _angles(inputs, _TOKENS, 1, 1)
    rows = {"kv": inputs.normal(_TOKENS, 1, 1, _RANK + _ROPE), "gamma": inputs.normal(_RANK, std=0.5)}
    options = {"cos": cos, "sin": sin, "index": _slots(inputs), "cache_mode": "PA", "is_output_kv": True}
    caches = _caches(inputs, "ckv_cache", "k_cache")
    return Example({**rows, **options, **caches}, written=tuple(caches))


def _prolog(inputs: Inputs) -> Example:
    cos, sin = _angles(inputs, _TOKENS)
    shapes = {
        "weight_dq": (_HIDDEN, _QUERY_RANK),
        "weight_uq_qr": (_QUERY_RANK, _HEADS * (_HEAD + _ROPE)),
        "weight_dkv_kr": (_HIDDEN, _RANK + _ROPE),
    }
    caches = _caches(inputs, "kv_cache", "kr_cache")
    values = {
        "token_x": inputs.normal(_TOKENS, _HIDDEN),
        **{name: inputs.normal(*shape, std=shape[0] ** -0.5) for name, shape in shapes.items()},
        "weight_uk": inputs.normal(_HEADS, _HEAD, _RANK, std=_HEAD**-0.5),
        "rmsnorm_gamma_cq": inputs.normal(_QUERY_RANK, std=0.5),
        "rmsnorm_gamma_ckv": inputs.normal(_RANK, std=0.5),
        "rope_sin": sin,
        "rope_cos": cos,
        "cache_index": _slots(inputs),
    }
    return Example({**values, **caches}, nz=tuple(shapes), written=tuple(caches), defined=2)


def _load(inputs: Inputs) -> Example:
    lengths = [70, 5]
    values = {
        **_caches(inputs, "key_cache", "value_cache"),
        "block_table": int32([[2, 0], [1, 0]]),
        "context_lens": int32(lengths),
        "seq_starts": int32([_BLOCK, 0]),
        "key": inputs.zeros(sum(lengths), 1, _RANK),
        "value": inputs.zeros(sum(lengths), 1, _ROPE),
    }
    return Example(values, written=("key", "value"), defined=0)


def _product(inputs: Inputs) -> Example:
    weight = inputs.normal(_HEADS, _RANK, _HEAD, std=_RANK**-0.5)
    return Example({"input": inputs.normal(_HEADS, _TOKENS, _RANK), "weight": weight, "perm_y": [1, 0, 2]})


def _update(inputs: Inputs) -> Example:
    rows = _TOKENS * _HEADS
    values = {
        "lse": [inputs.normal(rows, std=2, dtype=torch.float32) for _ in range(3)],
        "local_out": [inputs.normal(rows, _HEAD, dtype=torch.float32) for _ in range(3)],
    }
    return Example({**values, "update_type": 0}, defined=1)


BUILDERS: dict[str, Builder] = {
    "npu::npu_interleave_rope": _rope,
    "npu::npu_kv_rmsnorm_rope_cache": _write,
    "npu::npu_mla_prolog_v3": _prolog,
    "atb::npu_paged_cache_load.out": _load,
    "npu::npu_transpose_batchmatmul": _product,
    "npu::npu_attention_update": _update,
}
