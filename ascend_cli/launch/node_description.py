"""What one node is, and what a launch will use there. It is taken on the node, and compared elsewhere."""

import contextlib
import hashlib
import json
import os
import platform
import re
import socket
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from ascend_cli.base.errors import AscendError
from ascend_cli.base.secrets import redact, redact_env
from ascend_cli.hardware.hccn import NpuPort, read_ports
from ascend_cli.hardware.host import Host, read_software
from ascend_cli.launch.environment import is_setting
from ascend_cli.launch.flags import lookup
from ascend_cli.launch.installation import read_installation
from ascend_cli.launch.launch import Launch
from ascend_cli.launch.network import NODE_VARIABLES, is_busy_port, resolved

_RPC_PORT, _MASTER_PORT, _KV_PORT = 29550, 29501, 14579
_PARALLEL = ("tensor", "pipeline", "data", "prefill-context", "decode-context")
# The nodes of one engine cannot work together unless they agree in these. Each has vLLM's default.
SHAPE_FLAGS = {
    **{f"{kind}-parallel-size": 1 for kind in _PARALLEL},
    "nnodes": 1,
    "master-port": _MASTER_PORT,
    "data-parallel-rpc-port": _RPC_PORT,
    "enable-expert-parallel": False,
}
_OTHER_FLAGS = (
    "quantization",
    *("dtype", "max-model-len", "max-num-seqs", "max-num-batched-tokens", "block-size", "kv-cache-dtype"),
    *("speculative-config", "compilation-config", "additional-config", "enforce-eager", "async-scheduling"),
)
WEIGHTS = (".safetensors", ".bin", ".pt", ".pth", ".gguf")
_MODEL_FILES = (*WEIGHTS, ".json", ".py", ".model", ".tiktoken", ".jinja")
# A file of up to this size is read whole. Of a larger one, three blocks are.
_WHOLE_BYTES, _BLOCK_BYTES, _MOST_FILES, _READERS = 1 << 20, 1 << 14, 2000, 16
# What `Part.listens` calls the ports of a Mooncake producer.
KV_PORT_KEY = "kv_port"


class Part(BaseModel):
    """A node's part in a launch."""

    flags: dict[str, str] = {}
    model: dict[str, str] | None = None
    """The size and fingerprint of each of the model's files, or None if they are not on the node."""
    interfaces: dict[str, list[str]] = {}
    """The addresses of each network interface that is up."""
    host_address: str | None = None
    """The address to which the node's own name resolves."""
    meeting: tuple[str, str, str | None] | None = None
    """The flag that names the first node, its value, and the address to which that resolves here."""
    is_first: bool = False
    ranks: str = ""
    """The flag that says which of the engine's ranks the node runs, with its value."""
    listens: dict[int, str] = {}
    """The ports that the engine will listen on, each with the option that chooses it."""
    busy: list[int] = []
    chips: list[str] = []
    """The bus addresses of the chips that it will use."""
    needs_npu_network: bool = False
    has_default_route: bool = True
    """Without VLLM_HOST_IP, vLLM takes the node's address from this route."""


class Description(BaseModel):
    """`ascend doctor --json` writes one without `part`. Keys that a later version adds are ignored."""

    name: str = ""
    architecture: str | None = None
    family: str | None = None
    soc: str | None = None
    chips: int | None = None
    chip_memory_mb: int | None = None
    built_for: str | None = None
    versions: dict[str, str] | None = None
    variables: dict[str, str] | None = None
    kernel: str | None = None
    """A key that nodes share if they are on one machine."""
    network: str | None = None
    """A key that nodes share if they also have the same interfaces and ports."""
    npu_ports: list[NpuPort] = []
    part: Part | None = None


def describe_node(launch: Launch) -> Description:
    machine, inventory = launch.machine, launch.target.inventory
    chips = inventory.chips[: launch.parallelism.local_ranks] if inventory else ()
    versions = {} if launch.virtual else dict(read_software(machine).versions)
    with contextlib.suppress(AscendError):
        if (python := launch.target.python) and python.exists():
            installed = read_installation(python, machine)
            versions |= {**installed.versions, "python": installed.python_version}
    # The transport compares ascend's own version, and an optional package need not be everywhere.
    for name in ("ascend-npu-cli", "modelscope", *(() if launch.parallelism.ray else ("ray",))):
        versions.pop(name, None)
    env = {**launch.inherited.values, **launch.env}
    variables = {
        name: value for name, value in env.items() if is_setting(name, value) or name in NODE_VARIABLES
    }
    built_for = launch.target.installation and launch.target.installation.built_for
    return Description(
        name=platform.node(),
        architecture=platform.machine(),
        family=launch.soc.family.value,
        soc=launch.soc.name,
        chip_memory_mb=max((chip.memory_total_mb or 0 for chip in chips), default=0) or None,
        built_for=built_for.value if built_for else None,
        versions={"vllm-ascend": launch.release.version, **versions},
        variables=redact_env(variables),
        npu_ports=read_ports(machine, launch.soc.family, chips),
        part=_part(launch, [f"{chip.bus_id} chip {chip.chip}" for chip in chips if chip.bus_id]),
        **identity(machine),
    )


