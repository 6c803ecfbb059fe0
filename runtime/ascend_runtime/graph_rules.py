"""Graph modes, and what becomes of one when an operator's fallback cannot be captured.

A replay runs no Python, so a round trip through the host inside a graph would silently reuse the values
seen at capture. Such an operator has to run between the graphs, or the graphs have to go.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum


class GraphMode(str, Enum):
    """The names are vLLM's (`mode.name` goes in its flags); the values are what our users type."""

    NONE = "none"
    PIECEWISE = "piecewise"
    FULL = "full"
    FULL_DECODE_ONLY = "full_decode_only"
    FULL_AND_PIECEWISE = "full_and_piecewise"

    @property
    def has_full_graphs(self) -> bool:
        return self not in (GraphMode.NONE, GraphMode.PIECEWISE)

    @property
    def has_piecewise_graphs(self) -> bool:
        return self in (GraphMode.PIECEWISE, GraphMode.FULL_AND_PIECEWISE)


GRAPH_MODES: Mapping[str, GraphMode] = {**{mode.value: mode for mode in GraphMode}, "eager": GraphMode.NONE}


class Place(Enum):
    """Where the engine calls an operator."""

    OUTSIDE = "outside every graph"
    ATTENTION = "inside attention, which only full graphs hold"
    SPLITTABLE = "in the compiled model, which can be cut there"
    ANYWHERE = "possibly in a graph that cannot be cut there"


@dataclass(frozen=True)
class GraphFit:
    mode: GraphMode
    split: frozenset[str] = frozenset()
    # The operators for whose sake the mode was lowered.
    lowered_by: tuple[str, ...] = ()


def fit_graph_mode(requested: GraphMode, uncapturable: Mapping[str, Place]) -> GraphFit:
    """The nearest mode to the one requested in which none of these operators is captured."""
    inside = {name: place for name, place in sorted(uncapturable.items()) if place is not Place.OUTSIDE}
    if requested is GraphMode.NONE or not inside:
        return GraphFit(requested)
    if uncut := tuple(name for name, place in inside.items() if place is Place.ANYWHERE):
        return GraphFit(GraphMode.NONE, lowered_by=uncut)
    split = frozenset(name for name, place in inside.items() if place is Place.SPLITTABLE)
    return GraphFit(GraphMode.PIECEWISE, split, tuple(inside) if requested.has_full_graphs else ())
