"""The flags that a chip needs where the user chose none."""

from typing import Any

from ascend_cli.hardware.families import Family
from ascend_cli.knowledge.releases import Feature
from ascend_cli.launch.flags import Flags, FlagValue, count, speculation_method
from ascend_cli.launch.model import ModelSource
from ascend_cli.launch.target import Target
from ascend_cli.launch.virtual_device import vllm_cache

# These keys of `ascend_compilation_config` need npugraph_ex or Triton, which some environments lack.
NOT_VIRTUAL = ("enable_npugraph_ex", "fuse_norm_quant", "fuse_qknorm_rope", "fuse_muls_add")
# These need CANN's compiler. The engine leaves them off.
_NEED_CANN = ("enable_static_kernel", "enable_super_kernel")

# vllm-ascend's 310P tutorials use this context. Its mask takes 512 MB, and that of 131072 would take 32 GB.
_DENSE_MASK_CONTEXT = 16384
# Few served models have a shorter context than this.
_UNKNOWN_MODEL_CONTEXT = 4096
_VIRTUAL_CONTEXT = 2048
_VIRTUAL_SEQUENCES = 16
_VIRTUAL_BATCH = 512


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
        flags["additional-config"] = _virtual_config(target)
        if target.release.has(Feature.V2_RUNNER_ONLY) and speculation_method(chosen):
            # Its warm-up shrinks with the free memory, and fails once no request with drafts fits.
            flags["kernel-config"] = {"enable_jit_warmup": False}
    elif capabilities.dense_mask:
        flags["max-model-len"] = min(facts.max_length or _UNKNOWN_MODEL_CONTEXT, _DENSE_MASK_CONTEXT)
    if target.release.has(Feature.QUIET_ENDPOINTS):
        # The watchdog polls these endpoints all the time.
        flags["disable-access-log-for-endpoints"] = "/health,/metrics"
    return flags


def not_virtual(target: Target) -> tuple[str, ...]:
    """The keys of `ascend_compilation_config` that must be off on this virtual NPU."""
    return (*(_needs_mx(target) if _has_npugraph_ex(target) else NOT_VIRTUAL), *_NEED_CANN)


def _needs_mx(target: Target) -> tuple[str, ...]:
    """On A5, this pass runs MX quantisation as it registers its patterns, and that has no portable form."""
    return ("fuse_norm_quant",) if target.soc.family is Family.A5 else ()


def _has_npugraph_ex(target: Target) -> bool:
    if target.virtual_engine:
        return target.virtual_engine.npugraph_ex.exists()
    engine = target.installation.folders.get("vllm_ascend") if target.installation else None
    return engine is not None and engine.with_name("npugraph_ex").is_dir()


def _virtual_config(target: Target) -> dict[str, Any]:
    config: dict[str, Any] = {"enable_cpu_binding": False}
    # Older releases keep the launch that they had here before, which starts sooner. A flag turns each key on.
    if not (_has_npugraph_ex(target) and target.release.has(Feature.V2_RUNNER_ONLY)):
        config["ascend_compilation_config"] = dict.fromkeys(NOT_VIRTUAL, False)
    elif lacking := _needs_mx(target):
        config["ascend_compilation_config"] = dict.fromkeys(lacking, False)
    if target.release.has(Feature.LOG_PATH):
        # The default log path would leave ~/ascend on a machine that has no other use for it.
        config["ascend_log_path"] = str(vllm_cache(target) / "log")
    if (schema := target.config_schema) and "runtime_config_path" in schema.keys:
        # The default path would leave a folder `runtime` wherever the user stands.
        config["runtime_config_path"] = str(vllm_cache(target) / "runtime" / "config.json")
    return config
