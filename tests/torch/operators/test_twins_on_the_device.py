"""The Triton twins as the `torch` tier: on the virtual NPU, and inside its graphs."""

import json

from testkit.paths import ROOT
from testkit.virtual import run_virtual
from tests.torch.operators.launches import LAUNCHES


def test_a_graph_replays_every_twin():
    script = f"import sys; sys.path.append({str(ROOT)!r}); import tests.torch.operators.twins_on_the_device"
    problems = json.loads(run_virtual(script, "Ascend910B4").splitlines()[-1])
    assert len(problems) == len(LAUNCHES)
    assert {name: problem for name, problem in problems.items() if problem} == {}
