"""CANN's own log (plog) of an engine's processes."""

import contextlib
import re
from collections.abc import Mapping
from pathlib import Path

from ascend_cli.engine.server import Engine
from ascend_cli.folders import LAUNCH
from ascend_cli.secrets import redact
from ascend_cli.textfile import LONGEST_LINE, tail

_PLOG_BYTES, _PLOG_LINES = 8 << 20, 60
_PLOG_NAME = re.compile(r"(?:plog|device)-(\d+)_.*\.log")


def copy_plog(engine: Engine, copy: Path) -> str:
    """Joins this engine's files into `copy`, and gives their first errors: later ones are often knock-on."""
    pids = {*engine.pids(), *(report.pid for report in engine.reports())}
    began, parts = (engine.folder / LAUNCH).stat().st_mtime, []
    for path in sorted(_plog_root(engine.launch.environment()).rglob("*-*_*.log")):
        name = _PLOG_NAME.fullmatch(path.name)
        with contextlib.suppress(OSError):
            # A container's pids repeat from one run to the next.
            if name and int(name[1]) in pids and path.stat().st_mtime >= began:
                parts.append(f"===== {path} =====\n{redact(tail(path, _PLOG_BYTES), engine.launch.secrets)}")
    if not parts:
        return ""
    copy.write_text(text := "\n".join(parts), encoding="utf-8")
    lines = [line[:LONGEST_LINE] for line in text.splitlines()]
    return "\n".join(
        [line for line in lines if line.startswith("[ERROR]")][:_PLOG_LINES] or lines[-_PLOG_LINES:]
    )


def _plog_root(env: Mapping[str, str]) -> Path:
    if moved := env.get("ASCEND_PROCESS_LOG_PATH"):
        return Path(moved)
    if work := env.get("ASCEND_WORK_PATH"):
        return Path(work) / "log"
    return Path(env.get("HOME") or Path.home()) / "ascend" / "log"
