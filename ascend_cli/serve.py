"""`ascend serve`: observing a launch under other people's traffic, and restarting it after a failure."""

import contextlib
import itertools
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ascend_cli.base.durations import format_duration
from ascend_cli.base.errors import CannotTell
from ascend_cli.base.retention import folder_of_start
from ascend_cli.base.signals import stop_on_signals, termination_as_interrupt
from ascend_cli.hardware.detect import detect, wait_until_free
from ascend_cli.launch.launch import Launch
from ascend_cli.monitor.engine import Engine
from ascend_cli.monitor.factory import engine_for
from ascend_cli.monitor.monitor import Monitor
from ascend_cli.monitor.observe import Observe
from ascend_cli.monitor.outcome import Failure, Interrupted, Outcome, Phase
from ascend_cli.monitor.report import write_reports
from ascend_cli.monitor.roles import KeptRoles
from ascend_cli.monitor.watchdog import Timeouts
from ascend_cli.service.status import ServiceState, ServiceStatus

FIRST_PAUSE, LONGEST_PAUSE = 2.0, 300.0

# A false hang costs a server its users, and their prompts' sizes are unknown, so `serve` waits longer than a
# test does.
_SCALE = 3
_HEALTHY_FOR = 600.0


class GiveUp(Exception):
    """No further restart is worth its time. The argument says why."""


@dataclass
class Start:
    engine: Engine
    outcome: Outcome | None = None
    is_shown: bool = True
    """Whether the report of its failure is printed too."""


class Service:
    """Starts a launch, and with `restart` starts it again after each failure."""

    def __init__(self, launch: Launch, restart: bool = False) -> None:
        self._given, self._restart = launch, restart
        self._failed: Outcome | None = None

    def launch(self) -> Launch:
        """The launch of the first start."""
        return self._given

    def serve(
        self,
        folder: Path,
        status: ServiceStatus,
        on_failure: Callable[[Outcome], None],
        stall_timeout: float | None = None,
        echo: Callable[[str], None] | None = None,
    ) -> Outcome | None:
        """Serves until Ctrl-C or SIGTERM, and returns None. If it gives up, it returns the last failure.

        `on_failure` is called once the reports are in `outcome.folder` and the processes are gone.
        """
        status.launch, pause = self.launch(), 0.0
        with (
            contextlib.suppress(KeyboardInterrupt),
            termination_as_interrupt(),
            contextlib.closing(KeptRoles()) as kept,
        ):
            for count in itertools.count():
                place = folder_of_start(folder, count, self._needed_start(), kept.folders)
                start, interrupted = Start(engine_for(status.launch, place, echo=echo, kept=kept)), False
                try:
                    self._run(start, status, stall_timeout)
                except KeyboardInterrupt as interrupt:
                    # A signal that comes while the evidence is saved must not cost the report.
                    start.outcome = interrupt.outcome if isinstance(interrupt, Interrupted) else start.outcome
                    interrupted = True
                except GiveUp as reason:
                    return self._give_up(str(reason), status)
                if (outcome := start.outcome) is None or outcome.failure is None:
                    break
                self._failed = outcome
                with stop_on_signals() as stop:
                    write_reports(outcome, place, "serve")
                    status.event("failure", outcome.explanation, outcome)
                    if start.is_shown or not count:
                        on_failure(outcome)
                if stop.is_set() or interrupted or not self._restart:
                    return outcome
                pause = next_pause(pause, outcome.failure)
                try:
                    status.launch = self._next_launch(start.engine, outcome, status, pause)
                except GiveUp as reason:
                    return self._give_up(str(reason), status)
        return None

    def _needed_start(self) -> Path | None:
        """The folder of an earlier start that must not make room for the next."""
        return None

    def _run(self, start: Start, status: ServiceStatus, stall_timeout: float | None) -> None:
        """Runs one start to its failure, which it leaves in `start`."""
        with Monitor(start.engine, serving_timeouts(stall_timeout), status) as monitor:
            start.outcome = monitor.run(Observe())

    def _next_launch(self, engine: Engine, outcome: Outcome, status: ServiceStatus, pause: float) -> Launch:
        """Waits until the next start can begin, and returns its launch."""
        rest(self._given, status, pause)
        return self._given

    def _give_up(self, why: str, status: ServiceStatus) -> Outcome | None:
        """Returns the last failure."""
        return self._failed


def serving_timeouts(stall_timeout: float | None, scale: float = 1) -> Timeouts:
    return Timeouts(stall_timeout, scale * (1 if stall_timeout else _SCALE))


def rest(
    launch: Launch, status: ServiceStatus, pause: float, state: ServiceState = ServiceState.STARTING
) -> None:
    """Waits out the pause before a restart, and then until the chips are free."""
    status.note(f"Restarting in {format_duration(pause)}.")
    status.restart(state)
    time.sleep(pause)
    if launch.nodes:
        from ascend_cli.launch.hosts import await_hosts

        # Each node waits for its own chips when it starts.
        await_hosts(launch, status.waiting)
    try:
        wait_until_free(launch.idle_memory, lambda: detect(host=launch.machine), status.waiting)
    except CannotTell as error:
        # A supervisor must not give up, and the start may work all the same.
        status.note(f"{error.message} Starting anyway.")


def was_healthy(failure: Failure) -> bool:
    """Whether the server had served for so long that this failure does not follow on the last."""
    return failure.stage is Phase.LOAD and failure.after > _HEALTHY_FOR


def next_pause(pause: float, failure: Failure | None) -> float:
    """The pause before the next restart, which doubles while failures come close together."""
    if failure and was_healthy(failure):
        return FIRST_PAUSE
    return min(max(2 * pause, FIRST_PAUSE), LONGEST_PAUSE)
