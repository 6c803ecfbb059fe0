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
