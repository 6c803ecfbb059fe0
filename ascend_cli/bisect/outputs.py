"""Whether a trial's greedy output is right.

The output is compared with that of the failing launch, if that answered before it hung or crashed.
Otherwise the search asks for one trial with everything switched, and that is the reference.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ascend_cli.accuracy.checks import CheckResults, ComparisonResult, at_most
from ascend_cli.accuracy.comparison import compare_by_prompt, limits_for, rounding_noise
from ascend_cli.accuracy.config import choose_texts
from ascend_cli.accuracy.endpoint import Endpoint, NotNumbers
from ascend_cli.accuracy.references import CpuReference
from ascend_cli.base.errors import AscendError
from ascend_cli.bisect.search import first_failure, with_hindsight
from ascend_cli.bisect.trials import WRONG_OUTPUT, Purpose, Sample, Trial
from ascend_cli.launch.launch import Launch

GARBLED = "garbled"
_PROMPTS, _TOKENS = 4, 16


def take_sample(endpoint: Endpoint) -> Sample:
    """Asks the server for a few greedy answers. Raises ServerFailed on a hang or a crash."""
    first, *others = (endpoint.tokenize(*named) for named in list(choose_texts(0).items())[:_PROMPTS])
    try:
        return Sample((*endpoint.generate([first], _TOKENS // 4), *endpoint.generate(others, _TOKENS)))
    except NotNumbers as error:
        return Sample(fault=error.message)


def compare_samples(candidate: Sample, reference: Sample, tolerance: float = 1.0) -> CheckResults:
    """Compares each answer up to its first divergence. A sample with NaN agrees with none."""
    if fault := candidate.fault or reference.fault:
        return CheckResults(others=[at_most("answers.finite", 1, 0, fault)])
    ours, theirs = candidate.traces, reference.traces
    noise = rounding_noise(ours) | rounding_noise(theirs)
    compared = ComparisonResult("reference", compare_by_prompt(ours, theirs), limits_for(noise, tolerance))
    return CheckResults([compared], noise=noise)


def reference(history: Sequence[Trial]) -> tuple[int, Sample] | None:
    """The number of the trial whose output is taken to be right, and that output."""
    history = with_hindsight(history)
    first = first_failure(history)
    sound_until_it_failed = first is not None and first.result.failure not in (WRONG_OUTPUT, GARBLED)
    for number, trial in enumerate(history, 1):
        plainest = trial.spec.purpose is Purpose.REFERENCE and trial.passed
        sample = trial.result.details.sample
        if sample and (plainest or (sound_until_it_failed and not trial.spec.switches)):
            return number, sample
    return None


def difference(sample: Sample, right: Sample, tolerance: float) -> str | None:
    result = compare_samples(sample, right, tolerance)
    return None if result.passed else result.summary


@dataclass(frozen=True)
class OutputCheck:
    disproves: tuple[int, ...] = ()
    wrong_itself: bool = False
    note: str = ""


def check_outputs(
    plainest: Sample, history: Sequence[Trial], launch: Launch, folder: Path, tolerance: float
) -> OutputCheck:
    """Finds the earlier trials whose output the reference trial shows to be wrong.

    Eager mode and the fallbacks can be wrong too. So `transformers` decides, if the host can run it.
    """
    differing = tuple(
        place
        for place, trial in enumerate(history)
        if trial.passed
        and (sample := trial.result.details.sample)
        and difference(sample, plainest, tolerance)
    )
    if not differing:
        return OutputCheck()
    try:
        on_cpu = CpuReference.for_launch(launch, None).score(plainest.traces, folder)
    except AscendError as error:
        note = "The output with everything switched was taken to be right, without a second opinion."
        return OutputCheck(differing, note=f"{note} {error.message}")
    if ComparisonResult("reference", on_cpu.comparison, limits_for(on_cpu.noise, tolerance)).passed:
        return OutputCheck(
            differing, note="transformers on the CPU agrees with the output with everything switched."
        )
    return OutputCheck(wrong_itself=True)
