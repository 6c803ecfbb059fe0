"""Several servers of one launch, which the user's own balancer would join."""

import asyncio
import time

import pytest

from ascend_cli.client.http import Client, Server
from ascend_cli.client.request import Reply, Request
from ascend_cli.client.workload import Workload
from ascend_cli.monitor.handle import Attached
from ascend_cli.monitor.load import Load
from ascend_cli.monitor.monitor import run_once
from ascend_cli.monitor.observe import Observe
from ascend_cli.monitor.watchdog import Timeouts
from testkit.fake_server import fake_server

BODY = {"prompt": "Hello there", "max_tokens": 2}


def joined(first, second, engines=1):
    return Server(first.url, model="fake", balanced=((first.url, 1), (second.url, engines)))


def send(server, requests):
    async def run():
        async with Client(server) as client:
            for request in requests:
                assert not (await client.send(Reply(request, time.monotonic()))).error
            return await client.metrics()

    return asyncio.run(run())


def test_requests_reach_every_server_and_a_replay_goes_the_same_way():
    requests = [Request(f"mix-{number}", BODY) for number in range(8)]
    with fake_server() as first, fake_server() as second:
        metrics = send(joined(first, second), requests)
        before = first.requests, second.requests
        send(joined(first, second), reversed(requests))
        assert min(before) > 0
        assert (first.requests, second.requests) == (2 * before[0], 2 * before[1])
    assert (metrics.generated, len(metrics.work_by_engine)) == (16, 2)


def test_an_engine_is_asked_for_by_its_number_on_its_own_server():
    with fake_server() as first, fake_server(second_engine="idle") as second:
        send(joined(first, second, 2), [Request("any", BODY, engine=number) for number in range(3)])
        assert (first.requests, first.ranks, second.ranks) == (1, [], [0, 1])


def test_a_server_that_hangs_beside_a_sound_one_is_called():
    with fake_server() as first, fake_server() as second:
        server = joined(first, second)
        hung, number = (second, 1) if server.route("canary", None)[0] == first.url else (first, 0)
        hung.frozen = True
        failure = run_once(Attached(server), Observe(), Timeouts(0.5)).failure
    assert failure.summary.startswith(f"Data-parallel engine {number}: ")


@pytest.mark.parametrize(("second_engine", "ranks"), [("idle", [1, 0]), (None, [])])
def test_a_load_for_more_engines_goes_to_those_that_there_are(second_engine, ranks):
    load = Workload().replaying(*([Request("any", BODY, engine=number)] for number in (1, 2)))
    with fake_server(second_engine=second_engine) as server:
        outcome = run_once(Attached(Server(server.url)), Load(load), Timeouts(20))
    assert (outcome.stats.completed, server.ranks) == (2, ranks)
