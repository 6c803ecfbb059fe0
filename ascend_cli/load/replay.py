"""A workload's stored form, which `--replay` reads."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, TypeAdapter, ValidationError

from ascend_cli import textfile
from ascend_cli.errors import UsageError
from ascend_cli.load.prompts import LARGEST_FILE
from ascend_cli.load.workload import Workload

VERSION = 1


@dataclass(frozen=True)
class _Stored:
    __pydantic_config__ = ConfigDict(extra="forbid", allow_inf_nan=False)
    version: int
    workload: Workload


def workload_to_json(workload: Workload) -> dict[str, Any]:
    return {"version": VERSION, "workload": asdict(workload)}


def workload_from_json(stored: Any, name: str) -> Workload:
    fix = "Give a workload.json or failure.json from the folder of a run of this version of ascend."
    if not isinstance(stored, dict) or stored.get("version") != VERSION:
        raise UsageError(f"{name} is not a stored workload of version {VERSION}.", fix)
    try:
        return TypeAdapter(_Stored).validate_python(stored).workload
    except ValidationError as error:
        first = error.errors()[0]
        raise UsageError(f"{name}: {'.'.join(map(str, first['loc']))}: {first['msg']}.", fix) from None


def save_workload(workload: Workload, path: Path) -> None:
    # All ASCII, so that no reader's cleaning of text can change a prompt.
    path.write_text(json.dumps(workload_to_json(workload), indent=1) + "\n")


def load_workload(source: str | Path) -> Workload:
    """From a file, or from a run's folder."""
    path = Path(source) / "workload.json" if Path(source).is_dir() else source
    name = textfile.source_name(path)
    try:
        stored = json.loads(textfile.read_text(path, 4 * LARGEST_FILE))
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{name} is not JSON: {error}.", "Prompts of your own go to --prompts.") from None
    return workload_from_json(stored, name)
