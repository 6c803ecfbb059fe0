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
    Unreachable,
    key_refused,
    send_canary,
)
from ascend_cli.client.metrics import Metrics
from ascend_cli.client.request import Reply
from ascend_cli.monitor.activity import Activity, Watch
from ascend_cli.monitor.handle import Attached
from ascend_cli.monitor.monitor import run_once
from ascend_cli.monitor.outcome import Failure, Verdict
from ascend_cli.monitor.watchdog import ProgressSample, Timeouts, Watchdog

_SCRAPE = 0.5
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


def check_liveness(server: Server, timeout: float, startup_grace: float) -> Liveness:
    """Returns the server's state as soon as there is a sign of life, and at the latest after `timeout`."""
    activity = _Probe(startup_grace)
    failure = run_once(Attached(server), activity, Timeouts(timeout)).failure
    if failure:
        return Liveness(
            ProbeState.HUNG if failure.verdict is Verdict.HANG else ProbeState.DEAD, failure.summary
        )
    assert activity.found is not None
    return activity.found


class _Probe(Activity):
    """Looks for one sign of life: an answer to a canary request, or progress in `/metrics`."""

    tick = 0.1

    def __init__(self, startup_grace: float) -> None:
        self._startup_grace = startup_grace
        self._waiting_for = "No answer from /health"
        self._first: Metrics | None = None
        self.found: Liveness | None = None

    async def run(self, watch: Watch) -> None:
        try:
            found = await self._ask(watch, watch.watchdog.state.limit)
        except Unreachable:
            age = _starting_for(watch.client.server)
            if age is None or age >= self._startup_grace:
                raise
            reason = f"Its process began {format_duration(age)} ago and does not listen yet."
            found = Liveness(ProbeState.STARTING, reason)
        if found is None:
            # The server has work, and our request said nothing about it, so /metrics must decide.
            await asyncio.Event().wait()
        self.found = found

    async def _ask(self, watch: Watch, timeout: float) -> Liveness | None:
        client = watch.client
        status, text = await client.ask("/health", None)
        if status == 503 and _LOADING.search(text):
            return Liveness(ProbeState.STARTING, "/health says that it is loading.")
        if status >= 500 and status != 501:
            return Liveness(ProbeState.DEAD, f"/health gives HTTP {status}.")
        self._first = metrics = await client.metrics(timeout / 3)
        if metrics and metrics.asleep:
            return Liveness(ProbeState.ASLEEP, "The engine has been put to sleep.")
        self._waiting_for = (
            "/health answers, but no token came and /metrics stood still"
            if metrics
            else "/health answers, but there is no /metrics to show a queue, and no token came"
        )
        watch.follow(_SCRAPE, timeout)
        # A busy server first gets a second to show progress, so that it need not be sent more work.
        await asyncio.sleep(2 * _SCRAPE if metrics and metrics.running else 0)
        has_work = bool(metrics and metrics.running + metrics.waiting)
        try:
            return _judge(await _canary(client), has_work)
        except UsageError:
            if has_work:
                return None
            raise

    def sample(self, watch: Watch, now: float) -> ProgressSample:
        return ProgressSample(watch.start, None)

    async def check(self, watch: Watch, now: float) -> None:
        self._first = self._first or watch.metrics
        if self._first and watch.metrics and watch.metrics.work != self._first.work:
            self.found, self.finished = Liveness(ProbeState.BUSY, "/metrics shows progress."), True

    async def confirm_hang(self, watch: Watch, watchdog: Watchdog) -> Failure | None:
        summary = f"{self._waiting_for} in {format_duration(watchdog.state.limit)}."
        return None if self.found else Failure(Verdict.HANG, "no_progress", summary)


async def _canary(client: Client) -> Reply:
    # Where no model is listed, the answer to the request itself will tell more.
    with contextlib.suppress(CannotTell, NoModel):
        await client.find_model(None)
    reply = await send_canary(client)
    if reply.status in (401, 403):
        raise key_refused(client.server, reply.status)
    return reply


def _judge(reply: Reply, has_work: bool) -> Liveness | None:
    if not reply.error:
        milliseconds = (reply.last_received - reply.sent) * 1000
        return Liveness(ProbeState.ANSWERING, f"A token came in {milliseconds:.0f} ms.")
    if has_work and (reply.refused or reply.status in (429, 503)):
        return None
    if reply.status in (429, 503):
        return Liveness(ProbeState.BUSY, f"It sheds load with HTTP {reply.status}.")
    if reply.refused:
        return Liveness(ProbeState.IDLE, f"It has no work, and serves no completions: {reply.message}")
    return Liveness(ProbeState.DEAD, f"/health answers, but a request fails. {reply.message}")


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
