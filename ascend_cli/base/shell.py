"""Shell commands that are exact in any POSIX shell, and safe to print on a terminal."""

import itertools
import re
import shlex
from collections.abc import Iterable

from ascend_cli.base.output import visible

_PRINTED = re.compile(r""""\$\(printf '((?:\\[0-3][0-7]{2})+)'\)\"""")


def quote(word: str) -> str:
    """Quotes a word for a shell. Control characters other than newline and tab are spelt out with printf."""
    if word.isprintable():
        return shlex.quote(word)
    runs = itertools.groupby(word, _is_unprintable)
    return "".join((_printed if escape else shlex.quote)("".join(run)) for escape, run in runs)


def join(words: Iterable[str]) -> str:
    return " ".join(map(quote, words))


def unquote(typed: str) -> str:
    """Undoes `quote`, also after `NAME=`. Raises ValueError unless the text is exactly one word."""
    [word] = shlex.split(_PRINTED.sub(_quoted_letters, typed))
    return word


def _is_unprintable(letter: str) -> bool:
    # Python keeps a byte that is not UTF-8 as a surrogate.
    return "\udc80" <= letter <= "\udcff" or visible(letter) != letter


def _printed(letters: str) -> str:
    octal = "".join(f"\\{byte:03o}" for byte in letters.encode(errors="surrogateescape"))
    return f"\"$(printf '{octal}')\""


def _quoted_letters(printed: re.Match[str]) -> str:
    data = bytes(int(octal, 8) for octal in printed[1].split("\\")[1:])
    return f"'{data.decode(errors='surrogateescape')}'"
