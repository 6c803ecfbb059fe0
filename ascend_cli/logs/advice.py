"""Wording an incident: where and when it happened, the features suspected, and the steps to try."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from ascend_cli.base.findings import Certainty, Finding
from ascend_cli.base.secrets import redact
from ascend_cli.knowledge.load import Knowledge
from ascend_cli.knowledge.releases import DEFAULT_RELEASE
from ascend_cli.knowledge.versions import within
from ascend_cli.logs.changes import Edit, changed_command, shows_signs, usable_switches
from ascend_cli.logs.incidents import Incident
from ascend_cli.logs.launches import LoggedLaunch
from ascend_cli.logs.lines import written_at
from ascend_cli.logs.matching import NEAR
from ascend_cli.logs.models import identify, is_older
from ascend_cli.logs.suspects import MODEL_CODE, Suspect

_QUOTED_FRAMES = 3
_MOST_SWITCHES = 3
_UPGRADE = re.compile(r"newer (?:release|vllm)|[Uu]pgrade vllm|[较更]新的?版本|升级 vllm")


@dataclass(frozen=True)
class Reading:
    """What was made of an incident."""

    suspects: Sequence[Suspect] = ()
    blame: str | None = None
    steps_first: bool = False
    """Whether the suspects' steps come before the finding's own fix."""
    may_be_fixed: bool = False
    """Whether a newer release is worth trying."""
    is_specific: bool = False
    """Whether the finding's own fix already covers what to check of the host or the model."""
    waited: bool = False
    edit: Edit | None = None
    """The change that the finding's own fix asks for."""


def advised(finding: Finding, incident: Incident, reading: Reading, knowledge: Knowledge) -> Finding:
    traceback, launch, suspects = incident.traceback, incident.launch, reading.suspects
    frames = [] if traceback.is_echo else (traceback.engine_frames or traceback.frames)[-_QUOTED_FRAMES:]
    is_whole = traceback.exception and not traceback.is_cut
    place = "waited_in" if reading.waited else "raised_in" if is_whole else "stood_in"
    of_the_model = any(suspect.feature.id == MODEL_CODE for suspect in suspects)
    lines = [
        [knowledge.phrase(place, place=frames[-1]) if frames else "", _when(incident, knowledge)],
        _reasons(suspects, str(frames[-1]) if frames else "", knowledge),
        _of_the_model(launch, knowledge) if of_the_model else [],
        [knowledge.phrase(f"blame_{reading.blame}") if reading.blame not in (None, "unknown") else ""],
    ]
    space = knowledge.joint("space")
    added = "".join(f"\n{space.join(filter(None, line))}" for line in lines if any(line))
    steps, surest = steps_for(suspects, launch, knowledge, reading.is_specific)
    fix = [*steps, finding.fix] if reading.steps_first else [finding.fix, *steps]
    is_advised = of_the_model or bool(_UPGRADE.search(" ".join(fix)))
    newer = _newer_release(launch, knowledge, is_advised) if reading.may_be_fixed or of_the_model else ""
    fix = list(filter(None, [*fix, _through_its_caller(finding, launch, knowledge), newer]))
    if len(fix) > 1:
        fix = [f"{number}. {step}" for number, step in enumerate(fix, 1)]
    edit = reading.edit or surest
    if command := changed_command(launch, edit):
        fix.append(knowledge.phrase("changed_command", change=_described(edit, knowledge), command=command))
    stack = [redact(f"  in {frame}") for frame in reversed(frames)]
    return replace(
        finding,
        cause=before_grade(finding.cause, added, knowledge),
        fix="\n".join(fix),
        suspects=tuple(suspect.feature.id for suspect in suspects),
        evidence="\n".join(filter(None, [finding.evidence, *stack])),
    )


def before_grade(cause: str, added: str, knowledge: Knowledge) -> str:
    """Add to a cause, whose last sentence stays the one that says how sure it is."""
    grade = next((g for g in map(knowledge.phrase, ("inferred", "unresolved")) if cause.endswith(g)), "")
    return f"{cause.removesuffix(grade).strip()}{added}{knowledge.joint('space')}{grade}".strip()


def _through_its_caller(finding: Finding, launch: LoggedLaunch, knowledge: Knowledge) -> str:
    is_open = finding.certainty in (Certainty.INFERRED, Certainty.UNRESOLVED)
    is_news = launch.program and launch.program not in finding.fix
    return knowledge.phrase("inside_a_program", program=launch.program) if is_open and is_news else ""


