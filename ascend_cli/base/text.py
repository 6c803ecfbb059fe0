"""Users' files as they save and paste them: compressed, in any usual encoding, with colours and CRLF."""

import bz2
import codecs
import contextlib
import gzip
import io
import lzma
import re
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, BinaryIO, cast

from ascend_cli.base.errors import UsageError

STDIN = "-"
BLOCK_BYTES = 2**18
LONGEST_LINE = 2000

_SAMPLE_BYTES = 8192
_NOT_TEXT = {
    b"PK\x03\x04": "a zip archive or an Office document",
    b"%PDF-": "a PDF",
    b"\x89PNG": "a picture",
    b"\xff\xd8\xff": "a picture",
    b"\x7fELF": "a program",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
}
# UTF-32's little-endian mark begins with UTF-16's, so it comes first.
_WIDE_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_GB18030_MARK = "\ufeff".encode("gb18030")
_CONTROL_BYTES = bytes([*range(7), *range(16, 26), *range(28, 32)])
_ESCAPES = re.compile(
    r"\x1b(?:\[[0-?]{0,64}[ -/]{0,4}[@-~]|\][^\x07\x1b\n]{0,512}(?:\x07|\x1b\\)|[()][0-9A-B]|[=>78M])"
    # A colour whose escape character was spelled out, or replaced, on the way through a browser.
    r"|(?:\^\[|\ufffd|\u241b|#033)\[[0-9;]{0,24}m"
    r"|[\x00-\x08\x0e-\x1f\x7f\ufeff\u200b]"
)


class EmptyFile(UsageError):
    """The file holds nothing, or only white space."""


def source_name(source: str | Path) -> str:
    return "standard input" if str(source) == STDIN else str(source)


def read_text(source: str | Path, limit: int = 16 * 2**20) -> str:
    """A file, or standard input for `-`, cleaned."""
    return clean(read_verbatim(source, limit))


def read_verbatim(source: str | Path, limit: int = 16 * 2**20) -> str:
    """Read a user's data with no character changed. `limit` counts unpacked bytes."""
    data = bytearray()
    for block in read_blocks(source):
        data += block
        if len(data) > limit:
            size = f"{limit / 2**20:g} MB" if limit >= 2**20 else f"{limit} bytes"
            raise UsageError(
                f"{source_name(source)} is larger than the limit of {size}.",
                "Check that it is the right file, or cut it to the part that matters.",
            )
    return decode(bytes(data))


def without_colours(text: str) -> str:
    """Remove a terminal's escape sequences, which neither JSON nor YAML allows in a value."""
    return re.sub(r"\x1b\[[0-?]*[ -/]*[@-~]", "", text)


def repair_json(text: str) -> str:
    """Undo what a paste does to the layout of JSON. Nothing inside a string changes."""
    text = without_colours(text)
    if "```" in text:
        text = re.sub(r"(?m)^[ \t]*```\w*[ \t\r]*$", "", text)
    if text.isascii():
        return text
    return re.sub(r'("[^"\\\n]*(?:\\.[^"\\\n]*)*"?)|[\xa0\u200b\ufeff]', lambda found: found[1] or " ", text)


def read_blocks(source: str | Path) -> Iterator[bytes]:
    """For searching at speed: unpacked bytes in which ASCII is ASCII, cut at line ends where there are any.

    Pass the parts that matter through `decode` and `clean`.
    """
    rest = b""
    blank = True
    for piece in _pieces(source):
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
            f"{source_name(source)} is empty.",
            "When you save a command's output, add 2>&1 to keep its errors.",
        )
    if rest:
        yield rest


def tail(path: Path, most_bytes: int, lines: int | None = None) -> str:
    """The end of a log of ours, or with `lines` that many, each cut short. Empty if it cannot be read."""
    try:
        with path.open("rb") as file:
            text = end_of(file, most_bytes)
    except OSError:
        return ""
    return "\n".join(line[:LONGEST_LINE] for line in text.splitlines()[-lines:]) if lines else text


def end_of(file: IO[bytes], most_bytes: int) -> str:
    file.seek(max(0, file.seek(0, io.SEEK_END) - most_bytes))
    return clean(decode(file.read(most_bytes)))


def decode(data: bytes) -> str:
    """UTF-8, else GB18030 (Chinese Windows), else Windows-1252. A little damage is still UTF-8."""
    text = data.decode("utf-8", "replace")
    damaged = text.count("\ufffd")
    if not damaged:
        return text
    intact = len(text) - len(text.encode("ascii", "ignore")) - damaged
    if intact >= damaged or damaged == data.count("\ufffd".encode()):
        return text
    # GB18030 would read a no-break space, and the letter after it, as one rare character.
    if not data.replace(b"\xa0", b"").isascii():
        with contextlib.suppress(UnicodeDecodeError):
            return codecs.getincrementaldecoder("gb18030")().decode(data)
    return data.decode("cp1252", "replace")


