from typing import Annotated

import typer

from ascend_cli.base import output
from ascend_cli.base.options import Option
from ascend_cli.commands.options import Json


def soc(
    file: Annotated[
        str | None,
        typer.Argument(metavar="[FILE|-]", help="Saved or pasted npu-smi output. Default: this host."),
    ] = None,
    python: Annotated[
        str | None,
        Option("--python", "PATH", "The interpreter that has torch_npu, asked when npu-smi fails."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Show the chips: their family, health and memory, and what they can do."""
    from ascend_cli.hardware import detect
    from ascend_cli.soc import exit_status, inventory_json, inventory_text

    live = file is None
    found = detect.detect(python) if file is None else detect.read_saved(file)
    if as_json:
        output.print_json(inventory_json(found))
    else:
        output.out.print(inventory_text(found, live))
    raise typer.Exit(exit_status(found, live))
