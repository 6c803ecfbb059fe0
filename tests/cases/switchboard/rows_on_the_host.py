"""Rows of a large tensor, read and written on the host tier. The rest of it must stay on the device."""

import pytest
import torch
import torch_npu  # noqa: F401

torch.manual_seed(0)
table = torch.randn(4096, 4, 128)
on_device, moved, to_cpu = table.npu(), [], torch.Tensor.cpu
torch.Tensor.cpu = lambda tensor: moved.append(tensor.numel()) or to_cpu(tensor)
rows, columns = torch.tensor([4095, 7, 8, 7, 0]), torch.tensor([3, 0, 1, 2, 2])


def agree(call):
    expected = call(table, lambda tensor: tensor)
    assert torch.equal(to_cpu(call(on_device, lambda tensor: tensor.npu())), expected)


agree(lambda table, put: table.index_select(0, put(rows.int())))
agree(lambda table, put: table[put(rows), put(columns)])
agree(lambda table, put: torch.embedding(table.flatten(1), put(rows.view(5, 1))))
agree(lambda table, put: table.index_put_((put(rows), put(columns)), put(torch.ones(5, 128))))
agree(lambda table, put: table.index_put_((put(rows),), put(torch.ones(1)), accumulate=True))
assert 0 < max(moved) < 1000

agree(lambda table, put: table.index_select(1, put(columns)))
agree(lambda table, put: table[put(-rows)])
agree(lambda table, put: table[:, put(columns)])
agree(lambda table, put: table[(same := put(columns[:2])), same])
agree(lambda table, put: table[put(torch.arange(4096) < 3)])
with pytest.raises((IndexError, RuntimeError)):
    on_device.index_select(0, torch.tensor([4096]).npu())
