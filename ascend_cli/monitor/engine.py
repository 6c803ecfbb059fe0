"""The handle of a launch of vLLM that we start, and the activity that waits until it is ready."""

import asyncio
import contextlib
import platform
import re
import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ascend_cli import __version__
from ascend_cli.base.durations import format_duration
from ascend_cli.base.errors import AscendError
from ascend_cli.base.output import Progress
from ascend_cli.base.secrets import redact, remember
from ascend_cli.client.http import Server, Silent, Unreachable
from ascend_cli.client.mix import ServerLimits
from ascend_cli.client.request_log import without_content
from ascend_cli.client.stats import Stats
from ascend_cli.client.workload import MOST_IN_FLIGHT
from ascend_cli.hardware.host import read_software
from ascend_cli.hardware.inventory import Chip
from ascend_cli.launch.installation import ENGINE_PACKAGES, read_installation
from ascend_cli.launch.launch import Launch
from ascend_cli.launch.planner import ray_overrides
from ascend_cli.launch.stored import save_planned
from ascend_cli.launch.virtual_engine import build
from ascend_cli.monitor.activity import Activity, Watch
from ascend_cli.monitor.child import Child, Program
from ascend_cli.monitor.log import StartupStage
from ascend_cli.monitor.outcome import Evidence, Failure, Outcome, Phase, Verdict
from ascend_cli.monitor.processes import has_clients
from ascend_cli.monitor.watchdog import ProgressSample, Timeouts, Watchdog
from ascend_runtime import ray_variables, reports
from ascend_runtime.blackbox import KEEP_VARIABLE, Keep
from ascend_runtime.graph_rules import GraphMode
from ascend_runtime.recorder.suspects import State

RAY_STARTED = "Ray runtime started"
RAY_DEADLINE = 120.0
"""The seconds in which Ray's head must start, and in which the other nodes must then join it."""
_GRACE = 5.0
_LOGGED_STEP = re.compile(rb"Chunked prefill is enabled with max_num_batched_tokens=(\d+)")
_LOG_HEAD = 2**20
# The virtual NPU prefills on the host's CPU.
_VIRTUAL_LONG_PROMPT = 600

# A start has hung after this many seconds without progress, before `Timeouts.scale`.
STALLED = 30.0
"""The recorder shows a stalled call."""
ON_DEVICE = 300.0
"""A worker is running the model."""
ANYWHERE = 900.0
"""The engine is anywhere else, and may be waiting for another node."""
COMPILING = 3600.0
"""A compiler is at work."""
_AT_REST = 30.0
_DEVICE_STAGES = ("profile", "warm_up")
_SAMPLE_EVERY, _RECHECK = 1.0, 3.0
# This deadline is longer than the pause between a remote rank's reports.
_REPORT_DEADLINE = reports.LOGGED_INTERVAL + 2


