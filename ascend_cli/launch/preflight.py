"""The checks before a start on several nodes: where their descriptions differ, and what fails on one."""

import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from ascend_cli.base.findings import Finding, Severity, by_severity
from ascend_cli.hardware.families import Family
from ascend_cli.hardware.hccn import NpuPort
from ascend_cli.knowledge.load import Knowledge
from ascend_cli.launch.network import ADDRESS_VARIABLES, INTERFACE_VARIABLES, is_loopback
from ascend_cli.launch.node_description import KV_PORT_KEY, SHAPE_FLAGS, WEIGHTS, Description, Part

K = TypeVar("K", bound=Hashable)
Nodes = Mapping[str, Description]

_HARDWARE = {"architecture", "family", "soc", "chips", "chip_memory_mb", "built_for"}
_MUST_MATCH = (
    *("family", "built_for", "architecture"),
    *("cann", "torch", "torch-npu", "vllm", "vllm-ascend", "ray"),
    *("HCCL_OP_EXPANSION_MODE", "HCCL_BUFFSIZE", "HCCL_ALGO", "HCCL_DETERMINISTIC"),
    *(f"--{name}" for name in SHAPE_FLAGS),
)
# These variables differ between nodes by design, so only whether they are set is compared.
_PER_NODE = re.compile(r"HCCL_IF_IP|VLLM_HOST_IP|.*_SOCKET_IFNAME|.*VISIBLE_DEVICES|.*_RANK(_LOCAL)?")
_ABSENT = "-"
_MOST_LINES = 8


def check_nodes(
    nodes: Nodes, knowledge: Knowledge, engines: Mapping[str, str] | None = None
) -> list[Finding]:
    """Only what differs or fails, errors first.

    `engines` names the engine of each node, where there are several, as for prefill and decode. Those may
    differ in their settings. Other differences between them are warnings.
    """
    by_engine = _grouped(((engines or {}).get(name, ""), name) for name in nodes)
    findings: list[Finding] = []
    for names in by_engine.values():
        own = {name: nodes[name] for name in names}
        findings += _differences(own, ("hardware", "version", "variable", "flag"), knowledge)
        findings += [*_model_files(own, knowledge), *_meeting(own, knowledge), *_loopback(own, knowledge)]
    firsts = {names[0]: nodes[names[0]] for names in by_engine.values()}
    between = (*_differences(firsts, ("version",), knowledge), *_model_files(firsts, knowledge))
    findings += [
        replace(each, severity=Severity.WARNING) for each in between if each.severity is not Severity.SKIPPED
    ]
    if len(by_engine) > 1:
        findings += _kv_addresses(nodes, knowledge)
    for check in (_shared_addresses, _interfaces, _ports, _shared_chips, _npu_links, _npu_settings):
        findings += check(nodes, knowledge)
    return by_severity(findings)


def is_blank(node: Description) -> bool:
    return not any(_facts(node).values())


def _grouped(pairs: Iterable[tuple[K, str]]) -> dict[K, list[str]]:
    """The names by key, with the odd ones out first."""
    groups: dict[K, list[str]] = {}
    for key, name in pairs:
        groups.setdefault(key, []).append(name)
    return dict(sorted(groups.items(), key=lambda group: len(group[1])))


def _lines(lines: Sequence[str]) -> str:
    more = [f"... (+{len(lines) - _MOST_LINES})"] if len(lines) > _MOST_LINES else []
    return "\n".join([*lines[:_MOST_LINES], *more])


def _by_value(groups: Mapping[str, list[str]]) -> list[str]:
    return [f"{', '.join(names)}: {value}" for value, names in groups.items()]


def _parts(nodes: Nodes) -> dict[str, Part]:
    return {name: node.part for name, node in nodes.items() if node.part}


def _facts(node: Description) -> dict[str, Mapping[str, str] | None]:
    """Group a node's facts by kind. A kind that is not known is None, and makes no difference."""
    hardware = node.model_dump(include=_HARDWARE, exclude_none=True)
    if node.chip_memory_mb:
        # The chips of one model differ by a few hundred MB.
        hardware["chip_memory_mb"] = f"~{round(node.chip_memory_mb / 4096) * 4096}"
    variables = {k: "set" if _PER_NODE.fullmatch(k) else v for k, v in (node.variables or {}).items()}
    return {
        "hardware": {name: str(value) for name, value in hardware.items()} or None,
        "version": node.versions,
        "variable": None if node.variables is None else variables,
        "flag": {f"--{name}": value for name, value in node.part.flags.items()} if node.part else None,
    }


