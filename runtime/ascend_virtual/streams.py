"""Streams, events and the launch queue.

A kernel's values are computed at once, but the host may look at them only through a wait. So a stall
needs no thread: it is a mark on the stream, which events carry to other streams, and which stops the
host at its next wait, as on hardware. `unfinished.py` hides the values that lie behind it.
"""

from __future__ import annotations

import contextlib
import itertools
import math
import os
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import torch

if TYPE_CHECKING:
    from ascend_virtual.graphs import NPUGraph

LAUNCH_BLOCKING = os.environ.get("ASCEND_LAUNCH_BLOCKING") == "1"
# The capacity of torch-npu's queue, `kQueueCapacity` in its NPUQueue.cpp.
QUEUE_ENTRIES = 4096


@dataclass(frozen=True)
class Delay:
    """Work that ends at `until` on the monotonic clock, perhaps never, and perhaps with an error."""

    until: float = math.inf
    error: str = ""
    # The device itself has failed, and not only a wait for it.
    fatal: bool = False

    @property
    def done(self) -> bool:
        return not self.error and time.monotonic() >= self.until

    def then(self, later: Delay) -> Delay:
        """Return this work followed by `later`, which never starts if this work hangs or fails."""
        if self.error or self.until == math.inf:
            return self
        return Delay(max(self.until, later.until), later.error, later.fatal)

    def wait(self) -> None:
        while (left := self.until - time.monotonic()) > 0:
            time.sleep(min(left, 1))
        if self.error:
            raise RuntimeError(self.error)
        deliver()


NO_DELAY = Delay(0)

# These copies to the host lie behind a delay. Each lands once the host has seen its delay end.
late_copies: list[tuple[Delay, Callable[[], object]]] = []
_delivering = threading.Lock()


def deliver() -> None:
    if late_copies:
        with _delivering, torch.inference_mode():
            for entry in [entry for entry in late_copies if entry[0].done]:
                entry[1]()
                late_copies.remove(entry)


class LaunchQueue:
    """torch-npu's queue between the host and the device, which all streams share.

    A launch that fails there is reported once, to whoever touches the queue next. From then on launches
    are dropped without a word, and so are the records of events.
    """

    def __init__(self) -> None:
        self.enabled = not LAUNCH_BLOCKING and os.environ.get("TASK_QUEUE_ENABLE") != "0"
        self.failed = False
        self._unreported = ""
        self._behind: Delay | None = None
        self._entries = 0

    def fail(self, error: str) -> None:
        if not self.failed:
            self.failed, self._unreported = True, error

    def report(self) -> None:
        error, self._unreported = self._unreported, ""
        if error:
            raise RuntimeError(
                f"The Inner error is reported as above. The process exits for this inner error.\n{error}"
            )

    def enter(self, stream: Stream) -> None:
        """Take one more entry. The entries behind a stall stay, and the host blocks once they fill it."""
        self.report()
        if self._behind is not None and time.monotonic() >= self._behind.until:
            self._behind, self._entries = None, 0
        if self._behind is None and time.monotonic() < stream.delay.until:
            self._behind = Delay(stream.delay.until)
        if self._behind is not None:
            self._entries += 1
            if self._entries > QUEUE_ENTRIES:
                self._behind.wait()


queue = LaunchQueue()


def _refuse_sync() -> RuntimeError:
    return RuntimeError(
        "NPU function error: AclrtSynchronizeStreamWithTimeout, error code is 107027\n"
        "EE9999: Not allow to synchronize captured-stream (virtual NPU)"
    )


def _has_ended(delay: Delay) -> bool:
    if delay.fatal:
        raise RuntimeError(delay.error)
    ended = delay.done
    deliver()
    return ended


