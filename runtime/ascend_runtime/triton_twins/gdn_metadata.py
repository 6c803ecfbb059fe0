"""The V2 runner's tables that tell a GDN layer where each request's tokens and states are."""

import torch
from torch import Tensor

from ascend_runtime.engine_hooks import by_name
from ascend_runtime.triton_twins.indexing import Grid, flat, load, rows, spans, steps, store
from ascend_runtime.triton_twins.pointers import follow


def _state_columns(seq_lens: Tensor, block_size: int, width: int) -> Tensor:
    """A request's states start at the block of its last token."""
    return ((seq_lens - 1) // block_size).clamp(min=0).unsqueeze(1) + steps(width, seq_lens)


@by_name(
    "TABLE_ROW_STRIDE TABLE_COL_STRIDE SEQ_LEN_STRIDE ACCEPTED_STRIDE STATE_BLOCK CONV_NUMEL "
    "BLOCK CLEAR_BLOCK"
)
def sort_requests(
    grid: Grid,
    block_table: Tensor,
    seq_lens: Tensor,
    query: Tensor,
    accepted: Tensor,
    layout: Tensor,
    spec_states: Tensor,
    non_spec_states: Tensor,
    conv_indices: Tensor,
    sequence_masks: Tensor,
    spec_query: Tensor,
    non_spec_query: Tensor,
    spec_lengths: Tensor,
    non_spec_lengths: Tensor,
    accepted_out: Tensor,
    spec_tokens: Tensor,
    non_spec_tokens: Tensor,
    initial_state: Tensor,
    prefill_query: Tensor,
    conv_output: Tensor | None,
    num_reqs: int,
    num_rows: int,
    num_decodes: int,
    num_decode_tokens: int,
    has_spec: bool,
    has_prefill: bool,
    spec_width: int,
    mixed_spec: bool,
    block_size: int,
    pad_block_id: int,
) -> None:
    """Describe the requests with drafts in one set of tables, and the others in another.

    Where a batch has both, `layout` gives each request its row there, negative for the others, and its first
    token. Rows beyond `num_reqs` pad the batch to a graph's size.
    """
    if conv_output is not None:
        conv_output.zero_()
    row = steps(num_rows, query)
    active, bounds = row < num_reqs, query[steps(num_rows + 1, query).clamp(max=num_reqs)]
    length, total = bounds.diff(), load(seq_lens, row) * active
    columns = _state_columns(total, block_size, spec_width).clamp(max=block_table.shape[1] - 1)
    states = load(block_table, row).gather(1, columns).masked_fill(~active.unsqueeze(1), pad_block_id)
    place, begin, is_spec = row, bounds[:-1], torch.full_like(active, has_spec)
    if mixed_spec:
        place, begin = rows(layout, num_rows, 2).unbind(1)
        place, is_spec = torch.where(place >= 0, place, -place - 1), place >= 0

    def put(table: Tensor, values: Tensor, mask: Tensor, offset: int = 0) -> None:
        if mixed_spec or offset < 0:
            store(flat(table), place + offset, values, mask)
        else:
            flat(table)[offset : offset + num_rows] = values

    def put_after_zero(table: Tensor, values: Tensor, mask: Tensor, first: int = 0) -> None:
        flat(table)[:1].zero_()
        put(flat(table)[1:], values, mask, -first)

    if has_spec:
        sequence_masks[:num_rows] = active & is_spec
        step = steps(spec_width, row)
        store(flat(spec_states), place.unsqueeze(1) * spec_width + step, states, is_spec.unsqueeze(1))
        put(conv_indices, states[:, 0], is_spec)
        put(accepted_out, load(accepted, row).masked_fill(~active, 1), is_spec)
        put_after_zero(spec_query, begin + length, is_spec)
        put_after_zero(spec_lengths, length, is_spec)
        if not mixed_spec:
            tokens = begin.unsqueeze(1) + step
            store(spec_tokens, tokens, tokens, step < length.unsqueeze(1))
    if mixed_spec or not has_spec:
        put(non_spec_states, states[:, 0], ~is_spec)
        put_after_zero(non_spec_query, begin + length, ~is_spec)
        put_after_zero(non_spec_lengths, length, ~is_spec)
        if has_prefill:
            put(initial_state, total > length, ~is_spec)
            prefills = ~is_spec & (place >= num_decodes)
            put_after_zero(prefill_query, begin + length - num_decode_tokens, prefills, num_decodes)
    if mixed_spec:
        size = len(spec_tokens) + len(non_spec_tokens)
        owner, step, owned = spans(bounds, num_rows, size)
        for table, mask in ((spec_tokens, is_spec), (non_spec_tokens, ~is_spec)):
            store(table, begin[owner] + step, steps(size, row), owned & mask[owner])


@by_name("STATE_ROW_STRIDE STATE_COL_STRIDE QUERY_STRIDE ACCEPTED_STRIDE BLOCK_SLOTS BLOCK")
def pad_for_graph(
    grid: Grid,
    state_source: Tensor,
    query_source: Tensor,
    accepted_source: Tensor,
    token_source: Tensor,
    state_output: Tensor,
    query_output: Tensor,
    accepted_output: Tensor,
    token_output: Tensor,
    mask_output: Tensor,
    lengths_output: Tensor,
    actual_rows: int,
    graph_rows: int,
    token_count: int,
    width: int,
) -> None:
    """Copy the tables of a step with drafts into a graph's buffers. The spare rows have no tokens."""
    state_output[:actual_rows] = state_source[:actual_rows, :width]
    state_output[actual_rows:graph_rows].zero_()
    accepted_output[:actual_rows] = accepted_source[:actual_rows]
    accepted_output[actual_rows:graph_rows].fill_(1)
    row = steps(graph_rows + 1, query_source)
    mask_output[:graph_rows] = row[:-1] < actual_rows
    bounds = query_source[row.clamp(max=actual_rows)]
    query_output[: graph_rows + 1] = bounds
    lengths_output[: graph_rows + 1] = torch.cat((bounds[:1], bounds.diff()))
    token_output[:token_count] = token_source[:token_count]


@by_name("BLOCK")
def copy_for_graph(
    grid: Grid,
    pointers: Tensor,
    actual_rows: int,
    graph_rows: int,
    width: int,
    source_row_stride: int,
    source_col_stride: int,
    pad_value: int,
    clear_width: int,
    clear_value: int,
) -> None:
    """Each group has three addresses: its states' blocks, a graph's buffer for them, and one to clear."""
    for first in range(0, 3 * grid[0], 3):
        out = rows(follow(pointers, first + 1), graph_rows, width)
        if actual_rows:
            strides = source_row_stride, source_col_stride
            out[:actual_rows] = follow(pointers, first).as_strided((actual_rows, width), strides)
        out[actual_rows:].fill_(pad_value)
        if clear_width:
            follow(pointers, first + 2)[: graph_rows * clear_width].fill_(clear_value)


@by_name("seq_stride MAX_REQS")
def state_blocks(
    grid: Grid,
    table_ptrs: Tensor,
    seq_lens: Tensor,
    output: Tensor,
    table_stride: int,
    num_reqs: int,
    state_slots: int,
    cache_block_size: int,
) -> None:
    columns = _state_columns(seq_lens[:num_reqs], cache_block_size, state_slots)
    entries = steps(num_reqs, columns).unsqueeze(1) * table_stride + columns
    for group in range(grid[1]):
        output[group, :num_reqs] = load(follow(table_ptrs, group), entries)


@by_name()
def note_accepted(
    grid: Grid,
    idx_mapping_ptr: Tensor,
    num_accepted_ptr: Tensor,
    num_sampled_ptr: Tensor | None = None,
    num_sampled: int = 1,
) -> None:
    """One kernel takes a count for each request, and another takes one count for all."""
    slots = idx_mapping_ptr[: grid[0]]
    counts = torch.full_like(slots, num_sampled) if num_sampled_ptr is None else num_sampled_ptr[: grid[0]]
    store(num_accepted_ptr, slots, counts.clamp(min=1), slots >= 0)
