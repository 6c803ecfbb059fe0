"""Watching the engines behind a proxy, beside the activity whose requests go through it.

A request that waits for its KV sits in the decode engine's queue as `deferred`. Neither engine runs a model
for it, and both answer /health. A canary that is sent straight to an engine needs no transfer. So an engine
that leaves its canary unanswered has hung, and a request that still waits when all have answered waits for
a stalled transfer.
"""

import asyncio
import contextlib
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ascend_cli.base.durations import format_duration
from ascend_cli.base.output import counted
from ascend_cli.client.canary import Canary
from ascend_cli.client.http import Client, cancel
from ascend_cli.client.metrics import Metrics
from ascend_cli.launch.flags import lookup
from ascend_cli.launch.launch import Launch
from ascend_cli.launch.role_kinds import DECODE, PROXY, kind_of
from ascend_cli.monitor.activity import Activity, Companion, Watch
from ascend_cli.monitor.handle import Handle
from ascend_cli.monitor.observe import allowing_for_prefill
from ascend_cli.monitor.outcome import Failure, Verdict
from ascend_cli.monitor.watchdog import FLOOR, ProgressSample, Watchdog

STALLED_TRANSFER, STALLED_PROXY = "stalled_transfer", "stalled_proxy"

# Prompt tokens up to this many between two readings may be those of our own canaries.
_CANARY_TOKENS = 8
_DYING = 1.0
_FAILED_CANARIES = 3


@dataclass
class _WatchedRole:
    name: str
    title: str
    """The name, with the node where the role has several servers."""
    decodes: bool
    watch: Watch
    canary: Canary
    transfer: Watchdog
    seen: Metrics | None = None
    moved_at: float = 0
    """When its metrics last showed a step."""
    asked_at: float = 0
    """When our canary was last seen in flight."""
    waiting_since: float | None = None
    """Since when every reading has shown a request that waits for its KV."""
    advances: int = 0
    """How many readings have shown KV that has arrived, or in prefill, KV that is being made."""

    def take_reading(self, now: float) -> None:
        if self.canary.waiting_since is not None:
            self.asked_at = now
        before, metrics = self.seen, self.watch.metrics
        if metrics is None or metrics is before:
            return
        self.seen = metrics
        self.waiting_since = (self.waiting_since or now) if self.decodes and metrics.deferred else None
        if before is None:
            return
        if metrics.work != before.work:
            self.moved_at = now
        moves = metrics.deferred < before.deferred if self.decodes else metrics.running
        if moves or metrics.prefilled > before.prefilled + _CANARY_TOKENS:
            self.advances += 1

    def ask(self, now: float) -> None:
        if self.canary.waiting_since is None:
            self.canary.start(now)
            self.asked_at = now

    def serves_others(self, now: float, limit: float) -> bool:
        """Whether it has just taken a step, so long after our canary that the step was not for that."""
        return now - self.moved_at < limit / 2 < self.moved_at - self.asked_at

    def has_answered(self, since: float) -> bool:
        task = self.canary.task
        return bool(task and task.done() and self.canary.sent >= since and not task.result().alarming)


