"""The keys of `--additional-config` that bisect can switch off, and which of them a launch has in effect."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ascend_cli.hardware.families import Family
from ascend_cli.knowledge.releases import Feature
from ascend_cli.launch.config_schema import ConfigSchema
from ascend_cli.launch.flags import Flags, merge_flags, normalise_flags
from ascend_cli.launch.launch import Launch
from ascend_cli.launch.traits import breaks_graphs, compiles, variable_of
from ascend_runtime.graph_rules import GraphMode

_COMPILER = "ascend_compilation_config"
_NPUGRAPH_EX, _STATIC_KERNEL = f"{_COMPILER}.enable_npugraph_ex", f"{_COMPILER}.enable_static_kernel"


def _always(_launch: Launch, _mode: GraphMode) -> bool:
    return True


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


@dataclass(frozen=True)
class ConfigKey:
    """A key of `--additional-config`, as vllm-ascend's `ascend_config.py` and `platform.py` read it."""

    path: str
    default: bool | int = False
    off: bool | int | list[Any] = False
    matters: Callable[[Launch, GraphMode], bool] = _always
    needs: tuple[str, ...] = ()
    """The keys without which a release may refuse this one."""
    follows: str = ""
    """The key whose value this one takes unless it is given."""


KEYS = (
    ConfigKey(_NPUGRAPH_EX, True, matters=_has_npugraph_ex),
    ConfigKey(f"{_COMPILER}.fuse_norm_quant", True, matters=_compiled_fully),
    ConfigKey(f"{_COMPILER}.fuse_qknorm_rope", True, matters=_compiled),
    ConfigKey(f"{_COMPILER}.fuse_muls_add", True, matters=_compiled_fully),
    ConfigKey(f"{_COMPILER}.fuse_allreduce_rms", matters=_compiled),
    ConfigKey(_STATIC_KERNEL, matters=_may_have_static_kernels, needs=(_NPUGRAPH_EX,)),
    ConfigKey(
        f"{_COMPILER}.enable_super_kernel",
        matters=_may_have_static_kernels,
        needs=(_NPUGRAPH_EX, _STATIC_KERNEL),
        follows=_STATIC_KERNEL,
    ),
    ConfigKey("ascend_fusion_config.fusion_ops_gmmswigluquant", True, matters=_has_experts),
    # 310P keeps its weights in NZ whatever this says.
    ConfigKey("weight_nz_mode", 1, 0, lambda launch, _: launch.soc.family is not Family.P310),
    ConfigKey("enable_mlapo", True, matters=_has_latent_attention),
    ConfigKey("enable_fused_mc2", 0, 0),
    ConfigKey("enable_flashcomm1"),
    ConfigKey("enable_matmul_allreduce"),
    ConfigKey("enable_transpose_kv_cache_by_block", True, matters=lambda launch, _: launch.transfers_kv),
    ConfigKey("multistream_overlap_shared_expert"),
    ConfigKey("multistream_overlap_gate"),
    ConfigKey("multistream_dsv4_dsa_overlap", True, matters=_has_latent_attention),
    ConfigKey("enable_async_exponential", matters=lambda launch, _: not launch.pooling),
    ConfigKey("enable_shared_expert_dp"),
    ConfigKey("enable_dsa_cp"),
    ConfigKey("enable_kv_nz"),
    ConfigKey("pa_shape_list", off=[]),
    ConfigKey("enable_cpu_binding", True),
)


@dataclass(frozen=True)
class ActiveKey:
    """A key that is in effect in one launch, with the changes that switch it off."""

    name: str
    path: str
    needs: tuple[str, ...]
    flags: Flags
    env: Mapping[str, str]
    modes: frozenset[GraphMode]
    """The graph modes in which it has an effect."""


def active_keys(launch: Launch, mode: GraphMode) -> list[ActiveKey]:
    known = launch.target.config_schema
    found = (_active(key, launch, known) for key in KEYS if known and key.matters(launch, mode))
    return [key for key in found if key]


def _active(key: ConfigKey, launch: Launch, known: ConfigSchema) -> ActiveKey | None:
    """Several keys began as environment variables. Where a release reads both, the key wins."""
    variable = variable_of(key.path) if variable_of(key.path) in known.variables else ""
    is_key, of_variable = key.path in known.keys, launch.environment.get(variable)
    value = launch.additional_config(key.path) if is_key else None
    if value is None and key.follows:
        value = launch.additional_config(key.follows)
    if value is None:
        value = of_variable.strip() != "0" if of_variable else key.default
    if not value or not (is_key or variable):
        return None
    flag = f"additional-config.{key.path}"
    return ActiveKey(
        name=key.path.rpartition(".")[2] if is_key else variable,
        path=key.path,
        needs=key.needs,
        flags=merge_flags(normalise_flags({flag: key.off})) if is_key else {},
        # Some code of a release that has the key still reads the environment variable.
        env={variable: "0"} if of_variable or not is_key else {},
        modes=frozenset(mode for mode in GraphMode if key.matters(launch, mode)),
    )
