"""`ascend ops`, as a user calls it."""

import os
import sys

import pytest

from ascend_cli.base.errors import CannotTell
from ascend_cli.ops.check import run_checks
from ascend_runtime.check.steps import Result, Step
from ascend_runtime.plan import Tier
from testkit.cli import ascend


def by_name(result):
    return {operator["name"]: operator for operator in result.json["operators"]}


def test_it_lists_tier_and_reason_for_a_chip_and_release():
    operators = by_name(ascend("ops", "--soc", "310p3", "--engine", "0.18.0rc1", "--json"))
    noise, cache = operators["aten::exponential_"], operators["atb::_npu_reshape_and_cache"]
    assert (noise["tier"], noise["tiers"]) == ("host", ["vendor", "host"])
    assert "pull/8017" in noise["reason"]
    assert (cache["tier"], cache["unverified"]) == ("vendor", True)
    assert "_C_ascend::npu_add_rms_norm_bias" not in operators


def test_it_shows_the_effect_of_options_on_the_operators_named():
    result = ascend(
        "ops", "npu::*rms_norm", "mm", "--soc", "a2", "--tier", "host", "--fallback", "npu_rms_norm", "--json"
    )
    assert {name: (row["tier"], row["reason"]) for name, row in by_name(result).items()} == {
        "npu::npu_rms_norm": ("torch", "--fallback npu_rms_norm"),
        "npu::npu_add_rms_norm": ("host", "--tier host"),
        "aten::mm": ("host", "--tier host"),
    }


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (["--soc", "310p3", "npu_swiglue"], "Did you mean npu::npu_swiglu?"),
        (["--virtual", "310p3", "--check", "sampler::*"], "without a running engine"),
        (["--soc", "310p3", "--check", "--timeout", "0"], "--timeout"),
    ],
)
def test_bad_calls(args, said):
    result = ascend("ops", *args)
    assert (result.status, said in result.stderr) == (2, True), result.stderr


def checked(script):
    steps = [Step("npu::first", Tier.VENDOR), Step("npu::second", Tier.VENDOR)]
    return run_checks([sys.executable, "-c", script], os.environ, steps, 60, lambda _: None, lambda _: None)


def test_a_check_that_kills_its_process_is_a_crash_and_the_rest_go_on():
    steps = checked("""if True:
        import os, sys
        from ascend_runtime.check.steps import *
        name = sys.argv[1].partition("=")[0]
        print(Step(name, Tier.VENDOR).to_line(), flush=True)
        if name == "npu::first":
            os.kill(os.getpid(), 9)
        print(Step(name, Tier.VENDOR, Result.PASS).to_line())
    """)
    assert [step.result for step in steps] == [Result.CRASH, Result.PASS]


def test_a_check_that_cannot_start_says_why():
    with pytest.raises(CannotTell, match=r"libhccl\.so"):
        checked("raise ImportError('libhccl.so: cannot open shared object file')")
