"""The model against the chip and the flags."""

from collections.abc import Iterator

from ascend_cli.hardware.families import Family
from ascend_cli.launch.flags import count, speculation_method
from ascend_cli.launch.launch import Launch
from ascend_cli.launch.problems import Problem, error, warning
from ascend_cli.launch.variables import is_on

_DTYPES = ("auto", "half", "float16", "bfloat16", "float", "float32")
_MOST_310P_HEAD_SIZE = 256


def dtype(launch: Launch) -> Iterator[Problem]:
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


def heads(launch: Launch) -> Iterator[Problem]:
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


def context(launch: Launch) -> Iterator[Problem]:
    length, most = launch.max_model_len, launch.model.facts.max_length
    if (
        length
        and most
        and length > most
        and not is_on(launch.environment().get("VLLM_ALLOW_LONG_MAX_MODEL_LEN"))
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


def features(launch: Launch) -> Iterator[Problem]:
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
    if launch.release.within(">=0.35"):
        yield from _v2_runner_on_310p(launch)


def _v2_runner_on_310p(launch: Launch) -> Iterator[Problem]:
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
