"""A helper program that may run for hours: it is logged, and is given up only when it falls silent."""

import re
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from ascend_cli.base.durations import format_duration
from ascend_cli.base.errors import CannotTell
from ascend_cli.base.process import Supervised
from ascend_cli.base.secrets import redactor
from ascend_cli.base.text import clean

_SILENCE = 3600.0
_ERROR = re.compile(r"[\w.]*(Error|Exception|Interrupt)\b")


def run_logged(
    title: str,
    argv: Sequence[str],
    env: Mapping[str, str],
    log_path: Path,
    fix: str,
    secrets: Iterable[str] = (),
    on_line: Callable[[str], None] = lambda _: None,
) -> None:
    """Raises CannotTell, with its last error, unless it ends well."""
    hide, heard = redactor(secrets), time.monotonic()
    last: deque[str] = deque(maxlen=50)
    with log_path.open("w", encoding="utf-8", buffering=1) as log:

        def keep(line: str) -> None:
            nonlocal heard
            heard = time.monotonic()
            last.append(hide(clean(line)))
            log.write(last[-1] + "\n")
            on_line(last[-1])

        with Supervised(argv, {**env, "PYTHONUNBUFFERED": "1"}, keep) as child:
            while (status := child.wait(0.5)) is None and time.monotonic() - heard < _SILENCE:
                pass
    if status == 0:
        return
    said = next(filter(_ERROR.match, reversed(last)), last[-1] if last else f"exit status {status}")
    if status is None:
        said = f"it was silent for {format_duration(_SILENCE)}"
    elif status == 128 + 9:
        said = "it was killed, most likely for lack of memory"
    raise CannotTell(f"{title} failed: {said.strip()[:500]}", f"{fix}\n  Its whole log is in {log_path}")
