from typing import Annotated

import typer

from ascend_cli.base import output
from ascend_cli.commands.options import Json


def recipes(
    name: Annotated[
        str | None,
        typer.Argument(metavar="[NAME|FILE]", help="Print this recipe, as YAML that can be edited."),
    ] = None,
    soc: Annotated[
        str | None, typer.Option(metavar="SOC", help="List only those for this chip or family.")
    ] = None,
    as_json: Json = False,
) -> None:
    """List the recipes, which are known launches of a model on a chip family, or show one."""
    from ascend_cli.hardware.families import parse_soc
    from ascend_cli.launch.recipe import format_recipe, load_recipe
    from ascend_cli.recipes import as_table, list_recipes, recipe_json

    if name is None:
        found, unreadable = list_recipes(parse_soc(soc).family if soc else None)
    else:
        found, unreadable = [load_recipe(name)], []
    for error in unreadable:
        output.warn(error.message, error.fix)
    if as_json:
        output.print_json({"recipes": [recipe_json(recipe) for recipe in found]})
    elif name is None:
        output.out.print(as_table(found))
        output.note("`ascend recipes NAME` shows one, and `ascend serve --recipe NAME` starts it.")
    else:
        print(format_recipe(found[0]), end="")
