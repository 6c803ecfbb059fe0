"""Collecting what explains a failure, before the engine is killed. Every step has a deadline."""

import contextlib
import os
import platform
import re
import shutil
import sys
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import psutil

from ascend_cli import __version__
from ascend_cli.base import process
from ascend_cli.base.errors import AscendError
from ascend_cli.base.folders import LAUNCH
from ascend_cli.base.process import Completed
from ascend_cli.base.secrets import redact
from ascend_cli.base.text import LONGEST_LINE, tail
from ascend_cli.hardware.detect import find_npu_smi
from ascend_cli.hardware.host import Host, read_software
from ascend_cli.launch.installation import read_installation
from ascend_cli.logs import explain
from ascend_cli.monitor.handle import Engine
from ascend_cli.monitor.outcome import Evidence
from ascend_runtime.recorder.suspects import rank_states
from ascend_runtime.stacks import collect_stacks

_PLOG_BYTES, _PLOG_LINES = 8 << 20, 60
_PLOG_NAME = re.compile(r"(?:plog|device)-(\d+)_.*\.log")


def copy_plog(engine: Engine, copy: Path) -> str:
    """Joins this engine's files into `copy`, and gives their first errors: later ones are often knock-on."""
    pids = {*engine.pids(), *(report.pid for report in engine.reports())}
    began, parts = (engine.folder / LAUNCH).stat().st_mtime, []
    for path in sorted(_plog_root(engine.launch.environment).rglob("*-*_*.log")):
        name = _PLOG_NAME.fullmatch(path.name)
        with contextlib.suppress(OSError):
            # A container's pids repeat from one run to the next.
            if name and int(name[1]) in pids and path.stat().st_mtime >= began:
                parts.append(f"===== {path} =====\n{redact(tail(path, _PLOG_BYTES), engine.launch.secrets)}")
    if not parts:
        return ""
    copy.write_text(text := "\n".join(parts), encoding="utf-8")
    lines = [line[:LONGEST_LINE] for line in text.splitlines()]
    return "\n".join(
        [line for line in lines if line.startswith("[ERROR]")][:_PLOG_LINES] or lines[-_PLOG_LINES:]
    )


def _plog_root(env: Mapping[str, str]) -> Path:
    if moved := env.get("ASCEND_PROCESS_LOG_PATH"):
        return Path(moved)
    if work := env.get("ASCEND_WORK_PATH"):
        return Path(work) / "log"
    return Path(env.get("HOME") or Path.home()) / "ascend" / "log"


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


def _spy(program: str, pid: int, native: bool) -> Completed:
    """Native frames are not to be had on every platform."""
    argv = [program, "dump", "--pid", str(pid), "--native" if native else "--nonblocking"]
    done = process.run(argv, _SPY_DEADLINE, os.environ)
    return _spy(program, pid, False) if native and not done.ok and not done.timed_out else done


_DEADLINE = 10.0
_LOG_LINES, _MOST_STACKS = 150, 6
_PACKAGES = ("vllm", "vllm-ascend", "torch", "torch-npu", "triton-ascend", "transformers")


def describe(engine: Engine) -> Evidence:
    """The launch and its versions, which a pass reports too."""
    launch, mode = engine.launch, engine.graph_mode()
    facts = {"Model": launch.served_model, "Chip": f"{'virtual ' * launch.virtual}{launch.soc.name}"}
    facts["Graph mode"] = f"{mode.name} in effect" if mode else f"{launch.graph_mode.name} planned"
    facts["Fallbacks"] = (
        ", ".join(f"{op}={tier.value}" for op, tier in launch.plan.fallbacks.items()) or "none"
    )
    if launch.options.faults:
        facts["Injected faults"] = "; ".join(launch.options.faults)
    facts["vllm-ascend"] = launch.release.version
    with contextlib.suppress(AscendError):
        installed = read_installation(launch.target.python)
        facts |= {name: installed.versions[name] for name in _PACKAGES if name in installed.versions}
        facts["Python"] = installed.python_version
    if not launch.virtual:
        facts |= {f"{name} version": text for name, text in read_software(Host.current()).versions.items()}
    facts |= {"System": platform.platform(), "ascend": __version__}
    target = tuple(launch.options.to_arguments())
    return Evidence(facts, launch.virtual, target, redact(launch.command_line(), launch.secrets))


def collect(engine: Engine) -> Evidence:
    """Also writes it, uncut, to `evidence/` in the engine's folder."""
    folder, launch = engine.folder / "evidence", engine.launch
    folder.mkdir(exist_ok=True)
    # Before any signal: it could end a wait in the driver, and so change what the recorder shows.
    ranks = tuple(rank_states(engine.reports_folder))
    with ThreadPoolExecutor() as pool:
        asked, described = pool.submit(_npu_smi, launch.virtual), pool.submit(describe, engine)
        stacks, stacks_missing = take_stacks(engine, [state.report.pid for state in ranks])
    (npu_smi, npu_smi_missing), held = asked.result(), described.result()
    plog = copy_plog(engine, folder / "plog.log")
    recordings = {
        str(state): "\n".join(f"{entry.time:.6f} stream {entry.stream} {entry.call}" for entry in state.tail)
        for state in ranks
    }
    files = {
        "stacks.txt": _under_headings(stacks),
        "recorder.txt": _under_headings(recordings),
        "npu-smi.txt": npu_smi,
        "versions.txt": "".join(f"{name}: {value}\n" for name, value in held.facts.items()),
    }
    for name, text in files.items():
        if text:
            (folder / name).write_text(redact(text, launch.secrets), encoding="utf-8", errors="replace")
    missing = (
        "" if ranks else "No flight recording, so no suspects. Use --record device.",
        stacks_missing,
        "" if plog or launch.virtual else "No plog was found for these processes.",
        npu_smi_missing,
    )
    return replace(
        held,
        npu_smi=npu_smi,
        ranks=ranks,
        stacks=dict(list(stacks.items())[:_MOST_STACKS]),
        log_tail=tail(engine.log_path, 200_000, _LOG_LINES),
        plog=plog,
        findings=(*explain.explain(engine.log_path), *explain.explain(folder / "plog.log")),
        missing=tuple(filter(None, missing)),
    )


def _under_headings(texts: Mapping[str, str]) -> str:
    return "\n".join(f"===== {heading} =====\n{text}" for heading, text in texts.items())


def _npu_smi(virtual: bool) -> tuple[str, str]:
    """Its table, and what went wrong. It often hangs with the device."""
    if virtual:
        return "", ""
    host = Host.current()
    if not (program := find_npu_smi(host)):
        return "", "npu-smi was not found."
    done = host.run([program, "info"], min(host.timeout, _DEADLINE))
    return done.output, "" if done.ok else f"npu-smi {done.failure}."
