"""Checks operators until the device fails: `python -m ascend_runtime.check FAMILY OPERATOR=TIER...`."""

import contextlib
import functools
import importlib
import itertools
import math
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from ascend_runtime.check.steps import Result, Step
from ascend_runtime.devices import Device, find_device
from ascend_runtime.operators import PORTABLE
from ascend_runtime.operators.examples import example
from ascend_runtime.overloads import overload_named
from ascend_runtime.plan import Tier
from ascend_runtime.switchboard.fallbacks import fallback

_NOISE = "aten::exponential_"
_DRAWS = 100_000
# Kolmogorov-Smirnov: a true sample lies this far from its distribution once in a million times.
_MOST_DISTANCE = math.sqrt(-math.log(0.5e-6) / (2 * _DRAWS))


class _DeviceFailed(Exception):
    pass


@functools.cache
def _load(namespace: str) -> str:
    """Register a namespace's operators as the engine does. Returns why that failed, if it did."""
    try:
        if namespace == "atb":
            importlib.import_module("torch_npu.op_plugin.atb._atb_ops")._register_atb_extensions()
        elif namespace == "_C_ascend":
            importlib.import_module("vllm_ascend.platform").NPUPlatform.import_kernels()
            importlib.import_module("vllm_ascend.utils").enable_custom_op()
    except Exception as error:  # noqa: BLE001  # A broken install is a finding, and the other checks go on.
        return f"its library did not load: {_first_line(error)}"
    return ""


def _first_line(error: BaseException) -> str:
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:300]}"


def _finish(device: Device) -> None:
    try:
        device.module.synchronize()
    except RuntimeError as error:
        raise _DeviceFailed(_first_line(error)) from error


def distance(actual: list[Tensor], expected: list[Tensor], tolerance: float) -> float:
    """Return the largest difference, as a share of what `tolerance` allows, absolute plus relative."""
    if [tensor.shape for tensor in actual] != [tensor.shape for tensor in expected]:
        return math.inf
    worst = 0.0
    for got, wanted in zip(actual, expected, strict=True):
        if got.numel():
            # Quantised values may round the other way; indices may not differ at all.
            allowed = 1.0 if wanted.dtype is torch.int8 else 0.5
            if wanted.is_floating_point():
                allowed = (tolerance or 1e-12) * (1 + wanted.double().abs())  # type: ignore[assignment]
            shares = torch.where(
                got.double() == wanted.double(), 0, (got.double() - wanted.double()).abs() / allowed
            )
            worst = max(worst, shares.nan_to_num(math.inf, math.inf).max().item())
    return worst


def _check_noise(step: Step, function: Callable[..., Any], device: Device) -> Step:
    """Check the random noise, drawn on a side stream as the sampler draws it."""
    noise = torch.empty(4, _DRAWS // 4, device=device.type)
    side = device.module.Stream()
    with device.module.stream(side):
        function(noise, generator=torch.Generator(device.type).manual_seed(0))
    _finish(device)
    quantiles = 1 - noise.cpu().double().flatten().sort().values.neg().exp()
    gap = (quantiles - torch.arange(_DRAWS) / _DRAWS).abs().nan_to_num(math.inf, math.inf).max().item()
    return _judged(step, gap / _MOST_DISTANCE, "an exponential distribution")


def _judged(step: Step, share: float, expected: str) -> Step:
    if share <= 1:
        return replace(step, result=Result.PASS, error=share)
    if math.isinf(share):
        return replace(step, result=Result.WRONG, detail=f"NaN, infinity or another shape than {expected}")
    detail = f"differs from {expected} by {share:.3g} times the tolerance"
    return replace(step, result=Result.WRONG, error=share, detail=detail)


def _check(step: Step, family: str, device: Device, vendor: dict[str, list[Tensor]]) -> Step:
    name = step.operator
    problem = _load(name.partition("::")[0])
    try:
        operator = overload_named(name)
    except AttributeError:
        return replace(
            step, result=Result.SKIPPED, detail=problem or "the installed release does not have it"
        )
    function = operator if step.tier is Tier.VENDOR else fallback(name, step.tier, device.type)
    if name == _NOISE:
        return _check_noise(step, function, device)
    case = example(name, family)
    exact = case.arguments("cpu", float32=True)
    reference = case.results(exact, PORTABLE[name](**exact))
    arguments = case.arguments(device.type)
    returned = function(**arguments)
    _finish(device)
    results = case.results(arguments, returned)
    step = _judged(step, distance(results, reference, case.tolerance), "the fp32 reference")
    if step.tier is Tier.VENDOR:
        vendor[name] = results
    elif name in vendor and math.isfinite(share := distance(results, vendor[name], case.tolerance)):
        step = replace(step, error_to_vendor=share)
    return step


def main(family: str, *steps: str) -> None:
    with contextlib.suppress(ModuleNotFoundError):
        importlib.import_module("torch_npu")
    if (device := find_device()) is None:
        sys.exit("This interpreter's torch has neither an npu nor a cuda device.")
    # CANN looks for vllm-ascend's operators as it starts. So a process that checks them loads them first.
    if steps[0].startswith("_C_ascend"):
        _load("_C_ascend")
    else:
        steps = tuple(itertools.takewhile(lambda step: not step.startswith("_C_ascend"), steps))
    device.module.set_device(0)
    if device.type == "npu":  # vllm-ascend's worker sets the same options.
        device.module.set_compile_mode(jit_compile=False)
        device.module.config.allow_internal_format = True
    vendor: dict[str, list[Tensor]] = {}
    for text in steps:
        name, _, tier = text.partition("=")
        step = Step(name, Tier(tier))
        _load(name.partition("::")[0])
        print(step.to_line(), flush=True)
        try:
            try:
                step = _check(step, family, device, vendor)
            except _DeviceFailed:
                raise
            except Exception as error:  # noqa: BLE001  # Whatever one operator does, the rest are checked.
                _finish(device)
                step = replace(step, result=Result.ERROR, detail=_first_line(error))
        except _DeviceFailed as error:
            print(replace(step, result=Result.CRASH, detail=str(error)).to_line(), flush=True)
            return
        print(step.to_line(), flush=True)


if __name__ == "__main__":
    with torch.inference_mode():
        main(*sys.argv[1:])
