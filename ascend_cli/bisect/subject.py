"""What is bisected, an engine or any command, and how both read a trial's recordings and failure."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from ascend_cli.bisect.outputs import GARBLED
from ascend_cli.bisect.search import first_failure, with_hindsight
from ascend_cli.bisect.switches import FailingLaunch, operator_of, operator_switches, operators_run, sync_name
from ascend_cli.bisect.trials import WRONG_OUTPUT, Purpose, Switch, SwitchKind, Trial, TrialResult, TrialSpec
from ascend_cli.monitor.outcome import Failure, Phase, Verdict
from ascend_runtime.recorder.suspects import RankState, State, suspects
from ascend_runtime.reports import Report, workers

Show = Callable[[object], None]


@dataclass(frozen=True)
class Remedy:
    """A cure, in the forms in which it can be used."""

    lines: Mapping[str, str] = field(default_factory=dict)
    """For a shell, each under a sentence that says what it is for."""
    env: Mapping[str, str | None] = field(default_factory=dict)
    flags: tuple[str, ...] = ()
    recipe: Path | None = None
    warnings: tuple[str, ...] = ()


class Subject(Protocol):
    virtual: bool

    def run(self, spec: TrialSpec, history: Sequence[Trial], folder: Path, show: Show) -> TrialResult: ...

    def remedy(self, cure: Sequence[Switch], folder: Path) -> Remedy: ...


_AT_FAULT = (State.STALLED, State.RAISED, State.ABSENT)


def offered(history: Iterable[Trial]) -> dict[str, Switch]:
    return {switch.name: switch for trial in history for switch in trial.result.offers}


def new_operators(
    base: FailingLaunch, spec: TrialSpec, failed: bool, reports: Sequence[Report], history: Sequence[Trial]
) -> list[Switch]:
    """With one fault out of the way, the next may lie in an operator that the first had kept from running."""
    if spec.purpose is Purpose.REPRODUCE or (failed and spec.purpose in (Purpose.SEARCH, Purpose.CONFIRM)):
        return list(operator_switches(base, reports, offered(history)))
    return []


def by_cost(switches: Iterable[Switch]) -> tuple[Switch, ...]:
    """aten operators first: a `torch` tier in a graph would put a faulty one back to work."""
    return tuple(sorted(switches, key=lambda switch: (switch.cost, not switch.name.startswith("aten::"))))


def recorder_suspects(states: Sequence[RankState]) -> tuple[str, ...]:
    """An operator without a fallback is in the search under the name of its synchronised form."""
    names = suspects(states)
    names = names[:1] if states and states[0].certain else names
    return (*names, *map(sync_name, names))


def in_a_kernel(states: Iterable[RankState]) -> bool:
    return any(state.state in (State.STALLED, State.RAISED) for state in states)


def cards_at_fault(states: Iterable[RankState]) -> tuple[str, ...]:
    reports = workers(state.report for state in states if state.state in _AT_FAULT)
    return tuple(f"rank {r.rank}" + ("" if r.device is None else f" (card {r.device})") for r in reports)


def ineffective_operators(spec: TrialSpec, reports: Sequence[Report], passed: bool) -> dict[str, str]:
    """An operator that never ran had no part in a failure. But then it cured nothing either."""
    found = {}
    for switch in spec.switches:
        if (name := operator_of(switch)) is None:
            continue
        for report in workers(reports):
            applied = report.synchronised if switch.kind is SwitchKind.SYNC else report.switched
            if name in report.refused and name not in applied:
                found[switch.name] = f"It was not switched: {report.refused[name]}."
            elif report.calls.get(name) and name not in applied:
                found[switch.name] = f"It ran as before on rank {report.rank}."
        if passed and len(spec.switches) == 1 and name not in operators_run(reports):
            found.setdefault(switch.name, "It was never called in the trial that switched it.")
    return found


def details(states: Sequence[RankState], reports: Sequence[Report]) -> dict[str, Any]:
    """For the report: each rank's state, and the arguments with which each operator was last called."""
    calls = {name: call for report in reversed(reports) for name, call in report.last_calls.items()}
    calls |= {state.entry.call.operator: state.entry.call for state in reversed(states) if state.entry}
    return {
        "ranks": [str(state) for state in states],
        "operators": operators_run(reports),
        "calls": {name: call.to_json() for name, call in calls.items()},
    }


_AT_START = " at start-up"
_STALLS = ("hang", "timeout")


def signature_of(failure: Failure, suspects: Sequence[str], history: Sequence[Trial]) -> str:
    own = _sort(failure) + _AT_START * (failure.stage is Phase.STARTUP)
    return as_first(own, suspects, history)


def crash(cause: str) -> str:
    """`cause` is the id of the log's diagnosis."""
    return "timeout" if "timeout" in cause else f"crash ({cause})"


def as_first(own: str, suspects: Sequence[str], history: Sequence[Trial]) -> str:
    """The first failure's signature, if this is that failure in another guise.

    A stall ends in a timeout or is called a hang, whichever limit is shorter. And a fault that waits for its
    Nth call strikes during start-up in one graph mode, and under load in another.
    """
    first = first_failure(with_hindsight(history))
    if first is None or first.result.failure is None:
        return own
    theirs = first.result.failure
    sorts = {signature.removesuffix(_AT_START) for signature in (own, theirs)}
    same_place = bool(first.result.suspects and set(suspects) & set(first.result.suspects[0]))
    same_stage = own.endswith(_AT_START) == theirs.endswith(_AT_START)
    return theirs if (len(sorts) == 1 or sorts <= set(_STALLS)) and (same_stage or same_place) else own


def _sort(failure: Failure) -> str:
    if failure.verdict is Verdict.HANG:
        return "hang"
    if failure.verdict is Verdict.GARBLED:
        return WRONG_OUTPUT if failure.cause == WRONG_OUTPUT else GARBLED
    return crash(failure.cause) if failure.verdict is Verdict.CRASH else f"errors ({failure.cause})"
