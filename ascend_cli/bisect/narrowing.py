"""The trials that find a cure: which set of switches tells most for the starts that it costs.

`search.py` has the manual.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate
from operator import or_
from typing import NoReturn

from ascend_cli.bisect.belief import Belief, odds_of
from ascend_cli.bisect.state import SearchState
from ascend_cli.bisect.trials import Purpose, Switch, SwitchKind, Undecided

# A cure that has passed is accepted at this probability. A wrong one shows when it is confirmed.
_SURE_ENOUGH, _SURE_IF_FLAKY = 0.85, 0.93
# From this probability on, the likeliest cure is tried alone, since its pass also confirms it.
_WORTH_A_GUESS = 0.35
# A pass may be luck and a failure cannot, so a trial tells most if it fails a little more often than not.
_BEST_CHANCE = 0.45
# A set that is less likely than this to cure is not worth a start.
_HOPELESS = 0.015
# All live switches join a start if one of them is needed with this probability.
_WORTH_SWITCHING_MANY = 0.1
_CLEARED = 1e-4
# Switches that are each less likely than the first figure are given back together, up to the second.
_UNLIKELY, _MOST_AT_ONCE = 0.01, 0.04
# Halving weighs about this many places at which to cut its list.
_CUTS = 16
# A failure has a chief suspect if one switch has these odds. Only the first few failures are asked.
_CHIEF, _MOST_CHIEFS = 0.5, 4


def find_cure(state: SearchState, belief: Belief) -> list[Switch]:
    """Return the likeliest cure, once it has passed and is likely enough."""
    if not belief.candidates:
        raise Undecided("The failure was reproduced, but there is nothing to switch.")
    cure = list(dict.fromkeys([*_moved_on_from(state, belief), *belief.cure]))
    applied = state.set_of(cure)
    chance = belief.chance_cured(applied) if cure else 0
    if chance >= (_SURE_IF_FLAKY if state.flaky else _SURE_ENOUGH) and state.passes(applied):
        return cure
    if state.engine and state.engine.applied != applied:
        if state.fatal and state.engine.passed:
            _give_back(state, belief, state.engine.applied)
        elif not (chance >= _WORTH_A_GUESS and state.can_reach(cure)):
            _halve_live(state, belief, state.engine.base)
    if chance < _WORTH_A_GUESS:
        _keep_graphs(state, belief)
        _halve(state, belief)
    # A fallback that brings a lower graph mode may cure through that mode, which must then be undone.
    lowers = any(
        switch.kind is SwitchKind.FALLBACK and not state.refuted(state.sets.of_names(switch.implies))
        for switch in cure
        if switch.implies
    )
    raise state.next_trial(Purpose.SEARCH, cure, undoable=lowers and not state.passes(applied))


def _moved_on_from(state: SearchState, belief: Belief) -> list[Switch]:
    """Return the chief suspects that took their failure with them, and left one that has another suspect.

    No trial has shown yet that they are needed, but that is likelier than not.
    """
    if not state.config.hints or state.flaky:
        return []
    names, chiefs = [switch.name for switch in belief.candidates], {}
    for trial in state.failed[:_MOST_CHIEFS]:
        odds = odds_of(trial.result, names)
        if odds[chief := max(odds, key=odds.__getitem__)] > _CHIEF:
            chiefs[chief] = trial.applied
    passes = [trial.applied for trial in state.evidence if trial.passed]
    return [
        state.switches[name]
        for name in chiefs
        if any(state.sets.bit(name) & applied for other, applied in chiefs.items() if other != name)
        and all(state.sets.bit(name) & applied for applied in passes)
    ]


def _give_back(state: SearchState, belief: Belief, applied: int) -> None:
    """Ask for the running engine to undo one switch, or several unlikely ones, if it can.

    Only a failure costs a start, so the one that comes must name its switch. The dearest switches go first,
    which leaves the cheapest of several cures.
    """
    kept = before = [switch for switch in belief.candidates if state.sets.bit(switch.name) & applied]
    risk = {switch.name: belief.needed[switch.name] + belief.unseen[switch.name] for switch in kept}
    doubtful = [s for s in kept if state.is_live(s) and belief.needed[s.name] < _SURE_ENOUGH]
    taken = 0.0
    for switch in sorted(doubtful, key=lambda s: (-s.cost, risk[s.name])):
        if kept is not before and (risk[switch.name] > _UNLIKELY or taken > _MOST_AT_ONCE):
            break
        if (fewer := _without(state, kept, switch)) is not None:
            taken += (
                sum(risk[other.name] for other in kept if other not in fewer)
                if switch.implies
                else risk[switch.name]
            )
            kept = fewer
            if risk[switch.name] > _UNLIKELY:
                break
    if kept is not before:
        raise state.next_trial(Purpose.SEARCH, _without_implied(kept))


def _without(state: SearchState, kept: list[Switch], switch: Switch) -> list[Switch] | None:
    """Return the switches that stay when the running engine undoes this one, or None if it cannot."""
    rest = [other for other in kept if other is not switch]
    if len(rest) == len(kept) or state.sets.bit(switch.name) & state.set_of(rest):
        return None
    if state.can_reach(rest):
        return rest
    rest = [other for other in rest if other.name not in switch.implies]
    return rest if state.can_reach(rest) else None


def _halve_live(state: SearchState, belief: Belief, base: int) -> None:
    """Where a failure leaves the engine running, ask it for the trial that tells most, if any tells much."""
    fixed = [s for s in belief.candidates if state.sets.bit(s.name) & base and not state.is_live(s)]
    live = [switch for switch in _by_promise(belief) if state.is_live(switch)]
    chosen, chance = _best_prefix(state, belief, fixed, live, beside=True)
    is_news = chance < _SURE_ENOUGH or not any(trial.passed for trial in state.evidence)
    if is_news and chance > _HOPELESS and state.can_reach(chosen):
        raise state.next_trial(Purpose.SEARCH, _without_implied(chosen))


def _keep_graphs(state: SearchState, belief: Belief) -> None:
    """After a kernel has failed during start-up, ask for the chief suspect with the graphs that it allows.

    Such a start needs its switches from the first, and never gets back the graphs that they take. A kernel
    that fails only with graphs would then pass, whatever was given back.
    """
    chief, *others = _by_promise(belief)
    has_graphs = any(switch.kind is SwitchKind.GRAPH for switch in others)
    is_first = len(state.evidence) == 1 and state.at_start and state.rounds_help
    if is_first and has_graphs and chief.kind is SwitchKind.FALLBACK and state.config.hints:
        harmless = [
            s for s in others if s.kind is chief.kind and state.is_live(s) and not (s.implies or s.slow)
        ]
        raise state.next_trial(Purpose.SEARCH, [chief] if chief.implies else [chief, *harmless])


def _halve(state: SearchState, belief: Belief) -> NoReturn:
    """Ask for the start that tells most. Live switches all join it, since giving them back is cheap."""
    order, nothing_passed = _by_promise(belief), not any(trial.passed for trial in state.evidence)
    free = [
        switch
        for switch in order
        if state.is_live(switch)
        and not (switch.slow or (switch.live_beside and switch.kind is not SwitchKind.FALLBACK))
        and (switch.kind is not SwitchKind.GRAPH or (nothing_passed and not state.at_start))
        and belief.needed[switch.name] + belief.unseen[switch.name] > _CLEARED
        and not _does_harm(belief, switch)
    ]
    # The graph mode that some of them bring does not count, since giving them back says nothing about it.
    needed = sum(belief.needed[switch.name] for switch in free)
    free = state.made_live(free)
    # Starts that pass with the same many switches show that the engine does not give them back.
    passes = Counter(
        t.applied for t in state.evidence if t.passed and t.spec.restart and len(t.spec.switches) > 1
    )
    in_vain = not state.flaky and max(passes.values(), default=0) > 1
    if in_vain or min(needed, belief.chance_cured(state.set_of(free))) < _WORTH_SWITCHING_MANY:
        free = []
    taken = set(free)
    chosen, chance = _best_prefix(state, belief, free, [s for s in order if s not in taken], beside=False)
    if chance < _HOPELESS:
        everything = state.set_of(order)
        if state.refuted(everything) or state.failed_with(everything):
            raise Undecided("The failure stays with everything switched that can be.")
        chosen = order
    chosen = _without_implied(chosen)
    raise state.next_trial(Purpose.SEARCH, chosen, undoable=len(chosen) > 1)


def _does_harm(belief: Belief, switch: Switch) -> bool:
    return belief.harmful[switch.name] > belief.needed[switch.name] + _CLEARED


def _by_promise(belief: Belief) -> list[Switch]:
    def promise(switch: Switch) -> float:
        name = switch.name
        needed, harmful = belief.needed[name], belief.harmful[name]
        return round(needed - harmful + (0 if _does_harm(belief, switch) else belief.unseen[name]), 12)

    return sorted(belief.candidates, key=promise, reverse=True)


def _best_prefix(
    state: SearchState, belief: Belief, kept: list[Switch], order: Sequence[Switch], beside: bool
) -> tuple[list[Switch], float]:
    """Return `kept` with the prefix of `order` that tells most, and the chance that they cure.

    With `beside`, each switch brings the one beside which it is live.
    """
    steps = [state.made_live([switch]) if beside else [switch] for switch in order]
    prefixes = list(accumulate(map(state.set_of, steps), or_, initial=state.set_of(kept)))
    needed = list(accumulate((belief.needed[switch.name] for switch in order), initial=0.0))
    shares = [cut / _CUTS for cut in range(_CUTS + 1)]
    cuts = {
        *range(min(_CUTS // 2, len(order))),
        *(min(bisect_left(needed, share * needed[-1]), len(order)) for share in shares),
        *(round(share * len(order)) for share in shares[::2]),
    }

    def worth(cut: int) -> float:
        chance = belief.chance_sound(prefixes[cut])
        # A trial that is sure to pass is still better than a hopeless one.
        return min(chance / _BEST_CHANCE, (1 - chance) / (1 - _BEST_CHANCE) + _HOPELESS / _BEST_CHANCE)

    best = max(sorted(cuts), key=worth)
    chosen = list(dict.fromkeys([*kept, *(switch for step in steps[:best] for switch in step)]))
    return chosen, belief.chance_cured(prefixes[best])


def _without_implied(switches: Sequence[Switch]) -> list[Switch]:
    implied = {name for switch in switches for name in switch.implies}
    return [switch for switch in switches if switch.name not in implied]
