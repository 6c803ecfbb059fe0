"""A vLLM launch as the subject of the search: one trial of it, and the remedy for its failure."""

import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from ascend_cli.accuracy.config import check_arguments
from ascend_cli.accuracy.run import AccuracyGate
from ascend_cli.base import shell
from ascend_cli.base.errors import NodeLost, UsageError
from ascend_cli.base.output import Progress, no_progress
from ascend_cli.bisect import outputs, subject
from ascend_cli.bisect.applying import trial_options, with_forms, with_live
from ascend_cli.bisect.clues import Clues, clues_of, with_earlier, with_location
from ascend_cli.bisect.config_keys import active_keys
from ascend_cli.bisect.engine_trial import EngineTrial
from ascend_cli.bisect.job import AccuracyTest, BisectJob
from ascend_cli.bisect.repro_load import can_shrink
from ascend_cli.bisect.roles import history_of_role, in_role, named_for, of_role, role_of_report, spec_of_role
from ascend_cli.bisect.search import first_failure
from ascend_cli.bisect.subject import (
    Remedy,
    by_cost,
    in_a_kernel,
    ineffective_operators,
    new_operators,
    recorder_suspects,
    signature_of,
)
from ascend_cli.bisect.switches import (
    FailingLaunch,
    graph_name,
    graph_switches,
    lower_modes,
    setting_changes,
    setting_switches,
    stall_scale,
    still_on,
    with_switches,
)
from ascend_cli.bisect.trials import (
    WRONG_OUTPUT,
    Purpose,
    Switch,
    SwitchKind,
    Trial,
    TrialResult,
    TrialSpec,
)
from ascend_cli.client.request import Route
from ascend_cli.client.workload import save_workload
from ascend_cli.launch.launch import Launch
from ascend_cli.launch.options import LaunchOptions
from ascend_cli.launch.planner import replan, resolve_with
from ascend_cli.launch.recipe_writing import recipe_of, save_recipe
from ascend_cli.launch.role_options import beside_a_recipe
from ascend_cli.monitor.activity import OneLine
from ascend_cli.monitor.engine import Engine
from ascend_cli.monitor.factory import live_engine_for
from ascend_cli.monitor.live import LiveEngine
from ascend_cli.monitor.monitor import Monitor
from ascend_cli.monitor.outcome import Failure, Outcome, Phase, Verdict
from ascend_cli.monitor.report import write_reports
from ascend_cli.monitor.roles import KeptRoles, RoleGroup
from ascend_cli.monitor.watchdog import Timeouts
from ascend_runtime import plan
from ascend_runtime.graph_rules import GraphMode

RECIPE, PROVISIONAL_RECIPE = "recipe.yaml", "provisional.yaml"
_RIGHT_OUTPUT = "baseline.json"
_OF_THE_MACHINE = (
    *("virtual", "engine", "python", "faults", "ignored_checks"),
    *("node", "head", "hosts", "via", "remote_ascend"),
)
_LOG_HEAD = 2**20


