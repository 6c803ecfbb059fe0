import sys
from pathlib import Path

import pytest

from testkit.virtual import run_virtual


def test_the_device():
    suite = Path(__file__).with_name("on_device")
    printed = run_virtual(f"import pytest; raise SystemExit(pytest.main(['-q', {str(suite)!r}]))")
    assert " passed" in printed


def test_a5_takes_bfloat16_but_no_strided_cache_input():
    printed = run_virtual(
        """
        import torch, torch_npu
        key, value = torch.ones(3, 2, 32, dtype=torch.bfloat16, device="npu").chunk(2, -1)
        caches = torch.zeros(2, 1, 8, 2, 16, dtype=torch.bfloat16, device="npu")
        slots = torch.arange(3, device="npu")
        def write(key, value):
            torch_npu.npu_scatter_pa_kv_cache(key, value, *caches, slots, cache_mode="Norm")
        try:
            write(key, value.contiguous())
        except RuntimeError as error:
            print(error)
        write(key.contiguous(), value.contiguous())
        print(torch.npu.get_soc_version(), caches.sum().item())
        """,
        soc="Ascend950PR",
    )
    assert "must be contiguous" in printed
    assert printed.split()[-2:] == ["260", "192.0"]


def test_launch_blocking_reports_a_fault_in_its_own_call():
    printed = run_virtual(
        """
        import torch
        try:
            torch.ones(2, device="npu").neg()
        except RuntimeError as error:
            print(error)
        """,
        faults=["crash=neg"],
        ASCEND_LAUNCH_BLOCKING="1",
    )
    assert "507015" in printed


def test_torch_has_no_virtual_device_unless_asked():
    import torch

    assert not hasattr(torch, "npu")
    assert "ascend_virtual.install" not in sys.modules


def test_a_fault_on_an_operator_that_does_not_exist_stops_the_start():
    with pytest.raises(AssertionError, match="Did you mean aten::exponential_"):
        run_virtual("import torch", faults=["hang=aten::exponentail_"])
