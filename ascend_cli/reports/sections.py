"""The parts of a report that tell of one trial. `stress`, `serve`, `bisect` and `accuracy` pick from them."""

import json
from collections.abc import Mapping

from ascend_cli.diagnosis.findings import Severity
from ascend_cli.durations import format_duration
from ascend_cli.load.figures import LATENCIES
from ascend_cli.load.outcome import Outcome, Stage, Verdict
from ascend_cli.load.reply import Reply
from ascend_cli.reports.blocks import Block, Bullets, Code, Facts, Paragraph, Plot, Section, Series, Table
from ascend_runtime.recorder.ring import Entry

_MOST_SUSPECTS, _MOST_RANKS, _RECORDER_TAIL = 8, 4, 25
_COLUMNS = ("mean", "median", "p90", "p99", "max")
_CURVE = (*range(0, 90, 2), *range(90, 100), 99.5, 99.9, 100)


def failure(outcome: Outcome, most: int = 16, public: bool = False) -> Section:
    """With `public`, nothing of users' own prompts is shown."""
    found, facts = outcome.failure, {}
    if not found:
        return Section("Failure", ())
    during = "start-up" if found.stage is Stage.STARTUP else "the load" if outcome.workload else "serving"
    wave = f', in the wave "{outcome.wave}"' if outcome.wave and found.verdict is not Verdict.ERRORS else ""
    facts["When"] = f"{format_duration(found.after)} into {during}{wave}"
    if suspects := outcome.suspects:
        more = f", and {len(suspects) - _MOST_SUSPECTS} more" if len(suspects) > _MOST_SUSPECTS else ""
        facts["Suspects"] = ", ".join(suspects[:_MOST_SUSPECTS]) + more
    if ranks := outcome.evidence.ranks:
        facts["Recorder"] = "; ".join(str(rank)[:200] for rank in ranks[:_MOST_RANKS])
    if outcome.involved:
        facts["In flight" if found.verdict in (Verdict.HANG, Verdict.CRASH) else "Failed"] = _kinds(
            outcome.involved_kinds
        )
    if outcome.workload:
        facts["Had passed"] = _kinds(outcome.passed_kinds) or "nothing"
    if outcome.suspect_kinds:
        facts["Never passed"] = ", ".join(outcome.suspect_kinds)
    blocks: list[Block] = [Facts(facts)]
    if outcome.involved:
        rows = [_request_row(reply, outcome.ended_at, public) for reply in outcome.involved[:most]]
        blocks.append(Table(("Request", "Kinds", "Chunks", "State", "Prompt"), rows, numbers=(2,)))
        if len(outcome.involved) > most:
            blocks.append(Paragraph(f"All {len(outcome.involved)} are in failure.json."))
    return Section("Failure", blocks)


def example_request(outcome: Outcome) -> Section:
    """A generated request that met the failure, whole, for a reader who does not have `ascend`."""
    ours = [reply.request for reply in outcome.involved if not reply.request.private]
    if not ours:
        return Section("Request", ())
    request = min(ours, key=lambda request: request.size)
    path = "/v1/chat/completions" if request.chat else "/v1/completions"
    # Its key is spaced, as the scrubber takes `"prompt": ...` for a user's own.
    body = json.dumps(
        {"model": outcome.model, **request.body, "stream": True}, ensure_ascii=False, separators=(", ", " : ")
    )
    return Section(
        "Request", [Paragraph(f"One of the requests involved, sent to {path}:"), Code(body, "json")]
    )


def diagnosis(outcome: Outcome) -> Section:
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


def coverage(outcome: Outcome) -> Section:
    if outcome.failure or not outcome.figures.completed:
        return Section("Covered", ())
    facts = {"Kinds": _kinds(outcome.passed_kinds), "Waves": ", ".join(outcome.passed_waves)}
    facts["At once"] = f"up to {outcome.figures.most_in_flight} requests"
    uncovered = outcome.uncovered_kinds
    if "over-subscription" not in outcome.passed_waves or "after idle" not in outcome.passed_waves:
        uncovered.append("a whole round of the mix's waves")
    facts["Not covered"] = ", ".join(
        [*uncovered, "images", "whether answers are right (see ascend accuracy)"]
    )
    return Section("Covered", [Facts({name: text for name, text in facts.items() if text})])


