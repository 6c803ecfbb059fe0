"""The checks as the test of a search, which runs many engines and starts them itself."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from ascend_cli.accuracy.baseline import Baseline, load_baseline, save_baseline
from ascend_cli.accuracy.checks import Judged, Result, at_most
from ascend_cli.accuracy.comparison import compare_by_prompt
from ascend_cli.accuracy.endpoint import Endpoint, NotNumbers, ServerFailed
from ascend_cli.accuracy.exam import Shape
from ascend_cli.accuracy.examination import Examination, Say
from ascend_cli.accuracy.job import Asked, Job, plan_job
from ascend_cli.accuracy.launches import running
from ascend_cli.accuracy.limits import limits_for, rounding_noise
from ascend_cli.accuracy.prompts import choose_texts
from ascend_cli.accuracy.references import Kind, admit, eager_options, server_opinion
from ascend_cli.accuracy.traces import Trace
from ascend_cli.errors import AscendError, CannotTell, UsageError
from ascend_cli.launch.launch import Launch
from ascend_cli.launch.options import LaunchOptions
from ascend_cli.launch.planner import plan_launch
from ascend_cli.load.server import Server

_SAMPLE_PROMPTS, _SAMPLE_TOKENS = 4, 16
_TRACES = TypeAdapter(list[Trace])


@dataclass(frozen=True)
class Gate:
    job: Job
    folder: Path

    def judge(self, server: Server, launch: Launch, stall_timeout: float | None = None) -> Result:
        """Starts no engine. Raises ServerFailed if this one hangs or dies: a failure of another kind."""
        job = self.job
        examined = Examination(Endpoint(server, stall_timeout), job.exam, Shape.of(launch))
        admit(job.reference, examined, job.names)
        examined.run()
        if isinstance(examined.broken, ServerFailed):
            raise examined.broken
        if examined.broken:
            return examined.result
        if job.reference.baseline:
            examined.hear("reference", job.reference.baseline.opinion(examined.traces))
        elif job.cpu:
            examined.hear("reference", job.cpu.opinion(examined.traces, self.folder))
        elif job.second:
            try:
                examined.hear("reference", server_opinion(job.second, examined))
            except (NotNumbers, ServerFailed) as error:
                raise CannotTell(f"The reference failed. {error.message}", "Start it again.") from error
        return examined.result


def accuracy_gate(
    reference: str,
    options: LaunchOptions,
    folder: Path,
    checks: Sequence[str] = (),
    seed: int = 0,
    prompts: str | None = None,
    say: Say | None = None,
    tolerance: float = 1.0,
    reference_model: str | None = None,
) -> Gate:
    """Call it while no engine runs: `eager` starts one, unless `folder` already has its answers."""
    asked = Asked(
        options, reference=reference, reference_model=reference_model, checks=checks, prompts=prompts
    )
    job = plan_job(replace(asked, seed=seed or None, tolerance=tolerance))
    if checks and "speculation" in job.exam.groups:
        raise UsageError(
            "The speculation check needs a second engine in every trial.", "Use the decode check."
        )
    folder.mkdir(parents=True, exist_ok=True)
    if job.reference.kind is Kind.EAGER:
        path = folder / "eager-baseline.json"
        if not path.exists():
            save_baseline(_eager_baseline(job, folder / "eager-reference", say or (lambda _: None)), path)
        job = replace(job, reference=replace(job.reference, baseline=load_baseline(path)))
    return Gate(job, folder)


def _eager_baseline(job: Job, folder: Path, say: Say) -> Baseline:
    launch = plan_launch(eager_options(job.asked.options))
    try:
        with running(launch, folder, "the eager reference", None, say) as (_, endpoint):
            examined = Examination(endpoint, replace(job.exam, groups=("decode",)), Shape.of(launch), say)
            examined.run()
    except AscendError as error:
        raise CannotTell(f"The eager reference failed. {error.message}", error.fix) from error
    if not examined.result.passed:
        raise CannotTell(
            f"Eager mode is no reference, since it fails too: {examined.result.summary}",
            "Use cpu, or a baseline from a healthy launch.",
        )
    return Baseline.of(examined, job.model, "the same launch in eager mode")


def take_sample(server: Server, stall_timeout: float | None = None) -> dict[str, Any]:
    """A few greedy answers, as JSON, for `compare_samples`. Raises ServerFailed on a hang or crash."""
    endpoint = Endpoint(server, stall_timeout)
    texts = list(choose_texts(0).items())[:_SAMPLE_PROMPTS]
    prompts = [endpoint.tokenize(name, text) for name, text in texts]
    try:
        traces = endpoint.generate(prompts[:1], _SAMPLE_TOKENS // 4) + endpoint.generate(
            prompts[1:], _SAMPLE_TOKENS
        )
    except NotNumbers as error:
        return {"traces": [], "fault": error.message}
    return {"traces": _TRACES.dump_python(traces, mode="json"), "fault": None}


def compare_samples(
    candidate: Mapping[str, Any], reference: Mapping[str, Any], tolerance: float = 1.0
) -> Result:
    """Up to the first divergence of each answer. A sample with NaN agrees with none."""
    if fault := candidate["fault"] or reference["fault"]:
        return Result(others=[at_most("answers.finite", 1, 0, fault)])
    ours, theirs = (_TRACES.validate_python(sample["traces"]) for sample in (candidate, reference))
    noise = rounding_noise(ours) | rounding_noise(theirs)
    return Result(
        [Judged("reference", compare_by_prompt(ours, theirs), limits_for(noise, tolerance))], noise=noise
    )