class EngineSubject:
    """It keeps the engine of one trial for the next, until `close`."""

    def __init__(self, job: BisectJob, launch: Launch, gate: AccuracyGate | None) -> None:
        """`launch` is the launch that fails."""
        self._job, self._launch, self._gate = job, launch, gate
        self.virtual = launch.virtual
        self._stack = ExitStack()
        self._running: tuple[LiveEngine, Monitor] | None = None
        self._progress: Progress = no_progress
        self._kept = KeptRoles()

    def close(self) -> None:
        with closing(self._kept):
            self._end_start()

    def _end_start(self) -> None:
        """The roles that were not at fault run on, since the next start may have no change for them."""
        self._running = None
        self._stack.close()

    def run(self, spec: TrialSpec, history: Sequence[Trial], folder: Path, progress: Progress) -> TrialResult:
        self._progress = progress
        result = self._run(spec, history, folder)
        if not (
            self._running and not self._running[1].ended and not (result.void and not result.refused_live)
        ):
            self._end_start()
        shrinkable = can_shrink([*history, Trial(spec, result)])
        return replace(result, running=self._running is not None, shrinkable=shrinkable)

    def _options(
        self, spec: TrialSpec, switches: Sequence[Switch], history: Sequence[Trial]
    ) -> LaunchOptions:
        options = trial_options(self._job.options, switches, subject.offered(history).values())
        return replace(options, record=(options.record or "device") if spec.recorded else "off")

    def _run(self, spec: TrialSpec, history: Sequence[Trial], folder: Path) -> TrialResult:
        job, options = self._job, self._options(spec, spec.switches, history)
        at_start = [switch for switch in spec.switches if switch.name not in spec.deferred]
        if spec.restart:
            self._end_start()
        try:
            launch = replan(self._launch, options)
            base = replan(self._launch, self._options(spec, at_start, history)) if spec.deferred else launch
        except UsageError as error:
            if not spec.switches:
                raise
            self._end_start()
            return TrialResult("refused", error.message, started=False)
        scale = stall_scale(spec.switches, launch.model.facts.weight_bytes or 0)
        limit, began = job.stall_timeout and job.stall_timeout * scale, time.monotonic()
        engine, monitor = self._running or self._start(
            base, folder, Timeouts(job.stall_timeout, scale), _may_start_fast(spec, history)
        )
        start_seconds = time.monotonic() - began if spec.restart else 0
        monitor.timeouts = Timeouts(job.stall_timeout, scale)

        trial = EngineTrial(job, engine, monitor)
        if spec.deferred or not (spec.restart or spec.switches == history[-1].spec.switches):
            if (refusal := _switch(trial, launch, folder, history)) and not engine.lost():
                if engine.void():
                    self._end_start()
                return TrialResult(summary=refusal, void=True, refused_live=True, start_seconds=start_seconds)
        elif not spec.restart:
            engine.folder = folder.absolute()
        if not (trial.outcome.failure or engine.lost()):
            trial.run(spec, history, self._gate)
        if lost := engine.lost():
            raise NodeLost(lost)
        modes = {role: own.graph_mode() for role, own in _engines(engine).items()}
        if monitor.ended:
            self._end_start()
        if trial.outcome.failure:
            write_reports(trial.outcome, folder, "bisect")
        result = replace(self._result(spec, history, trial, modes), start_seconds=start_seconds)
        test = job.accuracy
        if test is None and result.failure == WRONG_OUTPUT:
            test = _test_of_output(history, trial.route, launch, folder)
        # The command must repeat the trial from another shell too.
        options = replace(options, env={**launch.inherited.settings, **options.env})
        result = replace(result, command=self._rerun(options, folder, limit, test))
        if spec.purpose is Purpose.REFERENCE and (sample := result.details.sample) and not result.failure:
            self._progress("comparing the output")
            checked = outputs.check_outputs(sample, history, launch, folder, job.tolerance)
            if checked.wrong_itself:
                summary = "Its output differs from that of transformers on the CPU."
                return replace(result, failure="wrong reference", summary=summary)
            details = replace(result.details, note=checked.note)
            result = replace(result, disproves=checked.disproves, unchecked=False, details=details)
            if checked.disproves:
                wrong = Outcome(Failure(Verdict.GARBLED, WRONG_OUTPUT, ""))
                result = subject.with_odds(result, job, self._launch, self._clues(wrong), history)
        return result

    def _start(
        self, launch: Launch, folder: Path, timeouts: Timeouts, fast: bool
    ) -> tuple[LiveEngine, Monitor]:
        engine = live_engine_for(launch, folder, self._job.idle_memory, fast_start=fast, kept=self._kept)
        engine.known_faults = self._job.known_faults
        monitor = Monitor(engine, timeouts, OneLine(lambda stage: self._progress(stage)))
        self._running = engine, self._stack.enter_context(monitor)
        return self._running

    def remedy(self, cure: Sequence[Switch], folder: Path, confirmed: bool = True) -> Remedy:
        typed, path = self._job.options, folder / (RECIPE if confirmed else PROVISIONAL_RECIPE)
        before, after = (
            replan(self._launch, replace(with_switches(typed, s), record="off")) for s in ((), cure)
        )
        names = ", ".join(switch.name for switch in cure)
        name, how = ("cured", "Found") if confirmed else ("provisional", "Not yet confirmed")
        save_recipe(recipe_of(after, name, f"{how} by ascend bisect. Switched: {names}."), path)
        # A recipe holds nothing of the machine.
        local = LaunchOptions(
            recipe=str(path),
            role_options=beside_a_recipe(typed),
            **{name: getattr(typed, name) for name in _OF_THE_MACHINE},
        )
        lines = {
            f"Serve with the {'cure' if confirmed else 'unconfirmed cure'}:": shell.join(
                ["ascend", "serve", *local.to_arguments()]
            )
        }
        plain = {
            role: _by_hand(
                before.roles.get(role, before), after.roles.get(role, after), of_role(role, cure), role
            )
            for role in dict.fromkeys(switch.role for switch in cure)
        }
        lines |= {title: line for remedy in plain.values() for title, line in remedy.lines.items()}
        warnings = tuple(warning for remedy in plain.values() for warning in remedy.warnings)
        # The variables and flags of one role are no cure where they are given to all.
        return replace(plain.get("", Remedy()), lines=lines, recipe=path, warnings=warnings)

    def _switches_of(
        self, role: str, spec: TrialSpec, history: Sequence[Trial], trial: EngineTrial, mode: GraphMode | None
    ) -> tuple[list[Switch], dict[str, str]]:
        """The switches that one role newly offers, and those of its own that had no effect."""
        launch, engine = self._launch.roles.get(role, self._launch), _engines(trial.engine)[role]
        spec, history, failure = (
            spec_of_role(role, spec),
            history_of_role(role, history),
            trial.outcome.failure,
        )
        reports = [report for report in trial.outcome.reports if role in ("", role_of_report(report))]
        with engine.log_path.open(errors="replace") as file:
            log = file.read(_LOG_HEAD)
        # The engine may have lowered the mode by itself.
        base_mode = GraphMode(
            next((m for t in history if (m := t.result.details.mode)), mode or launch.graph_mode)
        )
        base = FailingLaunch(base_mode, partial(resolve_with, launch), active_keys(launch, base_mode))
        offers = new_operators(base, spec, bool(failure), reports, history)
        if not (earlier := subject.offered(history).values()):
            settings = setting_switches(engine.launch, log, base_mode, self._job.known_faults)
            offers += [*graph_switches(base), *settings]
        if offers:
            offers = with_live(launch, with_forms(launch, offers, earlier), earlier)
        ineffective = {
            **ineffective_operators(spec, reports, not failure and spec.purpose is Purpose.CONFIRM),
            **still_on(spec.switches, engine.launch, log),
            **_modes_not_reached(spec, mode),
        }
        return named_for(role, offers), {in_role(role, name): why for name, why in ineffective.items()}

    def _result(
        self,
        spec: TrialSpec,
        history: Sequence[Trial],
        trial: EngineTrial,
        modes: Mapping[str, GraphMode | None],
    ) -> TrialResult:
        outcome, engine = trial.outcome, trial.engine
        failure, states = outcome.failure, outcome.evidence.ranks
        if outcome.void:
            return TrialResult(summary=" ".join(outcome.void), void=True)
        by_role = [self._switches_of(role, spec, history, trial, mode) for role, mode in modes.items()]
        in_effect = {role: modes[role] or own.launch.graph_mode for role, own in _engines(engine).items()}
        details = trial.details
        if failure or not spec.switches:
            details = subject.with_recordings(details, outcome)
        result = TrialResult(
            offers=by_cost(offer for offers, _ in by_role for offer in offers),
            ineffective={name: why for _, ineffective in by_role for name, why in ineffective.items()},
            round_seconds=None if failure else trial.round_seconds,
            unchecked=not (failure or trial.checked),
            details=replace(details, mode=in_effect.pop("", engine.launch.graph_mode), modes=in_effect),
        )
        if not failure:
            return result
        recorded = recorder_suspects(states) if failure.verdict in (Verdict.HANG, Verdict.CRASH) else ()
        at_start = failure.stage is Phase.STARTUP
        clues = with_location(self._clues(outcome, trial.only_when_failing, engine.log_path), trial.location)
        outage, blamed = self._job.outage, [failure.role] if failure.role in modes else list(modes)
        suspects = tuple(
            tuple(in_role(role, name) for name in names for role in blamed)
            for names in (recorded, trial.only_when_failing, clues.known)
        )
        result = replace(
            result,
            like_outage=not spec.switches and outage is not None and outage.verdict is failure.verdict,
            failure=signature_of(outcome, suspects[0], history),
            summary=outcome.explanation,
            # The load calls the kernels of start-up again, but not what else happens only then.
            round=None if at_start and not in_a_kernel(states) else trial.round,
            at_start=at_start,
            suspects=suspects,
        )
        result = subject.with_strike(result, states) if recorded else result
        return subject.with_odds(result, self._job, self._launch, with_earlier(clues, outage), history)

    def _clues(
        self, outcome: Outcome, only_when_failing: Sequence[str] = (), log: Path | None = None
    ) -> Clues:
        return clues_of(outcome, self._launch, self._job.known_faults, only_when_failing, log)

    def _rerun(
        self, options: LaunchOptions, folder: Path, limit: float | None, test: AccuracyTest | None
    ) -> str:
        job = self._job
        own = ["--stall-timeout", f"{limit:g}"] if limit else []
        if test:
            own += ["--reference", test.reference]
            own += [word for name in test.checks for word in ("--check", name)]
            seed = job.workload.seed if job.accuracy else 0
            own += check_arguments(seed, test.prompts, job.tolerance, test.reference_model)
            return shell.join(["ascend", "accuracy", *options.to_arguments(*own)])
        # The last load is the one that failed, if any did.
        stored = folder / "workload.json"
        if not stored.exists():
            save_workload(job.workload, stored)
        return shell.join(["ascend", "stress", *options.to_arguments("--replay", str(stored), *own)])


