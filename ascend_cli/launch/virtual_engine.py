"""The environments in which the official engine runs on the virtual NPU: their pins, places and building.

uv builds each one once, under a lock, and whole or not at all.
"""

import contextlib
import hashlib
import importlib
import os
import platform
import shutil
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ascend_cli.base import process
from ascend_cli.base.errors import AscendError, UsageError
from ascend_cli.base.folders import cache_folder
from ascend_cli.base.names import choose
from ascend_cli.base.secrets import redact
from ascend_cli.knowledge.releases import DEFAULT_RELEASE, RELEASES, known_release

PINS = Path(__file__).with_name("pins")
DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# The commit that the tests use. Without one, a start fails on a mirror that lists a commit it does not hold.
DEFAULT_REVISION = "12fd25f77366fa6b3b4b768ec3050bf629380bac"
# A build may fetch several gigabytes over a slow link. uv ends a stalled download by itself much sooner.
_BUILD_DEADLINE = 4 * 3600.0
_LAST_LINES = 11


@dataclass(frozen=True)
class VirtualEngine:
    release: str
    environ: Mapping[str, str] = field(default_factory=lambda: os.environ, repr=False, compare=False)
    """The environment variables that uv is given."""

    @property
    def requirements(self) -> Path:
        return PINS / self.release / "requirements.txt"

    @property
    def overrides(self) -> Path:
        return PINS / self.release / "overrides.txt"

    @property
    def excludes(self) -> Path:
        return PINS / self.release / "excludes.txt"

    @property
    def npugraph_ex(self) -> Path:
        """It pins the wheel of torch-npu that holds this compiler. An older release has no such file."""
        return PINS / self.release / "npugraph_ex.txt"

    @property
    def pythons(self) -> tuple[str, ...]:
        return known_release(self.release).virtual_pythons

    @property
    def python_minor(self) -> int:
        """The minor version of our own Python if the release supports it, else the newest that it does."""
        minors = [int(python.partition(".")[2]) for python in self.pythons]
        return sys.version_info.minor if sys.version_info.minor in minors else minors[-1]

    @property
    def folder(self) -> Path:
        """The folder is named after all that decides its contents, so new pins get a new one."""
        backend = self.environ.get("UV_TORCH_BACKEND", "")
        digest = hashlib.sha256(f"{platform.machine()} {backend}".encode())
        for listing in (self.requirements, self.overrides, self.excludes, self.npugraph_ex):
            digest.update(listing.read_bytes() if listing.exists() else b"")
        return cache_folder() / "engines" / f"{self.release}-py3.{self.python_minor}-{digest.hexdigest()[:8]}"

    @property
    def python(self) -> Path:
        return self.folder / "bin" / "python"

    @property
    def site_packages(self) -> Path:
        return self.folder / "lib" / f"python3.{self.python_minor}" / "site-packages"

    @property
    def seal(self) -> Path:
        """A build writes this file last, so an environment without it was interrupted."""
        return self.folder / "complete"

    @property
    def is_built(self) -> bool:
        return self.seal.exists() and self.python.exists()


def virtual_engine(release: str | None = None, environ: Mapping[str, str] = os.environ) -> VirtualEngine:
    engines = {r.version: VirtualEngine(r.version, environ) for r in RELEASES if r.virtual_pythons}
    return choose((release or DEFAULT_RELEASE).removeprefix("v"), engines, "virtual engine")


def build(engine: VirtualEngine, on_progress: Callable[[str], None] = lambda _: None) -> None:
    if engine.is_built:
        return
    if sys.platform != "linux":
        raise UsageError("The virtual NPU needs Linux.", "Use a Linux container, or plan with --dry-run.")
    uv = _find_uv(engine.environ)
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


def _find_uv(environ: Mapping[str, str]) -> str:
    with contextlib.suppress(ImportError, FileNotFoundError):
        return str(importlib.import_module("uv").find_uv_bin())
    if found := shutil.which("uv", path=environ.get("PATH")):
        return found
    raise UsageError(
        "--virtual needs uv to build the engine's environment, and uv is not installed.",
        "Run: pip install uv (the `virtual` extra brings it).",
    )


