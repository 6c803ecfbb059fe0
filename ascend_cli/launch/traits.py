"""What an operator plan needs to know of a launch's model and settings."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ascend_cli.knowledge.releases import MOVED_VARIABLES, Feature, Release
from ascend_cli.launch.config_schema import ConfigSchema
from ascend_cli.launch.flags import Flags, lookup
from ascend_cli.launch.model_facts import ModelFacts
from ascend_cli.launch.options import is_on


def compiles(flags: Flags) -> bool:
    """Whether the flags leave vLLM's own use of torch.compile on."""
    return lookup(flags, "compilation-config.mode") not in (0, 1, 2, "0", "1", "2", "NONE")


def breaks_graphs(release: Release, env: Mapping[str, str]) -> bool:
    """Whether the engine cuts its graphs as it captures them. It then compiles nothing."""
    return release.has(Feature.BREAKABLE_GRAPHS) and is_on(env.get("VLLM_USE_BREAKABLE_CUDAGRAPH"))


def has_v2_runner(release: Release, env: Mapping[str, str]) -> bool:
    return release.has(Feature.V2_RUNNER_ONLY) or is_on(env.get("VLLM_USE_V2_MODEL_RUNNER"))


def variable_of(key: str) -> str:
    """The environment variable that a key of --additional-config began as, if it did."""
    return next((variable for variable, moved in MOVED_VARIABLES.items() if moved == key), "")


@dataclass(frozen=True)
class LaunchTraits:
    model: ModelFacts
    flags: Flags
    env: Mapping[str, str]
    release: Release
    # Reading an installed engine's keys is slow, and few plans need them.
    read_schema: Callable[[], ConfigSchema | None]
    # The folder of `vllm_ascend`, if it is on this machine.
    packages: tuple[Path, ...] = ()
    # This is true only where the engine is known to have no Triton.
    lacks_triton: bool = False

    @property
    def is_compiled(self) -> bool:
        return compiles(self.flags) and not breaks_graphs(self.release, self.env)

    @property
    def may_be_quantized(self) -> bool:
        return bool(self.model.quantization) or "quantization" in self.flags or not self.model.layers

    @property
    def may_have_experts(self) -> bool:
        return bool(self.model.experts) or not self.model.layers

    def has_key(self, key: str) -> bool:
        """Whether the release is known to read this dotted key of --additional-config."""
        schema = self.read_schema()
        return schema is not None and key in schema.keys

    def setting(self, key: str) -> Any:
        """The launch's value of a key of --additional-config, or else of the variable that it began as."""
        value = lookup(self.flags, f"additional-config.{key}")
        variable = variable_of(key)
        if value is not None or not self.env.get(variable, "").strip():
            return value
        schema = self.read_schema()
        return self.env[variable].strip() if schema is None or variable in schema.variables else None
