"""Installed packages as source: their modules, what each name in them stands for, and their classes."""

import ast
import bisect
import functools
import re
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from packaging.version import Version

from ascend_cli.doctor.drift.guards import Function, Guards, Reach, Reached

PLUGIN = "vllm_ascend"
ENGINE = "vllm"

# Re-exports that go round in a circle end here.
_MOST_STEPS = 12


@dataclass(eq=False)
class Module:
    name: str
    path: Path
    text: str
    body: list[ast.stmt]
    statements: list[Reached]
    """Those that can run with this vLLM, at any depth."""
    bound: dict[str, ast.stmt] = field(default_factory=dict)
    """The statement that last binds each name at the top level."""
    imported: dict[str, str] = field(default_factory=dict)
    """Local name to dotted origin, at any depth."""
    starred: list[str] = field(default_factory=list)

    def origin(self, statement: ast.ImportFrom) -> str:
        package = self.name.split(".")[: None if self.path.name == "__init__.py" else -1]
        base = package[: len(package) - statement.level + 1] if statement.level else []
        return ".".join([*base, *filter(None, [statement.module])])

    def dotted(self, expression: ast.expr) -> str | None:
        """The full name of `a.b.c`, as far as imports and this module's own names tell."""
        if isinstance(expression, ast.Attribute):
            owner = self.dotted(expression.value)
            return f"{owner}.{expression.attr}" if owner else None
        if not isinstance(expression, ast.Name):
            return None
        statement = self.bound.get(expression.id)
        if statement is None or isinstance(statement, ast.Import | ast.ImportFrom):
            return self.imported.get(expression.id)
        return f"{self.name}.{expression.id}"


@dataclass(frozen=True)
class Definition:
    module: Module
    node: ast.ClassDef | Function
    owner: ast.ClassDef | None = None

    @property
    def name(self) -> str:
        return ".".join([self.module.name, *([self.owner.name] if self.owner else []), self.node.name])


