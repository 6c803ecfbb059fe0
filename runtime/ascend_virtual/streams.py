"""Streams and events.

A kernel's values are computed at once, but the host may look at them only through a wait. So a stall
needs no thread: it is a mark on the stream, which events carry to other streams, and which stops the
host at its next wait, as on hardware.
"""

from __future__ import annotations

import contextlib
import itertools
import math
import os
import threading
import time
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import torch

if TYPE_CHECKING:
    from ascend_virtual.graphs import NPUGraph

LAUNCH_BLOCKING = os.environ.get("ASCEND_LAUNCH_BLOCKING") == "1"


@dataclass(frozen=True)
class Delay:
    """Work that ends at `until` on the monotonic clock, perhaps never, and perhaps with an error."""

    until: float = math.inf
    error: str = ""

    @property
    def done(self) -> bool:
        return not self.error and time.monotonic() >= self.until

    def then(self, later: Delay) -> Delay:
        """Return this work followed by `later`, which never starts if this work hangs or fails."""
        if self.error or self.until == math.inf:
            return self
        return Delay(max(self.until, later.until), later.error)

    def wait(self) -> None:
        while (left := self.until - time.monotonic()) > 0:
            time.sleep(min(left, 1))
        if self.error:
            raise RuntimeError(self.error)


NO_DELAY = Delay(0)


def _refuse_sync() -> RuntimeError:
    return RuntimeError(
        "NPU function error: AclrtSynchronizeStreamWithTimeout, error code is 107027\n"
        "EE9999: Not allow to synchronize captured-stream (virtual NPU)"
    )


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
        return self.delay.done

    def synchronize(self) -> None:
        if self.capture is not None:
            raise _refuse_sync()
        self.check_no_replay()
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


class Event:
    def __init__(
        self,
        device: object = None,
        enable_timing: bool = False,
        blocking: bool = False,
        interprocess: bool = False,
    ) -> None:
        self._delay = NO_DELAY
        self._capture: NPUGraph | None = None
        self._recorded_at = 0.0

    def record(self, stream: Stream | None = None) -> None:
        stream = stream or current_stream()
        self._delay, self._capture, self._recorded_at = stream.delay, stream.capture, time.monotonic()

    def wait(self, stream: Stream | None = None) -> None:
        stream = stream or current_stream()
        stream.hold(self._delay)
        if self._capture is not None and self._capture.capturing:
            self._capture.fork(stream)

    def query(self) -> bool:
        if self._capture is not None and self._capture.capturing:
            raise _refuse_sync()
        return self._delay.done

    def synchronize(self) -> None:
        self.query()
        self._delay.wait()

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
