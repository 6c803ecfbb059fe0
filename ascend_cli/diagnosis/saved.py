"""Reading the saved `--json` of `ascend doctor` and `ascend soc`."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass

from pydantic import BaseModel, ValidationError

from ascend_cli import output
from ascend_cli.diagnosis.findings import Finding
from ascend_cli.errors import UsageError

# pdsh and clush put the node's name before its line.
_OBJECT = re.compile(r'^(?:[\w.-]+: )?(\{)\s*"', re.MULTILINE)
_OURS = re.compile(r'"(?:findings|supported)"\s*:')


class Description(BaseModel):
    """`Stack.to_json`, read back. Keys that a later version adds are ignored."""

    name: str = ""
    architecture: str | None = None
    family: str | None = None
    soc: str | None = None
    chips: int | None = None
    chip_memory_mb: int | None = None
    built_for: str | None = None
    versions: dict[str, str] | None = None
    variables: dict[str, str] | None = None


class _Saved(BaseModel):
    hosts: list[Description] = []
    findings: list[Finding] = []


@dataclass(frozen=True)
class Node:
    source: str
    description: Description
    findings: tuple[Finding, ...] = ()


def take_saved(source: str, text: str) -> tuple[list[Node], str]:
    """The results of `ascend doctor --json` and `ascend soc --json` in a text, and the text without them."""
    nodes, rest, position = [], "", 0
    while found := _OBJECT.search(text, position):
        try:
            data, end = json.JSONDecoder().raw_decode(text, found.start(1))
        except (ValueError, RecursionError):
            if re.match(r'\{\s*"schema"', text[found.start(1) :]) and _OURS.search(text, found.end()):
                raise _unusable(source, "its JSON is cut short or damaged") from None
            data, end = {}, found.end()
        ours = "schema" in data and data.keys() & {"findings", "supported"}
        nodes += _nodes(source, data) if ours else []
        rest += text[position : found.start() if ours else end]
        position = end
    return nodes, rest + text[position:]


def _nodes(source: str, data: Mapping[str, object]) -> list[Node]:
    if data["schema"] != output.SCHEMA:
        raise _unusable(source, f"it has schema {data['schema']!r}, and this ascend reads {output.SCHEMA}")
    try:
        if "findings" not in data:
            chips = data.get("chips")
            count = len(chips) if isinstance(chips, list) else None
            return [Node(source, Description.model_validate({**data, "chips": count}))]
        saved = _Saved.model_validate(data)
    except ValidationError as error:
        problem = error.errors()[0]
        raise _unusable(source, f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}") from None
    first, *others = saved.hosts or [Description()]
    return [Node(source, first, tuple(saved.findings)), *(Node(source, other) for other in others)]


def _unusable(source: str, why: str) -> UsageError:
    return UsageError(
        f"Cannot use {source}: {why}.", "Save it again with `ascend doctor --json > node.json`."
    )
