"""A reverse proxy on loopback, with the habits of those that stand in front of real servers.

with fake_gateway([server.url], buffers=True) as gateway: ...      # in a thread; gateway.url
"""

import asyncio
import contextlib
import itertools
from dataclasses import dataclass

import aiohttp
from aiohttp import web

from testkit.fake_server import in_thread

EMPTY_CHUNK = b'data: {"choices":[{"index":0,"text":"","finish_reason":null}]}\n\n'


@dataclass
class FakeGateway:
    replicas: list
    """The servers' URLs. Each path takes them in turn."""
    buffers: bool = False  # An answer is sent only when it is whole.
    only_v1: bool = False  # Every other path gives 503.
    closes: bool = False  # A connection that is used a second time is closed unanswered.
    keepalive: float | None = None  # A stream that is silent this long gets an empty chunk.
    tls: object = None  # An ssl.SSLContext.

    async def __aenter__(self):
        self._turns, self._used = {}, set()
        self._session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))
        app = web.Application(client_max_size=64 << 20)
        app.router.add_route("*", "/{path:.*}", self._forward)
        self._runner = web.AppRunner(app, handler_cancellation=True, access_log=None, shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=self.tls).start()
        self.url = f"{'https' if self.tls else 'http'}://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()
        await self._session.close()

    async def _forward(self, request):
        if self.closes and request.transport in self._used:
            request.transport.close()
            raise asyncio.CancelledError
        self._used.add(request.transport)
        if self.only_v1 and not request.path.startswith("/v1/"):
            return web.Response(status=503, text="no healthy upstream")
        url = next(self._turns.setdefault(request.path, itertools.cycle(self.replicas))) + request.path
        sent = {"data": await request.read(), "headers": {"Content-Type": request.content_type}}
        async with self._session.request(request.method, url, **sent) as answer:
            head = {"status": answer.status, "headers": {"Content-Type": answer.content_type}}
            if self.buffers or answer.content_type != "text/event-stream":
                return web.Response(body=await answer.read(), **head)
            stream = web.StreamResponse(**head)
            with contextlib.suppress(ConnectionError):
                await stream.prepare(request)
                while data := await self._next_chunk(answer):
                    await stream.write(data)
            return stream

    async def _next_chunk(self, answer):
        try:
            return await asyncio.wait_for(answer.content.readany(), self.keepalive)
        except asyncio.TimeoutError:
            return EMPTY_CHUNK


def fake_gateway(replicas, **habits):
    return in_thread(FakeGateway(replicas, **habits))
