"""Kernels inside a model's layers."""

import torch

from tests.torch.operators.launches.maker import launches


@launches("split_qkv_rmsnorm_rope_kernel")
def split_norm_rope(m):
    # The kernel works only in bfloat16, and rounds after each step.
    def floats(*shape):
        return m.floats(*shape, dtype=torch.bfloat16)

    width, m.tolerance = 8 if m.flag() else 16, 0.05
    return (2, 1, 1), dict(
        input_gm_ptr=floats(5, 64),
        q_gm_ptr=floats(5, 32),
        k_gm_ptr=floats(5, 16),
        v_gm_ptr=floats(5, 16),
        **{f"{part}_weight_ptr": floats(16) for part in "qk"},
        **{f"{part}_bias_ptr": floats(16) if m.flag(1) else None for part in "qk"},
        batch_size=5,
        q_hidden_size=32,
        kv_hidden_size=16,
        total_hidden_size=64,
        eps=1e-2,
        BIAS=m.flag(1),
        HEAD_DIM=16,
        ROPE_DIM=width,
        HALF_ROPE_DIM=width // 2,
        IS_PARTIAL_ROPE=m.flag(),
        num_vectorcore=2,
        batch_size_per_iter_per_vec=2,
        qk_head_nums_per_iter_per_vec=6,
        q_head_num=2,
        kv_head_num=1,
        qk_head_num_sum=3,
        v_batch_size_per_iter_per_vec=4,
        positions_gm_ptr=m.longs(5, high=30),
        cos_sin_cache_gm_ptr=m.tensor(m.noise(30, width).sin(), torch.bfloat16),
    )


@launches("split_qkv_rmsnorm_mrope_kernel", seeds=8)
def split_norm_mrope(m):
    gate, gathers, width = 64 * m.flag(), m.flag(1), 16 if m.flag(2) else 32
    indexer = (
        "index_q_weight_ptr out_index_q_ptr out_index_k_ptr out_index_payload_ptr NUM_INDEX_Q_HEADS "
        "INDEX_EPS INDEX_HEAD_SIZE INDEX_Q_SIZE INDEX_K_SIZE INDEX_PAYLOAD_WIDTH HAS_INDEXER"
    )
    return (1,), dict(
        **dict.fromkeys(indexer.split(), 0),
        in_qkv_ptr=m.floats(3, 128 + gate),
        **{f"{part}_{what}_ptr": m.floats(32) for part in "qk" for what in ("weight", "bias")},
        cos_sin_ptr=m.floats(9, width),
        out_q_ptr=m.floats(3, 64),
        out_k_ptr=m.floats(3, 32),
        out_v_ptr=m.floats(3, 32),
        out_gate_ptr=m.floats(3, gate),
        num_tokens=3,
        front_core_num=1,
        num_tokens_each_front_core=3,
        num_tokens_each_tail_core=0,
        num_q_heads=2,
        num_kv_heads=1,
        head_size=32,
        q_size=64,
        kv_size=32,
        eps=1e-2,
        mrope_section_t=width // 2 - 4,
        mrope_section_h=2,
        mrope_section_w=2,
        has_bias=m.random() < 0.5,
        is_interleaved=m.number % 3 > 0,
        rope_dim=width,
        half_rope_dim=width // 2,
        IS_PARTIAL_ROPE=width < 32,
        gate_size=gate,
        INPUT_ROW_SIZE=128 + gate,
        OUT_K_STRIDE_TOKEN=32,
        OUT_V_STRIDE_TOKEN=32,
        WEIGHT_OFFSET=m.choice([0.0, 0.5]),
        positions_ptr=m.longs(3, 3, high=10),
        position_stride_axis=3,
        position_stride_token=1,
        cache_stride=width,
        cache_rows=9,
        GATHER_CACHE=gathers,
    )


@launches("_layer_norm_fwd_1pass_kernel_npu", seeds=8)
def gated_norm(m):
    has_gate = m.number != 5
    return (2, 2), {
        "X": m.floats(6, 24),
        "Y": m.floats(6, 24),
        "W": m.floats(24),
        "B": m.floats(24) if m.random() < 0.5 else None,
        "Z": m.floats(6, 30)[:, :24] if has_gate else None,
        "Mean": None if m.flag() else m.floats(12),
        "Rstd": m.floats(12),
        "stride_x_row": 24,
        "stride_y_row": 24,
        "stride_z_row": 30,
        "stride_z_token": 0,
        "M": 6,
        "N": 12,
        "eps": 1e-2,
        "BLOCK_M": 4,
        "BLOCK_N": 16,
        "IS_RMS_NORM": m.flag(),
        "NORM_BEFORE_GATE": m.flag(1),
        "ACTIVATION": int(m.flag(2)),
        "Z_HEADS": 0,
    }


@launches("l2norm_fwd_kernel2_loop", seeds=1)
def l2_norm(m):
    return (2,), {
        "X": m.floats(7, 8),
        "Y": m.floats(7, 8),
        "eps": 1e-2,
        "M": 7,
        "N": 8,
        "MBLOCK": 2,
        "NUM_CHUNKS": 2,
    }


