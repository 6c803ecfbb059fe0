import itertools

import pytest

from ascend_cli.hardware import npu_smi
from ascend_cli.hardware.host import huawei_version
from testkit.npu_smi import table


@pytest.mark.parametrize(
    ("family", "variable", "visible", "doubted"),
    [
        ("A2", "1", [(5, 0)], False),
        ("A2", "0, 1", [(4, 0), (5, 0)], False),
        ("A2", "4,5", [], True),
        ("A2", "0,x,1", [(4, 0)], True),
        ("A2", "", [], True),
        ("A3", "2,3", [(5, 0), (5, 1)], False),
        ("A3", "10,11", [(5, 0), (5, 1)], False),
    ],
)
def test_visible_devices_count_from_zero_or_by_physical_id(family, variable, visible, doubted):
    found = npu_smi.parse(table(family, 2, first_npu=4)).restricted(variable)
    assert [(chip.npu, chip.chip) for chip in found.chips] == visible
    assert bool(found.missing) == doubted


def test_huawei_versions_are_ordered():
    texts = ["8.0.RC3.20", "8.0.0", "8.1.T6", "8.1.RC1", "8.5.1", "9.0.0-beta.1", "24.1.rc3.7", "24.1.0"]
    assert all(older < newer for older, newer in itertools.pairwise(map(huawei_version, texts)))
