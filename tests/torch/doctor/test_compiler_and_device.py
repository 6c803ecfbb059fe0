import sys

import pytest

from ascend_cli.doctor.environment import Environment
from ascend_cli.doctor.host_checks import computation
from ascend_cli.hardware.host import Host
from ascend_cli.hardware.inventory import Chip, Inventory
from testkit.cli import ascend
from testkit.stand_in_host import stand_in_host
from testkit.virtual import virtual_env
from testkit.wheels import wheel_site


@pytest.mark.parametrize(
    ("soc", "expected"), [("310p3", "lacks the target Ascend310P3"), ("910b1", "knows Ascend910B1")]
)
def test_the_real_compiler(tmp_path, soc, expected):
    host = stand_in_host(tmp_path, "310P")
    programs = wheel_site("ascendnpu-ir==1.2.0") / "ascendnpuir/bin"
    env = {**host.env, "PATH": f"{programs}:{host.env['PATH']}"}
    found = ascend("doctor", "--json", "--soc", soc, "--python", host.python, env=env).json["findings"]
    assert f"bishengir-compile {expected}" in [finding["title"] for finding in found]


@pytest.mark.parametrize(
    ("faults", "expected"),
    [
        ([], "computation-right"),
        (["wrong=aten::mm"], "computation-wrong"),
        (["crash=aten::mm"], "aicore-exception"),
    ],
)
def test_the_computation_on_the_virtual_npu(knowledge, faults, expected):
    host = Host(virtual_env(faults=faults, ASCEND_VIRTUAL_DEVICES="2"), timeout=30)
    stack = Environment("", {"torch-npu": "2.10.0"}, Inventory(chips=(Chip(0), Chip(1))))
    assert next(computation(host, stack, sys.executable, knowledge)).id == expected
