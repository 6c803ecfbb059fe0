"""The default plan on the real modules of a pair of releases that do not fit each other."""

import json
import os
import subprocess
from pathlib import Path

import pytest
import torch

from ascend_cli.hardware.families import Family
from ascend_cli.launch.installation import python_path
from ascend_cli.launch.operators import TierOptions, resolve
from ascend_cli.launch.virtual_engine import build, virtual_engine
from ascend_runtime import plan, reports
from ascend_runtime.graph_rules import GraphMode
from testkit.fit import fits
from testkit.virtual import virtual_env
from testkit.wheels import wheel_site

VLLM, VLLM_ASCEND = "0.20.2", "0.19.1rc1"

pytestmark = pytest.mark.engine


def run(**variables):
    """The default virtual engine supplies the dependencies, and these two wheels shadow its own."""
    build(engine := virtual_engine())
    wheels = wheel_site(f"vllm=={VLLM}"), wheel_site(f"vllm-ascend=={VLLM_ASCEND}")
    path = python_path(virtual=True, inherited=os.pathsep.join(map(str, wheels)))
    done = subprocess.run(
        [engine.python, Path(__file__).with_name("mismatched_engine.py")],
        env=virtual_env(PYTHONPATH=path, VLLM_NO_USAGE_STATS="1", **variables),
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr[-4000:]
    found = json.loads(done.stdout.splitlines()[-1])
    assert (found["versions"], found["triton"]) == ([VLLM, VLLM_ASCEND], False)
    return found


@pytest.fixture(scope="module")
def planned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    default = resolve(Family.P310, VLLM_ASCEND, GraphMode.NONE, TierOptions(), vllm=VLLM).plan
    found = run(**{plan.VARIABLE: default.to_json(), reports.VARIABLE: str(folder)})
    return found, reports.read_reports(folder)[0].calls


@pytest.mark.slow
def test_without_the_plan_vllms_call_fails():
    for outcome in run()["accepted"]:
        assert outcome == "rejection_sample() got an unexpected keyword argument 'synthetic_mode'"


def test_with_the_plan_drafts_are_accepted_at_the_rates_requested(planned):
    found, calls = planned
    assert calls["sampler::rejection_sample"] == 2
    for accepted in found["accepted"]:
        assert fits(torch.tensor(accepted), torch.tensor([0.2, 0.6, 0.2]))


def test_the_chunk_tables_are_built_by_the_twin(planned):
    found, calls = planned
    assert calls["triton::_build_final_chunk_indices_kernel"] == 1
    assert found["tables"] == [[[0, 0], [0, 1], [0, 2], [1, 0]], [0, 3, 3, 4], [0, 4, 5, 7], [3, 4, 6]]
