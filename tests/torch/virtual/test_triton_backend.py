from pathlib import Path

import pytest

from ascend_cli.base.errors import UsageError
from ascend_cli.hardware.families import parse_soc
from ascend_cli.launch.virtual_device import device_variables
from testkit.virtual import run_virtual
from testkit.wheels import wheel_site


def test_the_a2():
    suite, triton = Path(__file__).with_name("on_a2"), wheel_site("triton==3.6.0")
    script = f"""
        import sys; sys.path.insert(0, {str(triton)!r})
        import pytest; raise SystemExit(pytest.main(['-q', {str(suite)!r}]))
    """
    assert " passed" in run_virtual(script, soc="910b3")


def test_a_host_can_lack_triton():
    script = "import importlib.util, torch; print(importlib.util.find_spec('triton'))"
    assert run_virtual(script, soc="910b3", ASCEND_VIRTUAL_TRITON="off").split() == ["None"]


def test_an_unknown_choice_is_refused():
    with pytest.raises(UsageError, match="ASCEND_VIRTUAL_TRITON is '0'"):
        device_variables(parse_soc("910b3"), (), {"ASCEND_VIRTUAL_TRITON": "0"})
