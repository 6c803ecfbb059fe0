"""The doctor's checks of the host: driver, device nodes, chips, CANN and a small computation."""

import re
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from ascend_cli.base import process
from ascend_cli.base.findings import Finding, Severity
from ascend_cli.base.process import SAY
from ascend_cli.doctor.environment import Environment
from ascend_cli.doctor.install_checks import worded
from ascend_cli.hardware.detect import find_npu_smi
from ascend_cli.hardware.families import Family
from ascend_cli.hardware.host import ROOT, Host, Software
from ascend_cli.knowledge.load import Knowledge
from ascend_cli.knowledge.releases import DEFAULT_RELEASE
from ascend_cli.launch import shared_checks
from ascend_cli.logs.explain import explain_output

_MANAGER = "/dev/davinci_manager"
_SHARED_NODES = (_MANAGER, "/dev/devmm_svm", "/dev/hisi_hdc")
_MOUNTS = (
    *("/usr/local/dcmi", "/usr/local/bin/npu-smi", f"{ROOT}/driver/lib64"),
    *(f"{ROOT}/driver/version.info", "/etc/ascend_install.info"),
)
_LEAST_SHARED_KB = 2**20
_KB = {"": 1 / 1024, "k": 1, "m": 2**10, "g": 2**20}
# Every product and sum is a small whole number, which float16 holds exactly, so any difference is a fault.
_SCRIPT = f"""{SAY}
import torch, torch_npu
a, b = torch.randint(-3, 4, (2, 64, 64), generator=torch.Generator().manual_seed(0)).float()
expected = a @ b + a
for device in range(torch_npu.npu.device_count()):
    say(["began", device])
    torch_npu.npu.set_device(device)
    x, y = a.half().to(f"npu:{{device}}"), b.half().to(f"npu:{{device}}")
    say(["right" if torch.equal((x @ y + x).cpu().float(), expected) else "wrong", device])
"""
_COMPILER = "bishengir-compile"
_TARGET = re.compile(r"^\s+=(Ascend\S+)", re.MULTILINE)


def has_npu(environment: Environment) -> bool:
    found = environment.inventory
    return bool(found.chips or found.hidden or found.family or found.npu_smi_error)


def driver_answer(environment: Environment, knowledge: Knowledge) -> Iterator[Finding]:
    found = environment.inventory
    if not has_npu(environment):
        yield knowledge.finding("no-npu", "\n".join(found.missing))
    elif found.npu_smi_hung:
        yield knowledge.finding("npu-smi-hangs", "\n".join((*found.missing[:1], *found.notes)))
    elif found.npu_smi_error:
        explained = explain_output(found.npu_smi_error, knowledge)
        yield from explained or [knowledge.finding("npu-smi-failed", found.missing[0])]
    elif found.source != "npu-smi":
        yield knowledge.skipped("driver-answer", "no_table")


def device_nodes(host: Host, environment: Environment, knowledge: Knowledge) -> Iterator[Finding]:
    own = [f"/dev/davinci{number}" for number in host.device_numbers()]
    # The Atlas 200I Pro has a manager of another name, and none of the other shared nodes.
    shared = () if host.exists("/dev/ascend_manager") else _SHARED_NODES
    missing = [node for node in shared if not host.exists(node)]
    if not own:
        missing.append("/dev/davinciN")
    if environment.family is Family.A5 and own and _MANAGER not in missing:
        missing = []
    if missing:
        # Some working set-ups lack devmm_svm or hisi_hdc.
        severity = Severity.ERROR if not own or _MANAGER in missing else Severity.WARNING
        advice = "device-nodes-not-mapped" if host.in_container else "driver-not-loaded"
        nodes = ", ".join(missing)
        yield knowledge.finding(advice, nodes, severity, nodes=nodes, docker=docker_line(host, environment))
    elif environment.family and (alone := _without_partner(host.device_numbers(), environment.family)):
        yield knowledge.finding(
            "half-a-card", ", ".join(own), nodes=alone, docker=docker_line(host, environment)
        )
    if denied := [node for node in (*own, *_SHARED_NODES) if host.exists(node) and not host.can_open(node)]:
        group = host.path(denied[0]).stat().st_gid
        yield knowledge.finding("device-permissions", ", ".join(denied), group=group)


def driver_files(
    host: Host, environment: Environment, software: Software, knowledge: Knowledge
) -> Iterator[Finding]:
    needed = {
        f"{software.driver_folder}/lib64": host.exists(f"{software.driver_folder}/lib64"),
        f"{software.driver_folder}/version.info": "driver" in software.versions,
        "npu-smi": find_npu_smi(host) is not None,
    }
    if missing := [name for name, present in needed.items() if not present]:
        severity = Severity.ERROR if missing[0].endswith("lib64") else Severity.WARNING
        advice = "driver-not-mounted" if host.in_container else "driver-missing"
        files = ", ".join(missing)
        yield knowledge.finding(advice, files, severity, files=files, docker=docker_line(host, environment))


