"""Watching a server whose requests are not ours.

`/metrics` cannot show every hang: it is written after each step, so an engine that stalls in its first step
after a rest still looks idle. When the server is quiet and may have work, a canary request settles it.
"""

import asyncio
import threading
import time
from dataclasses import replace
from typing import Protocol

from ascend_cli.client.http import Client, Server, cancel, send_canary
from ascend_cli.client.request import Reply
from ascend_cli.client.stats import Stats, TimelinePoint
from ascend_cli.monitor.health import Inside, Vitals
from ascend_cli.monitor.outcome import Failure, Outcome, Verdict
from ascend_cli.monitor.watchdog import ProgressSample, Timeouts, Watchdog


class Replica:
    """One whose metrics have stood still for a stall limit is sent a canary of its own."""

    def __init__(self, number: int, client: Client, timeouts: Timeouts, now: float) -> None:
        self._number, self._client = number, client
        self._watchdog = Watchdog(timeouts, now, sees_compiler=True)
        self._work: tuple[float, ...] = ()
        self._still_since = self._sent = now
        self.canary: asyncio.Task[Reply] | None = None

    async def hang(self, now: float, work: tuple[float, ...], vitals: Vitals) -> Failure | None:
        if work != self._work:
            self._work, self._still_since = work, now
        asking = self.canary is not None and not self.canary.done()
        if not asking and now - max(self._still_since, self._sent) > self._watchdog.state.limit:
            self.canary = asyncio.create_task(send_canary(self._client, self._number))
            self._sent, asking = now, True
        self._watchdog.look(now, ProgressSample(self._sent if asking else None, work))
        failure = await vitals.hang(self._watchdog)
        return failure and replace(failure, summary=f"Data-parallel engine {self._number}: {failure.summary}")


_LOOK = 0.5
_SCRAPE = 2.0
# With no client in sight, a canary is still sent after this many stall limits: the client that met a hang
# may have given up between two looks, and some engines hang while idle.
_IDLE_LIMITS = 3


class Served(Inside, Protocol):
    def has_clients(self) -> bool: ...


async def keep_watch(
    server: Server | None, inside: Served, timeouts: Timeouts, stop: threading.Event
) -> Outcome | None:
    """Returns a hang or a crash, or None once `stop` is set. With no `server`, only an exit can be seen."""
    start = time.monotonic()
    if server is None:
        while not stop.is_set():
            if ended := inside.ended():
                summary = f"The engine {ended}."
                return Outcome(Failure(Verdict.CRASH, "exited", summary, after=time.monotonic() - start))
            await asyncio.sleep(_LOOK)
        return None
    async with Client(server) as client:
        return await _Sentry(client, inside, timeouts).run(start, stop)


class _Sentry:
    def __init__(self, client: Client, inside: Served, timeouts: Timeouts) -> None:
        self._client, self._inside, self._timeouts = client, inside, timeouts
        self._replicas: dict[int, Replica] = {}
        self._vitals = Vitals(client, inside)
        self._watchdog = Watchdog(timeouts, time.monotonic(), sees_compiler=True)
        self._scrape = min((timeouts.stall_timeout or 4 * _SCRAPE) / 4, _SCRAPE)
        self._canary: asyncio.Task[Reply] | None = None
        self._sent = self._checked = self._moved = self._busy_since = time.monotonic()
        self._tokens: object = None
        self._work = 0
        self._stats = Stats()

    async def run(self, start: float, stop: threading.Event) -> Outcome | None:
        vitals = self._vitals
        await vitals.read()
        following = asyncio.create_task(vitals.follow(self._scrape))
        try:
            while not stop.is_set():
                await asyncio.sleep(_LOOK)
                self._look(now := time.monotonic(), start)
                failure = vitals.crash(failures=True) or await vitals.hang(self._watchdog)
                failure = failure or await self._hung_replica(now)
                if failure and not stop.is_set():
                    onset = (
                        now - start - (self._watchdog.state.silent if failure.verdict is Verdict.HANG else 0)
                    )
                    return Outcome(replace(failure, after=onset), stats=self._stats)
            return None
        finally:
            canaries = [self._canary, *(replica.canary for replica in self._replicas.values())]
            await cancel(following, *filter(None, canaries))

    async def _hung_replica(self, now: float) -> Failure | None:
        metrics = self._vitals.metrics
        if not metrics or metrics.asleep or len(metrics.work_by_engine) < 2:
            return None
        for number, work in enumerate(metrics.work_by_engine):
            if number not in self._replicas:
                self._replicas[number] = Replica(number, self._client, self._timeouts, now)
            if failure := await self._replicas[number].hang(now, work, self._vitals):
                return failure
        return None

    def _look(self, now: float, start: float) -> None:
        metrics, canary = self._vitals.metrics, self._canary
        generated = int(metrics.generated) if metrics else 0
        if (tokens := (generated, metrics and metrics.prefilled, self._client.chunks)) != self._tokens:
            self._tokens, self._moved = tokens, now
        awake = not (metrics and metrics.asleep)
        work = metrics.running + metrics.waiting if metrics else 0
        if not self._work:
            self._busy_since = now
        self._work = work
        asking = canary is not None and not canary.done()
        quiet = now - max(self._moved, self._checked) > max(self._watchdog.state.limit / 5, 2 * self._scrape)
        if awake and quiet and not asking:
            self._checked = now
            overdue = now - max(self._sent, self._moved) > _IDLE_LIMITS * self._watchdog.state.limit
            if work or overdue or self._inside.has_clients():
                self._canary, self._sent, asking = asyncio.create_task(send_canary(self._client)), now, True
        # A server of embeddings refuses the canary, and then its own count of requests has to do.
        since = min([self._busy_since] * bool(work) + [self._sent] * asking, default=None)
        sample = ProgressSample(
            since=since if awake else None,
            tokens=tokens,
            work=self._vitals.work(look_inside=asking or bool(work and now - self._moved > self._scrape)),
            queued=self._vitals.queued,
        )
        state = self._watchdog.look(now, sample)
        waiting = metrics.waiting if metrics else None
        self._stats.mark(TimelinePoint(now - start, generated, work, waiting, state.silent, state.limit))
