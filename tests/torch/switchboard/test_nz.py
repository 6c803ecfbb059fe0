"""Fallbacks on tensors in NZ format, and the planner's knowledge of where they occur."""

import pytest

from ascend_runtime.catalogue import ALL_FAMILIES, CATALOGUE
from ascend_runtime.nz_operands import WeightLayout, meets_nz
from ascend_runtime.operators import PORTABLE
from ascend_runtime.operators.examples import example
from ascend_runtime.plan import Plan, Tier
from testkit.planned_scripts import SCENARIOS, run


def test_the_host_tier_writes_an_nz_cache_and_a_torch_tier_refuses_capture_on_nz(tmp_path):
    plan = Plan({"atb::_npu_reshape_and_cache": Tier.HOST, "npu::npu_quant_matmul": Tier.TORCH})
    assert run(SCENARIOS / "nz_tensors.py", plan, tmp_path).hits["atb::_npu_reshape_and_cache"] == 1


@pytest.mark.parametrize("family", sorted(ALL_FAMILIES))
def test_the_planner_knows_every_operator_whose_example_is_in_nz(family):
    names = [name for name in PORTABLE if name in CATALOGUE and family in CATALOGUE[name].families]
    in_nz = {name for name in names if set((case := example(name, family)).nz) & set(case.values)}
    known = {name for name in names if meets_nz(name, family, WeightLayout())}
    # The example of the experts' products has float weights, and the planner also allows for int8 ones.
    assert known == in_nz | {"npu::npu_grouped_matmul"}
