"""Which chip is being played, as the launch's variables say."""

import os
from dataclasses import dataclass


@dataclass(frozen=True)
class Chip:
    name: str
    family: str  # as vllm-ascend's `_build_info.__device_type__` spells it
    soc_version: int
    count: int
    memory: int


def _told(what: str) -> str:
    if not (value := os.environ.get(f"ASCEND_VIRTUAL_{what}")):
        raise RuntimeError(f"The virtual NPU needs ASCEND_VIRTUAL_{what}, which `ascend --virtual` sets.")
    return value


CHIP = Chip(
    _told("SOC"),
    _told("FAMILY"),
    int(_told("SOC_VERSION")),
    int(_told("DEVICES")),
    int(_told("MEMORY_MB")) << 20,
)
