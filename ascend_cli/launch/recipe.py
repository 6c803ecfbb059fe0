"""A recipe: a launch written down as YAML, so that it can be shared and started from."""

from typing import Annotated, Any, Final, Literal

from packaging.specifiers import SpecifierSet
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, JsonValue

from ascend_cli.errors import UsageError
from ascend_cli.hardware.families import Family
from ascend_cli.launch.flags import normalise_flags
from ascend_cli.launch.hubs import Hub
from ascend_cli.launch.variables import NAME
from ascend_cli.names import choose
from ascend_runtime.graph_rules import GRAPH_MODES, GraphMode

VERSION: Final = 1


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
    # YAML reads 1 as a number and True as a truth value; a variable is text either way.
    return str(value).lower() if isinstance(value, int | float) else value


FlagTable = Annotated[dict[str, JsonValue], AfterValidator(normalise_flags)]
VariableTable = dict[
    Annotated[str, Field(pattern=f"^{NAME.pattern}$")],
    Annotated[Annotated[str, Field(pattern=r"^[^\x00]*$")] | None, BeforeValidator(_variable_value)],
]


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Node(_Part):
    """What one node of several adds to the recipe."""

    flags: FlagTable = {}
    env: VariableTable = {}


class Baseline(_Part):
    """A data set's score for this model, with the protocol that gave it."""

    task: str
    metric: str
    value: float
    relative_tolerance: float = Field(0.05, ge=0)
    fewshot: int | None = None
    chat_template: bool = False
    fewshot_as_multiturn: bool = False
    # For models whose chat template can switch reasoning off. None: as the template has it.
    thinking: bool | None = None


class Recipe(_Part):
    version: Literal[1]
    name: str = ""
    description: str = ""
    source: str = ""
    # Empty: any.
    families: tuple[Annotated[Family, _named({f.value: f for f in Family}, "chip family")], ...] = ()
    releases: Annotated[str, AfterValidator(_specifier)] = ""
    model: str | None = None
    # Where `model` comes from. It does not apply to another MODEL given on the command line.
    hub: Annotated[Hub, _named({hub.value: hub for hub in Hub}, "hub")] | None = None
    graph_mode: Annotated[GraphMode, _named(dict(GRAPH_MODES), "graph mode")] | None = None
    tier: str | None = None
    fallbacks: tuple[str, ...] = ()
    workarounds: bool = True
    flags: FlagTable = {}
    env: VariableTable = {}
    nodes: tuple[Node, ...] = ()
    baselines: tuple[Baseline, ...] = ()
    notes: tuple[str, ...] = ()
