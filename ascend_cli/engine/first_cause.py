"""Why an engine failed, in a sentence."""

from pathlib import Path

from ascend_cli.errors import UsageError
from ascend_cli.textfile import read_lines


def first_cause(log: Path) -> tuple[str, str]:
    """The cause and its fix."""
    try:
        lines = list(read_lines(log))
    except UsageError:
        return "It wrote nothing.", ""
    return f"Its last line: {lines[-1]}", ""
