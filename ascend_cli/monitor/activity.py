"""An activity is what happens while a monitor watches. It sees the server through a `Watch`."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable, Iterator
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

from ascend_cli.base.durations import format_duration
from ascend_cli.base.output import Progress
from ascend_cli.client.canary import Canary
from ascend_cli.client.http import Client, Health, cancel
from ascend_cli.client.metrics import Metrics, ProgressMeter
from ascend_cli.client.request import Reply
from ascend_cli.client.stats import Stats
from ascend_cli.client.workload import Workload
from ascend_cli.monitor.handle import Handle
from ascend_cli.monitor.log import StartupStage
from ascend_cli.monitor.outcome import Failure, Outcome, Verdict
from ascend_cli.monitor.watchdog import ProgressSample, Timeouts, Watchdog, WatchdogState

T = TypeVar("T")

_BAD_READINGS = 2
_RECHECK = 0.25
_LAST_READING = 2.0
# A process can compute for ever and serve nobody, so that excuses a silence of only this many stall limits.
_COMPUTING_LIMITS = 12
_HEALTH_WORDS = {Health.UP: ", while /health still answers", Health.ABSENT: ""}
UNSTREAMED_STALL_TIMEOUT = 120.0


@dataclass(frozen=True)
class LoadStatus:
    workload: Workload
    stats: Stats
    state: WatchdogState
    wave: str
    in_flight: tuple[Reply, ...]
    metrics: Metrics | None


class Observer:
    """A monitor tells its caller what is going on through these methods. Override those that you need."""

    def starting(self, stage: StartupStage) -> None:
        """The engine is starting. This is called a few times a second."""

    def waiting(self, reason: object) -> None:
        """The start has to wait, because the chips' memory is not free yet."""
        self.starting(StartupStage(str(reason)))

    def ready(self, handle: Handle) -> None:
        """The engine serves."""

    def polled(self, handle: Handle, state: WatchdogState) -> None:
        """The monitor has looked at the server. This is called a few times a second, in every activity."""

    def failed(self, failure: Failure) -> None:
        """The monitor has called a failure, and is about to save the evidence."""

    def status(self, status: LoadStatus) -> None:
        """A load is running. This is called a few times a second."""

    def reply(self, reply: Reply) -> None:
        """A request has ended, well or badly."""

    def note(self, message: str) -> None:
        """The start or the load is over. The message says why, or what comes next."""


class OneLine(Observer):
    """Shows a start and a load on one line of progress. `title` tells one engine of a run from another."""

    def __init__(self, progress: Progress, title: str = "") -> None:
        self._progress, self._title = progress, title
        self._is_ready = False

    def starting(self, stage: StartupStage) -> None:
        if not self._title:
            self._progress(stage)
        elif not self._is_ready:  # A command to a running engine is watched as a start is.
            self._progress(f"starting {self._title}: {stage.name}")

    def ready(self, handle: Handle) -> None:
        self._is_ready = True

    def waiting(self, reason: object) -> None:
        self._progress(reason)

    def status(self, status: LoadStatus) -> None:
        self._progress(f"load, {status.state.activity.value}")


