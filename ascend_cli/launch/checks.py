"""The checks that find what cannot work before any weight loads. Every command shares them.

Each term of the memory check is a lower bound, and activations are left out, so that a launch that can work
is never refused.
"""

import errno
from collections.abc import Iterator, Mapping

from packaging.version import Version

from ascend_cli.base.errors import UsageError
from ascend_cli.base.findings import Finding, error, warning
from ascend_cli.base.names import nearest
from ascend_cli.hardware.families import Family
from ascend_cli.hardware.inventory import VISIBLE_DEVICES
from ascend_cli.knowledge.releases import MOVED_VARIABLES, Feature, Release
from ascend_cli.knowledge.versions import parse_version
from ascend_cli.launch import shared_checks
from ascend_cli.launch.config_schema import ConfigSchema
from ascend_cli.launch.defaults import NOT_VIRTUAL
from ascend_cli.launch.flags import completions, count, lookup, speculation_method
from ascend_cli.launch.launch import Launch
from ascend_cli.launch.network import is_loopback, try_port
from ascend_cli.launch.options import is_on
from ascend_cli.launch.virtual_device import VIRTUAL_MEMORY
from ascend_runtime.graph_rules import GraphMode

_DTYPES = ("auto", "half", "float16", "bfloat16", "float", "float32")
_MOST_310P_HEAD_SIZE = 256
_MB = 2**20
# A flag this like a known one is a slip of the fingers. One that is only somewhat like it may be meant.
_SLIP, _LIKENESS = 0.9, 0.75
_MOST_COMPLETIONS = 6
_OFFLOADING = ("cpu-offload-gb", "offload-group-size", "additional-config.expert_offload_config")
_VLLM_UTILISATION = 0.92
_CACHE_BYTES = "kv-cache-memory-bytes"
_DENSE_MODEL = "Try a dense model or a Qwen3-MoE, or plan this launch for hardware with --soc and --dry-run."
# vLLM itself reads these keys of --additional-config.
_VLLM_KEYS = ("gdn_prefill_backend", "kda_prefill_backend")


def build(launch: Launch) -> Iterator[Finding]:
    target = launch.target
    built_for = target.installation.built_for if target.installation else None
    if target.virtual:
        return
    elsewhere = target.inventory is None and not launch.options.python
    for found in shared_checks.wrong_build(built_for, target.soc.family, target.release):
        yield (warning if elsewhere else error)(
            found.id,
            f"This vllm-ascend was built for {built_for}, "
            f"and the chip is {target.soc} ({target.soc.family}).",
            f"Use the image quay.io/ascend/vllm-ascend:{found.values['tag']}, "
            f"or build vllm-ascend from source with SOC_VERSION={found.values['soc']}.",
        )


def release(launch: Launch) -> Iterator[Finding]:
    chosen, installation = launch.release, launch.target.installation
    if not chosen.has(Feature.CURRENT_FLAGS):
        yield warning(
            "release-too-old",
            f"ascend writes the flags of vllm-ascend 0.11 and later, and {chosen} may reject some.",
            "Upgrade vllm-ascend.",
        )
    else:
        for found in shared_checks.unknown_release(chosen):
            yield warning(
                found.id,
                f"vllm-ascend {found.values['release']} is not in the release matrix of this ascend, "
                "so it is planned like the last release before it.",
            )
    if launch.soc.name == "Ascend910_9363" and not chosen.has(Feature.SOC_9363):
        message = f"vllm-ascend {chosen} does not know {launch.soc}, and stops at its SoC version."
        yield error("soc-too-new", message, "Use a later release.")
    if installation and (vllm := parse_version(installation.versions.get("vllm", ""))):
        for found in shared_checks.vllm_mismatch(chosen, Version(chosen.version), vllm):
            yield warning(
                found.id,
                f"vllm-ascend {chosen} was made for vLLM {found.values['wanted']}, "
                f"and {vllm.public} is installed.",
                "`ascend doctor` shows whether their interfaces still fit.",
            )
    if launch.parallelism.ray and not launch.target.has("ray"):
        yield error(
            "no-ray", "The launch uses Ray, which the engine's environment lacks.", "Install `ray` there."
        )


