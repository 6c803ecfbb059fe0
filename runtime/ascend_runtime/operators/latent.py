"""What multi-head latent attention (MLA) needs besides fused attention."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ascend_runtime.operators.arguments import require_defaults, require_one_of, require_unset
from ascend_runtime.operators.kv_cache import PagedCache
from ascend_runtime.operators.norms import rms_norm
from ascend_runtime.operators.quantisation import dequantise, float_product, int8_product, quantise_rows
from ascend_runtime.operators.rotary import rotary_mul

_NZ_WIDTH = 16
_PROLOG = "npu_mla_prolog_v3"
_PROLOG_TAIL = {
    "kv_cache_quant_mode": 0,
    "query_quant_mode": 0,
    "ckvkr_repo_mode": 0,
    "quant_scale_repo_mode": 0,
    "tile_size": 128,
    "qc_qr_scale": 1.0,
    "kc_scale": 1.0,
}


def interleave_rope(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """The pairs are neighbours in `x`, and lie half a head apart in the result."""
    return rotary_mul(torch.cat((x[..., ::2], x[..., 1::2]), -1), cos, sin)


def _store(operator: str, cache: Tensor, rows: Tensor, slots: Tensor, nz: bool) -> None:
    """The cache is given as `[blocks, block, 1, width]`, even where its memory is in NZ order."""
    require_one_of(operator, "the cache's dtype", cache.dtype, (rows.dtype,))
    if nz:
        cache = cache.view(len(cache), -1, cache.shape[1], _NZ_WIDTH)
    PagedCache(cache, nz).write(rows.reshape(-1, rows.shape[-1]), slots.flatten())


def kv_rmsnorm_rope_cache(
    kv: Tensor,
    gamma: Tensor,
    cos: Tensor,
    sin: Tensor,
    index: Tensor,
    k_cache: Tensor,
    ckv_cache: Tensor,
    *,
    epsilon: float = 1e-5,
    cache_mode: str = "Norm",
    is_output_kv: bool = False,
    **tail: object,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Write both caches and return them, although the vendor's schema does not say so.

    The last two results are filled whatever `is_output_kv` says: without the flag they are undefined.
    """
    name = "npu_kv_rmsnorm_rope_cache"
    require_defaults(name, tail, {})
    require_one_of(name, "cache_mode", cache_mode, ("PA", "PA_BNSD", "PA_NZ"))
    latent = rms_norm(kv[..., : len(gamma)], gamma, epsilon)[0]
    rotated = interleave_rope(kv[..., len(gamma) :], cos, sin)
    _store(name, k_cache, rotated, index, cache_mode == "PA_NZ")
    _store(name, ckv_cache, latent, index, cache_mode == "PA_NZ")
    return k_cache, ckv_cache, rotated, latent


def _projected(x: Tensor, weight: Tensor, x_scale: Tensor | None, weight_scale: Tensor | None) -> Tensor:
    if weight.is_floating_point():
        return float_product(x.to(weight.dtype), weight)
    if x_scale is None or weight_scale is None:
        raise ValueError(f"{_PROLOG} needs the scales of an int8 weight and of its input.")
    return dequantise(int8_product(_PROLOG, x, weight), weight_scale.flatten(), x_scale.flatten(), None)


