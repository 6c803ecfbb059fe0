"""Sending a workload's waves at their pace. It never gives up on a request: that is the watchdog's call."""

import asyncio
import itertools
import random
import time
from collections.abc import Callable
from dataclasses import replace

from ascend_cli.load.client import EXTENSIONS, Client, key_refused
from ascend_cli.load.garble import most_chunks
from ascend_cli.load.ledger import Ledger
from ascend_cli.load.mix import Shape
from ascend_cli.load.reply import Reply
from ascend_cli.load.request import Request
from ascend_cli.load.tasks import cancel
from ascend_cli.load.workload import Workload

_PLAIN = (*EXTENSIONS, "stream_options")
# Without it, a server that fails at once would be sent thousands of requests a second.
_PAUSE_AFTER_FAILURE = 0.1


class Sender:
    def __init__(
        self, client: Client, workload: Workload, ledger: Ledger, done: Callable[[Reply], None]
    ) -> None:
        self._client, self._workload, self._ledger, self._done = client, workload, ledger, done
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

    async def run(self, shape: Shape) -> None:
        workload, start = self._workload, time.monotonic()
        left = workload.total or float("inf")
        end = start + (workload.duration or float("inf"))
        arrivals, due = random.Random(f"{workload.seed}/arrivals"), start
        try:
            for wave in workload.plan(shape, self._ledger.refused_kinds):
                await self.may_send.wait()
                self.wave, failed = wave.name, self._ledger.figures.failed
                if wave.idle:
                    await asyncio.sleep(min(wave.idle, end - time.monotonic()))
                whole = len(wave.requests) <= left
                for request in wave.requests if whole else itertools.islice(wave.requests, int(left)):
                    if workload.rate and workload.steady:
                        await asyncio.sleep(max(min(due, end) - time.monotonic(), 0))
                        due += arrivals.expovariate(workload.rate)
                    await self._slots.acquire()
                    await self.may_send.wait()
                    if time.monotonic() >= end or self._ledger.closed:
                        whole = False
                        break
                    left -= 1
                    self._begin(request)
                if not workload.steady:
                    await self._drain()
                    if whole and failed == self._ledger.figures.failed:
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
        if reply.status in (401, 403) and not self._ledger.figures.completed:
            raise key_refused(self._client.server, reply.status)
        self._ledger.enter(reply)
        self._done(reply)
        if reply.fault:
            await asyncio.sleep(_PAUSE_AFTER_FAILURE)

    async def _attempt(self, request: Request, plain: bool) -> Reply:
        if plain and "top_k" in request.kinds:
            request = replace(request, kinds=tuple(kind for kind in request.kinds if kind != "top_k"))
        reply = Reply(request, time.monotonic(), cancel_after=request.cancel_after or most_chunks(request))
        self.in_flight.add(reply)
        figures = self._ledger.figures
        figures.most_in_flight = max(figures.most_in_flight, len(self.in_flight))
        try:
            return await self._client.send(reply, _PLAIN if plain else ())
        finally:
            self.in_flight.discard(reply)