def _differences(nodes: Nodes, kinds: Sequence[str], knowledge: Knowledge) -> Iterator[Finding]:
    facts = {label: _facts(node) for label, node in nodes.items()}
    for kind in kinds:
        known = {label: values for label, node in facts.items() if (values := node[kind]) is not None}
        for name in dict.fromkeys(name for values in known.values() for name in values):
            groups = _grouped(
                (values.get(name, _ABSENT), label)
                for label, values in known.items()
                if kind != "hardware" or name in values
            )
            if len(groups) > 1:
                builds_only = kind == "version" and len({value.partition("+")[0] for value in groups}) == 1
                grave = (name in _MUST_MATCH and not builds_only) or _pythons_differ(name, groups)
                yield knowledge.finding(
                    f"nodes-differ-{kind}",
                    "\n".join(_by_value(groups)),
                    Severity.ERROR if grave else Severity.WARNING,
                    name=name,
                    values=" / ".join(value[:60] for value in groups),
                )


def _pythons_differ(name: str, groups: Mapping[str, object]) -> bool:
    return name == "python" and len({tuple(version.split(".")[:2]) for version in groups}) > 1


def _model_files(nodes: Nodes, knowledge: Knowledge) -> Iterator[Finding]:
    parts = _parts(nodes)
    models = {name: part.model for name, part in parts.items() if part.model is not None}
    if len(parts) > 1 and (without := [name for name in parts if name not in models]):
        yield knowledge.skipped("model-files", "model_not_on", name=", ".join(without))
    differing = {}
    for file in sorted({file for model in models.values() for file in model}):
        if len(groups := _grouped((model.get(file, _ABSENT), name) for name, model in models.items())) > 1:
            differing[file] = f"{file}: {'; '.join(_by_value(groups))}"
    if differing:
        grave = [file for file in differing if file == "config.json" or file.endswith(WEIGHTS)]
        files = list(dict.fromkeys([*grave, *differing]))
        yield knowledge.finding(
            "nodes-differ-model",
            _lines([differing[file] for file in files]),
            Severity.ERROR if grave else Severity.WARNING,
            name=", ".join(files[:3]) + (", ..." if len(files) > 3 else ""),
        )


def _on_one_network(nodes: Iterable[Description]) -> bool:
    """Whether these nodes have the same interfaces. Results of an earlier version have only a host name."""
    keys = {(node.network,) if node.network else (node.kernel, node.name) for node in nodes}
    return len(keys) == 1 and keys != {(None, "")}


def _shared_addresses(nodes: Nodes, knowledge: Knowledge) -> Iterator[Finding]:
    for name in ADDRESS_VARIABLES:
        given = (((node.variables or {}).get(name), label) for label, node in nodes.items())
        for address, labels in _grouped(given).items():
            sharing = [nodes[label] for label in labels]
            # For a launch, `_loopback` and `_interfaces` say more exactly which node is wrong.
            if not address or len(labels) < 2 or all(node.part for node in sharing):
                continue
            known = is_loopback(address) or all(node.network for node in sharing)
            if not (known and _on_one_network(sharing)):
                evidence = f"{', '.join(labels)}: {name}={address}"
                yield knowledge.finding("nodes-share-address", evidence, name=name)


def _loopback(nodes: Nodes, knowledge: Knowledge) -> Iterator[Finding]:
    parts = _parts(nodes)
    if len(parts) < 2 or _on_one_network(nodes.values()):
        return
    lines, by_name = [], []
    for label, part in parts.items():
        variables = nodes[label].variables or {}
        for name in (*ADDRESS_VARIABLES, *INTERFACE_VARIABLES):
            value = variables.get(name, "")
            if (addresses := part.interfaces.get(value, [value])) and all(map(is_loopback, addresses)):
                lines.append(f"{label}: {name}={value}")
        if part.meeting and is_loopback(part.meeting[2] or part.meeting[1]):
            lines.append(f"{label}: {part.meeting[0]} {part.meeting[1]}")
        if not variables.get("GLOO_SOCKET_IFNAME") and is_loopback(part.host_address or "localhost"):
            by_name.append(f"{label}: {nodes[label].name} = {part.host_address or _ABSENT}")
    if lines:
        yield knowledge.finding("nodes-use-loopback", _lines(lines))
    if by_name:
        yield knowledge.finding("node-name-is-loopback", _lines(by_name))


