"""What is being bisected: an engine, or any command."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from ascend_cli.search.logic.trials import Ask, Seen, Switch, Trial

Show = Callable[[object], None]


@dataclass(frozen=True)
class Remedy:
    """A cure, in the forms in which it can be used."""

    lines: Mapping[str, str] = field(default_factory=dict)
    """For a shell, each under a sentence that says what it is for."""
    env: Mapping[str, str | None] = field(default_factory=dict)
    flags: tuple[str, ...] = ()
    recipe: Path | None = None
    warnings: tuple[str, ...] = ()


class Subject(Protocol):
    virtual: bool

    def run(self, ask: Ask, history: Sequence[Trial], folder: Path, show: Show) -> Seen: ...

    def remedy(self, cure: Sequence[Switch], folder: Path) -> Remedy: ...
