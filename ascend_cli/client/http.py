"""The address of an OpenAI-compatible server, and the one HTTP client, which also reads its event streams.

Questions about the server have deadlines. Generation has none, because the monitor decides when to give up.
"""

import asyncio
import contextlib
import errno
import json
import os
import time
import zlib
from dataclasses import dataclass, field
from enum import Enum
from types import SimpleNamespace
from typing import Any
from urllib.parse import urlsplit

import aiohttp
from pydantic_core import from_json

from ascend_cli.base.errors import AscendError, CannotTell, UsageError
from ascend_cli.client.metrics import Metrics, parse_metrics, summed
from ascend_cli.client.request import ErrorKind, Reply, Route, error_message

_API_PATHS = ("/v1/chat/completions", "/v1/completions", "/v1/models", "/v1/embeddings", "/v1", "/health")

LARGEST_EVENT = 64 << 20

# vLLM adds these fields to the OpenAI API.
EXTENSIONS = (
    "top_k",
    "repetition_penalty",
    "ignore_eos",
    "return_token_ids",
    "truncate_prompt_tokens",
    "cache_salt",
)

_LARGEST_ANSWER = 16 << 20
_OUR_OWN_LIMITS = (errno.EMFILE, errno.ENFILE, errno.EADDRNOTAVAIL, errno.ENOBUFS)
_NETWORK_ERRORS = (aiohttp.ClientError, asyncio.TimeoutError, OSError)

_DROPPED = (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError, ConnectionError)


@dataclass(frozen=True)
class Server:
    root: str
    api_key: str | None = field(default=None, repr=False)
    model: str | None = None
    """The model's name in requests. By default it is the first that the server lists."""
    ours: bool = False
    """Whether the server is our own child, which we reach by an address that its certificate lacks."""

    url_option: str = "--url"
    key_option: str = "--api-key"
    """Messages name these as the options that gave the address and the API key."""

    prefill: str | None = None
    decode: str | None = None
    """The roots of two engines behind a proxy, which passes on nothing but generation."""

    balanced: tuple[tuple[str, int], ...] = ()
    """The roots of several servers that the user's balancer would join, each with its number of engines.

    They count as one server with all those data-parallel engines.
    """

    def route(self, request: str, engine: int | None) -> tuple[str, int | None]:
        """The root for a request of this name, and the engine's number there. A replay goes the same way."""
        if not self.balanced:
            return self.root, engine
        if engine is None:
            return self.balanced[zlib.crc32(request.encode(errors="replace")) % len(self.balanced)][0], None
        engines = [
            (root, own if count > 1 else None) for root, count in self.balanced for own in range(count)
        ]
        return engines[engine % len(engines)]

    @classmethod
    def at(
        cls,
        url: str,
        api_key: str | None = None,
        model: str | None = None,
        url_option: str = "--url",
        key_option: str = "--api-key",
    ) -> "Server":
        """Reads `--url` (the root or its `/v1`) and `--api-key`, which defaults to OPENAI_API_KEY."""
        example = "Give the server's root or its /v1, such as http://127.0.0.1:8000."
        url = url.strip()
        try:
            parts = urlsplit(url if "://" in url else f"http://{url}")
            usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            usable = False
        if "@" in url or "?" in url:
            raise UsageError(
                f"{url_option} must hold no user name, password or query.",
                f"Give the key with {key_option} or OPENAI_API_KEY.",
            )
        if not usable or any(letter.isspace() for letter in url):
            raise UsageError(f"{url_option} {url!r} is not an HTTP address.", example)
        path = parts.path.rstrip("/")
        path = next((path.removesuffix(end) for end in _API_PATHS if path.endswith(end)), path)
        key = (api_key or os.environ.get("OPENAI_API_KEY") or "").strip()
        if not key.isascii() or not key.isprintable():
            raise UsageError(
                "The API key holds characters that no HTTP header can carry.",
                f"Check {key_option} or OPENAI_API_KEY.",
            )
        return cls(
            f"{parts.scheme}://{parts.netloc}{path}", key or None, model, False, url_option, key_option
        )

    def hide_key(self, text: str) -> str:
        """Removes the API key from a text, because some gateways quote it in their errors."""
        return text.replace(self.api_key, "***") if self.api_key and len(self.api_key) >= 4 else text


