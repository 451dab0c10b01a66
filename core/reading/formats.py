"""Each file format to a `RawTable`."""

import io
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from samefold.errors import InputError, listing, suggestion
from samefold.reading.cells import Cells, RawTable
from samefold.reading.delimited import read_cells, separator_name
from samefold.reading.header import has_header, refuse_footer, refuse_units, title_rows
from samefold.reading.source import Source

_SPREADSHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


@dataclass(frozen=True, kw_only=True)
class FileLayout:
    """How a file is laid out. Whatever is None is worked out from the file.

    Attributes:
        header: Whether the first row holds column names.
        separator: The character between cells.
        decimal: "." or ",".
        encoding: A Python codec name.
        skip: How many rows of full width stand above the header.
        sheet: The name of a spreadsheet's sheet.
    """

    header: bool | None = None
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    skip: int | None = None
    sheet: str | None = None


def read_raw(path: str | Path, layout: FileLayout) -> RawTable:
    """The named text columns of a file, whose extension gives its format."""
    source = Source(path, layout.encoding)
    if source.suffix in (".parquet", ".pq"):
        table = _parquet(source)
    elif source.suffix == ".arff":
        table = _arff(source)
    elif source.suffix in _SPREADSHEETS:
        table = _spreadsheet(source, layout)
    else:
        cells, separator, above = read_cells(source, layout.separator)
        form = f"{source.encoding.replace('_', '-')} text split at {separator_name(separator)}"
        table = _from_grid(source, [Cells.of(column) for column in cells], layout, form, above)
        table.separator = separator
    if not table.columns or not len(table):
        raise InputError(f"{source.name} has no rows of data.")
    return table


def _parquet(source: Source) -> RawTable:
    with source.open() as file:
        frame = pd.read_parquet(file)
    return _from_frame(source, frame.reset_index(drop=frame.index.names == [None]), "Parquet")


def _arff(source: Source) -> RawTable:
    import arff

    try:
        content = arff.loads(source.text())
    except arff.ArffException as error:
        raise InputError(f"Cannot read {source.name} as ARFF: {error}") from None
    frame = pd.DataFrame(content["data"], columns=[name for name, _ in content["attributes"]])
    nominal = {
        name: pd.CategoricalDtype(kind)
        for name, kind in content["attributes"]
        if isinstance(kind, list)
    }
    return _from_frame(source, frame.astype(nominal), "ARFF")


def _from_frame(source: Source, frame: pd.DataFrame, form: str) -> RawTable:
    columns = {}
    for name, values in frame.items():
        if isinstance(values.dtype, pd.CategoricalDtype):
            columns[str(name)] = Cells.of_declared(values.array)
        else:
            plain = values.map(str, na_action="ignore") if values.dtype == object else values
            columns[str(name)] = Cells.of(plain)
    return RawTable(source.name, columns, notes=[f"Read {source.name} as {form}."])


def _spreadsheet(source: Source, layout: FileLayout) -> RawTable:
    from python_calamine import CalamineError

    try:
        with source.open() as file:
            sheets = pd.read_excel(
                io.BytesIO(file.read()),
                None,
                header=None,
                dtype=str,
                na_filter=False,
                engine="calamine",
            )
    except CalamineError as error:
        raise InputError(f"Cannot read {source.name} as a spreadsheet: {error}.") from None
    filled = {name: sheet for name, sheet in sheets.items() if sheet.size}
    if not filled:
        raise InputError(f"{source.name} is empty.")
    if layout.sheet is None and len(filled) > 1:
        raise InputError(f"{source.name} has the sheets {listing(filled)}. Set `sheet` to one.")
    name = layout.sheet or next(iter(filled))
    if name not in filled:
        raise InputError(f"{source.name} has no sheet {name!r}. {suggestion(name, filled)}")
    columns = [Cells.of(values) for _, values in filled[name].items()]
    return _from_grid(source, columns, layout, f"a spreadsheet (sheet {name!r})", 0)


def _from_grid(
    source: Source, columns: list[Cells], layout: FileLayout, form: str, above: int
) -> RawTable:
    """Strip what surrounds a table, and name its columns."""
    columns, blank_rows = _without_rows(columns, [""] * len(columns))
    if not len(columns[0].codes):
        raise InputError(f"{source.name} is empty.")
    filled = [cells for cells in columns if not cells.equal_to("").all()]
    titles = title_rows(filled) if layout.skip is None else layout.skip
    if not 0 <= titles < len(columns[0].codes):
        raise InputError(f"{source.name} has no rows left after skipping {titles}.")
    empty_columns, columns = (
        len(columns) - len(filled),
        [c.take(slice(titles, None)) for c in filled],
    )

    header = has_header(columns, source.name) if layout.header is None else layout.header
    first = [cells.texts[cells.codes[0]] if header else "" for cells in columns]
    names = [text or f"x{position + 1}" for position, text in enumerate(first)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"More than one column of {source.name} is named {listing(repeated)}.")
    repeats = 0
    if header:
        columns = [cells.take(slice(1, None)) for cells in columns]
        rest, count = _without_rows(columns, first)
        # Where every name is also a value of other rows, a row equal to the header is data.
        if count and not all(c.equal_to(text).any() for c, text in zip(rest, first, strict=True)):
            columns, repeats = rest, count
    refuse_units(columns, source.name)
    refuse_footer(columns, source.name)

    naming = (
        "the first row names the columns" if header else "no header, so columns are x1, x2, ..."
    )
    skipped = {
        "title rows": above + titles,
        "blank rows": blank_rows,
        "repeats of the header": repeats,
        "empty unnamed columns": empty_columns,
    }
    notes = [f"Read {source.name} as {form}; {naming}".removesuffix(".") + "."]
    notes += [f"Skipped {what}: {count}." for what, count in skipped.items() if count]
    return RawTable(source.name, dict(zip(names, columns, strict=True)), header, notes=notes)


def _without_rows(columns: list[Cells], texts: list[str]) -> tuple[list[Cells], int]:
    """The table less the rows that equal `texts`, and their number."""
    matches = np.ones(len(columns[0].codes), dtype=bool)
    for cells, text in zip(columns, texts, strict=True):
        matches &= cells.equal_to(text)
        if not matches.any():
            return columns, 0
    return [cells.take(~matches) for cells in columns], int(matches.sum())
