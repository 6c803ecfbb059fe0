"""Trials that fail in another way.

Such a trial neither clears nor blames its switches. It was a fluke, or it shows a second fault that the first
had hidden (`Evidence` sees to those), or one of its switches breaks the launch and has to be set aside.
"""

from itertools import accumulate
from operator import or_

from ascend_cli.search.logic.evidence import Evidence, Run
from ascend_cli.search.logic.order import main_row
from ascend_cli.search.logic.sets import within
from ascend_cli.search.logic.trials import Purpose, Switch, Undecided


def settle_other_failures(evidence: Evidence) -> None:
    # What goes wrong in a control is the control's own business.
    while runs := [
        run
        for run in evidence.unexplained
        if run.trial.ask.purpose in (Purpose.SEARCH, Purpose.CONFIRM) and not _was_fluke(evidence, run)
    ]:
        row = list(main_row(evidence).switches)
        _settle(evidence, runs[0], row)


def _was_fluke(evidence: Evidence, run: Run) -> bool:
    again = sum(other.applied == run.applied for other in evidence.runs) > 1
    return again and evidence.times_seen[run.trial.seen.failure] == 1


def _settle(evidence: Evidence, run: Run, row: list[Switch]) -> None:
    had = [switch for switch in run.trial.ask.switches if evidence.usable(switch)]
    if evidence.times_seen[run.trial.seen.failure] == 1:
        raise evidence.needs(Purpose.SEARCH, had)
    named = run.trial.seen.suspects[0] if run.trial.seen.suspects and evidence.goal.hints else ()
    for wider in ([*had, *(s for s in row if s.name in named and s not in had)], row):
        if not any(other.applied == evidence.set_of(wider) for other in evidence.runs):
            raise evidence.needs(Purpose.SEARCH, wider)
    everything = evidence.set_of(row)
    broken = [other for other in evidence.runs if other.applied == everything and not other.trial.passed]
    spoiled = broken[-1] if broken else run
    spoiler = _first_to_bring(evidence, spoiled.trial.seen.failure, row)
    evidence.set_aside(spoiler, f"With it the launch fails in another way: {spoiled.trial.seen.summary}")


def _first_to_bring(evidence: Evidence, signature: str | None, row: list[Switch]) -> Switch:
    starts = list(accumulate((evidence.set_of([switch]) for switch in row), or_, initial=0))
    has = [run.applied for run in evidence.runs if run.trial.seen.failure == signature]
    lacks = {run.applied for run in evidence.runs}.difference(has)
    high = next((n for n, start in enumerate(starts) if any(within(applied, start) for applied in has)), 0)
    if high == 0:
        raise Undecided("The results conflict: trials fail in several ways, whatever is switched.")
    low = max(n for n in range(high) if n == 0 or starts[n] in lacks)
    if high - low > 1:
        raise evidence.needs(Purpose.SEARCH, row[: (low + high) // 2])
    return row[low]
