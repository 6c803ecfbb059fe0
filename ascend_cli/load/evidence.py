"""Collecting what explains a failure, before the engine is killed. Every step has a deadline."""

import contextlib
import os
import platform
import re
import shutil
import sys
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import psutil

from ascend_cli import __version__, diagnosis, subprocesses, textfile
from ascend_cli.engine.server import Engine
from ascend_cli.errors import AscendError
from ascend_cli.hardware.host import Host
from ascend_cli.launch.installation import read_installation
from ascend_cli.load.outcome import Evidence
from ascend_cli.secrets import redact
from ascend_runtime.recorder.suspects import rank_states
from ascend_runtime.reports import collect_stacks

_DEADLINE = 10.0
_LOG_LINES, _PLOG_LINES, _MOST_STACKS = 150, 60, 6
_PLOG_BYTES = 8 << 20
_PLOG_NAME = re.compile(r"(?:plog|device)-(\d+)_.*\.log")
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
        facts |= _cann_versions(Host.current())
    facts |= {"System": platform.platform(), "ascend": __version__}
    target = tuple(launch.options.to_arguments())
    return Evidence(facts, launch.virtual, target, redact(launch.command_line(), launch.secrets))


def collect(engine: Engine) -> Evidence:
    """Also writes it, uncut, to `evidence/` in the engine's folder."""
    folder, launch = engine.folder / "evidence", engine.launch
    folder.mkdir(exist_ok=True)
    ranks = tuple(rank_states(engine.reports_folder))
    names = _process_names(engine)
    stacks = collect_stacks(engine.reports_folder)
    with ThreadPoolExecutor(8) as pool:
        npu_smi = pool.submit(_npu_smi, launch.virtual)
        described = pool.submit(describe, engine)
        # Native frames show the driver's call, and are worth their time for the first ranks only.
        first = [state.report.pid for state in ranks[:2]]
        wanted = [pid for pid in names if pid in first or pid not in stacks]
        spied = dict(zip(wanted, pool.map(lambda pid: _py_spy(pid, pid in first), wanted), strict=True))
    texts = {names.get(pid, f"pid {pid}"): text for pid, text in stacks.items()}
    texts |= {f"{names[pid]}, by py-spy": done.stdout for pid, done in spied.items() if done and done.ok}
    order = [names.get(state.report.pid, "\0") for state in ranks] + list(names.values())
    texts = dict(sorted(texts.items(), key=lambda item: _place(item[0], order)))
    plog = _copy_plog(engine, folder / "plog.log")
    files = {
        "stacks.txt": "\n".join(f"===== {who} =====\n{text}" for who, text in texts.items()),
        "recorder.txt": "\n".join(
            "\n".join(
                [f"===== {state} =====", *(f"{e.time:.6f} stream {e.stream} {e.call}" for e in state.tail)]
            )
            for state in ranks
        ),
        "npu-smi.txt": npu_smi.result()[0],
        "versions.txt": "".join(f"{name}: {value}\n" for name, value in described.result().facts.items()),
    }
    for name, text in files.items():
        if text:
            (folder / name).write_text(redact(text, launch.secrets), encoding="utf-8", errors="replace")
    refused = next((done for done in spied.values() if done and not done.ok), None)
    gaps = {
        "No flight recording, so no suspects. Use --record device.": not ranks,
        "No Python stacks: the processes had ended, or did not answer the signal.": not texts,
        "No native stacks: py-spy is not installed (pip install py-spy).": None in spied.values(),
        f"py-spy {refused.failure if refused else ''}": refused,
        "No plog was found for these processes.": not plog and not launch.virtual,
        npu_smi.result()[1]: npu_smi.result()[1],
    }
    return replace(
        described.result(),
        npu_smi=files["npu-smi.txt"],
        ranks=ranks,
        stacks=dict(list(texts.items())[:_MOST_STACKS]),
        log_tail=tail(engine.log_path, 200_000, _LOG_LINES),
        plog=plog,
        findings=(*diagnosis.explain(engine.log_path), *diagnosis.explain(folder / "plog.log")),
        missing=tuple(gap for gap, holds in gaps.items() if holds),
    )


