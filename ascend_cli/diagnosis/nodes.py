"""Where several machines differ."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from ascend_cli.diagnosis.findings import Finding, Severity
from ascend_cli.diagnosis.knowledge import Knowledge
from ascend_cli.diagnosis.saved import Description, Node

_MUST_MATCH = (
    *("family", "built_for", "architecture"),
    *("cann", "torch", "torch-npu", "vllm", "vllm-ascend", "ray"),
    *("HCCL_OP_EXPANSION_MODE", "HCCL_BUFFSIZE", "HCCL_ALGO", "HCCL_DETERMINISTIC"),
)
_ADDRESSES = ("HCCL_IF_IP", "VLLM_HOST_IP")
# Their values differ by design, so only whether they are set is compared.
_PER_NODE = re.compile(r"HCCL_IF_IP|VLLM_HOST_IP|.*_SOCKET_IFNAME|.*VISIBLE_DEVICES|.*_RANK(_LOCAL)?")
_ABSENT = "-"


def compare_nodes(nodes: Sequence[Node], knowledge: Knowledge) -> Iterator[Finding]:
    """Where they differ, then each node's own problems, with the nodes that share them."""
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


def _labels(nodes: Sequence[Node]) -> list[str]:
    """Files' names, since a container's own name says little; failing that, host names or numbers."""
    for labels in ([node.source for node in nodes], [node.description.name for node in nodes]):
        if len(set(labels) - {""}) == len(nodes):
            return labels
    return [f"{node.source} #{number}" for number, node in enumerate(nodes, 1)]


def _facts(node: Description) -> dict[str, Mapping[str, str] | None]:
    """By kind. A kind that is None is not known for this node, and so is no difference."""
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


def _shared_addresses(nodes: Mapping[str, Node], knowledge: Knowledge) -> Iterator[Finding]:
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
