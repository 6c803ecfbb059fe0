# The vendor's and Triton's kernels that the engine runs while serving, by the part that runs them.
# `derivation.py` gives a launch its tags, and says how a condition reads. The rows come from the source of the
# releases below, and tests/cases/ops/traces.yaml holds them against traces on the virtual NPU.
sources: {v1: 0.23.0, v2: 0.35.0rc1}
schemes: [W8A8, W8A8_DYNAMIC, W8A8_MIX, W8A8S, W8A8SC, W8A16, W4A8_DYNAMIC, W4A16]

# Each list gives its name as a tag to the models whose config has one of these types.
model_types:
  known: [llama, mistral, qwen2, qwen2_moe, qwen3, qwen3_moe, qwen3_next, qwen3_5_text, qwen3_5_moe_text,
    glm4_moe, glm4_moe_lite, glm_moe_dsa, deepseek_v2, deepseek_v3, deepseek_v32, kimi_k2]
  qk_norm: [qwen3, qwen3_moe, glm4_moe]
  gemma_norm: [qwen3_next, qwen3_5_text, qwen3_5_moe_text]
  mrope: [qwen3_5_text, qwen3_5_moe_text]
  # The vLLM that has only the V2 runner serves these with the layers of transformers.
  plain_layers: [llama, qwen2, qwen2_moe]

