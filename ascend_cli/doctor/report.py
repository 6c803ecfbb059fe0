"""The doctor's report: how checks add to it, and its text and JSON."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field

from rich.text import Text

from ascend_cli.base.errors import Exit
from ascend_cli.base.findings import Finding, Severity
from ascend_cli.base.output import visible
from ascend_cli.base.secrets import redact, redact_json
from ascend_cli.knowledge.load import Knowledge

Checks = Mapping[str, Callable[[], Iterable[Finding]]]

_CANNOT_TELL = ("nothing-recognised", "no-progress", "stack-dump")
_COLOURS = {Severity.ERROR: "red", Severity.WARNING: "yellow", Severity.INFO: "cyan"}
_MOST_SOURCES = 2
_INDENT = "    "


@dataclass
class DoctorReport:
    findings: list[Finding] = field(default_factory=list)
    passed: list[str] = field(default_factory=list)
    """The checks that ran in full and found no problem."""
    hosts: list[Mapping[str, object]] = field(default_factory=list)
    """What each machine runs on, as `Environment.to_json` gives it."""

    @property
    def status(self) -> Exit:
        if any(finding.severity is Severity.ERROR for finding in self.findings):
            return Exit.PROBLEM
        return Exit.UNKNOWN if any(finding.id in _CANNOT_TELL for finding in self.findings) else Exit.OK


def run_checks(
    checks: Checks, knowledge: Knowledge, on_start: Callable[[str], None] = lambda name: None
) -> DoctorReport:
    result = DoctorReport()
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


def as_json(result: DoctorReport) -> dict[str, object]:
    return redact_json(
        {
            "findings": [asdict(finding) for finding in result.findings],
            "passed": result.passed,
            "hosts": result.hosts,
        }
    )


def as_text(result: DoctorReport, knowledge: Knowledge) -> Text:
    """Render a report. Print the text with `soft_wrap`, so that a command in it stays one line."""
    blocks = [_finding(finding, knowledge) for finding in result.findings if finding.severity in _COLOURS]
    skipped: dict[str, list[Finding]] = {}
    for finding in result.findings:
        if finding.severity is Severity.SKIPPED:
            skipped.setdefault(finding.cause, []).append(finding)
    if skipped:
        blocks.append(Text("\n").join(_skipped(group, knowledge) for group in skipped.values()))
    counts = Counter(finding.severity for finding in result.findings)
    summary = knowledge.phrase(
        "summary",
        errors=counts[Severity.ERROR],
        warnings=counts[Severity.WARNING],
        skipped=counts[Severity.SKIPPED] or None,
        passed=len(result.passed) or None,
    )
    return Text("\n\n").join([*_machine(result), *blocks, Text(summary, style="bold")])


def _printable(text: str) -> str:
    return visible(redact(text))


def _machine(result: DoctorReport) -> Iterator[Text]:
    if len(result.hosts) == 1:
        host = result.hosts[0]
        chip = host["soc"] or host["family"]
        parts = [f"{host['chips']} x {chip}" if host["chips"] else str(chip)] if chip else []
        if isinstance(versions := host["versions"], dict):
            parts += [f"{name} {version}" for name, version in versions.items()]
        if parts:
            yield Text(_printable(", ".join(parts)), style="dim")


def _finding(finding: Finding, knowledge: Knowledge) -> Text:
    label = knowledge.phrase(f"severity_{finding.severity.value}")
    times = f" x{finding.count}" if finding.count > 1 else ""
    text = Text.assemble(
        (f"{label}: ", f"bold {_COLOURS[finding.severity]}"),
        (_printable(finding.title), "bold"),
        (f"  [{finding.id}{times}]", "dim"),
    )
    links = [word for word in finding.source.split() if word.startswith("https://")]
    parts = {
        "evidence": finding.evidence,
        "cause": finding.cause,
        "fix": finding.fix,
        "knock_on": "; ".join(finding.knock_on),
        "source": " ".join(links[:_MOST_SOURCES]) or finding.source,
    }
    if finding.severity is Severity.INFO:
        del parts["source"]
    for name, value in parts.items():
        if value:
            body = _printable(value).replace("\n", f"\n{_INDENT}")
            start = f"\n{_INDENT}" if "\n" in value else " "
            text.append(f"\n  {knowledge.phrase(f'label_{name}')}", "bold" if name == "fix" else "dim")
            text.append(start + body)
    return text


def _skipped(group: list[Finding], knowledge: Knowledge) -> Text:
    """Checks that were skipped for one reason share a line."""
    prefix = knowledge.phrase("not_checked", check="\0").removesuffix("\0")
    titles = [group[0].title, *(finding.title.removeprefix(prefix) for finding in group[1:])]
    lines = [", ".join(dict.fromkeys(titles)), group[0].evidence, group[0].cause, group[0].fix]
    return Text(_printable("\n".join(filter(None, lines))).replace("\n", "\n  "))
