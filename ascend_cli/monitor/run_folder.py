"""Reading an earlier run's folder: its launch, its failure, and the requests that met it.

The folder may be of an older release, of `doctor --pid`, or of a `serve` that was killed before it wrote any
result. Whatever it lacks is None or empty.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from ascend_cli.base.errors import UsageError
from ascend_cli.base.findings import Finding
from ascend_cli.base.folders import RESULT
from ascend_cli.client.contrast import BatchDifference
from ascend_cli.client.replay import batch_workload, recent_workload
from ascend_cli.client.traffic import REQUESTS, TRAFFIC, Traffic, read_traffic
from ascend_cli.client.workload import Workload, load_workload
from ascend_cli.launch.stored import StoredLaunch, read_launch, start_folder
from ascend_cli.monitor.node_folders import saved_states
from ascend_cli.monitor.outcome import Failure, Verdict
from ascend_cli.report.files import read_stored
from ascend_runtime.recorder.suspects import rank_states, suspects

T = TypeVar("T")

_KEEP_FULL = (
    "That run kept only the shapes of its requests, so their text was made up, and the failure may depend on"
    " the real text. Serve with --keep-requests full until it happens again."
)


@dataclass(frozen=True)
class RunRecord:
    folder: Path
    """The folder of the start that failed, which in a bisect's folder is that of a trial."""
    launch: StoredLaunch | None = None
    failure: Failure | None = None
    suspects: tuple[str, ...] = ()
    """Operator names, likeliest first. There are none if the run had no recorder."""
    findings: tuple[Finding, ...] = ()
    traffic: Traffic | None = None
    sent: Workload | None = None
    """The load that the run sent itself. It comes before the black box, which saw only its shapes."""
    involved: Workload | None = None
    """Those of its own requests that met the failure."""

    @cached_property
    def workload(self) -> Workload | None:
        """The requests that led up to the failure, with their timing."""
        return self.sent or (recent_workload(self.traffic) if self.traffic else None)

    @cached_property
    def batch(self) -> Workload | None:
        """Only the requests that met the failure."""
        return self.involved or (batch_workload(self.traffic) if self.traffic else None)

    @property
    def differences(self) -> tuple[BatchDifference, ...]:
        """What set the failing batch apart, likeliest first."""
        return self.traffic.batch.differences if self.traffic and self.traffic.batch else ()

    @property
    def made_up(self) -> bool:
        """Whether the workloads have made-up prompts in place of the real ones."""
        return not self.sent and any(
            r.tokens is None for r in (self.traffic.requests if self.traffic else ())
        )

    @property
    def advice(self) -> str:
        """What to tell a user whose failure did not come back."""
        return _KEEP_FULL if self.made_up and self.failure else ""


def read_run(run: str | Path) -> RunRecord:
    """Raises UsageError for a folder that is not a run's, or whose launch or requests are damaged."""
    start = start_folder(run)
    result = read_stored(start / RESULT)
    # A plain `vllm serve` writes its black box straight into the folder that it is given.
    ranks = start / "ranks" if (start / "ranks").is_dir() else start
    traffic = TRAFFIC.load(start / REQUESTS) if (start / REQUESTS).exists() else read_traffic(ranks)
    launch, failure = read_launch(start), _failure(result)
    own = [
        load_workload(path) if path.exists() else None
        for path in (start / "workload.json", start / "failure.json")
    ]
    if not (launch or traffic or own[0]):
        raise UsageError(f"{run} holds neither a launch nor requests.", "Give --from the folder of a run.")
    if result:
        named = _valid(tuple[str, ...], result.get("suspects"))
    else:
        named = tuple(suspects(saved_states(start) or rank_states(ranks)))
    findings = (_valid(Finding, found) for found in _valid(list[Any], result.get("findings")) or ())
    return RunRecord(
        start,
        launch,
        failure,
        tuple(named or ()),
        tuple(filter(None, findings)),
        traffic,
        *own,
    )


def _failure(result: Mapping[str, Any]) -> Failure | None:
    if failure := _valid(Failure, result.get("failure")):
        return failure
    if result.get("state") == "hung" or result.get("verdict") == "hang":
        return Failure(Verdict.HANG, "no_progress", "The server was found hung.")
    return None


def _valid(kind: type[T], stored: object) -> T | None:
    try:
        return TypeAdapter(kind).validate_python(stored)
    except ValidationError:
        return None