def identity(machine: Host) -> dict[str, Any]:
    """`kernel` and `network`. Names cannot tell, since containers take any."""
    if not (boot := machine.read("/proc/sys/kernel/random/boot_id")):
        return {}
    keys = {"kernel": boot}
    with contextlib.suppress(OSError):
        keys["network"] = f"{boot} {machine.path('/proc/self/ns/net').readlink()}"
    return {name: hashlib.sha256(key.encode()).hexdigest()[:12] for name, key in keys.items()}


def model_fingerprints(folder: Path) -> dict[str, str]:
    """A cut or exchanged file shows. A few changed bytes inside a large one may not."""
    paths = sorted(path for path in folder.glob("*") if path.suffix in _MODEL_FILES)[:_MOST_FILES]
    with ThreadPoolExecutor(_READERS) as pool:
        return {path.name: found for path, found in zip(paths, pool.map(_fingerprint, paths), strict=True)}


def _fingerprint(path: Path) -> str:
    try:
        if not path.is_file():
            return "no file"
        with path.open("rb") as file:
            size, digest = os.fstat(file.fileno()).st_size, hashlib.sha256()
            whole = size <= _WHOLE_BYTES
            for start in (0,) if whole else (0, size // 2, size - _BLOCK_BYTES):
                file.seek(start)
                digest.update(file.read(size if whole else _BLOCK_BYTES))
    except OSError as error:
        return error.strerror or "unreadable"
    return f"{size} bytes, {digest.hexdigest()[:8]}"


def _part(launch: Launch, chips: list[str]) -> Part:
    import psutil

    flags, spread = launch.flags, launch.parallelism
    up = {name for name, state in psutil.net_if_stats().items() if state.isup}
    interfaces = {
        name: [each.address for each in entries if each.family in (socket.AF_INET, socket.AF_INET6)]
        for name, entries in psutil.net_if_addrs().items()
        if name.partition(":")[0] in up
    }
    by_node = _number(flags.get("nnodes")) > 1
    start = "data-parallel-rank" if "data-parallel-rank" in flags else "data-parallel-start-rank"
    place, meeting = ("node-rank", "master-addr") if by_node else (start, "data-parallel-address")
    # vLLM's executors find each other by these flags. Ray, and a node that has a whole engine, need none.
    meets = launch.is_partial and not spread.ray
    head = str(flags.get(meeting, "127.0.0.1"))
    is_first = meets and not _number(flags.get(place)) and not launch.headless
    listens = dict(_ports(launch, is_first))
    splits_model = spread.tensor * spread.pipeline > spread.local_ranks > 0
    shares_experts = bool(launch.model.facts.experts) and spread.data > 1 and (meets or spread.ray)
    given = {**SHAPE_FLAGS, **flags}
    routes = launch.machine.read("/proc/net/route")
    return Part(
        flags={name: _written(given[name]) for name in (*SHAPE_FLAGS, *_OTHER_FLAGS) if name in given},
        model=model_fingerprints(launch.model.folder) if launch.model.folder else None,
        interfaces=interfaces,
        host_address=resolved(socket.gethostname()),
        meeting=(f"--{meeting}", head, resolved(head)) if meets else None,
        is_first=is_first,
        ranks=f"--{place} {_number(flags.get(place))}" if meets and spread.local_ranks else "",
        listens=listens,
        busy=[
            port
            for port, flag in listens.items()
            if is_busy_port(launch.host if flag == "--port" else "", port)
        ],
        chips=chips,
        needs_npu_network=splits_model or shares_experts or launch.transfers_kv,
        has_default_route=routes is None or re.search(r"(?m)^\S+\s+00000000\s", routes) is not None,
    )


def _ports(launch: Launch, is_first: bool) -> Iterator[tuple[int, str]]:
    flags, spread = launch.flags, launch.parallelism
    if not launch.headless:
        yield launch.port, "--port"
    if is_first and spread.data > 1:
        yield _number(flags.get("data-parallel-rpc-port"), _RPC_PORT), "--data-parallel-rpc-port"
    if is_first and _number(flags.get("nnodes")) > 1:
        yield _number(flags.get("master-port"), _MASTER_PORT), "--master-port"
    connector, role = (str(lookup(flags, f"kv-transfer-config.kv_{key}")) for key in ("connector", "role"))
    if connector in ("MooncakeConnector", "MooncakeConnectorV1") and role == "kv_producer":
        yield from ((port, KV_PORT_KEY) for port in kv_ports(launch))


def kv_ports(launch: Launch) -> range:
    """The ports on which the workers of a Mooncake producer listen for the handshake, one each."""
    flags, spread = launch.flags, launch.parallelism
    replica = _number(flags.get("data-parallel-rank", flags.get("data-parallel-start-rank")))
    first = _number(lookup(flags, "kv-transfer-config.kv_port"), _KV_PORT)
    first += replica * spread.tensor * spread.pipeline + _number(flags.get("node-rank")) * spread.local_ranks
    return range(first, first + spread.local_ranks)


def _number(value: object, default: int = 0) -> int:
    return int(str(value)) if str(value).isdecimal() and len(str(value)) < 10 else default


def _written(value: object) -> str:
    return redact(json.dumps(value, sort_keys=True) if isinstance(value, dict | bool) else str(value))
