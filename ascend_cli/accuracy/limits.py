"""How far two right answers may differ."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ascend_cli.accuracy.comparison import Comparison
from ascend_cli.accuracy.traces import Step, Trace

# vllm-ascend's gate for graph against eager mode (tests/e2e/pull_request/utils.py, commit 182b75e).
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
    """By percentiles, so that a few wild positions do not excuse themselves."""
    errors = [point.error for point in same_against_same.points]
    divergences = sorted(point.divergence for point in same_against_same.points)
    usual = divergences[: math.ceil(0.95 * len(divergences))]
    return Noise(_percentile(errors, 0.95), sum(usual) / len(usual))


def rounding_noise(traces: Iterable[Trace]) -> Noise:
    """What the logits' own precision allows, which a deterministic server never shows against itself.

    Logprobs are computed from 16-bit logits, so the gaps between them lie on a grid: 1/8 for bfloat16 logits
    of 16 to 32. Any other order of summing can move a logit by one step of it.
    """
    grid = _percentile([_grid(step) for trace in traces for step in trace.steps], 0.75)
    return Noise(grid, grid**2 / 12)


def _grid(step: Step) -> float:
    values = sorted(step.top.values(), reverse=True)[:8]
    gaps = [values[0] - value for value in values if values[0] - value > _OFF_GRID]
    fitting = (grid for grid in _GRIDS if all(abs(math.remainder(gap, grid)) <= _OFF_GRID for gap in gaps))
    return next(fitting, 0.0) if len(gaps) >= 3 else 0.0


def _percentile(values: Sequence[float], share: float) -> float:
    return sorted(values)[math.ceil(share * len(values)) - 1]
