"""The checks as the test of a search, which runs many engines and starts them itself."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ascend_cli.accuracy.baseline import Baseline, load_baseline, save_baseline
from ascend_cli.accuracy.checks import Result
from ascend_cli.accuracy.endpoint import Endpoint, NotNumbers, ServerFailed
from ascend_cli.accuracy.exam import Shape
from ascend_cli.accuracy.examination import Examination, Say
from ascend_cli.accuracy.job import Asked, Job, plan_job
from ascend_cli.accuracy.launches import running
from ascend_cli.accuracy.references import Kind, admit, eager_options
from ascend_cli.errors import AscendError, CannotTell, UsageError
from ascend_cli.launch.launch import Launch
from ascend_cli.launch.options import LaunchOptions
from ascend_cli.launch.planner import plan_launch
from ascend_cli.load.server import Server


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
        try:
            if opinion := job.opinion(examined, self.folder, lambda _: None):
                examined.hear("reference", opinion)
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
