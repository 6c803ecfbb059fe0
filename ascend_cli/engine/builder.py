"""Builds a virtual engine's environment with uv: once, by one builder at a time, and whole or not at all."""

import collections
import contextlib
import fcntl
import importlib
import os
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from ascend_cli.engine.process import Supervised
from ascend_cli.errors import AscendError, UsageError
from ascend_cli.launch.virtual_engine import VirtualEngine
from ascend_cli.secrets import redact

# Several gigabytes over a slow link. uv ends a stalled download by itself much sooner.
_DEADLINE = 4 * 3600.0
_POLL = 0.25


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
    deadline = time.monotonic() + _DEADLINE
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
    deadline = time.monotonic() + _DEADLINE
    said = collections.deque(["starting uv"], maxlen=12)
    # uv would read the settings of whatever project the user stands in.
    with Supervised(argv, env, said.append, cwd=folder) as uv:
        while (status := uv.wait(_POLL)) is None and time.monotonic() < deadline:
            on_progress(redact(said[-1].strip()))
    if status != 0:
        raise AscendError(
            "uv could not build the virtual engine:\n" + redact("\n".join(list(said)[1:])),
            "It needs 10 GB free and a package index: name a mirror in UV_DEFAULT_INDEX, or a folder of "
            "wheels in UV_FIND_LINKS. UV_TORCH_BACKEND=cpu makes the download much smaller.",
        )