class Sources:
    def __init__(self, folders: Mapping[str, Path], vllm_version: Version | None) -> None:
        self._folders = folders
        self._version = vllm_version
        self.unreadable: list[Path] = []
        self.module = functools.cache(self._read)
        self.texts = functools.cache(self._texts)
        self.calls_with = functools.cache(self._calls_with)
        self.members = functools.cache(self._members)

    def place(self, module: Module, line: int) -> str:
        package = module.name.partition(".")[0]
        return f"{package}/{module.path.relative_to(self._folders[package])}:{line}"

    def exists(self, name: str) -> bool:
        """Whether there is such a module, in source, compiled, or as a bare folder."""
        if (stem := self._stem(name)) is None:
            return False
        return stem.is_dir() or self._path(name) is not None or any(stem.parent.glob(f"{stem.name}.*so"))

    def has_name(self, module_name: str, name: str, steps: int = _MOST_STEPS) -> bool:
        """Whether `from module_name import name` can work. What cannot be read is taken to have it."""
        if self.exists(f"{module_name}.{name}"):
            return True
        if (module := self.module(module_name)) is None:
            stem = self._stem(module_name)
            return stem is None or not stem.is_dir() or self._path(module_name) is not None
        if name in module.bound or name.startswith("__") or "globals()[" in module.text:
            return True
        if "__getattr__" in module.bound and name in module.text:
            return True
        return any(not steps or self.has_name(star, name, steps - 1) for star in module.starred)

    def find(self, dotted: str | None, steps: int = _MOST_STEPS) -> Definition | None:
        """The function, class or method of this name, through re-exports, aliases and inheritance."""
        parent, _, name = (dotted or "").rpartition(".")
        if not steps or self._stem(parent) is None:
            return None
        if (module := self.module(parent)) is None:
            owner = self.find(parent, steps - 1)
            return self.method(owner, name) if owner else None
        match module.bound.get(name):
            case ast.ClassDef() | ast.FunctionDef() | ast.AsyncFunctionDef() as node:
                return Definition(module, node)
            case ast.Assign(value=value):
                return self.find(module.dotted(value), steps - 1)
            case ast.ImportFrom():
                return self.find(module.imported.get(name), steps - 1)
        return next(filter(None, (self.find(f"{star}.{name}", steps - 1) for star in module.starred)), None)

    def lineage(self, cls: Definition, steps: int = _MOST_STEPS) -> list[Definition]:
        """The class and those of its ancestors that can be read, nearest first."""
        if not isinstance(cls.node, ast.ClassDef) or not steps:
            return []
        found = [cls]
        for base in cls.node.bases:
            parent = self.find(cls.module.dotted(base.value if isinstance(base, ast.Subscript) else base))
            if parent and parent != cls:
                found += self.lineage(parent, steps - 1)
        # A shared ancestor comes after all of its children.
        return list(dict.fromkeys(reversed(found)))[::-1]

    def method(self, cls: Definition, name: str) -> Definition | None:
        return next((self.members(c)[name] for c in self.lineage(cls) if name in self.members(c)), None)

    def modules_with(self, package: str, text: str) -> Iterator[Module]:
        for name, source in self.texts(package).items():
            if text in source and (module := self.module(name)):
                yield module

    def _calls_with(self, package: str, text: str) -> list[tuple[Module, Reached, ast.Call]]:
        """The calls in statements that hold `text`. Only the modules that hold it are parsed."""
        found = []
        for module in self.modules_with(package, text):
            lines = [number for number, line in enumerate(module.text.split("\n"), 1) if text in line]
            for reached in module.statements:
                statement = reached.statement
                after = bisect.bisect_left(lines, statement.lineno)
                if after < len(lines) and lines[after] <= (statement.end_lineno or lines[after]):
                    found += [(module, reached, call) for call in _own_calls(statement)]
        return found

    def _members(self, cls: Definition) -> dict[str, Definition]:
        owner = cls.node if isinstance(cls.node, ast.ClassDef) else None
        return {
            reached.statement.name: Definition(cls.module, reached.statement, owner)
            for reached in cls.module.statements
            if reached.scope and reached.scope[-1] is owner and isinstance(reached.statement, Function)
        }

    def _texts(self, package: str) -> dict[str, str]:
        folder = self._folders[package]
        texts = {}
        for path in sorted(folder.rglob("*.py")):
            parts = path.relative_to(folder).with_suffix("").parts
            # CANN's operator sources ship inside the plugin, and are no part of its Python.
            if not parts[0].startswith("_cann") and path.is_file():
                texts[".".join([package, *parts]).removesuffix(".__init__")] = self._text(path)
        return texts

    def _text(self, path: Path) -> str:
        try:
            return path.read_text(encoding="utf-8", errors="replace")
        except OSError:
            self.unreadable.append(path)
            return ""

    def _stem(self, name: str) -> Path | None:
        package, *parts = name.split(".")
        return self._folders[package].joinpath(*parts) if package in self._folders else None

    def _path(self, name: str) -> Path | None:
        stem = self._stem(name)
        candidates = (stem / "__init__.py", stem.with_name(f"{stem.name}.py")) if stem else ()
        return next((path for path in candidates if path.is_file()), None)

    def _read(self, name: str) -> Module | None:
        if (path := self._path(name)) is None:
            return None
        text = self._text(path)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                tree = ast.parse(text.removeprefix("\ufeff"))
        except (SyntaxError, ValueError):
            self.unreadable.append(path)
        if path in self.unreadable:
            return None
        module = Module(name, path, text, tree.body, list(Guards(self._version).walk(tree.body)))
        for reached in module.statements:
            _bind(module, reached)
        return module


def _own_calls(statement: ast.stmt) -> Iterator[ast.Call]:
    """Not those of the statements inside it, which are walked on their own."""
    for part in ast.iter_child_nodes(statement):
        if isinstance(part, ast.expr | ast.withitem):
            yield from (node for node in ast.walk(part) if isinstance(node, ast.Call))


