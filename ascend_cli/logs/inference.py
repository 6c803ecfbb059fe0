"""Reading a failure as an engineer does: what was raised, where and when, in which feature, and what to try.

This words the failures that no signature knows, and adds the place and the feature to those that one does.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ascend_cli.base.findings import Certainty, Finding
from ascend_cli.base.secrets import redact
from ascend_cli.knowledge.load import Knowledge
from ascend_cli.knowledge.releases import DEFAULT_RELEASE, RELEASES
from ascend_cli.knowledge.schema import ExceptionKind, Role, Signature
from ascend_cli.knowledge.versions import within
from ascend_cli.logs.changes import Edit, changed_command, edit_for, usable_switches
from ascend_cli.logs.launches import LoggedLaunch, logged_launch
from ascend_cli.logs.lines import split_origin, written_at
from ascend_cli.logs.matching import KERNEL, NEAR, OPERATOR, nearest
from ascend_cli.logs.raise_sites import raise_site
from ascend_cli.logs.scan import Hit, Scan, values_in
from ascend_cli.logs.suspects import Suspect, is_waiting, line_up, phase_of, pointed_to
from ascend_cli.logs.tracebacks import StackFrame, Traceback

UNKNOWN = "unknown-failure"
"""This is the id of a failure of which nothing is inferred, and an alias of each inferred one."""
_LONGEST_ERROR = 200
_QUOTED_FRAMES = 3
_MOST_SWITCHES = 3
_KERNEL_HASH = re.compile(r"_[0-9a-f]{16,}.*|(?:_\d+)+$")
_BEFORE_THE_MODEL_RUNS = ("install", "import", "config", "load", "devices")


@dataclass(frozen=True)
class Surroundings:
    """What is known of the engine from outside its log."""

    chip: str = ""
    vllm: str = ""
    release: str = ""


@dataclass(frozen=True)
class Incident:
    scan: Scan
    hit: Hit
    traceback: Traceback
    launch: LoggedLaunch
    phase: str | None


def traceback_at(scan: Scan, hit: Hit) -> Traceback | None:
    """The traceback that the line is a part of. Those of several processes may lie across it."""
    text = hit.text

    def distance(link: Traceback) -> tuple[bool, bool, int]:
        quotes = bool(link.exception) and link.error.partition("\n")[0][:80] in text
        return not quotes, link.line > hit.line, abs(link.line - hit.line)

    links = [(link, whole) for whole in scan.tracebacks for link in whole.chain()]
    around = [pair for pair in links if pair[0].start <= hit.line <= pair[0].end]
    return min(around, key=lambda pair: distance(pair[0]))[1] if around else None


def incident_at(
    scan: Scan, hit: Hit, scans: Sequence[Scan], setting: Surroundings, known: bool = False
) -> Incident:
    """Gather what the logs say of the error on this line. `known` tells that a signature matched it."""
    whole = traceback_at(scan, hit)
    origin, text = split_origin(hit.text)
    traceback = whole.root() if whole else Traceback(hit.line, logger=origin.logger, message=text)
    if known and whole:
        own = next((link for link in whole.chain() if link.start <= hit.line <= link.end), whole)
        traceback = traceback if own.is_echo or own.line == traceback.line else own
    if not traceback.engine_frames or traceback.is_echo:
        traceback = _with_nearby_stack(traceback, scan, known)
    launch = logged_launch([scan.notes, *(other.notes for other in scans if other is not scan)], hit.line)
    launch = replace(launch, vllm=launch.vllm or setting.vllm, chip=launch.chip or setting.chip)
    launch = replace(launch, release=setting.release or launch.release)
    started = scan.notes.nearest("started", hit.line)
    phase = phase_of(traceback)
    if (started and started[0] < hit.line and phase in (None, "import")) or (launch.step and not phase):
        phase = "serving"
    elif phase is None and any(
        "failed to start" in pattern or "initializ" in pattern for pattern in scan.seen
    ):
        phase = "starting"
    return Incident(scan, hit, traceback, launch, phase)


def _with_nearby_stack(traceback: Traceback, scan: Scan, known: bool) -> Traceback:
    """An error is often logged once without its stack, and a paste often cuts the two apart."""
    roots = (whole.root() for whole in scan.tracebacks if abs(whole.line - traceback.line) <= NEAR)
    stacks = [root for root in roots if root.engine_frames and not root.is_echo]
    words = traceback.message.partition("\n")[0][-40:]
    fitting = [
        stack
        for stack in stacks
        if known or not stack.exception or not traceback.exception or (words and words in stack.message)
    ]
    if not fitting:
        return traceback
    stack = min(fitting, key=lambda stack: abs(stack.line - traceback.line))
    if (traceback.is_echo or not traceback.exception) and (stack.exception or not traceback.message):
        return stack
    return replace(traceback, frames=[*stack.frames, *traceback.frames])


def inferred(incident: Incident, evidence: str, torch_npu_class: str | None, knowledge: Knowledge) -> Finding:
    """The finding for an error that no signature knows."""
    traceback = incident.traceback
    kind, values = _kind_of(incident, knowledge)
    direct = _direct(incident, knowledge) if kind is None or kind.features else []
    runs = incident.phase not in _BEFORE_THE_MODEL_RUNS
    guess = runs and (kind is None or kind.symptom)
    usual = kind.suspects if kind else ()
    # Nothing tells that an error without any of these even comes from the engine.
    guess = guess and bool(direct or traceback.engine_frames or incident.launch.model)
    suspects = line_up(direct, usual, knowledge.features, incident.launch, guess)
    if not guess:
        suspects = [suspect for suspect in suspects if suspect.clue or suspect.feature.id in usual]
    values |= {
        "error": _headline(traceback),
        "feature": knowledge.wording(direct[0].feature).title if direct else None,
        "kind": torch_npu_class,
        "pair": _matching_pair(incident, knowledge),
    }
    advice = kind or knowledge.advice["feature-failure" if direct else UNKNOWN]
    finding = knowledge.finding(advice, evidence, None, **values)
    in_engine = direct or (traceback.engine_frames and not traceback.is_echo)
    blame = kind.blame if kind else "engine" if in_engine else None
    finding = _extended(finding, incident, suspects, knowledge, blame, blame == "engine" or kind is None)
    return replace(finding, aliases=() if finding.id == UNKNOWN else (UNKNOWN,))


def located(finding: Finding, signature: Signature, incident: Incident, knowledge: Knowledge) -> Finding:
    """Add to a signature's finding where it happened and, for a mere symptom, the features at fault."""
    runs = incident.phase not in _BEFORE_THE_MODEL_RUNS
    on_device = signature.asynchronous or signature.symptom
    symptom = on_device or signature.role is not Role.FAULT
    open_question = symptom or signature.certainty in (Certainty.INFERRED, Certainty.UNRESOLVED)
    waited = signature.asynchronous and is_waiting(incident.traceback)
    direct = _direct(incident, knowledge, waited) if open_question and incident.phase != "import" else []
    guess = runs and (
        on_device or (symptom and (incident.phase or incident.launch.model) not in ("", "starting"))
    )
    suspects = line_up(direct, signature.suspects, knowledge.features, incident.launch, guess)
    if not symptom:
        suspects = [s for s in suspects if s.clue or s.feature.id in signature.suspects]
    edit = edit_for(signature.change, incident.launch) if signature.change else None
    if symptom and suspects and finding.certainty in (Certainty.VERIFIED, Certainty.STATED):
        cause = f"{finding.cause} {knowledge.phrase('inferred')}"
        finding = replace(finding, certainty=Certainty.INFERRED, cause=cause)
    if symptom:
        name = knowledge.wording(direct[0].feature).title if direct else None
        kernel = next((kernel for kernel in _kernels(incident)[:1] if kernel not in finding.title), None)
        title = knowledge.phrase("in_feature", title=finding.title, kernel=kernel, feature=name)
        finding = replace(finding, title=title)
    return _extended(finding, incident, suspects, knowledge, None, symptom and bool(direct), waited, edit)


