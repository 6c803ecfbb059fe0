"""What only a really asynchronous device can show."""

import pytest
import torch

from ascend_runtime.plan import Plan, RecordLevel, Tier
from ascend_runtime.recorder.suspects import rank_states, suspects
from testkit.planned_scripts import SCENARIOS, eventually, run, running

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device"),
]


def test_the_recorder_names_the_operator_that_stalls_a_stream(tmp_path):
    script = """
        import torch
        library = torch.library.Library("stalls", "DEF")
        library.define("spin(Tensor(a!) x) -> ()")
        library.impl("spin", lambda x: torch.cuda._sleep(10**12), "CUDA")
        torch.ops.load_library(torch._C.__file__)
        x, side = torch.ones(8, device="cuda"), torch.cuda.Stream()
        x.div_(x).nonzero()  # CUDA loads a kernel at its first launch, and waits for the device to do so
        with torch.cuda.stream(side):
            torch.ops.stalls.spin(x)
        torch.cuda.current_stream().wait_stream(side)
        x.div_(x)
        print("launched", flush=True)
        x.nonzero()
    """
    with running(script, Plan(record=RecordLevel.DEVICE), tmp_path, "cuda") as child:
        assert child.stdout.readline() == "launched\n"
        eventually(lambda: rank_states(tmp_path)[0].certain)
    [state] = rank_states(tmp_path)
    assert suspects([state]) == ["stalls::spin"]
    assert state.tail[-1].call.operator == "aten::nonzero"


def test_recording_survives_a_real_capture_and_a_host_fallback_refuses_it(tmp_path):
    script = """
        import time, pytest, torch
        x, graph = torch.zeros(8, device="cuda"), torch.cuda.CUDAGraph()
        x.cos().tanh()
        with torch.cuda.graph(graph):
            y = x.cos()
            time.sleep(0.2)  # a query from the recorder's thread would now invalidate the capture
        x.fill_(torch.pi)
        graph.replay()
        assert y.tolist() == pytest.approx([-1] * 8)
        second = torch.cuda.CUDAGraph()
        with pytest.raises(RuntimeError, match="during graph capture"), torch.cuda.graph(second):
            x.cos().tanh()
    """
    report = run(script, Plan({"aten::tanh": Tier.HOST}, record=RecordLevel.DEVICE), tmp_path, "cuda")
    assert (report.graph_replays, "aten::cos" in report.captured) == (1, True)


def test_the_host_tier(tmp_path):
    report = run(SCENARIOS / "aten_calls.py", Plan({"aten::*": Tier.HOST}), tmp_path, "cuda")
    assert report.hits["aten::mm"] > 0
