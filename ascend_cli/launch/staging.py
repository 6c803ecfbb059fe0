"""Gives another interpreter our runtime and its vLLM entry point, and none of our other dependencies."""

import hashlib
import importlib.util
import os
import shutil
import tempfile
from pathlib import Path

from ascend_cli import __version__
from ascend_cli.errors import AscendError
from ascend_cli.folders import cache_folder

PLUGIN = "ascend_cli"

_METADATA = f"Metadata-Version: 2.1\nName: ascend-npu-cli\nVersion: {__version__}\n"
_ENTRY_POINTS = f"[vllm.general_plugins]\n{PLUGIN} = ascend_runtime.plugin:register\n"


def package_folder(name: str) -> Path:
    spec = importlib.util.find_spec(name)
    if spec is None or spec.origin is None:
        raise AscendError(f"This installation of ascend lacks {name}.", "Install ascend-npu-cli again.")
    return Path(spec.origin).parent


def python_path(virtual: bool, inherited: str | None) -> str:
    """A PYTHONPATH with the runtime first. Without `virtual`, the virtual NPU cannot even be imported."""
    packages = [package_folder(name) for name in ("ascend_runtime", "ascend_virtual")[: 1 + virtual]]
    digest = hashlib.sha256(f"{packages} {_METADATA} {_ENTRY_POINTS}".encode()).hexdigest()[:8]
    folder = cache_folder() / "runtimes" / digest
    try:
        if not folder.exists():
            _stage(packages, folder)
    except OSError as error:
        raise AscendError(
            f"Cannot write to {folder.parent}: {error.strerror}.",
            "Set XDG_CACHE_HOME to a folder that you own.",
        ) from error
    ours = [folder, packages[1] / "standins"] if virtual else [folder]
    return os.pathsep.join(map(str, filter(None, [*ours, inherited])))


def _stage(packages: list[Path], folder: Path) -> None:
    folder.parent.mkdir(parents=True, exist_ok=True)
    draft = Path(tempfile.mkdtemp(dir=folder.parent))
    draft.chmod(0o755)
    for package in packages:
        (draft / package.name).symlink_to(package)
    metadata = draft / f"ascend_npu_cli-{__version__}.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text(_METADATA)
    (metadata / "entry_points.txt").write_text(_ENTRY_POINTS)
    try:
        draft.rename(folder)
    except OSError:
        shutil.rmtree(draft)
        if not folder.exists():
            raise
