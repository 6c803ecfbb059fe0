"""Starting the engines of a run, one after another."""

import contextlib
import time
from collections.abc import Iterator
from pathlib import Path

from ascend_cli.accuracy.comparison import TOP_K
from ascend_cli.accuracy.endpoint import Endpoint, ServerFailed
from ascend_cli.accuracy.suite import Say
from ascend_cli.base.errors import AscendError, CannotTell, UsageError
from ascend_cli.base.findings import root_cause
from ascend_cli.hardware.detect import detect, wait_until_free
from ascend_cli.launch.launch import Launch
from ascend_cli.monitor.activity import Observer
from ascend_cli.monitor.handle import Engine
from ascend_cli.monitor.log import StartupStage
from ascend_cli.monitor.monitor import Trial
from ascend_cli.monitor.outcome import Failure, Outcome, Verdict
from ascend_cli.monitor.report import write_reports
from ascend_cli.monitor.watchdog import Timeouts
from ascend_runtime import reports


def require_logprobs(launch: Launch) -> None:
    flags = launch.flags
    if launch.headless:
        raise UsageError("This node has no server to ask.", "Start it with `ascend serve`, and check node 0.")
    if flags.get("runner") == "pooling":
        raise UsageError(
            "A pooling model generates no tokens to compare.", "accuracy checks text generation."
        )
    most = str(flags.get("max-logprobs", TOP_K))
    refusing = {
        "max-logprobs": most.isdecimal() and int(most) < TOP_K,
        "logprobs-mode": flags.get("logprobs-mode", "raw_logprobs") != "raw_logprobs",
        "skip-tokenizer-init": bool(flags.get("skip-tokenizer-init")),
    }
    for flag in filter(refusing.__getitem__, refusing):
        raise UsageError(
            f"accuracy needs a tokenizer and the top {TOP_K} raw logprobs, which --{flag} takes away.",
            f"Add --without {flag}",
        )


class _Starting(Observer):
    def __init__(self, title: str, say: Say) -> None:
        self._title, self._say = title, say

    def starting(self, stage: StartupStage) -> None:
        self._say(f"starting {self._title}: {stage.name}")


@contextlib.contextmanager
def running(
    launch: Launch, folder: Path, title: str, stall_timeout: float | None, say: Say
) -> Iterator[tuple[Trial, Endpoint]]:
    wait_until_free(launch.idle_memory, detect, say)
    with Trial(launch, folder, Timeouts(stall_timeout), _Starting(title, say)) as trial:
        if (ended := trial.ended) and ended.failure:
            write_reports(ended, folder, "accuracy")
            cause = root_cause(ended.evidence.findings)
            raise AscendError(
                f"{ended.failure.summary} {cause.title if cause else ''}".strip(),
                f"{cause.fix if cause else ''}\n  The evidence is in {folder}".strip(),
            )
        if (launch.plan.fallbacks or launch.plan.synchronised) and (problems := trial.engine.plan_problems()):
            raise CannotTell(
                f"A pass would not vouch for this launch: {problems[0]}",
                "On every node, ascend-npu-cli must be installed in the engine's environment.",
            )
        yield trial, Endpoint(trial.server, stall_timeout)


def keep_evidence(trial: Trial, failed: ServerFailed) -> None:
    """Stacks, recorder and log, before the engine is killed."""
    failure = Failure(Verdict.HANG if failed.hung else Verdict.CRASH, "accuracy", failed.message)
    outcome = trial.conclude(Outcome(failure, model=trial.engine.launch.served_model))
    write_reports(outcome, trial.engine.folder, "accuracy")


def doubts(engine: Engine) -> list[str]:
    """After the checks: what of the launch they did not put to the test."""
    time.sleep(2 * reports.INTERVAL)
    told, effective = engine.launch.graph_mode, engine.graph_mode()
    found = list(engine.launch.resolution.unused(engine.reports()))
    if effective and effective is not told:
        found.append(f"The graph mode in effect was {effective.name}, not {told.name}.")
    return found
