"""Plain-PyTorch twins of the engine's Triton kernels. They need no Triton, and graphs can hold them.

A twin takes the grid, then the kernel's own arguments under the kernel's own names. None reads the device,
except once for each table that never changes: see `pointers`.
"""

from typing import Any

from ascend_runtime.engine_hooks import Function, Misfit, Replacement, Site, jit_function
from ascend_runtime.triton_twins import (
    block_tables,
    categorical,
    drafts,
    gdn_chunks,
    gdn_metadata,
    gdn_prefill,
    gdn_states,
    inputs,
    layers,
    logits,
    rope,
    slot_mapping,
)

_OPS, _V2, _ASCEND_V2 = "vllm_ascend.ops.triton", "vllm.v1.worker.gpu", "vllm_ascend.worker.v2"
_MAMBA = "vllm.v1.worker.mamba_utils"

# By the module that defines them. Kernels of one name share a switch, even where they do different things.
_KERNELS: dict[str, dict[str, Function]] = {
    "vllm.v1.worker.block_table": {"_compute_slot_mapping_kernel": slot_mapping.compute_slot_mapping},
    f"{_OPS}.compute_slot_mapping": {"_compute_slot_mapping_kernel": slot_mapping.compute_slot_mapping},
    f"{_V2}.input_batch": {
        "_prepare_prefill_inputs_kernel": inputs.prefill_inputs,
        "_prepare_pos_seq_lens_kernel": inputs.positions_and_lengths,
        "_combine_sampled_and_draft_tokens_kernel": inputs.sampled_and_draft_tokens,
        "_expand_idx_mapping_kernel": inputs.expand_slots,
        "_get_num_sampled_and_rejected_kernel": inputs.sampled_and_rejected,
        "_post_update_kernel": inputs.post_update,
        "_post_update_num_computed_tokens_kernel": inputs.count_computed,
    },
    f"{_V2}.mm.rope": {"_prepare_rope_positions_kernel": inputs.rope_positions},
    f"{_V2}.buffer_utils": {"_apply_write_kernel": block_tables.staged_writes},
    f"{_V2}.block_table": {"_gather_block_tables_kernel": block_tables.gather},
    f"{_OPS}.block_table.compute_slot_mappings": {
        "_compute_slot_mappings_kernel": block_tables.slot_mappings
    },
    "vllm.v1.worker.utils": {"_zero_kv_blocks_kernel": block_tables.zero_blocks},
    "vllm_ascend.worker.utils": {"_zero_kv_blocks_kernel": block_tables.zero_blocks},
    f"{_OPS}.sample.categorical_sample": {
        "_categorical_prepare_mass_kernel": categorical.weigh,
        "_categorical_sample_kernel": categorical.draw,
    },
    f"{_OPS}.penalty": {"apply_all_penalties_kernel": logits.penalties_by_row},
    f"{_OPS}.bincount": {"token_bin_counts_and_mask_kernel": logits.count_by_row},
    f"{_ASCEND_V2}.sample.penalties": {
        "_penalties_kernel": logits.penalties_by_slot,
        "_bincount_kernel": logits.count_by_slot,
        "_pack_prompt_bin_mask_kernel": logits.pack_flags,
    },
    f"{_ASCEND_V2}.sample.gumbel": {"_temperature_kernel": logits.temperature},
    f"{_ASCEND_V2}.sample.min_p": {"_min_p_kernel": logits.min_p},
    f"{_ASCEND_V2}.sample.logprob": {
        "_topk_log_softmax_kernel": logits.chosen_logprobs,
        "_ranks_kernel": logits.ranks,
    },
    f"{_V2}.spec_decode.autoregressive.speculator": {"_prepare_prefill_inputs_kernel": drafts.first_inputs},
    f"{_V2}.spec_decode.target_dependent_ar.speculator": {
        "_prepare_prefill_inputs_kernel": drafts.first_inputs,
        "_prepare_decode_inputs_kernel": drafts.second_inputs,
        "_update_draft_inputs_kernel": drafts.later_inputs,
    },
    f"{_V2}.spec_decode.rejection_sampler": {
        "_gather_draft_sampled_kernel": drafts.tokens_to_verify,
        "_flatten_sampled_kernel": drafts.flatten_sampled,
    },
    f"{_OPS}.spec_decode.utils": {"prepare_inputs_padded_kernel": drafts.padded_inputs},
    f"{_OPS}.reject_sample": {"expand_kernel": drafts.expand_to_drafts},
    f"{_OPS}.rope": {"_triton_rope": rope.rope},
    f"{_OPS}.linearnorm.split_qkv_rmsnorm_rope": {"split_qkv_rmsnorm_rope_kernel": rope.split_norm_rope},
    f"{_OPS}.linearnorm.split_qkv_rmsnorm_mrope": {"split_qkv_rmsnorm_mrope_kernel": rope.split_norm_mrope},
    f"{_OPS}.linearnorm.fused_eh_norm": {"_fused_eh_norm_kernel": layers.draft_input_norms},
    f"{_OPS}.muls_add": {"muls_add_kernel": layers.scale_and_add},
    f"{_OPS}.qwen4_exp.moe_gate_add": {"_shared_expert_gate_add_kernel": layers.gate_and_add},
    f"{_OPS}.activation.swiglu_quant": {"_swiglu_quant_kernel": layers.swiglu_quant},
    f"{_OPS}.layernorm_gated": {"_layer_norm_fwd_1pass_kernel_npu": layers.gated_norm},
    f"{_OPS}.fused_gdn_gating": {"fused_gdn_gating_kernel": layers.gdn_gates},
    f"{_OPS}.fla.l2norm": {"l2norm_fwd_kernel2_loop": layers.l2_norm},
    f"{_OPS}.fla.fused_qkvzba_split_reshape": {
        "fused_qkvzba_split_reshape_cat_kernel": layers.split_interleaved
    },
    f"{_OPS}.fla.fused_gdn_prepare": {"fused_gdn_prepare_kernel": layers.split_packed},
    f"{_OPS}.fla.cumsum": {"chunk_local_cumsum_scalar_kernel": gdn_prefill.cumulative_sums},
    f"{_OPS}.fla.chunk_scaled_dot_kkt": {"chunk_scaled_dot_kkt_fwd_kernel": gdn_prefill.key_products},
    f"{_OPS}.fla.solve_tril": {
        "solve_tril_16x16_kernel": gdn_prefill.invert_blocks,
        "merge_16x16_to_64x64_inverse_kernel": gdn_prefill.merge_inverses,
    },
    f"{_OPS}.fla.wy_fast": {"recompute_w_u_fwd_kernel": gdn_prefill.solved_keys_and_values},
    f"{_OPS}.fla.utils": {"_clear_ssm_states_kernel": gdn_states.clear_new},
    f"{_OPS}.gdn_chunk_meta": {
        "_build_chunk_counts_kernel": gdn_chunks.chunk_counts,
        "_build_chunk_offsets_kernel": gdn_chunks.chunk_offsets,
        "_build_final_chunk_indices_kernel": gdn_chunks.final_chunk_indices,
    },
    f"{_OPS}.mamba.gdn_prepare": {"_prepare_gdn_kernel": gdn_metadata.sort_requests},
    f"{_OPS}.mamba.cached_decode": {"_cached_decode_kernel": gdn_metadata.pad_for_graph},
    f"{_OPS}.mamba.graph_state": {"_graph_state_kernel": gdn_metadata.copy_for_graph},
    f"{_OPS}.mamba.aligned_indices": {"_aligned_indices_kernel": gdn_metadata.state_blocks},
    f"{_V2}.model_states.mamba_hybrid": {
        "_scatter_num_accepted_kernel": gdn_metadata.note_accepted,
        "_fill_num_accepted_kernel": gdn_metadata.note_accepted,
    },
    _MAMBA: {"preprocess_mamba_align_fused_kernel": gdn_states.plan_moves},
    f"{_OPS}.mamba.precopy": {"precopy_mamba_align_fused_kernel": gdn_states.move_before_step},
    f"{_OPS}.mamba.postprocess": {"postprocess_mamba_fused_kernel": gdn_states.move_after_step},
}

