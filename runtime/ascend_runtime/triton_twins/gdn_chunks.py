"""The tables that cut sequences into chunks for gated delta networks.

The engine derives the fourth table, `chunk_indices`, from the offsets in plain PyTorch.
"""

from torch import Tensor

from ascend_runtime.engine_hooks import by_name


@by_name()
def chunk_counts(
    grid: object,
    cu_seqlens_ptr: Tensor,
    chunk_counts_ptr: Tensor,
    num_seqs: int,
    chunk_size: int,
    BLOCK_SIZE: int,
) -> None:
    lengths = cu_seqlens_ptr[1 : num_seqs + 1] - cu_seqlens_ptr[:num_seqs]
    chunk_counts_ptr[:num_seqs].copy_((lengths + chunk_size - 1) // chunk_size)


@by_name()
def chunk_offsets(
    grid: object,
    chunk_counts_ptr: Tensor,
    out_offsets_ptr: Tensor,
    num_seqs: int,
    ADD_ONE: int,
    BLOCK_SIZE: int,
) -> None:
    """Fill the table `chunk_offsets`, or with `ADD_ONE` the table `update_chunk_offsets`."""
    out_offsets_ptr[:1].zero_()
    out_offsets_ptr[1 : num_seqs + 1].copy_((chunk_counts_ptr[:num_seqs] + ADD_ONE).cumsum(0))


@by_name()
def final_chunk_indices(
    grid: object,
    update_chunk_offsets_ptr: Tensor,
    out_final_chunk_indices_ptr: Tensor,
    num_seqs: int,
    BLOCK_SIZE: int,
) -> None:
    out_final_chunk_indices_ptr[:num_seqs].copy_(update_chunk_offsets_ptr[1 : num_seqs + 1] - 1)
