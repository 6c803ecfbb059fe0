"""From the load options of a command to a workload."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from ascend_cli.durations import parse_duration
from ascend_cli.errors import UsageError
from ascend_cli.load.prompts import read_prompts
from ascend_cli.load.replay import load_workload
from ascend_cli.load.request import KINDS
from ascend_cli.load.workload import Workload
from ascend_cli.names import choose


@dataclass(frozen=True)
class LoadChoices:
    """Values are as typed."""

    duration: str | None = None
    requests: int | None = None
    concurrency: int | None = None
    rate: float | None = None
    seed: int | None = None
    prompts: str | None = None
    replay: str | None = None
    only: tuple[str, ...] = ()
    skip: tuple[str, ...] = ()
    peak: int | None = None
    long_prompt: int | None = None

    def workload(self) -> Workload:
        """Other options win over a replayed workload."""
        workload = load_workload(self.replay) if self.replay is not None else Workload()
        shaping = (
            self.only or self.skip or any(v is not None for v in (self.concurrency, self.rate, self.prompts))
        )
        if workload.waves and shaping:
            raise UsageError(
                f"{self.replay} holds exact requests, which are sent as they are.",
                "With it, give only --requests or --duration, to repeat them.",
            )
        if self.duration is not None or self.requests is not None:
            duration = None if self.duration is None else parse_duration(self.duration, "--duration")
            workload = replace(workload, duration=duration, requests=self.requests)
        numbers = ("concurrency", "rate", "seed", "peak", "long_prompt")
        return replace(
            workload,
            prompts=workload.prompts if self.prompts is None else read_prompts(self.prompts),
            only=_kinds(self.only) or workload.only,
            without=_kinds(self.skip) or workload.without,
            **{name: getattr(self, name) for name in numbers if getattr(self, name) is not None},
        )


def _kinds(typed: Iterable[str]) -> tuple[str, ...]:
    known = {kind: kind for kind in KINDS}
    return tuple(choose(name, known, "kind of request") for names in typed for name in names.split(","))
