"""The signatures that the vendor's libraries register, by release. This module needs no torch."""

import functools
import re
from importlib import metadata
from pathlib import Path

FOLDER = Path(__file__).parent
# The oldest comes first. Any other release takes the newest of these that is not above it, or the oldest.
RELEASES = ("0.23.0", "0.35.0rc1")


def _number(version: str) -> tuple[int, ...]:
    return tuple(int(part) for part in re.findall(r"\d+", version)[:2])


@functools.cache
def installed_release() -> str | None:
    """The release whose schemas fit this Python's vllm-ascend, if it has one."""
    try:
        installed = _number(metadata.version("vllm-ascend"))
    except metadata.PackageNotFoundError:
        return None
    return next((release for release in reversed(RELEASES) if _number(release) <= installed), RELEASES[0])


def read(name: str) -> list[str]:
    lines = (FOLDER / f"{name}.txt").read_text().splitlines()
    return [line for line in lines if line and not line.startswith("#")]


def vendor_schemas(release: str | None = None, with_310p: bool = True) -> list[str]:
    """Without a release it gives every operator, in the form of the oldest release that has it."""
    files = ["common", *([release] if release else RELEASES), *(["310p"] if with_310p else [])]
    schemas: dict[str, str] = {}
    for name in files:
        for line in read(name):
            schemas.setdefault(line.partition("(")[0], line)
    return list(schemas.values())
