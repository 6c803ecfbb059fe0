"""The chip that the virtual NPU imitates, as the launch's environment variables describe it."""

import os
from dataclasses import dataclass


@dataclass(frozen=True)
class VirtualChip:
    name: str
    family: str  # It is spelt as in vllm-ascend's `_build_info.__device_type__`.
    soc_version: int
    count: int
    memory: int
    triton: str
    """It is `on`, `interpret` (no kernel runs as its twin) or `off` (the host lacks Triton)."""


def _setting(what: str) -> str:
    if not (value := os.environ.get(f"ASCEND_VIRTUAL_{what}")):
        raise RuntimeError(f"The virtual NPU needs ASCEND_VIRTUAL_{what}, which `ascend --virtual` sets.")
    return value


CHIP = VirtualChip(
    _setting("SOC"),
    _setting("FAMILY"),
    int(_setting("SOC_VERSION")),
    int(_setting("DEVICES")),
    int(_setting("MEMORY_MB")) << 20,
    "off" if _setting("FAMILY") == "_310P" else os.environ.get("ASCEND_VIRTUAL_TRITON") or "on",
)
