"""What one machine runs on, whether it was read from the machine or from a report."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from packaging.version import InvalidVersion, Version

from ascend_cli.hardware.families import Family
from ascend_cli.hardware.inventory import Inventory
from ascend_cli.hardware.software import huawei_version
from ascend_cli.secrets import redact_env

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


@dataclass(frozen=True)
class Stack:
    name: str
    versions: Mapping[str, str]
    """By package name, and of `python`, `driver`, `firmware`, `cann` and `nnal`."""
    inventory: Inventory = field(default_factory=Inventory)
    variables: Mapping[str, str] | None = None
    """None where they are not known."""
    built_for: Family | None = None
    architecture: str | None = None

    @property
    def family(self) -> Family | None:
        return self.inventory.family

    def version(self, name: str) -> Version | None:
        """Without a local part such as `+empty`. None where it is absent or unreadable."""
        text = self.versions.get(name, "")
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
