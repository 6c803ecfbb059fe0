"""What a shell remembers between statements, and what is left of that where two branches meet."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from ascend_cli.launch.script.blanks import Blanks
from ascend_cli.launch.script.syntax import Node

Value = str | tuple[str, ...]
Status = bool | str
"""Whether a command succeeds. Where that is not known, it is the text of the blanks that it depends on."""


@dataclass
class ShellState:
    variables: dict[str, Value]
    exported: set[str]
    folder: str
    arguments: tuple[str, ...] = ()
    shifted: int | None = None
    """How many of the script's own arguments were shifted away. It is None once others took their place."""
    changed: dict[str, None] = field(default_factory=dict)
    """The variables that the script has set, exported or unset, in that order."""
    functions: dict[str, Node | None] = field(default_factory=dict)
    """A function is None where its definition depends on a branch."""
    export_all: bool = False
    needs: str = ""
    """The blanks without which it is not known what an earlier statement did."""

    @classmethod
    def started_with(cls, environ: Mapping[str, str], folder: str) -> "ShellState":
        variables: dict[str, Value] = {**environ, "PWD": folder, "IFS": " \t\n"}
        return cls(variables, set(environ) - {"IFS"}, folder)

    def copy(self) -> "ShellState":
        return replace(
            self,
            variables=dict(self.variables),
            exported=set(self.exported),
            changed=dict(self.changed),
            functions=dict(self.functions),
        )

    def path(self, typed: str) -> str:
        return os.path.normpath(os.path.join(self.folder, typed))  # noqa: PTH118

    def exported_value(self, name: str) -> str | None:
        value = self.variables.get(name)
        return value if name in self.exported and isinstance(value, str) else None

    def changes(self) -> dict[str, str | None]:
        """What the script has done to the environment of the programs that it starts."""
        return {
            name: self.exported_value(name)
            for name in self.changed
            if name in self.exported or name not in self.variables
        }

    def child(self) -> "ShellState":
        """The state of a shell that this one starts."""
        environ = {name: value for name in self.exported if (value := self.exported_value(name)) is not None}
        child = ShellState.started_with(environ, self.folder)
        return replace(child, changed=dict.fromkeys(self.changes()), needs=self.needs)


def merged(states: Iterable[ShellState | None], why: str, blanks: Blanks) -> ShellState | None:
    """Whatever differs between the states becomes the blanks in `why`. None is a branch that has ended."""
    reached = [state for state in states if state]
    if len(reached) < 2:
        return reached[0] if reached else None
    result = reached[0].copy()
    for other in reached[1:]:
        result.changed |= other.changed
        for name in result.changed:
            ours, theirs = ((s.variables.get(name), name in s.exported) for s in (result, other))
            if ours != theirs:
                result.variables[name] = blanks.supplied.get(name, blanks.named(name, why))
        result.exported |= other.exported
        for name in result.functions.keys() | other.functions.keys():
            if result.functions.get(name) is not other.functions.get(name):
                result.functions[name] = None
        result.needs += other.needs if other.needs not in result.needs else ""
        if result.folder != other.folder:
            result.folder = result.variables["PWD"] = blanks.supplied.get("PWD", blanks.named("PWD", why))
        if (result.arguments, result.export_all) != (other.arguments, other.export_all):
            result.needs += why if why not in result.needs else ""
    return result
