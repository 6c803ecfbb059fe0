"""Examples for a mixture of experts."""

from typing import Any

import torch
from torch import Tensor

from ascend_runtime.operators.examples.inputs import Builder, Example, Inputs, int32

_TOKENS, _HIDDEN, _WIDE, _EXPERTS, _CHOSEN = 8, 256, 512, 8, 2
_ROWS = _TOKENS * _CHOSEN
_COUNTS = [3, 0, 1, 4, 2, 0, 5, 1]


def _router_logits(inputs: Inputs) -> Tensor:
    """Return distinct, well spaced logits, so that no tie or rounding decides which experts win."""
    return ((inputs.shuffled(_TOKENS, 32) - 31) * inputs.scales(_TOKENS, 1, near=0.5)).to(inputs.dtype)


def _gating(inputs: Inputs, renorm: int) -> Example:
    options = {"k_group": 1, "group_count": 1, "group_select_mode": 1, "renorm": renorm, "norm_type": 0}
    rest = {"out_flag": False, "routed_scaling_factor": 1.0, "eps": 1e-20}
    return Example({"x": _router_logits(inputs), "k": _CHOSEN, **options, **rest}, defined=2)


def _choices(inputs: Inputs) -> Tensor:
    return int32(inputs.shuffled(_TOKENS, _EXPERTS)[:, :_CHOSEN]).contiguous()


def _routing(inputs: Inputs) -> Example:
    counting = {} if inputs.is_310p else {"expert_tokens_num_type": 1, "expert_tokens_num_flag": True}
    values = {
        "x": inputs.normal(_TOKENS, _HIDDEN),
        "expert_idx": _choices(inputs),
        "active_num": _ROWS,
        "expert_num": _EXPERTS,
        "active_expert_range": [0, _EXPERTS],
        "quant_mode": -1,
    }
    return Example({**values, **counting}, defined=3)


def _unpermute(inputs: Inputs) -> Example:
    return Example(
        {
            "permuted_tokens": inputs.normal(_ROWS, _HIDDEN),
            "sorted_indices": int32(inputs.shuffled(1, _ROWS)[0]),
            "probs": inputs.scales(_TOKENS, _CHOSEN, near=0.5).to(inputs.dtype),
        }
    )


def _ends() -> Tensor:
    return torch.tensor(_COUNTS).cumsum(0)


def _grouped_matmul(inputs: Inputs) -> Example:
    values = {
        "x": [inputs.normal(_ROWS, _HIDDEN)],
        "weight": [inputs.normal(_EXPERTS, _HIDDEN, _WIDE, std=_HIDDEN**-0.5)],
        "split_item": 2,
        "group_type": 0,
    }
    if inputs.is_310p:
        return Example({**values, "group_list": _ends(), "group_list_type": 0}, nz=("weight",))
    return Example({**values, "group_list": torch.tensor(_COUNTS), "group_list_type": 1})


def _grouped_dequant(inputs: Inputs) -> Example:
    values = {
        "x": inputs.normal(_ROWS, _HIDDEN),
        "quantized_weight": inputs.int8(_EXPERTS, _WIDE, _HIDDEN),
        "weight_scale": inputs.scales(_EXPERTS, _WIDE, near=2e-4),
        "group_list": _ends(),
    }
    return Example(values, nz=("quantized_weight",))


def _gated(inputs: Inputs, lists: bool) -> Example:
    weights: dict[str, Any] = {
        "weight": inputs.int8(_EXPERTS, _HIDDEN, _WIDE),
        "weight_scale": inputs.scales(_EXPERTS, _WIDE, near=5e-5),
    }
    if lists:
        weights = {name: [tensor] for name, tensor in weights.items()}
        weights["dequant_dtype"] = torch.float32
    rows = {"x": inputs.int8(_ROWS, _HIDDEN), "x_scale": inputs.scales(_ROWS, near=1), "group_list": _ends()}
    return Example({**rows, **weights}, nz=("weight",), defined=2)


def _dequant_swiglu(inputs: Inputs) -> Example:
    return Example(
        {
            "x": inputs.int8(_ROWS, _WIDE).int() * 100,
            "weight_scale": inputs.scales(_EXPERTS, _WIDE, near=1e-3),
            "activation_scale": inputs.scales(_ROWS, near=1),
            "group_index": torch.tensor(_COUNTS),
            "quant_mode": 1,
        }
    )


BUILDERS: dict[str, Builder] = {
    "npu::npu_moe_gating_top_k_softmax": lambda inputs: Example(
        {"x": _router_logits(inputs), "k": _CHOSEN}, defined=2
    ),
    "npu::npu_moe_gating_top_k": lambda inputs: _gating(inputs, renorm=0),
    "_C_ascend::moe_gating_top_k": lambda inputs: _gating(inputs, renorm=1),
    "npu::npu_moe_init_routing_v2": _routing,
    "_C_ascend::npu_moe_init_routing_custom": _routing,
    "npu::npu_moe_token_permute": lambda inputs: Example(
        {"tokens": inputs.normal(_TOKENS, _HIDDEN), "indices": _choices(inputs)}
    ),
    "npu::npu_moe_token_unpermute": _unpermute,
    "npu::npu_grouped_matmul": _grouped_matmul,
    "npu::npu_quant_grouped_matmul_dequant": _grouped_dequant,
    "npu::npu_grouped_matmul_swiglu_quant_v2": lambda inputs: _gated(inputs, lists=True),
    "_C_ascend::grouped_matmul_swiglu_quant_weight_nz": lambda inputs: _gated(inputs, lists=False),
    "_C_ascend::npu_dequant_swiglu_quant": _dequant_swiglu,
}
