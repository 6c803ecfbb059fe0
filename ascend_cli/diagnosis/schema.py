"""The form of a knowledge file: ours, and those that users add."""

import re
from enum import Enum
from typing import Annotated, Literal

from packaging.specifiers import SpecifierSet
from packaging.version import Version
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from ascend_cli.diagnosis.findings import Certainty, Severity
from ascend_cli.diagnosis.patterns import parse_pattern
from ascend_cli.hardware.families import Family
from ascend_cli.launch.releases import within


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _usable(pattern: str) -> str:
    return parse_pattern(pattern).text


def _range(versions: str) -> str:
    return str(SpecifierSet(versions))


Patterns = Annotated[tuple[Annotated[str, AfterValidator(_usable)], ...], BeforeValidator(_listed)]
VersionRange = Annotated[str, AfterValidator(_range)]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Wording(Strict):
    """`{name}` is filled in; a part in `[[ ]]` is left out when a name in it has no value."""

    title: str
    cause: str = ""
    fix: str = ""


class Advice(Strict):
    id: Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9_.-]*$")]
    severity: Severity = Severity.ERROR
    certainty: Certainty = Certainty.STATED
    source: str
    explains: tuple[str, ...] = ()
    """Ids of findings that follow from this one."""
    families: tuple[Family, ...] = ()
    releases: VersionRange = ""
    en: Wording
    zh: Wording | None = None

    def applies(self, family: Family | None, release: Version | None) -> bool:
        """What is not known rules nothing out."""
        if self.families and family and family not in self.families:
            return False
        return release is None or within(release, self.releases)


class Role(str, Enum):
    """In order of their claim to be the root cause."""

    FAULT = "fault"
    WAITING = "waiting"
    """One process gave up on another, so a fault anywhere else comes first."""
    VAGUE = "vague"
    HARMLESS = "harmless"


class Signature(Advice):
    match: Annotated[Patterns, Field(min_length=1)]
    hints: Patterns = ()
    """Weaker than `match`: they count when the log holds nothing more definite."""
    near: Patterns = ()
    anywhere: Patterns = ()
    unless: Patterns = ()
    at_least: Annotated[int, Field(ge=1)] = 1
    role: Role = Role.FAULT
    asynchronous: bool = False
    not_in_warnings: bool = False
    """Whether the text means nothing on a line that was logged as a warning or below."""
    survivable: bool = False
    """Only a warning when the server came up afterwards."""

    @property
    def patterns(self) -> tuple[str, ...]:
        return (*self.match, *self.hints, *self.near, *self.anywhere, *self.unless)


class Rule(Advice):
    """A combination of installed versions and variables. All that it names must be known, and fit."""

    versions: dict[str, VersionRange] = {}
    """By package name, or `driver`, `cann`, `nnal`, `python`."""
    variables: dict[str, re.Pattern[str]] = {}
    """Each is matched against the whole value."""


class CodeGroup(Advice):
    role: Role = Role.FAULT
    asynchronous: bool = False


class KnowledgeFile(Strict):
    version: Literal[1]
    signatures: tuple[Signature, ...] = ()
    rules: tuple[Rule, ...] = ()
    knock_on: Patterns = ()
    """Errors that are never the root cause."""
    code_groups: tuple[CodeGroup, ...] = ()
    advice: tuple[Advice, ...] = ()
    """The wording of findings that checks in code raise."""
    phrases: dict[str, tuple[str, str]] = {}