parts:
  norms:
    no-gemma_norm|310p|a5: npu::npu_rms_norm
    a2|a3 gemma_norm: _C_ascend::npu_gemma_rms_norm
    a2|a3 v1|no-plain_layers v1|no-gemma_norm: _C_ascend::npu_add_rms_norm_bias
    a2|a3 v2 gemma_norm: npu::npu_add_rms_norm
    310p|a5 v1|no-plain_layers no-gemma_norm|a5: npu::npu_add_rms_norm
    fuse_norm_quant W8A8|W8A8_MIX: npu::npu_add_rms_norm_quant
    fuse_norm_quant W8A8_DYNAMIC: npu::npu_add_rms_norm_dynamic_quant
  activation:
    no-moe|no-W8A8_DYNAMIC|310p|mla: npu::npu_swiglu
  int8 layers:
    W8A8|W8A8_MIX|W8A8S|W8A8SC: npu::npu_quantize
    W8A8_DYNAMIC|W8A8_MIX|W4A8_DYNAMIC: npu::npu_dynamic_quant
    W8A8|W8A8_MIX|W8A8S|W8A8_DYNAMIC: npu::npu_quant_matmul
    W8A8SC: npu::npu_matmul_compress_dequant
    W8A16|W4A8_DYNAMIC W8A16|no-moe: npu::npu_weight_quant_batchmatmul
  rotary embedding:
    310p v1|no-plain_layers head_128|gdn head_128|head_256: npu::npu_apply_rotary_pos_emb
    310p v1|no-plain_layers no-head_128 no-gdn|no-head_256: atb::_npu_rotary_embedding
    no-310p no-mla no-mrope v1|no-plain_layers v2|no-fuse_qknorm_rope|no-qk_norm: triton::_triton_rope
    v1 fuse_qknorm_rope qk_norm: triton::split_qkv_rmsnorm_rope_kernel
    no-310p mrope: triton::split_qkv_rmsnorm_mrope_kernel
  attention:
    310p: >-
      atb::_npu_reshape_and_cache atb::_npu_flash_attention_v3 atb::_npu_paged_attention
      atb::_npu_paged_attention_splitfuse_v2
    a2|a3 v1 no-mla: atb::_npu_reshape_and_cache
    no-310p a5|v2 no-mla: npu::npu_scatter_pa_kv_cache
    no-310p no-sparse: npu::npu_fused_infer_attention_score
  latent attention:
    mla: npu::npu_interleave_rope npu::npu_kv_rmsnorm_rope_cache npu::npu_transpose_batchmatmul
    mla no-sparse: npu::npu_fused_infer_attention_score_v2 npu::npu_attention_update
    mla no-sparse v1 a2|a3: atb::npu_paged_cache_load
    mla no-sparse v2|a5: npu::npu_gather_pa_kv_cache
    mla v2 bfloat16: npu::npu_mla_prolog_v3
  sparse attention:
    sparse: _C_ascend::npu_sparse_flash_attention npu::npu_scatter_nd_update_
    sparse v1: _C_ascend::npu_lightning_indexer _C_ascend::batch_matmul_transpose triton::_triton_rope_siso
    sparse v2: npu::npu_lightning_indexer
  GDN:
    gdn 310p: _C_ascend::npu_causal_conv1d_310 _C_ascend::npu_recurrent_gated_delta_rule_310
    gdn v1: _C_ascend::chunk_gated_delta_rule_fwd_h _C_ascend::chunk_fwd_o
    gdn v1 no-310p: _C_ascend::npu_causal_conv1d_custom _C_ascend::npu_recurrent_gated_delta_rule
    gdn v1 a2|a3: _C_ascend::npu_fused_gdn_gating
    gdn v2 310p: _C_ascend::chunk_gated_delta_rule_compute_wy
    gdn v2 310p|no-bfloat16: _C_ascend::chunk_gated_delta_rule_fwd_h_vllm _C_ascend::chunk_fwd_o_vllm
    gdn v2 no-310p: >-
      fla_npu::causal_conv1d_fn fla_npu::causal_conv1d_update fla_npu::recurrent_gated_delta_rule
      triton::fused_gdn_gating_kernel
    gdn v2 no-310p bfloat16: fla_npu::chunk_gated_delta_rule_fwd
    gdn no-310p: triton::_layer_norm_fwd_1pass_kernel_npu
    gdn no-310p v1: triton::_clear_ssm_states_kernel
    gdn no-310p v2: >-
      triton::_gather_ssm_states_kernel triton::_scatter_ssm_states_kernel triton::_scatter_num_accepted_kernel
      triton::_zero_kv_blocks_kernel triton::_aligned_indices_kernel triton::preprocess_mamba_align_fused_kernel
      triton::precopy_mamba_align_fused_kernel triton::postprocess_mamba_fused_kernel
    gdn no-310p no-mrope: triton::fused_qkvzba_split_reshape_cat_kernel
    gdn no-310p v1|no-bfloat16: >-
      triton::l2norm_fwd_kernel2_loop triton::chunk_local_cumsum_scalar_kernel triton::chunk_scaled_dot_kkt_fwd_kernel
      triton::solve_tril_16x16_kernel triton::merge_16x16_to_64x64_inverse_kernel triton::recompute_w_u_fwd_kernel
  experts:
    moe: npu::npu_moe_token_unpermute
    moe 310p: npu::npu_moe_gating_top_k_softmax
    moe v1 a2|a3: _C_ascend::moe_gating_top_k _C_ascend::npu_moe_init_routing_custom
    moe no-310p v2|a5: npu::npu_moe_gating_top_k
    moe v2|a5|310p: npu::npu_moe_init_routing_v2
    moe no-310p|no-W8A8_DYNAMIC: npu::npu_grouped_matmul
    moe 310p W8A8_DYNAMIC: npu::npu_quant_grouped_matmul_dequant
    moe a2|a3 W8A8_DYNAMIC no-W4A8_DYNAMIC: _C_ascend::grouped_matmul_swiglu_quant_weight_nz
    moe a5 W8A8_DYNAMIC: npu::npu_grouped_matmul_swiglu_quant_v2
    moe W4A8_DYNAMIC: _C_ascend::grouped_matmul_swiglu_quant_v2
    moe v2 no-310p gemma_norm: triton::_shared_expert_gate_add_kernel
    moe v2 no-310p mla: triton::muls_add_kernel
    moe expert_parallel a3: >-
      npu::npu_moe_distribute_dispatch_v2 npu::npu_moe_distribute_combine_v2 npu::npu_moe_token_permute
  inputs:
    v1 no-310p: triton::_compute_slot_mapping_kernel
    v2 no-310p: >-
      triton::_apply_write_kernel triton::_gather_block_tables_kernel triton::_compute_slot_mappings_kernel
      triton::_prepare_prefill_inputs_kernel triton::_prepare_pos_seq_lens_kernel
      triton::_combine_sampled_and_draft_tokens_kernel
  sampling:
    generates a2|a3|v2 no-a5: npu::npu_top_k_top_p
    generates random_sample: sampler::random_sample
    generates no-random_sample v1|310p v2|no-310p: aten::exponential_
    generates no-random_sample v2 no-310p: triton::_categorical_prepare_mass_kernel triton::_categorical_sample_kernel
    generates v1 no-310p: triton::apply_all_penalties_kernel triton::token_bin_counts_and_mask_kernel
    generates v2 no-310p: >-
      triton::_temperature_kernel triton::_penalties_kernel triton::_bincount_kernel
      triton::_pack_prompt_bin_mask_kernel
      triton::_topk_log_softmax_kernel triton::_ranks_kernel
      triton::_get_num_sampled_and_rejected_kernel triton::_post_update_kernel
  speculation:
    drafts rejection_sample: sampler::rejection_sample
    drafts draft_penalties: sampler::draft_penalties
    drafts v1 no-310p: triton::expand_kernel
    drafts v1 no-310p no-rejection_sample: >-
      triton::rejection_greedy_sample_triton triton::rejection_random_sample_kernel
      triton::sample_recovered_tokens_kernel
    draft_model v1 no-310p: triton::prepare_inputs_padded_kernel
    drafts v2 no-310p: triton::_expand_idx_mapping_kernel triton::_gather_draft_sampled_kernel
    drafts v2 no-310p no-rejection_sample: >-
      triton::_compute_local_logits_stats_kernel triton::_probabilistic_rejection_kernel triton::_resample_kernel
      triton::_categorical_finalize_kernel
    draft_model v2 no-310p: triton::_prepare_decode_inputs_kernel triton::_update_draft_inputs_kernel
    # A draft model has vLLM's own layers, even where its target has not.
    draft_model v2 plain_layers a2|a3: _C_ascend::npu_add_rms_norm_bias triton::_triton_rope
