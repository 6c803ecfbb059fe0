"""A few steps of a small model on the NPU, for `ascend bisect --command`."""

import os

import torch

torch.npu.set_device(int(os.environ.get("RANK", "0")))
x = torch.ones(4, 8, device="npu")
for step in range(3):
    y = torch.tanh(x * 2).cumsum(-1).softmax(-1)
    print(f"step {step}: loss {y.sum().item():.2f}")
