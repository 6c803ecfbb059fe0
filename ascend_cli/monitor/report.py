"""An outcome in each form: for the terminal, as JSON, as HTML and as a bug report."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from ascend_cli.base import shell
from ascend_cli.base.durations import format_clock, format_duration
from ascend_cli.base.findings import Severity
from ascend_cli.base.output import counted
from ascend_cli.base.secrets import redact, redact_json
from ascend_cli.client.mix import LAST_WAVES
from ascend_cli.client.request import Reply
from ascend_cli.client.request_log import without_content
from ascend_cli.client.stats import LATENCIES
from ascend_cli.client.traffic import REQUESTS
from ascend_cli.client.workload import Workload
from ascend_cli.monitor.batch_report import batch_json, batch_section
from ascend_cli.monitor.bug_report import bug_report
from ascend_cli.monitor.outcome import ALREADY_HUNG, Failure, Outcome, Phase, Verdict
from ascend_cli.monitor.stacks import StalledThread, at_fault_first, stalled_thread
from ascend_cli.monitor.strikes import OPERATOR, common_operator, strike_of
from ascend_cli.report.document import (
    Block,
    Bullets,
    Code,
    Document,
    Facts,
    Paragraph,
    Plot,
    Section,
    Series,
    Table,
    Tone,
)
from ascend_cli.report.files import BUG_REPORT, HTML_REPORT, reports_section, write_results
from ascend_runtime.recorder.matching import Reason, StuckCollective
from ascend_runtime.recorder.ring import Entry

_MOST_SUSPECTS, _MOST_RANKS, _RECORDER_TAIL = 8, 4, 25
_COLUMNS = ("mean", "median", "p90", "p99", "max")
_CURVE = (*range(0, 90, 2), *range(90, 100), 99.5, 99.9, 100)
_BISECT = "Find the operator or setting at fault, and a launch that works:"
_DIVERGED = "the code or its settings, probably: the ranks took different paths"
_BY_REASON = {
    Reason.MISMATCH: _DIVERGED,
    Reason.DEADLOCK: _DIVERGED,
    Reason.ALL_ARRIVED: "no rank was late, so look at the links between the cards, and at HCCL's log",
}

VIRTUAL_CAVEAT = "This ran on ascend's virtual NPU, and says nothing about a real one's speed or kernels."


def headline(outcome: Outcome, command: str, parts: Sequence[Section]) -> Document:
    stats = outcome.stats
    tone, verdict = Tone.GOOD, outcome.verdict.value if outcome.verdict else "no verdict"
    summary = f"{stats.completed} requests in {format_duration(stats.duration)}, and none failed."
    if outcome.failure:
        tone, summary = Tone.BAD, outcome.failure.summary
    elif outcome.stalled:
        tone, verdict = Tone.UNSURE, "interrupted" if outcome.interrupted else verdict
        summary = (
            f"The run ended with {counted(outcome.stalled, 'request')} stalled, too early to call a hang."
        )
    elif outcome.interrupted or not outcome.verdict:
        tone, verdict = Tone.UNSURE, "interrupted" if outcome.interrupted else verdict
        summary = f"So far: {summary}" if stats.completed else "No request had been answered."
    return Document(
        command, verdict, tone, summary, parts, VIRTUAL_CAVEAT if outcome.evidence.virtual else ""
    )


def setting(facts: Mapping[str, str]) -> Section:
    """Names the model, the chip and the release, as far as they are known."""
    known = {name: facts[name] for name in ("Model", "Chip", "vllm-ascend") if facts.get(name)}
    return Section("Setting", [Facts(known)] if known else ())


def stall_blocks(thread: StalledThread | None) -> list[Block]:
    if thread is None:
        return []
    return [Paragraph(f"Stalled in {thread.process}, innermost frame first:"), Code("\n".join(thread.frames))]


def for_terminal(outcome: Outcome, command: str) -> Document:
    parts = [
        _failure(outcome, most=4),
        batch_section(outcome.traffic, most=0 if outcome.involved else 4),
        setting(outcome.evidence.facts),
        _diagnosis(outcome),
        _coverage(outcome),
        _latencies(outcome),
        _notes(outcome),
        _next_steps(outcome),
    ]
    if outcome.folder:
        parts.append(reports_section(outcome.folder, bool(outcome.failure)))
    return headline(outcome, command, parts)


def as_json(outcome: Outcome, command: str = "stress") -> dict[str, Any]:
    stats, failure, folder = outcome.stats, outcome.failure, outcome.folder
    counts = ("completed", "failed", "cancelled", "refused")
    facts, thread = outcome.evidence.facts, _stalled_thread(outcome)
    result = {
        "command": command,
        "verdict": outcome.verdict,
        "interrupted": outcome.interrupted,
        "failure": failure
        and {
            **asdict(failure),
            "summary": redact(failure.summary),
            "signature": failure.signature,
            "time": _began(outcome, failure).isoformat(timespec="seconds"),
            "stalled_in": thread and asdict(thread),
        },
        "requests": {
            **{name: getattr(stats, name) for name in counts},
            "in_flight": len(outcome.in_flight),
            "stalled": outcome.stalled,
        },
        **{f"{name}_ms": histogram.summary_ms() for name, histogram in stats.latencies.items()},
        "tokens_per_s": stats.per_second(stats.output_tokens),
        "figures": stats.named_as_vllm(),
        "suspects": outcome.suspects,
        "ranks": [
            {
                "rank": state.report.rank,
                "pid": state.report.pid,
                "state": state.state,
                "suspects": state.operators,
                "node": state.node or None,
                "card": state.rank and state.rank.card,
            }
            for state in outcome.evidence.ranks
        ],
        "stuck_collective": outcome.stuck and _stuck_json(outcome.stuck),
        "follows": OPERATOR if failure and common_operator(outcome.evidence.ranks) else None,
        "lost_nodes": list(outcome.evidence.lost),
        "kinds": {
            "involved": outcome.involved_kinds,
            "passed": outcome.passed_kinds,
            "never_passed": outcome.suspect_kinds,
            "refused": list(outcome.refused_kinds),
            "not_covered": outcome.uncovered_kinds,
        },
        "batch": batch_json(outcome.traffic),
        "kept_requests": str(folder / REQUESTS) if folder and outcome.traffic else None,
        "waves": outcome.passed_waves,
        "findings": [asdict(finding) for finding in outcome.evidence.findings],
        "notes": [redact(note) for note in outcome.notes],
        "model": outcome.model,
        "chip": facts.get("Chip"),
        "release": facts.get("vllm-ascend"),
        "next": [redact(block.text) for block in _next_steps(outcome).blocks if isinstance(block, Code)],
        "seed": outcome.workload and outcome.workload.seed,
        "virtual": outcome.evidence.virtual,
        "folder": folder and str(folder),
        "report": folder and str(folder / HTML_REPORT),
        "bug_report": str(folder / BUG_REPORT) if folder and failure else None,
    }
    return redact_json(result)


def write_reports(outcome: Outcome, folder: Path, command: str) -> None:
    parts = [
        _failure(outcome, most=40),
        batch_section(outcome.traffic, most=40),
        setting(outcome.evidence.facts),
        _diagnosis(outcome),
        _coverage(outcome),
        _notes(outcome),
        _next_steps(outcome),
        _timeline(outcome),
        _latencies(outcome),
        _evidence(outcome),
        _environment(outcome),
    ]
    posted = ""
    if outcome.failure:
        # With --keep-requests full, the log holds what its clients sent.
        log = "\n".join(map(without_content, outcome.evidence.log_tail.split("\n")))
        scrubbed = replace(outcome, evidence=replace(outcome.evidence, log_tail=log))
        public = [
            _failure(outcome, most=8, public=True),
            batch_section(outcome.traffic, most=8),
            _diagnosis(outcome),
            _evidence(scrubbed),
        ]
        posted = bug_report(outcome, headline(outcome, command, public))
    write_results(folder, as_json(outcome, command), headline(outcome, command, parts), posted)


def _began(outcome: Outcome, failure: Failure) -> datetime:
    """The local time at which the failure began. For a hang, that is the last sign of progress."""
    since_end = time.monotonic() - outcome.ended_at if outcome.ended_at else 0
    before_end = max(outcome.stats.duration - failure.after, 0)
    return datetime.fromtimestamp(time.time() - since_end - before_end).astimezone()


def _stalled_thread(outcome: Outcome) -> StalledThread | None:
    stacks = at_fault_first(outcome.evidence.stacks, outcome.evidence.ranks)
    return stalled_thread(stacks) if outcome.verdict is Verdict.HANG else None


def _stuck_json(stuck: StuckCollective) -> dict[str, Any]:
    return {
        "summary": str(stuck),
        "reason": stuck.reason.value,
        "group": stuck.group,
        "number": stuck.number,
        "operator": stuck.operator or None,
        "size": stuck.size,
        "waiting": stuck.waiting,
        "blamed": [{"rank": r.number, "node": r.node or None, "card": r.card} for r in stuck.blamed],
    }


def _ranks(outcome: Outcome) -> dict[str, str]:
    """What the recordings say together, and then each of the likeliest."""
    evidence, stuck = outcome.evidence, outcome.stuck
    shown, others = evidence.ranks[:_MOST_RANKS], Counter(s.state.value for s in evidence.ranks[_MOST_RANKS:])
    lines = [str(rank)[:200] for rank in shown]
    lines += [f"others: {', '.join(f'{count} {state}' for state, count in others.items())}"] if others else []
    facts = {
        "Lost": ", ".join(evidence.lost),
        "Collective": str(stuck or ""),
        "Recorder": "; ".join(lines),
        "Follows": _follows(outcome),
    }
    return {name: text for name, text in facts.items() if text}


def _follows(outcome: Outcome) -> str:
    strike, stuck = strike_of(outcome.evidence.ranks), outcome.stuck
    if operator := common_operator(outcome.evidence.ranks):
        return f"the operator: {len(strike.cards)} cards stalled in {operator}"
    if stuck and stuck.reason in _BY_REASON:
        return _BY_REASON[stuck.reason]
    if outcome.verdict not in (Verdict.HANG, Verdict.CRASH) or not strike.cards or strike.card_count < 2:
        return ""
    places = "a card, a node" if strike.node_count > 1 else "a card"
    return f"one failure cannot tell {places} or an operator apart; ascend bisect --gentlest can"


def _failure(outcome: Outcome, most: int = 16, public: bool = False) -> Section:
    """Describes the failure. With `public`, nothing of users' own prompts is shown."""
    found, facts = outcome.failure, {}
    if not found:
        return Section("Failure", ())
    during = "start-up" if found.stage is Phase.STARTUP else "the load" if outcome.workload else "serving"
    wave = f', in the wave "{outcome.wave}"' if outcome.wave and found.verdict is not Verdict.ERRORS else ""
    clock = format_clock(_began(outcome, found))
    facts["When"] = f"{clock}, {format_duration(found.after)} into {during}{wave}"
    if found.cause == ALREADY_HUNG:
        facts["When"] = f"before the load began, at {clock}" if outcome.workload else f"before {clock}"
    if suspects := outcome.suspects:
        more = f", and {len(suspects) - _MOST_SUSPECTS} more" if len(suspects) > _MOST_SUSPECTS else ""
        facts["Suspects"] = ", ".join(suspects[:_MOST_SUSPECTS]) + more
    facts |= _ranks(outcome)
    if outcome.involved:
        facts["In flight" if found.verdict in (Verdict.HANG, Verdict.CRASH) else "Failed"] = _kinds(
            outcome.involved_kinds
        )
    if outcome.workload and found.cause != ALREADY_HUNG:
        facts["Had passed"] = _kinds(outcome.passed_kinds) or "nothing"
    if outcome.suspect_kinds:
        facts["Never passed"] = ", ".join(outcome.suspect_kinds)
    blocks: list[Block] = [Facts(facts), *stall_blocks(_stalled_thread(outcome))]
    if outcome.involved:
        rows = [_request_row(reply, outcome.ended_at, public) for reply in outcome.involved[:most]]
        blocks.append(Table(("Request", "Kinds", "Chunks", "State", "Prompt"), rows, numbers=(2,)))
        if len(outcome.involved) > most:
            blocks.append(Paragraph(f"All {len(outcome.involved)} are in failure.json."))
    return Section("Failure", blocks)


