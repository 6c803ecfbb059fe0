"""From a chip, a release and the user's options to an operator plan and a graph mode that suits it.

Known faults are applied first, then `--tier`, then each `--fallback`. The last decision for an operator wins.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from ascend_cli.base.errors import UsageError
from ascend_cli.base.names import choose, fold
from ascend_cli.hardware.families import Family
from ascend_cli.knowledge.faults import KnownFault, faults_for
from ascend_cli.launch import operator_names as known
from ascend_runtime.catalogue import CATALOGUE, Place
from ascend_runtime.graph_rules import GraphFit, GraphMode, fit_graph_mode
from ascend_runtime.operator_kinds import is_collective, is_plumbing
from ascend_runtime.plan import Plan, RecordLevel, Tier, is_pattern
from ascend_runtime.reports import Report, unused_switches

TIERS = {tier.value: tier for tier in Tier}
# No tier, but written as one: the operator's own kernel, with the device synchronised around it.
SYNC = "sync"


@dataclass(frozen=True)
class TierOptions:
    """The options as typed."""

    tier: str | None = None
    fallbacks: tuple[str, ...] = ()
    workarounds: bool = True
    record: str = "off"


@dataclass(frozen=True)
class Fallback:
    target: str
    # None stands for the first tier that the operator has beside `vendor`.
    tier: Tier | None = None
    synchronised: bool = False
    place: Place | None = None


def parse_fallback(text: str) -> Fallback:
    rest, at, place_name = text.strip().partition("@")
    target, equals, tier_name = (part.strip() for part in rest.partition("="))
    if not target or "," in text:
        raise UsageError(
            f"--fallback needs one operator, not {text!r}.",
            "Give OP or OP=TIER, such as aten::exponential_=host, and repeat the option for more.",
        )
    place = choose(place_name, {place.value: place for place in Place}, "place") if at else None
    synchronised = fold(tier_name) == SYNC
    tier = choose(tier_name, {**TIERS, SYNC: Tier.VENDOR}, "tier") if equals else None
    return Fallback(target, tier, synchronised, place)


def fallback_option(operator: str, tier: str, recorded: Iterable[Report] = ()) -> str:
    """The `--fallback` value for a tier or `sync`. It keeps the graphs if a recorded run allows it."""
    with_graphs = [report for report in recorded if report.graphs_captured and report.last_calls]
    outside = with_graphs and not any(operator in report.captured for report in with_graphs)
    return f"{operator}={tier}@{Place.OUTSIDE.value}" if outside else f"{operator}={tier}"


@dataclass(frozen=True)
class Decision:
    tier: Tier
    reason: str
    place: Place
    option: str | None = None
    synchronised: bool = False


class PlanBuilder:
    def __init__(self, family: Family | None) -> None:
        self.decisions: dict[str, Decision] = {}
        self.warnings: list[str] = []
        self._family = family
        self._key = family.value.lower() if family else ""

    def targets(self, fault: KnownFault) -> dict[str, Tier]:
        return {
            name: tier
            for target, tier in fault.fallbacks.items()
            for name in (
                known.matching(target, known.catalogued(self._family)) if is_pattern(target) else [target]
            )
        }

    def work_around(self, fault: KnownFault) -> None:
        for name, tier in self.targets(fault).items():
            self._decide(name, Decision(tier, reason_for(fault), known.place_of(name)))

    def set_all(self, tier: Tier) -> None:
        self._set_matching(Fallback("*", tier), f"--tier {tier.value}")

    def set_one(self, fallback: Fallback, option: str) -> None:
        if is_pattern(fallback.target):
            if fallback.synchronised:
                raise UsageError(f"{option}: sync takes one operator, not a glob.", "Name each operator.")
            if not self._set_matching(fallback, option):
                tier = f" with a {fallback.tier.value} tier" if fallback.tier else " with a fallback"
                raise UsageError(f"{option} matches no operator{tier}.", "`ascend ops` lists the operators.")
            return
        name = known.full_name(fallback.target)
        listed = name.startswith(("aten::", "sampler::")) and not is_plumbing(name)
        # With a place, the name comes from a recorded run, perhaps of a newer torch than we know.
        if listed and not known.is_known(name) and fallback.place is None:
            raise known.unknown(name)
        tier = _tier(name, fallback, self._family)
        if self._key and name in CATALOGUE and self._key not in CATALOGUE[name].families:
            self.warnings.append(f"vllm-ascend is not known to call {name} on {self._family}.")
        place = fallback.place or known.place_of(name)
        self._decide(name, Decision(tier, option, place, option, fallback.synchronised))

    def _set_matching(self, fallback: Fallback, option: str) -> bool:
        """Catalogued operators are decided by name. The others only the engine knows, so it gets the glob."""
        pattern = fallback.target if "::" in fallback.target else f"*::{fallback.target}"
        namespace, _, bare = pattern.partition("::")
        globs: dict[str, list[str]] = {}
        if fallback.tier is not Tier.TORCH:
            if aten := known.matching(pattern, known.aten_operators()):
                globs[f"aten::{bare}"] = aten
            has_triton = self._family is None or self._family.capabilities.triton
            if has_triton and (namespace == "triton" or pattern == "*::*"):
                globs[f"triton::{bare}"] = []
        for glob, names in globs.items():
            outside = names and all(known.place_of(name) is Place.OUTSIDE for name in names)
            place = fallback.place or (Place.OUTSIDE if outside else Place.MODEL)
            for name in known.matching(glob, list(self.decisions)):
                del self.decisions[name]
            self._decide(glob, Decision(fallback.tier or Tier.HOST, option, place, option))
        names = known.matching(pattern, known.catalogued(self._family))
        names = [
            name
            for name in names
            if fallback.tier is None or fallback.tier in known.tiers_of(name, self._family)
        ]
        for name in names:
            place = fallback.place or known.place_of(name)
            self._decide(name, Decision(_tier(name, fallback, self._family), option, place, option))
        return bool(names or globs)

    def _decide(self, name: str, decision: Decision) -> None:
        self.decisions.pop(name, None)
        self.decisions[name] = decision

    def plan(self, split: frozenset[str] = frozenset(), record: RecordLevel = RecordLevel.OFF) -> Plan:
        globbed = any(
            is_pattern(name) and made.tier is not Tier.VENDOR for name, made in self.decisions.items()
        )
        # `vendor` needs saying only as an exception to a glob.
        tiers = {
            name: made.tier
            for name, made in self.decisions.items()
            if globbed or made.tier is not Tier.VENDOR
        }
        return Plan(
            tiers,
            frozenset(name for name, made in self.decisions.items() if made.synchronised),
            split,
            record,
        )

    def asked(self) -> dict[str, tuple[str, ...]]:
        asked: dict[str, tuple[str, ...]] = {}
        for name, made in self.decisions.items():
            if made.option and (made.tier is not Tier.VENDOR or made.synchronised):
                asked[made.option] = (*asked.get(made.option, ()), name)
        return asked

    def uncapturable(self) -> dict[str, Place]:
        return {
            name: made.place
            for name, made in self.decisions.items()
            if made.synchronised
            or made.tier is Tier.HOST
            or (made.tier is Tier.TORCH and not CATALOGUE[name].capture_safe(self._key or "a2"))
        }

    def unverified(self) -> list[str]:
        return [
            f"The {made.tier.value} tier of {name} writes into NZ-format storage, which is unverified on "
            "hardware. Run `ascend ops --check` before trusting its output."
            for name, made in self.decisions.items()
            if made.tier is not Tier.VENDOR
            and name in CATALOGUE
            and self._key in CATALOGUE[name].writes_nz_on
        ]


def _tier(name: str, fallback: Fallback, family: Family | None) -> Tier:
    tiers = known.tiers_of(name, family)
    if fallback.tier is Tier.VENDOR and not fallback.synchronised:
        return Tier.VENDOR
    if is_collective(name) or (len(tiers) == 1 and (name.startswith("aten::") or is_plumbing(name))):
        raise UsageError(
            f"{name} cannot be switched.",
            "Views, allocation, copies, format casts and collectives always run as they are.",
        )
    if fallback.synchronised:
        if name.startswith("sampler::"):
            raise UsageError(
                f"{name} is no kernel, so sync does not apply to it.", "Name one of its operators."
            )
        return Tier.VENDOR
    if len(tiers) == 1:
        raise UsageError(
            f"{name} has no fallback.", f"{known.suggestion(name)}`ascend ops` lists those that do."
        )
    if fallback.tier and fallback.tier not in tiers:
        raise UsageError(f"{name} has no {fallback.tier.value} tier.", f"Use {name}={tiers[1].value}.")
    return fallback.tier or tiers[1]


def reason_for(fault: KnownFault) -> str:
    return f"{fault.reason} ({fault.source})"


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
    choices: TierOptions,
    *,
    dense: bool = False,
    speculation: str | None = None,
    vllm: str | None = None,
) -> Resolution:
    """`dense` is of the model, `speculation` the method, and `vllm` the installed version, if known."""
    record = choose(choices.record, {level.value: level for level in RecordLevel}, "recording level")
    faults = faults_for(family, release, vllm, speculation)
    draft = PlanBuilder(family)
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
