"""Switches that are settings. One is offered only if the release has it, and it is on in this launch."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ascend_cli.hardware.families import Family
from ascend_cli.hardware.inventory import VISIBLE_DEVICES
from ascend_cli.launch.checks.settings import MOVED_VARIABLES
from ascend_cli.launch.flags import lookup
from ascend_cli.launch.launch import Launch
from ascend_cli.launch.nodes import NODE_VARIABLES
from ascend_cli.launch.options import LaunchOptions
from ascend_cli.search import costs
from ascend_cli.search.logic.trials import Kind, Switch
from ascend_cli.secrets import is_secret
from ascend_runtime.graph_rules import GraphMode

# Variables of CANN, torch_npu and vLLM, with the value of their plainest path. None unsets one.
VARIABLES: Mapping[str, str | None] = {
    "HCCL_OP_EXPANSION_MODE": None,
    "TASK_QUEUE_ENABLE": "0",
    "PYTORCH_NPU_ALLOC_CONF": "expandable_segments:False",
    "VLLM_BATCH_INVARIANT": "0",
    "VLLM_USE_V2_MODEL_RUNNER": "0",
}
# What says where things are, or how long to wait for them, is no switch.
_PLACE = re.compile(r"PATH$|HOME$|_DIR$|_ROOT$|_PORT|TIMEOUT|CACHE|^HF_|MODELSCOPE|(?i:proxy)|^ASCEND_|^LD_")


def _always(_: Launch) -> bool:
    return True


def _compiled(launch: Launch) -> bool:
    return launch.graph_mode is not GraphMode.NONE


def _has_experts(launch: Launch) -> bool:
    return bool(launch.model.facts.experts) or not launch.model.facts.layers


def _has_latent_attention(launch: Launch) -> bool:
    return launch.model.facts.mla or not launch.model.facts.layers


@dataclass(frozen=True)
class Key:
    """A key of `--additional-config`, as vllm-ascend's `ascend_config.py` reads it in 0.18, 0.23 and 0.35."""

    path: str
    default: bool | int = False
    off: bool | int | list[Any] = False
    matters: Callable[[Launch], bool] = _always


_COMPILER = "ascend_compilation_config"
KEYS = (
    Key(f"{_COMPILER}.enable_npugraph_ex", True, matters=_compiled),
    Key(f"{_COMPILER}.fuse_norm_quant", True, matters=_compiled),
    Key(f"{_COMPILER}.fuse_qknorm_rope", True, matters=_compiled),
    Key(f"{_COMPILER}.fuse_muls_add", True, matters=_compiled),
    Key(f"{_COMPILER}.fuse_allreduce_rms", matters=_compiled),
    Key(f"{_COMPILER}.enable_static_kernel", matters=_compiled),
    Key(f"{_COMPILER}.enable_super_kernel", matters=_compiled),
    Key("ascend_fusion_config.fusion_ops_gmmswigluquant", True, matters=_has_experts),
    # 310P keeps its weights in NZ whatever this says.
    Key("weight_nz_mode", 1, 0, lambda launch: launch.soc.family is not Family.P310),
    Key("enable_mlapo", True, matters=_has_latent_attention),
    Key("enable_fused_mc2", 0, 0),
    Key("enable_flashcomm1"),
    Key("enable_matmul_allreduce"),
    Key(
        "enable_transpose_kv_cache_by_block",
        True,
        matters=lambda launch: "kv-transfer-config" in launch.flags,
    ),
    Key("multistream_overlap_shared_expert"),
    Key("multistream_overlap_gate"),
    Key("multistream_dsv4_dsa_overlap", True, matters=_has_latent_attention),
    Key("enable_async_exponential"),
    Key("enable_shared_expert_dp"),
    Key("enable_dsa_cp"),
    Key("enable_kv_nz"),
    Key("pa_shape_list", off=[]),
    Key("enable_cpu_binding", True),
)


