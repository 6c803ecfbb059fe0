"""The engine's Python packages: present, whole, and fitting each other."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from packaging.version import InvalidVersion, Version

from ascend_cli.diagnosis.checks.versions import is_matching_pair, release_of
from ascend_cli.diagnosis.drift.compare import compare
from ascend_cli.diagnosis.drift.difference import Difference
from ascend_cli.diagnosis.findings import Finding, Severity
from ascend_cli.diagnosis.knowledge import Knowledge
from ascend_cli.diagnosis.stack import Stack
from ascend_cli.launch.installation import Installation

_ENGINE = ("vllm", "vllm-ascend", "torch", "torch-npu")
_MOST_LISTED = 12


def present(stack: Stack, python: Path, sites: Sequence[Path], knowledge: Knowledge) -> Iterator[Finding]:
    if missing := [name for name in _ENGINE if name not in stack.versions]:
        yield knowledge.finding("packages-missing", str(python), python=python, names=", ".join(missing))
    release = release_of(stack)
    wants_triton = stack.family and stack.family.capabilities.triton and release and release.triton_ascend
    if wants_triton and "triton-ascend" not in stack.versions:
        yield knowledge.finding("triton-ascend-missing", str(python), wanted=wants_triton)
    for folder in (site / "triton" for site in sites):
        if folder.is_dir() and not (folder / "__init__.py").exists():
            yield knowledge.finding(knowledge.signatures["triton-half-removed"], f"{folder}: no __init__.py")


def drift(stack: Stack, installation: Installation, knowledge: Knowledge) -> Iterator[Finding]:
    folders = installation.folders
    if absent := [name for name in ("vllm", "vllm_ascend") if name not in folders]:
        yield knowledge.skipped("api-drift", "not_installed", name=absent[0])
        return
    found = compare(folders["vllm_ascend"], folders["vllm"], _version_for_guards(stack))
    certain = [difference for difference in found.differences if difference.certain]
    names = {difference.name for difference in certain}
    doubtful = [difference for difference in found.differences if difference.name not in names]
    release = release_of(stack)
    wanted = release.vllm if release and not is_matching_pair(stack) else None
    for difference in {d.name: d for d in certain if d.misfit}.values():
        assert difference.misfit is not None
        problem = knowledge.phrase(difference.misfit[0], arguments=difference.misfit[1])
        name = difference.name.rpartition(".")[2]
        evidence = _listed([difference], knowledge)
        yield knowledge.finding(
            "api-drift-signature", evidence, function=name, problem=problem, wanted=wanted
        )
    if imports := [difference for difference in certain if not difference.misfit]:
        lacking = list(dict.fromkeys(difference.name for difference in imports))
        finding = knowledge.finding(
            "api-drift-import",
            _listed(imports, knowledge),
            name=lacking[0],
            more=len(lacking) - 1 or None,
            wanted=wanted,
        )
        yield replace(finding, count=len(imports))
    if doubtful:
        # Matching releases have these too, in code that their makers did not run.
        severity = Severity.INFO if is_matching_pair(stack) else Severity.WARNING
        count = len({difference.name for difference in doubtful})
        yield knowledge.finding("api-drift-optional", _listed(doubtful, knowledge), severity, count=count)
    if found.unreadable:
        yield knowledge.skipped(
            "api-drift", "unreadable", count=len(found.unreadable), name=found.unreadable[0]
        )
    elif not found.differences:
        yield knowledge.finding(
            "api-fits", f"{folders['vllm_ascend']}\n{folders['vllm']}", count=found.modules
        )


def _version_for_guards(stack: Stack) -> Version | None:
    """The plugin believes VLLM_VERSION before it asks vLLM."""
    try:
        return Version((stack.variables or {})["VLLM_VERSION"])
    except (KeyError, InvalidVersion):
        return stack.version("vllm")


def _listed(differences: Iterable[Difference], knowledge: Knowledge) -> str:
    lines: dict[str, str] = {}
    for difference in differences:
        why = difference.misfit or ("drift_absent", "")
        problem = knowledge.phrase(why[0], arguments=why[1])
        lines.setdefault(difference.name, f"{difference.name}: {problem} ({', '.join(difference.places)})")
    listed = list(lines.values())
    return "\n".join(
        [*listed[:_MOST_LISTED], *[f"... +{len(listed) - _MOST_LISTED}"] * (len(listed) > _MOST_LISTED)]
    )
