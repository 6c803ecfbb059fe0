"""The switches that a launch offers: operators, graph modes and settings, each with a rank of its cost."""

import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ascend_cli.base.errors import UsageError
from ascend_cli.bisect.config_keys import ActiveKey, active_keys
from ascend_cli.bisect.trials import Switch, SwitchKind
from ascend_cli.knowledge.releases import MOVED_VARIABLES, Feature
from ascend_cli.launch.environment import is_switch
from ascend_cli.launch.flags import merge_flags, normalise_flags
from ascend_cli.launch.launch import Launch
from ascend_cli.launch.operators import SYNC, Resolution, fallback_option
from ascend_cli.launch.options import LaunchOptions
from ascend_runtime.graph_rules import GraphMode
from ascend_runtime.operator_kinds import GRAPH_REPLAY
from ascend_runtime.plan import Tier
from ascend_runtime.reports import Report, workers

TUNING_COST = 10
"""The cost of an environment variable, or of an optimisation of vllm-ascend."""
OPERATOR_COST = 20
FEATURE_COST = 30
"""The cost of a feature of vLLM, such as prefix caching."""
GRAPH_COSTS = {GraphMode.FULL_DECODE_ONLY: 35, GraphMode.PIECEWISE: 40, GraphMode.NONE: 50}
"""A fallback that needs one of these modes ranks just after it."""
HEAVY_COST = 60
"""The cost of an operator that would carry the weights to the host on every call."""
BROAD_COST = 70

# The modes go from the most work in graphs to the least. A mode with both kinds of graph ranks as
# full_decode_only.
_LADDER = (GraphMode.FULL, GraphMode.FULL_DECODE_ONLY, GraphMode.PIECEWISE, GraphMode.NONE)
_READS_WEIGHTS = re.compile(r"(?:::|_)(?:(?:add|b|badd|add?b)?mm|matmul|linear|embedding|conv\w*)(?:_|$)")

_TASK_QUEUE, _ALLOCATOR, _V2_RUNNER = (
    "TASK_QUEUE_ENABLE",
    "PYTORCH_NPU_ALLOC_CONF",
    "VLLM_USE_V2_MODEL_RUNNER",
)
# These environment variables of CANN, torch_npu and vLLM map to the value of their plainest path. None unsets
# one.
VARIABLES: Mapping[str, str | None] = {
    "HCCL_OP_EXPANSION_MODE": None,
    _TASK_QUEUE: "0",
    _ALLOCATOR: "expandable_segments:False",
    "VLLM_BATCH_INVARIANT": "0",
    _V2_RUNNER: "0",
}
NPU_DEFAULTS: Mapping[str, str] = {_TASK_QUEUE: "1"}
"""What torch_npu takes these variables for while they are unset."""

SHELL_VARIABLES = (*VARIABLES, *MOVED_VARIABLES)


@dataclass(frozen=True)
class FailingLaunch:
    """The launch that fails."""

    graph_mode: GraphMode
    resolve: Callable[[tuple[str, ...]], Resolution]
    """Gives the launch's operator plan with these further `--fallback` values."""
    keys: Sequence[ActiveKey] = ()
    """The keys of `--additional-config` that are in effect."""

    def implied_by(self, mode: GraphMode, needed: Collection[str] = ()) -> tuple[str, ...]:
        """The switches that come with this graph mode, and the `needed` keys. The mode's own is the last.

        A lower mode leaves compilers and passes out, and must not get the credit for what they did.
        """
        lower = lower_modes(self.graph_mode)
        modes = lower[: lower.index(mode) + 1] if mode in lower else ()
        ended = (key.name for key in self.keys if key.name in needed or mode not in key.modes)
        return (*ended, *map(graph_name, modes))


def lower_modes(mode: GraphMode) -> tuple[GraphMode, ...]:
    place = _LADDER.index(GraphMode.FULL_DECODE_ONLY if mode is GraphMode.FULL_AND_PIECEWISE else mode)
    return _LADDER[place + 1 :]


def graph_switches(base: FailingLaunch) -> list[Switch]:
    return [
        Switch(
            graph_name(mode),
            SwitchKind.GRAPH,
            GRAPH_COSTS[mode],
            base.implied_by(mode)[:-1],
            value=mode.value,
        )
        for mode in lower_modes(base.graph_mode)
    ]


def graph_name(mode: GraphMode) -> str:
    return f"graph_mode={mode.value}"


