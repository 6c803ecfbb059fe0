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
from ascend_cli.base.output import counted
from ascend_cli.client.canary import Canary
from ascend_cli.client.http import EXTENSIONS, Client, Unreachable, cancel, key_refused
from ascend_cli.client.mix import ServerLimits
from ascend_cli.client.request import Reply, Request
from ascend_cli.client.shapes import CACHED_SHAPES
from ascend_cli.client.stats import TimelinePoint
from ascend_cli.client.workload import MOST_IN_FLIGHT, Workload
from ascend_cli.monitor.activity import Activity, LoadStatus, Watch
from ascend_cli.monitor.outcome import ALREADY_HUNG, Failure, Outcome, Verdict, in_order
from ascend_cli.monitor.results import RequestResults, most_chunks
from ascend_cli.monitor.watchdog import FIRST_USE, ProgressSample, Watchdog

_PLAIN = (*EXTENSIONS, "stream_options")
# Without this pause, a server that fails at once would be sent thousands of requests a second.
_PAUSE_AFTER_FAILURE = 0.1
_DYING, _WELL_FOR = 1.5, 1.0
_LEAST_WIND_UP = 5.0
_JOIN_POLL = 0.002
_OVERTIME_LIMITS, _MOST_OVERTIME = 3, 90.0
_NOTICEABLE = 2.0
_USUAL_CONTEXT = 4096
# An answer was streamed if its chunks were spread over more than this share of its time.
_STREAMED_SHARE = 0.1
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
        self._first_canary_pending = False
        self._canary_chunks, self._canary_answered = 0, 0.0
        self._streams = False
        """Whether an answer has been seen to arrive piece by piece, which no buffering gateway allows."""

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
        self._canary = Canary(watch.client)
        # Our own engine has just started, and has shown its routes. Another server may be in any state.
        self._first_canary_pending = not handle.sees_processes
        await watch.read()
        watch.follow(min((timeouts.stall_timeout or 4) * timeouts.scale / 4, 1))
        self._metrics_before = watch.metrics
        self._limits = _limits(watch)
        generated = not (workload.prompts or workload.waves)
        self._results = RequestResults(time.monotonic(), generated, model.vllm)
        self._sender = Sender(
            watch.client, self._results, lambda reply: self._ended(watch, reply), self._limits.engines
        )
        self._polled, self._begun = (time.monotonic(), time.thread_time()), True

    async def run(self, watch: Watch) -> Failure | None:
        limits = self._limits
        try:
            if self._first_canary_pending:
                first = await self._canary.send()
                limits = replace(limits, routes=await self._canary.served_routes(first))
                self._first_canary_pending = False
                watch.start = self._results.start = time.monotonic()
                self._canary_chunks = watch.client.chunks
            if not limits.routes:
                raise UsageError(
                    "The server has no route for completions, chat, embeddings, rerank or score.",
                    "There is no load for it yet. `ascend serve` and `ascend probe` can still watch it.",
                )
            limits = self._workload.shape or limits
            self._workload = replace(self._workload, shape=limits)
            await self._sender.run(self._workload, limits)
        finally:
            await cancel(*filter(None, [self._canary.task]))
        return self._results.garbled

    def _ended(self, watch: Watch, reply: Reply) -> None:
        if reply.times and not reply.error:
            first, last = reply.times[0], reply.times[-1]
            if CACHED_SHAPES.isdisjoint(reply.request.kinds):
                watch.watchdog.learn_prefill(reply.request.size, first - reply.sent)
            self._streams |= last - first > _STREAMED_SHARE * (last - reply.sent)
        # Pause the sending. More load would be spent on a dead server, and would hide what was in flight.
        if reply.alarming and time.monotonic() - self._found_well > _WELL_FOR:
            self._sender.may_send.clear()
        watch.observer.reply(reply)

    def sample(self, watch: Watch, now: float) -> ProgressSample:
        in_flight, passed = self._sender.in_flight, self._results.passed_kinds
        if self._first_canary_pending:
            return ProgressSample(watch.start, 0, watch.work(read_ranks=False), watch.queued)
        self._ask_for_a_sign_of_life(watch, now)
        # Prompt sizes take time to work out, and matter only while no token flows.
        paused = now - watch.client.last_chunk > self.tick
        return ProgressSample(
            since=min((reply.sent for reply in in_flight), default=None),
            tokens=watch.client.chunks - self._canary_chunks,
            work=watch.work(read_ranks=paused and bool(in_flight)),
            queued=watch.queued,
            untried=any(
                k not in passed for reply in in_flight if not reply.times for k in reply.request.kinds
            ),
            prefill=max((reply.request.size for reply in in_flight), default=0) if paused else 0,
        )

    def _ask_for_a_sign_of_life(self, watch: Watch, now: float) -> None:
        """Behind a gateway that buffers, a long answer looks like a hang. A canary tells them apart."""
        state = watch.watchdog.state
        waiting = self._canary.waiting_since is not None
        if (
            watch.handle.sees_processes
            or waiting
            or min(state.silent, now - self._canary.sent) < state.limit / 2
        ):
            return

        def answered(task: asyncio.Task[Reply]) -> None:
            if not task.cancelled() and not task.exception() and not task.result().error:
                self._canary_chunks += len(task.result().times)
                self._canary_answered = task.result().sent
                watch.watchdog.excuse_working(time.monotonic())

        self._canary.start(now).add_done_callback(answered)

    async def confirm_hang(self, watch: Watch, watchdog: Watchdog) -> Failure | None:
        failure = await super().confirm_hang(watch, watchdog)
        return failure and (_already_hung(failure) if self._first_canary_pending else failure)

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
        if duration and not self._first_canary_pending:
            overtime = now - watch.start - duration - max(_LEAST_WIND_UP, duration / 10)
            if overtime > 0:
                sender.wind_up()
            # This leaves the watchdog time to judge a stream that fell silent at the very end.
            self.finished |= overtime > min(_OVERTIME_LIMITS * state.limit, _MOST_OVERTIME)
        return None

    def crash(self, watch: Watch) -> Failure | None:
        failed = self._alarming()
        if not (crash := watch.crash(trust_health=bool(failed))):
            return None
        self._results.fail_doubtful()
        told = f" Requests got: {failed[0].message}" if failed else ""
        after = max(watch.client.last_chunk - watch.start, 0)
        return replace(crash, summary=crash.summary + told, after=after)

    async def outcome(self, watch: Watch, failure: Failure | None, interrupted: bool) -> Outcome:
        if not self._begun:
            hung = failure and failure.verdict is Verdict.HANG and not watch.handle.sees_processes
            return Outcome(_already_hung(failure) if failure and hung else failure, workload=self._workload)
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
            notes=tuple(self._notes(watch, failure, interrupted and not failure)),
            ended_at=now,
            stalled=0 if failure else self._count_stalled(watch, now),
        )
        await watch.stop_following()
        if not failure:
            # Failed requests may be the first sign of a crash.
            if not interrupted:
                await watch.settle(_DYING if self._alarming() else 0)
            errors = results.errors()
            outcome = replace(
                outcome,
                failure=self.crash(watch) or errors,
                failed=tuple(results.failed),
                refused_kinds=dict(results.refused_kinds),
            )
        outcome = replace(outcome, notes=(*results.notes(), *outcome.notes))
        if (after := watch.metrics) and after.speculation:
            before = self._metrics_before
            outcome.stats.speculation = after.speculation.since(before.speculation if before else None)
        return outcome

    def _alarming(self) -> list[Reply]:
        return [reply for reply in (*self._results.failed, *self._results.doubtful) if reply.alarming]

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
            now - watch.start,
            watch.client.chunks - self._canary_chunks,
            count,
            waiting,
            state.silent,
            state.limit,
        )

    def _buffered_tokens(self, reply: Reply) -> int:
        """How many of the reply's tokens may be held back until the last."""
        body = reply.request.body
        if not reply.request.route.generates or (self._streams and body.get("stream", True)):
            return 0
        most = body.get("max_tokens")
        return most if isinstance(most, int) else self._limits.context or _USUAL_CONTEXT

    def _count_stalled(self, watch: Watch, now: float) -> int:
        """The streams that were silent when the run was cut off, with no queue or buffer to explain it."""
        state = watch.watchdog.state
        if state.silent > _NOTICEABLE:
            return len(self._sender.in_flight)
        silent = (reply for reply in self._sender.in_flight if now - reply.last_received > state.limit / 2)
        return (
            0
            if watch.queued
            else sum(bool(reply.times) or not self._buffered_tokens(reply) for reply in silent)
        )

    def _stuck_streams(self, watch: Watch, now: float) -> Failure | None:
        overtaken = max(self._results.newest_answered, watch.generated_at, self._canary_answered)
        recent = now - watch.watchdog.state.limit
        self._stuck = [
            reply
            for reply in self._sender.in_flight
            if reply.last_received < recent
            and watch.watchdog.stuck(
                now, reply.last_received, bool(reply.times), overtaken, self._buffered_tokens(reply)
            )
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
        if interrupted and silent > _NOTICEABLE:
            notes.append(f"At the interrupt, the server had been silent for {format_duration(silent)}.")
        if self._sender.in_flight and not (failure or interrupted or self._stop_on_error):
            waiting = counted(len(self._sender.in_flight), "request")
            notes.append(f"--duration ran out with {waiting} unanswered, which the figures leave out.")
        unstarted = not any(reply.times for reply in self._sender.in_flight)
        if failure and failure.cause == "no_progress" and unstarted and not watch.handle.sees_processes:
            notes.append(
                "From outside, a long compilation looks like a hang. If this server compiles on first use,"
                " run again with a longer --stall-timeout."
            )
        return notes


def _limits(watch: Watch) -> ServerLimits:
    """The limits that the launch gives, completed by the server's model card and metrics."""
    limits, model, metrics = watch.handle.limits or ServerLimits(), watch.client.model, watch.metrics
    drafted = len(metrics.speculation.accepted_by_position) if metrics and metrics.speculation else 0
    return replace(
        limits,
        context=model.context or limits.context,
        truncates=model.vllm,
        step_tokens=watch.handle.step_tokens,
        draft_tokens=limits.draft_tokens or drafted,
        engines=max(len(metrics.work_by_engine) if metrics else 0, limits.engines),
        adapters=model.adapters,
    )


def _already_hung(failure: Failure) -> Failure:
    summary = f"The server was hung before the load began. {failure.summary}"
    return replace(failure, cause=ALREADY_HUNG, summary=summary)


class Sender:
    """Sends the waves at their pace. Only the monitor gives up on a request, and the sender never does."""

    def __init__(
        self, client: Client, results: RequestResults, done: Callable[[Reply], None], engines: int
    ) -> None:
        self._client, self._results, self._done, self._engines = client, results, done, engines
        self._slots = asyncio.Semaphore()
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

    async def run(self, workload: Workload, limits: ServerLimits) -> None:
        start, self._slots = time.monotonic(), asyncio.Semaphore(workload.most_in_flight)
        stats = self._results.stats
        left = workload.total or float("inf")
        end = start + (workload.duration or float("inf"))
        arrivals, due = random.Random(f"{workload.seed}/arrivals"), start
        try:
            for wave in workload.plan(limits, self._results.refused_kinds):
                await self.may_send.wait()
                self.wave, failed, completed = wave.name, stats.failed, stats.completed
                if wave.idle:
                    await asyncio.sleep(min(wave.idle, end - time.monotonic()))
                whole, began = len(wave.requests) <= left, time.monotonic()
                for request in wave.requests if whole else itertools.islice(wave.requests, int(left)):
                    if workload.rate and workload.steady:
                        await asyncio.sleep(max(min(due, end) - time.monotonic(), 0))
                        due += arrivals.expovariate(workload.rate)
                    if (early := min(began + request.at, end) - time.monotonic()) > 0:
                        await asyncio.sleep(early)
                    if request.joins:
                        await self._until_answering()
                    await self._slots.acquire()
                    await self.may_send.wait()
                    if time.monotonic() >= end or self._results.closed:
                        whole = False
                        break
                    left -= 1
                    self._begin(request)
                if not workload.steady:
                    await self._drain()
                    if whole and stats.failed == failed and stats.completed > completed:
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

    async def _until_answering(self) -> None:
        """Waits for the first chunk of each request in flight, but for those that join the others."""
        # The requests that were just begun are not in flight until their tasks have run.
        await asyncio.sleep(0)
        while any(not (reply.times or reply.request.joins) for reply in self.in_flight):
            await asyncio.sleep(_JOIN_POLL)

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
        if request.engine is not None:
            # The load may be that of a launch with more engines, and vLLM refuses a rank that it lacks.
            request = replace(request, engine=request.engine % self._engines if self._engines > 1 else None)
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
