"""Child processes. Each has an owner, and all that it started ends with it."""

import contextlib
import json
import os
import select
import signal
import subprocess
import sys
import tempfile
import threading
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import psutil

from ascend_cli.base.durations import format_duration
from ascend_cli.base.text import end_of

_KEEPER = Path(__file__).with_name("reaper.py")
# Every process of the command inherits this variable, with a value that no other command has.
_MARK = "ASCEND_CLI_OWNER"
_KEEPER_DEADLINE = 70.0
_READER_DEADLINE = 5.0
_LONGEST_LINE = 2**20
# After this long, a line without an end is passed on as it is: a bar, or the last thing before a hang.
_PAUSE = 0.5


class Supervised:
    """Starts `argv` at once, with the variables `env`.

    Another thread calls `on_line` with each line of its output, and with each state of a progress bar.
    """

    def __init__(
        self,
        argv: Sequence[str],
        env: Mapping[str, str],
        on_line: Callable[[str], None],
        cwd: Path | None = None,
    ) -> None:
        self._mark = uuid.uuid4().hex
        theirs, ours = os.pipe()
        self._lifeline = os.fdopen(ours, "wb")
        try:
            self._keeper = subprocess.Popen(
                [sys.executable, "-I", "-S", str(_KEEPER), str(theirs), *argv],
                env={**env, _MARK: self._mark},
                cwd=cwd,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=[theirs],
                # Ctrl-C reaches us alone, so that evidence can be saved before anything ends.
                start_new_session=True,
            )
        finally:
            os.close(theirs)
        self._reader = threading.Thread(target=_read_lines, args=(self._keeper.stdout, on_line), daemon=True)
        self._reader.start()

    def __enter__(self) -> "Supervised":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop(grace=0)

    @property
    def status(self) -> int | None:
        """None while it runs; 128 + N if signal N ended it."""
        return self.wait(0)

    def wait(self, timeout: float) -> int | None:
        try:
            status = self._keeper.wait(timeout)
        except subprocess.TimeoutExpired:
            return None
        if status < 0 and not self._lifeline.closed:
            self._lifeline.close()
            self._kill_marked()
        # Whoever learns that it has ended will want its last words.
        self._reader.join(_READER_DEADLINE)
        return status if status >= 0 else 128 - status

    def pids(self) -> list[int]:
        """The live processes of the command, parents first."""
        if self.status is not None:
            return []
        try:
            return [child.pid for child in psutil.Process(self._keeper.pid).children(recursive=True)]
        except psutil.NoSuchProcess:
            return []

    def stop(self, grace: float) -> None:
        """Sends SIGTERM, and after `grace` seconds (or an interrupt) kills what is left."""
        if self._lifeline.closed:
            return
        try:
            if grace > 0 and self.status is None:
                self._keeper.terminate()
                self.wait(grace)
        finally:
            self._lifeline.close()
            self.wait(_KEEPER_DEADLINE)
            if self._keeper.returncode is None or self._keeper.returncode < 0:
                self._kill_marked()

    def _kill_marked(self) -> None:
        """For when the keeper itself was killed or is stuck, so that its orphans are no longer below us."""
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._keeper.pid, signal.SIGKILL)
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.environ().get(_MARK) == self._mark:
                    process.kill()


def _read_lines(output: IO[bytes], on_line: Callable[[str], None]) -> None:
    pending = b""
    with output:
        waiting = select.poll()
        waiting.register(output, select.POLLIN)
        while True:
            paused = not waiting.poll(_PAUSE * 1000 if pending else None)
            data = b"" if paused else os.read(output.fileno(), 65536)
            *lines, pending = (pending + data).replace(b"\r", b"\n").split(b"\n")
            if not data or len(pending) > _LONGEST_LINE:
                lines, pending = [*lines, pending], b""
            for line in filter(None, lines):
                on_line(line.decode(errors="replace"))
            if not data and not paused:
                return


_MOST_OUTPUT = 16 * 2**20
# A process stuck inside a driver ignores even SIGKILL, so the wait for its end has a deadline too.
_REAP_SECONDS = 2.0
_CANNOT_START = 127
_RESULT_MARK = "ascend-result:"
# Begins a probe's script. The libraries that it imports print too, so `say` marks its results.
SAY = f"import json\ndef say(result): print({_RESULT_MARK!r} + json.dumps(result), flush=True)\n"


@dataclass(frozen=True)
class Completed:
    """`returncode` is None when the deadline passed, and 127 when the program could not be started."""

    returncode: int | None
    stdout: str
    stderr: str
    timeout: float

    @property
    def ok(self) -> bool:
        return self.returncode == 0

    @property
    def timed_out(self) -> bool:
        return self.returncode is None

    @property
    def output(self) -> str:
        return "\n".join(part for part in (self.stdout, self.stderr) if part)

    @property
    def results(self) -> list[Any]:
        """What a script that begins with `SAY` has said."""
        lines = (line.partition(_RESULT_MARK) for line in self.stdout.splitlines())
        return [json.loads(said) for _, mark, said in lines if mark]

    @property
    def failure(self) -> str:
        """What went wrong, as words that follow the program's name."""
        if self.returncode is None:
            return f"did not answer within {format_duration(self.timeout)}"
        how = (
            f"was killed by signal {-self.returncode}"
            if self.returncode < 0
            else f"exited with status {self.returncode}"
        )
        said = (self.stderr.strip() or self.stdout.strip()).rpartition("\n")[2].strip()
        return f"{how}: {said[:300]}" if said else how


def run(
    argv: Sequence[str | Path], timeout: float, env: Mapping[str, str] | None = None, cwd: Path | None = None
) -> Completed:
    """Run `argv` with no input. `env` is its whole environment. The last 16 MB of each stream are kept."""
    # Files, not pipes: a grandchild that holds a pipe open would outlast the deadline.
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        try:
            child = subprocess.Popen(
                argv,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                env=env,
                cwd=cwd,
                start_new_session=True,
            )
        except OSError as error:
            return Completed(_CANNOT_START, "", f"{argv[0]}: {error.strerror}", timeout)
        returncode = None
        try:
            with contextlib.suppress(subprocess.TimeoutExpired):
                returncode = child.wait(timeout)
        finally:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(child.pid, signal.SIGKILL)
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(_REAP_SECONDS)
        return Completed(returncode, end_of(stdout, _MOST_OUTPUT), end_of(stderr, _MOST_OUTPUT), timeout)
