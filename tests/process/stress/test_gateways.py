"""`ascend stress` and `ascend probe` through what stands in front of real servers."""

import asyncio
import contextlib
import json
import signal
import ssl
import subprocess
import threading
import time

import pytest

from ascend_cli.base.errors import UsageError
from ascend_cli.client.http import Server
from ascend_cli.client.request import Request
from ascend_cli.client.workload import Workload
from ascend_cli.monitor.handle import Attached
from ascend_cli.monitor.load import Load
from ascend_cli.monitor.monitor import Monitor, run_once
from ascend_cli.monitor.observe import Observe
from ascend_cli.monitor.outcome import Verdict
from ascend_cli.monitor.watchdog import Timeouts
from ascend_cli.probe import ProbeState, check_liveness
from testkit.cli import ASCEND, ascend
from testkit.fake_gateway import fake_gateway
from testkit.fake_server import FakeServer, fake_server, fake_server_process

QUICK = Timeouts(stall_timeout=1)
FEW = Workload(requests=8, concurrency=2, only=("short",))


def stress(url, workload=FEW):
    return run_once(Attached(Server.at(url)), Load(workload), QUICK)


def probe(url, timeout=1.5):
    return check_liveness(Server.at(url), timeout, 60).state


def own(*tokens, text="Tell"):
    bodies = ({"prompt": text, "max_tokens": count, "temperature": 0} for count in tokens)
    return tuple(Request.of(f"own-{n}", body) for n, body in enumerate(bodies))


@contextlib.contextmanager
def frozen_replicas():
    """A balancer whose replicas stand still at different counts, each with a queue."""
    with fake_server() as first, fake_server() as second, fake_gateway([first.url, second.url]) as gateway:
        for tokens, replica in ((100, first), (900, second)):
            replica.frozen, replica.tokens, replica.waiting = True, tokens, 3
        yield gateway.url


@pytest.mark.parametrize("route", ["chat/completions", "embeddings", "rerank", "score"])
def test_the_probe_calls_a_hang_on_the_only_route(route):
    with fake_server(routes=(route,), freeze_on="Hello") as server:
        assert probe(server.url) is ProbeState.HUNG


def test_a_wrong_path_never_passes_a_hung_server():
    with fake_server(freeze_on="Hello") as server:
        assert probe(f"{server.url}/health") is ProbeState.HUNG
        done = ascend("probe", "--url", f"{server.url}/v2", "--json")
    assert (done.status, done.json["alive"], done.json["state"]) == (3, False, "unknown")


def test_frozen_replicas_behind_a_balancer_are_hung():
    with frozen_replicas() as url:
        assert probe(url, 4) is ProbeState.HUNG
        assert stress(url, Workload(duration=10)).verdict is Verdict.HANG


def test_a_busy_replica_behind_a_balancer_is_alive():
    with (
        fake_server(others=60) as first,
        fake_server(others=60) as second,
        fake_gateway([first.url, second.url]) as gateway,
    ):
        assert probe(gateway.url, 30) is ProbeState.BUSY


def test_the_duration_ends_a_load_whose_streams_starve_behind_other_clients():
    async def watch():
        async with FakeServer() as server:

            async def starve():
                while not server.requests:
                    await asyncio.sleep(0.01)
                server.frozen, server.waiting = True, 5
                while True:
                    await asyncio.sleep(0.05)
                    server.tokens += 1

            others = asyncio.create_task(starve())
            load = Load(Workload(duration=1, concurrency=2, prompts=own(500)))
            outcome = await Monitor(Attached(Server(server.url)), QUICK).watch(load, threading.Event())
            others.cancel()
            return outcome

    outcome = asyncio.run(asyncio.wait_for(watch(), 60))
    assert (outcome.failure, outcome.verdict, len(outcome.in_flight)) == (None, None, 2)
    assert any("--duration ran out" in note for note in outcome.notes)


def test_an_interrupt_amid_a_stall_is_no_pass(tmp_path):
    with fake_server(freeze_after=400) as server:
        argv = [ASCEND, "stress", "--url", server.url, "--concurrency", "2", "--json", "--out", tmp_path]
        with subprocess.Popen([*argv, "--stall-timeout", "60"], stdout=subprocess.PIPE, text=True) as run:
            while not server.frozen:
                assert run.poll() is None
                time.sleep(0.05)
            time.sleep(3)
            run.send_signal(signal.SIGINT)
            result = json.loads(run.communicate(timeout=60)[0])
    assert result["requests"]["completed"] > 0
    assert (run.returncode, result["verdict"], result["requests"]["stalled"]) == (3, None, 2)


