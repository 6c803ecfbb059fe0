"""The form of a knowledge file: ours, and those that users add.

A log pattern is plain text, with `...` for a gap, `{name}` for a word, and `code:N` for an error code.
"""

import functools
import re
from dataclasses import dataclass
from enum import Enum
from typing import Annotated, Literal

from packaging.specifiers import SpecifierSet
from packaging.version import Version
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from ascend_cli.base.findings import Certainty, Severity
from ascend_cli.hardware.families import Family
from ascend_cli.knowledge.releases import within

_PART = re.compile(r"(\.\.\.|\{[a-z_]+(?::[^{}]+)?\})")
_WORD = r"[\w.-]{1,120}"
_GAP = r".{0,400}?"
_SHORTEST_NEEDLE = 4
# JSON and HTML escape these, and the first search runs on the file's own bytes.
_ESCAPED = re.compile(r"""["'<>&\\]""")
# A number is an error code only where it is introduced as one: it may also be a pid or a count of tokens.
_BEFORE_CODE = (
    r"(?:(?i:code|result|errno|\berr|error|\bret(?:urn(?:ed|s)?|val)?|failed|status)(?-i: is| with)?|[a-z]Ret"
    r"|错误码?|报错)[\s:=\[(>：为是-]{0,4}|`"
)


@dataclass(frozen=True)
class Pattern:
    text: str
    needle: str
    """Every line that matches holds this, so a search for it finds the few lines worth matching."""
    expression: str

    def search(self, line: str) -> re.Match[str] | None:
        return _compiled(self.expression).search(line)


# Compiled on first use: most patterns never meet their needle.
_compiled = functools.cache(re.compile)


def code_pattern(code: int) -> str:
    return f"code:{code}"


@functools.cache
def parse_pattern(text: str) -> Pattern:
    """Raises ValueError, saying why, for a pattern that cannot be used."""
    if code := re.fullmatch(r"code:([0-9]{6})", text):
        alone = rf"^{code[1]}$"
        introduced = rf"(?:{_BEFORE_CODE}){code[1]}(?![0-9A-Za-z]|\.[0-9])"
        return Pattern(text, code[1], f"{introduced}|{alone}")
    parts = _PART.split(text)
    needle = max((piece for literal in parts[::2] for piece in _ESCAPED.split(literal)), key=len)
    if len(needle.strip().encode()) < _SHORTEST_NEEDLE:
        raise ValueError(f"{text!r} needs at least {_SHORTEST_NEEDLE} characters of plain text in a row")
    expression = "".join(_special(part) if i % 2 else re.escape(part) for i, part in enumerate(parts))
    start = r"(?<![A-Za-z0-9])" if re.match(r"[A-Za-z0-9{]", text) else ""
    end = r"(?![0-9])" if text[-1].isdigit() else ""
    pattern = Pattern(text, needle, start + expression + end)
    if any(":" in part for part in parts[1::2]) or len(set(parts[1::2])) < len(parts[1::2]):
        try:
            _compiled(pattern.expression)
        except re.error as error:
            raise ValueError(f"{text!r} is not valid: {error.msg}") from None
    return pattern


def _special(part: str) -> str:
    if part == "...":
        return _GAP
    name, _, expression = part[1:-1].partition(":")
    return f"(?P<{name}>{expression or _WORD})"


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
    timeout: bool = False
    """Whether the finding is about a wait that runs out. Bisect takes such a failure for a hang."""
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
