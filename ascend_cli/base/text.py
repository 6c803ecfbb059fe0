"""Turning users' files into text, however they were saved: compressed, in any usual encoding, or pasted.

There are two kinds of input, and each has its own functions:

- Data (prompts, recipes, workloads, baselines, model configs) must arrive character for character. Read it
  with `read_verbatim`, or stream it with `stream_verbatim`. `repair_json` mends the layout of pasted JSON
  and leaves its strings alone.
- Logs and pasted reports are only searched and quoted, so colours and control characters are dropped. Read
  them with `read_cleaned`, or stream them with `read_blocks` and `clean` the parts that matter.

The logs that ascend writes itself are UTF-8, and are read with `tail` and `end_of`.
"""

import bz2
import codecs
import contextlib
import gzip
import io
import itertools
import lzma
import re
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, Any, cast

from ascend_cli.base.errors import UsageError

STDIN = "-"
BLOCK_BYTES = 2**18
LONGEST_LINE = 2000
ZIP_MARK = b"PK\x03\x04"

_MOST_BYTES = 16 * 2**20
_SAMPLE_BYTES = 8192
_SAMPLE_WORDS = 200
_DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"\xfd7zXZ\x00": lzma.open,
    rb"BZh[1-9]1AY&SY": bz2.open,
}
_NOT_TEXT = {
    ZIP_MARK: "a zip archive or an Office document",
    b"%PDF-": "a PDF",
    b"\x89PNG": "a picture",
    b"\xff\xd8\xff": "a picture",
    b"\x7fELF": "a program",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
    b"7z\xbc\xaf": "a 7z archive",
    b"Rar!\x1a": "a RAR archive",
}
_DAMAGE = (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile)
_ASCII_BYTES = bytes(range(128))
_CONTROL_BYTES = bytes([*range(7), *range(16, 26), *range(28, 32)])

# UTF-32's little-endian mark begins with UTF-16's, so it comes first.
_WIDE_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_GB18030_MARK = "\ufeff".encode("gb18030")
_WIDE_ENCODINGS = ["utf_16_le", "utf_16_be"]
_WINDOWS_ENCODINGS = ["gb18030", "cp1252"]
_ALPHABETS = [f"cp{number}" for number in range(1250, 1259)]
_NON_ASCII_WORD = re.compile(rb"[A-Za-z]{0,12}[\x80-\xff][!-\xff]*")
# Text in another encoding seldom forms these characters by chance when it is read as UTF-8.
_SIGNS_OF_UTF8 = re.compile(r"(?<!\ufffd)[\xa0-\xff\u0410-\u044f\u0800-\ufffc\U00010000-\U0001ffff]+")

_COLOUR = re.compile(r"\x1b\[[0-?]{0,64}[ -/]{0,4}[@-~]")
_ESCAPES = re.compile(
    r"\x1b(?:\[[0-?]{0,64}[ -/]{0,4}[@-~]|\][^\x07\x1b\n]{0,512}(?:\x07|\x1b\\)|[()][0-9A-B]|[=>78M])"
    # A browser may spell out or replace the escape character of a colour.
    r"|(?:\^\[|\ufffd|\u241b|#033)\[[0-9;]{0,24}m"
    r"|[\x00-\x08\x0e-\x1f\x7f\ufeff\u200b]"
)
_FENCE_LINE = re.compile(r"^[ \t]*```\w*[ \t]*$", re.MULTILINE)
_ODD_SPACES = "\xa0\u200b\ufeff"
_JSON_STRING_OR_ODD_SPACE = re.compile(rf'("[^"\\\n]*(?:\\.[^"\\\n]*)*"?)|[{_ODD_SPACES}]')


class EmptyFile(UsageError):
    """The file holds nothing, or only white space."""


class NotText(UsageError):
    """The file is binary."""


class CutShort(UsageError):
    """The file is compressed or archived, and damaged. What came before the damage has been read."""

    def __init__(self, name: str) -> None:
        super().__init__(
            f"{name} is packed, but damaged or cut short.", "Copy it again, or unpack what is left of it."
        )


class Salvaged(io.RawIOBase):
    """This stream ends where `read` raises one of `damage`, so that no byte before that place is lost."""

    def __init__(self, read: Callable[[int], bytes], damage: tuple[type[Exception], ...] = ()) -> None:
        self._read = read
        self._damage: tuple[type[Exception], ...] = (*_DAMAGE, *damage)
        self.damaged = False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        filled = 0
        try:
            while not self.damaged and filled < len(buffer) and (piece := self._read(len(buffer) - filled)):
                buffer[filled : filled + len(piece)] = piece
                filled += len(piece)
        except self._damage:
            self.damaged = True
        return filled


