"""The rotary embedding that A2, A3 and A5 run wherever Triton is installed, alone and fused with norms."""

import torch
from torch import Tensor

from ascend_runtime.engine_hooks import by_name
from ascend_runtime.operators.arguments import require_one_of
from ascend_runtime.operators.rotary import rotate_heads_
from ascend_runtime.triton_twins.indexing import Grid, load, rows, steps
from ascend_runtime.triton_twins.layers import rms_normed


@by_name("pad_n_qh pad_n_kh pad_rope_dim")
def rope(
    grid: object,
    q_ptr: Tensor,
    q_row_stride: int,
    k_ptr: Tensor,
    k_row_stride: int,
    cos_ptr: Tensor,
    cos_row_stride: int,
    sin_ptr: Tensor,
    sin_row_stride: int,
    cos_sin_ptr: Tensor,
    cos_sin_row_stride: int,
    pos_ptr: Tensor,
    num_tokens: int,
    n_qh: int,
    n_kh: int,
    hd: int,
    rope_dim: int,
    *padded_sizes: int,
    IS_NEOX_STYLE: bool,
    USE_COS_SIN: bool,
    BLOCK_SIZE: int = 0,
    BLOCK_SIZE_HEAD: int = 0,
) -> None:
    """The padded sizes and block sizes differ between releases. They only tile the work."""
    if USE_COS_SIN:
        cos_sin = cos_sin_ptr.index_select(0, pos_ptr[:num_tokens])[:, :rope_dim]
    else:
        half = rope_dim // 2
        cos = rows(cos_ptr, num_tokens, half, cos_row_stride)
        cos_sin = torch.cat((cos, rows(sin_ptr, num_tokens, half, sin_row_stride)), 1)
    query = rows(q_ptr, num_tokens, n_qh * hd, q_row_stride)
    rotate_heads_((query, rows(k_ptr, num_tokens, n_kh * hd, k_row_stride)), cos_sin, hd, IS_NEOX_STYLE)


def _norm_and_rotate(
    out: Tensor, heads: Tensor, weight: Tensor, bias: Tensor | None, eps: float, cos_sin: Tensor
) -> None:
    normed = rms_normed(heads, eps).mul_(weight).contiguous()
    if bias is not None:
        normed += bias
    rotate_heads_((normed,), cos_sin, heads.shape[-1], True)
    out.copy_(normed.flatten(1))


@by_name(
    "HALF_ROPE_DIM IS_PARTIAL_ROPE num_vectorcore batch_size_per_iter_per_vec qk_head_nums_per_iter_per_vec "
    "q_head_num kv_head_num qk_head_num_sum v_batch_size_per_iter_per_vec ROPE_DIM"
)
def split_norm_rope(
    grid: Grid,
    input_gm_ptr: Tensor,
    q_gm_ptr: Tensor,
    k_gm_ptr: Tensor,
    v_gm_ptr: Tensor,
    q_weight_ptr: Tensor,
    q_bias_ptr: Tensor | None,
    k_weight_ptr: Tensor,
    k_bias_ptr: Tensor | None,
    batch_size: int,
    q_hidden_size: int,
    kv_hidden_size: int,
    total_hidden_size: int,
    eps: float,
    bias: bool,
    head_dim: int,
    positions_gm_ptr: Tensor,
    cos_sin_cache_gm_ptr: Tensor,
) -> None:
    """Split a projection, and give its queries and keys an RMS norm by head, then the rotary embedding."""
    sizes = [q_hidden_size, kv_hidden_size, kv_hidden_size]
    query, key, value = rows(input_gm_ptr, batch_size, total_hidden_size).split(sizes, 1)
    cos_sin = load(cos_sin_cache_gm_ptr, positions_gm_ptr[:batch_size])
    for out, part, weight, shift in (
        (q_gm_ptr, query, q_weight_ptr, q_bias_ptr),
        (k_gm_ptr, key, k_weight_ptr, k_bias_ptr),
    ):
        _norm_and_rotate(
            out, part.unflatten(1, (-1, head_dim)), weight, shift if bias else None, eps, cos_sin
        )
    v_gm_ptr.copy_(value)


