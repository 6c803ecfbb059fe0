# What `ascend ops MODEL --trace` found on the virtual NPU, for the tiny models of testkit.
# `not_reached` lists derived kernels that a trace's few requests did not need.
models:
  qwen3_moe: {model_type: qwen3_moe, dtype: float16, num_hidden_layers: 2, head_dim: 64, num_local_experts: 4}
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
