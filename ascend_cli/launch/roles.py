"""Planning a launch whose prefill and decode run in separate engines, behind the user's own proxy.

Each role is a launch of its own. The whole is one more `Launch`, with the values of its first decode role and
the address of the proxy.
"""

import itertools
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from urllib.parse import urlsplit

from ascend_cli.base.errors import UsageError
from ascend_cli.base.names import choose, did_you_mean
from ascend_cli.hardware.host import Host
from ascend_cli.launch.hosts import Whereabouts, whereabouts
from ascend_cli.launch.launch import Launch
from ascend_cli.launch.network import LOOPBACK, free_port, is_loopback, url_of
from ascend_cli.launch.options import FOR, LaunchOptions
from ascend_cli.launch.recipe import ROLE_NAME, VERSION, Proxy, Recipe, RoleRecipe, load_recipe
from ascend_cli.launch.remote import RemoteHost, remote_hosts
from ascend_cli.launch.role_checks import check_roles
from ascend_cli.launch.role_kinds import DECODE, PROXY, first_of, require_both_kinds
from ascend_cli.launch.role_options import options_by_role, options_of_role, split_command

MOST_ROLES = 64

_PLACEHOLDER = re.compile(r"\{(?:([\w-]+)\.)?(url|host|port)(s?)\}")

Draft = Callable[[LaunchOptions, Launch | None], Launch]
"""Plans one role, at the address of its earlier launch if it has one."""


def load_roles(options: LaunchOptions, machine: Host, recipe: Recipe | None) -> Recipe:
    """The recipe, with the roles of `--role` and the proxy of `--proxy` in it."""
    recipe = recipe or Recipe(version=VERSION)
    roles, notes = dict(recipe.roles), list(recipe.notes)
    for name, equals, file in (text.partition("=") for text in options.roles):
        if not (equals and file and re.fullmatch(ROLE_NAME, name)) or name == PROXY:
            raise UsageError(
                f"--role needs NAME=FILE, with a name of small letters, digits and _, not {name!r}.",
                "For example: --role prefill=prefill.sh --role decode=decode.sh --proxy COMMAND",
            )
        if name in roles:
            raise UsageError(f"There are two roles named {name}.", f"Name one of them {name}2.")
        if options.only_role not in (None, name) and options.only_role in _typed_names(options):
            continue
        own = load_recipe(file, machine, options_of_role(options, name))
        if own.roles:
            raise UsageError(f"{file} has roles of its own.", "Give it as --recipe.")
        stated = own.model_dump(include=set(RoleRecipe.model_fields), exclude_defaults=True)
        roles[name] = RoleRecipe.model_validate(stated)
        notes += (f"{name}: {note}" for note in own.notes if own.from_script)
    if not 0 < len(roles) <= MOST_ROLES:
        raise UsageError(
            f"--proxy, {FOR.name} and --only-role are for a launch of 2 to {MOST_ROLES} roles.",
            "Add --role prefill=FILE --role decode=FILE, or a --recipe that has `roles`.",
        )
    if options.script_values and not options.roles:
        raise UsageError("--set supplies values to a script, and no role is one.", "Use --env instead.")
    for name in options_by_role(options) if options.only_role is None else ():
        if name not in roles:
            near = did_you_mean(name, roles)
            raise UsageError(
                f"{FOR.name} names no role {name!r}.", f"{near}The roles are: {', '.join(roles)}."
            )
    proxy = recipe.proxy
    if options.proxy is not None:
        proxy = Proxy.model_construct(command=options.proxy)
    return recipe.model_copy(update={"roles": roles, "proxy": proxy, "notes": tuple(notes)})


def one_role(options: LaunchOptions, recipe: Recipe) -> tuple[LaunchOptions, Recipe]:
    """The options and the plain recipe of the role that `--only-role` names."""
    name = choose(options.only_role or "", {name: name for name in recipe.roles}, "role")
    return options_of_role(options, name), recipe.of_role(name)


def plan_roles(
    options: LaunchOptions,
    recipe: Recipe,
    draft: Draft,
    address: tuple[str | None, int | None, int],
    earlier: Launch | None = None,
) -> Launch:
    """`address` is the host and port that were asked for, and the default port.

    The addresses of an `earlier` launch are kept, because some of its processes may still run.
    """
    if recipe.proxy is None:
        raise UsageError(
            "A launch with roles needs a proxy, which sends each request to prefill and then to decode.",
            "Give yours as --proxy COMMAND. vllm-ascend has some in examples/disaggregated_prefill_v1.",
        )
    roles, earlier = {}, earlier if earlier and earlier.roles else None
    for name, hosts in _hosts_by_role(options, recipe).items():
        own = replace(options_of_role(options, name), hosts=hosts)
        try:
            roles[name] = draft(own, earlier.roles.get(name) if earlier else None)
        except UsageError as refusal:
            raise UsageError(f"Role {name}: {refusal.message}", refusal.fix) from None
    require_both_kinds(roles)
    words = split_command(recipe.proxy.command, "The proxy's command")
    host, port = (earlier.host, earlier.port) if earlier else _proxy_address(recipe.proxy, words, *address)
    whole = replace(
        roles[first_of(DECODE, roles)],
        options=options,
        recipe=recipe,
        host=host,
        port=port,
        roles=roles,
        nodes=tuple(node for role in roles.values() for node in role.nodes),
        proxy=earlier.proxy if earlier else _filled(words, host, port, roles),
        notes=(
            *(recipe.notes if options.roles else ()),
            *dict.fromkeys(note for role in roles.values() for note in role.notes),
        ),
    )
    problems = check_roles(whole)
    return replace(whole, problems=tuple(p for p in problems if not (earlier and p.id == "port-busy")))


