"""Finding the logs in what users bring: a file, a folder, or a tar or zip archive.

Everything is streamed, and nothing is extracted to disk. A log must be read before the next is asked for.
"""

import io
import os
import re
import stat
import tarfile
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, cast

from ascend_cli.base.errors import UsageError
from ascend_cli.base.text import (
    STDIN,
    ZIP_MARK,
    CutShort,
    NotText,
    Salvaged,
    blocks_of,
    is_tar,
    opened,
    source_name,
    unpacked,
    unreadable,
)

MOST_FILES = 5000
MOST_ENTRIES = 20 * MOST_FILES
MOST_NESTED_ARCHIVES = 3
MOST_EXPANDED_BYTES = 4 * 2**30
# A zip is read from its end, so one that comes through a pipe or inside another archive is held in memory.
MOST_BUFFERED_ZIP_BYTES = 64 * 2**20

_LOG_NAME = re.compile(r"\.(log|out|err)\b|^plog")
# Source code quotes the errors that it can raise, so it would be read as a log of them.
_SOURCE_CODE = re.compile(r"\.(pyi?|c|cc|cpp|h|hpp|cu)$|(^|/)\.git/")
_FEWER = "Give the logs of one failure, or a folder or archive that holds only those."


@dataclass(frozen=True)
class Log:
    name: str
    blocks: Iterator[bytes]
    """Reading these raises `UsageError` if the file is empty, binary or unreadable."""
    named_by_user: bool = False


@dataclass(frozen=True)
class Unread:
    """A file or folder that could not be read, or not to its end."""

    name: str
    error: UsageError


class _OverLimit(UsageError):
    """An archive is past a limit, and is refused whole."""


@dataclass
class _Budget:
    """This counts what one archive has expanded to, with the archives inside it."""

    name: str
    entries: int = 0
    files: int = 0
    size: int = 0

    def add_entry(self, is_file: bool, size: int) -> None:
        self.entries += 1
        self.files += is_file
        if self.files > MOST_FILES or self.entries > MOST_ENTRIES:
            raise _OverLimit(
                f"{self.name} holds more than {MOST_FILES} files or {MOST_ENTRIES} entries.", _FEWER
            )
        self.add_bytes(size)

    def add_bytes(self, size: int) -> None:
        self.size += size
        if self.size > MOST_EXPANDED_BYTES:
            raise _OverLimit(f"{self.name} expands to more than {MOST_EXPANDED_BYTES / 2**30:g} GB.", _FEWER)


def is_folder(source: str) -> bool:
    return source != STDIN and os.path.isdir(source)  # noqa: PTH112  # Path's method raises without permission.


def has_log_name(name: str) -> bool:
    return bool(_LOG_NAME.search(name.rpartition("/")[2]))


def find_logs(source: str) -> Iterator[Log | Unread]:
    """Yield the files of a source. Raise `UsageError` if the source itself is unreadable or past a limit."""
    if not is_folder(source):
        yield from _in_file(source, named_by_user=True)
        return
    paths, problems = _files_in(source)
    yield from problems
    for path in paths:
        try:
            yield from _in_file(str(path), named_by_user=False)
        except UsageError as error:
            yield Unread(str(path), error)


def _files_in(folder: str) -> tuple[list[Path], list[Unread]]:
    paths: list[Path] = []
    problems: list[Unread] = []
    entries = 0

    def note(error: OSError) -> None:
        problems.append(Unread(str(error.filename), unreadable(str(error.filename), error)))

    for parent, folders, names in os.walk(folder, onerror=note):
        entries += len(folders) + len(names)
        if entries > MOST_ENTRIES:
            raise UsageError(f"{folder} holds more than {MOST_ENTRIES} files.", _FEWER)
        for path in (Path(parent, name) for name in names):
            try:
                if not _SOURCE_CODE.search(str(path)) and stat.S_ISREG(path.stat().st_mode):
                    paths.append(path)
            except OSError as error:
                note(error)
    if len(paths) > MOST_FILES:
        paths = [path for path in paths if has_log_name(path.name)]
        message = f"{folder} holds more than {MOST_FILES} files"
        if not 0 < len(paths) <= MOST_FILES:
            raise UsageError(f"{message}.", _FEWER)
        problems.append(Unread(folder, UsageError(f"{message}, so only those named as logs were read.")))
    return sorted(paths), problems


