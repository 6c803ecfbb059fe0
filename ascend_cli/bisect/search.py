"""The search of `ascend bisect`: from the trials so far to the next trial, or to the answer.

What is searched
----------------
A launch fails. A *switch* is one change that might stop the failure: an operator's fallback, a setting or a
lower graph mode. A *trial* runs the launch with a set of switches, and passes or fails. The search looks for
a *cure*: a set with which the launch passes, and from which no switch can be left out. It does no I/O. The
caller's `Runner` runs each trial, and the results tell the search which switches exist and what their odds
are.

What a trial costs
------------------
A *start* of the engine takes minutes, and all else takes seconds. A running engine can take and give back
*live* switches, and can run further *rounds* of the load that provoked the failure. So a trial costs a start
only if it changes another switch, or if the last one ended in a hang or a crash. `state.py` works that out.

The steps
---------
1. Reproduce (here). Run the launch as it is until it fails. Every second attempt runs without the recorder,
   which may hide a race. If there is no output to compare with, a *reference* trial with everything switched
   shows whether the output was wrong.
2. Narrow (`narrowing.py`). `belief.py` gives the probability that a set cures. It allows for several faults,
   each with a rate of its own, for switches that bring a failure, and for a fault that nothing cures.
   - A likely cure is tried alone, in a fresh start.
   - So is the chief suspect of a kernel's failure at start-up, beside the fallbacks that keep the graphs.
   - Otherwise a start gets all live switches, and as many others as make a pass about as likely as not.
   - After a pass, live switches are given back one by one, so that the first hang or crash names its switch.
     Wrong output leaves the engine running, so there the switches are halved.
3. Control (`causes.py`). A fallback brings more than another kernel: it synchronises the device, and may
   lower the graph mode. So one trial synchronises the device around the culprit's own kernel. As a rule it
   fails. If it passes, the graph mode is the cause, or else the fault is a race. Then gentler forms and
   cheaper switches are tried in the culprit's place, as far as that costs no start.
4. Confirm (`confidence.py`). The cure must pass the whole load in a fresh start, and the failure must have
   come back since the cure first passed. After an outage that has been reproduced, it already has.

One steady fault thus takes two starts if the first guess is a live switch: the failure, and the cure, which
is then undone. It takes three if the cure needs a restart, or is found by giving switches back.

`NextTrial`
-----------
The search keeps no position. After each trial, `_next_step` runs all the steps again on the whole history.
They read as if every trial had been run already, and the first line that lacks a trial raises `NextTrial`
with it. `search` runs that trial and begins again. So a trial that contradicts an earlier belief corrects it,
and a resumed search goes on where it was. `Undecided` is raised when no further trial would help. Then, as
when the budget runs out, the verdict is "inconclusive", and what has passed is given only as provisional.

A *void* trial counts for nothing, and three in a row end the search. If switched engines contradict fresh
ones while the failure is steady, only fresh ones count from then on. An engine that passes with nothing
switched has been *spared*: it is given up, and its passes do not count.

The confidence
--------------
The confidence is one minus the largest of three doubts:
- that the failure which was seen missed all the cure's rounds, under a uniform prior over its rate;
- that it spared all the cure's starts, under the prior `STEADY` until a start has been seen to be spared;
- that a rarer failure is left, be it a second fault or the first at a lower rate.
The first two must be within `SearchConfig.confidence`. The third needs some 35 rounds, which are run where
they are cheap. Where each is a start, as for a command, the lower confidence is stated instead.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from ascend_cli.bisect.belief import Belief
from ascend_cli.bisect.causes import find_causes, optional
from ascend_cli.bisect.confidence import Proof, is_confirmed_without
from ascend_cli.bisect.narrowing import find_cure
from ascend_cli.bisect.rates import UNIFORM
from ascend_cli.bisect.state import SearchState, SwitchSets
from ascend_cli.bisect.trials import (
    WRONG_OUTPUT,
    Answer,
    NextTrial,
    Purpose,
    SearchConfig,
    SearchVerdict,
    Switch,
    SwitchKind,
    Trial,
    TrialResult,
    TrialSpec,
    Undecided,
)
from ascend_cli.monitor.strikes import follows

_MOST_VOID_IN_A_ROW = 3
_MOST_REPEATS = 3
# Trials that cost no start must end too.
_MOST_WITHOUT_A_START = 600
# An outage's load is shrunk further while fewer starts than this are spent.
_STARTS_WITH_SHRINKING = 4
# A switch is said to bring a failure from this probability on, and to be an open suspect from the second.
_HARMFUL, _OPEN = 0.8, 0.02
_MOST_OPEN = 8

Runner = Callable[[TrialSpec, Sequence[Trial]], TrialResult]


def search(
    config: SearchConfig, run: Runner, earlier: Sequence[Trial] = (), running: bool = False
) -> tuple[Answer, list[Trial]]:
    """Run trials until there is an answer, and return it with them.

    `earlier` resumes a search, and `running` says that the engine of its last trial is still there.
    """
    history, sets = list(earlier), SwitchSets()
    while isinstance(step := _next_step(config, history, sets, running), TrialSpec):
        result = run(step, history)
        history.append(Trial(step, result if step.restart else replace(result, started=False)))
        running = result.running
    return step, with_hindsight(history)


def best_known(config: SearchConfig, history: Sequence[Trial], reason: str) -> Answer:
    """Return the answer of a search that ends here for this reason."""
    if confirmed := _without_extras(config, history, SwitchSets()):
        return confirmed
    answer, known = Answer(SearchVerdict.INCONCLUSIVE, reason=reason), believe(config, history)
    return _with_findings(answer, *known) if known else answer


def believe(
    config: SearchConfig, history: Sequence[Trial], sets: SwitchSets | None = None, running: bool = False
) -> tuple[SearchState, Belief] | None:
    """Return what the history shows, or None if the failure has not been reproduced."""
    history, sets = with_hindsight(history), sets or SwitchSets()
    if (first := first_failure(history)) is None:
        return None
    sets.follow(history)
    state = SearchState(config, sets, first, running)
    belief = Belief(state)
    state.excuse(belief.excused)
    return state, belief


def first_failure(history: Sequence[Trial]) -> Trial | None:
    """Return the trial that reproduced the failure: the first that failed with nothing switched."""
    return next((t for t in history if not t.spec.switches and t.result.failure and not t.result.void), None)


def with_hindsight(history: Sequence[Trial]) -> list[Trial]:
    """Return the history, with each trial marked as failed whose output a later trial showed to be wrong."""
    corrected = list(history)
    for number, trial in enumerate(history, 1):
        for place in trial.result.disproves:
            summary = f"Its output differs from that of trial {number}."
            result = replace(
                corrected[place].result,
                failure=WRONG_OUTPUT,
                summary=summary,
                round=1,
                odds=trial.result.odds,
            )
            corrected[place] = Trial(corrected[place].spec, result)
    return corrected


def _next_step(
    config: SearchConfig, history: Sequence[Trial], sets: SwitchSets, running: bool
) -> TrialSpec | Answer:
    known = believe(config, history, sets, running)
    try:
        _check_not_void(history)
        answer = _answer(*known) if known else _reproduce(config, history, running)
    except NextTrial as needed:
        starts, reason = sum(trial.result.started for trial in history), ""
        if starts + needed.spec.restart > config.budget:
            reason = f"The budget of {config.budget} starts ran out."
        elif len(history) - starts >= _MOST_WITHOUT_A_START:
            reason = f"The results conflict: {len(history)} trials have not settled them."
        if not reason:
            return needed.spec
        answer = Answer(SearchVerdict.INCONCLUSIVE, reason=reason)
        if config.gentlest and (confirmed := _without_extras(config, history, sets)):
            return confirmed
    except Undecided as why:
        answer = Answer(SearchVerdict.INCONCLUSIVE, reason=str(why))
    return _with_findings(answer, *known) if known else answer


def _without_extras(config: SearchConfig, history: Sequence[Trial], sets: SwitchSets) -> Answer | None:
    """Return the cure that is confirmed already, if only a gentler one or a smaller load is still sought."""
    spent = replace(config, gentlest=False, budget=max(sum(trial.result.started for trial in history), 1))
    step = _next_step(spent, history, sets, running=False)
    return step if isinstance(step, Answer) and step.causes else None


def _check_not_void(history: Sequence[Trial]) -> None:
    last = [trial for trial in history if not trial.result.refused_live][-_MOST_VOID_IN_A_ROW:]
    if len(last) == _MOST_VOID_IN_A_ROW and all(trial.result.void for trial in last):
        raise Undecided(f"{_MOST_VOID_IN_A_ROW} trials in a row were void: {last[-1].result.summary}")


def _reproduce(config: SearchConfig, history: Sequence[Trial], running: bool) -> Answer:
    """Ask for another attempt at the failure, or answer that all the attempts have passed."""
    attempts = [t for t in history if t.spec.purpose is Purpose.REPRODUCE and not t.result.void]
    if attempts and all(trial.result.unchecked for trial in attempts):
        everything = _everything(history)
        references = [trial for trial in history if trial.spec.purpose is Purpose.REFERENCE]
        live = tuple(switch for switch in everything if switch.live)
        if running and live and not references:
            raise NextTrial(TrialSpec(Purpose.REFERENCE, live, restart=False))
        if everything and not any(t.spec.switches == everything and not t.result.void for t in references):
            raise NextTrial(TrialSpec(Purpose.REFERENCE, everything))
    if len(attempts) < config.attempts:
        # Every second attempt goes without the recorder, whose waits may hide the failure.
        raise NextTrial(TrialSpec(Purpose.REPRODUCE, recorded=len(attempts) % 2 == 0))
    return Answer(
        SearchVerdict.NOT_REPRODUCED,
        reason=f"The launch passed {len(attempts)} times out of {len(attempts)}.",
    )


def _everything(history: Sequence[Trial]) -> tuple[Switch, ...]:
    offers = (switch for trial in history for switch in trial.result.offers)
    return tuple(s for s in offers if s.kind is not SwitchKind.SYNC and not (s.broad or s.only_as_form))


def _answer(state: SearchState, belief: Belief) -> Answer:
    """Take a failure that has been reproduced through steps 2 to 4."""
    if state.engine and state.engine.result.disproves and state.can_reach([]):
        # The output is now known to be wrong, and a trial that shows it again can tell where it goes wrong.
        raise state.next_trial(Purpose.CONTROL, [])
    if len(state.failed) == 1 and any(miss.place > state.failed[0].place for miss in state.misses):
        # No pass means anything until the failure has shown that it is still there.
        raise state.next_trial(Purpose.CONTROL, [])
    _check_not_spared(state)
    found = _find_cure(state, belief)
    # A control is likely to end the engine, and is wasted on a cure that has passed by luck.
    unchallenged = not any(trial.passed and trial.spec.purpose is Purpose.CONTROL for trial in state.trials)
    if state.runs_fresh(found) or state.one_chance or (state.engine is None and unchallenged):
        Proof(state, found, found).require_passes()
        _require_reference(state, found)
    causes = find_causes(state, found)
    cure = [cause.switch for cause in causes]
    if state.can_reach([]) and not (state.runs_fresh(cure) or is_confirmed_without(state, found)):
        # This engine has been switched, so it cannot confirm the cure, but it can still show the failure.
        _require_reference(state, cure)
        raise state.next_trial(Purpose.CONTROL, [])
    proof = Proof(state, cure, found)
    proof.require_passes()
    _require_reference(state, cure)
    proof.require_both_ways()
    _shrink(state)
    return Answer(
        SearchVerdict.FOUND,
        tuple(causes),
        confidence=1 - proof.doubt(proof.prior),
        prior=(proof.prior.failures, proof.prior.misses),
        uniform_confidence=1 - proof.doubt(UNIFORM),
        tally=proof.tally,
        follows=_follows(state),
    )


def _find_cure(state: SearchState, belief: Belief) -> list[Switch]:
    """Have an engine that passes show the failure again before it is given up, which saves a start."""
    try:
        return find_cure(state, belief)
    except NextTrial as needed:
        last = state.engine
        cured = last.spec.switches if last and last.passed and state.can_reach([]) else ()
        if needed.spec.restart and cured and not is_confirmed_without(state, cured):
            raise state.next_trial(Purpose.CONTROL, []) from None
        raise


def _check_not_spared(state: SearchState) -> None:
    """An engine that the fault spares would pass for ever. One that keeps passing is put to the test."""
    own = [trial for trial in state.trials if trial.start == state.starts]
    repeats = Counter(trial.applied for trial in own if trial.spec.purpose is not Purpose.CONFIRM)
    if state.rounds_help and all(t.passed for t in own) and max(repeats.values(), default=0) >= _MOST_REPEATS:
        if state.may_be_spared:
            raise state.next_trial(Purpose.CONTROL, [])
        state.engine = None


def _require_reference(state: SearchState, cure: Sequence[Switch]) -> None:
    """Ask once for a trial with everything switched, if the cure's output had nothing to be compared with."""
    trials = state.sets.trials
    if any(trial.spec.purpose is Purpose.REFERENCE and not trial.result.void for trial in trials):
        return
    if all(trial.result.unchecked for trial in state.passes(state.set_of(cure))):
        everything = _everything(trials)
        live = tuple(dict.fromkeys([*cure, *(switch for switch in everything if switch.live)]))
        can_switch = state.can_reach(live) or state.runs_fresh(cure)
        if can_switch and len(live) > len(cure) and not trials[-1].result.refused_live:
            raise NextTrial(TrialSpec(Purpose.REFERENCE, live, recorded=state.recorded, restart=False))
        raise NextTrial(TrialSpec(Purpose.REFERENCE, everything, recorded=state.recorded))