def clean(text: str) -> str:
    """Without colours, control characters and no-break spaces, and with every line end a newline."""
    text = _ESCAPES.sub("", text).replace("\xa0", " ")
    if "\r" in text:
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    return text


def _pieces(source: str | Path) -> Iterator[bytes]:
    name = source_name(source)
    try:
        with contextlib.ExitStack() as stack:
            raw = sys.stdin.buffer if str(source) == STDIN else stack.enter_context(Path(source).open("rb"))
            yield from _narrowed(_unpacked(raw), name)
    except FileNotFoundError as error:
        raise UsageError(f"There is no file {name}.", "Check the path, or give - to read a pipe.") from error
    except IsADirectoryError as error:
        raise UsageError(f"{name} is a folder.", "Give a file in it.") from error
    except (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile) as error:
        raise UsageError(
            f"{name} is compressed, but damaged or cut short.", "Copy it again, or unpack what is left of it."
        ) from error
    except OSError as error:
        raise UsageError(f"Cannot read {name}: {error.strerror or error}.") from error


class _Rewound(io.RawIOBase):
    """A stream with the bytes that were already taken from it put back: a pipe cannot seek."""

    def __init__(self, head: bytes, stream: BinaryIO) -> None:
        self._head = io.BytesIO(head)
        self._stream = stream

    def read(self, size: int = -1, /) -> bytes:
        head = self._head.read(size)
        return head + self._stream.read(size if size < 0 else size - len(head))


def _unpacked(raw: BinaryIO) -> BinaryIO:
    head = raw.read(10)
    stream = cast(BinaryIO, _Rewound(head, raw))
    if head.startswith(b"\x1f\x8b"):
        return cast(BinaryIO, gzip.GzipFile(fileobj=stream, mode="rb"))
    if head.startswith(b"\xfd7zXZ\x00"):
        return cast(BinaryIO, lzma.LZMAFile(stream))
    if head.startswith(b"BZh") and head.endswith(b"1AY&SY"):
        return cast(BinaryIO, bz2.BZ2File(stream))
    return stream


def _narrowed(stream: BinaryIO, name: str) -> Iterator[bytes]:
    piece = stream.read(BLOCK_BYTES)
    # A log that was rotated by truncation begins with a hole.
    if piece.startswith(bytes(8)):
        while piece and not (piece := piece.lstrip(b"\0")):
            piece = stream.read(BLOCK_BYTES)
        if not piece:
            raise _not_text(name, "a binary file")
    encoding = _wide_encoding(piece[:_SAMPLE_BYTES])
    if encoding is None:
        piece = piece.removeprefix(codecs.BOM_UTF8).removeprefix(_GB18030_MARK)
        _refuse_binary(piece[:_SAMPLE_BYTES], name)
        while piece:
            yield piece
            piece = stream.read(BLOCK_BYTES)
        return
    _refuse_binary(piece[:_SAMPLE_BYTES].decode(encoding, "replace").encode(), name)
    decoder = codecs.getincrementaldecoder(encoding)("replace")
    while piece:
        yield decoder.decode(piece).encode()
        piece = stream.read(BLOCK_BYTES)


def _wide_encoding(sample: bytes) -> str | None:
    for mark, encoding in _WIDE_MARKS.items():
        if sample.startswith(mark):
            return encoding
    even, odd = sample[::2].count(0), sample[1::2].count(0)
    if max(even, odd) > len(sample) / 4 and min(even, odd) <= len(sample) / 50:
        return "utf-16-le" if odd > even else "utf-16-be"
    return None


def _refuse_binary(sample: bytes, name: str) -> None:
    for magic, kind in _NOT_TEXT.items():
        if sample.startswith(magic):
            raise _not_text(name, kind)
    if sample[257:262] == b"ustar":
        raise _not_text(name, "a tar archive")
    # Long runs of zeros are holes, which a crash leaves in a log.
    sample = re.sub(rb"\0{256,}", b"", sample)
    if len(sample) - len(sample.translate(None, _CONTROL_BYTES)) > len(sample) / 40:
        raise _not_text(name, "a binary file")


def _not_text(name: str, kind: str) -> UsageError:
    return UsageError(
        f"{name} is {kind}, not text.", "Give plain text, or text packed with gzip, bzip2 or xz."
    )
