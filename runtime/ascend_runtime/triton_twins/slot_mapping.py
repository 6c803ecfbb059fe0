"""The cache slot of each scheduled token."""

import torch
from torch import Tensor


def compute_slot_mapping(
    grid: tuple[int, ...],
    num_tokens: int,
    max_num_tokens: int,
    query_start_loc_ptr: Tensor,
    positions_ptr: Tensor,
    block_table_ptr: Tensor,
    block_table_stride: int,
    block_size: int,
    slot_mapping_ptr: Tensor,
    TOTAL_CP_WORLD_SIZE: int,
    TOTAL_CP_RANK: int,
    CP_KV_CACHE_INTERLEAVE_SIZE: int,
    PAD_ID: int,
    BLOCK_SIZE: int,
) -> None:
    """The grid has a program for each request, and one for the padding."""
    requests, ranks, stripe = grid[0] - 1, TOTAL_CP_WORLD_SIZE, CP_KV_CACHE_INTERLEAVE_SIZE
    slot_mapping_ptr[num_tokens:max_num_tokens].fill_(PAD_ID)
    if requests == 0:
        return
    tokens = torch.arange(num_tokens, device=positions_ptr.device)
    request = (tokens.unsqueeze(1) >= query_start_loc_ptr[1 : requests + 1]).sum(1)
    # The kernel leaves alone a token that belongs to no request, whose position may be anything.
    unowned = request == requests
    positions = positions_ptr[:num_tokens].masked_fill(unowned, 0)
    # With context parallelism a block of the table spans all ranks, which take turns by the stripe.
    span = block_size * ranks
    entries = request.masked_fill(unowned, 0) * block_table_stride + positions // span
    table = block_table_ptr.as_strided(
        ((requests - 1) * block_table_stride + block_table_ptr.shape[-1],), (1,)
    )
    blocks, offsets = table.index_select(0, entries).long(), positions % span
    if ranks == 1:
        slots = blocks * block_size + offsets
    else:
        slots = blocks * block_size + offsets // (ranks * stripe) * stripe + offsets % stripe
        slots = slots.masked_fill(offsets // stripe % ranks != TOTAL_CP_RANK, PAD_ID)
    out = slot_mapping_ptr[:num_tokens]
    out.copy_(torch.where(unowned, out, slots.to(out.dtype)))
