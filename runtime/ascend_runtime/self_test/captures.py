"""What a graph can hold, and what the NZ format allows."""

import torch
from torch import Tensor

from ascend_runtime.catalogue import CATALOGUE
from ascend_runtime.check import tiers
from ascend_runtime.check.steps import Result, Step
from ascend_runtime.devices import FRACTAL_NZ, ND, is_nz
from ascend_runtime.operators import PORTABLE
from ascend_runtime.overloads import overload_named
from ascend_runtime.plan import Tier
from ascend_runtime.self_test.observation import DidNotHold, NoEvidence
from ascend_runtime.self_test.rig import Rig


def tiers_captured(rig: Rig) -> str:
    """Only our own fallbacks run. The vendor's libraries are loaded for their operators' schemas."""
    ours = [name for name, entry in CATALOGUE.items() if name in PORTABLE and rig.family in entry.families]
    steps = [step for name in ours if tiers.is_captured(step := Step(name, Tier.TORCH), rig.family)]
    right = 0
    wrong: list[str] = []
    unloaded: list[str] = []
    for step in steps:
        problem = tiers.load(step.operator.partition("::")[0])
        try:
            overload_named(step.operator)
        except AttributeError:
            # Without a problem, the installed release does not have this operator.
            unloaded += [f"{step.operator} was not tested, because {problem}"] if problem else []
            continue
        try:
            checked = tiers.check_in_graph(step, rig.family, rig.device)
        except (RuntimeError, tiers.DeviceFailed) as error:
            # A capture that failed may leave its stream unusable, so no further one is tried.
            wrong.insert(0, f"{step.operator} ({tiers.first_line(error)})")
            break
        if checked.result is Result.PASS:
            right += 1
        else:
            wrong.append(step.operator)
    if wrong:
        raise DidNotHold(f"These failed, or replayed wrongly: {', '.join(wrong)}.")
    if unloaded or not right:
        raise NoEvidence(". ".join([f"{right} of {len(steps)} were right", *unloaded[:1]]))
    return f"All {right} replayed right on new inputs."


def recorder_in_graph(rig: Rig) -> str:
    module = rig.device.module
    x = rig.sample(16, 16).to(rig.device.type)
    torch.mm(x, x).neg_()
    graph = rig.device.graph_class()
    try:
        with module.graph(graph):
            result = torch.mm(x, x).neg_()
    except RuntimeError as error:
        raise DidNotHold(f"The capture failed: {error}") from error
    fresh = rig.sample(16, 16)
    x.copy_(fresh)
    graph.replay()
    if not torch.equal(result.cpu().float(), -fresh.float() @ fresh.float()):
        raise DidNotHold("The replay gave wrong values for new inputs.")
    report = rig.session.report()
    if report.graph_replays != 1 or not any("aten::mm" in held for held in report.graphs.values()):
        raise DidNotHold("The recorder did not learn of the replay, or of the product in the graph.")
    return "The replay was right, and the recorder knew what the graph held."


def nz_round_trip(rig: Rig) -> str:
    # Neither side is a multiple of NZ's tile, so the padding is tested too.
    first, second = rig.sample(24, 40), rig.sample(24, 40)
    nz = _in_nz(rig, first)
    if not torch.equal(nz.cpu(), first):
        raise DidNotHold("A copy of an NZ tensor to the host gave other values.")
    if not torch.equal(torch.ops.npu.npu_format_cast(nz, ND).cpu(), first):
        raise DidNotHold("A cast back to ND gave other values.")
    nz.copy_(second.to(rig.device.type))
    if not (is_nz(nz) and torch.equal(nz.cpu(), second)):
        raise DidNotHold("A whole copy into an NZ tensor lost its format or its values.")
    return "The values came back exactly."


def aclop_refused(rig: Rig) -> str:
    """torch_npu refuses on the host, before it launches anything. The graph is never replayed."""
    nz, plain = _in_nz(rig, rig.sample(32, 32)), rig.sample(4, 4).to(rig.device.type)
    plain.neg_()
    with rig.device.module.graph(rig.device.graph_class()):
        plain.neg_()
        try:
            nz.float()
        except RuntimeError as error:
            if "aclop" not in str(error):
                raise NoEvidence(f"The cast was refused for another reason: {error}") from error
            return "A cast to float32 was refused as an aclop operator."
    raise DidNotHold("A cast of an NZ tensor to float32 was captured.")


def _in_nz(rig: Rig, values: Tensor) -> Tensor:
    nz: Tensor = torch.ops.npu.npu_format_cast(values.to(rig.device.type), FRACTAL_NZ)
    if not is_nz(nz):
        raise NoEvidence("The cast to NZ left the tensor in another format.")
    return nz
