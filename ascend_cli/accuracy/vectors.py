"""Comparing the embeddings or scores of the same texts, and how far two right answers may differ."""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

# One rounding to bfloat16, the coarser of the 16-bit types, is off by up to 2^-8. The errors of some hundred
# roundings in a row add up like a random walk, to about 16 times that.
_RELATIVE_ERROR = 16 * 2.0**-8
COSINE_DISTANCE = _RELATIVE_ERROR**2 / 2
"""An error of relative size e turns a vector by a cosine distance of e^2 / 2 at most."""
NORM = _RELATIVE_ERROR / 2
"""Little of a random error lies along the vector, so its norm changes less than its direction."""
LOGIT = 0.25
"""This is two steps of bfloat16 for a logit of 16 to 32."""
PROBABILITY = LOGIT / 4
"""A sigmoid's steepest slope is one quarter."""

_OPPOSITE = 2.0


@dataclass(frozen=True)
class Pooled:
    """A pooling server's answer to one text: its embedding, or its score as a vector of one."""

    name: str
    values: tuple[float, ...]
    how: str = ""
    """The circumstances, such as "in a batch of 8"."""

    @property
    def is_score(self) -> bool:
        return len(self.values) == 1

    @property
    def norm(self) -> float:
        return math.hypot(*self.values)

    @property
    def fault(self) -> str | None:
        """Why the values cannot be an embedding or a score, if they cannot."""
        if not math.isfinite(self.norm):
            return f"The answer to {self.name} holds NaN or infinity."
        if not (self.is_score or self.norm):
            return f"The embedding of {self.name} is all zeros."
        return None


@dataclass(frozen=True)
class Pair:
    """Two answers to the same text."""

    ours: Pooled
    reference: Pooled

    @property
    def same_size(self) -> bool:
        return len(self.ours.values) == len(self.reference.values)

    @property
    def distance(self) -> float:
        """The cosine distance of two embeddings, or the absolute difference of two scores."""
        ours, theirs = self.ours, self.reference
        if not self.same_size:
            return _OPPOSITE
        if ours.is_score:
            return abs(ours.values[0] - theirs.values[0])
        return math.dist(_unit(ours), _unit(theirs)) ** 2 / 2

    @property
    def norm_error(self) -> float:
        """The difference of two embeddings' norms, as a share of the larger. Scores have none."""
        if self.ours.is_score:
            return 0.0
        norms = self.ours.norm, self.reference.norm
        return 1 - min(norms) / max(norms)


@dataclass(frozen=True)
class VectorComparison:
    pairs: tuple[Pair, ...]

    @property
    def of_scores(self) -> bool:
        return self.pairs[0].ours.is_score


@dataclass(frozen=True)
class VectorLimits:
    distance: float
    norm: float

    def excess(self, pair: Pair) -> float:
        """The pair's larger error, as a multiple of its limit."""
        return max(pair.distance / self.distance, pair.norm_error / self.norm)


def compare_vectors(candidates: Iterable[Pooled], references: Iterable[Pooled]) -> VectorComparison:
    by_name = {answer.name: answer for answer in references}
    return VectorComparison(tuple(Pair(answer, by_name[answer.name]) for answer in candidates))


def vector_limits(answers: Sequence[Pooled], tolerance: float = 1.0) -> VectorLimits:
    """The limits for answers like these.

    `tolerance` multiplies the allowed error, and a cosine distance goes with the square of an error. Scores
    are asked for as logits, but a server may give probabilities all the same.
    """
    if not answers[0].is_score:
        return VectorLimits(COSINE_DISTANCE * tolerance**2, NORM * tolerance)
    probabilities = all(0 <= answer.values[0] <= 1 for answer in answers)
    return VectorLimits((PROBABILITY if probabilities else LOGIT) * tolerance, NORM * tolerance)


def repeated_answers(answers: Sequence[Pooled]) -> int:
    """Counts the pairs of unlike texts that got the very same answer.

    Two 16-bit scores can be equal by chance, so scores count only if all of them are.
    """
    same = [one.values == other.values for one, other in itertools.combinations(answers, 2)]
    return 0 if answers[0].is_score and not all(same) else sum(same)


def _unit(answer: Pooled) -> list[float]:
    norm = answer.norm
    return [value / norm for value in answer.values]
