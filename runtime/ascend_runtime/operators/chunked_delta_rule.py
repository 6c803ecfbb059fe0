"""The gated delta rule, a chunk of tokens at a time: the prefill of gated delta networks (GDN).

It has three stages, which some chips run as separate operators. The first writes each chunk's changes to the
state as `u - w S`. The second carries `S`, which is `[key, value]` here, from chunk to chunk. The third reads
the outputs. Between them, `g` is the sum of the log decays since the chunk began.
"""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor

from ascend_runtime.operators.arguments import require_defaults, require_one_of
from ascend_runtime.operators.delta_rule import for_each_value_head, l2_normalised

_CHUNK = 64


class _Chunks:
    """How the sequences in `[batch, heads, tokens, ...]` are cut into chunks, padded to one size."""

    def __init__(self, values: Tensor, cu_seqlens: Sequence[int] | None, size: int | None) -> None:
        self._batch, self._heads, self._tokens = values.shape[:3]
        total, size = self._batch * self._tokens, size or _CHUNK
        bounds = list(pairwise(cu_seqlens or range(0, total + 1, self._tokens)))
        if bounds[-1][1] > total or any(start > stop for start, stop in bounds):
            raise ValueError(f"Sequences that start at {cu_seqlens} do not fit in {total} tokens.")
        self.counts = [-(-(stop - start) // size) for start, stop in bounds]
        """The number of chunks in each sequence."""
        spans = [(first, stop) for start, stop in bounds for first in range(start, stop, size)]
        firsts, stops = torch.tensor(spans, device="cpu").view(-1, 2, 1).unbind(1)
        tokens = firsts + torch.arange(size, device="cpu")
        real = tokens < stops
        places = torch.full((total,), -1, device="cpu")
        places[tokens[real]] = torch.arange(tokens.numel(), device="cpu")[real.flatten()]
        self._sources = tokens.minimum(stops - 1).to(values.device)
        self._padding, self._places = (~real).to(values.device), places.to(values.device)

    def cut(self, x: Tensor, repeat_last: bool = False) -> Tensor:
        """Return `[value heads, chunks, size, ...]` in float32. Padding is zero, or the last token again."""
        x = x.transpose(0, 1).flatten(1, 2).index_select(1, self._sources.flatten()).float()
        x = x.unflatten(1, self._sources.shape)
        if not repeat_last:
            x = x.masked_fill(self._padding.view(*self._padding.shape, *[1] * (x.dim() - 3)), 0)
        return for_each_value_head(x, self._heads, 0)

    def joined(self, x: Tensor, dtype: torch.dtype) -> Tensor:
        """Undo `cut`. Tokens of no sequence become zero."""
        x = x.flatten(1, 2).index_select(1, self._places.clamp(min=0))
        x = x.masked_fill((self._places < 0).view(-1, *[1] * (x.dim() - 2)), 0)
        return torch.unflatten(x, 1, (self._batch, self._tokens)).transpose(0, 1).to(dtype).contiguous()


def _decays(g: Tensor) -> Tensor:
    """How much of each token's change is left at each later token of its chunk."""
    return (g[..., :, None] - g[..., None, :]).clamp(max=0).exp().tril()


def _inverse_of_one_plus(lower: Tensor) -> Tensor:
    """Invert `I + L`, reading `L` below the diagonal only. An NPU has no quick triangular solver.

    Each round joins the inverses of neighbouring diagonal blocks into that of a block twice as large.
    """
    index = torch.arange(lower.shape[-1], device=lower.device)
    inverse, size = (index[:, None] == index).float(), 1
    while size < len(index):
        block = index // size
        corner = (block[:, None] == block + 1) & (block % 2 == 0)
        inverse = inverse - inverse @ (lower * corner) @ inverse
        size *= 2
    return inverse


def _changes(k: Tensor, v: Tensor, g: Tensor, beta: Tensor) -> tuple[Tensor, Tensor]:
    beta = beta[..., None]
    inverse = _inverse_of_one_plus((k * beta) @ k.mT * _decays(g))
    return inverse @ (k * beta * g.exp()[..., None]), inverse @ (v * beta)


def _carry(
    counts: Sequence[int], k: Tensor, w: Tensor, u: Tensor, g: Tensor, initial: Tensor | None
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the state before each chunk, each token's change, and each sequence's last state."""
    shape = (len(k), k.shape[-1], u.shape[-1])
    initial = k.new_zeros((len(counts), *shape)) if initial is None else initial.float()
    left = g[..., -1].exp()[..., None, None]
    k = (k * (g[..., -1:] - g).exp()[..., None]).mT
    before: list[Tensor] = []
    changes, last = [], []
    for count, state in zip(counts, initial, strict=True):
        for chunk in range(len(before), len(before) + count):
            before.append(state)
            changes.append(u[:, chunk] - w[:, chunk] @ state)
            state = torch.addcmul(k[:, chunk] @ changes[-1], state, left[:, chunk])
        last.append(state)
    return torch.stack(before, 1), torch.stack(changes, 1), torch.stack(last)


def _outputs(q: Tensor, k: Tensor, changes: Tensor, before: Tensor, g: Tensor, scale: float) -> Tensor:
    return ((q * g.exp()[..., None]) @ before + (q @ k.mT * _decays(g)) @ changes) * scale


def compute_wy(
    q: Tensor, k: Tensor, v: Tensor, g: Tensor, beta: Tensor, chunk_size: int
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    """The first stage. It takes `[batch, tokens, heads, ...]`, and returns q, k, w, u and g by head."""
    q, k, v, g, beta = (x.transpose(1, 2) for x in (q, k, v, g, beta))
    chunks = _Chunks(v, None, chunk_size)
    g = chunks.cut(g).cumsum(-1)
    w, u = (chunks.joined(x, v.dtype) for x in _changes(chunks.cut(k), chunks.cut(v), g, chunks.cut(beta)))
    return q.clone(memory_format=torch.contiguous_format), k.contiguous(), w, u, chunks.joined(g, g.dtype)


def chunk_states(
    k: Tensor,
    w: Tensor,
    u: Tensor,
    g: Tensor | None = None,
    *,
    initial_state: Tensor | None = None,
    output_final_state: bool | None = False,
    chunk_size: int | None = None,
    cu_seqlens: Sequence[int] | None = None,
    chunk_indices: Sequence[int] | None = None,
    **tail: object,
) -> tuple[Tensor, Tensor, Tensor]:
    """The second stage. `chunk_indices` follows from `cu_seqlens`, and the last states are always filled."""
    name = "chunk_gated_delta_rule_fwd_h"
    require_defaults(name, tail, {"save_new_value": True, "use_exp2": False, "transpose_state_layout": False})
    if g is None:
        raise NotImplementedError(f"The portable {name} needs g.")
    chunks = _Chunks(u, cu_seqlens, chunk_size)
    parts = chunks.cut(k), chunks.cut(w), chunks.cut(u), chunks.cut(g, repeat_last=True)
    before, changes, last = _carry(chunks.counts, *parts, initial_state)
    before = before.unflatten(1, (len(k), -1)).transpose(0, 1).to(k.dtype).contiguous()
    return (
        before,
        chunks.joined(changes, u.dtype),
        last.to((k if initial_state is None else initial_state).dtype),
    )


def chunk_outputs(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    h: Tensor,
    scale: float,
    *,
    g: Tensor | None = None,
    cu_seqlens: Sequence[int] | None = None,
    chunk_indices: Sequence[int] | None = None,
    chunk_size: int | None = None,
    **tail: object,
) -> Tensor:
    """The third stage. `h` and `v` are the second one's states and changes."""
    require_defaults("chunk_fwd_o", tail, {"transpose_state_layout": False})
    if g is None:
        raise NotImplementedError("The portable chunk_fwd_o needs g.")
    chunks = _Chunks(v, cu_seqlens, chunk_size)
    parts, before = map(chunks.cut, (q, k, v)), h.transpose(0, 1).flatten(1, 2).float()
    q, k, changes = parts
    return chunks.joined(_outputs(q, k, changes, before, chunks.cut(g, repeat_last=True), scale), v.dtype)


def fla_chunked_rule(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    g: Tensor,
    beta: Tensor,
    *,
    initial_state: Tensor | None = None,
    output_final_state: bool = False,
    chunk_size: int = _CHUNK,
    cu_seqlens: Sequence[int] | None = None,
    chunk_indices: Sequence[int] | None = None,
    scale: float | None = None,
    use_exp2: bool = False,
    use_qk_l2norm_in_kernel: bool = False,
    use_beta_sigmoid_in_kernel: bool = False,
    disable_recompute: bool = True,
    state_v_first: bool = False,
    layout: str = "BNSD",
    **tail: object,
) -> tuple[Tensor | None, ...]:
    """All three stages, as `fla_npu` has them. The gates and the output are by token in either layout.

    `use_exp2` chooses how the vendor takes its powers. The last eight results, which `disable_recompute`
    chooses among, serve a backward pass, and are None here.
    """
    name = "chunk_gated_delta_rule_fwd"
    unset = ("use_gate_in_kernel", "allow_neg_eigval", "return_intermediate_states", "output_beta_eff")
    require_defaults(name, tail, dict.fromkeys(unset, False))
    require_one_of(name, "layout", layout, ("BNSD", "BSND"))
    if layout == "BSND":
        q, k, v = (x.transpose(1, 2) for x in (q, k, v))
    if use_qk_l2norm_in_kernel:
        q, k = l2_normalised(q), l2_normalised(k)
    if use_beta_sigmoid_in_kernel:
        beta = beta.float().sigmoid()
    initial = initial_state.mT if state_v_first and initial_state is not None else initial_state
    chunks = _Chunks(v, cu_seqlens, chunk_size)
    k, g = chunks.cut(k), chunks.cut(g.mT).cumsum(-1)
    w, u = _changes(k, chunks.cut(v), g, chunks.cut(beta.mT))
    before, changes, last = _carry(chunks.counts, k, w, u, g, initial)
    out = _outputs(chunks.cut(q), k, changes, before, g, k.shape[-1] ** -0.5 if scale is None else scale)
    last = (last.mT if state_v_first else last).to((last if initial is None else initial).dtype).contiguous()
    out = chunks.joined(out, v.dtype).transpose(1, 2).contiguous()
    return out, last if output_final_state else None, *[None] * 8
