"""One handle for a launch of several members: the nodes of a cluster, or engines with different roles."""

import asyncio
import contextlib
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from ascend_cli.base.findings import Finding
from ascend_cli.base.folders import noting_loss, write_whole
from ascend_cli.base.output import Progress
from ascend_cli.base.parallel import at_once
from ascend_cli.client.traffic import Traffic
from ascend_cli.hardware.inventory import Chip
from ascend_cli.launch.launch import Launch
from ascend_cli.monitor.activity import Activity
from ascend_cli.monitor.child import Child
from ascend_cli.monitor.engine import Engine, Startup
from ascend_cli.monitor.live import LiveEngine, Orders
from ascend_cli.monitor.log import EngineLog, StartupStage
from ascend_cli.monitor.outcome import Evidence
from ascend_cli.monitor.stacks import STACKS, at_fault_first, shown_stacks, under_headings
from ascend_runtime.control.channel import Order, RankAnswer
from ascend_runtime.recorder.suspects import RankState, State
from ascend_runtime.reports import Report

T = TypeVar("T")


class EngineGroup(LiveEngine):
    """It has no process of its own. Its log holds the members' lines, each after its member's name.

    Fill `members` before the start, and give each member `echo_of` its name. A member is an engine here or on
    another node, a command, or a group.
    """

    def __init__(self, launch: Launch, folder: Path, echo: Callable[[str], None] | None = None) -> None:
        super().__init__(launch, folder, echo=echo)
        self.members: dict[str, Child] = {}
        self.channel = _AllChannels(self.members)
        self._running: set[str] = set()
        self._at_fault: list[str] = []

    @property
    def front(self) -> Child:
        """The member that gets our requests."""
        members = list(self.members.values())
        return next((member for member in members if member.server), members[0])

    def echo_of(self, name: str) -> Callable[[str], None]:
        # The log's readers know this prefix from Docker Compose.
        return lambda line: self.log.write(f"{name} | {line}")

    def title_of(self, name: str) -> str:
        """What messages call a member."""
        return name

    def _each(self, ask: Callable[[Child], T], names: Iterable[str] | None = None) -> dict[str, T]:
        """Asks the members at once, since each may take a round trip or a second."""
        names = list(self.members if names is None else names)
        return dict(zip(names, at_once(ask, (self.members[name] for name in names)), strict=True))

    def start(self, progress: Progress) -> Activity:
        self.save_launch()
        self.log = EngineLog(self.log_path, self.reports_folder, self.program.secrets, self._echo)
        with contextlib.ExitStack() as stack:
            stack.callback(self.stop, gracefully=False)
            self._start_members(self.members, progress)
            stack.pop_all()
        return Startup(self)

    def _start_members(self, names: Iterable[str], progress: Progress) -> None:
        def start(name: str) -> None:
            member = self.members[name]
            member.known_faults = self.known_faults
            member.start(progress)
            self._running.add(name)

        at_once(start, names)
        self.server = self.front.server
        self.program = replace(self.program, ranks=sum(m.program.ranks or 0 for m in self.members.values()))

    def _stop_members(self, names: Iterable[str], gracefully: bool) -> None:
        running = [name for name in names if name in self._running]
        self._running.difference_update(running)
        self._each(lambda member: member.stop(gracefully), running)

    def stop(self, gracefully: bool) -> None:
        try:
            self._stop_members(self.members, gracefully)
        finally:
            self.log.close()

    def ended(self, wait: float = 0) -> str | None:
        # Only the member that ends first is at fault, so nothing waits for the others.
        for name in dict.fromkeys([*self._at_fault, *self.members]):
            if how := self.members[name].ended():
                self._at_fault = [name]
                return f"of {self.title_of(name)} {how}"
        if wait and any(self._each(lambda member: member.ended(wait)).values()):
            return self.ended()
        return None

    def lost(self) -> str | None:
        return " ".join(filter(None, (member.lost() for member in self.members.values()))) or None

    async def is_up(self) -> bool:
        return all(await asyncio.gather(*(member.is_up() for member in self.members.values())))

    def workers_ready(self) -> bool:
        return all(self._each(lambda m: not isinstance(m, Engine) or m.workers_ready()).values())

    def stage(self) -> StartupStage:
        """The stage of the engine that has come furthest, since one without a server never logs the last."""
        return max((member.stage() for member in self.members.values()), key=lambda stage: stage.position)

    def progress(self) -> Hashable:
        return tuple(self._each(lambda member: member.progress()).values())

    def start_progress(self) -> Hashable:
        return tuple(self._each(lambda member: member.start_progress()).values())

    def compiling(self) -> bool:
        return any(self._each(lambda member: member.compiling()).values())

    def computing(self) -> bool:
        return any(self._each(lambda member: member.computing()).values())

    def is_busy(self) -> bool:
        return any(self._each(lambda member: member.is_busy()).values())

    def has_clients(self) -> bool:
        return any(self._each(lambda member: member.has_clients()).values())

    def chips(self) -> dict[str, Sequence[Chip]]:
        found: dict[str, Sequence[Chip]] = {}
        for own in self._each(lambda m: m.chips() if isinstance(m, Engine) else {}).values():
            found |= {host: (*found.get(host, ()), *chips) for host, chips in own.items()}
        return found

    def reports(self, fresh: bool = False) -> list[Report]:
        """Each report has its member's name as its host, because pids and host names can repeat."""
        found = self._each(lambda member: member.reports(fresh))
        named = [self._named(name, report) for name, reports in found.items() for report in reports]
        return sorted(named, key=lambda report: report.rank is None)

    def _named(self, name: str, report: Report) -> Report:
        nested = isinstance(self.members[name], EngineGroup)
        return replace(report, host=f"{name}-{report.host}" if nested else name)

    def rank_states(self) -> list[RankState]:
        return self._ranked(self._each(lambda member: member.rank_states()))

    def _ranked(self, states: Mapping[str, Sequence[RankState]]) -> list[RankState]:
        # Within a member the order holds the answer, so only the members are sorted.
        order = sorted(states, key=lambda name: min((_urgency(state) for state in states[name]), default=0))
        return [
            replace(s, report=self._named(name, s.report), engine=name)
            for name in order
            for s in states[name]
        ]

    def _member_of(self, state: RankState) -> str:
        return next(name for name in self.members if f"{state.report.host}-".startswith(f"{name}-"))

    def _sentences(self, ask: Callable[[Child], Iterable[str]]) -> list[str]:
        found = self._each(ask)
        return [f"{self.title_of(name)}: {sentence}" for name in found for sentence in found[name]]

    def plan_problems(self) -> list[str]:
        return self._sentences(lambda member: member.plan_problems() if member.program.ranks else ())

    def void(self) -> tuple[str, ...]:
        return (self._spoilt,) if self._spoilt else tuple(self._sentences(lambda member: member.void()))

    def host_names(self) -> tuple[str, ...]:
        """The machines as the user named them, and as they call themselves."""
        typed = (part for name in self.launch.options.host_names for part in (name, *name.split("@")))
        own = self._each(
            lambda m: m.host_names() if isinstance(m, EngineGroup) else [r.host for r in m.reports()]
        )
        return tuple(dict.fromkeys((*typed, *(name for names in own.values() for name in names))))

    def black_box(self) -> Traffic | None:
        names = dict.fromkeys([*self._at_fault, *self.members])
        return next(filter(None, (self.members[name].black_box() for name in names)), None)

    def describe(self) -> Evidence:
        return replace(super().describe(), hosts=self.host_names())

    def collect(self) -> Evidence:
        for member in self.members.values():
            member.is_hung = self.is_hung
        found = self._each(lambda member: member.collect())
        ranks = tuple(self._ranked({name: evidence.ranks for name, evidence in found.items()}))
        if ranks and not self.ended():
            self._at_fault = [self._member_of(ranks[0])]
        found = {name: found[name] for name in (*self._at_fault, *found)}
        first, described = next(iter(found.values())), self.describe()
        stacks = {
            f"{who} on {self.title_of(name)}": text
            for name in found
            for who, text in found[name].stacks.items()
        }
        stacks = at_fault_first(stacks, ranks)
        places: dict[str, list[str]] = {}
        for name, evidence in found.items():
            for place, workers in evidence.places.items():
                places.setdefault(place, []).extend(
                    f"{worker} on {self.title_of(name)}" for worker in workers
                )
        with noting_loss(folder := self.folder / "evidence"):
            folder.mkdir(exist_ok=True)
            write_whole(folder / STACKS, under_headings(stacks))
        findings: dict[tuple[str, str], Finding] = {}
        for finding in (finding for evidence in found.values() for finding in evidence.findings):
            findings.setdefault((finding.id, finding.title), finding)
        missing = [f"{self.title_of(name)}: {what}" for name in found for what in found[name].missing]
        return replace(
            first,
            facts={**first.facts, **described.facts},
            virtual=described.virtual,
            target=described.target,
            command=described.command,
            ranks=ranks,
            stacks=shown_stacks(stacks),
            places=dict(sorted(places.items(), key=lambda item: len(item[1]))),
            findings=tuple(findings.values()),
            missing=tuple(missing),
            hosts=described.hosts,
            lost=tuple(node for evidence in found.values() for node in evidence.lost),
        )


def _urgency(state: RankState) -> int:
    return list(State).index(state.state)


class _AllChannels:
    """Gives each order to every member. No rank goes on with it before all the ranks have agreed."""

    def __init__(self, members: Mapping[str, Child]) -> None:
        self._members = members

    def _each(self, ask: Callable[[Orders], T]) -> list[T]:
        channels = [member.channel for member in self._members.values() if isinstance(member, LiveEngine)]
        return at_once(ask, channels)

    def listeners(self) -> int:
        return sum(self._each(lambda channel: channel.listeners()))

    def propose(self, name: str, arguments: Mapping[str, Any]) -> Order:
        # Every member has had the same orders, so all of them give this one the same number.
        return self._each(lambda channel: channel.propose(name, arguments))[0]

    def decide(self, order: Order, go: bool) -> Order:
        return self._each(lambda channel: channel.decide(order, go))[0]

    def answers(self, order: Order) -> list[RankAnswer] | None:
        found = self._each(lambda channel: channel.answers(order))
        return None if None in found else [answer for answers in found for answer in answers or ()]
