"""`ascend probe`, and the watchdog of `ascend serve`, against the fake server."""

import asyncio
import contextlib
import socket
import subprocess
import sys
import threading
import time

import pytest

from ascend_cli.base.errors import UsageError
from ascend_cli.client.canary import Canary
from ascend_cli.client.http import Client, Server
from ascend_cli.monitor.handle import Handle
from ascend_cli.monitor.monitor import Monitor
from ascend_cli.monitor.observe import Observe
from ascend_cli.monitor.outcome import Verdict
from ascend_cli.monitor.watchdog import Timeouts
from ascend_cli.probe import ProbeState, check_liveness
from testkit.cli import ascend
from testkit.fake_server import FakeServer, fake_server


@contextlib.contextmanager
def closed_port():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


def test_the_command_passes_a_server_that_answers_and_fails_a_frozen_one():
    with fake_server(freeze_after=1) as server:
        well = ascend("probe", "--url", server.url, "--json")
        hung = ascend("probe", "--url", server.url, "--json", "--timeout", "2")
    assert (well.status, well.json["alive"], well.json["state"]) == (0, True, "answering")
    assert (hung.status, hung.json["alive"], hung.json["state"]) == (1, False, "hung")
    assert [body["temperature"] for body in server.canaries] == [0, 0]


@pytest.mark.parametrize(
    ("behaviour", "state"),
    [
        ({"others": 60}, ProbeState.BUSY),
        ({"prefill": 20, "prefill_shows": True}, ProbeState.BUSY),
        ({"statuses": {"all": 429}}, ProbeState.BUSY),
        ({"statuses": {"all": 404}}, ProbeState.UNKNOWN),
        ({"statuses": {"all": 404}, "health_generate": True}, ProbeState.IDLE),
        ({"health_generate": True}, ProbeState.ANSWERING),
        ({"health_generate": True, "second_engine": "frozen"}, ProbeState.HUNG),
        ({"routes": ("chat/completions",)}, ProbeState.ANSWERING),
        ({"routes": ("embeddings",)}, ProbeState.ANSWERING),
        ({"routes": ("rerank",)}, ProbeState.ANSWERING),
        ({"routes": ("score",)}, ProbeState.ANSWERING),
        ({"asleep": True}, ProbeState.ASLEEP),
        ({"health": 503, "health_text": "Loading model"}, ProbeState.STARTING),
        ({"health": 404, "metrics": False, "vllm": False}, ProbeState.ANSWERING),
        ({"health": 503}, ProbeState.ANSWERING),
        ({"health": 503, "statuses": {"all": 503}}, ProbeState.DEAD),
        ({"statuses": {"all": 500}}, ProbeState.DEAD),
    ],
)
def test_what_the_probe_makes_of_each_state(behaviour, state):
    with fake_server(**behaviour) as server:
        assert check_liveness(Server.at(server.url), 30, 60).state is state


def test_a_missing_key_is_bad_usage_not_a_dead_server():
    with fake_server(api_key="sesame") as server, pytest.raises(UsageError, match="API key"):
        check_liveness(Server(server.url), 30, 60)


def test_a_closed_port_is_dead_unless_a_young_server_is_about_to_open_it():
    with closed_port() as port:
        server = Server.at(f"127.0.0.1:{port}")
        assert check_liveness(server, 30, 600).state is ProbeState.DEAD
        argv = [
            sys.executable,
            "-c",
            "print(flush=True); input()",
            "/bin/vllm",
            "serve",
            "m",
            "--port",
            str(port),
        ]
        with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as starting:
            starting.stdout.readline()
            assert check_liveness(server, 30, 600).state is ProbeState.STARTING
            assert check_liveness(server, 30, -60).state is ProbeState.DEAD
            starting.communicate(b"\n")


class Inside(Handle):
    sees_processes = True

    def __init__(self, clients=False, compiles_for=0):
        self.clients, self.compiled_at = clients, time.monotonic() + compiles_for

    def compiling(self):
        return time.monotonic() < self.compiled_at

    def has_clients(self):
        return self.clients


async def watch(inside, seconds, traffic=False, **behaviour):
    stop = threading.Event()
    asyncio.get_running_loop().call_later(seconds, stop.set)
    async with FakeServer(**behaviour) as fake, Client(server := Server(fake.url)) as user:
        sent = asyncio.create_task(Canary(user).send() if traffic else asyncio.sleep(0))
        inside.server = server
        outcome = await Monitor(inside, Timeouts(1.5)).watch(Observe(), stop)
        sent.cancel()
    return outcome.verdict, fake.requests + len(fake.canaries)


def test_the_watchdog_of_serve():
    cases = {
        "idle, so it is sent nothing": (watch(Inside(), 4), None),
        "frozen with work": (watch(Inside(), 60, True, freeze_on="Hello"), Verdict.HANG),
        "frozen, seen only by a canary": (
            watch(Inside(True), 60, freeze_on="Hello", metrics=False),
            Verdict.HANG,
        ),
        "frozen, and its clients are gone": (
            watch(Inside(), 60, freeze_on="Hello", metrics=False),
            Verdict.HANG,
        ),
        "frozen, and serving only embeddings": (
            watch(Inside(True), 60, freeze_on="Hello", routes=("embeddings",), metrics=False),
            Verdict.HANG,
        ),
        "serving only embeddings": (watch(Inside(True), 4, routes=("embeddings",)), None),
        "busy with others": (watch(Inside(True), 4, True, others=60), None),
        "in a long prefill": (watch(Inside(True), 4, True, prefill=20, prefill_shows=True), None),
        "compiling": (watch(Inside(True, compiles_for=60), 5, True, first_request_delay=60), None),
        "asleep": (watch(Inside(True), 4, True, asleep=True, freeze_on="Hello"), None),
        "serving no completions": (watch(Inside(True), 4, statuses={"all": 404}), None),
        "one engine busy, one idle": (watch(Inside(True), 6, others=60, second_engine="idle"), None),
        "one engine busy, one frozen": (
            watch(Inside(True), 30, others=60, second_engine="frozen"),
            Verdict.HANG,
        ),
        "dead": (watch(Inside(), 60, True, engine_dies_after=1), Verdict.CRASH),
    }

    async def run_all():
        return dict(zip(cases, await asyncio.gather(*(run for run, _ in cases.values())), strict=True))

    results = asyncio.run(run_all())
    assert {name: verdict for name, (verdict, _) in results.items()} == {n: v for n, (_, v) in cases.items()}
    assert results["idle, so it is sent nothing"][1] == 0


def test_serve_gives_a_first_step_time_for_its_size():
    async def verdict(step_tokens):
        stop, inside = threading.Event(), Inside(clients=True)
        asyncio.get_running_loop().call_later(12, stop.set)
        async with FakeServer(first_request_delay=60) as fake:
            inside.server, inside.step_tokens = Server(fake.url), step_tokens
            return (await Monitor(inside, Timeouts(scale=0.1)).watch(Observe(), stop)).verdict

    async def both():
        return await asyncio.gather(verdict(256), verdict(40_960))

    assert asyncio.run(both()) == [Verdict.HANG, None]
