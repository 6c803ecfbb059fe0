"""The handle of a launch with `--hosts`: a group with one remote engine for each node."""

import contextlib
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ascend_cli.base.durations import format_duration
from ascend_cli.base.errors import CannotTell
from ascend_cli.base.output import Progress
from ascend_cli.base.secrets import redact
from ascend_cli.client.traffic import Traffic, joined_traffic
from ascend_cli.launch.hosts import node_titles, shared_variables
from ascend_cli.launch.launch import Launch
from ascend_cli.launch.network import RAY_PORT
from ascend_cli.launch.remote import remote_hosts
from ascend_cli.monitor.activity import Activity
from ascend_cli.monitor.engine import RAY_DEADLINE
from ascend_cli.monitor.group import EngineGroup
from ascend_cli.monitor.live import LiveEngine
from ascend_cli.monitor.node_folders import NODES, StoredNode, save_nodes, states_of
from ascend_cli.monitor.outcome import Evidence
from ascend_cli.monitor.remote import NodeStart, RemoteEngine
from ascend_runtime.recorder.suspects import RankState, by_hostname

_POLL = 0.5


class Cluster(EngineGroup):
    def __init__(
        self, launch: Launch, folder: Path, echo: Callable[[str], None] | None, how: NodeStart
    ) -> None:
        super().__init__(launch, folder, echo)
        variables = shared_variables(launch.machine)
        self._nodes: dict[str, RemoteEngine] = {}
        for number, (part, host) in enumerate(zip(launch.nodes, remote_hosts(launch.options), strict=True)):
            name = f"node{number}"
            place = self.folder / NODES / name
            self._nodes[name] = RemoteEngine(part, place, self.echo_of(name), host, variables, how)
        self.members.update(self._nodes)
        self._titles = dict(zip(self._nodes, node_titles(launch.options), strict=True))
        self._ray = contextlib.ExitStack()

    def title_of(self, name: str) -> str:
        return self._titles[name]

    def start(self, progress: Progress) -> Activity:
        startup = super().start(progress)
        servers = [(node.server.root, _replicas(node.launch)) for node in self._nodes.values() if node.server]
        if self.server and len(servers) > 1:
            self.server = replace(self.server, balanced=tuple(servers))
        self._save_nodes()
        return startup

    def _start_members(self, names: Iterable[str], progress: Progress) -> None:
        """vLLM may count Ray's chips only once, so it starts when all nodes have joined Ray's head."""
        head, *others = names
        if not self._nodes[head].launch.prerequisite:
            super()._start_members([head, *others], progress)
            return
        self._ray.enter_context(self._nodes[head].ray_head())
        super()._start_members(others, progress)
        self._await_joining(others, progress)
        super()._start_members([head], progress)

    def _await_joining(self, names: Sequence[str], progress: Progress) -> None:
        """If a node ends or is lost meanwhile, the watch over the start reports that, with the evidence."""
        end = time.monotonic() + RAY_DEADLINE
        while late := ", ".join(self.title_of(n) for n in names if not self._nodes[n].has_joined_ray()):
            if self.ended(wait=_POLL):
                return
            if time.monotonic() > end:
                head = f"{self.launch.nodes[0].options.head}:{RAY_PORT}"
                raise CannotTell(
                    f"After {format_duration(RAY_DEADLINE)}, {late} had not joined Ray's head at {head}.",
                    f"Check --head, and any firewall between the nodes. The log is {self.log_path}.",
                )
            progress(f"waiting for {late} to join Ray")

    def stop(self, gracefully: bool) -> None:
        try:
            with self._ray:
                super().stop(gracefully)
        finally:
            self._save_nodes()

    @property
    def _counts_ranks_as(self) -> type[LiveEngine]:
        """Ray's workers report to their own node or to the head, by release, so no node can count them."""
        return LiveEngine if self.launch.parallelism.ray else EngineGroup

    def workers_ready(self) -> bool:
        return self._counts_ranks_as.workers_ready(self)

    def plan_problems(self) -> list[str]:
        return self._counts_ranks_as.plan_problems(self)

    def void(self) -> tuple[str, ...]:
        return self._counts_ranks_as.void(self)

    def become(self, launch: Launch, folder: Path | None) -> None:
        super().become(launch, folder)
        for (name, node), part in zip(self._nodes.items(), launch.nodes, strict=True):
            node.become(part, self.folder / NODES / name)

    def _stored_nodes(self) -> list[StoredNode]:
        homes = by_hostname((node.hostname, name) for name, node in self._nodes.items())
        ranks: dict[str, list[int]] = {name: [] for name in self._nodes}
        for name, reports in self._each(lambda node: node.reports()).items():
            for report in reports:
                if report.rank is not None:
                    ranks[homes.get(report.host, name)].append(report.rank)
        return [
            StoredNode(
                name,
                self.title_of(name),
                node.clock.offset,
                node.clock.error,
                (*ranks[name],),
                node.lost() or "",
                node.hostname,
            )
            for name, node in self._nodes.items()
        ]

    def _save_nodes(self) -> None:
        save_nodes(self.folder, self._stored_nodes())

    def _ranked(self, states: Mapping[str, Sequence[RankState]]) -> list[RankState]:
        """A node's ranks wait for those of others, so all the copied recordings are judged together."""
        folders = (node.reports_folder for node in self._nodes.values())
        return states_of(zip(self._stored_nodes(), folders, strict=True))

    def _member_of(self, state: RankState) -> str:
        return next(name for name, title in self._titles.items() if title == state.node)

    def black_box(self) -> Traffic | None:
        """The requests of all nodes, on our clock. The failing batch is that of the node at fault."""
        nodes = (self._nodes[name] for name in dict.fromkeys([*self._at_fault, *self._nodes]))
        boxes = [box.shifted(-node.clock.offset) for node in nodes if (box := node.black_box())]
        whole = joined_traffic(boxes)
        return replace(whole, batch=boxes[0].batch) if whole and self._at_fault and boxes[0].batch else whole

    def describe(self) -> Evidence:
        launch, head = self.launch, self.front.describe()
        facts = {**head.facts, "Nodes": ", ".join(map(self.title_of, self._nodes))}
        command = redact(launch.command_line(), launch.secrets)
        target = tuple(launch.options.to_arguments())
        return Evidence(facts, launch.virtual, target, command, hosts=self.host_names())

    def collect(self) -> Evidence:
        for name, node in self._nodes.items():
            node.folder = self.folder / NODES / name
        found = super().collect()
        self._save_nodes()
        return replace(
            found, lost=tuple(self._titles[name] for name in self._nodes if self._nodes[name].lost())
        )


def _replicas(launch: Launch) -> int:
    spread = launch.parallelism
    return max(spread.local_ranks // (spread.tensor * spread.pipeline), 1)
