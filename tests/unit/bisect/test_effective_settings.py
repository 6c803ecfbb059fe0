"""Bisect offers the settings that are in effect, whoever turned them on, and no idle ones."""

import json
from functools import partial

import pytest

from ascend_cli.bisect.config_keys import active_keys
from ascend_cli.bisect.subject import by_cost
from ascend_cli.bisect.switches import (
    FailingLaunch,
    graph_switches,
    operator_switches,
    setting_switches,
    with_implied_settings,
    with_settings,
)
from ascend_cli.launch.options import LaunchOptions
from ascend_cli.launch.planner import plan_launch, resolve_with
from ascend_runtime.plan import Tier
from ascend_runtime.reports import Report
from testkit.bisect_world import cure_of, hangs_unless, solve, starts

QUEUE, ALLOCATOR = "TASK_QUEUE_ENABLE", "PYTORCH_NPU_ALLOC_CONF"
NPUGRAPH_EX, STATIC, SUPER = "enable_npugraph_ex", "enable_static_kernel", "enable_super_kernel"


@pytest.fixture
def planned(config_model, monkeypatch):
    for name in (QUEUE, ALLOCATOR):
        monkeypatch.delenv(name, raising=False)

    def plan(*flags, **options):
        chosen = {"soc": "910b3", "engine": "0.23.0", "graph_mode": "full_decode_only"} | options
        return plan_launch(LaunchOptions(str(config_model), engine_args=flags, **chosen), dry_run=True)

    return plan


def offered(launch):
    return {switch.name: switch for switch in setting_switches(launch, "")}


def compiler(**keys):
    return "--additional-config", json.dumps({"ascend_compilation_config": keys})


def everything(launch, operator, tier=Tier.HOST):
    mode = launch.graph_mode
    base = FailingLaunch(mode, partial(resolve_with, launch), active_keys(launch, mode))
    report = Report("h", 1, "d", calls={operator: 1}, tiers={operator: (tier,)})
    return by_cost([*operator_switches(base, [report], ()), *graph_switches(base), *offered(launch).values()])


@pytest.mark.parametrize(
    ("flags", "env", "expected"),
    [
        ((), {}, {QUEUE, ALLOCATOR}),
        ((), {QUEUE: "0", ALLOCATOR: "expandable_segments:False"}, set()),
        (("--enable-sleep-mode",), {}, {QUEUE}),
        ((), {"ASCEND_LAUNCH_BLOCKING": "1", QUEUE: "1"}, {ALLOCATOR}),
    ],
)
def test_a_variable_that_is_on_by_default_is_a_switch(planned, flags, env, expected):
    assert set(offered(planned(*flags, env=env, graph_mode="none"))) & {QUEUE, ALLOCATOR} == expected


def test_the_only_model_runner_is_no_switch(planned):
    env = {"VLLM_USE_V2_MODEL_RUNNER": "1"}
    assert set(env) <= set(offered(planned(env=env)))
    assert not set(env) & set(offered(planned(env=env, engine="0.35.0rc1")))


@pytest.mark.parametrize(
    ("options", "in_effect"),
    [
        ({}, True),
        ({"graph_mode": "piecewise"}, False),
        ({"graph_mode": "full_and_piecewise"}, False),
        ({"graph_mode": "piecewise", "engine": "0.35.0rc1"}, True),
        ({"soc": "310p3"}, False),
        ({"soc": "310p3", "engine": "0.18.0rc1"}, True),
    ],
)
def test_npugraph_ex_is_offered_only_where_the_engine_uses_it(planned, options, in_effect):
    assert (NPUGRAPH_EX in offered(planned(**options))) == in_effect


@pytest.mark.parametrize(
    ("engine", "given", "switch", "off"),
    [
        ("0.35.0rc1", {STATIC: True}, SUPER, {SUPER}),
        ("0.35.0rc1", {STATIC: True, SUPER: True}, STATIC, {STATIC, SUPER}),
        ("0.23.0", {STATIC: True}, NPUGRAPH_EX, {NPUGRAPH_EX, STATIC}),
        ("0.23.0", {STATIC: True}, STATIC, {STATIC}),
    ],
)
def test_a_key_takes_along_those_that_the_engine_refuses_without_it(planned, engine, given, switch, off):
    launch = planned(*compiler(**given), engine=engine)
    chosen = offered(launch)[switch]
    after = plan_launch(with_settings(launch.options, [chosen]), dry_run=True)
    config = after.flags["additional-config"]["ascend_compilation_config"]
    assert config == given | dict.fromkeys(off, False)
    assert {chosen.name, *chosen.implies} == off


@pytest.mark.parametrize("suspect", ["graph_mode=piecewise", "aten::mul"])
def test_a_graph_mode_gets_no_credit_for_the_compiler_that_it_drops(planned, suspect):
    switches = everything(planned(), "aten::mul")
    rule = hangs_unless({NPUGRAPH_EX}, {"graph_mode=piecewise"})
    answer, _ = solve(switches, rule, suspects=[suspect])
    assert NPUGRAPH_EX in [switch.name for switch in answer.causes[0].untried]
    assert cure_of(solve(switches, rule, suspects=[suspect], gentlest=True)[0]) == {NPUGRAPH_EX}


def test_a_fallback_gets_no_credit_for_the_fusion_that_it_turns_off(planned):
    norm, fusion = "npu::npu_rms_norm", "fuse_qknorm_rope"
    switches = everything(planned("--hf-overrides.head_dim=128", "--dtype=bfloat16"), norm, Tier.TORCH)
    answer, _ = solve(switches, hangs_unless({fusion}, {norm}), suspects=[norm], thorough=False)
    assert cure_of(answer) == {fusion}
    fallback = [switch for switch in switches if switch.name == norm]
    assert [switch.name for switch in with_implied_settings(fallback, switches)] == [norm, fusion]


def test_the_demo_takes_three_starts_even_where_nothing_is_live(planned):
    launch = planned(virtual="310p3", soc=None, engine="0.18.0rc1", workarounds=False)
    culprit = "aten::exponential_"
    switches = everything(launch, culprit)
    answer, trials = solve(switches, hangs_unless({culprit}), suspects=[culprit])
    assert {QUEUE, ALLOCATOR} <= {switch.name for switch in switches}
    assert (cure_of(answer), starts(trials)) == ({culprit}, 3)
