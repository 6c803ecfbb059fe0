"""One workload against one running server, under the watchdog."""

import asyncio
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from ascend_cli.durations import format_duration
from ascend_cli.errors import CannotTell
from ascend_cli.load.client import Client, Silent, Unreachable
from ascend_cli.load.figures import Moment
from ascend_cli.load.ledger import Ledger
from ascend_cli.load.mix import Shape
from ascend_cli.load.observer import Observer, Status
from ascend_cli.load.outcome import Failure, Outcome, Verdict, in_order
from ascend_cli.load.reply import Reply
from ascend_cli.load.sender import Sender
from ascend_cli.load.server import Server
from ascend_cli.load.stall import FIRST_USE, Patience, Pulse, Signs, Watchdog
from ascend_cli.load.tasks import cancel
from ascend_cli.load.vitals import Inside, Vitals
from ascend_cli.load.workload import Workload

TICK = 0.2

_DYING, _WELL_FOR = 1.5, 1.0
_LEAST_WIND_UP = 5.0
_SATURATED_CPU, _LATE_LOOK, _STRAINED_SHARE = 0.9, 0.1, 0.2


@dataclass(frozen=True)
class Target:
    server: Server
    shape: Shape | None = None
    inside: Inside | None = None


async def drive(
    target: Target,
    workload: Workload,
    patience: Patience,
    observer: Observer,
    stop: threading.Event,
    conclude: Callable[[Outcome], Outcome] = lambda outcome: outcome,
) -> Outcome:
    """`conclude` runs in a thread while the unanswered requests are still open, to collect evidence."""
    async with Client(target.server) as client:
        try:
            await client.find_model((patience.stall_timeout or FIRST_USE) * patience.scale + 1)
        except Silent as error:
            failure = Failure(Verdict.HANG, "no_answer", error.message)
        except Unreachable as error:
            if not target.inside:
                raise CannotTell(error.message, error.fix) from None
            failure = Failure(Verdict.CRASH, "exited", error.message)
        else:
            workload = replace(workload, shape=workload.shape or fit_shape(target.shape, client))
            return await _Run(client, target.inside, workload, patience, observer).run(stop, conclude)
    return await asyncio.to_thread(conclude, Outcome(failure, workload=workload))


def fit_shape(shape: Shape | None, client: Client) -> Shape:
    shape = shape or Shape()
    return replace(shape, context=client.model.context or shape.context, truncates=client.model.vllm)


