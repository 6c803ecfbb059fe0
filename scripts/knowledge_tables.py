"""Prints a table for the manual: `knowledge_tables.py faults` or `knowledge_tables.py operators`."""

import sys
from collections.abc import Iterable, Sequence

from ascend_cli.hardware.families import Family
from ascend_cli.knowledge.faults import KnownFault, bundled_faults
from ascend_runtime.catalogue import CATALOGUE


def fault_table() -> str:
    rows = (
        (
            ", ".join(f"`{name}`" for name in fault.ids),
            fault.scope or "everywhere",
            fault.reason,
            _workaround(fault),
            f"<{fault.source}>" if fault.source.startswith("https://") else fault.source,
        )
        for fault in bundled_faults()
    )
    return _table(("Id and aliases", "Where", "Fault", "Workaround", "Source"), rows)


def operator_table() -> str:
    rows = (
        (
            f"`{operator.name}`",
            operator.summary,
            _families(operator.families),
            ", ".join(tier for tier in operator.tiers if tier != "vendor"),
            operator.place.value,
            _families(operator.uncapturable_on),
            _families(operator.writes_nz_on),
        )
        for operator in CATALOGUE.values()
    )
    header = ("Operator", "Computes", "Called on", "Fallbacks", "Place", "Not capturable on", "Writes NZ on")
    return _table(header, rows)


def _workaround(fault: KnownFault) -> str:
    if not fault.has_workaround:
        return "none"
    replaced = ", ".join(f"`{mode.value}`" for mode in fault.graph_modes)
    return f"`{fault.options}` in place of {replaced}" if replaced else f"`{fault.options}`"


def _families(keys: frozenset[str]) -> str:
    return ", ".join(family.value for family in Family if family.runtime_key in keys)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = ["| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in (header, *rows)]
    lines.insert(1, "|---" * len(header) + "|")
    return "\n".join(lines) + "\n"


TABLES = {"faults": fault_table, "operators": operator_table}

if __name__ == "__main__":
    if len(sys.argv) != 2 or sys.argv[1] not in TABLES:
        sys.exit(__doc__)
    print(TABLES[sys.argv[1]](), end="")
