"""Following a server's `/health` and `/metrics`, and what can be seen from inside a launch of ours."""

import asyncio
import time
from collections.abc import Hashable
from typing import Protocol

from ascend_cli.base.durations import format_duration
from ascend_cli.client.http import Client, Health
from ascend_cli.client.metrics import Metrics
from ascend_cli.monitor.outcome import Failure, Verdict
from ascend_cli.monitor.watchdog import Watchdog

_BAD_READINGS = 2
_RECHECK = 0.25


class Inside(Protocol):
    def progress(self) -> Hashable: ...

    def ended(self) -> str | None:
        """How it ended, as words that follow "The engine". None while it runs."""

    def compiling(self) -> bool:
        """Takes about a second: for when a hang is about to be called."""


class Vitals:
    def __init__(self, client: Client, inside: Inside | None) -> None:
        self._client, self._inside = client, inside
        self._bad = 0
        self._was_up = False
        self._progress: Hashable = None
        self._unheard_steps = 0
        self.health = Health.UP
        self.metrics: Metrics | None = None
        self.generated_at = 0.0
        """No earlier than this, the server last counted a token, whoever it was for."""
        self._read_at = 0.0

    @property
    def queued(self) -> bool:
        return bool(self.metrics and self.metrics.waiting)

    async def follow(self, interval: float) -> None:
        while True:
            await asyncio.sleep(_RECHECK if self._bad else interval)
            await self.read()

    async def read(self) -> None:
        asked = time.monotonic()
        self.health, metrics = await asyncio.gather(self._client.health(), self._client.metrics())
        self._bad = self._bad + 1 if self.health in (Health.UNHEALTHY, Health.UNREACHABLE) else 0
        self._was_up |= self.health is Health.UP
        if metrics:
            if self.metrics and metrics.generated > self.metrics.generated:
                self.generated_at = self._read_at
            # A change that our own last tokens may explain is old news, and would delay the verdict.
            if self.metrics and metrics.work != self.metrics.work and self._read_at > self._client.last_chunk:
                self._unheard_steps += 1
            self.metrics, self._read_at = metrics, asked

    async def settle(self, seconds: float) -> None:
        """Read until the server is dead, or for `seconds`: a dying one answers for a moment more."""
        end = time.monotonic() + seconds
        await self.read()
        while not self.crash(failures=True) and (self._bad or time.monotonic() < end):
            await asyncio.sleep(_RECHECK)
            await self.read()

    def work(self, look_inside: bool) -> Hashable:
        """The ranks' reports are large, so look inside only while no token flows."""
        if self._inside and look_inside:
            self._progress = self._inside.progress()
        return self._unheard_steps, self._progress

    def crash(self, failures: bool) -> Failure | None:
        """A gateway's `/health` may always fail, so that alone counts only if it was once well."""
        if self._inside and (ended := self._inside.ended()):
            return Failure(Verdict.CRASH, "exited", f"The engine {ended}.")
        if self._bad < _BAD_READINGS or not (self._was_up or failures):
            return None
        if self.health is Health.UNREACHABLE:
            return Failure(Verdict.CRASH, "exited", "The server no longer takes connections.")
        return Failure(Verdict.CRASH, "exited", "The server's /health says that its engine is dead.")

    async def hang(self, watchdog: Watchdog) -> Failure | None:
        """The hang that the watchdog's last look found, unless the engine turns out to be compiling."""
        state = watchdog.state
        if not state.hung:
            return None
        compiling = self._inside is not None and await asyncio.to_thread(self._inside.compiling)
        if compiling and watchdog.excuse_compiling(time.monotonic()):
            return None
        if state.silent <= state.limit or compiling:
            doing = "compiling" if compiling else "busy"
            summary = (
                f"The engine is {doing}, but has given no token for {format_duration(state.without_token)}."
            )
            return Failure(Verdict.HANG, "no_tokens", summary)
        seen = "token or other progress" if self._inside or self.metrics else "token"
        summary = f"No {seen} for {format_duration(state.silent)} (limit {format_duration(state.limit)})"
        summary += (
            ", while /health still answers." if self.health is Health.UP else ", and /health is silent."
        )
        return Failure(Verdict.HANG, "no_progress", summary)
