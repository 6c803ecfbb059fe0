"""The V2 runner's block tables, one for each group of layers, and the cache blocks that they name."""

import math

import torch
from torch import Tensor

from ascend_runtime.engine_hooks import by_name
from ascend_runtime.triton_twins.indexing import Grid, flat, load, overwrite, rows, spans, steps, store
from ascend_runtime.triton_twins.pointers import constants, follow
from ascend_runtime.triton_twins.slot_mapping import local_positions


def table_rows(table: Tensor, stride: int) -> Tensor:
    return rows(table, len(table) // stride, stride)


@by_name("BLOCK_SIZE")
def staged_writes(
    grid: Grid,
    output_ptr: Tensor,
    output_stride: Tensor | int,
    write_indices_ptr: Tensor,
    write_starts_ptr: Tensor,
    write_contents_ptr: Tensor,
    write_cu_lens_ptr: Tensor,
    write_group_ids_ptr: Tensor,
    multi_group: bool,
) -> None:
    """Write runs of values into rows. With `multi_group`, the outputs and their strides are tables."""
    starts = torch.cat((write_cu_lens_ptr.new_zeros(1), write_cu_lens_ptr))
    run, step, owned = spans(starts, grid[0], len(write_contents_ptr))
    row, column = write_indices_ptr[run].long(), write_starts_ptr[run] + step
    if not multi_group:
        store(flat(output_ptr), row * output_stride + column, write_contents_ptr, owned)
        return
    assert isinstance(output_stride, Tensor)
    groups = write_group_ids_ptr[run]
    for group, stride in enumerate(constants(output_stride)):
        store(follow(output_ptr, group), row * stride + column, write_contents_ptr, owned & (groups == group))


@by_name("BLOCK_SIZE num_blocks_stride")
def gather(
    grid: Grid,
    batch_idx_to_req_idx: Tensor,
    src_block_table_ptrs: Tensor,
    dst_block_table_ptrs: Tensor,
    block_table_strides: Tensor,
    num_blocks_ptr: Tensor,
    num_reqs: int,
    num_computed_tokens_ptr: Tensor,
    sliding_window_reach_ptr: Tensor,
    block_sizes_ptr: Tensor,
    mask_sliding_window: bool,
) -> None:
    """Copy each request's blocks to its row of the batch. Those behind a sliding window become block 0."""
    slots = batch_idx_to_req_idx[: min(num_reqs, grid[1])].long().clamp(min=0)
    for group, stride in enumerate(constants(block_table_strides)[: grid[0]]):
        out = rows(follow(dst_block_table_ptrs, group), grid[1], stride)
        blocks = table_rows(follow(src_block_table_ptrs, group), stride).index_select(0, slots)
        columns = steps(stride, slots)
        if mask_sliding_window and (reach := constants(sliding_window_reach_ptr)[group]):
            passed = (num_computed_tokens_ptr[slots] - reach) // constants(block_sizes_ptr)[group]
            blocks.masked_fill_(columns < passed.unsqueeze(1), 0)
        overwrite(out[:num_reqs], blocks, columns < num_blocks_ptr[group, slots].unsqueeze(1))
        out[num_reqs:].zero_()


@by_name("TRITON_BLOCK_SIZE BLOCK_TABLE_WINDOW_SIZE slot_mappings_stride")
def slot_mappings(
    grid: Grid,
    max_num_tokens: int,
    idx_mapping: Tensor,
    query_start_loc: Tensor,
    pos: Tensor,
    block_table_ptrs: Tensor,
    block_table_strides: Tensor,
    block_sizes: Tensor,
    slot_mappings_ptr: Tensor,
    cp_rank: int,
    cp_size: int,
    cp_interleave: int,
    pad_id: int,
    dcp_sharded: Tensor,
    slot_mapping_enabled: Tensor,
    has_slot_mapping_enabled: bool,
) -> None:
    """The grid has a program for each group and request, and one more in each group for the padding."""
    groups, count, size = grid[0], grid[1] - 1, min(len(pos), max_num_tokens)
    slot_mappings_ptr[:groups, :max_num_tokens].fill_(pad_id)
    if count == 0:
        return
    row, _, owned = spans(query_start_loc, count, size)
    slots = idx_mapping[row].long()
    owned &= slots >= 0
    for group, stride in enumerate(constants(block_table_strides)[:groups]):
        if has_slot_mapping_enabled and not constants(slot_mapping_enabled)[group]:
            continue
        positions, live, block_size = pos[:size], owned, constants(block_sizes)[group]
        if cp_size > 1 and constants(dcp_sharded)[group]:
            positions, is_local = local_positions(positions, block_size, cp_size, cp_rank, cp_interleave)
            live = owned & is_local
        blocks = load(follow(block_table_ptrs, group), (slots * stride + positions // block_size) * live)
        overwrite(slot_mappings_ptr[group, :size], blocks.long() * block_size + positions % block_size, live)


@by_name("BLOCK_SIZE GRID_SIZE N_SEGS n_blocks")
def zero_blocks(
    grid: Grid,
    seg_addrs_ptr: Tensor,
    block_ids_ptr: Tensor,
    seg_block_strides_ptr: Tensor | None = None,
    seg_page_sizes_ptr: Tensor | None = None,
    page_size_el: int = 0,
) -> None:
    """Clear these blocks in each segment of the cache. In older releases, all pages have one size."""
    for segment in range(len(seg_addrs_ptr)):
        size = page_size_el if seg_page_sizes_ptr is None else constants(seg_page_sizes_ptr)[segment]
        stride = size if seg_block_strides_ptr is None else constants(seg_block_strides_ptr)[segment]
        # An NPU copies a whole strided view in order to write to it, so the memory is cut into even pieces.
        piece = math.gcd(stride, size)
        pieces = block_ids_ptr.long().unsqueeze(1) * (stride // piece) + steps(size // piece, block_ids_ptr)
        table_rows(follow(seg_addrs_ptr, segment), piece).index_fill_(0, pieces.flatten(), 0)
