"""Results go to stdout, all else to stderr. Strings are never read as Rich markup: style with `Text`."""

import json
import sys
from collections.abc import Mapping
from typing import Annotated

import typer
from rich.console import Console
from rich.text import Text

SCHEMA = 1

JsonOption = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]

out = Console(markup=False, emoji=False, highlight=False)
err = Console(markup=False, emoji=False, highlight=False, stderr=True)


def print_json(result: Mapping[str, object]) -> None:
    sys.stdout.write(json.dumps({"schema": SCHEMA, **result}, allow_nan=False) + "\n")
    sys.stdout.flush()


def note(message: str) -> None:
    err.print(message, soft_wrap=True)


def warn(message: str, fix: str = "") -> None:
    _labelled("warning", "yellow", message, fix)


def fail(message: str, fix: str = "") -> None:
    _labelled("error", "red", message, fix)


def _labelled(label: str, colour: str, message: str, fix: str) -> None:
    text = Text.assemble((f"{label}: ", f"bold {colour}"), message, f"\n  {fix}" if fix else "")
    err.print(text, soft_wrap=True)
