import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ascend_cli.hardware import npu_smi
from ascend_cli.hardware.detect import read_saved
from ascend_cli.hardware.families import Family
from ascend_cli.hardware.inventory import Holder
from ascend_cli.soc import inventory_json
from testkit.npu_smi import CARDS, table
from testkit.paths import CASE_DATA
from testkit.saved_forms import SAVED_FORMS

CASES = sorted((CASE_DATA / "hardware").glob("*.txt"))
KEYS = ("npu", "chip", "name", "health", "memory_used_mb", "memory_total_mb")
quick = settings(max_examples=60, derandomize=True, deadline=None)


@pytest.mark.parametrize("case", CASES, ids=lambda path: path.stem)
def test_cases_in_every_saved_form(case, tmp_path):
    expected = json.loads(case.with_suffix(".expected.json").read_text())
    keys = expected.keys() & {"family", "soc", "chips", "npu_ids", "npu_smi_version"}
    forms = {"clean": str.encode, "squeezed": lambda text: text.replace("  ", " ").encode(), **SAVED_FORMS}
    for name, save in forms.items():
        (tmp_path / name).write_bytes(save(case.read_text()))
        found = json.loads(json.dumps(inventory_json(read_saved(tmp_path / name))))
        found["chips"] = [{key: chip[key] for key in KEYS} for chip in found["chips"]]
        assert {key: found[key] for key in keys} == {key: expected[key] for key in keys}, name


@quick
@given(st.sampled_from(sorted(CARDS)), st.integers(1, 8), st.integers(0, 4000), st.integers(0, 131072))
def test_any_table_gives_back_its_chips(family, cards, first, used):
    holder = (4242, "VLLM::Worker_TP", used)
    found = npu_smi.parse(
        table(family, cards, first_npu=first, used_mb=used, health="Alarm", holders=[holder])
    )
    card = CARDS[family]
    assert found.family == family
    assert [(c.npu, c.chip) for c in found.chips] == [
        (first + n, c) for n in range(cards) for c in range(card.chips)
    ]
    assert (found.chips[0].health, found.chips[0].memory_used_mb) == ("Alarm", used)
    assert {chip.memory_total_mb for chip in found.chips} == {card.memory_mb}
    assert found.holders == (Holder(first, 0, *holder),)


@quick
@given(st.sampled_from(sorted(CARDS)), st.integers(0, 1500))
def test_a_table_that_is_cut_short_never_gives_a_wrong_size(family, length):
    found = npu_smi.parse(table(family, 2)[:length])
    sizes = {chip.memory_total_mb for chip in found.chips} if found else set()
    assert sizes <= {CARDS[family].memory_mb, None}


@quick
@given(
    st.lists(
        st.sampled_from(
            [
                *[
                    "|",
                    "|",
                    "|",
                    "0",
                    "12",
                    "٣",
                    "/",
                    "-",
                    ":",
                    "NA",
                    "OK",
                    "910B3",
                    "Ascend910",
                    "0000:C1:00.0",
                ],
                "\n",
                "NPU ID",
                "Chip Name",
            ]
        )
    )
)
def test_any_jumble_gives_distinct_chips_or_nothing(words):
    found = npu_smi.parse(" ".join(words))
    assert found is None or len({(chip.npu, chip.chip) for chip in found.chips}) == len(found.chips)


def test_a_table_with_its_board_gives_the_whole_name():
    found = npu_smi.parse(table("A3") + "NPU ID : 0\nNPU Name : 9382\nChip ID : 0\nChip Name : Ascend910\n")
    assert (found.soc.name, len(found.chips)) == ("Ascend910_9382", 2)


def test_a_plain_ascend910_is_first_generation_by_its_ddr_or_pci_id():
    assert npu_smi.parse(table("910A").replace("910B     ", "Ascend910")).family is Family.FIRST_910
    assert npu_smi.parse(table("A3"), Family.FIRST_910).family is Family.FIRST_910


def test_the_310b_is_known_and_unsupported():
    found = npu_smi.parse(table("310P").replace("310P3", "310B1"))
    assert (found.family, found.supported) == ("310B", False)


def test_maps_with_physical_ids_and_with_slots():
    a3 = "NPU ID  Chip ID  Chip Logic ID  Chip Phy-ID  Chip Name\n"
    a3 += "3 0 0 6 Ascend910\n3 1 1 7 Ascend910\n3 2 - - Mcu"
    assert [(chip.npu, chip.chip, chip.physical_id) for chip in npu_smi.parse(a3).chips] == [
        (3, 0, 6),
        (3, 1, 7),
    ]
    a5 = npu_smi.parse("NPU ID  Slot ID  Chip ID  Chip Phy-ID  Chip Name\n2  5  0  2  Ascend950DT")
    assert (a5.family, a5.chips[0].npu, a5.chips[0].chip) == ("A5", 2, 0)


def test_usages_name_each_chip_after_its_figures():
    block = "DDR Capacity(MB) : 0\nHBM Capacity(MB) : {}\nHBM Usage Rate(%) : 9\nChip ID : {}\n"
    found = npu_smi.parse("NPU ID : 2\nChip Count : 2\n" + block.format(32768, 0) + block.format(65536, 1))
    assert [(chip.npu, chip.chip, chip.memory_total_mb) for chip in found.chips] == [
        (2, 0, 32768),
        (2, 1, 65536),
    ]


def test_of_several_tables_the_last_counts_and_it_is_said():
    found = npu_smi.parse(table("A2", used_mb=1) + table("A2", used_mb=2))
    assert [chip.memory_used_mb for chip in found.chips] == [2]
    assert "2 tables" in found.notes[0]
