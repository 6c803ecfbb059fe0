"""The outcome of one call of the doctor, and how checks add to it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from ascend_cli.diagnosis.findings import Finding, Severity
from ascend_cli.diagnosis.knowledge import Knowledge
from ascend_cli.errors import Exit

Checks = Mapping[str, Callable[[], Iterable[Finding]]]

_CANNOT_TELL = ("nothing-recognised", "no-progress")


@dataclass
class Examination:
    findings: list[Finding] = field(default_factory=list)
    passed: list[str] = field(default_factory=list)
    """The checks that ran in full and found no problem."""
    hosts: list[Mapping[str, object]] = field(default_factory=list)
    """What each machine runs on, as `Stack.to_json` gives it."""

    @property
    def status(self) -> Exit:
        if any(finding.severity is Severity.ERROR for finding in self.findings):
            return Exit.PROBLEM
        return Exit.UNKNOWN if any(finding.id in _CANNOT_TELL for finding in self.findings) else Exit.OK


def run_checks(
    checks: Checks, knowledge: Knowledge, on_start: Callable[[str], None] = lambda name: None
) -> Examination:
    result = Examination()
    for name, check in checks.items():
        on_start(name)
        found: list[Finding] = []
        try:
            found.extend(check())
        # The host may be broken in any way. That must cost one check, not the whole examination.
        except Exception as error:  # noqa: BLE001
            found.append(knowledge.skipped(name, "crashed", error=f"{type(error).__name__}: {error}"))
        if all(finding.severity is Severity.INFO for finding in found):
            result.passed.append(name)
        said = {(finding.id, finding.title, finding.cause) for finding in result.findings}
        result.findings += [
            finding for finding in found if (finding.id, finding.title, finding.cause) not in said
        ]
    return result
