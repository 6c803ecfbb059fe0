"""Python runs this at start-up when its folder is on PYTHONPATH. See `ascend_runtime.startup`."""

import importlib.machinery
import importlib.util
import os
import sys
from pathlib import Path

_HERE = Path(__file__).resolve().parent


def _run(spec: "importlib.machinery.ModuleSpec | None") -> None:
    if spec and spec.loader:
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


try:
    if os.environ.get("ASCEND_CLI_PLAN"):
        # Load the package by its location. Its parent on the path could shadow the program's own packages.
        if "ascend_runtime" not in sys.modules:
            _run(importlib.util.spec_from_file_location("ascend_runtime", _HERE.parent / "__init__.py"))
        from ascend_runtime.command_hook import install

        install()
finally:
    # Python imports only the first sitecustomize on the path, so run the one that this file hides.
    _others = [entry for entry in sys.path if Path(entry).resolve() != _HERE]
    _run(importlib.machinery.PathFinder.find_spec("sitecustomize", _others))
