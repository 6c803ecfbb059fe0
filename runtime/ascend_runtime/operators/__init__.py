"""Ascend's operators in plain PyTorch: the `torch` tier, and the kernels of the virtual NPU.

Each function takes the arguments of the vendor's schema, by position or by name.
"""

from collections.abc import Callable
from typing import Any

from ascend_runtime.operators import activations, atb_attention, kv_cache, norms, rotary

PORTABLE: dict[str, Callable[..., Any]] = {
    "npu::npu_rms_norm": norms.rms_norm,
    "npu::npu_add_rms_norm": norms.add_rms_norm,
    "_C_ascend::npu_add_rms_norm_bias": norms.add_rms_norm_bias,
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
    "atb::_npu_paged_attention": atb_attention.paged_attention,
    "atb::_npu_paged_attention_get_workspace": atb_attention.paged_attention_workspace,
    "atb::_npu_paged_attention_splitfuse": atb_attention.paged_attention_splitfuse,
    "atb::_npu_paged_attention_splitfuse_v2": atb_attention.paged_attention_splitfuse_v2,
}
