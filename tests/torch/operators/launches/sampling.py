"""Penalties, log-probabilities and the sampler."""

import torch

from tests.torch.operators.launches.maker import SLOTS, launches

VOCABULARY, WORDS = 70, 3


def penalties(m, count, suffix):
    choices = {"repetition": [1, 1.3, 0.7], "frequency": [0, 0.5], "presence": [0, -0.4]}
    return {f"{name}_{suffix}_ptr": m.among(values, count) for name, values in choices.items()}


@launches("apply_all_penalties_kernel")
def penalties_of_v1(m):
    counts = m.ints(3, VOCABULARY, high=3)
    strided = ("logits", "prompt_mask", "output_mask", "bin_counts")
    return (2,), dict(
        **penalties(m, 3, "penalties"),
        **{f"stride_{name}_seq": VOCABULARY for name in strided},
        **{f"stride_{name}_vocab": 1 for name in strided},
        logits_ptr=m.floats(3, VOCABULARY),
        prompt_mask_ptr=m.ints(3, VOCABULARY, high=2, dtype=torch.bool),
        output_mask_ptr=counts > 0,
        output_bin_counts_ptr=counts,
        num_seqs=3,
        vocab_size=VOCABULARY,
        BLOCK_SIZE=64,
    )


@launches("token_bin_counts_and_mask_kernel")
def counts_of_v1(m):
    return (6,), {
        "tokens_ptr": m.longs(3, 12, high=11),
        "tokens_batch_stride": 12,
        "tokens_seq_stride": 1,
        "batch_size": 3,
        "seq_len": 12,
        "vocab_size": 5,
        "bin_counts_ptr": m.ints(3, 5),
        "tp_rank": int(m.flag()),
        "counts_batch_stride": 5,
        "counts_vocab_stride": 1,
        "total_blocks": 6,
        "SEQ_BLOCK": 8,
    }


def rows_of_logits(m):
    counts = m.counts(1, 2, 4)
    slots = [slot for slot, own in zip(m.sample(range(SLOTS), 5), counts, strict=False) for _ in range(own)]
    return len(slots), {
        "logits_ptr": m.floats(len(slots), VOCABULARY),
        "logits_stride": VOCABULARY,
        "expanded_idx_mapping_ptr": m.tensor(slots),
        "expanded_local_pos_ptr": m.tensor([step for own in counts for step in range(own)]),
        "vocab_size": VOCABULARY,
        "BLOCK_SIZE": 128,
    }


@launches("_penalties_kernel")
def penalties_of_v2(m):
    count, common = rows_of_logits(m)
    return (count, 1), common | dict(
        **penalties(m, SLOTS, "penalty"),
        token_ids_ptr=m.ints(count, low=-1, high=3),
        prompt_bin_mask_ptr=m.ints(SLOTS, WORDS, low=-(2**31), high=2**31),
        prompt_bin_mask_stride=WORDS,
        output_bin_counts_ptr=m.ints(SLOTS, VOCABULARY, high=2),
        output_bin_counts_stride=VOCABULARY,
        total_tiles=count,
        tiles_per_worker=1,
        NUM_VOCAB_BLOCKS=1,
        VOCAB_GRID_SIZE=1,
    )


@launches("_bincount_kernel")
def counts_of_v2(m):
    return (2,), {
        "expanded_idx_mapping_ptr": m.slots(3),
        "all_token_ids_ptr": m.ints(SLOTS, 30, high=20),
        "all_token_ids_stride": 30,
        "prompt_len_ptr": m.ints(SLOTS, low=1, high=12),
        "prefill_len_ptr": m.ints(SLOTS, low=11, high=24),
        "prompt_flag_ptr": m.ints(3, 32, high=1, dtype=torch.int8),
        "prompt_flag_stride": 32,
        "output_bin_counts_ptr": m.ints(SLOTS, 20),
        "output_bin_counts_stride": 20,
        "num_requests": 3,
        "num_token_blocks": 3,
        "BLOCK_SIZE": 8,
    }


@launches("_pack_prompt_bin_mask_kernel")
def packing(m):
    return (2,), {
        "expanded_idx_mapping_ptr": m.slots(3),
        "prompt_flag_words_ptr": m.ints(3, 32 * WORDS, high=2, dtype=torch.int8).view(torch.int32),
        "prompt_flag_words_stride": 8 * WORDS,
        "prompt_bin_mask_ptr": m.ints(SLOTS, WORDS),
        "prompt_bin_mask_stride": WORDS,
        "num_requests": 3,
        "num_word_blocks": 1,
        "num_words": WORDS,
        "WORDS_PER_BLOCK": 4,
    }


