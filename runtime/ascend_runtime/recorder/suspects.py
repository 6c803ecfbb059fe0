"""From the recordings of a stuck or dead engine to the operator and the rank at fault.

Launches are asynchronous: the host blocks in some later operator than the one that stalled. So the evidence
is the oldest call that the device has not finished, and where the host stands comes second.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from pathlib import Path
from typing import TypeVar

from ascend_runtime.operator_kinds import GRAPH_REPLAY, is_collective
from ascend_runtime.recorder.matching import CollectiveMatch, Rank, RankPosition, StuckCollective, match
from ascend_runtime.recorder.positions import position_of
from ascend_runtime.recorder.ring import SLOTS, Call, Entry, Marker, Recording
from ascend_runtime.reports import Report, read_recording, read_reports

T = TypeVar("T")

# Without device evidence, this many of the last distinct operators are offered.
_RECENT = 8
# A composite operator makes fewer inner calls than this.
_INNER_CALLS = 16
# Of more processes than this, only the calls near the one that each stands in are read and kept.
_MOST_WHOLE, _CONTEXT = 16, 64


class State(str, Enum):
    STALLED = "stalled"  # The device has not finished a call, or the host has not come back from one.
    RAISED = "raised"  # The last call ended in an exception.
    DIVERGED = "diverged"  # The rank is in another collective than the ranks that wait for it.
    ABSENT = "absent"  # The rank has nothing to do, while others wait for it in a collective.
    WAITING = "waiting"  # The rank is in a collective, so it probably waits for another rank.
    UNKNOWN = "unknown"  # The rank was recorded at level `host`, and is not inside any call.
    IDLE = "idle"  # The device has finished everything.


@dataclass(frozen=True)
class NodeRecordings:
    """One machine's part of a run."""

    name: str
    # The folder with its processes' reports and recordings.
    folder: Path
    # Its clock minus ours, in seconds.
    clock_offset: float = 0
    # The ranks that it should hold, if that is known. They place a rank that has left no report.
    ranks: Sequence[int] = ()
    # The files of a lost node are from before the failure, so its recordings are not read.
    lost: bool = False
    # Nodes of different engines, such as prefill and decode, share no collective, and each has a rank 0.
    engine: str = ""
    # What the machine calls itself. Ray's workers may report to the head's folder, and are placed by this.
    hostname: str = ""


@dataclass(frozen=True)
class RankState:
    report: Report
    state: State
    # The likeliest operator comes first. A graph's replay stands for the operators in the graph.
    operators: tuple[str, ...] = ()
    # The call that the state is about.
    entry: Entry | None = None
    # The device's own events single out one call.
    certain: bool = False
    tail: tuple[Entry, ...] = ()
    # The call that made `entry`'s call, as a composite operator or a fallback does.
    enclosing: Entry | None = None
    # Where in the graph of a replay the device stands.
    marker: Marker | None = None
    node: str = ""
    engine: str = ""
    # The collective that holds up this rank's engine.
    stuck: StuckCollective | None = None
    # It waits in a stuck collective, or has raised there.
    waits: bool = False

    @property
    def rank(self) -> Rank | None:
        return _rank_of(self.report, self.node)

    @property
    def who(self) -> str:
        name = f"pid {self.report.pid}" if self.report.rank is None else f"rank {self.report.rank}"
        return f"{name} on {self.node}" if self.node else name

    @property
    def blamed(self) -> bool:
        """Whether the stuck collective is put down to this rank."""
        return self.stuck is not None and self.report.rank in self.stuck.blamed_numbers

    @property
    def at_fault(self) -> bool:
        failed = self.state in (State.STALLED, State.RAISED, State.ABSENT)
        return self.blamed or (failed and not self.waits)

    @property
    def why_whole_graph(self) -> str:
        """A clause that says why all the operators of a graph are suspects. It is empty if they are not."""
        if self.marker or self.entry is None or self.entry.call.operator != GRAPH_REPLAY:
            return ""
        read = self.report.marker
        return (read and read.problem) or "no progress marker was read"

    def __str__(self) -> str:
        who = self.who
        if marker := self.marker:
            inside = f", inside {marker.enclosing.operator}" if marker.enclosing else ""
            place = f"at call {marker.position} of {marker.length} of graph {marker.graph}"
            return f"{who}: {self.state.value} {place}, in {marker.call}{inside}"
        where = f" in {self.entry.call} on stream {self.entry.stream}" if self.entry else ""
        inside = f", inside {self.enclosing.call}" if self.enclosing else ""
        whole = f", anywhere in that graph: {why}" if (why := self.why_whole_graph) else ""
        return f"{who}: {self.state.value}{where}{inside}{whole}"


