"""Tables of `npu-smi info` in which people have masked fields, or which a terminal has wrapped."""

import re
from dataclasses import replace

import pytest

from ascend_cli.doctor.environment import read_report
from ascend_cli.hardware import npu_smi
from ascend_cli.hardware.families import Family
from testkit.npu_smi import CARDS, table
from testkit.saved_forms import wrapped

BUS_ID = re.compile(r"[0-9A-F]{4}:[0-9A-F]{2}:00\.0", re.IGNORECASE)
each_family = pytest.mark.parametrize("family", sorted(CARDS))


@each_family
@pytest.mark.parametrize("mask", ["0000:xx:00.0", "****:**:**.*", "<bus id>", "REDACTED", "已隐藏", ""])
def test_a_masked_bus_id_loses_nothing_else(family, mask):
    text = table(family, 2)
    expected = tuple(replace(chip, bus_id=None) for chip in npu_smi.parse(text).chips)
    assert npu_smi.parse(BUS_ID.sub(mask, text)).chips == expected


def test_masked_memory_is_unknown_and_is_said_to_be():
    text = table(Family.A2, 1, used_mb=3373)
    total = CARDS[Family.A2].memory_mb
    (chip,) = npu_smi.parse(text.replace("3373", "xxxx")).chips
    assert (chip.memory_used_mb, chip.memory_total_mb) == (None, total)
    found = npu_smi.parse(text.replace(str(total), "6****"))
    assert found.chips[0].memory_total_mb is None
    assert "masked" in found.notes[0]


def test_a_masked_name_health_or_id_keeps_the_chips():
    text = table(Family.A2, 2)
    name = npu_smi.parse(text).chips[0].name
    found = npu_smi.parse(re.sub(rf"\d +{name}", "x  *****", text).replace(" OK ", " ** "))
    memory = CARDS[Family.A2].memory_mb
    assert [(c.npu, c.name, c.health, c.memory_total_mb) for c in found.chips] == [
        (npu, None, None, memory) for npu in (0, 1)
    ]
    assert len(found.notes) == 2


@each_family
def test_a_table_wrapped_at_80_columns_keeps_its_chips(family):
    text = table(family, 2)
    chips = npu_smi.parse(text).chips
    assert npu_smi.parse(wrapped(text, 80)).chips == chips
    assert read_report("pasted", wrapped(text, 80)).inventory.chips == chips
