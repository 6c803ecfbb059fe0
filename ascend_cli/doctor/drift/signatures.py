"""Functions that the plugin replaces or overrides, with parameters that vLLM's calls no longer fit.

A method is left out if the plugin has replaced its callers too.
"""

import ast
import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from ascend_cli.doctor.drift.guards import Function, Reach, Reached
from ascend_cli.doctor.drift.sources import ENGINE, PLUGIN, Definition, Difference, Module, Sources

# Decorators that leave the parameters as they are written. Any other may add, fill or drop some.
_TRANSPARENT = {
    *("staticmethod", "classmethod", "abstractmethod", "override", "final", "wraps", "cache", "lru_cache"),
    *("contextmanager", "asynccontextmanager", "inference_mode", "no_grad", "compile", "disable", "jit"),
    "instrument",
}


@dataclass(frozen=True)
class Parameters:
    positional: tuple[str, ...]
    keywords: frozenset[str]
    required: tuple[str, ...]
    any_positional: bool
    any_keyword: bool

    def misfit(self, call: ast.Call) -> tuple[str, str] | None:
        """Why the call raises TypeError: the name of a phrase, and the arguments concerned."""
        named = [keyword.arg for keyword in call.keywords if keyword.arg]
        count = sum(not isinstance(argument, ast.Starred) for argument in call.args)
        if not self.any_keyword and (unknown := [name for name in named if name not in self.keywords]):
            return "drift_keyword", ", ".join(unknown)
        if count > len(self.positional) and not self.any_positional:
            return "drift_positional", f"{count} > {len(self.positional)}"
        if twice := [name for name in named if name in self.positional[:count] and name in self.keywords]:
            return "drift_twice", ", ".join(twice)
        if count < len(call.args) or len(named) < len(call.keywords):
            return None
        missing = [name for name in self.required if name not in (*named, *self.positional[:count])]
        return ("drift_missing", ", ".join(missing)) if missing else None

    def takes_all_of(self, other: "Parameters") -> bool:
        """Whether no call that fits `other` can fail here, so that there is no need to look for one."""
        return (
            (self.any_keyword or (other.keywords <= self.keywords and not other.any_keyword))
            and (
                self.any_positional
                or (len(other.positional) <= len(self.positional) and not other.any_positional)
            )
            and all(ours == theirs for ours, theirs in zip(self.positional, other.positional, strict=False))
            and set(self.required) <= set(other.required)
        )


def decorators(function: Function) -> set[str]:
    plain = (node.func if isinstance(node, ast.Call) else node for node in function.decorator_list)
    return {ast.unparse(node).rpartition(".")[2] for node in plain}


def parameters(function: Function, bound: bool) -> Parameters | None:
    """As a caller sees them: without `self` if `bound`. None where a decorator may have changed them."""
    if decorators(function) - _TRANSPARENT:
        return None
    arguments = function.args
    positional = [argument.arg for argument in (*arguments.posonlyargs, *arguments.args)]
    skipped = positional[: bound and "staticmethod" not in decorators(function)]
    required = positional[: len(positional) - len(arguments.defaults)]
    required += [
        a.arg for a, default in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True) if not default
    ]
    return Parameters(
        positional=tuple(positional[len(skipped) :]),
        keywords=frozenset(a.arg for a in (*arguments.args, *arguments.kwonlyargs)) - set(skipped),
        required=tuple(name for name in required if name not in skipped),
        any_positional=arguments.vararg is not None,
        any_keyword=arguments.kwarg is not None,
    )


@dataclass(frozen=True)
class _Substitute:
    """`ours` runs where vLLM calls `theirs`."""

    ours: Definition
    theirs: Definition
    always: bool
    patched: str | None = None
    """The name that was assigned to, for a function or a class of a module."""
    cls: Definition | None = None
    """The class whose instances have it, for a method."""


@dataclass(frozen=True)
class _Site:
    module: Module
    call: ast.Call
    certain: bool


def misfits(sources: Sources, plugin: Mapping[Module, Reach]) -> Iterator[Difference]:
    substitutes = [
        substitute
        for module, loaded in plugin.items()
        for reached in module.statements
        if reached.reach is not Reach.GUARDED
        for find in (_replaced, _overridden)
        for substitute in find(
            sources, module, reached, loaded is Reach.ALWAYS and reached.reach is Reach.ALWAYS
        )
    ]
    # vLLM's own body of these never runs, so the calls in it are not made.
    retired = {s.theirs.node for s in substitutes if not _delegates(s)}
    for substitute in substitutes:
        if difference := _compare(sources, substitute, retired):
            yield difference


