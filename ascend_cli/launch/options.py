"""What the user asked to launch, as plain data that can be stored, changed and typed again."""

import dataclasses
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, ClassVar

from ascend_cli.base.errors import UsageError
from ascend_cli.base.findings import IGNORE_CHECK
from ascend_cli.base.names import choose
from ascend_cli.base.options import Option, as_words, flag
from ascend_cli.base.secrets import is_secret, redact
from ascend_cli.launch.flags import FlagValue, flag_name, format_flags, merge_flags, parse_flags
from ascend_runtime.blackbox import KEEP_VARIABLE, Keep

Changes = Mapping[str, str | None]
"""Changes to environment variables. A change to None unsets one."""

NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
API_KEY = "VLLM_API_KEY"
# vLLM reads these secrets from environment variables too, which `ps` and its own log do not show.
SECRET_FLAGS = {"api-key": API_KEY, "hf-token": "HF_TOKEN"}
SET = Option(
    "--set", "NAME=VALUE", "Supply a variable, placeholder or argument (1, 2, ...) of a script. Repeatable."
)
UNSET = Option("--unset", "NAME", "Unset an environment variable of the shell or the recipe. Repeatable.")
HOSTS = Option(
    "--hosts", "A,B", "Start the launch's nodes on these hosts, the head first, and watch them from here."
)
VIA = Option(
    "--via", "CMD", "With --hosts: the command that runs a program on {host}. Default: 'ssh {host}'."
)
REMOTE_ASCEND = Option(
    "--remote-ascend", "CMD", "With --hosts: the ascend there. Default: the one on its PATH."
)
FOR = Option(
    "--for", "'ROLE OPTIONS'", "Options for one role, as in 'decode --graph-mode eager -- FLAGS'. Repeatable."
)
_ENV = Option("--env", "NAME=VALUE", "Set an environment variable for the engine. Repeatable.")
_VIRTUAL_RELEASES = ", ".join(
    sorted(pins.name for pins in Path(__file__).with_name("pins").iterdir() if pins.is_dir())
)

IgnoredChecks = Annotated[
    tuple[str, ...], Option(IGNORE_CHECK, "ID", "Turn the refusal with this id into a warning. Repeatable.")
]
ScriptValues = Annotated[tuple[str, ...], SET]
KeepRequests = Annotated[
    str | None,
    Option(
        "--keep-requests",
        "LEVEL",
        "The black box of recent requests: off, shapes (no text or tokens) or full. Default: shapes.",
    ),
]
FromRun = Annotated[
    str | None,
    Option(
        "--from",
        "RUN",
        "The launch of this run's folder, with its environment; for stress and bisect, its requests too.",
    ),
]


def no_model(instead: str = "") -> UsageError:
    advice = (
        "Give a MODEL, a --recipe or --from RUN.",
        instead,
        "To try it without an NPU, give --virtual 310p3.",
    )
    return UsageError("No model was given.", " ".join(filter(None, advice)))


def is_address(word: str) -> bool:
    """Whether this is a server's root or its /v1. A model may have a URL too, such as its page on a hub."""
    return bool(re.fullmatch(r"https?://[^/]+(/?|.*/v1(/.*)?)", word, re.IGNORECASE))


def is_on(value: str | None) -> bool:
    return (value or "").strip().lower() in ("1", "true")


def changed(env: Mapping[str, str], changes: Changes) -> dict[str, str]:
    return {name: value for name, value in {**env, **changes}.items() if value is not None}


def extended(listing: str | None, *names: str) -> str:
    """A comma-separated list with these names in it."""
    return ",".join(dict.fromkeys(filter(None, [*map(str.strip, (listing or "").split(",")), *names])))


def parse_changes(assignments: Iterable[str], unset: Iterable[str]) -> dict[str, str | None]:
    changes: dict[str, str | None] = {}
    for name, equals, value in (assignment.partition("=") for assignment in assignments):
        if not equals or not NAME.fullmatch(name):
            raise UsageError(f"--env needs NAME=VALUE, not {name!r}.", "For example: --env HCCL_BUFFSIZE=512")
        changes[name] = value
    for name in unset:
        if not NAME.fullmatch(name):
            raise UsageError("--unset needs a variable's name alone.", "For example: --unset HCCL_BUFFSIZE")
        changes[name] = None
    return changes


