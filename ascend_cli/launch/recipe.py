"""A recipe is a launch written down as YAML or as a script. This module finds and reads recipes."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, ClassVar, Final, Literal

from packaging.specifiers import SpecifierSet
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, JsonValue

from ascend_cli.base.errors import UsageError
from ascend_cli.base.files import FileFormat
from ascend_cli.base.folders import config_folder
from ascend_cli.base.names import choose
from ascend_cli.base.secrets import HIDDEN
from ascend_cli.base.text import STDIN, read_verbatim
from ascend_cli.hardware.families import Family
from ascend_cli.hardware.host import Host
from ascend_cli.launch.flags import merge_flags, normalise_flags
from ascend_cli.launch.hubs import Hub
from ascend_cli.launch.options import NAME, LaunchOptions
from ascend_runtime.graph_rules import GRAPH_MODES, GraphMode

VERSION: Final = 1
ROLE_NAME = "[a-z][a-z0-9_]{0,31}"

_PACKAGE = Path(__file__).parents[1]
# The bundled recipes are inside the package in a wheel, and beside it in a checkout.
BUNDLED = next(p for p in (_PACKAGE / "bundled_recipes", _PACKAGE.parent / "recipes") if p.is_dir())

_SUFFIXES = (".yaml", ".yml")
_SCRIPT_SUFFIXES = (".sh", ".bash")
_VERSION_KEY = re.compile(r"""^\W*version["']?\s*:""", re.MULTILINE)
_SIGN_OF_SCRIPT = re.compile(r"\bvllm\s+serve\b|\bvllm\.entrypoints\b")

FlagTable = Annotated[dict[str, JsonValue], AfterValidator(normalise_flags)]


def _named(choices: dict[str, Any], what: str) -> BeforeValidator:
    def pick(typed: object) -> Any:
        try:
            return choose(typed, choices, what) if isinstance(typed, str) else typed
        except UsageError as error:
            raise ValueError(f"{error.message} {error.fix}") from None

    return BeforeValidator(pick)


def _specifier(text: str) -> str:
    SpecifierSet(text)
    return text


def _variable_value(value: object) -> object:
    # YAML reads 1 as a number and True as a truth value, but an environment variable is always text.
    return str(value).lower() if isinstance(value, int | float) else value


VariableTable = dict[
    Annotated[str, Field(pattern=f"^{NAME.pattern}$")],
    Annotated[Annotated[str, Field(pattern=r"^[^\x00]*$")] | None, BeforeValidator(_variable_value)],
]


