"""200 seeded healthy servers, whose pauses often pass the watchdog's floor."""

import asyncio
import random
import threading

import uvloop

from ascend_cli.client.http import Server
from ascend_cli.client.workload import Workload
from ascend_cli.monitor.handle import Attached
from ascend_cli.monitor.load import Load
from ascend_cli.monitor.monitor import Monitor
from ascend_cli.monitor.watchdog import FLOOR, Timeouts
from testkit.fake_server import FakeServer

SCALE = 0.1
TOGETHER = 50


def healthy(seed):
    rng = random.Random(seed)
    trait = rng.choice(
        [
            {"first_request_delay": rng.uniform(1, 3)},
            {"others": rng.uniform(1, 3), "metrics": True},
            {"prefill": rng.uniform(0.0005, 0.001)},
            {"prefill": rng.uniform(0.0005, 0.001), "prefill_shows": True},
            {"slots": 1},
            {"jitter": 50},
            {"split_bytes": True},
        ]
    )
    behaviour = {"step": rng.uniform(0.002, 0.02), "metrics": rng.random() < 0.5, "seed": seed, **trait}
    lengths = ("short", "long") if "prefill" in trait else ("short",)
    pace = rng.choice([{"concurrency": 1}, {"concurrency": 4}, {"rate": 3}])
    return behaviour, Workload(seed=seed, requests=4, only=lengths, **pace)


async def run(seed):
    behaviour, workload = healthy(seed)
    async with FakeServer(**behaviour) as server:
        monitor = Monitor(Attached(Server(server.url)), Timeouts(scale=SCALE))
        return await monitor.watch(Load(workload), threading.Event())


async def run_all():
    slots = asyncio.Semaphore(TOGETHER)

    async def one(seed):
        async with slots:
            return await run(seed)

    return await asyncio.gather(*map(one, range(200)))


def test_no_false_hang_in_200_healthy_runs():
    outcomes = uvloop.run(run_all())
    assert {seed: outcome.failure for seed, outcome in enumerate(outcomes) if outcome.failure} == {}
    assert all(outcome.stats.completed == 4 for outcome in outcomes)
    # A fixed limit at the floor would have called these.
    waits = [outcome.stats.latencies["ttft"].percentile_ms(100) / 1000 for outcome in outcomes]
    assert sum(wait > FLOOR * SCALE for wait in waits) >= 50
