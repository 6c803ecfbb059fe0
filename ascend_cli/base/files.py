"""Reading a small YAML file as people save and paste it."""

import re
import textwrap
from pathlib import Path
from typing import Any

import yaml

from ascend_cli.base.errors import UsageError
from ascend_cli.base.text import read_text

_MOST_BYTES = 2**18
_MOST_VALUES = 20_000
_FENCED = re.compile(r"^[ \t]*```[\w ]*\n(.*?)^[ \t]*```", re.DOTALL | re.MULTILINE)
_NUMBERS = ("tag:yaml.org,2002:int", "tag:yaml.org,2002:float")


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        """PyYAML would let the last of two equal keys win without a word."""
        seen = set()
        for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
            if key.value in seen:
                raise yaml.MarkedYAMLError(
                    problem=f"`{key.value}` is given twice", problem_mark=key.start_mark
                )
            seen.add(key.value)
        return super().construct_mapping(node, deep)

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        """Dates, `010`, `1:30` and `off` stay as written: YAML 1.1 would change what the engine is given."""
        tag = super().resolve(kind, value, implicit)  # type: ignore[no-untyped-call]
        odd_number = tag in _NUMBERS and re.search(r"[:_n]|^0[0-9]", value.lower())
        return (
            "tag:yaml.org,2002:str"
            if odd_number or str(value).lower() in ("on", "off") or tag.endswith(":timestamp")
            else tag
        )


def read_mapping(path: Path, what: str) -> dict[str, Any]:
    text = read_text(path, _MOST_BYTES)
    if fenced := _FENCED.search(text):
        text = "\n" * text.count("\n", 0, fenced.start(1)) + fenced[1]
    try:
        content = yaml.load(textwrap.dedent(text), _Loader)
        too_many = _count(content, _MOST_VALUES) > _MOST_VALUES
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UsageError(
            f"{path}{line}: this {what} is not valid YAML: {error.problem}.",
            "Indent with spaces, begin a title or comment with #, and quote values that hold : or {.",
        ) from None
    except (yaml.YAMLError, RecursionError, ValueError):
        raise UsageError(
            f"{path} cannot be read as YAML.", f"Check that it is the {what} you meant."
        ) from None
    if too_many:
        raise UsageError(f"{path} expands to more than {_MOST_VALUES} values.", "Use fewer YAML aliases.")
    if not isinstance(content, dict):
        raise UsageError(
            f"{path} is no {what}: it has no `key: value` lines.", "Check that it is the right file."
        )
    return {str(key): value for key, value in content.items()}


def _count(value: object, most: int) -> int:
    total = 1
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        if total > most:
            break
        total += _count(item, most - total)
    return total