def source_name(source: str | Path) -> str:
    return "standard input" if str(source) == STDIN else str(source)


def read_verbatim(source: str | Path, limit: int = _MOST_BYTES) -> str:
    """Read data from a file, or from standard input for `-`, with no character changed.

    `limit` counts unpacked bytes. Valid UTF-8 is always read as UTF-8, and damaged text is refused.
    """
    data = b"".join(_limited(_raw_blocks(source), limit, source))
    return _exactly(data, _encoding_of_data(data), source)


def stream_verbatim(source: str | Path, limit: int) -> Iterator[str]:
    """Stream data as blocks of whole lines. The first block that is not ASCII decides the encoding."""
    encoding, lines_before = None, 0
    for block in _whole_lines(_limited(_raw_blocks(source), limit, source)):
        if not encoding and not block.isascii():
            encoding = _encoding_of_data(block)
        yield _exactly(block, encoding or "ascii", source, lines_before)
        lines_before += block.count(b"\n")


def read_cleaned(source: str | Path, limit: int = _MOST_BYTES) -> str:
    """Read a log or a pasted report, and `clean` it. `limit` counts unpacked bytes."""
    return clean(b"".join(_limited(read_blocks(source), limit, source)).decode(errors="replace"))


def read_blocks(source: str | Path) -> Iterator[bytes]:
    """Stream a log as blocks of UTF-8, cut at line ends where there are any. Damaged bytes are passed on."""
    return _as_utf8(_raw_blocks(source))


def blocks_of(stream: IO[bytes], name: str) -> Iterator[bytes]:
    """Do what `read_blocks` does, for a stream that is open and unpacked."""
    with reading(name):
        yield from _as_utf8(_cut_at_line_ends(_narrowed(stream, name), name))


@contextlib.contextmanager
def opened(source: str | Path) -> Iterator[io.BufferedReader]:
    """Open a file, or standard input for `-`. A failure to open or read it becomes a `UsageError`."""
    with reading(source_name(source)):
        if str(source) != STDIN:
            with Path(source).open("rb") as file:
                yield file
        elif sys.stdin is None:
            raise UsageError("Standard input is closed.", "Give a file, or pipe one in.")
        else:
            yield cast(io.BufferedReader, sys.stdin.buffer)


@contextlib.contextmanager
def reading(name: str) -> Iterator[None]:
    """Turn an `OSError` into a `UsageError` that names the file and the cause."""
    try:
        yield
    except OSError as error:
        raise unreadable(name, error) from error


def unreadable(name: str, error: OSError) -> UsageError:
    if isinstance(error, FileNotFoundError):
        return UsageError(f"There is no file {name}.", "Check the path, or give - to read a pipe.")
    if isinstance(error, IsADirectoryError):
        return UsageError(f"{name} is a folder.", "Give a file in it.")
    fix = "Run this as its owner, or make it readable." if isinstance(error, PermissionError) else ""
    return UsageError(f"Cannot read {name}: {error.strerror or error}.", fix)


@contextlib.contextmanager
def unpacked(
    raw: io.BufferedReader, name: str, count: Callable[[int], None] | None = None
) -> Iterator[io.BufferedReader]:
    """Undo gzip, bzip2 or xz, and raise `CutShort` on leaving if the stream ended at some damage.

    `count` is told the size of each piece that is unpacked.
    """
    head = raw.peek()
    file = next((unpack(raw) for start, unpack in _DECOMPRESSORS.items() if re.match(start, head)), None)
    if file is None:
        yield raw
        return

    def read(size: int) -> bytes:
        piece: bytes = file.read1(size)
        if count:
            count(len(piece))
        return piece

    # bz2 reports damage as a plain OSError.
    salvaged = Salvaged(read, (OSError,))
    try:
        yield io.BufferedReader(salvaged)
    except EmptyFile:
        if not salvaged.damaged:
            raise
    if salvaged.damaged:
        raise CutShort(name)


def is_tar(head: bytes) -> bool:
    return head[257:265] in (b"ustar\x0000", b"ustar  \x00")


def tail(path: Path, most_bytes: int, lines: int | None = None) -> str:
    """Return the end of one of our logs, or its last `lines` lines cut short. An unreadable log is empty."""
    try:
        with path.open("rb") as file:
            text = end_of(file, most_bytes)
    except OSError:
        return ""
    return "\n".join(line[:LONGEST_LINE] for line in text.splitlines()[-lines:]) if lines else text


