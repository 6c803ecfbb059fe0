"""Telling a hang from slow, queued, prefilling and compiling. The caller passes the time in."""

from collections import deque
from collections.abc import Hashable
from dataclasses import dataclass
from enum import Enum

# These times are in seconds, before `Timeouts.scale` is applied.
FLOOR = 10.0
FIRST_USE = 30.0
COLD = 60.0
CEILING = 300.0
MEMORY = 600.0

_PACE_MARGIN = 5
_PREFILL_MARGIN = 4
_SHORT_PROMPT = 256
# A pause with a known reason sets the pace only until this many advances have followed it.
_EXCUSED_ADVANCES = 4
# An engine can be busy for ever and serve nobody, so work without a token counts for this many limits only.
_BUSY_LIMITS = 60
# A longer gap between two polls means that we were suspended or starved, and is not held against the server.
_LONGEST_POLL = 1.0
_STUCK_STARTED, _STUCK_UNSTARTED = 2, 6
# At the floor of the limit, this is one token a second.
_BUFFERED_TOKENS_A_LIMIT = 10


class ServerState(str, Enum):
    IDLE = "idle"
    GENERATING = "generating"
    QUEUED = "queued"
    WORKING = "working"
    COMPILING = "compiling"
    SILENT = "silent"
    HUNG = "hung"


@dataclass(frozen=True)
class Timeouts:
    stall_timeout: float | None = None
    """A fixed limit, in place of the one that follows the pace."""
    scale: float = 1
    """A factor for either limit, for a launch that is known to be slower."""


@dataclass(frozen=True)
class ProgressSample:
    since: float | None
    """When the oldest work in flight was sent, or None if nothing is in flight."""
    tokens: Hashable
    """A value that changes when output arrives."""
    work: Hashable = None
    """A value that changes when the engine does anything else that we can see."""
    queued: bool = False
    untried: bool = False
    """A request of a new kind waits for its first token, perhaps behind a compiler that we cannot see."""
    prefill: int = 0
    """The tokens in the largest prompt in flight. Even a running request may be prefilled again."""


@dataclass(frozen=True)
class WatchdogState:
    activity: ServerState = ServerState.IDLE
    silent: float = 0
    limit: float = FLOOR
    without_token: float = 0

    @property
    def hung(self) -> bool:
        return self.activity is ServerState.HUNG


class Watchdog:
    def __init__(self, timeouts: Timeouts, now: float, sees_compiler: bool = False) -> None:
        self._timeouts, self._sees_compiler = timeouts, sees_compiler
        self._polled = self._progressed = self._token_at = self._queued_at = now
        self._sample: ProgressSample | None = None
        self._advances = 0
        self._warm = False
        self._pauses: deque[tuple[float, float]] = deque()
        self._excused = (0, 0.0)
        self._activity = ServerState.SILENT
        self._prompt, self._seconds_a_token = 0, 0.0
        self.state = WatchdogState()

    def poll(self, now: float, sample: ProgressSample) -> WatchdogState:
        """Takes a sample and returns the new state. Call it several times a second."""
        if (blind := now - self._polled - _LONGEST_POLL) > 0:
            self._progressed, self._token_at = self._progressed + blind, self._token_at + blind
            self._queued_at = now
        before, self._sample = self._sample or sample, sample
        # What has ended since the last poll was in flight until now, and its wait tells the pace.
        began = now if (since := before.since or sample.since) is None else since
        self._progressed, self._token_at = max(self._progressed, began), max(self._token_at, began)
        self._polled = now
        if sample.queued:
            self._queued_at = now
        if sample.tokens != before.tokens:
            self._advance(now, before, ServerState.GENERATING)
            self._token_at, self._warm = now, True
        elif sample.work != before.work:
            self._advance(now, before, ServerState.QUEUED if sample.queued else ServerState.WORKING)
            if sample.queued:
                self._token_at = now
        limit, silent, without_token = self._limit(now, sample), now - self._progressed, now - self._token_at
        if sample.since is None:
            self.state = WatchdogState(ServerState.IDLE, 0, limit)
        elif silent > limit or without_token > limit * _BUSY_LIMITS:
            self.state = WatchdogState(ServerState.HUNG, silent, limit, without_token)
        else:
            fresh = silent < min(2, limit / 2) or self._activity is ServerState.COMPILING
            self.state = WatchdogState(
                self._activity if fresh else ServerState.SILENT, silent, limit, without_token
            )
        return self.state

    def excuse_compiling(self, now: float) -> bool:
        """Allows a compiling engine one more stall limit. Returns False once it has compiled for too long."""
        self._progressed, self._queued_at, self._activity = now, now, ServerState.COMPILING
        return now - self._token_at <= self.state.limit * _BUSY_LIMITS

    def excuse_working(self, now: float) -> None:
        """Allows one more stall limit to a server that gave another sign of life. The pace is unchanged."""
        self._progressed, self._activity = now, ServerState.WORKING

    def learn_prefill(self, tokens: int, seconds: float) -> None:
        """Learns the rate of prefill.

        Large prompts tell it best, and the quickest waited least in a queue.
        """
        rate = seconds / max(tokens, 1)
        if tokens >= 2 * self._prompt:
            self._prompt, self._seconds_a_token = max(tokens, 1), rate
        elif tokens >= self._prompt / 2:
            self._seconds_a_token = min(self._seconds_a_token, rate)

    def stuck(
        self, now: float, last_received: float, started: bool, overtaken: float, buffered: int = 0
    ) -> bool:
        """Whether one stream has been left behind. `overtaken` is when the newest served work was sent.

        A queue excuses the stream, because vLLM puts a running request back in the queue when the cache is
        full. `buffered` tokens may be held back until the answer is whole, and each is given time.
        """
        limits = _STUCK_STARTED if started else _STUCK_UNSTARTED + buffered / _BUFFERED_TOKENS_A_LIMIT
        allowed = self.state.limit * limits
        return overtaken > last_received and now - max(last_received, self._queued_at) > allowed

    def _advance(self, now: float, before: ProgressSample, activity: ServerState) -> None:
        pause = now - self._progressed
        self._progressed, self._activity = now, activity
        self._advances += 1
        if not self._warm or before.untried or before.prefill > _SHORT_PROMPT:
            if pause > self._excused_pause():
                self._excused = (self._advances, pause)
            return
        # The pauses are kept in falling order, so the first is the longest that is remembered.
        while self._pauses and self._pauses[-1][1] <= pause:
            self._pauses.pop()
        self._pauses.append((now, pause))

    def _excused_pause(self) -> float:
        advances, pause = self._excused
        return pause if self._advances - advances < _EXCUSED_ADVANCES else 0

    def _limit(self, now: float, sample: ProgressSample) -> float:
        scale = self._timeouts.scale
        if self._timeouts.stall_timeout:
            return self._timeouts.stall_timeout * scale
        while len(self._pauses) > 1 and self._pauses[0][0] < now - MEMORY:
            self._pauses.popleft()
        least = FLOOR
        if not self._sees_compiler:
            least = COLD if not self._warm else FIRST_USE if sample.untried else FLOOR
        pace = _PACE_MARGIN * max(self._pauses[0][1] if self._pauses else 0, self._excused_pause())
        prefill = 0.0
        if sample.prefill > _SHORT_PROMPT:
            known = self._seconds_a_token > 0
            prefill = _PREFILL_MARGIN * sample.prefill * self._seconds_a_token if known else COLD * scale
        return max(least * scale, pace, min(prefill, CEILING * scale))
