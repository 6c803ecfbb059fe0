"""Making a launch's tensors. The same seed gives the same values in other memory, on any device."""

import random
from itertools import accumulate

import torch

from ascend_runtime.triton_twins import TWINS

# By kernel and module: a function from a `Maker` to the grid and the arguments.
LAUNCHES = {}
SLOTS, TOKENS = 7, 48


def launches(*kernels, module="", seeds=4):
    def register(function):
        function.seeds = range(seeds)
        for kernel in kernels:
            for name in TWINS[f"triton::{kernel}"].modules:
                if name.endswith(module):
                    LAUNCHES[kernel, name] = function
        return function

    return register


class Maker(random.Random):
    def __new__(cls, *_):
        return super().__new__(cls)

    def __init__(self, seed, device="cpu", parameters=()):
        super().__init__(seed)
        self.number, self.device, self.made, self.tolerance = seed, device, [], 1e-4
        self.parameters = parameters
        self._generator = torch.Generator().manual_seed(seed)

    def tensor(self, values, dtype=torch.int32):
        """All that is made here is compared after the launch."""
        self.made.append(torch.as_tensor(values, dtype=dtype).to(self.device))
        return self.made[-1]

    def ints(self, *shape, low=0, high=100, dtype=torch.int32):
        return self.tensor(torch.randint(low, high, shape, generator=self._generator), dtype)

    def longs(self, *shape, **limits):
        return self.ints(*shape, **limits, dtype=torch.int64)

    def noise(self, *shape):
        return torch.randn(shape, generator=self._generator)

    def floats(self, *shape, dtype=torch.float32):
        return self.tensor(self.noise(*shape), dtype)

    def among(self, values, count, dtype=torch.float32):
        return self.tensor(self.choices(values, k=count), dtype)

    def flag(self, bit=0):
        """The seeds from 0 up go through every combination of flags."""
        return bool(self.number >> bit & 1)

    def counts(self, *choices):
        return self.choices(choices, k=self.randint(2, 5))

    def starts(self, counts):
        return self.tensor([0, *accumulate(counts)])

    def slots(self, count, padded=False):
        slots = self.sample(range(SLOTS), count)
        return self.tensor([-1 if padded and self.random() < 0.3 else slot for slot in slots])

    def addresses(self, tensors, dtype=torch.int64):
        return torch.tensor([tensor.data_ptr() for tensor in tensors]).to(self.device).view(dtype)
