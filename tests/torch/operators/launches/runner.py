"""The runners' inputs, block tables and drafts."""

import torch

from tests.torch.operators.launches.maker import SLOTS, TOKENS, launches


def batch(m, padded=False, counts=None):
    counts = counts or m.counts(1, 1, 3, 9)
    return len(counts), {
        "idx_mapping_ptr": m.slots(len(counts), padded),
        "query_start_loc_ptr": m.starts(counts),
        "num_computed_tokens_ptr": m.ints(SLOTS, high=20),
        "BLOCK_SIZE": 8,
    }


@launches("_compute_slot_mapping_kernel")
def slot_mapping(m):
    counts, ranks = m.counts(0, 1, 5, 9), 1 + m.flag()
    positions = [start + step for count in counts for start in [m.randrange(60)] for step in range(count)]
    # Tokens that pad the batch belong to no request, and their positions are stale.
    positions += [10**6] * m.choice([0, 3])
    return (len(counts) + 1,), {
        "num_tokens": len(positions),
        "max_num_tokens": 55,
        "query_start_loc_ptr": m.starts(counts),
        "positions_ptr": m.tensor(positions, torch.int64),
        "block_table_ptr": m.ints(6, 13),
        "block_table_stride": 13,
        "block_size": 8,
        "slot_mapping_ptr": m.ints(60),
        "KV_CACHE_BLOCK_SIZE": 8 << m.flag(1),
        "BLOCKS_PER_KV_BLOCK": 1 + m.flag(1),
        "TOTAL_CP_WORLD_SIZE": ranks,
        "TOTAL_CP_RANK": m.randrange(ranks),
        "CP_KV_CACHE_INTERLEAVE_SIZE": 2,
        "PAD_ID": -1,
        "BLOCK_SIZE": 8,
        "TILE_BLOCK_SIZE": 8,
        "BLOCK_TABLE_WINDOW_SIZE": 4,
        "IS_CIRCULAR": m.number == 2,
    }


@launches("_prepare_prefill_inputs_kernel", module="input_batch")
def prefill_inputs(m):
    count, common = batch(m)
    return (count,), common | {
        "input_ids_ptr": m.ints(TOKENS),
        "next_prefill_tokens_ptr": m.ints(3, SLOTS),
        "next_prefill_tokens_stride": SLOTS,
        "num_lookahead": 3,
        "all_token_ids_ptr": m.ints(SLOTS, 40),
        "all_token_ids_stride": 40,
        "prefill_lens_ptr": m.ints(SLOTS, high=30),
        "LOOKAHEAD_BLOCK": 4,
    }


@launches("_prepare_pos_seq_lens_kernel")
def positions(m):
    count, common = batch(m)
    return (count + 1,), common | {
        "pos_ptr": m.longs(TOKENS),
        "seq_lens_ptr": m.ints(SLOTS),
        "max_num_reqs": SLOTS,
    }


@launches("_post_update_num_computed_tokens_kernel")
def computed(m):
    count, common = batch(m)
    return (count,), common


@launches("_prepare_rope_positions_kernel")
def rope_positions(m):
    count, common = batch(m)
    return (count,), common | {
        "positions_ptr": m.longs(3, TOKENS + 1),
        "positions_stride": TOKENS + 1,
        "prefill_positions_ptr": m.ints(SLOTS * 3, 40),
        "prefill_positions_stride0": 120,
        "prefill_positions_stride1": 40,
        "prefill_delta_ptr": m.ints(SLOTS, low=-5),
        "prefill_lens_ptr": m.ints(SLOTS, high=40),
        "input_positions_ptr": m.longs(TOKENS, high=40),
        "NUM_DIMS": 3,
    }


@launches(
    "_combine_sampled_and_draft_tokens_kernel",
    "_expand_idx_mapping_kernel",
    "_get_num_sampled_and_rejected_kernel",
    "_flatten_sampled_kernel",
)
def by_logits(m):
    most, new = 3 * m.flag(), int(m.number != 3)
    logits = m.counts(*range(1, most + new + 1))
    count, common = batch(m, counts=[own + m.choice([0, 0, 4]) for own in logits])
    return (count,), common | {
        "input_ids_ptr": m.ints(TOKENS),
        "last_sampled_tokens_ptr": m.longs(SLOTS, 1),
        "seq_lens_ptr": m.ints(SLOTS, low=9, high=16),
        "prefill_len_ptr": m.ints(SLOTS, low=6, high=14),
        "draft_tokens_ptr": m.longs(SLOTS, most),
        "draft_tokens_stride": most,
        "cu_num_logits_ptr": m.starts(logits),
        "logits_indices_ptr": m.longs(sum(logits)),
        "NUM_NEW_SAMPLED_TOKENS": new,
        "expanded_idx_mapping_ptr": m.ints(sum(logits)),
        "expanded_local_pos_ptr": m.ints(sum(logits)),
        "num_sampled_ptr": m.tensor([m.randint(1, own) for own in logits]),
        "num_rejected_ptr": m.ints(count),
        "flat_sampled_ptr": m.longs(sum(logits)),
        "sampled_ptr": m.longs(count, most + 1),
        "sampled_stride": most + 1,
    }


