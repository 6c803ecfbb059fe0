"""The nodes' subfolders of a start, `nodes/NAME`, and the copying of a node's files into one."""

import base64
import json
import re
import zlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated

from pydantic import Field

from ascend_cli.base.files import FileFormat
from ascend_cli.base.folders import LAUNCH, note_loss, write_whole
from ascend_cli.launch.stored import SNAPSHOT
from ascend_runtime.recorder.suspects import NodeRecordings, RankState, node_states, rank_states
from ascend_runtime.reports import Report, read_reports

NODES, NODES_FILE = "nodes", "nodes.json"
RANKS, EVIDENCE = "ranks", "evidence"
MOST_FILES, MOST_BYTES = 4096, 2**30
"""The most that one copying takes from a node."""

_CHUNK = 4 * 2**20
_PLAIN_NAME = r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}"
_COPIED = re.compile(rf"(?:{RANKS}|{EVIDENCE})/{_PLAIN_NAME}|{re.escape(LAUNCH)}|{re.escape(SNAPSHOT)}")


@dataclass(frozen=True)
class StoredNode:
    name: Annotated[str, Field(pattern=f"^{_PLAIN_NAME}$")]
    host: str
    clock_offset: float = 0
    """Its clock minus the launcher's, in seconds. Its files keep its own clock."""
    clock_error: float = 0
    ranks: tuple[int, ...] = ()
    lost: str = ""
    hostname: str = ""


@dataclass(frozen=True)
class _StoredNodes:
    nodes: tuple[StoredNode, ...]
    version: int = 1


_NODES = FileFormat("list of nodes", 1, _StoredNodes, "Give the folder of a run with --hosts.")


def save_nodes(start: Path, nodes: Iterable[StoredNode]) -> None:
    write_whole(start / NODES_FILE, json.dumps(asdict(_StoredNodes(tuple(nodes))), indent=2) + "\n")


def stored_nodes(start: Path) -> tuple[StoredNode, ...]:
    """There are none in the folder of a start on this host."""
    return _NODES.load(start / NODES_FILE).nodes if (start / NODES_FILE).exists() else ()


def states_of(nodes: Iterable[tuple[StoredNode, Path]]) -> list[RankState]:
    """The states of all ranks, from each node's folder of reports. The likeliest culprit comes first."""
    return node_states(
        [
            NodeRecordings(
                node.host, folder, node.clock_offset, node.ranks, bool(node.lost), "", node.hostname
            )
            for node, folder in nodes
        ]
    )


def saved_states(start: Path) -> list[RankState]:
    """The ranks' states in the folder of a start, on one node or several."""
    if nodes := stored_nodes(start):
        return states_of((node, start / NODES / node.name / RANKS) for node in nodes)
    return rank_states(start / RANKS)


def saved_reports(start: Path) -> list[Report]:
    folders = [start / NODES / node.name for node in stored_nodes(start)] or [start]
    return [report for folder in folders for report in read_reports(folder / RANKS)]


def list_files(folder: Path) -> dict[str, int]:
    """On a node: the files to copy, with their sizes."""
    sizes = {}
    for path in (*folder.glob("*"), *folder.glob("*/*")):
        if _COPIED.fullmatch(name := str(path.relative_to(folder))) and path.is_file():
            sizes[name] = path.stat().st_size
    return sizes


def read_chunk(path: Path, offset: int) -> str:
    """On a node: a part of a file, packed for the link."""
    with path.open("rb") as file:
        file.seek(offset)
        return base64.b64encode(zlib.compress(file.read(_CHUNK), 1)).decode()


def copy_files(
    sizes: Mapping[str, int], fetch: Callable[[str, int], str], place_of: Callable[[str], Path]
) -> list[str]:
    """Copies a node's files, and returns the names that it left out.

    The names and sizes come from the node, so only plain names in the known subfolders are taken.
    """
    left_out, room = [], MOST_BYTES
    for count, (name, size) in enumerate(sizes.items()):
        if not (_COPIED.fullmatch(name) and count < MOST_FILES and 0 <= size <= room):
            left_out.append(name)
            continue
        room -= size
        path = place_of(name)
        draft = path.with_name(f".{path.name}")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with draft.open("wb") as file:
                for offset in range(0, size, _CHUNK):
                    packed = base64.b64decode(fetch(name, offset))
                    file.write(zlib.decompressobj().decompress(packed, min(_CHUNK, size - offset)))
            draft.replace(path)
        except (ValueError, zlib.error):
            left_out.append(name)
        except OSError as error:
            note_loss(path, error)
        finally:
            draft.unlink(missing_ok=True)
    return left_out
