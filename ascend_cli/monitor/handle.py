"""A launch, running."""

import http.client
import json
import signal
import ssl
import time
from collections.abc import Callable
from pathlib import Path
from urllib.parse import urlsplit

from ascend_cli.base.folders import LAUNCH
from ascend_cli.base.process import Supervised
from ascend_cli.launch import virtual_engine
from ascend_cli.launch.launch import Launch
from ascend_cli.monitor.log import EngineLog, StartupStage
from ascend_runtime import reports
from ascend_runtime.graph_rules import GraphMode

LAUNCH_FILE_VERSION = 1

_POLL = 0.1
_HEALTH_TIMEOUT = 2.0
# Longer than the pause between a remote rank's reports.
_REPORT_DEADLINE = reports.LOGGED_INTERVAL + 2


class Engine:
    """`with Engine(launch, folder) as engine:` starts it, and ends every process of it on the way out.

    It is for one start. `folder` gets `engine.log`, `launch.json` and `ranks/`. Nothing is killed when a
    start fails or a server hangs, so that evidence can be saved inside the block. `load.trial.Trial` does
    that, and waits for the start.
    """

    def __init__(self, launch: Launch, folder: Path, echo: Callable[[str], None] | None = None) -> None:
        self.launch = launch
        self.folder = folder.absolute()
        self.log_path = self.folder / "engine.log"
        self.reports_folder = self.folder / "ranks"
        self.url = launch.url
        self._echo = echo

    def __enter__(self) -> "Engine":
        launch = self.launch
        if launch.target.virtual_engine:
            virtual_engine.build(launch.target.virtual_engine)
        self.reports_folder.mkdir(parents=True, exist_ok=True)
        stored = {"version": LAUNCH_FILE_VERSION, **launch.to_json(), "options": launch.options.to_json()}
        (self.folder / LAUNCH).write_text(json.dumps(stored, indent=2) + "\n")
        self._log = EngineLog(self.log_path, self.reports_folder, launch.secrets, self._echo)
        env = {**launch.environment, reports.VARIABLE: str(self.reports_folder), "PYTHONUNBUFFERED": "1"}
        self.started_at = time.monotonic()
        self._process = Supervised(launch.argv, env, self._log.write)
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self, grace: float = 5.0) -> None:
        """SIGTERM, and SIGKILL for all that is left after `grace` seconds. Give 0 for one known to be hung.

        The time that --shutdown-timeout gives to requests in flight comes on top.
        """
        draining = str(self.launch.flags.get("shutdown-timeout", ""))
        try:
            self._process.stop(grace + int(draining) if grace and draining.isdecimal() else grace)
        finally:
            self._log.close()

    @property
    def status(self) -> int | None:
        """None while it runs; 128 + N if signal N ended it."""
        return self._process.status

    @property
    def stage(self) -> StartupStage:
        return self._log.stage

    @property
    def last_line_at(self) -> float:
        """When it last wrote to its log, by `time.monotonic`."""
        return self._log.last_line_at

    def pids(self) -> list[int]:
        return self._process.pids()

    def reports(self) -> list[reports.Report]:
        return reports.read_reports(self.reports_folder)

    def ready(self) -> bool:
        """Whether it serves now. Blocks for two seconds at most."""
        if self.status is not None:
            return False
        if self.launch.is_ray_worker:
            return b"Ray runtime started" in self.log_path.read_bytes()
        return self._workers_ready() if self.launch.headless else self._answers()

    def await_reports(self) -> None:
        """Once it is ready: gives the workers' last reports a moment to arrive."""
        deadline = time.monotonic() + _REPORT_DEADLINE
        while not self._workers_ready() and time.monotonic() < deadline:
            time.sleep(_POLL)

    def graph_mode(self) -> GraphMode | None:
        """The mode in effect, as the first worker reports it. None if none does."""
        return next((r.graph_mode for r in reports.workers(self.reports()) if r.graph_mode), None)

    def plan_problems(self) -> list[str]:
        """Why the operator plan cannot be trusted to be in effect. Any problem voids a trial."""
        return reports.plan_problems(self.launch.plan, self.reports(), self._ranks)

    def how_it_ended(self) -> str:
        status = self.status or 0
        if status - 128 in signal.valid_signals() and status - 128 < signal.SIGRTMIN:
            return f"was ended by {signal.Signals(status - 128).name}"
        return f"exited with status {status}"

    @property
    def _ranks(self) -> int:
        return 0 if self.launch.is_ray_worker else self.launch.parallelism.reporting_ranks

    def _workers_ready(self) -> bool:
        return sum(report.stage == "ready" for report in reports.workers(self.reports())) >= self._ranks

    def _answers(self) -> bool:
        address = urlsplit(self.url)
        if address.scheme == "https":
            # Our own child, reached by an address that its certificate does not name. No key is sent.
            context = ssl.create_default_context()
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
            connection: http.client.HTTPConnection = http.client.HTTPSConnection(
                address.netloc, timeout=_HEALTH_TIMEOUT, context=context
            )
        else:
            connection = http.client.HTTPConnection(address.netloc, timeout=_HEALTH_TIMEOUT)
        try:
            connection.request("GET", "/health")
            return connection.getresponse().status == http.HTTPStatus.OK
        except (OSError, http.client.HTTPException):
            return False
        finally:
            connection.close()
