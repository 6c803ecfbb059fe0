from typing import Annotated

import typer

from ascend_cli.base import output
from ascend_cli.commands.options import Json


def workarounds(
    clear: Annotated[
        str | None,
        typer.Option(
            metavar="ID|all",
            help="Forget one launch's workarounds, or all. It takes effect at the next start.",
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """List or clear the workarounds that `ascend serve --heal` has learnt."""
    from ascend_cli.heal import listing

    if clear is not None:
        output.note(f"Cleared {output.counted(listing.clear(clear), 'record')}.")
    if as_json:
        output.print_json({"launches": listing.as_json()})
    elif clear is None:
        print(output.visible("\n".join(listing.as_lines()) or "Healing has learnt nothing yet."))