def figures(outcome: Outcome) -> Section:
    measured = outcome.figures
    if not measured.completed:
        return Section("Figures", ())
    named = measured.named_as_vllm()
    counts = f"{measured.completed} completed"
    counts += f" ({measured.cancelled} of them cancelled by us)" if measured.cancelled else ""
    counts += f", {measured.failed} failed" + (f", {measured.refused} refused" if measured.refused else "")
    facts = {
        "Requests": f"{counts}, in {format_duration(measured.duration)}",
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
    for name, spread in measured.latencies.items():
        if summary := spread.summary_ms():
            rows.append([name.upper(), *(f"{summary[column]:,.1f}" for column in _COLUMNS)])
            curve = Series(name, [(percent, spread.percentile_ms(percent)) for percent in _CURVE])
            plots.append(Plot(f"{LATENCIES[name]} ({name.upper()}), ms", "percentile", [curve]))
    return Section("Figures", [Facts(facts), Table(("ms", *_COLUMNS), rows, numbers=range(1, 6)), *plots])


def timeline(outcome: Outcome) -> Section:
    moments = outcome.figures.timeline
    if len(moments) < 2:
        return Section("Timeline", ())
    found = outcome.failure
    stopped = found and found.verdict in (Verdict.HANG, Verdict.CRASH)
    shaded = (found.after, moments[-1].at, found.verdict.value) if found and stopped else None
    rates = outcome.figures.chunk_rates()
    requests = [Series("in flight", [(moment.at, moment.in_flight) for moment in moments])]
    if queue := [(moment.at, moment.waiting) for moment in moments if moment.waiting is not None]:
        requests.append(Series("in the server's queue", queue))
    silence = [
        Series("without progress", [(moment.at, moment.silent) for moment in moments]),
        Series("stall limit", [(moment.at, moment.limit) for moment in moments], dashed=True),
    ]
    plots = {"Chunks a second": [Series("chunks", rates)], "Requests": requests, "Watchdog, seconds": silence}
    return Section(
        "Timeline", [Plot(title, "seconds", series, shaded, wide=True) for title, series in plots.items()]
    )


def notes(outcome: Outcome) -> Section:
    return Section("Notes", [Bullets(outcome.notes)] if outcome.notes else ())


def evidence(outcome: Outcome) -> Section:
    held = outcome.evidence
    texts = {}
    for state in held.ranks[:_MOST_RANKS]:
        who = f"pid {state.report.pid}" if state.report.rank is None else f"rank {state.report.rank}"
        last = state.tail[-1].time if state.tail else 0
        lines = [
            _entry_line(entry, last, entry.sequence == getattr(state.entry, "sequence", 0))
            for entry in state.tail
        ]
        marked = next((at for at, line in enumerate(lines) if line.startswith(">")), len(lines))
        start = max(min(marked - 5, len(lines) - _RECORDER_TAIL), 0)
        texts[f"Recorder of {who}: {state.state.value}"] = "\n".join(lines[start : start + _RECORDER_TAIL])
    texts |= {f"Python stacks of {who}": text for who, text in held.stacks.items()}
    texts |= {"End of the engine's log": held.log_tail, "CANN's log (plog)": held.plog}
    blocks: list[Block] = [Code(text, title=title) for title, text in texts.items() if text]
    return Section("Evidence", [*blocks, Bullets(held.missing)] if held.missing else blocks)


def environment(outcome: Outcome) -> Section:
    held = outcome.evidence
    texts = {"The launch": held.command, "npu-smi info": held.npu_smi}
    blocks = [Code(text, title=title) for title, text in texts.items() if text]
    return Section("Environment", [Facts(held.facts), *blocks] if held.facts else blocks)


def _kinds(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{kind} {count}" for kind, count in counts.items())


def _request_row(reply: Reply, now: float, public: bool) -> list[str]:
    request, words = reply.request, " ".join(reply.request.text[:400].split())
    prompt = words if len(words) <= 60 else f"{words[:59]}…"
    if public and request.private:
        prompt = f"(the user's, {len(request.text)} characters)"
    state = reply.cause or (
        "garbled" if reply.finish_reason else f"silent {format_duration(now - reply.last_heard)}"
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