class EventSplitter:
    __slots__ = ("_data", "_held", "_rest")

    def __init__(self) -> None:
        self._rest: list[bytes] = []
        self._data: list[bytes] = []
        self._held = 0

    def feed(self, received: bytes) -> list[bytes]:
        """The data of each event that these bytes complete. Comments and other fields are dropped."""
        line, _, after = received.partition(b"\n")
        if after == b"\n" and not self._held and line[:6] == b"data: " and line[-1] != 13:
            return [line[6:]]  # Nearly every read is one whole event.
        self._held += len(received)
        if self._held > LARGEST_EVENT:
            raise ValueError(f"an event is larger than {LARGEST_EVENT >> 20} MB")
        self._rest.append(received)
        if b"\n" not in received:
            return []
        *lines, rest = b"".join(self._rest).split(b"\n")
        events = []
        for line in lines:
            line = line.removesuffix(b"\r")
            if line.startswith(b"data:"):
                self._data.append(line[5:].removeprefix(b" "))
            elif not line and self._data:
                events.append(b"\n".join(self._data))
                self._data = []
        self._rest = [rest] if rest else []
        self._held = len(rest) + sum(len(part) + 1 for part in self._data)
        return events


class Health(Enum):
    UP = "up"
    UNHEALTHY = "unhealthy"
    UNREACHABLE = "unreachable"
    SILENT = "silent"
    ABSENT = "absent"
    """Requests are answered although `/health` has always failed, so it does not reach the server."""


class Unreachable(AscendError):
    """Nothing takes connections at the address."""


class Silent(AscendError):
    """The server takes connections, and does not answer."""


class NoModel(UsageError):
    """The server lists no model, and none was named."""


@dataclass(frozen=True)
class Model:
    name: str
    context: int | None = None
    vllm: bool = False
    source: str = ""
    """The folder or hub id that the server loaded, which its name for the model may hide."""
    adapters: tuple[str, ...] = ()
    """The server's other LoRA adapters, whose model cards name a parent."""