def _of_the_model(launch: LoggedLaunch, knowledge: Knowledge) -> list[str]:
    name, family = identify(launch, knowledge)
    since = family.since if family else ""
    phrase = "model_too_new" if is_older(launch, since) else "model_is"
    return [knowledge.phrase(phrase, name=name, since=since)] if name else []


def _newer_release(launch: LoggedLaunch, knowledge: Knowledge, is_advised: bool) -> str:
    """`is_advised` tells that another step already asks for one, so that only its number is news."""
    version = launch.release or launch.vllm
    older = version if within(version, f">=0.7,<{DEFAULT_RELEASE}") else None
    if not version and launch.before:
        return knowledge.phrase("old_release", before=launch.before, release=DEFAULT_RELEASE)
    if is_advised and not older:
        return ""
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
    vllm = None if launch.release else launch.vllm
    said = knowledge.phrase("happened", when=when, chip=launch.chip, vllm=vllm, release=launch.release)
    if launch.step.get("tokens"):
        used = [knowledge.phrase(f"step_{name}") for name, value in launch.step.items() if value is True]
        counts = {name: launch.step[name] for name in ("requests", "tokens")}
        said += " " + knowledge.phrase("step", used=knowledge.joint("comma").join(used), **counts)
    return said


def _hours_between(earlier: str, later: str) -> int | None:
    first, last = written_at(earlier), written_at(later)
    if not (first and last):
        return None
    try:
        # The lines carry no year. A leap year has every date.
        start, end = (
            datetime(2024, month, day, int(time[:2]), int(time[3:5])) for month, day, time in (first, last)
        )
    except ValueError:
        return None
    hours = (end - start) // timedelta(hours=1)
    return hours + 366 * 24 if end.month < start.month else max(hours, 0)


def _reasons(suspects: Sequence[Suspect], place: str, knowledge: Knowledge) -> list[str]:
    if not suspects:
        return []
    first, wording = suspects[0], knowledge.wording(suspects[0].feature)
    reason = "points_to" if first.clue else "suspect_on" if first.is_on else "suspect_maybe"
    reason = "suspect_model" if first.feature.id == MODEL_CODE and not first.clue else reason
    reason = "belongs_to" if place and first.clue == place else reason
    others = knowledge.joint("semicolon").join(knowledge.wording(s.feature).title for s in suspects[1:])
    return [
        knowledge.phrase(reason, feature=wording.title, clue=first.clue),
        wording.cause if first.clue else "",
        knowledge.phrase("next_suspects", features=others) if others else "",
    ]


def steps_for(
    suspects: Sequence[Suspect], launch: LoggedLaunch, knowledge: Knowledge, is_specific: bool = False
) -> tuple[list[str], Edit]:
    """One step for each suspect, and the edit that rules the first one out."""
    steps, surest = [], Edit({}, {})
    for suspect in suspects:
        wording, switches = knowledge.wording(suspect.feature), usable_switches(suspect.feature, launch)
        switches = switches[-1:] if surest else [*switches[:-1][: _MOST_SWITCHES - 1], *switches[-1:]]
        tries = [
            knowledge.phrase("switch", change=_described(edit, knowledge), cost=knowledge.translated(s.cost))
            for s, edit in switches
        ]
        sure = suspect.clue or suspect.is_on or launch.complete or suspect.feature.id == MODEL_CODE
        name = wording.title[:1].upper() + wording.title[1:]
        is_first_in_use = suspect is suspects[0] and shows_signs(suspect.feature, launch)
        is_seen = suspect.is_on and (is_first_in_use or not suspect.feature.enabled)
        own = wording.fix if is_seen or not switches or (suspect.clue and suspect is suspects[0]) else ""
        own = "" if is_specific and suspect.feature.depends_on else own
        listed = knowledge.joint("then").join(tries)
        tried = knowledge.phrase("rule_out" if own else "try", switches=listed) if tries else ""
        if step := knowledge.joint("space").join(filter(None, [own, tried])):
            steps.append(knowledge.phrase("for_feature" if sure else "if_on", feature=name, step=step))
        surest = surest or (switches[-1][1] if switches else surest)
    return steps, surest


def _described(edit: Edit, knowledge: Knowledge) -> str:
    comma = knowledge.joint("comma")
    parts = []
    for verb, settings in (("remove", edit.removed), ("give", edit.added)):
        for flag in dict.fromkeys(flag for _, flag in settings):
            words = comma.join(f"`{word}`" for word, holder in settings if holder == flag)
            parts.append(knowledge.phrase(verb, settings=words, flag=flag))
    return comma.join(parts)