def without_a_failure(finding: Finding, scans: Sequence[Scan], knowledge: Knowledge) -> Finding:
    """Add to the finding of a log with no error what a hang, or wrong output, would point to."""
    scan = scans[0]
    launch = logged_launch([one.notes for one in scans], scan.lines)
    stacks = [stack for stack in scan.tracebacks if stack.engine_frames and not stack.exception]
    found = ((pointed_to(knowledge.features.values(), s.frames, (), launch), s) for s in stacks)
    direct, stack = max(found, key=lambda pair: (bool(pair[0]), len(pair[1].frames)), default=([], None))
    if stack is None and not launch.model:
        return finding
    suspects = line_up(direct, (), knowledge.features, launch, True)
    incident = Incident(scan, Hit(0, b""), stack or Traceback(0), launch, phase_of(stack) if stack else None)
    lead = knowledge.phrase("if_misbehaving") if suspects else ""
    return _extended(replace(finding, fix=f"{finding.fix} {lead}".strip()), incident, suspects, knowledge)


def _kind_of(incident: Incident, knowledge: Knowledge) -> tuple[ExceptionKind | None, dict[str, object]]:
    traceback = incident.traceback
    places = list(map(str, traceback.frames))
    # An `assert` with no message says what it means in its source.
    said = [traceback.error, *(frame.source for frame in traceback.frames[-1:] if not traceback.message)]
    for kind in knowledge.exceptions.values():
        if kind.deliberate not in (None, traceback.is_deliberate):
            continue
        if kind.phases and incident.phase not in kind.phases:
            continue
        tests = ((kind.error, said), (kind.raised_in, places[-1:]), (kind.through, places[::-1]))
        found = [next(filter(None, map(test.search, texts)), None) for test, texts in tests if test]
        if all(found):
            return kind, {k: v for match in found if match for k, v in match.groupdict().items() if v}
    return None, {}


