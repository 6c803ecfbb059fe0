import math
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import rel_entr

from ascend_cli.accuracy.checks import ComparisonResult, choose_groups
from ascend_cli.accuracy.comparison import (
    Noise,
    Prompt,
    TokenStep,
    Trace,
    compare,
    divergence,
    limits_for,
    measured_noise,
)
from ascend_cli.base.errors import UsageError
from testkit.toy_server import listed, logprobs

PROMPT = Prompt("p", (1, 2))


def step(logits, token=None):
    token = logits.index(max(logits)) if token is None else token
    return TokenStep(token, listed(logprobs(logits), token))


def trace(*steps):
    return Trace(PROMPT, steps)


def failed(ours, theirs, noise=None):
    compared = ComparisonResult("x", compare([(ours, theirs)]), limits_for(noise or Noise()))
    return [check.name for check in compared.checks if not check.passed]


def test_two_generations_are_compared_up_to_their_first_divergence():
    same, other = step([3, 1, 0]), step([0, 9, 0])
    ours, theirs = trace(same, step([2.01, 2, 0]), same), trace(same, step([2, 2.01, 0]), other)
    compared = ComparisonResult("x", compare([(ours, theirs)]), limits_for(Noise()))
    assert [point.index for point in compared.comparison.points] == [0, 1]
    assert compared.comparison.agreement == 0.5
    assert compared.passed
    assert compared.first_divergence.index == 1


def test_a_reference_that_scores_is_compared_past_a_near_tie():
    same = step([3, 1, 0])
    ours, theirs = (
        trace(same, step([2.01, 2, 0]), same),
        trace(same, step([2, 2.01, 0], 0), step([0, 9, 0], 0)),
    )
    compared = ComparisonResult("x", compare([(ours, theirs)]), limits_for(Noise()))
    assert not compared.passed
    assert compared.first_divergence.index == 2


def test_a_greedy_token_that_is_not_the_likeliest_fails_though_the_logprobs_agree():
    assert failed(trace(step([3, 1, 0], 1)), trace(step([3, 1, 0]))) == ["x.top1"]


@pytest.mark.parametrize(
    ("index", "error", "expected"),
    [(0, 0.068, []), (0, 0.070, ["x.first_token"]), (1, 0.137, []), (1, 0.139, ["x.logprob"])],
)
def test_the_limits_start_from_upstreams(index, error, expected):
    right = [TokenStep(0, {0: -2.0, 1: -3.0})] * 9
    ours = [*right[:index], TokenStep(0, {0: -2.0 - error, 1: -3.0}), *right[index + 1 :]]
    assert failed(trace(*ours), trace(*right)) == expected


def test_many_small_errors_fail_on_divergence():
    assert failed(trace(*[step([1.06, 0.94, 0])] * 9), trace(*[step([1.01, 1, 0])] * 9)) == ["x.divergence"]


def test_a_token_outside_the_other_list_counts_for_the_least_that_it_can():
    theirs = step([-0.1 * rank for rank in range(40)])
    ours = step([-0.1 * rank for rank in range(39)] + [1])
    (point,) = compare([(trace(ours), trace(theirs))]).points
    assert point.gap == pytest.approx(1.9)
    assert point.error == pytest.approx(ours.top[39] - theirs.top[19])


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.integers(0, 10**6), st.sampled_from([8, 60]), st.floats(0, 2))
def test_divergence_is_the_true_one_or_below_it(seed, vocabulary, spread):
    dice = random.Random(seed)
    theirs = [dice.gauss(0, 2) for _ in range(vocabulary)]
    ours = [logit + dice.gauss(0, spread) for logit in theirs]
    true = rel_entr(*([math.exp(value) for value in logprobs(side)] for side in (theirs, ours))).sum()
    found = divergence(step(ours), step(theirs))
    assert found == pytest.approx(true, abs=1e-9) if vocabulary <= 20 else 0 <= found <= true + 1e-9


def test_noise_widens_the_limits_but_only_so_far():
    assert limits_for(Noise(0.05, 1e-3)).logprob == pytest.approx(0.2)
    assert limits_for(Noise(0.05, 1e-3)).divergence == pytest.approx(4e-3)
    assert limits_for(Noise(9, 9)).logprob == pytest.approx(4 * 0.1378)
    assert limits_for(Noise(), tolerance=2).divergence == pytest.approx(4 * limits_for(Noise()).divergence)


def test_one_wild_position_is_not_noise():
    right = [step([3, 1, 0])] * 40
    assert measured_noise(compare([(trace(*right[1:], step([9, 1, 0])), trace(*right))])) == Noise(0, 0)


@pytest.mark.parametrize("top", [{0: math.nan}, {0: -1, 1: math.nan}, {0: 12.5}, {0: -0.1, 1: -0.1}, {1: -1}])
def test_what_is_no_logprob(top):
    assert not TokenStep(0, top).is_valid


def test_choosing_checks():
    assert choose_groups(["Prefix-Cache,sampling.fit", "decode"]) == ("decode", "prefix_cache", "sampling")
    assert "seed" not in choose_groups(without=["seed"])
    with pytest.raises(UsageError) as refusal:
        choose_groups(["samplng"])
    assert "Did you mean sampling?" in refusal.value.fix
