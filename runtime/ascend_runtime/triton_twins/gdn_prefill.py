"""The steps of a GDN prefill that work within chunks. All chunks of all sequences are one batch.

Tensors are `[batch, tokens, heads, ...]`. Sequences of different lengths lie end to end in a batch of one.
"""

import torch
from torch import Tensor

from ascend_runtime.engine_hooks import by_name
from ascend_runtime.operators.arguments import require_one_of
from ascend_runtime.triton_twins.indexing import Grid, load, spans, steps

_BLOCK = 16


class _ChunkLayout:
    """Cuts tokens into chunks, of which a sequence's last is padded with zeros, and joins them again."""

    def __init__(self, like: Tensor, cu_seqlens: Tensor | None, size: int) -> None:
        batch, length = like.shape[:2]
        starts = steps(batch + 1, like) * length if cu_seqlens is None else cu_seqlens.long()
        count, tokens = len(starts) - 1, batch * length
        firsts = torch.cat((starts.new_zeros(1), ((starts.diff() + size - 1) // size).cumsum(0)))
        # Only the device knows how many chunks there are, so some at the end may be empty.
        sequence, chunk, is_used = spans(firsts, count, tokens // size + count)
        self._tokens = (starts[sequence] + chunk * size).unsqueeze(1) + steps(size, like)
        self._is_padding = (self._tokens >= starts[sequence + 1].unsqueeze(1)) | ~is_used.unsqueeze(1)
        sequence, step, _ = spans(starts, count, tokens)
        self._places = firsts[sequence] * size + step

    def cut(self, x: Tensor) -> Tensor:
        """Turn `[batch, tokens, heads, width]` into float32 `[chunks, heads, size, width]`."""
        chunks = load(x.flatten(0, 1), self._tokens).float()
        return chunks.masked_fill_(self._is_padding[..., None, None], 0).transpose(1, 2)

    def cut_by_head(self, x: Tensor, heads: int) -> Tensor:
        """Turn a number for each head and token, in that order, into `[chunks, heads, size, 1]`."""
        return self.cut(x.reshape(heads, -1).t()[None, ..., None])

    def join(self, chunks: Tensor, out: Tensor) -> None:
        out.copy_(load(chunks.transpose(1, 2).flatten(0, 1), self._places).view(out.shape))


def _for_each_head(keys: Tensor, heads: int) -> Tensor:
    return keys.unsqueeze(2).expand(-1, -1, heads // keys.shape[1], -1, -1).flatten(1, 2)


@by_name("chunk_indices T H BLOCK_T HAS_SCALE IS_VARLEN")
def cumulative_sums(
    grid: Grid,
    s: Tensor,
    o: Tensor,
    scale: float | None,
    cu_seqlens: Tensor | None,
    reverse: bool,
    head_first: bool,
    chunk_size: int,
) -> None:
    require_one_of("chunk_local_cumsum_scalar_kernel", "HEAD_FIRST", head_first, (False,))
    chunks = _ChunkLayout(s, cu_seqlens, chunk_size)
    values = chunks.cut(s.unsqueeze(3))
    sums = values.flip(2).cumsum(2).flip(2) if reverse else values.cumsum(2)
    chunks.join(sums if scale is None else sums * scale, o)


@by_name("chunk_indices T B bh_step task_num num_core Hg K BK IS_VARLEN USE_G")
def key_products(
    grid: Grid,
    k: Tensor,
    beta: Tensor,
    g_cumsum: Tensor | None,
    a: Tensor,
    cu_seqlens: Tensor | None,
    h: int,
    bt: int,
) -> None:
    """Multiply each key by the earlier ones of its chunk, by its strength, and by the decay between them."""
    chunks = _ChunkLayout(k, cu_seqlens, bt)
    keys = chunks.cut(k)
    products = _for_each_head(keys @ keys.mT, h) * chunks.cut_by_head(beta, h)
    if g_cumsum is not None:
        decay = chunks.cut_by_head(g_cumsum, h)
        between = decay - decay.mT
        products *= between.masked_fill(between > 0, -torch.inf).exp()
    chunks.join(products.tril(-1), a)


def _diagonal(matrices: Tensor, size: int, below: int = 0, every: int = 1) -> Tensor:
    """Return every so many square blocks of a diagonal, on a new axis before the last two."""
    starts = range(0, matrices.shape[-1] - below * size, every * size)
    down = below * size
    return torch.stack([matrices[..., at + down : at + down + size, at : at + size] for at in starts], -3)


def _invert(lower: Tensor, inverses: Tensor) -> Tensor:
    """Return the inverse of `I + lower`, given those of its diagonal blocks, which are joined in pairs."""
    while inverses.shape[-3] > 1:
        first, second = inverses[..., ::2, :, :], inverses[..., 1::2, :, :]
        corner = -(second @ _diagonal(lower, first.shape[-1], below=1, every=2) @ first)
        halves = torch.cat((first, torch.zeros_like(first)), -1), torch.cat((corner, second), -1)
        inverses = torch.cat(halves, -2)
    return inverses.squeeze(-3)


@by_name("chunk_indices T H IS_VARLEN LARGE_BLOCK_T EXTRACT_SLICE_STRIDE_1")
def invert_blocks(grid: Grid, a: Tensor, ad: Tensor, cu_seqlens: Tensor | None, bt: int) -> None:
    """Invert the diagonal blocks of `I + a`, where `a` is strictly lower triangular in each chunk."""
    chunks = _ChunkLayout(a, cu_seqlens, bt)
    blocks = _diagonal(chunks.cut(a), _BLOCK)
    # The axes before a block's are merged, because an NPU multiplies tensors of at most six axes.
    lower = blocks.flatten(0, 2)
    inverses = _invert(lower, lower.new_ones(len(lower), _BLOCK, 1, 1))
    chunks.join(inverses.view(*blocks.shape[:2], bt, _BLOCK), ad)


@by_name("chunk_indices T H IS_VARLEN")
def merge_inverses(grid: Grid, a: Tensor, ad: Tensor, ai: Tensor, cu_seqlens: Tensor | None, bt: int) -> None:
    chunks = _ChunkLayout(a, cu_seqlens, bt)
    chunks.join(_invert(chunks.cut(a), chunks.cut(ad).unflatten(2, (-1, _BLOCK))), ai)


@by_name("chunk_indices T Hg K V BK BV IS_VARLEN")
def solved_keys_and_values(
    grid: Grid,
    k: Tensor,
    v: Tensor,
    beta: Tensor,
    w: Tensor,
    u: Tensor,
    a: Tensor,
    g: Tensor,
    cu_seqlens: Tensor | None,
    h: int,
    bt: int,
) -> None:
    """Apply each chunk's inverse to its weighted values, giving `u`, and to its decayed keys, giving `w`."""
    chunks = _ChunkLayout(k, cu_seqlens, bt)
    inverses, strength = chunks.cut(a), chunks.cut_by_head(beta, h)
    chunks.join(inverses @ (chunks.cut(v) * strength), u)
    keys = _for_each_head(chunks.cut(k), h)
    chunks.join(inverses @ (keys * (strength * chunks.cut_by_head(g, h).exp())), w)
