"""The search of `ascend bisect`: from the trials so far to the next trial, or to the answer.

What is searched
----------------
A launch fails. A *switch* is one change that might stop the failure: an operator's fallback, a setting or a
lower graph mode. A *trial* starts the launch with a set of switches, and passes or fails. The search looks
for a *cure*: a set with which the launch passes, and from which no switch can be left out. It does no I/O.
The caller's `Runner` runs each trial, and the results tell the search which switches exist and which are
suspect. `state.py` works out what a history proves, and this file decides what to try next.

The invariant
-------------
More switches never bring the failure back. So a failure is proof: it *refutes* its set of switches and every
subset. A pass is only evidence, because it may be luck. Where the invariant does not hold, the verdict may
be "inconclusive" although a cure exists. Lower graph modes are the one exception that is handled: they have
faults of their own, so if everything switched still fails, the search goes on without them.

The steps
---------
1. Reproduce (`_reproduce`). Run the launch as it is until it fails. Every second attempt runs without the
   recorder, which may hide a race. If there is no output to compare with, one *reference* trial with
   everything switched shows whether the output was wrong. The runner then shortens the load (see
   `repro_load.py`): a *round* is the part of the load that provoked the failure.
2. Halve (`_find_cure`). The candidates form a list: first the suspects (the recorder's, then the operators
   that only the failing requests ran, then the known faults of the chip and release), and then the other
   switches by cost. Halving finds the shortest prefix of the list that cures. The last switch of that prefix
   is needed, so it is kept, and halving goes on among the switches before it. That finds every independent
   fault. Of a fault that needs a combination, it finds the member that comes first.
3. Control (`_find_causes`). A fallback brings more than another kernel: it synchronises the device, and may
   lower the graph mode. So one trial leaves the culprit's own kernel in place, synchronises the device around
   it, and applies every other switch that is not slow. As a rule that trial fails. If it passes, halving
   finds the *alternative* that cures in the culprit's place:
   - If it is the synchronisation, the fault is a race, and the kernel is not blamed.
   - If it is the graph mode that the fallback needs, that graph mode is the cause.
   - If it is any other switch, the fault needs a combination. The cheapest member is the cure, and the
     others are named.
4. Confirm (`_confirm`). The cure must pass in at least two trials, and the failure must have come back
   without it since its first pass. The runner gives a confirming trial the whole load, and compares the
   cure's output with that of the failing launch, or else with the reference. With several cards, further
   trials tell whether the failure keeps to one card (`_follows`).

`NextTrial`
-----------
The search keeps no position. After each trial, `_next_step` runs all the steps again on the whole history.
They read as if every trial had been run already, and the first line that lacks a trial raises `NextTrial`
with it. `search` runs that trial and begins again. So a trial that contradicts an earlier belief corrects it,
and a resumed search goes on exactly where it was. `Undecided` is raised when no further trial would help.
Then, as when the budget runs out, the verdict is "inconclusive", and no guess is given as a cure.

Flaky failures
--------------
A *miss* is a pass with a refuted set: the fault was there, and did not show. From the failures and misses,
the search estimates the failure's rate by round and by trial, and gives each trial enough rounds for a pass
to mean something. Where more rounds are no help (a command, an accuracy check, or a failure at start-up
outside any kernel), it takes more trials instead. Halving keeps a probability for each length of the prefix,
and asks for the trial that is expected to tell most. While nothing misses, that is plain halving. After a
miss, it repeats trials as the odds require, and a cure must leave 20 times less doubt than was asked for.

Second faults and unrelated failures
------------------------------------
A trial that fails in another way neither blames nor clears its switches. It is run again, and then:
- If that failure does not come back, it was a fluke, and is ignored.
- If more switches stop it, it is a *second fault* that the first had hidden. It refutes sets as the first
  does, so the cure covers both. This does not apply if it came at a start-up that the plain launch got
  through, or if it stays away with fewer switches.
- Otherwise it is an *unrelated failure*. Halving finds the switch that brings it, and that switch is set
  aside and reported as not cleared. So is a switch that did not take effect.
A *void* trial counts for nothing, and three in a row end the search.

The confidence
--------------
The confidence is one minus the *doubt*: the chance that a launch which still had the fault would have passed
as the cure did. It is not the probability that the cure is right, and it depends on a prior over the share of
trials that fail. Where rounds help and nothing has missed, that prior is `STEADY`, Beta(1, 0.1): a fault is
taken to show in nearly every trial. Otherwise it is `UNIFORM`. Two failures and two passes give 99.1% under
the first, and 90% under the second, so the answer names its prior and gives the uniform figure too.

The confidence is only about the failure that was seen. Two things can make it too high: a second fault that
is much rarer than the first, and a fault that spares some starts altogether but has not yet been seen to.
`bench/bisect_simulation.py` measures both.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from math import log2
from operator import or_

from ascend_cli.bisect.state import UNIFORM, AppliedTrial, SearchState, SwitchSets, is_subset
from ascend_cli.bisect.trials import (
    WRONG_OUTPUT,
    Answer,
    Cause,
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

_MOST_VOID_IN_A_ROW = 3
_LEAST_PASSES = 2
# A search of fewer trials than this has done too little halving to bear its cure out.
_FEW_TRIALS = 7
# After this share of the budget, no trial is spent on what the cure does not need.
_SPARE_BUDGET_SHARE = 0.6
# Halving accepts a prefix at this probability. A wrong one shows later, when the supposed cure fails.
_SURE_ENOUGH = 0.85
# The suspects of the best source weigh this many times as much as all the switches do without hints.
_BEST_SOURCE_WEIGHT = 2.0
# Each further source of suspects weighs this share of the one before.
_NEXT_SOURCE_SHARE = 0.2
# These are the prior probabilities that no set of switches cures, and that a culprit has no alternative.
_CHANCE_OF_NO_CURE = 0.01
_CHANCE_OF_NO_ALTERNATIVE = 0.7

Runner = Callable[[TrialSpec, Sequence[Trial]], TrialResult]


@dataclass(frozen=True)
class Candidates:
    """A list of switches to halve, with the preferred ones first."""

    switches: Sequence[Switch]
    weights: Mapping[str, float]
    """The relative prior probability of each switch that it is the one needed."""
    chance_of_none: float
    """The prior probability that not even all of the switches together cure."""
    purpose: Purpose


def search(config: SearchConfig, run: Runner, earlier: Sequence[Trial] = ()) -> tuple[Answer, list[Trial]]:
    """Run trials until there is an answer, and return it with them. `earlier` resumes a search."""
    history, sets = list(earlier), SwitchSets()
    while isinstance(step := _next_step(config, history, sets), TrialSpec):
        history.append(Trial(step, run(step, history)))
    return step, with_hindsight(history)


def first_failure(history: Sequence[Trial]) -> Trial | None:
    """Return the trial that reproduced the failure: the first that failed with nothing switched."""
    return next((t for t in history if not t.spec.switches and t.result.failure and not t.result.void), None)


def with_hindsight(history: Sequence[Trial]) -> list[Trial]:
    """Return the history, with each trial marked as failed whose output a later trial showed to be wrong."""
    corrected = list(history)
    for number, trial in enumerate(history, 1):
        for place in trial.result.disproves:
            summary = f"Its output differs from that of trial {number}."
            result = replace(corrected[place].result, failure=WRONG_OUTPUT, summary=summary, round=1)
            corrected[place] = Trial(corrected[place].spec, result)
    return corrected


def _next_step(config: SearchConfig, history: Sequence[Trial], sets: SwitchSets) -> TrialSpec | Answer:
    sets.follow(history)
    history = with_hindsight(history)
    first = first_failure(history)
    state = SearchState(config, history, first, sets) if first else None
    try:
        _check_not_void(history)
        answer = _answer(state, history) if state else _reproduce(config, history)
    except NextTrial as needed:
        if len(history) < config.budget:
            return needed.spec
        answer = Answer(SearchVerdict.INCONCLUSIVE, reason=f"The budget of {config.budget} trials ran out.")
    except Undecided as why:
        answer = Answer(SearchVerdict.INCONCLUSIVE, reason=str(why))
    if not state:
        return answer
    return replace(
        answer,
        signature=state.signature,
        failure_rate=state.failures / (state.failures + state.misses),
        not_cleared=state.not_cleared,
        recorded=state.recorded,
    )


def _check_not_void(history: Sequence[Trial]) -> None:
    last = history[-_MOST_VOID_IN_A_ROW:]
    if len(last) == _MOST_VOID_IN_A_ROW and all(trial.result.void for trial in last):
        raise Undecided(f"{_MOST_VOID_IN_A_ROW} trials in a row were void: {last[-1].result.summary}")


def _answer(state: SearchState, history: Sequence[Trial]) -> Answer:
    """Take a failure that has been reproduced through steps 2 to 4."""
    config = state.config
    cure = _find_cure(state)
    # After any miss the cure may have passed by luck. Settling that is cheaper than seeking alternatives.
    if state.misses or _stray_passes(state, [Cause(switch) for switch in cure]):
        _confirm(state, cure)

    spare_budget = config.thorough and len(history) < _SPARE_BUDGET_SHARE * config.budget
    causes = _find_causes(state, cure, widely=spare_budget and (state.rounds_help or not state.misses))
    cure = [cause.switch for cause in causes]

    applied, stray = state.set_of(cure), _stray_passes(state, causes)
    _confirm(state, cure, stray)
    # A cure that passed by luck makes the true cure look like its alternative, so it needs one more pass.
    if any(cause.alternatives for cause in causes) and len(state.passes(applied)) <= _LEAST_PASSES:
        raise state.next_trial(Purpose.CONFIRM, cure)
    _require_reference(state.passes(applied), history, state.recorded)

    prior = state.prior(stray)
    return Answer(
        SearchVerdict.FOUND,
        tuple(causes),
        confidence=1 - state.doubt(applied, prior, stray),
        prior=(prior.failures, prior.misses),
        uniform_confidence=1 - state.doubt(applied, UNIFORM, stray),
        follows=_follows(state, spare_budget),
    )


# Step 1: reproduce.


def _reproduce(config: SearchConfig, history: Sequence[Trial]) -> Answer:
    """Ask for another attempt at the failure, or answer that all the attempts have passed."""
    attempts = [t for t in history if t.spec.purpose is Purpose.REPRODUCE and not t.result.void]
    _require_reference(attempts, history, recorded=True)
    if len(attempts) < config.attempts:
        # Every second attempt goes without the recorder, whose waits may hide the failure.
        raise NextTrial(TrialSpec(Purpose.REPRODUCE, recorded=len(attempts) % 2 == 0))
    return Answer(
        SearchVerdict.NOT_REPRODUCED,
        reason=f"The launch passed {len(attempts)} times out of {len(attempts)}.",
    )


def _require_reference(passes: Sequence[Trial], history: Sequence[Trial], recorded: bool) -> None:
    """Ask once for a trial with everything switched, if these passes had no output to be compared with."""
    tried = any(trial.spec.purpose is Purpose.REFERENCE and not trial.result.void for trial in history)
    if passes and all(trial.result.unchecked for trial in passes) and not tried:
        offers = (switch for trial in history for switch in trial.result.offers)
        if everything := tuple(s for s in offers if s.kind is not SwitchKind.SYNC and not s.broad):
            raise NextTrial(TrialSpec(Purpose.REFERENCE, everything, recorded=recorded))


# Step 2: halve.


def _find_cure(state: SearchState) -> list[Switch]:
    _settle_unrelated_failures(state)
    candidates = _cure_candidates(state)
    if cure := _smallest_cure(state, candidates):
        return cure
    # A lower graph mode has faults of its own, which may look the same and hide a cure.
    modes = [switch for switch in candidates.switches if switch.kind is SwitchKind.GRAPH]
    for mode in modes:
        state.set_aside(mode, "The launch fails in this graph mode too.")
    if modes:
        return _find_cure(state)
    if not candidates.switches:
        raise Undecided("The failure was reproduced, but there is nothing to switch.")
    raise Undecided("The failure stays with everything switched that can be.")


def _cure_candidates(state: SearchState) -> Candidates:
    """List the suspects, and then the other usable switches in the order in which they were offered.

    New switches and new suspects never reorder what has been halved already, or those trials would be lost.
    """
    controls = {switch.control for switch in state.switches.values()}
    usable = [s for s in state.switches.values() if s.name not in controls and state.usable(s)]
    weights = dict.fromkeys((switch.name for switch in usable), 1.0)
    suspects = _suspects(state, set(weights)) if state.config.hints else {}
    for name, weight in suspects.items():
        weights[name] += weight * len(usable)
    ordered = [*(state.switches[name] for name in suspects), *(s for s in usable if s.name not in suspects)]
    return Candidates(ordered, weights, _CHANCE_OF_NO_CURE, Purpose.SEARCH)


def _suspects(state: SearchState, usable: set[str]) -> dict[str, float]:
    """Return the weight of each suspect by its name, in the order in which to try them."""
    weights: dict[str, float] = {}
    suspected = 0
    for trial in state.trials:
        if not is_subset(trial.applied, suspected):
            # Halving has gone past the suspects, so their order must not change any more.
            break
        if not trial.result.suspects:
            continue
        tried = trial.spec.names
        source_weight = _BEST_SOURCE_WEIGHT
        for group in trial.result.suspects:
            names = [name for name in group if name in usable and name not in tried]
            for name in names:
                weights[name] = max(weights.get(name, 0), source_weight / len(names))
            if names:
                source_weight *= _NEXT_SOURCE_SHARE
        # The suspects that were tried keep their places. The others follow, the heaviest first.
        weights = dict(
            sorted(weights.items(), key=lambda pair: (0, 0) if pair[0] in tried else (1, -pair[1]))
        )
        suspected = state.set_of(state.switches[name] for name in weights)
    return weights


def _smallest_cure(state: SearchState, candidates: Candidates) -> list[Switch] | None:
    """Return the candidates that are needed, or None if all of them together do not cure."""
    needed: list[Switch] = []
    while True:
        length, doubt = _shortest_prefix(state, needed, candidates, nested=bool(needed))
        if length is None:
            return None
        if length == 0:
            return needed[::-1]
        needed.append(candidates.switches[length - 1])
        candidates = replace(candidates, switches=candidates.switches[: length - 1], chance_of_none=doubt)


def _shortest_prefix(
    state: SearchState, kept: Sequence[Switch], candidates: Candidates, nested: bool
) -> tuple[int | None, float]:
    """Return the length of the shortest prefix that cures beside `kept`, and the chance that it is longer.

    The length is None if every prefix is refuted. `nested` says that an earlier call has already accepted
    `kept` and all of the candidates together as a cure.
    """
    switches, with_implied = candidates.switches, state.with_implied
    prefixes = list(accumulate([with_implied[s.name] for s in switches], or_, initial=state.set_of(kept)))
    shortest = bisect_left(prefixes, True, key=lambda prefix: not state.refuted(prefix))
    if shortest == len(prefixes):
        return None, 0

    # `prior[n]` weighs the answer "length n", and its last entry the answer "no prefix cures". The empty
    # prefix weighs as much as all the others. A switch that earlier ones imply cannot be the one needed.
    prior = [
        candidates.weights[s.name] if prefixes[n] != prefixes[n + 1] else 0 for n, s in enumerate(switches)
    ]
    total = sum(prior) or 1
    prior = [total, *prior, 2 * total * candidates.chance_of_none / (1 - candidates.chance_of_none)]

    # Each pass counts for the shortest prefix that holds all of its switches.
    passes = [0] * len(prior)
    for applied in state.open_passes:
        if is_subset(applied, prefixes[-1]):
            passes[bisect_left(prefixes, True, key=partial(is_subset, applied))] += 1

    # `belief[n]` weighs the answer "length `shortest + n`", under which every shorter pass was a miss.
    rate, misses, likelihood, belief = state.halving_rate, 0, 1.0, []
    for length in range(shortest, len(prior)):
        belief.append(prior[length] * likelihood)
        if passes[length]:
            misses += passes[length]
            likelihood = rate.chance_to_miss(misses)
    if nested:
        # The earlier call has weighed the passes against "no prefix cures", so they must not count twice.
        belief[-1] = prior[-1] * sum(belief[:-1]) / sum(prior[shortest:-1])
    whole = sum(belief)
    if belief[0] >= _SURE_ENOUGH * whole and passes[shortest]:
        return shortest, 1 - belief[0] / whole

    # No answer is sure enough yet, so try the prefix whose result is expected to tell most.
    miss_chance = 1 - rate.mean
    fault_chances = [1 - cured / whole for cured in accumulate(belief[:-1])]
    best = max(range(len(fault_chances)), key=lambda n: _information(fault_chances[n], miss_chance))
    raise state.next_trial(candidates.purpose, [*kept, *switches[: shortest + best]])


def _information(fault_chance: float, miss_chance: float) -> float:
    """Return the bits to expect from a trial, given the chances that it has the fault and that it misses."""
    return _entropy(fault_chance * (1 - miss_chance)) - fault_chance * _entropy(miss_chance)


def _entropy(chance: float) -> float:
    return -chance * log2(chance) - (1 - chance) * log2(1 - chance) if 0 < chance < 1 else 0


# Within step 2: trials that fail in another way.


def _settle_unrelated_failures(state: SearchState) -> None:
    """Return once each such trial is a fluke, shows a second fault, or had a switch that is now set aside."""
    # `_find_alternative` deals with the controls that fail in another way.
    while unsettled := [
        trial
        for trial in state.unrelated
        if trial.spec.purpose in (Purpose.SEARCH, Purpose.CONFIRM) and not _was_fluke(state, trial)
    ]:
        _settle(state, unsettled[0], list(_cure_candidates(state).switches))


def _was_fluke(state: SearchState, trial: AppliedTrial) -> bool:
    repeated = sum(other.applied == trial.applied for other in state.trials) > 1
    return repeated and state.times_seen[trial.result.failure] == 1


def _settle(state: SearchState, trial: AppliedTrial, candidates: list[Switch]) -> None:
    """Repeat the trial, then try more switches, and at last set aside the switch that brings its failure."""
    own = [switch for switch in trial.spec.switches if state.usable(switch)]
    if state.times_seen[trial.result.failure] == 1:
        raise state.next_trial(Purpose.SEARCH, own)
    # If one of these wider sets passes, the state may take the failure for a second fault from then on.
    suspects = trial.result.suspects[0] if trial.result.suspects and state.config.hints else ()
    for wider in ([*own, *(s for s in candidates if s.name in suspects and s not in own)], candidates):
        if not any(other.applied == state.set_of(wider) for other in state.trials):
            raise state.next_trial(Purpose.SEARCH, wider)
    everything = state.set_of(candidates)
    failed_with_all = [other for other in state.trials if other.applied == everything and not other.passed]
    unrelated = (failed_with_all[-1] if failed_with_all else trial).result
    switch = _switch_that_brings(state, unrelated.failure, candidates)
    state.set_aside(switch, f"With it the launch fails in another way: {unrelated.summary}")


def _switch_that_brings(state: SearchState, signature: str | None, candidates: list[Switch]) -> Switch:
    """Return the last switch of the shortest prefix that shows this failure, found by plain halving."""
    prefixes = list(accumulate((state.set_of([switch]) for switch in candidates), or_, initial=0))
    showing = [trial.applied for trial in state.trials if trial.result.failure == signature]
    not_showing = {trial.applied for trial in state.trials}.difference(showing)
    high = next((n for n, prefix in enumerate(prefixes) if any(is_subset(s, prefix) for s in showing)), 0)
    if high == 0:
        raise Undecided("The results conflict: trials fail in several ways, whatever is switched.")
    low = max(n for n in range(high) if n == 0 or prefixes[n] in not_showing)
    if high - low > 1:
        raise state.next_trial(Purpose.SEARCH, candidates[: (low + high) // 2])
    return candidates[low]


# Step 3: control.


def _find_causes(state: SearchState, cure: Sequence[Switch], widely: bool) -> list[Cause]:
    """Explain each switch of the cure. Unless `widely`, only its side effects are tried in its place."""
    causes = [Cause(switch) for switch in cure]
    for place, cause in enumerate(causes):
        rest = [other.switch for other in causes if other is not cause]
        causes[place] = _find_cause(state, cause, rest, widely)
    return _drop_needless(state, causes)


def _find_cause(state: SearchState, cause: Cause, rest: list[Switch], widely: bool) -> Cause:
    """Collect the alternatives to one switch, while the `rest` of the cure stays in place."""
    found = [cause.switch]
    while alternative := _find_alternative(state, cause.switch, rest, found, widely):
        culprit = cause.switch
        found.append(alternative)
        if alternative.name == culprit.control:
            # This is a race. Anything that shifts the timing may hide it, so other cures would mean nothing.
            cheaper, dearer = (
                (alternative, culprit) if alternative.cost <= culprit.cost else (culprit, alternative)
            )
            return replace(cause, switch=cheaper, alternatives=(*cause.alternatives, dearer), race=True)
        if alternative.name in culprit.implies:
            # The culprit cured only through a switch that it brings with it.
            explains = culprit if culprit.kind is SwitchKind.FALLBACK else None
            cause = replace(cause, switch=alternative, explains=explains)
        elif alternative.cost < culprit.cost:
            cause = replace(cause, switch=alternative, alternatives=(*cause.alternatives, culprit))
        else:
            cause = replace(cause, alternatives=(*cause.alternatives, alternative))
    return replace(cause, race=cause.switch.kind is SwitchKind.SYNC)


def _find_alternative(
    state: SearchState, culprit: Switch, rest: list[Switch], found: list[Switch], widely: bool
) -> Switch | None:
    """Return a switch that cures in the culprit's place and is not among those `found`, if there is one."""
    candidates = _alternative_candidates(state, culprit, rest, found, widely)
    least, most = state.set_of(rest), state.set_of([*rest, *candidates.switches])
    unrelated = [t for t in state.unrelated if is_subset(least, t.applied) and is_subset(t.applied, most)]
    if unrelated and widely:
        return _find_alternative(state, culprit, rest, found, widely=False)
    if len(unrelated) > 1:
        raise Undecided(
            f"{culprit.name} stops the failure, but the trials that would tell why fail in another way:"
            f" {unrelated[-1].result.summary}"
        )
    length, _ = _shortest_prefix(state, rest, candidates, nested=False)
    if not length:
        return None
    alternative = candidates.switches[length - 1]
    other_cure = [*rest, alternative]
    applied = state.set_of(other_cure)
    if state.refuted(applied):
        return None
    state.prove(Purpose.CONTROL, other_cure, strictly=not state.rounds_help)
    # To report a race is to say that the kernel is sound, which needs as much proof as a cure.
    if alternative.kind is SwitchKind.SYNC and len(state.passes(applied)) < _LEAST_PASSES:
        raise state.next_trial(Purpose.CONTROL, other_cure)
    return alternative


