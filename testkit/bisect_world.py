"""A made-up device for the search alone: a rule says what each set of switches does."""

from ascend_cli.search.logic.strategy import search
from ascend_cli.search.logic.trials import Goal, Kind, Seen, Switch

EAGER = Switch("eager", Kind.GRAPH, cost=50)


def operator(name, cost=20, implies=()):
    """Its fallback, and the control for a race."""
    control = Switch(f"{name}=sync", Kind.SYNC, cost, implies)
    return [Switch(name, Kind.FALLBACK, cost, implies, control.name), control]


def operators(count):
    return [switch for number in range(count) for switch in operator(f"op{number}")]


def applied(ask):
    return {name for switch in ask.switches for name in (switch.name, *switch.implies)}


def runner(switches, rule, suspects=(), lengthens=True):
    """`rule(names, ask)` gives a signature, None for a pass, or a whole `Seen`."""

    def run(ask, history):
        result = rule(applied(ask), ask)
        if isinstance(result, Seen):
            return result
        offers = () if any(trial.seen.offers for trial in history) else tuple(switches)
        if result is None:
            return Seen(offers=offers)
        return Seen(
            result, result, round=1 if lengthens else None, offers=offers, suspects=(tuple(suspects),)
        )

    return run


def solve(switches, rule, suspects=(), lengthens=True, **goal):
    return search(Goal(**goal), runner(switches, rule, suspects, lengthens))


def hangs_unless(*cures):
    """Each of `cures` is a set of names that together stop it."""
    return lambda names, ask: None if any(set(cure) <= names for cure in cures) else "hang"


def cure_of(answer):
    return {switch.name for switch in answer.cure}
