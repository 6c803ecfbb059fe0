"""One trial's result in each form: for the terminal, as JSON, and as files in its folder."""

import shlex
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from ascend_cli.durations import format_duration
from ascend_cli.load.outcome import Outcome, Stage, Verdict
from ascend_cli.load.request import Request
from ascend_cli.load.workload import Workload
from ascend_cli.reports import sections
from ascend_cli.reports.blocks import Code, Document, Paragraph, Section, Tone
from ascend_cli.reports.bug_report import render_bug_report
from ascend_cli.reports.files import BUG_REPORT, HTML_REPORT, write_results
from ascend_cli.reports.privacy import Scrubber
from ascend_cli.secrets import redact

VIRTUAL_CAVEAT = "This ran on ascend's virtual NPU, and says nothing about a real one's speed or kernels."


def headline(outcome: Outcome, command: str, parts: Sequence[Section]) -> Document:
    figures = outcome.figures
    tone, verdict = Tone.GOOD, outcome.verdict.value if outcome.verdict else "no verdict"
    summary = f"{figures.completed} requests in {format_duration(figures.duration)}, and none failed."
    if outcome.failure:
        tone, summary = Tone.BAD, outcome.failure.summary
    elif outcome.interrupted or not outcome.verdict:
        tone, verdict = Tone.UNSURE, "interrupted" if outcome.interrupted else verdict
        summary = f"So far: {summary}" if figures.completed else "No request had been answered."
    return Document(
        command, verdict, tone, summary, parts, VIRTUAL_CAVEAT if outcome.evidence.virtual else ""
    )


def for_terminal(outcome: Outcome, command: str) -> Document:
    parts = [
        sections.failure(outcome, most=4),
        sections.diagnosis(outcome),
        sections.coverage(outcome),
        sections.figures(outcome),
        sections.notes(outcome),
        _next_steps(outcome),
    ]
    if outcome.folder:
        names = (HTML_REPORT, BUG_REPORT) if outcome.failure else (HTML_REPORT,)
        parts.append(Section("Reports", [Code("\n".join(str(outcome.folder / name) for name in names))]))
    return headline(outcome, command, parts)


def as_json(outcome: Outcome) -> dict[str, Any]:
    figures, failure, folder = outcome.figures, outcome.failure, outcome.folder
    counts = ("completed", "failed", "cancelled", "refused")
    return {
        "verdict": outcome.verdict,
        "interrupted": outcome.interrupted,
        "failure": failure
        and {**asdict(failure), "summary": redact(failure.summary), "signature": failure.signature},
        "requests": {
            **{name: getattr(figures, name) for name in counts},
            "in_flight": len(outcome.in_flight),
        },
        **{f"{name}_ms": spread.summary_ms() for name, spread in figures.latencies.items()},
        "tokens_per_s": figures.per_second(figures.output_tokens),
        "figures": figures.named_as_vllm(),
        "suspects": outcome.suspects,
        "ranks": [
            {
                "rank": state.report.rank,
                "pid": state.report.pid,
                "state": state.state,
                "suspects": state.operators,
            }
            for state in outcome.evidence.ranks
        ],
        "kinds": {
            "involved": outcome.involved_kinds,
            "passed": outcome.passed_kinds,
            "never_passed": outcome.suspect_kinds,
            "refused": list(outcome.refused_kinds),
            "not_covered": outcome.uncovered_kinds,
        },
        "waves": outcome.passed_waves,
        "findings": [asdict(finding) for finding in outcome.evidence.findings],
        "notes": [redact(note) for note in outcome.notes],
        "model": outcome.model,
        "seed": outcome.workload and outcome.workload.seed,
        "virtual": outcome.evidence.virtual,
        "folder": folder and str(folder),
        "report": folder and str(folder / HTML_REPORT),
        "bug_report": str(folder / BUG_REPORT) if folder and failure else None,
    }


def write_reports(outcome: Outcome, folder: Path, command: str) -> None:
    parts = [
        sections.failure(outcome, most=40),
        sections.diagnosis(outcome),
        sections.coverage(outcome),
        sections.notes(outcome),
        _next_steps(outcome),
        sections.timeline(outcome),
        sections.figures(outcome),
        sections.evidence(outcome),
        sections.environment(outcome),
    ]
    posted = _bug_report(outcome, command) if outcome.failure else ""
    write_results(folder, as_json(outcome), headline(outcome, command, parts), posted)


def _bug_report(outcome: Outcome, command: str) -> str:
    held = outcome.evidence
    parts = [
        sections.failure(outcome, most=8, public=True),
        Section("Launch", [Code(held.command, "sh")] if held.command else ()),
        sections.example_request(outcome),
        sections.diagnosis(outcome),
        sections.evidence(outcome),
    ]
    environment = "\n".join([*(f"{name}: {value}" for name, value in held.facts.items()), "", held.npu_smi])
    hosts = [report.host for report in outcome.reports]
    hosts.append(urlsplit(held.facts.get("Server", "")).hostname or "")
    scrub = Scrubber((request.text for request in _private_requests(outcome)), hosts)
    return render_bug_report(_title(outcome), headline(outcome, command, parts), environment, scrub)


def _private_requests(outcome: Outcome) -> list[Request]:
    """Those that the end of a log, or an error, may quote."""
    sent = (*outcome.passed, *(reply.request for reply in (*outcome.in_flight, *outcome.failed)))
    return [request for request in sent if request.private]


def _title(outcome: Outcome) -> str:
    failure, facts = outcome.failure, outcome.evidence.facts
    words = {Verdict.HANG: "hangs", Verdict.CRASH: "crashes", Verdict.GARBLED: "gives garbled output"}
    title = f"Server {words.get(failure.verdict, 'fails requests') if failure else 'fails'}"
    if failure and failure.stage is Stage.STARTUP:
        title += " at start-up"
    elif outcome.suspect_kinds:
        title += f" on {', '.join(outcome.suspect_kinds[:2])} requests"
    if outcome.evidence.ranks and outcome.evidence.ranks[0].certain:
        title += f" in {outcome.suspects[0]}" if outcome.suspects else ""
    setting = [facts.get("Chip"), facts.get("vllm-ascend") and f"vllm-ascend {facts['vllm-ascend']}"]
    return f"{title} ({', '.join(filter(None, setting))})" if any(setting) else title


def _next_steps(outcome: Outcome) -> Section:
    target, folder = outcome.evidence.target, outcome.folder
    if not (outcome.failure and target and folder):
        return Section("Next", ())
    blocks: list[Paragraph | Code] = []
    if outcome.involved and outcome.workload:
        line = shlex.join(["ascend", "stress", "--replay", str(folder / "failure.json"), *target])
        blocks += [Paragraph("Send just the requests that met it:"), Code(line, "sh")]
    if "--url" in target:
        blocks.append(
            Paragraph("For stacks and the operator at fault, let ascend stress start the server itself.")
        )
    else:
        # The load that provoked it, where that is not the one that bisect sends by itself.
        own = outcome.workload and replace(outcome.workload, shape=None) != Workload()
        load = ["--replay", str(folder / "workload.json")] if own else []
        line = shlex.join(["ascend", "bisect", *load, *target])
        blocks += [
            Paragraph("Find the operator or setting at fault, and a launch that works:"),
            Code(line, "sh"),
        ]
    return Section("Next", blocks)
