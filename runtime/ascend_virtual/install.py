"""Turns this process's torch into one with an `npu` device, and fills in the stand-in `torch_npu`."""

import enum
import gc
import importlib
import importlib.util
import json
import os
import sys
import warnings
from functools import partial
from types import ModuleType, SimpleNamespace
from typing import Any, NoReturn

import torch
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

from ascend_runtime import devices
from ascend_runtime.imports import when_imported
from ascend_virtual import aten, collectives, generators, graphs, injection, memory, npu, schemas, vendor
from ascend_virtual.chip import CHIP
from ascend_virtual.faults import TRANSFER, parse_fault
from ascend_virtual.modules import Contents, missing, provide, unavailable
from ascend_virtual.transfer import TransferEngine
from ascend_virtual.triton_writes import engine_kernels

_VERSION = "2.10.0.post4+virtual"
_OBJECTS_BETWEEN_COLLECTIONS = 20_000
_NO_TORCHAIR = 'it needs CANN. Set "enable_npugraph_ex": false in ascend_compilation_config.'
# torch-npu gives the types that torch lacks as ACL's numbers plus 256.
_ACL_DTYPES = {"hifloat8": 290, "float8_e8m0fnu": 293, "float4_e2m1fn_x2": 296}

_libraries = {name: torch.library.Library(name, "IMPL") for name in ("aten", "c10d")}


class Format(enum.IntEnum):
    ND = devices.ND
    FRACTAL_NZ = devices.FRACTAL_NZ


def _torchair(*names: str) -> Contents:
    return lambda: {name: unavailable(f"torchair's {name}", _NO_TORCHAIR) for name in names}


def _custom_operators() -> dict[str, Any]:
    vendor.register("_C_ascend")
    return {}


def _no_cuda_allocator() -> NoReturn:
    """The real module fails for want of CUDA's driver, with an error that vLLM does not catch."""
    raise ModuleNotFoundError("The virtual NPU has no vllm.cumem_allocator.", name="vllm.cumem_allocator")


# No build for 310P has this package.
_FLA: dict[str, Contents] = {
    "fla_npu": dict,
    "fla_npu.ops": dict,
    "fla_npu.ops.ascendc": vendor.fla_functions,
}
_MODULES: dict[str, Contents] = {
    "torch_npu._C": lambda: {
        "_weak_ref_tensor": torch.Tensor.detach,
        "_NPUTaskGroupHandle": graphs.TaskGroup,
    },
    "torch_npu._C._distributed_c10d": lambda: {"ProcessGroupHCCL": collectives.ProcessGroupHCCL},
    "torch_npu._inductor": dict,
    "torch_npu.dynamo": dict,
    "torch_npu.dynamo._deterministic_guard": lambda: {"install_npu_deterministic_level_guard": lambda: False},
    "torch_npu.op_plugin": dict,
    "torch_npu.op_plugin.atb": dict,
    "torch_npu.op_plugin.atb._atb_ops": lambda: {"_register_atb_extensions": partial(vendor.register, "atb")},
    "torch_npu.profiler": dict,
    "torch_npu.profiler.dynamic_profile": dict,
    "acl.rt": lambda: {"memcpy": unavailable("acl.rt.memcpy", "sleep mode needs CANN's allocator.")},
    "mooncake": dict,
    "mooncake.engine": lambda: {"TransferEngine": TransferEngine},
    "torchair": _torchair("CompilerConfig", "get_npu_backend", "register_replacement"),
    "torchair.core": dict,
    "torchair.core._concrete_graph": _torchair("_is_symlist"),
    "torchair.fx_summary": dict,
    "torchair.npu_fx_compiler": lambda: {
        **_torchair("_unpack_meta_list")(),
        "_NpuGraphConverter": type("_NpuGraphConverter", (), {}),
    },
    # vllm-ascend takes its family from this build product, and its published wheels all say A2.
    "vllm_ascend._build_info": lambda: {"__device_type__": CHIP.family},
    "vllm_ascend.vllm_ascend_C": _custom_operators,
    "vllm.cumem_allocator": _no_cuda_allocator,
}


