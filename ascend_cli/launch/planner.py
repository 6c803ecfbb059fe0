"""Planning a launch from the chip, the release, the model, a recipe and the options."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ascend_cli.base import shell
from ascend_cli.base.errors import UsageError
from ascend_cli.base.findings import refuse_errors
from ascend_cli.base.secrets import is_secret
from ascend_cli.hardware.host import Host
from ascend_cli.hardware.inventory import VISIBLE_DEVICES, Inventory
from ascend_cli.launch import defaults, graphs
from ascend_cli.launch.checks import check_launch
from ascend_cli.launch.config import merge_config
from ascend_cli.launch.flags import (
    Flags,
    FlagValue,
    format_flags,
    merge_flags,
    read_parallelism,
    speculation_method,
)
from ascend_cli.launch.hubs import USE_MODELSCOPE
from ascend_cli.launch.installation import PLUGIN, package_folder, python_path
from ascend_cli.launch.launch import Launch
from ascend_cli.launch.model import find_model
from ascend_cli.launch.model_facts import ModelFacts
from ascend_cli.launch.network import LOOPBACK, NODE_VARIABLES, free_port, node_part
from ascend_cli.launch.operators import Resolution, TierOptions
from ascend_cli.launch.options import (
    SECRET_FLAGS,
    Changes,
    LaunchOptions,
    changed,
    extended,
)
from ascend_cli.launch.refusals import with_ignored
from ascend_cli.launch.target import Target, find_target
from ascend_cli.launch.traits import LaunchTraits
from ascend_cli.launch.virtual_device import (
    VIRTUAL_TRITON,
    device_variables,
    engine_variables,
    ray_start_flags,
)
from ascend_runtime import plan, reports
from ascend_runtime.graph_rules import GraphMode

if TYPE_CHECKING:
    from ascend_cli.launch.hosts import PlanRequest
    from ascend_cli.launch.recipe import Recipe

RAY_COPIES = "VLLM_RAY_EXTRA_ENV_VARS_TO_COPY"
_LOCAL = (*NODE_VARIABLES, VISIBLE_DEVICES, "PYTHONPATH", "PATH")
_START_RAY = "Ray's head must be running on this node"


def plan_launch(
    options: LaunchOptions,
    machine: Host | None = None,
    *,
    host: str | None = None,
    port: int | None = None,
    default_port: int = 0,
    record: str = "off",
    dry_run: bool = False,
) -> Launch:
    """A launch that passed its checks, or a UsageError with every reason why it cannot work.

    Port 0 picks a free port. `record` applies where the options name no level. With `dry_run`, the launch may
    be for another machine, and nothing is asked of the network.
    """
    machine = machine or Host.current()
    launch = _with_node_checks(_draft(options, machine, host, port, default_port, record, dry_run), machine)
    refuse_errors(launch.problems)
    return launch


def replan(launch: Launch, options: LaunchOptions, port: int | None = None) -> Launch:
    """Plans another launch with the same environment variables, working folder and reading of the chips."""
    host = None if port is None else launch.host
    again = _draft(
        options,
        launch.machine,
        host,
        port,
        dry_run=launch.dry_run,
        all_chips=launch.target.all_chips,
        earlier=launch,
    )
    refuse_errors(again.problems)
    return again


def draft_launch(
    options: LaunchOptions,
    machine: Host | None = None,
    *,
    dry_run: bool = False,
    knowledge_files: tuple[Path, ...] = (),
) -> Launch:
    """Plans as `plan_launch` does, but leaves what the checks find in `problems`. Bad input still raises."""
    machine = machine or Host.current()
    return _with_node_checks(
        _draft(options, machine, dry_run=dry_run, knowledge_files=knowledge_files), machine
    )


def _with_node_checks(launch: Launch, machine: Host) -> Launch:
    if launch.dry_run or len(launch.nodes) < 2:
        return launch
    from ascend_cli.launch.hosts import compare_hosts

    return replace(launch, problems=(*launch.problems, *compare_hosts(launch, machine)))


def resolve_with(launch: Launch, fallbacks: tuple[str, ...]) -> Resolution:
    """What the launch's plan and graph mode would be with these further `--fallback` values."""
    if launch.nodes:
        from ascend_cli.launch.hosts import ask_head

        resolved: Resolution = ask_head(launch, Resolution, "resolve", fallbacks=fallbacks)
        return resolved
    config = launch.config
    tier_options = TierOptions(config.tier, (*config.fallbacks, *fallbacks), config.workarounds)
    facts, flags = launch.model.facts, launch.flags
    return _resolve(launch.target, launch.requested_mode, tier_options, facts, flags, launch.environment)


