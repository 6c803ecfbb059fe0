"""Which graph mode to start from, and which batch sizes to capture."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ascend_cli.base.errors import UsageError
from ascend_cli.base.findings import Finding, error, warning
from ascend_cli.hardware.families import Family
from ascend_cli.knowledge.releases import Feature
from ascend_cli.launch.flags import Flags, FlagValue, Parallelism, count, lookup, speculation_method
from ascend_cli.launch.model_facts import ModelFacts
from ascend_cli.launch.target import Target
from ascend_cli.launch.traits import breaks_graphs, compiles
from ascend_runtime.graph_rules import GraphMode

# Of the device's 2048 streams, vllm-ascend 0.11 to 0.20 let graphs have this many (`update_aclgraph_sizes`).
_STREAMS = 1800
_STREAMS_PER_GROUP = 40
_STREAMS_PER_CONTEXT_GROUP = 100
_LARGEST_DEFAULT = 512
_FEW_SIZES = (1, 2, 4, 8, 16)
# On 310P with tensor parallelism, event ids ran out after two graphs (vllm-ascend's Qwen3-32B tutorial).
_MOST_310P_PARALLEL_SIZES = 2
VLLM_MAX_NUM_SEQS = 256


@dataclass(frozen=True)
class Captures:
    sizes: tuple[int, ...] = ()
    # This is False where the sizes are the engine's own choice, which then needs no flag.
    stated: bool = False
    problems: tuple[Finding, ...] = ()


def default_mode(target: Target, flags: Flags, env: Mapping[str, str]) -> GraphMode:
    if not target.release.has(Feature.DEFAULT_GRAPHS):
        return GraphMode.NONE
    if flags.get("runner") == "pooling":
        return GraphMode.PIECEWISE
    if target.soc.family is Family.P310 or not (compiles(flags) or breaks_graphs(target.release, env)):
        return GraphMode.FULL_DECODE_ONLY
    if target.release.has(Feature.FULL_AND_PIECEWISE):
        return GraphMode.FULL_AND_PIECEWISE
    return GraphMode.PIECEWISE


def choose_captures(
    mode: GraphMode,
    target: Target,
    flags: Flags,
    env: Mapping[str, str],
    model: ModelFacts,
    parallel: Parallelism,
    splits: int,
) -> Captures:
    """Chooses the capture sizes.

    `splits` is the number of operators at which the plan cuts piecewise graphs.
    """
    if mode is GraphMode.NONE:
        return Captures()
    problems = []
    chosen = _chosen_sizes(flags)
    sizes, stated = (chosen, True) if chosen else _default_sizes(target, flags, parallel)
    if mode.has_piecewise_graphs and not (compiles(flags) or breaks_graphs(target.release, env)):
        problems.append(
            error(
                "piecewise-without-compile",
                f"{mode.name} needs torch.compile, which `mode` in --compilation-config switches off.",
                "Leave `mode` out, or use --graph-mode full_decode_only.",
            )
        )
    if mode.has_piecewise_graphs and target.release.has(Feature.STREAM_BUDGET) and model.layers:
        most = stream_budget(flags, env, model, parallel, splits)
        if most < 1:
            message = f"Piecewise graphs of {model.layers} layers need more streams than the device has."
            problems.append(error("stream-budget", message, "Use --graph-mode full_decode_only."))
        elif len(sizes) > most:
            sizes, stated = spread(sizes, most), True
            if chosen:
                message = (
                    f"The device has streams for {most} of the {len(chosen)} capture sizes: {list(sizes)}."
                )
                problems.append(
                    warning("stream-budget", message, "--graph-mode full_decode_only has no such limit.")
                )
    if target.soc.family is Family.P310 and parallel.tensor > 1 and len(sizes) > _MOST_310P_PARALLEL_SIZES:
        problems.append(
            warning(
                "310p-event-ids",
                f"With tensor parallelism, a 310P may have too few event ids for {len(sizes)} capture sizes.",
                "If capture fails, keep two sizes, as in: -- --cudagraph-capture-sizes 1 16",
            )
        )
    return Captures(sizes, stated, tuple(problems))


def stream_budget(
    flags: Flags, env: Mapping[str, str], model: ModelFacts, parallel: Parallelism, splits: int
) -> int:
    """The most piecewise capture sizes that the device has streams for.

    Each graph takes one stream, and two more for each of tensor and data parallelism. With AIV it takes one
    more for each group or overlapped stream.
    """
    graphs = (model.layers or 0) * (1 + 2 * splits) + 1
    if speculation_method(flags) not in (None, "ngram", "suffix"):
        # MTP and EAGLE drafts have one layer. The engine prunes further for a deeper one.
        graphs += 2
    groups = (parallel.tensor > 1) + (parallel.data > 1)
    if env.get("HCCL_OP_EXPANSION_MODE") != "AIV":
        contexts = sum(count(flags, f"{phase}-context-parallel-size") > 1 for phase in ("prefill", "decode"))
        usable = _STREAMS - contexts * _STREAMS_PER_CONTEXT_GROUP - groups * _STREAMS_PER_GROUP
        return usable // (graphs * (1 + 2 * groups))
    each = 1 + groups + bool(flags.get("enable-expert-parallel"))
    each += bool(lookup(flags, "additional-config.multistream_overlap_shared_expert"))
    if model.experts:
        return _STREAMS // (graphs * (each + (parallel.data > 1)))
    return _STREAMS // (graphs * each) - 1


def spread(sizes: Sequence[int], most: int) -> tuple[int, ...]:
    """Keep at most `most` sizes, evenly spaced: always the largest, and with two or more the smallest."""
    if len(sizes) <= most or most == 1:
        return tuple(sizes[-most:])
    return tuple(sizes[round(i * (len(sizes) - 1) / (most - 1))] for i in range(most))


def with_graph_flags(flags: Flags, mode: GraphMode, captures: Captures) -> dict[str, FlagValue]:
    compilation = dict(lookup(flags, "compilation-config") or {})
    rest = {name: value for name, value in flags.items() if name != "compilation-config"}
    if mode is GraphMode.NONE or captures.stated:
        compilation.pop("cudagraph_capture_sizes", None)
        compilation.pop("max_cudagraph_capture_size", None)
    if mode is GraphMode.NONE:
        rest["enforce-eager"] = True
    else:
        compilation = {"cudagraph_mode": mode.name, **compilation}
        if captures.stated:
            compilation["cudagraph_capture_sizes"] = list(captures.sizes)
        elif "max_cudagraph_capture_size" in compilation:
            compilation["max_cudagraph_capture_size"] = count(compilation, "max_cudagraph_capture_size")
    return {**rest, "compilation-config": compilation} if compilation else rest


def _chosen_sizes(flags: Flags) -> tuple[int, ...]:
    given = lookup(flags, "compilation-config.cudagraph_capture_sizes")
    if given is None:
        return ()
    words = [str(size) for size in (given if isinstance(given, list) else [given])]
    if not words or not all(word.isdecimal() and len(word) < 10 and int(word) for word in words):
        raise UsageError(
            f"Capture sizes must be whole numbers above zero, not {given!r}.",
            "Write them as: -- --cudagraph-capture-sizes 1 2 4 8",
        )
    return tuple(sorted(set(map(int, words))))


def _default_sizes(target: Target, flags: Flags, parallel: Parallelism) -> tuple[tuple[int, ...], bool]:
    sequences = count(flags, "max-num-seqs", VLLM_MAX_NUM_SEQS)
    step = 1 + count(flags, "speculative-config.num_speculative_tokens", 0)
    largest = count(flags, "compilation-config.max_cudagraph_capture_size", 0)
    is_310p = target.soc.family is Family.P310
    if (is_310p or target.virtual) and not largest:
        batches = sorted({min(size, sequences) for size in _FEW_SIZES})
        most = _MOST_310P_PARALLEL_SIZES if is_310p and parallel.tensor > 1 else len(batches)
        return spread([size * step for size in batches], most), True
    largest = largest or min(sequences * step, _LARGEST_DEFAULT)
    return tuple(s for s in (1, 2, 4, *range(8, 256, 8), *range(256, largest + 1, 16)) if s <= largest), False
