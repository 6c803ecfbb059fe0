import pytest
import torch


def test_replay_reads_and_writes_the_captured_memory():
    x, total, scale = torch.zeros(2, device="npu"), torch.zeros(2, device="npu"), torch.tensor(2.0)
    graph = torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        y = (x + 1).mul_(scale)
        total += y
    assert total.tolist() == [0, 0], "capture runs nothing"
    x.fill_(2)
    scale.fill_(100)  # a host value is frozen at capture
    graph.replay()
    graph.replay()
    assert (y.tolist(), total.tolist()) == ([6, 6], [12, 12])


@pytest.mark.parametrize(
    ("action", "code"),
    [
        (lambda x: x.sum().item(), "107027"),
        (lambda x: x[x > 0], "107027"),
        (lambda x: x.nonzero(), "107027"),
        (lambda x: torch.npu.synchronize(), "107027"),
        (lambda x: x.cpu(), "107030.*\n.*kind=2"),
        (lambda x: torch.tensor([1], device="npu"), "107030.*\n.*kind=1"),
    ],
)
def test_the_host_cannot_wait_during_capture(action, code):
    x = torch.ones(2, device="npu")
    with pytest.raises(RuntimeError, match=code), torch.npu.graph(torch.npu.NPUGraph()):
        action(x)
    assert not torch.npu.is_current_stream_capturing()


def test_the_default_stream_cannot_be_captured():
    with pytest.raises(RuntimeError, match="non-default stream"):
        torch.npu.NPUGraph().capture_begin()


def test_a_forked_stream_is_captured_too():
    x, side, graph = torch.zeros(1, device="npu"), torch.npu.Stream(), torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        side.wait_stream(torch.npu.current_stream())
        with torch.npu.stream(side):
            x += 1
        torch.npu.current_stream().wait_stream(side)
    graph.replay()
    graph.replay()
    assert x.item() == 2


def test_a_replay_waits_for_its_task_group_to_be_updated():
    x, out = torch.ones(1, device="npu"), torch.zeros(1, device="npu")
    graph, event, side = torch.npu.NPUGraph(), torch.npu.ExternalEvent(), torch.npu.Stream()
    with torch.npu.graph(graph):
        stream = torch.npu.current_stream()
        event.wait(stream)
        event.reset(stream)
        torch.npu.graph_task_group_begin(stream)
        torch.mul(x, 2, out=out)
        handle = torch.npu.graph_task_group_end(stream)
        result = out + 1
    for factor in (10, 20):
        graph.replay()
        with pytest.raises(RuntimeError, match="ExternalEvent"):
            result.item()
        with torch.npu.stream(side):
            torch.npu.graph_task_update_begin(side, handle)
            torch.mul(x, factor, out=out)
            torch.npu.graph_task_update_end(side)
            event.record(side)
        assert result.item() == factor + 1
