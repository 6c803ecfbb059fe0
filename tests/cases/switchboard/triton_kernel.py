"""A Triton kernel with a heuristic, a nested function and a strided argument, on the `host` tier."""

import os

import torch
import triton
import triton.language as tl
import triton.runtime.interpreter


@triton.jit
def doubled(value):
    return value * 2


@triton.heuristics({"BLOCK": lambda arguments: triton.next_power_of_2(arguments["width"])})
@triton.jit
def row_sums(source, target, stride, width, BLOCK: tl.constexpr):
    row, columns = tl.program_id(0), tl.arange(0, BLOCK)
    values = tl.load(source + row * stride + columns, mask=columns < width, other=0)
    for _ in range(width - 4):  # a bound known only at run time
        values = doubled(values)
    tl.store(target + row, tl.sum(values, axis=0))


device = os.environ["DEVICE"]
builtins = dict(vars(tl)), dict(vars(tl.core)), dict(vars(tl.tensor))
whole = torch.arange(40.0).reshape(4, 10)
source, target = whole.to(device)[:, 2:7], torch.zeros(6, device=device)
row_sums[lambda _: (4,)](source, target[1:], source.stride(0), width=5)
assert target.tolist() == [0, *(whole[:, 2:7].sum(1) * 2).tolist(), 0]
assert builtins == (dict(vars(tl)), dict(vars(tl.core)), dict(vars(tl.tensor))), (
    "Triton can no longer compile"
)
