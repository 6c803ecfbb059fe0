"""A bisect's result in words: for the terminal, as HTML, and as a bug report. Each claim names its trials."""

import platform
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from ascend_cli import __version__
from ascend_cli.base import shell
from ascend_cli.base.durations import format_duration
from ascend_cli.base.folders import write_whole
from ascend_cli.base.output import counted
from ascend_cli.base.text import tail
from ascend_cli.bisect.confidence import rounds_against_rarer
from ascend_cli.bisect.rates import UNIFORM
from ascend_cli.bisect.result import BisectResult, cure_name
from ascend_cli.bisect.roles import of_role
from ascend_cli.bisect.shrunk import shrunk_section, write_shrunk
from ascend_cli.bisect.state import start_numbers
from ascend_cli.bisect.switches import operator_of, setting_changes, sync_name
from ascend_cli.bisect.trials import (
    Answer,
    Cause,
    Purpose,
    SearchVerdict,
    Switch,
    SwitchKind,
    Trial,
    TrialResult,
    TrialSpec,
)
from ascend_cli.launch.flags import format_flags
from ascend_cli.monitor.evidence import SEEN_AT
from ascend_cli.monitor.report import VIRTUAL_CAVEAT, setting, stall_blocks
from ascend_cli.report.document import Block, Bullets, Code, Document, Paragraph, Section, Table, Tone
from ascend_cli.report.files import reports_section, write_results
from ascend_cli.report.markdown import render_bug_report
from ascend_cli.report.privacy import Scrubber

# A longer list of switches, or of trials or cards, is shortened.
_MOST_SWITCHES = 3
_MOST_NAMED = 8
_LOG_LINES = 80


def for_terminal(result: BisectResult) -> Document:
    files = reports_section(result.folder, bool(result.first), result.reproducers)
    shrunk = shrunk_section(result.trials, result.folder)
    return _document(result, [*_findings(result), shrunk, _next(result), files])


def write_files(result: BisectResult) -> None:
    folder = result.folder
    for name, script in result.reproducers.items():
        write_whole(folder / name, script)
    write_shrunk(result.trials, folder)
    shrunk = shrunk_section(result.trials, folder)
    commands = [
        Code(trial.result.command, "sh", f"Trial {number}")
        for number, trial in enumerate(result.trials, 1)
        if trial.result.command
    ]
    parts = [
        *_findings(result),
        shrunk,
        _next(result),
        _reproducers(result),
        Section("Run a trial again", commands),
    ]
    write_results(
        folder, result.to_json(), _document(result, parts), _bug_report(result) if result.first else ""
    )


def evidence(result: BisectResult) -> Iterator[str]:
    answer, first = result.answer, result.first
    if first is None:
        return
    details = first.result.details
    yield f"The failure: {outcome(first.result)}. {first.result.summary}"
    if seen_at := details.facts.get(SEEN_AT):
        yield f"It was first seen at {seen_at}."
    if details.sent:
        kinds = f" Kinds that had never passed: {', '.join(details.kinds)}." if details.kinds else ""
        sent = counted(details.sent, "request")
        yield f"It came within {sent}, and met {details.involved} of them.{kinds}"
    if details.ranks and first.result.suspects and first.result.suspects[0]:
        yield f"The recorder: {'; '.join(details.ranks[:4])}"
    yield from (located for trial in result.trials if (located := trial.result.details.located))
    for name, reasons in list(details.reasons.items())[:1]:
        if reasons:
            yield f"The first suspect was {name} ({first.result.odds[name]:.0%}): {'; '.join(reasons)}."
    if any(trial.result.like_outage for trial in result.trials):
        yield "The run that --from names had failed in the same way."
    if not answer.recorded:
        yield "It did not show with the recorder on, so the search went without."
    if answer.failure_rate is not None and answer.failure_rate < 1:
        yield f"It is flaky: of the trials known to have the fault, {answer.failure_rate:.0%} failed."
    if answer.verdict is not SearchVerdict.FOUND:
        return
    passes = _trials(result, lambda trial: any(trial is cured for cured in result.cured))
    failures = _trials(result, lambda trial: trial.result.failure == answer.signature)
    yield f"It fails without the cure ({failures}), and passes with it ({passes})."
    if tally := answer.tally:
        unit = "round" if first.result.round else "trial"
        yield (
            f"With the cure: 0 failures in {counted(tally.rounds, unit)}, where it failed"
            f" {tally.failures_without} in {tally.rounds_without} without. A failure in more than"
            f" {tally.highest_rate:.0%} of {unit}s would have shown 19 times in 20."
        )
    yield _assumption(answer)
    if len(answer.causes) > 1:
        yield f"{len(answer.causes)} independent faults: it fails with any part of the cure left out."
    for cause in answer.causes:
        yield from _about(result, cause)
    yield from _cards(result)
    if compared := _compared_with(result):
        yield f"The cure's output agrees with that of trial {compared}."
    if speed := result.speed:
        before, after = speed
        yield f"Between greedy tokens: {before:.1f} ms before, {after:.1f} ms when cured ({_change(speed)})."
    for switch in answer.cure:
        if switch.price:
            yield f"The price of {cure_name(switch)}: {switch.price}."
        if switch.alters:
            yield f"{cure_name(switch)} changes more than speed: it alters the {switch.alters}."


