"""A result as a document: for the terminal, as HTML, and as a bug report for vllm-ascend."""

import platform
import shlex
from collections.abc import Iterator, Sequence

from ascend_cli import __version__
from ascend_cli.durations import format_duration
from ascend_cli.folders import write_whole
from ascend_cli.reports.blocks import Block, Bullets, Code, Document, Paragraph, Section, Table, Tone
from ascend_cli.reports.bug_report import render_bug_report
from ascend_cli.reports.files import BUG_REPORT, HTML_REPORT, write_results
from ascend_cli.reports.privacy import Scrubber
from ascend_cli.reports.trial_report import VIRTUAL_CAVEAT
from ascend_cli.search.findings import evidence, open_questions
from ascend_cli.search.logic.trials import Verdict
from ascend_cli.search.result import Result, cure_name, trial_folder
from ascend_cli.search.wording import how, listed, outcome, switched, times
from ascend_cli.textfile import tail

_LOG_LINES = 80


def for_terminal(result: Result) -> Document:
    names = [HTML_REPORT, *([BUG_REPORT] if result.first else []), *result.reproducers]
    files = Section("Files", [Code("\n".join(str(result.folder / name) for name in names))])
    return _document(result, [*_findings(result), _next(result), files])


def write_files(result: Result) -> None:
    folder = result.folder
    for name, script in result.reproducers.items():
        write_whole(folder / name, script)
    commands = [
        Code(trial.seen.command, "sh", f"Trial {number}")
        for number, trial in enumerate(result.trials, 1)
        if trial.seen.command
    ]
    parts = [*_findings(result), _next(result), _reproducers(result), Section("Run a trial again", commands)]
    write_results(
        folder, result.to_json(), _document(result, parts), _bug_report(result) if result.first else ""
    )


def _document(result: Result, parts: Sequence[Section]) -> Document:
    answer = result.answer
    found = answer.verdict is Verdict.FOUND
    spent = f"{times(result.starts, 'start')}, {format_duration(sum(t.seen.seconds for t in result.trials))}"
    summary = f"{answer.reason} ({spent})"
    if found:
        race = "It is a race. " * any(cause.race for cause in answer.causes)
        cure = listed([how(switch) for switch in answer.cure])
        summary = f"{race}The cure: {cure}. ({spent}, confidence {min(answer.confidence, 0.999):.1%})"
    verdict, tone = answer.verdict.value.replace("_", " "), Tone.GOOD if found else Tone.UNSURE
    return Document("bisect", verdict, tone, summary, parts, VIRTUAL_CAVEAT * result.virtual)


def _findings(result: Result) -> Iterator[Section]:
    for title, lines in (("Evidence", evidence(result)), ("Not settled", open_questions(result))):
        yield Section(title, [Bullets(items)] if (items := list(lines)) else ())
    rows = [
        (str(n), t.ask.purpose.value, switched(t.ask), outcome(t.seen), format_duration(t.seen.seconds))
        for n, t in enumerate(result.trials, 1)
    ]
    yield Section(
        "Trials", [Table(("", "purpose", "switched", "result", "time"), rows, (0, 4))] if rows else ()
    )


def _next(result: Result) -> Section:
    lines, answer = dict(result.remedy.lines), result.answer
    resume = shlex.join(["ascend", "bisect", "--resume", str(result.folder)])
    if result.interrupted:
        lines["Go on from here:"] = resume
    elif answer.verdict is Verdict.INCONCLUSIVE and len(result.trials) >= result.job.goal.budget:
        lines["Go on with a larger budget:"] = f"{resume} --budget {2 * result.job.goal.budget}"
    elif answer.verdict is Verdict.NOT_REPRODUCED:
        advice = "" if result.job.command else " (or start anew with --duration, or with your own --prompts)"
        lines[f"Try more often{advice}:"] = f"{resume} --attempts {3 * result.job.goal.attempts}"
    blocks: list[Block] = [Paragraph(warning) for warning in result.remedy.warnings]
    blocks += [block for words, line in lines.items() for block in (Paragraph(words), Code(line, "sh"))]
    return Section("Next", blocks)


def _reproducers(result: Result) -> Section:
    blocks: list[Block] = [Code(script, "python", name) for name, script in result.reproducers.items()]
    caveat = (
        "Written from the recorded shapes, and not run. The fault may need the real values, or the engine."
    )
    return Section("The operator alone", [Paragraph(caveat), *blocks] if blocks else ())


def _bug_report(result: Result) -> str:
    first, workload = result.first, result.job.workload
    assert first is not None
    number = next(n for n, trial in enumerate(result.trials, 1) if trial is first)
    details = first.seen.details
    logs = trial_folder(result.folder, number).glob("*.log")
    log = "".join(tail(path, 50_000, _LOG_LINES) for path in logs if path.stem in ("engine", "command"))
    parts = [
        *_findings(result),
        _reproducers(result),
        Section("Launch", [Code(details.get("launch", ""), "sh")]),
        Section("Log", [Code(log, title="The end of the log")] if log else ()),
    ]
    facts = details.get("facts") or {"System": platform.platform(), "ascend": __version__}
    environment = "\n".join(f"{name}: {value}" for name, value in facts.items() if value)
    requests = (*workload.prompts, *(request for wave in workload.waves for request in wave.requests))
    scrub = Scrubber((request.text for request in requests), details.get("hosts", ()))
    title = outcome(first.seen).capitalize()
    if result.answer.cure:
        race = "a race at " * any(cause.race for cause in result.answer.causes)
        title += f" from {race}{listed([cure_name(switch) for switch in result.answer.cure])}"
    if "Chip" in facts:
        title += f" ({facts['Chip']}, vllm-ascend {facts.get('vllm-ascend')})"
    return render_bug_report(title, _document(result, parts), environment, scrub)
