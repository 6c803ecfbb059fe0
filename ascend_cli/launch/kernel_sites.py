"""Which releases have something for each Triton twin and sampler to replace.

`python -m scripts.kernel_sites` makes the table from the releases' source.
"""

import functools
from pathlib import Path

TABLE = Path(__file__).with_name("kernel_sites.txt")
# The first word of the table's line that lists the releases which were read.
READ = "read"


@functools.cache
def site_table() -> dict[str, list[str]]:
    """By operator, the releases that it fits. `RELEASE:v1` means that only the V1 runner calls it there."""
    lines = (line.split() for line in TABLE.read_text().splitlines() if not line.startswith("#"))
    return {name: releases for name, *releases in lines}


def lacks_site(name: str, release: str | None, v2_runner: bool = False) -> bool:
    """Whether the operator's `torch` tier is known to replace nothing that this release's runner calls."""
    table = site_table()
    if name not in table or release not in table[READ]:
        return False
    return not {release, f"{release}:{'v2' if v2_runner else 'v1'}"}.intersection(table[name])
