"""The trials that tell why a cure works, and whether a gentler one would do. `search.py` has the manual."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import accumulate
from operator import or_

from ascend_cli.bisect.confidence import allowed_doubt, is_confirmed_without
from ascend_cli.bisect.state import SearchState, is_subset
from ascend_cli.bisect.trials import Cause, NextTrial, Purpose, Switch, SwitchKind


def find_causes(state: SearchState, cure: Sequence[Switch]) -> list[Cause]:
    """Explain each switch of the cure, and replace it where a gentler one cures too."""
    causes = [Cause(switch) for switch in cure]
    for place, cause in enumerate(causes):
        rest = [other.switch for other in causes if other is not cause]
        with optional(state, bool(rest) and state.seen_to_fail(state.set_of(rest))):
            cause = _control(state, cause, rest)
        if rest and not state.seen_to_fail(state.set_of(rest)):
            raise state.next_trial(Purpose.SEARCH, rest)
        if not cause.race:
            cause = _gentlest(state, cause, rest, cure)
        causes[place] = cause
    return causes


@contextmanager
def optional(state: SearchState, may_skip: bool = True) -> Iterator[None]:
    """Leaves the block at a trial that would cost a start, unless the search may spend starts on it."""
    try:
        yield
    except NextTrial as needed:
        # Where any pass may be luck and costs a start, the budget is needed for the cure itself.
        may_spend = state.config.gentlest and not (state.flaky and state.one_chance)
        if may_spend or not (may_skip and needed.spec.restart):
            raise


def _control(state: SearchState, cause: Cause, rest: list[Switch]) -> Cause:
    """A fallback also synchronises the device, and may lower the graph mode. Rule out that those cure."""
    culprit, known = cause.switch, state.switches
    if culprit.kind is SwitchKind.SYNC:
        return replace(cause, race=True)
    if culprit.kind is not SwitchKind.FALLBACK:
        return cause
    sync = known.get(culprit.control)
    sync = sync if sync and state.usable(sync) else None
    control = state.made_live([sync]) if sync else []
    if sync and (state.refuted(state.set_of([*rest, sync])) or not _cures(state, [*rest, *control])):
        return cause
    if sync and rest and not state.failed_with(state.set_of(rest)):
        # The rest alone may be what passed.
        raise state.next_trial(Purpose.SEARCH, rest)
    # The next trial may need a start and end it, so the running engine answers what it can first.
    for effect in _side_effects(state, control):
        if state.can_reach([*rest, effect]):
            _cures(state, [*rest, effect])
    for effect in _side_effects(state, [culprit]):
        if _cures(state, [*rest, effect]):
            return Cause(effect, explains=culprit)
    for effect in _side_effects(state, control):
        if _cures(state, [*rest, effect]):
            return replace(cause, alternatives=(effect,))
    if sync is None:
        return cause
    cheaper, dearer = (sync, culprit) if sync.cost <= culprit.cost else (culprit, sync)
    return Cause(cheaper, (dearer,), race=True)


def _side_effects(state: SearchState, switches: Sequence[Switch]) -> list[Switch]:
    """List what comes with the first of these switches, without what comes with that in turn."""
    names = [*(switch.name for switch in switches[1:]), *(name for one in switches for name in one.implies)]
    brought = [state.switches[name] for name in dict.fromkeys(names) if name in state.switches]
    return [effect for effect in brought if not any(effect.name in other.implies for other in brought)]


def _gentlest(state: SearchState, cause: Cause, rest: list[Switch], cure: Sequence[Switch]) -> Cause:
    """Try the gentler forms of the switch, and then other switches in its place."""
    switch, known = cause.switch, state.switches
    forms = [known[name] for name in switch.gentler if name in known and state.usable(known[name])]
    others = _substitutes(state, switch, rest)
    found = list(cause.alternatives)
    for form in forms if state.config.thorough else ():
        # The failure must be seen once more anyway. If this form cures, the same start can undo it.
        spare_start = state.is_live(form) and not form.live_beside and not is_confirmed_without(state, cure)
        with optional(state, not spare_start):
            if _cures(state, [*rest, form]):
                found.append(form)
                break
    # A hang or a crash would end the engine at the first try.
    if state.config.thorough and (state.config.gentlest or not state.fatal):
        with optional(state):
            while other := _substitute(state, rest, others, found):
                found.append(other)

    def is_gentler(other: Switch) -> bool:
        return other in forms or other.name in switch.implies or other.cost < switch.cost

    def has_fresh_pass(other: Switch) -> bool:
        return any(trial.fresh for trial in state.passes(state.set_of([*rest, other])))

    # Only a fresh start confirms, so to change the cure after that would cost another.
    free = state.config.gentlest or not has_fresh_pass(switch)
    better = [other for other in found if is_gentler(other) and (free or has_fresh_pass(other))]
    best = min(better, key=lambda other: (other not in forms, _cost(other)), default=switch)
    softer = forms[: forms.index(best)] if best in forms else forms if best is switch else []
    implied = (known[name] for name in best.implies if name in known and best.kind is SwitchKind.GRAPH)
    untried = [
        form
        for form in dict.fromkeys([*softer, *sorted(implied, key=_cost)])
        if form not in found
        and not (state.refuted(applied := state.set_of([*rest, form])) or state.failed_with(applied))
    ]
    alternatives = tuple(other for other in (switch, *found) if other is not best)
    return replace(cause, switch=best, alternatives=alternatives, untried=tuple(untried))


def _substitutes(state: SearchState, switch: Switch, rest: list[Switch]) -> list[Switch]:
    """List, by cost, what might cure in the switch's place."""
    controls = {other.control for other in state.switches.values()}
    others = [
        other
        for other in state.switches.values()
        if state.usable(other)
        and other.name not in controls
        and not (other.broad or other.slow or other.only_as_form or other in rest)
        and switch.name not in (other.name, *other.implies)
        and (
            state.config.gentlest
            or (other.cost <= switch.cost and state.is_live(other) and not other.live_beside)
        )
    ]
    return sorted(others, key=_cost)


