"""The derived list of a model's kernels, against traces of the real engine on the virtual NPU."""

import json

import pytest
import yaml

from ascend_cli.launch.options import LaunchOptions
from ascend_cli.ops import model
from testkit.paths import CASE_DATA

TRACES = yaml.safe_load((CASE_DATA / "ops" / "traces.yaml").read_text())


@pytest.mark.parametrize("trace", TRACES["traces"], ids=lambda t: f"{t['model']}-{t['soc']}-{t['engine']}")
def test_the_derived_kernels_are_the_traced_ones(tmp_path, trace):
    config = dict(TRACES["models"][trace["model"]])
    if schemes := config.pop("schemes", None):
        described = {f"{number}.weight": scheme for number, scheme in enumerate(schemes)}
        (tmp_path / "quant_model_description.json").write_text(json.dumps(described))
    (tmp_path / "config.json").write_text(json.dumps(config))
    chosen = {"virtual": trace["soc"], "engine": trace["engine"], "graph_mode": trace["graph_mode"]}
    options = LaunchOptions(str(tmp_path), **chosen, engine_args=tuple(trace.get("flags", ())))
    derived = {row.name for row in model.derived(options, dry_run=True).rows} - {"aten::*"}
    traced = set(trace["kernels"].split())
    assert (traced - derived, derived - traced) == (set(), set(trace.get("not_reached", "").split()))
