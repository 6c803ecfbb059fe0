"""Whether a trial's greedy output is right.

It is compared with that of the failing launch, if that answered before it hung or crashed. Otherwise the
search asks for one trial with everything switched, and that is the reference.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ascend_cli.accuracy.checks import Judged
from ascend_cli.accuracy.cpu import CpuReference
from ascend_cli.accuracy.limits import limits_for
from ascend_cli.accuracy.samples import Sample, compare_samples, traces_of
from ascend_cli.errors import AscendError
from ascend_cli.launch.launch import Launch
from ascend_cli.search.logic.strategy import first_failure, with_hindsight
from ascend_cli.search.logic.trials import WRONG_OUTPUT, Purpose, Trial

GARBLED = "garbled"


def reference(history: Sequence[Trial]) -> tuple[int, Sample] | None:
    """The number of the trial whose output is taken to be right, and that output."""
    history = with_hindsight(history)
    first = first_failure(history)
    sound_until_it_failed = first is not None and first.seen.failure not in (WRONG_OUTPUT, GARBLED)
    for number, trial in enumerate(history, 1):
        plainest = trial.ask.purpose is Purpose.REFERENCE and trial.passed
        sample = trial.seen.details.get("sample")
        if sample and (plainest or (sound_until_it_failed and not trial.ask.switches)):
            return number, sample
    return None


def difference(sample: Sample, right: Sample, tolerance: float) -> str | None:
    result = compare_samples(sample, right, tolerance)
    return None if result.passed else result.summary


@dataclass(frozen=True)
class Ruling:
    disproves: tuple[int, ...] = ()
    wrong_itself: bool = False
    note: str = ""


def rule(
    plainest: Sample, history: Sequence[Trial], launch: Launch, folder: Path, tolerance: float
) -> Ruling:
    """Which earlier output the reference trial shows to be wrong.

    Eager mode and the fallbacks can be wrong too. So `transformers` decides, if the host can run it.
    """
    differing = tuple(
        place
        for place, trial in enumerate(history)
        if trial.passed
        and (sample := trial.seen.details.get("sample"))
        and difference(sample, plainest, tolerance)
    )
    if not differing:
        return Ruling()
    try:
        opinion = CpuReference.for_launch(launch, None).opinion(traces_of(plainest), folder)
    except AscendError as error:
        note = "The output with everything switched was taken to be right, without a second opinion."
        return Ruling(differing, note=f"{note} {error.message}")
    if Judged("reference", opinion.comparison, limits_for(opinion.noise, tolerance)).passed:
        return Ruling(
            differing, note="transformers on the CPU agrees with the output with everything switched."
        )
    return Ruling(wrong_itself=True)
