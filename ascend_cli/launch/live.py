"""Whether a running engine can become another launch without a restart, and how to restart sooner."""

from typing import Any

from ascend_cli.knowledge.releases import Feature
from ascend_cli.launch.flags import lookup
from ascend_cli.launch.launch import Launch
from ascend_cli.launch.operator_names import listed
from ascend_runtime import plan
from ascend_runtime.graph_rules import GraphMode, modes_within

# Without graphs nothing is compiled, so this group of --additional-config has no effect.
_COMPILER = "ascend_compilation_config"
_STARTUP_PLAN = "VLLM_ENABLE_STARTUP_PLAN"
_GRAPH_KEYS = ("cudagraph_mode", "cudagraph_capture_sizes", "max_cudagraph_capture_size")


def fast_start_variables(launch: Launch) -> dict[str, str]:
    """The release's own ways to shorten a start that it has made before, unless the user has chosen."""
    usable = launch.release.has(Feature.STARTUP_PLAN) and _STARTUP_PLAN not in {
        *launch.environment,
        *launch.unset,
    }
    return {_STARTUP_PLAN: "1"} if usable else {}


def has_eager_drafter(launch: Launch) -> bool:
    return bool(lookup(launch.flags, "speculative-config.enforce_eager"))


def why_no_commands(launch: Launch) -> str | None:
    """A sentence that says why this launch's engine takes no commands while it runs, or None if it does."""
    if not launch.release.has(Feature.LIVE_SWITCHING):
        return f"vllm-ascend {launch.release} cannot be switched while it runs."
    if launch.spans_nodes:
        return "The engines on other nodes cannot be reached."
    if launch.replicas_on_ray:
        return "Engine cores that are Ray's actors cannot be reached."
    if launch.transfers_kv:
        return "A KV connector would keep blocks that were computed before the switch."
    return None


def why_restart(started: Launch, wanted: Launch) -> str | None:
    """A sentence that says why an engine that was started as one launch cannot become the other.

    None means that it can, unless a rank declines. Earlier switches make no difference.
    """
    if reason := why_no_commands(started):
        return reason
    if started.nodes:
        return next(filter(None, map(why_restart, started.nodes, wanted.nodes)), None)
    if len({(one.model.argument, one.soc, one.release, one.target.python) for one in (started, wanted)}) > 1:
        return "The model, the chip and the release are chosen at the start."
    if started.plan.record is not wanted.plan.record:
        return "The recorder's level is set at the start."
    compiled = wanted.graph_mode is not GraphMode.NONE
    if names := _differing(_fixed_flags(started, compiled), _fixed_flags(wanted, compiled)):
        return f"The engine reads {listed([f'--{name}' for name in names])} at the start."
    if names := [
        name for name in _differing(started.environment, wanted.environment) if name != plan.VARIABLE
    ]:
        return f"The engine reads {listed(names)} at the start."
    return _why_other_graphs(started, wanted) if compiled else None


def _why_other_graphs(started: Launch, wanted: Launch) -> str | None:
    if wanted.graph_mode not in modes_within(started.graph_mode):
        return (
            f"The model was compiled for the graph mode {started.graph_mode.value}, "
            f"which has no {wanted.graph_mode.value}."
        )
    if has_eager_drafter(started) and not has_eager_drafter(wanted):
        return "The drafter was loaded without graphs."
    if cuts := started.plan.split ^ wanted.plan.split:
        return f"Whether the graphs are cut at {listed(sorted(cuts))} is decided when the model is compiled."
    if not set(wanted.capture_sizes) <= set(started.capture_sizes):
        return "The engine's buffers were made for other capture sizes."
    if wanted.capture_sizes != started.capture_sizes and "speculative-config" in started.flags:
        return "With drafts, the engine derives its capture sizes at the start."
    return None


def _fixed_flags(launch: Launch, compiled: bool) -> dict[str, Any]:
    """The flags, without what a switch can change."""
    flags: dict[str, Any] = {
        k: v for k, v in launch.flags.items() if k not in ("host", "port", "enforce-eager")
    }
    loose_keys = {
        "compilation-config": _GRAPH_KEYS,
        "speculative-config": ("enforce_eager",),
        "additional-config": () if compiled else (_COMPILER,),
    }
    for flag, loose in loose_keys.items():
        flags[flag] = {key: value for key, value in (lookup(flags, flag) or {}).items() if key not in loose}
    return flags


def _differing(one: dict[str, Any], other: dict[str, Any]) -> list[str]:
    return sorted(name for name in {*one, *other} if one.get(name) != other.get(name))