def _replaced(sources: Sources, module: Module, reached: Reached, always: bool) -> Iterator[_Substitute]:
    match reached.statement:
        case ast.Assign(targets=[ast.Attribute(value=holder, attr=name)], value=value):
            pass
        case ast.Expr(
            ast.Call(func=ast.Name(id="setattr"), args=[holder, ast.Constant(value=str(name)), value])
        ):
            pass
        case _:
            return
    owner = module.dotted(holder) or ""
    if owner.partition(".")[0] != ENGINE:
        return
    ours, theirs = sources.find(module.dotted(value)), sources.find(f"{owner}.{name}")
    if not ours or not theirs:
        return
    if theirs.owner:
        yield _Substitute(ours, theirs, always, cls=sources.find(owner))
    else:
        yield _Substitute(ours, theirs, always, patched=f"{owner}.{name}")


def _overridden(sources: Sources, module: Module, reached: Reached, always: bool) -> Iterator[_Substitute]:
    if not isinstance(reached.statement, ast.ClassDef):
        return
    cls = Definition(module, reached.statement)
    bases = [base for base in sources.lineage(cls) if base.module.name.partition(".")[0] == ENGINE]
    for name, ours in sources.members(cls).items() if bases else ():
        theirs = next((sources.members(base)[name] for base in bases if name in sources.members(base)), None)
        # Whoever makes an instance knows its class, and so its constructor.
        if theirs and not name.startswith("__"):
            yield _Substitute(ours, theirs, always, cls=cls)


def _delegates(substitute: _Substitute) -> bool:
    """Whether ours may go on to call theirs, through `super()` or a saved original."""
    name = substitute.theirs.node.name.strip("_")
    callees = (node.func for node in ast.walk(substitute.ours.node) if isinstance(node, ast.Call))
    called = (getattr(callee, "attr", None) or getattr(callee, "id", "") for callee in callees)
    return any(word.endswith(name) or "orig" in word.lower() for word in called)


def _compare(
    sources: Sources, substitute: _Substitute, retired: set[ast.ClassDef | Function]
) -> Difference | None:
    functions = [
        sources.method(each, "__init__") if isinstance(each.node, ast.ClassDef) else each
        for each in (substitute.ours, substitute.theirs)
    ]
    bound = substitute.cls is not None or isinstance(substitute.ours.node, ast.ClassDef)
    ours, theirs = (
        parameters(each.node, bound) if each and isinstance(each.node, Function) else None
        for each in functions
    )
    if ours is None or theirs is None or ours.takes_all_of(theirs):
        return None
    if substitute.cls and _is_taken_over(sources, substitute, substitute.cls):
        return None
    sites = (
        _method_calls(sources, substitute, retired)
        if substitute.cls
        else _calls(sources, substitute, retired)
    )
    # A call that vLLM's own function would refuse is a call of something else with the same name.
    failing = [
        (site, why) for site in sites if (why := ours.misfit(site.call)) and not theirs.misfit(site.call)
    ]
    if not failing:
        return None
    site, why = max(failing, key=lambda pair: pair[0].certain)
    places = (
        sources.place(substitute.ours.module, substitute.ours.node.lineno),
        sources.place(site.module, site.call.lineno),
    )
    # Drift leaves an old copy of vLLM's parameters. The plugin's own suggest that it has its own callers.
    own = set(ours.required) - theirs.keywords
    is_class = isinstance(substitute.ours.node, ast.ClassDef)
    redesigned = own and (is_class or (substitute.cls and theirs.keywords - ours.keywords))
    certain = substitute.always and site.certain and not redesigned
    return Difference(substitute.patched or substitute.theirs.name, certain, places, why)


