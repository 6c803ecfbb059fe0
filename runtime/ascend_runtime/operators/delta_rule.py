"""The gated delta rule, token by token: the decode step of gated delta networks (GDN).

A head's state `S` is `[value, key]`. Each token decays it by `exp(g)`, adds `beta * (v - S k) k^T` to it,
and reads `S q`.
"""

import torch
from torch import Tensor
from torch.nn.functional import softplus

from ascend_runtime.operators.arguments import require_defaults
from ascend_runtime.operators.capture import readable
from ascend_runtime.operators.pages import put, take

_MOST_TOKENS = 8
"""The most tokens of one sequence that the vendor's kernels take with a flat list of slots."""


def l2_normalised(x: Tensor) -> Tensor:
    x = x.float()
    return x * (x * x).sum(-1, keepdim=True).add_(1e-6).rsqrt_()


def for_each_value_head(x: Tensor, heads: int, dim: int) -> Tensor:
    """Neighbouring value heads share one head of queries and keys."""
    shape = list(x.unsqueeze(dim + 1).shape)
    shape[dim + 1] = heads // x.shape[dim]
    return x.unsqueeze(dim + 1).expand(shape).flatten(dim, dim + 1)


def fused_gdn_gating(
    A_log: Tensor,
    a: Tensor,
    b: Tensor,
    dt_bias: Tensor,
    beta: float = 1.0,
    threshold: float = 20.0,
) -> tuple[Tensor, Tensor]:
    g = -A_log.float().exp() * softplus(a.float() + dt_bias.float(), beta, threshold)
    return g.unsqueeze(0), b.float().sigmoid().to(b.dtype).unsqueeze(0)


def _steps(lengths: Tensor, slots: Tensor, tokens: int, drafts: bool) -> int:
    """Return the length of the longest sequence, or under capture the most that a replay can bring."""
    if readable(lengths):
        return max(lengths.tolist(), default=0)
    if slots.dim() == 2:
        return min(tokens, slots.shape[1])
    return min(tokens, _MOST_TOKENS) if drafts or tokens > len(lengths) else 1


def _recur(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    states: Tensor,
    *,
    beta: Tensor,
    g: Tensor | None,
    gk: Tensor | None,
    scale: float,
    ends: Tensor,
    lengths: Tensor,
    slots: Tensor,
    accepted: Tensor | None,
) -> Tensor:
    """The state after each token goes to that token's slot, so that drafts can be taken back.

    A sequence starts from the slot of its last accepted token. `slots` has one entry for each token, or a
    row for each sequence. Rows of padding become zero, and change no state.
    """
    tokens, heads, _ = value.shape
    # The last row takes the results of sequences that have ended.
    out = value.new_zeros((tokens + 1, *value.shape[1:]))
    if not tokens or not len(lengths):
        return out[:tokens]
    steps, starts = _steps(lengths, slots, tokens, accepted is not None), (ends - lengths).long()
    first_slot = starts
    if slots.dim() == 2:
        first_slot = torch.arange(len(lengths), device=slots.device) * slots.shape[1]
    slots = slots.flatten()

    def slot_at(step: Tensor | int) -> Tensor:
        return slots.index_select(0, (first_slot + step).clamp(0, len(slots) - 1))

    resumed = slot_at(0 if accepted is None else accepted[: len(lengths)].long() - 1)
    lengths = lengths.masked_fill(resumed < 0, 0)
    state = take(states, resumed).float()
    query, key = (for_each_value_head(x, heads, 1) for x in (query.float() * scale, key.float()))
    for step in range(steps):
        token, ended = (starts + step).clamp(max=tokens - 1), lengths <= step
        q, k, v, strength = (x.index_select(0, token).float() for x in (query, key, value, beta))
        if g is not None:
            state.mul_(g.index_select(0, token).float().exp()[..., None, None])
        if gk is not None:
            state.mul_(gk.index_select(0, token).float().exp()[..., None, :])
        change = (v[..., None] - state @ k[..., None]) * strength[..., None, None]
        state.addcmul_(change, k[..., None, :])
        out.index_put_((token.masked_fill(ended, tokens),), (state @ q[..., None])[..., 0].to(out.dtype))
        put(states, slot_at(step).masked_fill(ended, -1), state.to(states.dtype))
    return out[:tokens]


def recurrent_rule(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    state: Tensor,
    *,
    beta: Tensor | None = None,
    scale: float | None = None,
    actual_seq_lengths: Tensor | None = None,
    ssm_state_indices: Tensor | None = None,
    num_accepted_tokens: Tensor | None = None,
    g: Tensor | None = None,
    gk: Tensor | None = None,
) -> Tensor:
    """The first of `actual_seq_lengths` is no sequence: it counts the tokens that come before them all."""
    if beta is None or scale is None or actual_seq_lengths is None or ssm_state_indices is None:
        raise ValueError("The gated delta rule needs beta, scale, actual_seq_lengths and ssm_state_indices.")
    return _recur(
        query,
        key,
        value,
        state,
        beta=beta,
        g=g,
        gk=gk,
        scale=scale,
        ends=actual_seq_lengths.cumsum(0)[1:],
        lengths=actual_seq_lengths[1:],
        slots=ssm_state_indices,
        accepted=num_accepted_tokens,
    )


def fla_recurrent_rule(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    state: Tensor,
    *,
    beta: Tensor,
    scale: float = 1.0,
    actual_seq_lengths: Tensor,
    ssm_state_indices: Tensor,
    num_accepted_tokens: Tensor | None = None,
    g: Tensor | None = None,
    gk: Tensor | None = None,
    use_qk_l2norm_in_kernel: bool = False,
    use_gate_in_kernel: bool = False,
    use_beta_sigmoid_in_kernel: bool = False,
    A_log: Tensor | None = None,
    dt_bias: Tensor | None = None,
    **tail: object,
) -> Tensor:
    """The form of `fla_npu`, which can also normalise and gate the raw projections."""
    require_defaults("recurrent_gated_delta_rule", tail, {})
    if use_qk_l2norm_in_kernel:
        query, key = l2_normalised(query), l2_normalised(key)
    if use_gate_in_kernel:
        if g is None or A_log is None or dt_bias is None:
            raise ValueError("use_gate_in_kernel needs g, A_log and dt_bias.")
        g = fused_gdn_gating(A_log, g, beta, dt_bias)[0][0]
    return recurrent_rule(
        query,
        key,
        value,
        state,
        beta=beta.float().sigmoid() if use_beta_sigmoid_in_kernel else beta,
        scale=scale,
        actual_seq_lengths=actual_seq_lengths,
        ssm_state_indices=ssm_state_indices,
        num_accepted_tokens=num_accepted_tokens,
        g=g,
        gk=gk,
    )


def recurrent_rule_310(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    beta: Tensor,
    state: Tensor,
    actual_seq_lengths: Tensor,
    ssm_state_indices: Tensor,
    g: Tensor | None,
    gk: Tensor | None,
    num_accepted_tokens: Tensor | None,
    scale_value: float = 1.0,
) -> Tensor:
    """Update the states in place, although the vendor's schema does not say so."""
    return _recur(
        query,
        key,
        value,
        state,
        beta=beta,
        g=g,
        gk=gk,
        scale=scale_value,
        ends=actual_seq_lengths.cumsum(0),
        lengths=actual_seq_lengths,
        slots=ssm_state_indices,
        accepted=num_accepted_tokens,
    )
