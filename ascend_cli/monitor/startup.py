"""The watchdog during start-up, where long silences are normal and only some of them are hangs."""

import re
import time

from ascend_cli.base.durations import format_duration
from ascend_cli.base.text import tail
from ascend_cli.monitor.activity import Observer
from ascend_cli.monitor.handle import Engine
from ascend_cli.monitor.load import TICK
from ascend_cli.monitor.outcome import Failure, Phase, Verdict
from ascend_cli.monitor.processes import EngineInside
from ascend_cli.monitor.watchdog import Timeouts
from ascend_runtime.recorder.suspects import State, rank_states
from ascend_runtime.reports import workers

# Seconds without progress, before `Timeouts.scale`: with the recorder showing a stalled call; with a worker
# running the model; anywhere else, as when waiting for another node; and with a compiler at work.
STALLED, ON_DEVICE, ANYWHERE, COMPILING = 30.0, 300.0, 900.0, 3600.0

_DEVICE_STAGES = ("profile", "warm_up")
# vLLM prints these for as long as it waits, so they are no sign of progress.
_REMINDER = re.compile(r"No available shared memory broadcast block|Waiting for .* (?:engine|placement|proc)")
_LOOK, _RECHECK, _AT_REST = 1.0, 3.0, 30.0
_LOADED_STEP = 32 << 20


def watch_start(engine: Engine, timeouts: Timeouts, observer: Observer) -> Failure | None:
    """Returns once the engine is ready, or with how its start failed. It kills nothing."""
    inside, start = EngineInside(engine), engine.started_at
    progressed = looked = checked = start
    seen: object = None
    line_at, loaded = start, 0
    while not engine.ready():
        now = time.monotonic()
        observer.starting(engine.stage)
        if ended := inside.ended():
            summary = f"The engine {ended} while {engine.stage.name}."
            return Failure(Verdict.CRASH, "exited", summary, Phase.STARTUP, now - start)
        if now - looked >= _LOOK:
            if engine.last_line_at > looked and not _REMINDER.search(tail(engine.log_path, 1000, lines=1)):
                line_at = engine.last_line_at
            if abs((size := inside.loaded_bytes()) - loaded) > _LOADED_STEP:
                loaded = size
            if (sample := (line_at, loaded, inside.progress())) != seen:
                seen, progressed = sample, now
            looked = now
        limit = (timeouts.stall_timeout or STALLED) * timeouts.scale
        if now - progressed > limit and now - checked > _RECHECK:
            if _hung(engine, inside, now - progressed, timeouts):
                summary = f"No progress for {format_duration(now - progressed)} while {engine.stage.name}."
                return Failure(Verdict.HANG, "no_progress", summary, Phase.STARTUP, progressed - start)
            checked = time.monotonic()
        time.sleep(TICK)
    engine.await_reports()
    observer.ready(engine)
    return None


def _hung(engine: Engine, inside: EngineInside, quiet: float, timeouts: Timeouts) -> bool:
    scale = timeouts.scale
    states = rank_states(engine.reports_folder)
    on_device = any(report.stage in _DEVICE_STAGES for report in workers(engine.reports()))
    # A limit that the user gave also holds, without the recorder's word, for an engine that is doing nothing.
    long_enough = timeouts.stall_timeout and (quiet > _AT_REST * scale or (on_device and not states))
    suspicious = (
        any(state.state is State.STALLED for state in states)
        or quiet > (ON_DEVICE if on_device else ANYWHERE) * scale
        or bool(long_enough and not inside.computing())
    )
    return suspicious and (quiet > COMPILING * scale or not inside.compiling())
