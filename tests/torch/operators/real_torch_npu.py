"""Run by test_real_wheels.py beside the real torch-npu: prints what its schemas and Meta kernels say."""

import contextlib
import json
import sys

import torch
import torch_npu  # noqa: F401
from torch.utils._pytree import tree_leaves

from ascend_runtime.operators import PORTABLE
from ascend_runtime.operators.examples import example
from tests.torch.operators.calls import CALLS


def described(result):
    return [[list(tensor.shape), str(tensor.dtype)] for tensor in tree_leaves(result) if tensor is not None]


def overload(name):
    namespace, _, rest = name.partition("::")
    packet, _, variant = rest.partition(".")
    return getattr(getattr(getattr(torch.ops, namespace), packet), variant or "default")


def main():
    found = {}
    library = torch.library.Library("npu", "IMPL")
    names = [name for name in PORTABLE if name.startswith("npu::")]
    for name in names:
        library.impl(name, PORTABLE[name], "CPU")
    for name, family in (call for call in CALLS if call[0] in names):
        call = example(name, family)
        # Through the real dispatcher, which binds and converts the arguments as it will on an NPU.
        entry = {"ours": described(overload(name)(**call.arguments("cpu")))}
        if torch._C._dispatch_has_kernel_for_dispatch_key(name, "Meta"):
            with contextlib.redirect_stdout(sys.stderr):
                entry["theirs"] = described(overload(name)(**call.arguments("meta")))
        found[f"{name} {family}"] = entry
    print(json.dumps(found))


main()
