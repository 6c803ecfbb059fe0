"""The attention that every attention operator comes down to: packed or paged, in float32."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ascend_runtime.operators.capture import readable
from ascend_runtime.operators.kv_cache import PagedCache

# The score of a masked key is finite, so that a row with every key masked does not give NaN.
HIDDEN = -1e30


@dataclass(frozen=True)
class Run:
    """Consecutive sequences that have the same number of queries, and are computed together."""

    size: int
    first_token: int
    query_count: int
    width: int
    """The number of keys that are read for each sequence."""
    key_counts: Tensor | int
    """How many of the keys read are not padding: one count for all, or `[size, 1, 1]`."""
    device: torch.device

    @property
    def tokens(self) -> slice:
        return slice(self.first_token, self.first_token + self.size * self.query_count)

    def keys_ahead(self, queries: slice) -> Tensor:
        """How far each key lies after each of these queries, when queries and keys end together."""
        last = self.query_count - 1
        behind = torch.arange(last - queries.start, last - queries.stop, -1, device=self.device)
        return torch.arange(1, self.width + 1, device=self.device) + (behind[:, None] - self.key_counts)


Mask = Callable[[Run, slice], Tensor | None]
"""What to add to the scores of some queries of a run: `[queries, width]` or `[size, queries, width]`."""


def no_mask(run: Run, queries: slice) -> None:
    return None


def causal_mask(run: Run, queries: slice) -> Tensor | None:
    return None if run.query_count == 1 else (run.keys_ahead(queries) > 0) * HIDDEN


def _budget(device: torch.device) -> int:
    """Return the most elements in one temporary. A CPU gains from its cache, a device from few launches."""
    return 1 << (20 if device.type == "cpu" else 26)


def _runs(query_counts: Sequence[int], widths: Sequence[int], most_slots: int) -> Iterator[slice]:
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


@dataclass(frozen=True)
class Attention:
    """One attention call. Sequences lie end to end in `query` and `out`, which are `[tokens, heads, head]`.

    Rows after the last sequence, and those of a sequence with no keys, become zero.
    """

    query: Tensor
    query_counts: Sequence[int]
    out: Tensor
    scale: float
    mask: Mask
    sinks: Tensor | None = None
    """A score for each head that takes its share of the softmax, and has no value."""
    log_sums: Tensor | None = None
    """It receives the log-sum-exp of each row's scores, `[tokens, heads]`, unless the row has no keys."""

    def __post_init__(self) -> None:
        if sum(self.query_counts) > len(self.query) or min(self.query_counts, default=0) < 0:
            raise ValueError(f"Sequences of {self.query_counts} tokens do not fit in {len(self.query)} rows.")

    def over_packed(self, key: Tensor, value: Tensor, key_counts: Sequence[int]) -> None:
        token = first_key = 0
        for count, width in zip(self.query_counts, key_counts, strict=True):
            run, keys = Run(1, token, count, width, width, key.device), slice(first_key, first_key + width)
            if count and width:
                self._attend(run, *(x[None, keys].transpose(1, 2).float() for x in (key, value)))
            else:
                self.out[run.tokens].zero_()
            token, first_key = token + count, keys.stop
        self._clear_from(token)

    def over_paged(
        self,
        keys: PagedCache,
        values: PagedCache,
        kv_heads: int,
        block_table: Tensor,
        key_counts: Tensor,
        key_tails: PagedCache | None = None,
    ) -> None:
        """While a graph is captured, the key counts stay on the device and the whole table is read.

        MLA keeps the end of each key in `key_tails`, and its values are its `keys`, which are read once.
        """
        device, sequences = self.query.device, len(self.query_counts)
        if min(len(key_counts), len(block_table)) < sequences:
            raise ValueError(
                f"Got {len(key_counts)} lengths and {len(block_table)} tables for {sequences} sequences."
            )
        capacity, known = block_table.shape[1] * keys.block_size, readable(key_counts)
        widths = key_counts.tolist()[:sequences] if known else [capacity] * sequences
        if max(widths, default=0) > capacity:
            raise ValueError(f"A sequence has {max(widths)} tokens, but its block table holds {capacity}.")
        token = 0
        for rows in _runs(self.query_counts, widths, _budget(device) // (kv_heads * self.query.shape[-1])):
            size, width = rows.stop - rows.start, max(widths[rows])
            even = known and min(widths[rows]) == width
            counts = width if even else key_counts[rows].to(device).view(size, 1, 1)
            run = Run(size, token, self.query_counts[rows.start], width, counts, device)
            if run.query_count and width:
                wanted = block_table[rows], width, kv_heads, torch.float32
                key = keys.read(*wanted)
                value = key if values is keys else values.read(*wanted)
                if key_tails is not None:
                    key = torch.cat((key, key_tails.read(*wanted)), -1)
                self._attend(run, key, value)
            else:
                self.out[run.tokens].zero_()
            token = run.tokens.stop
        self._clear_from(token)

    def _clear_from(self, token: int) -> None:
        if token < len(self.out):
            self.out[token:].zero_()

    def _attend(self, run: Run, keys: Tensor, values: Tensor) -> None:
        size, kv_heads, width, head = keys.shape
        count, heads = run.query_count, self.query.shape[1]
        past_end = None
        if isinstance(run.key_counts, Tensor):
            # Slots past a sequence's end may hold NaN, which a weight of zero would not stop.
            past_end = torch.arange(width, device=run.device) >= run.key_counts
            values.masked_fill_(past_end.unsqueeze(3), 0)
        # The query heads that share a key head become more rows of one product, so no key is repeated.
        grouped = (size, count, kv_heads, heads // kv_heads, -1)
        query = (self.query[run.tokens].float() * self.scale).view(grouped).permute(0, 2, 3, 1, 4)
        out = self.out[run.tokens].view(grouped).permute(0, 2, 3, 1, 4)
        step = max(16, _budget(run.device) // (size * heads * width))
        for start in range(0, count, step):
            rows = slice(start, min(start + step, count))
            part, part_out = (query, out) if step >= count else (query[..., rows, :], out[..., rows, :])
            scores = torch.matmul(part.reshape(size, kv_heads, -1, head), keys.mT)
            scores = scores.view(*part.shape[:-1], width)
            if (bias := self.mask(run, rows)) is not None:
                scores.add_(bias.reshape(-1, 1, 1, *bias.shape[-2:]))
            if past_end is not None:
                scores.masked_fill_(past_end.view(size, 1, 1, 1, width), HIDDEN)
            if self.log_sums is not None:
                sums = self.log_sums[run.tokens].view(grouped[:-1]).permute(0, 2, 3, 1)
                found = scores.logsumexp(-1)
                sums[..., rows].copy_(found.masked_fill(found < HIDDEN / 2, -torch.inf))
            weights = self._softmax(scores).reshape(size, kv_heads, -1, width)
            part_out.copy_(torch.matmul(weights, values).view(part_out.shape))

    def _softmax(self, scores: Tensor) -> Tensor:
        if self.sinks is None:
            return scores.softmax(-1)
        sinks = self.sinks.float().view(1, scores.shape[1], -1, 1, 1).expand(*scores.shape[:-1], 1)
        return torch.cat((scores, sinks), -1).softmax(-1)[..., :-1]
