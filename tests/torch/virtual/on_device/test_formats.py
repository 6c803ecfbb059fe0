import pytest
import torch
import torch_npu

from ascend_virtual import formats


def nz():
    return torch_npu.npu_format_cast(torch.ones(32, 16, dtype=torch.half, device="npu"), 29)


@pytest.mark.parametrize(
    "action",
    [
        lambda weight, rows: weight.float(),
        lambda weight, rows: weight.index_select(0, rows),
        lambda weight, rows: weight[rows],
        lambda weight, rows: weight[16:].zero_(),
        lambda weight, rows: weight[:2].copy_(rows.half()[:, None]),
        lambda weight, rows: torch_npu.npu_format_cast(weight, 2),
    ],
)
def test_an_ordinary_operator_on_nz_runs_but_cannot_be_captured(action):
    weight, rows = nz(), torch.arange(2, device="npu")
    action(weight, rows)
    with pytest.raises(RuntimeError, match="Cannot run aclop"), torch.npu.graph(torch.npu.NPUGraph()):
        action(weight, rows)


def test_a_product_reads_nz_in_a_graph():
    weight, x, graph = nz(), torch.ones(1, 16, dtype=torch.half, device="npu"), torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        y = torch.nn.functional.linear(x, weight)
    graph.replay()
    assert y.tolist() == [[16] * 32]


def test_a_copy_from_the_host_into_an_nz_view_lands_at_the_start():
    cache = nz()
    cache[16:].copy_(torch.zeros(16, 16))
    assert cache.cpu()[:, 0].tolist() == [0] * 16 + [1] * 16


def test_a_copy_out_of_an_nz_view_converts_the_whole_storage():
    cache = nz()
    torch.npu.reset_peak_memory_stats()
    cache[:1].cpu()
    assert torch.npu.max_memory_allocated() - torch.npu.memory_allocated() == cache.nbytes


def test_a_cast_gives_nd_unless_internal_formats_are_allowed(monkeypatch):
    monkeypatch.setattr(torch.npu.config, "allow_internal_format", False)
    assert torch_npu.get_npu_format(nz()) == 2


def test_a_chip_without_aclop_refuses_outside_graphs_too(monkeypatch):
    monkeypatch.setattr(formats, "_HAS_ACLOP", False)
    with pytest.raises(RuntimeError, match="only support aclnn"):
        nz() + 1
    assert torch_npu.npu_format_cast(nz(), 2).sum().item() == 512