@by_name(
    "front_core_num num_tokens_each_front_core num_tokens_each_tail_core half_rope_dim HALF_ROPE_DIM "
    "IS_PARTIAL_ROPE num_q_heads NUM_Q_HEADS num_kv_heads NUM_KV_HEADS OUT_K_STRIDE_TOKEN OUT_V_STRIDE_TOKEN "
    "position_stride_axis position_stride_token cache_stride cache_rows "
    # These serve only the indexer, which is refused.
    "index_q_weight_ptr out_index_q_ptr out_index_k_ptr out_index_payload_ptr NUM_INDEX_Q_HEADS "
    "INDEX_HEAD_SIZE INDEX_Q_SIZE INDEX_K_SIZE INDEX_PAYLOAD_WIDTH INDEX_EPS index_projection_ptr "
    "INDEX_INPUT_ROW_SIZE SEPARATE_INDEXER_INPUT"
)
def split_norm_mrope(
    grid: Grid,
    in_qkv_ptr: Tensor,
    q_weight_ptr: Tensor,
    q_bias_ptr: Tensor | None,
    k_weight_ptr: Tensor,
    k_bias_ptr: Tensor | None,
    cos_sin_ptr: Tensor,
    out_q_ptr: Tensor,
    out_k_ptr: Tensor,
    out_v_ptr: Tensor,
    out_gate_ptr: Tensor,
    num_tokens: int,
    head_size: int,
    q_size: int,
    kv_size: int,
    eps: float,
    mrope_section_t: int,
    mrope_section_h: int,
    mrope_section_w: int,
    has_bias: bool,
    is_interleaved: bool,
    rope_dim: int,
    gate_size: int,
    input_row_size: int | None = None,
    has_indexer: bool = False,
    weight_offset: float = 0.0,
    positions_ptr: Tensor | None = None,
    gather_cache: bool = False,
) -> None:
    """As `split_norm_rope`, but a token has three positions, and a gate may follow each head of queries."""
    require_one_of("split_qkv_rmsnorm_mrope_kernel", "HAS_INDEXER", has_indexer, (False,))
    sizes = [q_size + gate_size, kv_size, kv_size]
    query, key, value = rows(in_qkv_ptr, num_tokens, sum(sizes), input_row_size).split(sizes, 1)
    query = query.unflatten(1, (q_size // head_size, -1))
    if gate_size:
        out_gate_ptr.copy_(query[..., head_size:].flatten(1))
    if gather_cache and positions_ptr is not None:
        angles = load(cos_sin_ptr, positions_ptr.expand(3, num_tokens))
    else:
        angles = rows(cos_sin_ptr, 3 * num_tokens, rope_dim).unflatten(0, (3, num_tokens))
    pair = steps(rope_dim, angles) % (rope_dim // 2)
    if is_interleaved:
        by_height = (pair % 3 == 1) & (pair <= 3 * mrope_section_h)
        by_width = (pair % 3 == 2) & (pair <= 3 * mrope_section_w)
    else:
        by_height, by_width = pair >= mrope_section_t, pair >= mrope_section_t + mrope_section_h
    cos_sin = torch.where(by_width, angles[2], torch.where(by_height, angles[1], angles[0]))
    offset = weight_offset or float(gather_cache)
    for out, heads, weight, shift in (
        (out_q_ptr, query[..., :head_size], q_weight_ptr, q_bias_ptr),
        (out_k_ptr, key.unflatten(1, (-1, head_size)), k_weight_ptr, k_bias_ptr),
    ):
        _norm_and_rotate(out, heads, weight + offset, shift if has_bias else None, eps, cos_sin)
    out_v_ptr.copy_(value)
