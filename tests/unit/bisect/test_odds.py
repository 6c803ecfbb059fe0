"""Each kind of clue moves the switch that it speaks for to the front."""

import random
from dataclasses import replace

import pytest

from ascend_cli.base.errors import UsageError
from ascend_cli.bisect.applying import with_live
from ascend_cli.bisect.clues import Clues, clues_of, with_earlier
from ascend_cli.bisect.odds import odds
from ascend_cli.bisect.offers import check_names, switches_without_a_start
from ascend_cli.bisect.switches import operator_of
from ascend_cli.bisect.trials import TrialResult
from ascend_cli.launch.options import LaunchOptions
from ascend_cli.launch.planner import plan_launch
from ascend_cli.monitor.outcome import Evidence, Failure, Outcome, Verdict
from testkit.bisect_world import cure_of, solve, starts

DRAFTS = ("--speculative-config", '{"method":"ngram","num_speculative_tokens":3}')
HANG = Clues(Verdict.HANG, on_device=True)
SWIGLU, PAGED = "npu::npu_swiglu", "atb::_npu_paged_attention"


@pytest.fixture(scope="module")
def launch(config_model):
    flags = (*DRAFTS, "--additional-config", '{"enable_balance_scheduling":true}')
    options = LaunchOptions(
        str(config_model), soc="310p3", engine="0.23.0", workarounds=False, engine_args=flags
    ).with_env({"ASCEND_MY_OWN": "1"})
    return plan_launch(options, dry_run=True)


@pytest.fixture(scope="module")
def switches(launch):
    return switches_without_a_start(launch, also=["aten::mul"])


def crash(*frames, error="RuntimeError: The size of tensor a (8) must match the size of tensor b (2)"):
    lines = (
        f'  File "/x/site-packages/{file}", line 1, in {name}\n    {source}\n'
        for file, name, source in frames
    )
    log = f"Traceback (most recent call last):\n{''.join(lines)}{error}\n"
    return Outcome(Failure(Verdict.CRASH, "exited", ""), evidence=Evidence(log_tail=log))


STEP = ("vllm_ascend/worker/model_runner_v1.py", "sample_tokens", "x()")
PENALTIES = crash(
    STEP,
    ("vllm_ascend/sample/rejection_sampler.py", "apply_penalties", "return Sampler.apply_penalties("),
    ("vllm/model_executor/layers/utils.py", "apply_penalties", "logits -= penalties"),
)


@pytest.mark.parametrize(
    ("clues", "first"),
    [
        (HANG, "speculation"),
        (replace(HANG, recorded=(SWIGLU,), certain=True, in_graph=True), SWIGLU),
        (replace(HANG, idle=True), "balance_scheduler"),
        (replace(HANG, only_when_failing=("aten::mul",)), "aten::mul"),
        # An operator that refuses its arguments does not outweigh the traceback.
        (Clues(Verdict.CRASH, recorded=("aten::mul",), in_stack=("async-scheduling",)), "async_scheduling"),
    ],
)
def test_the_likeliest_switch(launch, switches, clues, first):
    assert next(iter(odds(launch, switches, clues))) == first


@pytest.mark.parametrize("cure", ["graph_mode=piecewise", PAGED])
def test_attention_that_stalls_in_a_full_graph_is_cured_in_three_starts(config_model, cure):
    options = LaunchOptions(str(config_model), soc="310p3", engine="0.23.0", graph_mode="full_decode_only")
    launch = plan_launch(options, dry_run=True)
    offered = switches_without_a_start(launch, also=[PAGED])
    switches = with_live(launch, [s for s in offered if operator_of(s) in (None, PAGED, SWIGLU)])
    chances = odds(launch, switches, replace(HANG, recorded=(PAGED,), certain=True, in_graph=True))
    hang = TrialResult("hang", round=1, odds={name: one.probability for name, one in chances.items()})
    answer, trials = solve(switches, lambda names, _: None if cure in names else hang)
    assert (cure_of(answer), starts(trials)) == ({cure}, 3)