def open_questions(result: BisectResult) -> Iterator[str]:
    answer, first = result.answer, result.first
    if answer.provisional:
        passes = _trials(result, lambda trial: trial.passed and trial.spec.switches == answer.provisional)
        yield f"Provisional cure, not confirmed: {cure_in_words(answer.provisional)} ({passes})."
    if answer.open_suspects:
        chances = [f"{name} ({chance:.0%})" for name, chance in answer.open_suspects.items()]
        yield f"Still suspected, with the probability that each is needed: {listed(chances)}."
    if answer.tally and answer.confidence < result.job.goal.confidence:
        more = rounds_against_rarer(result.job.goal.confidence) - answer.tally.rounds
        yield f"A rarer failure may be left. To rule it out would take {more} more passes of the cure."
    for cause in answer.causes:
        if (
            cause.switch.control
            and not cause.race
            and not _trials(result, partial(_has, cause.switch.control))
        ):
            yield f"Whether {cure_name(cause.switch)} hides a race would take another start to tell."
    if (
        answer.causes
        and answer.follows is None
        and first
        and first.result.card_count > 1
        and first.result.cards
    ):
        place = "card or node" if first.result.node_count > 1 else "card"
        cards = listed(first.result.cards[:_MOST_NAMED])
        yield f"It struck on {cards}. --gentlest tells whether it keeps to one {place}."
    yield from (f"{name} is not cleared. {why}" for name, why in answer.not_cleared.items())
    yield from dict.fromkeys(note for trial in result.trials if (note := trial.result.details.note))
    about_output = result.job.command is None and result.job.accuracy is None
    if answer.verdict is SearchVerdict.FOUND and about_output and not _compared_with(result):
        yield "There was no sound output to compare the cure's with. Check it with `ascend accuracy`."
    if answer.verdict is SearchVerdict.FOUND and result.job.command is None and not result.speed:
        yield "The cure's cost in speed: no request that it bears on could be timed without it."
    unrelated = _trials(result, lambda trial: trial.result.failure not in (None, *_faults(result)))
    if answer.verdict is SearchVerdict.FOUND and unrelated:
        yield f"There may be a cheaper cure: looking for one failed in another way ({unrelated})."
    if answer.verdict is SearchVerdict.NOT_REPRODUCED:
        if (outage := result.job.outage_load) and outage.advice:
            yield outage.advice
        for trial in result.trials:
            if trial.spec.purpose is Purpose.REFERENCE and trial.result.failure:
                yield f"The output was not checked, as the reference failed: {trial.result.summary}"
    if answer.verdict is SearchVerdict.INCONCLUSIVE and first:
        switchable = {switch.plain_name for switch in result.switches}
        if fixed := [name for name in first.result.details.operators if name not in switchable]:
            yield f"These ran and have no fallback: {', '.join(fixed)}."


