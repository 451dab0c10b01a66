"""JSON: an array of records, one record on each line, or a table as pandas writes it."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import pandas as pd

from samefold.errors import InputError, listing
from samefold.reading.cells import Cells, RawTable
from samefold.reading.frames import table_of_frame
from samefold.reading.grid import table_in_grid
from samefold.reading.options import FileLayout
from samefold.reading.source import Source

_SPACE = re.compile(r"\s*")


def read_json(source: Source, layout: FileLayout) -> RawTable:
    """The table in a JSON file. A nested record's fields become columns such as `home.town`."""
    text = source.text()
    try:
        values = list(_values(text))
        rows = _rows(source, values[0]) if len(values) == 1 else values
        if all(isinstance(row, list) for row in rows) and len(set(map(len, rows))) == 1:
            texts = (
                ["" if cell is None else str(cell) for cell in column]
                for column in zip(*rows, strict=True)
            )
            if grid := list(map(Cells.of, texts)):
                return table_in_grid(source, grid, layout, "JSON", Counter())
        lists: set[str] = set()
        flat = [_flat(source, number, row, lists) for number, row in enumerate(rows, 1)]
    except json.JSONDecodeError as error:
        raise InputError(
            f"Cannot read line {error.lineno} of {source.name} as JSON: {error.msg}. If it is "
            "delimited text, set `separator`."
        ) from None
    except (RecursionError, OverflowError) as error:
        raise InputError(f"Cannot read {source.name} as JSON: {error}.") from None
    table = table_of_frame(source.name, pd.DataFrame(flat, dtype=object), "JSON")
    table.lists = lists
    return table


def _values(text: str) -> Iterator[Any]:
    """The JSON values that follow each other in a text. Numbers keep their spelling."""
    decoder = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=_constant)
    position = _after_space(text, 0)
    while position < len(text):
        value, position = decoder.raw_decode(text, position)
        position = _after_space(text, position)
        yield value


def _constant(text: str) -> str | None:
    return None if text == "NaN" else text


def _after_space(text: str, position: int) -> int:
    return space.end() if (space := _SPACE.match(text, position)) else position


def _rows(source: Source, document: Any) -> list[Any]:
    """The records of a file that is one JSON value."""
    if isinstance(document, list):
        return document
    tables = [key for key, value in document.items() if _is_list_of(value, dict)]
    if len(tables) > 1:
        raise InputError(f"{source.name} holds the tables {listing(tables)}. Save one on its own.")
    if tables:
        return document[tables[0]]
    names, rows = document.get("columns"), document.get("data")
    if _is_list_of(names, str) and _is_list_of(rows, list):
        if {len(set(names)), *map(len, rows)} != {len(names)}:
            raise InputError(f"The rows of {source.name} do not match its `columns`.")
        return [dict(zip(names, row, strict=True)) for row in rows]
    parts = list(document.values())
    if _is_list_of(parts, list):
        if len(set(map(len, parts))) > 1:
            raise InputError(f"The columns of {source.name} differ in length.")
        return [dict(zip(document, row, strict=True)) for row in zip(*parts, strict=True)]
    if not _is_list_of(parts, dict):
        return [document]
    # Either the outer keys or the inner ones number the rows.
    inner = list(dict.fromkeys(key for part in parts for key in part))
    if (by_column := all(map(str.isdecimal, inner))) == all(map(str.isdecimal, document)):
        raise InputError(
            f"Cannot tell whether the keys of {source.name} ({listing(document)}) name rows or "
            "columns. Save it as an array of records."
        )
    return (
        [{name: column.get(key) for name, column in document.items()} for key in inner]
        if by_column
        else parts
    )


def _is_list_of(value: Any, kind: type) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(one, kind) for one in value)


def _flat(
    source: Source, number: int, record: Any, lists: set[str], path: str = ""
) -> dict[str, Any]:
    """A record's cells by column. The names of the columns that hold lists are added to `lists`."""
    if not isinstance(record, dict):
        raise InputError(f"Entry {number} of {source.name} is no record with named fields.")
    cells: dict[str, Any] = {}
    for key, value in record.items():
        if isinstance(value, dict):
            cells |= _flat(source, number, value, lists, f"{path}{key}.")
        elif isinstance(value, list):
            cells[path + key] = "; ".join(map(str, value))
            lists.add(path + key)
        else:
            cells[path + key] = value
    return cells
