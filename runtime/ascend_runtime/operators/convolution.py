"""The causal convolution of gated delta networks (GDN), which keeps each sequence's last inputs as a state.

Tokens are `[tokens, channels]`, weights are `[width, channels]`, and states are `[slots, lines, channels]`.
Nothing here reads the device, so a graph may hold every form.
"""

import torch
from torch import Tensor
from torch.nn.functional import silu

from ascend_runtime.operators.arguments import require_defaults, require_one_of, require_unset
from ascend_runtime.operators.pages import put, take

_ACTIVATIONS = (None, "none", "silu", "swish")
_PREFILL, _DECODE = 0, 1


def _convolve(
    operator: str,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    states: Tensor,
    *,
    starts: Tensor | None,
    slots: Tensor | None,
    skipped_slots: tuple[int, ...],
    resumed: Tensor | bool,
    accepted: Tensor | None,
    activate: bool,
) -> Tensor:
    """Without `starts`, each token is a sequence. The rows of padding become zero, and change no state.

    With `accepted`, the tokens are drafts, and the state keeps them all. The next call then finds its
    history behind the last one that was accepted.
    """
    require_one_of(operator, "the dimensions of x", x.dim(), (2,))
    device, past = x.device, len(weight) - 1
    starts = torch.arange(len(x) + 1, device=device) if starts is None else starts.long()
    sequences = torch.arange(len(starts) - 1, device=device)
    count, lengths = len(sequences), starts.diff()
    if not count or not len(x):
        return torch.zeros_like(x)
    slots = sequences if slots is None else slots[:count].reshape(count, -1)[:, 0].long()
    skipped = lengths <= 0
    for slot in skipped_slots:
        skipped = skipped | (slots == slot)
    slots = slots.masked_fill(skipped, -1)

    old = take(states, slots)
    lines = torch.arange(old.shape[1], device=device)
    kept = torch.full_like(lengths, past)
    if accepted is None:
        history = old[:, :past]
    else:
        first = sequences * len(lines) + (accepted[:count].long() - 1).clamp(0, len(lines) - past)
        history = old.flatten(0, 1).index_select(0, (first[:, None] + lines[:past]).flatten())
        history = history.view(count, past, -1)
        kept = torch.where(past - 1 + lengths <= len(lines), past - 1 + lengths, kept)
    if resumed is not True:
        # The state of a new sequence may hold NaN, which a factor of zero would not stop.
        fresh = torch.ones_like(skipped) if resumed is False else resumed[:count] == 0
        history = history.masked_fill(fresh.view(-1, 1, 1), 0)
    inputs = torch.cat((history.flatten(0, 1).to(x.dtype), x))

    def line_of(owners: Tensor, positions: Tensor) -> Tensor:
        """Find the inputs at `[owners, n]` positions of their sequences. History has negative ones."""
        own = count * past + starts.index_select(0, owners)
        zero = torch.where(positions < 0, ((owners + 1) * past)[:, None], own[:, None])
        return (zero + positions).clamp(0, len(inputs) - 1)

    tokens = torch.arange(len(x), device=device)
    owners = (tokens[:, None] >= starts[1:]).sum(1).clamp(max=count - 1)
    positions = tokens - starts.index_select(0, owners)
    taps = line_of(owners, positions[:, None] + (lines[:past] - past))
    weight = weight.float()
    y = x.float() * weight[past]
    for tap in range(past):
        y.addcmul_(inputs.index_select(0, taps[:, tap]).float(), weight[tap])
    if bias is not None:
        y.add_(bias)

    new = inputs.index_select(0, line_of(sequences, (lengths - kept)[:, None] + lines).flatten())
    put(
        states, slots, torch.where((lines < kept[:, None])[..., None], new.view(old.shape).to(old.dtype), old)
    )
    padding = (tokens >= starts[-1]) | (slots.index_select(0, owners) < 0)
    return (silu(y) if activate else y).to(x.dtype).masked_fill(padding[:, None], 0)