class Client:
    def __init__(self, server: Server) -> None:
        self.server = server
        self.model = Model(server.model or "")
        self.chunks = 0
        """The number of chunks of output so far, over all requests."""
        self.last_chunk = 0.0
        self._keeps_connections = True

    async def __aenter__(self) -> "Client":
        async def note_reuse(_: object, trace: SimpleNamespace, __: object) -> None:
            trace.trace_request_ctx.reused = True

        tracing, verify = aiohttp.TraceConfig(), not self.server.ours
        tracing.on_connection_reuseconn.append(note_reuse)
        # vLLM closes a connection that idles for 5 s, so none is kept that long.
        self._kept = self._session(aiohttp.TCPConnector(limit=0, keepalive_timeout=2, ssl=verify), tracing)
        self._fresh = self._session(aiohttp.TCPConnector(limit=0, force_close=True, ssl=verify))
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._kept.close()
        await self._fresh.close()

    def _session(
        self, connector: aiohttp.TCPConnector, *tracing: aiohttp.TraceConfig
    ) -> aiohttp.ClientSession:
        key = self.server.api_key
        return aiohttp.ClientSession(
            connector=connector,
            headers={"Authorization": f"Bearer {key}"} if key else None,
            timeout=aiohttp.ClientTimeout(total=None),
            cookie_jar=aiohttp.DummyCookieJar(),
            trace_configs=list(tracing),
        )

    async def _request(
        self, method: str, path: str, fresh: bool = False, root: str | None = None, **options: Any
    ) -> aiohttp.ClientResponse:
        """Sends a request, and returns once its answer has begun.

        A server may close a kept connection without saying so, as llama.cpp does after each stream. A request
        that meets such a connection was never read. It is sent again, and no connection is kept from then on.
        """
        url, connection = (root or self.server.root) + path, SimpleNamespace(reused=False)
        if self._keeps_connections and not fresh:
            try:
                return await self._kept.request(method, url, trace_request_ctx=connection, **options)
            except _DROPPED:
                if not connection.reused:
                    raise
                self._keeps_connections = False
        return await self._fresh.request(method, url, **options)

    async def ask(
        self, path: str, timeout: float | None, body: object = None, fresh: bool = False, root: str = ""
    ) -> tuple[int, str]:
        """The status and text of a GET, or with `body` of a POST. Raises `Unreachable` or `Silent`.

        With `fresh` it opens a new connection, which a balancer may give to another replica.
        """
        method, limit = "GET" if body is None else "POST", aiohttp.ClientTimeout(total=timeout)
        root = root or self.server.decode or self.server.root
        try:
            async with await self._request(method, path, fresh, root, json=body, timeout=limit) as answer:
                return answer.status, await self._read(answer)
        except asyncio.TimeoutError:
            raise Silent(f"{root}{path} gave no answer in {timeout or 0:.3g} s.") from None
        except _NETWORK_ERRORS as error:
            self._refuse_our_own_failure(error)
            raise Unreachable(
                f"Cannot reach {root}: {_reason(error)}.",
                f"Check that the server has started, and the host and port in {self.server.url_option}.",
            ) from None

    def _refuse_our_own_failure(self, error: BaseException) -> None:
        """Raises CannotTell for an error that says nothing about the server's health."""
        root = self.server.root
        if isinstance(error, aiohttp.ClientConnectorCertificateError):
            reason = getattr(error.certificate_error, "verify_message", None) or error.certificate_error
            raise CannotTell(
                f"The TLS certificate of {root} was refused: {str(reason).rstrip('.')}.",
                "To trust its issuer, set SSL_CERT_FILE to that certificate. It must also name this host.",
            ) from None
        if isinstance(error, aiohttp.ClientConnectorSSLError) and not self.server.ours:
            raise CannotTell(
                f"No TLS connection could be made to {root}: {getattr(error.os_error, 'reason', error)}.",
                f"If the server speaks plain HTTP, begin {self.server.url_option} with http://.",
            ) from None
        if isinstance(error, OSError) and error.errno in _OUR_OWN_LIMITS:
            raise CannotTell(
                f"We ran out of connections: {os.strerror(error.errno)}. The server is not at fault.",
                "Lower --concurrency, or raise the limit with `ulimit -n`.",
            ) from error

    async def listed_routes(self, timeout: float = 5) -> tuple[Route, ...]:
        """The routes that a vLLM server has. It answers a GET on each with 405, and runs nothing."""
        statuses = await asyncio.gather(*(self.ask(route.path, timeout) for route in Route))
        return tuple(route for route, (status, _) in zip(Route, statuses, strict=True) if status == 405)

    async def find_model(self, timeout: float | None = 30) -> Model:
        """Learn the model's name and context length. Call it before `send`."""
        status, text = await self.ask("/v1/models", timeout)
        if status in (401, 403):
            raise key_refused(self.server, status)
        cards = _model_cards(text) if status == 200 else {}
        wanted = self.server.model or next(iter(cards), None)
        if wanted is None:
            raise (CannotTell if status >= 500 or status == 429 else NoModel)(
                f"{self.server.root}/v1/models lists no model (HTTP {status}).",
                f"Check that {self.server.url_option} is an OpenAI-compatible server that is ready, "
                "or name its model.",
            )
        if cards and wanted not in cards:
            raise UsageError(
                f"The server has no model {wanted!r}.", f"It lists: {', '.join(list(cards)[:8])}"
            )
        card = cards.get(wanted, {})
        context = card.get("max_model_len")
        known = context if isinstance(context, int) and context > 0 else None
        adapters = tuple(name for name, other in cards.items() if other.get("parent") and name != wanted)
        source = str(card.get("root") or wanted)
        self.model = Model(wanted, known, card.get("owned_by") == "vllm", source, adapters)
        return self.model

    async def health(self, timeout: float = 5) -> Health:
        """A server with no `/health` is up if it answers at all."""
        try:
            status, _ = await self.ask("/health", timeout)
        except Unreachable:
            return Health.UNREACHABLE
        except Silent:
            return Health.SILENT
        return Health.UNHEALTHY if status >= 500 and status != 501 else Health.UP

    async def metrics(self, timeout: float = 5) -> Metrics | None:
        if not self.server.balanced:
            return await self._metrics(timeout)
        readings = await asyncio.gather(*(self._metrics(timeout, root) for root, _ in self.server.balanced))
        return None if None in readings else summed([each for each in readings if each])

    async def _metrics(self, timeout: float, root: str = "") -> Metrics | None:
        try:
            status, text = await self.ask("/metrics", timeout, fresh=not self.server.ours, root=root)
        except (Unreachable, Silent):
            return None
        return parse_metrics(text) if status == 200 else None

    async def send(
        self, reply: Reply, without: tuple[str, ...] = (), engine: int | None = None, path: str = ""
    ) -> Reply:
        """Post `reply.request` without the fields in `without`, and record the answer or failure in `reply`.

        `engine` picks one of vLLM's data-parallel engines, in place of the request's own choice or the load
        balancer's. `path` replaces that of the request's route.
        """
        request = reply.request
        body = {key: value for key, value in request.payload.items() if key not in without}
        if model := request.adapter or self.model.name:
            body["model"] = model
        root, engine = self.server.route(request.name, request.engine if engine is None else engine)
        generates = request.route.generates
        if generates and body.setdefault("stream", True) and "stream_options" not in without:
            body["stream_options"] = {"include_usage": True}
        if self.server.prefill and not _is_transferable(body):
            # The engines' numbers are those of the decode role.
            root, engine = self.server.prefill, None
        headers = None if engine is None else {"X-data-parallel-rank": str(engine)}
        try:
            async with await self._request(
                "POST", path or request.route.path, root=root, json=body, headers=headers
            ) as answer:
                reply.status = answer.status
                if answer.status != 200:
                    reply.fail(ErrorKind.HTTP, f"HTTP {answer.status}: {_sentence(await self._read(answer))}")
                elif answer.content_type == "application/json" or not generates:
                    reply.document = dict(from_json(await answer.read()))
                    take = reply.take if generates else reply.take_pooled
                    take(reply.document, now := time.monotonic())
                    self._count_chunks(len(reply.times), now)
                else:
                    await self._follow(answer, reply)
        except _NETWORK_ERRORS as error:
            self._refuse_our_own_failure(error)
            if not reply.finish_reason:
                reply.fail(ErrorKind.CONNECTION, f"The connection failed: {_reason(error)}.")
        except (ValueError, TypeError, AttributeError, LookupError) as error:
            reply.fail(
                ErrorKind.MALFORMED, f"The server sent an answer that is not in OpenAI's form: {error}."
            )
        if not (reply.error or reply.finish_reason or reply.cancelled):
            reply.fail(ErrorKind.CUT_SHORT, "The stream ended without a finish reason.")
        reply.message = self.server.hide_key(reply.message)
        return reply

    async def _follow(self, answer: aiohttp.ClientResponse, reply: Reply) -> None:
        feed, read, take, times = EventSplitter().feed, answer.content.readany, reply.take, reply.times
        while received := await read():
            now, before = time.monotonic(), len(times)
            for data in feed(received):
                if data == b"[DONE]":
                    self._count_chunks(len(times) - before, now)
                    # Reading to the end keeps the connection for reuse, but a server may never end.
                    if not answer.content.is_eof():
                        with contextlib.suppress(asyncio.TimeoutError):
                            await asyncio.wait_for(read(), 0.1)
                    return
                if data:
                    take(from_json(data), now)
                if reply.error:
                    return
            self._count_chunks(len(times) - before, now)
            if (
                reply.cancel_after is not None
                and len(times) >= reply.cancel_after
                and not reply.finish_reason
            ):
                reply.cancelled = True
                answer.close()
                return

    def _count_chunks(self, chunks: int, now: float) -> None:
        if chunks:
            self.chunks += chunks
            self.last_chunk = now

    async def _read(self, answer: aiohttp.ClientResponse) -> str:
        data = bytearray()
        while len(data) < _LARGEST_ANSWER and (received := await answer.content.readany()):
            data += received
        return self.server.hide_key(data.decode(errors="replace"))