class Watch:
    """One activity's view of the server: `/health`, `/metrics`, the handle and the watchdog's state."""

    def __init__(self, handle: Handle, client: Client | None, timeouts: Timeouts, observer: Observer) -> None:
        self.handle, self.timeouts, self.observer, self._client = handle, timeouts, observer, client
        self.start = time.monotonic()
        self.watchdog = self.new_watchdog()
        self.health = Health.UP
        self.metrics: Metrics | None = None
        self.generated_at = 0.0
        """The server last counted a token, for any client, no earlier than this time."""
        self.meter = ProgressMeter()
        self.token_readings = 0
        """How many readings of `/metrics` have shown new tokens."""
        self.canary: Canary | None = None
        """The canary with which the activity asks for signs of life, if it has no requests of its own."""
        self._bad_readings = 0
        self._was_up = False
        self._progress: Hashable = None
        self._steps_without_output = 0
        self._read_at = 0.0
        self._following: list[asyncio.Task[None]] = []

    @property
    def client(self) -> Client:
        assert self._client is not None, "this activity needs an HTTP server"
        return self._client

    @property
    def queued(self) -> bool:
        return bool(self.metrics and self.metrics.waiting)

    def new_watchdog(self) -> Watchdog:
        return Watchdog(self.timeouts, time.monotonic(), self.handle.sees_processes)

    def follow(self, interval: float, timeout: float = 5) -> None:
        """Reads `/health` and `/metrics` every `interval` seconds from now on."""

        async def keep_reading() -> None:
            while True:
                await asyncio.sleep(_RECHECK if self._bad_readings else interval)
                await self.read(timeout)

        self._following.append(asyncio.create_task(keep_reading()))

    async def stop_following(self) -> None:
        await cancel(*self._following)

    async def read(self, timeout: float = 5) -> None:
        asked, client = time.monotonic(), self.client
        self.health, metrics = await asyncio.gather(client.health(timeout), client.metrics(timeout))
        # A gateway that routes only /v1 fails /health from the first, while the server behind it answers.
        if self.health is Health.UNHEALTHY and client.chunks and not self._was_up:
            self.health = Health.ABSENT
        bad = self.health in (Health.UNHEALTHY, Health.UNREACHABLE)
        self._bad_readings = self._bad_readings + 1 if bad else 0
        self._was_up |= self.health is Health.UP
        if metrics is None:
            return
        if self.meter.add(metrics) and (before := self.metrics):
            if metrics.generated > before.generated:
                self.generated_at = self._read_at
            if (metrics.generated, metrics.prefilled) != (before.generated, before.prefilled):
                self.token_readings += 1
            # Our own last tokens may explain the change. Counting that as new work would delay the verdict.
            if self._read_at > client.last_chunk:
                self._steps_without_output += 1
        self.metrics, self._read_at = metrics, asked

    async def settle(self, seconds: float) -> None:
        """Reads until the server is dead, or for `seconds`. A dying server still answers for a short time."""
        end = time.monotonic() + seconds
        await self.read()
        while not self.crash(trust_health=True) and (self._bad_readings or time.monotonic() < end):
            await asyncio.sleep(_RECHECK)
            await self.read()

    def work(self, read_ranks: bool) -> Hashable:
        """A value that changes when the engine works.

        The ranks' reports are large, so set `read_ranks` only while no token flows.
        """
        if read_ranks:
            self._progress = self.handle.progress()
        return self._steps_without_output, self._progress

    def crash(self, trust_health: bool) -> Failure | None:
        """Returns the crash, if the server has died.

        A gateway's `/health` may always fail, so without `trust_health` its failure counts only if it once
        passed.
        """
        if ended := self.handle.ended():
            summary = f"The engine {ended}."
        elif self._bad_readings < _BAD_READINGS or not (self._was_up or trust_health):
            return None
        elif self.health is Health.UNREACHABLE:
            summary = "The server no longer takes connections."
        else:
            summary = "The server's /health says that its engine is dead."
        return Failure(Verdict.CRASH, "exited", summary, after=time.monotonic() - self.start)


