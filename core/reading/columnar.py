"""Parquet and Feather files, through Arrow."""

import io
from collections.abc import Callable
from typing import Any

import pandas as pd
import pyarrow

from samefold.errors import InputError, listing
from samefold.reading.cells import RawTable
from samefold.reading.frames import table_of_frame
from samefold.reading.options import FileLayout
from samefold.reading.source import Source


def read_parquet(source: Source, _layout: FileLayout) -> RawTable:
    """The table in a Parquet file."""
    from pyarrow import parquet

    return _read(source, parquet.read_table, "Parquet")


def read_feather(source: Source, _layout: FileLayout) -> RawTable:
    """The table in a Feather file, which is Arrow's own format."""
    return _read(source, lambda file: pyarrow.ipc.open_file(file).read_all(), "Feather")


def _read(source: Source, read_table: Callable[[io.BytesIO], Any], form: str) -> RawTable:
    content = source.content()
    try:
        table = read_table(content)
        frame = table.to_pandas()
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise InputError(f"Cannot read {source.name} as {form}: {error}") from None
    notes = []
    for column in (table.schema.pandas_metadata or {}).get("columns", ()):
        name = column["name"]
        if (
            column["pandas_type"] == "categorical"
            and name in frame
            and frame[name].dtype.kind != "O"
        ):
            frame[name], note = _with_levels(frame[name], column["metadata"]["num_categories"])
            notes += note
    # A named index holds columns, unless `set_index(drop=False)` left them in the table too.
    named = [name for name in frame.index.names if name is not None and name not in frame]
    raw = table_of_frame(source.name, frame.reset_index(named) if named else frame, form)
    raw.notes += notes
    return raw


def _with_levels(values: pd.Series, declared: int) -> tuple[pd.Series, list[str]]:
    """A categorical of numbers. Parquet keeps how many levels it had, but only those that occur."""
    levels = [
        int(v) if isinstance(v, float) and v.is_integer() else v for v in values.dropna().unique()
    ]
    levels, notes = sorted(levels), []
    if (unused := declared - len(levels)) > 0:
        scales = (range(first, first + declared) for first in (1, 0))
        scale = next((scale for scale in scales if set(levels) <= set(scale)), None)
        levels = levels if scale is None else list(scale)
        notes.append(
            f"The file does not hold the {unused} unused levels of {values.name!r}, so its states "
            f"are taken to be {listing(levels)}. `order` can name them."
        )
    return values.astype(pd.CategoricalDtype(levels)), notes
