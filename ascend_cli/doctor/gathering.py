"""Reading one source that a user brings: its logs, its saved results, and the verdict of its run."""

import itertools
import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ascend_cli.base.errors import UsageError
from ascend_cli.base.files import is_too_deep
from ascend_cli.base.folders import LAUNCH, RESULT
from ascend_cli.base.text import BLOCK_BYTES, CutShort, EmptyFile, NotText, clean, decode, repair_json
from ascend_cli.doctor.nodes import SavedNode, take_saved
from ascend_cli.logs.scan import Scan, Scanner
from ascend_cli.logs.sources import Log, Unread, find_logs, has_log_name, is_folder

# A saved result is looked for in this many blocks at the start of a file.
_SAVED_BLOCKS = 4
_MOST_STORED_BLOCKS = 16 * 2**20 // BLOCK_BYTES
_MARKS_OF_A_RUN = (RESULT, LAUNCH, "journal.jsonl")
_WRITTEN_BY_A_RUN = re.compile(r"\.(jsonl?|html|md|yaml|sh)$|(^|/)(evidence|ranks)/")
_OTHER_ARCHIVE = re.compile(r"\.(zst|7z|rar|lz4|tar|tgz|zip|gz)$")


@dataclass(frozen=True)
class StoredRun:
    """The stored result and launch of a run. A file that is absent or damaged is an empty dictionary."""

    folder: Path
    result: dict[str, Any]
    launch: dict[str, Any]


@dataclass
class Gathered:
    scans: list[Scan] = field(default_factory=list)
    nodes: list[SavedNode] = field(default_factory=list)
    problems: list[UsageError] = field(default_factory=list)
    """These errors tell which files could not be read, or not to their end."""
    run: StoredRun | None = None


def gather(source: str, scanner: Scanner) -> Gathered:
    """Read a file, folder or archive. Only a file that the user named raises an error if it is no log."""
    found = Gathered()
    stored: dict[Path, dict[str, Any]] = {}
    has_text = False
    for log in find_logs(source):
        if isinstance(log, Unread):
            found.problems += _worth_telling(log, source)
            continue
        try:
            _read(log, scanner, found, stored)
        except UsageError as error:
            if log.named_by_user:
                raise
            has_text = has_text or isinstance(error, EmptyFile)
            found.problems += _worth_telling(Unread(log.name, error), source)
    if not (found.scans or found.problems or has_text):
        raise UsageError(f"{source} holds no log.", "Give a run folder, a plog folder, or the files by name.")
    runs = {path.parent for path in stored if path != Path(source)}
    if is_folder(source):
        folder = Path(source)
    else:
        # An archive may have put a folder around the run.
        folder = min(runs, key=lambda path: (len(path.parts), path), default=Path(source))
    if folder in runs or is_folder(source):
        found.run = StoredRun(folder, stored.get(folder / RESULT, {}), stored.get(folder / LAUNCH, {}))
    found.scans = [scan for scan in found.scans if not _is_a_runs_report(scan.name, runs)] or found.scans
    kept = {scan.name for scan in found.scans}
    found.nodes = [node for node in found.nodes if node.source in kept]
    return found


def _read(log: Log, scanner: Scanner, found: Gathered, stored: dict[Path, dict[str, Any]]) -> None:
    path = Path(log.name)
    marks_a_run = path.name in _MARKS_OF_A_RUN
    first = list(itertools.islice(log.blocks, _MOST_STORED_BLOCKS if marks_a_run else _SAVED_BLOCKS))
    if marks_a_run:
        stored[path] = _stored(b"".join(first))
    nodes: list[SavedNode] = []
    if any(b'"schema"' in block for block in first):
        nodes, rest = take_saved(log.name, clean(decode(b"".join(first))))
        first = [rest.encode()] if nodes else first
    found.scans.append(scanner.scan(log.name, itertools.chain(first, log.blocks)))
    found.nodes += nodes


def _stored(data: bytes) -> dict[str, Any]:
    try:
        stored = json.loads(repair_json(data.decode()))
    except (ValueError, RecursionError):
        return {}
    return stored if isinstance(stored, dict) and not is_too_deep(stored) else {}


def _worth_telling(unread: Unread, source: str) -> list[UsageError]:
    """Report only what may have been a log, since a folder may hold empty files, pictures and weights."""
    name, error = unread.name, unread.error
    if isinstance(error, EmptyFile):
        return []
    if isinstance(error, NotText) and name != source:
        return [error] if has_log_name(name) or _OTHER_ARCHIVE.search(name) else []
    if isinstance(error, CutShort):
        return [UsageError(f"{error.message} It was read as far as it goes.", error.fix)]
    return [error]


def _is_a_runs_report(name: str, runs: set[Path]) -> bool:
    """Tell whether a run wrote the file about itself. Such a file quotes the run's log and prompts."""
    path = Path(name)
    inside = (str(path.relative_to(folder)) for folder in path.parents if folder in runs)
    return not has_log_name(name) and any(map(_WRITTEN_BY_A_RUN.search, inside))
