import math
import random

import pytest

from ascend_cli.accuracy.comparison import TokenStep
from ascend_cli.accuracy.sampling import Draw, Setting, sampling_checks
from testkit.toy_server import draw, listed, logprobs

SETTINGS = (
    Setting(),
    Setting(0.7),
    Setting(1.3, 8),
    Setting(1, 0, 0.6),
    Setting(0.8, 10, 0.9),
    Setting(1.5, 0, 0.5),
)


def draws(seed, each, bias=0.0, grid=0.0, settings=SETTINGS, **overrides):
    dice = random.Random(seed)
    spread = dice.choice([1, 2, 3]) if not (bias or overrides) else 2
    logits = [dice.gauss(0, spread) for _ in range(60)]
    values = logprobs([round(logit / grid) * grid for logit in logits] if grid else logits)
    skewed = [value + bias * math.cos(2.4 * token) for token, value in enumerate(values)]
    found = []
    for setting in settings:
        how = {**vars(setting), "renormalise": bool(seed % 2), **overrides}
        tokens = (draw(dice, skewed, **how) for _ in range(each))
        found += [Draw(setting, TokenStep(token, listed(values, token))) for token in tokens]
    return found


def test_a_right_sampler_raises_no_more_false_alarms_than_stated():
    """With tied logits too, and under both orders of top-k and top-p."""
    runs = [sampling_checks(draws(seed, 12, grid=seed % 3 / 4), false_alarms=0.1) for seed in range(150)]
    assert sum(not fit.passed for fit, _ in runs) <= 15
    assert all(support.passed for _, support in runs)


def test_many_draws_of_a_right_sampler_pass():
    assert all(check.passed for seed in range(3) for check in sampling_checks(draws(seed, 500, grid=0.25)))


@pytest.mark.parametrize(
    ("fault", "name"),
    [
        ({"bias": 0.7}, "sampling.fit"),
        ({"temperature": 0.5}, "sampling.fit"),
        ({"temperature": 2.0}, "sampling.fit"),
        ({"top_k": 3}, "sampling.fit"),
        ({"top_k": 0}, "sampling.support"),
        ({"top_p": 1.0}, "sampling.support"),
    ],
)
def test_a_faulty_sampler_fails(fault, name):
    for seed in range(3):
        assert name in [check.name for check in sampling_checks(draws(seed, 85, **fault)) if not check.passed]


def test_the_setting_at_fault_is_named():
    mixed = draws(1, 85, settings=[Setting()]) + draws(1, 85, settings=[Setting(0.7)], temperature=2.0)
    assert sampling_checks(mixed)[0].detail.endswith("worst at temperature 0.7")