def _engines(engine: Engine) -> dict[str, Engine]:
    return engine.engines if isinstance(engine, RoleGroup) else {"": engine}


def _by_hand(before: Launch, after: Launch, cure: Sequence[Switch], role: str) -> Remedy:
    """The cure of one engine, for someone who starts vLLM without us."""
    env: dict[str, str | None] = {}
    for switch in (switch for switch in cure if switch.kind is SwitchKind.SETTING):
        env |= setting_changes(switch)[1]
    if after.plan.wraps_operators:
        env[plan.VARIABLE] = after.plan.to_json()
    flags, dropped = after.flags_changed_from(before)
    title = f"Or, for a plain vllm serve{f' of {role}' if role else ''} where ascend is installed"
    if dropped:
        title += f", drop {' and '.join(dropped)}"
    lines = [
        *(f"export {k}={shell.quote(v)}" for k, v in after.inherited.settings.items()),
        *(f"# Keep {name} as it is in your shell." for name in after.inherited.secrets),
        *(f"unset {k}" if v is None else f"export {k}={shell.quote(v)}" for k, v in env.items()),
        f"vllm serve ... {shell.join(flags)}".rstrip(),
    ]
    warnings = tuple(w for w in after.resolution.warnings if w not in before.resolution.warnings)
    return Remedy({f"{title}:": "\n".join(lines)}, env, tuple(flags), warnings=warnings)


