"""Whether a trial's output (greedy tokens, embeddings or scores) is right.

The output is compared with that of the failing launch, if that answered before it hung or crashed.
Otherwise the search asks for one trial with everything switched, and that is the reference.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ascend_cli.accuracy.baseline import PromptSet, VectorBaseline, save_baseline
from ascend_cli.accuracy.checks import CheckResults, ComparisonResult, VectorResult, at_most
from ascend_cli.accuracy.comparison import Comparison, compare_by_prompt, limits_for, rounding_noise
from ascend_cli.accuracy.config import choose_texts
from ascend_cli.accuracy.endpoint import Endpoint, NotNumbers
from ascend_cli.accuracy.pooling import plain_texts
from ascend_cli.accuracy.references import CpuReference
from ascend_cli.accuracy.vectors import compare_vectors, repeated_answers, vector_limits
from ascend_cli.base.errors import AscendError
from ascend_cli.bisect.search import first_failure, with_hindsight
from ascend_cli.bisect.trials import WRONG_OUTPUT, Purpose, Sample, Trial
from ascend_cli.client.request import Route
from ascend_cli.launch.launch import Launch

GARBLED = "garbled"
_TOKENS = 16
_SAMPLER_CHECKS = {"seed", "sampling"}
_TEXTS = dict(list(choose_texts(0).items())[:4])
_UNCONFIRMED = "The output with everything switched was taken to be right, without a second opinion."


def take_sample(endpoint: Endpoint) -> Sample:
    """Asks the server for a few answers. Raises ServerFailed on a hang or a crash."""
    try:
        return _tokens(endpoint) if endpoint.route.generates else _vectors(endpoint)
    except NotNumbers as error:
        return Sample(fault=error.message)


def _tokens(endpoint: Endpoint) -> Sample:
    first, *others = (endpoint.tokenize(*named) for named in _TEXTS.items())
    return Sample((*endpoint.generate([first], _TOKENS // 4), *endpoint.generate(others, _TOKENS)))


def _vectors(endpoint: Endpoint) -> Sample:
    first, *others = plain_texts(_TEXTS).items()
    vectors = (*endpoint.pool(dict([first]), "alone"), *endpoint.pool(dict(others), "in a batch"))
    if repeated_answers(vectors):
        return Sample(fault="Unlike texts got the very same answer.")
    return Sample(vectors=vectors)


def save_vectors(sample: Sample, route: Route, model: str, origin: str, path: Path) -> None:
    """Saves a pooling model's sample as a baseline, with which `ascend accuracy` can judge a launch."""
    protocol = PromptSet.of(model, _TEXTS, 0)
    save_baseline(VectorBaseline(origin=origin, protocol=protocol, route=route, answers=sample.vectors), path)


def compare_samples(candidate: Sample, reference: Sample, tolerance: float = 1.0) -> CheckResults:
    """Compares the answers, tokens up to their first divergence. A sample with NaN agrees with none."""
    if fault := candidate.fault or reference.fault:
        return CheckResults(others=[at_most("answers.finite", 1, 0, fault)])
    if reference.vectors:
        pairs = compare_vectors(candidate.vectors, reference.vectors)
        return CheckResults([VectorResult("reference", pairs, vector_limits(reference.vectors, tolerance))])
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


def is_another_fault(checks: CheckResults, history: Sequence[Trial]) -> bool:
    """Whether only the sampler's checks failed, in a search for wrong logits.

    Those checks judge the draws by the logits that the server reports, so neither fault explains the other.
    """
    first = first_failure(with_hindsight(history))
    about_logits = first is not None and bool(set(first.result.details.failed_checks) - _SAMPLER_CHECKS)
    return about_logits and not checks.passed and set(checks.failed_groups) <= _SAMPLER_CHECKS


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
    if plainest.vectors:
        return OutputCheck(differing, note=f"{_UNCONFIRMED} A pooling model has no cpu reference.")
    try:
        on_cpu = CpuReference.for_launch(launch, None).score(plainest.traces, folder)
    except AscendError as error:
        return OutputCheck(differing, note=f"{_UNCONFIRMED} {error.message}")
    assert isinstance(on_cpu.comparison, Comparison)
    if ComparisonResult("reference", on_cpu.comparison, limits_for(on_cpu.noise, tolerance)).passed:
        return OutputCheck(
            differing, note="transformers on the CPU agrees with the output with everything switched."
        )
    return OutputCheck(wrong_itself=True)
