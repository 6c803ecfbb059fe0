"""The form of a knowledge file: ours, and those that users add."""

import re
from enum import Enum
from typing import Annotated, Any, Literal

from packaging.specifiers import SpecifierSet
from packaging.version import Version
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, JsonValue, model_validator

from ascend_cli.base.files import FileFormat
from ascend_cli.base.findings import Certainty, Severity
from ascend_cli.hardware.families import Family
from ascend_cli.knowledge.faults import SYMPTOMS, KnownFault
from ascend_cli.knowledge.patterns import parse_pattern
from ascend_cli.knowledge.versions import within
from ascend_runtime.graph_rules import GraphMode
from ascend_runtime.plan import Tier

CONDITION = re.compile(r"(?P<setting>[A-Za-z][\w.-]*)(?:>(?P<above>[0-9]+)|~(?P<expression>.+))?")
"""A setting is a flag, a dotted key inside one, a variable, `model` or `graph-mode`.

It may also be `step.NAME`, of the scheduler's dump, or `writers`: the processes and files that wrote the log.
"""


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _usable(pattern: str) -> str:
    return parse_pattern(pattern).text


def _range(versions: str) -> str:
    SpecifierSet(versions)
    return versions


def _operator(name: str) -> str:
    if not re.fullmatch(r"[^\s:]+::[^\s:]+", name):
        raise ValueError(f"{name!r} is not the whole name of an operator, such as aten::exponential_")
    return name


def _variable_value(value: object) -> object:
    """YAML reads `1` and `true` as a number and a boolean, but a variable holds text."""
    return str(value).lower() if isinstance(value, int | float) else value


def _flags(flags: dict[str, JsonValue]) -> dict[str, JsonValue]:
    for name, value in flags.items():
        if not re.fullmatch(r"-{0,2}[A-Za-z][\w.-]*", name):
            raise ValueError(f"{name!r} is not the name of a flag")
        if value is None:
            raise ValueError(f"{name} needs a value, since a workaround never removes a user's flag")
        if re.search(r"enforce.eager|cudagraph.mode", f"{name} {value}"):
            raise ValueError(f"{name} chooses a graph mode, which belongs in `graph_modes`")
    return flags


def _condition(text: str) -> str:
    if not (found := CONDITION.fullmatch(text)):
        raise ValueError(f"{text!r} is not of the form SETTING, SETTING>NUMBER or SETTING~REGEX")
    try:
        re.compile(found["expression"] or "")
    except re.error as error:
        raise ValueError(f"{text!r} is not valid: {error.msg}") from None
    return text


Id = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9_.-]*$")]
Patterns = Annotated[tuple[Annotated[str, AfterValidator(_usable)], ...], BeforeValidator(_listed)]
VersionRange = Annotated[str, AfterValidator(_range)]
ReleaseNumber = Annotated[str, Field(pattern=r"^([0-9]+(\.[0-9]+)+)?$")]
VariableName = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
VariableValue = Annotated[str, Field(pattern=r"^[^\x00]*$"), BeforeValidator(_variable_value)]
Conditions = Annotated[tuple[Annotated[str, AfterValidator(_condition)], ...], BeforeValidator(_listed)]
SizeRelation = Literal["empty", "width", "split", "overrun"]
"""Of two sizes: one is 0, they are not of dimension 0, one is a multiple, or one is large and just passed."""
Texts = tuple[str, str]
"""One text, in English and in Chinese."""


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Wording(Strict):
    """`{name}` is filled in; a part in `[[ ]]` is left out when a name in it has no value."""

    title: str
    cause: str = ""
    fix: str = ""


class Workaround(Strict):
    fallbacks: dict[Annotated[str, AfterValidator(_operator)], Tier] = {}
    """The tier for each operator, or for each glob over the catalogue."""
    release_fallbacks: dict[VersionRange, dict[Annotated[str, AfterValidator(_operator)], Tier]] = {}
    """For a range of vllm-ascend, the fallbacks that take the place of those."""
    graph_modes: dict[GraphMode, GraphMode] = {}
    """The safe mode for each faulty one."""
    env: dict[VariableName, VariableValue] = {}
    flags: Annotated[dict[str, JsonValue], AfterValidator(_flags)] = {}
    """Flags of `vllm serve`, written as in a recipe."""