def _typed_names(options: LaunchOptions) -> list[str]:
    return [text.partition("=")[0] for text in options.roles]


def _proxy_address(
    proxy: Proxy, words: Sequence[str], host: str | None, port: int | None, default_port: int
) -> tuple[str, int]:
    def stated(option: str) -> str | None:
        split = [part for word in words for part in (word.split("=", 1) if word[:2] == "--" else [word])]
        values = [value for name, value in itertools.pairwise(split) if name == option]
        return values[-1] if values and not _PLACEHOLDER.search(values[-1]) else None

    own_host, own_port = proxy.host or stated("--host"), str(proxy.port or stated("--port") or "")
    if host and "{host}" not in proxy.command and host != (own_host or LOOPBACK):
        raise UsageError(f"The proxy's command cannot be told to listen on {host}.", "Put {host} into it.")
    host = host or own_host or LOOPBACK
    if "{port}" in proxy.command:
        return host, (proxy.port or default_port if port is None else port) or free_port()
    if not (own_port.isdecimal() and len(own_port) <= 5 and 0 < int(own_port) < 2**16):
        raise UsageError(
            "The proxy's command does not say on which port it listens.", "Put {port} into it, or --port N."
        )
    if port and port != int(own_port):
        raise UsageError(f"The proxy listens on port {own_port}, not {port}.", "Put {port} into its command.")
    return host, int(own_port)


def _hosts_by_role(options: LaunchOptions, recipe: Recipe) -> dict[str, str | None]:
    """The hosts go to the roles in order, one to each of a role's nodes."""
    nodes = {name: len(recipe.of_role(name).nodes) for name in recipe.roles}
    if options.hosts is None:
        for name in filter(nodes.get, nodes):
            raise UsageError(
                f"Role {name} runs on {nodes[name]} nodes.",
                f"Name every role's hosts with --hosts, or start one node with --only-role {name} --node N.",
            )
        return dict.fromkeys(nodes)
    needed = [name for name in nodes for _ in range(nodes[name] or 1)]
    if len(needed) != len(names := options.host_names):
        raise UsageError(
            f"The roles need {len(needed)} hosts, but --hosts names {len(names)}.",
            f"Name one for each of these, in this order: {', '.join(needed)}. A host may come twice.",
        )
    pairs = list(zip(needed, names, strict=True))
    return {name: ",".join(host for role, host in pairs if role == name) for name in nodes}


def _urls_of(name: str, role: Launch) -> list[str]:
    """The URLs of the role's servers for the proxy, which runs on the launcher and not over our streams."""
    if not role.nodes:
        return [role.url]
    nodes = zip(remote_hosts(role.options), role.nodes, strict=True)
    return [_reached_at(name, node, host, role.machine) for host, node in nodes if not node.headless]


def _reached_at(name: str, node: Launch, host: RemoteHost, here: Host) -> str:
    if not is_loopback(urlsplit(node.url).hostname or ""):
        return node.url
    there: Whereabouts = host.connect().call(Whereabouts, "whereabouts", host=host.name)
    if there.network == whereabouts(LOOPBACK, here).network:
        return node.url
    if is_loopback(node.host) or there.address is None:
        raise UsageError(
            f"The proxy runs here, and cannot reach {name} at {node.host} on {host.name}.",
            f"Give the role an address of that host, as in {FOR.name} '{name} -- --host ADDRESS'.",
        )
    return url_of(there.address, node.port, node.url.startswith("https"))


def _filled(words: Sequence[str], host: str, port: int, roles: Mapping[str, Launch]) -> tuple[str, ...]:
    """A plural placeholder becomes a word for each server. Within a longer word, commas join them."""
    urls = {name: _urls_of(name, role) or [role.url] for name, role in roles.items()}

    def values(match: re.Match[str]) -> list[str]:
        name, part, plural = match.groups()
        if name is None:
            return [{"host": host, "port": str(port)}.get(part + plural, match[0])]
        if name not in roles:
            raise UsageError(
                f"The proxy's command has {match[0]}, but there is no role {name}.",
                f"{did_you_mean(name, roles)}The roles are: {', '.join(roles)}.",
            )
        each = [
            str({"url": url, "host": urlsplit(url).hostname, "port": urlsplit(url).port}[part])
            for url in urls[name]
        ]
        return each if plural else each[:1]

    filled: list[str] = []
    for word in words:
        whole = _PLACEHOLDER.fullmatch(word)
        filled += values(whole) if whole else [_PLACEHOLDER.sub(lambda found: ",".join(values(found)), word)]
    return tuple(filled)
