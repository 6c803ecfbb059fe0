"""The smallest request that shows whether an engine still steps."""

import time

from ascend_cli.load.client import Client
from ascend_cli.load.reply import Reply
from ascend_cli.load.request import Request

# Greedy, since sampling is what hangs some chips, and a check must not cause what it looks for.
CANARY = Request.of("canary", {"prompt": "Hello", "max_tokens": 1, "temperature": 0})


async def send_canary(client: Client, engine: int | None = None) -> Reply:
    return await client.send(Reply(CANARY, time.monotonic()), ("stream_options",), engine)
