"""The activity that sends a workload, and judges its replies."""

import asyncio
import gc
import itertools
import random
import resource
import time
from collections.abc import Callable
from dataclasses import replace

from ascend_cli.base.durations import format_duration
from ascend_cli.base.errors import CannotTell, UsageError
from ascend_cli.client.http import EXTENSIONS, Client, Unreachable, cancel, key_refused
from ascend_cli.client.mix import ServerLimits
from ascend_cli.client.request import Reply, Request
from ascend_cli.client.stats import TimelinePoint
from ascend_cli.client.workload import MOST_IN_FLIGHT, Workload
from ascend_cli.monitor.activity import Activity, LoadStatus, Watch
from ascend_cli.monitor.outcome import Failure, Outcome, Verdict, in_order
from ascend_cli.monitor.results import RequestResults, most_chunks
from ascend_cli.monitor.watchdog import FIRST_USE, ProgressSample

_PLAIN = (*EXTENSIONS, "stream_options")
# Without this pause, a server that fails at once would be sent thousands of requests a second.
_PAUSE_AFTER_FAILURE = 0.1
_DYING, _WELL_FOR = 1.5, 1.0
_LEAST_WIND_UP = 5.0
_SATURATED_CPU, _LATE_POLL, _STRAINED_SHARE = 0.9, 0.1, 0.2


