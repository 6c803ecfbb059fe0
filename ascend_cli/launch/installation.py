"""What an interpreter has installed, and how it is given our runtime. Nothing of it is imported."""

import functools
import hashlib
import importlib.util
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import Version

from ascend_cli import __version__
from ascend_cli.base.errors import AscendError, UsageError
from ascend_cli.base.folders import cache_folder
from ascend_cli.base.process import SAY
from ascend_cli.hardware.families import Family, family_of
from ascend_cli.hardware.host import Host
from ascend_cli.knowledge.releases import Release, identify, installed_release, is_informative, vllm_version
from ascend_cli.knowledge.versions import parse_version
from ascend_cli.launch.release_source import likest_release, read_source, with_own_features

ENGINE_PACKAGES = ("vllm", "vllm-ascend", "torch", "torch-npu", "triton-ascend", "transformers")
"""Those whose versions a run reports."""
_PACKAGES = (
    *("vllm", "vllm-ascend", "torch", "torch-npu", "triton", "triton-ascend"),
    *("transformers", "modelscope", "ray", "vllm-omni", "ascend-npu-cli"),
)
_MODULES = ("vllm", "vllm_ascend", "torch_npu", "ascend_runtime")
# A checkout in the working folder, as in the official image, must not pass for the installed package.
_PROBE = f"""
import sys
sys.path[:] = [entry for entry in sys.path if entry]
{SAY}
import importlib.metadata, importlib.util, platform, sysconfig
versions, folders = dict(), dict()
for name in {_PACKAGES!r}:
    try:
        versions[name] = importlib.metadata.version(name)
    except importlib.metadata.PackageNotFoundError:
        pass
for name in {_MODULES!r}:
    spec = importlib.util.find_spec(name)
    if spec and spec.origin:
        folders[name] = spec.origin
say([platform.python_version(), sysconfig.get_path("scripts"), versions, folders])
"""
_DEADLINE = 60.0
PLUGIN = "ascend_cli"

_STAGED_METADATA = f"Metadata-Version: 2.1\nName: ascend-npu-cli\nVersion: {__version__}\n"
_ENTRY_POINTS = f"[vllm.general_plugins]\n{PLUGIN} = ascend_runtime.plugin:register\n"
# A search plans many launches, so each interpreter is asked once for each value of these variables.
_PROBED_WITH = ("PYTHONPATH", "VLLM_VERSION")
_probed: dict[tuple[Path, tuple[str | None, ...]], "Installation"] = {}


@dataclass(frozen=True)
class Installation:
    python: Path
    python_version: str
    scripts: Path
    # The versions by distribution name, such as `torch-npu`. What is not installed is absent.
    versions: Mapping[str, str]
    # The folders of `vllm`, `vllm_ascend`, `torch_npu` and `ascend_runtime`.
    folders: Mapping[str, Path]
    # VLLM_VERSION, by which an image names a vLLM that was built without its tags.
    claimed_vllm: str | None = None

    @functools.cached_property
    def release(self) -> Release | None:
        if not (version := self.versions.get("vllm-ascend")):
            return None
        vllm = vllm_version(self.versions.get("vllm"), self.claimed_vllm)
        release = installed_release(version, vllm)
        if release.build is None:
            return release
        build, folder = Version(release.build), self.folders.get("vllm_ascend")
        if folder and identify(build, vllm) is None and (like := likest_release(folder)):
            release = replace(like, build=release.build)
        own = parse_version(self.versions.get("vllm", ""))
        if release.is_known and own and not is_informative(own):
            # A vLLM whose version says nothing cannot be the wrong one.
            release = replace(release, vllm=own.public)
        return with_own_features(release, self.folders)

    def source(self, module: str, path: str) -> str:
        return read_source(self.folders, module, path)

    @property
    def built_for(self) -> Family | None:
        """The family that vllm-ascend was built for.

        It reads that from this file, never from the hardware.
        """
        text = self.source("vllm_ascend", "_build_info.py")
        found = dict(re.findall(r"""^__(device_type|soc_version)__\s*=\s*['"]([^'"]+)""", text, re.MULTILINE))
        if "device_type" in found:
            return next((f for f in Family if f.capabilities.build_type == found["device_type"]), None)
        return family_of(found.get("soc_version", ""))


