"""Laying the options over the recipe, which gives all that the user chose before any default of ours."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ascend_cli.base.errors import UsageError
from ascend_cli.base.findings import Finding, warning
from ascend_cli.base.names import choose
from ascend_cli.base.secrets import is_secret, redact
from ascend_cli.hardware.host import Host
from ascend_cli.launch.flags import (
    Flags,
    FlagValue,
    lookup,
    merge_flags,
    normalise_flags,
    parse_flags,
    without_flags,
)
from ascend_cli.launch.hubs import USE_MODELSCOPE, Hub
from ascend_cli.launch.options import Changes, LaunchOptions, changed, is_on, no_model
from ascend_cli.launch.virtual_engine import DEFAULT_MODEL, DEFAULT_REVISION
from ascend_runtime.graph_rules import GRAPH_MODES, GraphMode

if TYPE_CHECKING:
    from ascend_cli.launch.recipe import Recipe

_SIZE_KEYS = ("cudagraph_capture_sizes", "max_cudagraph_capture_size")


@dataclass(frozen=True, repr=False)
class LaunchConfig:
    model: str
    graph_mode: GraphMode | None
    tier: str | None
    fallbacks: tuple[str, ...]
    workarounds: bool
    # The flags and environment variables for this node. The flags that chose `graph_mode` are taken out.
    flags: Flags
    env: Changes
    # The same flags and environment variables, without what the recipe gives to this node alone.
    common_flags: Flags
    common_env: Changes
    problems: tuple[Finding, ...]


def merge_config(options: LaunchOptions, recipe: "Recipe | None", machine: Host) -> LaunchConfig:
    if options.script_values and not recipe:
        raise UsageError("--set supplies values to a script, and there is no --recipe.", "Use --env instead.")
    typed, typed_mode = _take_graph_mode(with_config_file(parse_flags(options.engine_args), machine))
    written, written_mode = _take_graph_mode(merge_flags(recipe.flags if recipe else {}))
    if "model" in typed and options.model:
        raise UsageError("The model is given twice: as MODEL, and with --model.", "Leave out --model.")
    model = options.model or typed.pop("model", None) or (recipe and recipe.model) or written.get("model")
    if not model and options.virtual is None:
        raise no_model()

    dropped = ("model", *options.without)
    node = (
        recipe.nodes[options.node or 0]
        if recipe and (options.node or 0) in range(len(recipe.nodes))
        else None
    )
    written_env = dict(recipe.env) if recipe else {}
    hub = recipe.hub if recipe and model == recipe.model else None
    hub_env = (
        {USE_MODELSCOPE: str(hub is Hub.MODELSCOPE)} if hub and USE_MODELSCOPE not in machine.environ else {}
    )
    if any(key in (lookup(typed, "compilation-config") or {}) for key in _SIZE_KEYS):
        written = _without_sizes(written)

    chosen = choose(options.graph_mode, GRAPH_MODES, "graph mode") if options.graph_mode is not None else None
    problems = [*_overridden(written_env, options.env, machine.environ)]
    if chosen and typed_mode and chosen is not typed_mode:
        message = f"--graph-mode {chosen.value} wins over {typed_mode.name} in the flags after --."
        problems.append(warning("graph-mode-twice", message))
    model = str(model or DEFAULT_MODEL)
    env = {**hub_env, **written_env, **(node.env if node else {}), **options.env}
    pinned = _pinned(model, changed(machine.environ, env)) if options.virtual else {}
    return LaunchConfig(
        model=model,
        graph_mode=chosen or typed_mode or (recipe.graph_mode if recipe else None) or written_mode,
        tier=options.tier if options.tier is not None or not recipe else recipe.tier,
        fallbacks=(*(recipe.fallbacks if recipe else ()), *options.fallbacks),
        workarounds=options.workarounds and (recipe.workarounds if recipe else True),
        flags=without_flags(merge_flags(pinned, written, node.flags if node else {}, typed), dropped),
        env=env,
        common_flags=without_flags(merge_flags(written, typed), dropped),
        common_env={**written_env, **options.env},
        problems=tuple(problems),
    )


def _pinned(model: str, env: Mapping[str, str]) -> Flags:
    """The virtual NPU's own model comes at a fixed commit. No recipe keeps it: its model may be replaced."""
    is_ours = model == DEFAULT_MODEL and not is_on(env.get(USE_MODELSCOPE))
    return {"revision": DEFAULT_REVISION} if is_ours else {}


def with_config_file(flags: dict[str, FlagValue], machine: Host) -> dict[str, FlagValue]:
    """vLLM's `--config FILE` is read here, so that the checks see what it holds."""
    if "config" not in flags:
        return flags
    from ascend_cli.base.files import read_mapping

    written = read_mapping(machine.user_path(str(flags["config"])), "vLLM config file")
    # vLLM passes over a `false` in such a file.
    stated = normalise_flags({key: value for key, value in written.items() if value is not False})
    return merge_flags(stated, flags, {"config": None})


def _take_graph_mode(flags: Flags) -> tuple[dict[str, FlagValue], GraphMode | None]:
    """Moves every graph setting into `--compilation-config`, and returns those flags and the mode apart."""
    rest = dict(flags)
    compilation = dict(lookup(rest, "compilation-config") or {})
    rest.pop("compilation-config", None)
    for key in _SIZE_KEYS:
        if (value := rest.pop(key.replace("_", "-"), None)) is not None:
            compilation[key] = value
    named = compilation.pop("cudagraph_mode", None)
    mode = choose(str(named), GRAPH_MODES, "cudagraph_mode") if named is not None else None
    if rest.pop("enforce-eager", False) or (mode is None and str(rest.get("optimization-level")) == "0"):
        mode = GraphMode.NONE
    return ({**rest, "compilation-config": compilation} if compilation else rest), mode


def _without_sizes(flags: Flags) -> dict[str, FlagValue]:
    compilation = lookup(flags, "compilation-config") or {}
    return {**flags, "compilation-config": {k: v for k, v in compilation.items() if k not in _SIZE_KEYS}}


def _overridden(
    written: Mapping[str, str | None], typed: Changes, inherited: Mapping[str, str]
) -> list[Finding]:
    return [
        warning(
            "recipe-overrides-variable",
            redact(
                f"The recipe {'unsets ' + name if value is None else f'sets {name}={value}'}, "
                f"over {inherited[name]!r} in this shell."
            ),
            f"To keep yours, add --env {name}=VALUE.",
        )
        for name, value in written.items()
        if name not in typed and not is_secret(name) and inherited.get(name, value) != value
        # A search path that is only made longer loses nothing.
        if f":{inherited[name]}:" not in f":{value}:"
    ]
