"""From the trials so far to the next one, or to the answer.

The step is a function of the history alone, and is reasoned out afresh each time. So a trial that contradicts
an earlier belief corrects it, and a search that is resumed goes on exactly where it was.

Halving, where a pass may be luck.

The candidates stand in a row, the preferred first. The shortest start of the row that cures ends in a switch
that is needed. It is kept, and the search goes on among those before it. That finds every independent
culprit, and of a combination the member that comes first.

Before a switch is blamed: would less do, or something else?

A fallback brings more than another kernel. It synchronises the device, and may lower the graph mode. Those
are tried alone. So are all the other switches, since a failure that needs a combination has several cures.

Trials that fail in another way.

Such a trial neither clears nor blames its switches. It was a fluke, or it shows a second fault that the first
had hidden (`Evidence` sees to those), or one of its switches breaks the launch and has to be set aside.
"""

from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from math import log2
from operator import or_

from ascend_cli.bisect.state import AppliedTrial, SearchState, SwitchSets, within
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

# A step is taken at this probability. A wrong one shows later, when the supposed cure fails.
_SURE_ENOUGH = 0.85


@dataclass(frozen=True)
class Candidates:
    switches: Sequence[Switch]
    weights: Mapping[str, float]
    """How likely each is to be the one needed, against the others."""
    hopeless: float
    """The prior probability that not even all of them cure."""
    purpose: Purpose


def smallest_cure(state: SearchState, candidates: Candidates) -> list[Switch] | None:
    """None if the whole row is not enough."""
    found: list[Switch] = []
    while True:
        length, doubt = _shortest_prefix(state, found, candidates, inner=bool(found))
        if length is None:
            return None
        if length == 0:
            return found[::-1]
        found.append(candidates.switches[length - 1])
        candidates = replace(candidates, switches=candidates.switches[: length - 1], hopeless=doubt)


def first_needed(state: SearchState, given: Sequence[Switch], candidates: Candidates) -> Switch | None:
    """The switch that ends the shortest start of the row that cures together with `given`."""
    length, _ = _shortest_prefix(state, given, candidates, inner=False)
    return candidates.switches[length - 1] if length else None


def _shortest_prefix(
    state: SearchState, kept: Sequence[Switch], candidates: Candidates, inner: bool
) -> tuple[int | None, float]:
    """How many of the row are needed beside `kept`, and the probability that it is more."""
    closed = state.closed
    starts = list(accumulate([closed[s.name] for s in candidates.switches], or_, initial=state.set_of(kept)))
    least = bisect_left(starts, True, key=lambda start: not state.refuted(start))
    if least == len(starts):
        return None, 0

    # The last entry stands for "none is enough". A switch that the others imply cannot be the one needed.
    prior = [
        candidates.weights[s.name] * (starts[i] != starts[i + 1]) for i, s in enumerate(candidates.switches)
    ]
    total = sum(prior) or 1
    prior = [total, *prior, 2 * total * candidates.hopeless / (1 - candidates.hopeless)]
    passes = [0] * len(prior)
    for applied in state.open_passes:
        if within(applied, starts[-1]):
            passes[bisect_left(starts, True, key=partial(within, applied))] += 1

    # Under each answer, every pass of a shorter start was luck.
    rate, lucky, likelihood, belief = state.rate, 0, 1.0, []
    for length in range(least, len(prior)):
        belief.append(prior[length] * likelihood)
        if passes[length]:
            lucky += passes[length]
            likelihood = rate.hidden(lucky)
    if inner:
        # The step before has weighed the passes already.
        belief[-1] = prior[-1] * sum(belief[:-1]) / sum(prior[least:-1])
    whole = sum(belief)
    if belief[0] >= _SURE_ENOUGH * whole and passes[least]:
        return least, 1 - belief[0] / whole
    miss = 1 - rate.mean
    faulty = [1 - cured / whole for cured in accumulate(belief[:-1])]
    best = max(range(len(faulty)), key=lambda i: _information(faulty[i], miss))
    raise state.needs(candidates.purpose, [*kept, *candidates.switches[: least + best]])


