"""Reading structured files: the one YAML reader, and the one loader of versioned formats.

A stored format declares itself once, and gets its version check, migrations and error messages from here:

    PLAN = FileFormat("plan", 2, Plan, fix="Save it again.", migrations={1: _plan_from_version_1})
    plan = PLAN.load(path)                 # a file
    plan = PLAN.parse(data, "line 3")      # data that is already parsed

Values arrive exactly as they were written. Only the layout around them is repaired, as after a paste.
This module imports pydantic only when something is validated.
"""

import dataclasses
import functools
import json
import re
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar, get_args, get_type_hints

import yaml

from ascend_cli.base.errors import UsageError
from ascend_cli.base.names import nearest
from ascend_cli.base.text import plain_line_ends, read_verbatim, repair_json, source_name, without_colours

if TYPE_CHECKING:
    from pydantic import TypeAdapter, ValidationError

T = TypeVar("T")
Migration = Callable[[dict[str, Any]], dict[str, Any]]

MOST_LEVELS = 100
TOO_DEEP = f"it is nested more than {MOST_LEVELS} levels deep"

_MOST_BYTES = 2**18
_MOST_FROM_ALIASES = 2**17
_MOST_ERRORS_LISTED = 5
_FENCED = re.compile(r"^[ \t]*```[\w ]*\n(.*?)^[ \t]*```", re.DOTALL | re.MULTILINE)
_INDENTATION = re.compile(r"^[ \xa0\u200b\ufeff]+", re.MULTILINE)
_AS_INDENTATION = str.maketrans("\xa0", " ", "\u200b\ufeff")
_NUMBER_TAGS = ("tag:yaml.org,2002:int", "tag:yaml.org,2002:float")
_UNKNOWN_KEY_ERRORS = ("extra_forbidden", "unexpected_keyword_argument")


@dataclass(frozen=True)
class FileFormat(Generic[T]):
    """A stored format. Every method raises `UsageError`, whose message names the file or `where`."""

    name: str
    """What messages call such a file, as in "is not a recipe"."""
    version: int
    """The version that this release writes."""
    model: type[T]
    """Any type that pydantic can validate. It is given the data with its version key."""
    fix: str
    """What the user should do about a file that cannot be used."""
    migrations: Mapping[int, Migration] = field(default_factory=dict)
    """`migrations[n]` turns data of version n into data of version n + 1."""
    syntax: Literal["json", "yaml"] = "json"
    version_key: str = "version"
    kind: str | None = None
    """The value of the key `kind`, in a format that marks its files so."""
    most_bytes: int = 16 * 2**20

    def load(self, source: str | Path) -> T:
        """Read, migrate and validate a file, or standard input for `-`."""
        return self.validate(self.read(source), source_name(source))

    def parse(self, data: object, where: str) -> T:
        """Migrate and validate data that is already parsed."""
        return self.validate(self.migrate(data, where), where)

    def read(self, source: str | Path) -> dict[str, Any]:
        """Return a file's data at the current version, for a caller that adjusts it before `validate`."""
        if self.syntax == "yaml":
            data = read_mapping(source, self.name, self.most_bytes)
        else:
            data = self._read_json(source)
        return self.migrate(data, source_name(source))

    def migrate(self, data: object, where: str) -> dict[str, Any]:
        """Check the version of parsed data, and return a copy at the current version."""
        if not isinstance(data, dict) or (self.kind and data.get("kind") != self.kind):
            raise UsageError(f"{where} is not a {self.name}.", self.fix)
        if is_too_deep(data):
            raise UsageError(f"{where} is not a {self.name}: {TOO_DEEP}.", self.fix)
        if (stated := data.get(self.version_key)) is None:
            raise UsageError(f"{where} has no `{self.version_key}`, so it is not a {self.name}.", self._start)
        version = int(number[1]) if (number := re.fullmatch(r"([0-9]{1,9})(\.0)?", str(stated))) else 0
        steps = range(version, self.version)
        if version > self.version or not all(step in self.migrations for step in steps):
            raise UsageError(
                f"{where} is a {self.name} of {self.version_key} {stated}, "
                f"and this ascend reads {self.version_key} {self.version}.",
                "Upgrade ascend-npu-cli." if version > self.version else self.fix,
            )
        migrated = dict(data)
        for step in steps:
            try:
                migrated = self.migrations[step](migrated)
            except (LookupError, TypeError, ValueError, AttributeError) as error:
                raise UsageError(
                    f"{where} is not a valid {self.name} of {self.version_key} {version}.", self.fix
                ) from error
        return {**migrated, self.version_key: self.version}

    def validate(self, data: object, where: str) -> T:
        """Validate data that is at the current version."""
        from pydantic import ValidationError

        try:
            return self._adapter.validate_python(data)
        except ValidationError as error:
            raise UsageError(f"{where}: {describe_errors(error, self.model)}", self.fix) from None

    @functools.cached_property
    def _adapter(self) -> "TypeAdapter[T]":
        from pydantic import TypeAdapter

        return TypeAdapter(self.model)

    @property
    def _start(self) -> str:
        """The fix for a missing version. People write the YAML formats, and ascend writes the others."""
        if self.syntax == "yaml":
            return f"If it is meant as one, begin it with `{self.version_key}: {self.version}`."
        return self.fix

    def _read_json(self, source: str | Path) -> Any:
        text, name = read_verbatim(source, self.most_bytes), source_name(source)
        if text.startswith("version https://git-lfs"):
            raise UsageError(f"{name} is a Git LFS pointer, not a {self.name}.", "Run `git lfs pull`.")
        try:
            return json.loads(repair_json(text))
        except RecursionError:
            raise UsageError(f"{name} is not a {self.name}: {TOO_DEEP}.", self.fix) from None
        except ValueError as error:
            ours = f'"{self.kind or self.version_key}"' in text
            state = "damaged or cut short" if ours else f"not a {self.name}"
            raise UsageError(f"{name} is {state}: it is not JSON ({error}).", self.fix) from None


