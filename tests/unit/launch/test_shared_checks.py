"""The checks that a launch and the doctor share."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from ascend_cli.doctor.host_checks import chip_support
from ascend_cli.hardware import npu_smi
from ascend_cli.hardware.inventory import Chip, Holder, Inventory
from ascend_cli.knowledge.load import Language, bundled
from ascend_cli.launch.checks import device_numbers
from ascend_cli.launch.shared_checks import held_memory, unhealthy_chips
from testkit.npu_smi import table


def held(used, share=None, name=None, holders=()):
    chip = Chip(0, name=name, memory_used_mb=used, memory_total_mb=65536)
    return [found.id for found in held_memory(Inventory(chips=(chip,), holders=holders), [chip], share)]


def test_a_launch_minds_held_memory_only_where_it_lacks_room():
    holders = (Holder(0, 0, 7, "python", 20000),)
    assert held(24000, holders=holders) == held(24000, 0.9, holders=holders) == ["memory-held"]
    assert held(24000, 0.5, holders=holders) == []
    assert held(24000) == held(24000, 0.9) == ["memory-held-elsewhere"]


def test_an_idle_chip_and_a_virtual_slice_are_not_held():
    assert held(3400) == held(3400, 1.0) == held(65536, 0.9, "910B3vir10") == []


def test_the_doctor_names_the_health_in_its_title():
    knowledge = bundled(Language.EN)
    (found,) = unhealthy_chips([Chip(0, health="ok"), Chip(1, health="Alarm")])
    assert knowledge.finding(found.id, **found.values).title.endswith("1 (Alarm)")


@pytest.mark.parametrize(
    ("first_npu", "variable", "fixes"),
    [
        (0, "2,3", {}),
        (4, "2,3", {}),
        (0, "1,0", {"visible-devices-order": "Set it to 0,1."}),
        (4, "10,11", {"visible-devices-of-host": "Set it to 2,3."}),
    ],
)
def test_device_numbers_should_rise_and_count_from_zero(draft, first_npu, variable, fixes):
    inventory = npu_smi.parse(table("A3", 2, first_npu=first_npu)).restricted(variable)
    of_doctor = list(chip_support(SimpleNamespace(inventory=inventory), bundled(Language.EN)))
    launch = draft(env={"ASCEND_RT_VISIBLE_DEVICES": variable})
    of_launch = list(device_numbers(replace(launch, target=replace(launch.target, inventory=inventory))))
    for found in (of_doctor, of_launch):
        assert {finding.id: finding.fix for finding in found} == fixes
        assert not any(finding.is_error for finding in found)
