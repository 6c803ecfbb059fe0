"""Declaring options: one at a time, or as a group that reaches a command as one value."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from ascend_cli.durations import parse_duration

Command = Callable[..., None]


def option(name: str, metavar: str, help: str, **bounds: Any) -> Any:
    return typer.Option(name, metavar=metavar, help=help, show_default=False, **bounds)


def seconds(name: str, help: str) -> Any:
    return option(name, "TIME", help, parser=functools.partial(parse_duration, option=name))


OutOption = Annotated[Path | None, option("--out", "DIR", "The folder for this run's files.")]


def with_group(command: Command, name: str, read: Callable[..., object]) -> Command:
    """Typer sees the parameters of `read` in place of `name`, and `command` gets what `read` returns."""
    group = inspect.signature(read).parameters
    parameters = [
        parameter.replace(kind=parameter.KEYWORD_ONLY)
        for own in inspect.signature(command).parameters.values()
        for parameter in (group.values() if own.name == name else [own])
    ]

    @functools.wraps(command)
    def run(**values: Any) -> None:
        values[name] = read(**{key: values.pop(key) for key in group})
        command(**values)

    vars(run).update(__signature__=inspect.Signature(parameters))
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
