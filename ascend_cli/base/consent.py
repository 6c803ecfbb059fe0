"""Asking before we run what a stored file supplies, and our record of what we stored ourselves.

The record is a folder of empty files, each named by a digest. It lies outside the run folders, so it does not
travel with a copy of one.
"""

import hashlib
import sys
from pathlib import Path

from ascend_cli.base import output
from ascend_cli.base.errors import UsageError
from ascend_cli.base.folders import noting_loss, state_folder
from ascend_cli.base.options import AGREE


def remember(text: str) -> None:
    """Records that we wrote `text`. If the record cannot be made, the user will only be asked later."""
    path = _record(text)
    with noting_loss(path.parent):
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        path.touch(0o600)


def is_remembered(text: str) -> bool:
    try:
        return _record(text).exists()
    except OSError:
        return False


def ask_to_run(doubt: str) -> None:
    """Raises UsageError unless the user agrees to run what was just printed. `doubt` says why we ask."""
    doubt = output.visible(doubt)
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        raise UsageError(f"{doubt} Nothing was run.", f"Read what it would run, and add {AGREE} to agree.")
    output.warn(doubt)
    print("Run it? [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.buffer.readline().strip().lower() not in (b"y", b"yes"):
        raise UsageError("Nothing was run.", f"To agree, answer y or add {AGREE}.")


def _record(text: str) -> Path:
    return state_folder() / "written" / hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()
