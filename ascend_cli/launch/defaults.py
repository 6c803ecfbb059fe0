"""The flags and variables that a chip needs where the user chose none."""

import json
import os
import sys
from collections.abc import Mapping
from pathlib import Path

from ascend_cli import subprocesses
from ascend_cli.errors import UsageError
from ascend_cli.folders import cache_folder
from ascend_cli.hardware.inventory import VISIBLE_DEVICES
from ascend_cli.launch.flags import Flags, FlagValue, count, merge_flags
from ascend_cli.launch.model_source import ModelSource
from ascend_cli.launch.staging import package_folder
from ascend_cli.launch.target import Target

VIRTUAL_MEMORY = "ASCEND_VIRTUAL_MEMORY_MB"
# Keys of `ascend_compilation_config` whose kernels need CANN or Triton.
NOT_VIRTUAL = ("enable_npugraph_ex", "fuse_norm_quant", "fuse_qknorm_rope", "fuse_muls_add")
_VIRTUAL_FAULTS = "ASCEND_VIRTUAL_FAULTS"

# The context of vllm-ascend's 310P tutorials. Its mask takes 512 MB; a model's own 131072 would take 32 GB.
_DENSE_MASK_CONTEXT = 16384
# Few served models accept less.
_UNKNOWN_MODEL_CONTEXT = 4096
_VIRTUAL_CONTEXT = 2048
_VIRTUAL_SEQUENCES = 16
_VIRTUAL_BATCH = 512
_VIRTUAL_SPARE_MB = 1024


def default_flags(target: Target, model: ModelSource, chosen: Flags) -> dict[str, FlagValue]:
    flags: dict[str, FlagValue] = {}
    capabilities, facts = target.soc.capabilities, model.facts
    if model.argument != model.name:
        flags["served-model-name"] = model.name
    if not capabilities.bfloat16:
        flags["dtype"] = "float16"
        if facts.hybrid:
            flags["mamba-ssm-cache-dtype"] = "float16"
    if chosen.get("enable-chunked-prefill") is False and not facts.hybrid:
        # vllm-ascend's `refresh_block_size` sets this only while chunked prefill or prefix caching is on.
        # With both off, vLLM's 16 would stay, which the attention kernels of 310P refuse.
        flags["block-size"] = 128
    if target.virtual:
        flags["max-model-len"] = min(facts.max_length or _VIRTUAL_CONTEXT, _VIRTUAL_CONTEXT)
        # Start-up runs one batch of the largest size, which a CPU is slow at.
        flags["max-num-seqs"] = min(
            _VIRTUAL_SEQUENCES, count(chosen, "max-num-batched-tokens", _VIRTUAL_BATCH)
        )
        if chosen.get("enable-chunked-prefill") is not False and chosen.get("runner") != "pooling":
            flags["max-num-batched-tokens"] = max(_VIRTUAL_BATCH, count(chosen, "max-num-seqs"))
        compiler = dict.fromkeys(NOT_VIRTUAL, False)
        flags["additional-config"] = {"enable_cpu_binding": False, "ascend_compilation_config": compiler}
        if target.release.within(">=0.23"):
            # Its default would leave ~/ascend on a machine that has no other use for it.
            flags = merge_flags(
                flags, {"additional-config": {"ascend_log_path": str(_vllm_cache(target) / "log")}}
            )
    elif capabilities.dense_mask:
        flags["max-model-len"] = min(facts.max_length or _UNKNOWN_MODEL_CONTEXT, _DENSE_MASK_CONTEXT)
    if target.release.within(">=0.18"):
        # The watchdog asks for these all the time.
        flags["disable-access-log-for-endpoints"] = "/health,/metrics"
    return flags


def virtual_variables(
    target: Target, model: ModelSource, devices: int, faults: tuple[str, ...], env: Mapping[str, str]
) -> dict[str, str | None]:
    if faults:
        _check_faults(faults)
    memory = _VIRTUAL_SPARE_MB + (model.facts.weight_bytes or 2**31) * 3 // 2 // 2**20
    return {
        "ASCEND_VIRTUAL_SOC": target.soc.name,
        "ASCEND_VIRTUAL_DEVICES": str(max(1, devices)),
        VIRTUAL_MEMORY: env.get(VIRTUAL_MEMORY) or str(memory),
        _VIRTUAL_FAULTS: json.dumps(faults) if faults else None,
        # Otherwise vLLM reaches for outside addresses.
        "VLLM_HOST_IP": "127.0.0.1",
        "GLOO_SOCKET_IFNAME": "lo",
        "VLLM_NO_USAGE_STATS": "1",
        # A forked worker need not import the engine again. A real device's runtime does not survive a fork.
        "VLLM_WORKER_MULTIPROC_METHOD": "fork",
        # What vLLM learns about model classes saves a child process at each start, and differs by release.
        "VLLM_CACHE_ROOT": str(_vllm_cache(target)),
        "VLLM_DISABLE_COMPILE_CACHE": "1",
        # On a 310P, vllm-ascend runs `lspci` to tell a card from a system on a chip.
        "PATH": f"{package_folder('ascend_virtual')}/standins/bin:{env.get('PATH', os.defpath)}",
        # These speak of the real devices and of the real engine.
        **dict.fromkeys((VISIBLE_DEVICES, "TORCH_DEVICE_BACKEND_AUTOLOAD", "VLLM_VERSION", "PYTHONHOME")),
    }


def _vllm_cache(target: Target) -> Path:
    return cache_folder() / "vllm" / target.release.version


def _check_faults(faults: tuple[str, ...]) -> None:
    env = {**os.environ, "PYTHONPATH": str(package_folder("ascend_virtual").parent)}
    answer = subprocesses.run([sys.executable, "-m", "ascend_virtual.faults", *faults], 60, env)
    if not answer.ok:
        raise UsageError(
            answer.stderr.strip() if answer.returncode == 2 else f"The check of --fault {answer.failure}.",
            "A fault is KIND=OPERATOR[,key=value...], as in hang=aten::exponential_,after=3",
        )
