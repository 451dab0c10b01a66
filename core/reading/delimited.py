"""Delimited text to columns of cells."""

import csv
import io
from collections import Counter
from itertools import islice
from typing import Any

import clevercsv
import pandas as pd
import pyarrow
import pyarrow.csv
from pandas.api.types import union_categoricals

from samefold.errors import InputError, RaggedRowsError
from samefold.reading.source import Source

_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}
_SAMPLE_CHARACTERS = 2**20
_SAMPLE_ROWS = 200
_SNIFFED_CHARACTERS = 3000
_BLOCK_BYTES = 2**23


def separator_name(separator: str) -> str:
    """A separator in words."""
    return _SEPARATORS.get(separator, repr(separator))


def sniff_separator(text: str, candidates: str = ",;\t|") -> str | None:
    """The separator that gives the start of a text the most regular rows, if any does."""
    lines = [line for line in text.splitlines()[:_SAMPLE_ROWS] if line.strip()]
    kept = max(8, _SNIFFED_CHARACTERS * len(lines) // sum(map(len, lines)))
    dialect = clevercsv.Detector().detect("\n".join(lines[:kept]), list(candidates))
    return (dialect.delimiter or None) if dialect else None


def _space_or_comma(text: str) -> str:
    """Labels hold spaces too, so spaces separate cells only if every line has as many."""
    counts = {line.count(" ") for line in text.splitlines()[:_SAMPLE_ROWS] if line.strip()}
    return " " if len(counts) == 1 and counts != {0} else ","


def read_cells(source: Source, separator: str | None) -> tuple[list[pd.Categorical], str, int]:
    """Each column's cells as text, the separator, and the number of lines above the table."""
    head = source.text(_SAMPLE_CHARACTERS)
    separator = separator or sniff_separator(head) or _space_or_comma(head)
    separator = "\t" if separator == r"\t" else separator
    if len(separator) != 1 or not separator.isascii():
        raise InputError(f"A separator is one character; got {separator!r}.")
    try:
        rows = list(islice(csv.reader(io.StringIO(head), delimiter=separator), _SAMPLE_ROWS))
    except csv.Error as error:
        raise InputError(f"Cannot read {source.name}: {error}. Is a quote left open?") from None
    widths = Counter(len(row) for row in rows if "".join(row).strip())
    if not widths:
        raise InputError(f"{source.name} is empty.")
    width = max(widths, key=lambda size: (widths[size], size))
    above = next(number for number, row in enumerate(rows) if len(row) == width)
    for row in rows[:above]:
        if len(row) > 1 and abs(len(row) - width) == 1 and width > 3:
            raise _ragged(source, separator.join(row), len(row), width)

    encoding = source.encoding
    with source.open() as file:
        return _parse(source, file, encoding, separator, width, above), separator, above


def _parse(
    source: Source, file: Any, encoding: str, separator: str, width: int, above: int
) -> list[pd.Categorical]:
    ragged = []

    def on_ragged(row: Any) -> str:
        if row.text.replace(separator, "").strip(' \t"\x1a'):
            ragged.append(row)
            return "error"
        return "skip"

    names = [str(position) for position in range(width)]
    text = pyarrow.dictionary(pyarrow.int32(), pyarrow.string())
    try:
        # Batches are shrunk as they come, so a large file is never held as text.
        batches = [
            [column.to_pandas().array for column in batch.columns]
            for batch in pyarrow.csv.open_csv(
                file,
                pyarrow.csv.ReadOptions(
                    column_names=names, skip_rows=above, encoding=encoding, block_size=_BLOCK_BYTES
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=separator, newlines_in_values=True, invalid_row_handler=on_ragged
                ),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, text)),
            )
        ]
    except pyarrow.ArrowInvalid as error:
        if ragged:
            raise _ragged(source, ragged[0].text, ragged[0].actual_columns, width) from None
        raise InputError(
            f"Cannot read {source.name}: {error}. Set `encoding` or `separator`."
        ) from None
    return [
        parts[0] if len(parts) == 1 else union_categoricals(parts)
        for parts in zip(*batches, strict=True)
    ]


def _ragged(source: Source, text: str, cells: int, width: int) -> InputError:
    return RaggedRowsError(
        f"A row of {source.name} has {cells} cells where the others have {width}: {text[:80]!r}. "
        "Mend the row, set `separator`, or read the file as sets or sequences."
    )
