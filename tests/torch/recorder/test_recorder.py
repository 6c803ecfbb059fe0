"""The recorder in processes that stall, and what its reader makes of them."""

import re
import subprocess

import pytest

from ascend_runtime import reports
from ascend_runtime.plan import Plan, RecordLevel
from ascend_runtime.recorder import ring
from ascend_runtime.recorder.arguments import encode, signature
from ascend_runtime.recorder.suspects import State, rank_states, stuck_collective, suspects
from ascend_runtime.stacks import collect_stacks
from testkit.planned_scripts import eventually, running

ON_DEVICE = Plan(record=RecordLevel.DEVICE)
COMPOSITE = ["aten::exponential_", "aten::uniform_"]

SAMPLER = """
    import torch
    probs, side = torch.ones(2, 8, device="npu").softmax(-1), torch.npu.Stream()
    print("greedy", probs.argmax(-1).tolist(), flush=True)
    with torch.npu.stream(side):
        noise = torch.empty(2, 16, device="npu")[:, ::2].exponential_()
    torch.npu.current_stream().wait_stream(side)
    for _ in range(LATER):
        probs.div_(noise)
    print("launched", flush=True)
    probs.nonzero()  # the host blocks here
"""


def sampler(later):
    return SAMPLER.replace("LATER", str(later))


@pytest.mark.parametrize(
    ("stays", "dumped_by"),
    [("while True: pass", "_poll"), ("while True: ctypes.PyDLL(None).sleep(600)", "<module>")],
)
def test_only_a_process_whose_gil_is_stuck_is_signalled_for_its_stacks(tmp_path, stays, dumped_by):
    """The signal can crash one that runs Python."""
    script = (
        f"import ctypes\nfrom ascend_runtime import session\nsession.current()\nprint(flush=True)\n{stays}"
    )
    with running(script, Plan(), tmp_path, "cpu") as child:
        child.stdout.readline()
        stack = collect_stacks(tmp_path, timeout=30)[child.pid]
    assert '"<string>", line 5' in stack
    assert stack.partition("Current thread")[2].split("\n")[1].endswith(dumped_by)


def test_it_names_the_stalled_operator_after_sigkill_though_the_host_ran_a_whole_ring_ahead(tmp_path):
    with running(sampler(ring.SLOTS + 10), ON_DEVICE, tmp_path, faults=["hang=exponential_"]) as child:
        assert [child.stdout.readline().split()[0] for _ in range(2)] == ["greedy", "launched"]
        eventually(lambda: "aten::nonzero" in reports.read_reports(tmp_path)[0].calls)
        stack = collect_stacks(tmp_path, timeout=30)[child.pid]
        assert re.search(r'"<string>", line 11 ', stack)
        eventually(lambda: rank_states(tmp_path)[0].certain)
    [state] = rank_states(tmp_path)
    assert (state.state, suspects([state])) == (State.STALLED, COMPOSITE)
    assert re.search(r"stalled in aten::uniform_\(.*inside aten::exponential_\(", str(state))
    assert state.enclosing.call.args == ({"dtype": "float32", "shape": [2, 8], "stride": [16, 2]},)
    assert state.entry.stream != state.tail[-1].stream
    assert {entry.call.operator for entry in state.tail} == {"aten::div_", "aten::nonzero"}
    assert str(state.report.last_calls["aten::div_"]) == "aten::div_(float32[2, 8], float32[2, 8])"
    assert collect_stacks(tmp_path) == {}


def test_a_rank_that_shares_no_disk_reports_through_its_output(tmp_path):
    elsewhere = {"stderr": subprocess.PIPE, "faults": ["hang=exponential_"], "TMPDIR": str(tmp_path)}
    with running(sampler(1), ON_DEVICE, tmp_path / "not-on-this-node", **elsewhere) as child:
        for line in child.stderr:
            reports.keep_logged_report(
                f"\x1b[36m(RayWorkerWrapper pid=7, ip=10.0.0.2)\x1b[0m {line}", tmp_path
            )
            if (states := rank_states(tmp_path)) and states[0].certain:
                break
    assert suspects(rank_states(tmp_path)) == COMPOSITE
    assert reports.plan_problems(ON_DEVICE, reports.read_reports(tmp_path), ranks=1) == []


