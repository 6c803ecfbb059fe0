"""A finding: one thing that is wrong with a launch, a host or a log, with its cause and its fix."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum

from ascend_cli.base.errors import UsageError


class Severity(str, Enum):
    ERROR = "error"
    WARNING = "warning"
    INFO = "info"
    SKIPPED = "skipped"


class Certainty(str, Enum):
    VERIFIED = "verified"
    """A fix was merged or confirmed, or the fault was measured here."""
    STATED = "stated"
    """A maintainer, the manual, the reporter or the message itself says so."""
    INFERRED = "inferred"
    UNRESOLVED = "unresolved"


@dataclass(frozen=True)
class Finding:
    id: str
    severity: Severity
    title: str
    evidence: str
    cause: str
    fix: str
    source: str
    certainty: Certainty = Certainty.STATED
    count: int = 1
    """How many lines said it: ranks repeat each other."""
    knock_on: tuple[str, ...] = ()
    """Later errors that follow from this one."""


def root_cause(findings: Iterable[Finding]) -> Finding | None:
    return next((finding for finding in findings if finding.severity is Severity.ERROR), None)


def by_severity(findings: Iterable[Finding]) -> list[Finding]:
    """Errors first. Within a severity the order stays."""
    return sorted(findings, key=lambda finding: list(Severity).index(finding.severity))


@dataclass(frozen=True)
class Problem:
    # Stable, so that `ascend doctor` can use it as a finding's id.
    id: str
    # An error means that the launch cannot work.
    is_error: bool
    message: str
    fix: str = ""


def error(id: str, message: str, fix: str) -> Problem:
    return Problem(id, True, message, fix)


def warning(id: str, message: str, fix: str = "") -> Problem:
    return Problem(id, False, message, fix)


def refuse_errors(problems: Iterable[Problem]) -> None:
    """All errors in one message, so that they are not met one start at a time."""
    if errors := [problem for problem in problems if problem.is_error]:
        more = "".join(f"\nAlso: {problem.message}\n  {problem.fix}" for problem in errors[1:])
        raise UsageError(errors[0].message, errors[0].fix + more)
