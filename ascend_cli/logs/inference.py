"""Reading a failure as an engineer does: what was raised, where and when, in which feature, and what to try.

This words the failures that no signature knows, and adds the place and the feature to those that one does.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ascend_cli.base import shell
from ascend_cli.base.findings import Certainty, Finding
from ascend_cli.base.secrets import redact
from ascend_cli.knowledge.load import Knowledge
from ascend_cli.knowledge.releases import RELEASES
from ascend_cli.knowledge.schema import ExceptionKind, Role, SeenSymptom, Signature
from ascend_cli.logs.advice import Reading, advised, before_grade, steps_for
from ascend_cli.logs.changes import edit_for, is_on
from ascend_cli.logs.incidents import Incident, Surroundings, incident_without_error
from ascend_cli.logs.launches import logged_launch
from ascend_cli.logs.matching import KERNEL, NEAR, OPERATOR, REFUSING, nearest
from ascend_cli.logs.models import identify, is_older
from ascend_cli.logs.pastes import native_names, source_above
from ascend_cli.logs.raise_sites import guarding_features, raise_site, telling_identifiers
from ascend_cli.logs.scan import Hit, Scan, values_in
from ascend_cli.logs.sizes import relation_of
from ascend_cli.logs.suspects import (
    MODEL_CODE,
    MOST_SUSPECTS,
    Suspect,
    is_idle,
    is_waiting,
    line_up,
    phase_of,
    pointed_to,
)
from ascend_cli.logs.tracebacks import StackFrame, Traceback

UNKNOWN = "unknown-failure"
"""This is the id of a failure of which nothing is inferred, and an alias of each inferred one."""
_LONGEST_ERROR = 200
_QUOTED_NAME = re.compile(r"(?<=')\w+(?=')|\w+(?=\(\))|\baclnn\w+")
_OPERATOR_CALL = re.compile(r"torch\.ops\.\w+\.(\w+)")
_ASSERTED = re.compile(r"\bassert .*")
_KERNEL_HASH = re.compile(r"_[0-9a-f]{16,}.*|(?:_\d+)+$")
_BEFORE_THE_MODEL_RUNS = ("install", "import", "config", "load", "devices", "workers")
_PLAIN_ERRORS = ("AssertionError", "IndexError", "KeyError", "TypeError", "ZeroDivisionError")
_OF_A_COMPUTATION = re.compile(r"(?i)tensor|shape|size|index|\bdim|token|kernel|\bacl|stream|Inner\b")
# No feature is suspected of these merely for being on.
_OF_THE_FILES = re.compile(
    r"(?i)tokenizer|checkpoint|safetensors|config\.json|hf_(?:text_)?config|model_type"
)
_OF_THE_MODEL: dict[str | None, tuple[str, ...]] = {"load": ("quantization", MODEL_CODE)}
_SETTING_UP = ("config", "load", "devices", "kv_cache")


def inferred(incident: Incident, evidence: str, torch_npu_class: str | None, knowledge: Knowledge) -> Finding:
    """The finding for an error that no signature knows."""
    traceback = incident.traceback
    kind, values = kind_of(incident, knowledge)
    direct = _direct(incident, knowledge) if kind is None or kind.features or kind.last_resort else []
    if incident.phase == "import" and traceback.engine_frames:
        # Modules are imported whether their features are on or not, so only a caller's frame tells.
        direct = [suspect for suspect in direct if suspect.clue in map(str, traceback.frames)]
    if kind and kind.last_resort and direct:
        kind = None
    # A stack without its error does not show who is to blame.
    in_engine = traceback.error and (direct or (traceback.engine_frames and not traceback.is_echo))
    blame = kind.blame if kind else _blame(incident, direct) if in_engine else None
    runs = incident.phase not in _BEFORE_THE_MODEL_RUNS
    guess = runs and (kind.symptom if kind else blame in (None, "engine"))
    usual = kind.suspects if kind else () if runs or not direct else _OF_THE_MODEL.get(incident.phase, ())
    is_vague = kind and kind.symptom and kind.certainty is Certainty.UNRESOLVED and not kind.phases
    if at_this_point := _of_the_phase(incident, knowledge) if is_vague and not direct else None:
        usual = (*usual, *at_this_point.suspects)
    # Nothing tells that an error without any of these even comes from the engine.
    computes = traceback.exception == "RuntimeError" and bool(_OF_A_COMPUTATION.search(traceback.message))
    is_bare = (computes or traceback.exception in _PLAIN_ERRORS) and not traceback.frames
    is_bare = (
        is_bare or "Worker failed with error" in incident.hit.text or traceback.message.startswith("assert ")
    )
    guess = guess and bool(kind or direct or is_bare or traceback.engine_frames or incident.launch.model)
    guess = guess and bool(direct or not _OF_THE_FILES.search(traceback.error.partition("\n")[0]))
    is_pythons = bool(traceback.exception) and not (kind and kind.certainty is Certainty.UNRESOLVED)
    features = {name: f for name, f in knowledge.features.items() if not (is_pythons and f.fails_on_device)}
    suspects = line_up(direct, usual, features, incident.launch, guess, incident.phase)
    # Code that cannot be turned off is avoided through the features that lead to it.
    has_no_way_out = runs and direct and not direct[0].feature.switches and blame == "unknown"
    if not (guess or has_no_way_out):
        suspects = [suspect for suspect in suspects if suspect.clue or suspect.feature.id in usual]
        if blame in ("unknown", "engine", "model") and incident.phase not in ("serving", "import", "install"):
            named = {suspect.feature.id for suspect in suspects}
            formats = (f for f in features.values() if f.at_start and f.id not in named)
            suspects += [Suspect(f, "", True) for f in formats if is_on(f, incident.launch)]
    if blame not in ("install", "host", "request"):
        suspects = _with_a_newer_model(suspects, incident, knowledge)
    # A kind that lays the blame outside the engine has named a cause of its own.
    suspects = suspects[: MOST_SUSPECTS - bool(kind and kind.en.cause and blame != "engine")]
    values |= {
        "error": _headline(traceback),
        "feature": knowledge.wording(direct[0].feature).title if direct else None,
        "suspect": next((knowledge.wording(s.feature).title for s in suspects[:1] if s.is_on), None),
        "kind": torch_npu_class,
        "pair": _matching_pair(incident, knowledge),
        "model": shell.quote(incident.launch.model or "MODEL"),
    }
    advice = kind or knowledge.advice["feature-failure" if direct else UNKNOWN]
    finding = knowledge.finding(advice, evidence, None, **values)
    is_open = blame == "engine" or kind is None
    if kind is None and blame in ("host", "model"):
        # Bisect searches the engine's settings, and these lie outside them.
        finding = replace(finding, fix="")
    is_specific = kind is not None and blame == "model"
    # What looks like a matter of the model, the launch or the installation is often fixed by a release.
    may_be_fixed = is_open or (blame not in ("host", "request") and advice.certainty is not Certainty.STATED)
    reading = Reading(suspects, blame, is_open, may_be_fixed and incident.phase != "install", is_specific)
    finding = advised(_told_more(finding, at_this_point, values, knowledge), incident, reading, knowledge)
    return replace(finding, aliases=() if finding.id == UNKNOWN else (UNKNOWN,))


def located(finding: Finding, signature: Signature, incident: Incident, knowledge: Knowledge) -> Finding:
    """Add to a signature's finding where it happened and, for a mere symptom, the features at fault."""
    runs = incident.phase not in _BEFORE_THE_MODEL_RUNS
    on_device = signature.asynchronous or signature.symptom
    symptom = on_device or signature.role is not Role.FAULT
    open_question = symptom or signature.certainty in (Certainty.INFERRED, Certainty.UNRESOLVED)
    waited = signature.asynchronous and is_waiting(incident.traceback)
    has_clues = open_question and finding.is_error and incident.phase != "import"
    direct = _direct(incident, knowledge, waited) if has_clues and signature.features else []
    if signature.timeout and not nearest(incident.scan, KERNEL, incident.hit.line):
        # Any operator meets a timeout that came before it, so only optional code and collectives tell.
        direct = [suspect for suspect in direct if suspect.feature.weight or suspect.feature.depends_on]
    has_run = (incident.phase or incident.launch.model) not in ("", "starting")
    guess = runs and signature.features and (on_device or (symptom and has_run))
    is_general = signature.certainty is Certainty.UNRESOLVED and signature.role is not Role.WAITING
    if has_clues and signature.features and is_general and not direct:
        values = {"error": "", "pair": _matching_pair(incident, knowledge)}
        finding = _told_more(finding, _of_the_phase(incident, knowledge), values, knowledge)
    suspects = line_up(direct, signature.suspects, knowledge.features, incident.launch, guess, incident.phase)
    if not symptom:
        # The chip, a field of the request or the weights' format may answer what the signature leaves open.
        seen = (s for s in suspects if has_clues and s.is_on and not s.feature.switches)
        kept = {*signature.suspects, *(s.feature.id for s in seen)}
        suspects = [s for s in suspects if s.clue or s.feature.id in kept]
    elif (
        signature.features
        and finding.is_error
        and not signature.suspects
        and signature.role is not Role.WAITING
    ):
        suspects = _with_a_newer_model(suspects, incident, knowledge)
    else:
        suspects = suspects if signature.features else []
    if direct and _has_own_step(direct[0]):
        # The signature and the stack have each named a cause, which leaves room for one guess.
        suspects = [s for n, s in enumerate(suspects) if n < 2 or s.clue or s.is_on]
    edit = edit_for(signature.change, incident.launch) if signature.change else None
    if symptom and suspects and finding.certainty in (Certainty.VERIFIED, Certainty.STATED):
        cause = f"{finding.cause} {knowledge.phrase('inferred')}"
        finding = replace(finding, certainty=Certainty.INFERRED, cause=cause)
    # A signature of one feature's own messages already names it, and says what to check.
    own = pointed_to(knowledge.features.values(), (), signature.match, incident.launch)
    is_news = bool(direct) and all(direct[0].feature is not suspect.feature for suspect in own)
    # A fault on the device says nothing of its cause, so a feature that is known to be on says more.
    is_seen_on = bool(on_device and suspects and suspects[0].is_on and not direct)
    is_bare_fault = on_device and not direct and signature.certainty is Certainty.UNRESOLVED
    has_step = any(_has_own_step(s) and (s.clue or (s.is_on and not s.feature.default)) for s in suspects)
    if symptom:
        first = knowledge.wording(suspects[0].feature).title if suspects else None
        names = {"feature": first if is_news else None, "suspect": first if is_seen_on else None}
        kernel = next((kernel for kernel in _kernels(incident)[:1] if kernel not in finding.title), None)
        title = knowledge.phrase("in_feature", title=finding.title, kernel=kernel, **names)
        finding = replace(finding, title=title)
    reading = Reading(
        suspects,
        steps_first=symptom and (is_seen_on or (is_news and has_step) or is_bare_fault),
        may_be_fixed=(symptom and bool(suspects)) or (open_question and bool(direct) and finding.is_error),
        is_specific=not (symptom and is_news),
        waited=waited,
        edit=edit,
    )
    return advised(finding, incident, reading, knowledge)