def test_without_markers_a_stalled_replay_stands_for_the_operators_in_its_graph(tmp_path):
    script = """
        import torch
        x, graphs = torch.ones(4, device="npu"), [torch.npu.NPUGraph(), torch.npu.NPUGraph()]
        with torch.npu.graph(graphs[0]):
            x.cos()
        with torch.npu.graph(graphs[1]):
            x.sin().tanh()
        for graph in graphs * 2:
            graph.replay()
        print("launched", flush=True)
        torch.npu.synchronize()
    """
    with running(script, Plan(record=RecordLevel.EVENTS), tmp_path, faults=["hang=tanh"]) as child:
        assert child.stdout.readline() == "launched\n"
        eventually(lambda: reports.read_reports(tmp_path)[0].graph_replays == 4)
        eventually(lambda: suspects(rank_states(tmp_path)) == ["aten::sin", "aten::tanh"])
    [state] = rank_states(tmp_path)
    assert not state.certain
    assert str(state).endswith("anywhere in that graph: no progress marker was read")
    assert state.report.calls["aten::tanh"] == 3
    assert [entry.call.operator for entry in state.tail if entry.captured] == [
        "aten::cos",
        "aten::sin",
        "aten::tanh",
    ]


def test_a_stall_after_a_task_update_is_blamed_on_the_graph(tmp_path):
    script = """
        import torch
        x, graph, updated = torch.ones(4, device="npu"), torch.npu.NPUGraph(), torch.npu.ExternalEvent()
        with torch.npu.graph(graph):
            updated.wait()
            x.tanh()
        graph.replay()
        updated.record(torch.npu.Stream())
        x.cos().tolist()
    """
    with running(script, ON_DEVICE, tmp_path, faults=["hang=tanh"]):
        eventually(lambda: any("aten::cos" in report.calls for report in reports.read_reports(tmp_path)))
        eventually(lambda: suspects(rank_states(tmp_path)) == ["aten::tanh"])


def test_the_only_report_of_a_failed_launch_survives_the_recorder(tmp_path):
    script = """
        import torch
        x = torch.ones(4, device="npu")
        try:
            x.tanh().cos().tolist()
        except RuntimeError as error:
            print(repr(error))
        x.sin()
        print("ended", flush=True)
    """
    with running(script, ON_DEVICE, tmp_path, faults=["crash=tanh"]) as child:
        assert "507015" in child.stdout.read()
    [state] = rank_states(tmp_path)
    # On hardware an earlier launch may have failed, and its event says nothing of that.
    assert (state.state, state.operators[0], state.certain) == (State.RAISED, "aten::tanh", False)
    assert "aten::sin" not in state.operators


ASYNCHRONOUS = "x.tanh(); work = torch.distributed.all_reduce(x, async_op=True); work.wait(); x.sin()"


@pytest.mark.parametrize(
    "meet",
    [
        "x.tanh(); torch.distributed.all_reduce(x)",
        "x.tanh(); graph.replay()",
        ASYNCHRONOUS,
        pytest.param("shared.replay()", marks=pytest.mark.slow),
    ],
)
def test_the_rank_that_stalled_is_told_from_the_one_that_waits_for_it(tmp_path, meet):
    script = f"""
        import os, torch
        rank = int(os.environ["RANK"])
        torch.npu.set_device(rank)
        torch.distributed.init_process_group("hccl", "file://{tmp_path}/meeting", rank=rank, world_size=2)
        x, graph = torch.ones(4, device="npu"), torch.npu.NPUGraph()
        with torch.npu.graph(graph):
            torch.distributed.all_reduce(x.cos())
        with torch.npu.graph(shared := torch.npu.NPUGraph()):
            torch.distributed.all_reduce(x.cos().tanh().sin())
        {meet}
        x.tolist()
    """
    shared = {"faults": ["hang=tanh,rank=1"], "ASCEND_VIRTUAL_DEVICES": "2", "GLOO_SOCKET_IFNAME": "lo"}
    with (
        running(script, ON_DEVICE, tmp_path, RANK="0", **shared),
        running(script, ON_DEVICE, tmp_path, RANK="1", **shared),
    ):
        wanted = [(1, State.STALLED), (0, State.WAITING)]
        eventually(
            lambda: [(state.report.rank, state.state) for state in rank_states(tmp_path)] == wanted, 200
        )
        eventually(lambda: suspects(rank_states(tmp_path)) == ["aten::tanh"])
        told = "rank 1 never arrived at all_reduce 1 of group world, where 1 of 2 ranks wait"
        eventually(lambda: str(stuck_collective(rank_states(tmp_path))) == told)


def test_a_long_list_of_lengths_is_neither_walked_nor_kept():
    first, second = list(range(256)), list(range(1, 257))
    assert signature(first) == signature(second) != signature(first[1:])
    assert encode("npu::attend", "", [first], {}) == encode("npu::attend", "", [second], {})
    assert b"[3,4]" in encode("npu::attend", "", [[3, 4]], {})
