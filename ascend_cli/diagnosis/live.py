"""Examining this host, from the driver upwards, so that a cause comes before what follows from it."""

import platform
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

from packaging.utils import canonicalize_name

from ascend_cli.diagnosis.checks import access, chips, launching, packages, toolkits, versions
from ascend_cli.diagnosis.checks.computation import computation
from ascend_cli.diagnosis.examination import Examination, run_checks
from ascend_cli.diagnosis.findings import Finding, by_severity
from ascend_cli.diagnosis.knowledge import Knowledge
from ascend_cli.diagnosis.stack import Stack
from ascend_cli.hardware.detect import detect
from ascend_cli.hardware.families import parse_soc
from ascend_cli.hardware.host import Host
from ascend_cli.hardware.inventory import Inventory
from ascend_cli.hardware.software import read_software
from ascend_cli.launch.installation import read_installation
from ascend_cli.launch.options import LaunchOptions

Check = Callable[[], Iterable[Finding]]


def examine_host(
    host: Host,
    options: LaunchOptions,
    knowledge: Knowledge,
    on_start: Callable[[str], None] = lambda name: None,
) -> Examination:
    """Of `options`, `python` names the engine, `soc` stands in for the chips, `recipe` adds its launch."""
    if options.recipe is not None:
        from ascend_cli.launch.recipe_files import load_recipe

        # A bad recipe is bad input, and is refused before anything slow.
        load_recipe(options.recipe)
    soc = parse_soc(options.soc) if options.soc is not None else None
    installation = read_installation(options.python)
    python = installation.python
    sites = list(
        dict.fromkeys(f.parent for name, f in installation.folders.items() if name != "ascend_runtime")
    )
    on_start("driver-answer")
    inventory = Inventory(soc.family, soc) if soc else detect(python, host)
    software = read_software(host)
    found = {**_other_packages(sites), **installation.versions, "python": installation.python_version}
    found |= {"driver": inventory.npu_smi_version} if inventory.npu_smi_version else {}
    stack = Stack(
        platform.node(),
        {**found, **software.versions},
        inventory,
        host.environ,
        installation.built_for,
        platform.machine(),
    )

    def on_npu(name: str, check: Check) -> tuple[str, Check]:
        if soc is None and access.has_npu(stack):
            return name, check
        return name, lambda: [knowledge.skipped(name, "other_chip" if soc else "no_npu")]

    answer = partial(access.driver_answer, stack, knowledge)
    checks: list[tuple[str, Check]] = [
        on_npu("device-nodes", partial(access.device_nodes, host, stack, knowledge)),
        on_npu("driver-files", partial(access.driver_files, host, stack, software, knowledge)),
        on_npu("driver-answer", answer) if soc else ("driver-answer", answer),
        ("chip-support", partial(chips.support, stack, knowledge)),
        on_npu("chip-health", partial(chips.health, stack, knowledge)),
        on_npu("chip-memory", partial(chips.memory, stack, knowledge)),
        on_npu("shared-memory", partial(access.shared_memory, host, stack, knowledge)),
        on_npu("cann", partial(toolkits.cann, host, software, knowledge)),
        on_npu("nnal", partial(toolkits.nnal, host, stack, software, knowledge)),
        ("build-family", partial(versions.build, stack, knowledge)),
        ("release-matrix", partial(versions.matrix, stack, knowledge)),
        ("api-drift", partial(packages.drift, stack, installation, knowledge)),
        ("packages", partial(packages.present, stack, python, sites, knowledge)),
        ("combinations", partial(versions.rules, stack, knowledge)),
        ("triton-compiler", partial(toolkits.compiler, host, stack, software, sites, knowledge)),
        (
            "variables",
            partial(launching.variables, stack, installation.folders.get("vllm_ascend"), knowledge),
        ),
        ("known-faults", partial(versions.known_faults, stack, knowledge)),
        on_npu("computation", partial(computation, host, stack, python, knowledge)),
    ]
    result = run_checks(dict(checks), knowledge, on_start)
    if options.recipe is not None:
        launch = run_checks({"recipe": partial(launching.recipe, options, knowledge)}, knowledge, on_start)
        said = {(finding.id, finding.severity) for finding in result.findings}
        result.findings += [
            finding for finding in launch.findings if (finding.id, finding.severity) not in said
        ]
        result.passed += launch.passed
    return replace(result, findings=by_severity(result.findings), hosts=[stack.to_json()])


def _other_packages(sites: list[Path]) -> dict[str, str]:
    """What lies beside the engine, from the names of its metadata folders: rules may name any package."""
    folders = (folder for site in sites for folder in site.glob("*-*.dist-info"))
    parts = (folder.name.removesuffix(".dist-info").partition("-") for folder in folders)
    return {canonicalize_name(name): version for name, _, version in parts}