def is_too_deep(value: object) -> bool:
    """Tell whether parsed data is nested past the limit. Code that copies or prints it would overflow."""
    level = [value] if isinstance(value, dict | list | tuple) else []
    for _ in range(MOST_LEVELS):
        if not level:
            break
        level = [
            item
            for outer in level
            for item in (outer.values() if isinstance(outer, dict) else outer)
            if isinstance(item, (dict, list, tuple))
        ]
    return bool(level)


def describe_errors(error: "ValidationError", model: object) -> str:
    """Word pydantic's errors as sentences. Unknown keys come first, since a typo causes the other errors."""
    problems = sorted(error.errors(), key=lambda problem: problem["type"] not in _UNKNOWN_KEY_ERRORS)
    return " ".join(_describe(problem, model) for problem in problems[:_MOST_ERRORS_LISTED])


def _describe(problem: Mapping[str, Any], model: object) -> str:
    location = problem["loc"]
    key = ".".join(map(str, location))
    if problem["type"] in _UNKNOWN_KEY_ERRORS:
        near = nearest(str(location[-1]), _keys_at(model, location[:-1]))
        return f"Unknown key `{key}`. Did you mean `{near}`?" if near else f"Unknown key `{key}`."
    if problem["type"] == "missing":
        return f"`{key}` is missing."
    if problem["type"] in ("tuple_type", "list_type"):
        return f"`{key}` must be a list, such as [a, b]."
    message: str = problem["msg"].removeprefix("Value error, ")
    if not message.endswith((".", "?")):
        message += "."
    return f"`{key}`: {message}" if key else message


def _keys_at(model: object, location: Sequence[str | int]) -> list[str]:
    """Return the keys that `model` allows at a location. List indexes and dictionary keys are passed over."""
    tables = list(_field_tables(model))
    for step in location:
        inner = [table for outer in tables if step in outer for table in _field_tables(outer[str(step)])]
        tables = inner or tables
    return [key for table in tables for key in table]


def _field_tables(annotation: Any) -> Iterator[dict[str, Any]]:
    """Yield the keys, with their types, of each model or dataclass that an annotation names."""
    if arguments := get_args(annotation):
        for argument in arguments:
            yield from _field_tables(argument)
    elif isinstance(annotation, type) and hasattr(annotation, "model_fields"):
        yield {info.alias or name: info.annotation for name, info in annotation.model_fields.items()}
    elif isinstance(annotation, type) and dataclasses.is_dataclass(annotation):
        yield get_type_hints(annotation)


class _TooLarge(Exception):
    """A YAML document is past a limit. The message continues a sentence that begins with the file's name."""


