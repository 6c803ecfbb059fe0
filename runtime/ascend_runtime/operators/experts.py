"""Mixture of experts: products of token rows, sorted by expert, with each expert's weights."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor

from ascend_runtime.operators.arguments import (
    Dtype,
    dtype_of,
    require_defaults,
    require_one_of,
    require_unset,
)
from ascend_runtime.operators.capture import readable
from ascend_runtime.operators.quantisation import (
    FLOATS,
    dequantise,
    float_product,
    int8_product,
    quantise_rows,
)

_MOST_GATHERED = 1 << 27
"""The most elements of the weights that are copied at a time inside a graph."""


class _Groups:
    """Which expert each row belongs to. Rows past the last group are undefined, but stay finite."""

    def __init__(self, operator: str, group_list: Tensor | None, list_type: int | None, rows: int) -> None:
        require_one_of(operator, "group_list_type", list_type, (None, 0, 1))
        if group_list is None:
            raise NotImplementedError(f"The portable {operator} needs a group_list.")
        self._operator = operator
        self._ends = group_list.cumsum(0) if list_type == 1 else group_list
        passed = torch.arange(rows, device=group_list.device).unsqueeze(1) >= self._ends
        self._experts = passed.sum(1).clamp_(max=len(group_list) - 1)

    def per_row(self, per_expert: Tensor) -> Tensor:
        return per_expert.index_select(0, self._experts)

    def _times(self, x: Tensor, weight: Tensor) -> Tensor:
        if not x.is_floating_point():
            return int8_product(self._operator, x, weight)
        require_one_of(self._operator, "the weight's dtype", weight.dtype, (x.dtype,))
        return float_product(x, weight)

    def product(self, x: Tensor, weight: Tensor) -> Tensor:
        """Multiply `[rows, in]` by `[experts, in, out]`, in int32 for int8 operands and else in float32."""
        if weight.dim() != 3 or len(weight) != len(self._ends):
            raise ValueError(f"Got {len(self._ends)} groups for weights of shape {tuple(weight.shape)}.")
        dtype = torch.float32 if x.is_floating_point() else torch.int32
        out = x.new_zeros((len(x), weight.shape[2]), dtype=dtype)
        if readable(self._ends):
            for expert, (start, end) in enumerate(pairwise([0, *self._ends.tolist()])):
                if end > start:
                    out[start:end] = self._times(x[start:end], weight[expert])
        # A graph cannot size a product by the routing. So copy an expert's weights for each row, or else
        # multiply every row by every expert, whichever wastes less.
        elif len(x) < len(weight):
            step = max(1, _MOST_GATHERED // weight[0].numel())
            for rows in (slice(start, start + step) for start in range(0, len(x), step)):
                out[rows] = self._times(x[rows, None], weight.index_select(0, self._experts[rows]))[:, 0]
        else:
            for expert, matrix in enumerate(weight):
                out = torch.where((self._experts == expert).unsqueeze(1), self._times(x, matrix), out)
        return out


def _only(operator: str, name: str, tensors: Sequence[Tensor]) -> Tensor:
    require_one_of(operator, f"len({name})", len(tensors), (1,))
    return tensors[0]


def grouped_matmul(
    x: Sequence[Tensor],
    weight: Sequence[Tensor],
    *,
    bias: Sequence[Tensor] | None = None,
    scale: Sequence[Tensor] | None = None,
    per_token_scale: Sequence[Tensor] | None = None,
    group_list: Tensor | None = None,
    split_item: int | None = 0,
    group_type: int | None = None,
    group_list_type: int | None = 0,
    output_dtype: Dtype = None,
    **tail: object,
) -> list[Tensor]:
    name = "npu_grouped_matmul"
    require_defaults(name, tail, {"act_type": 0})
    require_one_of(name, "split_item", split_item, (2, 3))
    require_one_of(name, "group_type", group_type, (0,))
    rows = _only(name, "x", x)
    groups = _Groups(name, group_list, group_list_type, len(rows))
    product = groups.product(rows, _only(name, "weight", weight))
    row_bias = groups.per_row(_only(name, "bias", bias)) if bias else None
    if scale:
        row_scale = _only(name, "per_token_scale", per_token_scale) if per_token_scale else None
        result = dequantise(product, groups.per_row(_only(name, "scale", scale)), row_scale, row_bias)
    else:
        require_unset(f"{name} with no scale", per_token_scale=per_token_scale or None)
        result = product if row_bias is None else product + row_bias
    dtypes = FLOATS if result.is_floating_point() else (torch.int32,)
    return [result.to(dtype_of(name, "output_dtype", output_dtype, rows.dtype, dtypes))]


def quant_grouped_matmul_dequant(
    x: Tensor, quantized_weight: Tensor, weight_scale: Tensor, group_list: Tensor, **tail: object
) -> Tensor:
    name = "npu_quant_grouped_matmul_dequant"
    require_defaults(name, tail, {"quant_mode": "pertoken"})
    groups = _Groups(name, group_list, 0, len(x))
    rows, row_scale = quantise_rows(x)
    product = groups.product(rows, quantized_weight.transpose(1, 2))
    return dequantise(product, groups.per_row(weight_scale), row_scale, None).to(x.dtype)


def _swiglu(gate: Tensor, up: Tensor, limit: float, alpha: float = 1.0, bias: float = 0.0) -> Tensor:
    if limit > 0:
        gate, up = gate.clamp(max=limit), up.clamp(-limit, limit)
    return gate * torch.sigmoid(alpha * gate) * (up + bias)


def _gated_product(
    groups: _Groups, x: Tensor, weight: Tensor, weight_scale: Tensor, x_scale: Tensor, limit: float
) -> tuple[Tensor, Tensor]:
    gate, up = dequantise(groups.product(x, weight), groups.per_row(weight_scale), x_scale, None).chunk(2, -1)
    return quantise_rows(_swiglu(gate, up, limit))


def grouped_matmul_swiglu_quant_v2(
    x: Tensor,
    weight: Sequence[Tensor],
    weight_scale: Sequence[Tensor],
    x_scale: Tensor,
    group_list: Tensor,
    *,
    dequant_dtype: Dtype = 0,
    quant_dtype: Dtype = 1,
    group_list_type: int | None = 0,
    **tail: object,
) -> tuple[Tensor, Tensor]:
    name = "npu_grouped_matmul_swiglu_quant_v2"
    require_defaults(name, tail, {"dequant_mode": 0, "quant_mode": 0})
    # Float32 is spelled 0 by torch-npu 2.10, and 6 by later releases.
    dtype_of(name, "dequant_dtype", dequant_dtype or None, torch.float32, (torch.float32,))
    dtype_of(name, "quant_dtype", quant_dtype, torch.int8, (torch.int8,))
    groups = _Groups(name, group_list, group_list_type, len(x))
    weights = _only(name, "weight", weight), _only(name, "weight_scale", weight_scale)
    return _gated_product(groups, x, *weights, x_scale, limit=0)


def grouped_matmul_swiglu_quant_weight_nz(
    x: Tensor,
    weight: Tensor,
    weight_scale: Tensor,
    x_scale: Tensor,
    group_list: Tensor,
    *,
    swiglu_limit: float = 0.0,
    **tail: object,
) -> tuple[Tensor, Tensor, Tensor]:
    """The third result is an offset, which symmetric quantisation leaves at zero."""
    name = "grouped_matmul_swiglu_quant_weight_nz"
    require_defaults(name, tail, {})
    groups = _Groups(name, group_list, 0, len(x))
    rows, row_scale = _gated_product(groups, x, weight, weight_scale, x_scale, swiglu_limit)
    return rows, row_scale, row_scale.new_zeros(())


def dequant_swiglu_quant(
    x: Tensor,
    *,
    weight_scale: Tensor | None = None,
    activation_scale: Tensor | None = None,
    group_index: Tensor | None = None,
    activate_left: bool = True,
    quant_mode: int = 0,
    swiglu_mode: int = 0,
    clamp_limit: float = 0.0,
    glu_alpha: float = 1.0,
    glu_bias: float = 0.0,
    **tail: object,
) -> tuple[Tensor, Tensor]:
    """The limit, alpha and bias have a meaning only in `swiglu_mode` 1."""
    name = "npu_dequant_swiglu_quant"
    require_defaults(name, tail, {})
    require_one_of(name, "quant_mode", quant_mode, (1,))
    require_one_of(name, "swiglu_mode", swiglu_mode, (0, 1))
    if weight_scale is None:
        require_unset(f"{name} with no weight_scale", activation_scale=activation_scale)
    else:
        if group_index is not None:
            weight_scale = _Groups(name, group_index, 1, len(x)).per_row(weight_scale)
        # The scale of the rows may be `[rows]` or `[rows, 1]`.
        row_scale = None if activation_scale is None else activation_scale.reshape(x.shape[:-1])
        x = dequantise(x, weight_scale, row_scale, None)
    left, right = x.float().chunk(2, -1)
    gate, up = (left, right) if activate_left else (right, left)
    shape = (clamp_limit, glu_alpha, glu_bias) if swiglu_mode == 1 else (0.0, 1.0, 0.0)
    return quantise_rows(_swiglu(gate, up, *shape))