class Activity:
    """The monitor calls `begin`, then starts `run` and polls the other methods until that ends or fails."""

    tick = 0.2
    """The seconds between two polls."""
    is_trial = False
    """Whether a pass is a result too. Such a pass needs the ranks' reports, and can be void."""
    finished = False
    """The activity sets this to end without waiting for `run` to return."""

    def timeouts(self, given: Timeouts) -> Timeouts:
        return given

    async def begin(self, watch: Watch) -> None:
        """Prepares the activity. The activity's clock starts when this method returns."""

    async def run(self, watch: Watch) -> Failure | None:
        """Does the activity's work. By default it only waits."""
        await asyncio.Event().wait()
        return None

    def sample(self, watch: Watch, now: float) -> ProgressSample:
        """What the watchdog needs to know at this poll."""
        raise NotImplementedError

    def further_samples(self, watch: Watch, now: float) -> Iterator[tuple[str, Watchdog, ProgressSample]]:
        """The parts of the server that can hang alone, each with its name and a watchdog of its own."""
        return iter(())

    async def check(self, watch: Watch, now: float) -> Failure | None:
        """A failure that only this activity can see."""
        return None

    def crash(self, watch: Watch) -> Failure | None:
        return watch.crash(trust_health=False)

    async def confirm_hang(self, watch: Watch, watchdog: Watchdog) -> Failure | None:
        """The watchdog's limit has passed. That is a hang, unless the engine is compiling or computing."""
        state, chunks = watchdog.state, watch.client.chunks if watch.handle.server else 0
        readings = watch.token_readings
        compiling = await asyncio.to_thread(watch.handle.compiling)
        if compiling and watchdog.excuse_compiling(time.monotonic()):
            return None
        may_compute = not compiling and state.without_token < _COMPUTING_LIMITS * state.limit
        if may_compute and await asyncio.to_thread(watch.handle.computing):
            watchdog.excuse_working(time.monotonic())
            return None
        # A long step may have ended while we looked, and left the server idle.
        if watchdog is watch.watchdog and watch.handle.server and watch.client.chunks != chunks:
            return None
        if state.silent <= state.limit or compiling:
            doing, waited = "compiling" if compiling else "busy", format_duration(state.without_token)
            summary = f"The engine is {doing}, but has given no token for {waited}."
            return Failure(Verdict.HANG, "no_tokens", summary)
        if watchdog is watch.watchdog and watch.metrics and watch.health is Health.UP:
            # Other clients' tokens show only in /metrics, whose last reading may be older than that step.
            await watch.read(_LAST_READING)
            if watch.token_readings != readings:
                return None
        seen = "token or other progress" if watch.handle.sees_processes or watch.metrics else "token"
        health = _HEALTH_WORDS.get(watch.health, ", and /health is silent")
        waited, limit = format_duration(state.silent), format_duration(state.limit)
        return Failure(Verdict.HANG, "no_progress", f"No {seen} for {waited} (limit {limit}){health}.")

    async def outcome(self, watch: Watch, failure: Failure | None, interrupted: bool) -> Outcome:
        """Returns what the activity saw, while its requests are still open. The monitor adds the evidence."""
        return Outcome(failure, interrupted)


class Companion(Activity):
    """A handle's own watch over its parts. Its `check` and `further_samples` are polled in every activity."""

    async def open(self, watch: Watch, stack: AsyncExitStack) -> None:
        """Begins to watch. `stack` is closed when the activity has ended."""

    async def explain(self, watch: Watch, failure: Failure) -> Failure:
        """Says which part has failed, while the failing requests are still open."""
        return failure


def without_pace(given: Timeouts) -> Timeouts:
    """Fixes the stall limit, because unstreamed answers show no pace for the watchdog to follow."""
    return replace(given, stall_timeout=given.stall_timeout or UNSTREAMED_STALL_TIMEOUT)


class Exchange(Activity, Generic[T]):
    """One exchange with the server, such as a request of an accuracy check. Its result is in `value`."""

    tick = 0.5
    value: T

    def __init__(self, exchange: Callable[[Client], Awaitable[T]]) -> None:
        self._exchange = exchange

    def timeouts(self, given: Timeouts) -> Timeouts:
        return without_pace(given)

    async def run(self, watch: Watch) -> None:
        watch.follow(self.tick)
        self.value = await self._exchange(watch.client)

    def sample(self, watch: Watch, now: float) -> ProgressSample:
        return ProgressSample(watch.start, watch.client.chunks, watch.work(read_ranks=True), watch.queued)