def _kv_addresses(nodes: Nodes, knowledge: Knowledge) -> Iterator[Finding]:
    """A Mooncake producer tells the other roles to fetch its KV from what vLLM takes for its address."""
    if _on_one_network(nodes.values()):
        return
    for label, part in _parts(nodes).items():
        if KV_PORT_KEY not in part.listens.values():
            continue
        given = (nodes[label].variables or {}).get("VLLM_HOST_IP")
        if given and (is_loopback(given) or given == "0.0.0.0"):
            seen, severity = f"VLLM_HOST_IP={given}", Severity.ERROR
        elif not (given or part.has_default_route):
            # vLLM would still find an address by a default route of IPv6.
            seen, severity = "no VLLM_HOST_IP, and no default route", Severity.WARNING
        else:
            continue
        yield knowledge.finding("kv-address-is-local", f"{label}: {seen}\n{_listed(label, part)}", severity)


def _meeting(nodes: Nodes, knowledge: Knowledge) -> Iterator[Finding]:
    parts = _parts(nodes)
    for ranks, labels in _grouped((part.ranks, label) for label, part in parts.items()).items():
        if ranks and len(labels) > 1:
            yield knowledge.finding("nodes-share-ranks", f"{', '.join(labels)}: {ranks}", name=ranks)
    first = next((label for label, part in parts.items() if part.is_first), None)
    if first is None:
        return
    own = {address for addresses in parts[first].interfaces.values() for address in addresses}
    lines = [
        f"{label}: {part.meeting[0]} {part.meeting[1]}"
        for label, part in parts.items()
        if part.meeting
        and (address := part.meeting[2] or part.meeting[1]) not in own
        and not is_loopback(address)
    ]
    if lines:
        yield knowledge.finding(
            "nodes-miss-first", _lines([*lines, _listed(first, parts[first])]), name=first
        )


def _listed(label: str, part: Part) -> str:
    shown = (f"{name} {addresses[0]}" for name, addresses in part.interfaces.items() if addresses)
    return f"{label}: {', '.join(shown)}"[:400]


def _chosen(name: str, value: str, interfaces: Iterable[str]) -> list[str]:
    """The interfaces that a variable chooses. It chooses none if it names one that is not there."""
    if name != "HCCL_SOCKET_IFNAME":
        return value.split(",") if set(value.split(",")) <= set(interfaces) else []
    # HCCL takes prefixes, whole names after `=`, and after `^` those to leave out.
    listed = value.removeprefix("^")
    words = tuple(listed.removeprefix("=").split(","))
    fits: Callable[[str], bool] = (
        words.__contains__ if listed.startswith("=") else lambda it: it.startswith(words)
    )
    return [interface for interface in interfaces if fits(interface) != value.startswith("^")]


def _interfaces(nodes: Nodes, knowledge: Knowledge) -> Iterator[Finding]:
    absent, foreign = [], []
    for label, part in _parts(nodes).items():
        given = {name: value for name, value in (nodes[label].variables or {}).items() if value}
        own = {address.partition("%")[0] for addresses in part.interfaces.values() for address in addresses}
        usable = [name for name, addresses in part.interfaces.items() if addresses]
        if wrong := [n for n in INTERFACE_VARIABLES if n in given and not _chosen(n, given[n], usable)]:
            absent += [
                f"{label}: {' '.join(f'{name}={given[name]}' for name in wrong)}",
                _listed(label, part),
            ]
        if wrong := [n for n in ADDRESS_VARIABLES if n in given and _is_foreign(given[n], own)]:
            foreign += [
                f"{label}: {' '.join(f'{name}={given[name]}' for name in wrong)}",
                _listed(label, part),
            ]
    if absent:
        yield knowledge.finding("node-lacks-interface", _lines(absent))
    if foreign:
        yield knowledge.finding("node-lacks-address", _lines(foreign))


