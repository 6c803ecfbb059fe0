import json

import pytest

from ascend_cli.hardware.families import parse_soc
from ascend_runtime.self_test.assumptions import ASSUMPTIONS
from testkit.cli import ascend

pytestmark = pytest.mark.engine


def test_it_says_what_held_and_that_the_device_was_virtual(tmp_path):
    chosen = ["overrides", "queue-not-drained", "error-survives", "recorder-in-graph"]
    words = [f"--assumption={name}" for name in chosen]
    debugging = {"ASCEND_LAUNCH_BLOCKING": "1"}
    result = ascend(
        "doctor", "--self-test", "--virtual", "310p3", *words, "--out", tmp_path, env=debugging, timeout=850
    )
    assert result.status == 0, result.stdout + result.stderr
    assert "4 held" in result.stdout
    assert "virtual NPU" in result.stdout
    report = json.loads((tmp_path / "result.json").read_text())
    assert (report["version"], report["verdict"], report["virtual"]) == (1, "held", True)
    assert [one["id"] for one in report["assumptions"]] == chosen


@pytest.mark.slow
@pytest.mark.parametrize("soc", ["310p3", "910b3", "910_9392", "950pr"])
def test_every_assumption_of_a_family_holds(soc):
    result = ascend("doctor", "--self-test", "--virtual", soc, "--json", timeout=850)
    family = parse_soc(soc).family.runtime_key
    outcomes = {one["id"]: one["outcome"] for one in result.json["assumptions"]}
    assert outcomes == {one.id: "held" for one in ASSUMPTIONS if family in one.families}, result.stdout
    assert result.status == 0
