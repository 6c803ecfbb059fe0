"""Switching in the real engine, and progress markers in its graphs, on the virtual NPU."""

from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from ascend_cli.monitor.outcome import Verdict
from ascend_runtime.graph_rules import GraphMode
from ascend_runtime.plan import Tier
from ascend_runtime.recorder.suspects import State, rank_states, suspects
from testkit.live import live_engine
from testkit.model_zoo import write_model
from testkit.paths import ROOT
from testkit.planned_scripts import eventually, state_in_stall
from testkit.tiny_model import write_tiny_model
from testkit.tokens import TOKENS, clear_cases

pytestmark = pytest.mark.engine
slow = pytest.mark.slow

NORM, SWIGLU = "npu::npu_rms_norm", "npu::npu_swiglu"
FLAGS = ("--dtype", "float16", "--max-model-len", "512", "--cudagraph-capture-sizes", "1", "4")
# Only logprobs need topk, which runs after a request's first step. So the hang comes in a replay.
HANG_IN_GRAPH = "hang={},with=aten::topk"


def is_right(live, cases):
    """The last prompt is long enough to be found in the prefix cache."""
    return all(live.server.greedy(prompt, TOKENS) == tokens for prompt, tokens in (cases[1], cases[-1]))


def provoke_hang(live):
    with pytest.raises(openai.APITimeoutError):
        live.server.client(timeout=2).completions.create(
            model=live.server.model, prompt="Hi", temperature=0, logprobs=2, extra_body={"ignore_eos": True}
        )


def test_a_wrong_kernel_is_switched_off_and_on_and_a_hang_in_the_new_graph_is_named(tiny_model, tmp_path):
    cases, cure = clear_cases(tiny_model), (f"{NORM}=torch",)
    faults = ("hang=aten::exponential_", f"wrong={NORM}", HANG_IN_GRAPH.format(SWIGLU))
    chip = {"virtual": "310p3", "engine": "0.18.0rc1", "graph_mode": "full_decode_only"}
    with live_engine(tiny_model, tmp_path, faults=faults, engine_args=FLAGS, **chip) as live:
        # The release's known fault is worked around by default.
        live.server.client().completions.create(model=live.server.model, prompt="Hi", temperature=5)
        assert live.workers()[0].hits["aten::exponential_"] > 0
        assert not is_right(live, cases)
        assert live.switch(fallbacks=(f"{NORM}=host",), graph_mode="none").done
        assert is_right(live, cases)
        assert (live.workers()[0].graph_mode, live.workers()[0].graph_replays) == (GraphMode.NONE, 0)
        assert "compiled for" in live.switch(graph_mode="piecewise").refusal
        assert live.switch().done
        assert not is_right(live, cases)
        assert live.switch(fallbacks=cure).done
        assert is_right(live, cases)
        [report] = live.workers()
        assert (report.switched[NORM], report.graph_replays > 0, live.engine.void()) == (Tier.TORCH, True, ())
        provoke_hang(live)
        eventually(lambda: rank_states(live.engine.reports_folder)[0].marker)
        assert suspects(rank_states(live.engine.reports_folder)) == [SWIGLU]


@slow
@pytest.mark.parametrize(
    ("engine", "layout"),
    [
        ("0.23.0", ("--tensor-parallel-size", "2")),
        ("0.23.0", ("--data-parallel-size", "2", "--enable-expert-parallel")),
        ("0.35.0rc1", ("--tensor-parallel-size", "2")),
    ],
)
def test_all_ranks_switch_and_the_one_that_then_stalls_or_fails_is_named(tmp_path, engine, layout):
    model = write_tiny_model(tmp_path / "model", moe="--enable-expert-parallel" in layout)
    cases, cure = clear_cases(model), (f"{NORM}=torch", SWIGLU)
    stalled = "npu::npu_fused_infer_attention_score"
    faults = (f"wrong={NORM}", f"{HANG_IN_GRAPH.format(stalled)},rank=1", f"crash={SWIGLU},rank=1")
    # The V2 runner calls topk as it starts, which would arm the hang. The first switch gives it back.
    first = (SWIGLU, "aten::topk=host@outside") if engine == "0.35.0rc1" else (SWIGLU,)
    chip = {"virtual": "910b3", "engine": engine, "graph_mode": "full_and_piecewise", "fallbacks": first}
    with live_engine(model, tmp_path, faults=faults, engine_args=(*FLAGS, *layout), **chip) as live:
        assert not is_right(live, cases)
        for mode in ("piecewise", "none", "full_decode_only"):
            answer = live.switch(fallbacks=cure, graph_mode=mode)
            assert [(rank.rank, rank.value["graph_mode"]) for rank in answer.ranks] == [(0, mode), (1, mode)]
            assert is_right(live, cases)
            assert [report.graph_replays > 0 for report in live.workers()] == [mode != "none"] * 2
        if "--tensor-parallel-size" in layout:
            provoke_hang(live)
            eventually(lambda: all(state.marker for state in rank_states(live.engine.reports_folder)))
            states = rank_states(live.engine.reports_folder)
            assert [(s.report.rank, s.state) for s in states] == [(1, State.STALLED), (0, State.WAITING)]
            assert suspects(states) == [stalled]
        else:
            # One rank fails in its capture, while the other waits for it in a collective.
            failed = live.switch(fallbacks=()).failed
            assert (failed.failure.verdict, failed.suspects[0]) == (Verdict.CRASH, SWIGLU)
            assert "hung or crashed" in live.switch().refusal


