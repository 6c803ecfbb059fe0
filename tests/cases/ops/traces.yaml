# What `ascend ops MODEL --trace` found on the virtual NPU, for the tiny models of testkit.
# `not_reached` lists derived kernels that a trace's few requests did not need.
models:
  qwen3_moe: {model_type: qwen3_moe, dtype: float16, num_hidden_layers: 2, head_dim: 64, num_local_experts: 4}
  gdn: {model_type: qwen3_next, dtype: bfloat16, num_hidden_layers: 2, head_dim: 64, num_experts: 4,
    layer_types: [linear_attention, full_attention], linear_conv_kernel_dim: 4}
  mla: {model_type: deepseek_v3, dtype: bfloat16, num_hidden_layers: 2, head_dim: 64, n_routed_experts: 8,
    kv_lora_rank: 128}
traces:
- model: qwen3_moe
  soc: 310p3
  engine: 0.23.0
  graph_mode: none
  kernels: >-
    atb::_npu_flash_attention_v3 atb::_npu_paged_attention atb::_npu_paged_attention_splitfuse_v2
    atb::_npu_reshape_and_cache atb::_npu_rotary_embedding npu::npu_add_rms_norm npu::npu_grouped_matmul
    npu::npu_moe_gating_top_k_softmax npu::npu_moe_init_routing_v2 npu::npu_moe_token_unpermute
    npu::npu_rms_norm npu::npu_swiglu
- model: qwen3_moe
  soc: 310p3
  engine: 0.35.0rc1
  graph_mode: none
  kernels: >-
    atb::_npu_flash_attention_v3 atb::_npu_paged_attention atb::_npu_paged_attention_splitfuse_v2
    atb::_npu_reshape_and_cache atb::_npu_rotary_embedding npu::npu_add_rms_norm npu::npu_grouped_matmul
    npu::npu_moe_gating_top_k_softmax npu::npu_moe_init_routing_v2 npu::npu_moe_token_unpermute
    npu::npu_rms_norm npu::npu_swiglu npu::npu_top_k_top_p sampler::random_sample
- model: qwen3_moe
  soc: 910b3
  engine: 0.35.0rc1
  graph_mode: full_decode_only
  kernels: >-
    _C_ascend::npu_add_rms_norm_bias npu::npu_fused_infer_attention_score npu::npu_grouped_matmul
    npu::npu_moe_gating_top_k npu::npu_moe_init_routing_v2 npu::npu_moe_token_unpermute npu::npu_rms_norm
    npu::npu_scatter_pa_kv_cache npu::npu_swiglu npu::npu_top_k_top_p triton::_apply_write_kernel
    triton::_bincount_kernel triton::_categorical_prepare_mass_kernel triton::_categorical_sample_kernel
    triton::_combine_sampled_and_draft_tokens_kernel triton::_compute_slot_mappings_kernel
    triton::_gather_block_tables_kernel triton::_get_num_sampled_and_rejected_kernel
    triton::_pack_prompt_bin_mask_kernel triton::_penalties_kernel triton::_post_update_kernel
    triton::_prepare_pos_seq_lens_kernel triton::_prepare_prefill_inputs_kernel triton::_ranks_kernel
    triton::_temperature_kernel triton::_topk_log_softmax_kernel triton::_triton_rope
# These come from the ranks of a recorded server, without the four kernels that only its warm-up needs.
- model: gdn
  soc: 910b3
  engine: 0.35.0rc1
  graph_mode: none
  not_reached: triton::_bincount_kernel
  kernels: >-
    _C_ascend::npu_gemma_rms_norm fla_npu::causal_conv1d_fn fla_npu::causal_conv1d_update
    fla_npu::chunk_gated_delta_rule_fwd fla_npu::recurrent_gated_delta_rule npu::npu_add_rms_norm
    npu::npu_fused_infer_attention_score npu::npu_grouped_matmul npu::npu_moe_gating_top_k
    npu::npu_moe_init_routing_v2 npu::npu_moe_token_unpermute npu::npu_scatter_pa_kv_cache npu::npu_swiglu
    npu::npu_top_k_top_p triton::_aligned_indices_kernel triton::_apply_write_kernel
    triton::_categorical_prepare_mass_kernel triton::_categorical_sample_kernel
    triton::_combine_sampled_and_draft_tokens_kernel triton::_compute_slot_mappings_kernel
    triton::_gather_block_tables_kernel triton::_gather_ssm_states_kernel
    triton::_get_num_sampled_and_rejected_kernel triton::_layer_norm_fwd_1pass_kernel_npu
    triton::_pack_prompt_bin_mask_kernel triton::_penalties_kernel triton::_post_update_kernel
    triton::_prepare_pos_seq_lens_kernel triton::_prepare_prefill_inputs_kernel triton::_ranks_kernel
    triton::_scatter_num_accepted_kernel triton::_scatter_ssm_states_kernel
    triton::_shared_expert_gate_add_kernel triton::_temperature_kernel triton::_topk_log_softmax_kernel
    triton::_triton_rope triton::_zero_kv_blocks_kernel triton::fused_gdn_gating_kernel
    triton::fused_qkvzba_split_reshape_cat_kernel triton::postprocess_mamba_fused_kernel
    triton::precopy_mamba_align_fused_kernel triton::preprocess_mamba_align_fused_kernel
- model: mla
  soc: 910b3
  engine: 0.35.0rc1
  graph_mode: none
  not_reached: triton::_bincount_kernel npu::npu_mla_prolog_v3
  kernels: >-
    _C_ascend::npu_add_rms_norm_bias npu::npu_attention_update npu::npu_fused_infer_attention_score
    npu::npu_fused_infer_attention_score_v2 npu::npu_gather_pa_kv_cache npu::npu_grouped_matmul
    npu::npu_interleave_rope npu::npu_kv_rmsnorm_rope_cache npu::npu_moe_gating_top_k
    npu::npu_moe_init_routing_v2 npu::npu_moe_token_unpermute npu::npu_rms_norm npu::npu_swiglu
    npu::npu_top_k_top_p npu::npu_transpose_batchmatmul triton::_apply_write_kernel
    triton::_categorical_prepare_mass_kernel triton::_categorical_sample_kernel
    triton::_combine_sampled_and_draft_tokens_kernel triton::_compute_slot_mappings_kernel
    triton::_gather_block_tables_kernel triton::_get_num_sampled_and_rejected_kernel
    triton::_pack_prompt_bin_mask_kernel triton::_penalties_kernel triton::_post_update_kernel
    triton::_prepare_pos_seq_lens_kernel triton::_prepare_prefill_inputs_kernel triton::_ranks_kernel
    triton::_temperature_kernel triton::_topk_log_softmax_kernel triton::muls_add_kernel
