"""Why an engine failed, in a sentence."""

from pathlib import Path

from ascend_cli.diagnosis import Severity, explain


def first_cause(log: Path) -> tuple[str, str]:
    """The cause and its fix."""
    found = next((finding for finding in explain(log) if finding.severity is Severity.ERROR), None)
    return (f"{found.title}. {found.cause}", found.fix) if found else ("", "")
