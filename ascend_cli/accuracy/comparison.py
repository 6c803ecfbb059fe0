"""Two accounts of the same prompts, position by position."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ascend_cli.accuracy.traces import Step, Trace

# Logprobs arrive as float32, so a smaller remainder of the probability is rounding.
_LEAST_REST = 1e-5


@dataclass(frozen=True)
class Point:
    """One position, at which both sides had the same tokens behind them."""

    trace: Trace
    index: int
    reference: Step
    error: float
    """The larger difference in logprob: of the token taken, or of the reference's first choice."""
    gap: float
    """How far the token taken lies below the first choice, in the reference's eyes."""
    divergence: float

    @property
    def step(self) -> Step:
        return self.trace.steps[self.index]


@dataclass(frozen=True)
class Comparison:
    points: tuple[Point, ...]

    @property
    def agreement(self) -> float:
        return self.agreement_within(0)

    def agreement_within(self, tie: float) -> float:
        return sum(point.gap <= tie for point in self.points) / len(self.points)

    @property
    def first_token_error(self) -> float:
        return max(point.error for point in self.points if point.index == 0)

    @property
    def largest_error(self) -> float:
        return max(point.error for point in self.points)

    @property
    def divergence(self) -> float:
        return sum(point.divergence for point in self.points) / len(self.points)


def compare(pairs: Iterable[tuple[Trace, Trace]]) -> Comparison:
    """Each (candidate, reference) pair, up to and including the first place where their tokens differ.

    A reference that scored the candidate's tokens has no such place, so all of it counts.
    """
    return Comparison(tuple(point for pair in pairs for point in _points(*pair)))


def compare_by_prompt(candidates: Iterable[Trace], references: Iterable[Trace]) -> Comparison:
    by_prompt = {trace.prompt: trace for trace in references}
    return compare((trace, by_prompt[trace.prompt]) for trace in candidates if trace.prompt in by_prompt)


def _points(candidate: Trace, reference: Trace) -> Iterator[Point]:
    for index, (ours, theirs) in enumerate(zip(candidate.steps, reference.steps, strict=False)):
        error = max(_difference(ours, theirs, token) for token in (ours.token, theirs.best, theirs.token))
        gap = theirs.top[theirs.best] - theirs.at_most(ours.token)
        yield Point(candidate, index, theirs, error, gap, divergence(ours, theirs))
        if ours.token != theirs.token:
            return


def _difference(ours: Step, theirs: Step, token: int) -> float:
    """Where one side does not list the token, the least that the difference can be."""
    difference = ours.at_most(token) - theirs.at_most(token)
    return max(difference if token in ours.top else 0, -difference if token in theirs.top else 0)


def divergence(ours: Step, theirs: Step) -> float:
    """KL(reference || candidate) in nats, over the tokens that both list and one class for all others.

    Merging tokens can only lower a divergence, so the true one is at least this.
    """
    shared = [(theirs.top[token], ours.top[token]) for token in theirs.top.keys() & ours.top.keys()]
    their_rest, our_rest = (
        max(1 - sum(math.exp(pair[side]) for pair in shared), _LEAST_REST) for side in (0, 1)
    )
    shared.append((math.log(their_rest), math.log(our_rest)))
    # With `q - p` added no term is negative, so rounding in the sums cannot cancel a real difference.
    return max(0.0, sum(math.exp(p) * (p - q - 1) + math.exp(q) for p, q in shared))
