"""The checks by name, and what each found."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from ascend_cli.accuracy.comparison import Comparison, Limits, Noise, Point
from ascend_cli.accuracy.options import GROUPS
from ascend_cli.accuracy.vectors import Pair, VectorComparison, VectorLimits
from ascend_cli.base.errors import UsageError
from ascend_cli.base.names import choose


@dataclass(frozen=True)
class Check:
    name: str
    """The check's group, a dot, and what was measured."""
    value: float
    limit: float
    passed: bool
    detail: str = ""

    @property
    def group(self) -> str:
        return self.name.partition(".")[0]


def at_most(name: str, value: float, limit: float, detail: str = "") -> Check:
    return Check(name, value, limit, value <= limit, detail)


def at_least(name: str, value: float, limit: float, detail: str = "") -> Check:
    return Check(name, value, limit, value >= limit, detail)


@dataclass(frozen=True)
class ComparisonResult:
    """A comparison of tokens, with the limits that it is held to."""

    group: str
    comparison: Comparison
    limits: Limits

    @property
    def checks(self) -> tuple[Check, ...]:
        comparison, limits, group = self.comparison, self.limits, self.group
        agreeing = comparison.agreement_within(limits.logprob)
        return (
            at_least(
                f"{group}.top1", agreeing, 1.0, "share of tokens that are the first choice, or tie with it"
            ),
            at_most(
                f"{group}.first_token",
                comparison.first_token_error,
                limits.first_token,
                "largest logprob error",
            ),
            at_most(f"{group}.logprob", comparison.largest_error, limits.logprob, "largest logprob error"),
            at_most(
                f"{group}.divergence",
                comparison.divergence,
                limits.divergence,
                "mean top-k divergence in nats",
            ),
        )

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)

    @property
    def first_divergence(self) -> Point | None:
        """The position that a report shows.

        That is the earliest one past a limit. Failing that, it is the worst one of a failed comparison, or
        else the earliest one with another token.
        """
        points = self.comparison.points
        found = [point for point in points if self._past_limit(point)]
        if not found and not self.passed:
            return max(points, key=lambda point: point.divergence)
        return min(found or [p for p in points if p.gap], key=lambda point: point.index, default=None)

    def _past_limit(self, point: Point) -> bool:
        limit = self.limits.logprob if point.index else self.limits.first_token
        return point.error > limit or point.gap > self.limits.logprob


@dataclass(frozen=True)
class VectorResult:
    """A comparison of embeddings or scores, with the limits that it is held to."""

    group: str
    comparison: VectorComparison
    limits: VectorLimits

    @property
    def checks(self) -> tuple[Check, ...]:
        pairs, limits, group = self.comparison.pairs, self.limits, self.group
        distance, norm = max(pair.distance for pair in pairs), max(pair.norm_error for pair in pairs)
        if self.comparison.of_scores:
            return (at_most(f"{group}.score", distance, limits.distance, "largest difference in score"),)
        return (
            at_most(f"{group}.cosine", distance, limits.distance, "largest cosine distance"),
            at_most(f"{group}.norm", norm, limits.norm, "largest relative difference in norm"),
        )

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)

    @property
    def agreement(self) -> float:
        """The share of the pairs that are within the limits."""
        pairs = self.comparison.pairs
        return sum(self.limits.excess(pair) <= 1 for pair in pairs) / len(pairs)

    @property
    def worst(self) -> Pair:
        return max(self.comparison.pairs, key=self.limits.excess)


@dataclass
class CheckResults:
    """The results of one run, which are filled in as the checks finish."""

    comparisons: list[ComparisonResult | VectorResult] = field(default_factory=list)
    others: list[Check] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    """The groups of checks that did not run, each with the reason."""
    notes: list[str] = field(default_factory=list)
    noise: Noise = field(default_factory=Noise)
    words: dict[int, str] = field(default_factory=dict)
    """The text of the tokens that a report shows."""

    @property
    def checks(self) -> list[Check]:
        return [*(check for compared in self.comparisons for check in compared.checks), *self.others]

    @property
    def failed(self) -> list[Check]:
        return [check for check in self.checks if not check.passed]

    @property
    def failed_groups(self) -> list[str]:
        return list(dict.fromkeys(check.group for check in self.failed))

    @property
    def passed(self) -> bool:
        return not self.failed

    @property
    def summary(self) -> str:
        if self.passed:
            return f"All {len(self.checks)} checks passed."
        first, others = self.failed[0], self.failed_groups[1:]
        more = f" Also failed: {', '.join(others)}." if others else ""
        return (
            f"{first.name} is {first.value:.3g} against a limit of {first.limit:.3g} ({first.detail}).{more}"
        )


def choose_groups(only: Sequence[str] = (), without: Sequence[str] = ()) -> tuple[str, ...]:
    """The groups that --check and --skip choose. A check's full name stands for its group."""
    wanted, dropped = _groups(only) or set(GROUPS), _groups(without)
    if both := _groups(only) & dropped:
        raise UsageError(f"--check and --skip both name {min(both)}.", "Leave one of them out.")
    return tuple(group for group in GROUPS if group in wanted - dropped)


def _groups(typed: Iterable[str]) -> set[str]:
    names: Mapping[str, str] = {group: group for group in GROUPS}
    return {choose(word.partition(".")[0], names, "check") for words in typed for word in words.split(",")}
