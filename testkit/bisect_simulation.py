"""Seeded cases with flaky failures and hints that may mislead, for the search and for plain ddmin."""

import random
import statistics
from collections import Counter
from dataclasses import dataclass

from ascend_cli.bisect.search import search
from ascend_cli.bisect.trials import SearchConfig, SearchVerdict, Switch, SwitchKind, TrialResult

DEFAULT_BUDGET = SearchConfig().budget
LARGE_BUDGET = 200


@dataclass(frozen=True)
class Case:
    """A trial fails, by chance, while any fault is whole. Switching one member of a fault removes it."""

    seed: int
    names: tuple[str, ...]
    faults: tuple[frozenset[str], ...]
    rates: tuple[float, ...]
    hints: tuple[tuple[str, ...], ...]
    """For each fault, the suspects that its failure names."""

    def failing_fault(self, switched, dice):
        """Return the index of the fault that fails this trial, or None. All faults share one roll."""
        whole = [place for place, fault in enumerate(self.faults) if fault.isdisjoint(switched)]
        roll = dice.random()
        return next((place for place in whole if roll < self.rates[place]), None)

    def is_smallest_cure(self, cure):
        def cures(switched):
            return not any(fault.isdisjoint(switched) for fault in self.faults)

        return cures(cure) and not any(cures(set(cure) - {name}) for name in cure)


def make_case(seed, own_rates=False):
    dice = random.Random(f"case/{seed}")
    names = tuple(f"op{number}" for number in range(dice.randint(10, 300)))
    culprits = dice.sample(names, dice.randint(1, 3))
    # One case in four of those with several culprits needs two of them together.
    paired = len(culprits) > 1 and dice.random() < 0.25
    groups = [culprits[:2], *([name] for name in culprits[2:])] if paired else [[name] for name in culprits]
    rate = dice.uniform(0.3, 1)
    innocent = [name for name in names if name not in culprits]

    def hint(group):
        """A third of the hints are empty, a third hold the culprit, and a third do not."""
        decoys = dice.sample(innocent, dice.randint(1, 3))
        true = dice.sample([group[0], *decoys[1:]], len(decoys))
        return tuple(dice.choice([[], true, decoys]))

    return Case(
        seed,
        names,
        tuple(map(frozenset, groups)),
        tuple(dice.uniform(0.3, 1) if own_rates else rate for _ in groups),
        tuple(map(hint, groups)),
    )


def ours(case, budget=DEFAULT_BUDGET, under_load=False):
    """Return the search's cure or None, and its starts. Each switch is a fallback with a race control.

    `under_load` lets the search believe that longer trials help, which here they do not.
    """
    dice = random.Random(f"trials/{case.seed}")
    switches = tuple(
        switch
        for name in case.names
        for switch in (Switch(name, control=f"sync {name}"), Switch(f"sync {name}", SwitchKind.SYNC))
    )

    def run(spec, history):
        fault = case.failing_fault(spec.names, dice)
        offered = () if history else switches
        if fault is None:
            return TrialResult(offers=offered)
        suspects = (case.hints[fault],) if spec.recorded else ()
        return TrialResult("hang", round=1 if under_load else None, offers=offered, suspects=suspects)

    answer, history = search(SearchConfig(budget=budget), run)
    if answer.verdict is not SearchVerdict.FOUND:
        return None, len(history)
    # There are no races here, so one that is reported is a wrong answer.
    return [f"{c.switch.name} race" if c.race else c.switch.name for c in answer.causes], len(history)


class _BudgetSpent(Exception):
    pass


def ddmin(case, budget=DEFAULT_BUDGET, repeats=1):
    """Zeller and Hildebrandt's ddmin, shrinking the set of switches with which the launch passes.

    A set passes if it does so `repeats` times. No set is tried twice.
    """
    dice = random.Random(f"trials/{case.seed}")
    starts, known = 0, {}

    def passes(switched):
        nonlocal starts
        key = frozenset(switched)
        if key not in known:
            known[key] = True
            for _ in range(repeats):
                if starts == budget:
                    raise _BudgetSpent
                starts += 1
                if case.failing_fault(key, dice) is not None:
                    known[key] = False
                    break
        return known[key]

    cure, parts = list(case.names), 2
    try:
        while len(cure) > 1:
            pieces = [cure[len(cure) * i // parts : len(cure) * (i + 1) // parts] for i in range(parts)]
            rests = ([name for name in cure if name not in piece] for piece in pieces)
            if piece := next(filter(passes, pieces), None):
                cure, parts = piece, 2
            elif rest := next(filter(passes, rests), None):
                cure, parts = rest, max(parts - 1, 2)
            elif parts < len(cure):
                parts = min(2 * parts, len(cure))
            else:
                break
    except _BudgetSpent:
        return None, starts
    return cure, starts


@dataclass(frozen=True)
class Score:
    right: float
    wrong: float
    undecided: float
    median: float
    ninetieth: float


def score(method, cases):
    counts, starts = Counter(), []
    for case in cases:
        cure, used = method(case)
        counts["undecided" if cure is None else "right" if case.is_smallest_cure(cure) else "wrong"] += 1
        starts.append(used)
    shares = (counts[kind] / len(starts) for kind in ("right", "wrong", "undecided"))
    return Score(*shares, statistics.median(starts), statistics.quantiles(starts, n=10)[-1])
