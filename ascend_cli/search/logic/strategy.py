"""From the trials so far to the next one, or to the answer.

The step is a function of the history alone, and is reasoned out afresh each time. So a trial that contradicts
an earlier belief corrects it, and a search that is resumed goes on exactly where it was.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from ascend_cli.search.logic.evidence import Evidence
from ascend_cli.search.logic.halving import smallest_cure
from ascend_cli.search.logic.order import main_row
from ascend_cli.search.logic.rivals import examine
from ascend_cli.search.logic.sets import SwitchSets, within
from ascend_cli.search.logic.spoilers import settle_other_failures
from ascend_cli.search.logic.trials import (
    WRONG_OUTPUT,
    Answer,
    Ask,
    Cause,
    Goal,
    Kind,
    Needs,
    Purpose,
    Seen,
    Switch,
    Trial,
    Undecided,
    Verdict,
)

Runner = Callable[[Ask, Sequence[Trial]], Seen]

_MOST_VOID = 3
_LEAST_PASSES = 2
_THIN = 7
# The share of the budget after which no more is spent on what the cure does not need.
_LEISURE = 0.6


def search(goal: Goal, run: Runner, earlier: Sequence[Trial] = ()) -> tuple[Answer, list[Trial]]:
    history, sets = list(earlier), SwitchSets()
    while isinstance(step := _next_step(goal, history, sets), Ask):
        history.append(Trial(step, run(step, history)))
    return step, with_hindsight(history)


def _next_step(goal: Goal, history: Sequence[Trial], sets: SwitchSets) -> Ask | Answer:
    sets.follow(history)
    history = with_hindsight(history)
    first = first_failure(history)
    evidence = Evidence(goal, history, first, sets) if first else None
    try:
        if len(history) >= _MOST_VOID and all(trial.seen.void for trial in history[-_MOST_VOID:]):
            raise Undecided(f"{_MOST_VOID} trials in a row were void: {history[-1].seen.summary}")
        answer = _answer(evidence, history) if evidence else _reproduce(goal, history)
    except Needs as needed:
        if len(history) < goal.budget:
            return needed.ask
        answer = Answer(Verdict.INCONCLUSIVE, reason=f"The budget of {goal.budget} trials ran out.")
    except Undecided as why:
        answer = Answer(Verdict.INCONCLUSIVE, reason=str(why))
    if not evidence:
        return answer
    return replace(
        answer,
        signature=evidence.signature,
        failure_rate=evidence.strikes / (evidence.strikes + evidence.misses),
        not_cleared=evidence.not_cleared,
        recorded=evidence.recorded,
    )


def first_failure(history: Sequence[Trial]) -> Trial | None:
    return next((t for t in history if not t.ask.switches and t.seen.failure and not t.seen.void), None)


def with_hindsight(history: Sequence[Trial]) -> list[Trial]:
    """The history in which a trial whose output has turned out to be wrong has failed."""
    judged = list(history)
    for number, trial in enumerate(history, 1):
        for place in trial.seen.disproves:
            summary = f"Its output differs from that of trial {number}."
            seen = replace(judged[place].seen, failure=WRONG_OUTPUT, summary=summary, round=1)
            judged[place] = Trial(judged[place].ask, seen)
    return judged


def _reproduce(goal: Goal, history: Sequence[Trial]) -> Answer:
    """Every second attempt goes without the recorder, whose waits may hide the failure."""
    attempts = [t for t in history if t.ask.purpose is Purpose.REPRODUCE and not t.seen.void]
    _need_reference(attempts, history, recorded=True)
    if len(attempts) < goal.attempts:
        raise Needs(Ask(Purpose.REPRODUCE, recorded=len(attempts) % 2 == 0))
    return Answer(
        Verdict.NOT_REPRODUCED, reason=f"The launch passed {len(attempts)} times out of {len(attempts)}."
    )


def _need_reference(passes: Sequence[Trial], history: Sequence[Trial], recorded: bool) -> None:
    """Output is compared with that of the plainest launch: everything switched."""
    tried = any(trial.ask.purpose is Purpose.REFERENCE and not trial.seen.void for trial in history)
    if passes and all(trial.seen.unchecked for trial in passes) and not tried:
        offers = (switch for trial in history for switch in trial.seen.offers)
        if plainest := tuple(s for s in offers if s.kind is not Kind.SYNC and not s.broad):
            raise Needs(Ask(Purpose.REFERENCE, plainest, recorded=recorded))


def _answer(evidence: Evidence, history: Sequence[Trial]) -> Answer:
    goal = evidence.goal
    cure = _cure(evidence)
    # A pass without the cure may mean that it is none, and that is cheaper to settle than a rival.
    if evidence.misses or _stray_passes(evidence, [Cause(switch) for switch in cure]):
        _confirm(evidence, cure)
    leisure = goal.thorough and len(history) < _LEISURE * goal.budget
    causes = examine(evidence, cure, widely=leisure and (evidence.lengthens or not evidence.misses))
    cure = [cause.switch for cause in causes]
    doubt = _confirm(evidence, cure, _stray_passes(evidence, causes))
    # A cure that passed by luck makes the true one look like its alternative.
    contested = any(cause.alternatives for cause in causes)
    if contested and len(evidence.passes(evidence.set_of(cure))) <= _LEAST_PASSES:
        raise evidence.needs(Purpose.CONFIRM, cure)
    _need_reference(evidence.passes(evidence.set_of(cure)), history, evidence.recorded)
    return Answer(Verdict.FOUND, tuple(causes), 1 - doubt, follows=_follows(evidence, leisure))


def _follows(evidence: Evidence, leisure: bool) -> str | None:
    """A flaky operator strikes on a card at random, so one card is named only after enough failures on it."""
    placed = [run.trial.seen for run in evidence.failed if run.trial.seen.cards]
    if not placed or placed[0].card_count < 2:
        return None
    if len({card for seen in placed for card in seen.cards}) > 1:
        return "operator"
    if placed[0].card_count ** (1 - len(placed)) <= 1 - evidence.goal.confidence:
        return "card"
    if leisure and evidence.failed[-1].trial.seen.cards:
        raise evidence.needs(Purpose.CONTROL, [])
    return None


def _cure(evidence: Evidence) -> list[Switch]:
    settle_other_failures(evidence)
    row = main_row(evidence)
    if cure := smallest_cure(evidence, row):
        return cure
    # A lower graph mode has faults of its own, which may look the same and hide a cure.
    modes = [switch for switch in row.switches if switch.kind is Kind.GRAPH]
    for mode in modes:
        evidence.set_aside(mode, "The launch fails in this graph mode too.")
    if modes:
        return _cure(evidence)
    if not row.switches:
        raise Undecided("The failure was reproduced, but there is nothing to switch.")
    raise Undecided("The failure stays with everything switched that can be.")


def _stray_passes(evidence: Evidence, causes: Sequence[Cause]) -> int:
    """The passes that these causes do not account for. They are taken to be misses."""
    stops = [[evidence.set_of([s]) for s in (cause.switch, *cause.alternatives)] for cause in causes]
    return sum(
        not all(any(within(stop, applied) for stop in options) for options in stops)
        for applied in evidence.open_passes
    )


def _confirm(evidence: Evidence, cure: Sequence[Switch], stray: int = 0) -> float:
    """Both ways: it passes with the cure, and since it first did, it has failed again without."""
    applied = evidence.set_of(cure)
    passes = evidence.passes(applied)
    if not passes:
        raise evidence.needs(Purpose.CONFIRM, cure)
    since = next(place for place, run in enumerate(evidence.runs) if run.trial is passes[0])
    if not any(run.trial.seen.failure == evidence.signature for run in evidence.runs[since:]):
        raise evidence.needs(Purpose.CONTROL, [])
    # A suspect that passes has had no halving to bear it out, and each further culprit is one more guess.
    thin = len(cure) > 1 or len(evidence.runs) < _THIN
    doubt = evidence.prove(Purpose.CONFIRM, cure, thin and not evidence.lengthens, stray)
    if len(passes) < _LEAST_PASSES or all(trial.ask.purpose is not Purpose.CONFIRM for trial in passes):
        raise evidence.needs(Purpose.CONFIRM, cure)
    return doubt
