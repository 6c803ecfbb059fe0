"""Small kernels inside a model's layers: norms, gates and splits. They compute in float32."""

import torch
from torch import Tensor
from torch.nn import functional

from ascend_runtime.engine_hooks import by_name
from ascend_runtime.operators.arguments import require_one_of
from ascend_runtime.triton_twins.indexing import Grid, flat, rows

_SWISH, _SIGMOID = 0, 1


def rms_normed(x: Tensor, eps: float) -> Tensor:
    x = x.float()
    return x * (x * x).mean(-1, keepdim=True).add_(eps).rsqrt_()


@by_name("BLOCK_M BLOCK_N HAS_BIAS HAS_Z stride_x_row stride_y_row stride_z_row stride_z_token Z_HEADS")
def gated_norm(
    grid: Grid,
    x: Tensor,
    y: Tensor,
    w: Tensor,
    b: Tensor | None,
    z: Tensor | None,
    mean: Tensor,
    rstd: Tensor,
    m: int,
    n: int,
    eps: float,
    norm_before_gate: bool,
    is_rms_norm: bool,
    activation: int = _SWISH,
) -> None:
    """Norm each group of `n` columns in `m` rows, and multiply by an activation of `z`, before or after."""
    require_one_of("_layer_norm_fwd_1pass_kernel_npu", "ACTIVATION", activation, (_SWISH, _SIGMOID))
    shape, gate = (m, grid[1], n), None
    values = x.float().reshape(shape)
    if z is not None:
        gate = (functional.silu if activation == _SWISH else torch.sigmoid)(z.float()).reshape(shape)
    if gate is not None and not norm_before_gate:
        values = values * gate
    if not is_rms_norm:
        centre = values.mean(-1, keepdim=True)
        values = values - centre
        mean.copy_(centre[..., 0].t().flatten())
    scale = (values * values).mean(-1, keepdim=True).add_(eps).rsqrt_()
    rstd.copy_(scale[..., 0].t().flatten())
    values = (values * scale).mul_(w.view(-1, n))
    if b is not None:
        values += b.view(-1, n)
    if gate is not None and norm_before_gate:
        values *= gate
    y.copy_(values.flatten(1))


@by_name("MBLOCK NUM_CHUNKS")
def l2_norm(grid: Grid, x: Tensor, y: Tensor, eps: float, m: int, n: int) -> None:
    values = rows(x, m, n).float()
    rows(y, m, n).copy_(values * (values * values).sum(1, keepdim=True).add_(eps).rsqrt_())


@by_name("BLK_HEADS BLK_BATCHES ROW_ITER")
def gdn_gates(
    grid: Grid,
    g: Tensor,
    beta_output: Tensor,
    a_log: Tensor,
    a: Tensor,
    b: Tensor,
    dt_bias: Tensor,
    seq_len: int,
    num_heads: int,
    num_batches: int,
    beta: float,
    threshold: float,
    output_raw_beta: bool = False,
) -> None:
    """Give each head its logarithm of decay, `g`, and the strength of its update."""
    g, beta_output, a, b = (rows(x, num_batches * seq_len, num_heads) for x in (g, beta_output, a, b))
    g.copy_(functional.softplus(a.float() + dt_bias, beta, threshold) * -a_log.float().exp())
    beta_output.copy_(b if output_raw_beta else b.float().sigmoid())


@by_name("rows_per_vec ROWS_PER_ITER QKV_ROW_STRIDE Z_ROW_STRIDE BA_OUT_ROW_STRIDE")
def split_interleaved(
    grid: Grid,
    mixed_qkv: Tensor,
    z: Tensor,
    b: Tensor,
    a: Tensor,
    mixed_qkvz: Tensor,
    mixed_ba: Tensor,
    num_heads_qk: int,
    num_heads_v: int,
    head_qk: int,
    head_v: int,
    total_rows: int,
    qkvz_row_stride: int,
    ba_row_stride: int,
) -> None:
    """Split GDN's projections where each key head has its own queries, keys, values and gates in a row."""
    share = num_heads_v // num_heads_qk
    heads = rows(mixed_qkvz, total_rows, qkvz_row_stride).unflatten(1, (num_heads_qk, -1))
    *qkv, gate = heads.split([head_qk, head_qk, share * head_v, share * head_v], 2)
    rows(mixed_qkv, total_rows, mixed_qkv.shape[-1]).copy_(torch.cat([part.flatten(1) for part in qkv], 1))
    pairs = rows(mixed_ba, total_rows, ba_row_stride).unflatten(1, (num_heads_qk, 2, share))
    for out, part in ((z, gate), (b, pairs[:, :, 0]), (a, pairs[:, :, 1])):
        flat(out).view(part.shape).copy_(part)