class RolesWatch(Companion):
    def __init__(self, launch: Launch, engines: Sequence[tuple[str, str, Handle]]) -> None:
        """Each of the `engines` comes after its role and its title."""
        self._launch, self._engines = launch, engines
        self._roles: list[_WatchedRole] = []
        # With this connector a request waits in decode while its prefill still runs.
        self._pushes = "layerwise" in str(lookup(launch.flags, "kv-transfer-config.kv_connector")).lower()

    async def open(self, watch: Watch, stack: contextlib.AsyncExitStack) -> None:
        timeouts = watch.timeouts
        for name, title, engine in self._engines:
            assert engine.server is not None
            client = await stack.enter_async_context(Client(engine.server))
            own, decodes = (
                Watch(engine, client, timeouts, watch.observer),
                kind_of(self._launch.roles[name]) == DECODE,
            )
            allowing_for_prefill(own.watchdog)
            own.follow(min((timeouts.stall_timeout or FLOOR) * timeouts.scale / 8, 2))
            stack.push_async_callback(own.stop_following)
            canary = Canary(client, one_token=True)
            self._roles.append(
                _WatchedRole(name, title, decodes, own, canary, own.new_watchdog(), moved_at=time.monotonic())
            )
        stack.push_async_callback(lambda: cancel(*filter(None, (role.canary.task for role in self._roles))))

    async def check(self, watch: Watch, now: float) -> Failure | None:
        for role in self._roles:
            if crash := role.watch.crash(trust_health=True):
                return _of_role(role, crash)
        # No /health covers the path through a proxy, and a transfer that fails leaves every engine well.
        if watch.canary and watch.canary.failures >= _FAILED_CANARIES:
            summary = f"{watch.canary.failures} requests in a row have failed on their way through the proxy."
            return Failure(Verdict.ERRORS, "path_fails", summary, after=now - watch.start)
        return None

    def further_samples(self, watch: Watch, now: float) -> Iterator[tuple[str, Watchdog, ProgressSample]]:
        for role in self._roles:
            role.take_reading(now)
        for role in self._roles:
            own, limit = role.watch, role.watch.watchdog.state.limit
            if own.metrics and own.metrics.asleep:
                continue
            # Our canaries' tokens look like progress, so none is sent while the whole path stands still.
            traffic = any(other.serves_others(now, limit) for other in self._roles)
            if traffic and now - max(role.moved_at, role.canary.sent) > limit / 2:
                role.ask(now)
            since = role.canary.waiting_since
            tokens, work = (own.token_readings, own.client.chunks), own.work(read_ranks=since is not None)
            prefill = own.handle.step_tokens if since and not role.decodes else 0
            yield role.title, own.watchdog, ProgressSample(since, tokens, work, own.queued, prefill=prefill)
            if role.decodes:
                yield (
                    "KV transfer",
                    role.transfer,
                    ProgressSample(role.waiting_since, self._advances(role)),
                )

    def _advances(self, role: _WatchedRole) -> int:
        """A count that grows while the requests which wait in this decode engine come closer to their KV."""
        return role.advances + sum(one.advances for one in self._roles if self._pushes and not one.decodes)

    async def confirm_hang(self, watch: Watch, watchdog: Watchdog) -> Failure | None:
        role = next(role for role in self._roles if watchdog in (role.watch.watchdog, role.transfer))
        if watchdog is not role.transfer:
            failure = await super().confirm_hang(role.watch, watchdog)
            return failure and replace(failure, role=role.name)
        # A request whose KV has come is deferred too while the batch is full, but it then precedes a canary.
        now, advances = time.monotonic(), self._advances(role)
        late = now - watchdog.state.silent + watchdog.state.limit / 2
        ends = [other for other in self._roles if other is role or not other.decodes]
        if unanswered := [end for end in ends if not end.has_answered(late)]:
            for end in unanswered:
                end.ask(now)
            return None
        await asyncio.gather(*(end.watch.read() for end in ends))
        for end in ends:
            end.take_reading(now)
        if role.waiting_since is None or self._advances(role) != advances:
            return None
        return Failure(Verdict.HANG, STALLED_TRANSFER, _waiting_for_kv(role, watchdog.state.silent))

    async def explain(self, watch: Watch, failure: Failure) -> Failure:
        if failure.role or failure.cause == STALLED_TRANSFER or failure.verdict is Verdict.GARBLED:
            return failure
        if watch.handle.ended():
            return failure
        if failure.verdict is not Verdict.HANG:
            await asyncio.gather(*(role.watch.settle(_DYING) for role in self._roles))
            return await self.check(watch, time.monotonic()) or failure
        limit = min(watch.watchdog.state.limit, FLOOR * watch.timeouts.scale)
        silent = await self._silent_roles(limit)
        if crash := await self.check(watch, time.monotonic()):
            return crash
        if silent:
            names = " and ".join(role.title for role in silent)
            summary = f"{failure.summary} A request straight to {names} got no answer either."
            failure = replace(failure, summary=summary)
            return _of_role(silent[0], failure) if len({role.name for role in silent}) == 1 else failure
        now = time.monotonic()
        for role in self._roles:
            # Under load some request waits for its KV at any moment, but not for long.
            if role.waiting_since and now - role.waiting_since > limit / 2 and role.has_answered(0):
                summary = f"KV transfer: {_waiting_for_kv(role, now - role.waiting_since)}"
                return replace(failure, cause=STALLED_TRANSFER, summary=summary)
        if any(role.seen is None or role.seen.running or role.seen.waiting for role in self._roles):
            return failure
        summary = f"{PROXY}: {failure.summary} Every engine answers, and none holds a request."
        return replace(failure, cause=STALLED_PROXY, summary=summary, role=PROXY)

    async def _silent_roles(self, seconds: float) -> list[_WatchedRole]:
        """The roles that neither answer a canary nor take a step within this time."""
        began = time.monotonic()
        for role in self._roles:
            role.ask(began)
        while True:
            waiting = [role for role in self._roles if role.canary.waiting_since is not None]
            await asyncio.gather(*(role.watch.read(min(seconds, 2)) for role in self._roles))
            now = time.monotonic()
            for role in self._roles:
                role.take_reading(now)
            if all(now - role.canary.sent > seconds for role in waiting):
                return [role for role in waiting if now - role.moved_at > seconds / 2]
            await asyncio.sleep(Activity.tick)


def _of_role(role: _WatchedRole, failure: Failure) -> Failure:
    return replace(failure, summary=f"{role.title}: {failure.summary}", role=role.name)


def _waiting_for_kv(role: _WatchedRole, seconds: float) -> str:
    requests = counted(role.seen.deferred if role.seen else 1, "request")
    waited = format_duration(seconds)
    return f"In {role.title}, {requests} got no KV for {waited}, while the engines answer other requests."
