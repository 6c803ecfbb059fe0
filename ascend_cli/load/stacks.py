"""Where each of an engine's processes stands: by faulthandler where it registered, and by py-spy."""

import contextlib
import shutil
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from ascend_cli import subprocesses
from ascend_cli.engine.server import Engine
from ascend_runtime.stacks import collect_stacks

_SPY_DEADLINE = 3.0
# Native frames show the driver's call, and are worth their time for the likeliest ranks only.
_NATIVE_RANKS = 2


def take_stacks(engine: Engine, likeliest: Sequence[int]) -> tuple[dict[str, str], str]:
    """Stacks by process, those of the `likeliest` pids first; and a sentence on what is missing."""
    names, dumped = _process_names(engine), collect_stacks(engine.reports_folder)
    program = shutil.which("py-spy") or shutil.which("py-spy", path=Path(sys.executable).parent)
    native = likeliest[:_NATIVE_RANKS]
    wanted = [pid for pid in names if program and (pid in native or pid not in dumped)]
    with ThreadPoolExecutor(8) as pool:
        spied = dict(
            zip(wanted, pool.map(lambda pid: _spy(str(program), pid, pid in native), wanted), strict=True)
        )
    stacks = {}
    for pid in dict.fromkeys([*likeliest, *names, *dumped]):
        who = names.get(pid, f"pid {pid}")
        if pid in dumped:
            stacks[who] = dumped[pid]
        if pid in spied and spied[pid].ok:
            stacks[f"{who}, by py-spy"] = spied[pid].stdout
    if not names:
        return stacks, "No stacks: the engine's processes had ended."
    if not program:
        return stacks, "py-spy is not installed, so there are no native stacks: pip install py-spy."
    return stacks, next((f"py-spy {done.failure}" for done in spied.values() if not done.ok), "")


def _process_names(engine: Engine) -> dict[int, str]:
    """The engine's own processes, less multiprocessing's helpers and the workers' compilers."""
    ranks = {report.pid: report.rank for report in engine.reports()}
    names = {}
    for at, pid in enumerate(engine.pids()):
        with contextlib.suppress(psutil.Error):
            title = psutil.Process(pid).name()
            if at == 0 or pid in ranks or title.startswith("VLLM::"):
                role = "the API server" if at == 0 else title
                names[pid] = f"{role if ranks.get(pid) is None else f'rank {ranks[pid]}'} (pid {pid})"
    return names


def _spy(program: str, pid: int, native: bool) -> subprocesses.Completed:
    """Native frames are not to be had on every platform."""
    argv = [program, "dump", "--pid", str(pid), "--native" if native else "--nonblocking"]
    done = subprocesses.run(argv, _SPY_DEADLINE)
    return _spy(program, pid, False) if native and not done.ok and not done.timed_out else done