def how(switch: Switch) -> str:
    """Say in words what applying the switch changes."""
    if switch.role:
        return f"{how(*of_role(switch.role, [switch]))} in {switch.role}"
    if switch.kind is SwitchKind.SYNC:
        return f"{operator_of(switch)} with the device synchronised around it"
    if switch.kind is SwitchKind.FALLBACK:
        return f"{switch.name} on its {switch.value.partition('=')[2].partition('@')[0]} tier"
    if switch.kind is SwitchKind.GRAPH:
        return f"graph mode {switch.value}"
    flags, env = setting_changes(switch)
    words = [f"{name} unset" if value is None else f"{name}={value}" for name, value in env.items()]
    words += [f"no --{k}" if v is None else shell.join(format_flags({k: v})) for k, v in flags.items()]
    return listed(words)


def cure_in_words(cure: Sequence[Switch]) -> str:
    return listed([how(switch) for switch in cure]) if len(cure) <= _MOST_NAMED else f"{len(cure)} switches"


def listed(words: Sequence[str], last: str = "and") -> str:
    return f"{', '.join(words[:-1])} {last} {words[-1]}" if len(words) > 1 else "".join(words)


def switched(spec: TrialSpec) -> str:
    if not spec.switches:
        return "nothing" if spec.recorded else "nothing, recorder off"
    if spec.purpose is Purpose.REFERENCE:
        return "everything"
    if len(spec.names) <= _MOST_SWITCHES:
        return ", ".join(spec.names)
    # A control is named by its synchronised operator, and any other trial by its likeliest switch.
    notable = next((switch for switch in spec.switches if switch.kind is SwitchKind.SYNC), spec.switches[0])
    return f"{notable.name} and {len(spec.names) - 1} more"


def outcome(result: TrialResult) -> str:
    return "void" if result.void else (result.failure or "pass").replace("_", " ")


def _document(result: BisectResult, parts: Sequence[Section]) -> Document:
    answer = result.answer
    found = answer.verdict is SearchVerdict.FOUND
    spent = (
        f"{counted(result.starts, 'start')}, {format_duration(sum(t.result.seconds for t in result.trials))}"
    )
    summary = f"{answer.reason} ({spent})"
    if found:
        race = "It is a race. " if any(cause.race for cause in answer.causes) else ""
        cure = cure_in_words(answer.cure)
        summary = f"{race}The cure: {cure}. ({spent}, confidence {_percent(answer.confidence)})"
    verdict, tone = answer.verdict.value.replace("_", " "), Tone.GOOD if found else Tone.UNSURE
    return Document("bisect", verdict, tone, summary, parts, VIRTUAL_CAVEAT if result.virtual else "")


def _findings(result: BisectResult) -> Iterator[Section]:
    yield setting(result.facts)
    yield Section("The first failure", stall_blocks(result.stalled_thread))
    for title, lines in (("Evidence", evidence(result)), ("Not settled", open_questions(result))):
        yield Section(title, [Bullets(items)] if (items := list(lines)) else ())
    yield _other_cures(result)
    rows = [
        (
            str(n),
            str(start),
            t.spec.purpose.value,
            switched(t.spec),
            outcome(t.result),
            format_duration(t.result.seconds),
        )
        for n, (start, t) in enumerate(zip(start_numbers(result.trials), result.trials, strict=True), 1)
    ]
    heads = ("", "start", "purpose", "switched", "result", "time")
    yield Section("Trials", [Table(heads, rows, (0, 1, 5))] if rows else ())


def _other_cures(result: BisectResult) -> Section:
    rows = [
        (
            other.switch.name,
            "passes" if other.passed else "not tried",
            _change(other.speed) if other.speed else "",
            other.switch.price,
        )
        for other in result.other_cures
    ]
    return Section(
        "Other cures", [Table(("switch", "result", "time a token", "price"), rows)] if rows else ()
    )