def end_of(file: IO[bytes], most_bytes: int) -> str:
    file.seek(max(0, file.seek(0, io.SEEK_END) - most_bytes))
    return clean(file.read(most_bytes).decode(errors="replace"))


def decode(data: bytes) -> str:
    """Turn a part of a log into text. Damaged bytes become U+FFFD."""
    return data.decode(_encoding_of(data), "replace")


def clean(text: str) -> str:
    """Remove colours and control characters, and make no-break spaces and line ends plain ones."""
    return plain_line_ends(_ESCAPES.sub("", text).replace("\xa0", " "))


def plain_line_ends(text: str) -> str:
    if "\r" not in text:
        return text
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


def without_colours(text: str) -> str:
    """Remove a terminal's colours. That loses no data, since JSON and YAML forbid a raw escape character."""
    return _COLOUR.sub("", text)


def repair_json(text: str) -> str:
    """Undo what a paste does to the layout of JSON. No string changes, and no line moves."""
    text = plain_line_ends(without_colours(text))
    if any(space in text for space in _ODD_SPACES):
        text = _JSON_STRING_OR_ODD_SPACE.sub(lambda found: found[1] or " ", text)
    return _FENCE_LINE.sub("", text) if "```" in text else text


def _exactly(data: bytes, encoding: str, source: str | Path, lines_before: int = 0) -> str:
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        line = lines_before + data.count(b"\n", 0, error.start) + 1
        raise UsageError(
            f"{source_name(source)}, line {line}, has damaged text: the byte 0x{data[error.start]:02x}.",
            "Correct that line, and save the file as UTF-8.",
        ) from None


def _as_utf8(blocks: Iterable[bytes]) -> Iterator[bytes]:
    for block in blocks:
        encoding = _encoding_of(block)
        yield block if encoding == "utf-8" else block.decode(encoding, "replace").encode()


def _encoding_of_data(data: bytes) -> str:
    with contextlib.suppress(UnicodeDecodeError):
        data.decode()
        return "utf-8"
    return _encoding_of(data)


def _encoding_of(data: bytes) -> str:
    """Name the encoding of bytes in which ASCII is ASCII."""
    if _is_utf8(data):
        return "utf-8"
    # GB18030 would read a no-break space, and the byte after it, as one rare character.
    if data.replace(b"\xa0", b"").isascii():
        return "cp1252"
    # Only the words that are not ASCII are shown to the library, or the English around them would decide.
    words = [word[0] for word in itertools.islice(_NON_ASCII_WORD.finditer(data), _SAMPLE_WORDS)]
    if len(words) > 1 and data.endswith(words[-1]):
        words.pop()  # It may be cut inside a character.
    return _detect(b" ".join(words), _WINDOWS_ENCODINGS) or "utf-8"


def _detect(sample: bytes, encodings: list[str]) -> str | None:
    from charset_normalizer import from_bytes

    # Logs are untidy, so no amount of mess rules an encoding out. The tidiest reading wins.
    best = from_bytes(sample, cp_isolation=encodings, threshold=100, preemptive_behaviour=False).best()
    return best.encoding if best else None


def _is_utf8(data: bytes) -> bool:
    """Decide what charset_normalizer cannot: it rejects UTF-8 for one bad byte, and accepts it by chance."""
    if data.isascii():
        return True
    # A sound sample spares a large log from being decoded whole.
    with contextlib.suppress(UnicodeDecodeError):
        first_word = re.split(r"[\0-\x7f]", _from_first_non_ascii(data).decode(), maxsplit=1)[0]
        return not _is_misread_chinese(first_word)
    text = data.decode(errors="replace")
    damaged = text.count("\ufffd") - data.count("\ufffd".encode())
    return not damaged or len("".join(_SIGNS_OF_UTF8.findall(text)).encode()) > damaged


def _from_first_non_ascii(data: bytes) -> bytes:
    """Return a few lines that begin at the first byte that is not ASCII."""
    at = 0
    while at < len(data) and data[at : at + _SAMPLE_BYTES].isascii():
        at += _SAMPLE_BYTES
    sample = data[at : at + 2 * _SAMPLE_BYTES].lstrip(_ASCII_BYTES)
    return sample.rpartition(b"\n")[0] or sample


