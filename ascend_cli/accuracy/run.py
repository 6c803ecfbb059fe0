"""A whole run: the candidate first, then each other engine in turn, so that one card is enough."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from ascend_cli.accuracy.baseline import Baseline, save_baseline
from ascend_cli.accuracy.checks import choose_groups
from ascend_cli.accuracy.comparison import compare_by_prompt
from ascend_cli.accuracy.consistency import NotApplicable
from ascend_cli.accuracy.endpoint import Endpoint, ServerFailed
from ascend_cli.accuracy.exam import Shape
from ascend_cli.accuracy.examination import DRAFTS, Examination, Opinion, Say
from ascend_cli.accuracy.job import Job
from ascend_cli.accuracy.launches import doubts, keep_evidence, running
from ascend_cli.accuracy.references import Kind, admit, eager_options, server_opinion
from ascend_cli.accuracy.tasks import Scores, task_checks
from ascend_cli.errors import AscendError, CannotTell
from ascend_cli.launch.launch import Launch
from ascend_cli.launch.planner import plan_launch
from ascend_runtime.graph_rules import GraphMode


@dataclass
class Run:
    job: Job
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
            stall_timeout = job.exam.stall_timeout
            with running(
                candidate, self.folder / "candidate", "the engine", stall_timeout, self.say
            ) as started:
                trial, endpoint = started
                self.facts["graph mode"] = (trial.engine.graph_mode() or candidate.graph_mode).name
                self._examine(endpoint, Shape.of(candidate, trial.engine.log_path))
                if isinstance(self._examined.broken, ServerFailed):
                    keep_evidence(trial, self._examined.broken)
                    self.result.notes.append(f"The engine's stacks and log are in {trial.engine.folder}")
                elif not self._examined.broken:
                    self.result.notes += doubts(trial.engine)
        else:
            self._examine(candidate, Shape(step_tokens=job.asked.step_tokens))
        if self._examined.broken:
            done = {check.group for check in self.result.checks} | self.result.skipped.keys()
            self.result.skipped |= {
                g: "the server's answers were unusable" for g in job.exam.groups if g not in done
            }
        else:
            self._consult("reference", self._reference)
            self._consult("speculation", self._without_speculation)
        self._conclude()

    def _examine(self, endpoint: Endpoint, shape: Shape) -> None:
        job = self.job
        self._examined = Examination(endpoint, job.exam, shape, self.say)
        self.result = self._examined.result
        admit(job.reference, self._examined, job.names)
        self._examined.run()
        if self._examined.broken:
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

    def _consult(self, group: str, ask: Callable[[], Opinion]) -> None:
        if group not in self.job.exam.groups:
            return
        try:
            self._examined.hear(group, ask())
        except NotApplicable as reason:
            self.result.skipped[group] = str(reason)
        except AscendError as error:
            self._lose(group, error)

    def _lose(self, group: str, error: AscendError) -> None:
        """What the other checks found is kept."""
        self.result.skipped[group] = error.message
        self.doubt = self.doubt or CannotTell(f"The {group} check could not run. {error.message}", error.fix)

    def _reference(self) -> Opinion:
        job, examined = self.job, self._examined
        if opinion := job.opinion(examined, self.folder, self.say):
            return opinion
        if job.reference.kind is Kind.NONE or job.launch is None:
            raise NotApplicable("there is none, so a fault that is the same every way goes unseen")
        shared = (
            "is this very launch"
            if job.launch.graph_mode is GraphMode.NONE
            else "has the same kernels and tiers"
        )
        self.result.notes.append(f"The eager reference {shared}. To check the kernels, use --reference cpu.")
        launch, folder = plan_launch(eager_options(job.launch.options)), self.folder / "reference"
        with running(launch, folder, "the reference", job.exam.stall_timeout, self.say) as (_, endpoint):
            self.say("scoring on the reference")
            return server_opinion(endpoint, examined)

    def _without_speculation(self) -> Opinion:
        job, examined = self.job, self._examined
        if job.launch is None or (examined.shape.drafts and job.launch.spans_nodes):
            raise NotApplicable("it needs a second start; `decode` sets any speculation against prefill")
        if not examined.shape.drafts:
            raise NotApplicable("the launch does not speculate")
        if self._drafted == 0:
            raise NotApplicable("the server proposed no draft")
        launch = plan_launch(job.launch.options.with_flags({"speculative-config": None}))
        folder, title = self.folder / "no-speculation", "it without speculation"
        with running(launch, folder, title, job.exam.stall_timeout, self.say) as (_, endpoint):
            self.say("generating without speculation")
            plain = endpoint.generate(examined.prompts, job.exam.tokens)
            endpoint.spell(token for trace in plain for token in trace.tokens)
        return Opinion(compare_by_prompt(examined.traces, plain), words=endpoint.words)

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
            save_baseline(Baseline.of(self._examined, self.job.model, self._origin()), asked.save)
            self.saved = asked.save.absolute()

    def _origin(self) -> str:
        launch, where = self.job.launch, "a server at --url"
        if launch:
            chip = f"{'virtual ' * launch.virtual}{launch.soc.name}"
            where = f"{chip}, vllm-ascend {launch.release.version}, {self.facts['graph mode']}"
        return f"{where}, {time.strftime('%Y-%m-%d')}"
