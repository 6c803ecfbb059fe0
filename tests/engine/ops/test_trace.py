import pytest

from testkit.cli import ascend
from testkit.tiny_model import write_tiny_model


@pytest.mark.engine
@pytest.mark.slow
@pytest.mark.parametrize(("soc", "engine"), [("310p3", "0.23.0"), ("910b3", "0.35.0rc1")])
def test_a_trace_finds_the_kernels_that_are_derived(tmp_path, soc, engine):
    model = write_tiny_model(tmp_path, kind="qwen3_moe")
    words = ("ops", model, "--virtual", soc, "--engine", engine, "--graph-mode", "full_decode_only", "--json")
    sizes = ("--", "--cudagraph-capture-sizes", "2")
    derived, traced = ascend(*words, *sizes).json, ascend(*words, "--trace", *sizes, timeout=850).json
    assert (derived["source"], traced["source"]) == ("derived", "traced")
    assert all(row["calls"] > 0 for row in traced["operators"])
    derived_tiers, traced_tiers = (
        {row["name"]: row["tiers"] for row in answer["operators"]} for answer in (derived, traced)
    )
    assert traced_tiers == derived_tiers
