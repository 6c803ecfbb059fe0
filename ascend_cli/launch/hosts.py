"""Planning a launch with `--hosts`. Each node plans its own part, for its own chips, files and interfaces."""

import socket
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from ascend_cli.base.errors import AscendError, UsageError
from ascend_cli.base.findings import Finding
from ascend_cli.base.output import Progress, visible
from ascend_cli.base.parallel import at_once
from ascend_cli.base.secrets import remember
from ascend_cli.hardware.host import Host
from ascend_cli.hardware.inventory import Inventory
from ascend_cli.knowledge.load import Language, bundled
from ascend_cli.knowledge.releases import known_release
from ascend_cli.launch.config import merge_config
from ascend_cli.launch.environment import inherited_from
from ascend_cli.launch.launch import Launch
from ascend_cli.launch.network import LOOPBACK, is_loopback, own_address
from ascend_cli.launch.node_description import Description, identity
from ascend_cli.launch.options import API_KEY, HOSTS, LaunchOptions
from ascend_cli.launch.preflight import check_nodes
from ascend_cli.launch.recipe import Recipe
from ascend_cli.launch.refusals import with_ignored
from ascend_cli.launch.remote import Connection, connect_all, remote_hosts

Item = TypeVar("Item", Finding, str)

LONG_DEADLINE = 4 * 3600.0
"""The seconds for a call that may build a virtual engine, or run a model on the CPU."""
_PLAN_DEADLINE, _RETRY_PAUSE = 900.0, 5.0
_MEETING_FLAGS = ("data-parallel-address", "master-addr")


@dataclass(frozen=True)
class PlanRequest:
    """All that a node needs to plan its part. It reads no recipe or script itself."""

    options: LaunchOptions
    recipe: Recipe | None
    host: str | None
    port: int | None
    default_port: int
    record: str
    dry_run: bool
    all_chips: Inventory | None = None


@dataclass(frozen=True)
class Whereabouts:
    network: str
    """It is equal for nodes that share a loopback interface."""
    address: str | None = None


def whereabouts(name: str, machine: Host) -> Whereabouts:
    """Where this node is, if the launcher calls it `name`."""
    reached_at = machine.environ.get("SSH_CONNECTION", "").split()[2:3]
    names = (machine.environ.get("HCCL_IF_IP"), name.rpartition("@")[2], *reached_at, socket.gethostname())
    found = (own_address(name) for name in names if name)
    address = next((address for address in found if address and not is_loopback(address)), None)
    return Whereabouts(identity(machine).get("network", name), address)


def shared_variables(machine: Host) -> dict[str, str]:
    """The launcher's variables that every node gets: the engine's settings and secrets, but no path."""
    inherited = inherited_from(machine.environ)
    return {**_portable(inherited.settings), **{name: machine.environ[name] for name in inherited.secrets}}


def _portable(settings: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in settings.items() if name != "LD_PRELOAD"}


def for_travel(launch: Launch) -> Launch:
    """A node's launch without those of the node's variables that the launcher has no use for."""
    environ = launch.machine.environ
    kept = {**inherited_from(environ).values, **({API_KEY: environ[API_KEY]} if API_KEY in environ else {})}
    return on_machine(launch, replace(launch.machine, environ=kept))


def on_machine(launch: Launch, machine: Host) -> Launch:
    engine = launch.target.virtual_engine
    target = replace(launch.target, virtual_engine=engine and replace(engine, environ=machine.environ))
    return replace(launch, machine=machine, target=target)


def plan_on_hosts(request: PlanRequest, machine: Host, earlier: Launch | None = None) -> Launch:
    """The whole launch, with each node's part in `nodes`. An `earlier` one has its readings of the chips."""
    options, recipe, names = request.options, request.recipe, request.options.host_names
    count = len(recipe.nodes) if recipe else 0
    _check_options(options, len(remote_hosts(options)), count)
    connections = connect_all(options)
    before = earlier.nodes if earlier and len(earlier.nodes) == len(names) else ()
    head = before[0].options.head if before else None
    if count and not head:
        head = options.head or _stated_head(options, recipe, machine) or _find_head(connections)
    variables = shared_variables(machine)
    remember(value for name, value in variables.items() if name in inherited_from(variables).secrets)

    def plan(number: int) -> Launch:
        own = replace(
            request,
            options=replace(
                options, hosts=None, via=None, remote_ascend=None, node=number if count else None, head=head
            ),
        )
        if before:
            node, same_address = before[number], earlier and request.port == earlier.port
            own = replace(own, all_chips=node.target.all_chips)
            own = replace(own, host=node.host, port=node.port) if same_address else own
        planned: Launch = connections[number].call(
            Launch, "plan", _PLAN_DEADLINE, request=own, variables=variables
        )
        return planned

    return _whole(request, machine, names, at_once(plan, range(len(names))))


def compare_hosts(launch: Launch, machine: Host) -> list[Finding]:
    """The checks before the first start, over all roles. Those that fail name their nodes in the title."""
    variables = shared_variables(machine)
    nodes = {
        f"{role} on {title}" if role else title: (role, connection, node)
        for role, engine in (launch.roles or {"": launch}).items()
        for title, connection, node in zip(
            node_titles(engine.options), connect_all(engine.options), engine.nodes, strict=True
        )
    }
    descriptions = at_once(
        lambda node: node[1].call(Description, "describe_node", launch=node[2], variables=variables),
        nodes.values(),
    )
    roles = {title: role for title, (role, _, _) in nodes.items()}
    found = check_nodes(dict(zip(nodes, descriptions, strict=True)), bundled(Language.EN), roles)
    return [
        replace(one, title=visible("\n  ".join([one.title, *one.evidence.splitlines()])), evidence="")
        for one in with_ignored(found, launch.options.ignored_checks)
    ]


