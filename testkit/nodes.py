"""Hosts for `--hosts` that are all this machine, each with a folder of its own."""

import contextlib
import getpass
import json
import os
import shlex
import shutil
import socket
import subprocess
from pathlib import Path

import psutil
import pytest

from ascend_cli.launch.network import free_port
from testkit.cli import ASCEND
from testkit.server import until

HOSTS = ("--hosts", "alpha,beta")
# Those of `networked_hosts`. They exist only in its namespaces, which have no route to anywhere else.
ADDRESSES = {"alpha": "192.0.2.1", "beta": "192.0.2.2"}


def write_recipe(folder, **keys):
    """Two data-parallel nodes with one rank each."""
    flags = {"data-parallel-size": 2, "data-parallel-size-local": 1, "data-parallel-rpc-port": free_port()}
    nodes = [{"flags": {"api-server-count": 1}}, {"flags": {"headless": True, "data-parallel-start-rank": 1}}]
    path = Path(folder, "two.yaml")
    path.write_text(json.dumps({"version": 1, "graph_mode": "none", "flags": flags, "nodes": nodes, **keys}))
    return path


def _ascend_in(folder, variables):
    assignments = {**variables, "XDG_STATE_HOME": f"{folder}/{{host}}", "NODE_OF_TEST": f"{folder}/{{host}}"}
    return ["env", *(f"{name}={value}" for name, value in assignments.items()), ASCEND]


def local_hosts(folder, before="true"):
    """The options for hosts that a shell reaches, which first runs `before` as a login would."""
    via = shlex.join(["sh", "-c", f'{before}; exec "$@"', "{host}"])
    return (*HOSTS, "--via", via, "--remote-ascend", shlex.join(_ascend_in(folder, {})))


def _inside(pid):
    return ["nsenter", "--target", str(pid), "--preserve-credentials", "--user", "--net", "--uts", "--mount"]


@contextlib.contextmanager
def networked_hosts(folder, variables=None):
    """Two hosts that each have their own name, interfaces, shared memory and folder, and a link between them.

    Gives the options that reach them.
    """
    names = Path(folder, "hosts")
    names.write_text("127.0.0.1 localhost\n" + "".join(f"{at} {host}\n" for host, at in ADDRESSES.items()))
    private = ["/dev/shm", *(Path(folder, host) for host in ADDRESSES)]
    script = 'hostname "$0"; mount --bind "$1" /etc/hosts; shift; ip link set lo up; '
    script += 'for own; do mkdir -p "$own"; mount -t tmpfs none "$own"; done; echo up; exec cat'
    with contextlib.ExitStack() as stack:
        pids = {}
        for host in ADDRESSES:
            owner = _inside(pids["alpha"]) if pids else ["unshare", "--map-root-user"]
            apart = [*owner, "unshare", "--net", "--uts", "--mount"]
            argv = [*apart, "sh", "-ec", script, host, names, *private]
            # The namespaces last until its input closes.
            holder = stack.enter_context(
                subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            )
            if not holder.stdout.readline():
                pytest.skip("needs user and network namespaces, and iproute2")
            pids[host] = holder.pid
            Path(folder, f"{host}.pid").write_text(str(holder.pid))
        link = f"ip link add to-beta type veth peer name to-alpha netns {pids['beta']}"
        subprocess.run([*_inside(pids["alpha"]), *link.split()], check=True)
        for host, device in (("alpha", "to-beta"), ("beta", "to-alpha")):
            up = f"ip address add {ADDRESSES[host]}/24 dev {device} && ip link set {device} up"
            subprocess.run([*_inside(pids[host]), "sh", "-c", up], check=True)
        # A launcher on one of the hosts is in the user namespace already, and cannot enter it again.
        enter = 'p=$(cat "$0"); [ /proc/self/ns/user -ef /proc/$p/ns/user ] && u= || u=--user; exec '
        enter += " ".join([*_inside("$p"), '"$@"']).replace("--user", "$u")
        via = shlex.join(["sh", "-c", enter, f"{folder}/{{host}}.pid"])
        ascend = shlex.join(_ascend_in(folder, variables or {}))
        yield (*HOSTS, "--via", via, "--remote-ascend", ascend)


