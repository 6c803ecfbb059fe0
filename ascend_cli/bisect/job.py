"""Checking the options of `ascend bisect`, and the job that they make.

The job is stored, so that `--resume` needs no other option.
"""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from pydantic import ConfigDict

from ascend_cli.base.durations import parse_duration
from ascend_cli.base.errors import UsageError
from ascend_cli.base.names import fold
from ascend_cli.base.options import given
from ascend_cli.base.secrets import redact
from ascend_cli.bisect.clues import Clues
from ascend_cli.bisect.options import BisectOptions
from ascend_cli.bisect.trials import OutageLoad, SearchConfig
from ascend_cli.client.workload import StoredWorkload, Workload, read_workload
from ascend_cli.launch.options import LaunchOptions
from ascend_cli.monitor.run_folder import RunRecord, read_run

# An engine's attempt runs the whole load, which gives a fault thousands of chances.
_ENGINE_ATTEMPTS = 3
_LAUNCH_OPTIONS_OF_A_COMMAND = ("tier", "fallbacks", "record", "virtual", "faults", "env")
_BESIDE_RESUME = ("resume", "budget", "attempts", "confidence", "gentlest", "time_limit", "command", "agreed")
_OUTPUT_OPTIONS = ("accuracy", "accuracy_check", "reference_model", "tolerance")


@dataclass(frozen=True)
class AccuracyTest:
    """`ascend accuracy` as the test. Values are as typed."""

    reference: str
    checks: tuple[str, ...] = ()
    prompts: str | None = None
    reference_model: str | None = None


@dataclass(frozen=True)
class BisectJob:
    """The names of the fields are keys of the journal."""

    __pydantic_config__ = ConfigDict(extra="forbid", allow_inf_nan=False)

    options: LaunchOptions
    goal: SearchConfig
    workload: StoredWorkload = field(default_factory=Workload)
    command: str | None = None
    fail_regex: str | None = None
    stall_timeout: float | None = None
    accuracy: AccuracyTest | None = None
    tolerance: float = 1.0
    cwd: str = "."
    variables: Mapping[str, str | None] = field(default_factory=dict)
    """The shell's values of the environment variables that bear on the engine."""
    all_variables: bool = False
    """Whether a setting that is not in `variables` was unset. Older journals kept only a few."""
    idle_memory: Mapping[str, int] = field(default_factory=dict)
    """Megabytes in use on each chip before the first trial."""
    secrets: tuple[str, ...] = ()
    """The names of the environment variables that must supply the secrets when the run is resumed."""
    suspects: tuple[str, ...] = ()
    """The user's guesses."""
    known_faults: bool = True
    outage: Clues | None = None
    """What the failure of the run that `--from` names had shown."""
    outage_load: OutageLoad | None = None

    def public(self) -> "BisectJob":
        """The same job without secrets, as the journal stores it."""
        return replace(self, options=self.options.public(), command=self.command and redact(self.command))


def plan_job(options: BisectOptions) -> BisectJob:
    _check_numbers(options)
    if fold(options.launch.record or "") == "off":
        raise UsageError(
            "bisect learns from the recorder which operators run.",
            "Leave out --record off. If recording hides the failure, bisect goes on without it.",
        )
    if options.suspects and options.no_hints:
        raise UsageError("--no-hints would ignore --suspect.", "Leave one of them out.")
    if options.command is None:
        _check_launch(options)
    else:
        _check_command(options)
    accuracy, load = None, options.load
    if options.accuracy is not None:
        accuracy = AccuracyTest(
            options.accuracy, options.accuracy_check, load.prompts, options.reference_model
        )
        load = replace(load, prompts=None)
    earlier = read_run(options.launch.from_run) if options.launch.from_run and not accuracy else None
    workload = read_workload(load, earlier.workload if earlier else None)
    usual = SearchConfig()
    goal = SearchConfig(
        options.confidence or usual.confidence,
        options.budget or usual.budget,
        options.attempts or (_ENGINE_ATTEMPTS if options.command is None else usual.attempts),
        hints=not options.no_hints,
        thorough=not options.quick,
        # Nothing can be tried in a command that runs, so its extras would otherwise never be tried.
        gentlest=options.gentlest or not (options.command is None or options.quick),
        insist=options.confidence is not None,
    )
    return BisectJob(
        options.launch,
        goal,
        workload,
        options.command,
        options.fail_regex,
        options.stall_timeout,
        accuracy,
        options.tolerance or 1,
        suspects=options.suspects,
        known_faults=options.known_faults,
        outage_load=_outage_load(earlier) if earlier and workload == earlier.workload else None,
    )


