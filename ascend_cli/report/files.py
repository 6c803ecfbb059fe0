"""Writing the result, the HTML report and the bug report into a run's folder."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ascend_cli.base.errors import UsageError
from ascend_cli.base.folders import RESULT, write_whole
from ascend_cli.base.output import SCHEMA
from ascend_cli.base.text import read_verbatim, repair_json
from ascend_cli.report.document import Code, Document, Section
from ascend_cli.report.html import render_html

HTML_REPORT, BUG_REPORT = "report.html", "bug-report.md"


def reports_section(folder: Path, has_bug_report: bool = False, further: Iterable[str] = ()) -> Section:
    """The last section of a result on the terminal."""
    names = [HTML_REPORT, *([BUG_REPORT] if has_bug_report else []), *further]
    return Section("Reports", [Code("\n".join(str(folder / name) for name in names))])


def read_stored(path: Path) -> Mapping[str, Any]:
    """A run's JSON file, for a reader that can do without it. One that is absent or damaged is empty."""
    try:
        stored = json.loads(repair_json(read_verbatim(path)))
    except (UsageError, ValueError, RecursionError):
        return {}
    return stored if isinstance(stored, dict) else {}


def write_result(folder: Path, result: Mapping[str, object]) -> None:
    write_whole(folder / RESULT, json.dumps({"schema": SCHEMA, **result}, indent=1) + "\n")


def write_results(folder: Path, result: Mapping[str, object], page: Document, bug_report: str = "") -> None:
    write_result(folder, result)
    write_whole(folder / HTML_REPORT, render_html(page))
    if bug_report:
        write_whole(folder / BUG_REPORT, bug_report)
