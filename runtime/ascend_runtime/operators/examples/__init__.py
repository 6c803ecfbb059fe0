"""Seeded inputs for every portable operator, shaped as the engine shapes them on each family."""

from collections.abc import Callable

from ascend_runtime.operators.examples import attention, delta, dense, experts, fused, latent
from ascend_runtime.operators.examples.inputs import Example, Inputs

__all__ = ["Example", "example"]

_BUILDERS: dict[str, Callable[[Inputs], Example]] = {
    name: builder
    for module in (dense, fused, attention, latent, delta, experts)
    for name, builder in module.BUILDERS.items()
}


def example(name: str, family: str, seed: int = 0) -> Example:
    """Return the example call of the operator `name`, which is a key of `PORTABLE`."""
    return _BUILDERS[name](Inputs(family, seed))