def _direct(incident: Incident, knowledge: Knowledge, waited: bool = False) -> list[Suspect]:
    traceback, launch = incident.traceback, incident.launch
    has_own = not (waited or traceback.is_echo)
    texts = [traceback.error.replace(launch.model, "") if has_own else "", *_kernels(incident)]
    stacks = [traceback.frames] if has_own else []
    if has_own:
        # A paste of interleaved ranks leaves each with a different part of the same stack.
        near = (t for t in incident.scan.tracebacks if abs(t.line - traceback.line) <= NEAR)
        stacks += [t.frames for t in near if t.process != traceback.process and not t.exception]
        stacks += [[StackFrame(traceback.logger, "")]] if traceback.logger and not traceback.frames else []
        # The paste may have lost the frames that lie between its last one and the error.
        is_whole = traceback.frames and traceback.frames[-1].source.startswith(("raise ", "assert "))
        if not is_whole and (site := raise_site(traceback.message)):
            stacks[0] = [*traceback.frames, site]
    found = (pointed_to(knowledge.features.values(), frames, texts, launch) for frames in stacks or [[]])
    return next(filter(None, found), [])


def _kernels(incident: Incident) -> list[str]:
    """The kernel that the device reports as faulty, or else the operator that could not be launched."""
    for patterns in (KERNEL, OPERATOR[:1]):
        found = filter(None, (nearest(incident.scan, (one,), incident.hit.line) for one in patterns))
        names = [name for pair in found for name in values_in(*pair).values() if name != "none"]
        if names:
            return [_KERNEL_HASH.sub("", name) for name in sorted(names, key=len, reverse=True)]
    return []


def _headline(traceback: Traceback) -> str:
    first, *rest = redact(traceback.error).split("\n")
    # Pydantic's first line only counts the errors.
    if rest and (first.endswith(":") or "validation error" in first):
        first = f"{first.partition(': ')[0].rpartition('.')[2]}: {' '.join(rest[:2])}".partition(" [type=")[0]
    if not traceback.message and traceback.frames:
        last = (traceback.engine_frames or traceback.frames)[-1]
        first = f"{first} ({redact(last.source or str(last))})".strip()
    first = " ".join(first.split())
    return first if len(first) <= _LONGEST_ERROR else f"{first[:_LONGEST_ERROR]} ..."


def _matching_pair(incident: Incident, knowledge: Knowledge) -> str | None:
    vllm, version = incident.launch.vllm.partition("+")[0], incident.launch.release
    fitting = (r for r in RELEASES if r.version == version or (not version and r.vllm == vllm))
    if (release := next(fitting, None)) is None:
        return None
    return knowledge.phrase(
        "pair", **{name: getattr(release, name) for name in ("version", "vllm", "cann", "torch_npu")}
    )


def _extended(
    finding: Finding,
    incident: Incident,
    suspects: Sequence[Suspect],
    knowledge: Knowledge,
    blame: str | None = None,
    steps_first: bool = False,
    waited: bool = False,
    edit: Edit | None = None,
) -> Finding:
    traceback, launch = incident.traceback, incident.launch
    frames = [] if traceback.is_echo else (traceback.engine_frames or traceback.frames)[-_QUOTED_FRAMES:]
    place = "waited_in" if waited else "raised_in" if traceback.exception else "stood_in"
    sentences = [
        knowledge.phrase(place, place=frames[-1]) if frames else "",
        _when(incident, knowledge),
        *_reasons(suspects, str(frames[-1]) if frames else "", knowledge),
        knowledge.phrase(f"blame_{blame}") if blame not in (None, "unknown") else "",
    ]
    # The grade stays the last sentence.
    grade = next(
        (g for g in map(knowledge.phrase, ("inferred", "unresolved")) if finding.cause.endswith(g)), ""
    )
    cause = " ".join(filter(None, [finding.cause.removesuffix(grade).strip(), *sentences, grade]))
    steps, surest = _steps(suspects, launch, knowledge)
    if incident.hit.line and (blame == "engine" or finding.id == UNKNOWN or (suspects and blame is None)):
        steps.append(_newer_release(launch, knowledge))
    command = changed_command(launch, edit or surest) if edit or surest else None
    fix = [*steps, finding.fix] if steps_first else [finding.fix, *steps]
    if command:
        change = _described(edit or surest, knowledge)
        fix.append(knowledge.phrase("changed_command", change=change, command=command))
    stack = [redact(f"  in {frame}") for frame in reversed(frames)]
    evidence = "\n".join(filter(None, [finding.evidence, *stack]))
    return replace(finding, cause=cause, fix="\n".join(filter(None, fix)), evidence=evidence)


