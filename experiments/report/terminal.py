"""A document for a terminal."""

import io

from rich import box, table, text
from rich.console import Console

from samefold.experiments.report.document import Code, Document, Heading, Table, Text
from samefold.experiments.report.exports import printable, text_grid

_UNLIMITED_WIDTH = 10_000


def show(document: Document, console: Console) -> None:
    """Print a document's words and tables. A table is never squeezed, so no digit is lost."""

    def say(words: str, style: str = "") -> None:
        console.print(text.Text(printable(words), style), soft_wrap=True)

    for block in document.blocks:
        if isinstance(block, Heading):
            console.print()
            say(block.text, "bold underline")
        elif isinstance(block, Table):
            if block.caption:
                say(block.caption, "italic")
            width, console.width = console.width, _UNLIMITED_WIDTH
            console.print(_grid(block))
            console.width = width
            console.print()
        elif isinstance(block, Text | Code):
            for line in block.text.split("\n") if isinstance(block, Code) else [block.text]:
                say(line)
    if document.verdict:
        say(document.verdict, "bold")


def render_text(document: Document) -> str:
    """A document as plain text."""
    buffer = io.StringIO()
    show(document, Console(file=buffer, force_jupyter=False, color_system=None))
    return buffer.getvalue().rstrip()


def _grid(block: Table) -> table.Table:
    header, rows, numeric = text_grid(block.frame)
    grid = table.Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for name, is_number in zip(header, numeric, strict=True):
        grid.add_column(text.Text(name), justify="right" if is_number else "left", max_width=90)
    for row in rows:
        grid.add_row(*map(text.Text, row))
    return grid
