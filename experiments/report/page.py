"""A document as one self-contained HTML page, with its figures and tables as files beside it."""

import base64
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2

from samefold.errors import InputError
from samefold.experiments.report.document import Document, Picture, Table
from samefold.experiments.report.exports import FORMATS, export_table, text_grid
from samefold.storage import write_atomically, write_text

PAGE_NAME = "report.html"


def render_page(document: Document) -> tuple[str, dict[str, bytes]]:
    """The page, and each of its figures as a PNG by name."""
    from samefold.experiments.report.figures import png_bytes

    blocks = document.blocks
    images = {block.name: png_bytes(block.draw) for block in blocks if isinstance(block, Picture)}
    encoded = {name: base64.b64encode(image).decode() for name, image in images.items()}
    return _template().render(document=document, images=encoded, whole_page=True), images


def render_fragment(document: Document) -> str:
    """The words and tables alone, for a notebook."""
    return _template().render(document=document, images={}, whole_page=False)


def write_report(document: Document, folder: Path) -> Path:
    """Write the page, its figures, and its named tables in every format."""
    page, images = render_page(document)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from None
    for name, image in images.items():
        write_atomically(folder / f"{name}.png", lambda file, image=image: file.write(image))  # type: ignore[misc]
    for block in document.blocks:
        if isinstance(block, Table) and block.name:
            frame = block.frame if block.exact is None else block.exact
            for suffix in FORMATS:
                export_table(frame, folder / f"{block.name}{suffix}")
    write_text(folder / PAGE_NAME, page)
    return folder / PAGE_NAME


@cache
def _template() -> Any:
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.globals |= {"text_grid": text_grid, "kind": lambda block: type(block).__name__}
    return environment.from_string(files(__package__).joinpath("page.jinja").read_text("utf-8"))
