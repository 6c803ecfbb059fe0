"""Plans on the real engine, on the virtual NPU."""

import functools
import re
from pathlib import Path

import openai
import pytest

from ascend_cli.hardware.families import parse_soc
from ascend_cli.launch.operator_names import catalogued
from ascend_runtime import reports
from ascend_runtime.graph_rules import GraphMode
from ascend_runtime.plan import Tier
from ascend_runtime.recorder.suspects import rank_states, suspects
from ascend_runtime.stacks import collect_stacks
from testkit.model_zoo import write_model
from testkit.planned_scripts import eventually
from testkit.server import serving
from testkit.tiny_model import write_tiny_model

pytestmark = pytest.mark.engine
slow = pytest.mark.slow

OLD = ("--virtual", "310p3", "--engine", "0.18.0rc1", "--fault", "hang=aten::exponential_")
SIZES = ("--", "--cudagraph-capture-sizes", "1", "8")
# One replays a graph as it is prefilled, and one is too long to.
PROMPTS = ([5, 9, 33], list(range(40, 61)))


@functools.cache
def on_cpu(model):
    import torch
    import transformers

    reference = transformers.AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32)
    options = {"max_new_tokens": 8, "do_sample": False, "eos_token_id": None}
    return [reference.generate(torch.tensor([ids]), **options)[0, len(ids) :].tolist() for ids in PROMPTS]


def greedy(server):
    return [server.greedy(prompt) for prompt in PROMPTS]


def sample(server, timeout=120, seed=None):
    create = server.client(timeout=timeout).completions.create
    extra = {"return_token_ids": True, "ignore_eos": True}
    answer = create(model=server.model, prompt="Hi", max_tokens=8, temperature=5, seed=seed, extra_body=extra)
    return answer.choices[0].token_ids


def after_steps(server, steps):
    return eventually(lambda: (report := server.workers()[0]).steps >= steps and report)


@pytest.mark.slow
def test_the_recorder_names_exponential_though_the_host_blocks_later(tiny_model):
    with serving(tiny_model, *OLD, "--no-workarounds", "--record", "device", *SIZES) as server:
        folder = Path(server.ready["folder"]) / "ranks"
        assert greedy(server) == on_cpu(tiny_model)
        before = after_steps(server, 16)
        with pytest.raises(openai.APITimeoutError):
            sample(server, timeout=3)
        eventually(
            lambda: (
                (states := rank_states(folder))[0].certain
                and states[0].tail[-1].call.operator != "aten::exponential_"
            )
        )
        assert suspects(rank_states(folder)) == ["aten::exponential_", "aten::uniform_"]
        stack = collect_stacks(folder, timeout=30)[before.pid]
        assert "model_runner" in stack
        assert not re.search(r"in (random_sample|forward_native)", stack)
        eventually(lambda: "aten::exponential_" in reports.calls_between([before], server.workers()))
        assert "npu::npu_swiglu" in before.captured
        assert "aten::exponential_" not in before.captured


@slow
@pytest.mark.parametrize("mode", ["full_decode_only", "none"])
def test_by_default_sampled_requests_complete(tiny_model, mode):
    with serving(tiny_model, *OLD, "--graph-mode", mode, *(SIZES if mode != "none" else ())) as server:
        assert len(sample(server)) == 8
        assert sample(server, seed=1) == sample(server, seed=1) != sample(server, seed=2)
        report = after_steps(server, 32)
        assert report.graph_mode is GraphMode(mode)
        assert report.switched == {"aten::exponential_": Tier.HOST}
        assert report.hits["aten::exponential_"] >= 32
        assert (report.graph_replays > 0) == (mode != "none")


EVERY_MODE = ("none", "piecewise", "full_decode_only", "full_and_piecewise")


def modes(quick):
    return pytest.mark.parametrize(
        "mode", [pytest.param(m, marks=() if m == quick else slow) for m in EVERY_MODE]
    )


@pytest.mark.parametrize(
    ("soc", "mode"),
    [
        ("310p3", "none"),
        pytest.param("310p3", "full_and_piecewise", marks=slow),
        pytest.param("310p3", "full_decode_only", marks=slow),
        pytest.param("910b3", "full_and_piecewise", marks=slow),
    ],
)
def test_the_torch_tier_gives_the_same_tokens_with_every_kernel_that_it_replaces_broken(
    tiny_model, soc, mode
):
    kernels = [name for name in catalogued(parse_soc(soc).family) if name.startswith(("npu::", "atb::"))]
    faults = [f"--fault=crash={name}" for name in kernels]
    options = ("--virtual", soc, "--tier", "torch", "--graph-mode", mode, *faults)
    attention = "atb::_npu_paged_attention" if soc == "310p3" else "npu::npu_fused_infer_attention_score"
    with serving(tiny_model, *options, *(SIZES if mode != "none" else ())) as server:
        assert greedy(server) == on_cpu(tiny_model)
        assert sample(server, seed=1) == sample(server, seed=1)
        report = after_steps(server, 32)
        # 310P's cache is in NZ format, and the fused attention reads its lengths on the host.
        assert report.graph_mode is (GraphMode.NONE if mode == "none" else GraphMode.PIECEWISE)
        assert (report.graph_replays > 0) == (mode != "none")
        for name in ("npu::npu_swiglu", attention, "sampler::random_sample"):
            assert report.hits[name] > 0, name
        assert "was not switched" not in server.stderr


