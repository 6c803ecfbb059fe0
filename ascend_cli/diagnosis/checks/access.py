"""What stands between a process and the NPU: the driver's answer, device nodes, mounts and shared memory."""

import re
from collections.abc import Iterator

from ascend_cli.diagnosis.checks.versions import release_of
from ascend_cli.diagnosis.findings import Finding, Severity
from ascend_cli.diagnosis.knowledge import Knowledge
from ascend_cli.diagnosis.logs.explain import explain_output
from ascend_cli.diagnosis.stack import Stack
from ascend_cli.hardware.detect import find_npu_smi
from ascend_cli.hardware.families import Family
from ascend_cli.hardware.host import Host
from ascend_cli.hardware.software import ROOT, Software
from ascend_cli.launch.releases import DEFAULT_RELEASE

_MANAGER = "/dev/davinci_manager"
_SHARED_NODES = (_MANAGER, "/dev/devmm_svm", "/dev/hisi_hdc")
_MOUNTS = (
    *("/usr/local/dcmi", "/usr/local/bin/npu-smi", f"{ROOT}/driver/lib64"),
    *(f"{ROOT}/driver/version.info", "/etc/ascend_install.info"),
)
_LEAST_SHARED_KB = 2**20
_KB = {"": 1 / 1024, "k": 1, "m": 2**10, "g": 2**20}


def has_npu(stack: Stack) -> bool:
    found = stack.inventory
    return bool(found.chips or found.hidden or found.family or found.npu_smi_error)


def driver_answer(stack: Stack, knowledge: Knowledge) -> Iterator[Finding]:
    found = stack.inventory
    if not has_npu(stack):
        yield knowledge.finding("no-npu", "\n".join(found.missing))
    elif found.npu_smi_hung:
        yield knowledge.finding("npu-smi-hangs", "\n".join((*found.missing[:1], *found.notes)))
    elif found.npu_smi_error:
        explained = explain_output(found.npu_smi_error, knowledge)
        yield from explained or [knowledge.finding("npu-smi-failed", found.missing[0])]
    elif found.source != "npu-smi":
        yield knowledge.skipped("driver-answer", "no_table")


def device_nodes(host: Host, stack: Stack, knowledge: Knowledge) -> Iterator[Finding]:
    own = [f"/dev/davinci{number}" for number in host.device_numbers()]
    # The Atlas 200I Pro has a manager of another name, and none of the other shared nodes.
    shared = () if host.exists("/dev/ascend_manager") else _SHARED_NODES
    missing = [node for node in shared if not host.exists(node)] + ["/dev/davinciN"] * (not own)
    if stack.family is Family.A5 and own and _MANAGER not in missing:
        missing = []
    if missing:
        # Some working set-ups lack devmm_svm or hisi_hdc.
        severity = Severity.ERROR if not own or _MANAGER in missing else Severity.WARNING
        advice = "device-nodes-not-mapped" if host.in_container else "driver-not-loaded"
        nodes = ", ".join(missing)
        yield knowledge.finding(advice, nodes, severity, nodes=nodes, docker=docker_line(host, stack))
    elif stack.family and (alone := _without_partner(host.device_numbers(), stack.family)):
        yield knowledge.finding("half-a-card", ", ".join(own), nodes=alone, docker=docker_line(host, stack))
    if denied := [node for node in (*own, *_SHARED_NODES) if host.exists(node) and not host.can_open(node)]:
        group = host.path(denied[0]).stat().st_gid
        yield knowledge.finding("device-permissions", ", ".join(denied), group=group)


def driver_files(host: Host, stack: Stack, software: Software, knowledge: Knowledge) -> Iterator[Finding]:
    needed = {
        f"{software.driver_folder}/lib64": host.exists(f"{software.driver_folder}/lib64"),
        f"{software.driver_folder}/version.info": "driver" in software.versions,
        "npu-smi": find_npu_smi(host) is not None,
    }
    if missing := [name for name, present in needed.items() if not present]:
        severity = Severity.ERROR if missing[0].endswith("lib64") else Severity.WARNING
        advice = "driver-not-mounted" if host.in_container else "driver-missing"
        files = ", ".join(missing)
        yield knowledge.finding(advice, files, severity, files=files, docker=docker_line(host, stack))


def shared_memory(host: Host, stack: Stack, knowledge: Knowledge) -> Iterator[Finding]:
    mounts = [line for line in (host.read("/proc/mounts") or "").splitlines() if " /dev/shm " in line]
    if not mounts:
        yield knowledge.skipped("shared-memory", "no_shm_mount")
    # With no size given, it is half of the host's memory.
    elif size := re.search(r"\bsize=([0-9]+)([kmg]?)\b(?!%)", mounts[-1]):
        kilobytes = int(size[1]) * _KB[size[2]]
        if 0 < kilobytes < _LEAST_SHARED_KB:
            megabytes = round(kilobytes / 1024)
            yield knowledge.finding(
                "small-shared-memory", mounts[-1], size=megabytes, docker=docker_line(host, stack)
            )


def docker_line(host: Host, stack: Stack) -> str:
    """A `docker run` for the chips that this process has, or else for the host's."""
    can = stack.family.capabilities if stack.family else Family.A2.capabilities
    numbers = host.device_numbers() or range(max(len(host.pci_families()), 1))
    cards = sorted({number // can.chips_per_card for number in numbers})
    chips = [card * can.chips_per_card + chip for card in cards for chip in range(can.chips_per_card)]
    tag = f"v{release_of(stack) or DEFAULT_RELEASE}{can.image_suffix or ''}"
    return " ".join(
        [
            "docker run --rm -it --shm-size=1g",
            *(f"--device {node}" for node in (*(f"/dev/davinci{chip}" for chip in chips), *_SHARED_NODES)),
            *(f"-v {path}:{path}" for path in _MOUNTS),
            f"quay.io/ascend/vllm-ascend:{tag} bash",
        ]
    )


def _without_partner(numbers: list[int], family: Family) -> str:
    pairs = family.capabilities.chips_per_card == 2
    return ", ".join(f"/dev/davinci{n ^ 1}" for n in numbers if pairs and n ^ 1 not in numbers)
