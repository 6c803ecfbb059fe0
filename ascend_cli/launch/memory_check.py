"""The check that a launch fits its chips' memory.

Each term is a lower bound, and activations are left out, so that a launch that can work is never refused.
"""

from collections.abc import Iterator

from ascend_cli.base.errors import UsageError
from ascend_cli.base.findings import Finding, error, warning
from ascend_cli.hardware.families import Family
from ascend_cli.knowledge.releases import Feature
from ascend_cli.launch import shared_checks
from ascend_cli.launch.flags import count, lookup
from ascend_cli.launch.launch import Launch
from ascend_cli.launch.virtual_device import VIRTUAL_MEMORY

_MB = 2**20
_OFFLOADING = ("cpu-offload-gb", "offload-group-size", "additional-config.expert_offload_config")
_VLLM_UTILISATION = 0.92
_CACHE_BYTES = "kv-cache-memory-bytes"


def memory_fit(launch: Launch) -> Iterator[Finding]:
    share = _utilisation(launch)
    total = _total(launch)
    if total is None:
        return
    weights, mask, cache = _weights(launch), _mask(launch), _cache(launch)
    if fixed := _fixed_cache(launch):
        if weights + fixed > total:
            yield error(
                "memory",
                f"Each chip needs {_size(weights)} for weights, and {_size(fixed)} for the KV cache. "
                f"It has {_size(total)}.",
                f"Lower --{_CACHE_BYTES}, or raise --tensor-parallel-size.",
            )
        elif cache > fixed:
            message = (
                f"One request's KV cache needs {_size(cache)}, and --{_CACHE_BYTES} gives {_size(fixed)}."
            )
            yield error("memory", message, "Raise that, or lower --max-model-len.")
    # The mask is made at the first request, outside the share that the engine measured.
    elif weights + cache > total * share or weights + cache + mask > total:
        parts = {"weights": weights, "the attention mask": mask, "one request's KV cache": cache}
        needs = ", ".join(f"{_size(size)} for {name}" for name, size in parts.items() if size)
        if weights > total * share:
            more = "--gpu-memory-utilization or " if weights < total * _VLLM_UTILISATION else ""
            fix = f"Raise {more}--tensor-parallel-size, or use a quantised build of the model."
        else:
            fix = f"Lower --max-model-len: at most about {_longest(launch, total, share)} fits."
        yield error(
            "memory",
            f"Each chip needs {needs}. It has {_size(total)}, and the engine may use {share:.0%} of that.",
            fix + (f" {VIRTUAL_MEMORY} sets the virtual chip's memory." if launch.virtual else ""),
        )
    if launch.target.inventory:
        yield from _held(launch, share)


def _utilisation(launch: Launch) -> float:
    given = launch.flags.get("gpu-memory-utilization", _VLLM_UTILISATION)
    try:
        if 0 < float(str(given)) <= 1:
            return float(str(given))
    except ValueError:
        pass
    raise UsageError(
        f"--gpu-memory-utilization is a share above 0 and up to 1, not {given}.", "For example: 0.9"
    )


def _fixed_cache(launch: Launch) -> int:
    """The bytes of KV cache that the worker takes whatever --gpu-memory-utilization says, or else 0.

    The worker of 310P has a `determine_available_memory` of its own, which does not read the flag.
    """
    reads_flag = launch.release.has(Feature.FIXED_KV_CACHE) and launch.soc.family is not Family.P310
    given = str(launch.flags.get(_CACHE_BYTES))
    return count(launch.flags, _CACHE_BYTES) if reads_flag and given not in ("None", "0", "") else 0


def _total(launch: Launch) -> int | None:
    if launch.virtual:
        return count(launch.env, VIRTUAL_MEMORY) * _MB
    chips = launch.target.inventory.chips[: launch.parallelism.local_ranks] if launch.target.inventory else ()
    megabytes = min(
        (chip.memory_total_mb for chip in chips if chip.memory_total_mb), default=launch.soc.memory_mb
    )
    return megabytes * _MB if megabytes else None


def _weights(launch: Launch) -> int:
    facts, parallel = launch.model.facts, launch.parallelism
    if any(lookup(launch.flags, name) for name in _OFFLOADING):
        return 0
    # Experts are shared out among data-parallel ranks too.
    shares = parallel.tensor * parallel.pipeline * (parallel.data if facts.experts else 1)
    return (facts.weight_bytes or 0) // shares


def _has_dense_mask(launch: Launch) -> bool:
    """Whether the mask grows with the context.

    From 0.23 it has a fixed small size, but only where torch-npu has the operators that take it.
    """
    there = launch.target.installation
    compressed = (
        there is not None
        and "compressed" in there.source("vllm_ascend", "_310p/attention/attention_mask.py")
        and "_npu_flash_attention_v3" in there.source("torch_npu", "op_plugin/atb/_atb_ops.py")
    )
    return launch.soc.capabilities.dense_mask and not compressed


def _mask(launch: Launch, length: int | None = None) -> int:
    return 2 * (length or launch.max_model_len or 0) ** 2 if _has_dense_mask(launch) else 0


def _cache(launch: Launch, length: int | None = None) -> int:
    flags, parallel = launch.flags, launch.parallelism
    each = launch.model.facts.kv_bytes_per_token(parallel.tensor)
    if not each or flags.get("kv-cache-dtype", "auto") != "auto" or flags.get("runner") == "pooling":
        return 0
    shares = parallel.pipeline * count(flags, "decode-context-parallel-size")
    # A quantised checkpoint may bring an 8-bit cache with it.
    shares *= count(flags, "prefill-context-parallel-size") * (2 if launch.model.facts.quantization else 1)
    return each * (length or launch.max_model_len or 0) // shares


def _longest(launch: Launch, total: int, share: float) -> int:
    """The longest context that fits and is a power of two, for the advice."""
    length = 2**24
    while length > 128 and _weights(launch) + _cache(launch, length) + _mask(launch, length) > total * share:
        length //= 2
    return length


def _held(launch: Launch, share: float) -> Iterator[Finding]:
    inventory = launch.target.inventory
    assert inventory is not None
    for chip in inventory.chips[: launch.parallelism.local_ranks]:
        if any(shared_checks.held_memory(inventory, [chip], share)):
            holders = inventory.holders_of(chip)
            by = ", ".join(f"{holder.name} (pid {holder.pid})" for holder in holders) or "another container"
            yield warning(
                "memory-held",
                f"{chip.label} has {chip.memory_used_mb} of {chip.memory_total_mb} MB in use, by {by}.",
                "End that, pick chips with ASCEND_RT_VISIBLE_DEVICES, or lower --gpu-memory-utilization.",
            )


def _size(size: float) -> str:
    return f"{size / 2**30:.1f} GB" if size >= 2**30 else f"{size / _MB:.0f} MB"
