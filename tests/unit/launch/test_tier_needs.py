"""What a plan needs of the engine, and what it cannot do for a model."""

import json

import pytest

from ascend_cli.launch.flags import lookup
from ascend_cli.launch.planner import resolve_with
from ascend_runtime.graph_rules import GraphMode
from ascend_runtime.plan import Tier

MATMUL, EXPERTS = "npu::npu_quant_matmul", "npu::npu_grouped_matmul"
ATTENTION = "npu::npu_fused_infer_attention_score"
MOE = {"num_experts": 8, "moe_intermediate_size": 64}
BREAKABLE = {"engine": "0.35.0rc1", "env": {"VLLM_USE_BREAKABLE_CUDAGRAPH": "1"}}


@pytest.fixture
def quantised(write_model):
    def write(scheme="W8A8", config=None, **more):
        folder = write_model(**config or {})
        described = {"model.norm.weight": "FLOAT", "model.layers.0.mlp.up_proj.weight": scheme, **more}
        (folder / "quant_model_description.json").write_text(json.dumps(described))
        return str(folder)

    return write


def additional(**keys):
    return "--additional-config", json.dumps(keys)


def fusions(launch):
    return lookup(launch.flags, "additional-config.ascend_compilation_config") or {}


def errors(launch):
    return [problem for problem in launch.problems if problem.is_error]


@pytest.mark.parametrize("soc", ["910b3", "910_9392", "950pr"])
def test_dense_int8_weights_stay_out_of_nz_so_that_the_graphs_stay(draft, quantised, soc):
    launch = draft(model=quantised(), soc=soc, fallbacks=(MATMUL,))
    assert (launch.graph_mode, lookup(launch.flags, "additional-config.weight_nz_mode")) == (
        GraphMode.FULL_AND_PIECEWISE,
        0,
    )
    assert any("weight_nz_mode=0" in note for note in launch.notes)


def test_an_older_release_gets_the_variable_and_an_eager_launch_gets_neither(draft, quantised):
    older = draft(model=quantised(), engine="0.18.0rc1", fallbacks=(MATMUL,))
    assert (older.env["VLLM_ASCEND_ENABLE_NZ"], lookup(older.flags, "additional-config.weight_nz_mode")) == (
        "0",
        None,
    )
    assert not draft(model=quantised(), graph_mode="none", fallbacks=(MATMUL,)).resolution.needs.keys


@pytest.mark.parametrize(
    ("words", "options", "config", "fallback"),
    [
        (additional(weight_nz_mode=1), {}, None, MATMUL),
        ((), {"env": {"VLLM_ASCEND_ENABLE_NZ": "2"}}, None, MATMUL),
        ((), {"soc": "310p3"}, None, MATMUL),
        ((), {}, MOE, EXPERTS),
    ],
    ids=["own key", "own variable", "310P", "int8 experts"],
)
def test_weights_that_stay_in_nz_cost_the_graphs(draft, quantised, words, options, config, fallback):
    launch = draft(*words, model=quantised(config=config), fallbacks=(fallback,), **options)
    assert (launch.graph_mode, launch.resolution.needs.keys) == (GraphMode.NONE, ())
    assert any("NZ format" in note and fallback in note for note in launch.notes)


@pytest.mark.parametrize(
    ("words", "soc", "config", "mode"),
    [
        ((), "310p3", None, "piecewise"),
        ((), "310p3", MOE, "none"),
        ((), "910b3", MOE, "piecewise"),
        (additional(weight_nz_mode=2), "910b3", MOE, "none"),
        (additional(enable_fused_mc2=1), "910_9392", MOE, "none"),
    ],
)
def test_the_whole_torch_tier_of_a_float_model(draft, words, soc, config, mode):
    launch = draft(*words, soc=soc, config=config, tier="torch")
    assert launch.graph_mode.value == mode
    assert "weight_nz_mode" not in launch.resolution.needs.keys


def test_bisect_is_told_what_a_switch_brings_with_it(draft, quantised):
    assert resolve_with(draft(model=quantised()), (MATMUL,)).needs.keys == ("weight_nz_mode",)
    assert resolve_with(draft(model=quantised(config=MOE)), (EXPERTS,)).graph_mode is GraphMode.NONE


@pytest.mark.parametrize(
    ("fallback", "options", "off"),
    [
        ("npu_rms_norm", {}, {"fuse_qknorm_rope", "fuse_norm_quant"}),
        ("npu_rms_norm=sync", {}, {"fuse_qknorm_rope", "fuse_norm_quant"}),
        ("npu_add_rms_norm_bias=host", {}, {"fuse_norm_quant"}),
        ("npu_dynamic_quant", {"engine": "0.35.0rc1"}, {"fuse_norm_quant"}),
        ("triton::_triton_rope", {}, {"fuse_qknorm_rope"}),
        ("npu_add_rms_norm", {"soc": "950pr"}, {"fuse_norm_quant", "enable_npugraph_ex"}),
        ("npu_add_rms_norm_quant", {}, set()),
        ("npu_swiglu", {}, set()),
        ("npu_rms_norm", {"graph_mode": "none"}, set()),
        ("npu_rms_norm", {"soc": "310p3"}, set()),
        ("npu_rms_norm", BREAKABLE, set()),
    ],
)
def test_a_pass_that_would_remove_a_switched_operator_is_turned_off(draft, quantised, fallback, options, off):
    launch = draft(model=quantised(), fallbacks=(fallback,), **options)
    assert fusions(launch) == dict.fromkeys(off, False)
    assert {note.split()[1] for note in launch.notes if note.startswith("Turning")} == off