def _shrink(state: SearchState) -> None:
    """Ask for the failure again while that leaves fewer requests, and few starts have been spent."""
    trials, most = state.sets.trials, min(_STARTS_WITH_SHRINKING, state.config.budget)
    in_vain = any(trial.spec.purpose is Purpose.SHRINK and not trial.result.failure for trial in trials)
    worth_a_start = state.starts < most and (state.outage or state.config.gentlest)
    if trials[-1].result.shrinkable and not in_vain and (worth_a_start or state.can_reach([])):
        raise state.next_trial(Purpose.SHRINK, [])


def _follows(state: SearchState) -> str | None:
    """Tell what the failure follows. A thorough search has it fail again until that shows."""
    failures = [trial.result for trial in state.failed]
    if found := follows(failures, state.config.confidence):
        return found
    if state.config.thorough and failures and failures[-1].cards and failures[-1].card_count > 1:
        with optional(state):
            raise state.next_trial(Purpose.CONTROL, [])
    return None


def _with_findings(answer: Answer, state: SearchState, belief: Belief) -> Answer:
    """Add what the trials have shown, whether or not they end in a cure."""
    not_cleared = dict(state.not_cleared)
    for name in (name for name, chance in belief.harmful.items() if chance >= _HARMFUL):
        last = next(t for t in reversed(state.evidence) if not t.passed and state.sets.bit(name) & t.applied)
        how = "all the same" if last.result.failure == state.signature else "in another way"
        not_cleared[name] = f"With it the launch fails {how}: {last.result.summary}"
    answer = replace(
        answer,
        signature=state.signature,
        failure_rate=len(state.failed) / (len(state.failed) + len(state.misses) or 1),
        not_cleared=not_cleared,
        recorded=state.recorded,
    )
    if answer.causes:
        return answer
    passed = [
        trial
        for trial in state.trials
        if trial.passed and not (state.refuted(trial.applied) or state.failed_with(trial.applied))
    ]
    smallest = min(
        passed,
        key=lambda trial: (len(trial.spec.switches), trial.spec.purpose is Purpose.CONTROL),
        default=None,
    )
    likeliest = sorted(belief.needed.items(), key=lambda pair: -pair[1])[:_MOST_OPEN]
    return replace(
        answer,
        provisional=smallest.spec.switches if smallest else (),
        open_suspects={name: min(chance, 1) for name, chance in likeliest if chance >= _OPEN},
    )
