"""One trial in a running engine: the plain requests, a check of the output, and then the load."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ascend_cli.accuracy.checks import CheckResults
from ascend_cli.accuracy.config import CheckConfig, choose_texts
from ascend_cli.accuracy.endpoint import Endpoint, ServerFailed
from ascend_cli.accuracy.locate import Location, locate
from ascend_cli.accuracy.run import AccuracyGate
from ascend_cli.base.errors import CannotTell
from ascend_cli.bisect import outputs
from ascend_cli.bisect.job import BisectJob
from ascend_cli.bisect.repro_load import ReproLoad, loads, plain_load, with_failed_load
from ascend_cli.bisect.search import first_failure, with_hindsight
from ascend_cli.bisect.switches import (
    operator_of,
)
from ascend_cli.bisect.trials import (
    WRONG_OUTPUT,
    Purpose,
    Trial,
    TrialDetails,
    TrialSpec,
)
from ascend_cli.client.request import Route
from ascend_cli.monitor.live import LiveEngine
from ascend_cli.monitor.load import Load
from ascend_cli.monitor.monitor import Monitor
from ascend_cli.monitor.outcome import Failure, Outcome, Verdict
from ascend_runtime.reports import Report, calls_between


@dataclass
class EngineTrial:
    job: BisectJob
    engine: LiveEngine
    monitor: Monitor
    outcome: Outcome = field(default_factory=Outcome)
    """The outcome of the last load or check."""
    round: int | None = 1
    checked: bool = False
    """Whether the output has been judged."""
    only_when_failing: tuple[str, ...] = ()
    """The operators that the failing load ran, and the plain requests did not."""
    round_seconds: float | None = None
    checks: CheckResults | None = None
    location: Location | None = None
    details: TrialDetails = field(default_factory=TrialDetails)

    @property
    def route(self) -> Route:
        """The route of the plain requests, which the engine shows once it has started."""
        return next(iter(self.engine.limits.routes if self.engine.limits else ()), Route.COMPLETION)

    def run(self, spec: TrialSpec, history: Sequence[Trial], gate: AccuracyGate | None) -> None:
        """Ends at the first failure, which is then in `outcome`."""
        ready = self.engine.reports()
        if not self._send(ReproLoad(plain_load(self.route), 1, "plain")):
            return
        usual = calls_between(ready, self.outcome.reports)
        self.details = TrialDetails(
            itl_ms=(self.outcome.stats.latencies["itl"].summary_ms() or {}).get("median"),
            timed=tuple(name for name in map(operator_of, spec.switches) if name and name in usual),
        )
        try:
            if gate:
                self._check_accuracy(gate, history)
            elif self._check_output(spec, history):
                self._provoke(spec, history, ready)
        except ServerFailed as error:
            self.outcome = error.outcome
        failure = self.outcome.failure
        if failure and failure.verdict is Verdict.GARBLED and not spec.switches and self.job.goal.hints:
            self._locate(history, gate)

    def _locate(self, history: Sequence[Trial], gate: AccuracyGate | None) -> None:
        """Looks for the first wrong value, once in a search."""
        if not any(trial.result.details.located for trial in history):
            config = gate.job.config if gate else CheckConfig(choose_texts(0), tolerance=self.job.tolerance)
            self.location = locate(self.engine, self.monitor, config, self.checks)
            self.details = replace(self.details, located=self.location.summary)

    def _send(self, sent: ReproLoad) -> bool:
        self.outcome, self.round = self.monitor.run(Load(sent.workload, stop_on_error=True)), sent.round
        if self.outcome.failure and self.outcome.workload:
            self.details = with_failed_load(self.details, sent, self.outcome)
        return not (self.outcome.failure or self.outcome.void)

    def _provoke(self, spec: TrialSpec, history: Sequence[Trial], ready: Sequence[Report]) -> None:
        about_output = _about_output(history)
        if about_output and spec.purpose is not Purpose.CONFIRM:
            return
        # Wrong output has had its rounds already.
        spec, in_rounds = replace(spec, rounds=1) if about_output else spec, 0.0
        plain = self.engine.reports(fresh=True)
        usual = calls_between(ready, plain)
        for sent in loads(spec, history, self.job.workload, self.route, self.job.outage_load):
            began = time.monotonic()
            if not self._send(sent):
                ran = calls_between(plain, self.outcome.reports)
                self.only_when_failing = tuple(name for name in ran if name not in usual)
                return
            in_rounds += 0 if sent.part == "whole" else time.monotonic() - began
        if in_rounds and not about_output:
            self.round_seconds = in_rounds / spec.rounds

    def _check_output(self, spec: TrialSpec, history: Sequence[Trial]) -> bool:
        right = None if spec.purpose is Purpose.REFERENCE else outputs.reference(history)
        began = time.monotonic()
        for self.round in range(1, (spec.rounds if _about_output(history) else 1) + 1):
            try:
                sample = outputs.take_sample(Endpoint(self.monitor))
            except CannotTell as error:
                self.details = replace(self.details, note=f"The output was not compared. {error.message}")
                self.checked = True
                return True
            if sample.fault:
                return self._fail(Failure(Verdict.GARBLED, "nan_logprobs", sample.fault))
            if right is None:
                self.details = replace(self.details, sample=sample)
                return True
            if how := outputs.difference(sample, right[1], self.job.tolerance):
                summary = f"Its output differs from that of trial {right[0]}: {how}"
                return self._fail(Failure(Verdict.GARBLED, WRONG_OUTPUT, summary))
            self.checked, self.details = True, replace(self.details, agrees_with=right[0])
            self.round_seconds = (time.monotonic() - began) / self.round
        return True

    def _check_accuracy(self, gate: AccuracyGate, history: Sequence[Trial]) -> None:
        began = time.monotonic()
        checks = gate.judge(self.monitor, self.engine.launch, self.engine.known_step_tokens)
        self.checked, self.round, self.round_seconds = True, None, time.monotonic() - began
        if outputs.is_another_fault(checks, history):
            note = f"The sampler has a fault of its own, which this search leaves alone: {checks.summary}"
            self.details = replace(self.details, note=note)
        elif not checks.passed:
            self.checks = checks
            self.details = replace(self.details, failed_checks=tuple(checks.failed_groups))
            self._fail(Failure(Verdict.GARBLED, WRONG_OUTPUT, checks.summary))

    def _fail(self, failure: Failure) -> bool:
        self.outcome = self.monitor.conclude(replace(self.outcome, failure=failure))
        return False


def _about_output(history: Sequence[Trial]) -> bool:
    first = first_failure(with_hindsight(history))
    return first is not None and first.result.failure == WRONG_OUTPUT
