"""One planned `vllm serve`: a value that can be checked, printed, started, and started again."""

import os
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from ascend_cli.base.findings import Problem
from ascend_cli.base.secrets import is_secret, redact_argv, redact_env
from ascend_cli.hardware.detect import memory_in_use
from ascend_cli.hardware.families import Soc
from ascend_cli.knowledge.releases import Release
from ascend_cli.launch.config import LaunchConfig
from ascend_cli.launch.flags import Flags, Parallelism, count
from ascend_cli.launch.graphs import VLLM_MAX_NUM_SEQS
from ascend_cli.launch.model import ModelSource
from ascend_cli.launch.network import url_of
from ascend_cli.launch.operators import Resolution
from ascend_cli.launch.options import API_KEY, LaunchOptions, changed
from ascend_cli.launch.target import Target
from ascend_runtime.graph_rules import GraphMode
from ascend_runtime.plan import Plan

if TYPE_CHECKING:
    from ascend_cli.launch.recipe import Recipe


@dataclass(frozen=True)
class Launch:
    options: LaunchOptions
    recipe: "Recipe | None" = field(repr=False)
    config: LaunchConfig = field(repr=False)
    target: Target
    model: ModelSource
    parallelism: Parallelism
    resolution: Resolution = field(repr=False)
    # What was asked for, or is the default.
    requested_mode: GraphMode
    capture_sizes: tuple[int, ...]
    host: str
    port: int
    # All flags, ours included. `flags.lookup` reads them.
    flags: Flags = field(repr=False)
    argv: tuple[str, ...] = field(repr=False)
    # The variables that the launch sets and unsets. Keys and tokens are kept apart, and never shown.
    env: Mapping[str, str] = field(repr=False)
    unset: tuple[str, ...]
    secret_env: Mapping[str, str] = field(repr=False)
    # A command that the user must have run once on this node, with the same variables.
    prerequisite: tuple[str, ...] = ()
    problems: tuple[Problem, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def plan(self) -> Plan:
        return self.resolution.plan

    @property
    def fallbacks(self) -> dict[str, str]:
        return {name: tier.value for name, tier in self.plan.fallbacks.items()}

    @property
    def graph_mode(self) -> GraphMode:
        """What the engine is told. Its workers may lower it again."""
        return self.resolution.graph_mode

    @property
    def soc(self) -> Soc:
        return self.target.soc

    @property
    def release(self) -> Release:
        return self.target.release

    @property
    def virtual(self) -> bool:
        return self.target.virtual

    @property
    def warnings(self) -> tuple[Problem, ...]:
        return tuple(problem for problem in self.problems if not problem.is_error)

    @property
    def is_ray_worker(self) -> bool:
        return self.parallelism.ray and bool(self.options.node)

    @property
    def headless(self) -> bool:
        """Whether this node only lends its chips, and has no HTTP server."""
        return bool(self.flags.get("headless")) or self.is_ray_worker

    @property
    def spans_nodes(self) -> bool:
        """Whether a second start would need other nodes to start again too. Ray starts its own workers."""
        spread = self.parallelism
        return self.headless or spread.reporting_ranks < spread.tensor * spread.pipeline * spread.data

    @property
    def idle_memory(self) -> dict[str, int]:
        """What its own chips held when this process first looked. The others may be someone else's."""
        inventory = self.target.inventory
        return memory_in_use(inventory.chips[: self.parallelism.local_ranks] if inventory else ())

    @property
    def url(self) -> str:
        """The server's root."""
        return url_of(self.host, self.port, "ssl-certfile" in self.flags)

    @property
    def served_model(self) -> str:
        """What requests put in `model`."""
        names = self.flags.get("served-model-name", self.model.argument)
        return str(names[0] if isinstance(names, list) else names)

    @property
    def api_key(self) -> str | None:
        keys = self.flags.get("api-key")
        return str(keys[0]) if isinstance(keys, list) else self.environment().get(API_KEY) or None

    @property
    def secrets(self) -> list[str]:
        """For `secrets.redact`."""
        flags = (value for name, value in self.flags.items() if is_secret(name))
        listed = [str(item) for value in flags for item in (value if isinstance(value, list) else [value])]
        return [*self.secret_env.values(), *listed]

    @property
    def max_num_seqs(self) -> int:
        return count(self.flags, "max-num-seqs", VLLM_MAX_NUM_SEQS)

    @property
    def max_model_len(self) -> int | None:
        """None where the engine fits it to the memory, or the model's own is not known."""
        if str(self.flags.get("max-model-len")).lower() in ("auto", "-1"):
            return None
        return count(self.flags, "max-model-len", 0) or self.model.facts.max_length

    def environment(self) -> dict[str, str]:
        """All of the engine's variables, the inherited ones included."""
        return changed(os.environ, {**dict.fromkeys(self.unset), **self.env, **self.secret_env})

    def to_json(self) -> dict[str, object]:
        """Without keys and tokens."""
        return {
            "argv": redact_argv(self.argv),
            "env": redact_env(self.env),
            "unset": list(self.unset),
            "secret_env": list(self.secret_env),
            "prerequisite": list(self.prerequisite),
            "model": self.served_model,
            "soc": self.soc.name,
            "virtual": self.virtual,
            "engine": self.release.version,
            "graph_mode": {"requested": self.requested_mode.name, "planned": self.graph_mode.name},
            "capture_sizes": list(self.capture_sizes),
            "fallbacks": self.fallbacks,
            "warnings": [{"id": p.id, "message": p.message, "fix": p.fix} for p in self.warnings],
        }

    def command_line(self) -> str:
        """For pasting into a POSIX shell. Keys and tokens are read from that shell's variables."""
        lines = [f"env {' '.join(f'-u {name}' for name in self.unset)}"] if self.unset else []
        lines += [f"{name}={shlex.quote(value)}" for name, value in redact_env(self.env).items()]
        lines += [f'{name}="${{{name}:?export it first}}"' for name in self.secret_env]
        first = " \\\n".join([*lines, shlex.join(self.prerequisite)]) + "\n\n" if self.prerequisite else ""
        words = (
            f"\\\n  {shlex.quote(w)}" if w.startswith("--") else shlex.quote(w)
            for w in redact_argv(self.argv)
        )
        return first + " \\\n".join([*lines, " ".join(words)])