def sync_name(operator: str) -> str:
    return f"{operator}={SYNC}"


def operator_of(switch: Switch) -> str | None:
    return switch.name.partition("=")[0] if switch.kind in (SwitchKind.FALLBACK, SwitchKind.SYNC) else None


def operators_run(reports: Iterable[Report]) -> list[str]:
    names = {name for report in reports for name in (*report.calls, *report.captured)}
    return sorted(names - {GRAPH_REPLAY})


def operator_switches(
    base: FailingLaunch, reports: Sequence[Report], known: Collection[str]
) -> Iterator[Switch]:
    """Yields two switches for each operator not yet `known`.

    They are its next tier down, and its own kernel under synchronisation.
    """
    plan = base.resolve(()).plan
    # Only an engine that finished capturing shows that an operator is in no graph.
    captured = [report for report in workers(reports) if report.stage == "ready"]
    for name in operators_run(reports):
        if name in known or sync_name(name) in known or (now := plan.tier_of(name)) is Tier.HOST:
            continue
        tiers = {tier for report in reports for tier in report.tiers.get(name, ())} - {now}
        tier = next((tier for tier in (Tier.TORCH, Tier.HOST) if tier in tiers), None)
        control = None
        if now is Tier.VENDOR and name not in plan.synchronised:
            control = _operator_switch(
                base, sync_name(name), SwitchKind.SYNC, fallback_option(name, SYNC, captured)
            )
        if tier:
            value = fallback_option(name, tier.value, captured)
            if switch := _operator_switch(
                base, name, SwitchKind.FALLBACK, value, control.name if control else ""
            ):
                yield switch
        if control:
            yield control


def fallback_values(switches: Iterable[Switch]) -> tuple[str, ...]:
    """The `--fallback` values that apply these switches."""
    return tuple(switch.value for switch in switches if operator_of(switch))


def stall_scale(switches: Sequence[Switch], weight_bytes: int = 0) -> float:
    """How much longer than the failing launch a trial may pause without being hung."""
    scale = 1.5 if switches else 1.0
    if any(f"={Tier.HOST.value}" in switch.value for switch in switches):
        scale += 0.5
    if any(switch.slow for switch in switches):
        # One call may then copy and multiply a whole layer's weights on the CPU.
        scale += min(weight_bytes / 2**31, 30)
    return scale


@dataclass(frozen=True)
class EngineFeature:
    """A feature that vLLM turns on by the model and the platform, so only its log tells whether it is on."""

    name: str
    flag: str
    off: bool | None
    logged: str = ""
    """A pattern for the log's line about the feature. Its group matches only when the feature is on."""

    def is_on(self, launch: Launch, log: str) -> bool | None:
        said = re.findall(self.logged, log) if self.logged else []
        if said:
            return bool(said[-1])
        return launch.is_enabled(self.flag)


FEATURES = (
    EngineFeature("async_scheduling", "async-scheduling", False, r"Asynchronous scheduling is (enabled)?"),
    EngineFeature("prefix_caching", "enable-prefix-caching", False, r"enable_prefix_caching=(True)?"),
    EngineFeature("chunked_prefill", "enable-chunked-prefill", False, r"enable_chunked_prefill=(True)?"),
    EngineFeature("speculation", "speculative-config", None, r"speculative_config=(Spec)?"),
    EngineFeature("expert_parallel", "enable-expert-parallel", False),
)


def setting_switches(launch: Launch, log: str, mode: GraphMode | None = None) -> list[Switch]:
    """The launch's settings that can be switched off.

    `log` is the start of the engine's output, and `mode` the graph mode that it chose.
    """
    features = (
        _setting_switch(feature.name, FEATURE_COST, {feature.flag: feature.off})
        for feature in FEATURES
        if feature.is_on(launch, log)
    )
    # A known fault's settings are a switch only while its workaround is left out.
    faults = () if launch.config.workarounds else launch.resolution.faults
    known = (
        _setting_switch(f.id, TUNING_COST, normalise_flags(f.flags), f.env)
        for f in faults
        if f.flags or f.env
    )
    chosen = (*launch.config.env, *launch.inherited.values)
    variables = variable_switches(launch.environment, chosen, _engine_defaults(launch))
    fixed = (_V2_RUNNER,) if launch.release.has(Feature.V2_RUNNER_ONLY) else ()
    return [
        *known,
        *(switch for switch in variables if switch.name not in fixed),
        *_key_switches(active_keys(launch, mode or launch.graph_mode)),
        *features,
    ]