def chips(launch: Launch) -> Iterator[Finding]:
    inventory, needed = launch.target.inventory, launch.parallelism.local_ranks
    if inventory is None:
        listed = launch.config.env.get(VISIBLE_DEVICES)
        if listed and not launch.virtual and (seen := listed.count(",") + 1) < needed:
            message = f"The launch needs {needed} chips, and {VISIBLE_DEVICES} names {seen}."
            yield error("too-few-chips", message, "Name more, or lower --tensor-parallel-size.")
        return
    if len(inventory.chips) < needed:
        hidden = f" {VISIBLE_DEVICES} hides {len(inventory.hidden)} more." if inventory.hidden else ""
        yield error(
            "too-few-chips",
            f"The launch needs {needed} chips on this node (tensor x pipeline x local data parallel size), "
            f"and it has {len(inventory.chips)}.{hidden}",
            "Lower --tensor-parallel-size, give the container more devices, or use several nodes.",
        )
    for chip in inventory.chips[:needed]:
        for found in shared_checks.unhealthy_chips([chip]):
            yield warning(found.id, f"{chip.label} reports {chip.health}.", "`ascend doctor` says more.")


def device_numbers(launch: Launch) -> Iterator[Finding]:
    inventory = launch.target.inventory
    for found in shared_checks.device_order(launch.environment.get(VISIBLE_DEVICES)):
        message = f"{found.evidence} is not in rising order, and CANN may then show no device."
        yield warning(found.id, message, f"Set it to {found.values['rising']}.")
    for found in shared_checks.host_device_ids(inventory) if inventory else ():
        message = f"{found.evidence} holds the host's ids, but in a container CANN counts its devices from 0."
        yield warning(found.id, message, f"Set it to {found.values['own']}.")


def address(launch: Launch) -> Iterator[Finding]:
    if launch.headless:
        return
    if not is_loopback(launch.host) and not launch.api_key:
        message = f"Anyone who can reach {launch.host}:{launch.port} can use this server."
        yield warning("open-server", message, "Set VLLM_API_KEY, or give --api-key.")
    if launch.target.dry_run:
        return
    try:
        try_port(launch.host, launch.port)
    except (OSError, TypeError, UnicodeError) as failure:
        if getattr(failure, "errno", None) == errno.EADDRINUSE:
            message = f"Port {launch.port} on {launch.host} is in use."
            yield error("port-busy", message, "End the server that has it, or choose another with --port.")
        else:
            reason = getattr(failure, "strerror", None) or failure
            message = f"Cannot listen on {launch.host}:{launch.port}: {reason}."
            yield error(
                "bad-address", message, "Give --host an address of this machine, and --port one above 1023."
            )


def dtype(launch: Launch) -> Iterator[Finding]:
    chosen, capabilities, stored = (
        launch.flags.get("dtype", "auto"),
        launch.soc.capabilities,
        launch.model.facts.dtype,
    )
    if chosen not in _DTYPES:
        yield error("dtype", f"vLLM has no --dtype {chosen}.", f"Choose from: {', '.join(_DTYPES)}.")
    elif not capabilities.bfloat16:
        fix = "Use --dtype float16, which is the default for this chip."
        if chosen == "bfloat16" or (chosen == "auto" and stored in ("bfloat16", "float32")):
            why = "" if chosen == "bfloat16" else ", which --dtype auto means for this model"
            yield error("dtype", f"{launch.soc} cannot compute in bfloat16{why}.", fix)
        elif chosen in ("float", "float32"):
            yield error("dtype", f"Attention on {launch.soc} takes only float16, not float32.", fix)
    if str(launch.flags.get("kv-cache-dtype")).startswith("fp8") and not capabilities.fp8_kv_cache:
        yield error("kv-cache-dtype", f"{launch.soc} has no fp8 KV cache.", "Leave out --kv-cache-dtype.")


