"""What the folder of one of our runs says. A hang leaves nothing in the log, but the watchdog saw it."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ascend_cli.diagnosis.checks.versions import fault_finding
from ascend_cli.diagnosis.findings import Finding, Severity
from ascend_cli.diagnosis.knowledge import Knowledge
from ascend_cli.errors import UsageError
from ascend_cli.folders import LAUNCH, RESULT
from ascend_cli.hardware.families import family_of
from ascend_cli.textfile import read_text
from ascend_cli.tiers.known_faults import faults_for

_FAILED_VERDICTS = ("hang", "crash", "errors", "garbled")


def run_findings(folder: Path, knowledge: Knowledge) -> Iterator[Finding]:
    """The verdict, and before it any fault known of the likeliest suspect on that chip and release."""
    result, launch = _stored(folder / RESULT), _stored(folder / LAUNCH)
    if (verdict := result.get("verdict")) not in _FAILED_VERDICTS:
        return
    suspects = [str(name) for name in result.get("suspects") or ()]
    soc, release = str(launch.get("soc")), str(launch.get("engine"))
    for fault in faults_for(family_of(soc), release):
        # One that was worked around is not what failed.
        if suspects and suspects[0] in fault.fallbacks and suspects[0] not in (launch.get("fallbacks") or ()):
            evidence = f"{folder}: {verdict} in {suspects[0]}, on {soc} with vllm-ascend {release}"
            yield fault_finding(fault, evidence, Severity.ERROR, knowledge)
    evidence = f"{folder / RESULT}: {verdict}"
    yield knowledge.finding("run-failed", evidence, verdict=verdict, suspects=", ".join(suspects))


def _stored(path: Path) -> dict[str, Any]:
    try:
        stored = json.loads(read_text(path))
    except (UsageError, ValueError):
        return {}
    return stored if isinstance(stored, dict) else {}