def _diagnosis(outcome: Outcome) -> Section:
    errors = [finding for finding in outcome.evidence.findings if finding.severity is Severity.ERROR]
    facts = (
        {
            "Found": found.title,
            "Evidence": found.evidence,
            "Cause": found.cause,
            "Fix": found.fix,
            "Source": found.source,
        }
        for found in errors[:2]
    )
    return Section(
        "What the log says", [Facts({name: text for name, text in each.items() if text}) for each in facts]
    )


def _coverage(outcome: Outcome) -> Section:
    if outcome.failure or not outcome.stats.completed:
        return Section("Covered", ())
    facts = {"Kinds": _kinds(outcome.passed_kinds), "Waves": ", ".join(outcome.passed_waves)}
    facts["At once"] = f"up to {counted(outcome.stats.most_in_flight, 'request')}"
    uncovered = outcome.uncovered_kinds
    if not set(LAST_WAVES) <= set(outcome.passed_waves):
        uncovered.append("a whole round of the mix's waves")
    facts["Not covered"] = ", ".join([*uncovered, "whether answers are right (see ascend accuracy)"])
    return Section("Covered", [Facts({name: text for name, text in facts.items() if text})])


def _latencies(outcome: Outcome) -> Section:
    stats = outcome.stats
    if not stats.completed:
        return Section("Figures", ())
    named = stats.named_as_vllm()
    counts = f"{stats.completed} completed"
    counts += f" ({stats.cancelled} of them cancelled by us)" if stats.cancelled else ""
    counts += f", {stats.failed} failed" + (f", {stats.refused} refused" if stats.refused else "")
    facts = {
        "Requests": f"{counts}, in {format_duration(stats.duration)}",
        "Throughput": f"{named['output_throughput']:,.1f} output tokens/s,"
        f" {named['total_token_throughput']:,.1f} total tokens/s,"
        f" {named['request_throughput']:,.2f} requests/s",
    }
    if rates := named.get("spec_decode_per_position_acceptance_rates"):
        facts["Speculation"] = (
            f"acceptance rate {named['spec_decode_acceptance_rate']:.1f}%, mean acceptance length"
            f" {named['spec_decode_acceptance_length']:.2f}; by draft position "
            + ", ".join(f"{rate:.1%}" for rate in rates)
        )
    rows, plots = [], []
    for name, histogram in stats.latencies.items():
        if summary := histogram.summary_ms():
            rows.append([name.upper(), *(f"{summary[column]:,.1f}" for column in _COLUMNS)])
            curve = Series(name, [(percent, histogram.percentile_ms(percent)) for percent in _CURVE])
            plots.append(Plot(f"{LATENCIES[name]} ({name.upper()}), ms", "percentile", [curve]))
    return Section("Figures", [Facts(facts), Table(("ms", *_COLUMNS), rows, numbers=range(1, 6)), *plots])


