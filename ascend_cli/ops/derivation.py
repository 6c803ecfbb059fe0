"""The kernels that a launch runs, derived from its model's config with `model_operators.yaml`."""

from collections.abc import Iterator
from pathlib import Path

from ascend_cli.base.files import read_mapping
from ascend_cli.launch.flags import speculation_method
from ascend_cli.launch.launch import Launch
from ascend_cli.launch.tier_needs import passes_on
from ascend_cli.launch.traits import LaunchTraits, has_v2_runner
from ascend_runtime.graph_rules import GraphMode

TABLE = Path(__file__).with_name("model_operators.yaml")


def derive(launch: Launch, traits: LaunchTraits) -> dict[str, str]:
    """Each kernel, with the part of the model or the engine that runs it."""
    table = read_mapping(TABLE, "table of operators")
    tags = set(_tags(launch, traits))
    tags |= {tag for tag, kinds in table["model_types"].items() if traits.model.model_type in kinds}
    found: dict[str, str] = {}
    for part, rows in table["parts"].items():
        for condition, names in rows.items():
            if holds(condition, tags):
                found |= {name: part for name in names.split() if name not in found}
    return found


def holds(condition: str, tags: set[str]) -> bool:
    """Every word of a condition must hold. `a|b` holds if either tag does, and `no-a` if the tag does not."""
    return all(
        any(tag[3:] not in tags if tag.startswith("no-") else tag in tags for tag in word.split("|"))
        for word in condition.split()
    )


def caveats(launch: Launch, traits: LaunchTraits) -> Iterator[str]:
    table, model = read_mapping(TABLE, "table of operators"), traits.model
    source = table["sources"]["v2" if _has_v2_runner(launch) else "v1"]
    if not launch.release.version.startswith(source):
        yield f"The table follows vllm-ascend {source}, so {launch.release} may run other kernels."
    if model.model_type not in table["model_types"]["known"]:
        yield f"The table knows only the kinds of layers of {model.model_type[:40]!r}, not its own kernels."
    if unknown := sorted(model.schemes.difference(table["schemes"])):
        yield f"The table does not know the kernels of {unknown[0][:40]}."
    elif traits.may_be_quantized and not model.schemes:
        yield "The quantisation scheme was not read, so its kernels are missing."


def _has_v2_runner(launch: Launch) -> bool:
    return has_v2_runner(launch.release, launch.environment)


def _tags(launch: Launch, traits: LaunchTraits) -> Iterator[str]:
    model, method = traits.model, speculation_method(launch.flags)
    yield launch.soc.family.runtime_key
    yield "v2" if _has_v2_runner(launch) else "v1"
    yield from model.schemes
    yield f"head_{model.head_size}"
    # A sampler of ours runs in place of the engine's kernels.
    yield from (name.partition("::")[2] for name in launch.plan.fallbacks if name.startswith("sampler::"))
    if launch.graph_mode is not GraphMode.NONE:
        yield from (fusion.key for fusion in passes_on(launch.soc.family, traits))
    facts = {
        "moe": model.experts,
        "mla": model.mla,
        "sparse": model.sparse_attention,
        "gdn": model.hybrid,
        "bfloat16": (model.dtype if launch.dtype == "auto" else launch.dtype) == "bfloat16",
        "generates": not launch.pooling,
        "drafts": method,
        "draft_model": method not in (None, "ngram", "suffix"),
        "expert_parallel": launch.is_enabled("enable-expert-parallel"),
    }
    yield from (tag for tag, present in facts.items() if present)
