"""Applying the plan to any PyTorch command, through a `sitecustomize` on its path."""

import os
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType

from ascend_runtime import plan, reports
from ascend_runtime.imports import when_imported

_BOOT = Path(__file__).with_name("boot")


def command_environment(
    applied: plan.Plan, report_folder: Path, environment: Mapping[str, str] = os.environ
) -> dict[str, str]:
    """`environment`, changed so that each Python process of a command applies the plan on importing torch.

    The hook loads `ascend_runtime` by its location, so the command's interpreter need not have it.
    """
    path = os.pathsep.join(filter(None, (str(_BOOT), environment.get("PYTHONPATH"))))
    ours = {"PYTHONPATH": path, plan.VARIABLE: applied.to_json(), reports.VARIABLE: str(report_folder)}
    return {**environment, **ours}


def install() -> None:
    # Either may be imported first, and then imports the other.
    when_imported("torch", _apply)
    when_imported("torch_npu", _apply)


def _apply(_module: ModuleType) -> None:
    from ascend_runtime import session
    from ascend_runtime.switchboard import board

    if (running := session.current()) is None:
        return
    rank = os.environ.get("RANK", "")  # torchrun and its like set it.
    running.command_rank = int(rank) if rank.isdecimal() else 0
    board.of(running).apply()
