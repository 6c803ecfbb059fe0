"""How likely a fault that is still there is to stay hidden."""

from dataclasses import dataclass
from math import exp, lgamma


@dataclass(frozen=True)
class Rate:
    """A Beta distribution over the chance that the fault strikes, given one opportunity.

    Both counts include the prior's. The uncertainty is kept: after one failure in one try, the next try is
    not taken to be sure to fail.
    """

    strikes: float
    misses: float

    @property
    def mean(self) -> float:
        return self.strikes / (self.strikes + self.misses)

    def after(self, strikes: float = 0, misses: float = 0) -> "Rate":
        return Rate(self.strikes + strikes, self.misses + misses)

    def hidden(self, opportunities: float) -> float:
        """The chance that it strikes at none of them."""
        a, b = self.strikes, self.misses
        return exp(lgamma(b + opportunities) - lgamma(b) + lgamma(a + b) - lgamma(a + b + opportunities))

    def enough(self, doubt: float, most: int) -> int:
        """The fewest opportunities at which it stays hidden with a chance of at most `doubt`."""
        return next((count for count in range(1, most) if self.hidden(count) <= doubt), most)


# Nothing is known: every rate is as likely as any other.
UNKNOWN = Rate(1, 1)
# The fault strikes nearly every time, until it is seen to miss.
STEADY = Rate(1, 0.1)
CERTAIN = Rate(1, 1e-6)
