"""The `vllm.general_plugins` entry point. vLLM calls it in the front end, the engine core and each worker."""

import functools
import importlib
import os
from pathlib import Path

from ascend_runtime import plan, ray_variables, session
from ascend_runtime.blackbox import KEEP_VARIABLE, Keep
from ascend_runtime.control import channel
from ascend_runtime.imports import when_imported


@functools.cache
def register() -> None:
    """Apply the plan in ASCEND_CLI_PLAN. Without one, do nothing, unless requests are to be kept."""
    ray_variables.carry()
    if os.environ.get(KEEP_VARIABLE, "").strip().lower() not in ("", Keep.OFF):
        os.environ.setdefault(plan.VARIABLE, plan.Plan().to_json())
    if (running := session.current()) is None:
        return
    # torch is imported first, because under the start-up hook that import loads the switchboard.
    importlib.import_module("torch")
    from ascend_runtime import compile_cache, vllm_worker
    from ascend_runtime.switchboard import board

    when_imported("vllm.envs", functools.partial(compile_cache.attach, running))
    switchboard = board.of(running)
    switchboard.apply()
    when_imported("vllm.v1.worker.worker_base", functools.partial(vllm_worker.attach, switchboard))
    if folder := os.environ.get(channel.VARIABLE):
        _take_commands(running, Path(folder))


def _take_commands(running: session.Session, folder: Path) -> None:
    from ascend_runtime.control import core
    from ascend_runtime.engine_hooks import relay
    from ascend_runtime.sampling import REPLACEMENTS
    from ascend_runtime.switchboard.replacements import watch_tables
    from ascend_runtime.triton_twins import TWINS

    when_imported("vllm.v1.engine.core", functools.partial(core.attach, running, folder))
    # Any twin or sampler may be switched on later. A method is always found through its class.
    watch_tables(TWINS.values())
    for site in (site for sampler in REPLACEMENTS.values() for site in sampler.sites if "." not in site[1]):
        when_imported(site[0], functools.partial(relay, site))
