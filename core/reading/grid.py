"""The table within a grid of cells: less its titles and empty rows, and with named columns."""

from collections import Counter
from math import prod

import numpy as np

from samefold.errors import InputError, listing
from samefold.reading.cells import Cells, RawTable
from samefold.reading.header import has_header, title_rows
from samefold.reading.options import FileLayout
from samefold.reading.source import Source
from samefold.reading.stray_rows import stray_row


def table_in_grid(
    source: Source, grid: list[Cells], layout: FileLayout, form: str, above: int
) -> RawTable:
    """`form` says how the file was read, and `above` how many lines were passed over."""
    empty = _rows_equal_to(grid, [""] * len(grid))
    if empty.all():
        raise InputError(f"{source.name} is empty.")
    whole = [cells for cells in grid if cells[int(empty.argmin())] or not cells.equal_to("").all()]
    columns = _without(whole, empty)
    titles = title_rows(columns) if layout.skip is None else layout.skip
    if not 0 <= titles < len(columns[0]):
        raise InputError(f"{source.name} has no rows left after skipping {titles}.")
    columns = [cells.take(slice(titles, None)) for cells in columns]
    header = has_header(columns, source.name) if layout.header is None else layout.header
    first = [cells[0] if header else "" for cells in columns]
    names = [text or f"x{position + 1}" for position, text in enumerate(first)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"More than one column of {source.name} is named {listing(repeated)}.")

    columns = [cells.take(slice(int(header), None)) for cells in columns]
    if empty.any():
        start = np.flatnonzero(~empty)[titles] + header
        if layout.empty_rows:
            columns, empty = [cells.take(slice(start, None)) for cells in whole], empty[:start]
        elif layout.empty_rows is None:
            _refuse_doubtful_rows(source, columns, np.trim_zeros(~empty[start:]))
    columns, repeats = _without_repeats(columns, first) if header else (columns, 0)
    if layout.skip is None and (doubt := stray_row(columns, source.name, header)):
        raise InputError(f"{doubt} Remove it or, if it is data, set `skip` to {titles}.")

    naming = (
        "the first row names the columns" if header else "no header, so columns are x1, x2, ..."
    )
    skipped = {
        "title rows": above + titles,
        "blank rows": np.count_nonzero(empty),
        "repeats of the header": repeats,
        "empty unnamed columns": len(grid) - len(whole),
    }
    notes = [f"Read {source.name} as {form}; {naming}".removesuffix(".") + "."]
    notes += [f"Skipped {what} in {source.name}: {n}." for what, n in skipped.items() if n]
    named = dict(zip(names, columns, strict=True))
    return RawTable(
        source.name, named, header, notes=notes, unnamed=names[: header > bool(first[0])]
    )


def _refuse_doubtful_rows(source: Source, columns: list[Cells], is_filled: np.ndarray) -> None:
    """Where most cells are empty, as with tick boxes, a row of them is a likely observation."""
    if inner := np.count_nonzero(~is_filled):
        chance = prod(cells.counts.get("", 0) / len(cells) for cells in columns)
        if chance * len(columns[0]) >= max(1, inner / 10):
            raise InputError(
                f"{source.name} has {inner:,} rows of empty cells, which could be observations, "
                "since every column is often empty. Set `empty_rows` (on the command line, "
                "--empty-rows or --no-empty-rows)."
            )


def _without_repeats(columns: list[Cells], names: list[str]) -> tuple[list[Cells], int]:
    """Joined files repeat their header. Where every name is also a value, such a row is data."""
    repeats = _rows_equal_to(columns, names)
    rest = _without(columns, repeats)
    if rest is columns or all(
        name in cells.counts for cells, name in zip(rest, names, strict=True)
    ):
        return columns, 0
    return rest, int(repeats.sum())


def _rows_equal_to(columns: list[Cells], texts: list[str]) -> np.ndarray:
    matches = np.ones(len(columns[0]), dtype=bool)
    for cells, text in zip(columns, texts, strict=True):
        matches &= cells.equal_to(text)
        if not matches.any():
            break
    return matches


def _without(columns: list[Cells], rows: np.ndarray) -> list[Cells]:
    return [cells.take(~rows) for cells in columns] if rows.any() else columns
