"""The activity that watches a server whose requests are not ours.

`/metrics` cannot show every hang. It is written after each step, so an engine that stalls in its first step
after a rest still looks idle. When the server is quiet and may have work, a canary request decides.
"""

import asyncio
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from ascend_cli.client.canary import Canary
from ascend_cli.client.http import cancel
from ascend_cli.client.metrics import Metrics
from ascend_cli.client.stats import Stats, TimelinePoint
from ascend_cli.monitor.activity import Activity, Watch, without_pace
from ascend_cli.monitor.outcome import Failure, Outcome
from ascend_cli.monitor.watchdog import ProgressSample, Timeouts, Watchdog

_SCRAPE = 2.0
# With no client in sight, a canary is still sent after this many stall limits. The client that met a hang
# may have given up between two polls, and some engines hang while idle.
_IDLE_LIMITS = 3
# Tokens a second. The watchdog allows four times as long, so a step may take a second for each 200 tokens.
_SLOW_PREFILL = 800


@dataclass
class _Replica:
    """A data-parallel engine. While any other serves, the server as a whole shows progress."""

    watchdog: Watchdog
    canary: Canary
    still_since: float
    work: tuple[float, ...] = ()


class Observe(Activity):
    """Watches the server until the monitor is stopped, or until `client` returns.

    `client` runs in a thread, and must return soon after the event that it is given is set.
    """

    tick = 0.5

    def __init__(self, client: Callable[[threading.Event], None] | None = None) -> None:
        self._client = client
        self._checked = self._moved = self._busy_since = time.monotonic()
        self._canary: Canary | None = None
        self._replicas: dict[int, _Replica] = {}
        self._tokens: object = None
        self._requests = 0
        self._stats = Stats()
        self._plotted: tuple[Metrics | None, float] = (None, 0.0)

    def timeouts(self, given: Timeouts) -> Timeouts:
        return without_pace(given) if self._client else given

    async def begin(self, watch: Watch) -> None:
        allowing_for_prefill(watch.watchdog)
        self._scrape = min((watch.timeouts.stall_timeout or 4 * _SCRAPE) / 4, _SCRAPE)
        if watch.handle.server:
            self._canary = watch.canary = Canary(watch.client)
            await watch.read()
            watch.follow(self._scrape)

    async def run(self, watch: Watch) -> None:
        over = threading.Event()
        try:
            await (asyncio.to_thread(self._client, over) if self._client else asyncio.Event().wait())
        finally:
            over.set()
            await cancel(*(canary.task for canary in self._canaries() if canary.task))

    def sample(self, watch: Watch, now: float) -> ProgressSample:
        if self._canary is None:
            # A node that only lends its chips has no server, so only its exit can be seen.
            return ProgressSample(None, None)
        metrics, canary, limit = watch.metrics, self._canary, watch.watchdog.state.limit
        tokens = (watch.token_readings, watch.client.chunks)
        if tokens != self._tokens:
            self._tokens, self._moved = tokens, now
        if not self._requests:
            self._busy_since = now
        self._requests = metrics.running + metrics.waiting if metrics else 0
        awake = not (metrics and metrics.asleep)
        quiet = now - max(self._moved, self._checked) > max(limit / 5, 2 * self._scrape)
        if awake and quiet and canary.waiting_since is None:
            self._checked = now
            overdue = now - max(canary.sent, self._moved) > _IDLE_LIMITS * limit
            if self._requests or overdue or watch.handle.has_clients():
                canary.start(now)
        # A server may refuse every canary, and then only its own count of requests shows work.
        waits = (self._busy_since if self._requests else None, canary.waiting_since)
        since = min((wait for wait in waits if wait is not None), default=None)
        paused = canary.waiting_since is not None or (self._requests and now - self._moved > self._scrape)
        # Other people's prompts are not seen, so any pause may be a step of the largest size.
        prefill = watch.handle.step_tokens if paused else 0
        work = watch.work(bool(paused))
        return ProgressSample(since if awake else None, tokens, work, watch.queued, prefill=prefill)

    def further_samples(self, watch: Watch, now: float) -> Iterator[tuple[str, Watchdog, ProgressSample]]:
        """An engine whose metrics have stood still for a stall limit is sent a canary of its own."""
        metrics = watch.metrics
        if not metrics or metrics.asleep or len(metrics.work_by_engine) < 2:
            return
        for number, work in enumerate(metrics.work_by_engine):
            if number not in self._replicas:
                self._replicas[number] = _Replica(
                    allowing_for_prefill(watch.new_watchdog()), Canary(watch.client, number), now
                )
            replica = self._replicas[number]
            canary = replica.canary
            if work != replica.work:
                replica.work, replica.still_since = work, now
            still = now - max(replica.still_since, canary.sent)
            if canary.waiting_since is None and still > replica.watchdog.state.limit:
                canary.start(now)
            yield (
                f"Data-parallel engine {number}",
                replica.watchdog,
                ProgressSample(canary.waiting_since, work, prefill=watch.handle.step_tokens),
            )

    async def check(self, watch: Watch, now: float) -> None:
        # The counters move only at a scrape, so a point between two scrapes would show a rate of zero.
        metrics, plotted_at = self._plotted
        if watch.metrics is not metrics or now - plotted_at > 2 * self._scrape:
            self._plotted = (watch.metrics, now)
            self._stats.mark(self._point(watch, now))

    def _point(self, watch: Watch, now: float) -> TimelinePoint:
        metrics, state = watch.metrics, watch.watchdog.state
        # A pooling server generates nothing, and its work shows in the tokens that it reads.
        tokens, waiting = (metrics.generated or metrics.prefilled, metrics.waiting) if metrics else (0, None)
        # A stalled engine no longer updates its count of requests, which then misses our canaries.
        unanswered = sum(canary.waiting_since is not None for canary in self._canaries())
        in_flight = max(self._requests, unanswered)
        return TimelinePoint(now - watch.start, int(tokens), in_flight, waiting, state.silent, state.limit)

    def _canaries(self) -> list[Canary]:
        return [*filter(None, [self._canary]), *(replica.canary for replica in self._replicas.values())]

    def crash(self, watch: Watch) -> Failure | None:
        return watch.crash(trust_health=watch.handle.sees_processes)

    async def outcome(self, watch: Watch, failure: Failure | None, interrupted: bool) -> Outcome:
        now = time.monotonic()
        self._stats.mark(self._point(watch, now), last=True)
        # The signal that stops us may have reached the engine too, and that end is no crash.
        return Outcome(None if interrupted else failure, interrupted, stats=self._stats, ended_at=now)


def allowing_for_prefill(watchdog: Watchdog) -> Watchdog:
    watchdog.learn_prefill(1, 1 / _SLOW_PREFILL)
    return watchdog
