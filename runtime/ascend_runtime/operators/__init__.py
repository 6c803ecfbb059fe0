"""Ascend's operators in plain PyTorch: the `torch` tier, and the kernels of the virtual NPU.

Each function takes the arguments of the vendor's schema, by position or by name.
"""

from collections.abc import Callable
from typing import Any

from ascend_runtime.operators import (
    activations,
    atb_attention,
    experts,
    fused_attention,
    kv_cache,
    norms,
    quantisation,
    rotary,
    routing,
    top_k_top_p,
)

PORTABLE: dict[str, Callable[..., Any]] = {
    "npu::npu_rms_norm": norms.rms_norm,
    "npu::npu_add_rms_norm": norms.add_rms_norm,
    "_C_ascend::npu_add_rms_norm_bias": norms.add_rms_norm_bias,
    "_C_ascend::npu_gemma_rms_norm": norms.gemma_rms_norm,
    "npu::npu_add_rms_norm_cast": norms.add_rms_norm_cast,
    "npu::npu_add_rms_norm_quant": norms.add_rms_norm_quant,
    "npu::npu_add_rms_norm_dynamic_quant": norms.add_rms_norm_dynamic_quant,
    "npu::_npu_dtype_cast": norms.dtype_cast,
    "npu::npu_swiglu": activations.swiglu,
    "npu::npu_clipped_swiglu": activations.clipped_swiglu,
    "npu::npu_fast_gelu": activations.fast_gelu,
    "npu::npu_rotary_mul": rotary.rotary_mul,
    "npu::npu_apply_rotary_pos_emb": rotary.apply_rotary_pos_emb,
    "npu::npu_mrope": rotary.mrope,
    "atb::_npu_rotary_embedding": rotary.rotary_embedding,
    "atb::_npu_reshape_and_cache": kv_cache.reshape_and_cache,
    "npu::npu_scatter_pa_kv_cache": kv_cache.scatter_pa_kv_cache,
    "npu::npu_gather_pa_kv_cache": kv_cache.gather_pa_kv_cache,
    "atb::_npu_flash_attention": atb_attention.flash_attention,
    "atb::_npu_flash_attention_v3": atb_attention.flash_attention_v3,
    "atb::_npu_flash_attention_unpad": atb_attention.flash_attention_unpad,
    "atb::_npu_flash_attention_unpad_v2": atb_attention.flash_attention_unpad_v2,
    "atb::_npu_paged_attention": atb_attention.paged_attention,
    "atb::_npu_paged_attention_splitfuse": atb_attention.paged_attention_splitfuse,
    "atb::_npu_paged_attention_splitfuse_v2": atb_attention.paged_attention_splitfuse_v2,
    "npu::npu_fused_infer_attention_score": fused_attention.fused_attention,
    "npu::npu_fused_infer_attention_score.out": fused_attention.fused_attention_out,
    "npu::npu_fused_infer_attention_score_v2": fused_attention.fused_attention_v2,
    "npu::npu_fused_infer_attention_score_v2.out": fused_attention.fused_attention_v2_out,
    "npu::npu_top_k_top_p": top_k_top_p.top_k_top_p,
    "_C_ascend::npu_apply_top_k_top_p": top_k_top_p.top_k_top_p,
    "npu::npu_dynamic_quant": quantisation.dynamic_quant,
    "npu::npu_quantize": quantisation.quantize,
    "npu::npu_quant_matmul": quantisation.quant_matmul,
    "npu::npu_moe_gating_top_k_softmax": routing.gating_top_k_softmax,
    "npu::npu_moe_gating_top_k": routing.gating_top_k,
    "_C_ascend::moe_gating_top_k": routing.custom_gating_top_k,
    "npu::npu_moe_init_routing_v2": routing.init_routing,
    "_C_ascend::npu_moe_init_routing_custom": routing.custom_init_routing,
    "npu::npu_moe_token_permute": routing.token_permute,
    "npu::npu_moe_token_unpermute": routing.token_unpermute,
    "npu::npu_grouped_matmul": experts.grouped_matmul,
    "npu::npu_quant_grouped_matmul_dequant": experts.quant_grouped_matmul_dequant,
    "npu::npu_grouped_matmul_swiglu_quant_v2": experts.grouped_matmul_swiglu_quant_v2,
    "_C_ascend::grouped_matmul_swiglu_quant_weight_nz": experts.grouped_matmul_swiglu_quant_weight_nz,
    "_C_ascend::npu_dequant_swiglu_quant": experts.dequant_swiglu_quant,
}
