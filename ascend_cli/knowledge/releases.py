"""The releases of vllm-ascend that we know, and what each was built against.

Sources: each wheel's METADATA, and docs/source/community/versioning_policy.md in vllm-ascend's repository.
"""

from dataclasses import dataclass

from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from ascend_cli.base.errors import UsageError
from ascend_cli.base.names import choose


def within(version: Version, versions: str) -> bool:
    """By the number alone: 0.21.0rc1, and a build from its branch, are within `>=0.21`."""
    return SpecifierSet(versions).contains(version.base_version, prereleases=True)


@dataclass(frozen=True)
class Release:
    """For a release that is not in the matrix, only `version` is filled in."""

    version: str
    vllm: str | None = None
    cann: str | None = None
    torch: str | None = None
    torch_npu: str | None = None
    triton_ascend: str | None = None
    python: str | None = None

    @property
    def is_known(self) -> bool:
        return self.vllm is not None

    @property
    def number(self) -> str:
        return Version(self.version).base_version

    def within(self, versions: str) -> bool:
        return within(Version(self.version), versions)

    @property
    def has_stream_budget(self) -> bool:
        return self.within(">=0.11,<0.21")

    @property
    def has_full_and_piecewise(self) -> bool:
        return self.within(">=0.21")

    def __str__(self) -> str:
        return self.version


_PY_39_311, _PY_310_311, _PY_310_312 = ">=3.9,<3.12", ">=3.10,<3.12", ">=3.10,<3.13"

RELEASES: tuple[Release, ...] = (
    Release("0.35.0rc1", "0.35.0", "9.2.1", "2.13.0", "2.13.0.post1", "3.6.0", ">=3.10"),
    Release("0.25.1rc1", "0.25.1", "9.0.1", "2.10.0", "2.10.0.post2", "3.2.1", _PY_310_312),
    Release("0.24.0rc1", "0.24.0", "9.0.1", "2.10.0", "2.10.0.post2", "3.2.1", _PY_310_312),
    Release("0.23.0", "0.23.0", "9.1.0", "2.10.0", "2.10.0.post4", "3.2.2", _PY_310_312),
    Release("0.23.0rc1", "0.23.0", "9.0.1", "2.10.0", "2.10.0.post2", "3.2.1", _PY_310_312),
    Release("0.22.1rc1", "0.22.1", "9.0.0", "2.10.0", "2.10.0", "3.2.1", _PY_310_312),
    Release("0.21.0rc1", "0.21.0", "9.0.0", "2.10.0", "2.10.0", "3.2.1", _PY_310_312),
    Release("0.20.2rc1", "0.20.2", "9.0.0", "2.10.0", "2.10.0", "3.2.1", _PY_310_311),
    Release("0.19.1rc1", "0.19.1", "8.5.1", "2.9.0", "2.9.0", "3.2.0", _PY_310_311),
    Release("0.18.0", "0.18.0", "8.5.1", "2.9.0", "2.9.0", "3.2.0", _PY_310_311),
    Release("0.18.0rc1", "0.18.0", "8.5.1", "2.9.0", "2.9.0", "3.2.0", _PY_310_311),
    Release("0.17.0rc1", "0.17.0", "8.5.1", "2.9.0", "2.9.0", "3.2.0", _PY_310_311),
    Release("0.16.0rc1", "0.16.0", "8.5.1", "2.9.0", "2.9.0", "3.2.0", _PY_310_311),
    Release("0.15.0rc1", "0.15.0", "8.5.0", "2.9.0", "2.9.0", "3.2.0", _PY_310_311),
    Release("0.14.0rc1", "0.14.1", "8.5.0", "2.9.0", "2.9.0", "3.2.0", _PY_310_311),
    Release("0.13.0", "0.13.0", "8.5.0", "2.8.0", "2.8.0.post2", "3.2.0", _PY_310_311),
    Release("0.13.0rc1", "0.13.0", "8.3.RC2", "2.8.0", "2.8.0", None, _PY_310_311),
    Release("0.12.0rc1", "0.12.0", "8.3.RC2", "2.8.0", "2.8.0", None, _PY_310_311),
    Release("0.11.0", "0.11.0", "8.3.RC2", "2.7.1", "2.7.1.post1", None, _PY_39_311),
    Release("0.10.2rc1", "0.10.2", "8.2.RC1", "2.7.1", "2.7.1.dev20250724", None, _PY_39_311),
    Release("0.10.1rc1", "0.10.1", "8.2.RC1", "2.7.1", "2.7.1.dev20250724", None, _PY_39_311),
    Release("0.10.0rc1", "0.10.0", "8.2.RC1", "2.7.1", "2.7.1.dev20250724", None, _PY_39_311),
    Release("0.9.1", "0.9.1", "8.2.RC1", "2.5.1", "2.5.1.post1", None, _PY_39_311),
)
DEFAULT_RELEASE = "0.23.0"


def known_release(typed: str) -> Release:
    """The release that `--engine` names."""
    return choose(typed.removeprefix("v"), {r.version: r for r in RELEASES}, "vllm-ascend release")


def installed_release(version: str) -> Release:
    """The matrix's entry for an installed version, or a bare one where it has none."""
    try:
        parsed = Version(version)
    except InvalidVersion:
        raise UsageError(
            f"vllm-ascend gives its version as {version!r}, which is no version.", "Reinstall vllm-ascend."
        ) from None
    return next((r for r in RELEASES if r.version == parsed.public), Release(str(parsed)))