@dataclass(frozen=True)
class Feature:
    """vLLM decides these from the model and the platform, so its log tells whether one is on."""

    name: str
    flag: str
    off: bool | None
    logged: str = ""
    """Matches the log's word on it. The group matches only when it is on."""

    def is_on(self, launch: Launch, log: str) -> bool | None:
        said = re.findall(self.logged, log) if self.logged else []
        if said:
            return bool(said[-1])
        return launch.flags[self.flag] is not False if self.flag in launch.flags else None


FEATURES = (
    Feature("async_scheduling", "async-scheduling", False, r"Asynchronous scheduling is (enabled)?"),
    Feature("prefix_caching", "enable-prefix-caching", False, r"enable_prefix_caching=(True)?"),
    Feature("chunked_prefill", "enable-chunked-prefill", False, r"enable_chunked_prefill=(True)?"),
    Feature("speculation", "speculative-config", None, r"speculative_config=(Spec)?"),
    Feature("expert_parallel", "enable-expert-parallel", False),
)
SHELL_VARIABLES = (*VARIABLES, *MOVED_VARIABLES)


def setting_switches(launch: Launch, log: str) -> list[Switch]:
    """`log` is the start of the engine's output."""
    features = (
        _switch(feature.name, costs.FEATURE, {feature.flag: feature.off})
        for feature in FEATURES
        if feature.is_on(launch, log)
    )
    return [*variable_switches(launch.environment(), launch.wish.env), *_key_switches(launch), *features]


def variable_switches(environment: Mapping[str, str], chosen: Iterable[str]) -> list[Switch]:
    """The known variables, and any that the launch itself sets."""
    own = (
        name
        for name in chosen
        if name not in (*NODE_VARIABLES, VISIBLE_DEVICES, *MOVED_VARIABLES)
        and not (is_secret(name) or _PLACE.search(name))
    )
    return [
        _switch(name, costs.TUNING, env={name: off})
        for name, off in (dict.fromkeys(own) | dict(VARIABLES)).items()
        if environment.get(name, "") not in ("", off)
    ]


def _key_switches(launch: Launch) -> Iterator[Switch]:
    """Several began as variables. Where a release reads both, the key wins."""
    known, environment = launch.target.vocabulary, launch.environment()
    for key in KEYS if known else ():
        assert known is not None
        variable = next(
            (v for v, path in MOVED_VARIABLES.items() if path == key.path and v in known.variables), ""
        )
        value = lookup(launch.flags, f"additional-config.{key.path}") if key.path in known.keys else None
        if value is None:
            value = environment[variable].strip() != "0" if environment.get(variable) else key.default
        if not (value and key.matters(launch)):
            continue
        if key.path in known.keys:
            nested: Any = key.off
            for part in reversed(key.path.split(".")):
                nested = {part: nested}
            # Some code of such a release still reads the variable.
            env = {variable: "0"} if environment.get(variable) else {}
            yield _switch(key.path.rpartition(".")[2], costs.TUNING, {"additional-config": nested}, env)
        elif variable:
            yield _switch(variable, costs.TUNING, env={variable: "0"})


def _switch(
    name: str, cost: int, flags: Mapping[str, Any] | None = None, env: Mapping[str, str | None] | None = None
) -> Switch:
    return Switch(name, Kind.SETTING, cost, value=json.dumps({"flags": flags or {}, "env": env or {}}))


def changes(switch: Switch) -> tuple[dict[str, Any], dict[str, str | None]]:
    """To the flags, and to the variables."""
    stored = json.loads(switch.value)
    return stored["flags"], stored["env"]


def with_settings(options: LaunchOptions, switches: Iterable[Switch]) -> LaunchOptions:
    for flags, env in (changes(switch) for switch in switches if switch.kind is Kind.SETTING):
        options = (options.with_flags(flags) if flags else options).with_env(env)
    return options


def still_on(switches: Iterable[Switch], launch: Launch, log: str) -> dict[str, str]:
    names = {switch.name for switch in switches}
    return {
        feature.name: "The engine's log shows it on although it was switched off."
        for feature in FEATURES
        if feature.name in names and feature.is_on(launch, log)
    }
