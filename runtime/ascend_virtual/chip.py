"""Which chip is being played, as the launch's variables say."""

import os
from dataclasses import dataclass

# What `torch_npu.npu.get_soc_version()` gives: the `SocVersion` enum of torch-npu's NpuVariables.h.
_SOC_VERSIONS = {
    "_310P": (200, ["310P1", "310P2", "310P3", "310P4", "310P5", "310P7"]),
    "A2": (220, ["910B1", "910B2", "910B2C", "910B3", "910B4", "910B4-1"]),
    "A3": (250, ["910_9391", "910_9392", "910_9381", "910_9382", "910_9372", "910_9362"]),
}
_A5_VERSION = 260


@dataclass(frozen=True)
class Chip:
    name: str
    family: str  # as vllm-ascend's `_build_info.__device_type__` spells it
    soc_version: int
    count: int
    memory: int


def _identify(name: str) -> tuple[str, int]:
    short = name.upper().removeprefix("ASCEND")
    if short.startswith("950"):
        return "A5", _A5_VERSION
    for family, (first, names) in _SOC_VERSIONS.items():
        if short in names:
            return family, first + names.index(short)
    raise RuntimeError(
        f"The virtual NPU cannot play {name!r}. Set ASCEND_VIRTUAL_SOC to a chip such as Ascend310P3."
    )


def _from_environment() -> Chip:
    name = os.environ.get("ASCEND_VIRTUAL_SOC", "")
    count = int(os.environ.get("ASCEND_VIRTUAL_DEVICES", "1"))
    memory = int(os.environ.get("ASCEND_VIRTUAL_MEMORY_MB", "4096")) << 20
    return Chip(name, *_identify(name), count, memory)


CHIP = _from_environment()
