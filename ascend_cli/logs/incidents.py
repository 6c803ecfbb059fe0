"""Gathering what the logs say of one error: its traceback, its launch and its phase."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from packaging.version import Version

from ascend_cli.hardware.families import Family
from ascend_cli.logs.launches import LoggedLaunch, logged_launch
from ascend_cli.logs.lines import Alarm, message, split_origin
from ascend_cli.logs.matching import NEAR
from ascend_cli.logs.models import model_clues
from ascend_cli.logs.pastes import ONLY_ANNOUNCES, complaint_near, source_above, with_its_setting
from ascend_cli.logs.raise_sites import raise_site
from ascend_cli.logs.scan import Hit, Scan
from ascend_cli.logs.suspects import phase_of
from ascend_cli.logs.tracebacks import Traceback

_MOST_LOGGED_LINES = 6


@dataclass(frozen=True)
class Surroundings:
    """What is known of the engine from outside its log."""

    chip: str = ""
    vllm: str = ""
    release: str = ""

    @classmethod
    def of(cls, family: Family | None, release: Version | None, vllm: Version | None) -> "Surroundings":
        return cls(family.value if family else "", str(vllm or ""), str(release or ""))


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
    if not whole and (logged := scan.alarms.get(Alarm.LOGGED)):
        # An error that was only logged often takes several lines.
        more = (other.text for other in logged.hits if 0 < other.line - hit.line <= _MOST_LOGGED_LINES)
        text = "\n".join([text, *map(message, more)])
    traceback = whole.root() if whole else Traceback(hit.line, logger=origin.logger, message=text)
    if known and whole:
        own = next((link for link in whole.chain() if link.start <= hit.line <= link.end), whole)
        traceback = traceback if own.is_echo or own.line == traceback.line else own
    if not traceback.engine_frames or traceback.is_echo:
        traceback = _with_nearby_stack(traceback, scan, known)
    stack = traceback
    traceback = traceback if known and traceback.error else _with_its_error(traceback, scan)
    # A paste of interleaved ranks leaves each with a different part of the same stack.
    others = [t for t in scan.tracebacks if abs(t.line - traceback.line) <= NEAR and not t.exception]
    launch = replace(_launch_at(scan, hit.line, scans, setting), model_clues=model_clues(traceback, others))
    # A frame that is not to blame still shows that its feature is in use.
    ran = {f.module.rpartition("/")[2] for f in traceback.engine_frames if f.function != "<module>"}
    launch = replace(launch, writers=" ".join([launch.writers, *sorted(ran)]))
    launch = with_its_setting(launch, traceback, scan)
    started = scan.notes.nearest("started", hit.line)
    phase = phase_of(traceback) or phase_of(whole or stack)
    if phase in (None, "starting", "workers") and (site := raise_site(traceback.message)):
        phase = phase_of(replace(traceback, frames=[site])) or phase
    if (started and started[0] < hit.line and phase in (None, "import")) or (launch.step and not phase):
        phase = "serving"
    elif (
        phase is None and (last := scan.notes.nearest("progress", hit.line)) and 0 < hit.line - last[0] < NEAR
    ):
        phase = last[1]
    elif phase is None and any(
        "failed to start" in pattern or "initializ" in pattern for pattern in scan.seen
    ):
        phase = "starting"
    return Incident(scan, hit, traceback, launch, phase)


def incident_without_error(scans: Sequence[Scan], setting: Surroundings) -> Incident:
    launch = _launch_at(scans[0], scans[0].lines, scans, setting)
    return Incident(scans[0], Hit(0, b""), Traceback(0), launch, None)


def _launch_at(scan: Scan, line: int, scans: Sequence[Scan], setting: Surroundings) -> LoggedLaunch:
    launch = logged_launch([scan.notes, *(other.notes for other in scans if other is not scan)], line)
    launch = replace(launch, vllm=launch.vllm or setting.vllm, chip=launch.chip or setting.chip)
    return replace(launch, release=setting.release or launch.release)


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
    says_nothing = not traceback.message or (not known and ONLY_ANNOUNCES.search(traceback.message))
    if (traceback.is_echo or not traceback.exception) and (stack.exception or says_nothing):
        return stack
    return replace(traceback, frames=[*stack.frames, *traceback.frames], is_cut=not stack.exception)


def _with_its_error(traceback: Traceback, scan: Scan) -> Traceback:
    """Complete a traceback that was cut, or that only echoes a failure, from the lines around it."""
    announces = not traceback.exception and ONLY_ANNOUNCES.search(traceback.message.partition("\n")[0])
    follows = traceback.is_echo or traceback.is_at_exit or announces
    if follows and (said := complaint_near(traceback, scan)):
        return Traceback(traceback.line, message=said)
    if not traceback.error and traceback.frames:
        return replace(traceback, message=complaint_near(traceback, scan), is_cut=True)
    if traceback.error == "AssertionError" and not traceback.frames:
        source = source_above(traceback.line, scan)
        return replace(traceback, message=source if source.startswith("assert ") else "")
    return traceback
