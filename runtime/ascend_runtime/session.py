"""One process's account of itself: what was switched, what ran, and the thread that reports it."""

import atexit
import contextlib
import faulthandler
import os
import signal
import socket
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

from ascend_runtime import reports
from ascend_runtime.plan import Plan, RecordLevel, Tier
from ascend_runtime.recorder import ring
from ascend_runtime.stacks import REPORT_REQUEST, REQUEST, start_time, take_request

# vLLM, Ray and job schedulers have uses for SIGUSR1 and SIGUSR2.
_STACKS_SIGNAL = signal.SIGRTMIN + 7 if hasattr(signal, "SIGRTMIN") else signal.SIGUSR2
_LOGGED_ENTRIES = 64


@dataclass(slots=True)
class Tally:
    """One operator's calls."""

    tiers: tuple[Tier, ...] = ()
    calls: int = 0
    last_call: bytes = b""


@dataclass(slots=True)
class GraphContents:
    """All the captured graphs that hold the same calls."""

    number: int
    calls: dict[str, int]
    replays: int = 0


class Session:
    # A fork makes these anew.
    _identity: reports.Report
    _sending: threading.Lock

    def __init__(self, plan: Plan) -> None:
        self.plan = self.started_plan = plan
        self.tallies: dict[str, Tally] = {}
        self.switched: dict[str, Tier] = {}
        self.synchronised: set[str] = set()
        self.refused: dict[str, str] = {}
        self.graphs: list[GraphContents] = []
        self.graphs_captured = 0
        self.steps = 0
        # Outside vLLM: the rank. It counts once the process uses the device, as a launcher or a data
        # loader never does.
        self.command_rank: int | None = None
        # These gather what can only be learnt while a failed process still lives.
        self.on_failure: list[Callable[[], None]] = []
        self._sent: object = None
        self._sent_at, self._polled_steps = 0.0, 0
        self._notes: list[str] = []
        self._facts: dict[str, Any] = {}
        named = os.environ.get(reports.VARIABLE)
        self._is_read = bool(named)
        self._shared = Path(named).absolute() if named and Path(named).is_dir() else None
        self._folder = self._shared
        self._begin()
        os.register_at_fork(after_in_child=self._begin_again)
        atexit.register(self._end)

    @property
    def worker_rank(self) -> int | None:
        return self._facts.get("rank")

    def path(self, suffix: str) -> Path:
        if self._folder is None:
            self._folder = Path(tempfile.mkdtemp(prefix="ascend-"))
            say(f"this process keeps its recording and stacks in {self._folder}")
        return self._folder / f"{self._identity.stem}{suffix}"

    def tally(self, operator: str) -> Tally:
        return self.tallies.setdefault(operator, Tally())

    def begin_plan(self, plan: Plan) -> None:
        """Take another plan, and count from nothing, as a process that started with it would."""
        with self._sending:
            self.plan, self._identity = plan, replace(self._identity, plan=plan.digest)
            self.switched, self.synchronised, self.refused = {}, set(), {}
            self.graphs, self.graphs_captured = [], 0
            for tally in self.tallies.values():
                tally.calls = 0

    def note(self, message: str) -> None:
        if message not in self._notes:
            self._notes.append(message)
            say(message)

    def refuse(self, operator: str, reason: str) -> None:
        if operator not in self.refused:
            self.refused[operator] = reason
            say(f"{operator} was not switched: {reason}.")

    def tell(self, **facts: Any) -> None:
        """Set fields of the report, and send it at once."""
        self._facts.update(facts)
        self.send()

    @contextlib.contextmanager
    def optional(self, what: str) -> Iterator[None]:
        """Around a hook into someone else's code: if it does not fit, say so and leave serving alone."""
        try:
            yield
        except Exception as error:  # noqa: BLE001  # Releases that we have not seen can fail in any way.
            self.note(f"Could not {what} ({type(error).__name__}: {error}). The engine runs on without it.")

    def report(self) -> reports.Report:
        ran = {name: tally for name, tally in list(self.tallies.items()) if tally.calls}
        calls = {name: tally.calls for name, tally in ran.items()}
        graphs = list(self.graphs)
        for graph in graphs:
            for name, count in graph.calls.items():
                calls[name] = calls.get(name, 0) + count * graph.replays
        # A glob can switch a thousand operators, of which a few dozen run.
        named = {*self.plan.operators, *ran}
        facts = dict(self._facts)
        if self.command_rank is not None and ran and "rank" not in facts:
            facts.update(rank=self.command_rank, stage="ready")
        return replace(
            self._identity,
            graphs_captured=self.graphs_captured,
            graph_replays=sum(graph.replays for graph in graphs),
            steps=self.steps,
            switched={name: tier for name, tier in dict(self.switched).items() if name in named},
            synchronised=tuple(sorted(self.synchronised)),
            refused=dict(self.refused),
            # These are tallied only so that a graph knows whether it holds any.
            calls={name: count for name, count in calls.items() if not name.startswith("c10d::")},
            tiers={name: tally.tiers for name, tally in ran.items() if tally.tiers},
            graphs={str(graph.number): tuple(graph.calls) for graph in graphs},
            last_calls={
                name: ring.Call.from_bytes(tally.last_call) for name, tally in ran.items() if tally.last_call
            },
            notes=tuple(self._notes),
            **facts,
        )

    def send(self) -> None:
        """Report, if anything has changed. A full disk or a closed pipe must not end the engine."""
        if not self._is_read and self._folder is None:
            return
        with self._sending, contextlib.suppress(OSError):
            report, logged = self.report(), self._is_read and not self._shared
            recording = self._excerpt() if logged else b""
            # The header holds the time of the last poll, which is no news.
            state = (report, recording[ring.POOL_START :])
            if state == self._sent:
                return
            report = replace(report, written_at=time.time())
            if self._folder:
                reports.write_report(report, self._folder)
            if logged:
                sys.stderr.write(reports.log_line(report, recording) + "\n")
                sys.stderr.flush()
            self._sent, self._sent_at = state, time.monotonic()

    def send_after_failure(self) -> None:
        self.send()
        for gather in self.on_failure:
            with self.optional("look at the device after the failure"):
                gather()

    def _excerpt(self) -> bytes:
        path = self.path(".ring")
        return ring.excerpt(path.read_bytes(), _LOGGED_ENTRIES) if path.exists() else b""

    def _begin(self) -> None:
        self._identity = reports.Report(socket.gethostname(), os.getpid(), self.plan.digest)
        self._sending = threading.Lock()
        self._sent = None
        if self._is_read:
            with self.optional("offer Python stacks"):
                self._offer_stacks()
        self.send()
        threading.Thread(target=self._keep_reporting, name="ascend-reports", daemon=True).start()

    def _begin_again(self) -> None:
        self._facts.clear()
        self.steps = 0
        for tally in self.tallies.values():
            tally.calls = 0
        self._begin()

    def _offer_stacks(self) -> None:
        self._stacks: IO[bytes] = self.path(".stacks").open("ab")
        faulthandler.register(_STACKS_SIGNAL, self._stacks, all_threads=True)
        started = start_time(os.getpid())
        self._identity = replace(self._identity, stacks_signal=int(_STACKS_SIGNAL), started=started)

    def _can_wait(self) -> bool:
        """Whether a report would only say that the engine still takes steps. Writing one holds a step up."""
        before, self._polled_steps = self._polled_steps, self.steps
        is_recent = time.monotonic() - self._sent_at < reports.BUSY_INTERVAL
        return is_recent and self.steps > before and self.plan.record is RecordLevel.OFF

    def _keep_reporting(self) -> None:
        while True:
            time.sleep(reports.INTERVAL if self._shared else reports.LOGGED_INTERVAL)
            self._poll()

    def _poll(self) -> None:
        # A request is looked for before reporting, so that its answer holds all that came before it.
        wanted = self._shared is not None and os.access(self.path(REPORT_REQUEST), os.F_OK)
        if not self._can_wait() or wanted:
            self.send()
        if wanted:
            take_request(self.path(REPORT_REQUEST))
        if self._identity.stacks_signal and take_request(self.path(REQUEST)):
            faulthandler.dump_traceback(self._stacks, all_threads=True)

    def _end(self) -> None:
        self.send()
        if not self._is_read and self.tallies:
            for sentence in reports.unused_switches(self.plan, [self.report()]).values():
                say(sentence)


def say(message: str) -> None:
    with contextlib.suppress(OSError, ValueError):
        print(f"ascend: {message}", file=sys.stderr, flush=True)


_session: Session | None = None


def current() -> Session | None:
    """This process's session, begun on the first call. None without a plan."""
    global _session
    if _session is None and (plan := Plan.from_environment()) is not None:
        _session = Session(plan)
    return _session
