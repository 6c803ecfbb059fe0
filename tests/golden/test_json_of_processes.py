"""The JSON and exit statuses of the modes that start child processes. None starts a real engine."""

import json
import signal
import subprocess
import sys

import pytest

from testkit import toy_engine
from testkit.cli import ASCEND
from testkit.fake_server import fake_server
from testkit.npu_smi import install_npu_smi
from testkit.server import serving
from testkit.stand_in_engine import install_engine
from testkit.stand_in_host import stand_in_host
from tests.golden.released import ascend, assert_released_answer, assert_released_keys, write_model


@pytest.fixture
def hardware(tmp_path):
    return install_npu_smi(tmp_path, "A2") | install_engine(tmp_path, "A2")


@pytest.mark.parametrize("command", ["soc", "doctor"])
def test_a_host(command, tmp_path):
    host = stand_in_host(tmp_path, "310P")
    result = ascend(command, "--json", "--python", host.python, env=host.env)
    assert_released_answer(f"{command} host", result, 0)


def test_a_server_gets_ready_and_is_stopped(hardware, tmp_path):
    with serving(write_model(tmp_path / "model"), env=hardware) as server:
        assert_released_keys("serve ready", server.ready, same_run=True)
    assert server.process.returncode == 0


def test_a_server_fails_to_start(hardware, tmp_path):
    model = write_model(tmp_path / "model")
    result = ascend("serve", "--json", model, "--port", "0", env=hardware | {"STAND_IN_START": "fail"})
    assert_released_answer("serve failed start", result, 1)


def test_an_interrupted_stress_cannot_tell():
    with fake_server(step=0.01) as server:
        argv = [ASCEND, "stress", "--json", "--url", server.url, "--duration", "60"]
        with subprocess.Popen(argv, stdout=subprocess.PIPE) as process:
            while server.requests < 3:
                with pytest.raises(subprocess.TimeoutExpired):
                    process.wait(0.05)
            process.send_signal(signal.SIGTERM)
            answer = json.loads(process.communicate(timeout=60)[0])
    assert (process.returncode, answer["interrupted"]) == (3, True)
    assert_released_keys("stress interrupted", answer)


def test_a_bisect_cannot_tell():
    assert_released_answer("bisect inconclusive", ascend("bisect", "--json", "--command", "echo fine"), 3)


def test_the_check_of_operators_finds_a_wrong_kernel(tmp_path):
    """This one needs torch."""
    device = ("--virtual", "310p3", "--python", sys.executable, "--fault", "wrong=npu_swiglu")
    result = ascend("ops", "--json", "--check", *device, "npu::npu_swiglu", env=toy_engine.install(tmp_path))
    assert_released_answer("ops check", result, 1)
