"""The handle of a launch with roles: its prefill and decode engines, and the user's proxy before them."""

import contextlib
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ascend_cli.base import shell
from ascend_cli.base.durations import format_duration
from ascend_cli.base.errors import CannotTell
from ascend_cli.base.folders import noting_loss
from ascend_cli.base.output import Progress, no_progress
from ascend_cli.client.http import Server
from ascend_cli.hardware.detect import detect, wait_until_free
from ascend_cli.hardware.inventory import Chip
from ascend_cli.launch.launch import Launch
from ascend_cli.launch.role_kinds import DECODE, PREFILL, PROXY, first_of
from ascend_cli.monitor.activity import Activity, Watch
from ascend_cli.monitor.child import Child, Command, Program
from ascend_cli.monitor.engine import Engine, Startup
from ascend_cli.monitor.group import EngineGroup
from ascend_cli.monitor.log import StartupStage
from ascend_cli.monitor.outcome import Evidence, Failure, Phase, Verdict
from ascend_cli.monitor.processes import has_clients
from ascend_cli.monitor.transfer import RolesWatch
from ascend_cli.monitor.watchdog import Watchdog
from ascend_runtime.graph_rules import GraphMode
from ascend_runtime.plan import Plan
from ascend_runtime.recorder.suspects import RankState, State

_PROXY_START, _PROXY_GRACE = 120.0, 2.0

Echo = Callable[[str], None]
MakeEngine = Callable[[Launch, Path, Echo], Engine]


class KeptRoles:
    """The members that run on from one start to the next, until `close`."""

    def __init__(self) -> None:
        self.members: dict[str, Child] = {}
        self.group: RoleGroup | None = None
        """The latest start, whose log gets the members' lines."""

    @property
    def folders(self) -> list[Path]:
        """Where the kept members still write, each in the start in which it began."""
        return [member.log_path.parent for member in self.members.values()]

    def close(self, gracefully: bool = True) -> None:
        with contextlib.ExitStack() as stack:
            while self.members:
                stack.callback(self.members.popitem()[1].stop, gracefully)


