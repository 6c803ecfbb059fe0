"""The handle of an engine on another node. `ascend node` runs the engine there, and answers for it."""

import contextlib
import threading
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from ascend_cli.base.errors import AscendError, NodeLost
from ascend_cli.base.link import Message
from ascend_cli.base.output import Progress, visible
from ascend_cli.base.text import tail
from ascend_cli.hardware.inventory import Chip
from ascend_cli.launch.hosts import LONG_DEADLINE
from ascend_cli.launch.launch import Launch
from ascend_cli.launch.network import LOOPBACK, url_of
from ascend_cli.launch.remote import Clock, Connection, RemoteHost
from ascend_cli.monitor.activity import Activity
from ascend_cli.monitor.engine import Startup
from ascend_cli.monitor.live import LiveEngine
from ascend_cli.monitor.log import EngineLog
from ascend_cli.monitor.node_folders import RANKS, copy_files
from ascend_cli.monitor.outcome import Evidence
from ascend_runtime.control.channel import Order, RankAnswer
from ascend_runtime.recorder.suspects import RankState
from ascend_runtime.reports import Report

T = TypeVar("T")

_STOP_DEADLINE = 120.0
_LOG_BYTES, _LOG_LINES = 200_000, 150


@dataclass(frozen=True)
class NodeStart:
    """How a node starts its engine. It first waits until its chips' memory is free."""

    needs_free_chips: bool
    """Without this, it starts all the same once it has waited in vain."""
    live: bool
    fast_start: bool


