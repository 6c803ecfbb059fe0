import pytest
import torch


def test_a_product_into_float32_is_not_rounded_to_bfloat16():
    left, right = torch.tensor([[256.0, 1]]).bfloat16().npu(), torch.ones(2, 1).bfloat16().npu()
    graph = torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        replayed = torch.mm(left, right, out_dtype=torch.float32)
    assert (torch.mm(left, right).item(), torch.mm(left, right, out_dtype=torch.float32).item()) == (256, 257)
    right.neg_()
    graph.replay()
    assert replayed.item() == -257


def test_a_product_cannot_change_to_another_16_bit_type():
    x = torch.ones(2, 2).bfloat16().npu()
    with pytest.raises(RuntimeError, match="cannot multiply"):
        torch.mm(x, x, out_dtype=torch.float16)
