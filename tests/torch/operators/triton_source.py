"""Real Triton kernels, cut out of a wheel's source so that they run without the rest of the engine."""

import ast
import importlib.util

import pytest

from testkit.wheels import wheel_site


def load_functions(requirement, module, names, folder, prelude=""):
    """A module with just these top-level functions. Triton reads a kernel's source from its file."""
    source = (wheel_site(requirement) / f"{module.replace('.', '/')}.py").read_text()
    functions = [node for node in ast.parse(source).body if getattr(node, "name", None) in names]
    assert len(functions) == len(names)
    path = folder / f"{module.replace('.', '_')}.py"
    imports = "from __future__ import annotations\nimport torch, triton\nimport triton.language as tl"
    path.write_text("\n\n".join([imports, prelude, *map(ast.unparse, functions)]))
    pytest.importorskip("triton", reason="the reference kernels run in Triton's interpreter")
    spec = importlib.util.spec_from_file_location(path.stem, path)
    loaded = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(loaded)
    return loaded
