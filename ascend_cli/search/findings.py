"""The sentences of a result. Each rests on trials that it names."""

from collections.abc import Callable, Iterator

from ascend_cli.search.logic.trials import Cause, Kind, Purpose, Trial, Verdict
from ascend_cli.search.operators import sync_name
from ascend_cli.search.result import Result, cure_name
from ascend_cli.search.wording import how, listed, outcome, times

_MOST_NAMED = 8


def evidence(result: Result) -> Iterator[str]:
    answer, first = result.answer, result.first
    if first is None:
        return
    details = first.seen.details
    yield f"The failure: {outcome(first.seen)}. {first.seen.summary}"
    if "sent" in details:
        kinds = f" Kinds that had never passed: {', '.join(details['kinds'])}." * bool(details["kinds"])
        sent = times(details["sent"], "request")
        yield f"It came within {sent}, and met {details['involved']} of them.{kinds}"
    if details.get("ranks") and first.seen.suspects and first.seen.suspects[0]:
        yield f"The recorder: {'; '.join(details['ranks'][:4])}"
    if not answer.recorded:
        yield "It did not show with the recorder on, so the search went without."
    if answer.failure_rate is not None and answer.failure_rate < 1:
        yield f"It is flaky: of the trials known to have the fault, {answer.failure_rate:.0%} failed."
    if answer.verdict is not Verdict.FOUND:
        return
    passes = _trials(result, lambda trial: any(trial is cured for cured in result.cured))
    failures = _trials(result, lambda trial: trial.seen.failure == answer.signature)
    yield f"It fails without the cure ({failures}), and passes with it ({passes})."
    if len(answer.causes) > 1:
        yield f"{len(answer.causes)} independent faults: it fails with any part of the cure left out."
    for cause in answer.causes:
        yield from _about(result, cause)
    yield from _cards(result)
    if compared := _compared_with(result):
        yield f"The cure's greedy output agrees with that of trial {compared}."
    if speed := result.speed:
        before, after = speed
        change = f"{after / before - 1:+.0%}"
        yield f"Between greedy tokens: {before:.1f} ms before, {after:.1f} ms with the cure ({change})."


def open_questions(result: Result) -> Iterator[str]:
    answer, first = result.answer, result.first
    yield from (f"{name} is not cleared. {why}" for name, why in answer.not_cleared.items())
    yield from dict.fromkeys(note for trial in result.trials if (note := trial.seen.details.get("note")))
    about_output = result.job.command is None and result.job.accuracy is None
    if answer.verdict is Verdict.FOUND and about_output and not _compared_with(result):
        yield "There was no sound output to compare the cure's with. Check it with `ascend accuracy`."
    if answer.verdict is Verdict.FOUND and result.job.command is None and not result.speed:
        yield "The cure's cost in speed: no request that it bears on could be timed without it."
    spoiled = _trials(result, lambda trial: trial.seen.failure not in (None, *_faults(result)))
    if answer.verdict is Verdict.FOUND and spoiled:
        yield f"There may be a cheaper cure: looking for one failed in another way ({spoiled})."
    if answer.verdict is Verdict.NOT_REPRODUCED:
        for trial in result.trials:
            if trial.ask.purpose is Purpose.REFERENCE and trial.seen.failure:
                yield f"The output was not checked, as the reference failed: {trial.seen.summary}"
    if answer.verdict is Verdict.INCONCLUSIVE and first:
        switchable = {switch.name for switch in result.switches}
        if fixed := [name for name in first.seen.details.get("operators", ()) if name not in switchable]:
            yield f"These ran and have no fallback: {', '.join(fixed)}."


def _about(result: Result, cause: Cause) -> Iterator[str]:
    switch, name = cause.switch, cure_name(cause.switch)

    rest = {other.name for other in result.answer.cure} - {switch.name}

    def failed_with(other: str) -> str:
        """With the rest of the cure in place, so that the failure is this cause's."""
        return _trials(
            result,
            lambda t: (
                t.seen.failure in _faults(result)
                and {other, *rest} <= _applied(t)
                and name not in t.ask.names
            ),
        )

    if cause.race:
        synchronised = _trials(result, lambda trial: trial.passed and sync_name(name) in trial.ask.names)
        yield (
            f"The kernel of {name} is not to blame: it passes once the device is synchronised around it"
            f" ({synchronised}). Look for a missing wait between it and what runs just before or after it."
        )
        return
    if switch.kind is Kind.FALLBACK and (trials := failed_with(switch.control)):
        yield f"It is no race: {name} still fails with the device synchronised around it ({trials})."
    if switch.kind is Kind.FALLBACK and switch.implies and (trials := failed_with(switch.implies[-1])):
        yield f"Its fallback needs {switch.implies[-1]}, which alone does not cure ({trials})."
    if cause.explains:
        yield f"The fallback of {cause.explains.name} cures only because it brings {switch.name}."
    if cause.alternatives:
        names = listed([name, *map(cure_name, cause.alternatives)])
        others = listed([how(other) for other in cause.alternatives], "or")
        yield f"It takes a combination, so each of {names} cures it. In place of the first: {others}."


def _cards(result: Result) -> Iterator[str]:
    failed = [trial.seen for trial in result.trials if trial.seen.cards]
    cards = listed(sorted({card for seen in failed for card in seen.cards})[:_MOST_NAMED])
    if result.answer.follows == "operator":
        yield f"It follows the operator, not a card: it struck on {cards}."
    elif result.answer.follows == "card":
        yield (
            f"It keeps to one card: all {len(failed)} recorded failures were on {cards}. To tell the card"
            " from that rank's data, leave it out of ASCEND_RT_VISIBLE_DEVICES."
        )


def _compared_with(result: Result) -> int | None:
    numbers = [
        trial.seen.details["agrees_with"] for trial in result.cured if "agrees_with" in trial.seen.details
    ]
    if any("sample" in trial.seen.details for trial in result.cured):
        trials = enumerate(result.trials, 1)
        numbers += [n for n, trial in trials if trial.ask.purpose is Purpose.REFERENCE and trial.passed]
    return numbers[0] if numbers else None


def _faults(result: Result) -> set[str]:
    """The signatures of the failure, and of any that it had hidden."""
    searched = (trial for trial in result.trials if trial.ask.purpose is not Purpose.CONTROL)
    return {trial.seen.failure for trial in searched if trial.seen.failure}


def _applied(trial: Trial) -> set[str]:
    return {name for switch in trial.ask.switches for name in (switch.name, *switch.implies)}


def _trials(result: Result, which: Callable[[Trial], bool]) -> str:
    numbers = [str(number) for number, trial in enumerate(result.trials, 1) if which(trial)]
    if len(numbers) > _MOST_NAMED:
        return f"{len(numbers)} trials"
    return f"trial{'s' * (len(numbers) > 1)} {listed(numbers)}" if numbers else ""
