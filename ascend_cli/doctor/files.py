"""Examining what users bring: logs, reports, pasted issues, run folders and saved results, in any mix."""

import itertools
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ascend_cli.base.errors import UsageError
from ascend_cli.base.findings import Finding, Severity, by_severity
from ascend_cli.base.folders import LAUNCH, RESULT
from ascend_cli.base.text import (
    STDIN,
    EmptyFile,
    clean,
    decode,
    read_blocks,
    read_verbatim,
    repair_json,
    source_name,
)
from ascend_cli.doctor import install_checks
from ascend_cli.doctor.environment import Environment, read_report
from ascend_cli.doctor.host_checks import chip_health, chip_memory, chip_support, sourced_in_report
from ascend_cli.doctor.install_checks import known_faults
from ascend_cli.doctor.nodes import Description, SavedNode, compare_nodes, take_saved
from ascend_cli.doctor.report import DoctorReport, run_checks
from ascend_cli.hardware.families import family_of
from ascend_cli.knowledge.faults import faults_for
from ascend_cli.knowledge.load import Knowledge
from ascend_cli.logs.explain import log_findings, without_error
from ascend_cli.logs.matching import scanner_for
from ascend_cli.logs.scan import Scan, Scanner

_FAILED_VERDICTS = ("hang", "crash", "errors", "garbled")
MOST_FILES = 5000
_MOST_ENTRIES = 20 * MOST_FILES
_LOG_NAME = re.compile(r"\.(log|out|err)\b|^plog")
_OTHER_NAME = re.compile(r"\.(txt|md|json)(\.gz)?$")
# A saved result is looked for in this many blocks at the start of a file.
_SAVED_BLOCKS = 4


def run_findings(folder: Path, knowledge: Knowledge) -> Iterator[Finding]:
    """The verdict, and before it any fault known of the likeliest suspect on that chip and release."""
    result, launch = _stored(folder / RESULT), _stored(folder / LAUNCH)
    if (verdict := result.get("verdict")) not in _FAILED_VERDICTS:
        return
    suspects = [str(name) for name in result.get("suspects") or ()]
    soc, release = str(launch.get("soc")), str(launch.get("engine"))
    for fault in faults_for(family_of(soc), release, among=knowledge.faults):
        # A fault that was worked around is not what failed.
        if suspects and suspects[0] in fault.fallbacks and suspects[0] not in (launch.get("fallbacks") or ()):
            evidence = f"{folder}: {verdict} in {suspects[0]}, on {soc} with vllm-ascend {release}"
            yield knowledge.fault_finding(fault, evidence, Severity.ERROR)
    evidence = f"{folder / RESULT}: {verdict}"
    yield knowledge.finding("run-failed", evidence, verdict=verdict, suspects=", ".join(suspects))


def _stored(path: Path) -> dict[str, Any]:
    try:
        stored = json.loads(repair_json(read_verbatim(path)))
    except (UsageError, ValueError):
        return {}
    return stored if isinstance(stored, dict) else {}


def examine_files(sources: Sequence[str], knowledge: Knowledge) -> DoctorReport:
    scanner = scanner_for(knowledge)
    scans: list[Scan] = []
    saved: list[SavedNode] = []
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
    environments = _joined([environment for environment in reports if environment])
    result = DoctorReport(hosts=[*(node.description.model_dump() for node in saved)])
    for environment in environments:
        checked = _examine_report(environment, knowledge)
        result.hosts.append(environment.to_json())
        saved.append(
            SavedNode(
                environment.name, Description.model_validate(environment.to_json()), tuple(checked.findings)
            )
        )
        if len(saved) == len(environments) == 1:
            result.findings, result.passed = checked.findings, checked.passed
    if len(saved) > 1 or not environments:
        result.findings = list(compare_nodes(saved, knowledge))

    only = environments[0] if len(environments) == 1 else Environment("", {})
    logged = log_findings(scans, knowledge, only.family, only.version("vllm-ascend"))
    findings = by_severity(_merged(logged, [*of_folders, *result.findings], knowledge))
    if not saved and not any(finding.severity is Severity.ERROR for finding in findings):
        quiet = [without_error(scan, knowledge) for scan in scans]
        findings = by_severity([*sorted(quiet, key=_telling)[:1], *findings])
    return replace(result, findings=findings)


def _read(source: str | Path, scanner: Scanner) -> tuple[list[SavedNode], Scan]:
    name, blocks = source_name(source), read_blocks(source)
    first = list(itertools.islice(blocks, _SAVED_BLOCKS))
    nodes: list[SavedNode] = []
    if any(b'"schema"' in block for block in first):
        nodes, rest = take_saved(name, clean(decode(b"".join(first))))
        first = [rest.encode()] if nodes else first
    return nodes, scanner.scan(name, itertools.chain(first, blocks))


def _files_in(folder: Path) -> list[Path]:
    """The logs in a folder, at any depth. If it has none, its reports and saved results."""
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


def _joined(environments: list[Environment]) -> list[Environment]:
    """`npu-smi info` in one file and `pip list` in another describe one machine."""
    with_chips = [environment for environment in environments if environment.inventory.chips]
    with_packages = [environment for environment in environments if not environment.inventory.chips]
    if len(with_chips) != 1 or len(with_packages) != 1 or "torch" in with_chips[0].versions:
        return environments
    (table,), (packages,) = with_chips, with_packages
    return [replace(packages, inventory=table.inventory, versions={**table.versions, **packages.versions})]


def _examine_report(environment: Environment, knowledge: Knowledge) -> DoctorReport:
    checks = {
        "chip-support": partial(chip_support, environment, knowledge),
        "chip-health": partial(chip_health, environment, knowledge),
        "chip-memory": partial(chip_memory, environment, knowledge),
        "build-family": partial(install_checks.build, environment, knowledge),
        "release-matrix": partial(install_checks.matrix, environment, knowledge),
        "combinations": partial(install_checks.rules, environment, knowledge),
        "toolkits-sourced": partial(sourced_in_report, environment, knowledge),
        "variables": partial(install_checks.variables, environment, None, knowledge),
        "known-faults": partial(known_faults, environment, knowledge),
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
