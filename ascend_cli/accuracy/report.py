"""A finished run as a document, and as JSON."""

import dataclasses
import json
from typing import Any

from ascend_cli.accuracy.checks import Check, CheckResults, ComparisonResult, VectorResult
from ascend_cli.accuracy.comparison import Point
from ascend_cli.accuracy.locate import KERNEL, Location
from ascend_cli.accuracy.options import GROUPS
from ascend_cli.accuracy.references import ReferenceKind, answers_of
from ascend_cli.accuracy.run import AccuracyRun
from ascend_cli.accuracy.vectors import Pair
from ascend_cli.base import shell
from ascend_cli.base.secrets import redact, redact_json
from ascend_cli.monitor.report import VIRTUAL_CAVEAT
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
from ascend_cli.report.files import HTML_REPORT, reports_section, write_results

_TITLES = {**GROUPS, "repeat": "the same request twice"}
_MOST_DOTS = 2000
_LONGEST_QUOTE = 160


def write_reports(run: AccuracyRun) -> None:
    write_results(run.folder, as_json(run), as_document(run))


def as_json(run: AccuracyRun) -> dict[str, Any]:
    result, job = run.result, run.job
    told = {
        "command": "accuracy",
        "verdict": _verdict(run),
        "summary": redact(_summary(run)),
        "checks": [{**dataclasses.asdict(check), "detail": redact(check.detail)} for check in result.checks],
        "comparisons": [_comparison(compared, result) for compared in result.comparisons],
        "located": (run.located or Location()).to_json() if job.options.locate else None,
        "skipped": {group: redact(reason) for group, reason in result.skipped.items()},
        "noise": dataclasses.asdict(result.noise),
        "tasks": [
            {"task": s.task.name, "samples": s.samples, "metrics": dict(s.metrics)} for s in run.scores
        ],
        "notes": result.notes,
        "model": job.model,
        "chip": job.launch and job.launch.target.chip_name,
        "release": job.launch and job.launch.release.version,
        "route": run.route.value,
        "virtual": bool(job.launch and job.launch.virtual),
        "graph_mode": run.facts.get("graph mode"),
        "reference": job.reference.word,
        "seed": job.config.seed,
        "baseline": str(run.saved) if run.saved else None,
        "bisect": _bisect_line(run),
        "next": list(filter(None, [_bisect_line(run)])),
        "folder": str(run.folder),
        "report": str(run.folder / HTML_REPORT),
    }
    return redact_json(told)


def for_terminal(run: AccuracyRun) -> Document:
    document = as_document(run)
    return dataclasses.replace(document, sections=[*document.sections, reports_section(run.folder)])


def as_document(run: AccuracyRun) -> Document:
    result, launch = run.result, run.job.launch
    unchecked = [f"{group}: {reason.rstrip('.')}." for group, reason in result.skipped.items()]
    others = [check for check in result.others if check.group != "locate"]
    sections = [
        Section("Located", _located(run)),
        Section("Comparisons", [*_comparisons(result), *_vector_comparisons(result)]),
        Section("Other checks", [_checks(others)] if others else []),
        Section("Where they part", _divergences(result)),
        Section("Token by token", [plot for compared in _of_tokens(result) for plot in _plots(compared)]),
        Section("Text by text", [_vector_plot(compared) for compared in _of_vectors(result)]),
        Section("Data sets", _scores(run)),
        Section("Not checked", [Bullets(unchecked)] if unchecked else []),
        Section("Notes", [Bullets(result.notes)] if result.notes else []),
        Section(
            "Run",
            [Facts(_facts(run)), *([Code(launch.command_line(), "sh", "The launch")] if launch else [])],
        ),
        Section("Next", _next_steps(run)),
    ]
    verdict = _verdict(run)
    tone = {"pass": Tone.GOOD, "fail": Tone.BAD, None: Tone.UNSURE}[verdict]
    caveat = VIRTUAL_CAVEAT if launch and launch.virtual else ""
    return Document("accuracy", verdict or "no verdict", tone, _summary(run), sections, caveat)


def _verdict(run: AccuracyRun) -> str | None:
    return "fail" if not run.result.passed else None if run.doubt else "pass"


def _summary(run: AccuracyRun) -> str:
    if run.result.passed and run.doubt:
        return run.doubt.message
    if run.located and run.located.first:
        others = [group for group in run.result.failed_groups if group != "locate"]
        return run.located.summary + (f" Failed checks: {', '.join(others)}." if others else "")
    against = (
        "" if run.job.reference.kind is ReferenceKind.NONE else f" The reference was {run.job.reference}."
    )
    return run.result.summary + (against if run.result.passed else "")


def _bisect_line(run: AccuracyRun) -> str | None:
    suspect = run.located.operator if run.located else None
    return None if run.result.passed else run.job.bisect_line(run.result.failed_groups, suspect)


