"""From the options as typed to a job that is known to be possible, before any engine starts."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ascend_cli.accuracy.baseline import require_writable
from ascend_cli.accuracy.checks import GROUPS, choose_groups
from ascend_cli.accuracy.comparison import TOP_K
from ascend_cli.accuracy.config import DRAWS, CheckConfig, check_arguments
from ascend_cli.accuracy.endpoint import Endpoint, ServerFailed
from ascend_cli.accuracy.references import (
    CpuReference,
    Reference,
    ReferenceKind,
    config_for,
    read_reference,
    score_on_server,
)
from ascend_cli.accuracy.suite import CheckSuite, ReferenceResult
from ascend_cli.accuracy.tasks import LmEval, Task, plan_task
from ascend_cli.base.errors import UsageError
from ascend_cli.base.output import Progress
from ascend_cli.client.http import Server
from ascend_cli.hardware.host import Host
from ascend_cli.launch.launch import Launch
from ascend_cli.launch.options import LaunchOptions
from ascend_cli.launch.planner import plan_launch
from ascend_cli.launch.recipe import load_recipe


@dataclass(frozen=True)
class AccuracyOptions:
    """The command's options. None is "not given"."""

    options: LaunchOptions
    url: str | None = None
    api_key: str | None = field(default=None, repr=False)
    reference: str | None = None
    reference_key: str | None = field(default=None, repr=False)
    reference_model: str | None = None
    save: Path | None = None
    checks: Sequence[str] = ()
    skips: Sequence[str] = ()
    prompts: str | None = None
    tokens: int | None = None
    seed: int | None = None
    draws: int = DRAWS
    tolerance: float = 1.0
    step_tokens: int | None = None
    stall_timeout: float | None = None
    tasks: Sequence[str] = ()
    limit: int | None = None
    fewshot: int | None = None
    chat_template: bool | None = None
    eval_python: str | None = None


@dataclass(frozen=True)
class AccuracyJob:
    asked: AccuracyOptions
    config: CheckConfig
    reference: Reference
    candidate: Launch | Endpoint
    model: str
    """Its folder or hub id."""
    cpu: CpuReference | None = None
    second: Endpoint | None = None
    """The reference, where it is a running server."""
    tasks: tuple[Task, ...] = ()
    harness: LmEval | None = None

    @property
    def launch(self) -> Launch | None:
        return self.candidate if isinstance(self.candidate, Launch) else None

    @property
    def names(self) -> list[str]:
        """Those under which a baseline of this model may have been saved."""
        candidate = self.candidate
        served = candidate.served_model if isinstance(candidate, Launch) else candidate.model.name
        return [self.model, served, *filter(None, [self.asked.reference_model])]

    def reference_result(self, suite: CheckSuite, folder: Path, progress: Progress) -> ReferenceResult | None:
        """That of a reference which needs no start of the engine."""
        if self.reference.baseline:
            return self.reference.baseline.reference_result(suite.traces)
        if self.cpu:
            progress("scoring on the CPU")
            return self.cpu.reference_result(suite.traces, folder)
        if self.second:
            progress("scoring on the reference")
            return score_on_server(self.second, suite)
        return None

    def bisect_line(self, failed_groups: Sequence[str]) -> str:
        """A trial has one engine, so `decode` stands in for `speculation`: prefill never speculates."""
        asked = self.asked
        groups = ["decode" if group == "speculation" else group for group in failed_groups]
        # `answers` and `repeat` run with any check, but a NaN may have come from any of them.
        groups = list(dict.fromkeys(groups)) if all(group in GROUPS for group in groups) else []
        if "answers" in failed_groups and asked.checks:
            groups = [group for group in self.config.groups if group != "speculation"]
        reference = (
            self.reference.word if "reference" in (groups or ["reference"]) else ReferenceKind.NONE.value
        )
        own = ["--accuracy", reference, *(word for group in groups for word in ("--accuracy-check", group))]
        own += check_arguments(self.config.seed, asked.prompts, asked.tolerance, asked.reference_model)
        options = asked.options if self.launch else replace(asked.options, model=self.model)
        return shlex.join(["ascend", "bisect", *options.to_arguments(*own)])


def plan_job(asked: AccuracyOptions, machine: Host | None = None) -> AccuracyJob:
    machine = machine or Host.current()
    _refuse_contradictions(asked)
    groups = choose_groups(asked.checks, asked.skips)
    default = ReferenceKind.EAGER if asked.url is None and "reference" in groups else ReferenceKind.NONE
    typed = default.value if asked.reference is None else asked.reference
    reference = read_reference(typed, asked.reference_key, asked.reference_model)
    if reference.kind is not ReferenceKind.NONE and "reference" not in groups:
        raise UsageError("--reference is given, but its check is left out.", "Add --check reference.")
    config = config_for(reference, asked.seed, asked.prompts, asked.tokens)
    config = replace(config, groups=groups, draws=asked.draws, tolerance=asked.tolerance)
    if asked.save:
        require_writable(asked.save)
    job = (
        _for_launch(asked, config, reference, machine)
        if asked.url is None
        else _for_url(asked, asked.url, config, reference, machine)
    )
    if reference.baseline:
        reference.baseline.require_model(*job.names)
    if reference.server:
        job = replace(job, second=connect(reference.server, asked.stall_timeout))
    return _with_tasks(job, machine) if asked.tasks else job


