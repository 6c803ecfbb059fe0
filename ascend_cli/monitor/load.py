"""The activity that sends a workload."""

import asyncio
import itertools
import random
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from ascend_cli.base.durations import format_duration
from ascend_cli.base.errors import CannotTell
from ascend_cli.client.http import EXTENSIONS, Client, Server, Silent, Unreachable, cancel, key_refused
from ascend_cli.client.mix import ServerLimits
from ascend_cli.client.request import Reply, Request
from ascend_cli.client.stats import TimelinePoint
from ascend_cli.client.workload import Workload
from ascend_cli.monitor.activity import Observer, Status
from ascend_cli.monitor.health import Inside, Vitals
from ascend_cli.monitor.outcome import Failure, Outcome, Verdict, in_order
from ascend_cli.monitor.results import RequestResults, most_chunks
from ascend_cli.monitor.watchdog import FIRST_USE, ProgressSample, Timeouts, Watchdog, WatchdogState

_PLAIN = (*EXTENSIONS, "stream_options")
# Without it, a server that fails at once would be sent thousands of requests a second.
_PAUSE_AFTER_FAILURE = 0.1


class Sender:
    def __init__(
        self, client: Client, workload: Workload, results: RequestResults, done: Callable[[Reply], None]
    ) -> None:
        self._client, self._workload, self._results, self._done = client, workload, results, done
        self._slots = asyncio.Semaphore(workload.most_in_flight)
        self._tasks: set[asyncio.Task[None]] = set()
        self._error: BaseException | None = None
        self._takes_extensions = True if client.model.vllm else None
        self.in_flight: set[Reply] = set()
        self.may_send = asyncio.Event()
        self.may_send.set()
        self.wave = ""
        self.passed_waves: dict[str, None] = {}

    @property
    def dropped_extensions(self) -> bool:
        return self._takes_extensions is False

    async def run(self, shape: ServerLimits) -> None:
        workload, start = self._workload, time.monotonic()
        left = workload.total or float("inf")
        end = start + (workload.duration or float("inf"))
        arrivals, due = random.Random(f"{workload.seed}/arrivals"), start
        try:
            for wave in workload.plan(shape, self._results.refused_kinds):
                await self.may_send.wait()
                self.wave, failed = wave.name, self._results.stats.failed
                if wave.idle:
                    await asyncio.sleep(min(wave.idle, end - time.monotonic()))
                whole = len(wave.requests) <= left
                for request in wave.requests if whole else itertools.islice(wave.requests, int(left)):
                    if workload.rate and workload.steady:
                        await asyncio.sleep(max(min(due, end) - time.monotonic(), 0))
                        due += arrivals.expovariate(workload.rate)
                    await self._slots.acquire()
                    await self.may_send.wait()
                    if time.monotonic() >= end or self._results.closed:
                        whole = False
                        break
                    left -= 1
                    self._begin(request)
                if not workload.steady:
                    await self._drain()
                    if whole and failed == self._results.stats.failed:
                        self.passed_waves[wave.name] = None
                if self._error or not whole or not left:
                    break
            await self._drain()
        finally:
            await cancel(*self._tasks)

    def wind_up(self) -> None:
        """Hang up on each stream at its next chunk. One that is hung has none, and is still judged."""
        for reply in self.in_flight:
            reply.cancel_after = len(reply.times) + 1

    def _begin(self, request: Request) -> None:
        task = asyncio.create_task(self._send(request))
        self._tasks.add(task)
        task.add_done_callback(self._end)

    def _end(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        self._slots.release()
        if not task.cancelled():
            self._error = self._error or task.exception()

    async def _drain(self) -> None:
        if self._tasks and not self._error:
            await asyncio.wait(self._tasks, return_when=asyncio.FIRST_EXCEPTION)
        if self._error:
            raise self._error

    async def _send(self, request: Request) -> None:
        plain = self._takes_extensions is False
        reply = await self._attempt(request, plain)
        if reply.refused and not plain and not self._takes_extensions:
            # A strict server refuses vLLM's extra fields.
            plain = True
            reply = await self._attempt(request, plain)
        if not reply.fault and self._takes_extensions is None:
            self._takes_extensions = not plain
        if reply.status in (401, 403) and not self._results.stats.completed:
            raise key_refused(self._client.server, reply.status)
        self._results.enter(reply)
        self._done(reply)
        if reply.fault:
            await asyncio.sleep(_PAUSE_AFTER_FAILURE)

    async def _attempt(self, request: Request, plain: bool) -> Reply:
        if plain and "top_k" in request.kinds:
            request = replace(request, kinds=tuple(kind for kind in request.kinds if kind != "top_k"))
        reply = Reply(request, time.monotonic(), cancel_after=request.cancel_after or most_chunks(request))
        self.in_flight.add(reply)
        stats = self._results.stats
        stats.most_in_flight = max(stats.most_in_flight, len(self.in_flight))
        try:
            return await self._client.send(reply, _PLAIN if plain else ())
        finally:
            self.in_flight.discard(reply)


TICK = 0.2

_DYING, _WELL_FOR = 1.5, 1.0
_LEAST_WIND_UP = 5.0
_SATURATED_CPU, _LATE_LOOK, _STRAINED_SHARE = 0.9, 0.1, 0.2


@dataclass(frozen=True)
class Target:
    server: Server
    shape: ServerLimits | None = None
    inside: Inside | None = None


async def drive(
    target: Target,
    workload: Workload,
    timeouts: Timeouts,
    observer: Observer,
    stop: threading.Event,
    conclude: Callable[[Outcome], Outcome] = lambda outcome: outcome,
) -> Outcome:
    """`conclude` runs in a thread while the unanswered requests are still open, to collect evidence."""
    async with Client(target.server) as client:
        try:
            await client.find_model((timeouts.stall_timeout or FIRST_USE) * timeouts.scale + 1)
        except Silent as error:
            failure = Failure(Verdict.HANG, "no_answer", error.message)
        except Unreachable as error:
            if not target.inside:
                raise CannotTell(error.message, error.fix) from None
            failure = Failure(Verdict.CRASH, "exited", error.message)
        else:
            workload = replace(workload, shape=workload.shape or fit_shape(target.shape, client))
            return await _Run(client, target.inside, workload, timeouts, observer).run(stop, conclude)
    return await asyncio.to_thread(conclude, Outcome(failure, workload=workload))


def fit_shape(shape: ServerLimits | None, client: Client) -> ServerLimits:
    shape = shape or ServerLimits()
    return replace(shape, context=client.model.context or shape.context, truncates=client.model.vllm)


class _Run:
    def __init__(
        self,
        client: Client,
        inside: Inside | None,
        workload: Workload,
        timeouts: Timeouts,
        observer: Observer,
    ) -> None:
        self._client, self._workload, self._timeouts, self._observer = client, workload, timeouts, observer
        self._start = time.monotonic()
        self._results = RequestResults(self._start, generated=not (workload.prompts or workload.waves))
        self._sender = Sender(client, workload, self._results, self._finished)
        self._vitals = Vitals(client, inside)
        self._watchdog = Watchdog(timeouts, self._start, sees_compiler=inside is not None)
        self._blind = inside is None
        self._stuck: list[Reply] = []
        self._looks = self._strained_looks = 0
        self._found_well = 0.0

    async def run(self, stop: threading.Event, conclude: Callable[[Outcome], Outcome]) -> Outcome:
        await self._vitals.read()
        before = self._vitals.metrics
        self._start = time.monotonic()
        sending = asyncio.create_task(self._sender.run(self._workload.shape or ServerLimits()))
        interval = min((self._timeouts.stall_timeout or 4) * self._timeouts.scale / 4, 1)
        following = asyncio.create_task(self._vitals.follow(interval))
        try:
            failure = await self._watch(sending, stop)
            outcome = self._snapshot(failure, interrupted=stop.is_set() and not failure)
            following.cancel()
            if not failure:
                outcome = await self._last_look(outcome)
            if (after := self._vitals.metrics) and after.speculation:
                outcome.stats.speculation = after.speculation.since(before.speculation if before else None)
            return await asyncio.to_thread(conclude, outcome)
        finally:
            await cancel(sending, following)

    def _finished(self, reply: Reply) -> None:
        if reply.times and not reply.fault:
            self._watchdog.learn_prefill(reply.request.size, reply.times[0] - reply.sent)
        # Otherwise the rest of the load would be spent on a dead server, and hide what was in flight.
        if reply.alarming and time.monotonic() - self._found_well > _WELL_FOR:
            self._sender.may_send.clear()
        self._observer.reply(reply)

    async def _watch(self, sending: asyncio.Task[None], stop: threading.Event) -> Failure | None:
        self._look(self._start)
        while not stop.is_set():
            began, cpu = time.monotonic(), time.thread_time()
            await asyncio.wait([sending], timeout=TICK)
            if sending.done():
                sending.result()
                return self._results.garbled
            now = time.monotonic()
            saturated = time.thread_time() - cpu > _SATURATED_CPU * (now - began)
            self._looks += 1
            self._strained_looks += saturated or now - began > TICK + _LATE_LOOK
            state = self._look(now)
            if hang := await self._vitals.hang(self._watchdog):
                quiet = state.silent if hang.cause == "no_progress" else state.without_token
                return replace(hang, after=max(now - quiet - self._start, 0))
            if not self._sender.may_send.is_set():
                await self._vitals.settle(0)
                self._found_well = time.monotonic()
            if failure := self._results.garbled or self._crash() or self._stuck_streams(now):
                return failure
            if self._results.stats.failed and self._timeouts.stop_on_error:
                break
            self._sender.may_send.set()
            duration = self._workload.duration
            if duration and now - self._start > duration + max(_LEAST_WIND_UP, duration / 10):
                self._sender.wind_up()
        return None

    def _look(self, now: float) -> WatchdogState:
        in_flight, client, results = tuple(self._sender.in_flight), self._client, self._results
        unstarted = [reply.request for reply in in_flight if not reply.times]
        # Sizes take time to work out, and matter only in a pause.
        paused = now - client.last_chunk > TICK
        stats = results.stats
        sample = ProgressSample(
            since=min((reply.sent for reply in in_flight), default=None),
            tokens=client.chunks,
            work=self._vitals.work(look_inside=paused and bool(in_flight)),
            queued=self._vitals.queued,
            untried=any(kind not in results.passed_kinds for request in unstarted for kind in request.kinds),
            prefill=max((reply.request.size for reply in in_flight), default=0) if paused else 0,
        )
        state = self._watchdog.look(now, sample)
        stats.mark(self._point(now))
        self._observer.status(
            Status(self._workload, stats, state, self._sender.wave, in_flight, self._vitals.metrics)
        )
        return state

    def _point(self, now: float) -> TimelinePoint:
        state, metrics = self._watchdog.state, self._vitals.metrics
        waiting = metrics.waiting if metrics else None
        count = len(self._sender.in_flight)
        return TimelinePoint(
            now - self._start, self._client.chunks, count, waiting, state.silent, state.limit
        )

    def _crash(self) -> Failure | None:
        failed = [reply for reply in self._results.failed if reply.alarming]
        crash = self._vitals.crash(failures=bool(failed))
        if not crash:
            return None
        told = f" Requests got: {failed[0].message}" if failed else ""
        return replace(
            crash, summary=crash.summary + told, after=max(self._client.last_chunk - self._start, 0)
        )

    def _stuck_streams(self, now: float) -> Failure | None:
        overtaken = max(self._results.newest_answered, self._vitals.generated_at)
        recent = now - self._watchdog.state.limit
        self._stuck = [
            reply
            for reply in self._sender.in_flight
            if reply.last_heard < recent
            and self._watchdog.stuck(now, reply.last_heard, bool(reply.times), overtaken)
            and reply.request.body.get("stream", True)
        ]
        if not self._stuck:
            return None
        since = min(reply.last_heard for reply in self._stuck)
        count = "One stream has" if len(self._stuck) == 1 else f"{len(self._stuck)} streams have"
        summary = f"{count} been silent for {format_duration(now - since)}, while the server answers others."
        return Failure(Verdict.HANG, "stuck_stream", summary, after=since - self._start)

    async def _last_look(self, outcome: Outcome) -> Outcome:
        """Failed requests may be the first sign of a crash."""
        dying = any(reply.alarming for reply in self._results.failed)
        if not outcome.interrupted:
            await self._vitals.settle(_DYING if dying else 0)
        errors = self._results.errors()
        return replace(outcome, failure=self._crash() or errors, failed=tuple(self._results.failed))

    def _snapshot(self, failure: Failure | None, interrupted: bool) -> Outcome:
        results, sender, now = self._results, self._sender, time.monotonic()
        results.stats.mark(self._point(now), last=True)
        results.closed = True
        return Outcome(
            failure=failure,
            interrupted=interrupted,
            workload=self._workload,
            model=self._client.model.name,
            stats=results.stats,
            in_flight=tuple(sorted(self._stuck or sender.in_flight, key=lambda reply: reply.sent)),
            failed=tuple(results.failed),
            passed=tuple(results.passed),
            passed_kinds=in_order(results.passed_kinds),
            refused_kinds=dict(results.refused_kinds),
            passed_waves=tuple(sender.passed_waves),
            wave=sender.wave,
            notes=(*results.notes(), *self._notes(failure, interrupted)),
            ended_at=now,
        )

    def _notes(self, failure: Failure | None, interrupted: bool) -> list[str]:
        notes, state = [], self._watchdog.state
        if self._looks >= 5 and self._strained_looks > _STRAINED_SHARE * self._looks:
            notes.append(
                f"This client was short of CPU for {self._strained_looks / self._looks:.0%} of the run,"
                " so the figures understate the server. Lower the load, or run it on an idle machine."
            )
        if self._sender.dropped_extensions:
            notes.append("The server refuses vLLM's extra fields, so top_k and ignore_eos were left out.")
        if interrupted and state.silent > 2:
            notes.append(f"At the interrupt, the server had been silent for {format_duration(state.silent)}.")
        unstarted = not any(reply.times for reply in self._sender.in_flight)
        if failure and failure.cause == "no_progress" and self._blind and unstarted:
            notes.append(
                "From outside, a long compilation looks like a hang. If this server compiles on first use,"
                " run again with a longer --stall-timeout."
            )
        return notes
