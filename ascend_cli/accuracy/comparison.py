"""Comparing two traces of the same prompts token by token, and how far two right answers may differ."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

TOP_K = 20
"""The most logprobs that vLLM gives for one position, unless it is started with --max-logprobs."""

# Logprobs arrive as float32, so a smaller remainder of the probability is rounding.
_LEAST_REST = 1e-5

# These are vllm-ascend's limits for graph against eager mode (tests/e2e/pull_request/utils.py, commit
# 182b75e).
FIRST_TOKEN = 0.0689
LATER_TOKENS = 0.1378
# Logits that are off by s on average diverge by s^2 / 2, and the largest of some hundred errors is about 4 s.
DIVERGENCE = (LATER_TOKENS / 4) ** 2 / 2

_MARGIN = 4
# A fault that comes and goes looks like noise, so noise can widen upstream's limit only this many times.
_MOST_WIDENING = 4
_GRIDS = tuple(2.0**-power for power in range(1, 9))
_OFF_GRID = 2e-5


@dataclass(frozen=True)
class Prompt:
    name: str
    tokens: tuple[int, ...]


@dataclass(frozen=True)
class TokenStep:
    token: int
    top: Mapping[int, float]
    """Logprobs by token: the TOP_K likeliest, and `token`."""

    @property
    def best(self) -> int:
        """The likeliest token; in a tie, the one that was taken."""
        return max(self.top, key=lambda token: (self.top[token], token == self.token))

    @property
    def is_valid(self) -> bool:
        """Whether the values are logprobs, and not NaN, logits or other numbers."""
        values = self.top.values()
        if self.token not in self.top or not all(value <= 1e-3 for value in values):
            return False
        return math.isfinite(self.top[self.token]) and sum(map(math.exp, values)) <= 1.01

    def at_most(self, token: int) -> float:
        """The token's logprob, or an upper bound of it if the token is not listed."""
        if token in self.top:
            return self.top[token]
        return sorted(self.top.values(), reverse=True)[:TOP_K][-1]


@dataclass(frozen=True)
class Trace:
    prompt: Prompt
    steps: tuple[TokenStep, ...]
    how: str = ""
    """The circumstances, such as "in a batch of 8"."""
    text: str = ""

    @property
    def tokens(self) -> tuple[int, ...]:
        return tuple(step.token for step in self.steps)


@dataclass(frozen=True)
class Point:
    """One position, at which both sides had the same tokens behind them."""

    trace: Trace
    index: int
    reference: TokenStep
    error: float
    """The larger difference in logprob: of the token taken, or of the reference's first choice."""
    gap: float
    """How far the token taken lies below the first choice, by the reference's logprobs."""
    divergence: float

    @property
    def step(self) -> TokenStep:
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
    """Compares each (candidate, reference) pair, up to and including the first place where the tokens differ.

    A reference that scored the candidate's tokens has no such place, so all of it counts.
    """
    return Comparison(tuple(point for pair in pairs for point in _points(*pair)))


def compare_by_prompt(candidates: Iterable[Trace], references: Iterable[Trace]) -> Comparison:
    by_prompt = {trace.prompt: trace for trace in references}
    return compare((trace, by_prompt[trace.prompt]) for trace in candidates if trace.prompt in by_prompt)


def divergence(ours: TokenStep, theirs: TokenStep) -> float:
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


@dataclass(frozen=True)
class Noise:
    """How much one and the same model differs from itself."""

    logprob: float = 0.0
    divergence: float = 0.0

    def __or__(self, other: "Noise") -> "Noise":
        return Noise(max(self.logprob, other.logprob), max(self.divergence, other.divergence))


@dataclass(frozen=True)
class Limits:
    first_token: float
    logprob: float
    divergence: float


def limits_for(noise: Noise, tolerance: float = 1.0) -> Limits:
    """`tolerance` multiplies the limits on logprobs. A divergence goes with the square of an error."""
    floor = min(_MARGIN * noise.logprob, _MOST_WIDENING * LATER_TOKENS)
    divergence = min(_MARGIN * noise.divergence, _MOST_WIDENING**2 * DIVERGENCE)
    return Limits(
        max(FIRST_TOKEN, floor) * tolerance,
        max(LATER_TOKENS, floor) * tolerance,
        max(DIVERGENCE, divergence) * tolerance**2,
    )


def widest_limits(tolerance: float = 1.0) -> Limits:
    return limits_for(Noise(math.inf, math.inf), tolerance)


def measured_noise(same_against_same: Comparison) -> Noise:
    """Measures the noise by percentiles, so that a few wild positions cannot widen their own limits."""
    errors = [point.error for point in same_against_same.points]
    divergences = sorted(point.divergence for point in same_against_same.points)
    usual = divergences[: math.ceil(0.95 * len(divergences))]
    return Noise(_percentile(errors, 0.95), sum(usual) / len(usual))


def rounding_noise(traces: Iterable[Trace]) -> Noise:
    """The noise that the logits' precision allows, which a deterministic server never shows against itself.

    Logprobs are computed from 16-bit logits, so the gaps between them lie on a grid: 1/8 for bfloat16 logits
    of 16 to 32. Any other order of summing can move a logit by one step of it.
    """
    grid = _percentile([_grid(step) for trace in traces for step in trace.steps], 0.75)
    return Noise(grid, grid**2 / 12)


def _points(candidate: Trace, reference: Trace) -> Iterator[Point]:
    for index, (ours, theirs) in enumerate(zip(candidate.steps, reference.steps, strict=False)):
        error = max(_difference(ours, theirs, token) for token in (ours.token, theirs.best, theirs.token))
        gap = theirs.top[theirs.best] - theirs.at_most(ours.token)
        yield Point(candidate, index, theirs, error, gap, divergence(ours, theirs))
        if ours.token != theirs.token:
            return


def _difference(ours: TokenStep, theirs: TokenStep, token: int) -> float:
    """The difference in the token's logprob, or a lower bound of it if one side does not list the token."""
    difference = ours.at_most(token) - theirs.at_most(token)
    return max(difference if token in ours.top else 0, -difference if token in theirs.top else 0)


def _grid(step: TokenStep) -> float:
    values = sorted(step.top.values(), reverse=True)[:8]
    gaps = [values[0] - value for value in values if values[0] - value > _OFF_GRID]
    fitting = (grid for grid in _GRIDS if all(abs(math.remainder(gap, grid)) <= _OFF_GRID for gap in gaps))
    return next(fitting, 0.0) if len(gaps) >= 3 else 0.0


def _percentile(values: Sequence[float], share: float) -> float:
    return sorted(values)[math.ceil(share * len(values)) - 1]
