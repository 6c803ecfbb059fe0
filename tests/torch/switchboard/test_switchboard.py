"""Plans applied to small programs: on the virtual NPU, on the CPU's own dispatch key, and on torch 2.9."""

import pytest

from ascend_runtime import reports
from ascend_runtime.plan import Plan, RecordLevel, Tier
from testkit.planned_scripts import SCENARIOS, run
from testkit.wheels import wheel_site

ALL_ON_HOST = Plan({"aten::*": Tier.HOST}, record=RecordLevel.HOST)
RECORDED = Plan(synchronised=frozenset({"aten::mul"}), record=RecordLevel.DEVICE)
USED = {"aten::mul", "aten::topk", "aten::mm", "aten::nonzero", "aten::sort"}


def test_the_host_tier_computes_what_the_cpu_does_and_never_runs_the_kernel(tmp_path):
    report = run(
        SCENARIOS / "aten_calls.py", ALL_ON_HOST, tmp_path, faults=[f"crash={name}" for name in USED]
    )
    assert all(report.switched[name] is Tier.HOST and report.hits[name] for name in USED)
    assert not {"aten::copy_", "aten::empty", "aten::view", "aten::detach"} & set(report.calls)


def test_the_host_tier_takes_calls_that_the_cpus_own_kernels_refuse(tmp_path):
    names = "aten::mm", "aten::index_copy_"
    plan, faults = Plan(dict.fromkeys(names, Tier.HOST)), [f"crash={name}" for name in names]
    report = run(SCENARIOS / "beyond_the_cpu.py", plan, tmp_path, faults=faults)
    assert [report.hits[name] for name in names] == [1, 1]


def test_the_host_tier_moves_only_the_rows_of_a_large_tensor_that_a_call_uses(tmp_path):
    names = "aten::index_select", "aten::index", "aten::embedding", "aten::_index_put_impl_"
    plan, faults = Plan(dict.fromkeys(names, Tier.HOST)), [f"crash={name}" for name in names]
    report = run(SCENARIOS / "rows_on_the_host.py", plan, tmp_path, faults=faults)
    assert all(report.hits[name] for name in names)


def test_recording_changes_no_bit_of_any_result(tmp_path):
    report = run(SCENARIOS / "aten_calls.py", RECORDED, tmp_path, "cpu")
    assert set(report.calls) >= USED
    assert (report.switched, report.synchronised) == ({}, ("aten::mul",))
    assert report.tiers["aten::topk"] == (Tier.HOST,)


@pytest.mark.slow
@pytest.mark.parametrize("plan", [ALL_ON_HOST, RECORDED], ids=["host", "recorded"])
def test_torch_2_9(plan, tmp_path):
    site = str(wheel_site("torch==2.9.0"))
    report = run(SCENARIOS / "aten_calls.py", plan, tmp_path, "cpu", PYTHONPATH=site, EXPECTED_TORCH="2.9")
    assert set(report.calls) >= USED
    assert (report.notes, report.refused) == ((), {})


def test_a_torch_without_get_kernel_refuses_only_what_needs_it(tmp_path):
    plan = Plan({"aten::topk": Tier.HOST}, frozenset({"aten::mul"}), record=RecordLevel.DEVICE)
    report = run(
        SCENARIOS / "aten_calls.py", plan, tmp_path, faults=["crash=aten::topk"], WITHOUT_GET_KERNEL="1"
    )
    assert report.hits == {"aten::topk": 1}
    assert "torch 2.9" in report.refused["aten::mul"]
    assert "Recording operators needs torch 2.9" in report.notes[0]


def test_fallbacks_generators_graphs_and_late_operators(tmp_path):
    plan = Plan(
        {
            "aten::exponential_": Tier.HOST,
            "npu::npu_rms_norm": Tier.TORCH,
            "npu::npu_swiglu": Tier.HOST,
            "late::twice": Tier.HOST,
            "aten::tanh": Tier.HOST,
            "aten::view": Tier.HOST,
            "aten::linear": Tier.HOST,
        },
        frozenset({"aten::cumsum"}),
    )
    script = """
        import pytest, torch, torch_npu

        def draw(seed):
            generator = torch.Generator("npu").manual_seed(seed)
            noise = torch.empty(64, device="npu")
            return [noise.exponential_(generator=generator).tolist() for _ in range(2)]

        first, second = draw(1)
        assert first != second and draw(1) == [first, second] and draw(2)[0] != first

        x, weight = torch.ones(2, 64, device="npu"), torch.ones(64, device="npu")
        assert (x + 1).cumsum(0).add(1)[1, 0].item() == 5

        graph = torch.npu.NPUGraph()
        with torch.npu.graph(graph):
            normed = torch_npu.npu_rms_norm(x, weight)[0]
        for sign in (-1, 1, -1):
            x.fill_(3 * sign)
            graph.replay()
            assert normed[0, 0].item() == pytest.approx(sign)

        for call in (torch_npu.npu_swiglu, lambda x: x.cumsum(0)):
            graph = torch.npu.NPUGraph()
            with pytest.raises(RuntimeError, match="during graph capture"), torch.npu.graph(graph):
                call(x)
        assert torch.ops.npu.npu_swiglu(x)[0, 0].item() == pytest.approx(0.42683, abs=1e-4)

        library = torch.library.Library("late", "DEF")
        library.define("twice(Tensor x) -> Tensor")
        library.impl("twice", lambda x: x * 2, "CPU")
        library.impl("twice", lambda x: x * 0, "PrivateUse1")
        torch.ops.load_library(torch._C.__file__)
        assert torch.ops.late.twice(x)[0, 0].item() == -6
    """
    faults = ["crash=exponential_", "crash=npu_rms_norm", "crash=npu_swiglu", "race=cumsum"]
    report = run(script, plan, tmp_path, faults=faults)
    assert (report.graphs_captured >= 1, report.graph_replays) == (True, 3)
    assert report.hits["npu::npu_rms_norm"] == 4
    assert report.hits["aten::exponential_"] == 6
    assert reports.plan_problems(plan, [report], ranks=1) == []
    unused = reports.unused_switches(plan, [report])
    assert set(unused) == {"aten::tanh", "aten::view", "aten::linear"}
    assert "never called" in unused["aten::tanh"]
    assert "views" in unused["aten::view"]
    assert "made of other operators" in unused["aten::linear"]


def test_any_triton_kernel_runs_in_the_interpreter(tmp_path):
    pytest.importorskip("triton")
    report = run(SCENARIOS / "triton_kernel.py", Plan({"triton::*": Tier.HOST}), tmp_path, soc="910b3")
    assert report.hits == {"triton::row_sums": 1}


def test_a_torch_tier_in_a_graph_uses_the_own_kernels_of_operators_that_are_on_the_host(tmp_path):
    script = """
        import pytest, torch, torch_npu
        x, graph = torch.ones(1, 64, device="npu"), torch.npu.NPUGraph()
        with torch.npu.graph(graph):
            y = torch_npu.npu_swiglu(x)
        x.fill_(2)
        graph.replay()
        assert y[0, 0].item() == pytest.approx(3.52319, abs=1e-4)
        with pytest.raises(RuntimeError, match="during graph capture"), torch.npu.graph(torch.npu.NPUGraph()):
            torch.nn.functional.silu(x)
    """
    plan = Plan({"npu::npu_swiglu": Tier.TORCH, "aten::silu": Tier.HOST}, frozenset({"aten::mul_"}))
    assert run(script, plan, tmp_path).graph_replays == 1
