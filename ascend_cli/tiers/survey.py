"""`ascend ops`: the operators of a chip and release, checked on the device if asked."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ascend_cli.engine.builder import build
from ascend_cli.errors import UsageError
from ascend_cli.launch.options import LaunchOptions
from ascend_cli.launch.staging import python_path
from ascend_cli.launch.target import Target, find_target
from ascend_cli.launch.variables import changed
from ascend_cli.launch.virtual_device import device_variables, engine_variables
from ascend_cli.tiers import Choices
from ascend_cli.tiers import operator_names as known
from ascend_cli.tiers.check import run_checks
from ascend_cli.tiers.listing import Row, list_operators, steps_for, with_checks
from ascend_runtime.graph_rules import GraphMode
from ascend_runtime.plan import is_pattern


@dataclass(frozen=True)
class Survey:
    target: Target
    rows: Sequence[Row]
    warnings: tuple[str, ...]
    # The whole environment of a check.
    env: dict[str, str]


def survey(options: LaunchOptions, wanted: Sequence[str], for_check: bool) -> Survey:
    target = find_target(options, os.environ, dry_run=not for_check)
    family = target.soc.family
    choices = Choices(options.tier, options.fallbacks, options.workarounds)
    resolution = target.resolve(GraphMode.NONE, choices)
    rows = list_operators(
        family, resolution, [known.full_name(name) for name in wanted if not is_pattern(name)]
    )
    if wanted:
        names = {name for typed in wanted for name in _named(typed, rows)}
        rows = [row for row in rows if row.name in names]
    if for_check and not steps_for(rows):
        raise UsageError(
            "None of these operators can be checked without a running engine.",
            "`ascend ops --check` takes the npu::, atb:: and _C_ascend:: operators, and aten::exponential_.",
        )
    return Survey(target, rows, resolution.warnings, _environment(target, options) if for_check else {})


def check(found: Survey, timeout: float, log: Path, on_progress: Callable[[str], None]) -> list[Row]:
    target = found.target
    if target.virtual_engine:
        build(target.virtual_engine, on_progress)
    command = [str(target.python), "-m", "ascend_runtime.check", target.soc.family.value.lower()]
    steps = steps_for(found.rows)
    numbers = iter(range(1, len(steps) + 1))
    with log.open("w", buffering=1) as file:
        done = run_checks(
            command,
            found.env,
            steps,
            timeout,
            lambda step: on_progress(
                f"Checked {next(numbers)} of {len(steps)}: {step.operator}={step.tier.value}"
            ),
            lambda line: print(line, file=file),
        )
    return with_checks(found.rows, done)


def _named(typed: str, rows: Sequence[Row]) -> list[str]:
    if not is_pattern(typed):
        if not known.is_known(name := known.full_name(typed)):
            raise known.unknown(name)
        return [name]
    if names := known.matching(typed, [row.name for row in rows]):
        return names
    raise UsageError(f"{typed} matches no operator of this chip.", "`ascend ops` lists them.")


def _environment(target: Target, options: LaunchOptions) -> dict[str, str]:
    path = python_path(target.virtual, None if target.virtual_engine else os.environ.get("PYTHONPATH"))
    virtual: dict[str, str | None] = {}
    if target.virtual:
        virtual = device_variables(target.soc, options.faults, os.environ) | engine_variables(
            target, os.environ
        )
    # `-m` would otherwise import from the working folder first.
    return changed(os.environ, {**virtual, "PYTHONPATH": path, "PYTHONSAFEPATH": "1"})
