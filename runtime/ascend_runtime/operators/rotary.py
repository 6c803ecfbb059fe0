"""Rotary position embeddings, computed in float32."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ascend_runtime.operators.arguments import require_one_of, require_unset

_MODES = ("half", "interleave")


def _turned(x: Tensor, neox: bool) -> Tensor:
    """Each pair (a, b) becomes (-b, a). A pair is (i, i + width / 2) in neox style, else (2i, 2i + 1)."""
    if neox:
        first, second = x.chunk(2, -1)
        return torch.cat((-second, first), -1)
    return torch.stack((-x[..., 1::2], x[..., ::2]), -1).flatten(-2)


def _rotated(x: Tensor, cos: Tensor, sin: Tensor, neox: bool) -> Tensor:
    x = x.float()
    return torch.addcmul(x * cos, _turned(x, neox), sin)


def rotate_heads_(tensors: Sequence[Tensor], cos_sin: Tensor, head_size: int, neox: bool) -> None:
    """Rotate `[tokens, ...]` tensors in place. A token's row of `cos_sin` is its cosines, then its sines."""
    tokens, width = cos_sin.shape
    if tokens == 0:
        return
    angles = cos_sin.float().view(tokens, 2, 1, width // 2)
    angles = torch.cat((angles, angles), -1) if neox else torch.stack((angles, angles), -1).flatten(-2)
    cos, sin = angles.unbind(1)
    for tensor in tensors:
        heads = tensor.view(tokens, -1, head_size)
        if width < head_size:
            heads = heads[..., :width]
        heads.copy_(_rotated(heads, cos, sin, neox))


def rotary_mul(
    input: Tensor, r1: Tensor, r2: Tensor, rotary_mode: str = "half", rotate: Tensor | None = None
) -> Tensor:
    require_unset("npu_rotary_mul", rotate=rotate)
    require_one_of("npu_rotary_mul", "rotary_mode", rotary_mode, _MODES)
    return _rotated(input, r1, r2, rotary_mode == "half").to(input.dtype)


def apply_rotary_pos_emb(
    query: Tensor, key: Tensor, cos: Tensor, sin: Tensor, layout: str = "BSND", rotary_mode: str = "half"
) -> tuple[Tensor, Tensor]:
    """Rotate the queries and keys in place, although the vendor's schema does not say so."""
    # In every layout the angles have size 1 where the heads are, so broadcasting serves them all.
    require_one_of("npu_apply_rotary_pos_emb", "layout", layout, ("BSND", "BSH", "SBND", "BNSD", "TND"))
    require_one_of("npu_apply_rotary_pos_emb", "rotary_mode", rotary_mode, _MODES)
    cos, sin = cos.float(), sin.float()
    for tensor in (query, key):
        tensor.copy_(_rotated(tensor, cos, sin, rotary_mode == "half"))
    return query, key


def rotary_embedding(
    positions: Tensor, query: Tensor, key: Tensor, head_size: int, cos_sin_cache: Tensor, is_neox_style: bool
) -> None:
    rotate_heads_((query, key), cos_sin_cache.index_select(0, positions.flatten()), head_size, is_neox_style)


def mrope(
    positions: Tensor,
    query: Tensor,
    key: Tensor,
    cos_sin_cache: Tensor,
    head_size: int,
    *,
    mrope_section: Sequence[int] | None = None,
    rotary_mode: str | None = "half",
    cache_mode: str | None = "default",
) -> tuple[Tensor, Tensor]:
    require_one_of("npu_mrope", "rotary_mode", rotary_mode, (None, *_MODES))
    require_one_of("npu_mrope", "cache_mode", cache_mode, (None, "default"))
    cos_sin = cos_sin_cache[positions]
    if positions.dim() == 2:
        sections = list(mrope_section or ())
        if len(sections) != len(positions) or 2 * sum(sections) != cos_sin.shape[-1]:
            raise ValueError(
                f"mrope_section {sections} must have {len(positions)} parts that add up to "
                f"{cos_sin.shape[-1] // 2}."
            )
        parts = cos_sin.split(sections * 2, -1)
        cos_sin = torch.cat([part[index % len(sections)] for index, part in enumerate(parts)], -1)
    query, key = (x.clone(memory_format=torch.contiguous_format) for x in (query, key))
    rotate_heads_((query, key), cos_sin, head_size, rotary_mode in (None, "half"))
    return query, key
