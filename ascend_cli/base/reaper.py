"""Runs one command, and sees to it that none of its processes outlives it or our parent.

    python -I -S reaper.py LIFELINE_FD COMMAND...

The parent holds the other end of the lifeline, a pipe. It closes when the parent wants the command killed,
and also when the parent dies, even of SIGKILL. SIGTERM is passed on to the command. As a subreaper, the
reaper inherits every orphan, including those that moved to a session of their own.

This file is run as a script, and uses only the standard library.
"""

import contextlib
import ctypes
import os
import select
import signal
import sys
import time

_PR_SET_CHILD_SUBREAPER = 36
# A process that is stuck in the driver cannot be killed. Its SIGKILL stays pending after we give up.
_KILL_DEADLINE = 60.0
_CANNOT_RUN = 127


def main(lifeline: int, argv: list[str]) -> int:
    os.set_inheritable(lifeline, False)
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    signals, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    try:
        command = os.posix_spawnp(argv[0], argv, os.environ, setsigdef=(signal.SIGPIPE, signal.SIGXFSZ))
    except OSError as error:
        print(f"ERROR: cannot run {argv[0]}: {error.strerror}", file=sys.stderr)
        return _CANNOT_RUN
    try:
        return _watch(command, lifeline, signals)
    finally:
        _kill_all()


def _children() -> list[int]:
    found = []
    # Every child of ascend pays for this script's start, and importing pathlib would double that.
    for pid in filter(str.isdecimal, os.listdir("/proc")):  # noqa: PTH208
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{pid}/stat", "rb") as stat:  # noqa: PTH123
            if int(stat.read().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(pid))
    return found


def _reap() -> dict[int, int]:
    ended = {}
    with contextlib.suppress(ChildProcessError):
        while (result := os.waitpid(-1, os.WNOHANG))[0]:
            ended[result[0]] = os.waitstatus_to_exitcode(result[1])
    return ended


def _kill_all() -> None:
    # Only unreaped children are signalled, because their ids cannot have been reused. Their children then
    # become ours.
    deadline = time.monotonic() + _KILL_DEADLINE
    while (children := _children()) and time.monotonic() < deadline:
        for pid in children:
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.02)
        _reap()


def _watch(command: int, lifeline: int, signals: int) -> int:
    """Waits for the command, and returns its status as a shell gives it: 128 + N for signal N."""
    while True:
        if (status := _reap().get(command)) is not None:
            return status if status >= 0 else 128 - status
        if lifeline in select.select([lifeline, signals], [], [])[0]:
            return 128 + signal.SIGKILL
        if signal.SIGTERM in os.read(signals, 256):
            os.kill(command, signal.SIGTERM)


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]), sys.argv[2:]))