@slow
@pytest.mark.parametrize(
    ("soc", "engine"), [("310p3", "0.18.0rc1"), ("910b3", "0.23.0"), ("910b3", "0.35.0rc1")]
)
def test_a_stall_is_named_at_every_launch_of_a_full_graph(tiny_model, tmp_path, soc, engine):
    options = {
        "graph_mode": "full_decode_only",
        "faults": ("hang=aten::erf",),  # It never fires, but makes the device hide what it has not finished.
        "env": {"PYTHONPATH": str(ROOT)},
        "engine_args": (*FLAGS, "--worker-extension-cls", "testkit.graph_stalls.Extension"),
    }
    with live_engine(tiny_model, tmp_path, virtual=soc, engine=engine, **options) as live:
        folder = live.engine.reports_folder

        def stall(position):
            return live.engine.command(live.monitor, "stall", {"position": position}).ranks[0].value

        stall(None)
        live.server.greedy([5, 9, 33], 2)
        launches, named = stall(None), {}
        assert len(launches) > 20
        # A copy is no call of the recorder's, so it is blamed on the next one.
        for position in (at for at, launch in enumerate(launches) if launch != "aten::copy_"):
            stall(position)
            with ThreadPoolExecutor(1) as pool:
                pool.submit(live.server.greedy, [5, 9, 33], 2)
                named[position] = list(state_in_stall(folder).operators)
        print(f"{len(named)} of {len(launches)} launches were stalled.")
        assert named == {position: [launches[position]] for position in named}


@slow
def test_a_second_start_with_another_fallback_is_not_compiled_or_profiled_again(tmp_path):
    model = write_tiny_model(tmp_path / "model", kind="qwen3")
    env = {"VLLM_DISABLE_COMPILE_CACHE": "0", "VLLM_CACHE_ROOT": str(tmp_path / "cache")}
    options = {"virtual": "910b3", "engine": "0.35.0rc1", "graph_mode": "full_decode_only", "env": env}
    options |= {"faults": (f"wrong={SWIGLU}",), "engine_args": FLAGS, "fast_start": True}
    cases = clear_cases(model)
    for again in (False, True):
        fallbacks = (f"{SWIGLU}=torch",) if again else ()
        with live_engine(model, tmp_path / f"run-{again}", fallbacks=fallbacks, **options) as live:
            assert is_right(live, cases) == again
            assert ("Directly load" in live.server.stderr) == again
            assert ("Applying persisted startup plan" in live.server.stderr) == again


@slow
@pytest.mark.parametrize("engine", ["0.23.0", "0.35.0rc1"])
def test_a_drafters_graphs_a_triton_twin_and_a_sampler_are_switched_too(tmp_path, engine):
    model = write_model("eagle", tmp_path / "model")
    cases, sampler = model.clear_cases([1, 3, 21], TOKENS), "sampler::rejection_sample"
    kernel = "triton::_triton_rope" if engine == "0.23.0" else "triton::_compute_slot_mappings_kernel"
    flags = (*model.flags, "--max-model-len", "512", "--cudagraph-capture-sizes", "3", "6")
    options = {"virtual": "910b3", "engine": engine, "graph_mode": "full_decode_only", "engine_args": flags}
    with live_engine(model.folder, tmp_path / "run", faults=(f"wrong={kernel},size=3",), **options) as live:
        cure, all_graphs = (f"{kernel}=torch", sampler), live.workers()[0].graphs_captured
        eager = live.engine.started.options.with_flags({"speculative-config": {"enforce_eager": True}})
        assert not is_right(live, cases)
        captured = []
        for changes in ({"engine_args": eager.engine_args}, {"graph_mode": "none"}, {}):
            assert not live.switch(fallbacks=cure, **changes).refusal
            assert is_right(live, cases)
            [report] = live.workers()
            assert min(report.hits[kernel], report.hits[sampler]) > 0
            captured.append(report.graphs_captured)
        assert 0 == captured[1] < captured[0] < captured[2] == all_graphs
        assert live.switch().done
        assert not is_right(live, cases)
        assert sampler not in live.workers()[0].calls
