"""The refusals that rest on our own detection of the chips."""

from pathlib import Path

import pytest

from ascend_cli.base.errors import UsageError
from ascend_cli.hardware import npu_smi
from ascend_cli.hardware.host import Host
from ascend_cli.hardware.inventory import Inventory
from ascend_cli.launch import target
from ascend_cli.launch.installation import Installation
from ascend_cli.launch.options import LaunchOptions
from testkit.npu_smi import table


@pytest.mark.parametrize(
    ("check", "chips"), [("no-npu", Inventory()), ("soc-mismatch", npu_smi.parse(table("310P")))]
)
def test_a_named_chip_can_overrule_the_detected_ones(monkeypatch, check, chips):
    installed = Installation(Path("python"), "3.11", Path(), {"vllm": "0.23.0", "vllm-ascend": "0.23.0"}, {})
    monkeypatch.setattr(target, "read_installation", lambda *_: installed)

    def find(*ignored):
        options = LaunchOptions(soc="910b3", ignored_checks=ignored)
        return target.find_target(options, Host(environ={}), dry_run=False, all_chips=chips)

    with pytest.raises(UsageError) as refusal:
        find()
    assert f"--ignore-check {check}" in refusal.value.fix
    found = find(check)
    assert found.soc.name == "Ascend910B3"
    assert [(problem.id, problem.is_error) for problem in found.problems] == [(check, False)]