def _timeline(outcome: Outcome) -> Section:
    points = outcome.stats.timeline
    if len(points) < 2:
        return Section("Timeline", ())
    found = outcome.failure
    stopped = found and found.verdict in (Verdict.HANG, Verdict.CRASH)
    shaded = (found.after, points[-1].at, found.verdict.value) if found and stopped else None
    rates = outcome.stats.chunk_rates()
    requests = [Series("in flight", [(point.at, point.in_flight) for point in points])]
    if queue := [(point.at, point.waiting) for point in points if point.waiting is not None]:
        requests.append(Series("in the server's queue", queue))
    silence = [
        Series("without progress", [(point.at, point.silent) for point in points]),
        Series("stall limit", [(point.at, point.limit) for point in points], dashed=True),
    ]
    # Without a load of ours, the timeline counts the tokens in the server's metrics.
    unit = "chunks" if outcome.workload else "tokens"
    plots = {
        f"{unit.capitalize()} a second": [Series(unit, rates)],
        "Requests": requests,
        "Watchdog, seconds": silence,
    }
    return Section(
        "Timeline", [Plot(title, "seconds", series, shaded, wide=True) for title, series in plots.items()]
    )


def _notes(outcome: Outcome) -> Section:
    return Section("Notes", [Bullets(outcome.notes)] if outcome.notes else ())


