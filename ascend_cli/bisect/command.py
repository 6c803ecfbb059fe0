"""Any PyTorch program as the subject of the search, judged by its exit status, progress and output."""

import contextlib
import os
import re
import shlex
import time
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import psutil

from ascend_cli.base.durations import format_duration
from ascend_cli.base.errors import UsageError
from ascend_cli.base.findings import root_cause
from ascend_cli.base.process import Supervised
from ascend_cli.base.secrets import redact, redact_env
from ascend_cli.base.text import clean, tail
from ascend_cli.bisect import subject
from ascend_cli.bisect.job import BisectJob
from ascend_cli.bisect.subject import (
    Remedy,
    Show,
    as_first,
    by_cost,
    cards_at_fault,
    ineffective_operators,
    new_operators,
    recorder_suspects,
)
from ascend_cli.bisect.switches import (
    FailingLaunch,
    fallback_values,
    stall_scale,
    variable_switches,
    with_settings,
)
from ascend_cli.bisect.trials import Purpose, Switch, Trial, TrialResult, TrialSpec
from ascend_cli.launch import operators
from ascend_cli.launch.installation import python_path
from ascend_cli.launch.operators import Resolution, TierOptions
from ascend_cli.launch.options import changed
from ascend_cli.launch.target import find_target
from ascend_cli.launch.virtual_device import device_variables
from ascend_cli.logs import explain
from ascend_cli.monitor.log import EngineLog
from ascend_cli.monitor.watchdog import ProgressSample, Timeouts, Watchdog
from ascend_runtime import reports
from ascend_runtime.graph_rules import GraphMode
from ascend_runtime.recorder.suspects import State, rank_states
from ascend_runtime.startup import command_environment

LOG = "command.log"

_LOOK = 0.1
_CANNOT_RUN = (126, 127)
_EXCEPTION = re.compile(r"^(?:\[\w+\]: *)?([\w.]*(?:Error|Exception))\b.*", re.MULTILINE)


class CommandSubject:
    def __init__(self, job: BisectJob) -> None:
        self._job, options = job, job.options
        self.virtual = options.virtual is not None
        self._device: Mapping[str, str | None] = {}
        if self.virtual:
            target = find_target(options, os.environ, dry_run=False)
            path = python_path(virtual=True, inherited=os.environ.get("PYTHONPATH"))
            self._device = {**device_variables(target.soc, options.faults, os.environ), "PYTHONPATH": path}
        self._resolve(())

    def run(self, spec: TrialSpec, history: Sequence[Trial], folder: Path, show: Show) -> TrialResult:
        job, ranks = self._job, folder / "ranks"
        ranks.mkdir()
        level = (job.options.record or "device") if spec.recorded else "off"
        plan = self._resolve(fallback_values(spec.switches), level).plan
        env = command_environment(plan, ranks, self._environment(spec.switches))
        env["PYTHONUNBUFFERED"] = "1"
        timeouts = Timeouts(job.stall_timeout, stall_scale(spec.switches))
        with (
            contextlib.closing(_Output(folder / LOG, ranks, job.fail_regex)) as output,
            Supervised(["sh", "-c", job.command or ""], env, output.take) as process,
        ):
            hang = _watch(process, output, ranks, timeouts, job.workload.duration, show)
            status = process.status
            # A process that is still running may be a report behind.
            time.sleep(2 * reports.INTERVAL * (status is None))
            states, reported = rank_states(ranks), reports.read_reports(ranks)
        if status in _CANNOT_RUN and not history:
            raise UsageError(
                f"The command could not be run: {tail(folder / LOG, 500, 1)}", "Check --command."
            )
        failure, summary = _failure(output, hang, status)
        base = FailingLaunch(GraphMode.NONE, self._resolve)
        offers = new_operators(base, spec, bool(failure), reported, history)
        if not subject.offered(history):
            offers += variable_switches(env, job.options.env)
        result = TrialResult(
            offers=by_cost(offers),
            ineffective=ineffective_operators(
                spec, reported, not failure and spec.purpose is Purpose.CONFIRM
            ),
            command=self._line(env),
        )
        if plan.wraps_operators and not reported:
            why = "No Python process of the command imported torch with the plan in effect."
            fix = "It must keep PYTHONPATH and ASCEND_CLI_*, and not run python with -I, -E or -S."
            return replace(result, void=True, summary=" ".join(filter(None, [why, summary, fix])), offers=())
        if not failure:
            return result
        suspects = recorder_suspects(states)
        return replace(
            result,
            failure=as_first(failure, suspects, history),
            summary=summary,
            suspects=(suspects,),
            cards=cards_at_fault(states),
            card_count=len(reports.workers(reported)),
            details={**subject.details(states, reported), "launch": redact(job.command or "")},
        )

    def remedy(self, cure: Sequence[Switch], folder: Path) -> Remedy:
        plan, env = self._resolve(fallback_values(cure)).plan, self._environment(cure)
        if plan.wraps_operators:
            env = command_environment(plan, folder, env)
        return Remedy({"Run it with the cure:": self._line(env)}, _changes(env))

    def _resolve(self, fallbacks: tuple[str, ...], record: str = "off") -> Resolution:
        options = self._job.options
        choices = TierOptions(options.tier, (*options.fallbacks, *fallbacks), False, record)
        return operators.resolve(None, None, GraphMode.NONE, choices)

    def _environment(self, switches: Sequence[Switch]) -> dict[str, str]:
        return changed(os.environ, {**self._device, **with_settings(self._job.options, switches).env})

    def _line(self, env: Mapping[str, str]) -> str:
        changes = _changes(env)
        unset = [word for name, value in changes.items() if value is None for word in ("-u", name)]
        assigned = [f"{name}={value}" for name, value in changes.items() if value is not None]
        return shlex.join(["env", *unset, *assigned, "sh", "-c", redact(self._job.command or "")])


