from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ascend_cli.base import output
from ascend_cli.base.errors import Exit
from ascend_cli.base.folders import new_run_folder
from ascend_cli.client.options import StallTimeout
from ascend_cli.commands.options import Json, Out
from ascend_cli.launch.options import LaunchOptions

if TYPE_CHECKING:
    from ascend_cli.launch.launch import Launch

_DEFAULT_PORT = 8000


def serve(
    options: LaunchOptions,
    host: Annotated[str | None, typer.Option(help="The address to listen on. Default: 127.0.0.1.")] = None,
    port: Annotated[int | None, typer.Option(help=f"0 takes a free one. Default: {_DEFAULT_PORT}.")] = None,
    api_key: Annotated[
        str | None,
        typer.Option(metavar="KEY", help="The key that clients must send. Default: $VLLM_API_KEY."),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check the launch and print its command. Start nothing.")
    ] = False,
    restart: Annotated[
        bool, typer.Option("--restart", help="After a hang or crash, save the evidence and start again.")
    ] = False,
    stall_timeout: StallTimeout = None,
    verbose: Annotated[
        bool, typer.Option("--verbose", help="Show the engine's log as it is written.")
    ] = False,
    out: Out = None,
    as_json: Json = False,
) -> None:
    """Check a launch of vLLM for this chip, start it, and watch over it."""
    from ascend_cli.launch.display import show_dry_run
    from ascend_cli.launch.planner import plan_launch

    options = options.with_api_key(api_key)
    launch = plan_launch(options, host=host, port=port, default_port=_DEFAULT_PORT, dry_run=dry_run)
    if dry_run:
        show_dry_run(launch, as_json)
    elif not _serve(launch, new_run_folder("serve", out), restart, stall_timeout, verbose, as_json):
        raise typer.Exit(Exit.PROBLEM)


def _serve(
    launch: "Launch", folder: Path, restart: bool, stall: float | None, verbose: bool, as_json: bool
) -> bool:
    """Serves, and returns whether a signal ended that, and not a failure."""
    from ascend_cli.launch.display import prepare
    from ascend_cli.monitor import display, report
    from ascend_cli.monitor.display import Display
    from ascend_cli.monitor.engine import Engine
    from ascend_cli.monitor.outcome import Outcome
    from ascend_cli.report.terminal import print_document
    from ascend_cli.serve import serve_watched

    served: list[Engine] = []

    def on_ready(engine: Engine) -> None:
        served[:] = [engine]
        display.announce(engine, as_json)

    def on_failure(outcome: Outcome) -> None:
        print_document(output.err, report.for_terminal(outcome, "serve"))
        output.note(f"The engine's whole log: {(outcome.folder or folder) / 'engine.log'}")

    prepare(launch)
    output.note(f"This run's files: {folder}")
    with Display(on_ready, plain_lines=verbose) as observer:
        echo = output.note if verbose else None
        failed = serve_watched(launch, folder, observer, on_failure, restart, stall, echo)
    if failed is None:
        for engine in served:
            display.show_unused(engine)
        output.note("Stopped.")
    elif as_json and not served:
        # Scripts wait for one line of JSON. A server that got ready has printed its line already.
        output.print_json(report.as_json(failed, "serve"))
    return failed is None
