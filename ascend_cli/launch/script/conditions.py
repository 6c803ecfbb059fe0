"""The tests of `[ ]` and `[[ ]]`, as far as they can be decided without running anything."""

import operator
import os
import re
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase

from ascend_cli.launch.script.blanks import Blank, is_known, marks_in
from ascend_cli.launch.script.state import Status
from ascend_cli.launch.script.syntax import Node, Position, as_written
from ascend_cli.launch.script.words import Expander

_NUMERIC = {f"-{name}": getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
_FILES: dict[str, Callable[[str], bool]] = {"-e": os.path.exists, "-f": os.path.isfile, "-d": os.path.isdir}


def negated(status: Status) -> Status:
    return not status if isinstance(status, bool) else status


def joined(op: str, left: Status, right: Status) -> Status:
    """The status of `left && right` or of `left || right`."""
    deciding = op == "||"
    if left is deciding or right is deciding:
        return deciding
    return marks_in(*(side for side in (left, right) if isinstance(side, str))) or not deciding


def undecided(expander: Expander, place: Position, on: str = "a test that cannot be decided") -> str:
    return expander.blanks.mark(Blank(place, f"depends on {on}"))


def matches(expander: Expander, text: str, pattern: Node) -> Status:
    if not is_known(text):
        return marks_in(text)
    if (translated := expander.pattern(pattern)) is None:
        return marks_in(expander.text(pattern)) or undecided(expander, pattern["at"])
    return fnmatchcase(as_written(text), as_written(translated))


def single_brackets(expander: Expander, words: Sequence[str], place: Position) -> Status:
    if marks := marks_in(*words):
        return marks
    if len(words) == 3 and words[1] in ("=", "==", "!="):
        return (as_written(words[0]) == as_written(words[2])) == (words[1] != "!=")
    if len(words) == 3 and words[1] in _NUMERIC:
        if all(re.fullmatch(r"-?[0-9]{1,19}", number) for number in words[::2]):
            return bool(_NUMERIC[words[1]](int(words[0]), int(words[2])))
        return undecided(expander, place)
    if len(words) in (2, 3, 4) and words[0] == "!":
        return negated(single_brackets(expander, words[1:], place))
    for word, op in (("-o", "||"), ("-a", "&&")):
        if word in words[1:-1] and "(" not in words:
            at = words.index(word, 1)
            return joined(op, *(single_brackets(expander, w, place) for w in (words[:at], words[at + 1 :])))
    if len(words) == 2:
        return _unary(expander, words[0], words[1], place)
    return bool(words and words[0]) if len(words) < 2 else undecided(expander, place)


def double_brackets(expander: Expander, node: Node) -> Status:
    kind, op, place = node["Type"], node.get("Op", ""), node["at"]
    if kind == "Word":
        return _unary(expander, "-n", expander.text(node), place)
    if kind == "ParenTest" or op == "!":
        inner = double_brackets(expander, node["X"])
        return negated(inner) if op == "!" else inner
    if op in ("&&", "||"):
        return joined(op, double_brackets(expander, node["X"]), double_brackets(expander, node["Y"]))
    if kind == "UnaryTest":
        return _unary(expander, op, expander.text(node["X"]), place)
    if op in ("=", "==", "!="):
        same = matches(expander, expander.text(node["X"]), node["Y"])
        return negated(same) if op == "!=" else same
    if op in _NUMERIC:
        left, right = (expander.compute(node[side], place) for side in "XY")
        return single_brackets(expander, [left, op, right], place)
    return undecided(expander, place)


def _unary(expander: Expander, op: str, text: str, place: Position) -> Status:
    if not is_known(text):
        return marks_in(text)
    if op in ("-n", "-z"):
        return bool(text) == (op == "-n")
    # A file that is not here may be made by a command that was skipped, or be on the machine that serves.
    if op in _FILES and (not text or _FILES[op](expander.state.path(text))):
        return bool(text)
    return undecided(expander, place, "a test of a file" if op in _FILES else "a test that cannot be decided")
