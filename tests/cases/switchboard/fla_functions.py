"""The functions of fla_npu, which the dispatcher never sees."""

import inspect

import pytest
import torch
import torch_npu  # noqa: F401
from fla_npu.ops import ascendc

from ascend_runtime.operators import PORTABLE
from ascend_runtime.operators.examples import example
from ascend_runtime.switchboard.wiring import FallbackInGraph

for short in ("causal_conv1d_fn", "causal_conv1d_update", "recurrent_gated_delta_rule"):
    name, function = f"fla_npu::{short}", getattr(ascendc, short)
    assert inspect.signature(function) == inspect.signature(PORTABLE[name])
    case = example(name, "a2")
    on_device, on_host = case.arguments("npu"), case.arguments("cpu")
    torch.testing.assert_close(
        case.results(on_device, function(**on_device)),
        case.results(on_host, PORTABLE[name](**on_host)),
        atol=case.tolerance,
        rtol=case.tolerance,
    )

with pytest.raises(FallbackInGraph), torch.npu.graph(torch.npu.NPUGraph()):
    ascendc.recurrent_gated_delta_rule(**on_device)