def tail(path: Path, most_bytes: int, lines: int | None = None) -> str:
    try:
        with path.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - most_bytes))
            text = textfile.clean(textfile.decode(file.read(most_bytes)))
    except OSError:
        return ""
    return "\n".join(line[:2000] for line in text.splitlines()[-lines:]) if lines else text


def _process_names(engine: Engine) -> dict[int, str]:
    """The engine's Python processes, less multiprocessing's helpers and the workers' compilers."""
    ranks = {report.pid: report.rank for report in engine.reports()}
    names = {}
    for at, pid in enumerate(engine.pids()):
        with contextlib.suppress(psutil.Error):
            title = psutil.Process(pid).name()
            if at == 0 or pid in ranks or title.startswith("VLLM::"):
                role = "the API server" if at == 0 else title
                names[pid] = f"{role if ranks.get(pid) is None else f'rank {ranks[pid]}'} (pid {pid})"
    return names


def _place(who: str, order: list[str]) -> int:
    return next((at for at, name in enumerate(order) if who.startswith(name)), len(order))


def _py_spy(pid: int, native: bool) -> subprocesses.Completed | None:
    program = shutil.which("py-spy") or shutil.which("py-spy", path=Path(sys.executable).parent)
    if program is None:
        return None
    done = subprocesses.run(
        [program, "dump", "--pid", str(pid), "--native" if native else "--nonblocking"], 3
    )
    return _py_spy(pid, False) if native and not done.ok and not done.timed_out else done


def _npu_smi(virtual: bool) -> tuple[str, str]:
    """Its table, and what went wrong. It often hangs with the device."""
    if virtual:
        return "", ""
    host = Host.current()
    if not (program := host.which("npu-smi", "/usr/local/bin", "/usr/local/sbin")):
        return "", "npu-smi was not found."
    done = host.run([program, "info"], min(host.timeout, _DEADLINE))
    return done.output, "" if done.ok else f"npu-smi {done.failure}."


def _cann_versions(host: Host) -> dict[str, str]:
    toolkit = host.environ.get("ASCEND_HOME_PATH", "/usr/local/Ascend/ascend-toolkit/latest")
    files = {
        "Driver version": "/usr/local/Ascend/driver/version.info",
        "CANN version": f"{toolkit}/{platform.machine()}-linux/ascend_toolkit_install.info",
    }
    found = {name: re.search(r"(?im)^version=(\S+)", host.read(path) or "") for name, path in files.items()}
    return {name: match[1] for name, match in found.items() if match}


def plog_root(env: Mapping[str, str]) -> Path:
    if moved := env.get("ASCEND_PROCESS_LOG_PATH"):
        return Path(moved)
    return (
        Path(env["ASCEND_WORK_PATH"]) / "log"
        if env.get("ASCEND_WORK_PATH")
        else Path(env.get("HOME", "/root")) / "ascend/log"
    )


def _copy_plog(engine: Engine, copy: Path) -> str:
    """Joins these processes' files into `copy`, and gives its first errors: later ones are often knock-on."""
    pids = {*engine.pids(), *(report.pid for report in engine.reports())}
    began, parts = (engine.folder / "launch.json").stat().st_mtime, []
    for path in sorted(plog_root(engine.launch.environment()).rglob("*-*_*.log")):
        with contextlib.suppress(OSError):
            # A container's pids repeat from one run to the next.
            if (
                (name := _PLOG_NAME.fullmatch(path.name))
                and int(name[1]) in pids
                and path.stat().st_mtime >= began
            ):
                parts.append(f"===== {path} =====\n{redact(tail(path, _PLOG_BYTES), engine.launch.secrets)}")
    if not parts:
        return ""
    copy.write_text(text := "\n".join(parts), encoding="utf-8")
    lines = text.splitlines()
    errors = [line[:2000] for line in lines if line.startswith("[ERROR]")]
    return "\n".join(errors[:_PLOG_LINES] or lines[-_PLOG_LINES:])
