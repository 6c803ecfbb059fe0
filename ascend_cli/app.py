"""The `ascend` command."""

import importlib
import io
import sys
from collections.abc import Collection
from typing import Annotated

import typer

from ascend_cli import __version__
from ascend_cli.base import output
from ascend_cli.base.errors import AscendError
from ascend_cli.commands.options import add_command

# Each command is a function of the same name in `ascend_cli.commands.<name>`.
COMMANDS: tuple[str, ...] = (
    "serve",
    "stress",
    "accuracy",
    "bisect",
    "probe",
    "recipes",
    "ops",
    "soc",
    "doctor",
)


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
    app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.callback()(ascend)
    for name in COMMANDS:
        command = getattr(importlib.import_module(f"ascend_cli.commands.{name}"), name)
        add_command(app, command, name in with_options)
    return app


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # the locale may lack a character of the user's text
    try:
        # Declaring options takes time, so only the command that is called gets them.
        build_app([word for word in sys.argv[1:2] if word != "--"] or COMMANDS)(prog_name="ascend")
    except AscendError as error:
        output.fail(error.message, error.fix)
        ours = sys.argv[: sys.argv.index("--")] if "--" in sys.argv else sys.argv
        if "--json" in ours:
            output.print_json({"error": {"message": error.message, "fix": error.fix}})
        sys.exit(error.status)
