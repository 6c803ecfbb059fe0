"""One monitor for each kind of handle and activity."""

import os
import sys
import time

import pytest

from ascend_cli.accuracy.endpoint import Endpoint, ServerFailed
from ascend_cli.base.errors import CannotTell
from ascend_cli.base.output import no_progress
from ascend_cli.client.http import Server
from ascend_cli.hardware import detect
from ascend_cli.hardware.host import Host
from ascend_cli.monitor.child import Command, Program, RunToEnd
from ascend_cli.monitor.monitor import Monitor, run_once
from ascend_cli.monitor.outcome import Verdict
from ascend_cli.monitor.watchdog import Timeouts
from ascend_runtime import plan as plans
from ascend_runtime.plan import Plan, Tier
from testkit.fake_server import fake_server

SWITCHED = Plan({"aten::mm": Tier.HOST})
# A rank that counts its steps as fast as it can, and keeps the count where a test can read it.
RANK = """
import os, sys, time
from ascend_runtime.session import current
session, counter = current(), os.open(sys.argv[1], os.O_CREAT | os.O_WRONLY)
session.tell(rank=0)
while True:
    session.steps += 1
    os.pwrite(counter, b"%12d" % session.steps, 0)
    time.sleep(0.001)
"""


def command(folder, *argv, plan=Plan(), arrives=None, ranks=None, **options):  # noqa: B008
    env = {**os.environ, plans.VARIABLE: (arrives or plan).to_json()}
    return Command(Program(argv, env, Host.current(), plan, ranks, virtual=True), folder, **options)


def to_its_end(handle, timeouts=Timeouts()):  # noqa: B008
    return run_once(handle, RunToEnd(handle, None, no_progress), timeouts)


@pytest.mark.parametrize(
    ("script", "verdict"),
    [
        ("echo fine", None),
        ("echo broken; exit 3", Verdict.CRASH),
        ("echo loss is nan; sleep 600", Verdict.ERRORS),
        ("echo waiting; sleep 600", Verdict.HANG),
    ],
)
def test_a_command_gets_the_same_verdicts_and_evidence_as_a_server(tmp_path, script, verdict):
    outcome = to_its_end(command(tmp_path, "sh", "-c", script, fail_pattern="nan"), Timeouts(1))
    assert (outcome.failure and outcome.failure.verdict) is verdict
    assert (tmp_path / "evidence" / "versions.txt").exists() == (verdict is not None)
    assert outcome.evidence.log_tail == (script.partition(";")[0].removeprefix("echo ") if verdict else "")


@pytest.mark.parametrize(
    ("plan", "arrives", "ranks", "reason"),
    [
        (SWITCHED, None, 1, None),
        (SWITCHED, None, 2, "Only 1 of 2 ranks"),
        (SWITCHED, Plan(), 1, "Rank 0 runs plan"),
        (Plan(), None, 2, None),
    ],
)
def test_a_trial_is_void_only_if_a_plan_that_it_depends_on_did_not_arrive(
    tmp_path, plan, arrives, ranks, reason
):
    script = "from ascend_runtime.session import current; current().tell(rank=0)"
    void = to_its_end(
        command(tmp_path, sys.executable, "-c", script, plan=plan, arrives=arrives, ranks=ranks)
    ).void
    assert [text.startswith(reason) for text in void] == ([True] if reason else [])


def test_a_fresh_report_holds_all_that_the_rank_had_done(tmp_path):
    counter = tmp_path / "counter"
    with Monitor(handle := command(tmp_path, sys.executable, "-c", RANK, counter)):
        deadline = time.monotonic() + 60
        while not any(report.steps for report in handle.reports()) and time.monotonic() < deadline:
            time.sleep(0.05)
        for _ in range(4):
            time.sleep(0.1)
            done = int(counter.read_text())
            assert handle.reports(fresh=True)[0].steps >= done


def test_a_later_start_waits_for_the_memory_of_the_chips(tmp_path, monkeypatch):
    monkeypatch.setattr(detect, "DEADLINE", -1)
    handle = command(tmp_path, "touch", tmp_path / "ran", idle_memory={"NPU 0 chip 0": 100})
    with pytest.raises(CannotTell, match="NPU 0 chip 0"):
        to_its_end(handle)
    assert not (tmp_path / "ran").exists()


def test_a_server_that_hangs_under_another_client_ends_that_client():
    ended = []
    with fake_server(freeze_on="Hello", metrics=False) as server:
        endpoint = Endpoint.attach(Server(server.url), stall_timeout=0.5)
        with pytest.raises(ServerFailed) as failed:
            endpoint.observe(lambda stop: ended.append(stop.wait(60)))
    assert (failed.value.outcome.verdict, ended) == (Verdict.HANG, [True])
