"""The cache slot of each scheduled token."""

import torch
from torch import Tensor

from ascend_runtime.engine_hooks import by_name


def local_positions(
    positions: Tensor, block_size: int, ranks: int, rank: int, stripe: int
) -> tuple[Tensor, Tensor]:
    """Return each token's position within a rank's share, and whether it is this rank's.

    With context parallelism a block of the table spans all ranks, which take turns by the stripe.
    """
    span = block_size * ranks
    offsets = positions % span
    within = offsets // (ranks * stripe) * stripe + offsets % stripe
    return positions // span * block_size + within, offsets // stripe % ranks == rank


@by_name("TILE_BLOCK_SIZE BLOCK_TABLE_WINDOW_SIZE BLOCKS_PER_KV_BLOCK")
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
    BLOCK_SIZE: int = 0,
    KV_CACHE_BLOCK_SIZE: int | None = None,
    IS_CIRCULAR: bool = False,
) -> None:
    """The grid has a program for each request, and one for the padding.

    A block of `KV_CACHE_BLOCK_SIZE` may be several blocks of the table. A circular cache has only one.
    """
    requests, ranks, stripe = grid[0] - 1, TOTAL_CP_WORLD_SIZE, CP_KV_CACHE_INTERLEAVE_SIZE
    slot_mapping_ptr[num_tokens:max_num_tokens].fill_(PAD_ID)
    if requests == 0:
        return
    tokens = torch.arange(num_tokens, device=positions_ptr.device)
    request = (tokens.unsqueeze(1) >= query_start_loc_ptr[1 : requests + 1]).sum(1)
    # The kernel leaves alone a token that belongs to no request, whose position may be anything.
    unowned = request == requests
    positions = positions_ptr[:num_tokens].masked_fill(unowned, 0)
    is_local = positions >= 0
    if ranks > 1 and not IS_CIRCULAR:
        whole = KV_CACHE_BLOCK_SIZE or block_size
        positions, is_local = local_positions(positions, whole, ranks, TOTAL_CP_RANK, stripe)
    entries = request.masked_fill(unowned, 0) * block_table_stride
    table = block_table_ptr.as_strided(
        ((requests - 1) * block_table_stride + block_table_ptr.shape[-1],), (1,)
    )
    blocks = table.index_select(0, entries if IS_CIRCULAR else entries + positions // block_size).long()
    slots = (blocks * block_size + positions % block_size).masked_fill(~is_local, PAD_ID)
    out = slot_mapping_ptr[:num_tokens]
    out.copy_(torch.where(unowned, out, slots.to(out.dtype)))
