"""What the ranks' reports and recordings say about one trial."""

from collections.abc import Iterable, Sequence
from typing import Any

from ascend_cli.search.logic.trials import Ask, Kind, Purpose, Switch, Trial
from ascend_cli.search.operators import Base, operator_of, operator_switches, operators_run, sync_name
from ascend_runtime.recorder.suspects import RankState, State, suspects
from ascend_runtime.reports import Report, workers

_AT_FAULT = (State.STALLED, State.RAISED, State.ABSENT)


def offered(history: Iterable[Trial]) -> dict[str, Switch]:
    return {switch.name: switch for trial in history for switch in trial.seen.offers}


def new_operators(
    base: Base, ask: Ask, failed: bool, reports: Sequence[Report], history: Sequence[Trial]
) -> list[Switch]:
    """With one fault out of the way, the next may lie in an operator that the first had kept from running."""
    if ask.purpose is Purpose.REPRODUCE or (failed and ask.purpose in (Purpose.SEARCH, Purpose.CONFIRM)):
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


def ineffective_operators(ask: Ask, reports: Sequence[Report], passed: bool) -> dict[str, str]:
    """An operator that never ran had no part in a failure. But then it cured nothing either."""
    found = {}
    for switch in ask.switches:
        if (name := operator_of(switch)) is None:
            continue
        for report in workers(reports):
            applied = report.synchronised if switch.kind is Kind.SYNC else report.switched
            if name in report.refused and name not in applied:
                found[switch.name] = f"It was not switched: {report.refused[name]}."
            elif report.calls.get(name) and name not in applied:
                found[switch.name] = f"It ran as before on rank {report.rank}."
        if passed and len(ask.switches) == 1 and name not in operators_run(reports):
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
