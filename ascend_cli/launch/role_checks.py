"""The checks of a launch with roles as a whole, and of its proxy."""

import os
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import replace

from ascend_cli.base.findings import Finding, error, warning
from ascend_cli.hardware.families import Family
from ascend_cli.hardware.inventory import VISIBLE_DEVICES
from ascend_cli.launch.flags import lookup
from ascend_cli.launch.launch import Launch
from ascend_cli.launch.network import is_loopback, try_port
from ascend_cli.launch.node_description import kv_ports
from ascend_cli.launch.refusals import with_ignored
from ascend_cli.launch.role_kinds import PREFILL, PROXY, kind_of


def check_roles(whole: Launch) -> list[Finding]:
    """The problems of each role, and then those of the whole."""
    return [*_of_each_role(whole.roles), *with_ignored(_check(whole), whole.options.ignored_checks)]


def _of_each_role(roles: Mapping[str, Launch]) -> Iterator[Finding]:
    """A problem that several roles have is told once."""
    owners: dict[Finding, list[str]] = {}
    for name, role in roles.items():
        for problem in role.problems:
            owners.setdefault(problem, []).append(name)
    for problem, names in owners.items():
        yield replace(problem, title=f"{', '.join(names)}: {problem.title}")


def _check(whole: Launch) -> Iterator[Finding]:
    roles = whole.roles
    # Source: `_310p/model_runner_310p.py` in vllm-ascend 0.18.0rc1 and 0.23.0.
    if any(role.soc.family is Family.P310 for role in roles.values()):
        yield error("310p-kv-transfer", "vllm-ascend transfers no KV on a 310P.", "Serve with one engine.")
    if len(served := {role.served_model for role in roles.values()}) > 1:
        yield error(
            "roles-differ",
            f"The roles serve different names, {' and '.join(sorted(served))}, but get the same requests.",
            "Give all of them one --served-model-name.",
        )
    holders: dict[tuple[str, ...], str] = {("", "port", str(whole.port)): PROXY}
    for name, role in roles.items():
        clashes = {}
        for place, node in zip(role.options.host_names or [""], role.nodes or [role], strict=True):
            for what, number, fix in _held_by(node):
                if (other := holders.setdefault((place, what, number), name)) != name:
                    clashes[other, fix] = f"{other} and {name} would both use {what} {number}."
        yield from (error("roles-overlap", message, fix) for (_, fix), message in clashes.items())
    if not is_loopback(whole.host):
        message = f"Anyone who can reach {whole.host}:{whole.port} can use the proxy, unless it checks a key."
        yield warning("open-server", message, "An engine's --api-key does not guard a proxy that holds it.")
    if whole.dry_run:
        return
    program, machine = whole.proxy[0], whole.machine
    path = str(machine.user_path(program)) if "/" in program else program
    if not shutil.which(path, path=machine.environ.get("PATH")):
        yield error(
            "no-proxy",
            f"The proxy's command begins with {program}, which is no program here.",
            "No shell reads the command. Begin it with the interpreter, or with `env` to set variables.",
        )
    # The proxy starts only after the engines, which may take minutes.
    for script in whole.proxy[1:2]:
        if script.endswith((".py", ".sh")) and not os.path.isfile(machine.user_path(script)):  # noqa: PTH113
            yield error("no-proxy", f"The proxy's script {script} is not here.", "Give its whole path.")
    try:
        try_port(whole.host, whole.port)
    except (OSError, TypeError, UnicodeError) as failure:
        reason = getattr(failure, "strerror", None) or failure
        message = f"The proxy cannot listen on {whole.host}:{whole.port}: {reason}."
        yield error("port-busy", message, "End the server that has the port, or choose another address.")


def _held_by(role: Launch) -> Iterator[tuple[str, str, str]]:
    """What no other role on the same host may use: its kind, its number, and how to choose another."""
    ranks = role.parallelism.local_ranks
    if not role.headless:
        yield "port", str(role.port), "Give each role a --port of its own, or none to get a free one."
    if kind_of(role) == PREFILL and lookup(role.flags, "kv-transfer-config.kv_port") is not None:
        yield from (("port", str(port), "Move the kv_port of one.") for port in kv_ports(role))
    if not role.virtual:
        listed = role.environment.get(VISIBLE_DEVICES)
        chips = [chip.strip() for chip in listed.split(",")] if listed else list(map(str, range(ranks)))
        yield from (("chip", chip, f"Give each role its own {VISIBLE_DEVICES}.") for chip in chips[:ranks])
