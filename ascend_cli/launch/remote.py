"""Starting `ascend node` on another host through the user's remote command, and calling it."""

import atexit
import contextlib
import functools
import hashlib
import itertools
import os
import re
import shlex
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, TypeAdapter, ValidationError

import ascend_cli
import ascend_runtime
from ascend_cli.base import shell
from ascend_cli.base.durations import format_duration, parse_duration
from ascend_cli.base.errors import AscendError, CannotTell, Exit, NodeLost, UsageError
from ascend_cli.base.link import Link, LinkClosed, Message
from ascend_cli.base.output import visible
from ascend_cli.base.parallel import at_once
from ascend_cli.base.process import CANNOT_START, Supervised, how_it_ended, read_lines
from ascend_cli.base.secrets import redact
from ascend_cli.base.text import clean
from ascend_cli.base.tunnel import Tunnel
from ascend_cli.launch.options import HOSTS, REMOTE_ASCEND, VIA, LaunchOptions

COMMAND = "node"
TIMEOUT_VARIABLE = "ASCEND_CLI_NODE_TIMEOUT"
TIMEOUT = 30.0
"""Either side gives the other up after this many seconds of silence."""
MOST_HOSTS = 256
GREETING = b"ascend-link"

_DEFAULT_VIA, _DEFAULT_ASCEND = "ssh {host}", "ascend"
# A host cannot pass for an option, and means nothing to a shell.
_HOST = re.compile(r"\w[\w.@:/%+-]{0,252}", re.ASCII)
# A login, or a scheduler's queue, may take this many seconds longer than the timeout.
_LOGIN = 60.0
_CALL_DEADLINE = 300.0
_KEPT_NOISE, _LONGEST_NOISE = 4, 300
_CLOCK_READINGS = 8
_KINDS = {Exit.USAGE: UsageError, Exit.UNKNOWN: CannotTell}


@functools.cache
def build_name() -> str:
    """Our version and a digest of our source. Both sides must have the same, as they exchange our types."""
    digest = hashlib.sha256()
    for package in (ascend_cli, ascend_runtime):
        for path in sorted(Path(package.__path__[0]).rglob("*.py")):
            digest.update(path.read_bytes())
    return f"{ascend_cli.__version__} (source {digest.hexdigest()[:8]})"


def marks(nonce: bytes) -> tuple[bytes, bytes]:
    """The marks of the node's messages and of the launcher's."""
    return b"N" + nonce, b"L" + nonce


@functools.cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    # `Launch` names this type without importing it, and pydantic looks for such names in its caller.
    from ascend_cli.launch.recipe import Recipe  # noqa: F401

    # A field that always travels empty may have any type. A dataclass takes this setting only inside another.
    return TypeAdapter(list[kind], config=ConfigDict(arbitrary_types_allowed=True))


def as_data(value: object) -> Any:
    """Data for JSON, from which `from_data` makes the value again."""
    return _adapter(Any).dump_python([value], mode="json", by_alias=True)[0]


def from_data(kind: Any, data: object) -> Any:
    """Raises ValidationError for data that is no value of this type."""
    return _adapter(kind).validate_python([data])[0]


@dataclass(frozen=True)
class Clock:
    offset: float
    """The node's time minus ours, in seconds."""
    error: float
    """The offset is wrong by at most this, which is half of the quickest round trip."""


