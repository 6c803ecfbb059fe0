"""What the user asked to launch, as plain data that can be stored, changed and typed again."""

import dataclasses
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ascend_cli.base.errors import UsageError
from ascend_cli.base.secrets import is_secret
from ascend_cli.launch.flags import FlagValue, format_flags, merge_flags, parse_flags

Changes = Mapping[str, str | None]

NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


def is_on(value: str | None) -> bool:
    return (value or "").strip().lower() in ("1", "true")


def changed(env: Mapping[str, str], changes: Changes) -> dict[str, str]:
    return {name: value for name, value in {**env, **changes}.items() if value is not None}


def extended(listing: str | None, *names: str) -> str:
    """A comma-separated list with these names in it."""
    return ",".join(dict.fromkeys(filter(None, [*map(str.strip, (listing or "").split(",")), *names])))


def parse_changes(assignments: list[str], unset: list[str]) -> dict[str, str | None]:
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


API_KEY = "VLLM_API_KEY"
_VALUED = ("recipe", "graph_mode", "tier", "record", "virtual", "soc", "engine", "python", "node", "head")
_REPEATED = {
    "fallbacks": "--fallback",
    "faults": "--fault",
    "without": "--without",
}


@dataclass(frozen=True)
class LaunchOptions:
    """Values are as typed; `plan_launch` checks them. None leaves the choice to the recipe or the default."""

    model: str | None = None
    recipe: str | None = None
    graph_mode: str | None = None
    tier: str | None = None
    fallbacks: tuple[str, ...] = ()
    workarounds: bool = True
    record: str | None = None
    virtual: str | None = None
    soc: str | None = None
    engine: str | None = None
    faults: tuple[str, ...] = ()
    python: str | None = None
    node: int | None = None
    head: str | None = None
    # A variable set to None is unset for the engine, even where it is inherited.
    env: Mapping[str, str | None] = field(default_factory=dict, repr=False)
    # Flags of `vllm serve` to drop, from the recipe and from `engine_args`.
    without: tuple[str, ...] = ()
    engine_args: tuple[str, ...] = field(default=(), repr=False)

    @property
    def name_nothing(self) -> bool:
        """Whether there is nothing to launch: no option, or a server's URL in place of the model."""
        return self == LaunchOptions() or "://" in (self.model or "")

    def with_api_key(self, key: str | None) -> "LaunchOptions":
        return self.with_env({API_KEY: key}) if key else self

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
        """The same without keys and tokens, fit to be stored or shown."""
        flags = {name: value for name, value in parse_flags(self.engine_args).items() if not is_secret(name)}
        env = {name: value for name, value in self.env.items() if value is None or not is_secret(name)}
        return dataclasses.replace(self, env=env, engine_args=tuple(format_flags(flags)))

    def to_arguments(self, *own: str) -> list[str]:
        """The words after `ascend COMMAND` that give these options, with the command's `own` before `--`."""
        shown = self.public()
        words = [shown.model] if shown.model else []
        for name in _VALUED:
            if (value := getattr(shown, name)) is not None:
                words += [f"--{name.replace('_', '-')}", str(value)]
        for name, option in _REPEATED.items():
            words += [word for value in getattr(shown, name) for word in (option, value)]
        for name, value in shown.env.items():
            words += ["--unset", name] if value is None else ["--env", f"{name}={value}"]
        if not shown.workarounds:
            words.append("--no-workarounds")
        return [*words, *own, *(["--", *shown.engine_args] if shown.engine_args else [])]

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self.public())

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "LaunchOptions":
        fields: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in stored.items()}
        try:
            return cls(**fields)
        except TypeError as error:
            raise UsageError(
                f"The stored launch options are not ours: {error}.",
                "Use the version of ascend that wrote them.",
            ) from error