def read_installation(python: str | Path | None, machine: Host) -> Installation:
    """What `python` has installed. By default that is our interpreter, or that of the `vllm` on PATH."""
    if python is not None:
        key = _interpreter(str(python), machine), tuple(map(machine.environ.get, _PROBED_WITH))
        if key not in _probed:
            _probed[key] = _probe(key[0], machine)
        return _probed[key]
    ours = read_installation(sys.executable, machine)
    if "vllm-ascend" not in ours.versions and (other := _interpreter_of_vllm(machine)):
        theirs = read_installation(other, machine)
        if "vllm-ascend" in theirs.versions:
            return theirs
    return ours


def packages_in(sites: Sequence[Path]) -> dict[str, str]:
    """The versions in these folders, from the names of their metadata folders. The first folder wins."""
    folders = (folder for site in reversed(sites) for folder in site.glob("*-*.dist-info"))
    parts = (folder.name.removesuffix(".dist-info").partition("-") for folder in folders)
    return {canonicalize_name(name): version for name, _, version in parts}


def package_folder(name: str) -> Path:
    spec = importlib.util.find_spec(name)
    if spec is None or spec.origin is None:
        raise AscendError(f"This installation of ascend lacks {name}.", "Install ascend-npu-cli again.")
    return Path(spec.origin).parent


def python_path(virtual: bool, inherited: str | None) -> str:
    """A PYTHONPATH with the runtime first. Without `virtual`, the virtual NPU cannot even be imported."""
    names = ("ascend_runtime", "ascend_virtual") if virtual else ("ascend_runtime",)
    packages = [package_folder(name) for name in names]
    digest = hashlib.sha256(f"{packages} {_STAGED_METADATA} {_ENTRY_POINTS}".encode()).hexdigest()[:8]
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


def _interpreter(typed: str, machine: Host) -> Path:
    path = machine.user_path(typed)
    found = machine.which(str(path / "bin" / "python" if path.is_dir() else path if "/" in typed else typed))
    if not found:
        raise UsageError(
            f"There is no interpreter at {typed}.",
            "Give --python the `python` of the environment that has vLLM.",
        )
    # The link is not resolved, because a virtual environment is known by its place.
    return Path(found).absolute()


def _interpreter_of_vllm(machine: Host) -> str | None:
    if not (script := machine.which("vllm")):
        return None
    with Path(script).open("rb") as file:
        match = re.match(rb"#!\s*(/\S*python[\d.]*)\s", file.read(512))
    return shutil.which(os.fsdecode(match[1]) if match else Path(script).with_name("python"))


def _probe(python: Path, machine: Host) -> Installation:
    answer = machine.run([python, "-c", _PROBE], _DEADLINE)
    if not answer.results:
        raise UsageError(
            f"{python} {'is not a Python interpreter' if answer.ok else answer.failure}.",
            "Give --python the `python` of the environment that has vLLM.",
        )
    version, scripts, versions, origins = answer.results[0]
    folders = {name: Path(origin).parent for name, origin in origins.items()}
    return Installation(
        python, version, Path(scripts), versions, folders, machine.environ.get("VLLM_VERSION")
    )


def _stage(packages: list[Path], folder: Path) -> None:
    folder.parent.mkdir(parents=True, exist_ok=True)
    draft = Path(tempfile.mkdtemp(dir=folder.parent))
    draft.chmod(0o755)
    for package in packages:
        (draft / package.name).symlink_to(package)
    metadata = draft / f"ascend_npu_cli-{__version__}.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text(_STAGED_METADATA)
    (metadata / "entry_points.txt").write_text(_ENTRY_POINTS)
    try:
        draft.rename(folder)
    except OSError:
        shutil.rmtree(draft)
        if not folder.exists():
            raise