def connect(server: Server, stall_timeout: float | None) -> Endpoint:
    try:
        return Endpoint.attach(server, stall_timeout)
    except ServerFailed as error:
        fix = f"Check that the server is ready, and the address in {server.url_option}."
        raise UsageError(error.message, fix) from None


def _require_logprobs(launch: Launch) -> None:
    if launch.headless:
        raise UsageError("This node has no server to ask.", "Start it with `ascend serve`, and check node 0.")
    if launch.pooling:
        raise UsageError(
            "A pooling model generates no tokens to compare.", "accuracy checks text generation."
        )
    if flag := launch.flag_against_logprobs(TOP_K):
        raise UsageError(
            f"accuracy needs a tokenizer and the top {TOP_K} raw logprobs, which --{flag} takes away.",
            f"Add --without {flag}",
        )


def _refuse_contradictions(asked: AccuracyOptions) -> None:
    if asked.url is None and asked.options.name_nothing:
        raise UsageError(
            "There is nothing to check.", "Give a MODEL to launch, --virtual 310p3, or --url URL."
        )
    if (
        asked.url is not None
        and replace(asked.options, model=None, recipe=None, python=None) != LaunchOptions()
    ):
        raise UsageError(
            "--url names a running server, which takes no launch options.",
            "Leave them out. Only --python (for --reference cpu) and --recipe (for its baselines) apply.",
        )
    if asked.url is None and asked.step_tokens:
        raise UsageError("--step-tokens describes a server at --url.", "Leave it out for a launch.")
    of_tasks = (asked.limit, asked.fewshot, asked.chat_template, asked.eval_python)
    if not asked.tasks and any(value is not None for value in of_tasks):
        raise UsageError(
            "--limit, --fewshot, --chat-template and --eval-python apply to a task.", "Add --task."
        )
    if not 0 < asked.tolerance <= 1000:
        raise UsageError(
            "--tolerance must be above 0 and at most 1000.", "1 keeps the limits; 2 doubles them."
        )


def _for_launch(
    asked: AccuracyOptions, config: CheckConfig, reference: Reference, machine: Host
) -> AccuracyJob:
    launch = plan_launch(asked.options.with_api_key(asked.api_key), machine)
    _require_logprobs(launch)
    if reference.kind is ReferenceKind.EAGER and launch.spans_nodes:
        raise UsageError(
            "The eager reference is a second start, which the other nodes would not follow.",
            "Save a baseline with --graph-mode none --reference none --save FILE, and use --reference FILE.",
        )
    if reference.kind in (ReferenceKind.EAGER, ReferenceKind.NONE) and asked.reference_model:
        raise UsageError(
            "--reference-model is for cpu, a URL or a baseline.", "Give --reference one of those."
        )
    cpu = (
        CpuReference.for_launch(launch, asked.reference_model)
        if reference.kind is ReferenceKind.CPU
        else None
    )
    return AccuracyJob(asked, config, reference, launch, launch.model.name, cpu)


def _for_url(
    asked: AccuracyOptions, url: str, config: CheckConfig, reference: Reference, machine: Host
) -> AccuracyJob:
    if reference.kind is ReferenceKind.EAGER:
        raise UsageError(
            "The server at --url cannot be started again in eager mode.",
            "Give --reference cpu, another server's URL, or a baseline.",
        )
    endpoint = connect(Server.at(url, asked.api_key, asked.options.model), asked.stall_timeout)
    model, cpu = endpoint.model.source, None
    if reference.kind is ReferenceKind.CPU:
        cpu = CpuReference.beside(asked.reference_model or model, asked.options.python, machine)
    return AccuracyJob(asked, config, reference, endpoint, model, cpu)


def _with_tasks(job: AccuracyJob, machine: Host) -> AccuracyJob:
    asked = job.asked
    baselines = load_recipe(asked.options.recipe).baselines if asked.options.recipe else ()
    names = dict.fromkeys(name.strip() for typed in asked.tasks for name in typed.split(","))
    tasks = tuple(plan_task(name, baselines, asked.fewshot, asked.chat_template) for name in names)
    engines = job.launch.target.python if job.launch and not job.launch.virtual else None
    return replace(job, tasks=tasks, harness=LmEval.find(tasks, asked.eval_python, engines, machine))