def rank_states(folder: Path) -> list[RankState]:
    """Return the state of each recording process of a stuck or dead engine, the likeliest culprit first."""
    return node_states([NodeRecordings("", folder)])


def node_states(nodes: Sequence[NodeRecordings]) -> list[RankState]:
    """As `rank_states`, over several nodes. The states' times are by our clock."""
    reports = list(_reports_by_node(nodes))
    context = SLOTS if sum(len(own) for _, own in reports) <= _MOST_WHOLE else _CONTEXT
    states: list[RankState] = []
    for engine in dict.fromkeys(node.engine for node in nodes):
        parts = [(node, own) for node, own in reports if node.engine == engine]
        placed = {rank: Rank(rank, node.name) for node, _ in parts for rank in node.ranks}
        known = (_rank_of(report, node.name) for node, own in parts for report in own)
        placed |= {rank.number: rank for rank in known if rank}
        lost = list(dict.fromkeys(node.name for node, _ in parts if node.lost))
        read = [each for node, own in parts if not node.lost for each in _read(node, own, context)]
        states += _judge_engine(read, placed, (lost[0] if len(lost) == 1 else "") if lost else None)
    return sorted(states, key=_likelihood)


def _reports_by_node(nodes: Sequence[NodeRecordings]) -> Iterator[tuple[NodeRecordings, list[Report]]]:
    """Each group of reports with the node that they are from, and the folder that they are in."""
    homes = by_hostname((node.hostname, node) for node in nodes)
    for node in nodes:
        found: dict[str, list[Report]] = {"": []}
        for report in read_reports(node.folder):
            found.setdefault("" if homes.get(report.host, node) is node else report.host, []).append(report)
        for host, own in found.items():
            yield (replace(homes[host], folder=node.folder) if host else node), own


def by_hostname(nodes: Iterable[tuple[str, T]]) -> dict[str, T]:
    """The nodes that their host names tell apart. Containers may all have one name."""
    nodes = list(nodes)
    counts = Counter(name for name, _ in nodes)
    return {name: node for name, node in nodes if name and counts[name] == 1}


def stuck_collective(states: Iterable[RankState]) -> StuckCollective | None:
    return next((state.stuck for state in states if state.stuck), None)


def suspects(states: Iterable[RankState]) -> list[str]:
    """Return the suspect operators, the likeliest first. Collectives count only if there is no other."""
    states = list(states)
    for kinds in ((State.STALLED, State.RAISED), (State.UNKNOWN,), (State.DIVERGED, State.WAITING)):
        if names := [name for state in states if state.state in kinds for name in state.operators]:
            return list(dict.fromkeys(names))
    return []


def judge(recordings: Iterable[tuple[Report, Recording]]) -> list[RankState]:
    return sorted(_judge_engine([_look(*recorded) for recorded in recordings]), key=_likelihood)


def _rank_of(report: Report, node: str) -> Rank | None:
    card = report.device if report.card is None else report.card
    return None if report.rank is None else Rank(report.rank, node, card)


def _look(report: Report, recording: Recording, node: str = "") -> tuple[RankState, RankPosition | None]:
    state = replace(_after_failure(_state(report, recording)), node=node)
    failed = state.state in (State.STALLED, State.RAISED)
    if (rank := state.rank) is None:
        return state, None
    return state, position_of(rank, report, recording, state.entry, state.marker, failed)


