"""The environments in which the official engine runs on the virtual NPU: their pins, places and building.

uv builds each one once, under a lock, and whole or not at all.
"""

import contextlib
import fcntl
import hashlib
import importlib
import os
import platform
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from ascend_cli.base import process
from ascend_cli.base.errors import AscendError, UsageError
from ascend_cli.base.folders import cache_folder
from ascend_cli.base.names import choose
from ascend_cli.base.secrets import redact
from ascend_cli.knowledge.releases import DEFAULT_RELEASE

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


# Several gigabytes over a slow link. uv ends a stalled download by itself much sooner.
_BUILD_DEADLINE = 4 * 3600.0
_POLL = 0.25
_LAST_LINES = 11


def build(engine: VirtualEngine, on_progress: Callable[[str], None] = lambda _: None) -> None:
    if engine.is_built:
        return
    if sys.platform != "linux":
        raise UsageError("The virtual NPU needs Linux.", "Use a Linux container, or plan with --dry-run.")
    uv = _find_uv()
    try:
        engine.folder.parent.mkdir(parents=True, exist_ok=True)
        with _alone(Path(f"{engine.folder}.lock"), on_progress):
            if not engine.is_built:
                _install(engine, uv, on_progress)
    except OSError as error:
        raise AscendError(
            f"Cannot build the virtual engine in {engine.folder}: {error.strerror}.",
            "Set XDG_CACHE_HOME to a folder that you can write to, with 10 GB free.",
        ) from error


def _find_uv() -> str:
    with contextlib.suppress(ImportError, FileNotFoundError):
        return str(importlib.import_module("uv").find_uv_bin())
    if found := shutil.which("uv"):
        return found
    raise UsageError(
        "--virtual needs uv to build the engine's environment, and uv is not installed.",
        "Run: pip install uv (the `virtual` extra brings it).",
    )


@contextlib.contextmanager
def _alone(path: Path, on_progress: Callable[[str], None]) -> Iterator[None]:
    deadline = time.monotonic() + _BUILD_DEADLINE
    with path.open("w") as lock:
        while True:
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            if time.monotonic() > deadline:
                raise AscendError(f"Another process has held {path} for hours.", "End it, and try again.")
            on_progress("waiting for another `ascend` that is building it")
            time.sleep(_POLL)
        yield


def _install(engine: VirtualEngine, uv: str, on_progress: Callable[[str], None]) -> None:
    shutil.rmtree(engine.folder, ignore_errors=True)
    base = sys.executable if engine.python_minor == sys.version_info.minor else f"3.{engine.python_minor}"
    create = [uv, "venv", "--no-project", "--python", base, str(engine.folder)]
    install = [
        *(uv, "pip", "install", "--python", str(engine.python), "--compile-bytecode"),
        *("--only-binary", "vllm", "--only-binary", "vllm-ascend"),
        # uv splits these options' values at spaces, which a URL has none of.
        *("--requirements", str(engine.requirements)),
        *("--overrides", engine.overrides.as_uri(), "--excludes", engine.excludes.as_uri()),
    ]
    try:
        for argv in (create, install):
            _run(argv, engine.folder.parent, on_progress)
        engine.seal.touch()
    finally:
        if not engine.seal.exists():
            shutil.rmtree(engine.folder, ignore_errors=True)


def _run(argv: list[str], folder: Path, on_progress: Callable[[str], None]) -> None:
    env = {**os.environ, "NO_COLOR": "1"}
    if "PIP_INDEX_URL" in env and "UV_INDEX_URL" not in env:
        env.setdefault("UV_DEFAULT_INDEX", env["PIP_INDEX_URL"])
    # uv would read the settings of whatever project the user stands in.
    done = process.run(argv, _BUILD_DEADLINE, env, folder, lambda line: on_progress(redact(line.strip())))
    if not done.ok:
        said = done.stdout.splitlines()[-_LAST_LINES:]
        raise AscendError(
            "uv could not build the virtual engine:\n" + redact("\n".join(said)),
            "It needs 10 GB free and a package index: name a mirror in UV_DEFAULT_INDEX, or a folder of "
            "wheels in UV_FIND_LINKS. UV_TORCH_BACKEND=cpu makes the download much smaller.",
        )
