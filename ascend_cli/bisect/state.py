"""What the trials so far prove, and how much of it may be luck. `search.py` has the manual.

A set of switches is an `int` with one bit for each switch, because every step compares many such sets.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from math import exp, lgamma

from ascend_cli.bisect.trials import NextTrial, Purpose, SearchConfig, Switch, Trial, TrialSpec, Undecided

# If a run of misses is less likely than this, the failure has gone away by itself.
_GONE_AWAY = 1e-5
# A strict proof leaves only this share of the doubt that the configured confidence allows.
_STRICT_SHARE = 0.05


@dataclass(frozen=True)
class FailureRate:
    """A Beta distribution over the chance that one try (a trial, or a round) fails while the fault is there.

    Both counts include those of the prior. The distribution keeps the uncertainty: after one failure in one
    try, the next try is not taken to be sure to fail.
    """

    failures: float
    misses: float

    @property
    def mean(self) -> float:
        return self.failures / (self.failures + self.misses)

    def after(self, failures: float, misses: float) -> "FailureRate":
        return FailureRate(self.failures + failures, self.misses + misses)

    def chance_to_miss(self, tries: float) -> float:
        """Return the chance that all of so many tries pass although the fault is there."""
        a, b = self.failures, self.misses
        return exp(lgamma(b + tries) - lgamma(b) + lgamma(a + b) - lgamma(a + b + tries))

    def tries_needed(self, doubt: float, most: int) -> int:
        """Return the fewest tries, up to `most`, that all miss with a chance of at most `doubt`."""
        return next((tries for tries in range(1, most) if self.chance_to_miss(tries) <= doubt), most)


# These are the priors. Under the uniform one, every rate is as likely as any other.
UNIFORM = FailureRate(1, 1)
# A steady fault makes nearly every trial fail.
STEADY = FailureRate(1, 0.1)
# A certain fault never misses. This prior only chooses where to halve, and never enters the confidence.
CERTAIN = FailureRate(1, 1e-6)


@dataclass(frozen=True)
class AppliedTrial(Trial):
    """A trial, with the set of switches that took effect in it."""

    applied: int


class SwitchSets:
    """Turns switches into sets. One object follows one growing history, so that no trial is read twice."""

    def __init__(self) -> None:
        self.switches: dict[str, Switch] = {}
        self.with_implied: dict[str, int] = {}
        """For each switch, the set of itself and the switches that it implies."""
        self.applied: list[int] = []
        """For each trial, the set of switches that took effect."""
        self._bits: dict[str, int] = {}

    def follow(self, history: Sequence[Trial]) -> None:
        for trial in history[len(self.applied) :]:
            for switch in trial.result.offers:
                if self.switches.setdefault(switch.name, switch) is switch:
                    self.with_implied[switch.name] = self.of_names((switch.name, *switch.implies))
            self.applied.append(self.of(trial.spec.switches) & ~self.of_names(trial.result.ineffective))

    def of(self, switches: Iterable[Switch]) -> int:
        """Return the set of these switches and of all that they imply."""
        chosen = 0
        for switch in switches:
            chosen |= self.with_implied[switch.name]
        return chosen

    def of_names(self, names: Iterable[str]) -> int:
        """Return the set of just these switches, without those that they imply."""
        return sum(self._bits.setdefault(name, 1 << len(self._bits)) for name in dict.fromkeys(names))


class SearchState:
    """The trials of one history, sorted by what they show. Each step of the search builds a new state."""

    trials: list[AppliedTrial]
    """The trials that count: they were not void, and had no switch that has been set aside."""
    passed: list[AppliedTrial]
    failed: list[AppliedTrial]
    """The trials that showed the failure that is being searched."""
    unrelated: list[AppliedTrial]
    """The trials that failed in another way, with a set of switches that nothing has refuted."""
    times_seen: Counter[str | None]
    """How often each of the other failures has been seen, by its signature."""
    open_passes: list[int]
    """The set of each pass that nothing has refuted. Any of them may be a cure."""
    failures: int
    misses: int
    """The number of passes with a refuted set: the fault was there, and did not show."""

    def __init__(
        self, config: SearchConfig, history: Sequence[Trial], first: Trial, sets: SwitchSets
    ) -> None:
        """`first` is the trial that reproduced the failure."""
        self.config = config
        self.signature = first.result.failure
        self.recorded = first.spec.recorded
        self.rounds_help = first.result.round is not None
        """Whether a longer trial gives the failure more chances to show."""
        self.switches = sets.switches
        self.with_implied = sets.with_implied
        self.set_of = sets.of
        self.not_cleared = {name: why for trial in history for name, why in trial.result.ineffective.items()}
        self._sets = sets
        self._unusable = sets.of_names(self.not_cleared)
        self._first_got_to_load = not first.result.at_start
        self.trials = [
            AppliedTrial(trial.spec, trial.result, applied)
            for applied, trial in zip(sets.applied, history, strict=True)
            if not trial.result.void
        ]
        self._classify()

    # What the trials prove.

    def usable(self, switch: Switch) -> bool:
        return not self.with_implied[switch.name] & self._unusable

    def refuted(self, applied: int) -> bool:
        """Whether this set is no cure, because a superset of it showed the failure or a second fault."""
        # This is `is_subset` written out, because no line of the search runs more often.
        return any(applied | failing == failing for failing in self._refuting_sets)

    def seen_to_fail(self, applied: int) -> bool:
        """Whether a superset showed the searched failure, or exactly this set failed in any way.

        Another failure says nothing here about a subset, because the extra switches may have caused it.
        """
        if any(is_subset(applied, failing) for failing in self._failed_sets):
            return True
        return any(trial.applied == applied and not trial.passed for trial in self.trials)

    def passes(self, applied: int) -> list[AppliedTrial]:
        """Return the passes with exactly this set."""
        return [trial for trial in self.passed if trial.applied == applied]

    def set_aside(self, switch: Switch, why: str) -> None:
        """Go on as if the switch, and every trial that had it, did not exist."""
        bit = self._sets.of_names([switch.name])
        self.not_cleared.setdefault(switch.name, why)
        self._unusable |= bit
        self.trials = [trial for trial in self.trials if not trial.applied & bit]
        self._classify()

    def _classify(self) -> None:
        self.passed = [trial for trial in self.trials if trial.passed]
        self.failed = [trial for trial in self.trials if trial.result.failure == self.signature]
        self._failed_sets = _maximal_sets(trial.applied for trial in self.failed)

        others = [trial for trial in self.trials if trial.result.failure not in (None, self.signature)]
        self.times_seen = Counter(trial.result.failure for trial in others)
        second_faults = {trial.result.failure for trial in others if self._may_be_second_fault(trial)}
        second_faults -= {trial.result.failure for trial in others if self._passes_with_fewer(trial)}
        with_second_fault = (trial.applied for trial in others if trial.result.failure in second_faults)
        self._refuting_sets = _maximal_sets([*self._failed_sets, *with_second_fault])
        self.unrelated = [trial for trial in others if not self.refuted(trial.applied)]

        missed = [trial for trial in self.passed if self.refuted(trial.applied)]
        self.open_passes = [trial.applied for trial in self.passed if not self.refuted(trial.applied)]
        self.failures, self.misses = len(self.failed), len(missed)
        missed_rounds = sum(1 if t.spec.purpose is Purpose.REPRODUCE else t.spec.rounds for t in missed)
        missed_rounds += sum((trial.result.round or 1) - 1 for trial in self.failed)
        self._rate_by_round = UNIFORM.after(self.failures, missed_rounds)

    def _may_be_second_fault(self, other: AppliedTrial) -> bool:
        """Whether the first fault may have hidden this other failure: it repeats, and more switches stop it.

        A failure under load cannot have hidden one at start-up, so the switches must have caused that one.
        """
        result = other.result
        if self.times_seen[result.failure] < 2 or (result.at_start and self._first_got_to_load):
            return False
        return any(is_subset(other.applied, t.applied) and other.applied != t.applied for t in self.passed)

    def _passes_with_fewer(self, other: AppliedTrial) -> bool:
        """Whether a subset passed twice and never failed. If so, the extra switches caused this failure."""
        subsets = Counter(trial.applied for trial in self.passed if is_subset(trial.applied, other.applied))
        return any(count > 1 and not self.seen_to_fail(applied) for applied, count in subsets.items())

    # How much may be luck.

    @property
    def rounds(self) -> int:
        """The number of rounds that a trial needs for its pass to mean something."""
        if not self.rounds_help:
            return 1
        return self._rate_by_round.tries_needed(1 - self.config.confidence, self.config.most_rounds)

    @property
    def halving_rate(self) -> FailureRate:
        """The rate by trial that halving steers by. Long trials that never missed give plain halving."""
        if self.misses:
            return UNIFORM.after(self.failures, self.misses)
        return (CERTAIN if self.rounds_help else STEADY).after(self.failures, 0)

    def prior(self, stray: int) -> FailureRate:
        """Return the prior behind the confidence, when `stray` further passes count as misses."""
        return STEADY if self.rounds_help and not self.misses + stray else UNIFORM

    def doubt(
        self, applied: int, prior: FailureRate, stray: int, more_failures: int = 0, more_passes: int = 0
    ) -> float:
        """Return the chance that a launch which still had the fault would have passed as this set has.

        `more_failures` and `more_passes` ask what the doubt would be after such further trials.
        """
        passes = self.passes(applied)
        rate_by_trial = prior.after(self.failures + more_failures, self.misses + stray)
        by_trial = rate_by_trial.chance_to_miss(len(passes) + more_passes)
        if not self.rounds_help:
            return by_trial
        # A fault that spares whole starts would hide from a trial of any length, so the larger doubt counts.
        rounds = sum(trial.spec.rounds for trial in passes) + more_passes * self.rounds
        return max(by_trial, self._rate_by_round.chance_to_miss(rounds))

    # Asking for a trial.

    def prove(self, purpose: Purpose, switches: Sequence[Switch], strictly: bool, stray: int = 0) -> None:
        """Ask for trials until the doubt that these switches cure is small enough.

        A flaky fault puts up several false cures in turn, so after any miss the proof is always strict.
        """
        doubt = partial(self.doubt, self.set_of(switches), self.prior(stray), stray)
        allowed = 1 - self.config.confidence
        if strictly or stray or self.misses:
            allowed *= _STRICT_SHARE
        if doubt() <= allowed:
            return
        # While few failures have been seen, one more failure says more than one more pass.
        if not self.misses and doubt(more_failures=1) < doubt(more_passes=1):
            raise self.next_trial(Purpose.CONTROL, [])
        raise self.next_trial(purpose, switches)

    def next_trial(self, purpose: Purpose, switches: Iterable[Switch]) -> NextTrial:
        """Return the exception that asks for a trial with these switches, for the caller to raise."""
        self._check_still_failing()
        return NextTrial(TrialSpec(purpose, tuple(switches), self.rounds, self.recorded))

    def _check_still_failing(self) -> None:
        """Give up if there have been too many misses since the last failure for luck to explain them."""
        recent_misses = 0
        for trial in reversed(self.trials):
            if not trial.passed:
                break
            if self.refuted(trial.applied):
                recent_misses += 1
        rate = UNIFORM.after(self.failures, self.misses - recent_misses)
        too_many = recent_misses >= 2 * max(self.config.attempts, 3)
        if too_many or rate.chance_to_miss(recent_misses) < _GONE_AWAY:
            raise Undecided(
                f"The results conflict: a launch that had failed has since passed {recent_misses} times."
            )


def is_subset(part: int, whole: int) -> bool:
    return part | whole == whole


def _maximal_sets(sets: Iterable[int]) -> list[int]:
    """Return the sets that are no subset of another."""
    kept: list[int] = []
    for chosen in sorted(set(sets), reverse=True):
        if not any(is_subset(chosen, other) for other in kept):
            kept.append(chosen)
    return kept
