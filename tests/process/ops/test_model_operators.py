"""`ascend ops MODEL`, derived from a config."""

import json

import pytest

from testkit.cli import ascend
from testkit.launch_fixtures import CONFIG

A2 = ("--soc", "910b3", "--engine", "0.23.0")


@pytest.fixture
def w4a8_moe(tmp_path):
    config = CONFIG | {"model_type": "[bold]new", "num_experts": 8, "moe_intermediate_size": 64}
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "quant_model_description.json").write_text('{"experts.0.up_proj.weight": "W4A8_DYNAMIC"}')
    return tmp_path


def test_it_says_which_kernels_have_a_fallback_for_this_model_and_that_it_derived_them(w4a8_moe):
    answer = ascend("ops", w4a8_moe, *A2, "--json").json
    rows = {row["name"]: row for row in answer["operators"]}
    assert (answer["source"], rows["npu::npu_rms_norm"]["tiers"]) == ("derived", ["vendor", "torch", "host"])
    assert {name for name, row in rows.items() if row["only_recorded"]} == {
        "npu::npu_grouped_matmul",
        "_C_ascend::grouped_matmul_swiglu_quant_v2",
    }
    assert "W4A8_DYNAMIC" in rows["npu::npu_grouped_matmul"]["limit"]
    assert "atb::_npu_paged_attention" not in rows
    shown = " ".join(ascend("ops", w4a8_moe, *A2).stdout.split())
    assert all(part in shown for part in ("Derived from config.json", "can only be recorded", "'[bold]new'"))


def test_operators_and_vllms_flags_follow_the_model(w4a8_moe):
    words = ("*moe_distribute_d*", "--soc", "a3", "--json", "--", "-tp", "2", "--enable-expert-parallel")
    [row] = ascend("ops", w4a8_moe, "--engine", "0.23.0", *words).json["operators"]
    assert (row["name"], row["only_recorded"]) == ("npu::npu_moe_distribute_dispatch_v2", True)


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--trace"], "needs a MODEL"),
        (["--", "-tp", "2"], "needs a MODEL"),
        (["{}/absent"], "no model folder"),
        (["some-org/not-downloaded"], "add --trace"),
        (["{}", "_npu_paged_attention"], "none of the operators that this model runs"),
    ],
)
def test_bad_calls(w4a8_moe, words, said):
    result = ascend("ops", *A2, *(word.format(w4a8_moe) for word in words))
    assert (result.status, said in result.stderr) == (2, True), result.stderr
