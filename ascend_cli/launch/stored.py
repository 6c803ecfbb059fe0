"""A launch as a run's folder keeps it, and how `--from RUN` gets it back.

`launch.json` says what was started. `launch.yaml` is a recipe of all that the user chose, so the folder needs
neither the script, nor a config file, nor the shell that the run began in.
"""

import json
import os
import socket
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic import ConfigDict

from ascend_cli import __version__
from ascend_cli.base import consent, output, shell
from ascend_cli.base.errors import UsageError
from ascend_cli.base.files import FileFormat
from ascend_cli.base.folders import LAUNCH, RESULT, write_whole
from ascend_cli.base.secrets import HIDDEN, redact
from ascend_cli.base.text import read_verbatim
from ascend_cli.hardware.host import Host, read_software
from ascend_cli.launch.config import merge_config
from ascend_cli.launch.environment import Inherited, inherited_from
from ascend_cli.launch.flags import parse_flags
from ascend_cli.launch.installation import ENGINE_PACKAGES, packages_in
from ascend_cli.launch.launch import Launch
from ascend_cli.launch.options import API_KEY, NAME, LaunchOptions, laid_over
from ascend_cli.launch.recipe import Recipe, load_recipe
from ascend_cli.launch.recipe_writing import Part, format_recipe, recipe_of, recipe_of_roles, redacted_recipe
from ascend_cli.launch.role_options import beside_a_recipe
from ascend_runtime.blackbox import KEEP_VARIABLE

SNAPSHOT = "launch.yaml"
# A recipe cannot hold these options.
_BESIDE_A_RECIPE = (
    "record",
    "virtual",
    "soc",
    "engine",
    "faults",
    "python",
    "node",
    "head",
    "hosts",
    "via",
    "remote_ascend",
    "without",
    "ignored_checks",
)
_FIX = "Give --from the folder that serve, stress, bisect, accuracy or doctor --pid has written."


@dataclass(frozen=True)
class StoredLaunch:
    """The keys of `launch.json` that are read back."""

    __pydantic_config__ = ConfigDict(extra="ignore")

    options: LaunchOptions
    inherited_env: Mapping[str, str] | None = None
    """None in a folder of a release that did not keep the shell's variables."""
    inherited_secrets: tuple[str, ...] = ()
    secret_env: tuple[str, ...] = ()
    hostname: str | None = None
    address: tuple[str, int] | None = None
    model: str | None = None
    """The name that requests carry."""
    soc: str | None = None
    engine: str | None = None
    fallbacks: Mapping[str, str] = field(default_factory=dict)

    @property
    def secrets(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.secret_env, *self.inherited_secrets)))

    def shell_changes(self, environ: Mapping[str, str]) -> dict[str, str | None]:
        """What gives a shell the run's variables. Paths and devices hold only on the run's own machine."""
        if self.inherited_env is None:
            return {}
        theirs = Inherited(self.inherited_env, ())
        kept = theirs.values if self.hostname == socket.gethostname() else theirs.settings
        # A folder sets only the kinds of variable that a run keeps.
        kept = inherited_from(
            {name: value for name, value in kept.items() if _is_variable(name, value)}
        ).values
        return {**dict.fromkeys(inherited_from(environ, but=self.secrets).settings), **kept}


LAUNCH_FILE = FileFormat("stored launch", 1, StoredLaunch, _FIX)


def _snapshot(launch: Launch) -> Recipe:
    if launch.roles:
        return recipe_of_roles(launch, _snapshot)
    machine = launch.machine
    recipe = recipe_of(launch, "launch")
    flags = {
        name: str(machine.user_path(str(value)))
        if name != "served-model-name" and _is_file(value, launch)
        else value
        for name, value in recipe.flags.items()
    }
    if recipe.model != launch.config.model:
        flags.setdefault("served-model-name", launch.served_model)
    config = launch.config
    chosen = {
        "families": (),
        "releases": "",
        "graph_mode": config.graph_mode,
        "flags": flags,
        "env": dict(config.common_env),
    }
    return recipe.model_copy(update=chosen)


def save_planned(launch: Launch, folder: Path) -> None:
    machine, options = launch.machine, launch.options
    if options.python and "/" in options.python and not launch.nodes:
        options = replace(options, python=str(machine.user_path(options.python)))
    address = (launch.host, launch.port)
    save_launch(
        folder,
        _snapshot(launch),
        options,
        launch.inherited,
        address,
        keys={**launch.to_json(), "versions": _versions(launch)},
    )


