"""How much a server leaves on the disk, however long it runs and however often it starts again."""

import contextlib
import itertools
import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from ascend_cli.base.folders import noting_loss

LIVE_LOG_BYTES = 256 << 20
"""Past this size a log moves to `engine.log.1`, in place of the one before."""
ENDED_LOG_BYTES = 16 << 20
"""A start that is followed by another keeps this much of its log, most of it from the end."""
KEPT_RESTARTS, RESTARTS_BYTES = 10, 1 << 30
"""Of a run's restarts, the latest are kept, up to this many, and the ended ones up to this size together."""
KEPT_SERVES, SERVES_BYTES = 100, 2 << 30
"""The same for ended runs of `serve` without --out, since a supervisor begins a run at each restart."""

_LOGS = ("engine.log", "nodes/*/engine.log", "*/engine.log", "*/nodes/*/engine.log", "proxy/command.log")
_GAP = b"[ascend left out earlier lines here, to keep this folder small]\n"


def folder_of_start(run: Path, number: int, keep: Path | None = None, in_use: Sequence[Path] = ()) -> Path:
    """The folder for a server's start of this number, from 0. Earlier starts make room for it.

    `keep` stays. `in_use` holds the folders of the roles that run on, whose logs are still being written.
    """
    if not number:
        return run
    # A role's log stays in the start in which it began, so that of any start may have ended just now.
    for start, pattern in itertools.product((run, *restarts_in(run)), _LOGS):
        for log in start.glob(pattern):
            if not any(log.absolute().is_relative_to(folder) for folder in in_use):
                shorten_log(log.parent, log.name)
    busy = [folder.parent for folder in in_use]
    earlier = [folder for folder in restarts_in(run) if folder != keep and folder.absolute() not in busy]
    for folder in beyond_limits(earlier, KEPT_RESTARTS - 1, RESTARTS_BYTES):
        shutil.rmtree(folder, ignore_errors=True)
    return run / f"restart-{number}"


def restarts_in(run: Path) -> list[Path]:
    """The folders of a run's restarts, newest first."""
    numbered = (folder for folder in run.glob("restart-*") if re.fullmatch(r"restart-[0-9]+", folder.name))
    return sorted(numbered, key=lambda folder: (len(folder.name), folder.name), reverse=True)


def beyond_limits(newest_first: Sequence[Path], most: int, most_bytes: int) -> list[Path]:
    """The oldest folders, without which the others are within the limits. The newest is never among them."""
    total = 0
    for count, folder in enumerate(newest_first):
        total += size_of(folder)
        if count and (count >= most or total > most_bytes):
            return list(newest_first[count:])
    return []


def shorten_log(start: Path, name: str = "engine.log") -> None:
    """Cuts the middle out of an ended start's log, in place, so that a full disk is no obstacle."""
    log, older = start / name, start / f"{name}.1"
    first = ENDED_LOG_BYTES // 16
    with noting_loss(log), contextlib.suppress(FileNotFoundError):
        if older.exists():
            # The log has moved on, and its end may lie on either side of that.
            with older.open("rb") as file:
                file.seek(max(older.stat().st_size - ENDED_LOG_BYTES, 0))
                before = file.read()
            older.unlink()
        elif log.stat().st_size > ENDED_LOG_BYTES:
            before = b""
        else:
            return
        with log.open("r+b") as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(0)
            head = b"" if before else file.read(first).rpartition(b"\n")[0] + b"\n"
            room = ENDED_LOG_BYTES - len(head) - len(_GAP)
            file.seek(max(size - room, 0))
            end = (before + file.read())[-room:].partition(b"\n")[2]
            file.seek(0)
            file.write(head + _GAP + end)
            file.truncate()


def size_of(folder: Path) -> int:
    """The bytes in a folder's files. Links are not followed."""
    return sum(found.st_size for found in file_stats(folder))


def file_stats(folder: Path) -> list[os.stat_result]:
    found = []
    for parent, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(OSError):
                found.append(Path(parent, name).lstat())
    return found
