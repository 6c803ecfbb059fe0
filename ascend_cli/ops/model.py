"""`ascend ops MODEL`: the kernels that one model runs, and what could be done about each in an outage."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from rich.console import Group
from rich.text import Text

from ascend_cli.base.errors import UsageError
from ascend_cli.base.findings import refuse_errors
from ascend_cli.hardware.host import Host
from ascend_cli.launch.launch import Launch
from ascend_cli.launch.options import LaunchOptions
from ascend_cli.launch.planner import draft_launch, traits_of
from ascend_cli.launch.tier_limits import why_unattached, why_unusable
from ascend_cli.launch.traits import LaunchTraits
from ascend_cli.ops import derivation
from ascend_cli.ops.listing import OperatorRow, list_operators, new_table
from ascend_runtime.plan import Tier

if TYPE_CHECKING:
    from ascend_cli.ops.trace import TracedCalls

_ATEN = "aten::*"
_NOISE = "aten::exponential_"


def split_arguments(words: Sequence[str], options: LaunchOptions) -> tuple[LaunchOptions, list[str]]:
    """Takes MODEL and vLLM's flags into the options, and returns the operators that stand between them."""
    first_flag = next((place for place, word in enumerate(words) if word.startswith("-")), len(words))
    names, flags = list(words[:first_flag]), tuple(words[first_flag:])
    model = names.pop(0) if names and _is_model(names[0]) else None
    if flags and not (model or options.recipe):
        raise UsageError(
            f"{flags[0]} is a flag of `vllm serve`, which needs a MODEL.",
            "Give the model's folder or hub id first.",
        )
    return replace(options, model=model, engine_args=flags), names


def _is_model(word: str) -> bool:
    """No operator's name has a slash. A bare word is a model only if it is a folder with a config."""
    return "/" in word or word == "." or os.path.isfile(f"{word}/config.json")  # noqa: PTH113


@dataclass(frozen=True)
class ModelOperators:
    launch: Launch
    # In these rows, `tiers` holds only those that can serve this model.
    rows: Sequence[OperatorRow]
    # Why an operator cannot use a fallback that it has for other models.
    limits: Mapping[str, str]
    caveats: tuple[str, ...]
    # This is None for a derived list.
    calls: Mapping[str, int] | None = None

    @property
    def source(self) -> str:
        return "derived" if self.calls is None else "traced"

    @property
    def kernels(self) -> list[OperatorRow]:
        return [row for row in self.rows if not row.name.startswith("aten::")]

    def only(self, rows: Sequence[OperatorRow]) -> "ModelOperators":
        return replace(self, rows=rows)


def derived(options: LaunchOptions, dry_run: bool) -> ModelOperators:
    """Starts nothing. A launch that would be refused, as for its memory, still has its operators."""
    launch = draft_launch(options, Host.current(), dry_run=dry_run)
    if not launch.model.facts.layers:
        refuse_errors(launch.model.problems)
        said = " ".join(problem.title.partition(", so")[0] for problem in launch.model.problems).rstrip(".")
        raise UsageError(
            f"{said or f'The config of {launch.model.name} gives no number of layers'}.",
            "The list is derived from config.json: give MODEL as a folder that holds it, or add --trace.",
        )
    traits = _traits(launch)
    parts = derivation.derive(launch, traits)
    rows, limits = _rows(launch, traits, dict.fromkeys(parts))
    rows = [replace(row, summary=row.summary or parts.get(row.name, "")) for row in rows]
    refusals = (problem.title for problem in launch.problems if problem.is_error)
    refused = (f"This launch would be refused: {title}" for title in refusals)
    return ModelOperators(launch, rows, limits, (*derivation.caveats(launch, traits), *refused))


def traced(launch: Launch, trace: "TracedCalls") -> ModelOperators:
    ran = [name for name in sorted(trace.calls) if name == _NOISE or not name.startswith("aten::")]
    rows, limits = _rows(launch, _traits(launch), {name: trace.tiers.get(name, ()) for name in ran})
    calls = {name: trace.calls[name] for name in ran}
    calls[_ATEN] = sum(trace.calls.values()) - sum(calls.values())
    return ModelOperators(launch, rows, limits, trace.notes, calls)


def _traits(launch: Launch) -> LaunchTraits:
    return traits_of(launch.target, launch.model.facts, launch.flags, launch.environment)


def _rows(
    launch: Launch, traits: LaunchTraits, found: Mapping[str, tuple[Tier, ...] | None]
) -> tuple[list[OperatorRow], dict[str, str]]:
    """`found` has each operator with the fallbacks that the ranks found for it, if they were asked."""
    known = {row.name: row for row in list_operators(launch.soc.family, launch.resolution, list(found))}
    rows, limits = [], {}
    for name in (*found, _ATEN):
        usable = []
        for tier in (tier for tier in known[name].tiers if tier is not Tier.VENDOR):
            reported = found.get(name)
            # A rank that runs a twin or a sampler of ours does not look at the kernel that it replaces.
            if reported is not None and known[name].tier is Tier.VENDOR and tier not in reported:
                continue
            # The ranks have tried the fit themselves.
            misfit = why_unattached(name, tier, traits) if reported is None else None
            if name != _ATEN and (reason := misfit or why_unusable(name, tier, traits)):
                limits[name] = reason
            else:
                usable.append(tier)
        rows.append(replace(known[name], tiers=(Tier.VENDOR, *usable)))
    return rows, {row.name: limits[row.name] for row in rows if row.name in limits and len(row.tiers) == 1}


def as_json(found: ModelOperators, listed: dict[str, Any]) -> dict[str, Any]:
    """Adds to the JSON of the plain list."""
    operators = [
        {
            **row,
            "only_recorded": len(row["tiers"]) == 1,
            "limit": found.limits.get(row["name"]),
            "calls": found.calls.get(row["name"]) if found.calls else None,
        }
        for row in listed["operators"]
    ]
    about = {"model": found.launch.model.name, "source": found.source, "caveats": list(found.caveats)}
    return {**listed, **about, "graph_mode": found.launch.graph_mode.name, "operators": operators}


def as_text(found: ModelOperators) -> Group:
    launch = found.launch
    title = f"{launch.model.name} on {launch.target.chip_name}, vllm-ascend {launch.release}"
    table = new_table("Operator", "Tier", "Fallbacks", *(["Calls"] if found.calls else []))
    for row in found.rows:
        fallbacks = " ".join(tier.value for tier in row.tiers[1:])
        table.add_row(
            Text(row.name),
            Text(row.tier.value, "" if row.tier is Tier.VENDOR else "bold yellow"),
            Text(fallbacks or "none", "" if fallbacks else "bold red"),
            *([Text(str(found.calls[row.name]), "dim")] if found.calls else []),
        )
    return Group(Text(title, "bold"), table, *map(Text, _closing_lines(found)))


def _closing_lines(found: ModelOperators) -> list[str]:
    bare = [row.name for row in found.kernels if len(row.tiers) == 1]
    lines = [f"{len(found.kernels) - len(bare)} of {len(found.kernels)} kernels have a fallback."]
    if bare:
        lines.append("Those with none can only be recorded or, except for collectives, synchronised.")
    lines += [f"{name}: {reason}." for name, reason in found.limits.items()]
    how = (
        "Traced from a few greedy and sampled requests in graph mode {}. Other requests may run more."
        if found.calls
        else "Derived from config.json for graph mode {}. Nothing was started. --trace shows what runs."
    )
    return [*lines, how.format(found.launch.graph_mode.name), *found.caveats]
