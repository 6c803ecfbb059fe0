"""What a failure shows of its cause: the doctor's reading, the recorder's suspects, and the requests."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path

from ascend_cli.accuracy.locate import COMPILED, DRAFTS, GRAPH, KERNEL, Location
from ascend_cli.base.errors import UsageError
from ascend_cli.base.findings import root_cause
from ascend_cli.base.text import read_blocks
from ascend_cli.bisect.config_keys import as_logged, knowledge
from ascend_cli.bisect.switches import graph_name
from ascend_cli.client.traffic import Traffic
from ascend_cli.launch.launch import Launch
from ascend_cli.logs.explain import log_findings
from ascend_cli.logs.launches import LoggedLaunch
from ascend_cli.logs.matching import scanner_for
from ascend_cli.logs.scan import Scan
from ascend_cli.logs.suspects import is_waiting, pointed_to
from ascend_cli.monitor.node_folders import saved_states
from ascend_cli.monitor.outcome import Outcome, Verdict
from ascend_cli.monitor.run_folder import RunRecord
from ascend_runtime.operator_kinds import GRAPH_REPLAY
from ascend_runtime.recorder.suspects import RankState, State, suspects

_MOST_FRAMES = 40
_COMPARED = {
    GRAPH: "graphs",
    COMPILED: "fusion-passes",
    DRAFTS: "speculation",
    "cache hit": "prefix-caching",
    "chunked": "chunked-prefill",
}
_ABOUT_THE_DEVICE = (Verdict.HANG, Verdict.CRASH)


@dataclass(frozen=True)
class Clues:
    """It holds nothing of a request's text. The names of the fields are keys of the journal."""

    verdict: Verdict | None = None
    on_device: bool = False
    """The device stalled or reported a fault, so the host's stack shows only where it waited."""
    diagnosed: tuple[str, ...] = ()
    """The features that the doctor suspects, likeliest first."""
    in_stack: tuple[str, ...] = ()
    """The features whose code or names are in the error's traceback, likeliest first."""
    frames: tuple[str, ...] = ()
    """That traceback's frames in the engine, as `file:function`, innermost first."""
    recorded: tuple[str, ...] = ()
    """The operators that the recorder suspects, likeliest first."""
    certain: bool = False
    """The device's own events single out the first of them."""
    in_graph: bool = False
    idle: bool = False
    """Requests hung although the device had finished all that it was given."""
    only_when_failing: tuple[str, ...] = ()
    """The operators that the failing requests ran, and those that passed did not."""
    kinds: tuple[str, ...] = ()
    """The kinds of request, and the traits of their batch, that met the failure and had never passed."""
    known: tuple[str, ...] = ()
    """The switches that the launch's known faults call for."""
    recognised: tuple[str, ...] = ()
    """The switches of the known fault whose signature is in the log."""
    located: tuple[str, ...] = ()
    """The operators at which the output first goes wrong."""
    located_in: tuple[str, ...] = ()
    """The features without which the values are right."""
    role: str = ""
    """The role at fault, in a launch with roles."""


def clues_of(
    outcome: Outcome,
    launch: Launch | None,
    known_faults: bool = True,
    only_when_failing: Sequence[str] = (),
    log: Path | None = None,
) -> Clues:
    """Reads a failed trial. Without `log`, the end of the log that the outcome holds is read."""
    verdict = outcome.failure.verdict if outcome.failure else None
    role = outcome.failure.role if outcome.failure else ""
    launch = launch and launch.roles.get(role, launch)
    clues = replace(_of_the_log(verdict, launch, log or outcome.evidence.log_tail, known_faults), role=role)
    kinds = tuple(outcome.suspect_kinds) or _traits(outcome.traffic)
    clues = replace(clues, kinds=kinds, only_when_failing=tuple(only_when_failing))
    return _with_recorder(clues, outcome.evidence.ranks)


def clues_of_run(run: RunRecord, launch: Launch | None, known_faults: bool = True) -> Clues:
    """Reads the failure of an earlier run. Its log is read anew, with today's knowledge."""
    verdict = run.failure.verdict if run.failure else None
    role, roles = run.failure.role if run.failure else "", launch.roles if launch else {}
    launch = launch and launch.roles.get(role, launch)
    clues = replace(_of_the_log(verdict, launch, run.folder / "engine.log", known_faults), role=role)
    # The recording may have moved on while the engine was stopped, so the run's own result decides.
    ranks = saved_states(run.folder / (role if role in roles else ""))
    if ranks and tuple(suspects(ranks)) == run.suspects:
        clues = _with_recorder(clues, ranks)
    elif verdict in _ABOUT_THE_DEVICE:
        clues = replace(clues, recorded=run.suspects)
    return replace(clues, kinds=_traits(run.traffic))