class Engine(Child):
    log_name = "engine.log"
    main_process = "the API server"
    known_step_tokens: int | None = None
    """The step size that the log or the flags state. `step_tokens` falls back on the longest context."""

    def __init__(
        self,
        launch: Launch,
        folder: Path,
        idle_memory: Mapping[str, int] | None = None,
        echo: Callable[[str], None] | None = None,
    ) -> None:
        remember([*launch.secrets, launch.api_key or ""])
        program = Program(
            launch.argv,
            launch.environment,
            launch.machine,
            launch.plan,
            launch.reporting_ranks,
            launch.virtual,
            launch.secrets,
        )
        super().__init__(program, folder, idle_memory, echo)
        self.launch, self.model, self.limits = launch, launch.served_model, _limits(launch)
        self._keeps_content = program.environment.get(KEEP_VARIABLE, "").strip().lower() == Keep.FULL
        if not launch.headless:
            self.server = Server(launch.url, launch.api_key, launch.served_model, ours=True)
        # vLLM first gives the requests in flight the time of its --shutdown-timeout.
        self.grace = _GRACE + launch.shutdown_timeout

    def start(self, progress: Progress) -> Activity:
        launch = self.launch
        if launch.target.virtual_engine:
            build(launch.target.virtual_engine)
        self.save_launch()
        if names := ray_overrides(launch):
            self._set_variables({ray_variables.VARIABLE: ",".join(names)})
        super().start(progress)
        return Startup(self)

    def _set_variables(self, variables: Mapping[str, str]) -> None:
        """These are no part of the launch, so no recipe or printed command gets them."""
        self.program = replace(self.program, environment={**self.program.environment, **variables})

    def save_launch(self) -> None:
        launch = self.launch
        self.folder.mkdir(parents=True, exist_ok=True)
        save_planned(launch, self.folder)

    def _take_line(self, line: str) -> None:
        super()._take_line(line if self._keeps_content else without_content(line))

    async def is_up(self) -> bool:
        if self.launch.is_ray_worker:
            return self.has_joined_ray()
        return self.workers_ready() if self.server is None else await self._health_status() == 200

    def has_joined_ray(self) -> bool:
        return RAY_STARTED.encode() in self.log_path.read_bytes()

    async def learn_limits(self, watch: Watch) -> None:
        """Reads the routes of a ready engine, and the size of a step, which vLLM chooses by itself."""
        if self.server is None or self.limits is None:
            return
        launch = self.launch
        with self.log_path.open("rb") as log:
            logged = _LOGGED_STEP.search(log.read(_LOG_HEAD))
        self.known_step_tokens = int(logged[1]) if logged else launch.max_num_batched_tokens
        self.step_tokens = self.known_step_tokens or launch.max_model_len or 0
        with contextlib.suppress(Unreachable, Silent):
            listed = await watch.client.listed_routes()
            pooling = tuple(route for route in listed if not route.generates)
            # An older vLLM registers every route, whatever the model could do.
            if launch.pooling or (pooling and pooling == listed):
                self.limits = replace(self.limits, routes=pooling)

    def graph_mode(self) -> GraphMode | None:
        """The mode in effect, as the first worker reports it. None if no worker does."""
        return next((r.graph_mode for r in reports.workers(self.reports()) if r.graph_mode), None)

    def refused_fallbacks(self) -> dict[str, str]:
        """The planned fallbacks that some rank left alone, each with a sentence that says where and why."""
        sentences = {}
        for name, reasons in reports.refusals(self.reports()).items():
            ranks = f"{'rank' if len(reasons) == 1 else 'ranks'} {', '.join(map(str, reasons))}"
            why = "; ".join(dict.fromkeys(reasons.values()))
            sentences[name] = f"The fallback of {name} is not in effect on {ranks}: {why}."
        return sentences

    def workers_ready(self) -> bool:
        ready = sum(report.stage == "ready" for report in reports.workers(self.reports()))
        return ready >= (self.program.ranks or 0)

    def has_clients(self) -> bool:
        return has_clients(self.process.pids(), self.launch.port)

    def chips(self) -> dict[str, Sequence[Chip]]:
        """The real chips that it uses, as they are now, by their host. This host has no name."""
        return {} if self.launch.virtual else {"": self.launch.read_chips()}

    def notes(self) -> tuple[str, ...]:
        found = self.launch.resolution.unused(self.reports())
        told, effective = self.launch.graph_mode, self.graph_mode()
        if effective and effective is not told:
            found.append(f"The graph mode in effect was {effective.name}, not {told.name}.")
        return tuple(found)

    def describe(self) -> Evidence:
        launch, mode = self.launch, self.graph_mode()
        refused = self.refused_fallbacks()
        fallbacks = (
            f"{name}={tier}{' (refused)' if name in refused else ''}"
            for name, tier in launch.fallbacks.items()
        )
        facts = {
            "Model": launch.served_model,
            "Chip": launch.target.chip_name,
            "Graph mode": f"{mode.name} in effect" if mode else f"{launch.graph_mode.name} planned",
            "Fallbacks": ", ".join(fallbacks) or "none",
        }
        if launch.options.faults:
            facts["Injected faults"] = "; ".join(launch.options.faults)
        facts["vllm-ascend"] = launch.release.version
        with contextlib.suppress(AscendError):
            installed = read_installation(launch.target.python, launch.machine)
            facts |= {
                name: installed.versions[name] for name in ENGINE_PACKAGES if name in installed.versions
            }
            facts["Python"] = installed.python_version
        if not launch.virtual:
            facts |= {
                f"{name} version": text for name, text in read_software(launch.machine).versions.items()
            }
        facts |= {"System": platform.platform(), "ascend": __version__}
        target = tuple(launch.options.to_arguments())
        # A reader of the report does not have the shell that the launch took these from.
        whole = replace(launch, env={**launch.inherited.settings, **launch.env})
        return Evidence(facts, launch.virtual, target, redact(whole.command_line(), launch.secrets))


