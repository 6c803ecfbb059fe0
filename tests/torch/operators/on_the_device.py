"""Run by test_on_the_device.py on the virtual NPU: prints what went wrong with each example."""

import json
import re
import sys
from dataclasses import replace

import torch
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from ascend_runtime.catalogue import CATALOGUE, Place
from ascend_runtime.operators import PORTABLE, examples
from ascend_runtime.operators.host import HOST
from tests.torch.operators.calls import CALLS, results_of

GDN_LENGTHS = ("actual_seq_lengths", "query_start_loc", "query_start_loc_opt")


def example(name, family, seed=0):
    """The switchboard casts NZ tensors to ND before a fallback sees them."""
    return replace(examples.example(name, family, seed), nz=())


def assert_like_the_cpu(name, call, results):
    for actual, expected in zip(results, results_of(PORTABLE[name], call), strict=True):
        assert_close(actual, expected, atol=call.tolerance, rtol=call.tolerance)


def eager(name, family):
    call = example(name, family)
    assert_like_the_cpu(name, call, results_of(PORTABLE[name], call, "npu"))


def replayed_on(function, arguments, others):
    graph = torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        returned = function(**arguments)
    for target, source in zip(tree_leaves(arguments), tree_leaves(others), strict=True):
        if isinstance(target, torch.Tensor):
            target.copy_(source)
    graph.replay()
    return returned


def graph(name, family):
    """Captured on one set of inputs, replayed on another. Lengths and groups differ too."""
    arguments, other = example(name, family).arguments("npu"), example(name, family, seed=1)
    for key in {"context_lens", "group_list", "group_index", *GDN_LENGTHS} & set(arguments):
        arguments[key].fill_(17 if key == "context_lens" else 0)
    returned = replayed_on(PORTABLE[name], arguments, other.arguments("npu"))
    assert_like_the_cpu(name, other, other.results(arguments, returned))


def padding(name, family):
    key = "slot_indices" if name.startswith("atb") else "slot_mapping"
    for padded in (slice(0, None, 3), slice(None)):
        call = example(name, family)
        call.values[key][padded] = -1
        assert_like_the_cpu(name, call, results_of(PORTABLE[name], call, "npu"))


class Traffic(TorchDispatchMode):
    """The elements that cross between host and device."""

    moved = 0

    def __torch_dispatch__(self, operator, types, args, kwargs=None):
        result = operator(*args, **(kwargs or {}))
        tensors = [leaf for leaf in tree_leaves((args, result)) if isinstance(leaf, torch.Tensor)]
        if len({tensor.device.type for tensor in tensors}) > 1:
            self.moved += tensors[-1].numel()
        return result


def host(name, family):
    """A cache ten times as large moves no more."""
    moved = []
    for copies in (1, 10):
        call = example(name, family)
        caches = [key for key in call.values if re.search(r"_cache$|^(conv_)?states?$", key)]
        for key in caches or {"key", "value", "key_rope"} & set(call.values):
            call.values[key] = torch.cat([call.values[key]] * copies)
        arguments = call.arguments("npu")
        with Traffic() as traffic:
            returned = HOST[name](**arguments)
        moved.append(traffic.moved)
        assert_like_the_cpu(name, call, call.results(arguments, returned))
    assert 0 < moved[0] == moved[1], moved


def checks_of(name, family):
    entry = CATALOGUE[name.partition(".")[0]]
    yield eager
    if entry.capture_safe(family) and entry.place is not Place.OUTSIDE:
        yield graph
    if name in HOST:
        yield host
    if entry.summary == "cache write":
        yield padding


def main(family):
    outcomes = {}
    for name in (name for name, used_on in CALLS if used_on == family):
        for check in checks_of(name, family):
            try:
                check(name, family)
                outcomes[f"{check.__name__} {name}"] = None
            except (AssertionError, RuntimeError) as error:
                outcomes[f"{check.__name__} {name}"] = f"{type(error).__name__}: {error}"
    print(json.dumps(outcomes))


main(sys.argv[1])
