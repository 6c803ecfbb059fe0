"""Variables, config keys and modes that this release refuses, ignores or changes without a word."""

from collections.abc import Iterator, Mapping

from ascend_cli.launch.flags import lookup
from ascend_cli.launch.launch import Launch
from ascend_cli.launch.problems import Problem, error, warning
from ascend_cli.launch.releases import Release
from ascend_cli.launch.vocabulary import Vocabulary
from ascend_cli.names import nearest
from ascend_runtime.graph_rules import GraphMode

# Variables that became keys of --additional-config in 0.23, and are no longer read in 0.35.
MOVED_VARIABLES = {
    "VLLM_ASCEND_ENABLE_NZ": "weight_nz_mode",
    "VLLM_ASCEND_ENABLE_MLAPO": "enable_mlapo",
    "VLLM_ASCEND_ENABLE_FUSED_MC2": "enable_fused_mc2",
    "VLLM_ASCEND_ENABLE_FLASHCOMM1": "enable_flashcomm1",
    "VLLM_ASCEND_ENABLE_MATMUL_ALLREDUCE": "enable_matmul_allreduce",
    "VLLM_ASCEND_FLASHCOMM2_PARALLEL_SIZE": "enable_flashcomm2_parallel_size",
    "VLLM_ASCEND_BALANCE_SCHEDULING": "enable_balance_scheduling",
    "VLLM_ASCEND_FUSION_OP_TRANSPOSE_KV_CACHE_BY_BLOCK": "enable_transpose_kv_cache_by_block",
    "VLLM_ASCEND_DP_ALLREDUCE_ON_NPU": "dp_allreduce_on_npu",
}
# vLLM's own keys in --additional-config.
_VLLM_KEYS = ("gdn_prefill_backend", "kda_prefill_backend")


def recipe_fit(launch: Launch) -> Iterator[Problem]:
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


def graph_variables(launch: Launch) -> Iterator[Problem]:
    env = launch.environment()
    if launch.graph_mode is GraphMode.NONE:
        return
    if env.get("ASCEND_LAUNCH_BLOCKING") == "1":
        # 0.35 has lost the engine's own check, and what then happens on a device is not known.
        yield (warning if launch.release.within(">=0.35") else error)(
            "launch-blocking-with-graphs",
            f"ASCEND_LAUNCH_BLOCKING=1 does not work with graphs ({launch.graph_mode.name}).",
            "Add --unset ASCEND_LAUNCH_BLOCKING, or debug with --graph-mode none.",
        )
    if env.get("TASK_QUEUE_ENABLE") == "2":
        message = "torch_npu refuses to capture a graph while TASK_QUEUE_ENABLE=2."
        yield error(
            "task-queue-with-graphs", message, "Add --env TASK_QUEUE_ENABLE=1, or use --graph-mode none."
        )


def graph_mode(launch: Launch) -> Iterator[Problem]:
    mode, release = launch.graph_mode, launch.release
    if mode is GraphMode.FULL_AND_PIECEWISE and not release.has_full_and_piecewise:
        yield warning(
            "graph-mode-rewritten",
            f"vllm-ascend {release} turns FULL_AND_PIECEWISE into PIECEWISE without a word.",
            "For full graphs use --graph-mode full_decode_only, or vllm-ascend 0.21 or later.",
        )
    if mode is GraphMode.FULL and release.within("==0.11.*"):
        message = f"vllm-ascend {release} turns FULL into NONE."
        yield warning("graph-mode-rewritten", message, "Use --graph-mode full_decode_only.")


def config_keys(launch: Launch) -> Iterator[Problem]:
    config = lookup(launch.flags, "additional-config")
    if not config or not (known := launch.target.vocabulary):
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


def _key_advice(path: str, known: Vocabulary) -> str:
    by_last_part = {key.rpartition(".")[2]: key for key in sorted(known.keys)}
    variable = next((name for name, key in MOVED_VARIABLES.items() if key == path), None)
    if variable in known.variables:
        return f"This release reads the variable {variable} instead."
    near = nearest(path.rpartition(".")[2], by_last_part, 0.8)
    return f"Did you mean {by_last_part[near]}?" if near else "Leave it out."


def variables(launch: Launch) -> Iterator[Problem]:
    env = launch.environment()
    # Reading the installed source takes a moment, which most launches can do without.
    known = launch.target.vocabulary if any(name.startswith("VLLM_ASCEND_") for name in env) else None
    return variable_problems(env, launch.release, known)


def variable_problems(
    env: Mapping[str, str], release: Release, vocabulary: Vocabulary | None
) -> Iterator[Problem]:
    """The part of these rules that needs no model."""
    if env.get("VLLM_USE_V2_MODEL_RUNNER", "1") != "1" and release.within(">=0.35"):
        message = f"vllm-ascend {release} has only the V2 model runner, and it is switched off."
        yield error("v2-runner-only", message, "Add --unset VLLM_USE_V2_MODEL_RUNNER.")
    if "VLLM_PLUGINS" in env and "ascend" not in env["VLLM_PLUGINS"].split(","):
        message = "VLLM_PLUGINS is a list of the only plugins to load, and `ascend` is not in it."
        yield error("plugin-excluded", message, "Add --unset VLLM_PLUGINS.")
    names = [name for name in env if name.startswith("VLLM_ASCEND_")]
    if vocabulary is None:
        return
    for name in sorted(set(names) - vocabulary.variables):
        if (key := MOVED_VARIABLES.get(name)) in vocabulary.keys:
            fix = f"This release reads the --additional-config key {key} instead."
        else:
            by_end = {variable.removeprefix("VLLM_ASCEND_"): variable for variable in vocabulary.variables}
            near = nearest(name.removeprefix("VLLM_ASCEND_"), by_end, 0.8)
            fix = f"Did you mean {by_end[near]}?" if near else "Unset it."
        yield warning("ignored-variable", f"vllm-ascend {release} ignores {name}.", fix)
