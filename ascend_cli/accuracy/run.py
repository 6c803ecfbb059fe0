"""A whole run: the candidate first, then each other engine in turn, so that one card is enough."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ascend_cli.accuracy.baseline import Baseline, load_baseline, save_baseline
from ascend_cli.accuracy.checks import CheckResults, choose_groups
from ascend_cli.accuracy.comparison import compare_by_prompt
from ascend_cli.accuracy.config import Batching
from ascend_cli.accuracy.consistency import NotApplicable
from ascend_cli.accuracy.endpoint import Endpoint, NotNumbers, ServerFailed
from ascend_cli.accuracy.job import AccuracyJob, AccuracyOptions, plan_job
from ascend_cli.accuracy.launches import doubts, keep_evidence, running
from ascend_cli.accuracy.references import ReferenceKind, eager_options, score_on_server, validate_reference
from ascend_cli.accuracy.suite import DRAFTS, CheckSuite, ReferenceResult, Say
from ascend_cli.accuracy.tasks import Scores, task_checks
from ascend_cli.base.errors import AscendError, CannotTell, UsageError
from ascend_cli.client.http import Server
from ascend_cli.launch.launch import Launch
from ascend_cli.launch.options import LaunchOptions
from ascend_cli.launch.planner import plan_launch
from ascend_runtime.graph_rules import GraphMode


@dataclass
class AccuracyRun:
    job: AccuracyJob
    folder: Path
    say: Say = field(repr=False)
    facts: dict[str, str] = field(default_factory=dict)
    scores: list[Scores] = field(default_factory=list)
    saved: Path | None = None
    doubt: AscendError | None = None
    """Why checks that all passed are still no pass."""

    def execute(self) -> None:
        job, candidate = self.job, self.job.candidate
        if isinstance(candidate, Launch):
            stall_timeout = job.config.stall_timeout
            with running(
                candidate, self.folder / "candidate", "the engine", stall_timeout, self.say
            ) as started:
                trial, endpoint = started
                self.facts["graph mode"] = (trial.engine.graph_mode() or candidate.graph_mode).name
                self._examine(endpoint, Batching.of(candidate, trial.engine.log_path))
                if isinstance(self._suite.broken, ServerFailed):
                    keep_evidence(trial, self._suite.broken)
                    self.result.notes.append(f"The engine's stacks and log are in {trial.engine.folder}")
                elif not self._suite.broken:
                    self.result.notes += doubts(trial.engine)
        else:
            self._examine(candidate, Batching(step_tokens=job.asked.step_tokens))
        if self._suite.broken:
            done = {check.group for check in self.result.checks} | self.result.skipped.keys()
            self.result.skipped |= {
                g: "the server's answers were unusable" for g in job.config.groups if g not in done
            }
        else:
            self._consult("reference", self._reference)
            self._consult("speculation", self._without_speculation)
        self._conclude()

    def _examine(self, endpoint: Endpoint, shape: Batching) -> None:
        job = self.job
        self._suite = CheckSuite(endpoint, job.config, shape, self.say)
        self.result = self._suite.result
        validate_reference(job.reference, self._suite, job.names)
        self._suite.run()
        if self._suite.broken:
            return
        self._drafted = endpoint.counter(DRAFTS) if shape.drafts else None
        for number in range(len(job.tasks)):
            try:
                self._run_task(number, endpoint)
            except AscendError as error:
                self._lose(f"task {job.tasks[number].name}", error)

    def _run_task(self, number: int, endpoint: Endpoint) -> None:
        job, launch, task = self.job, self.job.launch, self.job.tasks[number]
        assert job.harness is not None
        tokenizer = next(
            (name for name in (job.model, job.asked.reference_model) if name and Path(name).is_dir()), None
        )
        if launch:
            tokenizer = str(launch.flags.get("tokenizer") or launch.model.folder or launch.model.argument)
        trusting = bool(launch and launch.flags.get("trust-remote-code"))
        folder = self.folder / f"task-{number + 1}"
        self.scores.append(
            job.harness.run(task, endpoint, tokenizer, job.asked.limit, folder, self.say, trusting)
        )
        self.result.others += task_checks(self.scores[-1])
        if not task.baselines:
            self.result.notes.append(
                f"{task.name} was scored but not gated: no --recipe has a baseline for it."
            )

    def _consult(self, group: str, ask: Callable[[], ReferenceResult]) -> None:
        if group not in self.job.config.groups:
            return
        try:
            self._suite.add_reference(group, ask())
        except NotApplicable as reason:
            self.result.skipped[group] = str(reason)
        except AscendError as error:
            self._lose(group, error)

    def _lose(self, group: str, error: AscendError) -> None:
        """What the other checks found is kept."""
        self.result.skipped[group] = error.message
        self.doubt = self.doubt or CannotTell(f"The {group} check could not run. {error.message}", error.fix)

    def _reference(self) -> ReferenceResult:
        job, suite = self.job, self._suite
        if reference_result := job.reference_result(suite, self.folder, self.say):
            return reference_result
        if job.reference.kind is ReferenceKind.NONE or job.launch is None:
            raise NotApplicable("there is none, so a fault that is the same every way goes unseen")
        shared = (
            "is this very launch"
            if job.launch.graph_mode is GraphMode.NONE
            else "has the same kernels and tiers"
        )
        self.result.notes.append(f"The eager reference {shared}. To check the kernels, use --reference cpu.")
        launch, folder = plan_launch(eager_options(job.launch.options)), self.folder / "reference"
        with running(launch, folder, "the reference", job.config.stall_timeout, self.say) as (_, endpoint):
            self.say("scoring on the reference")
            return score_on_server(endpoint, suite)

    def _without_speculation(self) -> ReferenceResult:
        job, suite = self.job, self._suite
        if job.launch is None or (suite.shape.drafts and job.launch.spans_nodes):
            raise NotApplicable("it needs a second start; `decode` sets any speculation against prefill")
        if not suite.shape.drafts:
            raise NotApplicable("the launch does not speculate")
        if self._drafted == 0:
            raise NotApplicable("the server proposed no draft")
        launch = plan_launch(job.launch.options.with_flags({"speculative-config": None}))
        folder, title = self.folder / "no-speculation", "it without speculation"
        with running(launch, folder, title, job.config.stall_timeout, self.say) as (_, endpoint):
            self.say("generating without speculation")
            plain = endpoint.generate(suite.prompts, job.config.tokens)
            endpoint.detokenize(token for trace in plain for token in trace.tokens)
        return ReferenceResult(compare_by_prompt(suite.traces, plain), words=endpoint.words)

    def _conclude(self) -> None:
        asked, result = self.job.asked, self.result
        for group in choose_groups(asked.checks) if asked.checks else ():
            if group in result.skipped and not self.doubt:
                reason = result.skipped[group]
                self.doubt = CannotTell(
                    f"--check {group} could not run: {reason}.", "Change that, or leave it out."
                )
        if asked.save and (self.doubt or not result.passed):
            result.notes.append(f"{asked.save} was not written: only a run that passes makes a baseline.")
        elif asked.save:
            save_baseline(Baseline.of(self._suite, self.job.model, self._origin()), asked.save)
            self.saved = asked.save.absolute()

    def _origin(self) -> str:
        launch, where = self.job.launch, "a server at --url"
        if launch:
            chip = f"{'virtual ' * launch.virtual}{launch.soc.name}"
            where = f"{chip}, vllm-ascend {launch.release.version}, {self.facts['graph mode']}"
        return f"{where}, {time.strftime('%Y-%m-%d')}"


@dataclass(frozen=True)
class AccuracyGate:
    job: AccuracyJob
    folder: Path

    def judge(self, server: Server, launch: Launch, stall_timeout: float | None = None) -> CheckResults:
        """Starts no engine. Raises ServerFailed if this one hangs or dies: a failure of another kind."""
        job = self.job
        suite = CheckSuite(Endpoint(server, stall_timeout), job.config, Batching.of(launch))
        validate_reference(job.reference, suite, job.names)
        suite.run()
        if isinstance(suite.broken, ServerFailed):
            raise suite.broken
        if suite.broken:
            return suite.result
        try:
            if reference_result := job.reference_result(suite, self.folder, lambda _: None):
                suite.add_reference("reference", reference_result)
        except (NotNumbers, ServerFailed) as error:
            raise CannotTell(f"The reference failed. {error.message}", "Start it again.") from error
        return suite.result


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
) -> AccuracyGate:
    """Call it while no engine runs: `eager` starts one, unless `folder` already has its answers."""
    asked = AccuracyOptions(
        options, reference=reference, reference_model=reference_model, checks=checks, prompts=prompts
    )
    job = plan_job(replace(asked, seed=seed or None, tolerance=tolerance))
    if checks and "speculation" in job.config.groups:
        raise UsageError(
            "The speculation check needs a second engine in every trial.", "Use the decode check."
        )
    folder.mkdir(parents=True, exist_ok=True)
    if job.reference.kind is ReferenceKind.EAGER:
        path = folder / "eager-baseline.json"
        if not path.exists():
            save_baseline(_eager_baseline(job, folder / "eager-reference", say or (lambda _: None)), path)
        job = replace(job, reference=replace(job.reference, baseline=load_baseline(path)))
    return AccuracyGate(job, folder)


def _eager_baseline(job: AccuracyJob, folder: Path, say: Say) -> Baseline:
    launch = plan_launch(eager_options(job.asked.options))
    try:
        with running(launch, folder, "the eager reference", None, say) as (_, endpoint):
            suite = CheckSuite(endpoint, replace(job.config, groups=("decode",)), Batching.of(launch), say)
            suite.run()
    except AscendError as error:
        raise CannotTell(f"The eager reference failed. {error.message}", error.fix) from error
    if not suite.result.passed:
        raise CannotTell(
            f"Eager mode is no reference, since it fails too: {suite.result.summary}",
            "Use cpu, or a baseline from a healthy launch.",
        )
    return Baseline.of(suite, job.model, "the same launch in eager mode")