@launches("_post_update_kernel")
def post_update(m):
    count, common = batch(m, padded=True)
    sampled = [m.randint(0, 3) for _ in range(count)]
    tokens = [[m.randrange(3) if step < own else -1 for step in range(3)] for own in sampled]
    return (count,), common | dict(
        **({"query_start_loc_ptr": None} if m.number == 3 else {}),
        last_sampled_tokens_ptr=m.longs(SLOTS, 1),
        output_bin_counts_ptr=None if m.flag() else m.ints(SLOTS, 5),
        output_bin_counts_stride=5,
        sampled_tokens_ptr=m.tensor(tokens, torch.int64),
        sampled_tokens_stride=3,
        num_sampled_ptr=m.tensor(sampled),
        num_rejected_ptr=m.ints(count, high=2),
        all_token_ids_ptr=m.ints(SLOTS, 20),
        all_token_ids_stride=20,
        total_len_ptr=m.ints(SLOTS, high=18),
        draft_tokens_ptr=m.longs(count, 2) if m.flag(1) else None,
        draft_tokens_out_ptr=m.longs(SLOTS, 2),
        num_draft_tokens=2,
    )


def tables(m, rows=SLOTS):
    return m.addresses([m.ints(rows, 13), m.ints(rows, 20)], torch.uint64), m.tensor([13, 20], torch.int64)


@launches("_apply_write_kernel")
def staged_writes(m):
    counts = m.counts(1, 4, 9)
    output, stride = tables(m) if m.flag() else (m.ints(SLOTS, 13), 13)
    return (len(counts), 1), {
        "output_ptr": output,
        "output_stride": stride,
        "write_indices_ptr": m.slots(len(counts)),
        "write_starts_ptr": m.ints(len(counts), high=4),
        "write_contents_ptr": m.ints(sum(counts)),
        "write_cu_lens_ptr": m.starts(counts)[1:],
        "write_group_ids_ptr": m.ints(len(counts), high=2) if m.flag() else None,
        "BLOCK_SIZE": 16,
        "MULTI_GROUP": m.flag(),
    }


@launches("_gather_block_tables_kernel")
def gather(m):
    count, (sources, strides) = m.randint(1, 4), tables(m)
    return (2, count + 2), {
        "batch_idx_to_req_idx": m.slots(count),
        "src_block_table_ptrs": sources,
        "dst_block_table_ptrs": tables(m)[0],
        "block_table_strides": strides,
        "num_blocks_ptr": m.ints(2, SLOTS, high=14),
        "num_blocks_stride": SLOTS,
        "num_reqs": count,
        "num_computed_tokens_ptr": m.ints(SLOTS, high=40),
        "sliding_window_reach_ptr": m.tensor([0, 9]),
        "block_sizes_ptr": m.tensor([8, 4]),
        "MASK_SLIDING_WINDOW": m.flag(),
        "BLOCK_SIZE": 8,
    }


@launches("_compute_slot_mappings_kernel")
def slot_mappings(m):
    counts, (addresses, strides), ranks = m.counts(0, 1, 5, 9), tables(m), 1 + m.flag()
    positions = [start + step for count in counts for start in [m.randrange(60)] for step in range(count)]
    return (2, len(counts) + 1), {
        "max_num_tokens": 55,
        "idx_mapping": m.slots(len(counts), padded=True),
        "query_start_loc": m.starts(counts),
        "pos": m.tensor([*positions, 10**9], torch.int64),
        "block_table_ptrs": addresses,
        "block_table_strides": strides,
        "block_sizes": m.tensor([8, 4]),
        "slot_mappings_ptr": m.ints(2, 55),
        "slot_mappings_stride": 55,
        "cp_rank": m.randrange(ranks),
        "CP_SIZE": ranks,
        "CP_INTERLEAVE": 2,
        "PAD_ID": -1,
        "TRITON_BLOCK_SIZE": 8,
        "BLOCK_TABLE_WINDOW_SIZE": 4,
        "dcp_sharded": m.tensor([True, False], torch.bool),
        "slot_mapping_enabled": m.tensor([not m.flag(1), True], torch.bool),
        "HAS_SLOT_MAPPING_ENABLED": True,
    }


@launches("_zero_kv_blocks_kernel")
def zero_blocks(m):
    shared, own = m.ints(10, 12), m.ints(5, 6)
    # The older kernels have a grid of one axis, and take every page to be of `PAGE_SIZE_EL`.
    return (6, 1, 1) if "PAGE_SIZE_EL" in m.parameters else (2, 3, 1), {
        "n_blocks": 2,
        "N_SEGS": 3,
        "PAGE_SIZE_EL": 4,
        "GRID_SIZE": 6,
        "seg_addrs_ptr": m.addresses([shared, shared[0, 8:], own], torch.uint64),
        "seg_block_strides_ptr": m.tensor([12, 12, 6], torch.int64),
        "seg_page_sizes_ptr": m.tensor([8, 2, 6], torch.int64),
        "block_ids_ptr": m.tensor([4, m.randrange(4)], torch.int64),
        "BLOCK_SIZE": 4 if "PAGE_SIZE_EL" in m.parameters else 8,
    }


