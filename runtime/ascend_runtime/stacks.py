"""Asking the processes that report for their Python stacks. Needs no torch."""

import os
import socket
import time
from pathlib import Path

from ascend_runtime.reports import read_reports


def start_time(pid: int) -> int | None:
    """In clock ticks since boot; None once the process is gone."""
    try:
        state, *rest = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except (OSError, ValueError):
        return None
    return None if state == b"Z" else int(rest[18])


def collect_stacks(folder: Path, timeout: float = 2.0) -> dict[int, str]:
    """Python stacks by pid, from the live processes on this host that registered for the signal."""
    asked = {}
    for report in read_reports(folder):
        ours = report.host == socket.gethostname() and report.started == start_time(report.pid)
        if report.stacks_signal and report.started and ours:
            path = folder / f"{report.stem}.stacks"
            try:
                asked[report.pid] = (path, path.stat().st_size)
                os.kill(report.pid, report.stacks_signal)
            except OSError:
                asked.pop(report.pid, None)
    stacks: dict[int, str] = {}
    deadline = time.monotonic() + timeout
    while asked and time.monotonic() < deadline:
        time.sleep(0.1)
        earlier = stacks
        stacks = {
            pid: path.read_bytes()[size:].decode(errors="replace") for pid, (path, size) in asked.items()
        }
        if stacks == earlier and all(stacks.values()):
            break
    return {pid: text for pid, text in stacks.items() if text}
