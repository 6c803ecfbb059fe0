from typing import Annotated

import typer

from ascend_cli.base import output
from ascend_cli.base.durations import parse_duration
from ascend_cli.base.options import Option
from ascend_cli.client.options import ApiKey
from ascend_cli.commands.options import Json


def probe(
    url: Annotated[str, typer.Option("--url", metavar="URL", help="The server's root, or its /v1.")],
    api_key: ApiKey = None,
    model: Annotated[
        str | None, Option("--model", "NAME", "The model to ask. Default: the first that the server lists.")
    ] = None,
    timeout: Annotated[
        str,
        Option("--timeout", "TIME", "With no sign of life for this long, the server is hung. Default: 15s."),
    ] = "15s",
    startup_grace: Annotated[
        str,
        Option(
            "--startup-grace",
            "TIME",
            "Spare a local vLLM that does not listen yet, up to this age. Default: 30m.",
        ),
    ] = "30m",
    as_json: Json = False,
) -> None:
    """Check that a server is alive. Fails a hung or dead one, and spares a busy or starting one."""
    from ascend_cli.client.http import Server
    from ascend_cli.probe import check_liveness
    from ascend_cli.report.terminal import plain

    found = check_liveness(
        Server.at(url, api_key, model),
        parse_duration(timeout, "--timeout"),
        parse_duration(startup_grace, "--startup-grace"),
    )
    if as_json:
        output.print_json({"alive": found.alive, "state": found.state, "reason": found.reason})
    else:
        output.out.print(plain(f"{found.state.value}: {found.reason}"), soft_wrap=True)
    raise typer.Exit(found.status)
