import os
import sys
from typing import Annotated

import typer

from ascend_cli.base import output
from ascend_cli.base.errors import UsageError
from ascend_cli.commands.options import Json
from ascend_cli.launch.options import LaunchOptions, ScriptValues


def recipes(
    name: Annotated[
        str | None,
        typer.Argument(metavar="[NAME|FILE]", help="Print this recipe, as YAML that can be edited."),
    ] = None,
    soc: Annotated[
        str | None, typer.Option(metavar="SOC", help="List only those for this chip or family.")
    ] = None,
    script: Annotated[
        str | None,
        typer.Option(
            "--from",
            metavar="SCRIPT|RUN",
            help="Print the recipe of a run's folder, or of a shell script, which is read and not run.",
        ),
    ] = None,
    script_values: ScriptValues = (),
    as_json: Json = False,
) -> None:
    """List the recipes, which are known launches of a model on a chip family, or show one."""
    from ascend_cli.hardware.families import parse_soc
    from ascend_cli.launch.recipe import load_recipe, load_script
    from ascend_cli.launch.recipe_writing import format_recipe, redacted_recipe
    from ascend_cli.recipes import as_table, list_recipes, recipe_json

    if script is not None and (name is not None or soc):
        raise UsageError(
            "--from prints one script's or run's recipe, so it takes no NAME or --soc.", "Leave that out."
        )
    listing, options = name is None and script is None, LaunchOptions(script_values=script_values)
    if listing:
        if script_values:
            raise UsageError("--set supplies values to a script.", "Add --from SCRIPT.")
        found, unreadable = list_recipes(parse_soc(soc).family if soc else None)
    elif script and os.path.isdir(script):  # noqa: PTH112  # Path's method raises for an unreadable folder.
        from ascend_cli.launch.stored import recipe_of_run

        if script_values:
            raise UsageError(
                "--set supplies values to a script, and a run has them already.", "Leave it out."
            )
        found, unreadable = [recipe_of_run(script)], []
    else:
        recipe = (
            load_recipe(name, None, options) if name is not None else load_script(script or "", None, options)
        )
        found, unreadable = [redacted_recipe(recipe) if recipe.from_script else recipe], []
    for error in unreadable:
        output.warn(error.message, error.fix)
    if as_json:
        output.print_json({"recipes": [recipe_json(recipe) for recipe in found]})
    elif listing:
        output.out.print(as_table(found))
        output.note("`ascend recipes NAME` shows one, and `ascend serve --recipe NAME` starts it.")
    else:
        print(format_recipe(found[0], sys.stdout.encoding), end="")
