import socket
from dataclasses import replace

from ascend_runtime import reports
from ascend_runtime.operator_kinds import is_collective
from ascend_runtime.plan import Tier
from ascend_runtime.recorder import ring
from ascend_runtime.recorder.ring import Call, Entry, Recording
from ascend_runtime.recorder.suspects import State, judge, suspects


def entry(sequence, operator, **facts):
    return Entry(sequence, float(sequence), 0, Call(operator), **facts)


def rank(number, *entries, unfinished=(), polled_at=100.0):
    return reports.Report(socket.gethostname(), number, "plan", number), Recording(
        entries, unfinished, polled_at
    )


def test_a_rank_that_never_joined_a_collective_comes_first():
    states = judge([rank(0, entry(1, "c10d::all_reduce", returned=False)), rank(1, entry(1, "aten::mm"))])
    assert [(state.report.rank, state.state) for state in states] == [(1, State.ABSENT), (0, State.WAITING)]
    assert suspects(states) == ["c10d::all_reduce"]


def test_ranks_that_all_stop_in_a_graph_are_all_stalled_and_its_collective_comes_last():
    replay = Entry(1, 1.0, 0, Call("graph::replay", args=(0,)))
    graphs = {"0": ("c10d::all_reduce", "aten::mm")}
    recording = Recording((replay,), (replay,), 100.0)
    states = judge((reports.Report("host", n, "plan", n, graphs=graphs), recording) for n in range(2))
    assert {state.state for state in states} == {State.STALLED}
    assert suspects(states) == ["aten::mm", "c10d::all_reduce"]


def test_a_device_that_has_finished_everything_has_no_suspect():
    assert suspects(judge([rank(0, entry(1, "aten::mm"))])) == []


def test_calls_that_shared_an_event_are_all_suspect():
    calls = [entry(1, "aten::mm"), entry(2, "aten::sin"), entry(3, "aten::cos")]
    [state] = judge([rank(0, *calls, unfinished=(entry(3, "aten::cos", covers_after=1),))])
    assert (state.operators, state.certain) == (("aten::cos", "aten::sin"), False)


def test_events_that_were_not_polled_to_the_end_single_out_nothing():
    calls = (entry(1, "aten::mm"), entry(2, "aten::sin", covers_after=1))
    [state] = judge([rank(0, *calls, unfinished=calls, polled_at=0.5)])
    assert (state.operators, state.certain) == (("aten::mm", "aten::sin"), False)


def test_level_host_offers_the_last_operators_and_no_certainty():
    [state] = judge([rank(0, entry(1, "aten::exponential_"), entry(2, "aten::div_"), polled_at=0.0)])
    assert (state.state, state.operators) == (State.UNKNOWN, ("aten::div_", "aten::exponential_"))


def test_a_half_written_slot_is_skipped(tmp_path):
    with ring.create(tmp_path / "ring") as memory:
        for number, text in enumerate([b'["aten::mm","",[],{}]', b'["aten::si'], 1):
            ring.SLOT.pack_into(memory, ring.RING_START + number * ring.SLOT_BYTES, 1, number, 0, 0, 0, text)
    recording = ring.parse((tmp_path / "ring").read_bytes()[:-5])
    assert [entry.call.operator for entry in recording.entries] == ["aten::mm"]


def test_a_composite_is_named_before_its_stalled_inner_call_unless_it_is_our_fallback():
    outer, inner = entry(1, "aten::exponential_"), entry(2, "aten::uniform_")
    report, recording = rank(0, outer, inner, unfinished=(replace(outer, time=3.0, covers_after=2), inner))
    [state] = judge([(report, recording)])
    assert (state.operators, state.certain) == (("aten::exponential_", "aten::uniform_"), True)
    [state] = judge([(replace(report, switched={"aten::exponential_": Tier.TORCH}), recording)])
    assert (state.operators, state.enclosing.call) == (("aten::uniform_",), outer.call)


def test_fused_communication_is_a_collective_and_no_triton_kernel_is():
    assert is_collective("npu::npu_mega_moe")
    assert is_collective("_C_ascend::combine_prefill")
    assert not is_collective("triton::_combine_prefill_indices_kernel")
