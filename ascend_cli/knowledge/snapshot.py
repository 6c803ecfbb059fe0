"""A parsed copy of the two YAML files that every launch reads, as a `.pyc` is of a module.

Importing PyYAML and parsing them would add about a tenth to the time of a dry run. The copy is keyed by each
file's digest, so an edit takes effect at once. To make dry runs quick again afterwards, run:

    python -m ascend_cli.knowledge.snapshot
"""

import hashlib
import json
from pathlib import Path
from typing import Any

DATA = Path(__file__).with_name("data")
FAULTS_FILE = DATA / "05-faults.yaml"
RELEASES_FILE = DATA / "releases" / "releases.yaml"
SNAPSHOT = DATA / "snapshot.json"


def read_bundled(path: Path) -> dict[str, Any]:
    copies: dict[str, dict[str, Any]] = json.loads(SNAPSHOT.read_bytes())
    return copies.get(_digest(path)) or _parse(path)


def snapshot_text() -> str:
    copies = {_digest(path): _parse(path) for path in (FAULTS_FILE, RELEASES_FILE)}
    return json.dumps(copies, ensure_ascii=False) + "\n"


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _parse(path: Path) -> dict[str, Any]:
    from ascend_cli.base.files import read_mapping

    return read_mapping(path, "knowledge file")


if __name__ == "__main__":
    SNAPSHOT.write_text(snapshot_text(), encoding="utf-8")
