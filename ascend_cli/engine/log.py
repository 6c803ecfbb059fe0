"""The engine's log: its output without keys, and without the reports that remote ranks send through it."""

import contextlib
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from ascend_cli.engine.stages import Stage
from ascend_cli.secrets import redactor
from ascend_runtime.reports import keep_logged_report

# A server runs for months. Past this size the log moves to `engine.log.1`, in place of the one before.
_MOST_BYTES = 256 * 2**20


class EngineLog:
    def __init__(
        self, path: Path, reports: Path, secrets: Iterable[str], echo: Callable[[str], None] | None = None
    ) -> None:
        self.path = path
        self.stage = Stage()
        self.last_line_at = time.monotonic()
        self._reports = reports
        self._redact = redactor(secrets)
        self._echo = echo
        self._file = path.open("ab", buffering=0)

    def write(self, line: str) -> None:
        # A full disk or a closed terminal must not stop the reading, or the engine would block on its output.
        with contextlib.suppress(OSError, ValueError):
            if keep_logged_report(line, self._reports):
                return
            self.stage, self.last_line_at = self.stage.after(line), time.monotonic()
            line = self._redact(line)
            if self._file.tell() > _MOST_BYTES:
                self.path.replace(f"{self.path}.1")
                self._file.close()
                self._file = self.path.open("ab", buffering=0)
            self._file.write(f"{line}\n".encode())
            if self._echo:
                self._echo(line)

    def close(self) -> None:
        self._file.close()
