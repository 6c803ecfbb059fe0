"""Seeded inputs for every portable operator, shaped as the engine shapes them on each family."""

from ascend_runtime.operators.examples import attention, dense, experts, fused
from ascend_runtime.operators.examples.inputs import Example, Inputs

__all__ = ["Example", "example"]

_BUILDERS = {**dense.BUILDERS, **attention.BUILDERS, **experts.BUILDERS, **fused.BUILDERS}


def example(name: str, family: str, seed: int = 0) -> Example:
    """Return the example call of the operator `name`, which is a key of `PORTABLE`."""
    return _BUILDERS[name](Inputs(family, seed))
