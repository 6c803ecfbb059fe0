"""Examples for norms, activations, rotary embeddings, int8 and top-k."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from ascend_runtime.operators.examples.inputs import Builder, Example, Inputs, int32

_TOKENS, _HIDDEN, _HEAD, _POSITIONS = 7, 256, 128, 64


def _norm(inputs: Inputs, *rows: str, bias: bool = False) -> Example:
    values: dict[str, Any] = {name: inputs.normal(_TOKENS, _HIDDEN) for name in rows}
    if bias:
        values["beta"] = inputs.normal(_HIDDEN)
    return Example({**values, "gamma": inputs.normal(_HIDDEN, std=0.5), "epsilon": 1e-5})


def _add_norm(inputs: Inputs) -> Example:
    # op-plugin's manual says that `rstd` is not valid on 310P.
    return replace(_norm(inputs, "x1", "x2"), undefined=(1,) if inputs.is_310p else ())


def _cos_sin(inputs: Inputs, rows: int) -> tuple[Tensor, Tensor]:
    angles = inputs.normal(rows, _HEAD // 2, std=2, dtype=torch.float32)
    return angles.cos().to(inputs.dtype), angles.sin().to(inputs.dtype)


def _from_angles(inputs: Inputs, rotated: tuple[str, ...], angles: tuple[str, str]) -> dict[str, Any]:
    values = {name: inputs.normal(1, _TOKENS, 4 >> index, _HEAD) for index, name in enumerate(rotated)}
    halves = zip(angles, _cos_sin(inputs, _TOKENS), strict=True)
    return {**values, **{name: half.repeat(1, 2).view(1, _TOKENS, 1, _HEAD) for name, half in halves}}


def _from_positions(inputs: Inputs, positions: Tensor, **options: Any) -> dict[str, Any]:
    return {
        "positions": positions[..., :_TOKENS].contiguous(),
        "query": inputs.normal(_TOKENS, 4 * _HEAD),
        "key": inputs.normal(_TOKENS, 2 * _HEAD),
        "cos_sin_cache": torch.cat(_cos_sin(inputs, _POSITIONS), 1),
        "head_size": _HEAD,
        **options,
    }


def _quantize(inputs: Inputs) -> Example:
    return Example(
        {
            "input": inputs.normal(_TOKENS, _HIDDEN),
            "scales": inputs.scales(_HIDDEN, near=40).to(inputs.dtype),
            "zero_points": inputs.normal(_HIDDEN, std=4).round(),
            "dtype": torch.qint8,
            "axis": -1,
            "div_mode": False,
        }
    )


def _quant_matmul(inputs: Inputs) -> Example:
    values = {
        "x1": inputs.int8(_TOKENS, _HIDDEN),
        "x2": inputs.int8(_HIDDEN, 64),
        "output_dtype": inputs.dtype,
    }
    if inputs.is_310p:  # 310P uses static W8A8, with a float16 model's packed scales.
        scale = inputs.scales(64, near=1e-5).view(torch.int32).long()
        bias = inputs.int8(64).int() * 500
        return Example({**values, "scale": scale, "bias": bias}, nz=("x2",), transposed=("x2",))
    scales = {"scale": inputs.scales(64, near=1e-3), "pertoken_scale": inputs.scales(_TOKENS, near=1e-2)}
    return Example({**values, **scales}, nz=("x2",))


def _top_k_top_p(inputs: Inputs) -> Example:
    # The logits are distinct and well spaced, so that no tie or rounding decides what is kept.
    logits = inputs.shuffled(4, 2048) * -0.125
    return Example({"logits": logits, "p": torch.tensor([0.9, 0.5, 1.0, 0.8]), "k": int32([50, 1000, 20, 1])})


BUILDERS: dict[str, Builder] = {
    "npu::npu_rms_norm": lambda inputs: _norm(inputs, "input"),
    "npu::npu_add_rms_norm": _add_norm,
    "_C_ascend::npu_add_rms_norm_bias": lambda inputs: _norm(inputs, "x1", "x2", bias=True),
    "_C_ascend::npu_gemma_rms_norm": lambda inputs: _norm(inputs, "x"),
    "npu::npu_swiglu": lambda inputs: Example({"input": inputs.normal(_TOKENS, _HIDDEN)}),
    "npu::npu_clipped_swiglu": lambda inputs: Example(
        {"x": inputs.normal(_TOKENS, _HIDDEN, std=4), "interleaved": False}
    ),
    "npu::npu_fast_gelu": lambda inputs: Example({"input": inputs.normal(_TOKENS, _HIDDEN)}),
    "npu::npu_rotary_mul": lambda inputs: Example(_from_angles(inputs, ("input",), ("r1", "r2"))),
    "npu::npu_apply_rotary_pos_emb": lambda inputs: Example(
        _from_angles(inputs, ("query", "key"), ("cos", "sin")), written=("query", "key")
    ),
    "npu::npu_mrope": lambda inputs: Example(
        _from_positions(inputs, inputs.shuffled(3, _POSITIONS), mrope_section=[16, 24, 24])
    ),
    "atb::_npu_rotary_embedding": lambda inputs: Example(
        _from_positions(inputs, inputs.shuffled(1, _POSITIONS)[0], is_neox_style=True),
        written=("query", "key"),
    ),
    "npu::npu_dynamic_quant": lambda inputs: Example({"input": inputs.normal(_TOKENS, _HIDDEN)}),
    "npu::npu_quantize": _quantize,
    "npu::npu_quant_matmul": _quant_matmul,
    "npu::npu_top_k_top_p": _top_k_top_p,
    "_C_ascend::npu_apply_top_k_top_p": _top_k_top_p,
}
