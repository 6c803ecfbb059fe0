"""Choosing the few blocks of a log that are read line by line, for their tracebacks and the launch.

These are the first block, the blocks around each new kind of error, and the last ones around any error. Their
number has a limit, so that the time and memory that they take do not grow with the log.
"""

from collections import deque
from enum import IntEnum

from ascend_cli.base.text import clean
from ascend_cli.logs.launches import LaunchNotes
from ascend_cli.logs.lines import is_request, unwrap
from ascend_cli.logs.tracebacks import Traceback, TracebackReader

_MOST_EARLY_BLOCKS = 24
_MOST_LATE_BLOCKS = 4
_LONGEST_LINE = 2**15
# Of a block beside one of interest, this much is read.
_MARGIN_BYTES = 2**16


class Interest(IntEnum):
    NONE = 0
    REPEATED = 1
    NEW = 2


class Excerpts:
    def __init__(self, notes: LaunchNotes) -> None:
        self._notes = notes
        self._tracebacks = TracebackReader()
        self._left = _MOST_EARLY_BLOCKS
        self._late: deque[tuple[int, bytes]] = deque(maxlen=_MOST_LATE_BLOCKS)
        self._unread: tuple[int, bytes] | None = None
        self._before: Interest | None = None

    def offer(self, line: int, block: bytes, interest: Interest) -> None:
        """Take the log's next block, which begins at `line`."""
        before, self._before = self._before, interest
        unread, self._unread = self._unread, None
        if self._left > 0 and (interest is Interest.NEW or before is None):
            if unread:
                self._late.append(_end_of(*unread))
            self._late.append((line, block))
            self._left -= len(self._late)
            self._read_late()
        elif self._left > 0 and before is Interest.NEW:
            # A traceback may go on here.
            self._left -= 1
            self._read(line, block if interest else block[: block.find(b"\n", _MARGIN_BYTES) + 1 or None])
        elif interest or before:
            self._late += [*([_end_of(*unread)] if unread else []), (line, block)]
        else:
            self._unread = (line, block)

    def finish(self) -> list[Traceback]:
        # A dump of stacks, or a traceback that was cut, holds no error and stands at the end.
        self._read_late()
        if self._unread:
            self._read(*_end_of(*self._unread))
        return self._tracebacks.finish()

    def _read_late(self) -> None:
        while self._late:
            self._read(*self._late.popleft())

    def _read(self, first: int, block: bytes) -> None:
        for number, row in enumerate(block.split(b"\n"), first):
            for part in clean(row[:_LONGEST_LINE].decode(errors="replace")).split("\n"):
                # A line in Docker's JSON holds its colours as escapes, so it is cleaned again once unwrapped.
                line = clean(unwrap(part.strip())).strip() if part else ""
                if line and not is_request(line):
                    self._notes.read(number, line)
                    self._tracebacks.read(number, line)


def _end_of(line: int, block: bytes) -> tuple[int, bytes]:
    start = block.rfind(b"\n", 0, max(len(block) - _MARGIN_BYTES, 0)) + 1
    return line + block.count(b"\n", 0, start), block[start:]