# libyaml's parser is several times faster. PyYAML's wheels have it, but a build from source may not.
class _StrictLoader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        """Refuse a repeated key, where PyYAML would silently keep the last value."""
        seen = set()
        for key, _ in node.value if isinstance(node, yaml.MappingNode) else ():
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(
                        problem=f"`{key.value}` is given twice", problem_mark=key.start_mark
                    )
                seen.add(key.value)
        return super().construct_mapping(node, deep)

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        """Keep dates, `010`, `1:30` and `off` as text. YAML 1.1 would change what the engine is given."""
        tag = super().resolve(kind, value, implicit)
        if (
            (tag in _NUMBER_TAGS and re.search(r"[:_n]|^0[0-9]", value.lower()))
            or (tag.endswith(":bool") and value.lower() in ("on", "off"))
            or tag.endswith(":timestamp")
        ):
            return "tag:yaml.org,2002:str"
        return tag


def read_mapping(source: str | Path, what: str, most_bytes: int = _MOST_BYTES) -> dict[str, Any]:
    """Read a YAML file of `key: value` lines. `what` is the name that messages give to such a file."""
    text, name = read_verbatim(source, most_bytes), source_name(source)
    try:
        content = _parse_yaml(text)
    except _TooLarge as error:
        raise UsageError(f"{name} {error}.", "Use fewer YAML aliases and less nesting.") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UsageError(
            f"{name}{line}: this {what} is not valid YAML: {error.problem}.",
            "Indent with spaces, begin a title or comment with #, and quote values that hold : or {.",
        ) from None
    except (yaml.YAMLError, RecursionError, ValueError, LookupError, AttributeError):
        raise UsageError(
            f"{name} cannot be read as YAML.", f"Check that it is the {what} you meant."
        ) from None
    if is_too_deep(content):
        raise UsageError(f"{name} is no {what}: {TOO_DEEP}.", "Use fewer YAML aliases and less nesting.")
    if not isinstance(content, dict):
        raise UsageError(
            f"{name} is no {what}: it has no `key: value` lines.", "Check that it is the right file."
        )
    return {str(key): value for key, value in content.items()}


def _parse_yaml(text: str) -> Any:
    """Parse a file or a paste. A code fence is looked into only if the whole text is not YAML."""
    text = _INDENTATION.sub(
        lambda found: found[0].translate(_AS_INDENTATION), plain_line_ends(without_colours(text))
    )
    try:
        return _load_yaml(textwrap.dedent(text))
    except (yaml.scanner.ScannerError, yaml.parser.ParserError) as error:
        fenced = _FENCED.search(text)
        if not fenced or _is_inside_a_value(fenced, error):
            raise
    # Blank lines keep the line numbers of errors true.
    inside = "\n" * text.count("\n", 0, fenced.start(1)) + textwrap.dedent(fenced[1])
    return _load_yaml(inside)


def _load_yaml(text: str) -> Any:
    _check_limits(text.replace("\xa0", " "))
    return yaml.load(_plain_spaces_between_values(text), _StrictLoader)


def _check_limits(text: str) -> None:
    """Measure a document from its events, as if every alias were written out, before anything is built.

    libyaml overflows the C stack when it builds deep nesting, and PyYAML expands each merge key in full.
    """
    most = 2 * len(text) + _MOST_FROM_ALIASES
    size = 0
    sizes: dict[str | None, int] = {}
    open_collections: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, _StrictLoader):
        if isinstance(event, yaml.AliasEvent):
            if any(anchor == event.anchor for anchor, _ in open_collections):
                raise _TooLarge("cannot be read, since a value holds an alias of itself")
            size += sizes.get(event.anchor, 0)
        elif isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = 1 + len(event.value)
            size += sizes[event.anchor]
        elif isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, size))
            size += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = open_collections.pop()
            sizes[anchor] = size - before
        if len(open_collections) > MOST_LEVELS:
            raise _TooLarge(f"is nested more than {MOST_LEVELS} levels deep")
        if size > most:
            raise _TooLarge(f"expands to more than {most} characters")


def _is_inside_a_value(fenced: re.Match[str], error: yaml.MarkedYAMLError) -> bool:
    """A fence that follows `key: |` is an example in a value, if the parser got past it."""
    before = fenced.string[: fenced.start()]
    passed = error.problem_mark is not None and error.problem_mark.line > before.count("\n")
    return passed and bool(re.search(r" [|>][+-]?$", before, re.MULTILINE))


def _plain_spaces_between_values(text: str) -> str:
    """Replace the no-break spaces that stand outside keys and values, where YAML needs plain ones."""
    if "\xa0" not in text:
        return text
    spaced = text.replace("\xa0", " ")
    characters = list(spaced)
    for token in yaml.scan(spaced, yaml.SafeLoader):
        if isinstance(token, yaml.ScalarToken):
            span = slice(token.start_mark.index, token.end_mark.index)
            characters[span] = text[span]
    return "".join(characters)