def with_earlier(clues: Clues, earlier: Clues | None) -> Clues:
    """Fills what these clues lack from those of an earlier failure of the same kind."""
    if earlier is None or earlier.verdict != clues.verdict:
        return clues
    of_recorder = ("recorded", "certain", "in_graph", "idle") if clues.recorded or clues.idle else ()
    lacking = (one.name for one in fields(Clues) if not getattr(clues, one.name))
    return replace(clues, **{name: getattr(earlier, name) for name in lacking if name not in of_recorder})


def with_location(clues: Clues, found: Location | None) -> Clues:
    if found is None or found.first is None:
        return clues
    features = (feature for words, feature in _COMPARED.items() if words in (found.comparison or ""))
    # Outside a kernel, the first wrong value names an operator only if no other lies there.
    named = found.comparison == KERNEL or found.operator
    return replace(clues, located=found.suspects if named else (), located_in=tuple(features))


def _with_recorder(clues: Clues, ranks: Sequence[RankState]) -> Clues:
    if not ranks or clues.verdict not in _ABOUT_THE_DEVICE:
        return clues
    first, names = ranks[0], suspects(ranks)
    return replace(
        clues,
        recorded=tuple(names[:1] if first.certain else names),
        certain=first.certain,
        idle=clues.verdict is Verdict.HANG and all(rank.state is State.IDLE for rank in ranks),
        in_graph=bool(first.marker or (first.entry and first.entry.call.operator == GRAPH_REPLAY)),
    )


def _traits(traffic: Traffic | None) -> tuple[str, ...]:
    differences = traffic.batch.differences if traffic and traffic.batch else ()
    return tuple(dict.fromkeys(trait for difference in differences for trait in difference.traits))


def _of_the_log(verdict: Verdict | None, launch: Launch | None, log: Path | str, known_faults: bool) -> Clues:
    base = knowledge() if known_faults else knowledge().without_faults()
    scans: list[Scan] = []
    with contextlib.suppress(UsageError):
        blocks = read_blocks(log) if isinstance(log, Path) else [log.encode(errors="replace") + b"\n"]
        scans.append(scanner_for(base).scan("log", blocks))
    cause = root_cause(log_findings(scans, base, launch.soc.family if launch else None))
    signature = base.signatures.get(cause.id) if cause else None
    roots = (whole.root() for scan in scans for whole in scan.tracebacks if not whole.is_dump)
    stacks = [root for root in roots if root.engine_frames and not root.is_echo and not root.is_ignored]
    # A log may hold errors that the server survived, so the stack must be that of the root cause.
    error = next((s for s in stacks if cause and str(s.engine_frames[-1]) in cause.evidence), None)
    on_device = verdict is Verdict.HANG or bool(signature and signature.asynchronous)
    if error and on_device and is_waiting(error):
        error = None
    seen = as_logged(launch, launch.graph_mode) if launch else LoggedLaunch()
    pointed = pointed_to(base.features.values(), error.frames, [error.error], seen) if error else []
    return Clues(
        verdict,
        on_device,
        diagnosed=cause.suspects if cause else (),
        in_stack=tuple(suspect.feature.id for suspect in pointed),
        frames=tuple(map(str, reversed(error.engine_frames)))[:_MOST_FRAMES] if error else (),
        known=known_switches(launch) if launch and known_faults else (),
        recognised=known_switches(launch, cause.id) if launch and known_faults and cause else (),
    )


def known_switches(launch: Launch, finding: str | None = None) -> tuple[str, ...]:
    """The switches that work around the launch's known faults, or only the fault with this finding."""
    names: list[str] = []
    for fault in launch.resolution.faults:
        if finding is None or finding in fault.ids:
            names += fault.fallbacks
            names += [fault.id] if fault.flags or fault.env else []
            names += [graph_name(mode)] if (mode := fault.graph_modes.get(launch.graph_mode)) else []
    return tuple(names)
