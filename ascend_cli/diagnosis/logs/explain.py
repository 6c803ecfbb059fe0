"""From scanned logs to findings."""

import shlex
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from packaging.version import Version

from ascend_cli.diagnosis import knowledge as knowledge_files
from ascend_cli.diagnosis.findings import Finding, Severity, by_severity
from ascend_cli.diagnosis.knowledge import Knowledge
from ascend_cli.diagnosis.language import Language, choose_language
from ascend_cli.diagnosis.logs import matching
from ascend_cli.diagnosis.logs.codes import torch_npu_class
from ascend_cli.diagnosis.logs.lines import message
from ascend_cli.diagnosis.logs.matching import Claim, Match
from ascend_cli.diagnosis.logs.scan import Hit, Scan, values_in
from ascend_cli.diagnosis.logs.unexplained import Unexplained, first_unexplained
from ascend_cli.diagnosis.logs.weighing import weigh
from ascend_cli.diagnosis.patterns import parse_pattern
from ascend_cli.errors import UsageError
from ascend_cli.hardware.families import Family
from ascend_cli.secrets import redact
from ascend_cli.textfile import read_blocks

_MOST_EVIDENCE = 8
_LONGEST_QUOTE = 420


def explain(log_path: str | Path, language: Language | None = None) -> list[Finding]:
    """What an engine's log says went wrong, root cause first; harmless lines come last, as `info`.

    For a caller that is already reporting a failure, so it raises nothing: an unreadable log has no findings.
    """
    language = language or choose_language()
    problems = []
    try:
        knowledge = knowledge_files.load(language)
    except UsageError as error:
        knowledge = knowledge_files.bundled(language)
        problems.append(knowledge.skipped("own-knowledge", "because", reason=error.message))
    try:
        scan = matching.scanner_for(knowledge).scan(str(log_path), read_blocks(log_path))
    except UsageError:
        return []
    return [*log_findings([scan], knowledge), *problems]


def explain_output(text: str, knowledge: Knowledge) -> list[Finding]:
    """The errors with a known cause in what a probe printed."""
    scan = matching.scanner_for(knowledge).scan("output", [text.encode() + b"\n"])
    found = log_findings([scan], knowledge)
    return [f for f in found if f.severity is Severity.ERROR and f.id != "unknown-failure"]


def log_findings(
    scans: Sequence[Scan], knowledge: Knowledge, family: Family | None = None, release: Version | None = None
) -> list[Finding]:
    """Several logs are read as parts of one failure."""
    standing = weigh(
        [match for scan in scans for match in matching.matches(scan, knowledge, family, release)]
    )
    root = standing[0] if standing and standing[0].claim is not Claim.NONE else None
    named = len(scans) > 1
    findings = [_known(match, knowledge, named) for match in standing]
    if unknown := first_unexplained(scans, root, knowledge):
        first = root is None or unknown.before_known
        findings.insert(0 if first else len(findings), _unknown(unknown, knowledge, named))
    findings = by_severity(findings)
    if findings and findings[0].severity is Severity.ERROR:
        echoes = [*findings[0].knock_on, *_echoes(scans, knowledge, findings[0].evidence)]
        findings[0] = replace(findings[0], knock_on=tuple(dict.fromkeys(echoes))[:_MOST_EVIDENCE])
    return findings


def _known(match: Match, knowledge: Knowledge, named: bool) -> Finding:
    followers = [other for other in match.folded if other.claim is not Claim.NONE]
    operator = matching.nearest(match.scan, matching.OPERATOR, match.line)
    quoted = [(match.scan, hit) for hit in match.hits[: _MOST_EVIDENCE // 2]]
    quoted += [(match.scan, operator[1])] if operator else []
    quoted += [(other.scan, other.hits[0]) for other in followers]
    needles = [parse_pattern(p).needle for other in (match, *followers) for p in other.signature.patterns]
    evidence = _evidence(quoted, named, needles)
    finding = knowledge.finding(match.signature, evidence, severity=match.severity, **match.values)
    if match.signature.asynchronous:
        models = [values_in(*pair).get("model") for pair in match.scan.hits(matching.MODEL)]
        name = values_in(*operator).get("operator") if operator else None
        bisect = knowledge.phrase("bisect", model=shlex.quote(next(filter(None, models), "MODEL")))
        cause = f"{finding.cause} {knowledge.phrase('asynchronous', operator=name)}"
        finding = replace(finding, cause=cause, fix=f"{finding.fix} {bisect}".strip())
    later = (other for other in followers if other.claim < Claim.VAGUE and other.hits[0] not in match.hits)
    titles = (knowledge.finding(other.signature, "", None, **other.values).title for other in later)
    return replace(finding, count=match.count, knock_on=tuple(dict.fromkeys(titles)))


def _unknown(unknown: Unexplained, knowledge: Knowledge, named: bool) -> Finding:
    tagged = matching.nearest(unknown.scan, matching.TORCH_NPU_CLASS, unknown.hit.line)
    kind = torch_npu_class(tagged[1].text, knowledge.language) if tagged else None
    hits = [unknown.hit, tagged[1]] if tagged and kind else [unknown.hit]
    return knowledge.finding(
        "unknown-failure" if unknown.severity is Severity.ERROR else "unknown-error-survived",
        _evidence([(unknown.scan, hit) for hit in hits], named, ()),
        error=_shortened(message(unknown.hit.text), (), 160),
        kind=kind,
    )


def _echoes(scans: Sequence[Scan], knowledge: Knowledge, evidence: str) -> list[str]:
    seen = [pattern for pattern in knowledge.knock_on if any(pattern in scan.seen for scan in scans)]
    return [pattern for pattern in seen if "{" not in pattern and pattern not in evidence]


def _evidence(quoted: Iterable[tuple[Scan, Hit]], named: bool, needles: Sequence[str]) -> str:
    lines = (
        f"{f'{scan.name}:' if named else 'line '}{hit.line}: {_shortened(hit.text, needles, _LONGEST_QUOTE)}"
        for scan, hit in quoted
    )
    return "\n".join(list(dict.fromkeys(lines))[:_MOST_EVIDENCE])


def _shortened(text: str, needles: Sequence[str], longest: int) -> str:
    """Cut so that the words that matched stay. Secrets go first: half of one would not be recognised."""
    text = redact(text)
    if len(text) <= longest:
        return text
    at = next((text.find(needle) for needle in needles if needle in text), 0)
    if at < longest * 2 // 3:
        return f"{text[:longest]} ..."
    start, stop = at - longest // 4, at + longest // 2
    return f"{text[: longest // 4]} ... {text[start:stop]}{' ...' if stop < len(text) else ''}"
