"""Collecting what explains a failure, before the engine is killed. Every step has a deadline."""

import contextlib
import platform
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from ascend_cli import __version__, diagnosis
from ascend_cli.engine.server import Engine
from ascend_cli.errors import AscendError
from ascend_cli.hardware.detect import find_npu_smi
from ascend_cli.hardware.host import Host
from ascend_cli.hardware.software import read_software
from ascend_cli.launch.installation import read_installation
from ascend_cli.load.outcome import Evidence
from ascend_cli.load.plog import copy_plog
from ascend_cli.load.stacks import take_stacks
from ascend_cli.secrets import redact
from ascend_cli.textfile import tail
from ascend_runtime.recorder.suspects import rank_states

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
        findings=(*diagnosis.explain(engine.log_path), *diagnosis.explain(folder / "plog.log")),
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
