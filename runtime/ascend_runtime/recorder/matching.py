"""Matching collectives across ranks, to find the one that holds an engine up, and who is missing from it.

The members of a group number its collectives alike. A collective is stuck if a rank may stand in it while
another has surely not reached it, or if a rank surely stands in it. Most stuck collectives only miss ranks
that wait in others. The one that is reported misses a rank that waits for nobody.

Each group's members are visited a fixed number of times, so the work grows as the ranks do.
"""

import functools
import heapq
import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

from ascend_runtime.recorder.ring import Call

_MOST_NAMED = 4
_BETWEEN_TWO = frozenset(f"c10d::{name}" for name in ("send", "isend", "recv", "irecv"))
# All ranks must give these a first tensor of one dtype and size.
_UNIFORM = _BETWEEN_TWO | {
    f"c10d::{name}"
    for name in ("all_reduce", "all_gather_into_tensor", "broadcast", "reduce", "reduce_scatter_tensor")
}
# Of a longer cycle of waits, only so many collectives are tried as its cause.
_MOST_IN_CYCLE = 16


class GroupKey(NamedTuple):
    name: str
    members: range | tuple[int, ...]


@dataclass(frozen=True)
class Rank:
    number: int
    node: str = ""
    card: int | None = None

    def __str__(self) -> str:
        card, node = "" if self.card is None else f"card {self.card}", self.node
        where = " of ".join(filter(None, (card, node)))
        return f"rank {self.number}" + (f" ({where})" if where else "")


@dataclass(frozen=True)
class RankPosition:
    """How far one rank has come in each of its groups."""

    rank: Rank
    # The last collective that it may have reached. It has reached none of a group that is absent here.
    reached: Mapping[GroupKey, int] = field(default_factory=dict)
    # The first and the last collective that it may be standing in.
    standing: Mapping[GroupKey, tuple[int, int]] = field(default_factory=dict)
    # It stands in one collective, and can be nowhere else.
    exact: bool = False
    # Its device has not finished a call, or a call has raised.
    failed: bool = False
    since: float = math.inf
    # Its latest collectives.
    calls: Mapping[tuple[GroupKey, int], Call] = field(default_factory=dict)
    labels: Mapping[GroupKey, str] = field(default_factory=dict)


class Reason(str, Enum):
    NEVER_ARRIVED = "never_arrived"
    MISMATCH = "mismatch"  # Ranks entered it with different operators or sizes.
    NO_RECORDING = "no_recording"  # All have arrived but those of which nothing is known.
    DEADLOCK = "deadlock"  # Those who are missing wait in a collective that misses these.
    ALL_ARRIVED = "all_arrived"


@dataclass(frozen=True)
class StuckCollective:
    reason: Reason
    group: str
    number: int
    # This is empty for a collective in a graph without markers.
    operator: str
    size: int
    waiting: int
    # When the first rank that waits there launched it.
    since: float
    # There are none if the recordings do not tell which side is wrong.
    blamed: tuple[Rank, ...] = ()
    # What the ranks do in its place, for a mismatch or a deadlock.
    detail: str = ""

    @functools.cached_property
    def blamed_numbers(self) -> frozenset[int]:
        return frozenset(rank.number for rank in self.blamed)

    @property
    def name(self) -> str:
        return f"{self.operator.removeprefix('c10d::') or 'collective'} {self.number} of group {self.group}"

    def __str__(self) -> str:
        who, waiting = name_ranks(self.blamed), f"where {self.waiting} of {self.size} ranks wait"
        if self.reason is Reason.NEVER_ARRIVED:
            return f"{who} never arrived at {self.name}, {waiting}"
        if self.reason is Reason.NO_RECORDING:
            return f"all ranks arrived at {self.name}, but for {who}, of which there is no recording"
        if self.reason is Reason.MISMATCH:
            return f"the ranks disagree about collective {self.number} of group {self.group}: {self.detail}"
        if self.reason is Reason.DEADLOCK:
            return f"the ranks wait for each other: {self.detail}"
        return f"all {self.size} ranks arrived at {self.name}, and it did not end"


@dataclass(frozen=True)
class CollectiveMatch:
    stuck: StuckCollective
    # The ranks that are missing from some stuck collective and wait in none, and those that wait.
    missing: frozenset[int]
    waiting: frozenset[int]