def node_titles(options: LaunchOptions) -> list[str]:
    """What reports call the nodes: their hosts' names, with a number where one host has several."""
    names = options.host_names
    return [name if names.count(name) == 1 else f"{name}#{number}" for number, name in enumerate(names)]


def ask_head(launch: Launch, kind: Any, name: str, **arguments: Any) -> Any:
    """Calls a method of the first node, with that node's launch and variables."""
    variables = shared_variables(launch.machine)
    head = remote_hosts(launch.options)[0].connect()
    return head.call(kind, name, launch=launch.nodes[0], variables=variables, **arguments)


def build_on_hosts(launch: Launch) -> None:
    """Builds the nodes' virtual engines, where they are not there yet."""
    nodes = zip(connect_all(launch.options), launch.nodes, strict=True)
    at_once(lambda node: node[0].call(None, "build", LONG_DEADLINE, launch=node[1]), nodes)


def await_hosts(launch: Launch, waiting: Progress) -> None:
    """Returns once every host of the launch can be reached, however long that takes."""
    while True:
        try:
            connect_all(launch.options)
            return
        except AscendError as error:
            waiting(f"waiting for a node: {error.message}")
            time.sleep(_RETRY_PAUSE)


def _check_options(options: LaunchOptions, hosts: int, nodes: int) -> None:
    if options.node is not None:
        raise UsageError(
            f"{HOSTS.name} starts every node, and --node only this one.", "Leave out one of them."
        )
    if hosts > 1 and not nodes:
        raise UsageError(
            f"{HOSTS.name} names {hosts} hosts, but nothing says what each of them runs.",
            "Give a recipe with `nodes`, or one script for each host: --recipe node0.sh,node1.sh",
        )
    if nodes and hosts != nodes:
        raise UsageError(
            f"This recipe runs on {nodes} nodes, but {HOSTS.name} names {hosts}.",
            "Name one host for each node, the head first.",
        )


def _stated_head(options: LaunchOptions, recipe: Recipe | None, machine: Host) -> str | None:
    # A file that --config names is on the nodes.
    config = merge_config(options.with_flags({"config": None}), recipe, machine)
    stated = (*map(config.flags.get, _MEETING_FLAGS), config.env.get("HCCL_IF_IP"))
    return next((str(address) for address in stated if address), None)


def _find_head(connections: Sequence[Connection]) -> str:
    places: list[Whereabouts] = at_once(
        lambda node: node.call(Whereabouts, "whereabouts", host=node.host), connections
    )
    if len({place.network for place in places}) == 1:
        return LOOPBACK
    if places[0].address is None:
        raise UsageError(
            f"ascend cannot tell at which address the other nodes reach {connections[0].host}.",
            "Give it with --head ADDRESS.",
        )
    return places[0].address


def _whole(request: PlanRequest, machine: Host, names: Sequence[str], nodes: Sequence[Launch]) -> Launch:
    """It has the values of the node that serves, but none of its paths, so nothing here runs or reads one."""
    front, recipe = next((node for node in nodes if not node.headless), nodes[0]), request.recipe
    remember(secret for node in nodes for secret in (*node.secrets, node.api_key or ""))
    # What all the nodes' shells set alike is part of the launch, so a search may switch it.
    settings = [_portable(node.inherited.settings) for node in nodes]
    alike = {k: v for k, v in settings[0].items() if all(own.get(k) == v for own in settings)}
    release = front.release
    schema = known_release(release.version).config_schema if release.is_known else None
    target = replace(
        front.target,
        release=replace(release, config_schema=schema),
        virtual_engine=None,
        installation=None,
        inventory=None,
        all_chips=None,
    )
    problems = _by_host(names, [node.problems for node in nodes])
    notes = _by_host(names, [node.notes for node in nodes])
    return replace(
        front,
        options=request.options,
        machine=replace(machine, environ={**alike, **machine.environ}),
        recipe=recipe,
        target=target,
        model=replace(front.model, folder=None),
        secret_env={**front.secret_env, **({API_KEY: front.api_key} if front.api_key else {})},
        prerequisite=(),
        nodes=tuple(nodes),
        problems=tuple(replace(found, title=where + found.title) for found, where in problems.items()),
        notes=(
            *(recipe.notes if recipe and recipe.from_script else ()),
            *(where + note for note, where in notes.items()),
        ),
    )


def _by_host(names: Sequence[str], items: Sequence[Sequence[Item]]) -> Mapping[Item, str]:
    """Each item once, with words to put before it that name its hosts, unless all of several have it."""
    owners: dict[Item, list[str]] = {}
    for name, own in zip(names, items, strict=True):
        for item in dict.fromkeys(own):
            owners.setdefault(item, []).append(name)
    return {
        item: "" if len(hosts) == len(names) > 1 else f"On {', '.join(dict.fromkeys(hosts))}: "
        for item, hosts in owners.items()
    }