def _route_accelerator_calls() -> None:
    """torch's device-neutral calls end in C++ stubs that know nothing of our streams."""
    for name in ("synchronize", "current_stream", "set_stream", "device_count", "empty_cache"):
        setattr(torch.accelerator, name, _forward(name))
    for name in ("memory_stats", "memory_reserved", "memory_allocated", "max_memory_allocated"):
        setattr(torch.accelerator, name, _forward(name))
    torch.accelerator.reset_peak_memory_stats = _forward("reset_peak_memory_stats")
    torch.accelerator.set_device_index = _forward("set_device")
    torch.accelerator.current_device_index = _forward("current_device")
    torch.accelerator.get_memory_info = _forward("mem_get_info")
    vars(torch.accelerator).update(empty_host_cache=_forward("empty_cache"))
    if schemas.installed_release() == "0.35.0rc1":  # Its V2 runner makes streams and events by these names.
        vars(torch).update(Stream=npu.Stream, Event=npu.Event)


def _forward(name: str) -> Any:
    """Return a new function each time, because Dynamo refuses one object under two of torch's names."""
    return lambda *args, **kwargs: getattr(npu, name)(*args, **kwargs)


def _share_cores() -> None:
    """Leave a core to the server's front end. A kernel's threads spin while one of them has no core."""
    if "OMP_NUM_THREADS" not in os.environ:
        torch.set_num_threads(max(1, (torch.get_num_threads() - 1) // CHIP.count))


def _install_triton(faults: list[str]) -> list[str]:
    """Returns the names of the Triton kernels that faults can be put on."""
    if CHIP.triton == "off" or importlib.util.find_spec("triton") is None:
        sys.modules.setdefault("triton", None)  # type: ignore[arg-type]  # This makes the import fail.
        return vendor.register_triton_kernels()
    when_imported("triton", lambda _: importlib.import_module("ascend_virtual.triton_backend").install())
    # As torch-npu does. Otherwise Dynamo traces into the launcher.
    vars(importlib.import_module("torch.utils._triton")).update(has_triton=lambda **_: True)
    if not faults:
        return []
    named = [name for fault in map(parse_fault, faults) for name in (fault.operator, fault.partner or "")]
    # A program that is not the engine has kernels of its own, which cannot be listed.
    return engine_kernels() or [name for name in named if name.startswith("triton::")]


def _spare_the_collector() -> None:
    """Much of the engine's start would go into looking for garbage among the modules that it imports.

    vLLM collects everything several times as it starts, and only then freezes its heap. So what is there
    before a worker is forked, or once the worker's class is imported, is frozen at once. It holds no tensor.
    """
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    when_imported("vllm.v1.engine.utils", lambda _: os.register_at_fork(before=gc.freeze))
    for worker in ("vllm_ascend.worker.worker", "vllm_ascend._310p.worker_310p"):
        when_imported(worker, lambda _: gc.freeze())


def install(torch_npu: ModuleType) -> None:
    _spare_the_collector()
    _setup_privateuseone_for_python_backend("npu", npu)
    provide(_MODULES if CHIP.family == "_310P" else _MODULES | _FLA)
    memory.ignore_pinning()
    _share_cores()
    torch.Generator = generators.Generator  # type: ignore[misc]
    _route_accelerator_calls()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # torch warns of any kernel that replaces another
        kernels = aten.install(_libraries["aten"]) + collectives.install(_libraries["c10d"])
    faults = json.loads(os.environ.get("ASCEND_VIRTUAL_FAULTS", "[]"))
    injection.arm(faults, [*kernels, *vendor.operator_names(), *_install_triton(faults), TRANSFER])
    vars(torch_npu).update(
        vendor.register("npu") | vendor.register("atb") | _ACL_DTYPES,
        atb=SimpleNamespace(**vendor.register("atb")),
        __path__=[],
        __version__=_VERSION,
        __getattr__=partial(missing, "torch_npu"),
        npu=npu,
        Format=Format,
    )
    sys.modules.update({"torch_npu.npu": npu, "torch_npu.npu.utils": npu.utils})
    for name in ("torch_npu._C._distributed_c10d", "torch_npu.profiler", "torchair.fx_summary"):
        importlib.import_module(name)
