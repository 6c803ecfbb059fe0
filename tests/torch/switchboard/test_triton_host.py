"""The `host` tier of Triton kernels, with triton-ascend's wheel and the kernels of vllm-ascend."""

import subprocess
import sys

import pytest

from ascend_runtime import reports, triton_source
from ascend_runtime.plan import Plan, Tier
from testkit.planned_scripts import DEADLINE, SCENARIOS, environment
from testkit.wheels import wheel_site

FOLLOWS = "triton::batch_memcpy_kernel"


def test_the_engines_kernels_are_interpreted_in_bfloat16_and_one_that_follows_addresses_is_not(tmp_path):
    triton = wheel_site("triton-ascend==3.2.0", "pybind11==2.13.6")
    env = environment(Plan({"triton::*": Tier.HOST}, frozenset({FOLLOWS})), tmp_path, "cpu")
    env["PYTHONPATH"] += f":{triton}"
    command = [sys.executable, SCENARIOS / "engine_kernels.py", wheel_site("vllm-ascend==0.23.0")]
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=DEADLINE)
    assert done.returncode == 0, done.stderr[-4000:]
    [report] = reports.read_reports(tmp_path)
    assert set(report.switched) == {"triton::muls_add_kernel", "triton::split_qkv_rmsnorm_rope_kernel"}
    assert report.calls[FOLLOWS] == 1
    # Bisect offers the tiers that a report lists.
    assert FOLLOWS not in report.tiers
    assert Tier.HOST in report.tiers["triton::muls_add_kernel"]


def test_the_source_check_knows_exactly_the_additions_that_are_supplied():
    pytest.importorskip("triton")
    from ascend_runtime.triton_mends import EXTENSIONS

    assert set(EXTENSIONS) == triton_source.SUPPLIED