def kept_versions(found: Mapping[str, str]) -> dict[str, str]:
    """Those of a machine's versions that `ascend compare` tells apart, and our own."""
    names = (*ENGINE_PACKAGES, "driver", "firmware", "cann", "nnal")
    return {**{name: found[name] for name in names if name in found}, "ascend": __version__}


def _versions(launch: Launch) -> dict[str, str]:
    if launch.nodes:
        # Each node's own launch has its versions.
        return kept_versions({"vllm-ascend": launch.release.version})
    target = launch.target
    sites = list(target.virtual_engine.folder.glob("lib/*/site-packages")) if target.virtual_engine else []
    packages = target.installation.versions if target.installation else packages_in(sites)
    return kept_versions({**packages, **({} if launch.virtual else read_software(launch.machine).versions)})


def save_launch(
    folder: Path,
    recipe: Recipe,
    options: LaunchOptions,
    inherited: Inherited | None = None,
    address: tuple[str, int] | None = None,
    trusted: bool = True,
    keys: Mapping[str, Any] | None = None,
) -> None:
    """Writes both files, with further `keys` in the first. `--from` asks before it runs one not `trusted`."""
    stored = {
        "version": LAUNCH_FILE.version,
        **(keys or {}),
        "options": options.to_json(),
        "hostname": socket.gethostname(),
        "address": address,
    }
    if inherited:
        stored |= {"inherited_env": dict(inherited.values), "inherited_secrets": list(inherited.secrets)}

    # Each run chooses for itself whether it keeps prompts.
    def without_level(part: Part) -> Part:
        return part.model_copy(update={"env": {k: v for k, v in part.env.items() if k != KEEP_VARIABLE}})

    roles = {name: without_level(role) for name, role in recipe.roles.items()}
    texts = (
        json.dumps(stored, indent=2) + "\n",
        format_recipe(redacted_recipe(without_level(recipe).model_copy(update={"roles": roles}))),
    )
    for name, text in zip((LAUNCH, SNAPSHOT), texts, strict=True):
        write_whole(folder / name, text)
    if trusted:
        consent.remember("".join(texts))


def start_folder(run: str | Path) -> Path:
    """The folder of the start that a run is about: its own, a bisect's first failure, or the candidate."""
    folder = Path(os.path.expanduser(run)).absolute()  # noqa: PTH111  # Path's method raises for `~nobody`.
    if not str(run).strip() or not os.path.isdir(folder):  # noqa: PTH112  # Path's method raises for an unreadable folder.
        raise UsageError(f"{str(run)!r} is not a run's folder.", _FIX)
    if not os.access(folder, os.R_OK | os.X_OK):
        raise UsageError(f"{run} may not be read by this user.", "Run this as its owner, or ask for a copy.")
    trials = sorted(path.parent for path in folder.glob(f"trials/*/{LAUNCH}"))
    starts = (
        folder,
        *(trial for trial in trials if (trial / RESULT).exists()),
        *trials,
        folder / "candidate",
    )
    return next((start for start in starts if (start / LAUNCH).exists()), folder)


def read_launch(start: Path) -> StoredLaunch | None:
    """The launch of a start, with options that give it again from any folder. None if it has none."""
    recipe = _recipe_file(start)
    if not (start / LAUNCH).exists():
        return StoredLaunch(LaunchOptions(recipe=str(recipe))) if recipe else None
    stored = LAUNCH_FILE.load(start / LAUNCH)
    if recipe is None:
        return stored
    beside = {name: getattr(stored.options, name) for name in _BESIDE_A_RECIPE}
    beside["role_options"] = beside_a_recipe(stored.options)
    return replace(stored, options=LaunchOptions(recipe=str(recipe), **beside))


def recipe_of_run(run: str | Path) -> Recipe:
    """The run's launch as a recipe, with the settings that it took from its shell."""
    if (stored := read_launch(start := start_folder(run))) is None:
        raise UsageError(f"{run} holds no launch.", _FIX)
    options = stored.options
    recipe = load_recipe(options.recipe, None, options) if options.recipe else Recipe(version=1)
    if recipe.roles:
        env = {**Inherited(stored.inherited_env or {}, ()).settings, **recipe.env}
        return redacted_recipe(recipe.model_copy(update={"name": start.name, "env": env}))
    config = merge_config(options, recipe, Host.current())
    chosen = {
        **{
            name: getattr(config, name)
            for name in ("model", "graph_mode", "tier", "fallbacks", "workarounds")
        },
        "name": start.name,
        "flags": dict(config.common_flags),
        "env": {**Inherited(stored.inherited_env or {}, ()).settings, **config.common_env},
    }
    return redacted_recipe(recipe.model_copy(update=chosen))


