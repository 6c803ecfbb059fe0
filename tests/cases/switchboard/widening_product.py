"""The product with which a bfloat16 router gets its logits."""

import torch
import torch_npu  # noqa: F401

hidden, gate = torch.randn(3, 64).bfloat16(), torch.randn(64, 4).bfloat16()
logits = torch.mm(hidden.to("npu"), gate.to("npu"), out_dtype=torch.float32)
torch.testing.assert_close(logits.cpu(), hidden.float() @ gate.float())