def test_a_pass_stays_on_where_it_matches_nothing_or_the_user_asks_for_it(draft):
    assert not fusions(draft("--dtype", "float16", fallbacks=("npu_rms_norm",)))
    chosen = {"fuse_qknorm_rope": True, "fuse_allreduce_rms": True}
    launch = draft(*additional(ascend_compilation_config=chosen), tier="torch")
    assert fusions(launch) == chosen
    assert sum("fuses calls" in warning for warning in launch.resolution.warnings) == 2


@pytest.mark.parametrize(
    ("scheme", "more", "operator", "served"),
    [
        ("W4A8_DYNAMIC", {}, EXPERTS, MATMUL),
        ("W4A16", {}, EXPERTS, ATTENTION),
        ("W8A8_MXFP8", {}, MATMUL, ATTENTION),
        ("W8A8", {"kv_cache_type": "C8"}, ATTENTION, MATMUL),
    ],
)
def test_a_tier_that_cannot_serve_the_model_is_left_out_or_refused(
    draft, quantised, scheme, more, operator, served
):
    model = quantised(scheme, MOE, **more)
    for tier in ("torch", "host"):
        whole = draft(model=model, tier=tier)
        assert (whole.plan.tier_of(operator), whole.plan.tier_of(served)) == (Tier.VENDOR, Tier(tier))
        assert not errors(whole)
        assert any(note.startswith("Not switching") for note in whole.notes)
        [refusal] = errors(draft(model=model, fallbacks=(f"{operator}={tier}",)))
        assert (refusal.id, operator in refusal.title) == ("tier-cannot-serve", True)
    assert not errors(draft(model=model, fallbacks=(f"{operator}=sync",)))
    assert not errors(draft(model=model, fallbacks=(operator, f"{operator}=vendor")))
    forced = draft(model=model, fallbacks=(operator,), ignored_checks=("tier-cannot-serve",))
    assert (errors(forced), forced.plan.tier_of(operator)) == ([], Tier.TORCH)


def test_the_schemes_of_compressed_tensors(draft):
    def schemes(**group):
        settings = {"quant_method": "compressed-tensors", "config_groups": {"group_0": group}}
        return draft(config={"quantization_config": settings}).model.facts.schemes

    assert schemes(weights={"num_bits": 4}, input_activations=None) == {"W4A16"}
    assert schemes(weights={"num_bits": 8}, input_activations={"num_bits": 8, "dynamic": True}) == {
        "W8A8_DYNAMIC"
    }


def test_breakable_piecewise_graphs_need_no_compiler(draft):
    words = ("--compilation-config", '{"mode": 0}')
    launch = draft(*words, graph_mode="piecewise", fallbacks=("npu_swiglu=host",), **BREAKABLE)
    assert (errors(launch), launch.plan.split) == ([], {"npu::npu_swiglu"})
    assert draft(*words, **BREAKABLE).graph_mode is GraphMode.FULL_AND_PIECEWISE
    # This release turns the variable off again.
    forced_off = draft(*words, graph_mode="piecewise", env=BREAKABLE["env"])
    assert [problem.id for problem in errors(forced_off)] == ["piecewise-without-compile"]


@pytest.mark.parametrize(
    ("soc", "triton", "cured"), [("310p3", "on", True), ("910b3", "off", True), ("910b3", "on", False)]
)
def test_drafts_get_our_penalties_where_the_engine_has_no_triton(draft, soc, triton, cured):
    drafts = "--speculative-config", '{"method": "ngram", "num_speculative_tokens": 2}'
    launch = draft(*drafts, soc=None, virtual=soc, engine="0.23.0", env={"ASCEND_VIRTUAL_TRITON": triton})
    assert ("sampler::draft_penalties" in launch.plan.fallbacks) is cured
    assert "speculative-config" in launch.flags


@pytest.mark.parametrize("soc", ["910b3", "910_9392"])
@pytest.mark.parametrize(
    "name", ["npu::npu_moe_gating_top_k", "npu::npu_moe_init_routing_v2", "npu::npu_gather_pa_kv_cache"]
)
def test_what_the_newest_release_calls_on_a2_and_a3_is_in_the_torch_tier(draft, soc, name):
    assert draft(soc=soc, engine="0.35.0rc1", tier="torch").plan.tier_of(name) is Tier.TORCH
    named = draft(soc=soc, engine="0.35.0rc1", graph_mode="none", fallbacks=(name,))
    assert named.resolution.warnings == ()


def test_the_virtual_a5_does_without_the_fusion_that_needs_mx(draft):
    assert fusions(draft(virtual="a5", engine="0.35.0rc1")) == {"fuse_norm_quant": False}
    assert fusions(draft(virtual="a2", engine="0.35.0rc1")) == {}
    asked = additional(ascend_compilation_config={"fuse_norm_quant": True})
    assert [error.id for error in errors(draft(*asked, virtual="a5", engine="0.35.0rc1"))] == ["not-virtual"]
