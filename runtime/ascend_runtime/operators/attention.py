"""The attention that every attention operator comes down to: packed or paged, in float32."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ascend_runtime.operators.capture import readable
from ascend_runtime.operators.kv_cache import PagedCache

# Finite, so that a row with nothing to see gives zeros and not NaN.
HIDDEN = -1e30


@dataclass(frozen=True)
class Tile:
    """The scores of some queries of consecutive sequences, each of which has `query_count` queries."""

    sequences: slice
    first_token: int
    query_count: int
    queries: slice
    key_counts: Tensor | int
    """One count for all sequences, or `[sequences, 1, 1]`."""
    width: int
    device: torch.device

    def keys_ahead(self) -> Tensor:
        """How far each key lies after each query, when queries and keys end together."""
        last_query = self.query_count - 1
        behind = torch.arange(
            last_query - self.queries.start, last_query - self.queries.stop, -1, device=self.device
        )
        return torch.arange(1, self.width + 1, device=self.device) + (behind[:, None] - self.key_counts)


Mask = Callable[[Tile], Tensor | None]
"""What to add to a tile's scores: `[queries, width]`, or `[sequences, queries, width]`."""


def no_mask(tile: Tile) -> None:
    return None


def causal_mask(tile: Tile) -> Tensor | None:
    return None if tile.query_count == 1 else (tile.keys_ahead() > 0) * HIDDEN


def _budget(device: torch.device) -> int:
    """The most elements in one temporary: a CPU is quickest within its cache, a device with few launches."""
    return 1 << (20 if device.type == "cpu" else 26)


def _attend(
    query: Tensor,
    keys: Tensor,
    values: Tensor,
    out: Tensor,
    scale: float,
    mask: Mask,
    sequences: slice,
    first_token: int,
    key_counts: Tensor | int,
) -> None:
    """`query` and `out` are `[tokens, heads, head]`; keys and values `[sequences, width, kv_heads, head]`."""
    batch, width, kv_heads, head = keys.shape
    count, heads = len(query) // batch, query.shape[1]
    keys, values = keys.float(), values.float()
    padding = None
    if isinstance(key_counts, Tensor):
        # Slots past a sequence's end may hold NaN, which a mask alone would not stop.
        past_end = torch.arange(width, device=keys.device) >= key_counts
        keys, values = (x.masked_fill(past_end.view(batch, width, 1, 1), 0) for x in (keys, values))
        padding = past_end * HIDDEN
    keys, values = keys.permute(0, 2, 3, 1), values.transpose(1, 2)
    query = (query.float() * scale).view(batch, count, kv_heads, -1, head).permute(0, 2, 3, 1, 4)
    out = out.view(batch, count, kv_heads, heads // kv_heads, -1).permute(0, 2, 3, 1, 4)
    step = max(16, _budget(keys.device) // (batch * heads * width))
    for start in range(0, count, step):
        rows = slice(start, min(start + step, count))
        part, part_out = (query, out) if step >= count else (query[..., rows, :], out[..., rows, :])
        scores = torch.matmul(part.reshape(batch, kv_heads, -1, head), keys)
        tile = Tile(sequences, first_token, count, rows, key_counts, width, keys.device)
        for bias in (mask(tile), padding):
            if bias is not None:
                scores.view(*part.shape[:-1], width).add_(bias.reshape(-1, 1, 1, *bias.shape[-2:]))
        part_out.copy_(torch.matmul(scores.softmax(-1), values).view(part_out.shape))


def attend_packed(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    query_counts: Sequence[int],
    key_counts: Sequence[int],
    scale: float,
    mask: Mask,
    out: Tensor,
) -> None:
    """Sequences lie end to end in `[tokens, heads, head]` tensors. Rows after the last become zero."""
    token = first_key = 0
    for index, (count, width) in enumerate(zip(query_counts, key_counts, strict=True)):
        tokens, keys = slice(token, token + count), slice(first_key, first_key + width)
        if count and width:
            sequence = slice(index, index + 1)
            _attend(
                query[tokens],
                key[None, keys],
                value[None, keys],
                out[tokens],
                scale,
                mask,
                sequence,
                token,
                width,
            )
        elif count:
            out[tokens].zero_()
        token, first_key = tokens.stop, keys.stop
    if token < len(out):
        out[token:].zero_()


def _batches(query_counts: Sequence[int], widths: Sequence[int], most_slots: int) -> Iterator[slice]:
    """Runs of sequences with the same number of queries, whose padded keys fit in `most_slots`."""
    start, widest = 0, 0
    for index, width in enumerate(widths):
        widest = max(widest, width)
        if index > start and (
            query_counts[index] != query_counts[start] or widest * (index + 1 - start) > most_slots
        ):
            yield slice(start, index)
            start, widest = index, width
    if widths:
        yield slice(start, len(widths))


def attend_paged(
    query: Tensor,
    key_cache: PagedCache,
    value_cache: PagedCache,
    kv_heads: int,
    block_table: Tensor,
    query_counts: Sequence[int],
    key_counts: Tensor,
    scale: float,
    mask: Mask,
    out: Tensor,
) -> None:
    """Packed queries attend to cached keys. Rows after the last sequence become zero.

    While a graph is captured the key counts stay on the device, and the whole block table is read.
    """
    capacity = block_table.shape[1] * key_cache.block_size
    known = readable(key_counts)
    widths = key_counts.tolist()[: len(query_counts)] if known else [capacity] * len(query_counts)
    if max(widths, default=0) > capacity:
        raise ValueError(f"A sequence has {max(widths)} tokens, but its block table holds {capacity}.")
    token = 0
    for sequences in _batches(query_counts, widths, _budget(query.device) // (kv_heads * query.shape[-1])):
        batch, width = sequences.stop - sequences.start, max(widths[sequences])
        tokens = slice(token, token + batch * query_counts[sequences.start])
        if tokens.stop > token and width > 0:
            counts: Tensor | int = width
            if not known or min(widths[sequences]) < width:
                counts = key_counts[sequences].to(query.device).view(batch, 1, 1)
            keys, values = (
                cache.read(block_table[sequences], width).view(batch, width, kv_heads, -1)
                for cache in (key_cache, value_cache)
            )
            _attend(query[tokens], keys, values, out[tokens], scale, mask, sequences, token, counts)
        else:
            out[tokens].zero_()
        token = tokens.stop
    if token < len(out):
        out[token:].zero_()