def _of_tokens(result: CheckResults) -> list[ComparisonResult]:
    return [compared for compared in result.comparisons if isinstance(compared, ComparisonResult)]


def _of_vectors(result: CheckResults) -> list[VectorResult]:
    return [compared for compared in result.comparisons if isinstance(compared, VectorResult)]


def _comparison(compared: ComparisonResult | VectorResult, result: CheckResults) -> dict[str, Any]:
    if isinstance(compared, VectorResult):
        worst = compared.worst
        parting = {"prompt": worst.ours.name, "how": worst.ours.how, "distance": worst.distance}
        return {
            "name": compared.group,
            "positions": len(compared.comparison.pairs),
            "agreement": compared.agreement,
            "parting": None if compared.passed else parting,
        }
    point = compared.first_divergence
    first_divergence = point and {
        "prompt": point.trace.prompt.name,
        "how": point.trace.how,
        "index": point.index,
        "token": point.step.token,
        "text": result.words.get(point.step.token),
        "logprob": point.step.top[point.step.token],
        "reference_token": point.reference.best,
        "reference_text": result.words.get(point.reference.best),
        "reference_logprob": point.reference.top.get(point.step.token),
    }
    comparison = compared.comparison
    return {
        "name": compared.group,
        "positions": len(comparison.points),
        "agreement": comparison.agreement,
        "parting": first_divergence,
    }


def _located(run: AccuracyRun) -> list[Block]:
    found = run.located
    if found is None or (found.obstacle and not found.first):
        return []
    skipped = [f"{name}: {reason}." for name, reason in found.unchecked.items()]
    unchecked: list[Block] = [Paragraph("Not compared with a fallback:"), Bullets(skipped)] if skipped else []
    if (first := found.first) is None:
        hint = (
            "" if run.result.passed else " So the fault is rare, or it comes after the model, as in sampling."
        )
        return [Paragraph(f"Nothing. {found.summary}{hint}"), *unchecked]
    size = (
        f"{first.error:.3g} times the limit" if first.error else "NaN, infinity, or another choice or shape"
    )
    token = "" if first.position is None else f", token {first.position + 1}"
    facts = {
        "comparison": found.comparison or "",
        "operator": found.operator or "not one alone",
        "layer": found.layer or "outside the model",
        "step": f"{first.step} of the requests that ran {first.pass_name}{token}",
        "difference": size,
        "suspects": ", ".join(found.suspects),
    }
    meaning = (
        "The kernel and its fallback had the same inputs, so the kernel is at fault."
        if found.comparison == KERNEL
        else "Outside graphs each kernel agrees with its fallback. So the suspects were given wrong "
        "arguments, such as lengths, slots or masks, or they fail only in a graph."
    )
    return [Facts(facts), Paragraph(meaning)]


def _comparisons(result: CheckResults) -> list[Block]:
    rows = []
    for compared in _of_tokens(result):
        _, _, logprob, divergence = compared.checks
        comparison = compared.comparison
        rows.append(
            [
                compared.group,
                str(len(comparison.points)),
                f"{comparison.agreement:.1%}",
                f"{logprob.value:.3f} / {logprob.limit:.3f}",
                f"{divergence.value:.1e} / {divergence.limit:.1e}",
                "ok" if compared.passed else "FAIL",
            ]
        )
    headers = ("", "tokens", "top-1", "logprob / limit", "divergence / limit", "")
    return [Table(headers, rows, numbers=(1, 2, 3, 4))] if rows else []


def _vector_comparisons(result: CheckResults) -> list[Block]:
    if not (results := _of_vectors(result)):
        return []
    measures = [f"{check.name.partition('.')[2]} error / limit" for check in results[0].checks]
    rows = [
        [
            compared.group,
            str(len(compared.comparison.pairs)),
            *(f"{check.value:.1e} / {check.limit:.1e}" for check in compared.checks),
            "ok" if compared.passed else "FAIL",
        ]
        for compared in results
    ]
    return [Table(("", "texts", *measures, ""), rows, numbers=tuple(range(1, len(measures) + 2)))]


def _checks(checks: list[Check]) -> Table:
    rows = [
        [c.name, f"{c.value:.3g}", f"{c.limit:.3g}", "ok" if c.passed else "FAIL", c.detail] for c in checks
    ]
    return Table(("", "value", "limit", "", ""), rows, numbers=(1, 2))


def _divergences(result: CheckResults) -> list[Block]:
    """Shows where each failed comparison diverges. After a pass, it shows the reference's first near-tie."""
    shown = [c for c in _of_tokens(result) if not c.passed or (result.passed and c.group == "reference")]
    places = {
        compared.group: _place(point, compared, result)
        for compared in shown
        if (point := compared.first_divergence)
    }
    places |= {c.group: _vector_place(c.worst) for c in _of_vectors(result) if not c.passed}
    return [Facts(places)] if places else []


