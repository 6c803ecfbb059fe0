"""The checks before a start, on descriptions of stand-in hosts. Their network is this machine's loopback."""

import json
import os
import socket

import pytest

from ascend_cli.base.findings import Severity
from ascend_cli.hardware.families import Family
from ascend_cli.hardware.hccn import NpuPort, read_ports
from ascend_cli.hardware.host import Host
from ascend_cli.hardware.inventory import Chip
from ascend_cli.knowledge.load import Language, bundled
from ascend_cli.launch.network import free_port
from ascend_cli.launch.node_description import Description, describe_node, model_fingerprints
from ascend_cli.launch.options import LaunchOptions
from ascend_cli.launch.planner import draft_launch
from ascend_cli.launch.preflight import check_nodes
from ascend_cli.launch.refusals import NODE_REFUSALS
from testkit.launch_fixtures import CONFIG
from testkit.stand_in_host import stand_in_host

ENGLISH, CHINESE = bundled(Language.EN), bundled(Language.ZH)


def describe(root, number, *flags, hccn=None, **variables):
    host = stand_in_host(root, "A2")
    host.hccn_tool(number, hccn)
    host.write("/proc/sys/kernel/random/boot_id", f"boot {number}")
    host.write("model/config.json", json.dumps(CONFIG))
    host.write("model/model.safetensors", "weights")
    words = ("-tp", "4", "--nnodes", "2", "--node-rank", str(number), "--master-addr", "127.0.0.1", *flags)
    options = LaunchOptions(
        str(root / "model"), python=str(host.python), engine_args=(*words, *["--headless"] * number)
    )
    env = {**host.env, "GLOO_SOCKET_IFNAME": "lo", "VLLM_API_KEY": "hunter2hunter2", **variables}
    described = describe_node(draft_launch(options, Host(env, root)))
    return Description.model_validate_json(described.model_dump_json())


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    port = str(free_port())
    return [describe(tmp_path_factory.mktemp("node"), number, "--master-port", port) for number in (0, 1)]


@pytest.fixture
def nodes(pair):
    """Two hosts that are fit to start, with the addresses that a real network would give them."""
    nodes = dict(zip("ab", (node.model_copy(deep=True) for node in pair), strict=True))
    for number, node in enumerate(nodes.values(), 1):
        node.part.interfaces = {"lo": ["127.0.0.1"], "eth0": [f"192.0.2.{number}"]}
        node.part.meeting = ("--master-addr", "192.0.2.1", "192.0.2.1")
        node.variables |= {"GLOO_SOCKET_IFNAME": "eth0", "HCCL_IF_IP": f"192.0.2.{number}"}
    return nodes


def found(nodes, engines=None):
    findings = check_nodes(nodes, ENGLISH, engines)
    for english, chinese in zip(findings, check_nodes(nodes, CHINESE, engines), strict=True):
        assert english.title != chinese.title
        assert "{" not in english.title + chinese.title + chinese.fix
        assert not english.is_error or english.id in NODE_REFUSALS
    return {finding.id: finding for finding in findings}


def test_like_nodes_show_nothing_and_no_secret_travels(nodes, pair):
    assert found(nodes) == {}
    assert "hunter2" not in pair[0].model_dump_json()
    assert pair[1].npu_ports == [NpuPort(n, "UP", "Success", f"10.20.1.1{n}", False) for n in (0, 1)]
    assert (pair[0].versions["cann"], pair[0].versions["driver"]) == ("9.1.0", "25.5.1")


def test_only_nodes_on_one_host_may_use_loopback(pair):
    assert list(found(dict(zip("ab", pair, strict=True)))) == ["nodes-use-loopback"]
    shared = {"network": "one", "variables": {"VLLM_HOST_IP": "127.0.0.1"}}
    together = {name: node.model_copy(update=shared) for name, node in zip("ab", pair, strict=True)}
    assert found(together) == {}
    saved = {name: Description(name="host", variables=shared["variables"]) for name in "ab"}
    assert found(saved) == {}


