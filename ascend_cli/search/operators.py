"""Switches for the operators that ran, and for the graph mode, which their fallbacks may lower."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from ascend_cli.errors import UsageError
from ascend_cli.search import costs
from ascend_cli.search.logic.trials import Kind, Switch
from ascend_cli.tiers import Resolution, fallback_option
from ascend_cli.tiers.choices import SYNC
from ascend_runtime.graph_rules import GraphMode
from ascend_runtime.operator_kinds import GRAPH_REPLAY
from ascend_runtime.plan import Tier
from ascend_runtime.reports import Report, workers

# From the most in graphs to the least. A mode with both kinds of graph stands beside full_decode_only.
_LADDER = (GraphMode.FULL, GraphMode.FULL_DECODE_ONLY, GraphMode.PIECEWISE, GraphMode.NONE)
_READS_WEIGHTS = re.compile(r"(?:::|_)(?:(?:add|b|badd|add?b)?mm|matmul|linear|embedding|conv\w*)(?:_|$)")


@dataclass(frozen=True)
class Base:
    """The launch that fails."""

    graph_mode: GraphMode
    resolve: Callable[[tuple[str, ...]], Resolution]
    """Its plan, with these further `--fallback` values."""


def lower_modes(mode: GraphMode) -> tuple[GraphMode, ...]:
    place = _LADDER.index(GraphMode.FULL_DECODE_ONLY if mode is GraphMode.FULL_AND_PIECEWISE else mode)
    return _LADDER[place + 1 :]


def graph_switches(mode: GraphMode) -> list[Switch]:
    lower = lower_modes(mode)
    return [
        Switch(
            graph_name(one), Kind.GRAPH, costs.GRAPH[one], tuple(map(graph_name, lower[:at])), value=one.value
        )
        for at, one in enumerate(lower)
    ]


def graph_name(mode: GraphMode) -> str:
    return f"graph_mode={mode.value}"


def sync_name(operator: str) -> str:
    return f"{operator}={SYNC}"


def operator_of(switch: Switch) -> str | None:
    return switch.name.partition("=")[0] if switch.kind in (Kind.FALLBACK, Kind.SYNC) else None


def operators_run(reports: Iterable[Report]) -> list[str]:
    names = {name for report in reports for name in (*report.calls, *report.captured)}
    return sorted(names - {GRAPH_REPLAY})


def operator_switches(base: Base, reports: Sequence[Report], known: Collection[str]) -> Iterator[Switch]:
    """For each operator not yet `known`: the next tier down, and its own kernel under synchronisation."""
    plan = base.resolve(()).plan
    # Only an engine that finished capturing shows that an operator is in no graph.
    captured = [report for report in workers(reports) if report.stage == "ready"]
    for name in operators_run(reports):
        if name in known or sync_name(name) in known or (now := plan.tier_of(name)) is Tier.HOST:
            continue
        tiers = {tier for report in reports for tier in report.tiers.get(name, ())} - {now}
        tier = next((tier for tier in (Tier.TORCH, Tier.HOST) if tier in tiers), None)
        control = None
        if now is Tier.VENDOR and name not in plan.synchronised:
            control = _switch(base, sync_name(name), Kind.SYNC, fallback_option(name, SYNC, captured))
        if tier:
            value = fallback_option(name, tier.value, captured)
            if switch := _switch(base, name, Kind.FALLBACK, value, control.name if control else ""):
                yield switch
        if control:
            yield control


def _switch(base: Base, name: str, kind: Kind, value: str, control: str = "") -> Switch | None:
    try:
        mode = base.resolve((value,)).graph_mode
    except UsageError:
        return None
    lower = lower_modes(base.graph_mode)
    implied = lower[: lower.index(mode) + 1] if mode in lower else ()
    cost = costs.GRAPH[mode] + 1 if implied else costs.OPERATOR
    slow = f"={Tier.HOST.value}" in value and bool(_READS_WEIGHTS.search(name))
    broad = name.startswith("sampler::")
    cost = costs.BROAD if broad else costs.HEAVY if slow else cost
    return Switch(name, kind, cost, tuple(map(graph_name, implied)), control, broad, value, slow)


def fallback_values(switches: Iterable[Switch]) -> tuple[str, ...]:
    """For `--fallback`."""
    return tuple(switch.value for switch in switches if operator_of(switch))


def stall_scale(switches: Sequence[Switch], weight_bytes: int = 0) -> float:
    """How much longer than the failing launch a trial may pause without being hung."""
    slower = 0.5 * bool(switches) + 0.5 * any(f"={Tier.HOST.value}" in s.value for s in switches)
    # One call may then copy and multiply a whole layer's weights on the CPU.
    heavy = any(switch.slow for switch in switches)
    return 1 + slower + heavy * min(weight_bytes / 2**31, 30)