def _change(speed: tuple[float, float]) -> str:
    return f"{speed[1] / speed[0] - 1:+.0%}"


def _next(result: BisectResult) -> Section:
    lines, answer = dict(result.remedy.lines), result.answer
    resume = shell.join(["ascend", "bisect", "--resume", str(result.folder)])
    if result.interrupted:
        lines["Go on from here:"] = resume
    elif answer.verdict is SearchVerdict.INCONCLUSIVE and result.starts >= result.job.goal.budget:
        lines["Go on with a larger budget:"] = f"{resume} --budget {2 * result.job.goal.budget}"
    elif answer.verdict is SearchVerdict.NOT_REPRODUCED:
        advice = "" if result.job.command else " (or start anew with --duration, or with your own --prompts)"
        lines[f"Try more often{advice}:"] = f"{resume} --attempts {3 * result.job.goal.attempts}"
    goal = result.job.goal
    if answer.causes and result.job.command is None and not goal.gentlest:
        lines["Spend more starts on a gentler or cheaper cure:"] = f"{resume} --gentlest"
    if answer.causes and answer.confidence < goal.confidence:
        lines["Rule out a rarer failure:"] = f"{resume} --confidence {goal.confidence:g}"
    blocks: list[Block] = [Paragraph(warning) for warning in result.remedy.warnings]
    blocks += [block for words, line in lines.items() for block in (Paragraph(words), Code(line, "sh"))]
    return Section("Next", blocks)


def _reproducers(result: BisectResult) -> Section:
    blocks: list[Block] = [Code(script, "python", name) for name, script in result.reproducers.items()]
    caveat = (
        "Written from the recorded shapes, and not run. The fault may need the real values, or the engine."
    )
    return Section("The operator alone", [Paragraph(caveat), *blocks] if blocks else ())


def _bug_report(result: BisectResult) -> str:
    first, folder, workload = result.first, result.first_folder, result.job.workload
    assert first is not None
    assert folder is not None
    details = first.result.details
    requests = (*workload.prompts, *(request for wave in workload.waves for request in wave.requests))
    prompts = (request.text for request in requests)
    scrub = Scrubber(prompts, details.hosts, details.launch, details.facts.get("Model", ""))
    logs = folder.glob("*.log")
    log = "".join(tail(path, 50_000, _LOG_LINES) for path in logs if path.stem in ("engine", "command"))
    parts = [
        *_findings(result),
        shrunk_section(result.trials, folder, public=True),
        _reproducers(result),
        Section("Launch", [Code(scrub.launch, "sh")]),
        Section("Log", [Code(log, title="The end of the log")] if log else ()),
    ]
    facts = details.facts or {"System": platform.platform(), "ascend": __version__}
    environment = "\n".join(f"{name}: {value}" for name, value in facts.items() if value)
    title = outcome(first.result).capitalize()
    if result.answer.cure:
        race = "a race at " if any(cause.race for cause in result.answer.causes) else ""
        title += f" from {race}{listed([cure_name(switch) for switch in result.answer.cure])}"
    if "Chip" in facts:
        title += f" ({facts['Chip']}, vllm-ascend {facts.get('vllm-ascend')})"
    return render_bug_report(title, _document(result, parts), environment, scrub)


def _assumption(answer: Answer) -> str:
    """Name the prior behind the confidence, and give the figure under a uniform one."""
    lead = f"The confidence of {_percent(answer.confidence)} allows for a rarer failure, and assumes that"
    if answer.prior == (UNIFORM.failures, UNIFORM.misses):
        return f"{lead} any rate of this one is as likely as any other (a uniform prior)."
    alpha, beta = answer.prior
    return (
        f"{lead} this one can show in nearly every start (a Beta({alpha:g}, {beta:g}) prior). If it may spare"
        f" any share of starts (a uniform prior), it is {_percent(answer.uniform_confidence)}."
    )


def _percent(confidence: float) -> str:
    """Format a confidence, which must never be rounded up to 100%."""
    return f"{min(confidence, 0.999):.1%}"