def _alternative_candidates(
    state: SearchState, culprit: Switch, rest: list[Switch], found: list[Switch], widely: bool
) -> Candidates:
    """List what might cure in the culprit's place: what comes with its fallback, then the others by cost."""
    known = state.switches
    control = [known[culprit.control]] if culprit.control in known else []
    implied = {name for switch in (culprit, *control) for name in switch.implies}
    side_effects = [*sorted((known[name] for name in implied if name in known), key=_cost), *control]
    controls = {switch.control for switch in known.values()}
    others = [s for s in known.values() if s.name not in controls and not (s.broad or s.slow)]
    if not widely:
        # An alternative that was found while there was budget to spare must not be forgotten.
        passed = {trial.applied for trial in state.passed if trial.spec.purpose is Purpose.CONTROL}
        kept = state.set_of(rest)
        others = [s for s in others if kept | state.with_implied[s.name] in passed]
    found_names = {switch.name for switch in found}
    switches = [
        switch
        for switch in dict.fromkeys([*side_effects, *sorted(others, key=_cost)])
        if state.usable(switch) and found_names.isdisjoint((switch.name, *switch.implies))
    ]
    # Each of the three groups is about as likely as the others to hold an alternative, whatever its size.
    groups = {s.name: "operator" if s.kind is SwitchKind.FALLBACK else "setting" for s in switches}
    groups |= {s.name: "side effect" for s in side_effects if s.name in groups}
    sizes = Counter(groups.values())
    weights = {name: 1 / sizes[group] for name, group in groups.items()}
    return Candidates(switches, weights, _CHANCE_OF_NO_ALTERNATIVE, Purpose.CONTROL)


