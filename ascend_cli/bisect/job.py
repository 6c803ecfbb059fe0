"""What one bisect was asked to do. It is stored, so that `--resume` needs no other option."""

import math
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any

from pydantic import ConfigDict, TypeAdapter

from ascend_cli.base.errors import UsageError
from ascend_cli.base.names import fold
from ascend_cli.base.secrets import redact
from ascend_cli.bisect.trials import SearchConfig
from ascend_cli.client.workload import LoadOptions, Workload, workload_from_json, workload_to_json
from ascend_cli.launch.options import LaunchOptions


@dataclass(frozen=True)
class AccuracyTest:
    """`ascend accuracy` as the test. Values are as typed."""

    reference: str
    checks: tuple[str, ...] = ()
    prompts: str | None = None
    reference_model: str | None = None


@dataclass(frozen=True)
class BisectJob:
    __pydantic_config__ = ConfigDict(extra="forbid", allow_inf_nan=False)

    options: LaunchOptions
    goal: SearchConfig
    workload: Workload = field(default_factory=Workload)
    command: str | None = None
    fail_regex: str | None = None
    stall_timeout: float | None = None
    accuracy: AccuracyTest | None = None
    tolerance: float = 1.0
    cwd: str = "."
    variables: Mapping[str, str | None] = field(default_factory=dict)
    """The shell's values of the variables that are switches."""
    idle_memory: Mapping[str, int] = field(default_factory=dict)
    """Megabytes in use on each chip before the first trial."""

    def to_json(self) -> dict[str, Any]:
        return {
            **vars(self),
            "options": self.options.to_json(),
            "goal": asdict(self.goal),
            "workload": workload_to_json(self.workload),
            "command": self.command and redact(self.command),
            "accuracy": self.accuracy and asdict(self.accuracy),
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "BisectJob":
        parts = {
            "options": LaunchOptions.from_json(stored["options"]),
            "workload": workload_from_json(stored["workload"], "The journal"),
        }
        return TypeAdapter(cls).validate_python({**stored, **parts})


# An engine's attempt runs the whole load, which gives a fault thousands of chances.
_ENGINE_ATTEMPTS = 3
_COMMAND_OPTIONS = ("tier", "fallbacks", "record", "virtual", "faults", "env")


@dataclass(frozen=True)
class BisectOptions:
    """Values are as typed."""

    command: str | None = None
    fail_regex: str | None = None
    stall_timeout: float | None = None
    confidence: float | None = None
    budget: int | None = None
    attempts: int | None = None
    no_hints: bool = False
    quick: bool = False
    accuracy: str | None = None
    accuracy_check: tuple[str, ...] = ()
    reference_model: str | None = None
    tolerance: float | None = None

    def __post_init__(self) -> None:
        for name in ("budget", "attempts", "tolerance"):
            if (value := getattr(self, name)) is not None and not 0 < value < math.inf:
                raise UsageError(f"--{name} must be above zero, not {value}.")
        if self.confidence is not None and not 0.5 <= self.confidence <= 0.9999:
            raise UsageError(f"--confidence must be from 0.5 to 0.9999, not {self.confidence}.", "Try 0.95.")

    def check_resuming(self, options: LaunchOptions, load: LoadOptions, out: object) -> None:
        kept = replace(self, budget=None, attempts=None, command=None)
        if (kept, options, load, out) != (BisectOptions(), LaunchOptions(), LoadOptions(), None):
            raise UsageError(
                "--resume takes its options from the journal.", "Beside it, give only --budget or --attempts."
            )

    def job(self, options: LaunchOptions, load: LoadOptions) -> BisectJob:
        if fold(options.record or "") == "off":
            raise UsageError(
                "bisect learns from the recorder which operators run.",
                "Leave out --record off. If recording hides the failure, bisect goes on without it.",
            )
        if self.command is None:
            self._check_launch(options, load)
        else:
            self._check_command(options, load)
        accuracy = None
        if self.accuracy is not None:
            accuracy = AccuracyTest(self.accuracy, self.accuracy_check, load.prompts, self.reference_model)
            load = replace(load, prompts=None)
        usual = SearchConfig()
        goal = SearchConfig(
            self.confidence or usual.confidence,
            self.budget or usual.budget,
            self.attempts or (_ENGINE_ATTEMPTS if self.command is None else usual.attempts),
            hints=not self.no_hints,
            thorough=not self.quick,
        )
        return BisectJob(
            options,
            goal,
            load.workload(),
            self.command,
            self.fail_regex,
            self.stall_timeout,
            accuracy,
            self.tolerance or 1,
        )

    def _check_launch(self, options: LaunchOptions, load: LoadOptions) -> None:
        if options.name_nothing:
            raise UsageError(
                "There is nothing to bisect. Each trial is a new start, so a running server will not do.",
                "Give a MODEL or --recipe, a --command, or --resume with the folder of an earlier run.",
            )
        if self.fail_regex is not None:
            raise UsageError("--fail-regex judges the output of a --command.", "Leave it out.")
        if self.accuracy is None and (self.accuracy_check or self.reference_model):
            raise UsageError("--accuracy-check and --reference-model need --accuracy.", "Add --accuracy cpu.")
        if self.accuracy is not None and (given := _given(load, ("seed", "prompts"))):
            raise UsageError(
                f"With --accuracy the checks are the load, so {given} does not apply.", "Leave it out."
            )
        if self.accuracy is not None and load.prompts == "-":
            raise UsageError("With --accuracy, --resume reads the prompts again.", "Give --prompts a file.")

    def _check_command(self, options: LaunchOptions, load: LoadOptions) -> None:
        if not (self.command or "").strip():
            raise UsageError("--command is empty.", "For example: --command 'python train.py'")
        given = _given(options, _COMMAND_OPTIONS) or _given(load, ("duration",))
        own = (
            "command",
            "fail_regex",
            "stall_timeout",
            "confidence",
            "budget",
            "attempts",
            "no_hints",
            "quick",
        )
        if given := given or _given(self, own):
            raise UsageError(
                f"{given} is for a launch of vLLM, and does not apply to --command.",
                "Put the whole command in quotes, as in --command 'python train.py'.",
            )
        if options.faults and options.virtual is None:
            raise UsageError("--fault works only on the virtual NPU.", "Add --virtual 310p3.")
        try:
            everything = self.fail_regex is not None and re.search(self.fail_regex, "")
        except re.error as error:
            raise UsageError(
                f"--fail-regex is no regular expression: {error}.", "Escape ( and [ with \\."
            ) from None
        if everything:
            raise UsageError(
                "--fail-regex matches the empty line.", "Give words that only a failing run prints."
            )


def _given(choices: LaunchOptions | LoadOptions | BisectOptions, allowed: tuple[str, ...]) -> str | None:
    """The first option that is set, and is not one of these."""
    spelled = {"model": "MODEL", "engine_args": "What follows --", "workarounds": "--no-workarounds"}
    for name in (option.name for option in fields(choices)):
        if name not in allowed and getattr(choices, name) != getattr(type(choices)(), name):
            return spelled.get(name, f"--{name.replace('_', '-')}")
    return None
