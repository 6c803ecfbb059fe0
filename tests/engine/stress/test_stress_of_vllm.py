"""The watchdog against the real engine, with faults in the virtual NPU's kernels."""

import contextlib
import json
import time
from pathlib import Path

import openai
import psutil
import pytest

from ascend_cli.client.workload import Workload
from ascend_cli.launch.options import LaunchOptions
from ascend_cli.launch.planner import plan_launch
from ascend_cli.monitor.engine import Engine
from ascend_cli.monitor.load import Load
from ascend_cli.monitor.monitor import Monitor, run_once
from ascend_cli.monitor.outcome import Verdict
from ascend_cli.monitor.run_folder import read_run
from ascend_cli.monitor.watchdog import Timeouts
from ascend_runtime.reports import read_reports
from testkit.cli import ascend
from testkit.replies import Replies
from testkit.server import await_ready, serving, survivors
from tests.golden.released import assert_released_keys

pytestmark = pytest.mark.engine

OLD = ("--virtual", "310p3", "--engine", "0.18.0rc1", "--no-workarounds")
SAMPLING_HANGS = ("--fault", "hang=aten::exponential_")


def left_behind(folder):
    processes = []
    for report in read_reports(folder / "ranks"):
        with contextlib.suppress(psutil.NoSuchProcess):
            processes.append(psutil.Process(report.pid))
    return survivors(processes)


def faulty(model, *faults):
    options = LaunchOptions(model=str(model), virtual="310p3", graph_mode="none", faults=faults)
    return plan_launch(options, record="device")


def test_the_sampling_hang_is_called_with_its_operator_and_evidence(tiny_model, tmp_path):
    done = ascend("stress", tiny_model, *OLD, *SAMPLING_HANGS, "--json", "--out", tmp_path, timeout=850)
    result = done.json
    assert_released_keys("engine stress hang", result)
    assert (done.status, result["verdict"], result["suspects"][0]) == (1, "hang", "aten::exponential_")
    assert [(rank["rank"], rank["state"]) for rank in result["ranks"]] == [(0, "stalled")]
    assert result["kinds"]["never_passed"] == ["sampled"]
    assert result["batch"]["differences"][0]["traits"] == ["sampled"]
    (stalled,) = [request for row, request in read_run(tmp_path).traffic.in_batch if row.prefills]
    assert (stalled.parameters["temperature"] > 0, stalled.tokens) == (True, None)
    assert "rank 0" in (tmp_path / "evidence/stacks.txt").read_text()
    assert "aten::exponential_(float32" in Path(result["bug_report"]).read_text()
    assert "virtual NPU" in Path(result["report"]).read_text()
    assert left_behind(tmp_path) == []


def test_without_the_fault_the_whole_mix_passes(tiny_model):
    # vLLM 0.18 tokenizes bad words beside other prompts, which now and then fails with "Already borrowed".
    done = ascend("stress", tiny_model, *OLD, "--skip", "bad_words", "--json", timeout=850)
    assert (done.status, done.json["verdict"]) == (0, "pass"), done.json["failure"]
    # The tiny model takes no images, and the launch has no parser for tool calls.
    kinds = done.json["kinds"]
    assert set(kinds["refused"]) == {"image", "tool_call", "named_tool"}
    assert set(kinds["not_covered"]) == {*kinds["refused"], "bad_words"}
    assert {"after idle", "end of the context", "long output"} <= set(done.json["waves"])
    assert_released_keys("engine stress pass", done.json)


@pytest.mark.slow
def test_one_engine_takes_several_workloads_until_it_crashes(tiny_model, tmp_path):
    greedy, replies = Workload(requests=3, only=("greedy",)), Replies()
    with Monitor(
        Engine(faulty(tiny_model, "crash=aten::_log_softmax"), tmp_path), observer=replies
    ) as monitor:
        first, _ = monitor.run(Load(greedy)), monitor.run(Load(greedy))
        crashed = monitor.run(Load(Workload(requests=2, only=("logprobs",))))
        assert monitor.run(Load(greedy)) is monitor.ended
    assert first.verdict is Verdict.PASS
    tokens = [reply.token_ids for reply in replies.all[:6]]
    assert (tokens[:3], list(map(len, tokens))) == (tokens[3:], [20] * 6)
    assert (crashed.verdict, crashed.suspects[0]) == (Verdict.CRASH, "aten::_log_softmax")
    assert "507015" in crashed.evidence.findings[0].evidence
    assert crashed.failure.cause == crashed.evidence.findings[0].id


@pytest.mark.slow
def test_a_hang_at_start_up(tiny_model, tmp_path):
    outcome = run_once(
        Engine(faulty(tiny_model, "hang=npu::npu_swiglu"), tmp_path), Load(Workload()), Timeouts(8)
    )
    assert (outcome.failure.signature, outcome.suspects[0]) == ("startup:hang", "npu::npu_swiglu")
    assert left_behind(tmp_path) == []


