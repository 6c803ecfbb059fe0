import pytest
import torch

from ascend_virtual.kernels import DeviceKernel
from ascend_virtual.stateful import stateful


def by_shapes(x, state):
    return state.add_(x).sum(0, keepdim=True), state


def by_values(x, state):
    return state.add_(x.tolist()[0]).sum(0, keepdim=True), state


@pytest.mark.parametrize("compute", [by_shapes, by_values])
def test_capture_leaves_the_state_and_a_replay_fills_the_result(compute):
    kernel = stateful(DeviceKernel("fla_npu::step", compute, ((1, "state"),)))
    x, state, graph = torch.ones(3).npu(), torch.zeros(3).npu(), torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        result, same = kernel(x, state=state)
    assert (same is state, result.shape, state.tolist()) == (True, (1,), [0, 0, 0])
    graph.replay()
    graph.replay()
    assert (result.item(), state.tolist()) == (6, [2, 2, 2])
