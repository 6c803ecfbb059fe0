"""GDN's prefill, its tables, and its states."""

from itertools import accumulate

import torch

from tests.torch.operators.launches.maker import SLOTS, launches

HEADS, CHUNK = 2, 64


def sequences(m, block=CHUNK):
    """Return the tokens, the blocks that programs take, and each token's step in its chunk."""
    counts = [[70, 0, 5], [64, 17]][m.flag()]
    blocks = [[row, index] for row, count in enumerate(counts) for index in range(-(-count // block))]
    steps = torch.tensor([step % CHUNK for count in counts for step in range(count)])
    common = {
        "cu_seqlens": m.starts(counts),
        "chunk_indices": m.tensor(blocks),
        "T": sum(counts),
        "H": HEADS,
        "BT": CHUNK,
    }
    return sum(counts), len(blocks), steps, common


def triangles(m, steps):
    lower = torch.arange(CHUNK) < steps.view(1, -1, 1, 1)
    return m.tensor(m.noise(1, len(steps), HEADS, CHUNK) * lower / 4, torch.float32)


def decay(m, tokens):
    return m.tensor(-m.noise(HEADS, 1, tokens).abs().cumsum(2) / 20, torch.float32)


@launches("chunk_local_cumsum_scalar_kernel", seeds=8)
def cumulative_sums(m):
    tokens, blocks, _, common = sequences(m, 128)
    return (blocks, 1), common | {
        "s": m.floats(1, tokens, HEADS),
        "o": m.floats(1, tokens, HEADS),
        "scale": 0.5 if m.flag(1) else None,
        "BLOCK_T": 128,
        "REVERSE": m.flag(2),
        "HEAD_FIRST": False,
        "CHUNK_SIZE": CHUNK,
    }


@launches("chunk_scaled_dot_kkt_fwd_kernel")
def key_products(m):
    tokens, blocks, _, common = sequences(m)
    return (blocks, 1), common | {
        "k": m.floats(1, tokens, 1, 16),
        "beta": m.floats(HEADS, 1, tokens),
        "g_cumsum": None if m.flag(1) else decay(m, tokens),
        "A": m.floats(1, tokens, HEADS, CHUNK),
        "B": 1,
        "bh_step": HEADS,
        "task_num": blocks * HEADS,
        "num_core": blocks,
        "Hg": 1,
        "K": 16,
        "BK": 16,
    }


@launches("solve_tril_16x16_kernel", seeds=1)
def small_inverses(m):
    tokens, blocks, steps, common = sequences(m, 128)
    tensors = {"A": triangles(m, steps), "Ad": m.floats(1, tokens, HEADS, 16)}
    return (blocks, HEADS), common | dict(**tensors, LARGE_BLOCK_T=128, EXTRACT_SLICE_STRIDE_1=1)


@launches("merge_16x16_to_64x64_inverse_kernel", seeds=2)
def merged_inverses(m):
    tokens, blocks, steps, common = sequences(m)
    small = m.noise(1, tokens, HEADS, 16) * (torch.arange(16) <= steps.view(1, -1, 1, 1) % 16) / 4
    tensors = {"Ad": m.tensor(small, torch.float32), "Ai": m.floats(1, tokens, HEADS, CHUNK)}
    return (blocks, HEADS), common | dict(A=triangles(m, steps), **tensors)


@launches("recompute_w_u_fwd_kernel", seeds=2)
def solved(m):
    tokens, blocks, steps, common = sequences(m)
    return (blocks, 1), common | {
        "k": m.floats(1, tokens, 1, 16),
        "v": m.floats(1, tokens, HEADS, 24),
        "beta": m.floats(1, HEADS, tokens),
        "w": m.floats(1, tokens, HEADS, 16),
        "u": m.floats(1, tokens, HEADS, 24),
        "A": triangles(m, steps),
        "g": decay(m, tokens).view(1, HEADS, tokens),
        "Hg": 1,
        "K": 16,
        "V": 24,
        "BK": 16,
        "BV": 32,
    }


@launches("_clear_ssm_states_kernel", seeds=1)
def clear_new(m):
    has_state = m.tensor([True, False, True, False], torch.bool)
    tensors = {"states_ptr": m.floats(4, 2, 3), "has_initial_state_ptr": has_state}
    return (4, 1), dict(**tensors, inner_size=6, row_stride=6, BLOCK_SIZE=8)


@launches("_prepare_gdn_kernel")
def sort_requests(m):
    """The batch is of decodes, of decodes and prefills, of drafts, or of all three."""
    has_prefill, has_spec = m.flag(), m.flag(1)
    mixed = has_spec and has_prefill
    counts = [1, 3, 2, 6, 5] if mixed else [3, 2, 3] if has_spec else [1, 1, 7, 4] if has_prefill else [1] * 3
    layout = [[-1, 0], [0, 0], [1, 3], [-2, 1], [-3, 7]]
    rows, decodes = len(counts) + 2 * (not has_prefill), 1 if mixed else 2
    outputs = (
        "non_spec_states conv_indices spec_query non_spec_query spec_lengths non_spec_lengths accepted_out "
        "prefill_query"
    )
    return (rows + 1,), dict(
        **{name: m.ints(8) for name in outputs.split()},
        **{name: m.ints(8, high=2, dtype=torch.bool) for name in ("sequence_masks", "initial_state")},
        block_table=m.ints(len(counts), 9),
        seq_lens=m.tensor([count + m.choice([0, 3, 12]) for count in counts]),
        query=m.starts(counts),
        accepted=m.ints(len(counts)) if has_spec else None,
        layout=m.tensor(layout) if mixed else None,
        spec_states=m.ints(rows, 3),
        spec_tokens=m.ints(5 if mixed else 15),
        non_spec_tokens=m.ints(12),
        conv_output=m.floats(3, 2) if mixed else None,
        NUM_REQS=len(counts),
        NUM_ROWS=rows,
        NUM_DECODES=decodes,
        NUM_DECODE_TOKENS=decodes,
        HAS_SPEC=has_spec,
        HAS_PREFILL=has_prefill,
        SPEC_WIDTH=3,
        MIXED_SPEC=mixed,
        BLOCK_SIZE=4,
        TABLE_ROW_STRIDE=9,
        TABLE_COL_STRIDE=1,
        SEQ_LEN_STRIDE=1,
        ACCEPTED_STRIDE=1,
        PAD_BLOCK_ID=-1,
        STATE_BLOCK=4,
        CONV_NUMEL=6 * mixed,
        BLOCK=4,
        CLEAR_BLOCK=8,
    )


@launches("_cached_decode_kernel")
def pad_for_graph(m):
    count = m.randint(0, 4)
    return (1,), dict(
        state_source=m.ints(4, 5),
        query_source=m.tensor(list(accumulate([2, 3, 1, 3, 3]))),
        accepted_source=m.ints(4),
        token_source=m.ints(6),
        state_output=m.ints(6, 3),
        **{f"{name}_output": m.ints(8) for name in ("query", "accepted", "token", "lengths")},
        mask_output=m.ints(8, high=2, dtype=torch.bool),
        actual_rows=count,
        graph_rows=5,
        token_count=6,
        STATE_ROW_STRIDE=5,
        STATE_COL_STRIDE=1,
        QUERY_STRIDE=1,
        ACCEPTED_STRIDE=1,
        WIDTH=3,
        BLOCK_SLOTS=4,
        BLOCK=4,
    )


@launches("_graph_state_kernel")
def copy_for_graph(m):
    buffers = [tensor for _ in range(2) for tensor in (m.ints(4, 5)[:, 1:], m.ints(6, 3), m.ints(6, 2))]
    return (2,), {
        "pointers": m.addresses(buffers).view(2, 3),
        "actual_rows": m.number % 4,
        "graph_rows": 5,
        "WIDTH": 3,
        "SOURCE_ROW_STRIDE": 5,
        "SOURCE_COL_STRIDE": 1,
        "PAD_VALUE": -2,
        "CLEAR_WIDTH": 2 * m.flag(),
        "CLEAR_VALUE": -1,
        "BLOCK": 8,
    }


@launches("_aligned_indices_kernel")
def state_blocks(m):
    return (3, 2), {
        "table_ptrs": m.addresses([m.ints(SLOTS, 9), m.ints(SLOTS, 9)]),
        "seq_lens": m.ints(SLOTS, high=24),
        "output": m.ints(2, SLOTS, 3),
        "table_stride": 9,
        "seq_stride": 1,
        "num_reqs": 3,
        "MAX_REQS": SLOTS,
        "STATE_SLOTS": 3,
        "CACHE_BLOCK_SIZE": 4,
    }


@launches("_scatter_num_accepted_kernel", "_fill_num_accepted_kernel")
def accepted(m):
    tensors = {"num_sampled_ptr": m.ints(5, high=3), "num_accepted_ptr": m.ints(SLOTS)}
    return (5,), dict(idx_mapping_ptr=m.slots(5, padded=True), num_sampled=2, **tensors)


@launches("preprocess_mamba_align_fused_kernel")
def plan_moves(m):
    return (1,), {
        "idx_mapping_ptr": m.slots(5, padded=True),
        "state_idx_ptr": m.ints(SLOTS, low=-1, high=3),
        "num_computed_tokens_ptr": m.ints(SLOTS, high=8),
        "query_start_loc_ptr": m.starts([1, 3, 1, 5, 2]),
        "num_accepted_tokens_ptr": m.ints(SLOTS, high=4),
        "src_col_ptr": m.ints(SLOTS),
        "src_off_ptr": m.ints(SLOTS),
        "num_reqs": 5,
        "BLOCK_SIZE": 8,
        "MAMBA_BLOCK_SIZE": 4,
        "HAS_IDX_MAPPING": m.number != 1,
    }


@launches("precopy_mamba_align_fused_kernel", "postprocess_mamba_fused_kernel", seeds=8)
def moves(m):
    """Two groups have a layer each. A page holds a float16 window of 5 by 4, and then a float32 state."""
    dim_first, blocks = m.flag(), SLOTS * 6
    pages = [m.floats(blocks + 1, 48, dtype=torch.float16) for _ in range(2)]
    tables = [m.tensor(m.sample(range(1, blocks + 1), blocks)).view(SLOTS, 6) for _ in range(2)]

    def each_layer(window, state, dtype=torch.int64):
        return m.tensor([window, state] * 2, dtype)

    return (5, 4, 1), {
        "block_table_ptrs_ptr": m.addresses(tables),
        "block_table_stride_req": 6,
        "state_base_addrs_ptr": m.addresses([part for page in pages for part in (page, page[0, 24:])]),
        "state_block_strides_ptr": each_layer(96, 96),
        "state_elem_sizes_ptr": each_layer(2, 4, torch.int32),
        "state_inner_sizes_ptr": each_layer(1 if dim_first else 4, 8),
        "state_conv_widths_ptr": each_layer(5, 0, torch.int32),
        "state_group_indices_ptr": m.tensor([0, 0, 1, 1]),
        "state_dim_row_count_ptr": each_layer(4, 0, torch.int32),
        "state_dim_row_stride_ptr": each_layer(10, 0),
        "idx_mapping_ptr": m.slots(5, padded=True),
        "mamba_state_idx_ptr": m.ints(SLOTS, low=1, high=3),
        "src_col_ptr": m.ints(SLOTS, low=-1, high=3),
        "token_bias_ptr": m.ints(SLOTS, high=3),
        "num_accepted_tokens_ptr": m.ints(SLOTS, low=1, high=4),
        "num_accepted_tokens_out_ptr": m.ints(SLOTS),
        "num_computed_tokens_ptr": m.ints(SLOTS, low=8, high=14),
        "num_scheduled_tokens_ptr": None,
        "num_draft_tokens_ptr": None,
        "num_reqs": 5,
        "block_size": 4,
        "COPY_BLOCK_SIZE": 64,
        "CONV_STATE_DIM_FIRST": dim_first,
        "HAS_IDX_MAPPING": True,
        "PRECOMPUTED_NEW_COMPUTED": True,
        "ZERO_TEMPORAL_TOKEN_BIAS": m.flag(2),
        "SKIP_TEMPORAL_STATE_COPY": m.flag(2),
    }
