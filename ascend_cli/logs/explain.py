"""From scanned logs to findings: the root cause first, then errors that no signature knows.

The earliest fault comes first, and a specific message replaces the general code that came with it. Timeouts
in waiting follow, unless an unknown exception came shortly before. General codes come last. `inference` then
reads the root cause's traceback.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from packaging.version import Version

from ascend_cli.base import shell
from ascend_cli.base.errors import UsageError
from ascend_cli.base.findings import Certainty, Finding, Severity, by_severity
from ascend_cli.base.secrets import redact
from ascend_cli.base.text import clean, decode, read_blocks
from ascend_cli.hardware.families import Family
from ascend_cli.knowledge import load as knowledge_files
from ascend_cli.knowledge.load import Knowledge, Language, choose_language
from ascend_cli.knowledge.patterns import parse_pattern
from ascend_cli.knowledge.schema import Role
from ascend_cli.logs import matching
from ascend_cli.logs.advice import before_grade
from ascend_cli.logs.incidents import Incident, Surroundings, incident_at, traceback_at
from ascend_cli.logs.inference import UNKNOWN, inferred, kind_of, located
from ascend_cli.logs.lines import TROUBLE, Alarm, is_mild, is_request, message, unwrap, written_at
from ascend_cli.logs.matching import NEAR, STARTED, TORCH_NPU_CLASS, Claim, Match, torch_npu_class
from ascend_cli.logs.pastes import COMMAND, is_paste, last_rows, rows_of_a_kind, telling_rows
from ascend_cli.logs.raise_sites import raise_site
from ascend_cli.logs.scan import Hit, Scan, values_in
from ascend_cli.logs.suspects import pointed_to
from ascend_cli.logs.tracebacks import Traceback

# An exception that wraps a known error stands this close above it.
_WRAPPER_LINES = 3
_SERVING = re.compile(
    rb'Avg generation throughput|HTTP/1\.[01]\\?" 200|Processed prompts: 100%|Generated text'
)
_STATISTICS = re.compile(
    r".*Avg prompt throughput: ([\d.]+) tokens/s, Avg generation throughput: ([\d.]+) tokens/s, "
    r"Running: (\d+) reqs, (?:Waiting|Pending): (\d+) reqs.*"
)
_COMPLAINT = re.compile(
    r"^(?:assert |Error |Failed to )|\b[Ee]rror[=:] ?[A-Za-z]"
    r"""|[a-z\])] failed\b|\w(?:Error|Exception)(?::|\(f?["'])"""
)
_LAST_WORDS = 4
# A warning about the installation does explain these.
_NAME_IS_MISSING = re.compile(r"(?:Import|ModuleNotFound|Name|Attribute)Error(?!: 'NoneType)")
_REQUEST_HANDLER = re.compile(r"^(?:starlette|fastapi)/|^vllm/entrypoints/.*serving")
_REFUSES = re.compile(r"(?:Value|Validation|Template|NotFound)Error$")
# One CANN error, with its explanation and its trace, takes up to about this many lines.
ONE_MESSAGE = 30
_MOST_EVIDENCE = 8
_LONGEST_QUOTE = 420


@dataclass(frozen=True)
class Unexplained:
    scan: Scan
    hit: Hit
    severity: Severity
    before_known: bool = False
    """Whether it has a better claim to be the root cause than the known errors."""


def first_unexplained(
    scans: Sequence[Scan], root: Match | None, is_warned: bool, knowledge: Knowledge
) -> Unexplained | None:
    """`is_warned` tells that a signature gave a warning, which says more than a guess at a fragment."""
    if root is not None:
        return _after(root) or _before(root, scans) or _beside(root, knowledge)
    found = [(alarm, unknown) for scan in scans for alarm, unknown in _alone(scan, knowledge)]
    if not (found or is_warned or any(map(_ran, scans))):
        pastes = ((scan, _fragment(scan, knowledge)) for scan in scans)
        return next((Unexplained(scan, hit, Severity.ERROR) for scan, hit in pastes if hit), None)
    times = [written_at(unknown.hit.text) for _, unknown in found]

    def rank(number: int) -> tuple[object, ...]:
        alarm, unknown = found[number]
        doubt = _doubt(unknown.scan, unknown.hit, False) if alarm is Alarm.RAISED else 0
        return unknown.severity is not Severity.ERROR, -alarm, doubt, all(times) and times[number]

    return found[min(range(len(found)), key=rank)][1] if found else None


def _after(root: Match) -> Unexplained | None:
    """A known line does not explain a later exception if it only warned, or the server ran in between."""
    scan = root.scan
    own = [hit.line for match in (root, *root.folded) for _, hit in scan.hits(match.signature.match)]
    alive = [line for kind in ("started", "served") for line, _ in scan.notes.lines.get(kind, ())]
    for hit in scan.alarms[Alarm.RAISED].hits if Alarm.RAISED in scan.alarms else ():
        whole = traceback_at(scan, hit)
        if hit.line < root.line or not (whole and whole.root().engine_frames) or _doubt(scan, hit, True):
            continue
        if root.only_warns:
            outlived = not _NAME_IS_MISSING.match(whole.root().error)
        else:
            is_apart = all(abs(hit.line - line) > ONE_MESSAGE for line in own)
            outlived = is_apart and any(root.line + ONE_MESSAGE < line < hit.line for line in alive)
        if outlived:
            return Unexplained(scan, hit, Severity.ERROR, before_known=True)
    return None


def _before(root: Match, scans: Sequence[Scan]) -> Unexplained | None:
    """Errors after a known one follow from it. One before it may be the cause, or may have done no harm."""
    first = min(match.line for match in (root, *root.folded) if match.scan is root.scan)
    raised = root.scan.alarms.get(Alarm.RAISED)
    hits = [
        hit
        for hit in (raised.hits if raised else [])
        if not _is_refusal(root.scan, traceback_at(root.scan, hit))
    ]
    earlier = [hit for hit in hits if hit.line < first]
    if root.claim is not Claim.FAULT:
        gap = _WRAPPER_LINES if root.claim is Claim.WAITING else ONE_MESSAGE
        # While one rank lies dead, the others go on logging that they wait for it.
        waited = max(hit.line for hit in root.hits) if root.claim is Claim.WAITING else first
        close = [hit for hit in hits if first - NEAR <= hit.line < waited - gap]
        if close:
            return Unexplained(root.scan, close[0], Severity.ERROR, before_known=True)
        for scan in scans:
            waits_too = scan.seen.keys() & set(root.signature.patterns)
            if root.claim is Claim.WAITING and Alarm.RAISED in scan.alarms and not waits_too:
                return Unexplained(scan, scan.alarms[Alarm.RAISED].hits[0], Severity.ERROR, before_known=True)
    if earlier and first - earlier[0].line > ONE_MESSAGE:
        return Unexplained(root.scan, earlier[0], Severity.WARNING)
    return None


def _beside(root: Match, knowledge: Knowledge) -> Unexplained | None:
    """A general sign of a broken installation says less than the error of the import that broke."""
    if root.claim is not Claim.VAGUE or root.signature.features or Alarm.RAISED not in root.scan.alarms:
        return None
    for hit in root.scan.alarms[Alarm.RAISED].hits:
        if abs(hit.line - root.line) <= NEAR:
            kind, _ = kind_of(incident_at(root.scan, hit, [root.scan], Surroundings()), knowledge)
            if kind and kind.blame in ("install", "host") and not kind.last_resort:
                return Unexplained(root.scan, hit, Severity.ERROR, before_known=True)
    return None


def _alone(scan: Scan, knowledge: Knowledge) -> list[tuple[Alarm, Unexplained]]:
    starts = [hit.line for _, hit in scan.hits(STARTED)]
    end = _asked_to_stop(scan) or scan.lines
    fatal = [hit for _, hit in scan.hits((*knowledge.knock_on, *TORCH_NPU_CLASS)) if hit.line <= end]
    found = []
    harmless = (s.match for s in knowledge.signatures.values() if s.role is Role.HARMLESS)
    excused = {hit.line for _, hit in scan.hits(pattern for patterns in harmless for pattern in patterns)}
    benign = [range(t.start, t.line) for t in scan.tracebacks if t.line in excused]
    benign.append(range(end + 1, scan.lines + 1))
    # The line above a traceback is the logger's own.
    refusals = [range(t.chain()[0].start - 1, t.end + 1) for t in scan.tracebacks if _is_refusal(scan, t)]
    for alarm, sightings in scan.alarms.items():
        if not (hits := [hit for hit in sightings.hits if not any(hit.line in lines for lines in benign)]):
            continue
        # An optional part may fail while the server starts. It then comes up all the same.
        last_start = starts[0 if alarm is not Alarm.LOGGED else -1] if starts else 0
        late = [hit for hit in hits if hit.line > last_start]
        if starts and not fatal:
            late = [hit for hit in late if not _is_ignored(scan, hit)]
        if fatal:
            # The tracebacks of many ranks may lie between the first word of a failure and its exception.
            after = [hit for hit in late if hit.line > fatal[0].line]
            since = max((line for line in starts if line < fatal[0].line), default=0)
            close = [hit for hit in hits if hit.line > since and abs(hit.line - fatal[0].line) <= NEAR]
            late = close or after or late
        late = [hit for hit in late if not any(hit.line in lines for lines in refusals)]
        if alarm is Alarm.RAISED:
            late.sort(key=lambda hit: _doubt(scan, hit, bool(fatal)))
        found.append(
            (alarm, Unexplained(scan, (late or hits)[0], Severity.ERROR if late else Severity.WARNING))
        )
    if fatal:
        found.append((Alarm.NONE, Unexplained(scan, fatal[0], Severity.ERROR)))
    return found


def _is_refusal(scan: Scan, whole: Traceback | None) -> bool:
    """Whether a running server refused one request, which neither ends nor stalls it."""
    if whole is None or not any(hit.line < whole.line for _, hit in scan.hits(STARTED)):
        return False
    root = whole.root()
    in_handler = any(_REQUEST_HANDLER.search(frame.module) for frame in root.frames)
    return in_handler and root.is_deliberate and bool(_REFUSES.search(root.exception)) and not root.is_echo


def _asked_to_stop(scan: Scan) -> int | None:
    """The line where a signal stopped the last server, whose processes then fail as they lose each other."""
    last = {kind: notes[-1][0] for kind, notes in scan.notes.lines.items()}
    is_last = last.get("stopped", 0) > max(last.get("arguments", 0), last.get("started", 0))
    return last["stopped"] if is_last else None


def _fragment(scan: Scan, knowledge: Knowledge) -> Hit | None:
    """Find the failure in a paste that has lost its level and its exception: frames, or its last words."""
    if cut := next((t for t in scan.tracebacks if t.engine_frames and not t.is_dump), None):
        return Hit(cut.line, str(cut.frames[-1]).encode())
    # A line whose kind tells a cause comes before one whose kind only echoes it.
    if hit := next(chain(telling_rows(scan, knowledge), rows_of_a_kind(scan, knowledge, False)), None):
        return hit
    is_short = is_paste(scan) and not scan.report
    known = {hit.line for _, hit in scan.hits(scan.seen)}
    hits = last_rows(scan)[::-1]
    last = [hit for hit in hits[: None if is_short else _LAST_WORDS] if hit.line not in known]
    said = {hit: message(hit.text) for hit in last if not (is_request(hit.text) or is_mild(hit.text))}
    complaints = (hit for hit, text in said.items() if _COMPLAINT.search(text) and not COMMAND.match(text))
    troubles = (
        hit for hit, text in reversed(said.items()) if TROUBLE.search(text) and not COMMAND.match(text)
    )
    # The paste may hold only the frames of a library that the engine called.
    stacks = (Hit(t.line, str(t.frames[-1]).encode()) for t in scan.tracebacks if t.frames and not t.is_dump)
    return next(chain(complaints, stacks, troubles) if is_short else complaints, None)


def _ran(scan: Scan) -> bool:
    return bool(scan.hits(STARTED) or _SERVING.search(scan.head + scan.tail))


def _is_ignored(scan: Scan, hit: Hit) -> bool:
    whole = traceback_at(scan, hit)
    return whole is not None and whole.chain()[0].is_ignored


def _doubt(scan: Scan, hit: Hit, engine_died: bool) -> int:
    """Rank an exception's line. An echo is no cause, and a request's error does not end the engine."""
    if (whole := traceback_at(scan, hit)) is None:
        return 0
    root = whole.root()
    if root.is_echo or whole.chain()[0].is_ignored:
        return 2
    return int(
        whole.is_echo or (engine_died and any(_REQUEST_HANDLER.search(frame.module) for frame in root.frames))
    )


def without_error(scan: Scan, knowledge: Knowledge) -> Finding:
    """Judge a log that has no error. That alone does not mean health, since a hang writes none."""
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
    if _ran(scan):
        return knowledge.finding("no-error-found", name=scan.name, lines=scan.lines)
    return knowledge.finding(
        "nothing-recognised", "".join(last_lines[-1:])[:300], name=scan.name, lines=scan.lines
    )


def weigh(found: Sequence[Match]) -> list[Match]:
    """The matches that stand on their own, root cause first. The others are in their `folded`."""
    position = _positions(found)
    standing = list(found)

    def fold(follower: Match, into: Match) -> None:
        standing[:] = [match for match in standing if match is not follower]
        if follower.signature.id == into.signature.id:
            into.count += follower.count
        else:
            into.folded += [follower, *follower.folded]
        if follower.claim <= into.claim:
            position[id(into)] = min(position[id(into)], position[id(follower)])

    def stands(match: Match) -> bool:
        return any(match is other for other in standing)

    for match in sorted(found, key=lambda match: (match.claim, position[id(match)])):
        for other in list(standing):
            if stands(match) and other is not match and other.signature.id == match.signature.id:
                fold(other, match)
    for match in found:
        for other in list(standing):
            if stands(match) and other is not match and _accounts_for(match, other):
                fold(other, match)

    # The program went on after a warning, so a fault that it logged as an error has the better claim.
    has_fault = any(match.claim is Claim.FAULT and not match.only_warns for match in standing)
    standing.sort(key=lambda match: (match.claim, has_fault and match.only_warns, position[id(match)]))
    if standing and standing[0].claim is not Claim.NONE:
        root = standing[0]
        for other in standing[1:]:
            # After one kernel fails, every later call on that device and its peers fails in its own way.
            if other.claim is not Claim.NONE and (other.claim > Claim.FAULT or other.signature.asynchronous):
                fold(other, root)
    return standing


def _accounts_for(match: Match, other: Match) -> bool:
    if match.claim > other.claim:
        return False
    if other.signature.id in match.explains:
        return match.scan is not other.scan or match.is_near(other, 10 * NEAR) or other.claim is Claim.NONE
    if other.bare_code and not match.bare_code:
        return match.is_near(other, ONE_MESSAGE)
    return match.scan is other.scan and other.hits[0] in match.hits and other.claim is not Claim.NONE


def _positions(found: Sequence[Match]) -> dict[int, tuple[int, int]]:
    """Order matches by file, then by line. Files go by the time of their first error, if all give one."""
    firsts: dict[int, Match] = {}
    for match in found:
        first = firsts.setdefault(id(match.scan), match)
        if (match.claim, match.line) < (first.claim, first.line):
            firsts[id(match.scan)] = match
    failing = [scan for scan, first in firsts.items() if first.claim is not Claim.NONE]
    times = {scan: time for scan in failing if (time := written_at(firsts[scan].hits[0].text))}
    if len(times) == len(failing):
        failing.sort(key=times.__getitem__)
    rank = {scan: number for number, scan in enumerate(dict.fromkeys([*failing, *firsts]))}
    return {id(match): (rank[id(match.scan)], match.line) for match in found}


def explain(
    log_path: str | Path,
    language: Language | None = None,
    family: Family | None = None,
    known_faults: bool = True,
) -> list[Finding]:
    """What an engine's log says went wrong, root cause first; harmless lines come last, as `info`.

    The caller is already reporting a failure, so this raises nothing: an unreadable log has no findings.
    """
    language = language or choose_language()
    problems = []
    try:
        knowledge = knowledge_files.load(language)
    except UsageError as error:
        knowledge = knowledge_files.bundled(language)
        problems.append(knowledge.skipped("own-knowledge", "because", reason=error.message))
    knowledge = knowledge if known_faults else knowledge.without_faults()
    try:
        scan = matching.scanner_for(knowledge).scan(str(log_path), read_blocks(log_path))
    except UsageError:
        return []
    return [*log_findings([scan], knowledge, family), *problems]


def explain_output(text: str, knowledge: Knowledge) -> list[Finding]:
    """The errors with a known cause in what a probe printed."""
    scan = matching.scanner_for(knowledge).scan("output", [text.encode() + b"\n"])
    found = log_findings([scan], knowledge)
    return [f for f in found if f.severity is Severity.ERROR and UNKNOWN not in (f.id, *f.aliases)]


def log_findings(
    scans: Sequence[Scan],
    knowledge: Knowledge,
    family: Family | None = None,
    release: Version | None = None,
    vllm: Version | None = None,
) -> list[Finding]:
    """Several logs are read as parts of one failure."""
    standing = weigh(
        [match for scan in scans for match in matching.matches(scan, knowledge, family, release)]
    )
    root = standing[0] if standing and standing[0].claim is not Claim.NONE else None
    named = len(scans) > 1
    findings = [_known(match, knowledge, named, family) for match in standing]
    around = Surroundings.of(family, release, vllm)
    # Wrong output is only a warning, and has its suspects too.
    warnings = (
        m
        for m in standing
        if m.severity is Severity.WARNING and (m.signature.symptom or m.signature.suspects)
    )
    if lead := root or next(warnings, None):
        at = next(number for number, match in enumerate(standing) if match is lead)
        incident = incident_at(lead.scan, lead.hits[0], scans, around, known=True)
        findings[at] = located(findings[at], lead.signature, incident, knowledge)
    is_warned = any(match.severity is Severity.WARNING for match in standing)
    if unknown := first_unexplained(scans, root, is_warned, knowledge):
        first = root is None or unknown.before_known
        findings.insert(0 if first else len(findings), _unknown(unknown, scans, around, knowledge))
    findings = by_severity(findings)
    if findings and findings[0].severity is Severity.ERROR:
        echoes = [*findings[0].knock_on, *_echoes(scans, knowledge, findings[0].evidence)]
        findings[0] = replace(findings[0], knock_on=tuple(dict.fromkeys(echoes))[:_MOST_EVIDENCE])
    return findings


def _known(match: Match, knowledge: Knowledge, named: bool, family: Family | None) -> Finding:
    followers = [other for other in match.folded if other.claim is not Claim.NONE]
    operator = matching.nearest(match.scan, matching.OPERATOR, match.line)
    quoted = [(match.scan, hit) for hit in match.hits[: _MOST_EVIDENCE // 2]]
    quoted += [(match.scan, operator[1])] if operator else []
    quoted += [(other.scan, other.hits[0]) for other in followers]
    needles = [parse_pattern(p).needle for other in (match, *followers) for p in other.signature.patterns]
    evidence = _evidence(quoted, named, needles)
    # A sentence that is only for a 310P has `{its_chip}` inside `[[ ]]`, and is left out for other chips.
    values = {"its_chip": Family.P310 if family in (None, Family.P310) else None, **match.values}
    finding = knowledge.finding(match.signature, evidence, severity=match.severity, **values)
    if match.signature.asynchronous:
        models = [values_in(*pair).get("model") for pair in match.scan.hits(matching.MODEL)]
        name = values_in(*operator).get("operator") if operator else None
        bisect = knowledge.phrase("bisect", model=shell.quote(next(filter(None, models), "MODEL")))
        cause = before_grade(finding.cause, f" {knowledge.phrase('asynchronous', operator=name)}", knowledge)
        finding = replace(finding, cause=cause, fix=f"{finding.fix} {bisect}".strip())
    later = (other for other in followers if other.claim < Claim.VAGUE and other.hits[0] not in match.hits)
    titles = (knowledge.finding(other.signature, "", None, **other.values).title for other in later)
    return replace(finding, count=match.count, knock_on=tuple(dict.fromkeys(titles)))


def _unknown(
    unknown: Unexplained, scans: Sequence[Scan], around: Surroundings, knowledge: Knowledge
) -> Finding:
    incident = incident_at(unknown.scan, unknown.hit, scans, around)
    says_little = unknown.severity is Severity.ERROR and _says_little(incident, knowledge)
    if says_little and (hit := next(telling_rows(unknown.scan, knowledge), None)):
        frames = [] if incident.traceback.is_echo else incident.traceback.frames
        told = Traceback(hit.line, frames=frames, message=message(hit.text), is_cut=True)
        unknown, incident = replace(unknown, hit=hit), replace(incident, hit=hit, traceback=told)
    tagged = matching.nearest(unknown.scan, matching.TORCH_NPU_CLASS, unknown.hit.line)
    kind = torch_npu_class(tagged[1].text, knowledge.language) if tagged else None
    hits = [unknown.hit, tagged[1]] if tagged and kind else [unknown.hit]
    evidence = _evidence([(unknown.scan, hit) for hit in hits], len(scans) > 1, ())
    if unknown.severity is Severity.ERROR:
        return inferred(incident, evidence, kind, knowledge)
    if _is_refusal(unknown.scan, traceback_at(unknown.scan, unknown.hit)):
        finding = inferred(incident, evidence, kind, knowledge)
        cause = before_grade(finding.cause, f"\n{knowledge.phrase('survived')}", knowledge)
        return replace(finding, severity=Severity.WARNING, cause=cause)
    error = _shortened(message(unknown.hit.text), (), 160)
    return knowledge.finding("unknown-error-survived", evidence, error=error)


def _says_little(incident: Incident, knowledge: Knowledge) -> bool:
    """Whether the failure is an echo, a mere announcement or a stack that was cut, and tells no cause."""
    traceback = incident.traceback
    if (traceback.exception and not traceback.is_echo) or raise_site(traceback.message):
        return False
    named = pointed_to(knowledge.features.values(), traceback.frames, (), incident.launch)
    if any(suspect.feature.weight for suspect in named):
        return False
    kind, _ = kind_of(incident, knowledge)
    return kind is None or kind.last_resort or kind.certainty is Certainty.UNRESOLVED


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
    """Cut a line around the words that matched. Secrets are redacted first, since half of one would stay."""
    text = redact(text)
    if len(text) <= longest:
        return text
    at = next((text.find(needle) for needle in needles if needle in text), 0)
    if at < longest * 2 // 3:
        return f"{text[:longest]} ..."
    start, stop = at - longest // 4, at + longest // 2
    return f"{text[: longest // 4]} ... {text[start:stop]}{' ...' if stop < len(text) else ''}"
