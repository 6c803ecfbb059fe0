"""Signatures, output shapes and dtypes against the vendor's own wheels."""

import inspect
import json
import os
import re
import shutil
import subprocess
import sys

import pytest
import torch

from ascend_runtime.operators import PORTABLE
from ascend_runtime.operators.examples import example
from testkit.paths import ROOT
from testkit.wheels import TORCH_NPU, VENDOR_LIBRARIES, registered_schemas, wheel_site
from tests.torch.operators.calls import CALLS, families_of

NO_META_KERNEL = {"npu::npu_gather_pa_kv_cache", *(name for name in PORTABLE if name.endswith(".out"))}
# No wheel of fla_npu is published, and none of vllm-ascend's build for 310P.
IN_A_WHEEL = [name for name in PORTABLE if not re.search(r"^fla_npu::|_310$|_compute_wy$", name)]
OTHER_VALUES = {"Tensor": torch.ones(1), "int": 7777, "float": 0.5, "bool": True, "str": "other"}


def schema_of(name):
    namespace, _, bare = name.partition("::")
    texts = (registered_schemas(*library).get(bare) for library in VENDOR_LIBRARIES[namespace])
    return torch._C.parse_schema(next(text for text in texts if text))


def signature_of(name):
    """Those that pass `**options` on take the signature of the function behind them."""
    parameters = inspect.signature(PORTABLE[name]).parameters
    if "options" not in parameters:
        return parameters
    behind = name.removesuffix(".out") if name.endswith(".out") else "npu::npu_moe_init_routing_v2"
    return {**signature_of(behind), **parameters}


@pytest.mark.parametrize("name", IN_A_WHEEL)
def test_names_order_and_defaults_are_the_schemas(name):
    arguments, parameters = schema_of(name).arguments, signature_of(name)
    positional = [key for key, value in parameters.items() if value.kind is value.POSITIONAL_OR_KEYWORD]
    assert positional == [argument.name for argument in arguments if not argument.kwarg_only]
    for argument in arguments:
        if argument.name in parameters:
            default = parameters[argument.name].default
            expected = argument.default_value if argument.has_default_value() else inspect.Parameter.empty
            assert (list(default) if isinstance(default, tuple) else default) == expected, argument.name


@pytest.mark.parametrize("name", IN_A_WHEEL)
def test_an_argument_is_implemented_or_refused(name):
    call, arguments = example(name, families_of(name)[0]), schema_of(name).arguments
    defaults = {
        argument.name: argument.default_value for argument in arguments if argument.has_default_value()
    }
    returned = PORTABLE[name](**{**defaults, **call.arguments("cpu")})
    assert (len(returned) if isinstance(returned, tuple) else returned is not None) == len(
        schema_of(name).returns
    )
    for argument in arguments:
        if argument.name not in signature_of(name):
            value = next(value for kind, value in OTHER_VALUES.items() if kind in str(argument.type))
            if value is argument.default_value:
                value = not value
            with pytest.raises(NotImplementedError, match=argument.name):
                PORTABLE[name](**{**call.arguments("cpu"), argument.name: value})


def build_cann_stubs(package, folder):
    """Empty CANN libraries: enough for torch-npu to load, register its operators and run Meta kernels."""
    binaries = [*package.glob("lib/*.so"), *package.glob("_C*.so")]
    listing = subprocess.check_output(["nm", "-D", "--undefined-only", *binaries], text=True)
    symbols = set(re.findall(r" U ((?:acl|rt[A-Z]|Hccl|Msprof|_ZN3atb)\w*)$", listing, re.MULTILINE))
    texts = {"aclrtGetSocName": "Ascend910B1", "aclGetRecentErrMsg": ""}
    source = "\n".join(
        f'char *{name}() {{ return "{texts[name]}"; }}' if name in texts else f"long {name}() {{ return 1; }}"
        for name in symbols
    )
    for library in ("ascendcl", "hccl", "acl_op_compiler", "acl_tdt_channel", "ge_runner", "graph", "atb"):
        command = ["gcc", "-shared", "-fPIC", "-xc", "-", "-o", folder / f"lib{library}.so"]
        subprocess.run(command, input=source if library == "ascendcl" else "", text=True, check=True)


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    if not (shutil.which("gcc") and shutil.which("nm")):
        pytest.skip("loading torch-npu without CANN needs gcc and nm")
    site, stubs = wheel_site(TORCH_NPU), tmp_path_factory.mktemp("cann")
    build_cann_stubs(site / "torch_npu", stubs)
    done = subprocess.run(
        [sys.executable, "-m", "tests.torch.operators.real_torch_npu"],
        cwd=ROOT,
        env={
            **os.environ,
            "PYTHONPATH": str(site),
            "LD_LIBRARY_PATH": str(stubs),
            "TORCH_DEVICE_BACKEND_AUTOLOAD": "0",
        },
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


@pytest.mark.parametrize(("name", "family"), [call for call in CALLS if call[0].startswith("npu::")])
def test_output_shapes_and_dtypes_are_the_meta_kernels(shapes, name, family):
    found = shapes[f"{name} {family}"]
    if name in NO_META_KERNEL:
        assert "theirs" not in found
        return
    if (name, family) == ("npu::npu_moe_init_routing_v2", "310p"):
        # The Meta kernel has no counts without expert_tokens_num_flag, yet 310P's engine reads them.
        assert found["theirs"][2][0] == []
        found["theirs"][2][0] = [example(name, family).values["expert_num"]]
    if name == "npu::npu_mla_prolog_v3":
        # From CANN 8.5 on, unused results are empty. The Meta kernel finds no version in the stubs.
        found["theirs"][2:] = [[[0], dtype] for _, dtype in found["theirs"][2:]]
    assert found["ours"] == found["theirs"]