class _RecipePart(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Node(_RecipePart):
    """What one node of several adds to the recipe."""

    flags: FlagTable = {}
    env: VariableTable = {}


_Hub = Annotated[Hub, _named({hub.value: hub for hub in Hub}, "hub")]
_GraphMode = Annotated[GraphMode, _named(dict(GRAPH_MODES), "graph mode")]


class _EngineSettings(_RecipePart):
    model: str | None = None
    # `model` is fetched from this hub. The hub does not apply to another MODEL given on the command line.
    hub: _Hub | None = None
    graph_mode: _GraphMode | None = None
    tier: str | None = None
    fallbacks: tuple[str, ...] = ()
    workarounds: bool = True
    flags: FlagTable = {}
    env: VariableTable = {}
    nodes: tuple[Node, ...] = ()


class RoleRecipe(_EngineSettings):
    """What one prefill or decode engine adds to the recipe."""


class Proxy(_RecipePart):
    """The user's program in front of the roles. Its address is needed where the command does not show it."""

    command: str
    host: str | None = None
    port: int | None = Field(None, gt=0, lt=2**16)


def _not_the_proxy(name: str) -> str:
    if name == "proxy":
        raise ValueError("the proxy is no role, and has a key of its own beside `roles`")
    return name


class TaskBaseline(_RecipePart):
    """A data set's score for this model, with the protocol that gave it."""

    task: str
    metric: str
    value: float
    relative_tolerance: float = Field(0.05, ge=0)
    fewshot: int | None = None
    chat_template: bool = False
    fewshot_as_multiturn: bool = False
    # Some chat templates can switch reasoning off. None keeps the template's default.
    thinking: bool | None = None


class _Heading(_RecipePart):
    version: Literal[1]
    name: str = ""
    description: str = ""
    source: str = ""
    # A recipe that names no family or release applies to all of them.
    families: tuple[Annotated[Family, _named({f.value: f for f in Family}, "chip family")], ...] = ()
    releases: Annotated[str, AfterValidator(_specifier)] = ""


# A recipe is printed with the fields of its last base first.
class Recipe(_EngineSettings, _Heading):
    roles: dict[
        Annotated[str, Field(pattern=f"^{ROLE_NAME}$"), AfterValidator(_not_the_proxy)], RoleRecipe
    ] = {}
    proxy: Proxy | None = None
    baselines: tuple[TaskBaseline, ...] = ()
    notes: tuple[str, ...] = ()

    from_script: ClassVar[bool] = False

    def of_role(self, name: str) -> "Recipe":
        """The plain recipe of one role."""
        role = self.roles[name]
        merged = {
            **{key: getattr(role, key) or getattr(self, key) for key in ("graph_mode", "tier", "nodes")},
            **({"model": role.model, "hub": role.hub} if role.model else {}),
            "fallbacks": (*self.fallbacks, *role.fallbacks),
            "workarounds": self.workarounds and role.workarounds,
            "flags": merge_flags(self.flags, role.flags),
            "env": {**self.env, **role.env},
        }
        return self.model_copy(update={**merged, "roles": {}, "proxy": None})


class ScriptRecipe(Recipe):
    """A recipe that was read from a shell script. Its notes say what was skipped."""

    from_script: ClassVar[bool] = True


RECIPE = FileFormat(
    "recipe",
    VERSION,
    Recipe,
    "`ascend recipes NAME` shows a recipe to go by.",
    syntax="yaml",
    most_bytes=2**18,
)


def recipe_paths() -> dict[str, Path]:
    """Return the recipes' files by name. A user's recipe replaces a bundled one of the same name."""
    folders = (BUNDLED, config_folder() / "recipes")
    return {p.stem: p for folder in folders for p in sorted(folder.glob("*")) if p.suffix in _SUFFIXES}


def find_recipe(name_or_file: str, machine: Host | None = None) -> Path:
    path = (machine or Host.current()).user_path(name_or_file)
    if path.suffix in (*_SUFFIXES, *_SCRIPT_SUFFIXES) or "/" in name_or_file or os.path.isfile(path):  # noqa: PTH113
        return path.absolute()
    return choose(name_or_file, recipe_paths(), "recipe")


def load_recipe(
    name_or_file: str | Path, machine: Host | None = None, options: LaunchOptions | None = None
) -> Recipe:
    """`options` supply the values that a script does not state."""
    if _names_scripts(name_or_file, machine):
        return load_script(name_or_file, machine, options)
    path = find_recipe(str(name_or_file), machine)
    if _is_script(path):
        return load_script(path, machine, options)
    if options and options.script_values and not options.roles:
        raise UsageError(
            f"--set supplies values to a script, and {name_or_file} is YAML.", "Use --env instead."
        )
    written = RECIPE.read(path)
    if HIDDEN in str([written.get(key) for key in ("flags", "env", "nodes", "roles", "proxy")]):
        raise UsageError(f"{path} has {HIDDEN} where a secret was left out.", "Put the secret there.")
    # A key with nothing under it, as when its lines are commented out, is the same as no key.
    stated = {k: v for k, v in written.items() if v is not None or k not in Recipe.model_fields}
    return RECIPE.validate({"name": path.stem, **stated}, str(path))


def load_script(
    source: str | Path, machine: Host | None = None, options: LaunchOptions | None = None
) -> Recipe:
    """Read a shell script, standard input for `-`, or `A,B` for a script for each node. Nothing is run."""
    from ascend_cli.launch.script.importer import import_script
    from ascend_cli.launch.script.nodes import import_scripts

    options, machine = options or LaunchOptions(), machine or Host.current()
    if _names_scripts(source, machine):
        paths = [machine.user_path(part) for part in str(source).split(",")]
        name, read = paths[0].stem, import_scripts(paths, options, machine)
    else:
        name = "script" if str(source) == STDIN else Path(source).stem
        read = import_script(source, options, machine)
    return ScriptRecipe(**dict(RECIPE.validate({"version": VERSION, "name": name, **read}, str(source))))


def _names_scripts(typed: str | Path, machine: Host | None) -> bool:
    """Whether this is a list of several files, and not one with a comma in its name."""
    if "," not in str(typed) or os.path.exists((machine or Host.current()).user_path(typed)):  # noqa: PTH110
        return False
    if not all(part and Path(part).suffix not in _SUFFIXES for part in str(typed).split(",")):
        raise UsageError(
            f"There is no file {typed}, and that is no list of scripts.",
            "Give one recipe, or one script for each node, as in node0.sh,node1.sh.",
        )
    return True


def _is_script(path: Path) -> bool:
    """A file with neither kind of suffix goes by its text, unless it is a pipe that can be read only once."""
    if path.suffix in (*_SUFFIXES, *_SCRIPT_SUFFIXES) or not os.path.isfile(path):  # noqa: PTH113
        return path.suffix in _SCRIPT_SUFFIXES
    text = read_verbatim(path, RECIPE.most_bytes)
    return text.startswith("#!") or (bool(_SIGN_OF_SCRIPT.search(text)) and not _VERSION_KEY.search(text))
