"""Standard output and error that cannot fail, so that a closed pipe or a full disk never ends a run."""

import errno
import io
import os
import sys
from typing import Any

from ascend_cli.base.errors import NO_ROOM

# A pipe's reader has gone, or a terminal has hung up. Nobody waits for the rest.
_READER_GONE = (errno.EPIPE, errno.ECONNRESET, errno.EIO)


class _Stream(io.FileIO):
    """A descriptor whose writes never raise. What it cannot take goes to `spare`, or else is dropped."""

    def __init__(self, descriptor: int, spare: "_Stream | None" = None) -> None:
        super().__init__(descriptor, "w", closefd=False)
        self._spare = spare
        self.error: OSError | None = None

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            if not self._spare or error.errno in _READER_GONE:
                return len(data)
            if not self.error:
                self.error = error
                said = f"error: Cannot write to standard output: {error.strerror}. The rest follows here.\n"
                self._spare.write(said.encode())
            return self._spare.write(data)


class StandardStreams:
    """Replaces `sys.stdout` and `sys.stderr` for the rest of the process, unless a caller has done so."""

    def __init__(self) -> None:
        # A closed standard descriptor gets a placeholder, or the next open file would take its number.
        while (free := os.open(os.devnull, os.O_RDONLY)) <= 2:
            pass
        os.close(free)
        errors = _Stream(2)
        self._results = _Stream(1, errors)
        if sys.stdout is sys.__stdout__:
            sys.stdout = _as_text(self._results, sys.stdout, "replace")
        if sys.stderr is sys.__stderr__:
            sys.stderr = _as_text(errors, sys.stderr, "backslashreplace")

    def result_was_cut(self) -> bool:
        """Flushes standard output, and tells whether a full disk has kept some of it from its file."""
        sys.stdout.flush()
        return bool(self._results.error and self._results.error.errno in NO_ROOM)


def _as_text(stream: _Stream, earlier: object, errors: str) -> io.TextIOWrapper:
    """`errors` says what becomes of a character of the user's text that the locale lacks."""
    encoding = getattr(earlier, "encoding", "utf-8")
    return io.TextIOWrapper(io.BufferedWriter(stream), encoding, errors, line_buffering=True)
