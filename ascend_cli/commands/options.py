"""Declaring options, and the options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from ascend_cli.base.durations import parse_duration
from ascend_cli.base.errors import UsageError


class PlainCommand(TyperCommand):
    """Typer would put further brackets round each metavar, and a Python type after it."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return ["[OPTIONS]", *(argument.metavar for argument in self._arguments(ctx))]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        options = (p.get_help_record(ctx) for p in self.get_params(ctx) if p.param_type_name == "option")
        arguments = [(argument.metavar, argument.help) for argument in self._arguments(ctx)]
        for title, rows in (("Arguments", arguments), ("Options", list(filter(None, options)))):
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)

    def _arguments(self, ctx: Any) -> list[Any]:
        return [p for p in self.get_params(ctx) if p.param_type_name == "argument"]


CommandFunction = Callable[..., None]


def option(name: str, metavar: str, help: str, **bounds: Any) -> Any:
    return typer.Option(name, metavar=metavar, help=help, show_default=False, **bounds)


def seconds(name: str, help: str) -> Any:
    return option(name, "TIME", help, parser=functools.partial(parse_duration, option=name))


OutOption = Annotated[Path | None, option("--out", "DIR", "The folder for this run's files.")]


def with_group(command: CommandFunction, name: str, read: Callable[..., object]) -> CommandFunction:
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


if TYPE_CHECKING:
    from ascend_cli.client.http import Server
    from ascend_cli.launch.launch import Launch
    from ascend_cli.launch.options import LaunchOptions

UrlOption = Annotated[
    str | None,
    typer.Option("--url", metavar="URL", help="A running OpenAI-compatible server, in place of a launch."),
]
ApiKeyOption = Annotated[
    str | None, typer.Option("--api-key", metavar="KEY", help="The server's key. Default: OPENAI_API_KEY.")
]
StallTimeoutOption = Annotated[
    float | None,
    seconds("--stall-timeout", "Call a hang after this long without progress. Default: by the pace seen."),
]


def launch_or_server(
    options: "LaunchOptions", url: str | None, api_key: str | None, record: str
) -> "Launch | Server":
    """With `--url`, MODEL is the name that requests carry. A launch is checked and announced."""
    from ascend_cli.client.http import Server
    from ascend_cli.launch import display
    from ascend_cli.launch.options import LaunchOptions
    from ascend_cli.launch.planner import plan_launch

    if url is not None:
        if options != LaunchOptions(model=options.model):
            raise UsageError(
                "--url names a server that is already running, so launch options cannot apply to it.",
                "Leave out --url to have ascend start the server, or leave out the launch options.",
            )
        return Server.at(url, api_key, options.model)
    if options.name_nothing:
        raise UsageError(
            "There is nothing to send requests to.",
            "Give a MODEL to start, --url for a running server, or --virtual 310p3 to try it without an NPU.",
        )
    launch = plan_launch(options.with_api_key(api_key), record=record)
    display.prepare(launch)
    return launch


if TYPE_CHECKING:
    from ascend_cli.client.workload import LoadOptions


def _read_load(
    duration: Annotated[
        str | None, option("--duration", "TIME", "Send for this long. Default: one round of the mix.")
    ] = None,
    requests: Annotated[int | None, option("--requests", "N", "Send this many requests.")] = None,
    concurrency: Annotated[
        int | None, option("--concurrency", "N", "Keep this many in flight, in place of the mix's waves.")
    ] = None,
    rate: Annotated[
        float | None,
        option("--rate", "N", "Requests a second, at random times, in place of the mix's waves."),
    ] = None,
    seed: Annotated[
        int | None, option("--seed", "N", "The same seed gives the same requests. Default: 0.")
    ] = None,
    prompts: Annotated[
        str | None, option("--prompts", "FILE|-", "Your own prompts: one a line, or JSON Lines.")
    ] = None,
    replay: Annotated[
        str | None, option("--replay", "FILE", "Send an earlier run's workload.json or failure.json again.")
    ] = None,
    only: Annotated[
        list[str] | None, option("--only", "KIND", "Only requests of this kind, such as sampled. Repeatable.")
    ] = None,
    skip: Annotated[
        list[str] | None, option("--skip", "KIND", "No requests of this kind. Repeatable.")
    ] = None,
    peak: Annotated[
        int | None, option("--peak", "N", "The mix's full batch. Default: max_num_seqs, or 32 with --url.")
    ] = None,
    long_prompt: Annotated[
        int | None, option("--long-prompt", "N", "The most tokens in a generated prompt. Default: 10000.")
    ] = None,
) -> "LoadOptions":
    from ascend_cli.client.workload import LoadOptions

    return LoadOptions(
        duration=duration,
        requests=requests,
        concurrency=concurrency,
        rate=rate,
        seed=seed,
        prompts=prompts,
        replay=replay,
        only=tuple(only or ()),
        skip=tuple(skip or ()),
        peak=peak,
        long_prompt=long_prompt,
    )


def with_load_options(command: CommandFunction) -> CommandFunction:
    """The command's `load` gets a `LoadOptions`."""
    return with_group(command, "load", _read_load)
