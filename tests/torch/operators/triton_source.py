"""Real Triton kernels, cut out of a wheel's source so that they run without the rest of the engine."""

import ast
import functools
import importlib.util

import pytest

from testkit.wheels import wheel_site

# triton-ascend adds these to the language.
SLICING = ("extract_slice", "insert_slice", "get_element")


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


def _source_file(sites, module):
    return next((path for site in sites if (path := site / f"{module.replace('.', '/')}.py").is_file()), None)


@functools.cache
def _tree(path):
    return ast.parse(path.read_text())


def _gather(sites, module, name, found):
    """Add a top-level definition to `found`, after all that it uses, from whichever module has those."""
    if name in found or name in ("tl", "triton") or (path := _source_file(sites, module)) is None:
        return
    package = module.rpartition(".")[0]
    for node in _tree(path).body:
        if isinstance(node, ast.ImportFrom) and name in [alias.name for alias in node.names]:
            _gather(sites, importlib.util.resolve_name("." * node.level + node.module, package), name, found)
        elif name in [getattr(node, "name", None), *map(ast.unparse, getattr(node, "targets", ()))]:
            for used in ast.walk(node):
                if isinstance(used, ast.Name) and used.id not in (name, *SLICING):
                    _gather(sites, module, used.id, found)
            found[name] = node


def load_kernel(sites, module, name, folder):
    """A kernel with the functions and constants that it uses, or None if these wheels lack it."""
    pytest.importorskip("triton", reason="the reference kernels run in Triton's interpreter")
    found = {}
    _gather(sites, module, name, found)
    if name not in found:
        return None
    path = folder / f"{module}.{name}.py"
    imports = "import torch, triton, triton.language as tl\nfrom ascend_runtime.triton_mends import *"
    slicing = (f"{function} = EXTENSIONS[{function!r}]" for function in SLICING)
    source = "\n\n".join([imports, *slicing, *map(ast.unparse, found.values())])
    # Only triton-ascend has this argument, and no test's values overflow.
    path.write_text(source.replace(", overflow_mode='saturate'", ""))
    spec = importlib.util.spec_from_file_location(module, path)
    loaded = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(loaded)
    return getattr(loaded, name)
