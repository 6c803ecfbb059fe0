"""Which settings of the table of switches a planned launch has in effect."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from ascend_cli.hardware.families import Family
from ascend_cli.knowledge.load import Knowledge, Language, load
from ascend_cli.knowledge.releases import Feature
from ascend_cli.knowledge.schema import Part, SwitchEntry
from ascend_cli.launch.flags import without_flags
from ascend_cli.launch.launch import Launch
from ascend_cli.launch.traits import breaks_graphs, compiles
from ascend_cli.logs.changes import Edit, is_on, switch_edit
from ascend_cli.logs.launches import LoggedLaunch, resolved_values
from ascend_runtime.graph_rules import GraphMode

_CHOSEN_BY_THE_ENGINE = ("async-scheduling", "enable-prefix-caching", "enable-chunked-prefill")


def _compiled(launch: Launch, mode: GraphMode) -> bool:
    compiler_on = compiles(launch.flags) and not breaks_graphs(launch.release, launch.environment)
    return mode is not GraphMode.NONE and compiler_on


def _compiled_fully(launch: Launch, mode: GraphMode) -> bool:
    """A release that drops npugraph_ex on a 310P drops two of the fusion passes there too."""
    reduced = launch.soc.family is Family.P310 and launch.release.has(Feature.NO_NPUGRAPH_EX_ON_310P)
    return _compiled(launch, mode) and not reduced


def _has_npugraph_ex(launch: Launch, mode: GraphMode) -> bool:
    piecewise = mode in (GraphMode.PIECEWISE, GraphMode.FULL_AND_PIECEWISE)
    return _compiled_fully(launch, mode) and (
        not piecewise or launch.release.has(Feature.PIECEWISE_NPUGRAPH_EX)
    )


def _may_have_static_kernels(launch: Launch, mode: GraphMode) -> bool:
    """A release that keeps npugraph_ex in every graph mode builds static kernels without the compiler too."""
    in_any_graph = launch.release.has(Feature.PIECEWISE_NPUGRAPH_EX) and launch.soc.family is not Family.P310
    return mode is not GraphMode.NONE if in_any_graph else _has_npugraph_ex(launch, mode)


def _has_experts(launch: Launch, _: GraphMode) -> bool:
    return bool(launch.model.facts.experts) or not launch.model.facts.layers


def _has_latent_attention(launch: Launch, _: GraphMode) -> bool:
    return launch.model.facts.mla or not launch.model.facts.layers


_USES: Mapping[Part, Callable[[Launch, GraphMode], bool]] = {
    "compiler": _compiled,
    "all_passes": _compiled_fully,
    "npugraph_ex": _has_npugraph_ex,
    "static_kernels": _may_have_static_kernels,
    "experts": _has_experts,
    "latent_attention": _has_latent_attention,
    # 310P keeps its weights in NZ whatever the key says.
    "weight_layout": lambda launch, _: launch.soc.family is not Family.P310,
    "kv_transfer": lambda launch, _: launch.transfers_kv,
    "generation": lambda launch, _: not launch.pooling,
}


@dataclass(frozen=True)
class ActiveSetting:
    """A setting that is in effect in one launch, with the edit that switches it off."""

    entry: SwitchEntry
    name: str
    edit: Edit
    modes: frozenset[GraphMode]
    """The graph modes in which it has an effect."""


@functools.cache
def knowledge() -> Knowledge:
    """The files are read once, so that all trials of one run have the same switches."""
    return load(Language.EN)


def active_keys(launch: Launch, mode: GraphMode) -> list[ActiveSetting]:
    """The settings in effect that a graph mode or a fallback may bring to an end."""
    return [one for one in active_settings(launch, mode) if one.entry.key or one.entry.acts_on]


def active_settings(
    launch: Launch, mode: GraphMode, log: str = "", assume_defaults: bool = False
) -> list[ActiveSetting]:
    """The table's settings that are in effect, but for its graph modes and plain variables.

    vLLM turns some features on by the model and the platform. They count once its `log` shows them on, or
    with `assume_defaults` unless the launch turns them off.
    """
    seen, schema, features = as_logged(launch, mode, log), launch.target.config_schema, knowledge().features
    # Each node's ranks are placed by its own flags, and without replicas nothing would join the nodes.
    # With a single replica, Ray's data-parallel backend looks for its head at 127.0.0.1, and fails.
    needs_replicas = launch.replicas_on_ray or (len(launch.nodes) > 1 and not launch.parallelism.ray)
    found = []
    for entry in knowledge().switches.values():
        if entry.change.graph_modes or is_variable(entry) or (entry.key and not schema):
            continue
        if needs_replicas and "data-parallel-size" in entry.change.flags:
            continue
        modes = frozenset(m for m in GraphMode if not entry.acts_on or _USES[entry.acts_on](launch, m))
        by_default = (
            features[name] for name in entry.features if name in features and features[name].default
        )
        if mode not in modes or not (assume_defaults or all(is_on(one, seen) for one in by_default)):
            continue
        if (edit := switch_edit(entry, seen, schema)) and edit.is_on:
            found.append(ActiveSetting(entry, edit.name, edit.edit, modes))
    return found


def is_variable(entry: SwitchEntry) -> bool:
    """Whether the switch is one environment variable, and so also applies to a program that is not vLLM."""
    return list(entry.change.env) == [entry.id]


def as_logged(launch: Launch, mode: GraphMode, log: str = "") -> LoggedLaunch:
    """The launch in the form that the table's conditions read. What the engine logged wins over its flags."""
    shown = resolved_values(log, log)
    flags = without_flags(launch.flags, ["compilation-config.cudagraph_mode", "enforce-eager"])
    flags |= {name: shown[name] for name in _CHOSEN_BY_THE_ENGINE if name in shown}
    if shown.get("speculative-config") is False:
        flags.pop("speculative-config", None)
    elif "speculative-config" in shown:
        flags.setdefault("speculative-config", shown["speculative-config"])
    spread = launch.parallelism
    return LoggedLaunch(
        launch.model.argument,
        flags,
        complete=True,
        resolved={"graph-mode": mode.value, "tensor-times-data": spread.tensor * spread.data},
        variables=launch.environment,
        vllm=launch.release.vllm or launch.release.number,
        release=launch.release.version,
        chip=launch.soc.family.value,
    )