def heads(launch: Launch) -> Iterator[Finding]:
    facts, size = launch.model.facts, launch.parallelism.tensor
    if facts.layers and launch.parallelism.pipeline > facts.layers:
        message = (
            f"The model's {facts.layers} layers cannot fill {launch.parallelism.pipeline} pipeline stages."
        )
        yield error("pipeline-parallel-layers", message, "Lower --pipeline-parallel-size.")
    if not facts.heads:
        return
    query, shared = facts.heads, facts.kv_heads or facts.heads

    def fits(n: int) -> bool:
        return query % n == 0 and (facts.mla or shared % n == 0 or n % shared == 0)

    if not fits(size):
        yield error(
            "tensor-parallel-heads",
            f"The model's {query} attention heads ({shared} KV heads) cannot be shared among {size} chips.",
            f"Give --tensor-parallel-size one of: {', '.join(str(n) for n in range(1, 65) if fits(n))}.",
        )


def context(launch: Launch) -> Iterator[Finding]:
    length, most = launch.max_model_len, launch.model.facts.max_length
    if (
        length
        and most
        and length > most
        and not is_on(launch.environment.get("VLLM_ALLOW_LONG_MAX_MODEL_LEN"))
    ):
        yield error(
            "context-too-long",
            f"--max-model-len {length} is more than the model's {most}.",
            f"Give {most} or less, or scale its rope with --hf-overrides.",
        )
    tokens = count(launch.flags, "max-num-batched-tokens", 0)
    if tokens and "max-num-seqs" in launch.flags and tokens < launch.max_num_seqs:
        message = f"--max-num-batched-tokens {tokens} is less than --max-num-seqs {launch.max_num_seqs}."
        yield error("batch-too-small", message, "Each running request needs a token a step: raise the first.")


def features(launch: Launch) -> Iterator[Finding]:
    facts, soc = launch.model.facts, launch.soc
    if facts.mla and not soc.capabilities.mla:
        message = f"The model uses multi-head latent attention (MLA), which {soc} has no kernels for."
        yield error("no-mla", message, "Serve it on an A2, A3 or A5.")
    if facts.quantization == "fp8" and "fp8" not in soc.capabilities.quantized_weights:
        message = f"The model's weights are FP8, which {soc} cannot compute in."
        yield warning("fp8-weights", message, "If loading fails, use a W8A8 build of the model.")
    if soc.family is not Family.P310:
        return
    if (facts.head_size or 0) > _MOST_310P_HEAD_SIZE:
        message = (
            f"Paged attention on {soc} takes heads up to {_MOST_310P_HEAD_SIZE} wide, not {facts.head_size}."
        )
        yield error("head-size", message, "Serve it on an A2, A3 or A5.")
    if launch.release.has(Feature.V2_RUNNER_ONLY):
        yield from _v2_runner_on_310p(launch)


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


def virtual_limits(launch: Launch) -> Iterator[Finding]:
    for what, why, fix in _asked_for(launch) if launch.virtual else ():
        yield error("not-virtual", f"The virtual NPU cannot run {what}: {why}.", fix)


def recipe_fit(launch: Launch) -> Iterator[Finding]:
    if not (recipe := launch.recipe):
        return
    if recipe.families and launch.soc.family not in recipe.families:
        yield error(
            "recipe-family",
            f"The recipe {recipe.name} is for {' and '.join(recipe.families)}, not {launch.soc.family}.",
            f"`ascend recipes --soc {launch.soc.family}` lists others. Or copy it, and edit `families`.",
        )
    if not launch.release.within(recipe.releases):
        message = f"The recipe {recipe.name} is for vllm-ascend {recipe.releases}, not {launch.release}."
        yield warning("recipe-release", message)


