"""Whether a call fits a function's parameters."""

import ast
from dataclasses import dataclass

from ascend_cli.diagnosis.drift.guards import Function

# Decorators that leave the parameters as they are written. Any other may add, fill or drop some.
_TRANSPARENT = {
    *("staticmethod", "classmethod", "abstractmethod", "override", "final", "wraps", "cache", "lru_cache"),
    *("contextmanager", "asynccontextmanager", "inference_mode", "no_grad", "compile", "disable", "jit"),
    "instrument",
}


@dataclass(frozen=True)
class Parameters:
    positional: tuple[str, ...]
    keywords: frozenset[str]
    required: tuple[str, ...]
    any_positional: bool
    any_keyword: bool

    def misfit(self, call: ast.Call) -> tuple[str, str] | None:
        """Why the call raises TypeError: the name of a phrase, and the arguments concerned."""
        named = [keyword.arg for keyword in call.keywords if keyword.arg]
        count = sum(not isinstance(argument, ast.Starred) for argument in call.args)
        if not self.any_keyword and (unknown := [name for name in named if name not in self.keywords]):
            return "drift_keyword", ", ".join(unknown)
        if count > len(self.positional) and not self.any_positional:
            return "drift_positional", f"{count} > {len(self.positional)}"
        if twice := [name for name in named if name in self.positional[:count] and name in self.keywords]:
            return "drift_twice", ", ".join(twice)
        if count < len(call.args) or len(named) < len(call.keywords):
            return None
        missing = [name for name in self.required if name not in (*named, *self.positional[:count])]
        return ("drift_missing", ", ".join(missing)) if missing else None

    def takes_all_of(self, other: "Parameters") -> bool:
        """Whether no call that fits `other` can fail here, so that there is no need to look for one."""
        return (
            (self.any_keyword or (other.keywords <= self.keywords and not other.any_keyword))
            and (
                self.any_positional
                or (len(other.positional) <= len(self.positional) and not other.any_positional)
            )
            and all(ours == theirs for ours, theirs in zip(self.positional, other.positional, strict=False))
            and set(self.required) <= set(other.required)
        )


def decorators(function: Function) -> set[str]:
    plain = (node.func if isinstance(node, ast.Call) else node for node in function.decorator_list)
    return {ast.unparse(node).rpartition(".")[2] for node in plain}


def parameters(function: Function, bound: bool) -> Parameters | None:
    """As a caller sees them: without `self` if `bound`. None where a decorator may have changed them."""
    if decorators(function) - _TRANSPARENT:
        return None
    arguments = function.args
    positional = [argument.arg for argument in (*arguments.posonlyargs, *arguments.args)]
    skipped = positional[: bound and "staticmethod" not in decorators(function)]
    required = positional[: len(positional) - len(arguments.defaults)]
    required += [
        a.arg for a, default in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True) if not default
    ]
    return Parameters(
        positional=tuple(positional[len(skipped) :]),
        keywords=frozenset(a.arg for a in (*arguments.args, *arguments.kwonlyargs)) - set(skipped),
        required=tuple(name for name in required if name not in skipped),
        any_positional=arguments.vararg is not None,
        any_keyword=arguments.kwarg is not None,
    )
