"""Declaring a command-line option once, on the field of the dataclass that holds its value.

    seed: Annotated[int | None, Option("--seed", "N", "Picks the prompts.")] = None

The parser, the help and the command lines that we print are all made from these declarations. A tuple is a
repeatable option. A bool is a flag that inverts its default. A field that is itself such a dataclass
brings its options along.
"""

import dataclasses
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

from ascend_cli.base.durations import parse_duration
from ascend_cli.base.errors import UsageError

# With this option a script agrees to what a terminal would be asked about.
AGREE = "--yes"


@dataclass(frozen=True)
class Option:
    name: str
    metavar: str | None
    help: str
    parser: Callable[[str], object] | None = None
    least: int | None = None
    most: int | None = None

    def within_range(self, value: Any) -> Any:
        """Returns a parsed value, or refuses it if it lies outside `least` and `most`."""
        if value is None or self.least is None:
            return value
        if value < self.least or (self.most is not None and value > self.most):
            allowed = f"at least {self.least}" if self.most is None else f"from {self.least} to {self.most}"
            raise UsageError(f"{self.name} must be {allowed}, not {value}.", "Change it, or leave it out.")
        return value


def flag(name: str, help: str) -> Option:
    return Option(name, None, help)


def seconds(name: str, help: str) -> Option:
    # Click, which an older Typer uses, reads the parser's `__name__`, and a `functools.partial` has none.
    return Option(name, "TIME", help, lambda text: parse_duration(text, name))


def option_of(annotation: object) -> Option | None:
    return next((note for note in getattr(annotation, "__metadata__", ()) if isinstance(note, Option)), None)


def given(options: Any, but: Collection[str] = ()) -> dict[str, str]:
    """The names of the options that are not at their defaults, by field. The fields in `but` are left out."""
    defaults = type(options)()
    return {
        field.name: option.name
        for field in dataclasses.fields(options)
        if (option := option_of(field.type))
        and field.name not in but
        and getattr(options, field.name) != getattr(defaults, field.name)
    }


def as_words(options: Any, but: Collection[str] = ()) -> list[str]:
    """The words of a command line that give these options."""
    words = []
    for field, name in given(options, but).items():
        value = getattr(options, field)
        if isinstance(value, bool):
            words.append(name)
        else:
            words += [
                word
                for item in (value if isinstance(value, tuple) else [value])
                for word in (name, str(item))
            ]
    return words
