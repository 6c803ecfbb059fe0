"""The virtual NPU's operators have the signatures that the vendor's wheels register."""

import re

import pytest

from ascend_runtime.operators import PORTABLE
from ascend_virtual.faults import vendor_schemas
from testkit.wheels import VENDOR_LIBRARIES, wheel_site


@pytest.mark.parametrize("namespace", VENDOR_LIBRARIES)
def test_each_schema_is_a_string_in_the_real_library(namespace):
    paths = [next(wheel_site(wheel).glob(pattern)) for wheel, pattern in VENDOR_LIBRARIES[namespace]]
    text = re.sub(rb"  +", b" ", b"".join(path.read_bytes() for path in paths))
    ours = [line.partition("::")[2] for line in vendor_schemas() if line.startswith(f"{namespace}::")]
    assert len(ours) > 5
    assert [schema for schema in ours if f"{schema}\0".encode() not in text] == []


def test_every_portable_operator_is_a_kernel():
    assert set(PORTABLE) <= {line.partition("(")[0] for line in vendor_schemas()}