def _test_of_output(history: Sequence[Trial], route: Route, launch: Launch, folder: Path) -> AccuracyTest:
    """The check that shows a trial's wrong output again.

    A pooling model has no cpu reference, so the right output is saved as a baseline.
    """
    if route.generates or (right := outputs.reference(history)) is None:
        return AccuracyTest("cpu")
    path = folder / _RIGHT_OUTPUT
    outputs.save_vectors(right[1], route, launch.model.name, f"trial {right[0]} of a bisect", path)
    return AccuracyTest(str(path))


def _may_start_fast(spec: TrialSpec, history: Sequence[Trial]) -> bool:
    """A fast start has a smaller KV cache, so it confirms nothing, and may hide a lack of memory."""
    first = first_failure(history)
    crashed = first is not None and (first.result.failure or "").startswith("crash")
    return spec.purpose is Purpose.REFERENCE or (bool(spec.deferred) and not crashed)


def _switch(trial: EngineTrial, launch: Launch, folder: Path, history: Sequence[Trial]) -> str:
    """Makes the running engine this launch. Returns why it could not, and leaves a failure in the trial."""
    answer = trial.engine.switch(trial.monitor, launch, folder)
    if answer.failed is None or (failure := answer.failed.failure) is None:
        return answer.refusal
    if not in_a_kernel(answer.failed.evidence.ranks):
        return f"The engine failed while it was switched: {answer.failed.explanation}"
    # Capturing runs the model, and so meets a kernel's fault as the start or the load did.
    first = first_failure(history)
    stage = Phase.STARTUP if first and first.result.at_start else Phase.LOAD
    trial.outcome = replace(answer.failed, failure=replace(failure, stage=stage))
    return ""


def _modes_not_reached(spec: TrialSpec, mode: GraphMode | None) -> dict[str, str]:
    asked = {name for switch in spec.switches for name in (switch.name, *switch.implies)}
    lower = map(graph_name, lower_modes(mode) if mode else ())
    return {name: f"The graph mode in effect was {mode.value}." for name in lower if mode and name in asked}
