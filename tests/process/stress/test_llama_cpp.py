"""`stress` and `probe` against a server that is not vLLM: llama.cpp's, as conda-forge builds it."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

import testkit
from testkit.cli import ascend

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800), pytest.mark.xdist_group("llama.cpp")]

LLAMA_CPP, GGUF = "llama.cpp=9222=cpu*", "gguf==0.19.0"
RUNS = 10


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    """The server's process and URL."""
    if not shutil.which("micromamba"):
        pytest.skip("micromamba is needed to install llama.cpp")
    folder = tmp_path_factory.mktemp("llama")
    prefix, packages, model = folder / "conda", folder / "packages", folder / "tiny.gguf"
    subprocess.run(["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", LLAMA_CPP], check=True)
    uv = Path(sys.executable).with_name("uv")
    subprocess.run(
        [uv, "pip", "install", "-q", "--python", sys.executable, "--target", packages, GGUF], check=True
    )
    writer = [sys.executable, "-m", "testkit.tiny_gguf", model]
    paths = os.pathsep.join([str(packages), str(Path(testkit.__file__).parents[1])])
    subprocess.run(writer, env={**os.environ, "PYTHONPATH": paths}, check=True)

    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        port = str(reserved.getsockname()[1])
    url = f"http://127.0.0.1:{port}"
    argv = [prefix / "bin/llama-server", "-m", model, "--host", "127.0.0.1", "--port", port, "--threads", "1"]
    with (folder / "server.log").open("w") as log, subprocess.Popen(argv, stdout=log, stderr=log) as server:
        try:
            deadline = time.monotonic() + 120
            while ascend("probe", "--url", url, "--json").json["state"] != "answering":
                assert time.monotonic() < deadline, (folder / "server.log").read_text()
            yield server, url
        finally:
            server.kill()


def test_a_healthy_server_passes_every_time(llama, tmp_path):
    _, url = llama
    for seed in range(RUNS):
        done = ascend(
            "stress", "--url", url, "--seed", seed, "--json", "--out", tmp_path / str(seed), timeout=600
        )
        assert (done.status, done.json["verdict"]) == (0, "pass"), done.json["failure"]


def test_a_stopped_server_fails_every_time(llama, tmp_path):
    server, url = llama
    server.send_signal(signal.SIGSTOP)
    try:
        for run in range(RUNS):
            out = tmp_path / str(run)
            stress = ascend("stress", "--url", url, "--stall-timeout", 2, "--json", "--out", out)
            probe = ascend("probe", "--url", url, "--timeout", 2, "--json")
            assert (stress.status, stress.json["failure"]["cause"]) == (1, "already_hung")
            assert (probe.status, probe.json["state"]) == (1, "hung")
    finally:
        server.send_signal(signal.SIGCONT)