def test_what_set_the_failing_batch_apart_speaks_for_its_feature(launch, switches):
    before, after = (odds(launch, switches, replace(HANG, kinds=kinds)) for kinds in ((), ("prefix_hit",)))
    assert after["prefix_caching"].probability > 5 * before["prefix_caching"].probability


def test_a_variable_of_the_users_is_likelier_than_one_that_is_on_by_default(launch, switches):
    found = odds(launch, switches, HANG)
    assert found["ASCEND_MY_OWN"].probability > 3 * found["PYTORCH_NPU_ALLOC_CONF"].probability


@pytest.mark.parametrize("guess", ["npu_swiglu", "NPU::*glu", SWIGLU])
def test_a_users_guess_comes_first_but_not_before_a_certain_recorder(launch, switches, guess):
    assert next(iter(odds(launch, switches, HANG, [guess]))) == SWIGLU
    recorded = replace(HANG, recorded=("aten::mul",), certain=True)
    assert list(odds(launch, switches, recorded, [guess]))[:2] == ["aten::mul", SWIGLU]


def test_without_known_faults_the_traceback_alone_is_read(launch, switches):
    known, hidden = (clues_of(PENALTIES, launch, shown) for shown in (True, False))
    assert (known.recognised, hidden.recognised, hidden.known) == (("sampler::draft_penalties",), (), ())
    assert (hidden.frames, hidden.in_stack) == (known.frames, known.in_stack)
    with_table, without = (odds(launch, switches, clues) for clues in (known, hidden))
    assert list(without)[:2] == ["sampler::draft_penalties", "speculation"]
    assert with_table["sampler::draft_penalties"].probability > 0.9
    assert not any("known" in reason for chance in without.values() for reason in chance.reasons)


def test_a_traceback_that_no_table_knows_points_to_its_feature(launch, switches):
    outcome = crash(STEP, ("vllm/v1/core/block_pool.py", "cache_full_blocks", "y()"), error="KeyError: 3")
    assert next(iter(odds(launch, switches, clues_of(outcome, launch, False)))) == "prefix_caching"


def test_any_clues_give_every_switch_a_chance_and_leave_one_for_no_cure(launch, switches):
    dice, names = random.Random(0), [switch.name for switch in switches]
    for _ in range(30):
        some = dice.sample(switches, dice.randrange(len(switches)))
        clues = Clues(
            dice.choice([None, *Verdict]),
            on_device=dice.random() < 0.5,
            in_stack=tuple(dice.sample(["graphs", "speculation", "unknown", "norms"], 2)),
            recorded=tuple(dice.sample(names, dice.randrange(5))),
            certain=dice.random() < 0.5,
            known=tuple(dice.sample(names, 2)),
        )
        found = [chance.probability for chance in odds(launch, some, clues, dice.sample(names, 1)).values()]
        assert (len(found), min(found, default=1) > 0, sum(found) < 1) == (len(some), True, True)


def test_an_outage_fills_in_only_what_a_failure_of_its_kind_lacks():
    outage = replace(HANG, recorded=(SWIGLU,), certain=True, kinds=("min_p",))
    vague = replace(HANG, recorded=("aten::mul", "aten::add"))
    assert with_earlier(HANG, outage) == outage
    assert with_earlier(vague, outage) == replace(vague, kinds=("min_p",))
    assert with_earlier(Clues(Verdict.CRASH), outage) == Clues(Verdict.CRASH)


def test_a_name_that_no_launch_has_is_refused(switches):
    assert check_names("--suspect", ["graphs", "aten::sort", "eplb", "ascend_my_own"], switches) == ["eplb"]
    with pytest.raises(UsageError) as raised:
        check_names("--suspect", ["speculaton"], switches)
    assert "Did you mean speculation?" in raised.value.fix
