"""A child process under a deadline. Whatever it started ends with it."""

import contextlib
import json
import os
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ascend_cli.durations import format_duration
from ascend_cli.textfile import end_of

_MOST_OUTPUT = 16 * 2**20
# A process stuck inside a driver ignores even SIGKILL, so the wait for its end has a deadline too.
_REAP_SECONDS = 2.0
_CANNOT_START = 127
_MARK = "ascend-result:"
# Begins a probe's script. The libraries that it imports print too, so `say` marks its results.
SAY = f"import json\ndef say(result): print({_MARK!r} + json.dumps(result), flush=True)\n"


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
        lines = (line.partition(_MARK) for line in self.stdout.splitlines())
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
