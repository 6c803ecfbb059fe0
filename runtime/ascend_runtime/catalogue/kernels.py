"""The engine's Triton kernels and samplers that have a `torch` tier."""

from ascend_runtime.catalogue.entry import NOT_310P, Operator, Place

_NO_HOST = ("vendor", "torch")

# These follow tables of device addresses, which mean nothing on the host.
_FOLLOW_ADDRESSES = frozenset(
    {
        "_apply_write_kernel",
        "_gather_block_tables_kernel",
        "_compute_slot_mappings_kernel",
        "_zero_kv_blocks_kernel",
        "_graph_state_kernel",
        "_aligned_indices_kernel",
        "precopy_mamba_align_fused_kernel",
        "postprocess_mamba_fused_kernel",
    }
)

_TRITON = {
    Place.MODEL: {
        "_triton_rope": "rotary embedding",
        "split_qkv_rmsnorm_rope_kernel": "split, QK norm and rotary embedding",
        "split_qkv_rmsnorm_mrope_kernel": "split, QK norm and multimodal rotary embedding",
        "muls_add_kernel": "scale and add",
        "_shared_expert_gate_add_kernel": "gating the shared expert, and adding the others",
        "_swiglu_quant_kernel": "the experts' SwiGLU, quantised",
        "_fused_eh_norm_kernel": "norms of an MTP layer's input",
        "fused_qkvzba_split_reshape_cat_kernel": "GDN split of interleaved projections",
        "fused_gdn_prepare_kernel": "GDN split of packed projections",
        "_layer_norm_fwd_1pass_kernel_npu": "GDN gated norm",
    },
    # The full graphs of a draft model also hold the preparation of its steps, and its sampler.
    Place.ATTENTION: {
        "fused_gdn_gating_kernel": "GDN gates",
        "l2norm_fwd_kernel2_loop": "GDN norm of queries and keys",
        "_gather_block_tables_kernel": "the batch's block tables",
        "_compute_slot_mappings_kernel": "each token's cache slot in each group",
        "_update_draft_inputs_kernel": "inputs of later drafts",
        "_categorical_prepare_mass_kernel": "weights for sampling",
        "_categorical_sample_kernel": "sampling",
    },
    Place.PREFILL: {
        "chunk_local_cumsum_scalar_kernel": "GDN decay within chunks",
        "chunk_scaled_dot_kkt_fwd_kernel": "GDN products of keys",
        "solve_tril_16x16_kernel": "GDN inverses of small blocks",
        "merge_16x16_to_64x64_inverse_kernel": "GDN inverses of chunks",
        "recompute_w_u_fwd_kernel": "GDN solved keys and values",
        "_clear_ssm_states_kernel": "clearing new GDN states",
    },
    Place.OUTSIDE: {
        "_compute_slot_mapping_kernel": "each token's cache slot",
        "_apply_write_kernel": "staged writes to the runner's state",
        "_zero_kv_blocks_kernel": "clearing new cache blocks",
        "_prepare_prefill_inputs_kernel": "prompt tokens, and inputs of the first draft",
        "_prepare_pos_seq_lens_kernel": "positions and lengths",
        "_prepare_rope_positions_kernel": "multimodal positions",
        "_combine_sampled_and_draft_tokens_kernel": "sampled and draft tokens as inputs",
        "_expand_idx_mapping_kernel": "each logit's request",
        "_get_num_sampled_and_rejected_kernel": "counts of sampled and rejected tokens",
        "_post_update_kernel": "noting sampled tokens",
        "_post_update_num_computed_tokens_kernel": "noting computed tokens",
        "apply_all_penalties_kernel": "penalties (V1)",
        "token_bin_counts_and_mask_kernel": "token counts for penalties (V1)",
        "_penalties_kernel": "penalties (V2)",
        "_bincount_kernel": "token counts for penalties (V2)",
        "_pack_prompt_bin_mask_kernel": "a prompt's tokens as bits",
        "_temperature_kernel": "temperature",
        "_min_p_kernel": "min-p",
        "_topk_log_softmax_kernel": "log-probabilities",
        "_ranks_kernel": "ranks of sampled tokens",
        "_prepare_decode_inputs_kernel": "inputs of the second draft",
        "_gather_draft_sampled_kernel": "drafts to verify",
        "_flatten_sampled_kernel": "accepted tokens, end to end",
        "prepare_inputs_padded_kernel": "where drafting goes on (V1)",
        "expand_kernel": "sampling settings for each draft (V1)",
        "_prepare_gdn_kernel": "GDN tables of a step",
        "_cached_decode_kernel": "GDN tables for a graph with drafts",
        "_graph_state_kernel": "GDN state blocks for a graph",
        "_aligned_indices_kernel": "GDN state blocks under prefix caching",
        "_scatter_num_accepted_kernel": "accepted counts for GDN",
        "_fill_num_accepted_kernel": "one accepted count for GDN",
        "preprocess_mamba_align_fused_kernel": "planning moves of GDN states",
        "precopy_mamba_align_fused_kernel": "moving GDN states before a step",
        "postprocess_mamba_fused_kernel": "moving GDN states after a step",
    },
}

KERNELS = (
    *(
        Operator(f"triton::{name}", summary, NOT_310P, place, tiers=_NO_HOST)
        if name in _FOLLOW_ADDRESSES
        else Operator(f"triton::{name}", summary, NOT_310P, place)
        for place, kernels in _TRITON.items()
        for name, summary in kernels.items()
    ),
    Operator("triton::_build_chunk_counts_kernel", "GDN chunks in each sequence", place=Place.OUTSIDE),
    Operator("triton::_build_chunk_offsets_kernel", "GDN chunk offsets", place=Place.OUTSIDE),
    Operator("triton::_build_final_chunk_indices_kernel", "GDN final chunks", place=Place.OUTSIDE),
    Operator(
        "sampler::random_sample", "sampling, from one number a request", place=Place.OUTSIDE, tiers=_NO_HOST
    ),
    Operator("sampler::rejection_sample", "accepting draft tokens", place=Place.OUTSIDE, tiers=_NO_HOST),
    Operator(
        "sampler::draft_penalties", "penalties for draft tokens (V1)", place=Place.OUTSIDE, tiers=_NO_HOST
    ),
)

# Kernels with no twin, which the engine launches only from a sampler that has a `torch` tier.
COVERED_BY = {
    f"triton::{name}": "sampler::rejection_sample"
    for name in (
        "rejection_greedy_sample_triton",
        "rejection_greedy_sample_spec_len_1_triton",
        "rejection_random_sample_kernel",
        "sample_recovered_tokens_kernel",
        "_compute_local_logits_stats_kernel",
        "_probabilistic_rejection_kernel",
        "_resample_kernel",
        "_categorical_finalize_kernel",
    )
}