def _evidence(outcome: Outcome) -> Section:
    evidence = outcome.evidence
    texts = {}
    for state in evidence.ranks[:_MOST_RANKS]:
        last = state.tail[-1].time if state.tail else 0
        lines = [
            _entry_line(entry, last, entry.sequence == getattr(state.entry, "sequence", 0))
            for entry in state.tail
        ]
        marked = next((at for at, line in enumerate(lines) if line.startswith(">")), len(lines))
        start = max(min(marked - 5, len(lines) - _RECORDER_TAIL), 0)
        texts[f"Recorder of {state.who}: {state.state.value}"] = "\n".join(
            lines[start : start + _RECORDER_TAIL]
        )
    texts |= {f"Python stacks of {who}": text for who, text in evidence.stacks.items()}
    texts |= {"End of the engine's log": evidence.log_tail, "CANN's log (plog)": evidence.plog}
    blocks: list[Block] = [Code(text, title=title) for title, text in texts.items() if text]
    return Section("Evidence", [*blocks, Bullets(evidence.missing)] if evidence.missing else blocks)


def _environment(outcome: Outcome) -> Section:
    evidence = outcome.evidence
    texts = {"The launch": evidence.command, "npu-smi info": evidence.npu_smi}
    blocks = [Code(text, title=title) for title, text in texts.items() if text]
    return Section("Environment", [Facts(evidence.facts), *blocks] if evidence.facts else blocks)