class Load(Activity):
    """Sends a workload. With `stop_on_error`, the first failed request ends the load, as a hang does."""

    is_trial = True

    def __init__(self, workload: Workload, stop_on_error: bool = False) -> None:
        self._workload, self._stop_on_error = workload, stop_on_error
        self._begun = False
        self._stuck: list[Reply] = []
        self._polls = self._strained_polls = 0
        self._found_well = 0.0

    async def begin(self, watch: Watch) -> None:
        handle, timeouts, workload = watch.handle, watch.timeouts, self._workload
        if handle.server is None:
            raise UsageError("This node has no HTTP server to send load to.", "Run it on node 0.")
        try:
            model = await watch.client.find_model((timeouts.stall_timeout or FIRST_USE) * timeouts.scale + 1)
        except Unreachable as error:
            if handle.sees_processes:
                raise
            raise CannotTell(error.message, error.fix) from None
        limits = handle.limits or ServerLimits()
        limits = replace(limits, context=model.context or limits.context, truncates=model.vllm)
        self._workload = workload = replace(workload, shape=workload.shape or limits)
        await watch.read()
        watch.follow(min((timeouts.stall_timeout or 4) * timeouts.scale / 4, 1))
        self._metrics_before = watch.metrics
        self._results = RequestResults(time.monotonic(), generated=not (workload.prompts or workload.waves))
        self._sender = Sender(watch.client, workload, self._results, lambda reply: self._ended(watch, reply))
        self._polled, self._begun = (time.monotonic(), time.thread_time()), True

    async def run(self, watch: Watch) -> Failure | None:
        await self._sender.run(self._workload.shape or ServerLimits())
        return self._results.garbled

    def _ended(self, watch: Watch, reply: Reply) -> None:
        if reply.times and not reply.error:
            watch.watchdog.learn_prefill(reply.request.size, reply.times[0] - reply.sent)
        # Pause the sending. More load would be spent on a dead server, and would hide what was in flight.
        if reply.alarming and time.monotonic() - self._found_well > _WELL_FOR:
            self._sender.may_send.clear()
        watch.observer.reply(reply)

    def sample(self, watch: Watch, now: float) -> ProgressSample:
        in_flight, passed = self._sender.in_flight, self._results.passed_kinds
        # Prompt sizes take time to work out, and matter only while no token flows.
        paused = now - watch.client.last_chunk > self.tick
        return ProgressSample(
            since=min((reply.sent for reply in in_flight), default=None),
            tokens=watch.client.chunks,
            work=watch.work(read_ranks=paused and bool(in_flight)),
            queued=watch.queued,
            untried=any(
                k not in passed for reply in in_flight if not reply.times for k in reply.request.kinds
            ),
            prefill=max((reply.request.size for reply in in_flight), default=0) if paused else 0,
        )

    async def check(self, watch: Watch, now: float) -> Failure | None:
        results, sender, duration = self._results, self._sender, self._workload.duration
        self._count_strain(now)
        results.stats.mark(self._point(watch, now))
        state, in_flight = watch.watchdog.state, tuple(sender.in_flight)
        watch.observer.status(
            LoadStatus(self._workload, results.stats, state, sender.wave, in_flight, watch.metrics)
        )
        if not sender.may_send.is_set():
            await watch.settle(0)
            self._found_well = time.monotonic()
        self._polled = time.monotonic(), time.thread_time()
        if failure := results.garbled or self.crash(watch) or self._stuck_streams(watch, now):
            return failure
        self.finished = self._stop_on_error and bool(results.stats.failed)
        if not self.finished:
            sender.may_send.set()
        if duration and now - watch.start > duration + max(_LEAST_WIND_UP, duration / 10):
            sender.wind_up()
        return None

    def crash(self, watch: Watch) -> Failure | None:
        failed = [reply for reply in self._results.failed if reply.alarming]
        if not (crash := watch.crash(trust_health=bool(failed))):
            return None
        told = f" Requests got: {failed[0].message}" if failed else ""
        after = max(watch.client.last_chunk - watch.start, 0)
        return replace(crash, summary=crash.summary + told, after=after)

    async def outcome(self, watch: Watch, failure: Failure | None, interrupted: bool) -> Outcome:
        if not self._begun:
            return Outcome(failure, workload=self._workload)
        results, sender, now = self._results, self._sender, time.monotonic()
        results.stats.mark(self._point(watch, now), last=True)
        results.closed = True
        outcome = Outcome(
            failure=failure,
            interrupted=interrupted and not failure,
            workload=self._workload,
            model=watch.client.model.name,
            stats=results.stats,
            in_flight=tuple(sorted(self._stuck or sender.in_flight, key=lambda reply: reply.sent)),
            failed=tuple(results.failed),
            passed=tuple(results.passed),
            passed_kinds=in_order(results.passed_kinds),
            refused_kinds=dict(results.refused_kinds),
            passed_waves=tuple(sender.passed_waves),
            wave=sender.wave,
            notes=(*results.notes(), *self._notes(watch, failure, interrupted and not failure)),
            ended_at=now,
        )
        await watch.stop_following()
        if not failure:
            # Failed requests may be the first sign of a crash.
            if not interrupted:
                await watch.settle(_DYING if any(reply.alarming for reply in results.failed) else 0)
            errors = results.errors()
            outcome = replace(outcome, failure=self.crash(watch) or errors, failed=tuple(results.failed))
        if (after := watch.metrics) and after.speculation:
            before = self._metrics_before
            outcome.stats.speculation = after.speculation.since(before.speculation if before else None)
        return outcome

    def _count_strain(self, now: float) -> None:
        began, cpu = self._polled
        saturated = time.thread_time() - cpu > _SATURATED_CPU * (now - began)
        self._polls += 1
        if saturated or now - began > self.tick + _LATE_POLL:
            self._strained_polls += 1

    def _point(self, watch: Watch, now: float) -> TimelinePoint:
        state, waiting = watch.watchdog.state, watch.metrics.waiting if watch.metrics else None
        count = len(self._sender.in_flight)
        return TimelinePoint(
            now - watch.start, watch.client.chunks, count, waiting, state.silent, state.limit
        )

    def _stuck_streams(self, watch: Watch, now: float) -> Failure | None:
        overtaken = max(self._results.newest_answered, watch.generated_at)
        recent = now - watch.watchdog.state.limit
        self._stuck = [
            reply
            for reply in self._sender.in_flight
            if reply.last_received < recent
            and watch.watchdog.stuck(now, reply.last_received, bool(reply.times), overtaken)
            and reply.request.body.get("stream", True)
        ]
        if not self._stuck:
            return None
        since = min(reply.last_received for reply in self._stuck)
        count = "One stream has" if len(self._stuck) == 1 else f"{len(self._stuck)} streams have"
        summary = f"{count} been silent for {format_duration(now - since)}, while the server answers others."
        return Failure(Verdict.HANG, "stuck_stream", summary, after=since - watch.start)

    def _notes(self, watch: Watch, failure: Failure | None, interrupted: bool) -> list[str]:
        notes, silent = [], watch.watchdog.state.silent
        if self._polls >= 5 and self._strained_polls > _STRAINED_SHARE * self._polls:
            notes.append(
                f"This client was short of CPU for {self._strained_polls / self._polls:.0%} of the run,"
                " so the figures understate the server. Lower the load, or run it on an idle machine."
            )
        if self._sender.dropped_extensions:
            notes.append("The server refuses vLLM's extra fields, so top_k and ignore_eos were left out.")
        if interrupted and silent > 2:
            notes.append(f"At the interrupt, the server had been silent for {format_duration(silent)}.")
        unstarted = not any(reply.times for reply in self._sender.in_flight)
        if failure and failure.cause == "no_progress" and unstarted and not watch.handle.sees_processes:
            notes.append(
                "From outside, a long compilation looks like a hang. If this server compiles on first use,"
                " run again with a longer --stall-timeout."
            )
        return notes


class Sender:
    """Sends the waves at their pace. Only the monitor gives up on a request, and the sender never does."""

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

    async def run(self, limits: ServerLimits) -> None:
        workload, start = self._workload, time.monotonic()
        left = workload.total or float("inf")
        end = start + (workload.duration or float("inf"))
        arrivals, due = random.Random(f"{workload.seed}/arrivals"), start
        try:
            for wave in workload.plan(limits, self._results.refused_kinds):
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
        """Hangs up on each stream at its next chunk. A hung stream gets no chunk, and so is still judged."""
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
        if not reply.error and self._takes_extensions is None:
            self._takes_extensions = not plain
        if reply.status in (401, 403) and not self._results.stats.completed:
            raise key_refused(self._client.server, reply.status)
        self._results.enter(reply)
        self._done(reply)
        if reply.error:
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


def prepare_process() -> None:
    """Readies this process for sending load. It changes the whole process, so only a command calls it."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < (wanted := 2 * MOST_IN_FLIGHT):
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted if hard < 0 else min(wanted, hard), hard))
    # A full garbage collection walks all that was imported, and that pause would show in the latencies.
    gc.freeze()
