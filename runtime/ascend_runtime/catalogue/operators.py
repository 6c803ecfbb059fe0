"""The vendor's operators that have a `torch` tier."""

from ascend_runtime.catalogue.entry import (
    A2_A3,
    ALL_FAMILIES,
    NOT_310P,
    ONLY_310P,
    ONLY_A5,
    WITH_ATB,
    Operator,
    Place,
)

OPERATORS = (
    Operator("npu::npu_rms_norm", "RMS norm"),
    Operator("npu::npu_add_rms_norm", "residual add and RMS norm"),
    Operator("_C_ascend::npu_add_rms_norm_bias", "residual add, RMS norm and bias", A2_A3),
    Operator("_C_ascend::npu_gemma_rms_norm", "Gemma's RMS norm", A2_A3),
    # The compiler's fusion passes emit these four.
    Operator("npu::npu_add_rms_norm_cast", "residual add, RMS norm and cast", NOT_310P),
    Operator("npu::npu_add_rms_norm_quant", "residual add, RMS norm and int8, fixed scales", NOT_310P),
    Operator("npu::npu_add_rms_norm_dynamic_quant", "residual add, RMS norm and int8 by token", NOT_310P),
    Operator("npu::_npu_dtype_cast", "cast", NOT_310P),
    Operator("npu::npu_swiglu", "SwiGLU"),
    Operator("npu::npu_clipped_swiglu", "clipped SwiGLU", NOT_310P),
    Operator("npu::npu_fast_gelu", "quick GELU"),
    Operator("npu::npu_rotary_mul", "rotary embedding of one tensor"),
    Operator(
        "npu::npu_apply_rotary_pos_emb",
        "rotary embedding from angles",
        ONLY_310P,
        also_writes=("query", "key"),
    ),
    Operator("npu::npu_mrope", "multimodal rotary embedding", NOT_310P),
    Operator("atb::_npu_rotary_embedding", "rotary embedding from positions", WITH_ATB),
    Operator("atb::_npu_reshape_and_cache", "cache write", WITH_ATB, Place.ATTENTION, writes_nz_on=ONLY_310P),
    Operator("npu::npu_scatter_pa_kv_cache", "cache write", NOT_310P, Place.ATTENTION),
    Operator("npu::npu_gather_pa_kv_cache", "cache read", NOT_310P, Place.PREFILL, ALL_FAMILIES),
    Operator("atb::_npu_flash_attention", "prefill attention", ONLY_310P, Place.PREFILL, ALL_FAMILIES),
    Operator(
        "atb::_npu_flash_attention_v3",
        "prefill attention, compressed mask",
        ONLY_310P,
        Place.PREFILL,
        ALL_FAMILIES,
    ),
    Operator("atb::_npu_flash_attention_unpad", "vision attention", WITH_ATB, Place.OUTSIDE, ALL_FAMILIES),
    Operator(
        "atb::_npu_flash_attention_unpad_v2", "vision attention", ONLY_310P, Place.OUTSIDE, ALL_FAMILIES
    ),
    # Off 310P the engine keeps the lengths on the host, and re-issues the call before each replay.
    Operator("atb::_npu_paged_attention", "decode attention", WITH_ATB, Place.ATTENTION, A2_A3),
    Operator("atb::_npu_paged_attention_splitfuse", "chunked attention", ONLY_310P, Place.ATTENTION),
    Operator(
        "atb::_npu_paged_attention_splitfuse_v2",
        "chunked attention, compressed mask",
        ONLY_310P,
        Place.ATTENTION,
    ),
    # These take their lengths as host lists. A full graph re-issues their `out` overload before each replay.
    Operator(
        "npu::npu_fused_infer_attention_score",
        "fused attention",
        NOT_310P,
        Place.ATTENTION,
        ALL_FAMILIES,
        also_writes=("out",),
    ),
    Operator(
        "npu::npu_fused_infer_attention_score_v2",
        "fused attention with sinks",
        NOT_310P,
        Place.ATTENTION,
        ALL_FAMILIES,
        also_writes=("out",),
    ),
    # The engine runs all of an MLA or GDN layer's core between piecewise graphs.
    Operator("npu::npu_interleave_rope", "MLA's rotary embedding", NOT_310P, Place.ATTENTION),
    Operator(
        "npu::npu_kv_rmsnorm_rope_cache",
        "MLA's norm, rotation and cache write",
        NOT_310P,
        Place.ATTENTION,
        also_writes=("k_cache", "ckv_cache"),
    ),
    Operator("npu::npu_mla_prolog_v3", "MLA's projections and cache write", NOT_310P, Place.ATTENTION),
    Operator("npu::npu_transpose_batchmatmul", "MLA's product for each head", NOT_310P, Place.ATTENTION),
    Operator("npu::npu_attention_update", "merging partial attention", NOT_310P, Place.PREFILL),
    Operator(
        "atb::npu_paged_cache_load", "cache read, in older releases", A2_A3, Place.PREFILL, ALL_FAMILIES
    ),
    Operator(
        "fla_npu::causal_conv1d_fn",
        "GDN's convolution in prefill",
        NOT_310P,
        Place.PREFILL,
        also_writes=("conv_states",),
    ),
    # Without `out` it writes `x`, but the engine always gives one.
    Operator(
        "fla_npu::causal_conv1d_update",
        "GDN's convolution in decode",
        NOT_310P,
        Place.ATTENTION,
        also_writes=("conv_state", "out"),
    ),
    Operator(
        "fla_npu::recurrent_gated_delta_rule",
        "GDN's recurrent rule",
        NOT_310P,
        Place.ATTENTION,
        also_writes=("state",),
    ),
    Operator(
        "fla_npu::chunk_gated_delta_rule_fwd", "GDN's chunked rule", NOT_310P, Place.PREFILL, ALL_FAMILIES
    ),
    Operator(
        "_C_ascend::npu_causal_conv1d_310",
        "GDN's convolution",
        ONLY_310P,
        Place.ATTENTION,
        also_writes=("conv_states",),
    ),
    Operator(
        "_C_ascend::npu_causal_conv1d_custom",
        "GDN's convolution, in older releases",
        NOT_310P,
        Place.ATTENTION,
        also_writes=("output", "conv_state"),
    ),
    Operator("_C_ascend::npu_fused_gdn_gating", "GDN's gates, in older releases", A2_A3, Place.ATTENTION),
    Operator(
        "_C_ascend::npu_recurrent_gated_delta_rule",
        "GDN's recurrent rule, in older releases",
        NOT_310P,
        Place.ATTENTION,
    ),
    Operator(
        "_C_ascend::npu_recurrent_gated_delta_rule_310",
        "GDN's recurrent rule",
        ONLY_310P,
        Place.ATTENTION,
        also_writes=("state",),
    ),
    *(
        Operator(f"_C_ascend::{name}", f"GDN's chunked rule: {stage}", families, Place.PREFILL, ALL_FAMILIES)
        for name, stage, families in (
            ("chunk_gated_delta_rule_compute_wy", "changes", ONLY_310P),
            ("chunk_gated_delta_rule_fwd_h_vllm", "states", ALL_FAMILIES),
            ("chunk_fwd_o_vllm", "outputs", ALL_FAMILIES),
            ("chunk_gated_delta_rule_fwd_h", "states, in older releases", ALL_FAMILIES),
            ("chunk_fwd_o", "outputs, in older releases", ALL_FAMILIES),
        )
    ),
    Operator("npu::npu_top_k_top_p", "top-k and top-p", ONLY_310P | A2_A3, Place.OUTSIDE),
    Operator("_C_ascend::npu_apply_top_k_top_p", "top-k and top-p, in older releases", A2_A3, Place.OUTSIDE),
    Operator("npu::npu_dynamic_quant", "int8 quantisation, a scale for each token"),
    Operator("npu::npu_quantize", "int8 quantisation, fixed scales"),
    Operator("npu::npu_quant_matmul", "int8 product"),
    Operator("npu::npu_moe_gating_top_k_softmax", "choice of experts", ONLY_310P),
    Operator("npu::npu_moe_gating_top_k", "choice of experts", NOT_310P),
    Operator("_C_ascend::moe_gating_top_k", "choice of experts", A2_A3),
    Operator("npu::npu_moe_init_routing_v2", "sorting tokens by expert"),
    Operator("_C_ascend::npu_moe_init_routing_custom", "sorting tokens by expert", A2_A3),
    Operator("npu::npu_moe_token_permute", "sorting tokens for all-to-all", NOT_310P),
    Operator("npu::npu_moe_token_unpermute", "summing the experts' results"),
    Operator("npu::npu_grouped_matmul", "the experts' products"),
    Operator("npu::npu_quant_grouped_matmul_dequant", "the experts' int8 products", ONLY_310P),
    Operator("npu::npu_grouped_matmul_swiglu_quant_v2", "the experts' int8 products and SwiGLU", ONLY_A5),
    Operator(
        "_C_ascend::grouped_matmul_swiglu_quant_weight_nz", "the experts' int8 products and SwiGLU", A2_A3
    ),
    Operator("_C_ascend::npu_dequant_swiglu_quant", "SwiGLU between int8 products", A2_A3),
)
