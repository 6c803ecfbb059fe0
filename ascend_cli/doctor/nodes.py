"""Where several machines differ, from the saved `--json` of `ascend doctor` and `ascend soc`."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from pydantic import BaseModel

from ascend_cli.base import output
from ascend_cli.base.errors import UsageError
from ascend_cli.base.files import FileFormat
from ascend_cli.base.findings import Finding, Severity
from ascend_cli.knowledge.load import Knowledge

# pdsh and clush put the node's name before its line.
_OBJECT = re.compile(r'^(?:[\w.-]+: )?(\{)\s*"', re.MULTILINE)
_OURS = re.compile(r'"(?:findings|supported)"\s*:')
_SAVE_AGAIN = "Save it again with `ascend doctor --json > node.json`."
_MUST_MATCH = (
    *("family", "built_for", "architecture"),
    *("cann", "torch", "torch-npu", "vllm", "vllm-ascend", "ray"),
    *("HCCL_OP_EXPANSION_MODE", "HCCL_BUFFSIZE", "HCCL_ALGO", "HCCL_DETERMINISTIC"),
)
_ADDRESSES = ("HCCL_IF_IP", "VLLM_HOST_IP")
# These variables differ between nodes by design, so only whether they are set is compared.
_PER_NODE = re.compile(r"HCCL_IF_IP|VLLM_HOST_IP|.*_SOCKET_IFNAME|.*VISIBLE_DEVICES|.*_RANK(_LOCAL)?")
_ABSENT = "-"


class Description(BaseModel):
    """What `Environment.to_json` wrote. Keys that a later version adds are ignored."""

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


_DOCTOR_RESULT = FileFormat("saved result", output.SCHEMA, _Saved, _SAVE_AGAIN, version_key="schema")
_SOC_RESULT = FileFormat("saved result", output.SCHEMA, Description, _SAVE_AGAIN, version_key="schema")


@dataclass(frozen=True)
class SavedNode:
    source: str
    description: Description
    findings: tuple[Finding, ...] = ()


def take_saved(source: str, text: str) -> tuple[list[SavedNode], str]:
    """The results of `ascend doctor --json` and `ascend soc --json` in a text, and the text without them."""
    nodes, rest, position = [], "", 0
    while found := _OBJECT.search(text, position):
        try:
            data, end = json.JSONDecoder().raw_decode(text, found.start(1))
        except (ValueError, RecursionError):
            if re.match(r'\{\s*"schema"', text[found.start(1) :]) and _OURS.search(text, found.end()):
                message = f"Cannot use {source}: its JSON is cut short or damaged."
                raise UsageError(message, _SAVE_AGAIN) from None
            data, end = {}, found.end()
        ours = "schema" in data and data.keys() & {"findings", "supported"}
        nodes += _nodes(source, data) if ours else []
        rest += text[position : found.start() if ours else end]
        position = end
    return nodes, rest + text[position:]


def _nodes(source: str, data: Mapping[str, object]) -> list[SavedNode]:
    if "findings" not in data:
        chips = data.get("chips")
        count = len(chips) if isinstance(chips, list) else None
        return [SavedNode(source, _SOC_RESULT.parse({**data, "chips": count}, source))]
    saved = _DOCTOR_RESULT.parse(data, source)
    first, *others = saved.hosts or [Description()]
    return [SavedNode(source, first, tuple(saved.findings)), *(SavedNode(source, other) for other in others)]


def compare_nodes(nodes: Sequence[SavedNode], knowledge: Knowledge) -> Iterator[Finding]:
    """Report where the nodes differ, and then each problem with the nodes that have it."""
    named = dict(zip(_labels(nodes), nodes, strict=True))
    facts = {label: _facts(node.description) for label, node in named.items()}
    if len(nodes) > 1:
        if blank := [label for label in named if not any(facts[label].values())]:
            yield knowledge.skipped("nodes", "no_description", name=", ".join(blank))
        differences = [*_differences(facts, knowledge), *_shared_addresses(named, knowledge)]
        yield from differences
        if not differences and not blank:
            yield knowledge.finding("nodes-agree", ", ".join(named), count=len(nodes))
    shared: dict[tuple[str, str, Severity], tuple[Finding, list[str]]] = {}
    for label, node in named.items():
        for finding in node.findings:
            if finding.severity is not Severity.INFO:
                shared.setdefault((finding.id, finding.title, finding.severity), (finding, []))[1].append(
                    label
                )
    for finding, labels in shared.values():
        yield replace(finding, title=f"{', '.join(dict.fromkeys(labels))}: {finding.title}")


def _labels(nodes: Sequence[SavedNode]) -> list[str]:
    """Name the nodes by file, since a container's name says little, or else by host name or number."""
    for labels in ([node.source for node in nodes], [node.description.name for node in nodes]):
        if len(set(labels) - {""}) == len(nodes):
            return labels
    return [f"{node.source} #{number}" for number, node in enumerate(nodes, 1)]


def _facts(node: Description) -> dict[str, Mapping[str, str] | None]:
    """Group a node's facts by kind. A kind that is not known is None, and makes no difference."""
    hardware = node.model_dump(exclude={"name", "versions", "variables"}, exclude_none=True)
    if node.chip_memory_mb:
        # The chips of one model differ by a few hundred MB.
        hardware["chip_memory_mb"] = f"~{round(node.chip_memory_mb / 4096) * 4096}"
    variables = {k: "set" if _PER_NODE.fullmatch(k) else v for k, v in (node.variables or {}).items()}
    return {
        "hardware": {name: str(value) for name, value in hardware.items()} or None,
        "version": node.versions,
        "variable": None if node.variables is None else variables,
    }


def _differences(
    facts: Mapping[str, Mapping[str, Mapping[str, str] | None]], knowledge: Knowledge
) -> Iterator[Finding]:
    for kind in ("hardware", "version", "variable"):
        known = {label: values for label, node in facts.items() if (values := node[kind]) is not None}
        for name in dict.fromkeys(name for values in known.values() for name in values):
            groups: dict[str, list[str]] = {}
            for label, values in known.items():
                if kind != "hardware" or name in values:
                    groups.setdefault(values.get(name, _ABSENT), []).append(label)
            if len(groups) > 1:
                # The odd ones out come first.
                ordered = sorted(groups.items(), key=lambda group: len(group[1]))
                builds_only = kind == "version" and len({value.partition("+")[0] for value in groups}) == 1
                grave = (name in _MUST_MATCH and not builds_only) or _pythons_differ(name, groups)
                yield knowledge.finding(
                    f"nodes-differ-{kind}",
                    "\n".join(f"{', '.join(labels)}: {value}" for value, labels in ordered),
                    Severity.ERROR if grave else Severity.WARNING,
                    name=name,
                    values=" / ".join(value[:60] for value, _ in ordered),
                )


def _pythons_differ(name: str, groups: Mapping[str, object]) -> bool:
    return name == "python" and len({tuple(version.split(".")[:2]) for version in groups}) > 1


def _shared_addresses(nodes: Mapping[str, SavedNode], knowledge: Knowledge) -> Iterator[Finding]:
    for name in _ADDRESSES:
        by_address: dict[str, list[str]] = {}
        for label, node in nodes.items():
            if address := (node.description.variables or {}).get(name):
                by_address.setdefault(address, []).append(label)
        for address, labels in by_address.items():
            if len(labels) > 1:
                yield knowledge.finding(
                    "nodes-share-address", f"{', '.join(labels)}: {name}={address}", name=name
                )
