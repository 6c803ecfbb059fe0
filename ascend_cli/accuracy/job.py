"""Checking the options of `ascend accuracy`, and making a job of them before any engine starts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ascend_cli.accuracy.baseline import require_writable
from ascend_cli.accuracy.checks import choose_groups
from ascend_cli.accuracy.comparison import TOP_K
from ascend_cli.accuracy.config import CheckConfig, check_arguments
from ascend_cli.accuracy.endpoint import Endpoint, ServerFailed
from ascend_cli.accuracy.locate import why_not_located
from ascend_cli.accuracy.options import GENERATION_GROUPS, GROUPS, AccuracyOptions
from ascend_cli.accuracy.references import (
    CpuReference,
    Reference,
    ReferenceKind,
    compare_with_server,
    config_for,
    read_reference,
)
from ascend_cli.accuracy.suite import CheckSuite, ReferenceResult, Suite
from ascend_cli.accuracy.tasks import LmEval, Task, plan_task
from ascend_cli.base import shell
from ascend_cli.base.errors import UsageError
from ascend_cli.base.output import Progress
from ascend_cli.base.text import STDIN
from ascend_cli.client.http import Server
from ascend_cli.hardware.host import Host
from ascend_cli.launch.launch import Launch
from ascend_cli.launch.options import LaunchOptions
from ascend_cli.launch.planner import plan_launch
from ascend_cli.launch.recipe import load_recipe


@dataclass(frozen=True)
class AccuracyJob:
    options: AccuracyOptions
    config: CheckConfig
    reference: Reference
    candidate: Launch | Endpoint
    model: str
    """The model's folder or hub id."""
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
        """The names under which a baseline of this model may have been saved."""
        candidate = self.candidate
        served = candidate.served_model if isinstance(candidate, Launch) else candidate.model.name
        return [self.model, served, *filter(None, [self.options.reference_model])]

    def compare_with_reference(
        self, suite: Suite, folder: Path, progress: Progress
    ) -> ReferenceResult | None:
        """Compares the answers with a reference that needs no start of the engine, if the job has one."""
        if self.reference.baseline:
            return self.reference.baseline.compare(suite)
        if self.cpu:
            assert isinstance(suite, CheckSuite)
            progress("scoring on the CPU")
            return self.cpu.score(suite.traces, folder)
        if self.second:
            progress("scoring on the reference")
            return compare_with_server(self.second, suite)
        return None

    def bisect_line(self, failed_groups: Sequence[str], suspect: str | None = None) -> str:
        """The `ascend bisect` command that looks for the cause of these failed checks.

        A trial has one engine, so `decode` stands in for `speculation`: prefill never speculates.
        """
        options = self.options
        groups = ["decode" if group == "speculation" else group for group in failed_groups]
        groups = [group for group in groups if group != "locate"]
        # `answers` and `repeat` run with any check, but a NaN may have come from any of them.
        groups = list(dict.fromkeys(groups)) if all(group in GROUPS for group in groups) else []
        if "answers" in failed_groups and options.checks:
            groups = [group for group in self.config.groups if group != "speculation"]
        reference = (
            self.reference.word if "reference" in (groups or ["reference"]) else ReferenceKind.NONE.value
        )
        if list(failed_groups) == ["locate"]:
            # The server agrees with itself, so only other kernels can show that it is wrong.
            reference = ReferenceKind.CPU.value
        own = ["--accuracy", reference, *(word for group in groups for word in ("--accuracy-check", group))]
        own += check_arguments(self.config.seed, options.prompts, options.tolerance, options.reference_model)
        own += ["--suspect", suspect] if suspect else []
        launch = options.launch if self.launch else replace(options.launch, model=self.model)
        return shell.join(["ascend", "bisect", *launch.to_arguments(*own)])


def plan_job(options: AccuracyOptions, machine: Host | None = None) -> AccuracyJob:
    machine = machine or Host.current()
    options = replace(options, save=options.save and machine.user_path(options.save))
    _refuse_contradictions(options)
    groups = choose_groups(options.checks, options.skips)
    # Locating compares graphs with eager mode within one start.
    starts_again = options.url is None and "reference" in groups and not options.locate
    default = ReferenceKind.EAGER if starts_again else ReferenceKind.NONE
    typed = default.value if options.reference is None else options.reference
    reference = read_reference(typed, machine, options.reference_key, options.reference_model)
    if reference.kind is not ReferenceKind.NONE and "reference" not in groups:
        raise UsageError("--reference is given, but its check is left out.", "Add --check reference.")
    prompts = options.prompts
    if prompts is not None and prompts != STDIN:
        prompts = str(machine.user_path(prompts))
    config = config_for(reference, options.seed, prompts, options.tokens)
    config = replace(config, groups=groups, draws=options.draws, tolerance=options.tolerance)
    if options.save:
        require_writable(options.save)
    job = (
        _for_launch(options, config, reference, machine)
        if options.url is None
        else _for_url(options, options.url, config, reference, machine)
    )
    if reference.baseline:
        reference.baseline.require_model(*job.names)
    if reference.server:
        job = replace(job, second=connect(reference.server, options.stall_timeout))
    return _with_tasks(job, machine) if options.tasks else job


def connect(server: Server, stall_timeout: float | None) -> Endpoint:
    try:
        return Endpoint.attach(server, stall_timeout)
    except ServerFailed as error:
        fix = f"Check that the server has started, and the host and port in {server.url_option}."
        raise UsageError(error.message, fix) from None


