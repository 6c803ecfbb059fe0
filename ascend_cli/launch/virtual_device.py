"""The environment variables that turn a process's torch into one with a virtual NPU."""

import json
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from ascend_cli.base import process
from ascend_cli.base.errors import UsageError
from ascend_cli.base.folders import cache_folder
from ascend_cli.hardware.families import Soc
from ascend_cli.hardware.inventory import VISIBLE_DEVICES
from ascend_cli.launch import operator_names
from ascend_cli.launch.installation import package_folder
from ascend_cli.launch.target import Target

VIRTUAL_MEMORY = "ASCEND_VIRTUAL_MEMORY_MB"
VIRTUAL_TRITON = "ASCEND_VIRTUAL_TRITON"
_TRITON_CHOICES = ("on", "interpret", "off")
# A search plans its launch again for each switch, and the check of a fault takes a process.
_SOUND_FAULTS: set[str] = set()
_SPARE_MB = 1024
_UNKNOWN_WEIGHTS = 2**31


def device_variables(
    soc: Soc, faults: Sequence[str], env: Mapping[str, str], devices: int = 1, weight_bytes: int | None = None
) -> dict[str, str | None]:
    """The environment variables for any PyTorch program.

    The device keeps no table of chips, so it is told all about this one.
    """
    if env.get(VIRTUAL_TRITON) not in (None, "", *_TRITON_CHOICES):
        raise UsageError(
            f"{VIRTUAL_TRITON} is {env[VIRTUAL_TRITON]!r}.", f"Choose from: {', '.join(_TRITON_CHOICES)}."
        )
    if faults:
        _check_faults(faults, env)
    memory = _SPARE_MB + (weight_bytes or _UNKNOWN_WEIGHTS) * 3 // 2 // 2**20
    return {
        "ASCEND_VIRTUAL_SOC": soc.name,
        "ASCEND_VIRTUAL_FAMILY": soc.capabilities.build_type,
        "ASCEND_VIRTUAL_SOC_VERSION": str(soc.version),
        "ASCEND_VIRTUAL_DEVICES": str(max(1, devices)),
        VIRTUAL_MEMORY: env.get(VIRTUAL_MEMORY) or str(memory),
        "ASCEND_VIRTUAL_FAULTS": json.dumps(faults) if faults else None,
        # These environment variables describe the real devices, so they are unset.
        **dict.fromkeys((VISIBLE_DEVICES, "TORCH_DEVICE_BACKEND_AUTOLOAD")),
    }


def engine_variables(target: Target, env: Mapping[str, str]) -> dict[str, str | None]:
    """The environment variables that vLLM needs beside those of the device."""
    return {
        # Without these settings, vLLM connects to outside addresses.
        "VLLM_HOST_IP": "127.0.0.1",
        "GLOO_SOCKET_IFNAME": "lo",
        "VLLM_NO_USAGE_STATS": "1",
        # A forked worker need not import the engine again. A real device's runtime does not survive a fork.
        "VLLM_WORKER_MULTIPROC_METHOD": "fork",
        # What vLLM learns about model classes saves a child process at each start, and differs by release.
        "VLLM_CACHE_ROOT": str(vllm_cache(target)),
        "VLLM_DISABLE_COMPILE_CACHE": "1",
        # On a 310P, vllm-ascend runs `lspci` to tell a card from a system on a chip.
        "PATH": f"{package_folder('ascend_virtual')}/standins/bin:{env.get('PATH', os.defpath)}",
        # These environment variables describe the real engine, so they are unset.
        **dict.fromkeys(("VLLM_VERSION", "PYTHONHOME")),
    }


def ray_start_flags(devices: int) -> tuple[str, ...]:
    """For `ray start`, which finds only real chips by itself, and would connect to an outside address."""
    return f"--resources={json.dumps({'NPU': devices})}", "--disable-usage-stats"


def vllm_cache(target: Target) -> Path:
    return cache_folder() / "vllm" / target.release.version


def _check_faults(faults: Sequence[str], env: Mapping[str, str]) -> None:
    """Has the device check the faults' syntax.

    Only we can check aten names, since it would need torch for that.
    """
    if _SOUND_FAULTS.issuperset(faults):
        return
    env = {**env, "PYTHONPATH": str(package_folder("ascend_virtual").parent)}
    answer = process.run([sys.executable, "-m", "ascend_virtual.faults", *faults], 60, env)
    if not answer.ok:
        raise UsageError(
            answer.stderr.strip() if answer.returncode == 2 else f"The check of --fault {answer.failure}.",
            "A fault is KIND=OPERATOR[,key=value...], as in hang=aten::exponential_,after=3",
        )
    for name in answer.stdout.split():
        if name.startswith("aten::") and not operator_names.is_known(name):
            raise operator_names.unknown(name)
    _SOUND_FAULTS.update(faults)
