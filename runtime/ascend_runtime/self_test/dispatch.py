"""Whether calls reach the operators that we switch, and a fallback can draw for a device generator."""

import importlib
from collections.abc import Callable

import torch
from torch import Tensor

from ascend_runtime.sampling.noise import host_generator
from ascend_runtime.self_test.observation import DidNotHold
from ascend_runtime.self_test.rig import Rig


def overrides(rig: Rig) -> str:
    torch_npu = importlib.import_module("torch_npu")
    host = rig.sample(4, 64)
    x, gamma = host.to(rig.device.type), torch.ones(64, dtype=torch.float16, device=rig.device.type)
    squares = host.float() ** 2
    normed = host.float() / (squares.mean(-1, keepdim=True) + 1e-6).sqrt()
    norm = "npu::npu_rms_norm"
    routes: dict[str, tuple[str, Callable[[], Tensor], Tensor]] = {
        "Tensor.pow": ("aten::pow", lambda: x.pow(2), squares),
        "torch.ops.aten.pow": ("aten::pow", lambda: torch.ops.aten.pow.Tensor_Scalar(x, 2), squares),
        "the pow inside torch.square": ("aten::pow", lambda: torch.square(x), squares),
        "torch_npu.npu_rms_norm": (norm, lambda: torch_npu.npu_rms_norm(x, gamma)[0], normed),
        "torch.ops.npu.npu_rms_norm": (norm, lambda: torch.ops.npu.npu_rms_norm(x, gamma)[0], normed),
    }
    missed = []
    for route, (operator, call, expected) in routes.items():
        tally = rig.session.tally(operator)
        before = tally.calls
        result = call().cpu().float()
        if tally.calls == before:
            missed.append(f"{route} went past its fallback")
        elif not torch.allclose(result, expected, rtol=0.01, atol=0.01):
            missed.append(f"{route} gave wrong values")
    if missed:
        raise DidNotHold(f"{'; '.join(missed)}.")
    return f"All {len(routes)} routes reached their fallback, and gave the right values."


def vendor_composite(rig: Rig) -> str:
    torch.empty(4, 64, device=rig.device.type).exponential_()
    rig.finish()
    if not rig.session.tally("aten::uniform_").calls:
        raise DidNotHold("exponential_ ran without reaching the fallback of uniform_.")
    return "The inner call reached its fallback."


def generator_offsets(rig: Rig) -> str:
    """Nothing is drawn on the device, whose random kernels may hang on a 310P."""
    generator = torch.Generator(rig.device.type).manual_seed(7)

    def draw() -> list[float]:
        return torch.rand(4, generator=host_generator(generator)).tolist()

    first = draw()
    offset = generator.get_offset()
    second = draw()
    if first == second:
        raise DidNotHold("Two draws in a row were the same, so the offset did not move.")
    generator.set_offset(offset)
    if draw() != second:
        raise DidNotHold("A draw that was taken back did not come again.")
    generator.manual_seed(7)
    if draw() != first:
        raise DidNotHold("The same seed gave another draw.")
    return "Draws differ, and come again after a step back or the same seed."