def _cost(switch: Switch) -> tuple[int, int]:
    return switch.cost, len(switch.implies)


def _drop_needless(state: SearchState, causes: list[Cause]) -> list[Cause]:
    """Check that no cause can be left out: a switch that replaced one culprit may stop another as well."""
    for cause in causes:
        others = [other for other in causes if other is not cause]
        rest = [other.switch for other in others]
        applied = state.set_of(rest)
        if not state.refuted(applied) and state.passes(applied):
            return _drop_needless(state, others)
        if not (state.refuted(applied) and state.seen_to_fail(applied)):
            raise state.next_trial(Purpose.CONTROL, rest)
    return causes


# Step 4: confirm.


def _confirm(state: SearchState, cure: Sequence[Switch], stray: int = 0) -> None:
    """Return once the launch passes with the cure, and has failed again without it since its first pass."""
    passes = state.passes(state.set_of(cure))
    if not passes:
        raise state.next_trial(Purpose.CONFIRM, cure)
    first_pass = next(place for place, trial in enumerate(state.trials) if trial is passes[0])
    if not any(trial.result.failure == state.signature for trial in state.trials[first_pass:]):
        raise state.next_trial(Purpose.CONTROL, [])
    # A suspect that passes at once has had no halving to bear it out, and each further culprit is a guess.
    little_evidence = len(cure) > 1 or len(state.trials) < _FEW_TRIALS
    state.prove(Purpose.CONFIRM, cure, strictly=little_evidence and not state.rounds_help, stray=stray)
    if len(passes) < _LEAST_PASSES or all(trial.spec.purpose is not Purpose.CONFIRM for trial in passes):
        raise state.next_trial(Purpose.CONFIRM, cure)


def _stray_passes(state: SearchState, causes: Sequence[Cause]) -> int:
    """Count the passes that left one of these causes in place. If the causes are right, those were misses."""
    cures_by_cause = [[state.set_of([s]) for s in (cause.switch, *cause.alternatives)] for cause in causes]
    return sum(
        not all(any(is_subset(cure, applied) for cure in cures) for cures in cures_by_cause)
        for applied in state.open_passes
    )


def _follows(state: SearchState, spare_budget: bool) -> str | None:
    """Tell whether the failure follows the "operator" or keeps to one "card", or return None if unknown.

    A flaky operator fails on a card at random, so one card is named only after enough failures on it.
    """
    located = [trial.result for trial in state.failed if trial.result.cards]
    if not located or located[0].card_count < 2:
        return None
    if len({card for result in located for card in result.cards}) > 1:
        return "operator"
    if located[0].card_count ** (1 - len(located)) <= 1 - state.config.confidence:
        return "card"
    if spare_budget and state.failed[-1].result.cards:
        raise state.next_trial(Purpose.CONTROL, [])
    return None