def _of_the_phase(incident: Incident, knowledge: Knowledge) -> ExceptionKind | None:
    """The kind that tells what usually fails in this phase of the start."""
    kinds = (kind for kind in knowledge.exceptions.values() if kind.last_resort and not kind.error)
    return next((kind for kind in kinds if incident.phase in kind.phases), None)


def _told_more(
    finding: Finding, kind: ExceptionKind | None, values: Mapping[str, object], knowledge: Knowledge
) -> Finding:
    """An echo, a crash or a general code says little, so the phase's usual causes and steps are added."""
    if kind is None:
        return finding
    more, space = knowledge.finding(kind, "", None, **values), knowledge.joint("space")
    cause = more.cause.removesuffix(knowledge.phrase(kind.certainty.value)).strip()
    return replace(
        finding,
        cause=before_grade(finding.cause, f"\n{cause}" if cause else "", knowledge),
        fix=space.join(filter(None, [more.fix, finding.fix])),
    )


def _has_own_step(suspect: Suspect) -> bool:
    return bool(suspect.feature.switches or suspect.feature.en.fix)


def _with_a_newer_model(suspects: list[Suspect], incident: Incident, knowledge: Knowledge) -> list[Suspect]:
    """A release that is older than its support for the model is a prime suspect."""
    _, family = identify(incident.launch, knowledge)
    if not (family and is_older(incident.launch, family.since)):
        return suspects
    others = [suspect for suspect in suspects if suspect.feature.id != MODEL_CODE]
    # Images for one model come out before its release does, so a feature in the stack still comes first.
    at = int(bool(others and others[0].clue and others[0].feature.switches))
    others.insert(at, Suspect(knowledge.features[MODEL_CODE], family.name, True))
    return others[:MOST_SUSPECTS]