def _information(faulty: float, miss: float) -> float:
    """The bits to be expected from a trial that has the fault with this probability."""
    return _entropy(faulty * (1 - miss)) - faulty * _entropy(miss)


def _entropy(chance: float) -> float:
    return -chance * log2(chance) - (1 - chance) * log2(1 - chance) if 0 < chance < 1 else 0


# Against the weight of all switches that nothing speaks against: the best source of suspicion, and each next.
_BEST_SOURCE, _NEXT_SOURCE = 2.0, 0.2
_HOPELESS = 0.01


def main_candidates(state: SearchState) -> Candidates:
    """New switches and new suspects never move what has been halved already, or its trials would be lost."""
    controls = {switch.control for switch in state.switches.values()}
    plain = [s for s in state.switches.values() if s.name not in controls and state.usable(s)]
    weights = dict.fromkeys((switch.name for switch in plain), 1.0)
    suspects = _suspects(state, set(weights)) if state.config.hints else {}
    for name, share in suspects.items():
        weights[name] += share * len(plain)
    first = [state.switches[name] for name in suspects]
    return Candidates(
        [*first, *(s for s in plain if s.name not in suspects)], weights, _HOPELESS, Purpose.SEARCH
    )


def _suspects(state: SearchState, known: set[str]) -> dict[str, float]:
    shares: dict[str, float] = {}
    suspected = 0
    for run in state.runs:
        if not within(run.applied, suspected):
            break
        if not run.trial.result.suspects:
            continue
        share = _BEST_SOURCE
        for group in run.trial.result.suspects:
            names = [name for name in group if name in known and name not in run.trial.spec.names]
            for name in names:
                shares[name] = max(shares.get(name, 0), share / len(names))
            share *= _NEXT_SOURCE if names else 1
        # What this failure points at goes before the lesser suspects of earlier ones.
        tried = run.trial.spec.names
        shares = dict(sorted(shares.items(), key=lambda item: (0, 0) if item[0] in tried else (1, -item[1])))
        suspected = state.set_of(state.switches[name] for name in shares)
    return shares


def alternative_candidates(
    state: SearchState, culprit: Switch, taken: list[Switch], widely: bool
) -> Candidates:
    """What might cure in the culprit's place: first what comes with its fallback, then all else, by cost.

    As a rule nothing does, and one trial with the whole row shows it.
    """
    known = state.switches
    control = [known[culprit.control]] if culprit.control in known else []
    implied = {name for switch in (culprit, *control) for name in switch.implies}
    near = [*sorted((known[name] for name in implied if name in known), key=_cheapest), *control]
    controls = {switch.control for switch in known.values()}
    far = [s for s in known.values() if widely and s.name not in controls and not (s.broad or s.slow)]
    names = {switch.name for switch in taken}
    candidates = [
        switch
        for switch in dict.fromkeys([*near, *sorted(far, key=_cheapest)])
        if state.usable(switch) and not names.intersection((switch.name, *switch.implies))
    ]
    # Controls, settings and other operators are each about as likely, as a class, to hold a rival.
    classes = {
        s.name: "near" if s in near else "operator" if s.kind is SwitchKind.FALLBACK else "setting"
        for s in candidates
    }
    sizes = {name: list(classes.values()).count(name) for name in ("near", "operator", "setting")}
    return Candidates(
        candidates, {name: 1 / sizes[kind] for name, kind in classes.items()}, 0.7, Purpose.CONTROL
    )


def _cheapest(switch: Switch) -> tuple[int, int]:
    return switch.cost, len(switch.implies)


def find_causes(state: SearchState, cure: Sequence[Switch], widely: bool) -> list[Cause]:
    causes = [Cause(switch) for switch in cure]
    for place, cause in enumerate(causes):
        others = [other.switch for other in causes if other is not cause]
        causes[place] = _find_cause(state, cause, others, widely)
    return _without_needless(state, causes)


