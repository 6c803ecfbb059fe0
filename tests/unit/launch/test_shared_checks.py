"""The checks that a launch and the doctor share."""

from ascend_cli.hardware.inventory import Chip, Holder, Inventory
from ascend_cli.knowledge.load import Language, bundled
from ascend_cli.launch.shared_checks import held_memory, unhealthy_chips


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