def port(**facts):
    return [NpuPort(0, **{"link": "UP", "address": "10.20.9.9", **facts})]


BREAKS = {
    "error nodes-differ-version": lambda b: b.versions.update(cann="9.0.1"),
    "warning nodes-differ-version": lambda b: b.versions.update(driver="25.2.0"),
    "error nodes-differ-variable": lambda b: b.variables.update(HCCL_BUFFSIZE="1024"),
    "error nodes-differ-flag": lambda b: b.part.flags.update({"tensor-parallel-size": "2"}),
    "warning nodes-differ-flag": lambda b: b.part.flags.update({"max-num-seqs": "2"}),
    "error nodes-differ-model": lambda b: b.part.model.pop("model.safetensors"),
    "warning nodes-differ-model": lambda b: b.part.model.update({"tokenizer.json": "1 bytes, 0"}),
    "skipped model-files-not-checked": lambda b: setattr(b.part, "model", None),
    "error node-lacks-interface": lambda b: b.variables.update(GLOO_SOCKET_IFNAME="eth0,bond0"),
    "error node-lacks-address": lambda b: b.variables.update(HCCL_IF_IP="192.0.2.1"),
    "error nodes-share-ranks": lambda b: setattr(b.part, "ranks", "--node-rank 0"),
    "warning nodes-miss-first": lambda b: setattr(b.part, "meeting", ("--master-addr", "b", "192.0.2.2")),
    "error npu-link-down": lambda b: setattr(b, "npu_ports", port(link="DOWN", health="Receive timeout")),
    "warning npu-network-unhealthy": lambda b: setattr(b, "npu_ports", port(health="Receive timeout")),
    "warning npu-without-address": lambda b: setattr(b, "npu_ports", port(address="", health="Init")),
    "warning npus-share-address": lambda b: setattr(b, "npu_ports", port(address="10.20.0.11")),
    "error npu-tls-differs": lambda b: setattr(b, "npu_ports", port(tls=True)),
    "skipped npu-network-not-checked": lambda b: setattr(b, "npu_ports", [NpuPort(0, problem="no tool")]),
}


@pytest.mark.parametrize("expected", BREAKS)
def test_one_break_gives_one_finding_that_names_its_node(nodes, expected):
    BREAKS[expected](nodes["b"])
    [finding] = found(nodes).values()
    assert f"{finding.severity.value} {finding.id}" == expected
    assert "b" in (finding.evidence or finding.cause).replace(":", " ").replace(",", " ").split()


@pytest.mark.parametrize(
    ("value", "fits"),
    [("eth", True), ("=eth", False), ("=eth0,x", True), ("^lo", True), ("^=lo,eth0", False), ("enp", False)],
)
def test_hccl_names_interfaces_by_its_own_rules(nodes, value, fits):
    for node in nodes.values():
        node.variables["HCCL_SOCKET_IFNAME"] = value
    assert list(found(nodes)) == ([] if fits else ["node-lacks-interface"])


def test_gloo_without_an_interface_needs_a_name_that_resolves(nodes):
    for node, address in zip(nodes.values(), ("192.0.2.1", "127.0.1.1"), strict=True):
        del node.variables["GLOO_SOCKET_IFNAME"]
        node.part.host_address = address
    assert found(nodes)["node-name-is-loopback"].evidence.startswith("b: ")


def test_nodes_on_one_machine_need_their_own_ports_and_chips_and_no_link(nodes):
    a, b = nodes.values()
    a.network = b.network = a.kernel = b.kernel = "one"
    b.part.listens, b.npu_ports = dict(a.part.listens), port(link="DOWN")
    assert set(found(nodes)) == {"nodes-share-port", "nodes-share-chip"}


def test_roles_may_differ_in_settings_but_not_in_tls(nodes):
    b = nodes["b"]
    b.part.flags["tensor-parallel-size"], b.variables["HCCL_BUFFSIZE"], b.versions["cann"] = "1", "600", "9.0"
    b.npu_ports = port(tls=True)
    severities = {id: each.severity for id, each in found(nodes, {"a": "prefill", "b": "decode"}).items()}
    assert severities == {"npu-tls-differs": Severity.ERROR, "nodes-differ-version": Severity.WARNING}