def _find_cause(state: SearchState, cause: Cause, others: list[Switch], widely: bool) -> Cause:
    taken = [cause.switch]
    while alternative := _alternative(state, cause.switch, others, taken, widely):
        culprit = cause.switch
        taken.append(alternative)
        if alternative.name == culprit.control:
            # Whatever else shifts the timing may hide a race, so other cures would mean nothing.
            cheaper, dearer = (
                (alternative, culprit) if alternative.cost <= culprit.cost else (culprit, alternative)
            )
            return replace(cause, switch=cheaper, alternatives=(*cause.alternatives, dearer), race=True)
        if alternative.name in culprit.implies:
            cause = replace(
                cause, switch=alternative, explains=culprit if culprit.kind is SwitchKind.FALLBACK else None
            )
        elif alternative.cost < culprit.cost:
            cause = replace(cause, switch=alternative, alternatives=(*cause.alternatives, culprit))
        else:
            cause = replace(cause, alternatives=(*cause.alternatives, alternative))
    return replace(cause, race=cause.switch.kind is SwitchKind.SYNC)


def _alternative(
    state: SearchState, culprit: Switch, others: list[Switch], taken: list[Switch], widely: bool
) -> Switch | None:
    """One switch that cures in the culprit's place."""
    candidates = alternative_candidates(state, culprit, taken, widely)
    given, whole = state.set_of(others), state.set_of([*others, *candidates.switches])
    unrelated = [
        run for run in state.unexplained if within(given, run.applied) and within(run.applied, whole)
    ]
    if unrelated and widely:
        return _alternative(state, culprit, others, taken, widely=False)
    if len(unrelated) > 1:
        raise Undecided(
            f"{culprit.name} stops the failure, but the trials that would tell why fail in another way:"
            f" {unrelated[-1].trial.result.summary}"
        )
    alternative = first_needed(state, others, candidates)
    if alternative is None or state.refuted(applied := state.set_of([*others, alternative])):
        return None
    state.prove(Purpose.CONTROL, [*others, alternative], strictly=not state.lengthens)
    # To call a race is to say that the kernel is sound, which needs as much proof as a cure.
    if alternative.kind is SwitchKind.SYNC and len(state.passes(applied)) < 2:
        raise state.needs(Purpose.CONTROL, [*others, alternative])
    return alternative


def _without_needless(state: SearchState, causes: list[Cause]) -> list[Cause]:
    """A switch that has replaced one culprit may stop another as well."""
    for cause in causes:
        others = [other for other in causes if other is not cause]
        rest = [other.switch for other in others]
        applied = state.set_of(rest)
        if not state.refuted(applied) and state.passes(applied):
            return _without_needless(state, others)
        if not (state.refuted(applied) and state.seen_to_fail(applied)):
            raise state.needs(Purpose.CONTROL, rest)
    return causes


def settle_unrelated_failures(state: SearchState) -> None:
    # What goes wrong in a control is the control's own business.
    while runs := [
        run
        for run in state.unexplained
        if run.trial.spec.purpose in (Purpose.SEARCH, Purpose.CONFIRM) and not _was_fluke(state, run)
    ]:
        candidates = list(main_candidates(state).switches)
        _settle(state, runs[0], candidates)


def _was_fluke(state: SearchState, run: AppliedTrial) -> bool:
    again = sum(other.applied == run.applied for other in state.runs) > 1
    return again and state.times_seen[run.trial.result.failure] == 1


def _settle(state: SearchState, run: AppliedTrial, candidates: list[Switch]) -> None:
    had = [switch for switch in run.trial.spec.switches if state.usable(switch)]
    if state.times_seen[run.trial.result.failure] == 1:
        raise state.needs(Purpose.SEARCH, had)
    named = run.trial.result.suspects[0] if run.trial.result.suspects and state.config.hints else ()
    for wider in ([*had, *(s for s in candidates if s.name in named and s not in had)], candidates):
        if not any(other.applied == state.set_of(wider) for other in state.runs):
            raise state.needs(Purpose.SEARCH, wider)
    everything = state.set_of(candidates)
    broken = [other for other in state.runs if other.applied == everything and not other.trial.passed]
    unrelated = broken[-1] if broken else run
    breaking = _first_to_bring(state, unrelated.trial.result.failure, candidates)
    state.set_aside(breaking, f"With it the launch fails in another way: {unrelated.trial.result.summary}")


