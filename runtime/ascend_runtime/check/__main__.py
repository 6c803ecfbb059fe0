"""Checks operators until the device fails: `python -m ascend_runtime.check FAMILY OPERATOR=TIER...`."""

import contextlib
import importlib
import itertools
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from ascend_runtime.check import tiers
from ascend_runtime.check.steps import Result, Step
from ascend_runtime.check.tiers import distance
from ascend_runtime.devices import Device
from ascend_runtime.plan import Tier

__all__ = ["distance", "main"]


def _outcome(step: Step, check: Callable[[], Step], device: Device, where: str = "") -> Step:
    try:
        try:
            return check()
        except tiers.DeviceFailed:
            raise
        except Exception as error:  # noqa: BLE001  # Whatever one operator does, the rest are checked.
            if not step.in_graph:
                tiers.finish(device)
            return replace(step, result=Result.ERROR, detail=where + tiers.first_line(error))
    except tiers.DeviceFailed as error:
        return replace(step, result=Result.CRASH, detail=where + str(error))


def main(family: str, *steps: str) -> None:
    with contextlib.suppress(ModuleNotFoundError):
        importlib.import_module("torch_npu")
    # CANN looks for vllm-ascend's operators as it starts. So a process that checks them loads them first.
    if steps[0].startswith("_C_ascend"):
        tiers.load("_C_ascend")
    else:
        steps = tuple(itertools.takewhile(lambda step: not step.startswith("_C_ascend"), steps))
    device = tiers.open_device()
    vendor: dict[str, list[Tensor]] = {}
    for text in steps:
        name, _, tier = text.partition("=")
        step = Step(name, Tier(tier))
        tiers.load(name.partition("::")[0])
        print(step.to_line(), flush=True)
        step = _outcome(step, partial(tiers.check_directly, step, family, device, vendor), device)
        if step.result is Result.PASS and tiers.is_captured(step, family):
            step = replace(step, in_graph=True)
            print(replace(step, result=None).to_line(), flush=True)
            step = _outcome(step, partial(tiers.check_in_graph, step, family, device), device, "in a graph: ")
        print(step.to_line(), flush=True)
        # A capture that failed may leave its stream unusable, so a new process takes over then too.
        if step.result is Result.CRASH or (step.in_graph and step.result is Result.ERROR):
            return


if __name__ == "__main__":
    with torch.inference_mode():
        main(*sys.argv[1:])
