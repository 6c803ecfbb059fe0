"""What a model said, token by token."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

TOP_K = 20
"""The most logprobs that vLLM gives for one position, unless it is started with --max-logprobs."""


@dataclass(frozen=True)
class Prompt:
    name: str
    tokens: tuple[int, ...]


@dataclass(frozen=True)
class Step:
    token: int
    top: Mapping[int, float]
    """Logprobs by token: the TOP_K likeliest, and `token`."""

    @property
    def best(self) -> int:
        """The likeliest token; in a tie, the one that was taken."""
        return max(self.top, key=lambda token: (self.top[token], token == self.token))

    @property
    def is_valid(self) -> bool:
        """False for NaN, and for logits or other numbers that are no logprobs."""
        values = self.top.values()
        if self.token not in self.top or not all(value <= 1e-3 for value in values):
            return False
        return math.isfinite(self.top[self.token]) and sum(map(math.exp, values)) <= 1.01

    def at_most(self, token: int) -> float:
        """The token's logprob, or for one that is not listed the highest that it can be."""
        if token in self.top:
            return self.top[token]
        return sorted(self.top.values(), reverse=True)[:TOP_K][-1]


@dataclass(frozen=True)
class Trace:
    prompt: Prompt
    steps: tuple[Step, ...]
    how: str = ""
    """The circumstances, such as "in a batch of 8"."""
    text: str = ""

    @property
    def tokens(self) -> tuple[int, ...]:
        return tuple(step.token for step in self.steps)
