"""Gives Ray's workers the launch's value of a variable that `ray start` was run with too.

vLLM's RayExecutorV2 sends its whole environment to a worker, but only fills in what the worker lacks. A trial
would then run with the plan and the settings of the day on which Ray was started.
"""

import json
import os

# The names of the variables, with commas between them.
VARIABLE = "ASCEND_CLI_RAY_OVERRIDES"
_VALUES = "ASCEND_CLI_RAY_VALUES"
# Ray sets this in the processes that it starts.
_OF_RAY = "RAY_RAYLET_PID"


def carry() -> None:
    """The engine packs the values as they are now, since vLLM changes some. Ray's workers unpack them."""
    if _OF_RAY not in os.environ:
        if names := os.environ.get(VARIABLE):
            os.environ[_VALUES] = json.dumps({name: os.environ.get(name) for name in names.split(",")})
        return
    for name, value in json.loads(os.environ.get(_VALUES, "{}")).items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