def without_a_failure(finding: Finding, scans: Sequence[Scan], knowledge: Knowledge) -> Finding:
    """Add to the finding of a log with no error what a hang, or wrong output, would point to."""
    scan = scans[0]
    launch = logged_launch([one.notes for one in scans], scan.lines)
    if dumped := _stalled(scans):
        scan, stack, others = dumped
        direct = pointed_to(knowledge.features.values(), stack.frames, (), launch)
        suspects = line_up(direct, (), knowledge.features, launch, True)
        values = {
            "process": stack.process,
            "place": stack.engine_frames[-1],
            "others": others,
            "feature": knowledge.wording(direct[0].feature).title if direct else None,
            "model": shell.quote(launch.model or "MODEL"),
        }
        finding = knowledge.finding("stack-dump", f"line {stack.start}", None, **values)
        incident = Incident(scan, Hit(stack.line, b""), stack, launch, phase_of(stack))
        return advised(finding, incident, Reading(suspects, steps_first=True), knowledge)
    suspects = line_up((), (), knowledge.features, launch, True) if launch.model or launch.flags else []
    suspects = [suspect for suspect in suspects if suspect.feature.switches]
    steps = steps_for(suspects, launch, knowledge)[0]
    if not steps:
        return finding
    if finding.certainty is not Certainty.VERIFIED:
        names = knowledge.joint("semicolon").join(knowledge.wording(s.feature).title for s in suspects)
        likeliest = "\n" + knowledge.phrase("silent_suspects", features=names)
        finding = replace(finding, cause=before_grade(finding.cause, likeliest, knowledge))
    return replace(finding, fix="\n".join([finding.fix, knowledge.phrase("if_misbehaving"), *steps]))


