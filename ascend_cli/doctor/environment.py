"""What one machine runs on, read from the machine or from a pasted report such as `collect_env.py`'s."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from ascend_cli.base.secrets import redact_env
from ascend_cli.hardware import npu_smi
from ascend_cli.hardware.families import Family, family_of
from ascend_cli.hardware.host import huawei_version
from ascend_cli.hardware.inventory import Inventory
from ascend_cli.knowledge.releases import Release, identify, vllm_version
from ascend_cli.knowledge.versions import parse_version
from ascend_cli.logs.lines import unwrap

_HUAWEI = ("driver", "firmware", "cann", "nnal")
_SHOWN = (
    *_HUAWEI,
    *("python", "torch", "torch-npu", "vllm", "vllm-ascend", "triton", "triton-ascend"),
    *("transformers", "numpy", "ray", "ascend-npu-cli"),
)
_RELEVANT = re.compile(
    r"(?!ASCEND_CLI_)(?:ASCEND|ATB|ACL|HCCL|LCCL|VLLM|GLOO|PYTORCH_NPU|TRITON)_.*"
    r"|TASK_QUEUE_ENABLE|SOC_VERSION|TP_SOCKET_IFNAME|OMP_NUM_THREADS|OMP_PROC_BIND"
)
_LONGEST_LINE = 8000
_LABELS = {
    "pytorch version": "torch",
    "python version": "python",
    "vllm version": "vllm",
    "vllm ascend version": "vllm-ascend",
}
_LABELLED = re.compile(rf"(?i)({'|'.join(_LABELS)}) *: *v?(\d[\w.+!-]*)")
_PACKAGE = re.compile(
    r"(?:\[(?:pip3?|conda|uv)\] +)?([A-Za-z][\w.-]*)(?:==| +)(\d+\.[\w.+!-]+)(?: +[/\w].*)?"
)
_VARIABLE = re.compile(r"([A-Z][A-Z0-9_]+)=(.*)")
_ARCHITECTURE = re.compile(r"(?:Architecture: +|OS *: .*\()(aarch64|x86_64)\)?")


@dataclass(frozen=True)
class Environment:
    name: str
    versions: Mapping[str, str]
    """The version of each package, and of `python`, `driver`, `firmware`, `cann` and `nnal`."""
    inventory: Inventory = field(default_factory=Inventory)
    variables: Mapping[str, str] | None = None
    """The environment variables, or None where they are not known."""
    built_for: Family | None = None
    architecture: str | None = None
    installed: Release | None = None
    """The release as a launch finds it, which can also read the source. A pasted report has none."""

    @property
    def release(self) -> Release | None:
        """The release that this vllm-ascend is taken for, if anything shows it."""
        if self.installed or (version := parse_version(self.versions.get("vllm-ascend", ""))) is None:
            return self.installed
        claimed = (self.variables or {}).get("VLLM_VERSION")
        return identify(Version(version.public), vllm_version(self.versions.get("vllm"), claimed))

    @property
    def family(self) -> Family | None:
        return self.inventory.family

    def version(self, name: str) -> Version | None:
        """Return a version without its local part, such as `+empty`. An absent or unreadable one is None.

        The version of vllm-ascend is that of its `release`, since a development build's own would mislead.
        """
        text = str(self.release or "") if name == "vllm-ascend" else self.versions.get(name, "")
        try:
            return huawei_version(text) if name in _HUAWEI else Version(Version(text).public)
        except InvalidVersion:
            return None

    def to_json(self) -> dict[str, object]:
        variables = {k: v for k, v in sorted((self.variables or {}).items()) if _RELEVANT.fullmatch(k)}
        chips = (*self.inventory.chips, *self.inventory.hidden)
        return {
            "name": self.name,
            "architecture": self.architecture,
            "family": self.family,
            "soc": self.inventory.soc.name if self.inventory.soc else None,
            "chips": len(self.inventory.chips) if chips else None,
            "chip_memory_mb": max((chip.memory_total_mb or 0 for chip in chips), default=0) or None,
            "built_for": self.built_for,
            "versions": {name: self.versions[name] for name in _SHOWN if name in self.versions},
            "variables": None if self.variables is None else redact_env(variables),
        }


def read_report(name: str, text: str) -> Environment | None:
    """Read a pasted report. The result is None if the text names no version and no chip."""
    lines = [
        unwrap(line.strip()).strip()
        for line in npu_smi.join_rows(text).split("\n")
        if len(line) <= _LONGEST_LINE
    ]
    versions: dict[str, str] = {}
    variables: dict[str, str] | None = None
    architecture = None
    section = ""
    for line in lines:
        if line.endswith(":") or line.startswith(("package_name=", "```")):
            section = line
            variables = {} if line == "ENV Variables:" else variables
        if found := _LABELLED.match(line):
            versions[_LABELS[found[1].lower()]] = found[2]
        elif found := _PACKAGE.fullmatch(line):
            package = canonicalize_name(found[1])
            if package not in ("driver", "firmware", "cann", "nnal"):
                versions.setdefault(package, found[2])
        elif line.lower().startswith("version=") and "cann" in section.lower():
            versions.setdefault("cann", line.partition("=")[2])
        elif (found := _VARIABLE.fullmatch(line)) and variables is not None and section == "ENV Variables:":
            variables[found[1]] = found[2]
        elif found := _ARCHITECTURE.fullmatch(line):
            architecture = found[1]
    inventory = npu_smi.parse("\n".join(lines)) or Inventory()
    if not (inventory.chips or versions.keys() & {"vllm", "vllm-ascend", "torch"}):
        return None
    if inventory.npu_smi_version:
        # npu-smi ships with the driver, and bears its version.
        versions["driver"] = inventory.npu_smi_version
    return Environment(name, versions, inventory, variables, _built_for(variables or {}), architecture)


def _built_for(variables: dict[str, str]) -> Family | None:
    """The official images keep the SOC_VERSION that they were built with. There, `910b` means A2."""
    soc = variables.get("SOC_VERSION", "").lower()
    return Family.A2 if soc in ("910b", "ascend910b") else family_of(soc)
