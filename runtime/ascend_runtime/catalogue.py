"""The operators that have a `torch` tier, and what a plan needs to know of each. It needs no torch."""

from dataclasses import dataclass
from enum import Enum

ALL_FAMILIES = frozenset({"310p", "a2", "a3", "a5"})
_310P = frozenset({"310p"})
_A2_A3 = frozenset({"a2", "a3"})
_A5 = frozenset({"a5"})
_WITH_ATB = _310P | _A2_A3
_NOT_310P = _A2_A3 | _A5
_NONE: frozenset[str] = frozenset()
_NO_HOST = ("vendor", "torch")


class Place(Enum):
    """Where the engine calls an operator, which decides the graphs that hold it."""

    MODEL = "model"  # in every graph
    ATTENTION = "attention"  # between piecewise graphs, and in full ones
    PREFILL = "prefill"  # between piecewise graphs, and in no decode graph
    OUTSIDE = "outside"  # in no graph: preparing inputs, sampling


@dataclass(frozen=True)
class Operator:
    name: str
    """The operator's name in the dispatcher, without an overload."""
    summary: str
    families: frozenset[str] = ALL_FAMILIES
    """The chip families on which the engine calls the operator."""
    place: Place = Place.MODEL
    uncapturable_on: frozenset[str] = _NONE
    """The families on which its `torch` tier reads lengths on the host, so that no graph may hold it."""
    writes_nz_on: frozenset[str] = _NONE
    """The families on which it writes into NZ storage. There a fallback is unverified, and no default."""
    also_writes: tuple[str, ...] = ()
    """The arguments that it changes although its schema does not say so."""
    tiers: tuple[str, ...] = ("vendor", "torch", "host")

    def capture_safe(self, family: str) -> bool:
        """Whether a graph may hold the `torch` tier. No graph may hold the `host` tier."""
        return family not in self.uncapturable_on


_OPERATORS = (
    Operator("npu::npu_rms_norm", "RMS norm"),
    Operator("npu::npu_add_rms_norm", "residual add and RMS norm"),
    Operator("_C_ascend::npu_add_rms_norm_bias", "residual add, RMS norm and bias", _A2_A3),
    Operator("_C_ascend::npu_gemma_rms_norm", "Gemma's RMS norm", _A2_A3),
    Operator("npu::npu_swiglu", "SwiGLU"),
    Operator("npu::npu_clipped_swiglu", "clipped SwiGLU", _NOT_310P),
    Operator("npu::npu_fast_gelu", "quick GELU"),
    Operator("npu::npu_rotary_mul", "rotary embedding of one tensor"),
    Operator(
        "npu::npu_apply_rotary_pos_emb", "rotary embedding from angles", _310P, also_writes=("query", "key")
    ),
    Operator("npu::npu_mrope", "multimodal rotary embedding", _NOT_310P),
    Operator("atb::_npu_rotary_embedding", "rotary embedding from positions", _WITH_ATB),
    Operator("atb::_npu_reshape_and_cache", "cache write", _WITH_ATB, Place.ATTENTION, writes_nz_on=_310P),
    Operator("npu::npu_scatter_pa_kv_cache", "cache write", _NOT_310P, Place.ATTENTION),
    Operator("npu::npu_gather_pa_kv_cache", "cache read", _A5, Place.PREFILL, ALL_FAMILIES),
    Operator("atb::_npu_flash_attention", "prefill attention", _310P, Place.PREFILL, ALL_FAMILIES),
    Operator(
        "atb::_npu_flash_attention_v3",
        "prefill attention, compressed mask",
        _310P,
        Place.PREFILL,
        ALL_FAMILIES,
    ),
    Operator("atb::_npu_flash_attention_unpad", "vision attention", _WITH_ATB, Place.OUTSIDE, ALL_FAMILIES),
    Operator("atb::_npu_flash_attention_unpad_v2", "vision attention", _310P, Place.OUTSIDE, ALL_FAMILIES),
    # Off 310P the engine keeps the lengths on the host, and re-issues the call before each replay.
    Operator("atb::_npu_paged_attention", "decode attention", _WITH_ATB, Place.ATTENTION, _A2_A3),
    Operator("atb::_npu_paged_attention_splitfuse", "chunked attention", _310P, Place.ATTENTION),
    Operator(
        "atb::_npu_paged_attention_splitfuse_v2", "chunked attention, compressed mask", _310P, Place.ATTENTION
    ),
    # These take their lengths as host lists. A full graph re-issues their `out` overload before each replay.
    Operator(
        "npu::npu_fused_infer_attention_score",
        "fused attention",
        _NOT_310P,
        Place.ATTENTION,
        ALL_FAMILIES,
        also_writes=("out",),
    ),
    Operator(
        "npu::npu_fused_infer_attention_score_v2",
        "fused attention with sinks",
        _NOT_310P,
        Place.ATTENTION,
        ALL_FAMILIES,
        also_writes=("out",),
    ),
    Operator("npu::npu_top_k_top_p", "top-k and top-p", _A2_A3, Place.OUTSIDE),
    Operator("_C_ascend::npu_apply_top_k_top_p", "top-k and top-p, in older releases", _A2_A3, Place.OUTSIDE),
    Operator("npu::npu_dynamic_quant", "int8 quantisation, a scale for each token"),
    Operator("npu::npu_quantize", "int8 quantisation, fixed scales"),
    Operator("npu::npu_quant_matmul", "int8 product"),
    Operator("npu::npu_moe_gating_top_k_softmax", "choice of experts", _310P),
    Operator("npu::npu_moe_gating_top_k", "choice of experts", _A5),
    Operator("_C_ascend::moe_gating_top_k", "choice of experts", _A2_A3),
    Operator("npu::npu_moe_init_routing_v2", "sorting tokens by expert", _310P | _A5),
    Operator("_C_ascend::npu_moe_init_routing_custom", "sorting tokens by expert", _A2_A3),
    Operator("npu::npu_moe_token_permute", "sorting tokens for all-to-all", _NOT_310P),
    Operator("npu::npu_moe_token_unpermute", "summing the experts' results"),
    Operator("npu::npu_grouped_matmul", "the experts' products"),
    Operator("npu::npu_quant_grouped_matmul_dequant", "the experts' int8 products", _310P),
    Operator("npu::npu_grouped_matmul_swiglu_quant_v2", "the experts' int8 products and SwiGLU", _A5),
    Operator(
        "_C_ascend::grouped_matmul_swiglu_quant_weight_nz", "the experts' int8 products and SwiGLU", _A2_A3
    ),
    Operator("_C_ascend::npu_dequant_swiglu_quant", "SwiGLU between int8 products", _A2_A3),
    Operator("triton::_compute_slot_mapping_kernel", "each token's cache slot", _NOT_310P, Place.OUTSIDE),
    Operator("triton::_triton_rope", "rotary embedding", _NOT_310P),
    Operator("triton::_build_chunk_counts_kernel", "GDN chunks in each sequence", place=Place.OUTSIDE),
    Operator("triton::_build_chunk_offsets_kernel", "GDN chunk offsets", place=Place.OUTSIDE),
    Operator("triton::_build_final_chunk_indices_kernel", "GDN final chunks", place=Place.OUTSIDE),
    Operator(
        "sampler::random_sample", "sampling, from one number a request", place=Place.OUTSIDE, tiers=_NO_HOST
    ),
    Operator("sampler::rejection_sample", "accepting draft tokens", place=Place.OUTSIDE, tiers=_NO_HOST),
)

CATALOGUE: dict[str, Operator] = {operator.name: operator for operator in _OPERATORS}
