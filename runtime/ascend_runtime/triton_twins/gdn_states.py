"""Moving a GDN layer's states between cache blocks, which prefix caching needs at each block's end.

A request has a state for each of its drafts. The convolution's lie along the window in one block, and the
recurrent ones lie in consecutive blocks. `bias` says which of them was accepted.
"""

import math
from dataclasses import dataclass, fields
from typing import Any

import torch
from torch import Tensor

from ascend_runtime.engine_hooks import by_name
from ascend_runtime.operators.arguments import require_one_of
from ascend_runtime.triton_twins.block_tables import table_rows
from ascend_runtime.triton_twins.indexing import Grid, load, rows, steps, store
from ascend_runtime.triton_twins.pointers import constants, follow

_OF_SIZE = {1: torch.int8, 2: torch.float16, 4: torch.float32}


@dataclass(frozen=True)
class _States:
    """The kernels' tables, with an entry for each state of each layer. Strides are in bytes."""

    block_table_ptrs_ptr: Tensor
    block_table_stride_req: int
    state_base_addrs_ptr: Tensor
    state_block_strides_ptr: Tensor
    state_elem_sizes_ptr: Tensor
    state_inner_sizes_ptr: Tensor
    state_conv_widths_ptr: Tensor
    state_group_indices_ptr: Tensor
    state_dim_row_count_ptr: Tensor
    state_dim_row_stride_ptr: Tensor
    conv_state_dim_first: bool

    def move(
        self,
        slots: Tensor,
        source: Tensor,
        target: Tensor,
        bias: Tensor,
        recurrent: Tensor | None,
        live: Tensor,
    ) -> None:
        """Move the states of the `live` slots between columns of their block tables.

        The recurrent states come from the column `recurrent`, or stay where they are.
        """
        # On the host it costs nothing to look, and most steps move nothing.
        if live.is_cpu and not live.any():
            return
        columns = torch.stack((source, target, source if recurrent is None else recurrent)).long()
        entries = ((slots * self.block_table_stride_req + columns) * live).unsqueeze(2)
        indices: dict[tuple[int, ...], Tensor] = {}
        for state, group in enumerate(constants(self.state_group_indices_ptr)):
            size, width = (
                constants(x)[state] for x in (self.state_elem_sizes_ptr, self.state_conv_widths_ptr)
            )
            if width == 0 and recurrent is None:
                continue
            stride = constants(self.state_block_strides_ptr)[state] // size
            inner = constants(self.state_inner_sizes_ptr)[state]
            count, apart = 1, 0
            if width and self.conv_state_dim_first:
                count = constants(self.state_dim_row_count_ptr)[state]
                apart = constants(self.state_dim_row_stride_ptr)[state] // size
            # An NPU copies a whole strided view in order to index it, so the memory is cut into even pieces.
            piece = math.gcd(stride, inner, apart)
            # The layers of a group share their blocks, and so their indices.
            if (key := (group, stride, inner, width, count, apart)) not in indices:
                blocks = load(follow(self.block_table_ptrs_ptr, group), entries).long() * (stride // piece)
                along = steps((width or 1) * inner // piece, slots).repeat(count, 1)
                places = (along + steps(count, slots).unsqueeze(1) * (apart // piece)).flatten()
                skipped = bias.unsqueeze(1) * (inner // piece if width else 0)
                moved = live.unsqueeze(1) & (along.flatten() + skipped < along.shape[1])
                # What stays is a copy of the null block's first piece onto itself.
                pair = torch.stack((blocks[0 if width else 2] + skipped, blocks[1]))
                indices[key] = ((pair + places) * moved).flatten(1)
            pieces = table_rows(follow(self.state_base_addrs_ptr, state, _OF_SIZE[size]), piece)
            pieces[indices[key][1]] = pieces.index_select(0, indices[key][0])


_STATES = tuple(field.name for field in fields(_States))


def _slots(idx_mapping: Tensor | None, count: int, like: Tensor) -> tuple[Tensor, Tensor]:
    slots = steps(count, like) if idx_mapping is None else idx_mapping[:count].long()
    return slots.clamp(min=0), slots >= 0


@by_name("BLOCK_SIZE")
def plan_moves(
    grid: Grid,
    idx_mapping_ptr: Tensor,
    state_idx_ptr: Tensor,
    num_computed_tokens_ptr: Tensor,
    query_start_loc_ptr: Tensor,
    num_accepted_tokens_ptr: Tensor,
    src_col_ptr: Tensor,
    src_off_ptr: Tensor,
    num_reqs: int,
    mamba_block_size: int,
    has_idx_mapping: bool = True,
) -> None:
    """Note where each request's state is, and point it at the block in which this step ends."""
    slots, live = _slots(idx_mapping_ptr if has_idx_mapping else None, num_reqs, state_idx_ptr)
    old, accepted = state_idx_ptr[slots], num_accepted_tokens_ptr[slots]
    new = (
        num_computed_tokens_ptr[slots] + query_start_loc_ptr[: num_reqs + 1].diff() - 1
    ) // mamba_block_size
    store(src_col_ptr, slots, old, live)
    store(src_off_ptr, slots, (accepted - 1).clamp(min=0), live)
    store(state_idx_ptr, slots, new, live)
    store(num_accepted_tokens_ptr, slots, torch.ones_like(new), live & (old >= 0) & (old != new))


@by_name("COPY_BLOCK_SIZE TEMPORAL_TILES", more=_STATES)
def move_before_step(
    grid: Grid,
    mamba_state_idx_ptr: Tensor,
    src_col_ptr: Tensor,
    token_bias_ptr: Tensor,
    idx_mapping_ptr: Tensor,
    num_reqs: int,
    has_idx_mapping: bool,
    zero_temporal_token_bias: bool,
    **states: Any,
) -> None:
    slots, live = _slots(idx_mapping_ptr if has_idx_mapping else None, num_reqs, src_col_ptr)
    source, target, bias = src_col_ptr[slots], mamba_state_idx_ptr[slots], token_bias_ptr[slots]
    recurrent = source if zero_temporal_token_bias else source + bias
    _States(**states).move(slots, source, target, bias, recurrent, live & (source >= 0) & (source != target))


@by_name("COPY_BLOCK_SIZE TEMPORAL_TILES num_scheduled_tokens_ptr num_draft_tokens_ptr", more=_STATES)
def move_after_step(
    grid: Grid,
    num_accepted_tokens_ptr: Tensor,
    mamba_state_idx_ptr: Tensor,
    num_computed_tokens_ptr: Tensor,
    num_accepted_tokens_out_ptr: Tensor,
    idx_mapping_ptr: Tensor,
    num_reqs: int,
    block_size: int,
    has_idx_mapping: bool,
    precomputed_new_computed: bool,
    skip_temporal_state_copy: bool,
    **states: Any,
) -> None:
    """Where the accepted tokens have filled a block, keep the state at its end in that block."""
    name = "postprocess_mamba_fused_kernel"
    require_one_of(name, "PRECOMPUTED_NEW_COMPUTED", precomputed_new_computed, (True,))
    slots, live = _slots(idx_mapping_ptr if has_idx_mapping else None, num_reqs, mamba_state_idx_ptr)
    computed, source = num_computed_tokens_ptr[slots], mamba_state_idx_ptr[slots]
    bias, target = num_accepted_tokens_ptr[slots] - 1 - computed % block_size, computed // block_size - 1
    live &= bias >= 0
    store(num_accepted_tokens_out_ptr, slots, torch.ones_like(bias), live & (source == target))
    recurrent = None if skip_temporal_state_copy else source + bias
    _States(**states).move(slots, source, target, bias, recurrent, live & ((source != target) | (bias > 0)))


@by_name("BLOCK_SIZE")
def clear_new(
    grid: Grid, states_ptr: Tensor, has_initial_state_ptr: Tensor, inner_size: int, row_stride: int
) -> None:
    """A request that starts from nothing must not see the state that its block held before."""
    rows(states_ptr, grid[0], inner_size, row_stride).masked_fill_(~has_initial_state_ptr.unsqueeze(1), 0)