def _about(result: BisectResult, cause: Cause) -> Iterator[str]:
    switch, name = cause.switch, cure_name(cause.switch)

    rest = {other.name for other in result.answer.cure} - {switch.name}

    def failed_with(other: str) -> str:
        """Name the trials that failed with `other` and the rest of the cure, and so from this cause."""
        return _trials(
            result,
            lambda t: (
                t.result.failure in _faults(result)
                and {other, *rest} <= _applied(t)
                and name not in t.spec.names
            ),
        )

    if cause.race:
        synchronised = _trials(result, lambda trial: trial.passed and sync_name(name) in trial.spec.names)
        yield (
            f"The kernel of {name} is not to blame: it passes once the device is synchronised around it"
            f" ({synchronised}). Look for a missing wait between it and what runs just before or after it."
        )
        return
    if switch.kind is SwitchKind.FALLBACK and (trials := failed_with(switch.control)):
        yield f"It is no race: {name} still fails with the device synchronised around it ({trials})."
    if switch.kind is SwitchKind.FALLBACK and switch.implies and (trials := failed_with(switch.implies[-1])):
        yield f"Its fallback needs {switch.implies[-1]}, which alone does not cure ({trials})."
    if cause.explains:
        yield f"The fallback of {cause.explains.name} cures only because it brings {switch.name}."
    if cause.alternatives:
        names = listed([name, *map(cure_name, cause.alternatives)])
        others = listed([how(other) for other in cause.alternatives], "or")
        yield f"Each of {names} cures it alone. In place of the first: {others}."


def _cards(result: BisectResult) -> Iterator[str]:
    failed = [trial.result for trial in result.trials if trial.result.cards]
    cards = listed(sorted({card for result in failed for card in result.cards})[:_MOST_NAMED])
    if result.answer.follows == "operator":
        yield f"It follows the operator, not a card: it struck on {cards}."
    elif result.answer.follows == "node":
        yield (
            f"It keeps to one node: all {len(failed)} recorded failures were on {failed[0].nodes[0]}, on"
            f" {cards}. To tell the node from its ranks' work, give --hosts in another order."
        )
    elif result.answer.follows == "card" and failed[0].card_count == failed[0].node_count:
        yield (
            f"It keeps to one card or its node: all {len(failed)} recorded failures were on {cards}. To tell"
            " them apart, choose another of that node's cards with ASCEND_RT_VISIBLE_DEVICES."
        )
    elif result.answer.follows == "card":
        yield (
            f"It keeps to one card: all {len(failed)} recorded failures were on {cards}. To tell the card"
            " from that rank's data, leave it out of ASCEND_RT_VISIBLE_DEVICES."
        )


def _compared_with(result: BisectResult) -> int | None:
    numbers = [number for trial in result.cured if (number := trial.result.details.agrees_with)]
    if any(trial.result.details.sample for trial in result.cured):
        trials = enumerate(result.trials, 1)
        numbers += [n for n, trial in trials if trial.spec.purpose is Purpose.REFERENCE and trial.passed]
    return numbers[0] if numbers else None


def _faults(result: BisectResult) -> set[str]:
    """Return the signatures of the failure, and of any second fault that it had hidden."""
    searched = (trial for trial in result.trials if trial.spec.purpose is not Purpose.CONTROL)
    return {trial.result.failure for trial in searched if trial.result.failure}


def _has(name: str, trial: Trial) -> bool:
    return name in trial.spec.names


def _applied(trial: Trial) -> set[str]:
    return {name for switch in trial.spec.switches for name in (switch.name, *switch.implies)}


def _trials(result: BisectResult, which: Callable[[Trial], bool]) -> str:
    numbers = [str(number) for number, trial in enumerate(result.trials, 1) if which(trial)]
    if len(numbers) > _MOST_NAMED:
        return f"{len(numbers)} trials"
    if len(numbers) > 1:
        return f"trials {listed(numbers)}"
    return f"trial {numbers[0]}" if numbers else ""
