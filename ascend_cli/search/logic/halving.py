"""Halving, where a pass may be luck.

The candidates stand in a row, the preferred first. The shortest start of the row that cures ends in a switch
that is needed. It is kept, and the search goes on among those before it. That finds every independent
culprit, and of a combination the member that comes first.
"""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from math import log2
from operator import or_

from ascend_cli.search.logic.evidence import Evidence
from ascend_cli.search.logic.sets import within
from ascend_cli.search.logic.trials import Purpose, Switch

# A step is taken at this probability. A wrong one shows later, when the supposed cure fails.
_SURE_ENOUGH = 0.85


@dataclass(frozen=True)
class Row:
    switches: Sequence[Switch]
    weights: Mapping[str, float]
    """How likely each is to be the one needed, against the others."""
    hopeless: float
    """The prior probability that not even all of them cure."""
    purpose: Purpose


def smallest_cure(evidence: Evidence, row: Row) -> list[Switch] | None:
    """None if the whole row is not enough."""
    found: list[Switch] = []
    while True:
        length, doubt = _shortest_start(evidence, found, row, inner=bool(found))
        if length is None:
            return None
        if length == 0:
            return found[::-1]
        found.append(row.switches[length - 1])
        row = replace(row, switches=row.switches[: length - 1], hopeless=doubt)


def first_needed(evidence: Evidence, given: Sequence[Switch], row: Row) -> Switch | None:
    """The switch that ends the shortest start of the row that cures together with `given`."""
    length, _ = _shortest_start(evidence, given, row, inner=False)
    return row.switches[length - 1] if length else None


def _shortest_start(
    evidence: Evidence, kept: Sequence[Switch], row: Row, inner: bool
) -> tuple[int | None, float]:
    """How many of the row are needed beside `kept`, and the probability that it is more."""
    closed = evidence.closed
    starts = list(accumulate([closed[s.name] for s in row.switches], or_, initial=evidence.set_of(kept)))
    least = bisect_left(starts, True, key=lambda start: not evidence.refuted(start))
    if least == len(starts):
        return None, 0

    # The last entry stands for "none is enough". A switch that the others imply cannot be the one needed.
    prior = [row.weights[s.name] * (starts[i] != starts[i + 1]) for i, s in enumerate(row.switches)]
    total = sum(prior) or 1
    prior = [total, *prior, 2 * total * row.hopeless / (1 - row.hopeless)]
    passes = [0] * len(prior)
    for applied in evidence.open_passes:
        if within(applied, starts[-1]):
            passes[bisect_left(starts, True, key=partial(within, applied))] += 1

    # Under each answer, every pass of a shorter start was luck.
    rate, lucky, likelihood, belief = evidence.rate, 0, 1.0, []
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
    raise evidence.needs(row.purpose, [*kept, *row.switches[: least + best]])


def _information(faulty: float, miss: float) -> float:
    """The bits to be expected from a trial that has the fault with this probability."""
    return _entropy(faulty * (1 - miss)) - faulty * _entropy(miss)


def _entropy(chance: float) -> float:
    return -chance * log2(chance) - (1 - chance) * log2(1 - chance) if 0 < chance < 1 else 0
