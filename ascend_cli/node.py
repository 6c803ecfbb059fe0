"""`ascend node`: one node's side of `--hosts`. It plans, starts and watches as its launcher asks.

It listens on no port. When its streams close or fall silent, it ends its engines and exits.
"""

import contextlib
import os
import shutil
import socket
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, get_type_hints

from ascend_cli.accuracy.references import CpuReference
from ascend_cli.base.errors import AscendError, CannotTell, UsageError
from ascend_cli.base.folders import enter_run_folder, state_folder, try_lock
from ascend_cli.base.link import Link, Message
from ascend_cli.base.process import Supervised
from ascend_cli.base.retention import shorten_log
from ascend_cli.base.secrets import redact
from ascend_cli.base.signals import termination_as_interrupt
from ascend_cli.base.tunnel import Tunnel
from ascend_cli.hardware.detect import detect, wait_until_free
from ascend_cli.hardware.host import Host
from ascend_cli.hardware.inventory import Chip
from ascend_cli.launch import hosts
from ascend_cli.launch.launch import Launch
from ascend_cli.launch.network import reachable
from ascend_cli.launch.node_description import Description, describe_node
from ascend_cli.launch.operators import Resolution
from ascend_cli.launch.options import HOSTS, LaunchOptions
from ascend_cli.launch.planner import draft_for_launcher, resolve_with
from ascend_cli.launch.remote import GREETING, as_data, build_name, from_data, marks
from ascend_cli.launch.virtual_engine import build
from ascend_cli.monitor import node_folders
from ascend_cli.monitor.engine import RAY_DEADLINE, RAY_STARTED, Engine
from ascend_cli.monitor.factory import engine_for
from ascend_cli.monitor.live import LiveEngine, Orders
from ascend_cli.monitor.load import prepare_process
from ascend_cli.monitor.node_folders import EVIDENCE, RANKS
from ascend_cli.monitor.outcome import Evidence
from ascend_cli.monitor.remote import NodeStart
from ascend_runtime.control.channel import Order, RankAnswer

_LONGEST_GREETING = 200
# Lines of the log are dropped while the link is this far behind, so that the engine never waits for it.
_MOST_BACKLOG = 32 * 2**20
_KEPT_FOLDERS = 5
_NEW_FOR = 60.0
# It holds copies of an engine's files, which do not change while the launcher reads them.
_OUTBOX = "outbox"


