"""Real third-party wheels, unpacked once into the cache and never installed into the test environment."""

import fcntl
import functools
import hashlib
import mmap
import re
import shutil
import subprocess
import sys
from pathlib import Path

from uv import find_uv_bin

from ascend_cli.base.folders import cache_folder

INSTALL_SECONDS = 600
TORCH_NPU = "torch-npu==2.10.0.post4"
RAY = ("ray==2.48.0", "msgpack==1.1.1")
_NPU, _ATB = "torch_npu/lib/libtorch_npu.so", "torch_npu/lib/libop_plugin_atb.so"
_CUSTOM = "vllm_ascend/vllm_ascend_C*.so"
# Where each release's schemas are registered, by namespace. A second library supplies what 0.18 still calls.
RELEASE_LIBRARIES = {
    "0.23.0": {
        "npu": [(TORCH_NPU, _NPU)],
        "atb": [(TORCH_NPU, _ATB)],
        "_C_ascend": [("vllm-ascend==0.23.0", _CUSTOM), ("vllm-ascend==0.19.1rc1", _CUSTOM)],
    },
    "0.35.0rc1": {
        "npu": [("torch-npu==2.13.0", _NPU)],
        # The ATB library of torch-npu 2.13.0 does not hold its schemas as whole strings.
        "atb": [(TORCH_NPU, _ATB)],
        "_C_ascend": [("vllm-ascend==0.35.0rc1", _CUSTOM)],
    },
}
# The same for all releases together. The oldest comes first.
VENDOR_LIBRARIES = {
    namespace: list(
        dict.fromkeys(each for release in RELEASE_LIBRARIES.values() for each in release[namespace])
    )
    for namespace in ("npu", "atb", "_C_ascend")
}


def wheel_site(*requirements: str) -> Path:
    """A folder for `sys.path` that holds exactly these pinned wheels, without their dependencies."""
    key = hashlib.sha256(repr((sorted(requirements), sys.version_info[:2])).encode()).hexdigest()[:12]
    site = cache_folder() / "test-wheels" / f"{requirements[0].replace('==', '-')}-{key}"
    site.parent.mkdir(parents=True, exist_ok=True)
    with site.with_name(f"{site.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not site.is_dir():
            partial = site.with_name(f"{site.name}.partial")
            shutil.rmtree(partial, ignore_errors=True)
            install = [find_uv_bin(), "pip", "install", "--quiet", "--no-deps", "--only-binary", ":all:"]
            command = [*install, "--python", sys.executable, "--target", str(partial), *requirements]
            subprocess.run(command, check=True, timeout=INSTALL_SECONDS)
            partial.rename(site)
    return site


@functools.cache
def registered_schemas(requirement: str, pattern: str) -> dict[str, str]:
    """The schemas of a library by their overloads' names. They lie in it as plain strings."""
    (path,) = wheel_site(requirement).glob(pattern)
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        found = re.findall(rb"\0([\w.]+)(\( *(?:Tensor|int|SymInt|str|\))[ -~]*?-> [ -~]*)(?=\0)", data)
    return {name.decode(): re.sub(" +", " ", (name + rest).decode()) for name, rest in found}
