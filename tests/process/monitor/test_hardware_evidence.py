"""The evidence that only real hardware has, from a stand-in host and engine."""

import contextlib
import http.client
import os
import sys
import urllib.request
from urllib.parse import urlsplit

import psutil

from ascend_cli.monitor.processes import descendants, has_clients, is_busy
from testkit.cli import ascend
from testkit.fake_server import fake_server_process
from testkit.npu_smi import install_npu_smi
from testkit.server import serving
from testkit.stand_in_engine import install_engine

PLOG = (
    "[INFO] RUNTIME(0,python):2026-07-11-15:11:04.000.000 [api.cc:1] peer 192.168.7.21\n"
    "[ERROR] RUNTIME(0,python):2026-07-11-15:11:05.293.967 [stream.cc:1081] failed on 192.168.7.21\n"
)


def test_a_crash_keeps_this_runs_plog_and_npu_smi(tmp_path, config_model):
    logs = tmp_path / "logs/debug/plog"
    logs.mkdir(parents=True)
    env = install_npu_smi(tmp_path, "A2") | install_engine(tmp_path, "A2")
    with serving(config_model, env=env | {"ASCEND_PROCESS_LOG_PATH": str(tmp_path / "logs")}) as server:
        # The stand-in's one rank reports pid 0.
        (logs / "plog-0_20260711151100000.log").write_text(PLOG)
        (logs / "plog-0_20200101000000000.log").write_text("[ERROR] an earlier run\n")
        os.utime(logs / "plog-0_20200101000000000.log", (0, 0))
        (logs / "plog-99999999_20260711151100000.log").write_text("[ERROR] another process\n")
        with contextlib.suppress(OSError):
            urllib.request.urlopen(f"{server.url}/crash")
        assert server.process.wait(120) == 1
        plog = (server.folder / "evidence/plog.log").read_text()
        table = (server.folder / "evidence/npu-smi.txt").read_text()
        bug = (server.folder / "bug-report.md").read_text()
    assert plog.endswith(PLOG)
    assert plog.count("=====\n") == 1
    assert "910B" in table
    assert table.splitlines()[1] in bug
    assert "failed on <address-" in bug
    assert "192.168.7.21" not in bug


def test_a_failed_start_is_a_crash_with_the_logs_first_cause(tmp_path, config_model):
    env = install_npu_smi(tmp_path, "A2") | install_engine(tmp_path, "A2") | {"STAND_IN_START": "fail"}
    done = ascend("stress", config_model, "--json", env=env)
    failure, finding = done.json["failure"], done.json["findings"][0]
    assert (done.status, failure["signature"]) == (1, f"startup:crash:{finding['id']}")
    assert "out of memory" in finding["evidence"]


def test_a_child_that_computes_is_told_from_one_that_waits():
    for script, busy in (("echo; while :; do :; done", True), ("echo; read line", False)):
        with psutil.Popen(["sh", "-c", script], stdin=-1, stdout=-1) as child:
            try:
                child.stdout.readline()
                assert child.pid in descendants([os.getpid()])
                assert is_busy(lambda: [child.pid]) is busy
            finally:
                child.kill()


def test_the_watchdog_sees_other_processes_connections_and_not_its_own():
    with fake_server_process() as url:
        port, pids = urlsplit(url).port, descendants([os.getpid()])
        hold = f"import http.client as h; c = h.HTTPConnection('127.0.0.1', {port}); c.request('GET', '/')"
        argv = [sys.executable, "-c", f"{hold}; print(c.getresponse().status, flush=True); input()"]
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as ours:
            ours.request("GET", "/health")
            ours.getresponse().read()
            assert not has_clients(pids, port)
            with psutil.Popen(argv, stdin=-1, stdout=-1) as other:
                other.stdout.readline()
                assert has_clients(pids, port)
                other.communicate(b"\n")
