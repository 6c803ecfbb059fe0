"""The one place that chooses the handle of a launch."""

from collections.abc import Callable, Mapping
from pathlib import Path

from ascend_cli.launch.launch import Launch
from ascend_cli.monitor.engine import Engine
from ascend_cli.monitor.live import LiveEngine
from ascend_cli.monitor.roles import KeptRoles, RoleGroup


def engine_for(
    launch: Launch,
    folder: Path,
    idle_memory: Mapping[str, int] | None = None,
    echo: Callable[[str], None] | None = None,
    live: bool = False,
    fast_start: bool = False,
    kept: KeptRoles | None = None,
) -> Engine:
    """A `live` engine takes commands while it runs. With `kept`, a role may outlast this start."""
    if launch.roles:
        return RoleGroup(launch, folder, echo, lambda role, own, echo: engine_for(role, own, echo=echo), kept)
    if launch.nodes:
        from ascend_cli.monitor.cluster import Cluster
        from ascend_cli.monitor.remote import NodeStart

        return Cluster(launch, folder, echo, NodeStart(idle_memory is not None, live, fast_start))
    if live:
        return LiveEngine(launch, folder, idle_memory, echo, fast_start)
    return Engine(launch, folder, idle_memory, echo)


def live_engine_for(
    launch: Launch,
    folder: Path,
    idle_memory: Mapping[str, int] | None = None,
    fast_start: bool = False,
    kept: KeptRoles | None = None,
) -> LiveEngine:
    engine = engine_for(launch, folder, idle_memory, live=True, fast_start=fast_start, kept=kept)
    assert isinstance(engine, LiveEngine)
    return engine
