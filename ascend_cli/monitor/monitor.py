"""A trial: Launch + Workload -> Outcome, with the evidence saved before anything is killed."""

import contextlib
import gc
import resource
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import uvloop

from ascend_cli.base.errors import UsageError
from ascend_cli.base.findings import root_cause
from ascend_cli.base.signals import stop_on_signals
from ascend_cli.client.http import Server
from ascend_cli.client.mix import ServerLimits
from ascend_cli.client.workload import MOST_IN_FLIGHT, Workload, save_workload
from ascend_cli.launch.launch import Launch
from ascend_cli.monitor import evidence
from ascend_cli.monitor.activity import Observer
from ascend_cli.monitor.handle import Engine
from ascend_cli.monitor.load import Target, drive
from ascend_cli.monitor.outcome import Evidence, Interrupted, Outcome, Verdict
from ascend_cli.monitor.processes import EngineInside
from ascend_cli.monitor.startup import watch_start
from ascend_cli.monitor.watchdog import Timeouts
from ascend_runtime import reports

DEFAULT_TIMEOUTS = Timeouts()
QUIET = Observer()

# The virtual NPU prefills on the host's CPU.
_VIRTUAL_LONG_PROMPT = 600
_LAST_WORDS = 3.0


def run_trial(
    launch: Launch,
    workload: Workload,
    folder: Path,
    timeouts: Timeouts = DEFAULT_TIMEOUTS,
    observer: Observer = QUIET,
) -> Outcome:
    """Start the engine, run the load, and end every process. Raises `Interrupted` on Ctrl-C or SIGTERM."""
    with Trial(launch, folder, timeouts, observer) as trial:
        return trial.run(workload)


def run_load(
    server: Server,
    workload: Workload,
    folder: Path | None = None,
    timeouts: Timeouts = DEFAULT_TIMEOUTS,
    observer: Observer = QUIET,
) -> Outcome:
    """The same against a server that is not ours, of which only the outside can be seen."""

    def conclude(outcome: Outcome) -> Outcome:
        facts = {"Server": server.root, "Model": outcome.model}
        target = ("--url", server.root, *filter(None, [server.model]))
        return replace(outcome, evidence=Evidence(facts, target=target))

    return _run(Target(server), workload, folder, timeouts, observer, conclude)


class Trial:
    """One start of an engine, for any number of workloads.

        with Trial(launch, folder) as trial:
            first, second = trial.run(greedy), trial.run(sampled)

    After a hang or a crash, at start-up too, `run` sends nothing and gives that outcome again.
    """

    def __init__(
        self,
        launch: Launch,
        folder: Path,
        timeouts: Timeouts = DEFAULT_TIMEOUTS,
        observer: Observer = QUIET,
        echo: Callable[[str], None] | None = None,
    ) -> None:
        self.engine = Engine(launch, folder, echo)
        self.server = Server(launch.url, launch.api_key, launch.served_model, ours=True)
        self.shape = shape_of(launch)
        self.ended: Outcome | None = None
        """The hang or crash that has made the engine useless."""
        self._timeouts, self._observer = timeouts, observer

    def __enter__(self) -> "Trial":
        with contextlib.ExitStack() as stack:
            stack.enter_context(self.engine)
            stack.callback(self.engine.stop, grace=0)
            if failure := watch_start(self.engine, self._timeouts, self._observer):
                self.conclude(Outcome(failure, model=self.engine.launch.served_model))
            stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self.engine.stop(grace=0 if self.ended else 5)

    def run(self, workload: Workload) -> Outcome:
        if self.ended:
            return self.ended
        if self.engine.launch.headless:
            raise UsageError("This node has no HTTP server to send load to.", "Run it on node 0.")
        target = Target(self.server, self.shape, EngineInside(self.engine))
        return _run(target, workload, self.engine.folder, self._timeouts, self._observer, self.conclude)

    def conclude(self, outcome: Outcome) -> Outcome:
        """Adds what the engine has to say. After a failure, that is all the evidence."""
        engine, failure = self.engine, outcome.failure
        if failure:
            self._observer.note(f"{failure.verdict.value}: {failure.summary} Saving the evidence.")
        # The ranks' reports are a moment behind, and a dying engine has yet to write its traceback.
        end = time.monotonic() + (_LAST_WORDS if failure and failure.verdict is Verdict.CRASH else 0)
        time.sleep(0 if failure and failure.verdict is Verdict.HANG else 2 * reports.INTERVAL)
        while engine.status is None and time.monotonic() < end:
            time.sleep(reports.INTERVAL)
        held = evidence.collect(engine) if failure else evidence.describe(engine)
        cause = root_cause(held.findings)
        if failure and failure.verdict is Verdict.CRASH and cause:
            failure = replace(failure, cause=cause.id)
        outcome = replace(
            outcome, failure=failure, evidence=held, reports=tuple(engine.reports()), folder=engine.folder
        )
        if outcome.workload:
            plan = engine.launch.plan
            unused = [] if failure else engine.launch.resolution.unused(outcome.reports)
            void = tuple(engine.plan_problems()) if plan.fallbacks or plan.synchronised else ()
            outcome = replace(outcome, void=void, notes=(*outcome.notes, *void, *unused))
        if failure and failure.verdict in (Verdict.HANG, Verdict.CRASH):
            self.ended = outcome
        return outcome


def shape_of(launch: Launch) -> ServerLimits:
    shape = ServerLimits(max_num_seqs=min(launch.max_num_seqs * launch.parallelism.data, MOST_IN_FLIGHT // 2))
    return replace(
        shape,
        context=launch.max_model_len or shape.context,
        capture_sizes=launch.capture_sizes or shape.capture_sizes,
        long_prompt=_VIRTUAL_LONG_PROMPT if launch.virtual else shape.long_prompt,
    )


def _run(
    target: Target,
    workload: Workload,
    folder: Path | None,
    timeouts: Timeouts,
    observer: Observer,
    conclude: Callable[[Outcome], Outcome],
) -> Outcome:
    _allow_connections()
    # A full collection walks all that was imported, and that pause would show in the latencies.
    gc.freeze()
    with stop_on_signals() as stop:
        outcome = replace(
            uvloop.run(drive(target, workload, timeouts, observer, stop, conclude)), folder=folder
        )
    gc.unfreeze()
    if folder and outcome.workload:
        save_workload(outcome.workload, folder / "workload.json")
        if involved := [reply.request for reply in outcome.involved]:
            save_workload(outcome.workload.replaying(involved), folder / "failure.json")
    if stop.is_set():
        raise Interrupted(outcome)
    return outcome


def _allow_connections() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < (wanted := 2 * MOST_IN_FLIGHT):
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted if hard < 0 else min(wanted, hard), hard))
