"""Calls that an NPU takes and the CPU refuses: a bfloat16 router's product, and GDN's write of its state."""

import torch
import torch_npu  # noqa: F401

hidden, gate = torch.randn(3, 64).bfloat16(), torch.randn(64, 4).bfloat16()
logits = torch.mm(hidden.to("npu"), gate.to("npu"), out_dtype=torch.float32)
torch.testing.assert_close(logits.cpu(), hidden.float() @ gate.float())

states, slots = torch.zeros(3).to("npu"), torch.tensor([2], dtype=torch.int32).to("npu")
states.index_copy_(0, slots, torch.ones(1).to("npu"))
assert states.tolist() == [0, 0, 1]