def restore(typed: LaunchOptions, agreed: bool) -> tuple[LaunchOptions, dict[str, str | None]]:
    """Returns the options of `--from` with the typed ones over them, and the changes to this shell."""
    start = start_folder(typed.from_run or "")
    cure = start.parent.parent / "recipe.yaml"
    if start.parent.name == "trials" and not typed.recipe and cure.exists():
        output.note(f"This is the launch that failed. For its cure, add --recipe {shell.quote(str(cure))}")
    typed = replace(typed, from_run=str(start))
    if (stored := read_launch(start)) is None:
        if not (typed.model or typed.recipe or typed.virtual):
            raise UsageError(f"{typed.from_run} holds no launch.", f"{_FIX} Or add a MODEL or --recipe.")
        return typed, {}
    changes = stored.shell_changes(os.environ)
    if not (agreed or _is_ours(start)):
        _show(start, stored, changes)
        consent.ask_to_run(f"There is no record that you began the run in {start}, or it was changed since.")
    differing = {name: value for name, value in changes.items() if os.environ.get(name) != value}
    if differing:
        words = (
            f"{name}={shell.quote(value)}" if value is not None else f"no {name}"
            for name, value in differing.items()
        )
        output.note(output.visible(redact(f"As in that run's shell: {', '.join(words)}")))
    # The address is kept apart, so only `serve` listens where the server's key matters.
    given = {*os.environ, *typed.env, *([API_KEY] if stored.address else [])}
    if missing := [name for name in stored.secrets if name not in given]:
        output.warn(
            output.visible(
                f"That run had {', '.join(missing)}, which this shell lacks. Secrets are never stored."
            ),
            "Export what the launch needs.",
        )
    options = stored.options
    if stored.address and options.recipe and {"host", "port"} & load_recipe(options.recipe).flags.keys():
        options = options.with_flags(dict.fromkeys(("host", "port")))
    return laid_over(options, typed), differing


def served_address(options: LaunchOptions) -> tuple[str | None, int | None]:
    """Where `serve --from` listens: where that run did, unless its flags now say otherwise."""
    stored = read_launch(start_folder(options.from_run)) if options.from_run else None
    if stored is None:
        return None, None
    if API_KEY in stored.secrets and API_KEY not in options.env and not os.environ.get(API_KEY):
        raise UsageError(
            "That server asked its clients for a key, and this one would let anyone in.",
            f"Export {API_KEY} or give --api-key. To serve without a key, add --unset {API_KEY}.",
        )
    (host, port), flags = stored.address or (None, None), parse_flags(options.engine_args)
    return None if "host" in flags else host, None if "port" in flags else port


def _recipe_file(start: Path) -> Path | None:
    return next((path for path in (start / SNAPSHOT, start / "recipe.yaml") if path.exists()), None)


def _texts(start: Path) -> list[str]:
    return [read_verbatim(path) for path in (start / LAUNCH, _recipe_file(start)) if path and path.exists()]


def _is_ours(start: Path) -> bool:
    return consent.is_remembered("".join(_texts(start)))


def _show(start: Path, stored: StoredLaunch, changes: Mapping[str, str | None]) -> None:
    lines = [f"launch: {shell.join(stored.options.to_arguments())}"]
    lines += [
        f"environment: {name}={shell.quote(value)}" for name, value in changes.items() if value is not None
    ]
    if recipe := _recipe_file(start):
        lines += [f"recipe: {line}" for line in read_verbatim(recipe).splitlines()]
    output.note(output.visible(f"{start} says to run:"))
    for line in lines:
        shown = output.visible(redact(line)).replace("\n", "\\n")
        output.note(f"  {shown}" + (" (read the hidden part in the file)" if HIDDEN in shown else ""))


def _is_variable(name: str, value: str) -> bool:
    return bool(NAME.fullmatch(name)) and "\0" not in value


def _is_file(value: object, launch: Launch) -> bool:
    """Whether a flag's value is a relative path, which means nothing in another working folder."""
    if (
        launch.nodes
        or not isinstance(value, str)
        or value.startswith("/")
        or not ("/" in value or "." in value)
    ):
        return False
    return os.path.exists(launch.machine.user_path(value))  # noqa: PTH110  # Path's method raises for long text.
