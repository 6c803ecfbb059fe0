"""A vLLM launch as the subject of the search."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ascend_cli.accuracy.exam import exam_arguments
from ascend_cli.accuracy.gate import Gate
from ascend_cli.diagnosis.findings import root_cause
from ascend_cli.errors import UsageError
from ascend_cli.launch.flags import format_flags
from ascend_cli.launch.launch import Launch
from ascend_cli.launch.options import LaunchOptions
from ascend_cli.launch.planner import plan_launch, resolve_with
from ascend_cli.launch.recipe_files import recipe_of, save_recipe
from ascend_cli.load import trial as load
from ascend_cli.load.outcome import Outcome, Stage, Verdict
from ascend_cli.load.replay import save_workload
from ascend_cli.load.stall import Patience
from ascend_cli.reports.trial_report import write_reports
from ascend_cli.search import clues, operators, outputs, settings
from ascend_cli.search.engine_trial import Sitting, Watcher
from ascend_cli.search.job import Accuracy, Job
from ascend_cli.search.logic.trials import WRONG_OUTPUT, Ask, Kind, Purpose, Seen, Switch, Trial
from ascend_cli.search.signatures import signature_of
from ascend_cli.search.subject import Remedy, Show
from ascend_runtime import plan
from ascend_runtime.graph_rules import GraphMode

RECIPE = "recipe.yaml"

_LOG_HEAD = 2**20


class EngineSubject:
    def __init__(self, job: Job, launch: Launch, gate: Gate | None) -> None:
        """`launch` is the one that fails."""
        self._job, self._launch, self._gate = job, launch, gate
        self.virtual = launch.virtual

    def run(self, ask: Ask, history: Sequence[Trial], folder: Path, show: Show) -> Seen:
        job = self._job
        options = replace(
            self._options(ask.switches), record=(job.options.record or "device") if ask.recorded else "off"
        )
        try:
            launch = plan_launch(options)
        except UsageError as error:
            if not ask.switches:
                raise
            return Seen("refused", error.message, started=False)
        scale = operators.stall_scale(ask.switches, launch.model.facts.weight_bytes or 0)
        limit = job.stall_timeout and job.stall_timeout * scale
        with load.Trial(launch, folder, Patience(job.stall_timeout, scale, True), Watcher(show)) as running:
            sitting = Sitting(job, running, limit)
            sitting.hold(ask, history, self._gate)
            mode = running.engine.graph_mode()
        if sitting.outcome.failure:
            write_reports(sitting.outcome, folder, "bisect")
        seen = self._seen(ask, history, sitting, mode)
        seen = replace(seen, command=self._rerun(options, folder, limit, seen.failure == WRONG_OUTPUT))
        if ask.purpose is Purpose.REFERENCE and (sample := seen.details.get("sample")) and not seen.failure:
            show("comparing the output")
            ruling = outputs.rule(sample, history, launch, folder, job.tolerance)
            if ruling.wrong_itself:
                summary = "Its output differs from that of transformers on the CPU."
                return replace(seen, failure="wrong reference", summary=summary)
            details = {**seen.details, "note": ruling.note}
            return replace(seen, disproves=ruling.disproves, unchecked=False, details=details)
        return seen

    def remedy(self, cure: Sequence[Switch], folder: Path) -> Remedy:
        before, after = (plan_launch(replace(self._options(s), record="off")) for s in ((), cure))
        names = ", ".join(switch.name for switch in cure)
        save_recipe(recipe_of(after, "cured", f"Found by ascend bisect. Switched: {names}."), folder / RECIPE)
        env: dict[str, str | None] = {}
        for switch in (switch for switch in cure if switch.kind is Kind.SETTING):
            env |= settings.changes(switch)[1]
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
        options = settings.with_settings(self._job.options, switches)
        modes = sorted((switch for switch in switches if switch.kind is Kind.GRAPH), key=lambda s: s.cost)
        options = options.with_fallbacks(*operators.fallback_values(switches))
        return replace(options, graph_mode=modes[-1].value) if modes else options

    def _seen(self, ask: Ask, history: Sequence[Trial], sitting: Sitting, mode: GraphMode | None) -> Seen:
        outcome, engine = sitting.outcome, sitting.running.engine
        failure, states, reports = outcome.failure, outcome.evidence.ranks, outcome.reports
        if outcome.void:
            return Seen(summary=" ".join(outcome.void), void=True)
        with engine.log_path.open(errors="replace") as file:
            log = file.read(_LOG_HEAD)
        # The engine may have lowered the mode by itself.
        base_mode = GraphMode(
            next((m for t in history if (m := t.seen.details.get("mode"))), mode or self._launch.graph_mode)
        )
        base = operators.Base(base_mode, partial(resolve_with, self._launch))
        offers = clues.new_operators(base, ask, bool(failure), reports, history)
        if not clues.offered(history):
            offers += [*operators.graph_switches(base_mode), *settings.setting_switches(engine.launch, log)]
        seen = Seen(
            offers=clues.by_cost(offers),
            ineffective={
                **clues.ineffective_operators(ask, reports, not failure and ask.purpose is Purpose.CONFIRM),
                **settings.still_on(ask.switches, engine.launch, log),
                **_modes_not_reached(ask, mode),
            },
            unchecked=not (failure or sitting.checked),
            details={
                **sitting.details,
                **(_for_report(outcome) if failure or not ask.switches else {}),
                "mode": (mode or engine.launch.graph_mode).value,
            },
        )
        if not failure:
            return seen
        recorded = clues.recorder_suspects(states) if failure.verdict in (Verdict.HANG, Verdict.CRASH) else ()
        at_start = failure.stage is Stage.STARTUP
        return replace(
            seen,
            failure=signature_of(failure, recorded, history),
            summary=_summary(outcome),
            # The load calls the kernels of start-up again, but not what else happens only then.
            round=None if at_start and not clues.in_a_kernel(states) else sitting.round,
            at_start=at_start,
            suspects=(recorded, sitting.only_when_failing, self._known_suspects()),
            cards=clues.cards_at_fault(states) if recorded else (),
            card_count=engine.launch.parallelism.reporting_ranks,
        )

    def _known_suspects(self) -> tuple[str, ...]:
        launch = self._launch
        faults = launch.resolution.faults
        modes = (
            fault.graph_modes[launch.graph_mode] for fault in faults if launch.graph_mode in fault.graph_modes
        )
        return (*(name for fault in faults for name in fault.fallbacks), *map(operators.graph_name, modes))

    def _rerun(self, options: LaunchOptions, folder: Path, limit: float | None, wrong_output: bool) -> str:
        job = self._job
        own = ["--stall-timeout", f"{limit:g}"] if limit else []
        if job.accuracy or wrong_output:
            test = job.accuracy or Accuracy("cpu")
            own += ["--reference", test.reference]
            own += [word for name in test.checks for word in ("--check", name)]
            seed = job.workload.seed if job.accuracy else 0
            own += exam_arguments(seed, test.prompts, job.tolerance, test.reference_model)
            return shlex.join(["ascend", "accuracy", *options.to_arguments(*own)])
        # The last load is the one that failed, if any did.
        stored = folder / "workload.json"
        if not stored.exists():
            save_workload(job.workload, stored)
        return shlex.join(["ascend", "stress", *options.to_arguments("--replay", str(stored), *own)])


def _for_report(outcome: Outcome) -> dict[str, Any]:
    held = outcome.evidence
    return {
        **clues.details(held.ranks, outcome.reports),
        "facts": {**held.facts, "npu-smi": held.npu_smi},
        "launch": held.command,
        "hosts": sorted({report.host for report in outcome.reports}),
    }


def _modes_not_reached(ask: Ask, mode: GraphMode | None) -> dict[str, str]:
    asked = {name for switch in ask.switches for name in (switch.name, *switch.implies)}
    lower = map(operators.graph_name, operators.lower_modes(mode) if mode else ())
    return {name: f"The graph mode in effect was {mode.value}." for name in lower if mode and name in asked}


def _summary(outcome: Outcome) -> str:
    cause = root_cause(outcome.evidence.findings)
    assert outcome.failure is not None
    return f"{outcome.failure.summary} {cause.title if cause else ''}".strip()
