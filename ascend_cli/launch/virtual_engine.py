"""The environments in which the official engine runs on the virtual NPU: their pins and places."""

import hashlib
import os
import platform
import sys
from dataclasses import dataclass
from pathlib import Path

from ascend_cli.folders import cache_folder
from ascend_cli.launch.releases import DEFAULT_RELEASE
from ascend_cli.names import choose

PINS = Path(__file__).with_name("pins")
DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

# The minor versions of Python 3 for which the release has wheels.
_PYTHON_MINORS = {"0.23.0": range(10, 13), "0.18.0rc1": range(10, 12)}


@dataclass(frozen=True)
class VirtualEngine:
    release: str

    @property
    def requirements(self) -> Path:
        return PINS / self.release / "requirements.txt"

    @property
    def overrides(self) -> Path:
        return PINS / self.release / "overrides.txt"

    @property
    def excludes(self) -> Path:
        return PINS / "excludes.txt"

    @property
    def python_minor(self) -> int:
        """Ours where the release has wheels for it, else the newest that it has."""
        minors = _PYTHON_MINORS[self.release]
        return sys.version_info.minor if sys.version_info.minor in minors else minors[-1]

    @property
    def folder(self) -> Path:
        """Named after all that decides its contents, so that new pins get a new environment."""
        digest = hashlib.sha256(f"{platform.machine()} {os.environ.get('UV_TORCH_BACKEND', '')}".encode())
        for listing in (self.requirements, self.overrides, self.excludes):
            digest.update(listing.read_bytes())
        return cache_folder() / "engines" / f"{self.release}-py3.{self.python_minor}-{digest.hexdigest()[:8]}"

    @property
    def python(self) -> Path:
        return self.folder / "bin" / "python"

    @property
    def seal(self) -> Path:
        """Written last: an environment without it is the remains of an interrupted build."""
        return self.folder / "complete"

    @property
    def is_built(self) -> bool:
        return self.seal.exists() and self.python.exists()


def virtual_engine(release: str | None = None) -> VirtualEngine:
    engines = {name: VirtualEngine(name) for name in _PYTHON_MINORS}
    return choose((release or DEFAULT_RELEASE).removeprefix("v"), engines, "virtual engine")