def mla_prolog(
    token_x: Tensor,
    weight_dq: Tensor,
    weight_uq_qr: Tensor,
    weight_uk: Tensor,
    weight_dkv_kr: Tensor,
    rmsnorm_gamma_cq: Tensor,
    rmsnorm_gamma_ckv: Tensor,
    rope_sin: Tensor,
    rope_cos: Tensor,
    kv_cache: Tensor,
    kr_cache: Tensor,
    *,
    cache_index: Tensor | None = None,
    dequant_scale_x: Tensor | None = None,
    dequant_scale_w_dq: Tensor | None = None,
    dequant_scale_w_uq_qr: Tensor | None = None,
    dequant_scale_w_dkv_kr: Tensor | None = None,
    smooth_scales_cq: Tensor | None = None,
    rmsnorm_epsilon_cq: float = 1e-5,
    rmsnorm_epsilon_ckv: float = 1e-5,
    cache_mode: str = "PA_BSND",
    query_norm_flag: bool = False,
    weight_quant_mode: int = 0,
    **tail: object,
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    """Everything between a layer's input and its attention: both queries, and both caches' new rows."""
    require_defaults(_PROLOG, tail, _PROLOG_TAIL)
    require_one_of(_PROLOG, "cache_mode", cache_mode, ("PA_BSND", "PA_NZ"))
    require_one_of(_PROLOG, "weight_quant_mode", weight_quant_mode, (0, 1, 2))
    require_one_of(_PROLOG, "query_norm_flag", query_norm_flag, (False,))
    if cache_index is None:
        raise ValueError(f"{_PROLOG} needs a cache_index for a paged cache.")
    x, dtype = token_x.flatten(0, -2), weight_uk.dtype
    cos, sin = rope_cos.reshape(len(x), 1, -1), rope_sin.reshape(len(x), 1, -1)
    heads, head, rank = weight_uk.shape

    kv = _projected(x, weight_dkv_kr, dequant_scale_x, dequant_scale_w_dkv_kr).unsqueeze(1)
    latent = rms_norm(kv[..., :rank], rmsnorm_gamma_ckv, rmsnorm_epsilon_ckv)[0]
    for cache, rows in ((kv_cache, latent), (kr_cache, interleave_rope(kv[..., rank:], cos, sin))):
        _store(_PROLOG, cache, rows.to(dtype), cache_index, cache_mode == "PA_NZ")

    low = _projected(x, weight_dq, dequant_scale_x, dequant_scale_w_dq)
    low, low_scale = rms_norm(low, rmsnorm_gamma_cq, rmsnorm_epsilon_cq)[0], None
    if weight_quant_mode:
        low, low_scale = quantise_rows(low if smooth_scales_cq is None else low * smooth_scales_cq)
    query = _projected(low, weight_uq_qr, low_scale, dequant_scale_w_uq_qr).view(len(x), heads, -1)
    absorbed = float_product(query[..., :head].transpose(0, 1).to(dtype), weight_uk).transpose(0, 1)
    plain, rotated = (
        part.to(dtype).contiguous().view(*token_x.shape[:-1], heads, -1)
        for part in (absorbed, interleave_rope(query[..., head:], cos, sin))
    )
    return plain, rotated, query.new_empty(0), weight_uq_qr.new_empty(0), query.new_empty(0)


def transpose_batchmatmul(
    input: Tensor,
    weight: Tensor,
    *,
    bias: Tensor | None = None,
    scale: Tensor | None = None,
    perm_x1: Sequence[int] | None = None,
    perm_x2: Sequence[int] | None = None,
    perm_y: Sequence[int] | None = None,
    batch_split_factor: int | None = 1,
) -> Tensor:
    name = "npu_transpose_batchmatmul"
    require_unset(name, bias=bias, scale=scale)
    require_one_of(name, "batch_split_factor", batch_split_factor, (None, 1))
    product = float_product(input.permute(*perm_x1 or (0, 1, 2)), weight.permute(*perm_x2 or (0, 1, 2)))
    return product.permute(*perm_y or (1, 0, 2)).to(input.dtype).contiguous()


def attention_update(
    lse: Sequence[Tensor], local_out: Sequence[Tensor], update_type: int
) -> tuple[Tensor, Tensor]:
    """Merge attention over several parts of the keys. An infinite log-sum-exp marks a part with no key.

    The second result is filled whatever `update_type` says: with 0 it is undefined.
    """
    require_one_of("npu_attention_update", "update_type", update_type, (0, 1))
    sums = torch.stack(list(lse))
    empty = sums.isinf()
    sums = sums.masked_fill(empty, -torch.inf)
    total = sums.logsumexp(0)
    parts = torch.stack(list(local_out)).float() * (sums - total).exp().unsqueeze(-1)
    return parts.masked_fill(empty.unsqueeze(-1), 0).sum(0).to(local_out[0].dtype), total
