"""Switches, trials and causes in the user's words."""

import shlex
from collections.abc import Sequence

from ascend_cli.launch.flags import format_flags
from ascend_cli.search import settings
from ascend_cli.search.logic.trials import Ask, Kind, Purpose, Seen, Switch
from ascend_cli.search.operators import operator_of

_MOST_NAMED = 2


def how(switch: Switch) -> str:
    """What applying it means."""
    if switch.kind is Kind.SYNC:
        return f"{operator_of(switch)} with the device synchronised around it"
    if switch.kind is Kind.FALLBACK:
        return f"{switch.name} on its {switch.value.partition('=')[2].partition('@')[0]} tier"
    if switch.kind is Kind.GRAPH:
        return f"graph mode {switch.value}"
    flags, env = settings.changes(switch)
    words = [f"{name} unset" if value is None else f"{name}={value}" for name, value in env.items()]
    words += [f"no --{k}" if v is None else shlex.join(format_flags({k: v})) for k, v in flags.items()]
    return listed(words)


def listed(words: Sequence[str], last: str = "and") -> str:
    return f"{', '.join(words[:-1])} {last} {words[-1]}" if len(words) > 1 else "".join(words)


def switched(ask: Ask) -> str:
    if not ask.switches:
        return "nothing" if ask.recorded else "nothing, recorder off"
    if ask.purpose is Purpose.REFERENCE:
        return "everything"
    if len(ask.names) <= _MOST_NAMED + 1:
        return ", ".join(ask.names)
    # Of a control, the part that it is about; of a search, the switch at which the row is cut.
    notable = next((switch for switch in ask.switches if switch.kind is Kind.SYNC), ask.switches[-1])
    return f"{notable.name} and {len(ask.names) - 1} more"


def outcome(seen: Seen) -> str:
    return "void" if seen.void else (seen.failure or "pass").replace("_", " ")


def times(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