_BLOCK_TABLES = (f"{_V2}.block_table", "BlockTables.init_block_table_layout_tensors")
_STATES = (_MAMBA, "MambaSpecDecodeGPUContext.initialize_from_forward_context")
_TABLE_MAKERS: dict[str, tuple[Site, ...]] = {
    "_apply_write_kernel": (_BLOCK_TABLES,),
    "_gather_block_tables_kernel": (_BLOCK_TABLES, (f"{_V2}.pcp_manager", "PCPManager.__init__")),
    "_compute_slot_mappings_kernel": (_BLOCK_TABLES,),
    "_zero_kv_blocks_kernel": (
        ("vllm.v1.worker.utils", "KVBlockZeroer.__init__"),
        ("vllm_ascend.worker.utils", "AscendKVBlockZeroer.init_meta"),
    ),
    "_graph_state_kernel": ((f"{_OPS}.mamba.graph_state", "GDNGraphStateUpdater.apply"),),
    "_aligned_indices_kernel": (_STATES,),
    "precopy_mamba_align_fused_kernel": (_STATES,),
    "postprocess_mamba_fused_kernel": (_STATES,),
}


def _replacement(kernel: str) -> Replacement:
    twins = {module: kernels[kernel] for module, kernels in _KERNELS.items() if kernel in kernels}
    sites = tuple((module, kernel) for module in twins)
    return Replacement(twins[sites[0][0]], sites, True, twins, _TABLE_MAKERS.get(kernel, ()))


TWINS: dict[str, Replacement] = {
    f"triton::{kernel}": _replacement(kernel) for kernels in _KERNELS.values() for kernel in kernels
}


def twin_of(kernel: Any) -> Function | None:
    """Return the twin that fits a Triton kernel, or None. It takes the grid, then a launch's arguments."""
    function = jit_function(kernel).fn
    twin = TWINS.get(f"triton::{function.__name__}")
    try:
        return (
            twin.fitted(function.__module__, kernel) if twin and function.__module__ in twin.modules else None
        )
    except Misfit:
        return None
