"""What can be told about an operator from its name alone."""

import re

GRAPH_REPLAY = "graph::replay"

_COLLECTIVE = re.compile(
    r"c10d\w*::|_c10d\w*::|(?!triton::).*(all_?reduce|all_?gather|reduce_?scatter|all_?to_?all|moe_distribute"
    r"|mega_moe|dispatch_ffn_combine|dispatch_gmm_combine|dispatch_prefill|combine_prefill|dispatch_layout)"
)

# Views are recognised by their schemas; those listed here have schemas that do not say so.
_PLUMBING = re.compile(
    r"aten::(_?empty\w*|new_empty\w*|_efficientzerotensor|_?resize\w*|set_\w*|set|_?copy_?|_copy_from\w*|_to_copy"
    r"|to|_to_cpu|clone|contiguous|_foreach_copy_?|_local_scalar_dense|item|_?pin_memory|is_pinned|record_stream"
    r"|detach\w*|alias|lift\w*|as_strided\w*|_unsafe_view|unsafe_(split\w*|chunk)|_reshape_\w+|view\w*"
    r"|(un)?squeeze_|t_|transpose_|swapaxes_|swapdims_|is_set_to|is_same_size|_has_\w+|sym_\w+"
    r"|_assert\w*|_functional_assert\w*|_print|_fused_sdp_choice|_?nested_\w+|_?sparse_\w+|_?to_sparse\w*)"
    r"|npu::(_?npu_format_cast_?|npu_change_data_ptr|get_npu_format|get_storage_size|empty_with_\w+"
    r"|unsafe_empty_with_format|copy_memory_|npu_view_copy|npu_reshape|npu_stride_copy|npu_prefetch)"
    r"|\w+::(\w*_get_(max_)?workspace|weak_ref_tensor|get_npu_storage_shape|swap_blocks\w*)"
)


def is_collective(operator: str) -> bool:
    """Whether the operator waits for other ranks. A rank that is stuck in one may not be at fault."""
    return _COLLECTIVE.match(operator) is not None


def is_plumbing(operator: str) -> bool:
    """Whether the operator only allocates, copies, views or reformats. Those are not switched or recorded."""
    return _PLUMBING.fullmatch(operator) is not None