def graph_variables(launch: Launch) -> Iterator[Finding]:
    env = launch.environment
    if launch.graph_mode is GraphMode.NONE:
        return
    if env.get("ASCEND_LAUNCH_BLOCKING") == "1":
        # Where the engine itself does not refuse this, what happens on a device is not known.
        yield (warning if launch.release.has(Feature.ACCEPTS_LAUNCH_BLOCKING) else error)(
            "launch-blocking-with-graphs",
            f"ASCEND_LAUNCH_BLOCKING=1 does not work with graphs ({launch.graph_mode.name}).",
            "Add --unset ASCEND_LAUNCH_BLOCKING, or debug with --graph-mode none.",
        )
    if env.get("TASK_QUEUE_ENABLE") == "2":
        message = "torch_npu refuses to capture a graph while TASK_QUEUE_ENABLE=2."
        yield error(
            "task-queue-with-graphs", message, "Add --env TASK_QUEUE_ENABLE=1, or use --graph-mode none."
        )


def graph_mode(launch: Launch) -> Iterator[Finding]:
    mode, release = launch.graph_mode, launch.release
    if mode is GraphMode.FULL_AND_PIECEWISE and not release.has(Feature.FULL_AND_PIECEWISE):
        yield warning(
            "graph-mode-rewritten",
            f"vllm-ascend {release} turns FULL_AND_PIECEWISE into PIECEWISE without a word.",
            "For full graphs use --graph-mode full_decode_only, or vllm-ascend 0.21 or later.",
        )
    if mode is GraphMode.FULL and release.has(Feature.FULL_BECOMES_NONE):
        message = f"vllm-ascend {release} turns FULL into NONE."
        yield warning("graph-mode-rewritten", message, "Use --graph-mode full_decode_only.")


def config_keys(launch: Launch) -> Iterator[Finding]:
    config = lookup(launch.flags, "additional-config")
    if not config or not (known := launch.target.config_schema):
        return
    installation = launch.target.installation
    # vLLM-Omni keeps keys of its own there, so a strict release lets them pass where it is installed.
    strict = known.strict and not (installation and "vllm-omni" in installation.versions)
    for key, value in config.items():
        inner = value if isinstance(value, dict) and known.keys_of(key) else ()
        for path in (key, *(f"{key}.{name}" for name in inner)):
            if path not in known.keys and path not in _VLLM_KEYS:
                yield (error if strict else warning)(
                    "unknown-config-key",
                    f"vllm-ascend {launch.release} {'rejects' if strict else 'ignores'} "
                    f"the --additional-config key {path}.",
                    _key_advice(path, known),
                )


def flag_names(launch: Launch) -> Iterator[Finding]:
    """A flag that vLLM does not list is passed on, because a plugin or a fork may add it."""
    chosen = launch.config.flags
    if not chosen or not (known := launch.target.vllm_flags):
        return
    for name, value in chosen.items():
        typed = f"no-{name}" if value is False else name
        meant = completions(typed, known)
        if len(meant) == 1:
            continue
        message = f"The vLLM of vllm-ascend {launch.release} has no flag --{typed}"
        if meant:
            listed = ", ".join(f"--{flag}" for flag in meant[:_MOST_COMPLETIONS])
            more = ", ..." if len(meant) > _MOST_COMPLETIONS else ""
            yield error("misspelt-flag", f"{message}.", f"Did you mean one of {listed}{more}?")
        elif near := nearest(typed, known, _SLIP):
            yield error("misspelt-flag", f"{message}.", f"Did you mean --{near}?")
        else:
            near = nearest(typed, known, _LIKENESS)
            fix = f"Did you mean --{near}?" if near else "Unless a plugin adds it, leave it out."
            yield warning("unknown-flag", f"{message}. It is passed on as it is.", fix)


def variables(launch: Launch) -> Iterator[Finding]:
    env = launch.environment
    # Reading the installed source is slow, and most launches can do without it.
    known = launch.target.config_schema if any(name.startswith("VLLM_ASCEND_") for name in env) else None
    return variable_problems(env, launch.release, known)


