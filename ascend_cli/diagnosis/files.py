"""Examining what users bring: logs, reports, pasted issues, run folders and saved results, in any mix."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from ascend_cli.diagnosis.checks import chips, launching, toolkits, versions
from ascend_cli.diagnosis.env_report import read_report
from ascend_cli.diagnosis.examination import Examination, run_checks
from ascend_cli.diagnosis.findings import Finding, Severity, by_severity
from ascend_cli.diagnosis.knowledge import Knowledge
from ascend_cli.diagnosis.logs.explain import log_findings
from ascend_cli.diagnosis.logs.matching import scanner_for
from ascend_cli.diagnosis.logs.scan import Scan, Scanner
from ascend_cli.diagnosis.logs.unexplained import without_error
from ascend_cli.diagnosis.nodes import compare_nodes
from ascend_cli.diagnosis.runs import run_findings
from ascend_cli.diagnosis.saved import Description, Node, take_saved
from ascend_cli.diagnosis.stack import Stack
from ascend_cli.errors import UsageError
from ascend_cli.textfile import STDIN, EmptyFile, clean, decode, read_blocks, source_name

MOST_FILES = 5000

_MOST_ENTRIES = 20 * MOST_FILES
_LOG_NAME = re.compile(r"\.(log|out|err)\b|^plog")
_OTHER_NAME = re.compile(r"\.(txt|md|json)(\.gz)?$")
# A saved result is looked for in this many blocks at the start of a file.
_SAVED_BLOCKS = 4


def examine_files(sources: Sequence[str], knowledge: Knowledge) -> Examination:
    scanner = scanner_for(knowledge)
    scans: list[Scan] = []
    saved: list[Node] = []
    of_folders: list[Finding] = []
    for source in dict.fromkeys(sources):
        folder = Path(source) if source != STDIN and source and Path(source).is_dir() else None
        of_folders += run_findings(folder, knowledge) if folder else []
        for path in _files_in(folder) if folder else [source]:
            try:
                nodes, scan = _read(path, scanner)
            except UsageError as error:
                if folder is None:
                    raise
                if not isinstance(error, EmptyFile):
                    of_folders.append(knowledge.skipped("file", "because", reason=error.message))
                continue
            saved += nodes
            scans.append(scan)
    if not scans and not of_folders:
        raise UsageError(
            f"The logs in {', '.join(sources)} are all empty.", "Give a log that has lines in it."
        )

    reports = (read_report(scan.name, clean(decode(scan.report))) for scan in scans if scan.report)
    stacks = _joined([stack for stack in reports if stack])
    result = Examination(hosts=[*(node.description.model_dump() for node in saved)])
    for stack in stacks:
        checked = _examine_report(stack, knowledge)
        result.hosts.append(stack.to_json())
        saved.append(Node(stack.name, Description.model_validate(stack.to_json()), tuple(checked.findings)))
        if len(saved) == len(stacks) == 1:
            result.findings, result.passed = checked.findings, checked.passed
    if len(saved) > 1 or not stacks:
        result.findings = list(compare_nodes(saved, knowledge))

    only = stacks[0] if len(stacks) == 1 else Stack("", {})
    logged = log_findings(scans, knowledge, only.family, only.version("vllm-ascend"))
    findings = by_severity(_merged(logged, [*of_folders, *result.findings], knowledge))
    if not saved and not any(finding.severity is Severity.ERROR for finding in findings):
        quiet = [without_error(scan, knowledge) for scan in scans]
        findings = by_severity([*sorted(quiet, key=_telling)[:1], *findings])
    return replace(result, findings=findings)


def _read(source: str | Path, scanner: Scanner) -> tuple[list[Node], Scan]:
    name, blocks = source_name(source), read_blocks(source)
    first = list(itertools.islice(blocks, _SAVED_BLOCKS))
    nodes: list[Node] = []
    if any(b'"schema"' in block for block in first):
        nodes, rest = take_saved(name, clean(decode(b"".join(first))))
        first = [rest.encode()] if nodes else first
    return nodes, scanner.scan(name, itertools.chain(first, blocks))


def _files_in(folder: Path) -> list[Path]:
    """Its logs, at any depth; failing those, its reports and saved results."""
    entries = list(itertools.islice(folder.rglob("*"), _MOST_ENTRIES + 1))
    logs = [path for path in entries if _LOG_NAME.search(path.name) and path.is_file()]
    found = logs or [path for path in entries if _OTHER_NAME.search(path.name) and path.is_file()]
    if len(entries) > _MOST_ENTRIES or len(found) > MOST_FILES:
        raise UsageError(
            f"{folder} holds more than {MOST_FILES} logs or {_MOST_ENTRIES} files.",
            "Give the logs of one failure, or a folder that holds only those.",
        )
    if not found:
        raise UsageError(f"{folder} holds no log.", "Give a run folder, a plog folder, or the files by name.")
    return sorted(found)


def _joined(stacks: list[Stack]) -> list[Stack]:
    """`npu-smi info` in one file and `pip list` in another describe one machine."""
    with_chips = [stack for stack in stacks if stack.inventory.chips]
    with_packages = [stack for stack in stacks if not stack.inventory.chips]
    if len(with_chips) != 1 or len(with_packages) != 1 or "torch" in with_chips[0].versions:
        return stacks
    (table,), (packages,) = with_chips, with_packages
    return [replace(packages, inventory=table.inventory, versions={**table.versions, **packages.versions})]


def _examine_report(stack: Stack, knowledge: Knowledge) -> Examination:
    checks = {
        "chip-support": partial(chips.support, stack, knowledge),
        "chip-health": partial(chips.health, stack, knowledge),
        "chip-memory": partial(chips.memory, stack, knowledge),
        "build-family": partial(versions.build, stack, knowledge),
        "release-matrix": partial(versions.matrix, stack, knowledge),
        "combinations": partial(versions.rules, stack, knowledge),
        "toolkits-sourced": partial(toolkits.sourced_in_report, stack, knowledge),
        "variables": partial(launching.variables, stack, None, knowledge),
        "known-faults": partial(versions.known_faults, stack, knowledge),
    }
    return run_checks(checks, knowledge)


def _merged(logged: list[Finding], others: list[Finding], knowledge: Knowledge) -> list[Finding]:
    """What the log shows comes first, unless a fault of the installation is known to end in it."""
    if not logged or logged[0].severity is not Severity.ERROR:
        return [*others, *logged]
    causes = [finding for finding in others if logged[0].id in knowledge.follows_from(finding.id)]
    return [*causes, *logged, *(finding for finding in others if finding not in causes)]


def _telling(finding: Finding) -> int:
    """Beside the log of a server that ran, a plog with no error in it is no reason for doubt."""
    return ("no-progress", "no-error-found", "nothing-recognised").index(finding.id)