def _is_foreign(value: str, own: set[str]) -> bool:
    is_number = re.fullmatch(r"[0-9.]+|.*:.*", value) is not None
    return is_number and value.partition("%")[0] not in own and not is_loopback(value) and value != "0.0.0.0"


def _ports(nodes: Nodes, knowledge: Knowledge) -> Iterator[Finding]:
    parts = _parts(nodes)
    busy = [
        f"{label}: {port} ({part.listens.get(port)})" for label, part in parts.items() for port in part.busy
    ]
    if busy:
        yield knowledge.finding("node-port-busy", _lines(busy))
    wanted = _grouped(
        ((nodes[label].network or label, port), f"{label} ({flag})")
        for label, part in parts.items()
        for port, flag in part.listens.items()
    )
    if twice := [f"{port}: {', '.join(who)}" for (_, port), who in wanted.items() if port and len(who) > 1]:
        yield knowledge.finding("nodes-share-port", _lines(twice))


def _shared_chips(nodes: Nodes, knowledge: Knowledge) -> Iterator[Finding]:
    parts = _parts(nodes)
    wanted = _grouped(
        ((nodes[label].kernel or label, chip), label) for label in parts for chip in parts[label].chips
    )
    if twice := [f"{chip}: {', '.join(labels)}" for (_, chip), labels in wanted.items() if len(labels) > 1]:
        yield knowledge.finding("nodes-share-chip", _lines(twice))


def _npu_ports(nodes: Nodes) -> list[tuple[str, NpuPort]]:
    """Within one machine, chips do not talk through these ports."""
    if len({node.kernel or label for label, node in nodes.items()}) < 2:
        return []
    return [(label, port) for label, node in nodes.items() for port in node.npu_ports]


def _by_node(ports: Iterable[tuple[str, NpuPort, str]]) -> list[str]:
    groups = _grouped(((label, what), str(port.device)) for label, port, what in ports)
    return [f"{label}, NPU {', '.join(devices)}: {what}" for (label, what), devices in groups.items()]


def _npu_links(nodes: Nodes, knowledge: Knowledge) -> Iterator[Finding]:
    ports = _npu_ports(nodes)
    # The A3 nodes of one super pod are joined by HCCS too, and need no other link.
    needed = any(
        node.part and node.part.needs_npu_network and node.family == Family.A2 for node in nodes.values()
    )
    if down := [
        (label, port, f"link status: {port.link}") for label, port in ports if port.link not in (None, "UP")
    ]:
        yield knowledge.finding(
            "npu-link-down", _lines(_by_node(down)), Severity.ERROR if needed else Severity.WARNING
        )
    if bare := [(label, port, "no ip was preset") for label, port in ports if port.address == ""]:
        yield knowledge.finding("npu-without-address", _lines(_by_node(bare)))
    probed = [(label, port) for label, port in ports if port.link == "UP"]
    if ill := [
        (label, port, str(port.health))
        for label, port in probed
        if port.health not in (None, "Success", "Init")
    ]:
        yield knowledge.finding("npu-network-unhealthy", _lines(_by_node(ill)))
    if unread := [(label, port, port.problem) for label, port in ports if port.problem]:
        yield knowledge.skipped("npu-network", "because", reason=_lines(_by_node(unread)))


def _npu_settings(nodes: Nodes, knowledge: Knowledge) -> Iterator[Finding]:
    ports = _npu_ports(nodes)
    tls = [(label, port, f"tls switch[{port.tls:d}]") for label, port in ports if port.tls is not None]
    if len(sides := _grouped((what, label) for label, _, what in tls)) > 1:
        lines = [line for side in sides for line in _by_node(each for each in tls if each[2] == side)]
        needed = any(part.needs_npu_network for part in _parts(nodes).values())
        yield knowledge.finding(
            "npu-tls-differs", _lines(lines), Severity.ERROR if needed else Severity.WARNING
        )
    # Two nodes on one machine may both list a chip.
    chips = {
        (nodes[label].kernel or label, port.device): (label, port) for label, port in ports if port.address
    }
    addresses = _grouped((str(port.address), f"{label} NPU {port.device}") for label, port in chips.values())
    if twice := [
        line for line, who in zip(_by_value(addresses), addresses.values(), strict=True) if len(who) > 1
    ]:
        yield knowledge.finding("npus-share-address", _lines(twice))