def shared_memory(host: Host, environment: Environment, knowledge: Knowledge) -> Iterator[Finding]:
    mounts = [line for line in (host.read("/proc/mounts") or "").splitlines() if " /dev/shm " in line]
    if not mounts:
        yield knowledge.skipped("shared-memory", "no_shm_mount")
    # With no size given, it is half of the host's memory.
    elif size := re.search(r"\bsize=([0-9]+)([kmg]?)\b(?!%)", mounts[-1]):
        kilobytes = int(size[1]) * _KB[size[2]]
        if 0 < kilobytes < _LEAST_SHARED_KB:
            megabytes = round(kilobytes / 1024)
            yield knowledge.finding(
                "small-shared-memory", mounts[-1], size=megabytes, docker=docker_line(host, environment)
            )


def docker_line(host: Host, environment: Environment) -> str:
    """A `docker run` for the chips that this process has, or else for the host's."""
    can = environment.family.capabilities if environment.family else Family.A2.capabilities
    numbers = host.device_numbers() or range(max(len(host.pci_families()), 1))
    cards = sorted({number // can.chips_per_card for number in numbers})
    chips = [card * can.chips_per_card + chip for card in cards for chip in range(can.chips_per_card)]
    tag = f"v{environment.release or DEFAULT_RELEASE}{can.image_suffix or ''}"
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


def chip_support(environment: Environment, knowledge: Knowledge) -> Iterator[Finding]:
    found = environment.inventory
    name = found.soc or next((chip.name for chip in found.chips if chip.name), found.family)
    if found.supported is False:
        yield knowledge.finding("chip-unsupported", f"npu-smi: {name}", name=name)
    elif found.supported is None and name:
        yield knowledge.finding("chip-not-known", f"npu-smi: {name}", name=name)
    elif found.supported is None:
        yield knowledge.skipped("chip-support", "no_family")
    if wrong := found.visible_devices_error:
        severity = Severity.WARNING if found.chips else Severity.ERROR
        yield knowledge.finding("visible-devices-wrong", wrong, severity, count=len(found.chips))
    yield from worded(shared_checks.device_order(found.visible_devices), knowledge)
    yield from worded(shared_checks.host_device_ids(found), knowledge)


def chip_health(environment: Environment, knowledge: Knowledge) -> Iterator[Finding]:
    chips = environment.inventory.chips
    if not any(chip.health for chip in chips):
        yield knowledge.skipped("chip-health", "no_table")
    yield from worded(shared_checks.unhealthy_chips(chips), knowledge)


def chip_memory(environment: Environment, knowledge: Knowledge) -> Iterator[Finding]:
    chips = environment.inventory.chips
    if all(chip.memory_used_mb is None for chip in chips):
        yield knowledge.skipped("chip-memory", "no_table")
    yield from worded(shared_checks.held_memory(environment.inventory, chips), knowledge)


def computation(
    host: Host, environment: Environment, python: Path, knowledge: Knowledge
) -> Iterator[Finding]:
    if "torch-npu" not in environment.versions:
        yield knowledge.skipped("computation", "not_installed", name="torch-npu")
        return
    # A process that waits for a stuck driver cannot be killed.
    if not environment.inventory.chips or environment.inventory.npu_smi_hung:
        yield knowledge.skipped("computation", "no_usable_chip")
        return
    deadline = host.device_timeout + host.timeout * len(environment.inventory.chips)
    # CANN leaves its compiler's files in the working folder.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        answer = process.run([python, "-c", _SCRIPT], deadline, host.environ, Path(scratch))
    outcomes = {device: word for word, device in answer.results}
    evidence = "\n".join(f"npu:{device}: {word}" for device, word in outcomes.items())
    stuck = next((f"npu:{device}" for device, word in outcomes.items() if word == "began"), None)
    if wrong := [f"npu:{device}" for device, word in outcomes.items() if word == "wrong"]:
        yield knowledge.finding("computation-wrong", evidence, devices=", ".join(wrong))
    if answer.timed_out:
        yield knowledge.finding(
            "computation-hangs", f"{evidence}\n{python} {answer.failure}".strip(), device=stuck
        )
    elif not answer.ok:
        yield from explain_output(answer.output, knowledge)
        yield knowledge.finding(
            "computation-failed", f"{evidence}\n{python} {answer.failure}".strip(), device=stuck
        )
    elif not outcomes:
        yield from explain_output(answer.output, knowledge)
        yield knowledge.finding("torch-npu-sees-no-device", "torch_npu.npu.device_count() == 0")
    elif not wrong:
        yield knowledge.finding("computation-right", evidence, count=len(outcomes))


def cann(host: Host, software: Software, knowledge: Knowledge) -> Iterator[Finding]:
    if software.cann_folder is None:
        yield knowledge.finding("cann-missing", _variables(host, "ASCEND_HOME_PATH"))
    elif not ("ASCEND_OPP_PATH" in host.environ and _on_library_path(host, "libascendcl.so")):
        evidence = _variables(host, "ASCEND_HOME_PATH", "ASCEND_OPP_PATH", "LD_LIBRARY_PATH")
        script = software.cann_script or f"{software.cann_folder}/set_env.sh"
        yield knowledge.finding("cann-env-not-set", evidence, script=script)


def nnal(host: Host, environment: Environment, software: Software, knowledge: Knowledge) -> Iterator[Finding]:
    severity = None if environment.family and environment.family.capabilities.atb else Severity.WARNING
    if not _on_library_path(host, "libatb.so"):
        advice = "nnal-env-not-set" if software.nnal_script else "nnal-missing"
        evidence = _variables(host, "ATB_HOME_PATH", "LD_LIBRARY_PATH")
        yield knowledge.finding(advice, evidence, severity, script=software.nnal_script)
    ours, theirs = environment.version("nnal"), environment.version("cann")
    if ours and theirs and ours != theirs:
        versions = {name: environment.versions[name] for name in ("nnal", "cann")}
        yield knowledge.finding(
            "nnal-version", "nnal {nnal}\ncann {cann}".format(**versions), None, **versions
        )


def sourced_in_report(environment: Environment, knowledge: Knowledge) -> Iterator[Finding]:
    """Warn of a toolkit that is not sourced. It is no error, as the report may come from another shell."""
    scripts = {
        "cann-env-not-set": ("ASCEND_", f"{ROOT}/ascend-toolkit/set_env.sh"),
        "nnal-env-not-set": ("ATB_", f"{ROOT}/nnal/atb/set_env.sh"),
    }
    if environment.variables is None:
        yield knowledge.skipped("toolkits-sourced", "no_variables")
        return
    for advice, (prefix, script) in scripts.items():
        if not any(name.startswith(prefix) and "HOME" in name for name in environment.variables):
            yield knowledge.finding(
                advice, f"ENV Variables: {prefix}HOME_PATH=", Severity.WARNING, script=script
            )


def compiler_targets(host: Host, program: str | Path) -> list[str] | str:
    """The chips that this `bishengir-compile` knows, or why it did not say. Its exit status tells nothing."""
    answer = host.run([program, "--help"])
    return _TARGET.findall(answer.output) or ("listed no target" if answer.ok else answer.failure)


def compiler(
    host: Host, environment: Environment, software: Software, sites: Sequence[Path], knowledge: Knowledge
) -> Iterator[Finding]:
    soc = environment.inventory.soc
    if soc is None:
        yield knowledge.skipped("triton-compiler", "no_soc")
        return
    in_cann = [f"{software.cann_folder}/{inner}" for inner in ("bin", "tools/bishengir/bin")]
    in_wheels = (
        site / inner / _COMPILER
        for site in sites
        for inner in ("triton/backends/ascend/bishengir/bin", "ascendnpuir/bin")
    )
    program = host.which(_COMPILER, *in_cann) or next((path for path in in_wheels if path.is_file()), None)
    used = "triton-ascend" in environment.versions
    if program is None:
        if soc.capabilities.triton and used:
            yield knowledge.finding("compiler-missing", _variables(host, "PATH"))
        else:
            yield knowledge.skipped("triton-compiler", "no_compiler")
        return
    targets = compiler_targets(host, program)
    if isinstance(targets, str):
        yield knowledge.skipped("triton-compiler", "because", reason=f"{program} {targets}")
        return
    evidence = f"{program} --help: {len(targets)} targets, from {targets[0]} to {targets[-1]}"
    if soc.name in targets:
        yield knowledge.finding("compiler-knows-chip", evidence, soc=soc)
    elif soc.capabilities.triton:
        yield knowledge.finding("compiler-lacks-chip", evidence, None if used else Severity.WARNING, soc=soc)
    else:
        yield knowledge.finding("compiler-has-no-310p", evidence, Severity.WARNING if used else None, soc=soc)


def _on_library_path(host: Host, library: str) -> bool:
    folders = host.environ.get("LD_LIBRARY_PATH", "").split(":")
    return any(host.exists(f"{folder}/{library}") for folder in folders if folder)


def _variables(host: Host, *names: str) -> str:
    return "\n".join(f"{name}={host.environ.get(name, '')[:400]}" for name in names)
