"""From options to a plan and a graph mode."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ascend_cli.base.errors import UsageError
from ascend_cli.hardware.families import Family
from ascend_cli.knowledge.releases import RELEASES
from ascend_cli.launch import operator_names
from ascend_cli.launch.operators import TierOptions, fallback_option, resolve
from ascend_runtime.catalogue import CATALOGUE, Place
from ascend_runtime.graph_rules import GraphMode
from ascend_runtime.plan import Plan, PlanError, RecordLevel, Tier
from ascend_runtime.recorder.ring import Call
from ascend_runtime.reports import Report, plan_problems

NOISE, SWIGLU = "aten::exponential_", "npu::npu_swiglu"
FAMILIES = (Family.P310, Family.A2, Family.A3, Family.A5)
quick = settings(derandomize=True, deadline=None, max_examples=150, database=None)


def resolved(
    *fallbacks, family=Family.P310, release="0.23.0", mode="full_decode_only", split=True, **choices
):
    return resolve(family, release, GraphMode(mode), TierOptions(fallbacks=fallbacks, **choices), dense=split)


@pytest.mark.parametrize(
    ("release", "hangs"),
    [
        ("0.11.0", True),
        ("0.18.0rc1", True),
        ("0.18.0", False),
        ("0.23.0", False),
        # This one gets a sampler that draws no noise.
        ("0.35.0rc1", False),
        (None, True),
    ],
)
def test_310p_draws_its_noise_on_the_host_where_the_release_does_not(release, hangs):
    result = resolved(release=release)
    assert (result.plan.tier_of(NOISE) is Tier.HOST) == hangs
    assert result.graph_mode is GraphMode.FULL_DECODE_ONLY
    assert resolved(release=release, workarounds=False).plan == Plan()
    assert resolved(release=release, family=Family.A2).plan == Plan()


def test_310p_gets_the_twins_of_triton_kernels():
    assert resolved(release="0.19.1rc1").plan.tier_of("triton::_build_chunk_counts_kernel") is Tier.TORCH


@pytest.mark.parametrize(
    ("vllm", "tier"), [("0.20.2+empty", Tier.TORCH), ("0.19.1", Tier.VENDOR), (None, Tier.VENDOR)]
)
def test_a_vllm_newer_than_its_plugin_gets_the_portable_rejection_sampler(vllm, tier):
    plan = resolve(Family.A2, "0.19.1rc1", GraphMode.NONE, TierOptions(), vllm=vllm).plan
    assert plan.tier_of("sampler::rejection_sample") is tier


def test_no_default_writes_into_nz_storage_and_asking_for_one_is_labelled():
    for release in RELEASES:
        for name in resolved(release=release.version).plan.fallbacks:
            assert name not in CATALOGUE or not CATALOGUE[name].writes_nz_on
    assert any("unverified" in warning for warning in resolved(tier="torch").warnings)
    assert not any("unverified" in warning for warning in resolved(tier="torch", family=Family.A2).warnings)


def test_full_graphs_are_lowered_on_310p_only():
    assert resolved(mode="full").graph_mode is GraphMode.FULL_DECODE_ONLY
    assert "wrong tokens" in resolved(mode="full").warnings[0]
    assert resolved(mode="full", workarounds=False).graph_mode is GraphMode.FULL
    assert resolved(mode="full", family=Family.A2).graph_mode is GraphMode.FULL


@pytest.mark.parametrize(
    ("fallback", "options", "mode", "split"),
    [
        ("npu_swiglu", {}, "full_decode_only", False),
        ("npu_swiglu=host", {}, "piecewise", True),
        ("npu_swiglu=SYNC", {"mode": "piecewise"}, "piecewise", True),
        ("npu_swiglu=host", {"split": False}, "none", False),
        ("npu_swiglu=host", {"mode": "none"}, "none", False),
        ("_npu_paged_attention=host", {"mode": "full_and_piecewise"}, "piecewise", False),
        ("_npu_paged_attention=torch", {}, "piecewise", False),
        ("_npu_reshape_and_cache=torch", {"family": Family.A2}, "full_decode_only", False),
        ("_npu_paged_attention=torch", {"family": Family.A2}, "piecewise", False),
        ("_npu_flash_attention=host", {}, "full_decode_only", False),
        ("_npu_flash_attention=host", {"mode": "full", "workarounds": False}, "full_decode_only", False),
        ("exponential_", {}, "full_decode_only", False),
        ("aten::mm", {}, "none", False),
        ("aten::_softmax=host@outside", {}, "full_decode_only", False),
        ("triton::some_kernel", {"family": Family.A2}, "none", False),
    ],
)
def test_what_cannot_be_captured_splits_or_lowers_and_says_so(fallback, options, mode, split):
    result, requested = resolved(fallback, **options), options.get("mode", "full_decode_only")
    assert (result.graph_mode.value, result.plan.split) == (mode, {SWIGLU} if split else set())
    assert any("Lowering" in warning for warning in result.warnings) == (mode != requested)
    assert any("Splitting" in warning for warning in result.warnings) == split


@quick
@given(st.data(), st.sampled_from(FAMILIES), st.sampled_from(GraphMode), st.booleans())
def test_no_graph_ever_holds_a_host_fallback(data, family, mode, can_split):
    hosted = [
        name
        for name in operator_names.catalogued(family)
        if Tier.HOST in operator_names.tiers_of(name, family)
    ]
    names = data.draw(st.lists(st.sampled_from([*hosted, "aten::mm", NOISE]), max_size=4))
    result = resolved(*(f"{name}=host" for name in names), family=family, mode=mode.value, split=can_split)
    for name in names:
        assert {
            Place.OUTSIDE: True,
            Place.PREFILL: result.graph_mode is not GraphMode.FULL,
            Place.ATTENTION: not result.graph_mode.has_full_graphs,
            Place.MODEL: result.graph_mode is GraphMode.NONE
            or (result.graph_mode is GraphMode.PIECEWISE and name in result.plan.split),
        }[operator_names.place_of(name)]
    assert Plan.from_json(result.plan.to_json()) == result.plan


@pytest.mark.parametrize(
    "typed",
    [
        "npu_swiglu",
        " npu::npu_swiglu = Torch\r\n",
        "torch_npu.npu_swiglu",
        "torch.ops.npu.npu_swiglu.default",
        "*_swiglu",
    ],
)
def test_the_forms_of_a_name(typed):
    assert resolved(typed).plan.operators == {SWIGLU: Tier.TORCH}


def test_the_last_word_wins_also_after_the_trip_through_json():
    plan = resolved(
        "aten::mm=host", "aten::m*=vendor", "aten::mul=host", "npu_swiglu=vendor", tier="host"
    ).plan
    arrived = Plan.from_json(plan.to_json())
    tiers = [arrived.tier_of(name).value for name in ("aten::mm", "aten::mul", "aten::sin", SWIGLU)]
    assert (tiers, arrived.digest) == (["vendor", "host", "host", "vendor"], plan.digest)


def test_undoing_a_workaround_is_a_warning():
    result = resolved("exponential_=vendor", release="0.18.0rc1")
    assert (result.plan, result.notes) == (Plan(), ())
    assert "undo a workaround" in result.warnings[0]


@pytest.mark.parametrize(
    ("typed", "said"),
    [
        ("exponential_=hots", "Did you mean host?"),
        ("aten::exponentail_", "Did you mean aten::exponential_?"),
        ("npu_swiglue", "Did you mean npu::npu_swiglu?"),
        ("atne::mm", "Did you mean aten::mm?"),
        ("npu::npu_swiglue", "Did you mean npu::npu_swiglu?"),
        ("aten::mm=torch", "Use aten::mm=host."),
        ("aten::view", "cannot be switched"),
        ("copy_=sync", "cannot be switched"),
        ("npu::npu_format_cast", "cannot be switched"),
        ("c10d::all_reduce=host", "cannot be switched"),
        ("npu::npu_dynamic_mx_quant", "has no fallback"),
        ("nothing*", "matches no operator"),
        ("aten::*=sync", "not a glob"),
        ("mm,add", "repeat the option"),
        ("=host", "needs one operator"),
        ("mm=host@nowhere", "Unknown place"),
    ],
)
def test_a_bad_fallback_names_the_cause(typed, said):
    with pytest.raises(UsageError) as caught:
        resolved(typed)
    assert said in f"{caught.value.message} {caught.value.fix}"


@quick
@given(
    st.lists(
        st.sampled_from([*"*?[]=@.:é ", "::", "aten", "triton", "mm", "host", "sync", "torch", "outside"])
    ).map("".join)
)
def test_any_fallback_gives_a_plan_that_the_engine_reads_or_a_message(typed):
    try:
        plan = resolved(typed).plan
    except UsageError:
        return
    assert Plan.from_json(plan.to_json()) == plan


@pytest.mark.parametrize(
    "text",
    [
        "host",
        "[]",
        "{}",
        '{"version":2}',
        '{"version":1,"operator":{}}',
        '{"version":1,"operators":{"mm":"host"}}',
        '{"version":1,"operators":{"aten::mm":[]}}',
        '{"version":1,"split":"aten::mm"}',
    ],
)
def test_a_bad_plan_is_refused(text):
    with pytest.raises(PlanError, match="ASCEND_CLI_PLAN"):
        Plan.from_json(text)


def test_an_option_that_changed_nothing_is_a_warning_and_an_idle_workaround_is_not():
    result = resolved("aten::tanh", release="0.18.0rc1", tier="torch")
    idle = Report("host", 1, result.plan.digest, 0, switched=result.plan.operators)
    busy = Report("host", 1, result.plan.digest, 0, switched=result.plan.operators, calls={SWIGLU: 1})
    assert [warning.split()[0] for warning in result.unused([idle])] == ["--tier", "aten::tanh"]
    assert [warning.split()[0] for warning in result.unused([busy])] == ["aten::tanh"]


def test_a_rank_that_is_silent_or_has_another_plan_is_a_problem():
    plan = Plan(record=RecordLevel.HOST)
    first, front_end = Report("host", 1, plan.digest, 0), Report("host", 2, plan.digest)
    assert "Only 1 of 2 ranks" in plan_problems(plan, [first, front_end], 2)[0]
    assert "Rank 1 runs plan" in plan_problems(plan, [first, Report("host", 3, Plan().digest, 1)], 2)[0]


def test_a_recorded_run_shows_which_fallbacks_can_keep_the_graphs():
    run = Report(
        "host",
        1,
        "",
        0,
        graphs_captured=1,
        graphs={"0": ("aten::mm",)},
        last_calls={"aten::mm": Call("aten::mm")},
    )
    assert fallback_option("aten::div_", "host", [run]) == "aten::div_=host@outside"
    assert fallback_option("aten::mm", "sync", [run]) == "aten::mm=sync"
    assert fallback_option("aten::div_", "host") == "aten::div_=host"