@launches("fused_gdn_gating_kernel")
def gates(m):
    return (2, 1), {
        "g": m.floats(1, 5, 6),
        "beta_output": m.floats(1, 5, 6),
        "A_log": m.floats(6),
        "a": m.floats(5, 6),
        "b": m.floats(5, 6),
        "dt_bias": m.floats(6),
        "seq_len": 1,
        "NUM_HEADS": 6,
        "NUM_BATCHES": 5,
        "beta": 2.0,
        "threshold": 1.5,
        "OUTPUT_RAW_BETA": m.flag(),
        "BLK_HEADS": 8,
        "BLK_BATCHES": 4,
        "ROW_ITER": 1,
    }


@launches("fused_qkvzba_split_reshape_cat_kernel", seeds=1)
def split_interleaved(m):
    return (2, 1), {
        "mixed_qkv": m.floats(5, 48),
        "z": m.floats(5, 4, 8),
        "b": m.floats(5, 4),
        "a": m.floats(5, 4),
        "mixed_qkvz": m.floats(5, 80),
        "mixed_ba": m.floats(5, 8),
        "NUM_HEADS_QK": 2,
        "NUM_HEADS_V": 4,
        "HEAD_QK": 4,
        "HEAD_V": 8,
        "total_rows": 5,
        "rows_per_vec": 3,
        "QKVZ_ROW_STRIDE": 80,
        "BA_ROW_STRIDE": 8,
        "QKV_ROW_STRIDE": 48,
        "Z_ROW_STRIDE": 32,
        "BA_OUT_ROW_STRIDE": 4,
        "ROWS_PER_ITER": 2,
    }


@launches("fused_gdn_prepare_kernel", seeds=1)
def split_packed(m):
    return (2, 1), {
        "mixed_qkv_ptr": m.floats(3, 12),
        "b_ptr": m.floats(3, 2),
        "a_ptr": m.floats(3, 2),
        "core_attn_out_ptr": m.floats(3, 2, 4),
        "mixed_qkvz_ptr": m.floats(3, 20),
        "mixed_ba_ptr": m.floats(3, 4),
        "num_tokens": 3,
        "QKVZ_ROW_STRIDE": 20,
        "BA_ROW_STRIDE": 4,
        "QKV_WIDTH": 12,
        "BA_WIDTH": 2,
        "CORE_WIDTH": 8,
        "BLOCK_ROWS": 2,
        "BLOCK_COLS": 16,
        "BLOCK_CORE": 8,
        "BLOCK_HEADS": 2,
    }


@launches("muls_add_kernel", seeds=1)
def scale_and_add(m):
    tensors = {f"{name}_ptr": m.floats(3, 7) for name in ("x", "y", "output")}
    return (2,), dict(**tensors, scale=2.5, n_elements=21, n_blocks=3, BLOCK_SIZE=8)


@launches("_shared_expert_gate_add_kernel", seeds=3)
def gate_and_add(m):
    rows = {"shared": 5, "routed": 7, "output": 5}
    tensors = {f"{name}_ptr": m.floats(count, 6) for name, count in rows.items()}
    strides = dict.fromkeys(("WIDTH", "SHARED_STRIDE", "ROUTED_STRIDE"), 6)
    strides |= dict.fromkeys(("GATE_STRIDE", "SHARED_COL_STRIDE", "ROUTED_COL_STRIDE"), 1)
    sizes = {"rows": 5, "routed_rows": 7, "routed_row_offset": 4 * m.number, "BLOCK_M": 4, "BLOCK_N": 4}
    return (2, 2), dict(**tensors, gate_ptr=m.floats(5, 1), **strides, **sizes)


@launches("_swiglu_quant_kernel")
def swiglu_quant(m):
    return (2,), {
        "x_ptr": m.floats(5, 16),
        "group_list_ptr": m.tensor([2, 0, 3], torch.int64),
        "out_ptr": m.floats(5, 8, dtype=torch.int8 if m.flag() else torch.float32),
        "scale_ptr": m.floats(5),
        "TOTAL_COLS": 16,
        "HALF_COLS": 8,
        "COL_BLOCK_SIZE": 8,
        "NUM_EXPERTS": 3,
        "NUM_EXPERTS_ALGIN": 8,
        "GROUP_LIST_TYPE": 1,
        "NUM_CORES": 2,
        "DTYPE_MAX": 127,
        "SCALE": m.flag(),
    }


@launches("_fused_eh_norm_kernel")
def draft_input_norms(m):
    return (4,), {
        "pos_ptr": m.tensor([3, 0, 1, 0], torch.int64),
        "embeds_ptr": m.floats(4, 12),
        "embeds_stride": 12,
        "prev_ptr": m.floats(4, 12),
        "prev_stride": 12,
        "enorm_w_ptr": m.floats(12),
        "hnorm_w_ptr": m.floats(12),
        "eps": 1e-2,
        "out_ptr": m.floats(4, 24),
        "out_stride": 24,
        "H": 12,
        "BLOCK": 16,
        "EMBEDS_COL_STRIDE": 1,
        "PREV_COL_STRIDE": 1,
        "HAS_POSITIONS": m.flag(),
        "hidden_eps": 0.1,
    }
