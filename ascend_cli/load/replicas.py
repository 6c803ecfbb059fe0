"""Watching each data-parallel engine apart. While one serves, the server as a whole shows progress."""

import asyncio
from dataclasses import replace

from ascend_cli.load.canary import send_canary
from ascend_cli.load.client import Client
from ascend_cli.load.outcome import Failure
from ascend_cli.load.reply import Reply
from ascend_cli.load.stall import Patience, Signs, Watchdog
from ascend_cli.load.vitals import Vitals


class Replica:
    """One whose metrics have stood still for a stall limit is sent a canary of its own."""

    def __init__(self, number: int, client: Client, patience: Patience, now: float) -> None:
        self._number, self._client = number, client
        self._watchdog = Watchdog(patience, now, sees_compiler=True)
        self._work: tuple[float, ...] = ()
        self._still_since = self._sent = now
        self.canary: asyncio.Task[Reply] | None = None

    async def hang(self, now: float, work: tuple[float, ...], vitals: Vitals) -> Failure | None:
        if work != self._work:
            self._work, self._still_since = work, now
        asking = self.canary is not None and not self.canary.done()
        if not asking and now - max(self._still_since, self._sent) > self._watchdog.pulse.limit:
            self.canary = asyncio.create_task(send_canary(self._client, self._number))
            self._sent, asking = now, True
        self._watchdog.look(now, Signs(self._sent if asking else None, work))
        failure = await vitals.hang(self._watchdog)
        return failure and replace(failure, summary=f"Data-parallel engine {self._number}: {failure.summary}")
