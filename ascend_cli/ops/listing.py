"""What `ascend ops` shows: each operator with its tier and the reason, and how its check went."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from rich.console import Group
from rich.table import Table
from rich.text import Text

from ascend_cli.base.errors import Exit
from ascend_cli.hardware.families import Family
from ascend_cli.launch import operator_names
from ascend_cli.launch.operators import Resolution
from ascend_cli.launch.target import Target
from ascend_runtime.catalogue import CATALOGUE
from ascend_runtime.check.steps import Result, Step
from ascend_runtime.plan import Tier, is_pattern

_NO_FAULT = "no known fault"
_NOISE = "aten::exponential_"
_SUMMARIES = {_NOISE: "the sampler's noise", "aten::*": "any other aten operator that computes"}


class NotReached(Step):
    """A step that was skipped because the device stayed unusable after an earlier one."""


@dataclass(frozen=True)
class OperatorRow:
    name: str
    tier: Tier
    tiers: tuple[Tier, ...]
    reason: str
    summary: str = ""
    # The operator's fallbacks write into NZ storage, which is unverified on hardware.
    unverified: bool = False
    checks: tuple[Step, ...] = ()

    @property
    def checkable(self) -> bool:
        """Only a running engine can call Triton kernels and samplers, and a glob is no one operator."""
        return self.name == _NOISE or (
            self.name in CATALOGUE and not self.name.startswith(("triton", "sampler"))
        )

    @property
    def result(self) -> Result:
        return min(
            (step.result for step in self.checks if step.result),
            key=list(Result).index,
            default=Result.SKIPPED,
        )

    @property
    def detail(self) -> str:
        if not self.checks:
            return "" if is_pattern(self.name) else "only a running engine can call it"
        details = [step for step in self.checks if step.detail]
        if self.result is Result.SKIPPED:
            return details[0].detail
        return "; ".join(f"{step.tier.value}: {step.detail}" for step in details)


def list_operators(family: Family, resolution: Resolution, also: Sequence[str] = ()) -> list[OperatorRow]:
    others = ["aten::*", *(["triton::*"] if family.capabilities.triton else [])]
    names = dict.fromkeys([_NOISE, *operator_names.catalogued(family), *resolution.reasons, *also, *others])
    plan, rows = resolution.plan, []
    for name in names:
        entry, tier = CATALOGUE.get(name), plan.tier_of(name)
        globs = [glob for glob in resolution.reasons if operator_names.matching(glob, [name])]
        reason = resolution.reasons.get(name) or (resolution.reasons[globs[-1]] if globs else _NO_FAULT)
        summary = entry.summary if entry else _SUMMARIES.get(name, "")
        tiers = operator_names.tiers_of(name, family)
        rows.append(
            OperatorRow(
                name, tier, tiers, reason, summary, bool(entry and family.runtime_key in entry.writes_nz_on)
            )
        )
    return rows


def steps_for(rows: Sequence[OperatorRow]) -> list[Step]:
    """Lists the steps of a check.

    vllm-ascend's own operators come last, because loading them takes long, and is repeated after each hang.
    """
    ordered = sorted((row for row in rows if row.checkable), key=lambda row: row.name.startswith("_C_ascend"))
    return [Step(row.name, tier) for row in ordered for tier in row.tiers]


def with_checks(rows: Sequence[OperatorRow], steps: Sequence[Step]) -> list[OperatorRow]:
    return [replace(row, checks=tuple(step for step in steps if step.operator == row.name)) for row in rows]


def status(rows: Sequence[OperatorRow]) -> Exit:
    if any(row.result.failed for row in rows):
        return Exit.PROBLEM
    cut_short = any(isinstance(step, NotReached) for row in rows for step in row.checks)
    return Exit.OK if any(row.result is Result.PASS for row in rows) and not cut_short else Exit.UNKNOWN


def as_json(target: Target, rows: Sequence[OperatorRow], checked: bool) -> dict[str, Any]:
    return {
        "soc": target.soc.name,
        "virtual": target.virtual,
        "engine": target.release.version,
        "operators": [_row_json(row, checked) for row in rows],
        **({"advice": _advice(rows)} if checked else {}),
    }


def as_text(target: Target, rows: Sequence[OperatorRow], checked: bool) -> Group:
    title = Text(f"{'Virtual ' if target.virtual else ''}{target.soc}, vllm-ascend {target.release}", "bold")
    if not checked:
        reasons = dict.fromkeys(row.reason for row in rows if row.reason != _NO_FAULT)
        notes = {reason: number for number, reason in enumerate(reasons, 1)}
        return Group(
            title, _tiers_table(rows, notes), *(Text(f"[{n}] {reason}") for reason, n in notes.items())
        )
    ran = [row for row in rows if row.checks]
    counts = Counter(row.result.value for row in ran)
    lines = [f"{row.name}: {row.detail}" for row in ran if row.detail]
    lines.append(
        f"{len(ran)} operators: {', '.join(f'{count} {result}' for result, count in counts.items())}."
    )
    if replayed := sum(step.in_graph for row in ran for step in row.checks):
        lines.append(f"{replayed} of their tiers were also captured in a graph and replayed.")
    if unchecked := sum(not row.checks and not is_pattern(row.name) for row in rows):
        lines.append(f"Not checked: {unchecked} that only a running engine can call.")
    if advice := _advice(rows):
        lines.append(f"To avoid what failed, launch with: {' '.join(advice)}")
    return Group(title, _results_table(ran), *(Text(line) for line in lines))


def _row_json(row: OperatorRow, checked: bool) -> dict[str, Any]:
    shown = {key: value for key, value in vars(row).items() if key != "checks"}
    if checked:
        checks = [
            {key: value for key, value in vars(step).items() if key != "operator"} for step in row.checks
        ]
        shown.update(result=row.result, detail=row.detail, checks=checks)
    return shown


def new_table(*headings: str) -> Table:
    table = Table(box=None, pad_edge=False, header_style="bold")
    for heading in headings:
        table.add_column(heading, overflow="fold")
    return table


def _tiers_table(rows: Sequence[OperatorRow], notes: Mapping[str, int]) -> Table:
    table = new_table("Operator", "Tier", "Also", "Why")
    for row in rows:
        why = [f"[{notes[row.reason]}]"] if row.reason in notes else []
        table.add_row(
            Text(row.name),
            Text(row.tier.value, "" if row.tier is Tier.VENDOR else "bold yellow"),
            Text(
                " ".join(tier.value for tier in row.tiers if tier is not row.tier)
                + ("*" if row.unverified else ""),
                "dim",
            ),
            Text("".join(why)),
        )
    if any(row.unverified for row in rows):
        table.caption = Text("* Its fallbacks write into NZ storage: unverified on hardware.")
        table.caption_justify = "left"
    return table


def _results_table(rows: Sequence[OperatorRow]) -> Table:
    table = new_table("Operator", *(tier.value for tier in Tier))
    for row in rows:
        results = {step.tier: step.result for step in row.checks}
        table.add_row(Text(row.name), *(_result(results.get(tier)) for tier in Tier))
    return table


def _result(result: Result | None) -> Text:
    if result is None or result is Result.SKIPPED:
        return Text(result.value if result else "-", "dim")
    return Text(result.value, "bold red" if result.failed else "green")


def _advice(rows: Sequence[OperatorRow]) -> list[str]:
    """The options that avoid each kernel that failed, where one of its fallbacks passed."""
    options = []
    for row in rows:
        results = {step.tier: step.result for step in row.checks}
        good = [tier for tier, result in results.items() if result is Result.PASS]
        if (result := results.get(row.tier)) and result.failed and good:
            options.append(f"--fallback {row.name}={good[0].value}")
    return options
