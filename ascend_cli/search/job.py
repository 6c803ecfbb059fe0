"""What one bisect was asked to do. It is stored, so that `--resume` needs no other option."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from pydantic import ConfigDict, TypeAdapter

from ascend_cli.launch.options import LaunchOptions
from ascend_cli.load.replay import workload_from_json, workload_to_json
from ascend_cli.load.workload import Workload
from ascend_cli.search.logic.trials import Goal
from ascend_cli.secrets import redact


@dataclass(frozen=True)
class Accuracy:
    """`ascend accuracy` as the test. Values are as typed."""

    reference: str
    checks: tuple[str, ...] = ()
    prompts: str | None = None
    reference_model: str | None = None


@dataclass(frozen=True)
class Job:
    __pydantic_config__ = ConfigDict(extra="forbid", allow_inf_nan=False)

    options: LaunchOptions
    goal: Goal
    workload: Workload = field(default_factory=Workload)
    command: str | None = None
    fail_regex: str | None = None
    stall_timeout: float | None = None
    accuracy: Accuracy | None = None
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
    def from_json(cls, stored: Mapping[str, Any]) -> "Job":
        parts = {
            "options": LaunchOptions.from_json(stored["options"]),
            "workload": workload_from_json(stored["workload"], "The journal"),
        }
        return TypeAdapter(cls).validate_python({**stored, **parts})