@dataclass(eq=False)
class _Barrier:
    """The first collective of a group that has not ended."""

    key: GroupKey
    number: int
    waiting: list[RankPosition]
    arrived: list[RankPosition]
    missing: list[RankPosition]
    unrecorded: list[int]

    @property
    def since(self) -> float:
        return min(position.since for position in self.waiting)

    def stuck(self, reason: Reason, blamed: Iterable[Rank] = (), detail: str = "") -> StuckCollective:
        calls = (position.calls.get((self.key, self.number)) for position in self.waiting)
        operator = next((call.operator for call in calls if call), "")
        label, size = self.waiting[0].labels[self.key], len(self.key.members)
        return StuckCollective(
            reason, label, self.number, operator, size, len(self.waiting), self.since, tuple(blamed), detail
        )


def name_ranks(ranks: Sequence[Rank]) -> str:
    if len(ranks) <= _MOST_NAMED:
        *others, last = [str(rank) for rank in ranks] or [""]
        return f"{', '.join(others)} and {last}" if others else last
    nodes = list(dict.fromkeys(rank.node for rank in ranks))
    where = f" of {nodes[0]}" if len(nodes) == 1 and nodes[0] else ""
    return f"{ranks[0]} and {len(ranks) - 1} more{where}"


def match(
    positions: Iterable[RankPosition], unrecorded: Mapping[int, Rank] | None = None, lost: str | None = None
) -> CollectiveMatch | None:
    """Find the stuck collective of one engine that explains the others.

    `unrecorded` places the ranks without a recording. `lost` is given if a node was lost, and is the node of
    the ranks that nothing else places.
    """
    by_rank = {position.rank.number: position for position in positions}
    standing: dict[GroupKey, list[RankPosition]] = defaultdict(list)
    for position in by_rank.values():
        for key in position.standing:
            standing[key].append(position)
    found = (_barrier(key, there, by_rank, lost is not None) for key, there in standing.items())
    barriers = sorted(filter(None, found), key=lambda barrier: barrier.since)
    waiting = frozenset(position.rank.number for barrier in barriers for position in barrier.waiting)
    excused = waiting.union(*(_may_wait_unseen(key, there) for key, there in standing.items()))
    causes: list[tuple[int, StuckCollective]] = []
    missing: set[int] = set()
    for barrier in barriers:
        free = [position for position in barrier.missing if position.rank.number not in excused]
        missing.update(position.rank.number for position in free)
        # An idle rank may only be waiting for its next step, so every other reason comes first.
        if failed := [position.rank for position in free if position.failed]:
            causes.append((0, barrier.stuck(Reason.NEVER_ARRIVED, failed)))
        elif mismatch := _mismatch(barrier):
            causes.append((1, mismatch))
        elif barrier.unrecorded and not barrier.missing:
            ranks = ((unrecorded or {}).get(rank) or Rank(rank, lost or "") for rank in barrier.unrecorded)
            causes.append((4 if lost is None else 2, barrier.stuck(Reason.NO_RECORDING, ranks)))
        elif free:
            causes.append((3, barrier.stuck(Reason.NEVER_ARRIVED, (position.rank for position in free))))
        elif not barrier.missing and all(_is_surely_there(barrier, each) for each in barrier.arrived):
            causes.append((3, barrier.stuck(Reason.ALL_ARRIVED)))
    stuck = min(causes, key=lambda cause: cause[0])[1] if causes else _deadlock(barriers)
    return CollectiveMatch(stuck, frozenset(missing), waiting) if stuck else None


def _barrier(
    key: GroupKey, there: Sequence[RankPosition], by_rank: Mapping[int, RankPosition], has_lost: bool
) -> _Barrier | None:
    members = [by_rank[rank] for rank in key.members if rank in by_rank]
    unrecorded = [rank for rank in key.members if rank not in by_rank]
    least = min(member.reached.get(key, 0) for member in members)
    numbers = [each.standing[key][0] for each in there if each.exact or (unrecorded and has_lost)]
    numbers += [least + 1 for each in there if each.standing[key][1] > least]
    # Ranks that disagree are stuck there, even if their own places are not known exactly.
    if not numbers and len({_must_agree(call) for m in members if (call := m.calls.get((key, least)))}) > 1:
        numbers = [least for each in there if each.standing[key][1] >= least]
    if not numbers:
        return None
    number = min(numbers)
    return _Barrier(
        key,
        number,
        waiting=[each for each in there if each.standing[key][1] >= number],
        arrived=[member for member in members if member.reached.get(key, 0) >= number],
        missing=[member for member in members if member.reached.get(key, 0) < number],
        unrecorded=unrecorded,
    )


