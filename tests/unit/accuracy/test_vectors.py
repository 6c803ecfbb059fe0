import math

import pytest

from ascend_cli.accuracy.checks import VectorResult
from ascend_cli.accuracy.job import plan_job
from ascend_cli.accuracy.options import AccuracyOptions
from ascend_cli.accuracy.vectors import Pair, Pooled, compare_vectors, repeated_answers, vector_limits
from ascend_cli.base.errors import UsageError
from ascend_cli.bisect.repro_load import plain_load
from ascend_cli.client.request import POOLING
from ascend_cli.launch.options import LaunchOptions


def pooled(*values):
    return Pooled("text", values)


def failed(ours, theirs, tolerance=1):
    result = VectorResult("g", compare_vectors([ours], [theirs]), vector_limits([theirs], tolerance))
    return [check.name for check in result.checks if not check.passed]


def test_distance_is_one_less_the_cosine():
    assert Pair(pooled(3, 0), pooled(1, 1)).distance == pytest.approx(1 - math.sqrt(0.5))


@pytest.mark.parametrize(
    ("ours", "theirs", "expected"),
    [
        ((1, 0.05), (1, 0), []),
        ((1, 0.08), (1, 0), ["g.cosine"]),
        ((1.05, 0), (1, 0), ["g.norm"]),
        ((7.2,), (7,), []),
        ((7.3,), (7,), ["g.score"]),
        ((0.55,), (0.5,), []),
        ((0.6,), (0.5,), ["g.score"]),
    ],
)
def test_limits_and_their_doubling(ours, theirs, expected):
    assert failed(pooled(*ours), pooled(*theirs)) == expected
    assert failed(pooled(*ours), pooled(*theirs), tolerance=2) == []


def test_embeddings_of_different_sizes_never_agree():
    assert failed(pooled(1, 0, 0), pooled(1, 0)) == ["g.cosine"]


@pytest.mark.parametrize("values", [(math.nan, 1), (math.inf, 1), (0, 0), (math.nan,), ()])
def test_impossible_values(values):
    assert pooled(*values).fault


def test_a_score_may_be_zero_and_two_may_be_equal():
    assert pooled(0).fault is None
    assert repeated_answers([pooled(1), pooled(1), pooled(2)]) == 0
    assert repeated_answers([pooled(1), pooled(1), pooled(1)]) == 3
    assert repeated_answers([pooled(1, 2), pooled(1, 2), pooled(2, 1)]) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [({"reference": "cpu"}, "no cpu reference"), ({"tasks": ("gsm8k",)}, "--task needs generated")],
)
def test_a_pooling_launch_is_refused_what_cannot_apply_before_it_starts(config_model, options, message):
    launch = LaunchOptions(str(config_model), virtual="310p3", engine_args=("--runner", "pooling"))
    assert plan_job(AccuracyOptions(launch)).launch.pooling
    with pytest.raises(UsageError, match=message):
        plan_job(AccuracyOptions(launch, **options))


@pytest.mark.parametrize("route", POOLING)
def test_the_plain_requests_of_a_bisect_use_the_route(route):
    assert {request.route for wave in plain_load(route).waves for request in wave.requests} == {route}