@launches("_prepare_prefill_inputs_kernel", module="speculator")
def first_draft(m):
    counts = m.counts(1, 3, 9)
    count, common = batch(m, counts=counts)
    return (count,), common | {
        "last_token_indices_ptr": m.longs(SLOTS),
        "draft_current_step_ptr": m.tensor(2, torch.int64),
        "draft_input_ids_ptr": m.ints(TOKENS),
        "draft_positions_ptr": m.longs(TOKENS),
        "draft_query_start_loc_ptr": m.ints(SLOTS + 1),
        "draft_seq_lens_ptr": m.ints(SLOTS),
        "target_input_ids_ptr": m.ints(sum(counts)),
        "target_positions_ptr": m.longs(sum(counts)),
        "last_sampled_ptr": m.longs(SLOTS, 1),
        "next_prefill_tokens_ptr": m.ints(1, SLOTS),
        "num_sampled_ptr": m.ints(count, high=2),
        "num_rejected_ptr": m.tensor([m.randrange(own) for own in counts]),
        "seq_lens_ptr": m.ints(count),
        "max_num_reqs": SLOTS,
    }


def draft_state(m):
    return {
        "input_ids_ptr": m.ints(TOKENS),
        "positions_ptr": m.longs(TOKENS, low=17, high=20),
        "sample_src_positions_ptr": m.longs(SLOTS),
        "seq_lens_ptr": m.ints(SLOTS, low=18, high=21),
        "BLOCK_SIZE": 8,
        "ADVANCE_DRAFT_POSITIONS": m.flag(),
    }


@launches("_prepare_decode_inputs_kernel")
def second_draft(m):
    return (5,), draft_state(m) | {
        "draft_tokens_ptr": m.longs(4, 3)[:, 0],
        "draft_tokens_stride": 3,
        "target_seq_lens_ptr": m.ints(4, low=18, high=22),
        "num_rejected_ptr": m.ints(4, high=2),
        "query_start_loc_ptr": m.ints(SLOTS + 1),
        "max_model_len": 20,
        "max_num_reqs": SLOTS,
    }


@launches("_update_draft_inputs_kernel")
def later_draft(m):
    return (4,), draft_state(m) | {
        "output_draft_tokens_ptr": m.longs(SLOTS, 3),
        "output_draft_tokens_stride": 3,
        "next_input_hidden_states_ptr": m.floats(TOKENS, 12),
        "next_input_hidden_states_stride": 12,
        "draft_tokens_ptr": m.longs(4),
        "current_draft_step_ptr": m.tensor(1 + m.flag(1), torch.int64),
        "hidden_states_ptr": m.floats(6, 12),
        "hidden_states_stride": 12,
        "hidden_size": 12,
        "max_model_len_ptr": m.tensor(20),
        "num_speculative_steps": 3,
    }


@launches("_gather_draft_sampled_kernel")
def to_verify(m):
    return (2,), {
        "draft_sampled_ptr": m.ints(11),
        "pos_ptr": m.longs(11),
        "input_ids_ptr": m.ints(TOKENS),
        "positions_ptr": m.longs(TOKENS, high=12),
        "logits_indices_ptr": m.longs(11, high=TOKENS),
        "expanded_idx_mapping_ptr": m.ints(11, high=SLOTS),
        "expanded_local_pos_ptr": m.ints(11, high=3),
        "prefill_len_ptr": m.ints(SLOTS, high=9),
        "num_logits": 11,
        "BLOCK_SIZE": 8,
    }


@launches("prepare_inputs_padded_kernel", "expand_kernel")
def drafts_of_v1(m):
    counts = [*m.counts(0, 1, 3), 2]
    count, ends = len(counts), m.starts(counts)[1:]
    return (1,), {
        "cu_num_draft_tokens_ptr": ends,
        "valid_sampled_tokens_count_ptr": m.ints(count, high=3),
        "query_start_loc_gpu_ptr": m.starts([own + 1 for own in counts]),
        "token_indices_to_sample_ptr": m.ints(count),
        "num_rejected_tokens_gpu_ptr": m.ints(count),
        "num_reqs": count,
        "output_ptr": m.floats(sum(counts)),
        "input_ptr": m.among([0, 0.5, 2], count),
        "cu_num_tokens_ptr": ends,
        "replace_from": 0,
        "replace_to": 1,
        "vec_len": count,
        "MAX_NUM_TOKENS": 4,
        "BLOCK_SIZE": 8,
    }