def _changes(env: Mapping[str, str]) -> dict[str, str | None]:
    ours = {k: v for k, v in env.items() if os.environ.get(k) != v and k != reports.VARIABLE}
    return {**dict.fromkeys(name for name in os.environ if name not in env), **redact_env(ours)}


class _Output:
    def __init__(self, path: Path, ranks: Path, pattern: str | None) -> None:
        self._log, self._pattern = EngineLog(path, ranks, ()), pattern and re.compile(pattern)
        self.path, self.close = path, self._log.close
        self.lines = 0
        self.matched: str | None = None

    def take(self, line: str) -> None:
        self._log.write(line)
        self.lines += 1
        if self._pattern and self.matched is None and self._pattern.search(clean(line)):
            self.matched = redact(clean(line))[:300]


def _watch(
    process: Supervised, output: _Output, ranks: Path, timeouts: Timeouts, duration: float | None, show: Show
) -> str | None:
    """Until it ends, matches, has run for `duration`, or hangs. Of a hang it returns a description."""
    start = time.monotonic()
    watchdog = Watchdog(timeouts, start)
    work: Hashable = None
    while process.wait(_LOOK) is None and output.matched is None:
        now, state = time.monotonic(), watchdog.state
        # Work on the CPU is progress, unless it is a busy wait for the device.
        if state.silent > state.limit / 4 and not any(
            state.state in (State.STALLED, State.WAITING) for state in rank_states(ranks)
        ):
            work = _cpu_ticks(process.pids())
        progress = output.lines, sum(report.progress for report in reports.read_reports(ranks))
        state = watchdog.look(now, ProgressSample(start, progress, work))
        if state.hung:
            return f"No output and no work on the device for {format_duration(state.without_token)}."
        if duration and now - start > duration and state.without_token < 2 * reports.INTERVAL:
            break
        show("running")
    return None


def _cpu_ticks(pids: Sequence[int]) -> int:
    """Of the main threads alone, since the recorder's own thread goes on in a stall."""
    used = 0.0
    for pid in pids:
        with contextlib.suppress(psutil.Error):
            main = min(psutil.Process(pid).threads(), key=lambda thread: thread.id)
            used += main.user_time + main.system_time
    return int(used * 20)


def _failure(output: _Output, hang: str | None, status: int | None) -> tuple[str | None, str]:
    if output.matched is not None:
        return "output", f"It printed: {output.matched}"
    if hang:
        return "hang", hang
    if not status:
        return None, ""
    cause = root_cause(explain.explain(output.path))
    raised = list(_EXCEPTION.finditer(tail(output.path, 100_000)))
    said = f"It exited with status {status}. {raised[-1][0][:300] if raised else tail(output.path, 300, 1)}"
    if cause and cause.id != "unknown-failure":
        return subject.crash(cause.id), said.strip()
    return f"exit {status}" + (f" ({raised[-1][1]})" if raised else ""), said.strip()
