"""`ascend serve --heal`: start, check, serve, and after a failure start with other switches."""

import contextlib
import time
from pathlib import Path

from ascend_cli.base import output
from ascend_cli.base.durations import format_duration
from ascend_cli.base.errors import NO_ROOM, CannotWrite, NodeLost, UsageError
from ascend_cli.bisect.clues import clues_of
from ascend_cli.bisect.offers import switches_without_a_start
from ascend_cli.bisect.switches import stall_scale
from ascend_cli.heal.causes import outside_cause
from ascend_cli.heal.check import StartCheck, check_start
from ascend_cli.heal.healer import Healer, described
from ascend_cli.heal.learnt import RECIPE, LearntStore
from ascend_cli.heal.options import HealOptions
from ascend_cli.launch.launch import Launch
from ascend_cli.monitor.activity import Observer
from ascend_cli.monitor.engine import Engine
from ascend_cli.monitor.handle import Handle
from ascend_cli.monitor.log import StartupStage
from ascend_cli.monitor.monitor import Monitor
from ascend_cli.monitor.observe import Observe
from ascend_cli.monitor.outcome import NODE_LOST, Failure, Outcome
from ascend_cli.monitor.watchdog import WatchdogState
from ascend_cli.serve import GiveUp, Service, Start, rest, serving_timeouts
from ascend_cli.service.status import ServiceState, ServiceStatus

_LOG_HEAD = 2**20


class _UntilChecked(Observer):
    """Passes all on to the service's status, except that an engine which is up is not yet ready."""

    def __init__(self, status: ServiceStatus) -> None:
        self._status = status

    def starting(self, stage: StartupStage) -> None:
        self._status.starting(stage)

    def ready(self, handle: Handle) -> None:
        self._status.enter(ServiceState.CHECKING)

    def polled(self, handle: Handle, state: WatchdogState) -> None:
        self._status.polled(handle, state)

    def failed(self, failure: Failure) -> None:
        self._status.failed(failure)

    def note(self, message: str) -> None:
        self._status.note(message)


class HealingService(Service):
    def __init__(self, launch: Launch, options: HealOptions, dry_run: bool = False) -> None:
        """Raises UsageError for a launch or options that cannot be healed."""
        if launch.spans_nodes:
            raise UsageError(
                "--heal starts the engine anew with other settings, which it cannot do on the other nodes.",
                "Start all the nodes from here with --hosts, or use --restart.",
            )
        super().__init__(launch, restart=True)
        self._store = LearntStore(launch)
        self._healer = Healer(launch, options, self._store.load(drop_stale=not dry_run))
        self._down_since: float | None = None
        self._failed_check: StartCheck | None = None
        """The check that the latest start failed, or None if it got to serve."""

    def launch(self) -> Launch:
        """The launch of the first start, which has what was learnt before."""
        if learnt := self._healer.learnt.workarounds:
            output.note(output.visible("\n".join(["Healing has learnt:", *map(described, learnt)])))
        return self._healer.launch()

    def _needed_start(self) -> Path | None:
        outage = self._healer.learnt.outage
        return Path(outage.run) if outage else None

    def _next_launch(self, engine: Engine, outcome: Outcome, status: ServiceStatus, pause: float) -> Launch:
        """Decides, and waits until the next start can begin. A lost node says nothing about the settings."""
        self._down_since = self._down_since or outcome.ended_at or time.monotonic()
        with contextlib.suppress(NodeLost):
            if (failure := outcome.failure) and failure.cause != NODE_LOST:
                status.note(output.visible(self._decide(engine, outcome, failure)))
                self._save()
        while True:
            rest(status.launch, status, pause, ServiceState.HEALING)
            try:
                return self._healer.launch()
            except NodeLost as error:
                status.note(error.message)
            except UsageError as error:
                raise GiveUp(error.message) from None

    def _run(self, start: Start, status: ServiceStatus, stall_timeout: float | None) -> None:
        healer, self._failed_check = self._healer, None
        outage = healer.learnt.outage
        timeouts = serving_timeouts(stall_timeout, stall_scale(healer.switches))
        status.workarounds = [switch.name for switch in healer.switches]
        try:
            with Monitor(start.engine, timeouts, _UntilChecked(status)) as monitor:
                replayed = Path(outage.run) if outage and outage.unchecked else None
                check = check_start(monitor, replayed, healer.learnt.sample if healer.switches else None)
                if check.failed:
                    # The report of an attempt that failed its check is kept, but would only repeat the first.
                    self._failed_check, start.outcome, start.is_shown = check, check.failed, False
                else:
                    self._announce(start.engine, check, status)
                    start.outcome = monitor.run(Observe())
        except OSError as error:
            if self._failed is None or error.errno not in NO_ROOM:
                raise
            raise GiveUp(f"The disk is full. {CannotWrite(start.engine.folder, error).message}") from None

    def _announce(self, engine: Engine, check: StartCheck, status: ServiceStatus) -> None:
        said = self._healer.after_check(check)
        learnt, down_since, self._down_since = self._healer.learnt, self._down_since, None
        if said:
            self._save()
        status.ready(engine)
        if not (said and learnt.outage):
            return
        down = down_since and time.monotonic() - down_since
        message = f"Serving again{f' after {format_duration(down)}' if down else ''}. {said}"
        recipe = self._store.folder / RECIPE
        status.note(output.visible(f"{message}\nThe recipe: {recipe}" if learnt.workarounds else message))
        status.event(
            "heal",
            message,
            changes=[workaround.to_json() for workaround in learnt.workarounds],
            attempts=learnt.outage.attempts,
            replayed=check.replayed,
            provoked=learnt.outage.provoked,
            output_compared=check.compared,
            down_seconds=down,
            recipe=str(recipe),
        )

    def _decide(self, engine: Engine, outcome: Outcome, failure: Failure) -> str:
        healer = self._healer
        clues = clues_of(outcome, engine.launch, log=engine.log_path)
        outside = outside_cause(outcome, engine)
        if not outside:
            with engine.log_path.open(errors="replace") as file:
                log = file.read(_LOG_HEAD)
            healer.offer(switches_without_a_start(self._given, outcome.reports, log))
        return healer.after_failure(failure, str(engine.folder), clues, self._failed_check, outside)

    def _save(self) -> None:
        healer = self._healer
        # The recipe is planned on the nodes. Without one of them, the next save catches up.
        with contextlib.suppress(NodeLost):
            healer.learnt = self._store.save(healer.learnt, healer.launch(same_address=False))

    def _give_up(self, why: str, status: ServiceStatus) -> Outcome:
        outcome = self._failed
        assert outcome is not None
        self._save()
        status.enter(ServiceState.GAVE_UP)
        status.note(output.visible(f"Healing gives up. {why} The last failure's evidence: {outcome.folder}"))
        status.event("gave_up", why, outcome)
        return outcome
