"""One planned `vllm serve`: a value that can be checked, printed, started, and started again."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from ascend_cli.base import shell
from ascend_cli.base.findings import Finding
from ascend_cli.base.secrets import is_secret, labelled_secrets, redact_argv, redact_env
from ascend_cli.hardware.detect import detect
from ascend_cli.hardware.families import Soc
from ascend_cli.hardware.host import Host
from ascend_cli.hardware.inventory import VISIBLE_DEVICES, Chip, memory_in_use
from ascend_cli.knowledge.releases import Release
from ascend_cli.launch.config import LaunchConfig
from ascend_cli.launch.environment import Inherited, inherited_from
from ascend_cli.launch.flags import Flags, Parallelism, count, format_flags, lookup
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
    machine: Host = field(repr=False)
    """The environment variables and the working folder, as they were when the launch was planned."""
    recipe: "Recipe | None" = field(repr=False)
    config: LaunchConfig = field(repr=False)
    target: Target
    model: ModelSource
    parallelism: Parallelism
    resolution: Resolution = field(repr=False)
    # The graph mode that was asked for, or else the default one.
    requested_mode: GraphMode
    capture_sizes: tuple[int, ...]
    host: str
    port: int
    # All flags, ours included. `flags.lookup` reads them.
    flags: Flags = field(repr=False)
    argv: tuple[str, ...] = field(repr=False)
    # The environment variables that the launch sets and unsets. Secrets are kept apart, and never shown.
    env: Mapping[str, str] = field(repr=False)
    unset: tuple[str, ...]
    secret_env: Mapping[str, str] = field(repr=False)
    # A command that the user must have run once on this node, with the same environment variables.
    prerequisite: tuple[str, ...] = ()
    problems: tuple[Finding, ...] = ()
    notes: tuple[str, ...] = ()
    # The launch may be for another machine, and is not to be started.
    dry_run: bool = False
    # With --hosts: each node's launch, as that node planned it. The other values are then those of the node
    # that serves, but `machine` is the launcher.
    nodes: tuple["Launch", ...] = field(default=(), repr=False)
    # One launcher starts this node and all the others.
    joined: bool = False
    # Where prefill and decode run apart: the launch of each role, and the command of the proxy before them.
    # `host` and `port` are then the proxy's, and the other values those of the first decode role.
    roles: Mapping[str, "Launch"] = field(default_factory=dict, repr=False)
    proxy: tuple[str, ...] = ()

    @property
    def plan(self) -> Plan:
        return self.resolution.plan

    @property
    def fallbacks(self) -> dict[str, str]:
        return {name: tier.value for name, tier in self.plan.fallbacks.items()}

    @property
    def graph_mode(self) -> GraphMode:
        """The graph mode that the engine is given. Its workers may lower the mode again."""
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
    def warnings(self) -> tuple[Finding, ...]:
        return tuple(problem for problem in self.problems if not problem.is_error)

    @property
    def replicas_on_ray(self) -> bool:
        """Whether the engine cores are Ray's actors too, and not only their workers."""
        return self.flags.get("data-parallel-backend") == "ray"

    @property
    def is_ray_worker(self) -> bool:
        return self.parallelism.ray and bool(self.options.node)

    @property
    def headless(self) -> bool:
        """Whether this node only lends its chips, and has no HTTP server."""
        return bool(self.flags.get("headless")) or self.is_ray_worker

    @property
    def is_partial(self) -> bool:
        """Whether other nodes start the rest of its engine. Ray starts its own workers."""
        spread = self.parallelism
        return self.headless or spread.reporting_ranks < spread.tensor * spread.pipeline * spread.data

    @property
    def spans_nodes(self) -> bool:
        """Whether a second start would need other nodes to start again too, which we cannot start."""
        return self.is_partial and not self.joined

    @property
    def reporting_ranks(self) -> int:
        """The workers that report to whoever starts this launch."""
        if self.nodes:
            return sum(node.reporting_ranks for node in self.nodes)
        return 0 if self.is_ray_worker else self.parallelism.reporting_ranks

    @property
    def served_on(self) -> str | None:
        """The host of `--hosts` that has the server, on which `url` holds."""
        pairs = zip(self.options.host_names, self.nodes, strict=False)
        return next((name for name, node in pairs if not (node.headless or self.roles)), None)

    @property
    def idle_memory(self) -> dict[str, int]:
        """The memory that the launch's chips held when it was planned. Other chips may be someone else's."""
        # Each role waits for its own chips, while the others may run on.
        inventory = None if self.roles else self.target.inventory
        return memory_in_use(inventory.chips[: self.parallelism.local_ranks] if inventory else ())

    def read_chips(self) -> tuple[Chip, ...]:
        """The launch's chips on this host, as they are now."""
        environ = changed(self.machine.environ, {VISIBLE_DEVICES: self.environment.get(VISIBLE_DEVICES)})
        return detect(host=replace(self.machine, environ=environ)).chips[: self.parallelism.local_ranks]

    @property
    def url(self) -> str:
        """The server's root."""
        return url_of(self.host, self.port, "ssl-certfile" in self.flags and not self.roles)

    @property
    def served_model(self) -> str:
        """The name that requests put in `model`."""
        names = self.flags.get("served-model-name", self.model.argument)
        return str(names[0] if isinstance(names, list) else names)

    @property
    def api_key(self) -> str | None:
        keys = self.flags.get("api-key")
        return str(keys[0]) if isinstance(keys, list) else self.environment.get(API_KEY) or None

    @property
    def secrets(self) -> list[str]:
        """The values of the launch's secrets, which `secrets.redact` hides."""
        flags = (value for name, value in self.flags.items() if is_secret(name))
        listed = [str(item) for value in flags for item in (value if isinstance(value, list) else [value])]
        inside = (value for text in (*self.argv, *self.env.values()) for value in labelled_secrets(text))
        of_parts = (secret for part in (*self.nodes, *self.roles.values()) for secret in part.secrets)
        return [*self.secret_env.values(), *of_parts, *listed, *inside]

    @property
    def max_num_seqs(self) -> int:
        return count(self.flags, "max-num-seqs", VLLM_MAX_NUM_SEQS)

    @property
    def shutdown_timeout(self) -> int:
        """The seconds that the server gives to requests in flight after SIGTERM."""
        given = str(self.flags.get("shutdown-timeout", ""))
        return int(given) if given.isdecimal() else 0

    @property
    def pooling(self) -> bool:
        """Whether the server gives embeddings or scores, and generates no tokens."""
        return self.flags.get("runner") == "pooling"

    @property
    def speculative_tokens(self) -> int:
        """The draft tokens of one step, which are none without speculation."""
        speculates = "speculative-config" in self.flags
        return count(self.flags, "speculative-config.num_speculative_tokens") if speculates else 0

    @property
    def max_num_batched_tokens(self) -> int | None:
        """The most tokens in one step, or None where vLLM chooses that by the device."""
        return count(self.flags, "max-num-batched-tokens", 0) or None

    @property
    def chunked_prefill(self) -> bool:
        return self.flags.get("enable-chunked-prefill") is not False

    @property
    def transfers_kv(self) -> bool:
        return "kv-transfer-config" in self.flags

    @property
    def dtype(self) -> str:
        """The dtype as torch names it, or `auto`."""
        given = str(self.flags.get("dtype", "auto"))
        return {"half": "float16", "float": "float32"}.get(given, given)

    @property
    def quantized(self) -> bool:
        return bool(self.model.facts.quantization) or "quantization" in self.flags

    @property
    def revision(self) -> str | None:
        return str(self.flags["revision"]) if self.flags.get("revision") else None

    @property
    def trust_remote_code(self) -> bool:
        return bool(self.flags.get("trust-remote-code"))

    @property
    def hf_overrides(self) -> Mapping[str, Any]:
        return lookup(self.flags, "hf-overrides") or {}

    @property
    def tokenizer(self) -> str:
        """The tokenizer's folder or hub id."""
        return str(self.flags.get("tokenizer") or self.model.folder or self.model.argument)

    def flag_against_logprobs(self, wanted: int) -> str | None:
        """The flag that keeps the server from giving this many raw logprobs of a text, if there is one."""
        most = str(self.flags.get("max-logprobs", wanted))
        refusing = {
            "max-logprobs": most.isdecimal() and int(most) < wanted,
            "logprobs-mode": self.flags.get("logprobs-mode", "raw_logprobs") != "raw_logprobs",
            "skip-tokenizer-init": bool(self.flags.get("skip-tokenizer-init")),
        }
        return next((flag for flag, refuses in refusing.items() if refuses), None)

    def is_enabled(self, flag: str) -> bool | None:
        """Whether the flag turns its feature on or off. None where it is left to the engine."""
        return self.flags[flag] is not False if flag in self.flags else None

    def flags_changed_from(self, before: "Launch") -> tuple[list[str], list[str]]:
        """The words of the flags that are new or differ, and the flags that are gone. The port is ignored."""
        differing = {k: v for k, v in self.flags.items() if k != "port" and before.flags.get(k) != v}
        return format_flags(differing), [f"--{name}" for name in before.flags if name not in self.flags]

    @property
    def max_model_len(self) -> int | None:
        """The context length, or None where the engine fits it to the memory or the model's is not known."""
        if str(self.flags.get("max-model-len")).lower() in ("auto", "-1"):
            return None
        return count(self.flags, "max-model-len", 0) or self.model.facts.max_length

    @property
    def environment(self) -> dict[str, str]:
        """All of the engine's environment variables, the inherited ones included."""
        return changed(self.machine.environ, {**dict.fromkeys(self.unset), **self.env, **self.secret_env})

    @property
    def inherited(self) -> Inherited:
        """The shell's variables that bear on the engine, and that the launch leaves as they are."""
        return inherited_from(self.machine.environ, but={*self.env, *self.unset, *self.secret_env})

    def to_json(self) -> dict[str, object]:
        """The launch as JSON, without its secrets."""
        nodes = zip(self.options.host_names, self.nodes, strict=False)
        roles = {name: role.to_json() for name, role in self.roles.items()}
        return {
            **({"nodes": [{"host": name, **node.to_json()} for name, node in nodes]} if self.nodes else {}),
            "argv": redact_argv(self.argv),
            "env": redact_env(self.env),
            "unset": list(self.unset),
            "secret_env": list(self.secret_env),
            "inherited_env": dict(self.inherited.values),
            "inherited_secrets": list(self.inherited.secrets),
            "prerequisite": list(self.prerequisite),
            "model": self.served_model,
            "soc": self.soc.name,
            "virtual": self.virtual,
            "engine": self.release.version,
            "graph_mode": {"requested": self.requested_mode.name, "planned": self.graph_mode.name},
            "capture_sizes": list(self.capture_sizes),
            "fallbacks": self.fallbacks,
            "warnings": [{"id": p.id, "message": p.title, "fix": p.fix} for p in self.warnings],
            **({"roles": roles, "proxy": list(self.proxy)} if roles else {}),
        }

    def command_line(self) -> str:
        """The launch as a POSIX shell command, which reads secrets from that shell's environment."""
        if self.roles:
            engines = (f"# {name}\n{role.command_line()} &" for name, role in self.roles.items())
            return "\n\n".join([*engines, f"# proxy\n{shell.join(self.proxy)}"])
        if self.nodes:
            nodes = zip(self.options.host_names, self.nodes, strict=True)
            return "\n\n".join(f"# On {name}\n{node.command_line()}" for name, node in nodes)
        lines = [f"env {' '.join(f'-u {shell.quote(name)}' for name in self.unset)}"] if self.unset else []
        lines += [f"{name}={shell.quote(value)}" for name, value in redact_env(self.env).items()]
        lines += [f'{name}="${{{name}:?export it first}}"' for name in self.secret_env]
        first = " \\\n".join([*lines, shell.join(self.prerequisite)]) + "\n\n" if self.prerequisite else ""
        words = (
            f"\\\n  {shell.quote(w)}" if w.startswith("--") else shell.quote(w)
            for w in redact_argv(self.argv)
        )
        return first + " \\\n".join([*lines, " ".join(words)])