def key_refused(server: Server, status: int) -> UsageError:
    problem = "refused the API key" if server.api_key else "asks for an API key"
    return UsageError(
        f"{server.root} {problem} (HTTP {status}).", f"Give it with {server.key_option} or OPENAI_API_KEY."
    )


async def cancel(*tasks: asyncio.Task[Any]) -> None:
    """Cancels the tasks, and returns once they have ended, so that their connections are closed."""
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


def _is_transferable(body: dict[str, Any]) -> bool:
    """A transfer carries the KV of one sequence, and not the logprobs of its prompt."""
    scores = body.get("prompt_logprobs") is not None or (
        body.get("echo") and body.get("logprobs") is not None
    )
    return not (scores or body.get("use_beam_search") or body.get("n") not in (None, 1))


def _model_cards(text: str) -> dict[str, dict[str, Any]]:
    try:
        return {str(card["id"]): card for card in json.loads(text)["data"]}
    except (ValueError, TypeError, LookupError):
        return {}


def _sentence(text: str) -> str:
    try:
        return error_message(json.loads(text))
    except ValueError:
        return text


def _reason(error: BaseException) -> str:
    if isinstance(error, aiohttp.ClientPayloadError | aiohttp.ServerDisconnectedError):
        return "the server closed it before the answer was complete"
    if isinstance(error, OSError) and error.errno in (errno.ECONNREFUSED, errno.ECONNRESET):
        return os.strerror(error.errno).lower()
    return str(error) or type(error).__name__