def _first_to_bring(state: SearchState, signature: str | None, candidates: list[Switch]) -> Switch:
    starts = list(accumulate((state.set_of([switch]) for switch in candidates), or_, initial=0))
    has = [run.applied for run in state.runs if run.trial.result.failure == signature]
    lacks = {run.applied for run in state.runs}.difference(has)
    high = next((n for n, start in enumerate(starts) if any(within(applied, start) for applied in has)), 0)
    if high == 0:
        raise Undecided("The results conflict: trials fail in several ways, whatever is switched.")
    low = max(n for n in range(high) if n == 0 or starts[n] in lacks)
    if high - low > 1:
        raise state.needs(Purpose.SEARCH, candidates[: (low + high) // 2])
    return candidates[low]


Runner = Callable[[TrialSpec, Sequence[Trial]], TrialResult]

_MOST_VOID = 3
_LEAST_PASSES = 2
_THIN = 7
# The share of the budget after which no more is spent on what the cure does not need.
_SPARE_BUDGET_SHARE = 0.6


def search(config: SearchConfig, run: Runner, earlier: Sequence[Trial] = ()) -> tuple[Answer, list[Trial]]:
    history, sets = list(earlier), SwitchSets()
    while isinstance(step := _next_step(config, history, sets), TrialSpec):
        history.append(Trial(step, run(step, history)))
    return step, with_hindsight(history)


def _next_step(config: SearchConfig, history: Sequence[Trial], sets: SwitchSets) -> TrialSpec | Answer:
    sets.follow(history)
    history = with_hindsight(history)
    first = first_failure(history)
    state = SearchState(config, history, first, sets) if first else None
    try:
        if len(history) >= _MOST_VOID and all(trial.result.void for trial in history[-_MOST_VOID:]):
            raise Undecided(f"{_MOST_VOID} trials in a row were void: {history[-1].result.summary}")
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
        failure_rate=state.strikes / (state.strikes + state.misses),
        not_cleared=state.not_cleared,
        recorded=state.recorded,
    )


def first_failure(history: Sequence[Trial]) -> Trial | None:
    return next((t for t in history if not t.spec.switches and t.result.failure and not t.result.void), None)


def with_hindsight(history: Sequence[Trial]) -> list[Trial]:
    """The history in which a trial whose output has turned out to be wrong has failed."""
    compared = list(history)
    for number, trial in enumerate(history, 1):
        for place in trial.result.disproves:
            summary = f"Its output differs from that of trial {number}."
            result = replace(compared[place].result, failure=WRONG_OUTPUT, summary=summary, round=1)
            compared[place] = Trial(compared[place].spec, result)
    return compared


def _reproduce(config: SearchConfig, history: Sequence[Trial]) -> Answer:
    """Every second attempt goes without the recorder, whose waits may hide the failure."""
    attempts = [t for t in history if t.spec.purpose is Purpose.REPRODUCE and not t.result.void]
    _need_reference(attempts, history, recorded=True)
    if len(attempts) < config.attempts:
        raise NextTrial(TrialSpec(Purpose.REPRODUCE, recorded=len(attempts) % 2 == 0))
    return Answer(
        SearchVerdict.NOT_REPRODUCED,
        reason=f"The launch passed {len(attempts)} times out of {len(attempts)}.",
    )


def _need_reference(passes: Sequence[Trial], history: Sequence[Trial], recorded: bool) -> None:
    """Output is compared with that of the plainest launch: everything switched."""
    tried = any(trial.spec.purpose is Purpose.REFERENCE and not trial.result.void for trial in history)
    if passes and all(trial.result.unchecked for trial in passes) and not tried:
        offers = (switch for trial in history for switch in trial.result.offers)
        if plainest := tuple(s for s in offers if s.kind is not SwitchKind.SYNC and not s.broad):
            raise NextTrial(TrialSpec(Purpose.REFERENCE, plainest, recorded=recorded))


def _answer(state: SearchState, history: Sequence[Trial]) -> Answer:
    config = state.config
    cure = _cure(state)
    # A pass without the cure may mean that it is none, and that is cheaper to settle than a rival.
    if state.misses or _stray_passes(state, [Cause(switch) for switch in cure]):
        _confirm(state, cure)
    spare_budget = config.thorough and len(history) < _SPARE_BUDGET_SHARE * config.budget
    causes = find_causes(state, cure, widely=spare_budget and (state.lengthens or not state.misses))
    cure = [cause.switch for cause in causes]
    doubt = _confirm(state, cure, _stray_passes(state, causes))
    # A cure that passed by luck makes the true one look like its alternative.
    contested = any(cause.alternatives for cause in causes)
    if contested and len(state.passes(state.set_of(cure))) <= _LEAST_PASSES:
        raise state.needs(Purpose.CONFIRM, cure)
    _need_reference(state.passes(state.set_of(cure)), history, state.recorded)
    return Answer(SearchVerdict.FOUND, tuple(causes), 1 - doubt, follows=_follows(state, spare_budget))


def _follows(state: SearchState, spare_budget: bool) -> str | None:
    """A flaky operator strikes on a card at random, so one card is named only after enough failures on it."""
    placed = [run.trial.result for run in state.failed if run.trial.result.cards]
    if not placed or placed[0].card_count < 2:
        return None
    if len({card for result in placed for card in result.cards}) > 1:
        return "operator"
    if placed[0].card_count ** (1 - len(placed)) <= 1 - state.config.confidence:
        return "card"
    if spare_budget and state.failed[-1].trial.result.cards:
        raise state.needs(Purpose.CONTROL, [])
    return None


def _cure(state: SearchState) -> list[Switch]:
    settle_unrelated_failures(state)
    candidates = main_candidates(state)
    if cure := smallest_cure(state, candidates):
        return cure
    # A lower graph mode has faults of its own, which may look the same and hide a cure.
    modes = [switch for switch in candidates.switches if switch.kind is SwitchKind.GRAPH]
    for mode in modes:
        state.set_aside(mode, "The launch fails in this graph mode too.")
    if modes:
        return _cure(state)
    if not candidates.switches:
        raise Undecided("The failure was reproduced, but there is nothing to switch.")
    raise Undecided("The failure stays with everything switched that can be.")


def _stray_passes(state: SearchState, causes: Sequence[Cause]) -> int:
    """The passes that these causes do not account for. They are taken to be misses."""
    stops = [[state.set_of([s]) for s in (cause.switch, *cause.alternatives)] for cause in causes]
    return sum(
        not all(any(within(stop, applied) for stop in options) for options in stops)
        for applied in state.open_passes
    )


def _confirm(state: SearchState, cure: Sequence[Switch], stray: int = 0) -> float:
    """Both ways: it passes with the cure, and since it first did, it has failed again without."""
    applied = state.set_of(cure)
    passes = state.passes(applied)
    if not passes:
        raise state.needs(Purpose.CONFIRM, cure)
    since = next(place for place, run in enumerate(state.runs) if run.trial is passes[0])
    if not any(run.trial.result.failure == state.signature for run in state.runs[since:]):
        raise state.needs(Purpose.CONTROL, [])
    # A suspect that passes has had no halving to bear it out, and each further culprit is one more guess.
    thin = len(cure) > 1 or len(state.runs) < _THIN
    doubt = state.prove(Purpose.CONFIRM, cure, thin and not state.lengthens, stray)
    if len(passes) < _LEAST_PASSES or all(trial.spec.purpose is not Purpose.CONFIRM for trial in passes):
        raise state.needs(Purpose.CONFIRM, cure)
    return doubt