@by_name("QKVZ_ROW_STRIDE BA_ROW_STRIDE CORE_WIDTH BLOCK_ROWS BLOCK_COLS BLOCK_CORE BLOCK_HEADS num_tokens")
def split_packed(
    grid: Grid,
    mixed_qkv_ptr: Tensor,
    b_ptr: Tensor,
    a_ptr: Tensor,
    core_attn_out_ptr: Tensor,
    mixed_qkvz_ptr: Tensor,
    mixed_ba_ptr: Tensor,
    qkv_width: int,
    ba_width: int,
) -> None:
    """Split GDN's projections where their parts lie end to end, and clear the layer's output."""
    mixed_qkv_ptr.copy_(mixed_qkvz_ptr[:, :qkv_width])
    b_ptr.copy_(mixed_ba_ptr[:, :ba_width])
    a_ptr.copy_(mixed_ba_ptr[:, ba_width:])
    core_attn_out_ptr.zero_()


@by_name("n_blocks BLOCK_SIZE")
def scale_and_add(
    grid: Grid, x_ptr: Tensor, y_ptr: Tensor, output_ptr: Tensor, scale: float, n_elements: int
) -> None:
    flat(output_ptr, n_elements).copy_(flat(x_ptr, n_elements).float() * scale + flat(y_ptr, n_elements))


@by_name(
    "rows WIDTH SHARED_STRIDE GATE_STRIDE ROUTED_STRIDE SHARED_COL_STRIDE ROUTED_COL_STRIDE BLOCK_M BLOCK_N"
)
def gate_and_add(
    grid: Grid,
    shared_ptr: Tensor,
    gate_ptr: Tensor,
    routed_ptr: Tensor,
    output_ptr: Tensor,
    routed_rows: int,
    routed_row_offset: int,
) -> None:
    """The shared rows may be a shard of the routed ones, and may reach beyond their end."""
    gates = gate_ptr.reshape(-1, 1).float().sigmoid().to(gate_ptr.dtype)
    output_ptr.copy_(shared_ptr * gates)
    routed = routed_ptr[routed_row_offset:routed_rows][: len(output_ptr)]
    output_ptr[: len(routed)].add_(routed)


@by_name(
    "group_list_ptr NUM_EXPERTS NUM_EXPERTS_ALGIN GROUP_LIST_TYPE NUM_CORES COL_BLOCK_SIZE "
    "TOTAL_COLS HALF_COLS"
)
def swiglu_quant(
    grid: Grid, x_ptr: Tensor, out_ptr: Tensor, scale_ptr: Tensor, dtype_max: int, scale: bool
) -> None:
    """The kernel leaves undefined the rows that belong to no expert, so this computes them too."""
    gate, up = x_ptr.float().chunk(2, 1)
    values = functional.silu(gate) * up
    if scale:
        scale_ptr.copy_(values.abs().amax(1) / dtype_max)
        values = (values / scale_ptr.unsqueeze(1).clamp(min=torch.finfo(torch.float32).tiny)).round_()
    out_ptr.copy_(values)


@by_name("embeds_stride prev_stride out_stride BLOCK EMBEDS_COL_STRIDE PREV_COL_STRIDE")
def draft_input_norms(
    grid: Grid,
    pos_ptr: Tensor,
    embeds_ptr: Tensor,
    prev_ptr: Tensor,
    enorm_w_ptr: Tensor,
    hnorm_w_ptr: Tensor,
    eps: float,
    out_ptr: Tensor,
    h: int,
    has_positions: bool = True,
    hidden_eps: float | None = None,
) -> None:
    """Put an MTP layer's normed embedding, which is 0 at position 0, beside the normed hidden state."""
    if has_positions:
        embeds_ptr = embeds_ptr.masked_fill(pos_ptr[: grid[0], None] == 0, 0)
    out_ptr[:, :h] = rms_normed(embeds_ptr, eps) * enorm_w_ptr
    out_ptr[:, h:] = rms_normed(prev_ptr, eps if hidden_eps is None else hidden_eps) * hnorm_w_ptr
