"""Seeded launches of each kernel that has a twin, with the arguments of all releases under their names."""

from tests.torch.operators.launches import gdn, layers, runner, sampling
from tests.torch.operators.launches.maker import LAUNCHES, Maker

__all__ = ["LAUNCHES", "Maker", "gdn", "layers", "runner", "sampling"]
