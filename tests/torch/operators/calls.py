"""The example calls, and helpers that several of these tests share."""

import torch

from ascend_runtime.catalogue import CATALOGUE
from ascend_runtime.operators import PORTABLE


def families_of(name):
    """A3's examples are A2's."""
    return sorted(CATALOGUE[name.partition(".")[0]].families - {"a3"})


CALLS = [(name, family) for name in PORTABLE for family in families_of(name)]


def results_of(function, call, device="cpu", float32=False):
    arguments = call.arguments(device, float32)
    return call.results(arguments, function(**arguments))


def operator(bare_name):
    (function,) = (function for name, function in PORTABLE.items() if name.endswith(f"::{bare_name}"))
    return function


def int32(values):
    return torch.tensor(values, dtype=torch.int32)