@pytest.mark.parametrize(
    ("address", "has_route", "severity"),
    [
        ("127.0.0.1", True, Severity.ERROR),
        ("0.0.0.0", True, Severity.ERROR),
        (None, False, Severity.WARNING),
        (None, True, None),
        ("192.0.2.1", False, None),
    ],
)
def test_prefill_must_announce_an_address_that_other_hosts_reach(nodes, address, has_route, severity):
    def seen():
        finding = found(nodes, {"a": "prefill", "b": "decode"}).get("kv-address-is-local")
        return finding and (finding.severity, finding.evidence[:2])

    a, b = nodes.values()
    a.part.listens[30000], a.part.has_default_route = "kv_port", has_route
    a.variables |= {"VLLM_HOST_IP": address} if address else {}
    b.variables["VLLM_HOST_IP"] = "127.0.0.1"
    assert seen() == (severity and (severity, "a:"))
    a.network = b.network = "one"
    assert seen() is None


@pytest.mark.parametrize(("destination", "is_default"), [("00000000", True), ("000200C0", False)])
def test_the_default_route_is_read_from_the_kernels_table(tmp_path, destination, is_default):
    (tmp_path / "proc/net").mkdir(parents=True)
    (tmp_path / "proc/net/route").write_text(
        f"Iface\tDestination\tGateway\neth0\t{destination}\t00000000\t1\n"
    )
    assert describe(tmp_path, 0).part.has_default_route is is_default


def test_a_taken_port_and_a_bad_link_are_seen_on_the_node(tmp_path):
    answers = {
        "-i 1 -link -g": "echo 'link status: DOWN'",
        "-i 0 -ip -g": "echo 'Get ipconf failed, because no ip was preset there!'; exit 1",
        "-i 0 -tls -g": "echo 'No certificate found, please set certs firstly!'",
    }
    with socket.create_server(("127.0.0.1", 0)) as taken:
        number = taken.getsockname()[1]
        node = describe(tmp_path, 0, "--master-port", str(number), hccn=answers)
    assert found({"a": node})["node-port-busy"].evidence == f"a: {number} (--master-port)"
    assert [(each.link, each.address, each.tls) for each in node.npu_ports] == [
        ("UP", "", None),
        ("DOWN", "10.20.0.11", False),
    ]


def test_a_tool_that_is_absent_hangs_or_refuses_leaves_the_link_unknown(tmp_path):
    host = stand_in_host(tmp_path, "A2")
    machine, chips = Host(host.env, tmp_path, timeout=0.5), [Chip(0), Chip(0, 1, physical_id=1)]
    assert {each.problem for each in read_ports(machine, Family.A2, chips)} == {"hccn_tool was not found"}
    host.hccn_tool(answers={"-i 0 -link -g": "exec sleep 60", "-i 1 -link -g": "echo denied; exit 13"})
    assert [(each.link, bool(each.problem)) for each in read_ports(machine, Family.A3, chips)] == [
        (None, True)
    ] * 2
    assert read_ports(machine, Family("310P"), chips) == []


def test_fingerprints_see_cut_exchanged_and_broken_files_without_reading_them_whole(tmp_path):
    weights = tmp_path / "model.safetensors"
    weights.touch()
    os.truncate(weights, 1 << 36)
    (tmp_path / "gone.json").symlink_to("nowhere")
    os.mkfifo(tmp_path / "pipe.bin")
    (tmp_path / "README.md").touch()
    first = model_fingerprints(tmp_path)
    assert (first.pop("gone.json"), first.pop("pipe.bin"), list(first)) == (
        "no file",
        "no file",
        [weights.name],
    )
    with weights.open("r+b") as file:
        file.seek(-1, os.SEEK_END)
        file.write(b"x")
    second = model_fingerprints(tmp_path)
    os.truncate(weights, 1 << 30)
    assert len({each[weights.name] for each in (first, second, model_fingerprints(tmp_path))}) == 3
    weights.unlink()
