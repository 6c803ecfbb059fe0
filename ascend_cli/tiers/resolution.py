"""Building the plan. Known faults come first, then `--tier`, then each `--fallback`; the last word wins."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from ascend_cli.hardware.families import Family
from ascend_cli.names import choose
from ascend_cli.tiers.choices import TIERS, Choices, parse_fallback
from ascend_cli.tiers.draft import Draft, reason_for
from ascend_cli.tiers.known_faults import KnownFault, faults_for
from ascend_runtime.graph_rules import GraphFit, GraphMode, fit_graph_mode
from ascend_runtime.plan import Plan, RecordLevel, Tier
from ascend_runtime.reports import Report, unused_switches

_MOST_NAMED = 4


@dataclass(frozen=True)
class Resolution:
    plan: Plan
    # The mode to launch with.
    graph_mode: GraphMode
    warnings: tuple[str, ...]
    notes: tuple[str, ...]
    # Why each operator that was decided on has its tier.
    reasons: Mapping[str, str]
    # The plan's keys that came from each option, such as `--tier torch`. Workarounds are not among them.
    asked: Mapping[str, tuple[str, ...]]
    # Those known for this launch, worked around or not.
    faults: tuple[KnownFault, ...] = ()

    def unused(self, reports: Iterable[Report]) -> list[str]:
        """A warning for each option that has had no effect. A workaround that was not needed is none."""
        idle = unused_switches(self.plan, reports)
        return [
            idle[names[0]]
            if len(names) == 1
            else f"{option} changed nothing: none of its operators was called."
            for option, names in self.asked.items()
            if all(name in idle for name in names)
        ]


def resolve(
    family: Family | None,
    release: str | None,
    graph_mode: GraphMode,
    choices: Choices,
    *,
    dense: bool = False,
    speculation: str | None = None,
    vllm: str | None = None,
) -> Resolution:
    """`dense` is of the model, `speculation` the method, and `vllm` the installed version, if known."""
    record = choose(choices.record, {level.value: level for level in RecordLevel}, "recording level")
    faults = faults_for(family, release, vllm, speculation)
    draft = Draft(family)
    for fault in faults if choices.workarounds else ():
        draft.work_around(fault)
    if choices.tier is not None:
        draft.set_all(choose(choices.tier, TIERS, "tier"))
    for text in choices.fallbacks:
        draft.set_one(parse_fallback(text), f"--fallback {text.strip()}")
    warnings, notes = draft.warnings, []
    for fault in faults if choices.workarounds else ():
        if graph_mode in fault.graph_modes:
            safe = fault.graph_modes[graph_mode]
            warnings.append(f"{fault.reason}. Using {safe.value}; --no-workarounds keeps {graph_mode.value}.")
            graph_mode = safe
        if applied := [name for name, made in draft.decisions.items() if made.reason == reason_for(fault)]:
            tier = draft.decisions[applied[0]].tier
            notes.append(f"{fault.reason}. Using the {tier.value} tier of {_listed(applied)}.")
        elif any(draft.plan().tier_of(name) is Tier.VENDOR for name in draft.targets(fault)):
            warnings.append(f"Your options undo a workaround. {fault.reason}.")
    fit = fit_graph_mode(graph_mode, draft.uncapturable(), can_split=dense and not speculation)
    warnings += [*_graph_warnings(graph_mode, fit), *draft.unverified()]
    reasons = {name: made.reason for name, made in draft.decisions.items()}
    plan = draft.plan(fit.split, record)
    return Resolution(plan, fit.mode, tuple(warnings), tuple(notes), reasons, draft.asked(), tuple(faults))


def _graph_warnings(requested: GraphMode, fit: GraphFit) -> list[str]:
    warnings = []
    if fit.mode is not requested:
        warnings.append(
            f"Lowering the graph mode from {requested.value} to {fit.mode.value}: no graph can hold "
            f"{_listed(fit.lowered_by)} as switched."
        )
    if fit.split:
        warnings.append(f"Splitting the graphs at {_listed(sorted(fit.split))}, to run between the pieces.")
    return warnings


def _listed(names: Iterable[str]) -> str:
    first, *more = names
    if len(more) >= _MOST_NAMED:
        return f"{', '.join([first, *more[: _MOST_NAMED - 2]])} and {len(more) - _MOST_NAMED + 2} more"
    return ", ".join([first, *more])
