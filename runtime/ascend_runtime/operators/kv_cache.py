"""The paged key and value caches, in each family's layout."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ascend_runtime.operators.arguments import require_one_of, require_unset
from ascend_runtime.operators.pages import put, take


@dataclass(frozen=True)
class PagedCache:
    """One cache: ND is `[blocks, block, heads, head]`, NZ is `[blocks, heads * head / w, block, w]`."""

    storage: Tensor
    nz: bool

    @classmethod
    def of(cls, storage: Tensor, heads: int) -> "PagedCache":
        """ATB is told no layout. A cache whose third dimension is not the heads is NZ."""
        return cls(storage, nz=storage.dim() == 4 and storage.shape[2] != heads)

    @property
    def block_size(self) -> int:
        return self.storage.shape[2 if self.nz else 1]

    def _by_slot(self, blocks: Tensor) -> Tensor:
        return blocks.transpose(1, 2) if self.nz else blocks

    def read(self, block_table: Tensor, length: int, heads: int, dtype: torch.dtype) -> Tensor:
        """Return a copy of the first `length` slots of each sequence: `[sequences, heads, length, head]`."""
        table, slots = block_table[:, : -(-length // self.block_size)], min(length, self.block_size)
        # Whole blocks are the quickest to gather. Unused entries of a table may be -1.
        blocks = self._by_slot(take(self.storage, table.flatten()))[:, :slots]
        if not self.nz or blocks.shape[2] % heads:
            blocks = blocks.flatten(2).unsqueeze(3)
        by_head = blocks.view(*table.shape, slots, heads, -1, blocks.shape[3]).permute(0, 3, 1, 2, 4, 5)
        # One pass changes both the order and the dtype.
        copy = by_head.to(dtype, memory_format=torch.contiguous_format, copy=True)
        return copy.view(len(table), heads, table.shape[1] * slots, -1)[:, :, :length]

    def write(self, rows: Tensor, slots: Tensor) -> None:
        """Store one row in each slot. Rows whose slot is negative are padding."""
        put(self._by_slot(self.storage), slots, rows, in_blocks=True)


def reshape_and_cache(
    key: Tensor, value: Tensor, key_cache: Tensor, value_cache: Tensor, slot_indices: Tensor
) -> None:
    PagedCache.of(key_cache, key.shape[1]).write(key, slot_indices)
    PagedCache.of(value_cache, value.shape[1]).write(value, slot_indices)


def scatter_pa_kv_cache(
    key: Tensor,
    value: Tensor,
    key_cache: Tensor,
    value_cache: Tensor,
    slot_mapping: Tensor,
    *,
    compress_lens: Tensor | None = None,
    compress_seq_offsets: Tensor | None = None,
    seq_lens: Tensor | None = None,
    cache_mode: str | None = "PA_NZ",
) -> None:
    name = "npu_scatter_pa_kv_cache"
    require_unset(
        name, compress_lens=compress_lens, compress_seq_offsets=compress_seq_offsets, seq_lens=seq_lens
    )
    require_one_of(name, "cache_mode", cache_mode, (None, "Norm", "PA_NZ"))
    PagedCache(key_cache, nz=cache_mode == "PA_NZ").write(key, slot_mapping)
    PagedCache(value_cache, nz=cache_mode == "PA_NZ").write(value, slot_mapping)


def gather_pa_kv_cache(
    key_cache: Tensor,
    value_cache: Tensor,
    block_tables: Tensor,
    seq_lens: Tensor,
    key: Tensor,
    value: Tensor,
    *,
    seq_offset: Tensor | None = None,
    is_seq_lens_cumsum: bool = False,
) -> None:
    lengths = (seq_lens.diff() if is_seq_lens_cumsum else seq_lens).tolist()
    offsets = [0] * len(lengths) if seq_offset is None else seq_offset.tolist()
    for storage, out in ((key_cache, key), (value_cache, value)):
        # The output is `[tokens, heads, head]` for an ND cache, and `[tokens, heads * head]` for an NZ one.
        cache, start = PagedCache(storage, nz=out.dim() == 2), 0
        for row, (length, offset) in enumerate(zip(lengths, offsets, strict=True)):
            if length:
                tokens = cache.read(block_tables[row : row + 1], offset + length, 1, out.dtype)[0, 0, offset:]
                out[start : start + length] = tokens.reshape(length, *out.shape[1:])
                start += length


def paged_cache_load(
    key_cache: Tensor,
    value_cache: Tensor,
    block_table: Tensor,
    context_lens: Tensor,
    *,
    seq_starts: Tensor | None = None,
    cumsum: bool = False,
    key: Tensor,
    value: Tensor,
) -> tuple[Tensor, Tensor]:
    places = key_cache, value_cache, block_table, context_lens
    gather_pa_kv_cache(*places, key, value, seq_offset=seq_starts, is_seq_lens_cumsum=cumsum)
    return key, value