def variable_switches(
    environment: Mapping[str, str], chosen: Iterable[str], defaults: Mapping[str, str]
) -> list[Switch]:
    """The switches for the known environment variables, and for the `chosen` ones.

    `defaults` are the values that hold while a variable is unset.
    """
    effective = {**defaults, **{name: value for name, value in environment.items() if value}}
    if effective.get("ASCEND_LAUNCH_BLOCKING") == "1":
        # torch_npu then has no queue, whatever its variable says.
        effective.pop(_TASK_QUEUE, None)
    own = (
        name for name in chosen if name not in MOVED_VARIABLES and is_switch(name, environment.get(name, ""))
    )
    return [
        _setting_switch(name, TUNING_COST, env={name: off})
        for name, off in (dict.fromkeys(own) | dict(VARIABLES)).items()
        if effective.get(name, off) != off
    ]


def setting_changes(switch: Switch) -> tuple[dict[str, Any], dict[str, str | None]]:
    """The changes that a setting makes to the flags, and to the environment variables."""
    stored = json.loads(switch.value)
    return stored["flags"], stored["env"]


def with_settings(options: LaunchOptions, switches: Iterable[Switch]) -> LaunchOptions:
    for flags, env in (setting_changes(switch) for switch in switches if switch.kind is SwitchKind.SETTING):
        options = (options.with_flags(flags) if flags else options).with_env(env)
    return options


def with_implied_settings(switches: Sequence[Switch], offers: Iterable[Switch]) -> list[Switch]:
    """Adds the settings that these switches' operators imply.

    The planner changes them only while a graph needs that, and the search counts on them in every trial.
    """
    implied = {name for switch in switches if operator_of(switch) for name in switch.implies}
    settings = (offer for offer in offers if offer.kind is SwitchKind.SETTING and offer.name in implied)
    return list(dict.fromkeys([*switches, *settings]))


def still_on(switches: Iterable[Switch], launch: Launch, log: str) -> dict[str, str]:
    names = {switch.name for switch in switches}
    return {
        feature.name: "The engine's log shows it on although it was switched off."
        for feature in FEATURES
        if feature.name in names and feature.is_on(launch, log)
    }


def _operator_switch(
    base: FailingLaunch, name: str, kind: SwitchKind, value: str, control: str = ""
) -> Switch | None:
    try:
        resolved = base.resolve((value,))
    except UsageError:
        return None
    # The failing launch has errors of its own only where the user has overruled them.
    if any(found.is_error and found not in base.resolve(()).problems for found in resolved.problems):
        return None
    mode = resolved.graph_mode
    cost = GRAPH_COSTS[mode] + 1 if mode in lower_modes(base.graph_mode) else OPERATOR_COST
    slow = f"={Tier.HOST.value}" in value and bool(_READS_WEIGHTS.search(name))
    broad = name.startswith("sampler::")
    cost = BROAD_COST if broad else HEAVY_COST if slow else cost
    return Switch(name, kind, cost, base.implied_by(mode, resolved.needs.keys), control, broad, value, slow)


def _key_switches(keys: Sequence[ActiveKey]) -> Iterator[Switch]:
    """A key takes along those that need it, since the engine may refuse to start with them still on."""
    for key in keys:
        along = [other for other in keys if key.path in other.needs]
        flags = merge_flags(*(one.flags for one in (key, *along)))
        switch = _setting_switch(key.name, TUNING_COST, flags, key.env)
        yield replace(switch, implies=tuple(other.name for other in along))


def _engine_defaults(launch: Launch) -> dict[str, str]:
    """vllm-ascend sets the allocator's variable in `platform.py`, unless the server can sleep."""
    expandable = launch.release.has(Feature.EXPANDABLE_SEGMENTS) and not launch.is_enabled(
        "enable-sleep-mode"
    )
    return {**NPU_DEFAULTS, **({_ALLOCATOR: "expandable_segments:True"} if expandable else {})}


def _setting_switch(
    name: str, cost: int, flags: Mapping[str, Any] | None = None, env: Mapping[str, str | None] | None = None
) -> Switch:
    return Switch(
        name, SwitchKind.SETTING, cost, value=json.dumps({"flags": dict(flags or {}), "env": dict(env or {})})
    )
