"""Shell commands that are exact, and safe to print on a terminal."""

import re
import shlex
from collections.abc import Iterable

from ascend_cli.base.output import visible

_NAMED_ESCAPES = {"\n": r"\n", "\t": r"\t", "\\": r"\\", "'": r"\'"}
_LETTERS = {escape.encode(): letter.encode() for letter, escape in _NAMED_ESCAPES.items()}
_ESCAPE = re.compile(rb"\\(?:([0-3][0-7]{2})|.)")
_ESCAPED_WORD = re.compile(r"([\w-]+=)?\$'(.*)'")


def quote(word: str) -> str:
    """Quotes a word for a shell. A word with control characters gets the `$'...'` form, which shows them."""
    if word.isprintable() or not any(map(_needs_escape, word)):
        return shlex.quote(word)
    return f"$'{''.join(map(_escaped, word))}'"


def join(words: Iterable[str]) -> str:
    return " ".join(map(quote, words))


def unquote(typed: str) -> str:
    """Undoes `quote`, also after `NAME=`. Raises ValueError unless the text is exactly one word."""
    if escaped := _ESCAPED_WORD.fullmatch(typed):
        data = _ESCAPE.sub(_unescaped, escaped[2].encode(errors="replace"))
        return (escaped[1] or "") + data.decode(errors="surrogateescape")
    [word] = shlex.split(typed)
    return word


def _unescaped(escape: re.Match[bytes]) -> bytes:
    return bytes([int(escape[1], 8)]) if escape[1] else _LETTERS.get(escape[0], escape[0])


def _needs_escape(letter: str) -> bool:
    # Python keeps a byte that is not UTF-8 as a surrogate.
    return letter in "\n\t" or "\udc80" <= letter <= "\udcff" or visible(letter) != letter


def _escaped(letter: str) -> str:
    if letter in _NAMED_ESCAPES or not _needs_escape(letter):
        return _NAMED_ESCAPES.get(letter, letter)
    return "".join(f"\\{byte:03o}" for byte in letter.encode(errors="surrogateescape"))