class NodeService:
    """The launcher may call each public method. `engine` is the number that it has given to an engine."""

    def __init__(self, link: Link, folder: Path, engines: dict[int, Engine]) -> None:
        self._link, self._folder, self._engines = link, folder, engines
        self._machine = Host.current()
        self._ray_head: Supervised | None = None

    def _with(self, variables: Mapping[str, str]) -> Host:
        return replace(self._machine, environ={**self._machine.environ, **variables})

    def _here(self, launch: Launch, variables: Mapping[str, str]) -> Launch:
        return hosts.on_machine(launch, self._with(variables))

    def clock(self) -> float:
        return time.time()

    def hostname(self) -> str:
        return socket.gethostname()

    def whereabouts(self, host: str) -> hosts.Whereabouts:
        return hosts.whereabouts(host, self._machine)

    def plan(self, request: hosts.PlanRequest, variables: dict[str, str]) -> Launch:
        return hosts.for_travel(draft_for_launcher(request, self._with(variables)))

    def describe_node(self, launch: Launch, variables: dict[str, str]) -> Description:
        return describe_node(self._here(launch, variables))

    def resolve(self, launch: Launch, variables: dict[str, str], fallbacks: tuple[str, ...]) -> Resolution:
        return resolve_with(self._here(launch, variables), fallbacks)

    def chips(self, launch: Launch, variables: dict[str, str]) -> list[Chip]:
        return list(self._here(launch, variables).read_chips())

    def examine(self, options: LaunchOptions, variables: dict[str, str], language: str) -> Mapping[str, Any]:
        from ascend_cli.doctor.live import examine_host
        from ascend_cli.doctor.report import as_json
        from ascend_cli.knowledge.load import choose_language, load

        return as_json(examine_host(self._with(variables), options, load(choose_language(language), ())))

    def cpu_reference(
        self, launch: Launch, variables: dict[str, str], model: str | None, sequences: list[Any] | None
    ) -> Mapping[str, Any]:
        """Without `sequences` it only refuses what could not run."""
        reference = CpuReference.for_launch(self._here(launch, variables), model)
        return {} if sequences is None else reference.answer(sequences, self._folder)

    def build(self, launch: Launch) -> None:
        if engine := self._here(launch, {}).target.virtual_engine:
            build(engine)

    def start_ray(self, launch: Launch, variables: dict[str, str]) -> None:
        self._ray_head = _start_ray_head(self._here(launch, variables))

    def stop_ray(self) -> None:
        head, self._ray_head = self._ray_head, None
        if head:
            head.stop(grace=0)

    def start(
        self, engine: int, launch: Launch, variables: dict[str, str], how: NodeStart, known_faults: bool
    ) -> str:
        """Returns the folder of the engine's files."""
        launch, link = self._here(launch, variables), self._link

        def echo(line: str) -> None:
            if link.backlog < _MOST_BACKLOG:
                link.send({"engine": engine, "line": line})

        def waiting(reason: object) -> None:
            link.send({"engine": engine, "waiting": str(reason)})

        def tell_of_end() -> None:
            while not (how := own.ended(wait=1)):
                pass
            link.send({"engine": engine, "ended": how})

        try:
            wait_until_free(launch.idle_memory, lambda: detect(host=launch.machine), waiting)
        except CannotTell as error:
            if how.needs_free_chips:
                raise
            echo(f"{error.message} Starting anyway.")
        own = engine_for(launch, self._folder / str(engine), None, echo, how.live, how.fast_start)
        own.known_faults = known_faults
        own.start(waiting)
        self._engines[engine] = own
        threading.Thread(target=tell_of_end, daemon=True).start()
        return str(own.folder)

    def stop(self, engine: int, gracefully: bool) -> None:
        self._engines[engine].stop(gracefully)

    def forget(self, engine: int) -> None:
        """The launcher has the engine's files, so they are removed here."""
        shutil.rmtree(self._engines.pop(engine).folder, ignore_errors=True)

    def reports(self, engine: int, fresh: bool) -> list[dict[str, Any]]:
        return [report.to_json() for report in self._engines[engine].reports(fresh)]

    def progress(self, engine: int, of_start: bool) -> str:
        own = self._engines[engine]
        return repr(own.start_progress() if of_start else own.progress())

    def compiling(self, engine: int) -> bool:
        return self._engines[engine].compiling()

    def computing(self, engine: int) -> bool:
        return self._engines[engine].computing()

    def is_busy(self, engine: int) -> bool:
        return self._engines[engine].is_busy()

    def has_clients(self, engine: int) -> bool:
        return self._engines[engine].has_clients()

    def describe(self, engine: int) -> Evidence:
        return self._engines[engine].describe()

    def collect(self, engine: int, is_hung: bool) -> Evidence:
        own = self._engines[engine]
        own.is_hung = is_hung
        shutil.rmtree(own.folder / EVIDENCE, ignore_errors=True)
        # The recordings are copied first, because a signal for the stacks could end a wait in the driver.
        _fill_outbox(own)
        try:
            found = own.collect()
            shutil.copytree(own.folder / EVIDENCE, own.folder / _OUTBOX / EVIDENCE)
        except OSError as error:
            return replace(own.describe(), missing=(f"The evidence could not be saved: {error.strerror}.",))
        return replace(found, ranks=())

    def files(self, engine: int, evidence: bool) -> dict[str, int]:
        """With `evidence`, the files as `collect` has left them."""
        if not evidence:
            _fill_outbox(self._engines[engine])
        return node_folders.list_files(self._engines[engine].folder / _OUTBOX)

    def read(self, engine: int, file: str, offset: int) -> str:
        return node_folders.read_chunk(self._engines[engine].folder / _OUTBOX / file, offset)

    def become(self, engine: int, launch: Launch) -> None:
        own = self._live(engine)
        own.become(hosts.on_machine(launch, own.launch.machine), own.folder)

    def listeners(self, engine: int) -> int:
        return self._channel(engine).listeners()

    def propose(self, engine: int, command: str, values: dict[str, Any]) -> Order:
        return self._channel(engine).propose(command, values)

    def decide(self, engine: int, order: Order, go: bool) -> Order:
        return self._channel(engine).decide(order, go)

    def answers(self, engine: int, order: Order) -> list[RankAnswer] | None:
        return self._channel(engine).answers(order)

    def _channel(self, engine: int) -> Orders:
        return self._live(engine).channel

    def _live(self, engine: int) -> LiveEngine:
        own = self._engines[engine]
        assert isinstance(own, LiveEngine)
        return own


def _fill_outbox(engine: Engine) -> None:
    folder, outbox = engine.folder, engine.folder / _OUTBOX
    shutil.rmtree(outbox, ignore_errors=True)
    with contextlib.suppress(OSError):
        (outbox / RANKS).mkdir(parents=True)
    for name in node_folders.list_files(folder):
        # A file may be gone by now, and on a full disk the launcher gets what there is room for.
        with contextlib.suppress(OSError):
            if not name.startswith(EVIDENCE):
                shutil.copyfile(folder / name, outbox / name)