def _substitute(
    state: SearchState, rest: list[Switch], others: Sequence[Switch], found: Sequence[Switch]
) -> Switch | None:
    """Return the cheapest of the others that cures beside the `rest` and is not yet `found`, by halving."""
    names = {switch.name for switch in found}
    others = [other for other in others if names.isdisjoint((other.name, *other.implies))]
    prefixes = list(accumulate((state.set_of([other]) for other in others), or_, initial=state.set_of(rest)))
    high = len(others)
    while high and state.failed_with(prefixes[high]) and not state.refuted(prefixes[high]):
        # One of these switches brings a failure of its own.
        high //= 2
    low = bisect_left(prefixes, True, key=lambda prefix: not state.refuted(prefix))
    if low > high:
        return None
    passed = [trial.applied for trial in state.trials if trial.passed and not state.refuted(trial.applied)]
    if not any(is_subset(applied, prefixes[high]) for applied in passed):
        raise state.next_trial(Purpose.CONTROL, [*rest, *others[:high]])
    high = bisect_left(prefixes, True, key=lambda prefix: any(is_subset(one, prefix) for one in passed))
    if low < high:
        middle = (low + high) // 2
        if state.failed_with(prefixes[middle]):
            return None
        raise state.next_trial(Purpose.CONTROL, [*rest, *others[:middle]])
    return others[high - 1] if high and _cures(state, [*rest, others[high - 1]]) else None


def _cures(state: SearchState, switches: Sequence[Switch]) -> bool:
    """Whether these switches cure. It asks for trials until one fails, or their passes are no luck."""
    applied = state.set_of(switches)
    if state.refuted(applied) or state.failed_with(applied):
        return False
    if state.rate.chance_to_miss(sum(trial.spec.rounds for trial in state.passes(applied))) > allowed_doubt(
        state
    ):
        raise state.next_trial(Purpose.CONTROL, switches)
    return True


def _cost(switch: Switch) -> tuple[int, int]:
    return switch.cost, len(switch.implies)
