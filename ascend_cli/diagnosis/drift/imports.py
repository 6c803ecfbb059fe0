"""Names that the plugin imports and vLLM lacks."""

import ast
from collections.abc import Iterator, Mapping

from ascend_cli.diagnosis.drift.difference import Difference
from ascend_cli.diagnosis.drift.guards import Reach
from ascend_cli.diagnosis.drift.loading import ENGINE
from ascend_cli.diagnosis.drift.sources import Module, Sources


def missing_imports(sources: Sources, plugin: Mapping[Module, Reach]) -> Iterator[Difference]:
    supplied = {name for module in plugin for name in _supplied(module)}
    for module, loaded in plugin.items():
        for reached in module.statements:
            if reached.reach is Reach.GUARDED:
                continue
            for name in _missing(sources, module, reached.statement):
                if name not in supplied:
                    certain = loaded is Reach.ALWAYS and reached.reach >= Reach.CALLED
                    yield Difference(name, certain, (sources.place(module, reached.statement.lineno),))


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
