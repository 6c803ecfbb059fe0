"""Calling the installed `ascend` command as a user does."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

ASCEND = str(Path(sys.executable).with_name("ascend"))


@dataclass(frozen=True)
class Result:
    status: int
    stdout: str
    stderr: str

    @property
    def json(self):
        assert self.stdout, self.stderr
        return json.loads(self.stdout)


def ascend(*args, env=None, stdin=b"", timeout=120, cwd=None, before=()):
    done = subprocess.run(
        [*before, ASCEND, *map(str, args)],
        env={**os.environ, **(env or {})},
        input=stdin.encode() if isinstance(stdin, str) else stdin,
        capture_output=True,
        timeout=timeout,
        cwd=cwd,
    )
    return Result(done.returncode, done.stdout.decode(), done.stderr.decode())
