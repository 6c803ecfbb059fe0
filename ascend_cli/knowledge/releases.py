"""The releases of vllm-ascend, as `data/releases/releases.yaml` lists them.

Code asks a release for a named feature, and never compares its version with a range of its own.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import Any

from packaging.version import Version

from ascend_cli.base.errors import UsageError
from ascend_cli.base.names import choose
from ascend_cli.knowledge.snapshot import RELEASES_FILE, read_bundled
from ascend_cli.knowledge.versions import parse_version, within

FOLDER = RELEASES_FILE.parent


class Feature(str, Enum):
    """Something that is true of some releases, and that changes a plan or a check."""

    CURRENT_FLAGS = "current_flags"
    """The release takes the flags that ascend writes."""
    DEFAULT_GRAPHS = "default_graphs"
    """Its graphs work well enough to be the default."""
    STREAM_BUDGET = "stream_budget"
    """It limits piecewise capture sizes to the streams of the device."""
    FULL_BECOMES_NONE = "full_becomes_none"
    """It turns the graph mode FULL into NONE."""
    FULL_AND_PIECEWISE = "full_and_piecewise"
    """It keeps that graph mode, which other releases turn into PIECEWISE."""
    QUIET_ENDPOINTS = "quiet_endpoints"
    """Its vLLM takes --disable-access-log-for-endpoints."""
    LOG_PATH = "log_path"
    """It writes a log of its own, to the config key `ascend_log_path`."""
    SOC_9363 = "soc_9363"
    """It accepts the SoC version 256, which is Ascend910_9363."""
    V2_RUNNER_ONLY = "v2_runner_only"
    """It has only vLLM's V2 model runner."""
    ACCEPTS_LAUNCH_BLOCKING = "accepts_launch_blocking"
    """It does not refuse ASCEND_LAUNCH_BLOCKING=1 together with graphs."""
    EXPANDABLE_SEGMENTS = "expandable_segments"
    """It turns the allocator's expandable segments on by itself."""
    OWN_SLOT_MAPPING = "own_slot_mapping"
    """Its V1 runner launches a `_compute_slot_mapping_kernel` of its own, and not vLLM's."""
    BREAKABLE_GRAPHS = "breakable_graphs"
    """It has graphs that break without torch.compile, under VLLM_USE_BREAKABLE_CUDAGRAPH."""
    SUPER_KERNELS = "super_kernels"
    """Its `enable_static_kernel` turns `enable_super_kernel` on too, unless that is given."""
    UNSCALED_YARN = "unscaled_yarn"
    """Its vLLM takes `max_position_embeddings` as already scaled by YaRN."""


@dataclass(frozen=True)
class Release:
    version: str
    # What it was made for. These are None for a version that has no entry.
    vllm: str | None = None
    cann: str | None = None
    torch: str | None = None
    torch_npu: str | None = None
    triton_ascend: str | None = None
    python: str | None = None
    other_cann: str | None = None
    """A second CANN that its makers name for it."""
    features: frozenset[Feature] = frozenset()
    config_schema: Path | None = None
    """The generated file of its config keys and environment variables."""
    moved_variables: Mapping[str, str] = field(default_factory=dict, hash=False)
    """The environment variables that became keys of --additional-config in this release."""
    virtual_pythons: tuple[str, ...] = ()
    """The Python versions of its virtual engine, oldest first. Without any, it has no virtual engine."""

    @property
    def is_known(self) -> bool:
        return self.vllm is not None

    @property
    def number(self) -> str:
        return Version(self.version).base_version

    def has(self, feature: Feature) -> bool:
        return feature in self.features

    def within(self, versions: str) -> bool:
        """For a range that a user wrote, such as a recipe's."""
        return within(self.version, versions)

    def __str__(self) -> str:
        return self.version


def _release(entry: dict[str, Any]) -> Release:
    """An unknown key or feature raises, so any test finds a mistake in the file."""
    rest = dict(entry)
    made_for, schema = rest.pop("made_for"), rest.pop("config_schema", None)
    return Release(
        features=frozenset(map(Feature, rest.pop("features"))),
        config_schema=FOLDER / schema if schema else None,
        virtual_pythons=tuple(rest.pop("virtual_pythons", ())),
        **made_for,
        **rest,
    )


_TABLE = read_bundled(RELEASES_FILE)

RELEASES = tuple(sorted(map(_release, _TABLE["releases"]), key=lambda r: Version(r.version), reverse=True))
"""The newest release comes first."""
DEFAULT_RELEASE: str = _TABLE["default"]
MOVED_VARIABLES = {name: key for release in RELEASES for name, key in release.moved_variables.items()}


def known_release(typed: str) -> Release:
    """The release that `--engine` names."""
    return choose(typed.removeprefix("v"), {r.version: r for r in RELEASES}, "vllm-ascend release")


def installed_release(version: str) -> Release:
    """The entry of an installed version. One that has none takes the features of the release before it."""
    if (parsed := parse_version(version)) is None:
        raise UsageError(
            f"vllm-ascend gives its version as {version!r}, which is no version.", "Reinstall vllm-ascend."
        )
    if listed := next((r for r in RELEASES if r.version == parsed.public), None):
        return listed
    number = Version(parsed.base_version)
    before = next((r for r in RELEASES if Version(r.number) <= number), None)
    if before is None:
        return Release(str(parsed))
    if Version(before.number) == number:
        return Release(str(parsed), features=before.features, config_schema=before.config_schema)
    return Release(str(parsed), features=before.features)
