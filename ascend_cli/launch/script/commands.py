"""The shell's own commands that only change its state, and those with which a script finds its folder."""

import os
from collections.abc import Callable, Sequence

from ascend_cli.launch.options import NAME
from ascend_cli.launch.script.blanks import Blank, marks_in
from ascend_cli.launch.script.state import ShellState
from ascend_cli.launch.script.syntax import Position
from ascend_cli.launch.script.words import Expander


def _unset(expander: Expander, words: Sequence[str], place: Position) -> bool:
    state = expander.state
    for name in filter(NAME.fullmatch, words):
        if "-f" in words:
            state.functions.pop(name, None)
        else:
            state.variables.pop(name, None)
            state.exported.discard(name)
            state.changed[name] = None
    if any("[" in word for word in words):
        raise place.error(
            "unsetting a part of an array is not read.", "Leave it out of a copy of the script."
        )
    state.needs += marks_in(*words)
    return True


def _shift(expander: Expander, words: Sequence[str], place: Position) -> bool:
    state = expander.state
    state.needs += marks_in(*words)
    count = int(words[0][:9]) if words and words[0].isdecimal() else 1
    # The script's own arguments may go on beyond those that were supplied.
    if count > len(state.arguments) and state.shifted is None:
        return False
    state.arguments = state.arguments[count:]
    state.shifted = None if state.shifted is None else state.shifted + count
    return True


def _set(expander: Expander, words: Sequence[str], place: Position) -> bool:
    state, rest = expander.state, list(words)
    while rest and rest[0].startswith(("-", "+")) and rest[0] != "--":
        letters = rest.pop(0)
        long = rest.pop(0) if letters.endswith("o") and rest else ""
        if "a" in letters or long == "allexport":
            state.export_all = letters.startswith("-")
    if rest:
        state.arguments, state.shifted = tuple(rest[1:] if rest[0] == "--" else rest), None
    return True


def _cd(expander: Expander, words: Sequence[str], place: Position) -> bool:
    state, blanks = expander.state, expander.blanks
    target = next((word for word in words if word not in ("--", "-P", "-L")), None)
    if target == "-":
        folder = blanks.mark(Blank(place, "is an earlier folder, which is not followed"))
    else:
        target = expander.read("HOME", place) if target is None else target
        folder = marks_in(target) or state.path(target)
    state.folder = state.variables["PWD"] = blanks.named("PWD", folder)
    return True


STATE_COMMANDS: dict[str, Callable[[Expander, Sequence[str], Position], bool]] = {
    "unset": _unset,
    "shift": _shift,
    "set": _set,
    "cd": _cd,
    "pushd": _cd,
    "popd": lambda expander, _, place: _cd(expander, ["-"], place),
}


def folder_named(command: str, words: Sequence[str], state: ShellState) -> str | None:
    """What the commands print with which a script finds its own folder."""
    match [command, *(word for word in words if word != "--")]:
        case ["pwd"]:
            return state.folder
        case ["pwd", "-P"]:
            return os.path.realpath(state.folder)
        case ["dirname", path] if path.strip("/"):
            return marks_in(path) or os.path.dirname(path.rstrip("/")) or "."  # noqa: PTH120
        case ["basename", path]:
            return marks_in(path) or os.path.basename(path.rstrip("/"))  # noqa: PTH119
        case ["realpath", path] | ["readlink", "-f", path] if path:
            return marks_in(path) or os.path.realpath(state.path(path))
    return None
