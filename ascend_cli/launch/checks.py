"""The checks that find what cannot work before any weight loads. Every command shares them."""

import errno
from collections.abc import Iterator, Mapping

from packaging.version import Version

from ascend_cli.base.findings import Finding, error, warning
from ascend_cli.base.names import nearest
from ascend_cli.hardware.families import Family
from ascend_cli.hardware.inventory import VISIBLE_DEVICES
from ascend_cli.knowledge.releases import MOVED_VARIABLES, Feature, Release
from ascend_cli.knowledge.versions import parse_version
from ascend_cli.launch import shared_checks
from ascend_cli.launch.config_schema import ConfigSchema
from ascend_cli.launch.defaults import not_virtual
from ascend_cli.launch.flags import completions, count, lookup, speculation_method
from ascend_cli.launch.launch import Launch
from ascend_cli.launch.memory_check import memory_fit
from ascend_cli.launch.network import is_loopback, try_port
from ascend_cli.launch.options import is_on
from ascend_runtime.graph_rules import GraphMode

_DTYPES = ("auto", "half", "float16", "bfloat16", "float", "float32")
_MOST_310P_HEAD_SIZE = 256
# A flag this like a known one is a slip of the fingers. One that is only somewhat like it may be meant.
_SLIP, _LIKENESS = 0.9, 0.75
_MOST_COMPLETIONS = 6
_OTHER_ENGINE = (
    "Give --engine the newest release, try a dense model, or plan for hardware with --soc and --dry-run."
)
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


def virtual_limits(launch: Launch) -> Iterator[Finding]:
    if not launch.virtual:
        return
    for what, why, fix in _asked_for(launch):
        yield error("not-virtual", f"The virtual NPU cannot run {what}: {why}.", fix)
    facts = launch.model.facts
    if facts.mla and (facts.dtype if launch.dtype == "auto" else launch.dtype) == "float16":
        message = "In float16, the virtual NPU's latent attention (MLA) fails on a chunked or cached prompt."
        yield warning("virtual-mla-dtype", message, "Use --dtype bfloat16.")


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


def _asked_for(launch: Launch) -> Iterator[tuple[str, str, str]]:
    flags, facts, chip = launch.flags, launch.model.facts, launch.soc.capabilities
    for key in not_virtual(launch.target):
        if lookup(flags, path := f"additional-config.ascend_compilation_config.{key}"):
            yield key, "its kernels have no form that runs here", f"Switch it off: -- --{path}=false"
    for name, why in _flags(launch):
        if flags.get(name):
            yield f"--{name}", why, f"Leave it out; --without {name} drops it from a recipe."
    older = not launch.release.has(Feature.V2_RUNNER_ONLY)
    # Where the real chip lacks the feature too, `features` says so.
    if older and facts.mla and chip.mla:
        yield (
            "multi-head latent attention (MLA)",
            "this release's kernels have no portable form",
            _OTHER_ENGINE,
        )
    if older and facts.hybrid:
        yield "a model with recurrent layers", "this release's kernels need CANN or Triton", _OTHER_ENGINE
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
