"""The operators that have a `torch` tier, and what a plan needs to know of each. It needs no torch."""

from ascend_runtime.catalogue.entry import ALL_FAMILIES, Operator, Place
from ascend_runtime.catalogue.kernels import KERNELS
from ascend_runtime.catalogue.operators import OPERATORS

__all__ = ["ALL_FAMILIES", "CATALOGUE", "Operator", "Place"]

CATALOGUE: dict[str, Operator] = {operator.name: operator for operator in (*OPERATORS, *KERNELS)}
