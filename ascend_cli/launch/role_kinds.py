"""What each role does: prefill or decode."""

from collections.abc import Mapping

from ascend_cli.base.errors import UsageError
from ascend_cli.launch.flags import lookup
from ascend_cli.launch.launch import Launch

PREFILL, DECODE, PROXY = "prefill", "decode", "proxy"

_KINDS = {"kv_producer": PREFILL, "kv_consumer": DECODE}


def kind_of(role: Launch) -> str:
    """Whether a role does prefill or decode. With a connector that does both, the role's name says which."""
    name, config = role.options.only_role or "", lookup(role.flags, "kv-transfer-config")
    if not config:
        raise UsageError(
            f"Role {name} has no --kv-transfer-config, so it can neither send nor receive KV.",
            "Give it one, with the kv_role kv_producer for prefill, or kv_consumer for decode.",
        )
    by_name = next((kind for kind in (PREFILL, DECODE) if name.startswith(kind)), None)
    if kind := _KINDS.get(str(config.get("kv_role")), by_name):
        return kind
    raise UsageError(
        f"The kv_role of {name} does not say whether it does prefill or decode.",
        "Use kv_producer or kv_consumer, or begin the role's name with prefill or decode.",
    )


def first_of(kind: str, roles: Mapping[str, Launch]) -> str:
    return next(name for name, role in roles.items() if kind_of(role) == kind)


def require_both_kinds(roles: Mapping[str, Launch]) -> None:
    for kind in (PREFILL, DECODE):
        if kind not in map(kind_of, roles.values()):
            [kv_role] = (key for key, value in _KINDS.items() if value == kind)
            raise UsageError(f"No role does {kind}.", f"Add one whose --kv-transfer-config has {kv_role}.")