def _kinds(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{kind} {count}" for kind, count in counts.items())


def _request_row(reply: Reply, now: float, public: bool) -> list[str]:
    request, words = reply.request, " ".join(reply.request.text[:400].split())
    prompt = words if len(words) <= 60 else f"{words[:59]}…"
    if public and request.private:
        prompt = f"(the user's, {len(request.text)} characters)"
    state = reply.cause or (
        "garbled" if reply.finish_reason else f"silent {format_duration(now - reply.last_received)}"
    )
    return [request.name, " ".join(request.kinds), str(len(reply.times)), state, prompt]


def _entry_line(entry: Entry, last: float, marked: bool) -> str:
    state = (
        "raised"
        if entry.raised
        else "captured"
        if entry.captured
        else ""
        if entry.returned
        else "not returned"
    )
    note = f"  <- {state}" if state else ""
    when = f"{'>' if marked else ' '} {entry.time - last:+8.3f} s"
    return f"{when}  stream {entry.stream}  {str(entry.call)[:160]}{note}"


def _next_steps(outcome: Outcome) -> Section:
    target, folder = outcome.evidence.target, outcome.folder
    if not (outcome.failure and target and folder):
        return Section("Next", ())
    blocks: list[Paragraph | Code] = []
    if outcome.involved and outcome.workload:
        line = shell.join(["ascend", "stress", "--replay", str(folder / "failure.json"), *target])
        blocks += [Paragraph("Send just the requests that met it:"), Code(line, "sh")]
    if outcome.evidence.attached and not outcome.evidence.has_recipe:
        blocks.append(
            Paragraph("For stacks and the operator at fault, let ascend stress start the server itself.")
        )
    elif outcome.evidence.attached or not outcome.workload:
        if outcome.traffic and outcome.traffic.requests:
            line = shell.join(["ascend", "stress", "--from", str(folder)])
            blocks += [Paragraph("Send the recent requests again, to the same launch:"), Code(line, "sh")]
        blocks += [Paragraph(_BISECT), Code(shell.join(["ascend", "bisect", "--from", str(folder)]), "sh")]
    else:
        # Name the load that provoked the failure, unless bisect sends the same load by default.
        own = replace(outcome.workload, shape=None) != Workload()
        load = ["--replay", str(folder / "workload.json")] if own else []
        line = shell.join(["ascend", "bisect", *load, *target])
        blocks += [
            Paragraph(_BISECT),
            Code(line, "sh"),
        ]
    return Section("Next", blocks)