class Stream:
    _ids = itertools.count()
    live: ClassVar[weakref.WeakSet[Stream]] = weakref.WeakSet()

    held: ClassVar[set[Stream]] = set()  # This keeps a stalled stream alive after its last use.

    def __init__(self, device: object = None, priority: int = 0) -> None:
        self.device = torch.device("npu", current.device)
        self.device_index = current.device
        self.priority = priority
        self.stream_id = self.npu_stream = next(self._ids)
        self.delay = NO_DELAY
        self.capture: NPUGraph | None = None
        self.replay: NPUGraph | None = None  # This graph's replay has begun and not ended.
        self.drained = True  # The host has waited for all that was launched.
        self.racing = False  # The stream stalls if anything is launched before the next wait.
        self._outer: list[Stream] = []
        self.live.add(self)

    def __repr__(self) -> str:
        return f"<torch.npu.Stream {self.stream_id} (virtual)>"

    def hold(self, delay: Delay) -> None:
        if delay is not NO_DELAY:
            self.delay = self.delay.then(delay)
            self.held.add(self)

    def check_no_replay(self) -> None:
        if self.replay is not None:
            raise RuntimeError(
                "The virtual NPU cannot queue work behind a replay that waits for an ExternalEvent."
            )

    def query(self) -> bool:
        queue.report()
        return self.replay is None and _has_ended(self.delay)

    def synchronize(self) -> None:
        if self.capture is not None:
            raise _refuse_sync()
        self.check_no_replay()
        queue.report()
        self.delay.wait()
        self.held.discard(self)
        self.drained, self.racing = True, False

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record(self)
        return event

    def wait_event(self, event: Event) -> None:
        event.wait(self)

    def wait_stream(self, stream: Stream) -> None:
        self.wait_event(stream.record_event())

    def __enter__(self) -> Stream:
        self._outer.append(current_stream())
        set_stream(self)
        return self

    def __exit__(self, *error: object) -> None:
        set_stream(self._outer.pop())


@dataclass
class _Mark:
    """The place in a stream at which an event was recorded."""

    delay: Delay = NO_DELAY
    # This replay lies before the mark and has not ended, so the delay is not known yet.
    replay: NPUGraph | None = None

    def settle(self, delay: Delay) -> None:
        self.delay, self.replay = delay, None


class Event:
    def __init__(
        self,
        device: object = None,
        enable_timing: bool = False,
        blocking: bool = False,
        interprocess: bool = False,
    ) -> None:
        self._mark = _Mark()
        self._capture: NPUGraph | None = None
        self._recorded_at = 0.0

    def record(self, stream: Stream | None = None) -> None:
        stream = stream or current_stream()
        self._capture, self._recorded_at = stream.capture, time.monotonic()
        self._mark = mark = _Mark(Delay() if queue.failed else stream.delay, stream.replay)
        if stream.replay is not None:
            stream.replay.at_end.append(mark.settle)
        queue.enter(stream)

    def wait(self, stream: Stream | None = None) -> None:
        stream = stream or current_stream()
        queue.enter(stream)
        if self._mark.replay is not None:
            self._mark.replay.at_end.append(stream.hold)
        elif not queue.failed:
            stream.hold(self._mark.delay)
        if self._capture is not None and self._capture.capturing:
            self._capture.fork(stream)

    def query(self) -> bool:
        if self._capture is not None and self._capture.capturing:
            raise _refuse_sync()
        return self._mark.replay is None and _has_ended(self._mark.delay)

    def synchronize(self) -> None:
        self.query()
        mark = self._mark
        while mark.replay is not None:  # Only another thread can let that replay go on.
            time.sleep(0.001)
        mark.delay.wait()

    def elapsed_time(self, end: Event) -> float:
        return (end._recorded_at - self._recorded_at) * 1000


@dataclass
class _Current:
    device: int = 0
    default: Stream | None = None


current = _Current()
_thread = threading.local()


def default_stream(device: object = None) -> Stream:
    if current.default is None:
        current.default = Stream()
    return current.default


def current_stream(device: object = None) -> Stream:
    return getattr(_thread, "stream", None) or default_stream()


def set_stream(stream: Stream) -> None:
    _thread.stream = stream


@contextlib.contextmanager
def stream(chosen: Stream | None) -> Iterator[None]:
    with chosen or current_stream():
        yield


def synchronize(device: object = None) -> None:
    for each in list(Stream.live):
        each.synchronize()
