"""Which statements of a module can run with a given vLLM."""

import ast
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import IntEnum

from packaging.version import InvalidVersion, Version

# A condition with one of these words asks what is installed, so the code under it expects to be skipped.
_PROBE = re.compile(r"(?i)version|hasattr|getattr|find_spec|signature|is_.*available|^modules$")
_CATCHES = re.compile(r"ImportError|ModuleNotFoundError|AttributeError|\b(?:Base)?Exception\b")
# How many names are followed to the condition that they stand for.
_MOST_NAMES = 3

Function = ast.FunctionDef | ast.AsyncFunctionDef


class Reach(IntEnum):
    GUARDED = 0
    """Written to cope with another vLLM."""
    CONDITIONAL = 1
    CALLED = 2
    """Whenever its function is called."""
    ALWAYS = 3
    """Whenever its module is imported."""


@dataclass(frozen=True)
class Reached:
    statement: ast.stmt
    reach: Reach
    scope: tuple[ast.ClassDef | Function, ...]


class Guards:
    """Walks one module, leaving out the branches that this version of vLLM never takes."""

    def __init__(self, version: Version | None) -> None:
        self._version = version
        # Conditions that were given a name: `OLD = vllm_version_is("0.1")`, or a function that returns one.
        self._named: dict[str, ast.expr] = {}

    def walk(
        self,
        body: Iterable[ast.stmt],
        reach: Reach = Reach.ALWAYS,
        scope: tuple[ast.ClassDef | Function, ...] = (),
    ) -> Iterator[Reached]:
        for statement in body:
            if isinstance(statement, ast.If):
                known = self._truth(statement.test)
                doubt = Reach.GUARDED if self._probes(statement.test) else Reach.CONDITIONAL
                for taken, branch in ((True, statement.body), (False, statement.orelse)):
                    if known in (taken, None):
                        yield from self.walk(branch, reach if known is taken else min(reach, doubt), scope)
                    if branch and isinstance(branch[-1], ast.Return | ast.Raise):
                        if known is taken:
                            return
                        if known is None and (doubt is Reach.GUARDED or isinstance(branch[-1], ast.Return)):
                            reach = min(reach, doubt)
                yield Reached(ast.copy_location(ast.Expr(statement.test), statement.test), reach, scope)
            elif isinstance(statement, ast.Try):
                caught = any(not h.type or _CATCHES.search(ast.unparse(h.type)) for h in statement.handlers)
                inner = Reach.GUARDED if caught else reach
                yield from self.walk([*statement.body, *statement.orelse], inner, scope)
                for handler in statement.handlers:
                    yield from self.walk(handler.body, min(inner, Reach.CONDITIONAL), scope)
                yield from self.walk(statement.finalbody, reach, scope)
            else:
                self._remember(statement)
                yield from self._plain(statement, reach, scope)

    def _plain(
        self, statement: ast.stmt, reach: Reach, scope: tuple[ast.ClassDef | Function, ...]
    ) -> Iterator[Reached]:
        yield Reached(statement, reach, scope)
        if isinstance(statement, Function):
            yield from self.walk(statement.body, min(reach, Reach.CALLED), (*scope, statement))
        elif isinstance(statement, ast.ClassDef):
            yield from self.walk(statement.body, reach, (*scope, statement))
        elif isinstance(statement, ast.With | ast.AsyncWith):
            suppressed = any("suppress(" in ast.unparse(item) for item in statement.items)
            yield from self.walk(statement.body, Reach.GUARDED if suppressed else reach, scope)
        elif isinstance(statement, ast.For | ast.AsyncFor | ast.While):
            yield from self.walk([*statement.body, *statement.orelse], min(reach, Reach.CONDITIONAL), scope)
        elif isinstance(statement, ast.Match):
            for case in statement.cases:
                yield from self.walk(case.body, min(reach, Reach.CONDITIONAL), scope)

    def _remember(self, statement: ast.stmt) -> None:
        match statement:
            case (
                ast.Assign(targets=[ast.Name(id=name)], value=value)
                | ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value)
                | ast.FunctionDef(name=name, body=[*_, ast.Return(value=ast.expr() as value)])
            ):
                if isinstance(value, ast.Call | ast.BoolOp | ast.UnaryOp | ast.Compare):
                    self._named[name] = value

    def _probes(self, test: ast.expr, depth: int = 0) -> bool:
        if any(_PROBE.search(word) for word in _words(test)):
            return True
        named = (self._named[name] for name in _names_tested(test) if name in self._named)
        return depth < _MOST_NAMES and any(self._probes(value, depth + 1) for value in named)

    def _truth(self, test: ast.expr, depth: int = 0) -> bool | None:
        """None where it depends on more than the version."""
        match test:
            case ast.Constant(value=value):
                return bool(value)
            case ast.Name(id="TYPE_CHECKING") | ast.Attribute(attr="TYPE_CHECKING"):
                return False
            case ast.Compare(left=ast.Name(id="__name__"), ops=[ast.Eq()]):
                return False
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return None if (inner := self._truth(operand, depth)) is None else not inner
            case ast.BoolOp(op=operator, values=values):
                decides = isinstance(operator, ast.Or)
                parts = [self._truth(value, depth) for value in values]
                return decides if decides in parts else None if None in parts else not decides
            case ast.Call(
                func=ast.Name(id="vllm_version_is") | ast.Attribute(attr="vllm_version_is"),
                args=[ast.Constant(value=str(wanted))],
            ):
                try:
                    return None if self._version is None else self._version == Version(wanted)
                except InvalidVersion:
                    return None
            case ast.Name(id=name) | ast.Call(func=ast.Name(id=name), args=[]) if name in self._named:
                return self._truth(self._named[name], depth + 1) if depth < _MOST_NAMES else None
        return None


def _words(expression: ast.expr) -> list[str]:
    return [
        node.id if isinstance(node, ast.Name) else node.attr
        for node in ast.walk(expression)
        if isinstance(node, ast.Name | ast.Attribute)
    ]


def _names_tested(test: ast.expr) -> list[str]:
    match test:
        case ast.Name(id=name) | ast.Call(func=ast.Name(id=name), args=[]):
            return [name]
        case ast.UnaryOp(operand=inner) | ast.Compare(left=inner):
            return _names_tested(inner)
        case ast.BoolOp(values=values):
            return [name for value in values for name in _names_tested(value)]
    return []
