"""Fallbacks on 310P's cache and weights, which are in NZ format."""

import pytest
import torch
import torch_npu

from ascend_runtime.operators import PORTABLE
from ascend_runtime.operators.examples import example
from ascend_runtime.switchboard.wiring import FallbackInGraph

case = example("atb::_npu_reshape_and_cache", "310p")
on_device, on_host = case.arguments("npu"), case.arguments("cpu")
# Only a write that leaves the first blocks alone can land in the wrong place.
on_host["slot_indices"] = torch.arange(5 * 128 - 16, 5 * 128 + 16, dtype=torch.int32)
on_device["slot_indices"] = on_host["slot_indices"].to("npu")
address = on_device["key_cache"].data_ptr()
torch_npu._npu_reshape_and_cache(**on_device)
PORTABLE["atb::_npu_reshape_and_cache"](**on_host)
assert torch.equal(on_device["key_cache"].cpu(), on_host["key_cache"])
assert (on_device["key_cache"].data_ptr(), torch_npu.get_npu_format(on_device["key_cache"])) == (address, 29)

arguments = example("npu::npu_quant_matmul", "310p").arguments("npu")
torch_npu.npu_quant_matmul(**arguments)
with pytest.raises(FallbackInGraph, match="NZ format"), torch.npu.graph(torch.npu.NPUGraph()):
    torch_npu.npu_quant_matmul(**arguments)
