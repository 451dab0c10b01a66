"""A result as plain blocks, and those blocks in a terminal, a notebook and a page."""

import base64
import io
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from rich import box, table, text
from rich.console import Console

from samefold.errors import printable
from samefold.experiments.report.encoding import SPELL_OUT, encodable
from samefold.experiments.report.exports import FORMATS, records, text_grid
from samefold.experiments.report.folder import PAGE_NAME, Content, write_files

if TYPE_CHECKING:
    from matplotlib.figure import Figure


_UNLIMITED_WIDTH = 10_000


@dataclass(frozen=True)
class Heading:
    """Starts a section."""

    text: str


@dataclass(frozen=True)
class Text:
    """A paragraph."""

    text: str


@dataclass(frozen=True)
class Code:
    """Text to show as typed."""

    text: str


@dataclass(frozen=True, eq=False)
class Table:
    """A table. One with a `name` is also exported, as `exact` where that differs.

    A narrow terminal leaves out `optional` columns, in that order, until the table fits.
    """

    frame: pd.DataFrame
    caption: str = ""
    name: str | None = None
    exact: pd.DataFrame | None = None
    optional: tuple[str, ...] = ()


@dataclass(frozen=True)
class Picture:
    """A figure, drawn only when a page is made. `name` is its file's."""

    draw: Callable[[], "Figure"]
    caption: str
    name: str


Block = Heading | Text | Code | Table | Picture


@dataclass(frozen=True)
class Document:
    """A title, the conclusion in a sentence, and the blocks that support it."""

    title: str
    verdict: str
    blocks: Sequence[Block]

    def named_tables(self) -> dict[str, pd.DataFrame]:
        """The tables that are exported, at full precision, by name."""
        tables = (block for block in self.blocks if isinstance(block, Table))
        return {t.name: t.frame if t.exact is None else t.exact for t in tables if t.name}


class Showable(ABC):
    """A result that shows as tables in a terminal or notebook, and can be written as a page."""

    @abstractmethod
    def summary(self) -> Document:
        """What a terminal shows. Pictures are left out there."""

    @property
    def failed(self) -> bool:
        """Whether anything in it failed, which sets a command's exit status."""
        return False

    def document(self) -> Document:
        """What the page shows."""
        return self.summary()

    def to_json(self) -> dict[str, Any]:
        """The verdict, the paragraphs and every named table, as JSON values."""
        document = self.document()
        tables = {name: records(frame) for name, frame in document.named_tables().items()}
        texts = [block.text for block in document.blocks if isinstance(block, Text)]
        return {"verdict": document.verdict, "text": texts, **tables}

    def to_html(self) -> str:
        """The report as one self-contained page."""
        return render_page(self.document())[0]

    def write(self, folder: str | Path) -> Path:
        """Write report.html, each figure and each table into a folder. Returns the page's path.

        An earlier report there is replaced. If any other file has one of the report's names, or
        a file of the earlier report was edited, this raises `InputError` and writes nothing.
        """
        write_files(Path(folder), {**self._attachments(), **report_files(self.document())})
        return Path(folder, PAGE_NAME)

    def _attachments(self) -> Mapping[str, Content]:
        """Further files that `write` puts beside the report, by name."""
        return {}

    def __repr__(self) -> str:
        return render_text(self.summary())

    def _repr_html_(self) -> str:
        """The words and tables alone, for a notebook."""
        return _template().render(document=self.summary(), images={}, whole_page=False)


@dataclass(frozen=True, repr=False)
class Report(Showable):
    """A result that is nothing but its document."""

    content: Document
    has_failure: bool = False

    @property
    def failed(self) -> bool:
        return self.has_failure

    def summary(self) -> Document:
        return self.content

    def __getitem__(self, name: str) -> pd.DataFrame:
        """The table of this name."""
        return self.content.named_tables()[name]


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
            for dropped in range(len(block.optional) + 1):
                frame = block.frame.drop(columns=list(block.optional[:dropped]))
                grid = _grid(frame, console.encoding)
                if not console.is_terminal or console.measure(grid).maximum <= width:
                    break
            console.print(grid)
            console.width = width
            console.print()
        elif isinstance(block, Text | Code):
            for line in block.text.split("\n") if isinstance(block, Code) else [block.text]:
                say(line)
    if document.verdict:
        say(document.verdict, "bold")


def render_text(document: Document) -> str:
    """A document as plain text that `print` can write, whatever standard output's encoding."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    buffer = io.TextIOWrapper(io.BytesIO(), encoding, SPELL_OUT, newline="")
    show(document, Console(file=buffer, force_jupyter=False, color_system=None))
    buffer.seek(0)
    return buffer.read().rstrip()


def _grid(frame: pd.DataFrame, encoding: str) -> table.Table:
    def cell(words: str) -> text.Text:
        # Spelled out before the layout, so that the columns still line up.
        return text.Text(encodable(words, encoding))

    header, rows, numeric = text_grid(frame)
    grid = table.Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for name, is_number in zip(header, numeric, strict=True):
        grid.add_column(cell(name), justify="right" if is_number else "left", max_width=90)
    for row in rows:
        grid.add_row(*map(cell, row))
    return grid


def render_page(document: Document) -> tuple[str, dict[str, bytes]]:
    """The page, and each of its figures as a PNG by name."""
    images, notes = {}, {}
    for block in document.blocks:
        if isinstance(block, Picture):
            images[block.name], notes[block.name] = _drawn(block)
    encoded = {name: base64.b64encode(image).decode() for name, image in images.items()}
    page = _template().render(document=document, images=encoded, notes=notes, whole_page=True)
    return page, images


def _drawn(picture: Picture) -> tuple[bytes, str]:
    """A picture as a PNG, and any note about its fonts."""
    from samefold.experiments.report.figures import ReportFigure, png_bytes

    figure = picture.draw()
    image = png_bytes(lambda: figure)
    return image, figure.font_note if isinstance(figure, ReportFigure) else ""


def report_files(document: Document) -> dict[str, str | bytes]:
    """The figures, the named tables in every format and the page, by file name."""
    page, images = render_page(document)
    contents: dict[str, str | bytes] = {f"{name}.png": image for name, image in images.items()}
    for name, frame in document.named_tables().items():
        for suffix, to_text in FORMATS.items():
            contents[f"{name}{suffix}"] = to_text(frame)
    return contents | {PAGE_NAME: page}


@cache
def _template() -> Any:
    import jinja2

    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.globals |= {"text_grid": text_grid, "kind": lambda block: type(block).__name__}
    return environment.from_string(files(__package__).joinpath("page.jinja").read_text("utf-8"))