class Change(Strict):
    """A change to a user's launch. It has the form of a workaround, and null removes a setting."""

    graph_modes: dict[GraphMode, GraphMode] = {}
    env: dict[VariableName, VariableValue | None] = {}
    flags: dict[Annotated[str, Field(pattern=r"^[a-z][a-z0-9-]*$")], JsonValue] = {}


class Advice(Strict):
    id: Id
    severity: Severity = Severity.ERROR
    certainty: Certainty = Certainty.STATED
    source: str
    explains: tuple[str, ...] = ()
    """Ids of findings that follow from this one."""
    timeout: bool = False
    """Whether the finding is about a wait that runs out. Bisect takes such a failure for a hang."""
    families: tuple[Family, ...] = ()
    releases: VersionRange = ""
    en: Wording
    zh: Wording | None = None

    def applies(self, family: Family | None, release: Version | None) -> bool:
        """A family or a release that is not known does not rule the entry out."""
        if self.families and family and family not in self.families:
            return False
        return release is None or within(release, self.releases)


class Role(str, Enum):
    """What a log line means. The roles are in order of their claim to be the root cause."""

    FAULT = "fault"
    WAITING = "waiting"
    """One process gave up on another, so a fault anywhere else comes first."""
    VAGUE = "vague"
    HARMLESS = "harmless"


class Signature(Advice):
    match: Annotated[Patterns, Field(min_length=1)]
    """A line may match any of these."""
    hints: Patterns = ()
    """Patterns that are weaker than `match`, and count only when the log holds nothing more definite.

    A finding that rests on them alone is graded as inferred at best.
    """
    details: Patterns = ()
    """Lines nearby that only fill names in the wording."""
    near: Patterns = ()
    """One of these must be nearby, which is within 200 lines."""
    anywhere: Patterns = ()
    """One of these must be in the file."""
    unless: Patterns = ()
    """None of these may be nearby."""
    at_least: Annotated[int, Field(ge=1)] = 1
    """How many lines must match."""
    role: Role = Role.FAULT
    asynchronous: bool = False
    """Whether the error arrives after its launch, so that it may name an innocent operator."""
    not_in_warnings: bool = False
    """Whether the text means nothing on a line that was logged as a warning or below."""
    survivable: bool = False
    """Whether the finding is only a warning if the server came up afterwards."""
    symptom: bool = False
    """Whether the text names only a symptom, so that the feature at fault is sought in the stack."""
    suspects: tuple[Id, ...] = ()
    """The features that most often lead to it, likeliest first. Only those that are on are advised."""
    features: bool = True
    """Whether a feature of the engine may be at fault, which none is for a broken installation."""
    change: Change | None = None
    """The fix as a change, with which the doctor prints the user's command."""

    @property
    def patterns(self) -> tuple[str, ...]:
        return (*self.match, *self.hints, *self.details, *self.near, *self.anywhere, *self.unless)


class Rule(Advice):
    """A combination of installed versions and variables. All that it names must be known, and fit."""

    versions: dict[str, VersionRange] = {}
    """A range for each package, or for `driver`, `cann`, `nnal`, `python`."""
    variables: dict[str, re.Pattern[str]] = {}
    """A regular expression for each environment variable, which must match its whole value."""


class CodeGroup(Advice):
    role: Role = Role.FAULT
    asynchronous: bool = False


class FaultSignature(Signature):
    """A signature inside a known fault. The fix of its finding names the fault's workaround."""


