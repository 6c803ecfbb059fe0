"""One start of the engine for the search: the plain requests, a check of the output, then the load."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ascend_cli.accuracy.endpoint import ServerFailed
from ascend_cli.accuracy.gate import Gate
from ascend_cli.accuracy.samples import take_sample
from ascend_cli.engine.stages import Stage
from ascend_cli.errors import CannotTell
from ascend_cli.load import trial as load
from ascend_cli.load.observer import Observer, Status
from ascend_cli.load.outcome import Failure, Outcome, Verdict
from ascend_cli.search import outputs
from ascend_cli.search.job import Job
from ascend_cli.search.logic.strategy import first_failure, with_hindsight
from ascend_cli.search.logic.trials import WRONG_OUTPUT, Ask, Purpose, Trial
from ascend_cli.search.operators import operator_of
from ascend_cli.search.provocation import PLAIN, Load, loads, what_provoked
from ascend_cli.search.subject import Show
from ascend_runtime.reports import INTERVAL, Report, calls_between


class Watcher(Observer):
    def __init__(self, show: Show) -> None:
        self._show = show

    def starting(self, stage: Stage) -> None:
        self._show(stage)

    def status(self, status: Status) -> None:
        self._show(f"load, {status.pulse.activity.value}")


@dataclass
class Sitting:
    """What happens between an engine's start and its end."""

    job: Job
    running: load.Trial
    stall_timeout: float | None
    outcome: Outcome = field(default_factory=Outcome)
    """Of the last load."""
    round: int | None = 1
    checked: bool = False
    only_when_failing: tuple[str, ...] = ()
    """The operators that the failing load ran, and the plain requests did not."""
    details: dict[str, Any] = field(default_factory=dict)

    def hold(self, ask: Ask, history: Sequence[Trial], gate: Gate | None) -> None:
        """Ends at the first failure, which is then in `outcome`."""
        ready = self.running.engine.reports()
        if not self._send(Load(PLAIN, 1, "plain")):
            return
        self.details["itl_ms"] = (self.outcome.figures.latencies["itl"].summary_ms() or {}).get("median")
        usual = calls_between(ready, self.outcome.reports)
        self.details["timed"] = [name for name in map(operator_of, ask.switches) if name in usual]
        try:
            if gate:
                self._judge(gate)
            elif self._sample(ask, history):
                self._provoke(ask, history, ready)
        except ServerFailed as error:
            verdict = Verdict.HANG if error.hung else Verdict.CRASH
            self._fail(Failure(verdict, "exited", error.message))

    def _send(self, sent: Load) -> bool:
        self.outcome, self.round = self.running.run(sent.workload), sent.round
        if self.outcome.failure and self.outcome.workload:
            self.details |= what_provoked(sent, self.outcome)
        return not (self.outcome.failure or self.outcome.void)

    def _provoke(self, ask: Ask, history: Sequence[Trial], ready: Sequence[Report]) -> None:
        if ask.purpose is not Purpose.CONFIRM and _about_output(history):
            return
        # The reports are a moment behind.
        time.sleep(2 * INTERVAL)
        plain = self.running.engine.reports()
        usual = calls_between(ready, plain)
        for sent in loads(ask, history, self.job.workload):
            if not self._send(sent):
                ran = calls_between(plain, self.outcome.reports)
                self.only_when_failing = tuple(name for name in ran if name not in usual)
                return

    def _sample(self, ask: Ask, history: Sequence[Trial]) -> bool:
        right = outputs.reference(history)
        for self.round in range(1, (ask.rounds if _about_output(history) else 1) + 1):
            try:
                sample = take_sample(self.running.server, self.stall_timeout)
            except CannotTell as error:
                self.details["note"] = f"The output was not compared. {error.message}"
                self.checked = True
                return True
            if sample["fault"]:
                return self._fail(Failure(Verdict.GARBLED, "nan_logprobs", sample["fault"]))
            if right is None:
                self.details["sample"] = sample
                return True
            if how := outputs.difference(sample, right[1], self.job.tolerance):
                summary = f"Its output differs from that of trial {right[0]}: {how}"
                return self._fail(Failure(Verdict.GARBLED, WRONG_OUTPUT, summary))
            self.checked, self.details["agrees_with"] = True, right[0]
        return True

    def _judge(self, gate: Gate) -> None:
        result = gate.judge(self.running.server, self.running.engine.launch, self.stall_timeout)
        self.checked, self.round = True, None
        if not result.passed:
            self._fail(Failure(Verdict.GARBLED, WRONG_OUTPUT, result.summary))

    def _fail(self, failure: Failure) -> bool:
        self.outcome = self.running.conclude(replace(self.outcome, failure=failure))
        return False


def _about_output(history: Sequence[Trial]) -> bool:
    first = first_failure(with_hindsight(history))
    return first is not None and first.seen.failure == WRONG_OUTPUT
