"""The comparison of one installed vllm-ascend with one installed vLLM."""

import ast
import gc
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from ascend_cli.doctor.drift.guards import Reach, Reached
from ascend_cli.doctor.drift.signatures import misfits
from ascend_cli.doctor.drift.sources import ENGINE, PLUGIN, Difference, Module, Sources, plugin_modules


def missing_imports(sources: Sources, plugin: Mapping[Module, Reach]) -> Iterator[Difference]:
    supplied = {name for module in plugin for name in _supplied(module)}
    for module, loaded in plugin.items():
        for reached in module.statements:
            if reached.reach is Reach.GUARDED:
                continue
            for name in _missing(sources, module, reached.statement):
                if name not in supplied:
                    certain = loaded is Reach.ALWAYS and reached.reach >= Reach.CALLED
                    certain = certain and not _has_guarded_callers(sources, module, reached)
                    yield Difference(name, certain, (sources.place(module, reached.statement.lineno),))


def _has_guarded_callers(sources: Sources, module: Module, reached: Reached) -> bool:
    """Whether the statement is in a function that the plugin calls only where it expects a failure."""
    if not reached.scope:
        return False
    name = reached.scope[0].name
    calls = sources.calls_with(PLUGIN, f"{name}(")
    callers = {other.reach for at, other, call in calls if at.dotted(call.func) == f"{module.name}.{name}"}
    return callers == {Reach.GUARDED}


def _missing(sources: Sources, module: Module, statement: ast.stmt) -> list[str]:
    if isinstance(statement, ast.Import):
        return [a.name for a in statement.names if _is_engine(a.name) and not sources.exists(a.name)]
    if not isinstance(statement, ast.ImportFrom) or not _is_engine(origin := module.origin(statement)):
        return []
    if not sources.exists(origin):
        return [origin]
    names = (alias.name for alias in statement.names if alias.name != "*")
    return [f"{origin}.{name}" for name in names if not sources.has_name(origin, name)]


def _is_engine(name: str) -> bool:
    return name.partition(".")[0] == ENGINE


def _supplied(module: Module) -> Iterator[str | None]:
    """What the plugin itself puts into vLLM's modules, or into `sys.modules`."""
    for reached in module.statements:
        for target in reached.statement.targets if isinstance(reached.statement, ast.Assign) else ():
            match target:
                case ast.Attribute():
                    yield module.dotted(target)
                case ast.Subscript(value=ast.Attribute(attr="modules"), slice=ast.Constant(value=str(name))):
                    yield name


@dataclass(frozen=True)
class DriftReport:
    differences: tuple[Difference, ...]
    modules: int
    unreadable: tuple[Path, ...]


def compare(plugin: Path, engine: Path, vllm_version: Version | None) -> DriftReport:
    """`vllm_version` is the one that the plugin's guards will see."""
    sources = Sources({PLUGIN: plugin, ENGINE: engine}, vllm_version)
    # Millions of syntax nodes live to the end, and the collector would go through them again and again.
    gc.disable()
    try:
        modules = plugin_modules(sources)
        found = (*missing_imports(sources, modules), *misfits(sources, modules))
    finally:
        gc.freeze()
        gc.enable()
    return DriftReport(found, len(modules), tuple(sources.unreadable))