def _in_file(source: str, named_by_user: bool) -> Iterator[Log | Unread]:
    name = source_name(source)
    with opened(source) as raw:
        yield from _in_stream(raw, name, _Budget(name), 0, named_by_user)


def _in_stream(
    raw: io.BufferedReader, name: str, budget: _Budget, depth: int, named_by_user: bool = False
) -> Iterator[Log | Unread]:
    """`depth` is the number of archives around the stream."""
    try:
        with unpacked(raw, name, budget.add_bytes if depth else None) as stream:
            head = stream.peek()
            if not (is_tar(head) or head.startswith(ZIP_MARK)):
                # If nothing could be unpacked, the damage is the error to report, and not the empty file.
                yield Log(name, blocks_of(stream, name), named_by_user and (bool(head) or stream is raw))
            elif depth >= MOST_NESTED_ARCHIVES:
                message = f"{name} is an archive inside {depth} others, which is past the limit."
                yield Unread(name, UsageError(message, "Unpack the outer ones."))
            elif is_tar(head):
                yield from _in_tar(stream, name, budget, depth + 1)
            else:
                yield from _in_zip(stream, name, budget, depth + 1)
    except CutShort as error:
        yield Unread(name, error)


def _in_tar(stream: IO[bytes], name: str, budget: _Budget, depth: int) -> Iterator[Log | Unread]:
    try:
        with tarfile.open(fileobj=stream, mode="r|", errors="replace") as archive:
            for member in archive:
                budget.add_entry(member.isfile(), member.size)
                if member.isfile() and not _SOURCE_CODE.search(member.name):
                    inner = f"{name}/{member.name.removeprefix('./')}"
                    yield from _in_stream(_tar_member(archive, member), inner, budget, depth)
    except (tarfile.TarError, ValueError, RecursionError):
        raise CutShort(name) from None


def _tar_member(archive: tarfile.TarFile, member: tarfile.TarInfo) -> io.BufferedReader:
    if member.issparse():
        sparse = cast(IO[bytes], archive.extractfile(member))
        return io.BufferedReader(Salvaged(sparse.read, (tarfile.TarError,)))
    # `extractfile` would drop the last piece of a member that is cut short.
    data = cast(IO[bytes], archive.fileobj)
    end = member.offset_data + member.size
    return io.BufferedReader(Salvaged(lambda size: data.read(min(size, end - data.tell()))))


def _in_zip(stream: IO[bytes], name: str, budget: _Budget, depth: int) -> Iterator[Log | Unread]:
    if not stream.seekable():
        held = stream.read(MOST_BUFFERED_ZIP_BYTES + 1)
        if len(held) > MOST_BUFFERED_ZIP_BYTES:
            message = f"{name} is a zip of more than {MOST_BUFFERED_ZIP_BYTES >> 20} MB in a pipe or archive."
            yield Unread(name, UsageError(message, "Give the zip as a file of its own."))
            return
        stream = io.BytesIO(held)
    try:
        archive = zipfile.ZipFile(stream)
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        raise CutShort(name) from None
    if "[Content_Types].xml" in archive.namelist():
        yield Unread(name, NotText(f"{name} is an Office document, not text.", "Save it as plain text."))
        return
    for member in archive.infolist():
        budget.add_entry(not member.filename.endswith("/"), member.file_size)
    for member in archive.infolist():
        if not member.filename.endswith("/") and not _SOURCE_CODE.search(member.filename):
            yield from _in_zip_member(archive, member, f"{name}/{member.filename}", budget, depth)


def _in_zip_member(
    archive: zipfile.ZipFile, member: zipfile.ZipInfo, name: str, budget: _Budget, depth: int
) -> Iterator[Log | Unread]:
    try:
        file = cast(zipfile.ZipExtFile, archive.open(member))
    except (zipfile.BadZipFile, ValueError, OSError):
        yield Unread(name, CutShort(name))
    except RuntimeError:
        message = f"{name} is encrypted, or packed by a method that ascend cannot read."
        yield Unread(name, UsageError(message, "Unpack the zip, and give the folder."))
    else:
        salvaged = Salvaged(file.read1, (zipfile.BadZipFile, OSError))
        yield from _in_stream(io.BufferedReader(salvaged), name, budget, depth)
        if salvaged.damaged:
            yield Unread(name, CutShort(name))
