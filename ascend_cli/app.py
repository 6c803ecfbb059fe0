"""The `ascend` command."""

import importlib
import io
import sys
from typing import Annotated

import typer

from ascend_cli import __version__
from ascend_cli.base import output
from ascend_cli.base.errors import AscendError
from ascend_cli.commands.options import PlainCommand

# Each is a function of the same name in `ascend_cli.commands.<name>`.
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

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
for _name in COMMANDS:
    _command = getattr(importlib.import_module(f"ascend_cli.commands.{_name}"), _name)
    app.command(cls=getattr(_command, "command_class", PlainCommand))(_command)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"ascend {__version__}")
        raise typer.Exit


@app.callback()
def ascend(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Serve, stress, check and debug vLLM on Huawei Ascend NPUs."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # the locale may lack a character of the user's text
    try:
        app(prog_name="ascend")
    except AscendError as error:
        output.fail(error.message, error.fix)
        ours = sys.argv[: sys.argv.index("--")] if "--" in sys.argv else sys.argv
        if "--json" in ours:
            output.print_json({"error": {"message": error.message, "fix": error.fix}})
        sys.exit(error.status)