class _Run:
    def __init__(
        self,
        client: Client,
        inside: Inside | None,
        workload: Workload,
        patience: Patience,
        observer: Observer,
    ) -> None:
        self._client, self._workload, self._patience, self._observer = client, workload, patience, observer
        self._start = time.monotonic()
        self._ledger = Ledger(self._start, generated=not (workload.prompts or workload.waves))
        self._sender = Sender(client, workload, self._ledger, self._finished)
        self._vitals = Vitals(client, inside)
        self._watchdog = Watchdog(patience, self._start, sees_compiler=inside is not None)
        self._blind = inside is None
        self._stuck: list[Reply] = []
        self._looks = self._strained_looks = 0
        self._found_well = 0.0

    async def run(self, stop: threading.Event, conclude: Callable[[Outcome], Outcome]) -> Outcome:
        await self._vitals.read()
        before = self._vitals.metrics
        self._start = time.monotonic()
        sending = asyncio.create_task(self._sender.run(self._workload.shape or Shape()))
        interval = min((self._patience.stall_timeout or 4) * self._patience.scale / 4, 1)
        following = asyncio.create_task(self._vitals.follow(interval))
        try:
            failure = await self._watch(sending, stop)
            outcome = self._snapshot(failure, interrupted=stop.is_set() and not failure)
            following.cancel()
            if not failure:
                outcome = await self._last_look(outcome)
            if (after := self._vitals.metrics) and after.speculation:
                outcome.figures.speculation = after.speculation.since(before.speculation if before else None)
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
                return self._ledger.garbled
            now = time.monotonic()
            saturated = time.thread_time() - cpu > _SATURATED_CPU * (now - began)
            self._looks += 1
            self._strained_looks += saturated or now - began > TICK + _LATE_LOOK
            pulse = self._look(now)
            if hang := await self._vitals.hang(self._watchdog):
                quiet = pulse.silent if hang.cause == "no_progress" else pulse.without_token
                return replace(hang, after=max(now - quiet - self._start, 0))
            if not self._sender.may_send.is_set():
                await self._vitals.settle(0)
                self._found_well = time.monotonic()
            if failure := self._ledger.garbled or self._crash() or self._stuck_streams(now):
                return failure
            if self._ledger.figures.failed and self._patience.stop_on_error:
                break
            self._sender.may_send.set()
            duration = self._workload.duration
            if duration and now - self._start > duration + max(_LEAST_WIND_UP, duration / 10):
                self._sender.wind_up()
        return None

    def _look(self, now: float) -> Pulse:
        in_flight, client, ledger = tuple(self._sender.in_flight), self._client, self._ledger
        unstarted = [reply.request for reply in in_flight if not reply.times]
        # Sizes take time to work out, and matter only in a pause.
        paused = now - client.last_chunk > TICK
        figures = ledger.figures
        signs = Signs(
            since=min((reply.sent for reply in in_flight), default=None),
            tokens=client.chunks,
            work=self._vitals.work(look_inside=paused and bool(in_flight)),
            queued=self._vitals.queued,
            untried=any(kind not in ledger.passed_kinds for request in unstarted for kind in request.kinds),
            prefill=max((reply.request.size for reply in in_flight), default=0) if paused else 0,
        )
        pulse = self._watchdog.look(now, signs)
        figures.mark(self._moment(now))
        self._observer.status(
            Status(self._workload, figures, pulse, self._sender.wave, in_flight, self._vitals.metrics)
        )
        return pulse

    def _moment(self, now: float) -> Moment:
        pulse, metrics = self._watchdog.pulse, self._vitals.metrics
        waiting = metrics.waiting if metrics else None
        count = len(self._sender.in_flight)
        return Moment(now - self._start, self._client.chunks, count, waiting, pulse.silent, pulse.limit)

    def _crash(self) -> Failure | None:
        failed = [reply for reply in self._ledger.failed if reply.alarming]
        crash = self._vitals.crash(failures=bool(failed))
        if not crash:
            return None
        told = f" Requests got: {failed[0].message}" if failed else ""
        return replace(
            crash, summary=crash.summary + told, after=max(self._client.last_chunk - self._start, 0)
        )

    def _stuck_streams(self, now: float) -> Failure | None:
        overtaken = max(self._ledger.newest_answered, self._vitals.generated_at)
        recent = now - self._watchdog.pulse.limit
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
        dying = any(reply.alarming for reply in self._ledger.failed)
        if not outcome.interrupted:
            await self._vitals.settle(_DYING if dying else 0)
        errors = self._ledger.errors()
        return replace(outcome, failure=self._crash() or errors, failed=tuple(self._ledger.failed))

    def _snapshot(self, failure: Failure | None, interrupted: bool) -> Outcome:
        ledger, sender, now = self._ledger, self._sender, time.monotonic()
        ledger.figures.mark(self._moment(now), last=True)
        ledger.closed = True
        return Outcome(
            failure=failure,
            interrupted=interrupted,
            workload=self._workload,
            model=self._client.model.name,
            figures=ledger.figures,
            in_flight=tuple(sorted(self._stuck or sender.in_flight, key=lambda reply: reply.sent)),
            failed=tuple(ledger.failed),
            passed=tuple(ledger.passed),
            passed_kinds=in_order(ledger.passed_kinds),
            refused_kinds=dict(ledger.refused_kinds),
            passed_waves=tuple(sender.passed_waves),
            wave=sender.wave,
            notes=(*ledger.notes(), *self._notes(failure, interrupted)),
            ended_at=now,
        )

    def _notes(self, failure: Failure | None, interrupted: bool) -> list[str]:
        notes, pulse = [], self._watchdog.pulse
        if self._looks >= 5 and self._strained_looks > _STRAINED_SHARE * self._looks:
            notes.append(
                f"This client was short of CPU for {self._strained_looks / self._looks:.0%} of the run,"
                " so the figures understate the server. Lower the load, or run it on an idle machine."
            )
        if self._sender.dropped_extensions:
            notes.append("The server refuses vLLM's extra fields, so top_k and ignore_eos were left out.")
        if interrupted and pulse.silent > 2:
            notes.append(f"At the interrupt, the server had been silent for {format_duration(pulse.silent)}.")
        unstarted = not any(reply.times for reply in self._sender.in_flight)
        if failure and failure.cause == "no_progress" and self._blind and unstarted:
            notes.append(
                "From outside, a long compilation looks like a hang. If this server compiles on first use,"
                " run again with a longer --stall-timeout."
            )
        return notes
