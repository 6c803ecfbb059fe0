"""Writing a launch down as a recipe, without its secrets."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import yaml

from ascend_cli.base.folders import write_whole
from ascend_cli.base.output import visible
from ascend_cli.base.secrets import HIDDEN, is_secret, redact
from ascend_cli.launch.launch import Launch
from ascend_cli.launch.recipe import VERSION, Node, Recipe, RoleRecipe

Part = TypeVar("Part", Recipe, RoleRecipe, Node)


def recipe_of(launch: Launch, name: str, description: str = "", source: str = "") -> Recipe:
    """Return a recipe that gives this launch again anywhere. It holds no secret, address or fault."""
    if launch.roles:
        return recipe_of_roles(launch, lambda role: recipe_of(role, name, description, source))
    config = launch.config
    base = launch.recipe or Recipe(version=VERSION)
    local = launch.model.folder is not None and launch.machine.user_path(config.model).is_dir()
    changes = {
        "name": name,
        "description": description,
        "source": source,
        "families": (launch.soc.family,),
        "releases": f"=={launch.release.number}",
        "model": str(launch.machine.user_path(config.model)) if local else config.model,
        "hub": base.hub if config.model == base.model else None,
        "graph_mode": launch.requested_mode,
        "tier": config.tier,
        "fallbacks": config.fallbacks,
        "workarounds": config.workarounds,
        "flags": {k: v for k, v in config.common_flags.items() if k not in ("host", "port")},
        "env": {**launch.inherited.settings, **config.common_env},
        "baselines": base.baselines if config.model == base.model else (),
    }
    return redacted_recipe(Recipe.model_validate({**dict(base), **changes}))


def recipe_of_roles(launch: Launch, of_role: Callable[[Launch], Recipe]) -> Recipe:
    """Join the recipes of a launch's roles. They keep the addresses that the proxy's command may rely on."""
    assert launch.recipe is not None
    recipes = {name: of_role(role) for name, role in launch.roles.items()}
    first, roles = next(iter(recipes.values())), {}
    for name, recipe in recipes.items():
        stated = launch.roles[name].config.common_flags
        own = {key: getattr(recipe, key) for key in RoleRecipe.model_fields}
        own["flags"] = {**{key: stated[key] for key in ("host", "port") if key in stated}, **recipe.flags}
        roles[name] = RoleRecipe(
            **(own | {"model": None, "hub": None} if recipe.model == first.model else own)
        )
    common = {key: getattr(first, key) for key in Recipe.model_fields if key not in RoleRecipe.model_fields}
    common |= {"model": first.model, "hub": first.hub, "roles": roles, "proxy": launch.recipe.proxy}
    return Recipe.model_validate(common)


def _with_tables(part: Part, tables: Callable[[Recipe | RoleRecipe | Node], dict[str, Any]]) -> Part:
    """Return the recipe with other flags and variables, in its roles and nodes too."""
    changes = tables(part)
    if not isinstance(part, Node):
        changes["nodes"] = tuple(_with_tables(node, tables) for node in part.nodes)
    if isinstance(part, Recipe):
        changes["roles"] = {name: _with_tables(role, tables) for name, role in part.roles.items()}
    return part.model_copy(update=changes)


def public_recipe(recipe: Recipe) -> Recipe:
    """Return the recipe without its secrets."""

    def tables(part: Recipe | RoleRecipe | Node) -> dict[str, Any]:
        return {
            title: {name: value for name, value in table.items() if value is None or not is_secret(name)}
            for title, table in (("flags", part.flags), ("env", part.env))
        }

    return _with_tables(recipe, tables)


def redacted_recipe(recipe: Recipe) -> Recipe:
    """Return the public recipe, also without the secrets inside other values, such as a proxy's password."""

    def hidden(value: Any) -> Any:
        if isinstance(value, dict):
            return {k: HIDDEN if isinstance(v, str) and is_secret(k) else hidden(v) for k, v in value.items()}
        if isinstance(value, list):
            return list(map(hidden, value))
        return redact(value) if isinstance(value, str) else value

    def tables(part: Recipe | RoleRecipe | Node) -> dict[str, Any]:
        env = {name: value for name, value in part.env.items() if value == hidden(value)}
        model = {} if isinstance(part, Node) else {"model": hidden(part.model)}
        return {"flags": hidden(part.flags), "env": env, **model}

    public = public_recipe(recipe)
    kept = _with_tables(public, tables)
    notes = [
        f"{name} is left out, since it holds a secret. Export it."
        for name in public.env
        if name not in kept.env
    ]
    return kept.model_copy(update={"notes": (*public.notes, *notes)})


def format_recipe(recipe: Recipe, encoding: str = "utf-8") -> str:
    stated = public_recipe(recipe).model_dump(mode="json", exclude_defaults=True)
    text = yaml.safe_dump(stated, sort_keys=False, allow_unicode=True, width=110)
    # Marks that reorder text, and letters that `encoding` lacks, need YAML to escape all that is not ASCII.
    is_safe = visible(text).encode(encoding, "replace").decode(encoding) == text
    return text if is_safe else yaml.safe_dump(stated, sort_keys=False, width=110)


def save_recipe(recipe: Recipe, path: Path) -> None:
    write_whole(path, format_recipe(recipe))
