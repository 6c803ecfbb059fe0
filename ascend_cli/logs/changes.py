"""Telling what is on in a logged launch, and writing the user's own command with a change made."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ascend_cli.base import shell
from ascend_cli.base.secrets import redact, redact_argv, redact_env
from ascend_cli.knowledge.schema import CONDITION, Change, FeatureEntry, FeatureSwitch
from ascend_cli.knowledge.versions import within
from ascend_cli.launch.flags import format_flags, lookup, merge_flags
from ascend_cli.logs.launches import LoggedLaunch
from ascend_runtime.graph_rules import GraphMode

_OFF = ("", "0", "false", "none", "null", "{}", "[]")
# A pasted script names its model and ports by variables, which must stay variables.
_EXPANDS = re.compile(r"(?=.*\$)(?:[\w./:,-]|\$(?=\w)|\$\{\w+\})+")


def holds(condition: str, launch: LoggedLaunch) -> bool | None:
    """Whether the launch meets the condition, or None where its log does not tell."""
    parts = CONDITION.fullmatch(condition)
    assert parts is not None
    name, value = parts["setting"], launch.setting(parts["setting"])
    if value is None:
        is_flag = not name.isupper() and name not in ("model", "graph-mode")
        return False if launch.complete and (is_flag or (name.isupper() and launch.variables)) else None
    text = json.dumps(value) if isinstance(value, dict | list) else str(value)
    if parts["expression"]:
        # A model's folder may have any name, so the name can only speak for a feature.
        return bool(re.search(parts["expression"], text, re.IGNORECASE)) or (
            None if name == "model" else False
        )
    if parts["above"]:
        return int(text) > int(parts["above"]) if re.fullmatch(r"[0-9]{1,18}", text) else None
    return text.lower() not in _OFF


def is_on(feature: FeatureEntry, launch: LoggedLaunch) -> bool | None:
    verdicts = [holds(condition, launch) for condition in feature.enabled]
    if any(verdicts):
        return True
    if feature.default:
        stated = (launch.setting(re.split(r"[>~]", condition)[0]) for condition in feature.enabled)
        return False if any(value is not None for value in stated) else shows_signs(feature, launch) or None
    return False if verdicts and None not in verdicts else shows_signs(feature, launch) or None


def shows_signs(feature: FeatureEntry, launch: LoggedLaunch) -> bool:
    return any(holds(condition, launch) for condition in feature.signs)


@dataclass(frozen=True)
class Edit:
    """The parts of a change that alter one launch. Flags go by dotted paths, and None removes."""

    flags: Mapping[str, Any]
    env: Mapping[str, str | None]

    def __bool__(self) -> bool:
        return bool(self.flags or self.env)

    @property
    def removed(self) -> list[tuple[str, str]]:
        """The settings to take away, as users know them. A key comes with the flag whose JSON holds it."""
        paths = (path.partition(".") for path, value in self.flags.items() if value is None)
        flags = [(key, f"--{flag}") if key else (f"--{flag}", "") for flag, _, key in paths]
        return [*flags, *((name, "") for name, value in self.env.items() if value is None)]

    @property
    def added(self) -> list[tuple[str, str]]:
        """The settings to give, in the same form."""
        variables = redact_env({name: value for name, value in self.env.items() if value is not None})
        words = [(f"{name}={shell.quote(value)}", "") for name, value in variables.items()]
        flags = merge_flags(*(_nested(path, v) for path, v in self.flags.items() if v is not None))
        for name, value in flags.items():
            if isinstance(value, dict):
                words.append((redact(json.dumps(value)[1:-1]), f"--{name}"))
            else:
                words.append((shell.join(redact_argv(format_flags({name: value}))), ""))
        return words


def edit_for(change: Change, launch: LoggedLaunch) -> Edit:
    wanted = dict(_flattened(change.flags))
    # A launch that names no mode has piecewise graphs, alone or beside full ones.
    mode = change.graph_modes.get(launch.graph_mode or GraphMode.PIECEWISE)
    if mode is GraphMode.NONE:
        wanted["enforce-eager"] = True
    elif mode is not None:
        wanted["compilation-config.cudagraph_mode"] = mode.name

    def alters(name: str, value: object) -> bool:
        now = launch.setting(name)
        return (
            str(now).lower() != str(value).lower() if value is not None else holds(name, launch) is not False
        )

    flags = {path: value for path, value in wanted.items() if alters(path, value)}
    env = {name: value for name, value in change.env.items() if alters(name, value)}
    # Of the spellings of one setting, only those that the launch is seen to use are worth removing.
    unseen = [name for name, value in {**flags, **env}.items() if value is None and not holds(name, launch)]
    if len(unseen) < sum(value is None for value in (*flags.values(), *env.values())):
        flags = {path: value for path, value in flags.items() if path not in unseen}
        env = {name: value for name, value in env.items() if name not in unseen}
    return Edit(flags, env)


def usable_switches(feature: FeatureEntry, launch: LoggedLaunch) -> list[tuple[FeatureSwitch, Edit]]:
    """The feature's switches that would change this launch, gentlest first."""
    fitting = (
        switch
        for switch in feature.switches
        if (not switch.when or any(holds(condition, launch) for condition in switch.when))
        and (not switch.releases or (launch.vllm and within(launch.vllm, switch.releases)))
    )
    usable: list[tuple[FeatureSwitch, Edit]] = []
    for switch in fitting:
        if (edit := edit_for(switch.change, launch)) and all(edit != earlier for _, earlier in usable):
            usable.append((switch, edit))
    return usable


def changed_command(launch: LoggedLaunch, edit: Edit) -> str | None:
    """The launch as a command for a shell, edited and without secrets. None if the log lacks a part of it."""
    if not (edit and launch.complete and launch.is_server and launch.model):
        return None
    flags: dict[str, Any] = json.loads(json.dumps(launch.flags))
    for path, value in edit.flags.items():
        if value is not None:
            flags = merge_flags(flags, _nested(path, value))
            continue
        parent, _, key = path.rpartition(".")
        if isinstance(holder := lookup(flags, parent) if parent else flags, dict):
            holder.pop(key, None)
    kept = dict(word.split("=", 1) for word in launch.assigned) | dict(edit.env)
    unset = [word for name, value in kept.items() if value is None for word in ("-u", name)]
    variables = redact_env({name: value for name, value in kept.items() if value is not None})
    prefix = ["env", *unset, *(f"{name}={value}" for name, value in variables.items())] if kept else []
    given = format_flags({name: value for name, value in flags.items() if value != {}})
    return _joined([*prefix, *redact_argv(["vllm", "serve", launch.model, *given])])


def _joined(words: Iterable[str]) -> str | None:
    quoted = []
    for word in words:
        if _EXPANDS.fullmatch(word):
            quoted.append(f'"{word}"')
        elif re.search(r"\$[\w{(]|`", word):
            # The pasted script computed this word, and we cannot tell how it was quoted.
            return None
        else:
            quoted.append(shell.quote(word))
    return " ".join(quoted)


def _flattened(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in values.items():
        if isinstance(value, dict) and value:
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def _nested(path: str, value: Any) -> dict[str, Any]:
    name, _, rest = path.partition(".")
    return {name: _nested(rest, value) if rest else value}