def of_a_symptom(
    symptom: SeenSymptom, scans: Sequence[Scan], around: Surroundings, knowledge: Knowledge
) -> Finding:
    """The finding for what the user saw and no line shows."""
    incident = incident_without_error(scans, around)
    suspects = line_up((), symptom.suspects, knowledge.features, incident.launch, True, "serving")
    finding = knowledge.finding(symptom, "", None, model=shell.quote(incident.launch.model or "MODEL"))
    return advised(finding, incident, Reading(suspects, steps_first=True), knowledge)


def _stalled(scans: Sequence[Scan]) -> tuple[Scan, Traceback, StackFrame | None] | None:
    """The dumped stack that tells most about a hang, and where the other processes stand instead.

    Ranks that wait in a collective all stand alike, and the one that they wait for stands elsewhere.
    """
    dumps = [(scan, t) for scan in scans for t in scan.tracebacks if t.is_dump and t.engine_frames]
    mains = [pair for pair in dumps if pair[1].is_main] or dumps
    # With asynchronous scheduling, every main thread may be idle while another waits for the device.
    in_worker = [pair for pair in dumps if "/worker/" in pair[1].engine_frames[-1].module]
    dumps = [pair for pair in mains if not is_idle(pair[1])] or in_worker or mains
    if not dumps:
        return None
    places = Counter(stack.engine_frames[-1] for _, stack in dumps)
    scan, stack = min(dumps, key=lambda pair: (places[pair[1].engine_frames[-1]], -len(pair[1].frames)))
    common, count = places.most_common(1)[0]
    return scan, stack, common if count > places[stack.engine_frames[-1]] else None


def _blame(incident: Incident, direct: Sequence[Suspect]) -> str:
    """An error that the code foresaw is a refusal, or a report of trouble outside. Any other is a bug."""
    traceback = incident.traceback
    foreseen = traceback.is_deliberate or raise_site(traceback.message) is not None
    foreseen = foreseen and traceback.exception != "AssertionError"
    in_library = traceback.frames and not re.match("vllm|torch|numpy", traceback.frames[-1].package)
    if direct and direct[0].feature.depends_on and (foreseen or in_library):
        return direct[0].feature.depends_on
    return "launch" if foreseen and incident.phase in _SETTING_UP else "engine"


