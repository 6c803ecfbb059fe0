"""The share of the vendor and Triton kernels in traced steps that have a `torch` tier, and the rest.

    python -m bench.coverage TRACE.json...

A trace is a rank's report from a run with `--record`, which covers start-up and prefill too. A trace that has
the key `decode`, with the calls of decode steps alone, is measured by those.
"""

import json
import sys
from pathlib import Path

from ascend_runtime.catalogue import CATALOGUE
from ascend_runtime.catalogue.kernels import COVERED_BY
from ascend_runtime.operator_kinds import is_collective, is_plumbing

NAMESPACES = ("npu::", "atb::", "_C_ascend::", "fla_npu::", "triton::")


def kernels(calls: dict[str, int]) -> set[str]:
    """Collectives, format casts and queries for workspace compute nothing that a fallback could."""
    return {
        name
        for name in calls
        if name.startswith(NAMESPACES) and not (is_collective(name) or is_plumbing(name))
    }


def row(title: str, steps: str, names: set[str]) -> str:
    indirect = names.intersection(COVERED_BY).difference(CATALOGUE)
    rest = sorted(names.difference(CATALOGUE, indirect))
    share = f"{1 - len(rest) / len(names):.0%}" if names else ""
    cells = title, steps, len(names), len(names.intersection(CATALOGUE)), len(indirect), share, " ".join(rest)
    return f"| {' | '.join(map(str, cells))} |"


def main(paths: list[Path]) -> None:
    if not paths:
        sys.exit(__doc__)
    print("| Trace | Steps | Kernels | With their own fallback | With a sampler's | Share | The rest |")
    print("|---|---|--:|--:|--:|--:|---|")
    together: dict[str, set[str]] = {}
    for path in paths:
        trace = json.loads(path.read_text())
        steps = "decode" if trace.get("decode") else "all"
        names = kernels(trace.get("decode") or trace["calls"])
        together.setdefault(steps, set()).update(names)
        print(row(path.stem, steps, names))
    for steps, names in together.items():
        print(row("Together", steps, names))


if __name__ == "__main__":
    main([Path(argument) for argument in sys.argv[1:]])
