"""All recipes, for `ascend recipes`."""

from typing import Any

from rich.table import Table
from rich.text import Text

from ascend_cli.base.errors import UsageError
from ascend_cli.base.output import visible
from ascend_cli.hardware.families import Family
from ascend_cli.launch.flags import merge_flags, read_parallelism
from ascend_cli.launch.recipe import Recipe, load_recipe, recipe_paths
from ascend_cli.launch.recipe_writing import public_recipe


def list_recipes(family: Family | None) -> tuple[list[Recipe], list[UsageError]]:
    """Returns the recipes, and the errors of unreadable files. One broken file does not hide the others."""
    found, unreadable = [], []
    for name, path in recipe_paths().items():
        try:
            # --recipe goes by the file's name, whatever the file calls itself.
            recipe = load_recipe(path).model_copy(update={"name": name})
            _chips(recipe)
        except UsageError as error:
            unreadable.append(error)
            continue
        if family is None or not recipe.families or family in recipe.families:
            found.append(recipe)
    return sorted(found, key=lambda recipe: (recipe.families[:1], recipe.name)), unreadable


def recipe_json(recipe: Recipe) -> dict[str, Any]:
    return {**public_recipe(recipe).model_dump(mode="json"), "chips": _chips(recipe)}


def as_table(recipes: list[Recipe]) -> Table:
    table = Table(box=None, pad_edge=False)
    for title in ("Name", "For", "Chips", "Releases"):
        table.add_column(title, no_wrap=True)
    table.add_column("Model", overflow="fold")
    for recipe in recipes:
        chips = f"{len(recipe.nodes)} x {_chips(recipe)}" if recipe.nodes else str(_chips(recipe))
        repository = "/".join((recipe.model or "").split("/")[:2]) if recipe.hub else recipe.model or ""
        cells = (recipe.name, " ".join(recipe.families) or "any", chips, recipe.releases or "any", repository)
        table.add_row(*(Text(visible(cell)) for cell in cells))
    return table


def _chips(recipe: Recipe) -> int:
    """How many chips the recipe needs on each node, or for all of its roles."""
    if recipe.roles:
        return sum(_chips(recipe.of_role(name)) for name in recipe.roles)
    return read_parallelism(merge_flags(recipe.flags), len(recipe.nodes)).local_ranks
