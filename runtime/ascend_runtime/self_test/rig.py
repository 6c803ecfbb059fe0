"""The device under test, and the finite work that keeps it busy."""

import math
import time
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from ascend_runtime import session
from ascend_runtime.devices import Device

# Three matrices of the largest side take 1.5 GB.
_SMALLEST_SIDE, _LARGEST_SIDE = 64, 16384


@dataclass(frozen=True)
class Products:
    """Matrix products that the device needs a known time for."""

    left: Tensor
    right: Tensor
    out: Tensor
    count: int

    def launch(self) -> Tensor:
        for _ in range(self.count):
            torch.mm(self.left, self.right, out=self.out)
        return self.out


@dataclass(frozen=True)
class Rig:
    device: Device
    family: str
    virtual: bool
    folder: Path
    """The folder to which this process reports."""

    @property
    def session(self) -> session.Session:
        running = session.current()
        assert running is not None, "this test needs a plan"
        return running

    def sample(self, *shape: int) -> Tensor:
        """Return small whole numbers on the CPU, with which float16 computes exactly."""
        return torch.randint(-4, 5, shape).half()

    def finish(self) -> None:
        self.device.module.synchronize()

    def products(self, seconds: float, most: int) -> Products:
        """Find at most `most` products that take about `seconds`, by doubling one side at a time."""
        sides = [_SMALLEST_SIDE] * 3
        while True:
            rows, inner, columns = sides
            shapes = ((rows, inner), (inner, columns), (rows, columns))
            left, right, out = (torch.zeros(s, dtype=torch.float16, device=self.device.type) for s in shapes)
            # The first call of a shape also pays for choosing its kernel.
            each = min(self._time(Products(left, right, out, 1)) for _ in range(3))
            if each * most >= seconds or min(sides) == _LARGEST_SIDE:
                return Products(left, right, out, min(most, math.ceil(seconds / each)))
            sides[sides.index(min(sides))] *= 2

    def _time(self, products: Products) -> float:
        self.finish()
        start = time.monotonic()
        products.launch()
        self.finish()
        return time.monotonic() - start