class Connection:
    """One run of `ascend node`. It ends with our process, and the node then ends its engines."""

    def __init__(self, host: str, argv: Sequence[str], timeout: float) -> None:
        self.host, self._argv = host, argv
        self.listeners: dict[int, Callable[[Message], None]] = {}
        """What takes the messages about each engine on the node."""
        self.engine_numbers = itertools.count(1)
        self.closed_at = 0.0
        self._noise: deque[str] = deque(maxlen=_KEPT_NOISE)
        self._build: str | None = None
        self._greeted = threading.Event()
        nonce = os.urandom(16).hex().encode()
        (their_input, output), (source, their_output), (errors, their_errors) = (os.pipe() for _ in range(3))
        os.write(output, b"%s %s %f\n" % (GREETING, nonce, timeout))
        with (
            os.fdopen(their_input, "rb") as stdin,
            os.fdopen(their_output, "wb") as stdout,
            os.fdopen(their_errors, "wb") as stderr,
        ):
            self._process = Supervised(argv, os.environ, (stdout, stderr), stdin=stdin)
        self._errors = threading.Thread(
            target=read_lines, args=(os.fdopen(errors, "rb"), self._take_noise), daemon=True
        )
        self._errors.start()
        self.link = Link((source, output), marks(nonce), self._take, self._take_noise)
        self.tunnel = Tunnel(self.link)
        self.link.open()
        self.cleaning = threading.Thread(target=self._clean_up, daemon=True)
        self.cleaning.start()
        _CONNECTIONS.add(self)
        self._greeted.wait(_LOGIN + timeout)
        if self._build != build_name():
            refusal = self._refusal(_LOGIN + timeout)
            self.link.close("it was refused")
            raise refusal
        self._noise.clear()
        self.link.keep_alive(timeout)

    def _take(self, message: Message) -> None:
        if "tunnel" in message:
            self.tunnel.take(message)
        elif "build" in message:
            self._build = str(message["build"])
            self._greeted.set()
        elif listener := self.listeners.get(message["engine"]):
            listener(message)

    def _take_noise(self, line: str) -> None:
        if line.strip() and GREETING.decode() not in line:
            self._noise.append(visible(redact(clean(line)).strip()[:_LONGEST_NOISE]))

    def _clean_up(self) -> None:
        self.link.closed.wait()
        self.closed_at = time.monotonic()
        self.tunnel.drop_all()
        self._status = self._process.wait(2)
        self._process.stop(grace=0)
        self._errors.join(1)
        self._greeted.set()

    def _refusal(self, waited: float) -> AscendError:
        host, command = self.host, visible(redact(shell.join(self._argv)))
        install = f"Install this ascend on {host}, or name the one there with {REMOTE_ASCEND.name} PATH."
        if self._build is not None:
            theirs = visible(self._build[:_LONGEST_NOISE])
            return UsageError(f"{host} has ascend {theirs}, and this is {build_name()}.", install)
        said = "".join(f"\n  {line}" for line in self._noise)
        printed = f" It printed:{said}" if said else ""
        if not self._greeted.is_set():
            return NodeLost(
                f"ascend on {host} did not answer within {format_duration(waited)}.{printed}",
                f"`{command}` must start it without asking anything, and no login script may read its input. "
                f"To wait longer, raise {TIMEOUT_VARIABLE}.",
            )
        if f"cannot run {self._argv[0]}:" in said and self._argv[-2:] != [self._argv[0], COMMAND]:
            return UsageError(
                f"There is no program {visible(self._argv[0])} here to reach {host} with.",
                f"Install it, or give another remote command with {VIA.name}.",
            )
        if f"No such command '{COMMAND}'" in said:
            return UsageError(f"The ascend on {host} is too old for {HOSTS.name}.", install)
        if self._status == CANNOT_START or "executable file not found" in said:
            return UsageError(
                f"{host} has no ascend that `{command}` can find.{printed}",
                f"{install} A remote command's PATH is often shorter than that of a login shell.",
            )
        how = f"failed, as {self.link.why_closed}" if self._status is None else how_it_ended(self._status)
        return NodeLost(
            f"Cannot reach ascend on {host}: `{command}` {how}.{printed}",
            "Run that command yourself. It must need no password, pass its input on, and use no terminal.",
        )

    @property
    def loss(self) -> str | None:
        """A sentence that says why the connection has ended, or None while it lasts."""
        if not self.link.closed.is_set():
            return None
        said = f" Its last words: {self._noise[-1]}" if self._noise else ""
        return f"The connection to {self.host} was lost: {self.link.why_closed}.{said}"

    def call(self, kind: Any, name: str, deadline: float = _CALL_DEADLINE, **arguments: object) -> Any:
        """Calls a method of the node, and returns its answer as a value of type `kind`.

        Raises the node's own AscendError, or NodeLost.
        """
        try:
            answer = self.link.call({"name": name, "arguments": as_data(arguments)}, deadline)
            if "error" not in answer:
                return from_data(kind, answer.get("value"))
            status, message, fix = from_data(tuple[Exit, str, str], answer["error"])
        except (LinkClosed, ValidationError):
            self.link.close("it sent an answer that ascend cannot read")
            raise NodeLost(self.loss or "", f"Check {self.host} and the way to it, and try again.") from None
        raise _KINDS.get(status, AscendError)(visible(f"On {self.host}: {message}"), visible(fix))

    def read_clock(self) -> Clock:
        def read() -> Clock:
            asked, theirs, answered = time.time(), self.call(float, "clock"), time.time()
            return Clock(theirs - (asked + answered) / 2, abs(answered - asked) / 2)

        return min((read() for _ in range(_CLOCK_READINGS)), key=lambda clock: clock.error)