def parse_values(assignments: Iterable[str]) -> dict[str, str]:
    """Reads the values of `--set`. A name may have its brackets or its $."""
    values = {}
    for typed, equals, value in (assignment.partition("=") for assignment in assignments):
        name = typed.strip("$<>{}").replace(" ", "_")
        if not equals or not name:
            raise UsageError("--set needs NAME=VALUE.", "For example: --set local_ip=192.0.2.10 --set 1=8000")
        if is_secret(name):
            raise UsageError(
                f"{name} is a secret, and --set is stored with the run.", f"Export {name} instead."
            )
        values[name] = value
    return values


def split_words(words: Sequence[str]) -> tuple[str | None, tuple[str, ...]]:
    """Takes a command's arguments apart into MODEL and the flags of `vllm serve`."""
    rest = list(words)
    model = rest.pop(0) if rest and not rest[0].startswith("-") else None
    if rest and not rest[0].startswith("-"):
        raise UsageError(
            f"There is one MODEL, {model}, but another word follows it.",
            "Put the flags of `vllm serve` after --, and quotes around a path with spaces.",
        )
    if model is not None and not model.strip():
        raise UsageError("MODEL is empty.", "If it comes from a shell variable, set that first.")
    return model, tuple(rest)


@dataclass(frozen=True)
class LaunchOptions:
    """The values are as typed, and `plan_launch` checks them. None leaves it to the recipe or the default.

    The names of the fields are keys of `launch.json` and of the bisect journal.
    """

    __pydantic_config__: ClassVar = {"extra": "forbid"}

    model: str | None = None
    recipe: Annotated[
        str | None,
        Option(
            "--recipe",
            "NAME|FILE",
            "Start from a recipe, or a shell script, which is read and not run. "
            "A,B is one script for each node. Other options win over it.",
        ),
    ] = None
    from_run: FromRun = None
    """A command is given its options with those of this run filled in. This only names the run's folder."""
    script_values: ScriptValues = ()
    graph_mode: Annotated[
        str | None,
        Option(
            "--graph-mode",
            "MODE",
            "none (or eager), piecewise, full, full_decode_only or full_and_piecewise. "
            "Default: the best for the chip and release.",
        ),
    ] = None
    tier: Annotated[
        str | None, Option("--tier", "TIER", "vendor, torch or host, for all operators that have it.")
    ] = None
    fallbacks: Annotated[
        tuple[str, ...], Option("--fallback", "OP[=TIER]", "The tier for one operator or glob. Repeatable.")
    ] = ()
    workarounds: Annotated[
        bool, flag("--no-workarounds", "Apply no workaround for the known faults of this chip and release.")
    ] = True
    record: Annotated[
        str | None,
        Option(
            "--record",
            "LEVEL",
            "The flight recorder: off, host, events or device. "
            "Default: device for stress, bisect and --heal; else off.",
        ),
    ] = None
    virtual: Annotated[
        str | None, Option("--virtual", "SOC", "Run on the virtual NPU: 310p3, 910b3, 910_9392, 950pr, ...")
    ] = None
    soc: Annotated[str | None, Option("--soc", "SOC", "Plan for this chip, not the detected one.")] = None
    engine: Annotated[
        str | None,
        Option(
            "--engine",
            "VERSION",
            f"The vllm-ascend release. With --virtual: one of {_VIRTUAL_RELEASES}. "
            "In a dry run: any known one.",
        ),
    ] = None
    faults: Annotated[
        tuple[str, ...],
        Option(
            "--fault",
            "KIND=OP[,...]",
            "With --virtual: make one of the device's kernels misbehave. Repeatable.",
        ),
    ] = ()
    python: Annotated[
        str | None, Option("--python", "PATH", "The interpreter that has the engine, where it is not ours.")
    ] = None
    node: Annotated[
        int | None, Option("--node", "N", "Without --hosts: this node's number in a recipe for several.")
    ] = None
    head: Annotated[
        str | None, Option("--head", "ADDRESS", "With several nodes: the address of node 0, the head.")
    ] = None
    hosts: Annotated[str | None, HOSTS] = None
    via: Annotated[str | None, VIA] = None
    remote_ascend: Annotated[str | None, REMOTE_ASCEND] = None
    roles: Annotated[
        tuple[str, ...],
        Option("--role", "NAME=FILE", "A prefill or decode engine, from its script or recipe. Repeatable."),
    ] = ()
    proxy: Annotated[
        str | None, Option("--proxy", "CMD", "With roles: the command of your proxy in front of them.")
    ] = None
    role_options: Annotated[tuple[str, ...], FOR] = ()
    only_role: Annotated[
        str | None, Option("--only-role", "NAME", "Start this role alone, without the proxy.")
    ] = None
    env: Annotated[Changes, _ENV] = field(default_factory=dict, repr=False)
    """An environment variable that is set to None is unset for the engine, even where it is inherited."""
    without: Annotated[
        tuple[str, ...],
        Option(
            "--without",
            "FLAG",
            "Drop a recipe's flag, or a key in one, such as additional-config.eplb_config. Repeatable.",
        ),
    ] = ()
    engine_args: tuple[str, ...] = field(default=(), repr=False)
    ignored_checks: IgnoredChecks = ()

    def require_launch(self, instead: str, for_address: str = "Give it to --url.") -> None:
        """Refuses options that name nothing to launch. `instead` says what else the command takes."""
        if is_address(self.model or ""):
            raise UsageError(
                f"{redact(self.model or '')} is a server's address, and not a MODEL.", for_address
            )
        if self == LaunchOptions(from_run=self.from_run):
            raise no_model(instead)

    @property
    def host_names(self) -> list[str]:
        return [] if self.hosts is None else [name.strip() for name in self.hosts.split(",")]

    def check_hosts(self) -> None:
        if self.hosts is None and (self.via, self.remote_ascend) != (None, None):
            raise UsageError(
                f"{VIA.name} and {REMOTE_ASCEND.name} have no effect without {HOSTS.name}.", "Add it."
            )

    @property
    def names_roles(self) -> bool:
        return bool(self.roles or self.role_options) or (self.proxy, self.only_role) != (None, None)

    def with_api_key(self, key: str | None) -> "LaunchOptions":
        return self.with_env({API_KEY: key}) if key else self

    def keeping(self, level: str | None) -> "LaunchOptions":
        """The same options, with the level that `--keep-requests` names."""
        if level is None:
            return self
        levels = {keep.value: keep.value for keep in Keep}
        return self.with_env({KEEP_VARIABLE: choose(level, levels, "level of --keep-requests")})

    def with_env(self, changes: Mapping[str, str | None]) -> "LaunchOptions":
        return dataclasses.replace(self, env={**self.env, **changes})

    def with_flags(self, changes: Mapping[str, FlagValue | None]) -> "LaunchOptions":
        """`{"async-scheduling": False}` negates a flag, None drops it, and a dict is merged into it."""
        dropped = [name for name, value in changes.items() if value is None]
        return dataclasses.replace(
            self,
            engine_args=tuple(format_flags(merge_flags(parse_flags(self.engine_args), changes))),
            without=(*(name for name in self.without if name not in changes), *dropped),
        )

    def with_fallbacks(self, *fallbacks: str) -> "LaunchOptions":
        return dataclasses.replace(self, fallbacks=(*self.fallbacks, *fallbacks))

    def public(self) -> "LaunchOptions":
        """The same options without secrets, fit to be stored or shown."""
        flags = {name: value for name, value in parse_flags(self.engine_args).items() if not is_secret(name)}
        env = {name: value for name, value in self.env.items() if value is None or not is_secret(name)}
        return dataclasses.replace(self, env=env, engine_args=tuple(format_flags(flags)))

    def to_arguments(self, *own: str) -> list[str]:
        """The words after `ascend COMMAND` that give these options, with the command's `own` before `--`."""
        shown = self.public()
        words = [shown.model] if shown.model else []
        words += as_words(shown, but=["env", "from_run"])
        for name, value in shown.env.items():
            words += [UNSET.name, name] if value is None else [_ENV.name, f"{name}={value}"]
        return [*words, *own, *(["--", *shown.engine_args] if shown.engine_args else [])]

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self.public())


def laid_over(stored: LaunchOptions, typed: LaunchOptions) -> LaunchOptions:
    """The options that result where the typed ones follow the stored ones on a command line."""
    stated = parse_flags(typed.engine_args)
    stored = dataclasses.replace(
        stored, without=tuple(name for name in stored.without if flag_name(name) not in stated)
    )
    if typed.recipe:
        stored = dataclasses.replace(stored, script_values=())
    merged: dict[str, Any] = {}
    usual = LaunchOptions()
    for name in (part.name for part in dataclasses.fields(LaunchOptions)):
        old, new = getattr(stored, name), getattr(typed, name)
        if name == "env":
            merged[name] = {**old, **new}
        elif isinstance(new, tuple):
            again = name != "engine_args"
            merged[name] = (*(item for item in old if not (again and item in new)), *new)
        else:
            merged[name] = old if new == getattr(usual, name) else new
    return LaunchOptions(**merged)
