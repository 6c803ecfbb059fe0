"""Plain-PyTorch twins of the engine's Triton kernels. They need no Triton, and never read the device.

A twin takes the grid, then the kernel's own arguments under the kernel's own names.
"""

from collections.abc import Callable

from ascend_runtime.engine_hooks import Replacement
from ascend_runtime.triton_twins import gdn_chunks, rope, slot_mapping

_GDN = "vllm_ascend.ops.triton.gdn_chunk_meta"
_KERNELS: tuple[tuple[str, str, Callable[..., None]], ...] = (
    ("vllm.v1.worker.block_table", "_compute_slot_mapping_kernel", slot_mapping.compute_slot_mapping),
    ("vllm_ascend.ops.triton.rope", "_triton_rope", rope.rope),
    (_GDN, "_build_chunk_counts_kernel", gdn_chunks.chunk_counts),
    (_GDN, "_build_chunk_offsets_kernel", gdn_chunks.chunk_offsets),
    (_GDN, "_build_final_chunk_indices_kernel", gdn_chunks.final_chunk_indices),
)

TWINS: dict[str, Replacement] = {
    f"triton::{kernel}": Replacement(twin, ((module, kernel),), is_kernel=True)
    for module, kernel, twin in _KERNELS
}