def traits_of(target: Target, facts: ModelFacts, flags: Flags, env: Mapping[str, str]) -> LaunchTraits:
    if target.virtual_engine:
        packages = tuple(target.virtual_engine.folder.glob("lib/*/site-packages/vllm_ascend"))
    else:
        folder = target.installation.folders.get("vllm_ascend") if target.installation else None
        packages = (folder,) if folder else ()
    has_triton = env.get(VIRTUAL_TRITON) != "off" if target.virtual else target.has("triton-ascend")
    return LaunchTraits(
        facts, flags, env, target.release, lambda: target.config_schema, packages, not has_triton
    )


def _resolve(
    target: Target,
    mode: GraphMode,
    tier_options: TierOptions,
    facts: ModelFacts,
    flags: Flags,
    env: Mapping[str, str],
) -> Resolution:
    traits = traits_of(target, facts, flags, env)
    return target.resolve(mode, tier_options, facts.is_dense, speculation_method(flags), traits)


def _draft(
    options: LaunchOptions,
    machine: Host,
    host: str | None = None,
    port: int | None = None,
    default_port: int = 0,
    record: str = "off",
    dry_run: bool = False,
    all_chips: Inventory | None = None,
    knowledge_files: tuple[Path, ...] = (),
    earlier: Launch | None = None,
) -> Launch:
    recipe = None
    if options.recipe is not None:
        # Imported late: pydantic and YAML would double the time of a dry run without a recipe.
        from ascend_cli.launch.recipe import load_recipe

        recipe = load_recipe(options.recipe, machine, options)
    if options.names_roles or (recipe and (recipe.roles or recipe.proxy)):
        from ascend_cli.launch.roles import load_roles, one_role, plan_roles

        def draft_role(own: LaunchOptions, before: Launch | None) -> Launch:
            host, port = (before.host, before.port) if before else (None, None)
            return _draft(own, machine, host, port, 0, record, dry_run, all_chips, knowledge_files, before)

        recipe = load_roles(options, machine, recipe)
        if options.only_role is None:
            return plan_roles(options, recipe, draft_role, (host, port, default_port), earlier)
        options, recipe = one_role(options, recipe)
    if options.hosts is not None:
        from ascend_cli.launch.hosts import PlanRequest, plan_on_hosts

        request = PlanRequest(options, recipe, host, port, default_port, record, dry_run)
        return plan_on_hosts(request, machine, earlier)
    options.check_hosts()
    return _draft_here(
        options, recipe, machine, (host, port, default_port), record, dry_run, all_chips, knowledge_files
    )


def draft_for_launcher(request: "PlanRequest", machine: Host) -> Launch:
    """This node's part in a launch with `--hosts`. What the checks find is left in `problems`."""
    address = request.host, request.port, request.default_port
    launch = _draft_here(
        request.options, request.recipe, machine, address, request.record, request.dry_run, request.all_chips
    )
    # The launcher starts Ray's head too.
    return replace(launch, joined=True, notes=tuple(n for n in launch.notes if not n.startswith(_START_RAY)))


def _draft_here(
    options: LaunchOptions,
    recipe: "Recipe | None",
    machine: Host,
    address: tuple[str | None, int | None, int],
    record: str,
    dry_run: bool,
    all_chips: Inventory | None,
    knowledge_files: tuple[Path, ...] = (),
) -> Launch:
    """`address` is the host and port that were asked for, and the default port."""
    config = merge_config(options, recipe, machine)
    env = changed(machine.environ, config.env)
    family = recipe.families[0] if recipe and recipe.families else None
    target = find_target(options, machine, dry_run, config.env, family, all_chips)
    model = find_model(config.model, config.flags, env, target, machine)
    nodes = len(recipe.nodes) if recipe else 0
    parallel = read_parallelism(config.flags, nodes)
    node = node_part(options, nodes, config.flags, env, parallel, dry_run)
    flags = merge_flags(defaults.default_flags(target, model, config.flags), node.flags, config.flags)

    requested = config.graph_mode or graphs.default_mode(target, flags, env)
    tier_options = TierOptions(
        config.tier, config.fallbacks, config.workarounds, options.record or record, knowledge_files
    )
    resolved = _resolve(target, requested, tier_options, model.facts, flags, env)
    chosen_flags = merge_flags(node.flags, config.flags)
    resolved = resolved.yield_to({**machine.environ, **config.env}, chosen_flags, options.without)
    flags = merge_flags(flags, resolved.flags, resolved.needs.flags)
    env = {**env, **resolved.env, **resolved.needs.env}
    mode = resolved.graph_mode
    captures = graphs.choose_captures(
        mode, target, flags, env, model.facts, parallel, len(resolved.plan.split)
    )
    host, port = _address(flags, *address)
    flags = graphs.with_graph_flags(merge_flags({"host": host, "port": port}, flags), mode, captures)
    flags, secrets = _take_secrets(flags | {"host": host, "port": port})

    ours: dict[str, str | None] = {}
    if target.virtual:
        ours = device_variables(
            target.soc, options.faults, env, parallel.reporting_ranks, model.facts.weight_bytes
        )
        ours |= engine_variables(target, env)
    changes = {**ours, **resolved.env, **resolved.needs.env, **node.env, **config.env, **secrets}
    if USE_MODELSCOPE in env and not target.has("modelscope"):
        # The model is a folder by now, but vLLM would not even start without the package.
        changes[USE_MODELSCOPE] = None
    changes |= _runtime_variables(target, resolved.plan, env, changes, parallel.ray)
    ray = (*target.command("ray", "ray.scripts.scripts"), *node.ray_arguments) if node.ray_arguments else ()
    if ray and target.virtual:
        ray += ray_start_flags(parallel.local_ranks)
    serve = (
        *target.command("vllm", "vllm.entrypoints.cli.main"),
        "serve",
        model.argument,
        *format_flags(flags),
    )
    prerequisite = () if options.node else ray
    launch = Launch(
        options=options,
        machine=machine,
        recipe=recipe,
        config=config,
        target=target,
        model=model,
        parallelism=parallel,
        resolution=resolved,
        requested_mode=requested,
        capture_sizes=captures.sizes,
        host=host,
        port=port,
        flags=flags,
        argv=ray if ray and options.node else serve,
        env={k: v for k, v in changes.items() if v is not None and not is_secret(k)},
        unset=tuple(k for k, v in changes.items() if v is None and (k in machine.environ or k in config.env)),
        secret_env={k: v for k, v in changes.items() if v is not None and is_secret(k)},
        prerequisite=prerequisite,
        dry_run=dry_run,
        notes=(
            *(recipe.notes if recipe and recipe.from_script else ()),
            *target.notes,
            *resolved.notes,
            *([f"{_START_RAY}: {shell.join(ray)}"] if prerequisite else []),
        ),
    )
    found = (*config.problems, *model.problems, *node.problems, *resolved.problems, *captures.problems)
    return replace(launch, problems=with_ignored((*check_launch(launch), *found), options.ignored_checks))