def _is_misread_chinese(word: str) -> bool:
    """Some words in GB18030 are valid UTF-8 too, but then spell a word of no alphabet: 目录 gives Ŀ¼."""
    return bool(re.fullmatch(rb"(?:[\xc2-\xdf][\xa1-\xbf]){2,}", word.encode())) and not any(
        len(word.encode(alphabet, "ignore")) == len(word) for alphabet in _ALPHABETS
    )


def _limited(blocks: Iterator[bytes], limit: int, source: str | Path) -> Iterator[bytes]:
    total = 0
    for block in blocks:
        total += len(block)
        if total > limit:
            size = f"{limit / 2**20:g} MB" if limit >= 2**20 else f"{limit} bytes"
            raise UsageError(
                f"{source_name(source)} is larger than the limit of {size}.",
                "Check that it is the right file, or cut it to the part that matters.",
            )
        yield block


def _whole_lines(blocks: Iterable[bytes]) -> Iterator[bytes]:
    parts = []
    for block in blocks:
        parts.append(block)
        if block.endswith(b"\n"):
            yield b"".join(parts)
            parts.clear()
    if parts:
        yield b"".join(parts)


def _raw_blocks(source: str | Path) -> Iterator[bytes]:
    """Yield unpacked bytes in which ASCII is ASCII, cut at line ends where there are any."""
    name = source_name(source)
    with opened(source) as raw, unpacked(raw, name) as stream:
        yield from _cut_at_line_ends(_narrowed(stream, name), name)


def _cut_at_line_ends(pieces: Iterable[bytes], name: str) -> Iterator[bytes]:
    rest = b""
    blank = True
    for piece in pieces:
        blank = blank and not piece.strip()
        end = piece.rfind(b"\n") + 1
        if end:
            yield rest + piece[:end]
            rest = piece[end:]
        elif len(rest) >= BLOCK_BYTES:
            yield rest
            rest = piece
        else:
            rest += piece
    if blank:
        raise EmptyFile(
            f"{name} is empty.",
            "When you save a command's output, add 2>&1 to keep its errors.",
        )
    if rest:
        yield rest


def _narrowed(stream: IO[bytes], name: str) -> Iterator[bytes]:
    """Yield a stream's bytes without a byte order mark, and with UTF-16 or UTF-32 turned into UTF-8."""
    first = stream.read(BLOCK_BYTES)
    # A log that was rotated by truncation begins with a hole.
    if first.startswith(bytes(8)):
        while first and not (first := first.lstrip(b"\0")):
            first = stream.read(BLOCK_BYTES)
        if not first:
            raise _not_text(name, "a binary file")
    first = first.removeprefix(codecs.BOM_UTF8).removeprefix(_GB18030_MARK)
    pieces = itertools.chain([first], iter(lambda: stream.read(BLOCK_BYTES), b""))
    if encoding := _wide_encoding(first[:_SAMPLE_BYTES], name):
        return (text.encode() for text in codecs.iterdecode(pieces, encoding, "replace"))
    return pieces


def _wide_encoding(sample: bytes, name: str) -> str | None:
    """Name the encoding of UTF-16 or UTF-32 text. Return None for other text, and refuse what is not text."""
    for start, kind in _NOT_TEXT.items():
        if sample.startswith(start):
            raise _not_text(name, kind)
    if is_tar(sample):
        raise _not_text(name, "a tar archive")
    marked = next((encoding for mark, encoding in _WIDE_MARKS.items() if sample.startswith(mark)), None)
    if not marked and not _is_binary(sample):
        return None
    # The library would count each colour's escape character against the right encoding.
    encoding = marked or _detect(sample[: len(sample) // 2 * 2].replace(b"\x1b", b" "), _WIDE_ENCODINGS)
    text = sample.decode(encoding, "replace") if encoding else ""
    # Almost any bytes are valid UTF-16, so text without a byte order mark must have some ASCII in it.
    if not (marked or re.search(r"[ -~\r\n]{4}", text)) or _is_binary(text.encode()):
        raise _not_text(name, "a binary file")
    return encoding


def _is_binary(sample: bytes) -> bool:
    # Long runs of zeros are holes, which a crash leaves in a log.
    sample = re.sub(rb"\0{256,}", b"", sample)
    return len(sample) - len(sample.translate(None, _CONTROL_BYTES)) > len(sample) / 40


def _not_text(name: str, kind: str) -> NotText:
    return NotText(f"{name} is {kind}, not text.", "Give plain text, or text packed with gzip, bzip2 or xz.")