@contextlib.contextmanager
def _alone(path: Path, on_progress: Callable[[str], None]) -> Iterator[None]:
    # Imported late, since a dry run builds nothing.
    from filelock import FileLock, Timeout

    lock = FileLock(path)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        on_progress("waiting for another `ascend` that is building it")
        try:
            lock.acquire(timeout=_BUILD_DEADLINE)
        except Timeout:
            raise AscendError(
                f"Another process has held {path} for hours.", "End it, and try again."
            ) from None
    try:
        yield
    finally:
        lock.release()


def _install(engine: VirtualEngine, uv: str, on_progress: Callable[[str], None]) -> None:
    shutil.rmtree(engine.folder, ignore_errors=True)
    install = [
        *(uv, "pip", "install", "--python", str(engine.python), "--compile-bytecode"),
        *("--only-binary", "vllm", "--only-binary", "vllm-ascend"),
        # uv splits these options' values at spaces, which a URL has none of.
        *("--requirements", str(engine.requirements)),
        *("--overrides", engine.overrides.as_uri(), "--excludes", engine.excludes.as_uri()),
    ]
    try:
        _create(engine, uv, on_progress)
        _run(install, engine, on_progress)
        if engine.npugraph_ex.exists():
            _unpack_npugraph_ex(engine, uv, on_progress)
        engine.seal.touch()
    finally:
        if not engine.seal.exists():
            shutil.rmtree(engine.folder, ignore_errors=True)


def _create(engine: VirtualEngine, uv: str, on_progress: Callable[[str], None]) -> None:
    ours, wanted = f"3.{sys.version_info.minor}", f"3.{engine.python_minor}"
    base = sys.executable if ours == wanted else wanted
    try:
        _run([uv, "venv", "--no-project", "--python", base, str(engine.folder)], engine, on_progress)
    except AscendError as error:
        if ours == wanted:
            raise
        age = "old" if sys.version_info.minor < engine.python_minor else "new"
        raise UsageError(
            f"Python {ours} is too {age} for the virtual engine {engine.release}, which needs "
            f"{' or '.join(engine.pythons)}, and uv could not get Python {wanted}.",
            f"Install Python {wanted}, or choose another release with --engine.",
        ) from error


def _unpack_npugraph_ex(engine: VirtualEngine, uv: str, on_progress: Callable[[str], None]) -> None:
    """The rest of torch-npu needs CANN, and would take the place of the virtual NPU."""
    wheel = engine.folder / "torch-npu"
    unpack = [
        *(uv, "pip", "install", "--python", str(engine.python), "--target", str(wheel)),
        *("--no-deps", "--only-binary", ":all:", "--requirements", str(engine.npugraph_ex)),
    ]
    _run(unpack, engine, on_progress)
    (wheel / "torch_npu/dynamo/npugraph_ex").rename(engine.site_packages / "npugraph_ex")
    shutil.rmtree(wheel)


def _run(argv: list[str], engine: VirtualEngine, on_progress: Callable[[str], None]) -> None:
    env = {**engine.environ, "NO_COLOR": "1"}
    if "PIP_INDEX_URL" in env and "UV_INDEX_URL" not in env:
        env.setdefault("UV_DEFAULT_INDEX", env["PIP_INDEX_URL"])
    # uv would read the settings of whatever project the user stands in.
    folder = engine.folder.parent
    done = process.run(argv, _BUILD_DEADLINE, env, folder, lambda line: on_progress(redact(line.strip())))
    if not done.ok:
        said = done.stdout.splitlines()[-_LAST_LINES:]
        raise AscendError(
            "uv could not build the virtual engine:\n" + redact("\n".join(said)),
            "It needs 10 GB free and a package index: name a mirror in UV_DEFAULT_INDEX, or a folder of "
            "wheels in UV_FIND_LINKS. UV_TORCH_BACKEND=cpu makes the download much smaller.",
        )
