"""What this host shows of a server's processes: who listens on a port, who is connected, and who computes."""

import contextlib
import os
import socket
import time
from collections.abc import Callable, Iterable
from typing import Any
from urllib.parse import urlsplit

import psutil

_CPU_SAMPLE = 0.4
_BUSY_SHARE = 0.1


def local_port(url: str) -> int | None:
    """The port of a server on this host, or None for a server elsewhere."""
    address = urlsplit(url)
    ours = {entry.address for entries in psutil.net_if_addrs().values() for entry in entries}
    if address.hostname not in {"localhost", "0.0.0.0", socket.gethostname(), *ours}:
        return None
    return address.port or (443 if address.scheme == "https" else 80)


def listeners(url: str) -> list[int]:
    """The other processes of this host that listen at the address, as far as we may see them."""
    if (port := local_port(url)) is None:
        return []
    try:
        sockets = psutil.net_connections("tcp")
    except psutil.Error:
        return []
    listening = (s for s in sockets if s.status == psutil.CONN_LISTEN and s.laddr and s.laddr.port == port)
    return list({s.pid for s in listening if s.pid and s.pid != os.getpid()})


def has_clients(pids: Iterable[int], port: int) -> bool:
    """Whether a process other than ours is connected to these processes on this port."""
    try:
        ours = {connection.laddr for connection in _connections(psutil.Process())}
        theirs = [connection for pid in pids for connection in _connections(psutil.Process(pid))]
    except psutil.Error:
        return True
    return any(c.raddr and c.laddr.port == port and c.raddr not in ours for c in theirs)


def _connections(process: psutil.Process) -> list[Any]:
    # psutil 6 renamed the method.
    return list((getattr(process, "net_connections", None) or getattr(process, "connections"))("tcp"))  # noqa: B009


def descendants(pids: Iterable[int]) -> list[int]:
    found = []
    for pid in pids:
        with contextlib.suppress(psutil.Error):
            found += [child.pid for child in psutil.Process(pid).children(recursive=True)]
    return found


def is_busy(pids: Callable[[], Iterable[int]]) -> bool:
    """Whether any of these processes computes, or would if the host had a core free."""
    if not (before := _cpu_seconds(pids())):
        return False
    runnable = _runnable(before)
    time.sleep(_CPU_SAMPLE)
    if _runnable(runnable):
        return True
    least = _BUSY_SHARE * _CPU_SAMPLE
    return any(used - before.get(pid, 0) > least for pid, used in _cpu_seconds(pids()).items())


def _runnable(pids: Iterable[int]) -> list[int]:
    found = []
    for pid in pids:
        with contextlib.suppress(psutil.Error):
            if psutil.Process(pid).status() == psutil.STATUS_RUNNING:
                found.append(pid)
    return found


def _cpu_seconds(pids: Iterable[int]) -> dict[int, float]:
    used = {}
    for pid in pids:
        with contextlib.suppress(psutil.Error):
            used[pid] = sum(psutil.Process(pid).cpu_times()[:4])
    return used