class FaultEntry(Strict):
    """A known fault. It applies to a launch that meets every condition that it states."""

    id: Id
    aliases: tuple[Id, ...] = ()
    """Further ids of the fault. The ids of its signatures, rules and advice are aliases too.

    A user's fault replaces ours if it has any of its ids.
    """
    families: tuple[Family, ...] = ()
    releases: Annotated[tuple[VersionRange, ...], BeforeValidator(_listed)] = ()
    """Ranges of vllm-ascend, of which one must match."""
    vllm: VersionRange | None = None
    """A range of vLLM, for a fault that comes from pairing a release with the wrong vLLM."""
    speculation: str | None = None
    """The method of speculative decoding that the fault needs, or `any`."""
    without_triton: bool = False
    """The fault needs an engine that has no Triton, as on every 310P."""
    workaround: Workaround = Workaround()
    certainty: Certainty = Certainty.STATED
    source: str
    en: Wording
    zh: Wording | None = None
    # The doctor recognises the fault by these, whatever the conditions above say. Each takes the fault's id,
    # certainty, source and wording unless it has its own.
    signatures: tuple[FaultSignature, ...] = ()
    rules: tuple[Rule, ...] = ()
    advice: tuple[Advice, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _complete_symptoms(cls, entry: Any) -> Any:
        if not isinstance(entry, dict):
            return entry

        def complete(symptom: Any) -> Any:
            if not isinstance(symptom, dict):
                return symptom
            keys = ("id", "certainty", "source", *(() if "en" in symptom else ("en", "zh")))
            return {key: entry[key] for key in keys if key in entry} | symptom

        lists = (key for key in SYMPTOMS if isinstance(entry.get(key), list))
        return entry | {key: [complete(symptom) for symptom in entry[key]] for key in lists}

    @model_validator(mode="after")
    def _distinct_symptoms(self) -> "FaultEntry":
        for key in SYMPTOMS:
            ids = [symptom.id for symptom in getattr(self, key)]
            if len(set(ids)) < len(ids):
                raise ValueError(f"Two of its {key} have one id. Give each an `id` of its own")
        return self

    @property
    def known(self) -> KnownFault:
        return KnownFault.from_entry(self.model_dump(mode="json"))


class ConfigKey(Strict):
    """A key of `--additional-config`. A release may read it from the variable that it began as."""

    path: Annotated[str, Field(pattern=r"^\w+(\.\w+)*$")]
    default: JsonValue = False
    plain: JsonValue = False
    """The value that turns it off."""
    follows: str = ""
    """The key whose value this one takes unless it is given."""


Part = Literal[
    "compiler",
    "all_passes",
    "npugraph_ex",
    "static_kernels",
    "experts",
    "latent_attention",
    "weight_layout",
    "kv_transfer",
    "generation",
]
"""A part of the engine that only some launches use. `bisect/config_keys.py` tells which do."""
SwitchName = Annotated[str, Field(pattern=r"^[A-Za-z][\w.=-]*$")]


class SwitchEntry(Strict):
    """One way to do without a part of the engine. It has either a `change` or a `key`."""

    id: SwitchName
    features: tuple[Id, ...] = ()
    """The features that it turns off, wholly or in part."""
    change: Change = Change()
    key: ConfigKey | None = None
    derived: dict[str, Literal["tensor-times-data"]] = {}
    """Further flags, whose values are worked out from a planned launch."""
    enabled: Conditions = ()
    """It is on if one of these holds. Without any, it is on where its change alters the launch."""
    when: Conditions = ()
    """One of these must be seen to hold, unless the version of vLLM is in `default_in`."""
    default_in: VersionRange = ""
    unless: Conditions = ()
    releases: VersionRange = ""
    """A range of vLLM."""
    acts_on: Part | None = None
    needs: tuple[SwitchName, ...] = ()
    """The switches that take this one along, since the engine may refuse to start with it still on."""
    gentler: tuple[SwitchName, ...] = ()
    """The switches that give up only a part of what this one does, gentlest first."""
    rank: Annotated[int, Field(ge=0, le=100)] = 10
    """The lower it is, the less speed the switch is expected to cost. An operator's fallback has 20."""
    cost: Texts
    alters: Literal["", "model", "precision", "api"] = ""
    """What it changes besides speed. `serve --heal` applies no such switch."""
    searched: bool = True
    """Whether bisect offers it. One that is not offered may still be tried as a gentler form."""
    advised: bool = True
    """Whether the doctor advises it."""

    @model_validator(mode="after")
    def _has_one_form(self) -> "SwitchEntry":
        if (self.key is None) == (self.change == Change()):
            raise ValueError(f"The switch {self.id} needs either a `change` or a `key`")
        return self


class CureCount(Strict):
    hang: Annotated[int, Field(ge=0)] = 0
    wrong_output: Annotated[int, Field(ge=0)] = 0


class OddsTable(Strict):
    """The facts from which bisect tells how likely each switch is to cure a failure."""

    cures: dict[Id, CureCount]
    fallback_cures: CureCount
    no_cure: CureCount
    request_kinds: dict[Id, tuple[str, ...]]
    on_the_host: tuple[Id, ...]
    card_faults: tuple[Id, ...]
    replaces: dict[str, tuple[str, ...]]


class FeatureEntry(Strict):
    """A feature of the engine: the code that belongs to it, and how to do without it."""

    id: Id
    modules: tuple[str, ...] = ()
    """Parts of the paths of its source files."""
    wrappers: tuple[str, ...] = ()
    """The same for files that other code runs inside. They count only at the end of the stack."""
    names: tuple[Annotated[str, Field(pattern=r"^[a-z0-9_]+$")], ...] = ()
    """Whole words of the names of its files, functions, classes, operators and kernels, in snake case."""
    enabled: Conditions = ()
    """It is on if one of these holds. A feature with none cannot be turned off."""
    default: bool = False
    """Whether it may be on although the launch does not say so."""
    usual: bool = False
    """Whether so many launches turn it on that it is suspected where the launch is not known."""
    unusual: Conditions = ()
    """Where one of these holds, few launches turn it on after all."""
    signs: Conditions = ()
    """Each of these shows that it was in use, where the launch does not say."""
    common_since: ReleaseNumber = ""
    """In the log of an older release, it is suspected only if it is seen to be on."""
    outside_the_model: bool = False
    """Whether its code runs apart from the model, so that only its `triggers` are suspected beside it."""
    at_start: bool = False
    """Whether being on makes it a suspect, whatever its weight, unless the server was already serving."""
    needs_requests: bool = False
    """Whether it acts only on requests, so that being on does not make it a suspect at start-up."""
    fails_on_device: bool = False
    """Whether its faults are hangs and errors of the device, so that being on explains no error of Python."""
    weight: Annotated[int, Field(ge=0, le=4)] = 0
    """How often it is at fault when it is in play. From 2, being on is enough to be suspected."""
    depends_on: Literal["host", "model"] | None = None
    """What is usually at fault for an error that its code foresees, or that a library below it raises."""
    triggers: tuple[Id, ...] = ()
    """The features that most often make its code fail, likeliest first."""
    switches: tuple[SwitchEntry, ...] = ()
    """The advised switches that name it. They are filled in from `switches` when the files are loaded."""
    en: Wording
    """The title is its name, the cause says how it tends to fail, and the fix is a further step."""
    zh: Wording | None = None


class SeenSymptom(Advice):
    """A failure that writes no error, and that the user names."""

    suspects: tuple[Id, ...]
    """The features that most often lead to it, likeliest first."""


class ModelFamily(Strict):
    name: str
    match: re.Pattern[str]
    since: ReleaseNumber = ""
    """The first release of vllm-ascend that supports it."""


class ExceptionKind(Advice):
    """A kind of failure that no signature knows, told by the form of its traceback.

    Each expression that is given must be found, and the wording may use their named groups.
    """

    error: re.Pattern[str] | None = None
    """This is sought in `Type: message`."""
    raised_in: re.Pattern[str] | None = None
    """This is sought in the innermost frame, written as `package/file.py:function`."""
    through: re.Pattern[str] | None = None
    """This is sought in every frame."""
    deliberate: bool | None = None
    """Whether a `raise` or an `assert` with a message made the exception."""
    phases: tuple[str, ...] = ()
    sizes: SizeRelation | None = None
    """How the two sizes in the message differ. The wording may use their `factor`."""
    last_resort: bool = False
    """Whether it is taken only where nothing points to a feature."""
    blame: Literal["launch", "install", "host", "model", "request", "engine", "unknown"]
    symptom: bool = False
    """Whether the features that are on are suspected, where the stack names none."""
    suspects: tuple[Id, ...] = ()
    features: bool = True
    """Whether the features that the stack names are of interest."""

    @property
    def reads_message_only(self) -> bool:
        return (
            not (self.raised_in or self.through or self.phases or self.sizes or self.last_resort)
            and self.deliberate is None
        )


class KnowledgeFile(Strict):
    version: Literal[1]
    faults: tuple[FaultEntry, ...] = ()
    signatures: tuple[Signature, ...] = ()
    rules: tuple[Rule, ...] = ()
    knock_on: Patterns = ()
    """Errors that are never the root cause."""
    code_groups: tuple[CodeGroup, ...] = ()
    features: tuple[FeatureEntry, ...] = ()
    switches: tuple[SwitchEntry, ...] = ()
    odds: OddsTable | None = None
    exceptions: tuple[ExceptionKind, ...] = ()
    """The first that fits is taken."""
    symptoms: tuple[SeenSymptom, ...] = ()
    models: tuple[ModelFamily, ...] = ()
    advice: tuple[Advice, ...] = ()
    """The wording of findings that checks in code raise."""
    phrases: dict[str, Texts] = {}


KNOWLEDGE_FILE = FileFormat(
    "knowledge file",
    1,
    KnowledgeFile,
    fix="The form of a knowledge file is in docs/doctor.md.",
    syntax="yaml",
    most_bytes=2**20,
)