def _vector_place(pair: Pair) -> str:
    ours, theirs = pair.ours, pair.reference
    if not pair.same_size:
        found = f"it has {len(ours.values)} dimensions, and {len(theirs.values)} on the other side"
    elif ours.is_score:
        found = f"its score is {ours.values[0]:.4g}, and {theirs.values[0]:.4g} on the other side"
    else:
        found = (
            f"the cosine distance is {pair.distance:.3g}. Its norm is {ours.norm:.4g}, "
            f"and {theirs.norm:.4g} on the other side"
        )
    return f"{ours.name}, {ours.how}: {found}."


def _place(point: Point, compared: ComparisonResult, result: CheckResults) -> str:
    def word(token: int) -> str:
        return json.dumps(result.words[token], ensure_ascii=False) if token in result.words else f"#{token}"

    ours, theirs, trace = point.step, point.reference, point.trace
    their_view = f"{theirs.at_most(ours.token):.3f}{'' if ours.token in theirs.top else ' at most'}"
    preferred = f", which prefers {word(theirs.best)} at {theirs.top[theirs.best]:.3f}" if point.gap else ""
    answer = json.dumps(trace.text[:_LONGEST_QUOTE], ensure_ascii=False)
    return (
        f"Token {point.index + 1} after {trace.prompt.name}, {trace.how}: {word(ours.token)} has logprob "
        f"{ours.top[ours.token]:.3f}, and {their_view} on the other side{preferred}. "
        + ("That is a tie within the limits." if compared.passed else f"The answer was {answer}")
    )


def _plots(compared: ComparisonResult) -> list[Plot]:
    points = compared.comparison.points
    stride = -(-len(points) // _MOST_DOTS)
    # Keep the worst error of each stretch, so that thinning the plot hides nothing.
    errors = [
        max(
            ((at + 1.0, points[at].error) for at in range(start, min(start + stride, len(points)))),
            key=lambda p: p[1],
        )
        for start in range(0, len(points), stride)
    ]
    limit = [(0.0, compared.limits.logprob), (float(len(points)), compared.limits.logprob)]
    series = [Series("logprob error", errors, dots=True), Series("limit", limit, dashed=True)]
    return [
        Plot(
            _TITLES[compared.group], "tokens, answer after answer", series, wide=compared.group == "reference"
        )
    ]


def _vector_plot(compared: VectorResult) -> Plot:
    pairs, limit = compared.comparison.pairs, compared.limits.distance
    name = "score error" if compared.comparison.of_scores else "cosine distance"
    series = [
        Series(name, [(at + 1.0, pair.distance) for at, pair in enumerate(pairs)], dots=True),
        Series("limit", [(0.0, limit), (float(len(pairs)), limit)], dashed=True),
    ]
    return Plot(_TITLES[compared.group], "texts", series, wide=compared.group == "reference")


def _scores(run: AccuracyRun) -> list[Block]:
    rows = [
        [scores.task.name, metric, f"{value:.4f}", str(scores.samples)]
        for scores in run.scores
        for metric, value in scores.metrics.items()
    ]
    return [Table(("task", "metric", "score", "samples"), rows, numbers=(2, 3))] if rows else []


def _facts(run: AccuracyRun) -> dict[str, str]:
    job, noise, launch, config = run.job, run.result.noise, run.job.launch, run.job.config
    facts = {"model": job.model}
    if launch:
        facts["engine"] = f"vllm-ascend {launch.release.version} on {launch.target.chip_name}"
    facts |= {**run.facts, "reference": str(job.reference)}
    if not run.route.generates:
        asked = f"{answers_of(run.route)} of {len(config.texts)} texts from {run.route.path}"
        return facts | {"protocol": f"{asked}, seed {config.seed}"}
    return facts | {
        "protocol": f"{len(config.texts)} prompts, {config.tokens} tokens each, seed {config.seed}",
        "noise floor": f"{noise.logprob:.3f} in logprob, {noise.divergence:.1e} in divergence",
    }


def _next_steps(run: AccuracyRun) -> list[Block]:
    blocks: list[Block] = []
    if line := _bisect_line(run):
        how = (
            ""
            if run.job.launch
            else " (stop the server first, and add the options that it was launched with)"
        )
        if run.result.failed_groups == ["task"]:
            blocks.append(Paragraph("Only a data set failed, so check its protocol and weights first."))
        elif not run.job.launch and "answers.served" in (check.name for check in run.result.failed):
            blocks.append(
                Paragraph("The server stopped answering. `ascend stress` collects the evidence of that.")
            )
        blocks += [
            Paragraph(f"Find the operator or setting at fault, and a launch that works{how}:"),
            Code(line, "sh"),
        ]
    if run.saved:
        blocks += [
            Paragraph("Hold another launch to these answers:"),
            Code(shell.join(["--reference", str(run.saved)]), "sh"),
        ]
    return blocks
