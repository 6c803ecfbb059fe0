"""Results go to stdout, all else to stderr. Strings are never read as Rich markup: style with `Text`."""

import contextlib
import json
import re
import sys
import time
from collections.abc import Callable, Iterator, Mapping

from rich.console import Console
from rich.text import Text

SCHEMA = 1
# In a pipe, progress gets a line for each new stage, and otherwise one after this many seconds.
_PLAIN_INTERVAL = 15.0
# These are the control characters other than tab and newline, and the bidirectional overrides and isolates.
_INVISIBLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")

Progress = Callable[[object], None]
"""Shows the present stage of some long work, and may be called as often as one likes.

A stage is a string, or an object whose `name` stays the same while its `str` shows a count.
"""


out = Console(markup=False, emoji=False, highlight=False)
err = Console(markup=False, emoji=False, highlight=False, stderr=True)


def print_json(result: Mapping[str, object]) -> None:
    sys.stdout.write(json.dumps({"schema": SCHEMA, **result}, allow_nan=False) + "\n")
    sys.stdout.flush()


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def visible(text: str) -> str:
    """Shows as backslash escapes the characters that a terminal would obey, other than newline and tab."""
    return _INVISIBLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def note(message: str) -> None:
    err.print(visible(message), soft_wrap=True)


def warn(message: str, fix: str = "") -> None:
    _labelled("warning", "yellow", message, fix)


def fail(message: str, fix: str = "") -> None:
    _labelled("error", "red", message, fix)


def no_progress(_: object) -> None:
    """A `Progress` that shows nothing."""


@contextlib.contextmanager
def progress(title: str, plain: bool = False, every_stage: bool = True) -> Iterator[Progress]:
    """Shows a spinner on a terminal, and otherwise prints lines.

    Without `every_stage`, a line comes only now and then, and not for each new stage.
    """
    from rich.live import Live
    from rich.spinner import Spinner

    started = time.monotonic()
    shown_at, shown = 0.0, None

    def line(stage: object) -> str:
        return visible(f"{title}: {stage} ({time.monotonic() - started:.0f} s)")

    def print_line(stage: object) -> None:
        nonlocal shown_at, shown
        name = getattr(stage, "name", stage) if every_stage else ""
        if name != shown or time.monotonic() - shown_at > _PLAIN_INTERVAL:
            shown_at, shown = time.monotonic(), name
            note(line(stage))

    if plain or not err.is_terminal:
        yield print_line
        return
    spinner = Spinner("dots", Text(title))
    with Live(spinner, console=err, transient=True, refresh_per_second=4, redirect_stdout=False):
        yield lambda stage: spinner.update(text=Text(line(stage), no_wrap=True, overflow="ellipsis"))


def _labelled(label: str, colour: str, message: str, fix: str) -> None:
    text = Text.assemble((f"{label}: ", f"bold {colour}"), visible(f"{message}\n  {fix}" if fix else message))
    err.print(text, soft_wrap=True)
