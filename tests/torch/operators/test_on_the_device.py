"""On the virtual NPU, which refuses a read of the device during capture as the hardware does."""

import json
import subprocess
import sys

import pytest

from testkit.paths import ROOT
from testkit.virtual import virtual_env


@pytest.mark.parametrize(
    ("family", "soc"), [("310p", "Ascend310P3"), ("a2", "Ascend910B4"), ("a5", "Ascend950PR_9599")]
)
def test_both_tiers_run_there_and_graphs_replay_the_capture_safe_operators(family, soc):
    done = subprocess.run(
        [sys.executable, "-m", "tests.torch.operators.on_the_device", family],
        cwd=ROOT,
        env=virtual_env(soc),
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    outcomes = json.loads(done.stdout.splitlines()[-1])
    assert {name.split()[0] for name in outcomes} == {"eager", "graph", "host", "padding"}
    assert {name: problem for name, problem in outcomes.items() if problem} == {}
