"""Examples for the operators that the compiler's fusion passes emit."""

from typing import Any

import torch

from ascend_runtime.operators.examples.inputs import Builder, Example, Inputs

_TOKENS, _HIDDEN = 7, 256


def _added(inputs: Inputs) -> dict[str, Any]:
    rows = {name: inputs.normal(_TOKENS, _HIDDEN) for name in ("x1", "x2")}
    return {**rows, "gamma": inputs.normal(_HIDDEN, std=0.5), "epsilon": 1e-5}


def _fixed_scales(inputs: Inputs) -> Example:
    scales = {
        "scales1": inputs.scales(_HIDDEN, near=0.04).to(inputs.dtype),
        "zero_points1": inputs.normal(_HIDDEN, std=4).round(),
    }
    return Example({**_added(inputs), **scales}, defined=1)


BUILDERS: dict[str, Builder] = {
    "npu::npu_add_rms_norm_cast": lambda inputs: Example(_added(inputs)),
    "npu::_npu_dtype_cast": lambda inputs: Example(
        {"input": inputs.normal(_TOKENS, _HIDDEN), "dtype": torch.float32}
    ),
    "npu::npu_add_rms_norm_quant": _fixed_scales,
    "npu::npu_add_rms_norm_dynamic_quant": lambda inputs: Example(
        {**_added(inputs), "output_mask": [True, True]}
    ),
}
