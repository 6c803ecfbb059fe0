"""What a Triton kernel's source says about running it in the interpreter. This needs no Triton."""

import ast
import textwrap
from collections.abc import Iterator

# The functions that triton-ascend adds to the language, and that `triton_mends` has in NumPy.
SUPPLIED = frozenset(
    {"insert_slice", "extract_slice", "get_element", "gather", "sort", "compile_hint", "multibuffer", "scope"}
    | {"nearbyint", "rint", "isnan", "isinf", "log1p", "expm1", "tanh", "pow"}
)
_LIBRARIES = ("extension", "libdevice")


def obstacle(source: str, name: str | None = None) -> str | None:
    """Why the interpreter cannot run this source on copies of its arguments, if it cannot.

    With `name`, the source is a module's. Only that function counts then, with those of the module it calls.
    """
    tree = ast.parse(textwrap.dedent(source))
    functions = {node.name: node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)}
    for node in _reached(functions, name) if name else ast.walk(tree):
        if not isinstance(node, ast.Attribute):
            continue
        if node.attr == "pointer_type":
            return "it follows device addresses that are stored in a tensor, which the host cannot read"
        if node.attr == "inline_asm_elementwise":
            return "it holds assembly, which Triton's interpreter cannot run"
        if ast.unparse(node.value).rpartition(".")[2] in _LIBRARIES and node.attr not in SUPPLIED:
            return f"it calls {ast.unparse(node)}, which Triton's interpreter lacks"
    return None


def _reached(functions: dict[str, ast.FunctionDef], name: str) -> Iterator[ast.AST]:
    waiting = [name]
    while waiting:
        if function := functions.pop(waiting.pop(), None):
            for node in ast.walk(function):
                yield node
                if isinstance(node, ast.Name):
                    waiting.append(node.id)