@launches("_temperature_kernel", "_min_p_kernel", "_topk_log_softmax_kernel")
def by_row(m):
    count, common = rows_of_logits(m)
    return (count, 1), common | {
        "temperature_ptr": m.among([0, 0.5, 2], SLOTS),
        "in_logits_ptr": common["logits_ptr"],
        "out_logits_ptr": common["logits_ptr"],
        "min_p_ptr": m.among([0, 0.05, 0.5], SLOTS),
        "num_tokens": count,
        "topk_ids_ptr": m.longs(count, 3, high=VOCABULARY),
        "topk_ids_stride": 3,
        "topk": 3,
        "TOPK_BLOCK_SIZE": 4,
        "PADDED_TOPK": 4,
        "token_ids_ptr": m.longs(count, high=VOCABULARY),
        "batch_size": count,
        "rows_per_core": 1,
        "output_ptr": m.floats(count, 3),
    }


@launches("_ranks_kernel")
def ranks(m):
    grid, arguments = by_row(m)
    return grid, arguments | {"output_ptr": m.longs(grid[0])}


@launches("_categorical_sample_kernel", seeds=8)
def categorical(m):
    """The workspaces are right for the logits, as the second kernel needs. The first must write its own."""
    count, slots, scaled = 5, [3, -1, 0, 6, 2], m.flag()
    temperatures = [0, 1, 0.6, 1.5, 1, 1, 0.8]
    logits = m.noise(count, VOCABULARY) * 2
    logits[2:4, 32:64] = -torch.inf
    own = torch.tensor([temperatures[slot] * (slot >= 0) for slot in slots]).view(count, 1, 1)
    blocks = torch.nn.functional.pad(logits, (0, 96 - VOCABULARY), value=-torch.inf).view(count, 3, 32)
    largest, places = (blocks := blocks / own.where(own > 0, 1) if scaled else blocks).max(2)
    fine = (blocks - largest.unsqueeze(2)).exp().nan_to_num().view(count, 3, 4, 8).sum(3) * (own > 0)
    step = m.longs(*[count] * m.flag(2), high=2)
    return (2,), dict(
        sampled_ptr=m.longs(count),
        block_argmax_ptr=m.tensor(places + torch.arange(3) * 32, torch.int64),
        block_max_ptr=m.tensor(largest, torch.float32),
        block_mass_ptr=m.tensor(fine.sum(2), torch.float32),
        fine_mass_ptr=m.tensor(fine, torch.float32),
        **dict.fromkeys(("block_argmax_stride", "block_max_stride", "block_mass_stride", "num_blocks"), 3),
        fine_mass_stride_0=12,
        fine_mass_stride_1=4,
        logits_cache_ptr=m.floats(SLOTS, 2, 72) if m.flag(1) else None,
        logits_cache_stride_0=144,
        logits_cache_stride_1=72,
        logits_cache_col_ptr=step,
        draft_step_ptr=step,
        logits_ptr=m.tensor(logits, torch.float32),
        logits_stride=VOCABULARY,
        expanded_idx_mapping_ptr=m.tensor(slots),
        seeds_ptr=m.longs(SLOTS, low=-(2**63), high=2**63 - 1),
        pos_ptr=m.longs(count),
        temp_ptr=m.tensor(temperatures, torch.float32),
        num_tokens=count,
        vocab_size=VOCABULARY,
        COARSE_BLOCK_SIZE=32,
        FINE_BLOCK_SIZE=8,
        NUM_FINE_BLOCKS=4,
        PADDED_NUM_BLOCKS=4,
        APPLY_TEMPERATURE=scaled,
        IS_DRAFTING=m.flag(1),
        PER_TOKEN_COL=m.flag(2),
    )


@launches("_categorical_prepare_mass_kernel", seeds=8)
def weighing(m):
    grid, arguments = categorical(m)
    for name in ("block_argmax_ptr", "block_max_ptr", "block_mass_ptr", "fine_mass_ptr"):
        arguments[name].fill_(7)
    return grid, arguments