def causal_conv1d_fn(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    conv_states: Tensor | None = None,
    query_start_loc: Tensor | None = None,
    cache_indices: Tensor | None = None,
    has_initial_state: Tensor | None = None,
    activation: str | None = "silu",
    pad_slot_id: int = -1,
    null_block_id: int = 0,
    *,
    head_num: int = 0,
    **tail: object,
) -> Tensor:
    """With `head_num`, the result is `[heads, tokens, head]`."""
    name = "causal_conv1d_fn"
    require_defaults(name, tail, {"block_size_to_align": 0, "validate_data": False})
    require_one_of(name, "activation", activation, _ACTIVATIONS)
    if conv_states is None or query_start_loc is None or cache_indices is None:
        raise NotImplementedError(
            f"The portable {name} needs conv_states, query_start_loc and cache_indices."
        )
    y = _convolve(
        name,
        x,
        weight,
        bias,
        conv_states,
        starts=query_start_loc,
        slots=cache_indices,
        skipped_slots=(pad_slot_id, null_block_id),
        resumed=False if has_initial_state is None else has_initial_state,
        accepted=None,
        activate=activation in ("silu", "swish"),
    )
    return y.view(len(x), head_num, -1).transpose(0, 1).contiguous() if head_num else y


def causal_conv1d_update(
    x: Tensor,
    conv_state: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    activation: str | None = None,
    conv_state_indices: Tensor | None = None,
    num_accepted_tokens: Tensor | None = None,
    query_start_loc: Tensor | None = None,
    max_query_len: int = -1,
    null_block_id: int = 0,
    *,
    out: Tensor | None = None,
    **tail: object,
) -> Tensor:
    """Without `out`, the result replaces `x`. `max_query_len` only sizes the vendor's tiles."""
    name = "causal_conv1d_update"
    require_defaults(name, tail, {"validate_data": False})
    require_one_of(name, "activation", activation, _ACTIVATIONS)
    y = _convolve(
        name,
        x,
        weight,
        bias,
        conv_state,
        starts=query_start_loc,
        slots=conv_state_indices,
        skipped_slots=() if conv_state_indices is None else (null_block_id,),
        resumed=True,
        accepted=num_accepted_tokens,
        activate=activation in ("silu", "swish"),
    )
    return (x if out is None else out).copy_(y)


def causal_conv1d_310(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    conv_states: Tensor,
    query_start_loc: Tensor | None,
    cache_indices: Tensor | None,
    initial_state_mode: Tensor | None,
    num_accepted_tokens: Tensor | None,
    activation_mode: int,
    pad_slot_id: int,
    run_mode: int,
) -> Tensor:
    """Update the states in place, although the vendor's schema does not say so."""
    name = "npu_causal_conv1d"
    require_one_of(name, "run_mode", run_mode, (_PREFILL, _DECODE))
    if run_mode == _PREFILL:
        require_unset(f"{name} with run_mode=0", num_accepted_tokens=num_accepted_tokens)
    return _convolve(
        name,
        x,
        weight,
        bias,
        conv_states,
        starts=query_start_loc,
        slots=cache_indices,
        skipped_slots=(pad_slot_id,),
        resumed=run_mode == _DECODE if initial_state_mode is None else initial_state_mode,
        accepted=num_accepted_tokens,
        activate=activation_mode != 0,
    )


def causal_conv1d_custom(
    output: Tensor,
    x: Tensor,
    weight: Tensor,
    conv_state: Tensor,
    bias_opt: Tensor | None,
    query_start_loc_opt: Tensor | None,
    cache_indices_opt: Tensor | None,
    initial_state_mode_opt: Tensor | None,
    num_accepted_tokens_opt: Tensor | None,
    activation_mode: int,
    pad_slot_id: int,
    run_mode: int,
) -> Tensor:
    """Write the output and the states in place, although the vendor's schema does not say so."""
    sequences = query_start_loc_opt, cache_indices_opt, initial_state_mode_opt, num_accepted_tokens_opt
    modes = activation_mode, pad_slot_id, run_mode
    return output.copy_(causal_conv1d_310(x, weight, bias_opt, conv_state, *sequences, *modes))