def _start_ray_head(launch: Launch) -> Supervised:
    """With `--block`, Ray's processes stay below ours, and so end with this node."""
    lines, has_started = [""], threading.Event()

    def take(line: str) -> None:
        lines[0] = line
        if RAY_STARTED in line:
            has_started.set()

    env = {**launch.environment, "PYTHONUNBUFFERED": "1"}
    head = Supervised([*launch.prerequisite, "--block"], env, take, launch.machine.cwd)
    end = time.monotonic() + RAY_DEADLINE
    while not has_started.wait(0.1):
        if head.status is not None or time.monotonic() > end:
            head.stop(grace=0)
            raise CannotTell(
                f"Ray's head did not start: {redact(lines[0], launch.secrets)}",
                f"With {HOSTS.name}, ascend starts Ray itself. End any Ray that already runs on the nodes.",
            )
    return head


def serve_launcher() -> None:
    """Answers the launcher on the standard streams, until it is gone."""
    nonce, timeout = _read_greeting()
    descriptors = os.dup(0), os.dup(1)
    # From here on, nothing that we or our children print can reach the launcher's stream.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    engines: dict[int, Engine] = {}

    def address_of(engine: int) -> tuple[str, int] | None:
        started = engines.get(engine)
        return (reachable(started.launch.host), started.launch.port) if started else None

    def take(message: Message) -> None:
        if "tunnel" in message:
            tunnel.take(message)
        else:
            threading.Thread(target=lambda: link.send(_answer(service, message)), daemon=True).start()

    # Each of the launcher's requests in flight takes a connection here.
    prepare_process()
    folder = _new_folder()
    link = Link(descriptors, marks(nonce)[::-1], take)
    tunnel, service = Tunnel(link, address_of), NodeService(link, folder, engines)
    link.send({"build": build_name()})
    link.open()
    link.keep_alive(timeout)
    with contextlib.suppress(KeyboardInterrupt), termination_as_interrupt():
        link.closed.wait()
    stopping = [threading.Thread(target=started.stop, args=(False,)) for started in engines.values()]
    for thread in stopping:
        thread.start()
    for thread, started in zip(stopping, engines.values(), strict=False):
        thread.join()
        shorten_log(started.folder)
    service.stop_ray()
    if not engines:
        shutil.rmtree(folder, ignore_errors=True)
    # A call that is still at work must not keep the node. The reapers end whatever it has started.
    os._exit(0)


def _read_greeting() -> tuple[bytes, float]:
    line = b""
    if not os.isatty(0):
        # What follows the greeting is the link's, so nothing may be read ahead.
        while len(line) < _LONGEST_GREETING and (byte := os.read(0, 1)) not in (b"", b"\n"):
            line += byte
    with contextlib.suppress(ValueError):
        greeting, nonce, timeout = line.split()
        if greeting == GREETING and float(timeout) > 0:
            return nonce, float(timeout)
    raise UsageError(
        f"`ascend node` is started by {HOSTS.name}, and got {'a terminal' if os.isatty(0) else 'no input'}.",
        "The remote command must pass its input on, without a terminal: -i for docker or kubectl, and no -t.",
    )


def _new_folder() -> Path:
    """A folder stays only if its launcher was lost, and of those the newest few."""
    root = state_folder() / "node"
    try:
        root.mkdir(0o700, parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=root))
    except OSError as error:
        raise UsageError(
            f"Cannot make a folder in {root}: {error.strerror}.", "Set XDG_STATE_HOME on that node."
        ) from error
    enter_run_folder(folder)
    for old in sorted(root.iterdir())[: -_KEPT_FOLDERS - 1]:
        with contextlib.suppress(OSError):
            descriptor = os.open(old, os.O_RDONLY | os.O_DIRECTORY)
            # A node that has only just made its folder has yet to lock it.
            if time.time() - old.stat().st_mtime > _NEW_FOR and try_lock(descriptor):
                shutil.rmtree(old, ignore_errors=True)
            os.close(descriptor)
    return folder


def _answer(service: NodeService, call: Message) -> Message:
    try:
        method = getattr(service, call["name"])
        kinds = get_type_hints(method)
        values = {name: from_data(kinds[name], v) for name, v in call["arguments"].items()}
        return {"answer": call["call"], "value": as_data(method(**values))}
    except AscendError as error:
        failure = error
    except Exception as error:  # noqa: BLE001  # The launcher would otherwise wait for an answer.
        print(redact(traceback.format_exc()), file=sys.stderr)
        failure = CannotTell(redact(f"{type(error).__name__}: {error}"), "Please report this.")
    return {"answer": call["call"], "error": (failure.status, failure.message, failure.fix)}
