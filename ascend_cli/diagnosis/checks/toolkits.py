"""CANN, NNAL and Triton's compiler: installed, sourced, and fit for this chip."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from ascend_cli.diagnosis.findings import Finding, Severity
from ascend_cli.diagnosis.knowledge import Knowledge
from ascend_cli.diagnosis.stack import Stack
from ascend_cli.hardware.host import Host
from ascend_cli.hardware.software import ROOT, Software

_COMPILER = "bishengir-compile"
_TARGET = re.compile(r"^\s+=(Ascend\S+)", re.MULTILINE)


def cann(host: Host, software: Software, knowledge: Knowledge) -> Iterator[Finding]:
    if software.cann_folder is None:
        yield knowledge.finding("cann-missing", _variables(host, "ASCEND_HOME_PATH"))
    elif not ("ASCEND_OPP_PATH" in host.environ and _on_library_path(host, "libascendcl.so")):
        evidence = _variables(host, "ASCEND_HOME_PATH", "ASCEND_OPP_PATH", "LD_LIBRARY_PATH")
        script = software.cann_script or f"{software.cann_folder}/set_env.sh"
        yield knowledge.finding("cann-env-not-set", evidence, script=script)


def nnal(host: Host, stack: Stack, software: Software, knowledge: Knowledge) -> Iterator[Finding]:
    severity = None if stack.family and stack.family.capabilities.atb else Severity.WARNING
    if not _on_library_path(host, "libatb.so"):
        advice = "nnal-env-not-set" if software.nnal_script else "nnal-missing"
        evidence = _variables(host, "ATB_HOME_PATH", "LD_LIBRARY_PATH")
        yield knowledge.finding(advice, evidence, severity, script=software.nnal_script)
    ours, theirs = stack.version("nnal"), stack.version("cann")
    if ours and theirs and ours != theirs:
        versions = {name: stack.versions[name] for name in ("nnal", "cann")}
        yield knowledge.finding(
            "nnal-version", "nnal {nnal}\ncann {cann}".format(**versions), None, **versions
        )


def sourced_in_report(stack: Stack, knowledge: Knowledge) -> Iterator[Finding]:
    """Only a warning: the report may come from another shell than the server's."""
    scripts = {
        "cann-env-not-set": ("ASCEND_", f"{ROOT}/ascend-toolkit/set_env.sh"),
        "nnal-env-not-set": ("ATB_", f"{ROOT}/nnal/atb/set_env.sh"),
    }
    if stack.variables is None:
        yield knowledge.skipped("toolkits-sourced", "no_variables")
        return
    for advice, (prefix, script) in scripts.items():
        if not any(name.startswith(prefix) and "HOME" in name for name in stack.variables):
            yield knowledge.finding(
                advice, f"ENV Variables: {prefix}HOME_PATH=", Severity.WARNING, script=script
            )


def compiler_targets(host: Host, program: str | Path) -> list[str] | str:
    """The chips that this `bishengir-compile` knows, or why it did not say. Its exit status tells nothing."""
    answer = host.run([program, "--help"])
    return _TARGET.findall(answer.output) or ("listed no target" if answer.ok else answer.failure)


def compiler(
    host: Host, stack: Stack, software: Software, sites: Sequence[Path], knowledge: Knowledge
) -> Iterator[Finding]:
    soc = stack.inventory.soc
    if soc is None:
        yield knowledge.skipped("triton-compiler", "no_soc")
        return
    in_cann = [f"{software.cann_folder}/{inner}" for inner in ("bin", "tools/bishengir/bin")]
    in_wheels = (
        site / inner / _COMPILER
        for site in sites
        for inner in ("triton/backends/ascend/bishengir/bin", "ascendnpuir/bin")
    )
    program = host.which(_COMPILER, *in_cann) or next((path for path in in_wheels if path.is_file()), None)
    used = "triton-ascend" in stack.versions
    if program is None:
        if soc.capabilities.triton and used:
            yield knowledge.finding("compiler-missing", _variables(host, "PATH"))
        else:
            yield knowledge.skipped("triton-compiler", "no_compiler")
        return
    targets = compiler_targets(host, program)
    if isinstance(targets, str):
        yield knowledge.skipped("triton-compiler", "because", reason=f"{program} {targets}")
        return
    evidence = f"{program} --help: {len(targets)} targets, from {targets[0]} to {targets[-1]}"
    if soc.name in targets:
        yield knowledge.finding("compiler-knows-chip", evidence, soc=soc)
    elif soc.capabilities.triton:
        yield knowledge.finding("compiler-lacks-chip", evidence, None if used else Severity.WARNING, soc=soc)
    else:
        yield knowledge.finding("compiler-has-no-310p", evidence, Severity.WARNING if used else None, soc=soc)


def _on_library_path(host: Host, library: str) -> bool:
    folders = host.environ.get("LD_LIBRARY_PATH", "").split(":")
    return any(host.exists(f"{folder}/{library}") for folder in folders if folder)


def _variables(host: Host, *names: str) -> str:
    return "\n".join(f"{name}={host.environ.get(name, '')[:400]}" for name in names)
