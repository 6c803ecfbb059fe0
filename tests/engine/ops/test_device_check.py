import pytest

from testkit.cli import ascend
from tests.golden.released import assert_released_keys


def by_name(result):
    return {operator["name"]: operator for operator in result.json["operators"]}


@pytest.mark.engine
def test_the_check_finds_each_broken_kernel_and_carries_on():
    faults = [
        "--fault=hang=exponential_",
        "--fault=crash=npu_swiglu",
        "--fault=wrong=npu_rms_norm",
        "--fault=nan=npu_fast_gelu",
    ]
    result = ascend("ops", "--virtual", "310p3", "--check", "--timeout", "8", *faults, "--json", timeout=850)
    results = {name: row["result"] for name, row in by_name(result).items() if row["checks"]}
    assert result.status == 1
    assert {name: value for name, value in results.items() if value not in ("pass", "skipped")} == {
        "aten::exponential_": "hang",
        "npu::npu_swiglu": "crash",
        "npu::npu_rms_norm": "wrong",
        "npu::npu_fast_gelu": "wrong",
    }
    assert len(results) > 20
    assert_released_keys("engine ops check", result.json)
    assert result.json["advice"][:2] == [
        "--fallback aten::exponential_=host",
        "--fallback npu::npu_rms_norm=torch",
    ]


@pytest.mark.engine
@pytest.mark.slow
@pytest.mark.parametrize("soc", ["310p3", "910b3", "910_9392", "950pr"])
def test_a_healthy_device_passes(soc):
    result = ascend("ops", "--virtual", soc, "--check", "--json", timeout=850)
    assert result.status == 0, result.stdout
    others = {name: row["result"] for name, row in by_name(result).items() if row["checks"]}
    others = {name: outcome for name, outcome in others.items() if outcome != "pass"}
    # The default release lacks the two operators that 0.35 renamed.
    renamed = ("_C_ascend::chunk_gated_delta_rule_fwd_h_vllm", "_C_ascend::chunk_fwd_o_vllm")
    assert others == dict.fromkeys(renamed, "skipped")
    replayed = [
        check["tier"] for check in by_name(result)["npu::npu_quant_matmul"]["checks"] if check["in_graph"]
    ]
    assert replayed == (["vendor"] if soc == "310p3" else ["vendor", "torch"])
