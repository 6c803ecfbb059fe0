"""The engine's Triton kernels and samplers that have a `torch` tier."""

from ascend_runtime.catalogue.entry import NOT_310P, Operator, Place

_NO_HOST = ("vendor", "torch")

KERNELS = (
    Operator("triton::_compute_slot_mapping_kernel", "each token's cache slot", NOT_310P, Place.OUTSIDE),
    Operator("triton::_triton_rope", "rotary embedding", NOT_310P),
    Operator("triton::_build_chunk_counts_kernel", "GDN chunks in each sequence", place=Place.OUTSIDE),
    Operator("triton::_build_chunk_offsets_kernel", "GDN chunk offsets", place=Place.OUTSIDE),
    Operator("triton::_build_final_chunk_indices_kernel", "GDN final chunks", place=Place.OUTSIDE),
    Operator(
        "sampler::random_sample", "sampling, from one number a request", place=Place.OUTSIDE, tiers=_NO_HOST
    ),
    Operator("sampler::rejection_sample", "accepting draft tokens", place=Place.OUTSIDE, tiers=_NO_HOST),
)
