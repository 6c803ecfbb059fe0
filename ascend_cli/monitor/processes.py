"""What the watchdog can see of an engine that we started."""

import contextlib
import re
import time
from collections.abc import Callable, Hashable, Iterable
from typing import Any

import psutil

from ascend_cli.monitor.handle import Engine
from ascend_runtime.reports import workers
from ascend_runtime.stacks import collect_stacks

# Frames that are on a stack only while it compiles or imports, never while it runs the result.
_COMPILER_FRAME = re.compile(
    r"torch/_dynamo/convert_frame\.py|triton/compiler/compiler\.py|triton/runtime/build\.py"
    r"|torch/utils/cpp_extension\.py|vllm/compilation/compiler_interface\.py\", line \d+ in (?:compile|load)$"
    r"|importlib\._bootstrap",
    re.MULTILINE,
)
_SAMPLE = 0.4
_BUSY_SHARE = 0.1


class EngineInside:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def progress(self) -> Hashable:
        return sum(report.progress for report in self._engine.reports())

    def ended(self) -> str | None:
        return None if self._engine.status is None else self._engine.how_it_ended()

    def compiling(self) -> bool:
        """A worker's own CPU time tells nothing, as it may spin while it waits for the device.

        CANN's and Triton's compilers run in its child processes, and Dynamo shows in its stack.
        """
        ours = set(self._engine.pids())
        ranks = [report.pid for report in workers(self._engine.reports()) if report.pid in ours]
        if _busy(lambda: _descendants(ranks)):
            return True
        return any(map(_COMPILER_FRAME.search, collect_stacks(self._engine.reports_folder).values()))

    def computing(self) -> bool:
        return _busy(self._engine.pids)

    def loaded_bytes(self) -> int:
        """Grows while weights are downloaded or read, which can go on for long without a line in the log."""
        total = 0
        for pid in self._engine.pids():
            with contextlib.suppress(psutil.Error, ValueError):
                process = psutil.Process(pid)
                total += process.memory_info().rss
                total += process.io_counters().read_bytes
        return total

    def has_clients(self) -> bool:
        """Whether a process other than ours is connected to the server."""
        try:
            ours = {connection.laddr for connection in _connections(psutil.Process())}
            theirs = [c for pid in self._engine.pids() for c in _connections(psutil.Process(pid))]
        except psutil.Error:
            return True
        port = self._engine.launch.port
        return any(c.raddr and c.laddr.port == port and c.raddr not in ours for c in theirs)


def _connections(process: psutil.Process) -> list[Any]:
    # psutil 6 renamed it.
    return list((getattr(process, "net_connections", None) or getattr(process, "connections"))("tcp"))  # noqa: B009


def _descendants(pids: Iterable[int]) -> list[int]:
    found = []
    for pid in pids:
        with contextlib.suppress(psutil.Error):
            found += [child.pid for child in psutil.Process(pid).children(recursive=True)]
    return found


def _busy(pids: Callable[[], Iterable[int]]) -> bool:
    """Whether any of these processes computes, or would if the host had a core free."""
    if not (before := _cpu_seconds(pids())):
        return False
    runnable = _runnable(before)
    time.sleep(_SAMPLE)
    if _runnable(runnable):
        return True
    return any(
        used - before.get(pid, 0) > _BUSY_SHARE * _SAMPLE for pid, used in _cpu_seconds(pids()).items()
    )


def _runnable(pids: Iterable[int]) -> list[int]:
    found = []
    for pid in pids:
        with contextlib.suppress(psutil.Error):
            found += [pid] if psutil.Process(pid).status() == psutil.STATUS_RUNNING else []
    return found


def _cpu_seconds(pids: Iterable[int]) -> dict[int, float]:
    used = {}
    for pid in pids:
        with contextlib.suppress(psutil.Error):
            used[pid] = sum(psutil.Process(pid).cpu_times()[:4])
    return used
