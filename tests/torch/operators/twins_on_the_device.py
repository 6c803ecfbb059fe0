"""Run by test_twins_on_the_device.py on the virtual NPU: prints what went wrong with each twin.

Each is captured, which refuses any read of the device, and its replay must do what it does on the host.
"""

import inspect
import json
import sys
from types import SimpleNamespace

import torch
from torch.testing import assert_close

from ascend_runtime.triton_twins import TWINS, pointers
from tests.torch.operators.launches import LAUNCHES, Maker


def launch(name, module, seed, device):
    maker, twin = Maker(seed, device), TWINS[f"triton::{name}"].variants[module]
    sys.modules["vllm_maker"] = engine = SimpleNamespace(
        Tables=type("Tables", (), {"make": LAUNCHES[name, module]})
    )
    pointers.watch(("vllm_maker", "Tables.make"))
    grid, given = engine.Tables.make(maker)
    given = {key.lower(): value for key, value in given.items() if key not in twin.unused} | given
    own = [*inspect.signature(twin).parameters, *twin.more]
    return maker, lambda: twin(grid, **{key: given[key] for key in own if key in given})


def check(name, module, seed):
    expected, on_host = launch(name, module, seed, "cpu")
    on_host()
    actual, on_device = launch(name, module, seed, "npu")
    before = [tensor.clone() for tensor in actual.made]
    # As in the engine, a warm-up comes before the capture. It reads the tables that never change.
    on_device()
    graph = torch.npu.NPUGraph()
    for tensor, old in zip(actual.made, before, strict=True):
        tensor.copy_(old)
    with torch.npu.graph(graph):
        on_device()
    graph.replay()
    assert_close([tensor.cpu() for tensor in actual.made], expected.made, atol=1e-4, rtol=1e-4)


def main():
    problems = {}
    for (name, module), case in LAUNCHES.items():
        try:
            for seed in case.seeds[-2:]:
                check(name, module, seed)
            problems[f"{module}.{name}"] = None
        except (AssertionError, RuntimeError, IndexError) as error:
            problems[f"{module}.{name}"] = f"{type(error).__name__}: {error}"
    print(json.dumps(problems))


main()
