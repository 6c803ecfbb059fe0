"""How a trial tells its caller what is going on."""

from dataclasses import dataclass

from ascend_cli.client.metrics import Metrics
from ascend_cli.client.request import Reply
from ascend_cli.client.stats import Stats
from ascend_cli.client.workload import Workload
from ascend_cli.monitor.handle import Engine
from ascend_cli.monitor.log import StartupStage
from ascend_cli.monitor.watchdog import WatchdogState


@dataclass(frozen=True)
class Status:
    workload: Workload
    stats: Stats
    state: WatchdogState
    wave: str
    in_flight: tuple[Reply, ...]
    metrics: Metrics | None


class Observer:
    """Override what you need."""

    def starting(self, stage: StartupStage) -> None:
        """The engine is starting. Called a few times a second."""

    def ready(self, engine: Engine) -> None:
        """The engine serves."""

    def status(self, status: Status) -> None:
        """Load is running. Called a few times a second."""

    def reply(self, reply: Reply) -> None:
        """A request has ended, well or badly."""

    def note(self, message: str) -> None:
        """The starting or the load is over, and this says why, or what comes next."""