def _address(flags: Flags, host: str | None, port: int | None, default_port: int) -> tuple[str, int]:
    if "uds" in flags:
        raise UsageError(
            "ascend watches the server over TCP, so --uds cannot be used.", "Use --host and --port."
        )
    chosen = str(flags.get("port", default_port) if port is None else port)
    if not (chosen.isdecimal() and len(chosen) <= 5 and int(chosen) < 2**16):
        raise UsageError(f"{chosen!r} is no port.", "Give a number up to 65535, or 0 for a free one.")
    return host or str(flags.get("host", LOOPBACK)), int(chosen) or free_port()


def _take_secrets(flags: Flags) -> tuple[dict[str, FlagValue], dict[str, str]]:
    moved = {name: variable for name, variable in SECRET_FLAGS.items() if type(flags.get(name)) in (str, int)}
    return merge_flags(flags, dict.fromkeys(moved)), {
        variable: str(flags[name]) for name, variable in moved.items()
    }


def ray_overrides(launch: Launch) -> list[str]:
    """The variables whose value here must win over that of a Ray which runs from before this start."""
    if not launch.parallelism.ray or launch.is_ray_worker or (launch.joined and launch.prerequisite):
        return []
    of_one_node = {name for node in (launch.recipe.nodes if launch.recipe else ()) for name in node.env}
    kept = {*_LOCAL, *(of_one_node - launch.options.env.keys())}
    settings = {**launch.resolution.env, **launch.resolution.needs.env, **launch.config.env}
    return [plan.VARIABLE, reports.VARIABLE, *(k for k in settings if k not in kept and not is_secret(k))]


def _runtime_variables(
    target: Target, applied: plan.Plan, env: Mapping[str, str], changes: Changes, ray: bool
) -> dict[str, str]:
    """The environment variables that bring the runtime and the plan to every process of the engine."""
    variables = {plan.VARIABLE: applied.to_json()}
    if "VLLM_PLUGINS" in env:
        variables["VLLM_PLUGINS"] = extended(env["VLLM_PLUGINS"], "ascend" if target.virtual else "", PLUGIN)
    # On hardware the engine may choose Ray by itself.
    if ray or not target.virtual:
        # Ray passes on only the environment variables that begin with VLLM_ and a few more, and not HCCL_*.
        switched = [
            k for k, v in changes.items() if v is not None and k not in _LOCAL and not k.startswith("VLLM_")
        ]
        variables[RAY_COPIES] = extended(env.get(RAY_COPIES), plan.VARIABLE, reports.VARIABLE, *switched)
    there = target.installation
    if target.virtual or (there and there.folders.get("ascend_runtime") != package_folder("ascend_runtime")):
        # Our own environments take nothing from the shell's path, where CANN puts its `acl`.
        inherited = changes.get("PYTHONPATH") if target.virtual_engine else env.get("PYTHONPATH")
        variables["PYTHONPATH"] = python_path(target.virtual, inherited)
    return variables