def _bind(module: Module, reached: Reached) -> None:
    statement = reached.statement
    names: list[str] = []
    if isinstance(statement, ast.Import):
        for alias in statement.names:
            names.append(alias.asname or alias.name.partition(".")[0])
            module.imported[names[-1]] = alias.name if alias.asname else names[-1]
    elif isinstance(statement, ast.ImportFrom):
        for alias in statement.names:
            if alias.name == "*":
                module.starred.append(module.origin(statement))
            else:
                names.append(alias.asname or alias.name)
                module.imported[names[-1]] = f"{module.origin(statement)}.{alias.name}"
    elif isinstance(statement, ast.Global):
        module.bound.update({name: statement for name in statement.names if name not in module.bound})
    elif isinstance(statement, ast.ClassDef | Function):
        names.append(statement.name)
    elif not reached.scope:
        stored = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
        names += [node.id for node in stored if isinstance(node.ctx, ast.Store)]
    if not reached.scope:
        module.bound.update(dict.fromkeys(names, statement))


@dataclass(frozen=True)
class Difference:
    name: str
    """vLLM's name for what is missing, replaced or overridden."""
    certain: bool
    """False where only an optional feature loads the code, or the call may be meant for another class."""
    places: tuple[str, ...]
    """In the plugin, then in vLLM."""
    misfit: tuple[str, str] | None = None
    """None for an import."""


# vLLM finds the platform, the worker and the patches through the plugin's hooks, not through imports.
_ALWAYS_LOADED = re.compile(rf"{PLUGIN}(\.(platform|worker\.worker(_v1)?|patch\.(platform|worker)))?")


def plugin_modules(sources: Sources) -> dict[Module, Reach]:
    """ALWAYS or CONDITIONAL for each module. One that is imported only under a version guard is left out."""
    modules = {name: module for name in sources.texts(PLUGIN) if (module := sources.module(name))}
    roots = [name for name in modules if _ALWAYS_LOADED.fullmatch(name)]
    if roots in ([], [PLUGIN]):
        # A layout that we do not know: any module may be the first to load.
        roots = []
    # A module that nothing imports, in any branch, is loaded by its name from a setting.
    mentioned = {name for module in modules.values() for name in _mentioned(module)}
    by_name = [name for name in modules if name not in mentioned]
    reach: dict[str, Reach] = {}
    waiting = [
        *((name, Reach.CONDITIONAL if roots else Reach.ALWAYS) for name in by_name),
        *((name, Reach.ALWAYS) for name in (*roots, PLUGIN)),
    ]
    while waiting:
        name, how = waiting.pop()
        if name not in modules or reach.get(name, Reach.GUARDED) >= how:
            continue
        reach[name] = how
        waiting.append((name.rpartition(".")[0], how))
        for reached in modules[name].statements:
            if reached.reach is not Reach.GUARDED:
                onward = how if reached.reach is Reach.ALWAYS else Reach.CONDITIONAL
                waiting += [(imported, onward) for imported in _imports(modules[name], reached.statement)]
    return {module: reach[name] for name, module in modules.items() if name in reach}


def _imports(module: Module, statement: ast.AST) -> Iterator[str]:
    if isinstance(statement, ast.Import):
        yield from (alias.name for alias in statement.names)
    elif isinstance(statement, ast.ImportFrom):
        yield (origin := module.origin(statement))
        yield from (f"{origin}.{alias.name}" for alias in statement.names)


def _mentioned(module: Module) -> Iterator[str]:
    waiting: list[ast.AST] = list(module.body)
    while waiting:
        statement = waiting.pop()
        for name in _imports(module, statement):
            parts = name.split(".")
            yield from (".".join(parts[:length]) for length in range(1, len(parts) + 1))
        for block in ("body", "orelse", "handlers", "finalbody"):
            waiting += getattr(statement, block, ())