def _outage_load(run: RunRecord) -> OutageLoad:
    return OutageLoad(run.batch, run.differences, run.advice)


def check_resuming(options: BisectOptions, out: object) -> None:
    _check_numbers(options)
    usual = BisectOptions()
    beside = {name: getattr(options, name) for name in _BESIDE_RESUME}
    if out or options != replace(usual, **beside):
        raise UsageError(
            "--resume takes its options from the journal.",
            "Beside it, give only --budget, --attempts, --confidence, --gentlest or --time-limit.",
        )


def raised_goal(goal: SearchConfig, options: BisectOptions) -> SearchConfig:
    """The goal of a resumed run, with the options that were given beside `--resume`."""
    return replace(
        goal,
        budget=options.budget or goal.budget,
        attempts=options.attempts or goal.attempts,
        confidence=options.confidence or goal.confidence,
        insist=goal.insist or options.confidence is not None,
        thorough=goal.thorough or options.gentlest,
        gentlest=goal.gentlest or options.gentlest,
    )


def time_limit(options: BisectOptions) -> float | None:
    return None if options.time_limit is None else parse_duration(options.time_limit, "--time-limit")


def _check_numbers(options: BisectOptions) -> None:
    time_limit(options)
    if options.gentlest and options.quick:
        raise UsageError("--quick stops at the first cure, and --gentlest goes on.", "Leave one of them out.")
    for name in ("budget", "attempts", "tolerance"):
        if (value := getattr(options, name)) is not None and not 0 < value < math.inf:
            raise UsageError(f"--{name} must be above zero, not {value}.")
    if options.confidence is not None and not 0.5 <= options.confidence <= 0.9999:
        raise UsageError(f"--confidence must be from 0.5 to 0.9999, not {options.confidence}.", "Try 0.95.")


def _check_launch(options: BisectOptions) -> None:
    options.launch.require_launch(
        "For another program, give --command, and for an earlier search, --resume.",
        "A running server will not do, since bisect restarts it. "
        "`ascend doctor --url` saves its launch for --from.",
    )
    if options.fail_regex is not None:
        raise UsageError("--fail-regex judges the output of a --command.", "Leave it out.")
    if options.accuracy is None:
        if options.accuracy_check or options.reference_model:
            raise UsageError("--accuracy-check and --reference-model need --accuracy.", "Add --accuracy cpu.")
        return
    for name in given(options.load, but=("seed", "prompts")).values():
        raise UsageError(
            f"With --accuracy the checks are the load, so {name} does not apply.", "Leave it out."
        )
    if options.load.prompts == "-":
        raise UsageError("With --accuracy, --resume reads the prompts again.", "Give --prompts a file.")


def _check_command(options: BisectOptions) -> None:
    launch = options.launch
    if not (options.command or "").strip():
        raise UsageError("--command is empty.", "For example: --command 'python train.py'")
    arguments = {"MODEL": launch.model, "What follows --": launch.engine_args}
    for name in (
        *(name for name, value in arguments.items() if value),
        *given(launch, but=_LAUNCH_OPTIONS_OF_A_COMMAND).values(),
        *given(options.load, but=["duration"]).values(),
        *(name for field_name, name in given(options).items() if field_name in _OUTPUT_OPTIONS),
    ):
        raise UsageError(
            f"{name} is for a launch of vLLM, and does not apply to --command.",
            "Put the whole command in quotes, as in --command 'python train.py'.",
        )
    if launch.faults and launch.virtual is None:
        raise UsageError("--fault works only on the virtual NPU.", "Add --virtual 310p3.")
    try:
        everything = options.fail_regex is not None and re.search(options.fail_regex, "")
    except re.error as error:
        raise UsageError(
            f"--fail-regex is no regular expression: {error}.", "Escape ( and [ with \\."
        ) from None
    if everything:
        raise UsageError("--fail-regex matches the empty line.", "Give words that only a failing run prints.")
