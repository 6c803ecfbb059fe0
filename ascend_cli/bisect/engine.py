"""A vLLM launch as the subject of the search."""

import shlex
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from ascend_cli.accuracy.config import check_arguments
from ascend_cli.accuracy.endpoint import ServerFailed
from ascend_cli.accuracy.run import AccuracyGate
from ascend_cli.base.errors import CannotTell, UsageError
from ascend_cli.base.findings import root_cause
from ascend_cli.bisect import outputs, subject
from ascend_cli.bisect.job import AccuracyTest, BisectJob
from ascend_cli.bisect.outputs import take_sample
from ascend_cli.bisect.repro_load import PLAIN, ReproLoad, loads, what_provoked
from ascend_cli.bisect.search import first_failure, with_hindsight
from ascend_cli.bisect.subject import (
    Remedy,
    Show,
    by_cost,
    cards_at_fault,
    in_a_kernel,
    ineffective_operators,
    new_operators,
    recorder_suspects,
    signature_of,
)
from ascend_cli.bisect.switches import (
    FailingLaunch,
    fallback_values,
    graph_name,
    graph_switches,
    lower_modes,
    operator_of,
    setting_changes,
    setting_switches,
    stall_scale,
    still_on,
    with_settings,
)
from ascend_cli.bisect.trials import WRONG_OUTPUT, Purpose, Switch, SwitchKind, Trial, TrialResult, TrialSpec
from ascend_cli.client.workload import save_workload
from ascend_cli.launch.flags import format_flags
from ascend_cli.launch.launch import Launch
from ascend_cli.launch.options import LaunchOptions
from ascend_cli.launch.planner import plan_launch, resolve_with
from ascend_cli.launch.recipe import recipe_of, save_recipe
from ascend_cli.monitor import monitor as load
from ascend_cli.monitor.activity import Observer, Status
from ascend_cli.monitor.log import StartupStage
from ascend_cli.monitor.outcome import Failure, Outcome, Phase, Verdict
from ascend_cli.monitor.report import write_reports
from ascend_cli.monitor.watchdog import Timeouts
from ascend_runtime import plan
from ascend_runtime.graph_rules import GraphMode
from ascend_runtime.reports import INTERVAL, Report, calls_between


class Watcher(Observer):
    def __init__(self, show: Show) -> None:
        self._show = show

    def starting(self, stage: StartupStage) -> None:
        self._show(stage)

    def status(self, status: Status) -> None:
        self._show(f"load, {status.state.activity.value}")


@dataclass
class EngineTrial:
    """What happens between an engine's start and its end."""

    job: BisectJob
    running: load.Trial
    stall_timeout: float | None
    outcome: Outcome = field(default_factory=Outcome)
    """Of the last load."""
    round: int | None = 1
    checked: bool = False
    only_when_failing: tuple[str, ...] = ()
    """The operators that the failing load ran, and the plain requests did not."""
    details: dict[str, Any] = field(default_factory=dict)

    def hold(self, spec: TrialSpec, history: Sequence[Trial], gate: AccuracyGate | None) -> None:
        """Ends at the first failure, which is then in `outcome`."""
        ready = self.running.engine.reports()
        if not self._send(ReproLoad(PLAIN, 1, "plain")):
            return
        self.details["itl_ms"] = (self.outcome.stats.latencies["itl"].summary_ms() or {}).get("median")
        usual = calls_between(ready, self.outcome.reports)
        self.details["timed"] = [name for name in map(operator_of, spec.switches) if name in usual]
        try:
            if gate:
                self._judge(gate)
            elif self._sample(spec, history):
                self._provoke(spec, history, ready)
        except ServerFailed as error:
            verdict = Verdict.HANG if error.hung else Verdict.CRASH
            self._fail(Failure(verdict, "exited", error.message))

    def _send(self, sent: ReproLoad) -> bool:
        self.outcome, self.round = self.running.run(sent.workload), sent.round
        if self.outcome.failure and self.outcome.workload:
            self.details |= what_provoked(sent, self.outcome)
        return not (self.outcome.failure or self.outcome.void)

    def _provoke(self, spec: TrialSpec, history: Sequence[Trial], ready: Sequence[Report]) -> None:
        if spec.purpose is not Purpose.CONFIRM and _about_output(history):
            return
        # The reports are a moment behind.
        time.sleep(2 * INTERVAL)
        plain = self.running.engine.reports()
        usual = calls_between(ready, plain)
        for sent in loads(spec, history, self.job.workload):
            if not self._send(sent):
                ran = calls_between(plain, self.outcome.reports)
                self.only_when_failing = tuple(name for name in ran if name not in usual)
                return

    def _sample(self, spec: TrialSpec, history: Sequence[Trial]) -> bool:
        right = outputs.reference(history)
        for self.round in range(1, (spec.rounds if _about_output(history) else 1) + 1):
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

    def _judge(self, gate: AccuracyGate) -> None:
        result = gate.judge(self.running.server, self.running.engine.launch, self.stall_timeout)
        self.checked, self.round = True, None
        if not result.passed:
            self._fail(Failure(Verdict.GARBLED, WRONG_OUTPUT, result.summary))

    def _fail(self, failure: Failure) -> bool:
        self.outcome = self.running.conclude(replace(self.outcome, failure=failure))
        return False