_CONNECTIONS: weakref.WeakSet[Connection] = weakref.WeakSet()


@atexit.register
def _hang_up() -> None:
    """Lets the nodes tidy up. Our exit kills each remote command, and a node on this host with it."""
    connections = list(_CONNECTIONS)
    for connection in connections:
        connection.link.close("ascend has ended")
    with contextlib.suppress(KeyboardInterrupt):
        for connection in connections:
            connection.cleaning.join()


class RemoteHost:
    """A host of `--hosts`. One connection serves all of this process's launches there."""

    def __init__(self, name: str, argv: Sequence[str]) -> None:
        self.name, self._argv = name, argv
        self._connection: Connection | None = None
        self._lock = threading.Lock()

    def connect(self) -> Connection:
        """The open connection, or else a new one."""
        given = os.environ.get(TIMEOUT_VARIABLE)
        timeout = parse_duration(given, TIMEOUT_VARIABLE) if given else TIMEOUT
        with self._lock:
            earlier = self._connection
            if earlier and earlier.loss:
                # The node may not have noticed yet, and its engine holds the chips and ports until it does.
                time.sleep(max((earlier.closed_at or time.monotonic()) + timeout + 1 - time.monotonic(), 0))
            if earlier is None or earlier.loss:
                earlier = self._connection = Connection(self.name, self._argv, timeout)
            return earlier


def _checked_names(options: LaunchOptions) -> list[str]:
    names = options.host_names
    example = f"For example: {HOSTS.name} npu-a,user@192.0.2.11"
    for name in names:
        if not _HOST.fullmatch(name):
            raise UsageError(f"{name!r} in {HOSTS.name} is no host's name.", example)
    if len(names) > MOST_HOSTS:
        raise UsageError(f"{HOSTS.name} names {len(names)} hosts.", f"The most is {MOST_HOSTS}.")
    return names


def remote_command(options: LaunchOptions, host: str) -> list[str]:
    """The words of `--via`, and then those of `ascend node`, unless `{command}` takes them as one word."""
    via = _words(VIA.name, _DEFAULT_VIA if options.via is None else options.via)
    ascend = _words(
        REMOTE_ASCEND.name, _DEFAULT_ASCEND if options.remote_ascend is None else options.remote_ascend
    )
    if not any("{host}" in word for word in (*via, *ascend)) and len(set(options.host_names)) > 1:
        raise UsageError(
            f"{VIA.name} has no {{host}}, so it would reach the same place for every host.",
            f"For example: {VIA.name} 'kubectl exec -i {{host}} --'",
        )
    if any("{command}" in word for word in via):
        line = f"{options.remote_ascend or _DEFAULT_ASCEND} {COMMAND}"
        words = [word.replace("{command}", line) for word in via]
    else:
        words = [*via, *ascend, COMMAND]
    return [word.replace("{host}", host) for word in words]


def _words(option: str, text: str) -> list[str]:
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise UsageError(f"{option} cannot be read: {error}.", "Look at its quotes.") from None
    if not words or "\0" in text:
        raise UsageError(f"{option} is no command.", "Give one, or leave the option out.")
    return words


def remote_hosts(options: LaunchOptions) -> list[RemoteHost]:
    return [_remote_host(name, tuple(remote_command(options, name))) for name in _checked_names(options)]


@functools.cache
def _remote_host(name: str, argv: tuple[str, ...]) -> RemoteHost:
    return RemoteHost(name, argv)


def connect_all(options: LaunchOptions) -> list[Connection]:
    """Raises one error that names every host which cannot be used."""

    def connect(host: RemoteHost) -> Connection | AscendError:
        try:
            return host.connect()
        except AscendError as error:
            return error

    hosts = remote_hosts(options)
    distinct = list(dict.fromkeys(hosts))
    found = dict(zip(distinct, at_once(connect, distinct), strict=True))
    if errors := [error for error in found.values() if isinstance(error, AscendError)]:
        raise type(errors[0])("\n".join(error.message for error in errors), errors[0].fix)
    return [connection for host in hosts if isinstance(connection := found[host], Connection)]
