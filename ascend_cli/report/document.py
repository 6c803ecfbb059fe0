"""A report as plain data, which the terminal, HTML and Markdown each render. No string in it is markup."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum


class Tone(str, Enum):
    GOOD = "good"
    BAD = "bad"
    UNSURE = "unsure"


@dataclass(frozen=True)
class Paragraph:
    text: str


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


@dataclass(frozen=True)
class Facts:
    pairs: Mapping[str, str]


@dataclass(frozen=True)
class Table:
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    numbers: Sequence[int] = ()
    """The columns with these indexes are aligned to the right."""


@dataclass(frozen=True)
class Code:
    text: str
    language: str = "text"
    title: str = ""
    """Code with a title is folded away until it is clicked."""


@dataclass(frozen=True)
class Series:
    name: str
    points: Sequence[tuple[float, float]]
    dashed: bool = False
    dots: bool = False


@dataclass(frozen=True)
class Plot:
    """A plot is drawn only in the HTML report."""

    title: str
    x_label: str
    series: Sequence[Series]
    shaded: tuple[float, float, str] | None = None
    """A shaded band has a start, an end and a label."""
    wide: bool = False


Block = Paragraph | Bullets | Facts | Table | Code | Plot


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Document:
    command: str
    """This names the command that wrote the report, such as `stress`."""
    verdict: str
    tone: Tone
    summary: str
    sections: Sequence[Section]
    """A section without blocks is left out."""
    caveat: str = ""
