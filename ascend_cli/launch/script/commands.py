"""The shell's own commands that only change its state, and those with which a script finds its folder."""

import os
import re
from collections.abc import Callable, Sequence

from ascend_cli.launch.options import NAME
from ascend_cli.launch.script.blanks import Blank, is_known, marks_in
from ascend_cli.launch.script.state import ShellState, Status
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


def _cd(expander: Expander, words: Sequence[str], place: Position) -> Status:
    state, blanks = expander.state, expander.blanks
    target = next((word for word in words if word not in ("--", "-P", "-L")), None)
    if target == "-":
        folder = blanks.mark(Blank(place, "is an earlier folder, which is not followed"))
    else:
        target = expander.read("HOME", place) if target is None else target
        folder = marks_in(target) or state.path(target)
    state.folder = state.variables["PWD"] = blanks.named("PWD", folder)
    return os.path.isdir(state.folder) or blanks.mark(Blank(place, "depends on a folder that is not here"))  # noqa: PTH112


STATE_COMMANDS: dict[str, Callable[[Expander, Sequence[str], Position], Status]] = {
    "unset": _unset,
    "shift": _shift,
    "set": _set,
    "cd": _cd,
    "pushd": _cd,
    "popd": lambda expander, _, place: _cd(expander, ["-"], place),
}


def split_into_array(expander: Expander, words: Sequence[str], given: str) -> bool:
    """Does `IFS=, read -ra NAME <<< TEXT`, and tells whether the command is of that form."""
    separators, line = expander.state.variables.get("IFS", " "), given.partition("\n")[0]
    if " ".join(words[:-1]) not in ("-ra", "-r -a", "-a") or "\\" in line or not is_known(line):
        return False
    if separators in (" ", " \t\n"):
        items = re.findall(f"[^{separators}]+", line)
    elif separators in (",", ":", ";"):
        items = line.removesuffix(str(separators)).split(str(separators)) if line else []
    else:
        return False
    expander.assign(words[-1], tuple(items))
    return True


def forget_variables(expander: Expander, command: str, words: Sequence[str], place: Position) -> None:
    """Makes blanks of the variables that a command such as `read` sets."""
    is_array = command in ("mapfile", "readarray") or any(re.fullmatch(r"-\w*a", word) for word in words)
    reason = f"is set by {command}" + (", to items that --set takes with spaces between" if is_array else "")
    for name in filter(NAME.fullmatch, [*words, *(["OPTARG"] if command == "getopts" else [])]):
        unknown = expander.blanks.fill(Blank(place, reason, name))
        expander.assign(name, (unknown,) if is_array else unknown)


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
