"""An engine that takes commands while it runs, and so can become another launch without a restart."""

import asyncio
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

from ascend_cli.base.output import Progress
from ascend_cli.base.secrets import redact
from ascend_cli.launch.launch import Launch
from ascend_cli.launch.live import fast_start_variables, has_eager_drafter, why_no_commands, why_restart
from ascend_cli.launch.options import extended
from ascend_cli.launch.planner import RAY_COPIES
from ascend_cli.monitor.activity import Activity, Watch
from ascend_cli.monitor.engine import Engine, Startup
from ascend_cli.monitor.log import StartupStage
from ascend_cli.monitor.monitor import Monitor
from ascend_cli.monitor.outcome import Failure, Outcome, Verdict
from ascend_runtime.control import channel
from ascend_runtime.control.channel import Channel, Order, RankAnswer
from ascend_runtime.graph_rules import GraphMode
from ascend_runtime.recorder.suspects import State

# The engine has this many seconds, before `Timeouts.scale`, to finish the requests that it has.
_IDLE_WITHIN = 20.0
_LOOK_EVERY = 1.0
_MOST_ERROR = 400


@dataclass(frozen=True)
class Confirmations:
    """What came of a command. It was carried out on every rank, or refused, or the engine failed in it."""

    ranks: tuple[RankAnswer, ...] = ()
    refusal: str = ""
    """Why it was not done. Start the launch anew. The engine is unchanged, unless its trials are now void."""
    failed: Outcome | None = None
    """The hang or crash, with its evidence. A capture runs the model, so this counts as a failed start."""
    seconds: float = 0

    @property
    def done(self) -> bool:
        return not (self.refusal or self.failed)


class Orders(Protocol):
    """The caller's side of a control channel, on this host or on others."""

    def listeners(self) -> int: ...

    def propose(self, name: str, arguments: Mapping[str, Any]) -> Order: ...

    def decide(self, order: Order, go: bool) -> Order: ...

    def answers(self, order: Order) -> list[RankAnswer] | None: ...


class LiveEngine(Engine):
    """`launch` is what the engine is now, and `started` what it was started as."""

    def __init__(
        self,
        launch: Launch,
        folder: Path,
        idle_memory: Mapping[str, int] | None = None,
        echo: Callable[[str], None] | None = None,
        fast_start: bool = False,
    ) -> None:
        """A fast start may skip memory profiling, and then has a slightly smaller KV cache."""
        super().__init__(launch, folder, idle_memory, echo)
        if fast_start:
            self._set_variables(fast_start_variables(launch))
        self.started = launch
        self.channel: Orders = Channel(self.folder / "control")
        self._spoilt = ""

    def start(self, progress: Progress) -> Activity:
        if not why_no_commands(self.started):
            self.folder.mkdir(parents=True, exist_ok=True)
            Channel(control := self.folder / "control").create()
            self._set_variables({channel.VARIABLE: str(control)})
            # Ray's workers take no orders from the folder, but must prepare for them.
            if copied := self.program.environment.get(RAY_COPIES):
                self._set_variables({RAY_COPIES: extended(copied, channel.VARIABLE)})
        return super().start(progress)

    def switch(self, monitor: Monitor, launch: Launch, folder: Path | None = None) -> Confirmations:
        """Makes the engine this launch. Its reports then count from here, as after a start.

        `folder` gets the launch and the evidence from now on. The log and the reports stay where they are.
        """
        started = self.started
        if reason := why_restart(started, launch):
            return Confirmations(refusal=reason)
        as_started = launch.graph_mode is GraphMode.NONE or launch.capture_sizes == started.capture_sizes
        arguments = {
            "plan": launch.plan.to_json(),
            # The engine may have lowered the mode that it was given, and would do so again.
            "graph_mode": None if launch.graph_mode is started.graph_mode else launch.graph_mode.value,
            "sizes": None if as_started else launch.capture_sizes,
            "eager_drafter": has_eager_drafter(launch),
        }

        answer = self._order(monitor, "switch", arguments, lambda: self.become(launch, folder))
        if answer.done and (problems := self.plan_problems()):
            self._spoilt = " ".join(problems)
            return replace(answer, refusal=self._spoilt)
        return answer

    def become(self, launch: Launch, folder: Path | None) -> None:
        """Takes note of a switch that the ranks are about to make."""
        self.launch = replace(launch, host=self.started.host, port=self.started.port)
        self.program = replace(self.program, plan=launch.plan)
        if folder:
            self.folder = folder.absolute()
            self.save_launch()

    def command(
        self, monitor: Monitor, name: str, arguments: Mapping[str, Any] | None = None
    ) -> Confirmations:
        """Has every rank run one of the runtime's `COMMANDS` between the same two steps.

        The engine must be idle. Its prefix cache is emptied first.
        """
        return self._order(monitor, name, arguments or {}, lambda: None)

    def _order(
        self, monitor: Monitor, name: str, arguments: Mapping[str, Any], on_go: Callable[[], None]
    ) -> Confirmations:
        if reason := why_no_commands(self.started) or self._spoilt:
            return Confirmations(refusal=reason)
        if monitor.ended:
            return Confirmations(refusal="The engine has hung or crashed.")
        ordering, began = _Ordering(self, name, arguments, on_go), time.monotonic()
        outcome = monitor.run(ordering)
        if ordering.has_begun and ordering.refusal:
            self._spoilt = ordering.refusal
        failed = outcome if outcome.failure else None
        return Confirmations(ordering.ranks, ordering.refusal, failed, time.monotonic() - began)

    def void(self) -> tuple[str, ...]:
        return (self._spoilt,) if self._spoilt else super().void()

    def _depends_on_plan(self) -> bool:
        # To take a fallback away is a change too.
        return self.launch is not self.started or super()._depends_on_plan()