def _may_wait_unseen(key: GroupKey, there: Sequence[RankPosition]) -> list[int]:
    """The ranks that may be waiting for another of the group, whose own place is not known exactly."""
    vague = heapq.nsmallest(
        2, (each for each in there if not each.exact), key=lambda each: each.standing[key]
    )
    return [
        each.rank.number
        for each in there
        if any(other is not each and other.standing[key][0] <= each.standing[key][1] for other in vague)
    ]


def _is_surely_there(barrier: _Barrier, position: RankPosition) -> bool:
    first, _ = position.standing.get(barrier.key, (math.inf, 0))
    return position.exact or first > barrier.number


def _mismatch(barrier: _Barrier) -> StuckCollective | None:
    sides: dict[tuple[object, ...], tuple[Call, list[Rank]]] = {}
    for position in barrier.arrived:
        if call := position.calls.get((barrier.key, barrier.number)):
            sides.setdefault(_must_agree(call), (call, []))[1].append(position.rank)
    if len(sides) < 2:
        return None
    *odd, (_, most) = ordered = sorted(sides.values(), key=lambda side: len(side[1]))
    blamed = [rank for _, ranks in odd for rank in ranks] if len(odd[-1][1]) < len(most) else []
    detail = "; ".join(f"{name_ranks(ranks)} called {_brief(call)}" for call, ranks in ordered[:_MOST_NAMED])
    return barrier.stuck(Reason.MISMATCH, blamed, detail)


def _first_tensor(call: Call) -> Mapping[str, object] | None:
    values = (*call.args, *call.kwargs.values())
    return next((value for value in values if isinstance(value, dict) and "shape" in value), None)


def _must_agree(call: Call) -> tuple[object, ...]:
    operator = "" if call.operator in _BETWEEN_TWO else call.operator
    tensor = _first_tensor(call) if call.operator in _UNIFORM else None
    shape = tensor and tensor["shape"]
    return (
        (operator, str(tensor.get("dtype")), math.prod(shape))
        if tensor and isinstance(shape, list)
        else (operator,)
    )


def _brief(call: Call) -> str:
    tensor = _first_tensor(call)
    return str(Call(call.operator.removeprefix("c10d::"), args=(tensor,) if tensor else ()))


def _deadlock(barriers: Sequence[_Barrier]) -> StuckCollective | None:
    """Of a cycle of waits, blame the fewest ranks whose arrival would have let all the others go on."""
    waits_in = {each.rank.number: barrier for barrier in barriers for each in barrier.waiting if each.exact}
    path: dict[_Barrier, None] = {}
    barrier = barriers[0] if barriers else None
    while barrier and barrier not in path:
        path[barrier] = None
        further = (waits_in.get(position.rank.number) for position in barrier.missing)
        barrier = next(filter(None, further), None)
    if barrier is None:
        return None
    cycle = list(path)[list(path).index(barrier) :][:_MOST_IN_CYCLE]
    if len(cycle) < 2:
        # A recording that was read while its rank ran can show it in a collective that it has yet to count.
        return None
    cycle.sort(key=lambda each: (not _frees_all(each.missing, barriers), len(each.missing), each.since))
    first, second = cycle[:2]
    is_tie = len(second.missing) == len(first.missing) and _frees_all(second.missing, barriers)
    told = _frees_all(first.missing, barriers) and not is_tie
    detail = "; ".join(
        f"{each.stuck(Reason.DEADLOCK).name} lacks {name_ranks([position.rank for position in each.missing])}"
        for each in cycle[:_MOST_NAMED]
    )
    return first.stuck(Reason.DEADLOCK, [position.rank for position in first.missing if told], detail)


def _frees_all(freed: Collection[RankPosition], barriers: Sequence[_Barrier]) -> bool:
    """Whether every barrier would open, if these ranks came wherever they are awaited."""
    awaited: dict[int, list[_Barrier]] = defaultdict(list)
    for barrier in barriers:
        for position in barrier.missing:
            awaited[position.rank.number].append(barrier)
    lacking = {barrier: len(barrier.missing) for barrier in barriers}
    free = list(freed)
    while free:
        for barrier in awaited.pop(free.pop().rank.number, ()):
            lacking[barrier] -= 1
            if not lacking[barrier]:
                free += barrier.waiting
    return not any(lacking.values())
