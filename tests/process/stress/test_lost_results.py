"""A verdict survives a full disk, closed streams, repeated signals and a shared --out."""

import json
import resource
import shlex
import signal
import subprocess
import time

import pytest

from testkit.cli import ASCEND, ascend
from testkit.fake_server import fake_server

WHOLE = {"result.json", "report.html", "workload.json"}


def stress(server, out, *words):
    return [ASCEND, "stress", "--url", server.url, "--out", str(out), "--json", *words]


def wait_for_requests(server):
    deadline = time.monotonic() + 60
    while server.requests < 12:
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize(("statuses", "verdict", "status"), [({}, "pass", 0), ({3: 500}, "errors", 1)])
def test_a_full_disk_costs_files_and_not_the_verdict(tmp_path, statuses, verdict, status):
    with fake_server(statuses=statuses) as server:
        done = subprocess.run(
            stress(server, tmp_path, "--requests", "6"),
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0)),
            capture_output=True,
            text=True,
        )
    assert (json.loads(done.stdout)["verdict"], done.returncode) == (verdict, status)
    assert "result.json: File too large" in done.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("redirection", "status", "said"),
    [
        ("2>&1 | head -1", 0, ""),
        (">/dev/full", 3, "No space left on device"),
        (">&-", 0, '"verdict": "pass"'),
        ("<&- >&- 2>&-", 0, ""),
        ("2>/dev/full", 0, ""),
    ],
)
def test_the_folder_is_whole_and_private_wherever_the_output_goes(tmp_path, redirection, status, said):
    out = tmp_path / "out"
    with fake_server() as server:
        line = f"{shlex.join(stress(server, out, '--requests', '4'))} {redirection}"
        done = subprocess.run(["bash", "-o", "pipefail", "-c", line], capture_output=True, text=True, umask=0)
    assert (done.returncode, "Traceback" in done.stderr) == (status, False)
    assert said in done.stderr
    assert {path.name for path in out.iterdir()} >= WHOLE
    assert json.loads((out / "result.json").read_text())["verdict"] == "pass"
    assert not [path for path in (out, *out.iterdir()) if path.stat().st_mode & 0o077]


def test_a_second_run_is_refused_and_a_burst_of_signals_keeps_the_first(tmp_path):
    with (
        fake_server(step=0.005) as server,
        subprocess.Popen(stress(server, tmp_path, "--duration", "5m"), stdout=subprocess.PIPE) as first,
    ):
        try:
            wait_for_requests(server)
            second = ascend("stress", "--url", server.url, "--out", tmp_path)
        finally:
            for _ in range(25):
                first.send_signal(signal.SIGTERM)
                time.sleep(0.02)
        result = json.loads(first.communicate(timeout=60)[0])
    assert (second.status, "Another run is using" in second.stderr) == (2, True)
    assert (first.returncode, result["interrupted"]) == (3, True)
    assert result["requests"]["completed"] > 0
    assert json.loads((tmp_path / "result.json").read_text()) == result
