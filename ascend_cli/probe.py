"""A liveness check that fails a hung or dead server, and spares a busy or starting one."""

import asyncio
import contextlib
import re
import socket
import time
from dataclasses import dataclass
from enum import Enum
from urllib.parse import urlsplit

import psutil

from ascend_cli.base.durations import format_duration
from ascend_cli.base.errors import CannotTell, UsageError
from ascend_cli.client.http import (
    Client,
    NoModel,
    Server,
    Silent,
    Unreachable,
    cancel,
    key_refused,
    send_canary,
)
from ascend_cli.client.metrics import Metrics
from ascend_cli.client.request import Reply

_LOOK = 0.5
_LOADING = re.compile(r"loading|starting|initiali[sz]ing|warming|not ready", re.IGNORECASE)
_SERVER = re.compile(
    r"(?:^|[/ ])(?:(?:vllm|ascend|ascend_cli|vllm\.entrypoints\.cli\.main) serve|vllm\.\S*api_server)\b"
)
_PORT = re.compile(r" --port[ =](\d+)")


class ProbeState(str, Enum):
    ANSWERING = "answering"
    BUSY = "busy"
    IDLE = "idle"
    ASLEEP = "asleep"
    STARTING = "starting"
    HUNG = "hung"
    DEAD = "dead"


@dataclass(frozen=True)
class Liveness:
    state: ProbeState
    reason: str

    @property
    def alive(self) -> bool:
        return self.state not in (ProbeState.HUNG, ProbeState.DEAD)


def probe(server: Server, timeout: float, startup_grace: float) -> Liveness:
    """Answers within `timeout`, and as soon as there is a sign of life."""
    return asyncio.run(_probe(server, timeout, startup_grace))


async def _probe(server: Server, timeout: float, startup_grace: float) -> Liveness:
    async with Client(server) as client:
        look = _Look(client, timeout)
        try:
            return await asyncio.wait_for(look.run(), timeout)
        except Unreachable as error:
            if (age := _starting_for(server)) is not None and age < startup_grace:
                return Liveness(
                    ProbeState.STARTING,
                    f"Its process began {format_duration(age)} ago and does not listen yet.",
                )
            return Liveness(ProbeState.DEAD, error.message)
        except (asyncio.TimeoutError, Silent):
            return Liveness(ProbeState.HUNG, f"{look.waiting_for} in {format_duration(timeout)}.")


class _Look:
    def __init__(self, client: Client, timeout: float) -> None:
        self._client, self._timeout = client, timeout
        self.waiting_for = "No answer from /health"

    async def run(self) -> Liveness:
        status, text = await self._client.ask("/health", self._timeout)
        if status == 503 and _LOADING.search(text):
            return Liveness(ProbeState.STARTING, "/health says that it is loading.")
        if status >= 500 and status != 501:
            return Liveness(ProbeState.DEAD, f"/health gives HTTP {status}.")
        before = await self._client.metrics(self._timeout / 3)
        if before and before.asleep:
            return Liveness(ProbeState.ASLEEP, "The engine has been put to sleep.")
        self.waiting_for = (
            "/health answers, but no token came and /metrics stood still"
            if before
            else "/health answers, but there is no /metrics to show a queue, and no token came"
        )
        moving = asyncio.create_task(self._movement(before))
        # A server with work is first given a moment to show progress, so that it is sent no more.
        asking = asyncio.create_task(self._canary(2 * _LOOK if before and before.running else 0))
        try:
            await asyncio.wait([moving, asking], return_when=asyncio.FIRST_COMPLETED)
            if not moving.done() and (found := self._judge(asking, before)):
                return found
            await moving
            return Liveness(ProbeState.BUSY, "/metrics shows progress.")
        finally:
            await cancel(moving, asking)

    def _judge(self, asking: asyncio.Task[Reply], metrics: Metrics | None) -> Liveness | None:
        """None leaves it to /metrics: the server has work, and our request said nothing about it."""
        has_work = bool(metrics and metrics.running + metrics.waiting)
        if has_work and isinstance(asking.exception(), UsageError):
            return None
        reply = asking.result()
        if not reply.fault:
            return Liveness(
                ProbeState.ANSWERING, f"A token came in {(reply.last_heard - reply.sent) * 1000:.0f} ms."
            )
        if reply.status in (429, 503):
            return None if has_work else Liveness(ProbeState.BUSY, f"It sheds load with HTTP {reply.status}.")
        if reply.refused:
            return (
                None
                if has_work
                else Liveness(ProbeState.IDLE, f"It has no work, and serves no completions: {reply.message}")
            )
        return Liveness(ProbeState.DEAD, f"/health answers, but a request fails. {reply.message}")

    async def _canary(self, delay: float) -> Reply:
        await asyncio.sleep(delay)
        # Where no model is listed, the answer to the request itself will tell more.
        with contextlib.suppress(CannotTell, NoModel):
            await self._client.find_model(self._timeout)
        reply = await send_canary(self._client)
        if reply.status in (401, 403):
            raise key_refused(self._client.server, reply.status)
        return reply

    async def _movement(self, before: Metrics | None) -> None:
        while True:
            await asyncio.sleep(_LOOK)
            now = await self._client.metrics(self._timeout)
            if now and before and now.work != before.work:
                return
            before = before or now


def _starting_for(server: Server) -> float | None:
    """The age of the newest local process that is to serve the port. vLLM listens only once ready."""
    address = urlsplit(server.root)
    ours = {entry.address for entries in psutil.net_if_addrs().values() for entry in entries}
    if address.hostname not in {"localhost", "0.0.0.0", socket.gethostname(), *ours}:
        return None
    ages = []
    for process in psutil.process_iter(["cmdline", "create_time"]):
        line = " ".join(process.info["cmdline"] or ())
        if _SERVER.search(line) and int((_PORT.findall(line) or [8000])[-1]) == address.port:
            ages.append(time.time() - (process.info["create_time"] or 0))
    return min(ages, default=None)
