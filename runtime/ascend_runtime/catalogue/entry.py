"""What the catalogue says of one operator."""

from dataclasses import dataclass
from enum import Enum

ALL_FAMILIES = frozenset({"310p", "a2", "a3", "a5"})
ONLY_310P = frozenset({"310p"})
A2_A3 = frozenset({"a2", "a3"})
ONLY_A5 = frozenset({"a5"})
WITH_ATB = ONLY_310P | A2_A3
NOT_310P = A2_A3 | ONLY_A5
_NONE: frozenset[str] = frozenset()


class Place(Enum):
    """Where the engine calls an operator, which decides the graphs that hold it."""

    MODEL = "model"  # in every graph
    ATTENTION = "attention"  # between piecewise graphs, and in full ones
    PREFILL = "prefill"  # between piecewise graphs, and in no decode graph
    OUTSIDE = "outside"  # in no graph: preparing inputs, sampling


@dataclass(frozen=True)
class Operator:
    name: str
    """The operator's name in the dispatcher, without an overload."""
    summary: str
    families: frozenset[str] = ALL_FAMILIES
    """The chip families on which the engine calls the operator."""
    place: Place = Place.MODEL
    uncapturable_on: frozenset[str] = _NONE
    """The families on which its `torch` tier reads lengths on the host, so that no graph may hold it."""
    writes_nz_on: frozenset[str] = _NONE
    """The families on which it writes into NZ storage. There a fallback is unverified, and no default."""
    also_writes: tuple[str, ...] = ()
    """The arguments that it changes although its schema does not say so."""
    tiers: tuple[str, ...] = ("vendor", "torch", "host")

    def capture_safe(self, family: str) -> bool:
        """Whether a graph may hold the `torch` tier. No graph may hold the `host` tier."""
        return family not in self.uncapturable_on
