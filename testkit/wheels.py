"""Real third-party wheels, unpacked once into the cache and never installed into the test environment."""

import fcntl
import hashlib
import shutil
import subprocess
import sys
from pathlib import Path

from uv import find_uv_bin

from ascend_cli.base.folders import cache_folder

INSTALL_SECONDS = 600
TORCH_NPU = "torch-npu==2.10.0.post4"
# Where the schemas of each namespace are registered.
VENDOR_LIBRARIES = {
    "npu": [(TORCH_NPU, "torch_npu/lib/libtorch_npu.so")],
    "atb": [(TORCH_NPU, "torch_npu/lib/libop_plugin_atb.so")],
    "_C_ascend": [
        (f"vllm-ascend=={release}", "vllm_ascend/vllm_ascend_C*.so") for release in ("0.23.0", "0.19.1rc1")
    ],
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
