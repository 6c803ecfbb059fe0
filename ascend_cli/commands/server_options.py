"""Options of the commands that talk to a server."""

from typing import TYPE_CHECKING, Annotated

import typer

from ascend_cli.commands.option_groups import seconds
from ascend_cli.errors import UsageError

if TYPE_CHECKING:
    from ascend_cli.launch.launch import Launch
    from ascend_cli.launch.options import LaunchOptions
    from ascend_cli.load.server import Server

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
    from ascend_cli.engine import display
    from ascend_cli.launch.options import LaunchOptions
    from ascend_cli.launch.planner import plan_launch
    from ascend_cli.load.server import Server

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