@pytest.mark.slow
def test_nan_from_a_kernel_is_garbled(tiny_model, tmp_path):
    outcome = run_once(Engine(faulty(tiny_model, "nan=npu::npu_swiglu"), tmp_path), Load(Workload()))
    assert outcome.verdict is Verdict.GARBLED


@pytest.mark.slow
def test_speculation_is_reported(tiny_model):
    config = json.dumps(
        {"method": "ngram", "num_speculative_tokens": 2, "prompt_lookup_max": 2, "prompt_lookup_min": 1}
    )
    load = ("--requests", "6", "--only", "greedy,prefix", "--json")
    done = ascend(
        "stress", tiny_model, "--virtual", "310p3", *load, "--", "--speculative-config", config, timeout=850
    )
    stats = done.json["figures"]
    assert stats["spec_decode_num_drafts"] > 0
    assert len(rates := stats["spec_decode_per_position_acceptance_rates"]) == 2
    assert stats["spec_decode_acceptance_length"] == pytest.approx(1 + sum(rates))


@pytest.mark.slow
def test_serve_saves_the_evidence_of_a_hang_and_restarts(tiny_model):
    watched = ("--graph-mode", "none", "--record", "device", "--restart", "--stall-timeout", "15")
    with serving(tiny_model, *OLD, *SAMPLING_HANGS, *watched) as server:
        before = server.greedy("Hello")
        assert ascend("probe", "--url", server.url).status == 0
        with pytest.raises(openai.APITimeoutError):
            server.client(timeout=1).completions.create(model=server.model, prompt="Hello", temperature=1)
        assert ascend("probe", "--url", server.url, "--timeout", "2").status == 1
        again = await_ready(server.process, server.folder, server.stderr_path)
        result = json.loads((server.folder / "result.json").read_text())
        assert (result["verdict"], result["suspects"][0]) == ("hang", "aten::exponential_")
        assert left_behind(server.folder) == []
        assert (again.url, again.greedy("Hello")) == (server.url, before)


@pytest.mark.slow
def test_at_tp_2_the_rank_that_stalled_is_told_from_the_one_that_waits(tiny_model):
    fault = ("--fault", "hang=npu::npu_swiglu,rank=1,after=40")
    launch = (tiny_model, "--virtual", "910b3", "--graph-mode", "none", *fault)
    done = ascend("stress", "--json", *launch, "--", "--tensor-parallel-size", 2, timeout=850)
    assert (done.status, done.json["verdict"], done.json["suspects"][0]) == (1, "hang", "npu::npu_swiglu")
    assert [(rank["rank"], rank["state"]) for rank in done.json["ranks"]] == [(1, "stalled"), (0, "waiting")]
    stuck = done.json["stuck_collective"]
    assert (stuck["reason"], stuck["group"], stuck["operator"]) == ("never_arrived", "tp", "c10d::all_reduce")
    assert stuck["blamed"] == [{"rank": 1, "node": None, "card": 1}]


@pytest.mark.slow
def test_serve_calls_one_hung_data_parallel_engine_while_the_other_serves(tiny_model):
    def ask(engine):
        server.client(timeout=2).completions.create(
            model=server.model, prompt="a", max_tokens=4, extra_headers={"X-data-parallel-rank": str(engine)}
        )

    fault = ("--fault", "hang=atb::_npu_paged_attention,rank=1", "--stall-timeout", 4)
    replicas = ("--", "--data-parallel-size", 2, "--api-server-count", 1)
    with serving(tiny_model, "--virtual", "310p3", "--graph-mode", "none", *fault, *replicas) as server:
        with pytest.raises(openai.APITimeoutError):
            ask(1)
        deadline = time.monotonic() + 60
        while server.process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(openai.APIError):
                ask(0)
        assert server.process.poll() == 1
        assert "Data-parallel engine 1" in server.stderr


@pytest.mark.slow
def test_a_hang_after_a_task_update_is_blamed_on_its_graph(tiny_model):
    launch = (tiny_model, "--virtual", "910b3", "--graph-mode", "full_decode_only")
    done = ascend(
        "stress", *launch, "--fault", "hang=npu::npu_swiglu,graph=1,after=60", "--json", timeout=850
    )
    assert (done.status, done.json["verdict"]) == (1, "hang")
    assert "npu::npu_swiglu" in done.json["suspects"]


@pytest.mark.slow
@pytest.mark.parametrize("run", range(20))
def test_a_crash_is_reported_as_that_crash_with_the_recorder_on(tiny_model, run):
    """Each run fails at another call, and half of the runs use graphs."""
    launch = (tiny_model, "--virtual", "310p3", "--graph-mode", ("none", "full_decode_only")[run % 2])
    fault = f"crash=npu::npu_swiglu,after={40 + 7 * run}"
    done = ascend("stress", *launch, "--fault", fault, "--record", "device", "--json", timeout=850)
    assert (done.status, done.json["verdict"]) == (1, "crash")
    assert "507015" in json.dumps(done.json["failure"]) + json.dumps(done.json["findings"])
    assert "npu::npu_swiglu" in done.json["suspects"]
