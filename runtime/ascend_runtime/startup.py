"""Applying the plan to any PyTorch command, through a `sitecustomize` on its path."""

import os
from collections.abc import Mapping
from pathlib import Path

from ascend_runtime import plan, reports

_BOOT = Path(__file__).with_name("boot")


def command_environment(
    applied: plan.Plan, report_folder: Path, environment: Mapping[str, str] = os.environ
) -> dict[str, str]:
    """Return `environment`, changed so that each Python process applies the plan when it imports torch.

    The hook loads `ascend_runtime` by its location, so the command's interpreter need not have it.
    """
    path = os.pathsep.join(filter(None, (str(_BOOT), environment.get("PYTHONPATH"))))
    ours = {"PYTHONPATH": path, plan.VARIABLE: applied.to_json(), reports.VARIABLE: str(report_folder)}
    return {**environment, **ours}
