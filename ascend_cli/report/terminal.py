"""Printing a report on the terminal."""

from collections.abc import Iterable

from rich import box, table
from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.text import Text

from ascend_cli.base.output import visible
from ascend_cli.base.secrets import redact
from ascend_cli.report.document import Block, Bullets, Code, Document, Facts, Paragraph, Table, Tone

_COLOURS = {Tone.GOOD: "green", Tone.BAD: "red", Tone.UNSURE: "yellow"}


def print_document(console: Console, document: Document) -> None:
    """Print a report, without its plots and folded code."""
    console.print()
    verdict = Text(f"{document.verdict.upper()}  ", f"bold {_COLOURS[document.tone]}")
    console.print(Text.assemble(verdict, plain(document.summary)), soft_wrap=not console.is_terminal)
    if document.caveat:
        console.print(plain(document.caveat, "dim"), soft_wrap=not console.is_terminal)
    for section in document.sections:
        shown = [block for block in section.blocks if _renderable(block) is not None]
        if shown:
            console.print(plain(f"\n{section.title}", "bold"))
        for block in shown:
            if isinstance(block, Code):
                # Code is not wrapped, so that a command or a path can be copied.
                console.print(
                    plain("\n".join(f"  {line}" for line in block.text.split("\n"))), soft_wrap=True
                )
            else:
                console.print(Padding(_renderable(block) or "", (0, 0, 0, 2), expand=False))


def plain(text: str, style: str = "") -> Text:
    """Make text from a user or a server safe to print: secrets go, and control characters are escaped."""
    return Text(visible(redact(text)).encode(errors="replace").decode(), style)


def _renderable(block: Block) -> RenderableType | None:
    if isinstance(block, Paragraph) or (isinstance(block, Code) and not block.title):
        return plain(block.text)
    if isinstance(block, Bullets):
        return _grid(("-", item) for item in block.items)
    if isinstance(block, Facts):
        return _grid((f"{name} ", value) for name, value in block.pairs.items())
    if isinstance(block, Table):
        drawn = table.Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, header_style="dim")
        for column, header in enumerate(block.headers):
            number = column in block.numbers
            drawn.add_column(
                plain(header),
                justify="right" if number else "left",
                no_wrap=number or not column,
                overflow="fold",
            )
        for row in block.rows:
            drawn.add_row(*map(plain, row))
        return drawn
    return None


def _grid(pairs: Iterable[tuple[str, str]]) -> table.Table:
    grid = table.Table.grid(padding=(0, 1))
    grid.add_column(style="dim", no_wrap=True)
    grid.add_column(overflow="fold")
    for name, value in pairs:
        grid.add_row(plain(name), plain(value))
    return grid