class RemoteEngine(LiveEngine):
    """Its log arrives line by line, and its other files when the evidence is collected and when it stops.

    Once the node is lost, every question gets the answer of an engine that has ended.
    """

    def __init__(
        self,
        launch: Launch,
        folder: Path,
        echo: Callable[[str], None],
        host: RemoteHost,
        variables: Mapping[str, str],
        how: NodeStart,
    ) -> None:
        super().__init__(launch, folder, echo=echo)
        self.host, self.clock, self.hostname = host, Clock(0, 0), ""
        self.channel = _RemoteChannel(self)
        self._variables, self._how = variables, how
        self._connection: Connection | None = None
        self._number, self._unreachable, self._how_it_ended = 0, "", ""
        self._kept_in = ""
        """The engine's folder on the node, which has no such engine until this is known."""
        self._has_ended, self._has_stopped = threading.Event(), False
        self._close_port: Callable[[], object] = lambda: None
        self._reports: list[Report] = []
        self._described = Evidence(virtual=launch.virtual)

    def ask(self, kind: Any, name: str, otherwise: T, **arguments: Any) -> T:
        """The node's answer about this engine, or `otherwise` if none can be had."""
        if self._connection is None or not self._kept_in or self._has_stopped:
            return otherwise
        try:
            answer: T = self._connection.call(kind, name, engine=self._number, **arguments)
        except NodeLost:
            return otherwise
        return answer

    def start(self, progress: Progress) -> Activity:
        self.reports_folder.mkdir(parents=True, exist_ok=True)
        self.log = EngineLog(self.log_path, self.reports_folder, self.program.secrets, self._echo)
        self._progress = progress
        try:
            connection = self._connection = self.host.connect()
            self._number = next(connection.engine_numbers)
            connection.listeners[self._number] = self._take
            self.clock, self.hostname = connection.read_clock(), connection.call(str, "hostname")
            self._kept_in = connection.call(
                str,
                "start",
                LONG_DEADLINE,
                engine=self._number,
                launch=self.launch,
                known_faults=self.known_faults,
                variables=self._variables,
                how=self._how,
            )
        except NodeLost as error:
            self._unreachable = error.message
            return Startup(self)
        except AscendError:
            self._close()
            raise
        # The facts are then known even if the node is lost.
        self.describe()
        if self.server:
            port, self._close_port = connection.tunnel.listen(self._number)
            self.server = replace(self.server, root=url_of(LOOPBACK, port, self.launch.url[:5] == "https"))
        return Startup(self)

    @contextlib.contextmanager
    def ray_head(self) -> Iterator[None]:
        """Runs Ray's head on the node, apart from the engine, so that other nodes can join it in between."""
        try:
            connection = self.host.connect()
            connection.call(None, "start_ray", LONG_DEADLINE, launch=self.launch, variables=self._variables)
        except NodeLost as error:
            self._unreachable = error.message
            yield
            return
        try:
            yield
        finally:
            with contextlib.suppress(NodeLost):
                connection.call(None, "stop_ray")

    def _take(self, message: Message) -> None:
        if "line" in message:
            self.log.write(str(message["line"]).encode(errors="replace").decode())
        elif "waiting" in message:
            self._progress(visible(f"{self.host.name} is {message['waiting']}"))
        else:
            self._how_it_ended = visible(str(message["ended"]))
            self._has_ended.set()

    def save_launch(self) -> None:
        """The node saves its own, which is copied with its other files."""

    def become(self, launch: Launch, folder: Path | None) -> None:
        super().become(launch, folder)
        self.ask(None, "become", None, launch=launch)

    def stop(self, gracefully: bool) -> None:
        try:
            self.ask(None, "stop", None, deadline=self.grace + _STOP_DEADLINE, gracefully=gracefully)
            self.reports()
            self._copy()
            self.ask(None, "forget", None)
        finally:
            self._close()

    def _close(self) -> None:
        self._unreachable, self._has_stopped = self.lost() or "", True
        self._close_port()
        if self._connection:
            self._connection.listeners.pop(self._number, None)
        self.log.close()

    def _copy(self, only_ranks: bool = False, evidence: bool = False) -> list[str]:
        """Copies the node's files to ours. Returns the names of those that were left out."""
        if (connection := self._connection) is None:
            return []

        def fetch(name: str, offset: int) -> str:
            return str(connection.call(str, "read", engine=self._number, file=name, offset=offset))

        def place_of(name: str) -> Path:
            # After a switch the folder is another, but the reports stay where they are.
            return (self.reports_folder.parent if name.startswith(RANKS) else self.folder) / name

        sizes: dict[str, int] = self.ask(dict[str, int], "files", {}, evidence=evidence)
        wanted = {name: size for name, size in sizes.items() if name.startswith(RANKS) or not only_ranks}
        try:
            return copy_files(wanted, fetch, place_of)
        except NodeLost:
            return []

    def lost(self) -> str | None:
        is_watched = self._connection and not self._has_stopped
        return self._unreachable or (self._connection.loss if self._connection and is_watched else None)

    def ended(self, wait: float = 0) -> str | None:
        if self.lost():
            return "can no longer be reached"
        return self._how_it_ended if self._has_ended.wait(wait) else None

    def reports(self, fresh: bool = False) -> list[Report]:
        stored: list[Mapping[str, Any]] | None = self.ask(list[dict[str, Any]], "reports", None, fresh=fresh)
        if stored is not None:
            self._reports = list(filter(None, map(_report, stored)))
        return self._reports

    def progress(self) -> Hashable:
        return self.ask(str, "progress", "", of_start=False)

    def start_progress(self) -> Hashable:
        return self.ask(str, "progress", "", of_start=True)

    def compiling(self) -> bool:
        return self.ask(bool, "compiling", False)

    def computing(self) -> bool:
        return self.ask(bool, "computing", False)

    def is_busy(self) -> bool:
        return self.ask(bool, "is_busy", False)

    def has_clients(self) -> bool:
        return self.ask(bool, "has_clients", False)

    def chips(self) -> dict[str, Sequence[Chip]]:
        """Raises NodeLost. The engine may have stopped, so this asks about its launch."""
        if self.launch.virtual:
            return {}
        node = self.host.connect()
        return {self.host.name: node.call(list[Chip], "chips", launch=self.launch, variables=self._variables)}

    def rank_states(self) -> list[RankState]:
        self._copy(only_ranks=True)
        return [] if self.lost() else super().rank_states()

    def describe(self) -> Evidence:
        self._described = self.ask(Evidence, "describe", self._described)
        return self._described

    def collect(self) -> Evidence:
        """The ranks' states are left out. They are judged over all nodes, from the copied recordings."""
        found: Evidence | None = self.ask(Evidence, "collect", None, is_hung=self.is_hung)
        left_out = self._copy(evidence=True)
        if found is None or self.lost():
            kept = f" Its files are in {self._kept_in} there." if self._kept_in else ""
            missing = (visible(f"Only its log was saved.{kept}"),)
            return replace(
                self._described, log_tail=tail(self.log_path, _LOG_BYTES, _LOG_LINES), missing=missing
            )
        if self._connection:
            # Clocks drift, and a server may have run for weeks.
            with contextlib.suppress(NodeLost):
                self.clock = self._connection.read_clock()
        refused = f"{len(left_out)} of its files were not copied, for their names or their size."
        return replace(found, missing=(*found.missing, *([refused] if left_out else [])))


def _report(stored: Mapping[str, Any]) -> Report | None:
    try:
        return Report.from_json(stored)
    except (ValueError, KeyError, TypeError, AttributeError):
        return None


class _RemoteChannel:
    def __init__(self, engine: RemoteEngine) -> None:
        self._ask = engine.ask

    def listeners(self) -> int:
        return self._ask(int, "listeners", 0)

    def propose(self, name: str, arguments: Mapping[str, Any]) -> Order:
        return self._ask(Order, "propose", Order(0, name), command=name, values=arguments)

    def decide(self, order: Order, go: bool) -> Order:
        return self._ask(Order, "decide", order, order=order, go=go)

    def answers(self, order: Order) -> list[RankAnswer] | None:
        return self._ask(list[RankAnswer] | None, "answers", None, order=order)
