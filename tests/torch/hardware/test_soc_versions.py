import re

from ascend_cli.hardware.families import soc_of
from testkit.wheels import wheel_site


def test_version_numbers_are_those_of_the_real_torch_npu():
    header = (
        wheel_site("torch-npu==2.10.0.post4") / "torch_npu/include/torch_npu/csrc/core/npu/NpuVariables.h"
    )
    body = re.search(r"enum class SocVersion \{(.*?)\}", header.read_text(), re.DOTALL)[1]
    numbers, number = {}, 0
    for name, given in re.findall(r"(\w+)(?: = (-?\d+))?", body):
        numbers[name] = number = int(given) if given else number + 1
    known = {name: soc.version for name in numbers if (soc := soc_of(name))}
    assert len(known) > 20
    assert known == {name: numbers[name] for name in known}