def on_host(folder, host):
    """The words that run a program on one of `networked_hosts`."""
    return _inside(Path(folder, f"{host}.pid").read_text())


def node_processes(folder, host="", word=None):
    """The live processes of one host or of all: `ascend node`, and all that it has started.

    With `word`, only those that have it in their command line.
    """
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            is_there = process.environ().get("NODE_OF_TEST", "").startswith(f"{folder}/{host}")
            if is_there and (word is None or word in process.cmdline()):
                found.append(process)
    return found


def service_of(folder, host):
    """The process of `ascend node`. A child of it has the same command line until it has begun."""
    return min(node_processes(folder, host, "node"), key=lambda process: process.create_time())


@pytest.fixture(scope="session")
def openssh(tmp_path_factory):
    """The folder that has `ssh`, `sshd` and `ssh-keygen`."""
    if not shutil.which("micromamba"):
        pytest.skip("micromamba is needed to install OpenSSH")
    folder = tmp_path_factory.mktemp("openssh") / "conda"
    subprocess.run(["micromamba", "create", "-qy", "-p", folder, "-c", "conda-forge", "openssh"], check=True)
    return Path(folder, "bin")


def _as_plain_user(folder):
    """The user who logs in, and the words that run a program as that user.

    As root, sshd needs an account of its own on the machine. So it gets a made-up user, in namespaces.
    """
    if os.geteuid():
        return getpass.getuser(), []
    (folder / "passwd").write_text(f"tester:x:4000:4000::{folder}:/bin/sh\n")
    apart = ["unshare", "--map-user=4000", "--map-group=4000"]
    script = 'mount --bind "$0" /etc/passwd && exec "$@"'
    words = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, folder / "passwd", *apart]
    if subprocess.run([*words, "true"], capture_output=True).returncode:
        pytest.skip("as root, sshd needs user and mount namespaces")
    return "tester", words


@contextlib.contextmanager
def ssh_hosts(programs, folder, variables=None):
    """Runs an sshd on loopback that takes one new key, and gives the options that reach two hosts by it."""
    keys, port = Path(folder, "ssh"), free_port()
    keys.mkdir(0o700)
    user, apart = _as_plain_user(keys)
    for name in ("host", "user"):
        subprocess.run(
            [programs / "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", keys / name], check=True
        )
    (keys / "banner").write_text("Authorised use only.\n")
    (keys / "known").write_text(f"[127.0.0.1]:{port} {(keys / 'host.pub').read_text()}")
    (keys / "sshd").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {keys}/host\nAuthorizedKeysFile {keys}/user.pub\n"
        f"Banner {keys}/banner\nAuthenticationMethods publickey\nStrictModes no\nPidFile none\n"
    )
    (keys / "config").write_text(
        f"HostName 127.0.0.1\nPort {port}\nUser {user}\nIdentityFile {keys}/user\n"
        f"IdentitiesOnly yes\nIdentityAgent none\nUserKnownHostsFile {keys}/known\nBatchMode yes\n"
    )
    # A login starts with few variables, and the nodes need this machine's caches.
    caches = {k: v for k, v in os.environ.items() if k.startswith(("XDG_CACHE", "HF_", "UV_")) or k == "HOME"}
    via = shlex.join([str(programs / "ssh"), "-F", str(keys / "config"), "{host}"])
    ascend = shlex.join(_ascend_in(folder, {**caches, **(variables or {})}))
    argv = [*apart, programs / "sshd", "-D", "-e", "-f", keys / "sshd"]
    with (keys / "log").open("w") as log, subprocess.Popen(argv, stderr=log) as server:

        def listens():
            assert server.poll() is None, (keys / "log").read_text()
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        try:
            until(listens)
            yield (*HOSTS, "--via", via, "--remote-ascend", ascend)
        finally:
            server.terminate()
