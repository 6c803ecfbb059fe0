"""Which operators the engine gives a tensor in NZ format. This needs no torch.

Only the vendor's kernels and matrix products read that format. torch-npu sends any other operator on such a
tensor down its older `aclop` path, which refuses graph capture and which A5 lacks. So a fallback casts the
tensor to ND first, and no graph can hold a `torch` tier that does.
"""

from dataclasses import dataclass

# 310P keeps its KV cache and its attention masks in NZ.
_CACHE_OR_MASK = frozenset(
    {
        "atb::_npu_reshape_and_cache",
        "atb::_npu_flash_attention",
        "atb::_npu_flash_attention_v3",
        "atb::_npu_paged_attention",
        "atb::_npu_paged_attention_splitfuse",
        "atb::_npu_paged_attention_splitfuse_v2",
    }
)
_INT8_EXPERTS = frozenset(
    {
        "npu::npu_quant_grouped_matmul_dequant",
        "npu::npu_grouped_matmul_swiglu_quant_v2",
        "_C_ascend::grouped_matmul_swiglu_quant_weight_nz",
    }
)


@dataclass(frozen=True)
class WeightLayout:
    """What decides the format of a launch's weights. The defaults stand for any model."""

    quantised: bool = True
    experts: bool = True
    # vllm-ascend's `weight_nz_mode`: 0 casts no weight, 1 the quantised ones, and 2 all. 310P casts all.
    nz_mode: int = 1
    fused_mc2: bool = False
    latent_attention: bool = True


def meets_nz(operator: str, family: str, layout: WeightLayout) -> bool:
    is_310p = family == "310p"
    if operator == "npu::npu_quant_matmul":
        return layout.quantised and (is_310p or layout.nz_mode > 0)
    if operator == "npu::npu_grouped_matmul":
        return layout.experts and (is_310p or layout.quantised or layout.nz_mode == 2 or layout.fused_mc2)
    if operator == "npu::npu_mla_prolog_v3":
        return layout.latent_attention
    if operator in _INT8_EXPERTS:
        # The engine casts these whatever `weight_nz_mode` says.
        return layout.experts and layout.quantised
    return is_310p and operator in _CACHE_OR_MASK
