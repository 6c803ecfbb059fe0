"""Finding where in the engine a bare error line was raised, when its traceback was not pasted.

`raise_sites.tsv` holds a checksum of a few words of each message in the code of a feature or a phase, and
`identifiers.tsv` one of each name that mostly one feature uses. `guarded_lines.tsv` has the lines and
messages of common code that run only under an `if` on a feature. `source_tables` writes all three.
"""

import functools
import re
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from ascend_cli.knowledge.snapshot import DATA
from ascend_cli.logs.suspects import snake_case
from ascend_cli.logs.tracebacks import StackFrame

TABLE = DATA / "raise_sites.tsv"
IDENTIFIERS = DATA / "identifiers.tsv"
GUARDED = DATA / "guarded_lines.tsv"
COMPOUND = re.compile(r"(?=.{8})(?:\w*[a-z0-9]_[a-z]\w*|_?[A-Z]\w*[a-z][A-Z]\w*)")
WORDS = 5
MOST_WORDS = 40
_LONGEST_CLUE = 80
WORD = re.compile(r"[A-Za-z_]\w*")


def raise_site(error: str) -> StackFrame | None:
    """The function that raises or logs this message, or that holds this `assert`."""
    place = _row_of(error, TABLE)
    return StackFrame(*place.split(":")) if place else None


def guarding_features(frames: Sequence[StackFrame], error: str) -> Iterator[tuple[str, str]]:
    """The message, and each line of these frames, that runs only with a feature, with that feature's id."""
    if feature := _row_of(error, GUARDED):
        yield error.partition("\n")[0][:_LONGEST_CLUE], feature
    for frame in reversed(frames):
        if feature := _read(GUARDED).get(checksum_of([frame.function, *WORD.findall(frame.source)])):
            yield frame.source[:_LONGEST_CLUE], feature


def _row_of(error: str, table: Path) -> str | None:
    words = WORD.findall(error)[:MOST_WORDS]
    windows = [words] if words[:1] == ["assert"] else [words[at : at + WORDS] for at in range(len(words))]
    return next(filter(None, (_read(table).get(checksum_of(window)) for window in windows)), None)


def telling_identifiers(text: str) -> Iterator[tuple[str, str]]:
    """Each identifier of the text that tells a feature, with that feature's id. The last comes first.

    In an `AttributeError`, the attribute thus comes before the class, which more code shares.
    """
    for word in reversed(WORD.findall(text)[:MOST_WORDS]):
        # CANN's aclnnFooBar is torch_npu's npu_foo_bar.
        operator = "npu" + snake_case(re.sub(r"^aclnn|V\d$", "", word)).rstrip("_")
        for name in (word, operator) if word[0].isupper() or word.startswith("aclnn") else (word,):
            if COMPOUND.fullmatch(name) and (feature := _read(IDENTIFIERS).get(checksum_of([name]))):
                yield word, feature


@functools.cache
def _read(table: Path) -> dict[str, str]:
    rows = (line.split("\t") for line in table.read_text(encoding="utf-8").splitlines()[1:])
    return {checksum: place for place, checksums in rows for checksum in checksums.split()}


def checksum_of(words: list[str]) -> str:
    return f"{zlib.crc32(' '.join(words).encode()):08x}"
