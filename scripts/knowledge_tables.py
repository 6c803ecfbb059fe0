"""Rewrites the manual's tables of known faults and of operators, each between its two markers."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from ascend_cli.hardware.families import Family
from ascend_cli.knowledge.faults import KnownFault, bundled_faults
from ascend_runtime.catalogue import ALL_FAMILIES, CATALOGUE

DOCS = Path(__file__).parents[1] / "docs"
PAGES = {"faults": DOCS / "tiers.md", "operators": DOCS / "operators.md"}


def fault_table() -> str:
    rows = (
        (
            ", ".join(f"`{name}`" for name in fault.ids),
            fault.scope.replace(" | ", " or ") or "everywhere",
            f"{fault.reason} ({_source(fault)})",
            _workaround(fault),
        )
        for fault in bundled_faults()
    )
    return _table(("Id and aliases", "Where", "Fault", "Workaround"), rows)


def operator_table() -> str:
    rows = (
        (
            f"`{operator.name}`",
            operator.summary,
            _families(operator.families),
            _families(operator.uncapturable_on),
        )
        for operator in CATALOGUE.values()
    )
    return _table(("Operator", "Computes", "Called on", "Not capturable on"), rows)


TABLES = {"faults": fault_table, "operators": operator_table}


def current_page(name: str) -> str:
    """The text of the page that holds this table, with the table as the code has it now."""
    start, end = f"<!-- generated: {name} -->\n", "<!-- end -->\n"
    text, count = re.subn(
        f"{start}.*?{end}",
        lambda _: f"{start}\n{TABLES[name]()}\n{end}",
        PAGES[name].read_text(encoding="utf-8"),
        flags=re.DOTALL,
    )
    if count != 1:
        raise ValueError(f"{PAGES[name]} must hold {start.strip()} and {end.strip()} once.")
    return text


def _source(fault: KnownFault) -> str:
    if fault.source.startswith("https://"):
        return f"[source]({fault.source})"
    # The reader of the table is on that page already.
    return f"seen with {fault.source.removesuffix('; see docs/tiers.md')}"


def _workaround(fault: KnownFault) -> str:
    if not fault.has_workaround:
        return "none"
    replaced = ", ".join(f"`{mode.value}`" for mode in fault.graph_modes)
    usual = f"`{fault.options}` in place of {replaced}" if replaced else f"`{fault.options}`"
    return usual + "".join(
        f"; in {releases}, `{replace(fault, fallbacks=own).options}`"
        for releases, own in fault.release_fallbacks.items()
    )


def _families(keys: frozenset[str]) -> str:
    if keys == ALL_FAMILIES:
        return "all"
    return "/".join(family.value for family in Family if family.runtime_key in keys)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = ["| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in (header, *rows)]
    lines.insert(1, "|---" * len(header) + "|")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    for table, page in PAGES.items():
        page.write_text(current_page(table), encoding="utf-8")
