"""Sets of switches as integers, with a bit for each. A set holds all that its switches imply."""

from collections.abc import Iterable, Sequence

from ascend_cli.search.logic.trials import Switch, Trial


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
            for switch in trial.seen.offers:
                if self.switches.setdefault(switch.name, switch) is switch:
                    self.closed[switch.name] = self.bare((switch.name, *switch.implies))
            self.applied.append(self.of(trial.ask.switches) & ~self.bare(trial.seen.ineffective))

    def of(self, switches: Iterable[Switch]) -> int:
        chosen = 0
        for switch in switches:
            chosen |= self.closed[switch.name]
        return chosen

    def bare(self, names: Iterable[str]) -> int:
        """Without what they imply."""
        return sum(self._bits.setdefault(name, 1 << len(self._bits)) for name in dict.fromkeys(names))
