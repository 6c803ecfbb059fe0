"""Reading a Triton kernel's source before its `host` tier is planned."""

from dataclasses import replace

import pytest

from ascend_cli.hardware.families import Family
from ascend_cli.launch.operators import TierOptions, resolve
from ascend_cli.launch.planner import traits_of
from ascend_runtime.graph_rules import GraphMode

SOURCE = """
@triton.jit
def follow(address):
    return address.to(tl.pointer_type(tl.int32))

@triton.jit
def through_a_helper(table):
    tl.store(follow(tl.load(table)), 0)

@triton.jit
def with_a_supplied_extension(x):
    tl.store(x, tl.extra.cann.libdevice.nearbyint(tl.load(x)))

@triton.jit
def with_another_extension(x):
    tl.extra.cann.extension.sync_block_all(x)
"""


@pytest.mark.parametrize(
    ("kernel", "said"),
    [
        ("through_a_helper", "device addresses"),
        ("with_another_extension", "sync_block_all"),
        ("with_a_supplied_extension", None),
        ("of_another_package", None),
    ],
)
def test_a_kernel_that_the_interpreter_cannot_run_is_refused_while_planning(draft, tmp_path, kernel, said):
    (tmp_path / "kernels.py").write_text(SOURCE)
    launch = draft()
    traits = replace(traits_of(launch.target, launch.model.facts, launch.flags, {}), packages=(tmp_path,))
    options = TierOptions(fallbacks=(f"triton::{kernel}=host",))
    refusals = resolve(Family.A2, "0.23.0", GraphMode.NONE, options, traits=traits).problems
    assert [(found.id, said in found.title) for found in refusals] == (
        [("tier-cannot-serve", True)] if said else []
    )
