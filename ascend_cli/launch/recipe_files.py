"""Finding, reading and writing recipes."""

import os
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from ascend_cli.errors import UsageError
from ascend_cli.folders import config_folder, write_whole
from ascend_cli.launch.launch import Launch
from ascend_cli.launch.recipe import VERSION, Baseline, Node, Recipe
from ascend_cli.launch.yaml_files import read_mapping
from ascend_cli.names import choose, nearest
from ascend_cli.secrets import is_secret

_PACKAGE = Path(__file__).parents[1]
# The wheel holds them inside the package; a checkout, beside it.
BUNDLED = next(p for p in (_PACKAGE / "bundled_recipes", _PACKAGE.parent / "recipes") if p.is_dir())

_SUFFIXES = (".yaml", ".yml")
_PARTS: dict[object, type[Node | Baseline]] = {"nodes": Node, "baselines": Baseline}
_MOST_LISTED = 5


def recipe_paths() -> dict[str, Path]:
    """By name. The user's own take the place of ours."""
    folders = (BUNDLED, config_folder() / "recipes")
    return {p.stem: p for folder in folders for p in sorted(folder.glob("*")) if p.suffix in _SUFFIXES}


def find_recipe(name_or_file: str) -> Path:
    path = Path(os.path.expanduser(name_or_file))  # noqa: PTH111
    if path.suffix in _SUFFIXES or "/" in name_or_file or os.path.isfile(path):  # noqa: PTH113
        return path.absolute()
    return choose(name_or_file, recipe_paths(), "recipe")


def load_recipe(name_or_file: str | Path) -> Recipe:
    path = find_recipe(str(name_or_file))
    written = read_mapping(path, "recipe")
    if "version" not in written:
        raise UsageError(
            f"{path} has no `version`.", f"If it is a recipe, begin it with `version: {VERSION}`."
        )
    if str(written["version"]) != str(VERSION):
        raise UsageError(
            f"{path} is a recipe of version {written['version']}, and this ascend reads version {VERSION}.",
            "Upgrade ascend-npu-cli.",
        )
    # A key with nothing under it, as when its lines are commented out, is the same as no key.
    stated = {k: v for k, v in written.items() if v is not None or k not in Recipe.model_fields}
    try:
        return Recipe.model_validate({"name": path.stem, **stated, "version": VERSION})
    except ValidationError as error:
        faults = " ".join(map(_describe, error.errors()[:_MOST_LISTED]))
        raise UsageError(f"{path}: {faults}", "`ascend recipes NAME` shows a recipe to go by.") from None


def _describe(fault: Any) -> str:
    where = ".".join(map(str, fault["loc"]))
    if fault["type"] == "extra_forbidden":
        part = _PARTS.get(fault["loc"][0], Recipe)
        near = nearest(str(fault["loc"][-1]), part.model_fields)
        return f"Unknown key `{where}`." + (f" Did you mean `{near}`?" if near else "")
    if fault["type"] == "tuple_type":
        return f"`{where}` must be a list, such as [a, b]."
    message = fault["msg"].removeprefix("Value error, ")
    return f"`{where}`: {message}{'' if message[-1] in '.?' else '.'}"


def recipe_of(launch: Launch, name: str, description: str = "", source: str = "") -> Recipe:
    """A recipe that gives this launch again, wherever it is started. It holds no key, address or fault."""
    wish = launch.wish
    base = launch.recipe or Recipe(version=VERSION)
    local = launch.model.folder is not None and Path(wish.model).expanduser().is_dir()
    changes = {
        "name": name,
        "description": description,
        "source": source,
        "families": (launch.soc.family,),
        "releases": f"=={launch.release.number}",
        "model": str(Path(wish.model).expanduser().absolute()) if local else wish.model,
        "hub": base.hub if wish.model == base.model else None,
        "graph_mode": launch.requested_mode,
        "tier": wish.tier,
        "fallbacks": wish.fallbacks,
        "workarounds": wish.workarounds,
        "flags": {k: v for k, v in wish.common_flags.items() if k not in ("host", "port")},
        "env": wish.common_env,
        "baselines": base.baselines if wish.model == base.model else (),
    }
    return public_recipe(Recipe.model_validate({**dict(base), **changes}))


def public_recipe(recipe: Recipe) -> Recipe:
    """The same without keys and tokens."""

    def tables(part: Recipe | Node) -> dict[str, Any]:
        return {
            title: {name: value for name, value in table.items() if value is None or not is_secret(name)}
            for title, table in (("flags", part.flags), ("env", part.env))
        }

    nodes = tuple(node.model_copy(update=tables(node)) for node in recipe.nodes)
    return recipe.model_copy(update={**tables(recipe), "nodes": nodes})


def format_recipe(recipe: Recipe) -> str:
    stated = public_recipe(recipe).model_dump(mode="json", exclude_defaults=True)
    return yaml.safe_dump(stated, sort_keys=False, allow_unicode=True, width=110)


def save_recipe(recipe: Recipe, path: Path) -> None:
    write_whole(path, format_recipe(recipe))