def _read(
    node: NodeRecordings, reports: Sequence[Report], context: int
) -> Iterator[tuple[RankState, RankPosition | None]]:
    """Only one whole recording is in memory at a time."""

    def ours(entry: Entry) -> Entry:
        return replace(entry, time=entry.time - node.clock_offset) if node.clock_offset else entry

    for report in reports:
        if not (recording := read_recording(node.folder, report, context)) or not recording.entries:
            continue
        state, position = _look(report, recording, node.name)
        tail, entry = state.tail, state.entry
        if context < SLOTS:
            at = next(
                (at for at, each in enumerate(tail) if entry and each.sequence >= entry.sequence), len(tail)
            )
            tail = tail[max(at - context // 2, 0) : at + context // 2]
        outer = state.enclosing and ours(state.enclosing)
        state = replace(state, tail=tuple(map(ours, tail)), entry=entry and ours(entry), enclosing=outer)
        yield (
            replace(state, engine=node.engine),
            position and replace(position, since=position.since - node.clock_offset),
        )


def _judge_engine(
    looks: Sequence[tuple[RankState, RankPosition | None]],
    placed: Mapping[int, Rank] | None = None,
    lost: str | None = None,
) -> list[RankState]:
    states = [state for state, _ in looks]
    # Where several processes claim one rank, the one that has used a group counts, and then the latest.
    positions = sorted(
        filter(None, (each for _, each in looks)), key=lambda each: (bool(each.reached), each.since)
    )
    if found := match(positions, placed, lost):
        return [_matched(state, found) for state in states]
    # A rank inside a graph that holds a collective counts as waiting, if another rank is neither waiting
    # nor inside such a graph. An engine core records its own collectives, and is no rank.
    ranks = [state for state in states if state.report.rank is not None]
    if any(state.state is not State.WAITING and not _in_shared_graph(state) for state in ranks):
        states = [
            replace(state, state=State.WAITING) if _in_shared_graph(state) else state for state in states
        ]
    kinds = {state.state for state in states}
    if State.WAITING in kinds and not kinds & {State.STALLED, State.RAISED}:
        states = [
            replace(state, state=State.ABSENT) if state.state is State.IDLE else state for state in states
        ]
    return states


def _matched(state: RankState, found: CollectiveMatch) -> RankState:
    rank = state.report.rank
    state = replace(state, stuck=found.stuck, waits=rank in found.waiting)
    if state.blamed and state.waits:
        return state if state.state is State.RAISED else replace(state, state=State.DIVERGED)
    if state.state is State.IDLE and rank in found.missing:
        return replace(state, state=State.ABSENT)
    if state.state is State.STALLED and (
        state.waits or (_in_shared_graph(state) and rank not in found.missing)
    ):
        return replace(state, state=State.WAITING, certain=False)
    return state


def _likelihood(state: RankState) -> tuple[float, ...]:
    in_kernel = state.state in (State.STALLED, State.RAISED) and not state.waits
    # Of ranks in one graph, the one that has come least far holds up the others.
    position = state.marker.position if state.marker else math.inf
    began = state.entry.time if state.entry else 0
    return not in_kernel, not state.blamed, list(State).index(state.state), position, began


def _in_shared_graph(state: RankState) -> bool:
    if state.state is not State.STALLED or state.entry is None or not state.why_whole_graph:
        return False
    return any(map(is_collective, _operators(state.entry.call, state.report)))


def _state(report: Report, recording: Recording) -> RankState:
    entries = recording.entries
    # An entry that has not returned is where the host stands. The innermost is the last.
    open_calls = [entry for entry in reversed(entries) if not entry.returned and not entry.raised]
    recent = [entry for entry in reversed(entries) if not entry.captured]
    certain = False
    if failed := next((entry for entry in recording.unfinished if entry.raised), None):
        # The failure of some launch reached this call's event. The queue runs a few calls behind the host.
        before = [entry for entry in recent if entry.sequence < failed.sequence][:_RECENT]
        state, found = State.RAISED, [failed, *before]
    elif recording.unfinished:
        # A call that holds others ends after them, so the order that counts is that of the events.
        first = min(recording.unfinished, key=lambda entry: entry.time)
        shared = [
            entry
            for entry in recent
            if first.covers_after < entry.sequence < first.sequence and entry.stream == first.stream
        ]
        shared = [entry for entry in shared if not _encloses(entry, first, recording)]
        state, found = State.STALLED, [first, *shared]
        if recording.polled_at > max(entry.time for entry in recording.unfinished):
            certain = not shared
        else:  # The events were not polled to the end, so some of these may have finished.
            found += recording.unfinished
    elif open_calls:
        state, found = State.STALLED, open_calls if recording.polled_at else open_calls + recent
    elif entries[-1].raised:
        state, found = State.RAISED, [entries[-1]] if recording.polled_at else [entries[-1], *recent]
    elif recording.polled_at:
        return RankState(report, State.IDLE, tail=entries)
    else:
        state, found = State.UNKNOWN, recent or [entries[-1]]
    if state is State.STALLED and (marker := report.marker) and (replay := _replay_of(marker, found)):
        names = _marked_operators(marker, report)
        state = State.WAITING if is_collective(names[-1]) else state
        return RankState(report, state, names, replay, state is State.STALLED, entries, marker=marker)
    if state is State.STALLED and is_collective(found[0].call.operator):
        state, found = State.WAITING, found[:1]
    earlier = (*reversed(recording.unfinished), *recent) if state is not State.UNKNOWN else ()
    outer = next((entry for entry in earlier if _encloses(entry, found[0], recording)), None)
    certain = certain and len(_operators(found[0].call, report)) == 1
    entry = None if state is State.UNKNOWN else found[0]
    if outer and state is not State.WAITING and _is_composite(outer.call.operator, report):
        # The fallback of either avoids the kernel, and that of the outer one changes fewer calls.
        found = [outer, *found]
    calls = list({entry.call.operator: entry.call for entry in found}.values())
    if not recording.polled_at:
        calls = calls[:_RECENT]
    names = tuple(dict.fromkeys(name for call in calls for name in _operators(call, report)))
    return RankState(report, state, names, entry, certain, entries, outer)


def _replay_of(marker: Marker, unfinished: list[Entry]) -> Entry | None:
    """The replay that the marker is from, if that holds up the stream of the oldest unfinished call."""
    replay = Call(GRAPH_REPLAY, args=(marker.graph,))
    for entry in unfinished if marker.call else ():
        if entry.call == replay and entry.stream == unfinished[0].stream and entry.time < marker.read_at:
            return entry
    return None


def _marked_operators(marker: Marker, report: Report) -> tuple[str, ...]:
    outer = (
        marker.enclosing if marker.enclosing and _is_composite(marker.enclosing.operator, report) else None
    )
    return tuple(dict.fromkeys(call.operator for call in (outer, marker.call) if call))


def _after_failure(state: RankState) -> RankState:
    """The error of a kernel in a graph surfaces in some later call, but the graph stops at the kernel."""
    marker = state.report.marker
    if state.marker or not (marker and marker.after_failure) or state.state not in (State.RAISED, State.IDLE):
        return state
    in_graph = state.report.graphs.get(str(marker.graph), ())
    others = (name for name in state.operators if name not in in_graph)
    names = tuple(dict.fromkeys((*_marked_operators(marker, state.report), *others)))
    return replace(state, state=State.RAISED, operators=names, marker=marker)


def _encloses(outer: Entry, inner: Entry, recording: Recording) -> bool:
    """Whether `outer` began before `inner`, and had not ended when that did."""
    if not 0 < inner.sequence - outer.sequence <= _INNER_CALLS or outer.stream != inner.stream:
        return False
    events = {entry.sequence: entry.time for entry in recording.unfinished}
    if outer.sequence in events and inner.sequence in events:
        return events[outer.sequence] > events[inner.sequence]
    return not outer.returned


def _is_composite(operator: str, report: Report) -> bool:
    """Whether a call that makes others is the vendor's own, and not a fallback of ours or a collective."""
    return operator not in report.switched and not is_collective(operator)


def _operators(call: Call, report: Report) -> tuple[str, ...]:
    if call.operator == GRAPH_REPLAY and call.args:
        return tuple(sorted(report.graphs.get(str(call.args[0])) or [GRAPH_REPLAY], key=is_collective))
    return (call.operator,)
