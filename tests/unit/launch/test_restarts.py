"""Which launches a running engine can become."""

from dataclasses import replace

import pytest

from ascend_cli.launch.live import fast_start_variables, why_restart
from ascend_cli.launch.options import LaunchOptions
from ascend_cli.launch.planner import draft_launch

SIZES = ("--cudagraph-capture-sizes", "1", "2", "4")
DRAFTS = ("--speculative-config", '{"method":"ngram","num_speculative_tokens":1}')
EAGER_DRAFTS = (DRAFTS[0], DRAFTS[1].replace("}", ',"enforce_eager":true}'))
ON_RAY = ("-dp", "2", "--data-parallel-backend", "ray")
CONNECTOR = ("--kv-transfer-config", '{"kv_connector":"MooncakeConnectorV1","kv_role":"kv_both"}')
FUSED = ("--quantization", "ascend")


@pytest.fixture
def plan(config_model):
    base = LaunchOptions(str(config_model), soc="910b3", engine="0.23.0", graph_mode="full_and_piecewise")
    return lambda **changes: draft_launch(replace(base, **{"engine_args": SIZES, **changes}), dry_run=True)


@pytest.mark.parametrize(
    ("started", "wanted", "words"),
    [
        ({}, {"fallbacks": ("npu_swiglu=torch", "exponential_=host")}, None),
        ({"fallbacks": ("npu_swiglu=torch",)}, {}, None),
        ({}, {"graph_mode": "piecewise"}, None),
        ({}, {"graph_mode": "full_decode_only"}, None),
        ({}, {"graph_mode": "none", "tier": "host"}, None),
        ({}, {"engine_args": SIZES[:-1]}, None),
        ({}, {"engine_args": (*SIZES, "8")}, "other capture sizes"),
        ({"engine_args": (*DRAFTS, *SIZES)}, {"engine_args": (*DRAFTS, *SIZES[:-1])}, "With drafts"),
        ({"engine_args": DRAFTS}, {"engine_args": EAGER_DRAFTS}, None),
        ({"engine_args": EAGER_DRAFTS}, {"engine_args": DRAFTS}, "drafter was loaded"),
        ({"graph_mode": "none"}, {}, "compiled for"),
        ({"graph_mode": "full_decode_only"}, {"graph_mode": "piecewise"}, "compiled for"),
        ({}, {"fallbacks": ("npu_swiglu=host",)}, "cut at npu::npu_swiglu"),
        ({"fallbacks": ("npu_swiglu=host",)}, {"graph_mode": "none"}, None),
        (
            {"engine_args": FUSED},
            {"engine_args": FUSED, "fallbacks": ("npu_quantize",)},
            "--additional-config",
        ),
        (
            {"engine_args": FUSED, "fallbacks": ("npu_quantize",)},
            {"engine_args": FUSED, "graph_mode": "none"},
            None,
        ),
        ({}, {"engine_args": (*SIZES, "--no-enable-prefix-caching")}, "--enable-prefix-caching"),
        ({}, {"env": {"TASK_QUEUE_ENABLE": "0"}}, "TASK_QUEUE_ENABLE"),
        ({}, {"record": "device"}, "recorder"),
        ({}, {"soc": "310p3"}, "chip"),
        ({"engine_args": CONNECTOR}, {"engine_args": CONNECTOR}, "KV connector"),
        ({"engine_args": ON_RAY}, {"engine_args": ON_RAY}, "Ray's actors"),
        ({"engine": "0.13.0"}, {"engine": "0.13.0"}, "0.13.0 cannot"),
    ],
)
def test_only_operators_and_fewer_graphs_need_no_restart(plan, started, wanted, words):
    reason = why_restart(plan(**started), plan(**wanted))
    assert (reason is None) if words is None else (words in reason), reason


def test_the_start_up_plan_is_used_where_the_release_has_it_and_the_user_has_not_chosen(plan):
    name = "VLLM_ENABLE_STARTUP_PLAN"
    assert fast_start_variables(plan(engine="0.35.0rc1")) == {name: "1"}
    assert fast_start_variables(plan(engine="0.35.0rc1", env={name: "0"})) == {}
    assert fast_start_variables(plan()) == {}
