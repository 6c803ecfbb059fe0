import asyncio
import os
import signal
import sys
import time
from types import SimpleNamespace

import pytest

from ascend_cli.base.process import Supervised
from ascend_cli.monitor import log
from ascend_cli.monitor.activity import Observer
from ascend_cli.monitor.engine import Startup
from ascend_cli.monitor.log import StartupStage
from ascend_cli.monitor.watchdog import Timeouts


def until(condition, timeout=120):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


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
    stage, seen = StartupStage(), []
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


@pytest.mark.parametrize(("readings", "is_hung"), [((1, 1), True), ((1, 2), False)])
def test_a_start_that_goes_on_while_it_is_checked_has_not_hung(readings, is_hung):
    engine = SimpleNamespace(
        start_progress=iter(readings).__next__,
        stage=StartupStage,
        rank_states=list,
        reports=list,
        compiling=bool,
    )
    watch = SimpleNamespace(observer=Observer(), start=0, timeouts=Timeouts())
    startup, watchdog = Startup(engine), SimpleNamespace(state=SimpleNamespace(silent=1000))
    startup.sample(watch, 1000)
    assert bool(asyncio.run(startup.confirm_hang(watch, watchdog))) is is_hung