def kind_of(incident: Incident, knowledge: Knowledge) -> tuple[ExceptionKind | None, dict[str, object]]:
    traceback = incident.traceback
    places = list(map(str, traceback.frames))
    # An `assert` with no message says what it means in its source.
    said = [traceback.error, *(frame.source for frame in traceback.frames[-1:] if not traceback.message)]
    relation, factor = relation_of(traceback.error) or (None, None)
    is_deliberate = traceback.is_deliberate or (not places and raise_site(traceback.message) is not None)
    for kind in sorted(knowledge.exceptions.values(), key=lambda kind: kind.last_resort):
        if kind.sizes not in (None, relation):
            continue
        if kind.deliberate not in (None, is_deliberate):
            continue
        if kind.phases and incident.phase not in kind.phases:
            continue
        tests = ((kind.error, said), (kind.raised_in, places[-1:]), (kind.through, places[::-1]))
        found = [next(filter(None, map(test.search, texts)), None) for test, texts in tests if test]
        if all(found):
            named = {k: v for match in found if match for k, v in match.groupdict().items() if v}
            return kind, {"factor": factor, **named}
    return None, {}


def _direct(incident: Incident, knowledge: Knowledge, waited: bool = False) -> list[Suspect]:
    traceback, launch = incident.traceback, incident.launch
    has_own = not (waited or traceback.is_echo)
    texts = [traceback.error.replace(launch.model, "") if has_own else "", *_kernels(incident)]
    stacks = [traceback.frames] if has_own else []
    if has_own:
        # A paste of interleaved ranks, or of several excerpts, has one stack in several parts.
        near = (t for t in incident.scan.tracebacks if abs(t.line - traceback.line) <= NEAR)
        stacks += [t.frames for t in near if not (t.exception or t.is_dump)]
        stacks += [[StackFrame(traceback.logger, "")]] if traceback.logger and not traceback.frames else []
        # The paste may have lost the frames that lie between its last one and the error.
        is_whole = traceback.frames and traceback.frames[-1].source.startswith(("raise ", "assert "))
        if not is_whole and (site := raise_site(traceback.message)):
            stacks[0] = [*traceback.frames, site]
    found = (pointed_to(knowledge.features.values(), frames, texts, launch) for frames in stacks or [[]])
    suspects = next(filter(None, found), [])
    # Where there is a stack, its last frame already tells who uses the message's identifiers.
    is_placed = traceback.engine_frames and suspects
    headline = texts[0].partition("\n")[0]
    quoted = [] if is_placed else _QUOTED_NAME.findall(headline)
    if has_own and not suspects:
        code = [frame.source for frame in traceback.frames[-1:]] or [headline]
        quoted = [*_ASSERTED.findall(code[0]), *quoted]
    words = " ".join([*texts[1:], *quoted])
    guards = guarding_features(traceback.engine_frames, traceback.message) if has_own else ()
    named = ((word, knowledge.features[name]) for word, name in (*guards, *telling_identifiers(words)))
    told = [Suspect(one, word, on) for word, one in named if (on := is_on(one, launch)) is not False][:1]
    is_surer = told and not (suspects and suspects[0].feature.weight >= told[0].feature.weight)
    return [*told, *suspects] if is_surer else suspects or _beside_the_stack(incident, knowledge)


def _beside_the_stack(incident: Incident, knowledge: Knowledge) -> list[Suspect]:
    """The feature that native frames or generated code name, or a line of source whose frame was cut off."""
    # HCCL's watchdog stands in the native frames of any failure.
    features = (f for f in knowledge.features.values() if f.id != "collectives")
    names = list(native_names(incident.hit.line, incident.scan))
    source = source_above(incident.traceback.line, incident.scan)
    source = "" if any(source.startswith(f.source) for f in incident.traceback.frames if f.source) else source
    names += [] if is_waiting(Traceback(0, message=source)) else [source]
    # A compiled model's frames are of generated code, which names only the operator that it calls.
    called = [name for frame in incident.traceback.frames for name in _OPERATOR_CALL.findall(frame.source)]
    names += [] if is_waiting(incident.traceback) else called[-1:]
    return pointed_to(features, (), names, incident.launch)[:1]


def _kernels(incident: Incident) -> list[str]:
    """The kernel that the device reports as faulty, or else the operator that CANN did not launch."""
    for patterns in (KERNEL, OPERATOR[:1], REFUSING):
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