class RoleGroup(EngineGroup):
    """With `kept`, it takes over the members that are unchanged, and leaves there those not at fault."""

    def __init__(
        self, launch: Launch, folder: Path, echo: Echo | None, make: MakeEngine, kept: KeptRoles | None = None
    ) -> None:
        super().__init__(launch, folder, echo)
        self._keeps, self._kept = kept is not None, kept or KeptRoles()
        self._is_ready = False
        self._failure: Failure | None = None
        self._decode = first_of(DECODE, launch.roles)
        for name, role in launch.roles.items():
            self.members[name] = make(role, self.folder / name, self.echo_of(name))
        machine = launch.machine
        program = Program(launch.proxy, machine.environ, machine, Plan(), 0, launch.virtual, launch.secrets)
        proxy = Command(program, self.folder / PROXY, echo=self.echo_of(PROXY))
        proxy.server = Server(launch.url, launch.api_key, launch.served_model, ours=True)
        proxy.grace, proxy.main_process = _PROXY_GRACE, "the proxy"
        self._proxy: Child = proxy
        self.proxy_started: float | None = None
        self.taken_over: list[str] = []

    @property
    def engines(self) -> dict[str, Engine]:
        return {name: member for name, member in self.members.items() if isinstance(member, Engine)}

    @property
    def front(self) -> Child:
        return self.members.get(PROXY, self._proxy)

    def echo_of(self, name: str) -> Echo:
        kept = self._kept
        return lambda line: EngineGroup.echo_of(kept.group or self, name)(line)

    def start(self, progress: Progress) -> Activity:
        kept, wanted = self._kept, {**self.members, PROXY: self._proxy}
        same = [name for name, old in kept.members.items() if _is_same(old, wanted.get(name))]
        # A start that would change nothing is asked for because it is fresh.
        self.taken_over = same if len(same) < len(wanted) else []
        taken = {name: kept.members.pop(name) for name in self.taken_over}
        for name, member in taken.items():
            member.folder = self.folder / name
        self.members.update(taken)
        self._running.update(taken)
        with contextlib.ExitStack() as stack:
            stack.callback(self._stop_members, taken, gracefully=False)
            kept.close()
            super().start(progress)
            stack.pop_all()
        prefill, decode = (
            self.engines[first_of(kind, self.launch.roles)].server for kind in (PREFILL, DECODE)
        )
        if self.server and prefill and decode:
            self.server = replace(self.server, prefill=prefill.root, decode=decode.root)
        return _RolesStartup(self)

    async def is_up(self) -> bool:
        """The proxy starts last, because some refuse to while an engine does not answer."""
        if PROXY not in self.members:
            if not await super().is_up():
                return False
            self._proxy.start(no_progress)
            self.members[PROXY], self.proxy_started = self._proxy, time.monotonic()
            self._running.add(PROXY)
        return await super().is_up()

    def _start_members(self, names: Iterable[str], progress: Progress) -> None:
        self._kept.group = self
        for name, engine in self.engines.items():
            if name in self.taken_over:
                engine.save_launch()
                continue
            # A supervisor must not give up, and the start may work all the same.
            with contextlib.suppress(CannotTell):
                role = engine.launch
                wait_until_free(role.idle_memory, lambda: detect(host=self.launch.machine), progress)
        super()._start_members([name for name in names if name not in self.taken_over], progress)

    def stop(self, gracefully: bool) -> None:
        failure = self._failure
        # Where no one member is at fault, any may hold what has gone wrong.
        if self._keeps and (failure is None or failure.role):
            fit = (name for name in self._running if not (failure and name == failure.role))
            self._kept.members |= {name: self.members[name] for name in fit if not self.members[name].ended()}
            self._running.difference_update(self._kept.members)
        super().stop(gracefully)

    async def learn_limits(self, watch: Watch) -> None:
        for engine in self.engines.values():
            await engine.learn_limits(watch)
        prefill = self.engines[first_of(PREFILL, self.launch.roles)]
        self.step_tokens, self.known_step_tokens = prefill.step_tokens, prefill.known_step_tokens
        if limits := [engine.limits for engine in self.engines.values() if engine.limits]:
            decoding = self.engines[self._decode].limits or limits[0]
            self.limits = replace(decoding, context=min(own.context for own in limits))
        self._is_ready = True

    def companion(self) -> RolesWatch | None:
        """A role of several nodes may have a server on each, as data-parallel ranks behind a proxy do."""
        servers: list[tuple[str, str, Child]] = []
        for name, engine in self.engines.items():
            nodes = engine.members if isinstance(engine, EngineGroup) else {}
            serving = {f"{name} on {node}": member for node, member in nodes.items() if member.server}
            servers += ((name, *one) for one in (serving if len(serving) > 1 else {name: engine}).items())
        return RolesWatch(self.launch, servers) if self._is_ready else None

    def blame(self, failure: Failure) -> Failure:
        if not failure.role and self.ended():
            failure = replace(failure, role=self._at_fault[0])
        elif not failure.role and failure.stage is Phase.STARTUP and failure.verdict is Verdict.HANG:
            stalled = self._each(lambda member: any(s.state is State.STALLED for s in member.rank_states()))
            if len(names := [name for name in stalled if stalled[name]]) == 1:
                failure = replace(failure, role=names[0], summary=f"{names[0]}: {failure.summary}")
        self._failure = failure
        self._at_fault = [failure.role or self._decode]
        for name, member in self.members.items():
            member.folder = self.folder / name
            with noting_loss(member.folder):
                member.folder.mkdir(exist_ok=True)
        return failure

    def _ranked(self, states: Mapping[str, Sequence[RankState]]) -> list[RankState]:
        """What the other roles ran last says nothing about the failure of one."""
        role = self._failure and self._failure.role
        names = [role] if role else dict.fromkeys([self._decode, *states])
        return super()._ranked({name: states[name] for name in names})

    def stage(self) -> StartupStage:
        """The stage of the engine that lags, since the whole is ready only when that one is."""
        if self.proxy_started:
            return StartupStage("starting the proxy")
        return min((engine.stage() for engine in self.engines.values()), key=lambda stage: stage.position)

    def has_clients(self) -> bool:
        return PROXY in self.members and has_clients(self.front.process.pids(), self.launch.port)

    def chips(self) -> dict[str, Sequence[Chip]]:
        """After the failure of one engine, only that one's."""
        failed = self._failure and self.engines.get(self._failure.role)
        return failed.chips() if failed else super().chips()

    def graph_mode(self) -> GraphMode | None:
        return self.engines[self._decode].graph_mode()

    def refused_fallbacks(self) -> dict[str, str]:
        return {
            operator: f"{name}: {sentence}"
            for name, engine in self.engines.items()
            for operator, sentence in engine.refused_fallbacks().items()
        }

    def notes(self) -> tuple[str, ...]:
        return tuple(self._sentences(lambda member: member.notes()))

    def describe(self) -> Evidence:
        whole = super().describe()
        own = {name: engine.describe().facts for name, engine in self.engines.items()}
        facts = dict(whole.facts)
        for key in ("Graph mode", "Fallbacks", "Injected faults"):
            if by_role := [f"{name}: {told[key]}" for name, told in own.items() if key in told]:
                facts[key] = "; ".join(by_role)
        facts["Proxy"] = shell.join(self.launch.proxy)
        if self.taken_over:
            facts["Kept running"] = ", ".join(sorted(self.taken_over))
        return replace(whole, facts=facts)


class _RolesStartup(Startup):
    def __init__(self, group: RoleGroup) -> None:
        super().__init__(group)
        self._group = group

    async def confirm_hang(self, watch: Watch, watchdog: Watchdog) -> Failure | None:
        """Engines that wait for the proxy have nothing to do."""
        return None if self._group.proxy_started else await super().confirm_hang(watch, watchdog)

    async def check(self, watch: Watch, now: float) -> Failure | None:
        started = self._group.proxy_started
        if started is None or now - started < _PROXY_START * watch.timeouts.scale:
            return None
        summary = f"Nothing answered at {self._group.launch.url} for {format_duration(now - started)}."
        return Failure(Verdict.HANG, "no_answer", summary, role=PROXY)


def _is_same(running: Child, wanted: Child | None) -> bool:
    if wanted is None or running.ended() or running.lost():
        return False
    if isinstance(running, Engine) and isinstance(wanted, Engine):
        one, other = running.launch, wanted.launch
        if "data-parallel-rank" in one.flags and len(one.nodes) < 2:
            # The other ranks of its group are other roles, and none can join a group that runs.
            return False
        return (one.options, one.argv, one.environment) == (other.options, other.argv, other.environment)
    return running.program.argv == wanted.program.argv
