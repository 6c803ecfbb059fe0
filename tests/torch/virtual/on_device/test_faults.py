import pytest
import torch

from ascend_virtual import injection
from ascend_virtual.streams import NO_DELAY, Stream


@pytest.fixture
def arm():
    def arm(*faults):
        injection.arm(faults, ["aten::neg", "aten::sin"])
        return torch.tensor([1.0, 2.0, 3.0]).npu()

    yield arm
    injection.arm([], [])
    for stream in list(Stream.live):
        stream.delay, stream.racing = NO_DELAY, False


def stalled():
    return not torch.npu.current_stream().query()


def test_a_stall_is_asynchronous_and_spreads_by_events(arm):
    x, side = arm("hang=aten::neg"), torch.npu.Stream()
    with torch.npu.stream(side):
        before = side.record_event()
        x.neg()
        after = side.record_event()
    assert (before.query(), after.query(), stalled()) == (True, False, False)
    torch.npu.current_stream().wait_stream(side)
    x.sin()
    assert stalled()


@pytest.mark.parametrize(("fault", "code"), [("crash=neg", "507015"), ("timeout=neg,seconds=0.05", "507046")])
def test_an_error_comes_at_the_next_wait(arm, fault, code):
    x = arm(fault)
    with torch.npu.stream(torch.npu.Stream()):  # no reference to the stream is kept
        x.neg().sin()
    with pytest.raises(RuntimeError, match=code):
        torch.npu.synchronize()


def test_slow_ends_well(arm):
    result = arm("slow=neg,seconds=1").neg()
    assert stalled()
    assert result.tolist() == [-1, -2, -3]
    assert not stalled()


def test_nan_and_wrong(arm):
    assert arm("nan=neg").neg().isnan().all()
    x = arm("wrong=neg")
    assert x.neg().tolist() == x.neg().tolist() != [-1, -2, -3]
    assert (x.neg() < 0).all()


def test_a_race_needs_a_wait_on_both_sides(arm):
    x = arm("race=neg")
    torch.npu.synchronize()
    x.neg()
    torch.npu.synchronize()
    x.neg()
    assert not stalled()
    x.sin()
    assert stalled()


def test_a_race_with_no_wait_before(arm):
    arm("race=neg").sin().neg()
    assert stalled()


def test_after_counts_replays(arm):
    x, graph = arm("hang=neg,after=1"), torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        x.neg()
    graph.replay()
    assert not stalled()
    graph.replay()
    assert stalled()


def test_conditions(arm, monkeypatch):
    x = arm("hang=neg,with=sin,env=SOME_SETTING", "hang=neg,rank=1", "hang=neg,chance=0")
    monkeypatch.setenv("SOME_SETTING", "1")
    x.neg()
    monkeypatch.delenv("SOME_SETTING")
    x.sin().neg()
    assert not stalled()
    monkeypatch.setenv("SOME_SETTING", "1")
    x.neg()
    assert stalled()


def test_only_once_a_graph_is_captured(arm, monkeypatch):
    monkeypatch.setattr(injection, "_graph_captured", False)
    x = arm("hang=neg,graph=1")
    x.neg()
    with torch.npu.graph(torch.npu.NPUGraph()):
        x.sin()
    assert not stalled()
    x.neg()
    assert stalled()
