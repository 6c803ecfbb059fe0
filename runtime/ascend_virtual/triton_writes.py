"""Reads Triton kernels' source, for their names and for the arguments that they write to.

Triton has no schemas, yet capture and injected faults must know what a kernel changes.
"""

import ast
import functools
import importlib.util
import inspect
import re
import textwrap
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

_DEFINITION = re.compile(rb"@triton\.jit\b.*?\bdef (\w+)", re.DOTALL)


def engine_kernels() -> list[str]:
    """The names of the Triton functions in the installed engine. It imports none of them."""
    specs = filter(None, map(importlib.util.find_spec, ("vllm_ascend", "vllm")))
    folders = [Path(folder) for spec in specs for folder in spec.submodule_search_locations or ()]
    texts = (path.read_bytes() for folder in folders for path in folder.rglob("*.py"))
    return sorted({f"triton::{name.decode()}" for text in texts for name in _DEFINITION.findall(text)})


def _called(call: ast.Call) -> str:
    return getattr(call.func, "attr", None) or getattr(call.func, "id", "")


def _sources(node: ast.AST) -> Iterator[str]:
    """The names that a value is computed from. What is loaded through a pointer is not that pointer."""
    if isinstance(node, ast.Name):
        yield node.id
    elif isinstance(node, ast.Attribute) and node.attr in ("dtype", "type"):
        return
    elif not (isinstance(node, ast.Call) and _called(node).startswith(("load", "atomic_"))):
        for child in ast.iter_child_nodes(node):
            yield from _sources(child)


def _stored_through(call: ast.Call, scope: dict[str, Any]) -> list[ast.expr]:
    keywords = {keyword.arg: keyword.value for keyword in call.keywords}
    name = _called(call)
    if name == "store" or name.startswith("atomic_"):
        return call.args[:1] or [keywords["pointer"]]
    helper = getattr(scope.get(name), "fn", None)
    if not inspect.isfunction(helper):
        return []
    given = dict(zip(inspect.signature(helper).parameters, call.args, strict=False)) | keywords
    return [given[parameter] for parameter in written_parameters(helper) if parameter in given]


@functools.cache
def written_parameters(function: Callable[..., Any]) -> frozenset[str]:
    """The parameters from which the address of a store is computed. Strides and sizes are among them."""
    made_from: dict[str, set[str]] = defaultdict(set)
    names: list[str] = []
    for node in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(function)))):
        if isinstance(node, ast.Call):
            names += [name for to in _stored_through(node, function.__globals__) for name in _sources(to)]
        elif isinstance(node, ast.Assign | ast.AugAssign | ast.AnnAssign) and node.value:
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                both = isinstance(target, ast.Tuple) and isinstance(node.value, ast.Tuple)
                pairs = zip(target.elts, node.value.elts, strict=False) if both else [(target, node.value)]  # type: ignore[attr-defined]
                for left, right in pairs:
                    for name in _sources(left):
                        made_from[name].update(_sources(right))
    for name in names:  # The list grows as it is read.
        names += made_from.pop(name, ())
    return frozenset(names) & frozenset(inspect.signature(function).parameters)
