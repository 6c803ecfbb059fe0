"""What the doctor reports."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum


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