def _about_output(history: Sequence[Trial]) -> bool:
    first = first_failure(with_hindsight(history))
    return first is not None and first.result.failure == WRONG_OUTPUT


RECIPE = "recipe.yaml"

_LOG_HEAD = 2**20


class EngineSubject:
    def __init__(self, job: BisectJob, launch: Launch, gate: AccuracyGate | None) -> None:
        """`launch` is the one that fails."""
        self._job, self._launch, self._gate = job, launch, gate
        self.virtual = launch.virtual

    def run(self, spec: TrialSpec, history: Sequence[Trial], folder: Path, show: Show) -> TrialResult:
        job = self._job
        options = replace(
            self._options(spec.switches), record=(job.options.record or "device") if spec.recorded else "off"
        )
        try:
            launch = plan_launch(options)
        except UsageError as error:
            if not spec.switches:
                raise
            return TrialResult("refused", error.message, started=False)
        scale = stall_scale(spec.switches, launch.model.facts.weight_bytes or 0)
        limit = job.stall_timeout and job.stall_timeout * scale
        with load.Trial(launch, folder, Timeouts(job.stall_timeout, scale, True), Watcher(show)) as running:
            engine_trial = EngineTrial(job, running, limit)
            engine_trial.hold(spec, history, self._gate)
            mode = running.engine.graph_mode()
        if engine_trial.outcome.failure:
            write_reports(engine_trial.outcome, folder, "bisect")
        result = self._result(spec, history, engine_trial, mode)
        result = replace(result, command=self._rerun(options, folder, limit, result.failure == WRONG_OUTPUT))
        if (
            spec.purpose is Purpose.REFERENCE
            and (sample := result.details.get("sample"))
            and not result.failure
        ):
            show("comparing the output")
            checked = outputs.check_outputs(sample, history, launch, folder, job.tolerance)
            if checked.wrong_itself:
                summary = "Its output differs from that of transformers on the CPU."
                return replace(result, failure="wrong reference", summary=summary)
            details = {**result.details, "note": checked.note}
            return replace(result, disproves=checked.disproves, unchecked=False, details=details)
        return result

    def remedy(self, cure: Sequence[Switch], folder: Path) -> Remedy:
        before, after = (plan_launch(replace(self._options(s), record="off")) for s in ((), cure))
        names = ", ".join(switch.name for switch in cure)
        save_recipe(recipe_of(after, "cured", f"Found by ascend bisect. Switched: {names}."), folder / RECIPE)
        env: dict[str, str | None] = {}
        for switch in (switch for switch in cure if switch.kind is SwitchKind.SETTING):
            env |= setting_changes(switch)[1]
        if after.plan.wraps_operators:
            env[plan.VARIABLE] = after.plan.to_json()
        changed = {k: v for k, v in after.flags.items() if k != "port" and before.flags.get(k) != v}
        flags = tuple(format_flags(changed))
        dropped = " and ".join(f"--{name}" for name in before.flags if name not in after.flags)
        typed = self._job.options
        # A recipe holds nothing of the machine.
        local = LaunchOptions(
            recipe=str(folder / RECIPE),
            **{
                name: getattr(typed, name)
                for name in ("virtual", "engine", "python", "faults", "node", "head")
            },
        )
        lines = {"Serve with the cure:": shlex.join(["ascend", "serve", *local.to_arguments()])}
        plain = "Or, for a plain vllm serve where ascend is installed" + f", drop {dropped}" * bool(dropped)
        lines[f"{plain}:"] = "\n".join(
            [
                *(f"unset {k}" if v is None else f"export {k}={shlex.quote(v)}" for k, v in env.items()),
                f"vllm serve ... {shlex.join(flags)}".rstrip(),
            ]
        )
        warnings = tuple(w for w in after.resolution.warnings if w not in before.resolution.warnings)
        return Remedy(lines, env, flags, folder / RECIPE, warnings)

    def _options(self, switches: Sequence[Switch]) -> LaunchOptions:
        options = with_settings(self._job.options, switches)
        modes = sorted(
            (switch for switch in switches if switch.kind is SwitchKind.GRAPH), key=lambda s: s.cost
        )
        options = options.with_fallbacks(*fallback_values(switches))
        return replace(options, graph_mode=modes[-1].value) if modes else options

    def _result(
        self, spec: TrialSpec, history: Sequence[Trial], engine_trial: EngineTrial, mode: GraphMode | None
    ) -> TrialResult:
        outcome, engine = engine_trial.outcome, engine_trial.running.engine
        failure, states, reports = outcome.failure, outcome.evidence.ranks, outcome.reports
        if outcome.void:
            return TrialResult(summary=" ".join(outcome.void), void=True)
        with engine.log_path.open(errors="replace") as file:
            log = file.read(_LOG_HEAD)
        # The engine may have lowered the mode by itself.
        base_mode = GraphMode(
            next((m for t in history if (m := t.result.details.get("mode"))), mode or self._launch.graph_mode)
        )
        base = FailingLaunch(base_mode, partial(resolve_with, self._launch))
        offers = new_operators(base, spec, bool(failure), reports, history)
        if not subject.offered(history):
            offers += [*graph_switches(base_mode), *setting_switches(engine.launch, log)]
        result = TrialResult(
            offers=by_cost(offers),
            ineffective={
                **ineffective_operators(spec, reports, not failure and spec.purpose is Purpose.CONFIRM),
                **still_on(spec.switches, engine.launch, log),
                **_modes_not_reached(spec, mode),
            },
            unchecked=not (failure or engine_trial.checked),
            details={
                **engine_trial.details,
                **(_for_report(outcome) if failure or not spec.switches else {}),
                "mode": (mode or engine.launch.graph_mode).value,
            },
        )
        if not failure:
            return result
        recorded = recorder_suspects(states) if failure.verdict in (Verdict.HANG, Verdict.CRASH) else ()
        at_start = failure.stage is Phase.STARTUP
        return replace(
            result,
            failure=signature_of(failure, recorded, history),
            summary=_summary(outcome),
            # The load calls the kernels of start-up again, but not what else happens only then.
            round=None if at_start and not in_a_kernel(states) else engine_trial.round,
            at_start=at_start,
            suspects=(recorded, engine_trial.only_when_failing, self._known_suspects()),
            cards=cards_at_fault(states) if recorded else (),
            card_count=engine.launch.parallelism.reporting_ranks,
        )

    def _known_suspects(self) -> tuple[str, ...]:
        launch = self._launch
        faults = launch.resolution.faults
        modes = (
            fault.graph_modes[launch.graph_mode] for fault in faults if launch.graph_mode in fault.graph_modes
        )
        return (*(name for fault in faults for name in fault.fallbacks), *map(graph_name, modes))

    def _rerun(self, options: LaunchOptions, folder: Path, limit: float | None, wrong_output: bool) -> str:
        job = self._job
        own = ["--stall-timeout", f"{limit:g}"] if limit else []
        if job.accuracy or wrong_output:
            test = job.accuracy or AccuracyTest("cpu")
            own += ["--reference", test.reference]
            own += [word for name in test.checks for word in ("--check", name)]
            seed = job.workload.seed if job.accuracy else 0
            own += check_arguments(seed, test.prompts, job.tolerance, test.reference_model)
            return shlex.join(["ascend", "accuracy", *options.to_arguments(*own)])
        # The last load is the one that failed, if any did.
        stored = folder / "workload.json"
        if not stored.exists():
            save_workload(job.workload, stored)
        return shlex.join(["ascend", "stress", *options.to_arguments("--replay", str(stored), *own)])


def _for_report(outcome: Outcome) -> dict[str, Any]:
    held = outcome.evidence
    return {
        **subject.details(held.ranks, outcome.reports),
        "facts": {**held.facts, "npu-smi": held.npu_smi},
        "launch": held.command,
        "hosts": sorted({report.host for report in outcome.reports}),
    }


def _modes_not_reached(spec: TrialSpec, mode: GraphMode | None) -> dict[str, str]:
    asked = {name for switch in spec.switches for name in (switch.name, *switch.implies)}
    lower = map(graph_name, lower_modes(mode) if mode else ())
    return {name: f"The graph mode in effect was {mode.value}." for name in lower if mode and name in asked}


def _summary(outcome: Outcome) -> str:
    cause = root_cause(outcome.evidence.findings)
    assert outcome.failure is not None
    return f"{outcome.failure.summary} {cause.title if cause else ''}".strip()
