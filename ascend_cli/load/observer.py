"""How a trial tells its caller what is going on."""

from dataclasses import dataclass

from ascend_cli.engine.server import Engine
from ascend_cli.engine.stages import Stage
from ascend_cli.load.figures import Figures
from ascend_cli.load.metrics import Metrics
from ascend_cli.load.reply import Reply
from ascend_cli.load.stall import Pulse
from ascend_cli.load.workload import Workload


@dataclass(frozen=True)
class Status:
    workload: Workload
    figures: Figures
    pulse: Pulse
    wave: str
    in_flight: tuple[Reply, ...]
    metrics: Metrics | None


class Observer:
    """Override what you need."""

    def starting(self, stage: Stage) -> None:
        """The engine is starting. Called a few times a second."""

    def ready(self, engine: Engine) -> None:
        """The engine serves."""

    def status(self, status: Status) -> None:
        """Load is running. Called a few times a second."""

    def reply(self, reply: Reply) -> None:
        """A request has ended, well or badly."""

    def note(self, message: str) -> None:
        """The starting or the load is over, and this says why, or what comes next."""
