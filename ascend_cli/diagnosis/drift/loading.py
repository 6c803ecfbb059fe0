"""Which of the plugin's modules every server loads, and which only some feature does."""

import ast
import re
from collections.abc import Iterator

from ascend_cli.diagnosis.drift.guards import Reach
from ascend_cli.diagnosis.drift.sources import Module, Sources

PLUGIN = "vllm_ascend"
ENGINE = "vllm"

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
