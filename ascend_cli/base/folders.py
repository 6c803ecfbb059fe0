"""Where `ascend` keeps its files."""

import contextlib
import os
import tempfile
import time
from pathlib import Path

from ascend_cli.base.errors import UsageError

# One package writes these files of a run's folder, and another reads them.
LAUNCH, RESULT = "launch.json", "result.json"


def cache_folder() -> Path:
    return _xdg("XDG_CACHE_HOME", ".cache")


def config_folder() -> Path:
    return _xdg("XDG_CONFIG_HOME", ".config")


def new_run_folder(command: str, out: Path | None) -> Path:
    """Makes an empty folder for one run's files. An earlier run is never overwritten."""
    try:
        if out is None:
            runs = _xdg("XDG_STATE_HOME", ".local/state") / "runs"
            runs.mkdir(parents=True, exist_ok=True)
            return Path(tempfile.mkdtemp(prefix=f"{time.strftime('%Y%m%d-%H%M%S')}-{command}-", dir=runs))
        out.mkdir(parents=True, exist_ok=True)
        if any(out.iterdir()):
            raise UsageError(f"{out} already holds files.", "Give --out a new or empty folder.")
        return out.absolute()
    except OSError as error:
        raise UsageError(
            f"Cannot make the run folder {error.filename}: {error.strerror}.",
            "Give --out a folder that you can write to.",
        ) from error


def write_whole(path: Path, text: str) -> None:
    """Writes a file atomically. A reader finds the whole text or the old one, whatever ends the writing."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        draft.write_text(text, encoding="utf-8", errors="replace")
        draft.replace(path)
    except OSError as error:
        with contextlib.suppress(OSError):
            draft.unlink()
        raise UsageError(
            f"Cannot write {path}: {error.strerror}.", "Make room, or choose another place."
        ) from error


def _xdg(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / default).absolute() / "ascend"
