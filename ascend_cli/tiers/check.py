"""Running the operator checks in child processes, and carrying on after one hangs or dies."""

import queue
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from ascend_cli.durations import format_duration
from ascend_cli.engine.process import Supervised
from ascend_cli.errors import CannotTell
from ascend_runtime.check.steps import Result, Step

# For importing torch and the engine's libraries, which no operator is to blame for.
_LOADING_SECONDS = 300.0
_POLL_SECONDS = 0.1


def run_checks(
    command: Sequence[str],
    env: Mapping[str, str],
    steps: Sequence[Step],
    timeout: float,
    on_step: Callable[[Step], None],
    on_line: Callable[[str], None],
) -> list[Step]:
    """The steps with their results. A new child takes over wherever the last one stopped."""
    done: list[Step] = []

    def finish(step: Step) -> None:
        done.append(step)
        on_step(step)

    while len(done) < len(steps):
        before = len(done)
        rest = [f"{step.operator}={step.tier.value}" for step in steps[before:]]
        last_words = _run_child([*command, *rest], env, timeout, finish, on_line)
        if len(done) == before:
            if not done:
                raise CannotTell(
                    f"The check could not start: {last_words}", "`ascend doctor` checks this host."
                )
            for step in steps[before:]:
                finish(
                    replace(step, result=Result.SKIPPED, detail=f"the device did not come back: {last_words}")
                )
    return done


def _run_child(
    argv: Sequence[str],
    env: Mapping[str, str],
    timeout: float,
    finish: Callable[[Step], None],
    on_line: Callable[[str], None],
) -> str:
    lines: queue.SimpleQueue[str] = queue.SimpleQueue()
    last_words = deque(["it gave no reason"], maxlen=1)
    running: Step | None = None
    deadline = time.monotonic() + _LOADING_SECONDS
    with Supervised(argv, env, lines.put) as child:
        while (status := child.status) is None or not lines.empty():
            try:
                line = lines.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                line = ""
            if step := Step.from_line(line):
                running = None if step.result else step
                deadline = time.monotonic() + (timeout if running else _LOADING_SECONDS)
                if step.result:
                    finish(step)
                    if step.result is Result.CRASH:  # A process whose device has failed may never exit.
                        break
            elif line:
                on_line(line)
                last_words.append(line.strip()[:300])
            if time.monotonic() > deadline and lines.empty():
                last_words.append(
                    f"no answer within {format_duration(timeout if running else _LOADING_SECONDS)}"
                )
                break
    if running and status is None:
        finish(replace(running, result=Result.HANG, detail=last_words[0]))
    elif running:
        finish(
            replace(running, result=Result.CRASH, detail=f"its process ended with {status}: {last_words[0]}")
        )
    return last_words[0]
