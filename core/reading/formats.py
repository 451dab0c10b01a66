"""Each file format to a `RawTable`."""

import io
from pathlib import Path

import pandas as pd

from samefold.errors import InputError, listing, suggestion
from samefold.reading.cells import Cells, RawTable
from samefold.reading.delimited import read_cells, separator_name
from samefold.reading.grid import table_in_grid
from samefold.reading.options import FileLayout
from samefold.reading.source import Source

_SPREADSHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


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
        cells, separator, above = read_cells(source, layout)
        form = f"{source.encoding.replace('_', '-')} text split at {separator_name(separator)}"
        table = table_in_grid(source, cells, layout, form, above)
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

    with source.open() as file:
        content = io.BytesIO(file.read())
    try:
        with pd.ExcelFile(content, engine="calamine") as workbook:
            sheets = pd.read_excel(workbook, None, header=None, dtype=str, na_filter=False)
            filled = {name: sheet for name, sheet in sheets.items() if sheet.size}
            name = _chosen_sheet(source, list(filled), layout.sheet)
            knows_merges = source.suffix != ".ods"
            sheet = workbook.book.get_sheet_by_name(name, load_merged_cells=knows_merges)
    except CalamineError as error:
        raise InputError(f"Cannot read {source.name} as a spreadsheet: {error}.") from None
    grid = filled[name].to_numpy(object, copy=True)
    for (top, left), (bottom, right) in sheet.merged_cell_ranges or ():
        # Cells merged down a column share their value. Merged across, they are a title.
        if left == right and top < len(grid) and left < grid.shape[1]:
            grid[top : bottom + 1, left] = grid[top, left]
    columns = list(map(Cells.of, grid.T))
    return table_in_grid(source, columns, layout, f"a spreadsheet (sheet {name!r})", 0)


def _chosen_sheet(source: Source, filled: list[str], wanted: str | None) -> str:
    if not filled:
        raise InputError(f"{source.name} is empty.")
    if wanted is None and len(filled) > 1:
        raise InputError(f"{source.name} has the sheets {listing(filled)}. Set `sheet` to one.")
    if wanted is not None and wanted not in filled:
        raise InputError(f"{source.name} has no sheet {wanted!r}. {suggestion(wanted, filled)}")
    return wanted or filled[0]
