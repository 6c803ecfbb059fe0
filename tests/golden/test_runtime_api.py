"""The public names of `ascend_runtime`, the entry points and the variables stay where they were released.

The source is read and not imported, because much of it needs torch or vLLM.
"""

import ast
import functools
import importlib.metadata
import importlib.util
from pathlib import Path

import pytest

from tests.golden.released import RECORDING, REPOSITORY, released, table

RUNTIME = Path(importlib.util.find_spec("ascend_runtime").origin).parent
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
FILES = {
    ".".join(path.relative_to(RUNTIME.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in sorted(RUNTIME.rglob("*.py"))
}
VARIABLES = ("PLAN", "REPORTS", "HOST_ROOT", "PROBE_TIMEOUT", "OWNER")
# These two begin lines of a log, and are no variables.
LOG_MARKS = ("REPORT", "CHECK")


def bindings(body):
    """Give each name that a module or class binds, with the statement that binds it."""
    for node in body:
        if isinstance(node, (*FUNCTIONS, ast.ClassDef)):
            yield node.name, node
        elif isinstance(node, ast.ImportFrom):
            yield from ((alias.asname or alias.name, node) for alias in node.names)
        elif isinstance(node, (ast.Assign, ast.AnnAssign)):
            for target in getattr(node, "targets", None) or [node.target]:
                for name in getattr(target, "elts", [target]):
                    if isinstance(name, ast.Name):
                        yield name.id, node
        elif isinstance(node, (ast.If, ast.Try)) and "TYPE_CHECKING" not in ast.unparse(node).split("\n")[0]:
            yield from bindings([*node.body, *node.orelse])


@functools.cache
def names_of(module):
    return (
        dict(bindings(ast.parse(FILES[module].read_text(encoding="utf-8")).body)) if module in FILES else {}
    )


def definition(module, name):
    """Follow re-exports and aliases to the module and the statement that define a name."""
    node = names_of(module).get(name)
    if isinstance(node, ast.ImportFrom):
        package = module if FILES[module].stem == "__init__" else module.rpartition(".")[0]
        source = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
        original = next(alias.name for alias in node.names if (alias.asname or alias.name) == name)
        if source.startswith("ascend_runtime") and f"{source}.{original}" not in FILES:
            return definition(source, original)
    if (
        isinstance(node, ast.Assign)
        and isinstance(node.value, ast.Name)
        and node.value.id in names_of(module)
    ):
        return definition(module, node.value.id)
    return module, node


def signature(function):
    """Write the parameters as Python does. One that has a default ends with `=`."""
    given = function.args
    positional = [*given.posonlyargs, *given.args]
    required = len(positional) - len(given.defaults)
    words = [argument.arg + "=" * (place >= required) for place, argument in enumerate(positional)]
    if given.vararg or given.kwonlyargs:
        words.append("*" + (given.vararg.arg if given.vararg else ""))
    words += [a.arg + "=" * bool(d) for a, d in zip(given.kwonlyargs, given.kw_defaults, strict=True)]
    return words + ([f"**{given.kwarg.arg}"] if given.kwarg else [])


def describe(module, node):
    """A function is its parameters, a class is its public members, and any other value is null."""
    if isinstance(node, FUNCTIONS):
        return signature(node)
    if not isinstance(node, ast.ClassDef):
        return None
    members = {}
    for base in node.bases:
        if isinstance(base, ast.Name):
            members |= describe(*definition(module, base.id)) or {}
    own = {name: member for name, member in bindings(node.body) if name == "__init__" or name[0] != "_"}
    return members | {name: describe(module, member) for name, member in own.items()}


def public_names(module):
    exported = names_of(module).get("__all__")
    listed = ast.literal_eval(exported.value) if exported else ()
    return {
        name: describe(*definition(module, name))
        for name, node in names_of(module).items()
        if name in listed or not (name.startswith("_") or isinstance(node, ast.ImportFrom))
    }


def assert_compatible(old, new, name):
    if isinstance(old, dict):
        assert isinstance(new, dict), f"{name} is no longer a class"
        for member in old:
            assert member in new, f"{name}.{member} is gone"
            assert_compatible(old[member], new[member], f"{name}.{member}")
    elif isinstance(old, list):
        assert isinstance(new, list), f"{name} is no longer a function"
        # A parameter may gain a default, and a new one must have a default.
        today = [word.rstrip("=") if word.rstrip("=") in old else word for word in new]
        assert [word for word in today if word in old] == old, name
        assert all(word.endswith("=") or word[0] == "*" for word in today if word not in old), name
        places = next((place for place, word in enumerate(old) if word[0] == "*"), len(old))
        assert today[:places] == old[:places], name


@pytest.mark.parametrize("module", FILES if RECORDING else table("runtime_api"))
def test_a_released_module_keeps_its_public_names(module):
    assert module in FILES
    for name, old in released("runtime_api", module, public_names(module)).items():
        home, node = definition(module, name)
        assert node is not None, f"{module}.{name} is gone"
        assert_compatible(old, describe(home, node), f"{module}.{name}")


@pytest.mark.parametrize(
    ("group", "name", "target"),
    [
        ("console_scripts", "ascend", "ascend_cli.app:main"),
        ("vllm.general_plugins", "ascend_cli", "ascend_runtime.plugin:register"),
    ],
)
def test_the_entry_points_are_kept(group, name, target):
    assert f'\n{name} = "{target}"\n' in (REPOSITORY / "pyproject.toml").read_text()
    assert (
        importlib.metadata.distribution("ascend-npu-cli").entry_points.select(group=group)[name].value
        == target
    )


def test_the_boot_folder_that_printed_cures_name_is_kept():
    assert (RUNTIME / "boot" / "sitecustomize.py").is_file()


def test_the_names_of_the_variables_are_kept():
    files = [*FILES.values(), *(REPOSITORY / "ascend_cli").rglob("*.py")]
    source = "".join(path.read_text(encoding="utf-8") for path in files)
    assert [name for name in VARIABLES if f'"ASCEND_CLI_{name}"' not in source] == []
    assert [name for name in LOG_MARKS if f'"ASCEND_CLI_{name} ' not in source] == []
