"""Examples for gated delta networks."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from ascend_runtime.operators.chunked_delta_rule import chunk_states, compute_wy
from ascend_runtime.operators.delta_rule import l2_normalised
from ascend_runtime.operators.examples.inputs import Builder, Example, Inputs, int32

_KEY_HEADS, _HEADS, _HEAD, _WIDTH, _SLOTS, _CHUNK = 2, 4, 128, 4, 8, 64
_CHANNELS = (2 * _KEY_HEADS + _HEADS) * _HEAD
_PROMPTS, _DECODES = [0, 9, 11, 30], 3
# 310P pads each sequence to whole chunks.
_STARTS = [0, 2 * _CHUNK, 3 * _CHUNK]
_CHUNKS = {"chunk_size": _CHUNK, "cu_seqlens": _STARTS, "chunk_indices": [0, 0, 0, 1, 1, 0]}
_MODES = {"activation_mode": 1, "pad_slot_id": -1}


def _slots(inputs: Inputs) -> Tensor:
    """Slot 0 is the engine's null block."""
    return int32(inputs.shuffled(1, _SLOTS - 1)[0, :_DECODES] + 1)


def _convolution(inputs: Inputs, tokens: int, states: str) -> dict[str, Any]:
    return {
        "x": inputs.normal(tokens, _CHANNELS),
        "weight": inputs.normal(_WIDTH, _CHANNELS, std=0.5),
        states: inputs.normal(_SLOTS, _WIDTH - 1, _CHANNELS),
    }


def _prompts(inputs: Inputs, starts: str, slots: str, resumed: str) -> dict[str, Any]:
    return {starts: int32(_PROMPTS), slots: _slots(inputs), resumed: torch.tensor([True, True, False])}


def _prefill(inputs: Inputs) -> Example:
    sequences = _prompts(inputs, "query_start_loc", "cache_indices", "has_initial_state")
    values = {**_convolution(inputs, _PROMPTS[-1], "conv_states"), "bias": None, **sequences}
    return Example({**values, "head_num": _CHANNELS // _HEAD}, written=("conv_states",))


def _update(inputs: Inputs) -> Example:
    values = {
        **_convolution(inputs, _DECODES, "conv_state"),
        "activation": "silu",
        "conv_state_indices": _slots(inputs),
        "query_start_loc": int32(range(_DECODES + 1)),
        "max_query_len": 1,
        "out": inputs.zeros(_DECODES, _CHANNELS),
    }
    return Example(values, written=("conv_state",))


def _convolution_310(inputs: Inputs) -> Example:
    sequences = _prompts(inputs, "query_start_loc", "cache_indices", "initial_state_mode")
    values = {**_convolution(inputs, _PROMPTS[-1], "conv_states"), **sequences, **_MODES, "run_mode": 0}
    return Example({**values, "bias": None, "num_accepted_tokens": None}, written=("conv_states",))


def _convolution_custom(inputs: Inputs) -> Example:
    sequences = _prompts(inputs, "query_start_loc_opt", "cache_indices_opt", "initial_state_mode_opt")
    values = {**_convolution(inputs, _PROMPTS[-1], "conv_state"), **sequences, **_MODES, "run_mode": 0}
    rest = {
        "output": inputs.zeros(_PROMPTS[-1], _CHANNELS),
        "bias_opt": None,
        "num_accepted_tokens_opt": None,
    }
    return Example({**values, **rest}, written=("output", "conv_state"))


def _gating(inputs: Inputs) -> Example:
    constants = {name: inputs.normal(_HEADS, dtype=torch.float32) for name in ("A_log", "dt_bias")}
    return Example({**constants, **{name: inputs.normal(_DECODES, _HEADS) for name in "ab"}})


def _tokens(inputs: Inputs, names: tuple[str, str, str], *shape: int) -> dict[str, Any]:
    query, key = (l2_normalised(inputs.normal(*shape, _KEY_HEADS, _HEAD)).to(inputs.dtype) for _ in range(2))
    return {
        **dict(zip(names, (query, key, inputs.normal(*shape, _HEADS, _HEAD)), strict=True)),
        "g": -inputs.scales(*shape, _HEADS, near=0.05),
        "beta": inputs.scales(*shape, _HEADS, near=0.5).to(inputs.dtype),
    }


def _recurrent(inputs: Inputs) -> Example:
    values = {
        **_tokens(inputs, ("query", "key", "value"), _DECODES),
        "state": inputs.normal(_SLOTS, _HEADS, _HEAD, _HEAD),
        "ssm_state_indices": _slots(inputs),
    }
    lengths = [1] * _DECODES
    if inputs.is_310p:
        values.update(actual_seq_lengths=int32(lengths), gk=None, num_accepted_tokens=None, scale_value=0.5)
    else:
        values.update(actual_seq_lengths=int32([0, *lengths]), scale=0.5)
    return Example(values, written=("state",))


def _prefill_tokens(inputs: Inputs) -> dict[str, Any]:
    return _tokens(inputs, ("q", "k", "v"), 1, _STARTS[-1])


def _initial_states(inputs: Inputs) -> dict[str, Any]:
    states = inputs.normal(len(_STARTS) - 1, _HEADS, _HEAD, _HEAD, dtype=torch.float32)
    return {"initial_state": states, "output_final_state": True}


def _chunked(inputs: Inputs) -> Example:
    options = {"layout": "BSND", "scale": 0.5, "use_qk_l2norm_in_kernel": True, "state_v_first": True}
    return Example({**_prefill_tokens(inputs), **_initial_states(inputs), **_CHUNKS, **options}, defined=2)


def _stage(inputs: Inputs, outputs: bool) -> Example:
    q, k, w, u, g = compute_wy(**_prefill_tokens(inputs), chunk_size=_CHUNK)
    values = {"k": k, "w": w, "u": u, "g": g, **_initial_states(inputs), **_CHUNKS}
    if not outputs:
        return Example(values)
    h, v, _ = chunk_states(**values)
    return Example({"q": q, "k": k, "v": v, "h": h, "scale": 0.5, "g": g, **_CHUNKS})


BUILDERS: dict[str, Builder] = {
    "fla_npu::causal_conv1d_fn": _prefill,
    "fla_npu::causal_conv1d_update": _update,
    "fla_npu::recurrent_gated_delta_rule": _recurrent,
    "fla_npu::chunk_gated_delta_rule_fwd": _chunked,
    "_C_ascend::npu_causal_conv1d_310": _convolution_310,
    "_C_ascend::npu_causal_conv1d_custom": _convolution_custom,
    "_C_ascend::npu_fused_gdn_gating": _gating,
    "_C_ascend::npu_recurrent_gated_delta_rule": _recurrent,
    "_C_ascend::npu_recurrent_gated_delta_rule_310": _recurrent,
    "_C_ascend::chunk_gated_delta_rule_compute_wy": lambda inputs: Example(
        {**_prefill_tokens(inputs), "chunk_size": _CHUNK}
    ),
    "_C_ascend::chunk_gated_delta_rule_fwd_h": partial(_stage, outputs=False),
    "_C_ascend::chunk_gated_delta_rule_fwd_h_vllm": partial(_stage, outputs=False),
    "_C_ascend::chunk_fwd_o": partial(_stage, outputs=True),
    "_C_ascend::chunk_fwd_o_vllm": partial(_stage, outputs=True),
}
