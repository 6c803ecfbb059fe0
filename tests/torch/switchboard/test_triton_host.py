"""The `host` tier of Triton kernels, with triton-ascend's wheel and the kernels of vllm-ascend."""

import subprocess
import sys

import pytest

from ascend_runtime import reports, triton_source
from ascend_runtime.plan import Plan, RecordLevel, Tier
from testkit.planned_scripts import DEADLINE, SCENARIOS, environment
from testkit.wheels import wheel_site


def test_the_engines_kernels_are_interpreted_in_bfloat16_and_one_that_follows_addresses_is_not(tmp_path):
    sites = wheel_site("triton-ascend==3.2.0", "pybind11==2.13.6"), wheel_site("vllm-ascend==0.23.0")
    env = environment(Plan({"triton::*": Tier.HOST}, record=RecordLevel.HOST), tmp_path)
    command = [sys.executable, SCENARIOS / "engine_kernels.py", *sites]
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=DEADLINE)
    assert done.returncode == 0, done.stderr[-4000:]
    [report] = reports.read_reports(tmp_path)
    assert report.hits == {"triton::muls_add_kernel": 1, "triton::split_qkv_rmsnorm_rope_kernel": 1}
    assert "device addresses" in report.refused["triton::batch_memcpy_kernel"]
    # Bisect offers the tiers that a report lists.
    assert "triton::batch_memcpy_kernel" not in report.tiers
    assert Tier.HOST in report.tiers["triton::muls_add_kernel"]


def test_the_source_check_knows_exactly_the_additions_that_are_supplied():
    pytest.importorskip("triton")
    from ascend_runtime.triton_mends import EXTENSIONS

    assert set(EXTENSIONS) == triton_source.SUPPLIED
