"""What follows from the trials so far.

All of the reasoning rests on one assumption: more switches never bring the failure back. So a failure is
proof that no subset of its switches is a cure, while a pass may always be luck.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from math import exp, lgamma

from ascend_cli.bisect.trials import NextTrial, Purpose, SearchConfig, Switch, Trial, TrialSpec, Undecided


@dataclass(frozen=True)
class Rate:
    """A Beta distribution over the chance that the fault strikes, given one opportunity.

    Both counts include the prior's. The uncertainty is kept: after one failure in one try, the next try is
    not taken to be sure to fail.
    """

    strikes: float
    misses: float

    @property
    def mean(self) -> float:
        return self.strikes / (self.strikes + self.misses)

    def after(self, strikes: float = 0, misses: float = 0) -> "Rate":
        return Rate(self.strikes + strikes, self.misses + misses)

    def hidden(self, opportunities: float) -> float:
        """The chance that it strikes at none of them."""
        a, b = self.strikes, self.misses
        return exp(lgamma(b + opportunities) - lgamma(b) + lgamma(a + b) - lgamma(a + b + opportunities))

    def enough(self, doubt: float, most: int) -> int:
        """The fewest opportunities at which it stays hidden with a chance of at most `doubt`."""
        return next((count for count in range(1, most) if self.hidden(count) <= doubt), most)


# Nothing is known: every rate is as likely as any other.
UNKNOWN = Rate(1, 1)
# The fault strikes nearly every time, until it is seen to miss.
STEADY = Rate(1, 0.1)
CERTAIN = Rate(1, 1e-6)


def within(part: int, whole: int) -> bool:
    return part | whole == whole


class SwitchSets:
    """It follows one history as that grows, so that no trial is read twice."""

    def __init__(self) -> None:
        self.switches: dict[str, Switch] = {}
        self.closed: dict[str, int] = {}
        self.applied: list[int] = []
        """For each trial, the switches that were in effect."""
        self._bits: dict[str, int] = {}

    def follow(self, history: Sequence[Trial]) -> None:
        for trial in history[len(self.applied) :]:
            for switch in trial.result.offers:
                if self.switches.setdefault(switch.name, switch) is switch:
                    self.closed[switch.name] = self.bare((switch.name, *switch.implies))
            self.applied.append(self.of(trial.spec.switches) & ~self.bare(trial.result.ineffective))

    def of(self, switches: Iterable[Switch]) -> int:
        chosen = 0
        for switch in switches:
            chosen |= self.closed[switch.name]
        return chosen

    def bare(self, names: Iterable[str]) -> int:
        """Without what they imply."""
        return sum(self._bits.setdefault(name, 1 << len(self._bits)) for name in dict.fromkeys(names))


# A failure that would have stayed hidden this rarely has gone away.
_GONE = 1e-5
_STRICTER = 0.05


@dataclass(frozen=True)
class AppliedTrial:
    """A trial, with the switches that were in effect."""

    applied: int
    trial: Trial


class SearchState:
    def __init__(
        self, config: SearchConfig, history: Sequence[Trial], first: Trial, sets: SwitchSets
    ) -> None:
        """`first` is the trial that showed the failure."""
        self.config, self.signature, self.recorded = config, first.result.failure, first.spec.recorded
        self._got_to_the_load = not first.result.at_start
        self.lengthens = first.result.round is not None
        self._sets, self.switches, self.closed, self.set_of = sets, sets.switches, sets.closed, sets.of
        self.not_cleared = {name: why for trial in history for name, why in trial.result.ineffective.items()}
        self._barred = sets.bare(self.not_cleared)
        self.runs = [
            AppliedTrial(applied, trial)
            for applied, trial in zip(sets.applied, history, strict=True)
            if not trial.result.void
        ]
        self._sort()

    def usable(self, switch: Switch) -> bool:
        return not self.closed[switch.name] & self._barred

    def set_aside(self, switch: Switch, why: str) -> None:
        """Go on as if the switch, and every trial that had it, did not exist."""
        bit = self._sets.bare([switch.name])
        self.not_cleared.setdefault(switch.name, why)
        self._barred |= bit
        self.runs = [run for run in self.runs if not run.applied & bit]
        self._sort()

    def refuted(self, applied: int) -> bool:
        return any(applied | failing == failing for failing in self._failing)

    def seen_to_fail(self, applied: int) -> bool:
        """As `refuted`, but another failure counts only for its own switches, since it may come from them."""
        as_at_first = any(within(applied, failing) for failing in self._as_at_first)
        return as_at_first or any(run.applied == applied and not run.trial.passed for run in self.runs)

    def passes(self, applied: int) -> list[Trial]:
        return [run.trial for run in self.passed if run.applied == applied]

    def _doubt(self, applied: int, strikes: int = 0, passes: int = 0, misses: int = 0) -> float:
        """The chance that a launch which still had the fault would have passed as these switches have.

        The counts are added to those of the trials.
        """
        trials = self.passes(applied)
        prior = STEADY if self.lengthens and not self.misses + misses else UNKNOWN
        by_start = prior.after(self.strikes + strikes, self.misses + misses).hidden(len(trials) + passes)
        if not self.lengthens:
            return by_start
        # A fault that depends on the start would hide from a trial of any length, hence the larger.
        rounds = sum(trial.spec.rounds for trial in trials) + passes * self.rounds
        return max(by_start, self._by_round.hidden(rounds))

    def prove(self, purpose: Purpose, switches: Sequence[Switch], strictly: bool, stray: int = 0) -> float:
        """The doubt that these switches cure, once it is small enough. `stray` passes count as misses.

        A flaky fault puts up several false cures in turn, so each gets a harder test.
        """
        doubt = partial(self._doubt, self.set_of(switches), misses=stray)
        if doubt() <= (1 - self.config.confidence) * (_STRICTER if strictly or stray or self.misses else 1):
            return doubt()
        # While few failures have been seen, one more says more than one more pass.
        if not self.misses and doubt(strikes=1) < doubt(passes=1):
            raise self.needs(Purpose.CONTROL, [])
        raise self.needs(purpose, switches)

    @property
    def rounds(self) -> int:
        """How long a trial must be for a pass to mean something."""
        return (
            self._by_round.enough(1 - self.config.confidence, self.config.most_rounds)
            if self.lengthens
            else 1
        )

    @property
    def rate(self) -> Rate:
        """By trial, to steer by. With long trials of a fault that has never missed, that is plain halving."""
        prior = UNKNOWN if self.misses else CERTAIN if self.lengthens else STEADY
        return prior.after(self.strikes, self.misses)

    def needs(self, purpose: Purpose, switches: Iterable[Switch]) -> NextTrial:
        self._check_still_failing()
        return NextTrial(TrialSpec(purpose, tuple(switches), self.rounds, self.recorded))

    def _sort(self) -> None:
        self.passed = [run for run in self.runs if run.trial.passed]
        self.failed = [run for run in self.runs if run.trial.result.failure == self.signature]
        self._as_at_first = _largest(run.applied for run in self.failed)
        others = [run for run in self.runs if run.trial.result.failure not in (None, self.signature)]
        self.times_seen = Counter(run.trial.result.failure for run in others)
        uncovered = {run.trial.result.failure for run in others if self._could_be_hidden(run)}
        uncovered -= {run.trial.result.failure for run in others if self._less_passes(run)}
        second = (run.applied for run in others if run.trial.result.failure in uncovered)
        self._failing = _largest([*self._as_at_first, *second])
        self.unexplained = [run for run in others if not self.refuted(run.applied)]
        missed = [run for run in self.passed if self.refuted(run.applied)]
        self.open_passes = [run.applied for run in self.passed if not self.refuted(run.applied)]
        self.strikes, self.misses = len(self.failed), len(missed)
        quiet = sum(
            run.trial.spec.rounds for run in missed if run.trial.spec.purpose is not Purpose.REPRODUCE
        )
        quiet += sum(run.trial.spec.purpose is Purpose.REPRODUCE for run in missed)
        quiet += sum((run.trial.result.round or 1) - 1 for run in self.failed)
        self._by_round = UNKNOWN.after(self.strikes, quiet)

    def _could_be_hidden(self, other: AppliedTrial) -> bool:
        """Another failure that further switches stop is a second fault, which the first had hidden.

        But a failure under load can have hidden none at start-up: that one comes from the switches.
        """
        result = other.trial.result
        if self.times_seen[result.failure] < 2 or (result.at_start and self._got_to_the_load):
            return False
        return any(within(other.applied, run.applied) and other.applied != run.applied for run in self.passed)

    def _less_passes(self, other: AppliedTrial) -> bool:
        """So does a failure that stays away with fewer switches."""
        fewer = Counter(run.applied for run in self.passed if within(run.applied, other.applied))
        return any(count > 1 and not self.seen_to_fail(applied) for applied, count in fewer.items())

    def _check_still_failing(self) -> None:
        """Passes since the last failure, of launches that are known to have the fault."""
        recent = 0
        for run in reversed(self.runs):
            if not run.trial.passed:
                break
            recent += self.refuted(run.applied)
        rate = UNKNOWN.after(self.strikes, self.misses - recent)
        if recent >= 2 * max(self.config.attempts, 3) or rate.hidden(recent) < _GONE:
            raise Undecided(
                f"The results conflict: a launch that had failed has since passed {recent} times."
            )


def _largest(sets: Iterable[int]) -> list[int]:
    kept: list[int] = []
    for chosen in sorted(set(sets), reverse=True):
        if not any(within(chosen, other) for other in kept):
            kept.append(chosen)
    return kept