def refuse_for_pooling(options: AccuracyOptions, reference: Reference) -> None:
    """Refuses the options that cannot apply to a pooling model."""
    if reference.kind is ReferenceKind.CPU:
        raise UsageError(
            "There is no cpu reference for a pooling model: transformers does not know how vLLM pools it.",
            "Use eager, another server's URL, or a baseline saved on a machine that you trust.",
        )
    chosen = choose_groups(options.checks) if options.checks else ()
    asked = {
        "--task": bool(options.tasks),
        "--tokens": options.tokens is not None,
        **{f"The {group} check": group in chosen for group in GENERATION_GROUPS},
    }
    if what := next((what for what, given in asked.items() if given), None):
        raise UsageError(f"{what} needs generated tokens, and a pooling model has none.", "Leave it out.")


def _require_logprobs(launch: Launch) -> None:
    if flag := launch.flag_against_logprobs(TOP_K):
        raise UsageError(
            f"accuracy needs a tokenizer and the top {TOP_K} raw logprobs, which --{flag} takes away.",
            f"Add --without {flag}",
        )


def _refuse_contradictions(options: AccuracyOptions) -> None:
    if options.url is None:
        options.launch.require_launch("For a running server, give --url.")
    if (
        options.url is not None
        and replace(options.launch, model=None, recipe=None, python=None) != LaunchOptions()
    ):
        raise UsageError(
            "--url names a running server, which takes no launch options.",
            "Leave them out. Only --python (for --reference cpu) and --recipe (for its baselines) apply.",
        )
    if options.url is not None and options.locate:
        raise UsageError(
            "--locate works inside an engine that ascend starts, and --url names a running server.",
            "Stop the server, and give its MODEL or --recipe in place of --url.",
        )
    if options.url is None and options.step_tokens:
        raise UsageError("--step-tokens describes a server at --url.", "Leave it out for a launch.")
    of_tasks = (options.limit, options.fewshot, options.chat_template, options.eval_python)
    if not options.tasks and any(value is not None for value in of_tasks):
        raise UsageError(
            "--limit, --fewshot, --chat-template and --eval-python apply to a task.", "Add --task."
        )
    if not 0 < options.tolerance <= 1000:
        raise UsageError(
            "--tolerance must be above 0 and at most 1000.", "1 keeps the limits; 2 doubles them."
        )


def _for_launch(
    options: AccuracyOptions, config: CheckConfig, reference: Reference, machine: Host
) -> AccuracyJob:
    launch = plan_launch(options.launch.with_api_key(options.api_key), machine)
    if launch.headless:
        raise UsageError("This node has no server to ask.", "Start it with `ascend serve`, and check node 0.")
    if options.locate and (reason := why_not_located(launch)):
        raise UsageError(
            f"--locate cannot work in this launch. {reason}",
            "Leave it out. `ascend bisect --accuracy` searches by starting the engine again.",
        )
    if launch.pooling:
        refuse_for_pooling(options, reference)
    else:
        _require_logprobs(launch)
    if reference.kind is ReferenceKind.EAGER and launch.spans_nodes:
        raise UsageError(
            "The eager reference is a second start, which the other nodes would not follow.",
            "Start all the nodes from here with --hosts. Or save a baseline with --graph-mode none "
            "--reference none --save FILE, and use --reference FILE.",
        )
    if reference.kind in (ReferenceKind.EAGER, ReferenceKind.NONE) and options.reference_model:
        raise UsageError(
            "--reference-model is for cpu, a URL or a baseline.", "Give --reference one of those."
        )
    cpu = (
        CpuReference.for_launch(launch, options.reference_model)
        if reference.kind is ReferenceKind.CPU
        else None
    )
    return AccuracyJob(options, config, reference, launch, launch.model.name, cpu)


def _for_url(
    options: AccuracyOptions, url: str, config: CheckConfig, reference: Reference, machine: Host
) -> AccuracyJob:
    if reference.kind is ReferenceKind.EAGER:
        raise UsageError(
            "The server at --url cannot be started again in eager mode.",
            "Give --reference cpu, another server's URL, or a baseline.",
        )
    endpoint = connect(Server.at(url, options.api_key, options.launch.model), options.stall_timeout)
    # lm-eval and the cpu reference are looked for next, which would be in vain for a pooling model.
    if (options.tasks or reference.kind is ReferenceKind.CPU) and not endpoint.route.generates:
        refuse_for_pooling(options, reference)
    model, cpu = endpoint.model.source, None
    if reference.kind is ReferenceKind.CPU:
        cpu = CpuReference.for_server(options.reference_model or model, options.launch.python, machine)
    return AccuracyJob(options, config, reference, endpoint, model, cpu)


def _with_tasks(job: AccuracyJob, machine: Host) -> AccuracyJob:
    options = job.options
    launch = options.launch
    baselines = load_recipe(launch.recipe, machine, launch).baselines if launch.recipe else ()
    names = dict.fromkeys(name.strip() for typed in options.tasks for name in typed.split(","))
    tasks = tuple(plan_task(name, baselines, options.fewshot, options.chat_template) for name in names)
    engine_python = job.launch.target.python if job.launch and not job.launch.virtual else None
    return replace(job, tasks=tasks, harness=LmEval.find(tasks, options.eval_python, engine_python, machine))
