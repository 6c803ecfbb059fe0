"""What the official engine cannot run on the virtual NPU. docs/virtual-npu.md lists the same."""

from collections.abc import Iterator

from ascend_cli.hardware.families import Family
from ascend_cli.launch.defaults import NOT_VIRTUAL
from ascend_cli.launch.flags import count, lookup
from ascend_cli.launch.launch import Launch
from ascend_cli.launch.problems import Problem, error

_DENSE_MODEL = "Try a dense model or a Qwen3-MoE, or plan this launch for hardware with --soc and --dry-run."


def limits(launch: Launch) -> Iterator[Problem]:
    for what, why, fix in _asked_for(launch) if launch.virtual else ():
        yield error("not-virtual", f"The virtual NPU cannot run {what}: {why}.", fix)


def _asked_for(launch: Launch) -> Iterator[tuple[str, str, str]]:
    flags, facts, chip = launch.flags, launch.model.facts, launch.soc.capabilities
    for key in NOT_VIRTUAL:
        if lookup(flags, path := f"additional-config.ascend_compilation_config.{key}"):
            yield key, "its kernels need CANN or Triton", f"Switch it off: -- --{path}=false"
    for name, why in _flags(launch):
        if flags.get(name):
            yield f"--{name}", why, f"Leave it out; --without {name} drops it from a recipe."
    # Where the real chip lacks the feature too, `checks.model` says so.
    if facts.mla and chip.mla:
        yield "multi-head latent attention (MLA)", "its kernels have no portable form", _DENSE_MODEL
    if facts.hybrid:
        yield "a model with recurrent layers", "their kernels need CANN or Triton", _DENSE_MODEL
    if facts.quantization == "fp8":
        yield "FP8 weights", "their kernels have no portable form", "Use the unquantised model."
    if str(flags.get("kv-cache-dtype")).startswith("fp8") and chip.fp8_kv_cache:
        yield "an FP8 KV cache", "its kernels have no portable form", "Leave out --kv-cache-dtype."


def _flags(launch: Launch) -> Iterator[tuple[str, str]]:
    """Sources: `lora/punica_npu.py` and `ascend_forward_context.py` in vllm-ascend 0.23.0."""
    family, parallel = launch.soc.family, launch.parallelism
    yield "enable-sleep-mode", "it needs CANN's allocator"
    if family is not Family.P310 and count(launch.flags, "max-lora-rank") < 128:
        yield "enable-lora", "below --max-lora-rank 128 its kernels have no portable form"
    if family in (Family.A3, Family.A5) and parallel.tensor * parallel.data > 1:
        yield "enable-expert-parallel", f"on {family} it uses MC2, which has no portable form"
