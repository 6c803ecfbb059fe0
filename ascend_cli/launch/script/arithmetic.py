"""The shell's arithmetic, on signed integers of 64 bits."""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass

from ascend_cli.launch.options import NAME
from ascend_cli.launch.script.blanks import is_known, marks_in
from ascend_cli.launch.script.syntax import Node

_NUMBER = re.compile(
    r"([-+]?)(?:0[xX]([0-9a-fA-F]{1,16})|(0[0-7]{0,22})|10#([0-9]{1,19})|([1-9][0-9]{0,18}))"
)


class NotComputed(Exception):
    """The expression has the blanks in `marks`. Without any, it is wrong or of a form that is not read."""

    def __init__(self, marks: str = "") -> None:
        self.marks = marks


def _quotient(left: int, right: int) -> int:
    if right == 0:
        raise NotComputed
    return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)


def _power(left: int, right: int) -> int:
    if right < 0:
        raise NotComputed
    return pow(left, right, 2**64)


_UNARY: dict[str, Callable[[int], int]] = {
    "-": operator.neg,
    "+": operator.pos,
    "~": operator.invert,
    "!": operator.not_,
}
_BINARY: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": _quotient,
    "%": lambda left, right: left - right * _quotient(left, right),
    "**": _power,
    "<<": lambda left, right: left << right % 64,
    ">>": lambda left, right: left >> right % 64,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    ",": lambda _, right: right,
}


@dataclass(frozen=True)
class Arithmetic:
    expand: Callable[[Node], str]
    read: Callable[[str], str]
    write: Callable[[str, str], None]

    def value(self, node: Node) -> int:
        return (int(self._value(node)) + 2**63) % 2**64 - 2**63

    def number(self, text: str) -> int:
        """The value of a number, or of the variable that the text names."""
        text = (self.read(text.strip()) if NAME.fullmatch(text.strip()) else text).strip()
        if not is_known(text):
            raise NotComputed(marks_in(text))
        if not (found := _NUMBER.fullmatch(text or "0")):
            raise NotComputed
        sign, *digits = found.groups()
        return next(int(sign + d, base) for d, base in zip(digits, (16, 8, 10, 10), strict=True) if d)

    def _value(self, node: Node) -> int:
        kind, op = node.get("Type"), node.get("Op", "")
        if kind == "Word":
            return self.number(self.expand(node))
        if kind == "ParenArithm":
            return self.value(node["X"])
        if op in ("++", "--"):
            step = 1 if op == "++" else -1
            result = self._assign(node["X"], lambda: self.value(node["X"]) + step)
            return result - step if node.get("Post") else result
        if kind == "UnaryArithm":
            return _UNARY[op](self.value(node["X"]))
        if op == "?":
            return self.value(node["Y"]["X" if self.value(node["X"]) else "Y"])
        if op in ("&&", "||"):
            return (all if op == "&&" else any)(self.value(node[side]) for side in "XY")
        if op in _BINARY:
            return self._binary(op, node)
        if op == "=":
            return self._assign(node["X"], lambda: self.value(node["Y"]))
        if op[:-1] in _BINARY:
            return self._assign(node["X"], lambda: self._binary(op[:-1], node))
        raise NotComputed

    def _binary(self, op: str, node: Node) -> int:
        """Both sides are tried, so that all their blanks are asked for at once."""
        sides, failures = [], []
        for side in "XY":
            try:
                sides.append(self.value(node[side]))
            except NotComputed as failure:
                failures.append(failure.marks)
        if failures:
            raise NotComputed(marks_in(*failures))
        return _BINARY[op](*sides)

    def _assign(self, target: Node, compute: Callable[[], int]) -> int:
        if target.get("Type") != "Word" or not NAME.fullmatch(name := self.expand(target)):
            raise NotComputed
        result = int(compute())
        self.write(name, str(result))
        return result
