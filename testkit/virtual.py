"""Running a script on the virtual NPU, in a process of its own."""

import importlib.util
import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

from ascend_cli.hardware.families import parse_soc
from ascend_cli.launch.options import changed
from ascend_cli.launch.virtual_device import device_variables

PACKAGE = Path(importlib.util.find_spec("ascend_virtual").origin).parent


def virtual_env(soc="Ascend310P3", faults=(), **variables):
    return {
        **changed(os.environ, device_variables(parse_soc(soc), (), os.environ)),
        "PYTHONPATH": os.pathsep.join([str(PACKAGE.parent), str(PACKAGE / "standins")]),
        "ASCEND_VIRTUAL_FAULTS": json.dumps(list(faults)),
        **variables,
    }


def run_virtual(script, soc="Ascend310P3", faults=(), python=sys.executable, timeout=180, **variables):
    """What the script prints. It must end well."""
    done = subprocess.run(
        [python, "-c", textwrap.dedent(script)],
        env=virtual_env(soc, faults, **variables),
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