def variable_problems(
    env: Mapping[str, str], release: Release, config_schema: ConfigSchema | None
) -> Iterator[Finding]:
    """Check the environment variables. This needs no model, so the doctor calls it too."""
    if env.get("VLLM_USE_V2_MODEL_RUNNER", "1") != "1" and release.has(Feature.V2_RUNNER_ONLY):
        message = f"vllm-ascend {release} has only the V2 model runner, and it is switched off."
        yield error("v2-runner-only", message, "Add --unset VLLM_USE_V2_MODEL_RUNNER.")
    if "VLLM_PLUGINS" in env and "ascend" not in env["VLLM_PLUGINS"].split(","):
        message = "VLLM_PLUGINS is a list of the only plugins to load, and `ascend` is not in it."
        yield error("plugin-excluded", message, "Add --unset VLLM_PLUGINS.")
    names = [name for name in env if name.startswith("VLLM_ASCEND_")]
    if config_schema is None:
        return
    for name in sorted(set(names) - config_schema.variables):
        if (key := MOVED_VARIABLES.get(name)) in config_schema.keys:
            fix = f"This release reads the --additional-config key {key} instead."
        else:
            by_end = {variable.removeprefix("VLLM_ASCEND_"): variable for variable in config_schema.variables}
            near = nearest(name.removeprefix("VLLM_ASCEND_"), by_end, 0.8)
            fix = f"Did you mean {by_end[near]}?" if near else "Unset it."
        yield warning("ignored-variable", f"vllm-ascend {release} ignores {name}.", fix)


_CHECKS = (
    build,
    release,
    chips,
    device_numbers,
    address,
    recipe_fit,
    dtype,
    heads,
    context,
    features,
    memory_fit,
    virtual_limits,
    graph_variables,
    graph_mode,
    flag_names,
    config_keys,
    variables,
)


def check_launch(launch: Launch) -> list[Finding]:
    return [*launch.target.problems, *(problem for check in _CHECKS for problem in check(launch))]


def _v2_runner_on_310p(launch: Launch) -> Iterator[Finding]:
    """Source: `_310p/worker/v2/model_runner.py` in vllm-ascend 0.35.0rc1."""
    flags = launch.flags
    sizes = (f"{kind}-parallel-size" for kind in ("pipeline", "data", "decode-context", "prefill-context"))
    refused = [name for name in sizes if count(flags, name) > 1]
    refused += [
        n for n in ("enable-expert-parallel", "enable-sleep-mode", "kv-transfer-config") if flags.get(n)
    ]
    if "mtp" not in (speculation_method(flags) or "mtp"):
        refused.append("speculative-config")
    for name in refused:
        but = " with any method but MTP" if name == "speculative-config" else ""
        message = f"On a 310P, vllm-ascend {launch.release} refuses --{name}{but}."
        yield error("310p-v2-runner", message, f"Leave it out; --without {name} drops it from a recipe.")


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


def _asked_for(launch: Launch) -> Iterator[tuple[str, str, str]]:
    flags, facts, chip = launch.flags, launch.model.facts, launch.soc.capabilities
    for key in NOT_VIRTUAL:
        if lookup(flags, path := f"additional-config.ascend_compilation_config.{key}"):
            yield key, "its kernels need CANN or Triton", f"Switch it off: -- --{path}=false"
    for name, why in _flags(launch):
        if flags.get(name):
            yield f"--{name}", why, f"Leave it out; --without {name} drops it from a recipe."
    # Where the real chip lacks the feature too, `features` says so.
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


def _key_advice(path: str, known: ConfigSchema) -> str:
    by_last_part = {key.rpartition(".")[2]: key for key in sorted(known.keys)}
    variable = next((name for name, key in MOVED_VARIABLES.items() if key == path), None)
    if variable in known.variables:
        return f"This release reads the variable {variable} instead."
    near = nearest(path.rpartition(".")[2], by_last_part, 0.8)
    return f"Did you mean {by_last_part[near]}?" if near else "Leave it out."
