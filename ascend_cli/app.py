"""The `ascend` command."""

import sys
from collections.abc import Collection
from typing import Annotated

import typer

from ascend_cli import __version__
from ascend_cli.base import output
from ascend_cli.base.errors import NO_ROOM, AscendError, CannotWrite, Exit
from ascend_cli.base.signals import protecting_results
from ascend_cli.base.streams import StandardStreams
from ascend_cli.commands.options import CommandGroup, add_command, load_command

COMMANDS: tuple[str, ...] = (
    "serve",
    "doctor",
    "stress",
    "bisect",
    "accuracy",
    "probe",
    "runs",
    "compare",
    "workarounds",
    "recipes",
    "ops",
    "soc",
)
_HIDDEN = "node"


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"ascend {__version__}")
        raise typer.Exit


def ascend(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Serve, stress, check and debug vLLM on Huawei Ascend NPUs."""


def build_app(with_options: Collection[str] = COMMANDS) -> typer.Typer:
    app = typer.Typer(
        cls=CommandGroup, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
    )
    app.callback()(ascend)
    for name in COMMANDS:
        add_command(app, load_command(name), name in with_options)
    if _HIDDEN in with_options:
        app.command(hidden=True)(load_command(_HIDDEN))
    return app


def main() -> None:
    streams = StandardStreams()
    with protecting_results():
        status = _run_command()
        sys.exit(Exit.UNKNOWN if streams.result_was_cut() and not status else status)


def _run_command() -> int | str | None:
    """Runs the command that `sys.argv` names, and returns its exit status."""
    try:
        # Declaring options takes time, so only the command that is called gets them.
        build_app([word for word in sys.argv[1:2] if word != "--"] or COMMANDS)(prog_name="ascend")
    except SystemExit as end:
        return end.code
    except AscendError as error:
        return _report(error)
    except OSError as error:
        if error.errno not in NO_ROOM:
            raise
        return _report(CannotWrite(error.filename or "a file", error))
    return Exit.OK


def _report(error: AscendError) -> Exit:
    output.fail(error.message, error.fix)
    ours = sys.argv[: sys.argv.index("--")] if "--" in sys.argv else sys.argv
    if "--json" in ours:
        output.print_json({"error": {"message": error.message, "fix": error.fix}})
    return error.status