class _Ordering(Startup):
    """Takes one order through its two rounds. It is watched as a start is, because it may capture graphs."""

    def __init__(
        self, engine: LiveEngine, name: str, arguments: Mapping[str, Any], on_go: Callable[[], None]
    ) -> None:
        super().__init__(engine)
        self._channel, self._name, self._arguments, self._on_go = engine.channel, name, arguments, on_go
        self.ranks: tuple[RankAnswer, ...] = ()
        self.refusal = ""
        self.has_begun = False

    def stage(self) -> StartupStage:
        return StartupStage("switching" if self._name == "switch" else f"running {self._name}")

    async def run(self, watch: Watch) -> Failure | None:
        engine = self._engine
        if not self._channel.listeners():
            self.refusal = "The engine does not listen for commands. Its log says why."
            return None
        order = self._channel.propose(self._name, self._arguments)
        try:
            checks = await asyncio.wait_for(self._answers(order), _IDLE_WITHIN * watch.timeouts.scale)
            self.refusal = self._objection(checks, "cannot do this")
        except asyncio.TimeoutError:
            self.refusal = "The engine did not become idle."
        except asyncio.CancelledError:
            self._channel.decide(order, go=False)
            raise
        order = self._channel.decide(order, go=not self.refusal)
        if self.refusal:
            return None
        self.has_begun = True
        self._on_go()
        self.ranks = tuple(await self._answers(order))
        raised = any(state.state is State.RAISED for state in engine.rank_states())
        objection = self._objection(self.ranks, "failed")
        if raised and any(rank.from_device for rank in self.ranks):
            return Failure(Verdict.CRASH, "exited", objection.partition("\n")[0])
        self.refusal = objection
        if not objection:
            await asyncio.to_thread(engine.reports, fresh=True)
        return None

    async def _answers(self, order: Order) -> list[RankAnswer]:
        """Every rank's answer, or only those of the ranks that have failed and left the others waiting."""
        look_at = time.monotonic() + _LOOK_EVERY
        while (answers := self._channel.answers(order)) is None:
            await asyncio.sleep(channel.POLL_SECONDS)
            if time.monotonic() > look_at:
                look_at = time.monotonic() + _LOOK_EVERY
                reported = (report.failed_command for report in self._engine.reports())
                if failed := [RankAnswer(**answer) for answer in reported if answer]:
                    return failed
        return answers

    def _objection(self, answers: Sequence[RankAnswer], verb: str) -> str:
        engine = self._engine
        for answer in answers:
            if answer.error:
                who = "The engine" if answer.rank is None else f"Rank {answer.rank}"
                error = redact(answer.error, engine.launch.secrets)[:_MOST_ERROR]
                return f"{who} {verb}: {error.removesuffix('.')}."
        if (count := len({answer.rank for answer in answers})) < (ranks := engine.program.ranks or 0):
            return f"Only {count} of {ranks} ranks can be reached."
        return ""