def _is_taken_over(sources: Sources, substitute: _Substitute, cls: Definition) -> bool:
    """Whether the plugin calls the method itself, or only refuses it.

    It has then replaced vLLM's callers too, and is free to choose its own parameters. Matching releases are
    full of such methods, whose callers in vLLM run only on a GPU.
    """
    if isinstance(substitute.ours.node.body[-1], ast.Raise) and len(substitute.ours.node.body) <= 2:
        return True
    name, lineage = substitute.theirs.node.name, sources.lineage(cls)
    if not substitute.ours.owner and _is_called_directly(sources, substitute.ours):
        return True
    for module, reached, call in sources.calls_with(PLUGIN, f".{name}("):
        if isinstance(call.func, ast.Attribute) and call.func.attr == name:
            receiver = ast.unparse(call.func.value)
            if receiver not in ("self", "cls"):
                if _named_after(receiver, lineage):
                    return True
            elif module is substitute.ours.module or _is_inside(reached, lineage):
                return True
    return False


def _is_called_directly(sources: Sources, ours: Definition) -> bool:
    calls = sources.calls_with(PLUGIN, f"{ours.node.name}(")
    return any(sources.find(module.dotted(call.func)) == ours for module, _, call in calls)


def _is_inside(reached: Reached, lineage: list[Definition]) -> bool:
    return any(cls.node in reached.scope for cls in lineage)


def _live_calls(
    sources: Sources, text: str, retired: set[ast.ClassDef | Function]
) -> Iterator[tuple[Module, Reached, ast.Call]]:
    for module, reached, call in sources.calls_with(ENGINE, text):
        if reached.reach is not Reach.GUARDED and retired.isdisjoint(reached.scope):
            yield module, reached, call


def _calls(
    sources: Sources, substitute: _Substitute, retired: set[ast.ClassDef | Function]
) -> Iterator[_Site]:
    home, _, name = (substitute.patched or "").rpartition(".")
    for module, _, call in _live_calls(sources, name, retired):
        # A Triton kernel is called as `kernel[grid](...)`.
        callee = call.func.value if isinstance(call.func, ast.Subscript) else call.func
        if module.name == home and isinstance(callee, ast.Name) and callee.id == name:
            yield _Site(module, call, True)
        elif module.dotted(callee) == substitute.patched:
            # A module that took the name with `from` before the patch keeps vLLM's own function.
            yield _Site(module, call, isinstance(callee, ast.Attribute))


def _method_calls(
    sources: Sources, substitute: _Substitute, retired: set[ast.ClassDef | Function]
) -> Iterator[_Site]:
    assert substitute.cls is not None
    name = substitute.theirs.node.name
    lineage = sources.lineage(substitute.cls)
    only_kind = functools.cache(lambda: _is_only_kind(sources, name, lineage))
    for module, reached, call in _live_calls(sources, f".{name}(", retired):
        if not isinstance(call.func, ast.Attribute) or call.func.attr != name:
            continue
        receiver = ast.unparse(call.func.value)
        if receiver in ("self", "cls"):
            if _is_inside(reached, lineage):
                yield _Site(module, call, True)
        elif receiver.startswith("super(") or sources.find(module.dotted(call.func)):
            continue
        elif _named_after(receiver, lineage) or (call.keywords and only_kind()):
            yield _Site(module, call, only_kind() and not _asks_first(reached, receiver))


def _asks_first(reached: Reached, receiver: str) -> bool:
    """Whether the call depends on what its receiver says of itself, as in `if offloader.supports_towers:`."""
    branches = (node for scope in reached.scope[-1:] for node in ast.walk(scope) if isinstance(node, ast.If))
    return any(
        f"{receiver}." in ast.unparse(branch.test)
        and any(node is reached.statement for line in branch.body for node in ast.walk(line))
        for branch in branches
    )


def _named_after(receiver: str, lineage: list[Definition]) -> bool:
    """Types are not inferred, but vLLM names an object after its class: `current_platform`, `self.impl`."""
    word = receiver.rpartition(".")[2].partition("[")[0].rpartition("_")[2].lower().removesuffix("s")
    return len(word) > 2 and any(word in cls.node.name.lower() for cls in lineage)


def _is_only_kind(sources: Sources, name: str, lineage: list[Definition]) -> bool:
    """Whether every class in vLLM with a method of this name is a relative of ours."""
    for module in sources.modules_with(ENGINE, f"def {name}("):
        for reached in module.statements:
            if isinstance(reached.statement, Function) and reached.statement.name == name and reached.scope:
                relatives = sources.lineage(Definition(module, reached.scope[-1]))
                if relatives and not any(name in sources.members(cls) for cls in relatives if cls in lineage):
                    return False
    return True
