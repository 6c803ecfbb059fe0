"""Whatever ends `ascend serve`, nothing of the engine is left. The stand-in has a child that fights it."""

import contextlib
import os
import signal
import sys
import time
import urllib.request

import psutil
import pytest

from ascend_cli.engine import Stage, Supervised, log
from tests.support.cli import ascend
from tests.support.npu_smi import install_npu_smi
from tests.support.server import await_ready, serving, started, survivors
from tests.support.stand_in_engine import install_engine


@pytest.fixture
def env(tmp_path):
    return install_npu_smi(tmp_path, "A2") | install_engine(tmp_path, "A2")


def until(condition, timeout=120):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def crash(server):
    with contextlib.suppress(OSError):
        urllib.request.urlopen(f"{server.url}/crash")


@pytest.mark.parametrize(
    ("number", "status"), [(signal.SIGTERM, 0), (signal.SIGINT, 0), (signal.SIGKILL, -signal.SIGKILL)]
)
@pytest.mark.parametrize("start", ["serve", "stall"])
def test_a_signal_ends_the_whole_tree(env, tiny_model, start, number, status):
    with started(tiny_model, env=env | {"STAND_IN_START": start}) as (process, folder, stderr):
        if start == "serve":
            await_ready(process, folder, stderr)
        else:
            until(lambda: "loading weights" in stderr.read_text())
        tree = psutil.Process(process.pid).children(recursive=True)
        assert len({os.getsid(child.pid) for child in tree}) == 2
        process.send_signal(number)
        assert process.wait(120) == status
        assert survivors(tree) == []
        assert "Traceback" not in stderr.read_text()


def test_killing_the_keeper_too_leaves_nothing(env, tiny_model):
    with serving(tiny_model, env=env) as server:
        tree = server.tree()
        tree[0].kill()
        assert server.process.wait(120) == 1
        assert survivors(tree) == []


def test_a_failed_start_shows_the_first_cause_and_not_the_last_traceback(env, tiny_model, tmp_path):
    words = ("serve", tiny_model, "--json", "--port", "0", "--out", tmp_path / "run")
    result = ascend(*words, env=env | {"STAND_IN_START": "fail"})
    assert (result.status, result.json["verdict"]) == (1, "crash")
    assert "while loading weights" in result.stderr
    assert "NPU out of memory" in result.json["findings"][0]["evidence"]
    assert "NPU out of memory" in result.stderr
    assert "Traceback" not in result.stderr
    assert "Engine core initialization failed" in (tmp_path / "run/engine.log").read_text()


def test_a_crash_while_serving_exits_1_with_evidence(env, tiny_model):
    with serving(tiny_model, env=env) as server:
        tree = server.tree()
        crash(server)
        assert server.process.wait(120) == 1
        assert "exited with status 3" in server.stderr
        assert (server.folder / "bug-report.md").exists()
        assert survivors(tree) == []


def test_restart_serves_again_at_the_same_address(env, tiny_model):
    with started(tiny_model, "--restart", env=env) as start:
        first = await_ready(*start)
        tree = first.tree()
        crash(first)
        second = await_ready(*start)
        assert (second.url, survivors(tree)) == (first.url, [])
        assert second.ready["folder"] != first.ready["folder"]


def test_a_headless_node_is_ready_when_its_workers_are(env, tiny_model):
    with serving(tiny_model, "--verbose", "--", "--headless", env=env) as server:
        assert (server.url, server.ready["graph_mode"]["effective"]) == (None, "FULL_AND_PIECEWISE")
        assert "Starting to load model" in server.stderr


def test_output_comes_line_by_line_and_an_unfinished_line_is_not_held_back():
    lines = []
    script = r"import os, time; os.write(1, b'a\r\nb 1/2\rb 2/2\n\xff\nlast'); time.sleep(600)"
    with Supervised([sys.executable, "-c", script], os.environ, lines.append) as process:
        until(lambda: "last" in lines)
        assert (process.status, len(process.pids())) == (None, 1)
    assert lines == ["a", "b 1/2", "b 2/2", "\ufffd", "last"]
    assert (process.status, process.pids()) == (128 + signal.SIGKILL, [])


def test_a_command_that_cannot_run_says_so():
    lines = []
    with Supervised(["/nowhere/vllm"], os.environ, lines.append) as process:
        assert process.wait(60) == 127
    assert lines == ["ERROR: cannot run /nowhere/vllm: No such file or directory"]


def test_stages_follow_the_log_and_never_go_back():
    stage, seen = Stage(), []
    for line in (
        "INFO [core.py:1] Initializing a V1 LLM engine (v0.23.0) with config:",
        "Loading safetensors checkpoint shards:  50% Completed | 2/4 [00:01<00:01,  1.9it/s]",
        "Capturing CUDA graphs (decode, FULL):  20%|██        | 1/5 [00:00<00:00,  9.27it/s]",
        "(Worker_TP1) INFO Loading model weights took 0.1 GB",
    ):
        seen.append(str(stage := stage.after(line)))
    assert seen == ["starting the workers", "loading weights 2/4", *["capturing graphs 1/5"] * 2]


def test_the_log_stays_bounded_and_keeps_its_end(tmp_path, monkeypatch):
    monkeypatch.setattr(log, "_MOST_BYTES", 100)
    written = log.EngineLog(tmp_path / "engine.log", tmp_path, ())
    for number in range(1000):
        written.write(f"line {number}")
    written.close()
    assert written.path.read_text().endswith("line 999\n")
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 250