@slow
def test_the_int8_torch_tiers_are_captured_once_the_plan_keeps_the_weights_out_of_nz(tmp_path):
    model = write_model("w8a8", tmp_path)
    cases = model.clear_cases([3, 21], 8)
    names = ("npu::npu_quant_matmul", "npu::npu_quantize", "_C_ascend::npu_add_rms_norm_bias")
    # The fused norm would serve the last two, if its pass stayed on.
    broken = (*names, "npu::npu_add_rms_norm_quant", "npu::npu_add_rms_norm_dynamic_quant")
    options = [*(f"--fallback={name}" for name in names), *(f"--fault=crash={name}" for name in broken)]
    engine = ("--virtual", "910b3", "--engine", "0.35.0rc1", "--graph-mode", "full_decode_only")
    with serving(model.folder, *engine, *options, *SIZES, *model.flags) as server:
        assert [server.greedy(prompt) for prompt, _ in cases] == [tokens for _, tokens in cases]
        report = server.workers()[0]
        assert (report.graph_mode, report.captured) == (GraphMode.FULL_DECODE_ONLY, set(names))


@slow
def test_breakable_graphs_are_split_with_the_engines_own_break(tmp_path):
    model = write_tiny_model(tmp_path, kind="qwen3")
    switched = ("--fallback=npu_swiglu=host", "--fallback=npu_*rms_norm=host", "--fault=crash=npu_swiglu")
    engine = ("--virtual", "310p3", "--engine", "0.35.0rc1", "--env", "VLLM_USE_BREAKABLE_CUDAGRAPH=1")
    with serving(model, *engine, *switched, *SIZES, "--compilation-config", '{"mode": 0}') as server:
        before = server.workers()
        assert greedy(server) == on_cpu(model)
        report = after_steps(server, before[0].steps + 16)
        assert (report.graph_mode, report.graph_replays > before[0].graph_replays) == (
            GraphMode.PIECEWISE,
            True,
        )
        assert reports.calls_between(before, [report])["npu::npu_swiglu"] >= 16
        assert not report.captured & {"npu::npu_swiglu", "npu::npu_rms_norm"}


@modes(quick="full_decode_only")
def test_a_host_fallback_runs_between_the_graphs_and_gives_the_same_tokens(tiny_model, mode):
    options = ("--fallback", "npu::npu_swiglu=host", "--fault", "crash=npu::npu_swiglu", "--graph-mode", mode)
    with serving(tiny_model, "--virtual", "310p3", *options, *(SIZES if mode != "none" else ())) as server:
        before = server.workers()
        assert greedy(server) == on_cpu(tiny_model)
        report = after_steps(server, 16)
        assert reports.calls_between(before, [report])["npu::npu_swiglu"] >= 16
        assert report.graph_mode is (GraphMode.NONE if mode == "none" else GraphMode.PIECEWISE)
        assert (report.graph_replays > 0) == ("Splitting the graphs" in server.stderr) == (mode != "none")
        assert (f"Lowering the graph mode from {mode}" in server.stderr) == mode.startswith("full")


@slow
@pytest.mark.parametrize("engine", ["0.18.0rc1", "0.23.0"])
def test_graphs_can_be_split_at_several_operators_with_several_results(tiny_model, engine):
    switched = (
        "--fallback=npu_*rms_norm=host",
        "--fallback=npu_swiglu=sync",
        "--fallback=_npu_paged_attention=host",
    )
    with serving(tiny_model, "--virtual", "310p3", "--engine", engine, *switched, *SIZES) as server:
        assert greedy(server) == on_cpu(tiny_model)
        report = after_steps(server, 16)
        assert report.graph_replays > 0
        assert min(report.hits[name] for name in ("npu::npu_add_rms_norm", "npu::npu_swiglu")) >= 16


@slow
def test_every_operator_on_the_host_gives_the_same_tokens(tiny_model):
    with serving(tiny_model, "--virtual", "310p3", "--tier", "host") as server:
        assert greedy(server) == on_cpu(tiny_model)
        assert len(sample(server)) == 8
        assert after_steps(server, 24).switched["aten::argmax"] is Tier.HOST


@slow
@pytest.mark.parametrize("soc", ["310p3", "910b3"])
def test_the_plan_reaches_every_rank_and_the_one_that_stalls_is_named(tiny_model, soc):
    options = ("--record", "device", "--fallback", "npu_swiglu", "--fault", "hang=aten::topk,rank=1,graph=1")
    with serving(tiny_model, "--virtual", soc, *options, *SIZES, "--tensor-parallel-size", "2") as server:
        assert greedy(server) == on_cpu(tiny_model)
        assert [(report.rank, report.hits["npu::npu_swiglu"] > 0) for report in server.workers()] == [
            (0, True),
            (1, True),
        ]
        with pytest.raises(openai.APITimeoutError):  # Only logprobs need topk.
            server.client(timeout=5).completions.create(
                model=server.model, prompt="Hi", temperature=0, logprobs=2
            )
        folder = Path(server.ready["folder"]) / "ranks"
        eventually(lambda: suspects(rank_states(folder)) == ["aten::topk"])
        assert rank_states(folder)[0].report.rank == 1