def test_closed_connections_are_no_errors():
    with fake_server() as server, fake_gateway([server.url], closes=True) as gateway:
        outcome = stress(gateway.url, Workload(requests=40, concurrency=4))
    assert (outcome.verdict, outcome.stats.completed, server.requests) == (Verdict.PASS, 40, 40)


def test_a_server_that_was_hung_before_is_called_so_and_no_request_is_blamed(tmp_path):
    with fake_server(freeze_on="Hello") as server:
        done = ascend("stress", "--url", server.url, "--stall-timeout", 1, "--json", "--out", tmp_path)
    assert (done.status, done.json["verdict"], done.json["failure"]["cause"]) == (1, "hang", "already_hung")
    assert (done.json["kinds"]["involved"], server.requests) == ({}, 0)
    report = (tmp_path / "bug-report.md").read_text()
    assert "hung before the load began" in report
    assert "max_tokens" not in report


def test_a_buffered_answer_is_no_hang_while_a_short_request_is_answered():
    with fake_server(step=0.02, metrics=False) as server, fake_gateway([server.url], buffers=True) as gateway:
        outcome = stress(gateway.url, Workload(requests=1, prompts=own(200)))
    assert outcome.verdict is Verdict.PASS
    assert outcome.stats.duration > 3 * QUICK.stall_timeout


def test_a_silent_prefill_is_no_hang_while_the_server_is_seen_to_compute():
    with fake_server_process(prefill=0.02, metrics=False, computes=True) as url:
        outcome = stress(url, Workload(requests=1, prompts=own(4, text="a" * 200)))
    assert outcome.verdict is Verdict.PASS
    assert outcome.stats.duration > 3 * QUICK.stall_timeout


def test_a_step_that_ends_while_the_cpu_is_looked_at_is_no_hang():
    class SlowToLook(Attached):
        def computing(self):
            time.sleep(2)
            return False

    with fake_server(prefill=0.005, metrics=False) as server:
        load = Load(Workload(requests=1, prompts=own(4, text="a" * 200)))
        outcome = run_once(SlowToLook(Server.at(server.url)), load, Timeouts(stall_timeout=0.3))
    assert outcome.verdict is Verdict.PASS


def test_other_clients_tokens_that_come_while_the_cpu_is_looked_at_are_no_hang():
    looks = []

    class Looked(Attached):
        def computing(self):
            looks.append(server.tokens)
            server.tokens += len(looks) == 1
            return False

    with fake_server() as server:
        server.frozen, server.running = True, 1
        outcome = run_once(Looked(Server.at(server.url)), Observe(), Timeouts(stall_timeout=0.3))
    # The first look met a token. Only the silence after it is a hang.
    assert (looks[0], looks[-1], outcome.verdict) == (0, 1, Verdict.HANG)


def test_a_server_that_computes_for_ever_is_hung():
    with fake_server_process(prefill=60, metrics=False, computes=True) as url:
        outcome = run_once(Attached(Server.at(url)), Load(FEW), Timeouts(stall_timeout=0.3))
    assert outcome.verdict is Verdict.HANG


def test_a_gateway_that_routes_only_v1_is_healthy():
    with fake_server() as server, fake_gateway([server.url], only_v1=True) as gateway:
        assert probe(gateway.url, 30) is ProbeState.ANSWERING
        assert stress(gateway.url).verdict is Verdict.PASS


def test_empty_chunks_do_not_hide_a_hang():
    with fake_server(freeze_after=20) as server, fake_gateway([server.url], keepalive=0.002) as gateway:
        assert stress(gateway.url).verdict is Verdict.HANG
        assert probe(gateway.url) is ProbeState.HUNG


def test_a_self_signed_certificate_is_named_and_can_be_trusted(tmp_path):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test"]
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*request, *names], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with fake_server() as server, fake_gateway([server.url], tls=tls) as gateway:
        for command in (("probe",), ("stress", "--out", tmp_path / "run")):
            done = ascend(*command, "--url", gateway.url)
            assert done.status == 3
            assert "certificate" in done.stderr
            assert "SSL_CERT_FILE" in done.stderr
        assert ascend("probe", "--url", gateway.url, env={"SSL_CERT_FILE": str(certificate)}).status == 0


def test_a_classifier_is_probed_and_gets_no_load_that_it_would_fail():
    with fake_server(routes=(), classifies=True) as server:
        assert probe(server.url, 30) is ProbeState.ANSWERING
        with pytest.raises(UsageError, match="no route for completions"):
            stress(server.url)
