"""Stand-ins for modules that need CANN. Each has only what is listed; any other name is an error."""

import importlib.abc
import importlib.machinery
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from types import ModuleType
from typing import Any, NoReturn

Contents = Callable[[], Mapping[str, Any]]


def missing(module: str, name: str) -> NoReturn:
    raise AttributeError(f"The virtual NPU has no {module}.{name}.")


def unavailable(name: str, reason: str) -> Callable[..., NoReturn]:
    """Return a stand-in that raises, for a function that the engine imports but must not call here."""

    def refuse(*args: object, **kwargs: object) -> NoReturn:
        raise NotImplementedError(f"The virtual NPU cannot run {name}: {reason}")

    return refuse


class _StandInFinder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def __init__(self, modules: Mapping[str, Contents]) -> None:
        self._modules = modules

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if fullname not in self._modules:
            return None
        return importlib.machinery.ModuleSpec(fullname, self, is_package=True)

    def exec_module(self, module: ModuleType) -> None:
        vars(module).update(self._modules[module.__name__](), __getattr__=partial(missing, module.__name__))


def provide(modules: Mapping[str, Contents]) -> None:
    """Serve these modules, ahead of any file of the same name, when they are imported."""
    # The finders that only watch imports stay ahead of this one.
    sys.meta_path.insert(sys.meta_path.index(importlib.machinery.PathFinder), _StandInFinder(modules))
