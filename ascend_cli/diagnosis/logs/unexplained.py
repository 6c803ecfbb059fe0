"""Errors that no signature knows, and logs that hold no error."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ascend_cli.diagnosis.findings import Finding, Severity
from ascend_cli.diagnosis.knowledge import Knowledge
from ascend_cli.diagnosis.logs.lines import Alarm, unwrap
from ascend_cli.diagnosis.logs.matching import NEAR, STARTED, TORCH_NPU_CLASS, Claim, Match
from ascend_cli.diagnosis.logs.scan import Hit, Scan
from ascend_cli.diagnosis.logs.weighing import ONE_MESSAGE
from ascend_cli.textfile import clean, decode

# An exception that wraps a known error stands this close above it.
_WRAPPER_LINES = 3
_SERVING = re.compile(
    rb'Avg generation throughput|HTTP/1\.[01]\\?" 200|Processed prompts: 100%|Generated text'
)
_STATISTICS = re.compile(
    r".*Avg prompt throughput: ([\d.]+) tokens/s, Avg generation throughput: ([\d.]+) tokens/s, "
    r"Running: (\d+) reqs, (?:Waiting|Pending): (\d+) reqs.*"
)


@dataclass(frozen=True)
class Unexplained:
    scan: Scan
    hit: Hit
    severity: Severity
    before_known: bool = False
    """Whether it has a better claim to be the root cause than the known errors."""


def first_unexplained(scans: Sequence[Scan], root: Match | None, knowledge: Knowledge) -> Unexplained | None:
    if root is not None:
        return _before(root, scans)
    found = [(alarm, unknown) for scan in scans for alarm, unknown in _alone(scan, knowledge)]
    best = min(found, key=lambda pair: (pair[1].severity is not Severity.ERROR, -pair[0]), default=None)
    return best[1] if best else None


def _before(root: Match, scans: Sequence[Scan]) -> Unexplained | None:
    """Errors after a known one follow from it. One before it may be the cause, or may have done no harm."""
    first = min(match.line for match in (root, *root.folded) if match.scan is root.scan)
    raised = root.scan.alarms.get(Alarm.RAISED)
    earlier = [hit for hit in raised.hits if hit.line < first] if raised else []
    if root.claim is not Claim.FAULT:
        gap = _WRAPPER_LINES if root.claim is Claim.WAITING else ONE_MESSAGE
        # While one rank lies dead, the others go on logging that they wait for it.
        waited = max(hit.line for hit in root.hits) if root.claim is Claim.WAITING else first
        close = [hit for hit in (raised.hits if raised else []) if first - NEAR <= hit.line < waited - gap]
        if close:
            return Unexplained(root.scan, close[0], Severity.ERROR, before_known=True)
        for scan in scans:
            waits_too = scan.seen.keys() & set(root.signature.patterns)
            if root.claim is Claim.WAITING and Alarm.RAISED in scan.alarms and not waits_too:
                return Unexplained(scan, scan.alarms[Alarm.RAISED].hits[0], Severity.ERROR, before_known=True)
    if earlier and first - earlier[0].line > ONE_MESSAGE:
        return Unexplained(root.scan, earlier[0], Severity.WARNING)
    return None


def _alone(scan: Scan, knowledge: Knowledge) -> list[tuple[Alarm, Unexplained]]:
    starts = [hit.line for _, hit in scan.hits(STARTED)]
    fatal = [hit for _, hit in scan.hits((*knowledge.knock_on, *TORCH_NPU_CLASS))]
    found = []
    for alarm, sightings in scan.alarms.items():
        hits = sightings.hits
        # An optional part may fail while the server starts. It then comes up all the same.
        last_start = starts[0 if alarm is not Alarm.LOGGED else -1] if starts else 0
        late = [hit for hit in hits if hit.line > last_start]
        if fatal:
            late = [hit for hit in hits if abs(hit.line - fatal[0].line) <= NEAR] or late
        found.append(
            (alarm, Unexplained(scan, (late or hits)[0], Severity.ERROR if late else Severity.WARNING))
        )
    if fatal:
        found.append((Alarm.NONE, Unexplained(scan, fatal[0], Severity.ERROR)))
    return found


def without_error(scan: Scan, knowledge: Knowledge) -> Finding:
    """What the absence of errors is worth: a hang writes none."""
    last_lines = [unwrap(line) for line in clean(decode(scan.tail)).split("\n") if line.strip()]
    statistics = [
        found for line in last_lines if "Avg prompt" in line and (found := _STATISTICS.fullmatch(line))
    ]
    if (
        statistics
        and not any(map(float, statistics[-1].group(1, 2)))
        and any(map(int, statistics[-1].group(3, 4)))
    ):
        return knowledge.finding("no-progress", statistics[-1][0])
    if scan.hits(STARTED) or _SERVING.search(scan.head + scan.tail):
        return knowledge.finding("no-error-found", name=scan.name, lines=scan.lines)
    return knowledge.finding(
        "nothing-recognised", "".join(last_lines[-1:])[:300], name=scan.name, lines=scan.lines
    )
