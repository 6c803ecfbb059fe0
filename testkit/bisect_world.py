"""A made-up device for the search alone: a rule says what each set of switches does."""

from ascend_cli.bisect.search import search
from ascend_cli.bisect.trials import SearchConfig, Switch, SwitchKind, TrialResult

EAGER = Switch("eager", SwitchKind.GRAPH, cost=50)


def operator(name, cost=20, implies=()):
    """Return an operator's two switches: its fallback, and the control for a race."""
    control = Switch(f"{name}=sync", SwitchKind.SYNC, cost, implies)
    return [Switch(name, SwitchKind.FALLBACK, cost, implies, control.name), control]


def operators(count):
    return [switch for number in range(count) for switch in operator(f"op{number}")]


def applied(spec):
    return {name for switch in spec.switches for name in (switch.name, *switch.implies)}


def runner(switches, rule, suspects=(), rounds_help=True):
    """`rule(names, spec)` gives a signature, None for a pass, or a whole `TrialResult`."""

    def run(spec, history):
        result = rule(applied(spec), spec)
        if isinstance(result, TrialResult):
            return result
        offers = () if any(trial.result.offers for trial in history) else tuple(switches)
        if result is None:
            return TrialResult(offers=offers)
        return TrialResult(
            result, result, round=1 if rounds_help else None, offers=offers, suspects=(tuple(suspects),)
        )

    return run


def solve(switches, rule, suspects=(), rounds_help=True, **config):
    return search(SearchConfig(**config), runner(switches, rule, suspects, rounds_help))


def hangs_unless(*cures):
    """Each of `cures` is a set of names that together stop the hang."""
    return lambda names, spec: None if any(set(cure) <= names for cure in cures) else "hang"


def cure_of(answer):
    return {switch.name for switch in answer.cure}
