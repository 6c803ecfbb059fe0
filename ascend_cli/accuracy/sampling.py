"""Whether drawn tokens fit the distribution that the model reported at the same step.

The test is a bet against the sampler (an e-value). Each other explanation starts with a share of a stake
of 1, and every draw multiplies its share by the chance that it gave the token over the chance that the model
gave it. Against a right sampler each bet is fair, so by Markov's inequality the total reaches 1/a with a
chance of at most a. That holds for any number of draws and any contexts, with no large-sample approximation.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from ascend_cli.accuracy.checks import Check, at_least, at_most
from ascend_cli.accuracy.comparison import TOP_K, TokenStep

FALSE_ALARMS = 1e-4

# Some alternatives say that the temperature is off by one of these factors.
_TILTS = (0.3, 0.6, 0.8, 1.25, 1.6, 3.0)
# The other alternatives learn which tokens are favoured, after about this many draws of each.
_CAUTIONS = (1.0, 8.0, 64.0)
# Samplers may round probabilities to 16 bits, so a token this near a cut may fall on either side of it.
_TIE = 0.02
_MASS_MARGIN = 0.01
_UNLISTED = -1


@dataclass(frozen=True)
class Setting:
    temperature: float = 1.0
    top_k: int = 0
    """0 switches top-k off. The value is at most TOP_K - 1."""
    top_p: float = 1.0

    def __str__(self) -> str:
        parts = [f"temperature {self.temperature:g}"]
        if self.top_k:
            parts.append(f"top-k {self.top_k}")
        if self.top_p < 1:
            parts.append(f"top-p {self.top_p:g}")
        return ", ".join(parts)


@dataclass(frozen=True)
class Draw:
    setting: Setting
    step: TokenStep


def sampling_checks(draws: Sequence[Draw], false_alarms: float = FALSE_ALARMS) -> list[Check]:
    by_setting: dict[Setting, list[tuple[int, Mapping[int, float]]]] = defaultdict(list)
    forbidden = []
    for draw in draws:
        chances, cut = _expected(draw)
        token = draw.step.token if draw.step.token in chances else _UNLISTED
        if token in chances:
            by_setting[draw.setting].append((token, chances))
        if cut:
            forbidden.append(draw.setting)
    alone = {setting: _log_winnings(bets) for setting, bets in by_setting.items()}
    together = _log_winnings([bet for bets in by_setting.values() for bet in bets])
    p_value = math.exp(-max(0.0, _log_mean([together, _log_mean(list(alone.values()) or [0.0])])))
    fit = f"p-value of {sum(map(len, by_setting.values()))} draws"
    if p_value < false_alarms:
        fit += f", worst at {max(alone, key=alone.__getitem__)}"
    outside = "draws that top-k or top-p should have cut" + (
        f", first at {forbidden[0]}" if forbidden else ""
    )
    return [
        at_least("sampling.fit", p_value, false_alarms, fit),
        at_most("sampling.support", len(forbidden), 0, outside),
    ]


def _expected(draw: Draw) -> tuple[dict[int, float], bool]:
    """The chances among the tokens that are surely allowed, and whether the one drawn is surely not.

    Only the likeliest tokens are reported. But given that the draw is one of a set fixed beforehand, its
    distribution is known exactly, whatever the rest of the vocabulary holds.
    """
    setting, step = draw.setting, draw.step
    ranked = sorted(step.top.values(), reverse=True)[:TOP_K]
    # The last place may be a tie that the drawn token joined, so it is left out.
    listed = {token: value for token, value in step.top.items() if value > ranked[-1]}
    weights = {token: math.exp((value - ranked[0]) / setting.temperature) for token, value in listed.items()}
    rest = max(0.0, 1 - sum(map(math.exp, listed.values())))
    # At a temperature of at most 1, weight over probability falls with the rank, which bounds the rest.
    most_rest = math.inf
    if setting.temperature <= 1:
        most_rest = rest * math.exp((ranked[-1] - ranked[0]) / setting.temperature - ranked[-1])
    if setting == Setting():
        return _normalised({**weights, _UNLISTED: max(most_rest, 1e-5)}), False

    def mass_above(value: float) -> float:
        return sum(weight for token, weight in weights.items() if listed[token] > value)

    # vLLM takes top-p of what top-k leaves, and vllm-ascend's PyTorch path takes it of the whole. Both are
    # allowed.
    most = sum(weights.values()) + most_rest
    least = most if setting.temperature == 1 else sum(weights.values())
    if setting.top_k:
        least = sum(sorted(weights.values(), reverse=True)[: setting.top_k])

    def allowed(token: int) -> bool:
        near = listed[token] - _TIE
        if setting.top_k and sum(value > near for value in ranked) > setting.top_k:
            return False
        return (
            setting.top_p == 1 or (mass_above(near) - weights[token]) / least < setting.top_p - _MASS_MARGIN
        )

    above = step.top[step.token] + _TIE
    past_top_k = 0 < setting.top_k <= sum(value > above for value in ranked)
    past_top_p = mass_above(above) / most > setting.top_p + _MASS_MARGIN
    return _normalised(
        {token: weights[token] for token in listed if allowed(token)}
    ), past_top_k or past_top_p


def _normalised(weights: Mapping[int, float]) -> dict[int, float]:
    total = sum(weights.values())
    return {token: weight / total for token, weight in weights.items() if weight > 0}


def _log_winnings(bets: Iterable[tuple[int, Mapping[int, float]]]) -> float:
    drawn: dict[int, int] = defaultdict(int)
    expected: dict[int, float] = defaultdict(float)
    winnings = [0.0] * (len(_TILTS) + len(_CAUTIONS))
    for token, chances in bets:
        alternatives = [{t: chance**tilt for t, chance in chances.items()} for tilt in _TILTS]
        alternatives += [
            {t: chance * (drawn[t] + caution) / (expected[t] + caution) for t, chance in chances.items()}
            for caution in _CAUTIONS
        ]
        for number, alternative in enumerate(alternatives):
            winnings[number] += math.log(
                max(alternative[token] / sum(alternative.values()) / chances[token], 1e-300)
            )
        drawn[token] += 1
        for other, chance in chances.items():
            expected[other] += chance
    return _log_mean(winnings)


def _log_mean(logs: Sequence[float]) -> float:
    largest = max(logs)
    return largest + math.log(sum(math.exp(value - largest) for value in logs) / len(logs))