def _newer_release(launch: LoggedLaunch, knowledge: Knowledge) -> str:
    version = launch.release or launch.vllm
    older = version if within(version, f">=0.7,<{DEFAULT_RELEASE}") else None
    return knowledge.phrase("newer_release", version=older, release=DEFAULT_RELEASE)


def _when(incident: Incident, knowledge: Knowledge) -> str:
    launch, phase, hours = incident.launch, incident.phase, None
    if phase is None:
        return knowledge.phrase("on_chip", chip=launch.chip) if launch.chip and incident.hit.line else ""
    notes = incident.scan.notes
    if phase == "serving" and (started := notes.nearest("started", incident.hit.line)):
        served = notes.nearest("served", incident.hit.line)
        config = notes.lines.get("arguments", notes.lines.get("config", [(0, "")]))[0]
        hours = _hours_between(config[1], incident.hit.text) if len(notes.lines["started"]) == 1 else None
        if hours:
            phase = "late"
        elif 0 < incident.hit.line - started[0] < NEAR and not (served and served[0] < incident.hit.line):
            phase = "first_request"
    when = knowledge.phrase(f"phase_{phase}", hours=hours)
    said = knowledge.phrase("happened", when=when, chip=launch.chip, vllm=launch.vllm)
    if launch.step.get("tokens"):
        used = [knowledge.phrase(f"step_{name}") for name, value in launch.step.items() if value is True]
        counts = {name: launch.step[name] for name in ("requests", "tokens")}
        said += " " + knowledge.phrase("step", used=knowledge.joint("comma").join(used), **counts)
    return said


def _hours_between(earlier: str, later: str) -> int | None:
    times = [written_at(line) for line in (earlier, later)]
    if not (times[0] and times[1]) or times[0][0] != times[1][0]:
        return None
    minutes = [day * 1440 + int(time[:2]) * 60 + int(time[3:5]) for _, day, time in filter(None, times)]
    return max(minutes[1] - minutes[0], 0) // 60


def _reasons(suspects: Sequence[Suspect], place: str, knowledge: Knowledge) -> list[str]:
    if not suspects:
        return []
    first, wording = suspects[0], knowledge.wording(suspects[0].feature)
    reason = "points_to" if first.clue else "suspect_on" if first.is_on else "suspect_maybe"
    reason = "belongs_to" if place and first.clue == place else reason
    others = knowledge.joint("comma").join(knowledge.wording(s.feature).title for s in suspects[1:])
    return [
        knowledge.phrase(reason, feature=wording.title, clue=first.clue),
        wording.cause if first.clue else "",
        knowledge.phrase("next_suspects", features=others) if others else "",
    ]


def _steps(suspects: Sequence[Suspect], launch: LoggedLaunch, knowledge: Knowledge) -> tuple[list[str], Edit]:
    """One step for each suspect, and the edit that rules the first one out."""
    steps, surest = [], Edit({}, {})
    for suspect in suspects:
        wording, switches = knowledge.wording(suspect.feature), usable_switches(suspect.feature, launch)
        switches = switches[-1:] if surest else [*switches[:-1][: _MOST_SWITCHES - 1], *switches[-1:]]
        tries = [
            knowledge.phrase("switch", change=_described(edit, knowledge), cost=knowledge.translated(s.cost))
            for s, edit in switches
        ]
        sure = suspect.clue or suspect.is_on or launch.complete
        name = wording.title[:1].upper() + wording.title[1:]
        texts = [
            wording.fix if suspect.clue and suspect is suspects[0] else "",
            knowledge.phrase("try", switches=knowledge.joint("then").join(tries)) if tries else "",
        ]
        if any(texts):
            step = " ".join(filter(None, texts))
            steps.append(knowledge.phrase("for_feature" if sure else "if_on", feature=name, step=step))
        surest = surest or (switches[-1][1] if switches else surest)
    return steps, surest


def _described(edit: Edit, knowledge: Knowledge) -> str:
    parts = (("remove", edit.removed), ("give", edit.added))
    comma = knowledge.joint("comma")
    return comma.join(
        knowledge.phrase(verb, settings=comma.join(f"`{word}`" for word in words))
        for verb, words in parts
        if words
    )