class Startup(Activity):
    """Waits until the engine serves. Long silences are normal here, and only some of them are hangs."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._sampled_at = self._checked_at = 0.0
        self._progress: Hashable = None
        self._limit_given = False

    def timeouts(self, given: Timeouts) -> Timeouts:
        self._limit_given = given.stall_timeout is not None
        return replace(given, stall_timeout=given.stall_timeout or STALLED)

    def stage(self) -> StartupStage:
        return self._engine.stage()

    async def run(self, watch: Watch) -> Failure | None:
        while self._engine.ended() or not await self._engine.is_up():
            await asyncio.sleep(self.tick)
        deadline = time.monotonic() + _REPORT_DEADLINE
        while not self._engine.workers_ready() and time.monotonic() < deadline:
            await asyncio.sleep(self.tick / 2)
        await self._engine.learn_limits(watch)
        return None

    def sample(self, watch: Watch, now: float) -> ProgressSample:
        watch.observer.starting(self.stage())
        if now - self._sampled_at >= _SAMPLE_EVERY:
            self._sampled_at, self._progress = now, self._engine.start_progress()
        return ProgressSample(watch.start, self._progress)

    async def confirm_hang(self, watch: Watch, watchdog: Watchdog) -> Failure | None:
        if time.monotonic() - self._checked_at < _RECHECK:
            return None
        quiet = watchdog.state.silent
        hung = await asyncio.to_thread(self._is_hung, quiet / watch.timeouts.scale)
        self._checked_at = time.monotonic()
        # The check takes seconds, in which the start may have gone on.
        if not hung or self._engine.start_progress() != self._progress:
            return None
        return Failure(Verdict.HANG, "no_progress", f"No progress for {format_duration(quiet)}.")

    def _is_hung(self, quiet: float) -> bool:
        engine = self._engine
        states = engine.rank_states()
        on_device = any(report.stage in _DEVICE_STAGES for report in reports.workers(engine.reports()))
        # A limit that the user gave holds even without the recorder, if the engine is doing nothing.
        long_enough = self._limit_given and (quiet > _AT_REST or (on_device and not states))
        suspicious = (
            any(state.state is State.STALLED for state in states)
            or quiet > (ON_DEVICE if on_device else ANYWHERE)
            or (long_enough and not engine.is_busy())
        )
        return suspicious and (quiet > COMPILING or not engine.compiling())

    async def outcome(self, watch: Watch, failure: Failure | None, interrupted: bool) -> Outcome:
        if failure is None:
            return Outcome(interrupted=interrupted)
        summary = f"{failure.summary.removesuffix('.')} while {self.stage().name}."
        now = time.monotonic()
        failure = replace(failure, summary=summary, stage=Phase.STARTUP)
        return Outcome(failure, stats=Stats(duration=now - watch.start), ended_at=now)


def _limits(launch: Launch) -> ServerLimits:
    usual = ServerLimits()
    return ServerLimits(
        context=launch.max_model_len or usual.context,
        capture_sizes=launch.capture_sizes or usual.capture_sizes,
        max_num_seqs=min(launch.max_num_seqs * launch.parallelism.data, MOST_IN_FLIGHT // 2),
        long_prompt=_VIRTUAL_LONG_PROMPT if launch.virtual else usual.long_prompt,
        draft_tokens=launch.speculative_tokens or 0,
    )
