"""Changes to the engine's environment variables. A change to None unsets one."""

import re
from collections.abc import Mapping

from ascend_cli.errors import UsageError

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
