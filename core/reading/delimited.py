"""Delimited text to columns of cells, or to ragged lines of them."""

import csv
import io
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import Any

import clevercsv
import pyarrow
import pyarrow.csv

from samefold.errors import InputError, RaggedRowsError
from samefold.parallel import column_work, stream_map, thread_map
from samefold.reading.blocks import Block, joined
from samefold.reading.cells import Cells
from samefold.reading.options import FileLayout
from samefold.reading.source import Source
from samefold.threads import thread_count

_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}
_SAMPLE_CHARACTERS = 2**20
_SAMPLE_ROWS = 200
_SNIFFED_CHARACTERS = 2000
_BLOCK_BYTES, _BLOCK_BYTES_PER_COLUMN = 2**20, 2**14


def separator_name(separator: str) -> str:
    """A separator in words."""
    return _SEPARATORS.get(separator, repr(separator))


def _separator(given: str | None, lines: list[str]) -> str | None:
    """The given separator, or else the one that gives the most regular rows, if any does."""
    if given:
        given = "\t" if given == r"\t" else given
        if len(given) != 1 or not given.isascii():
            raise InputError(f"A separator is one character; got {given!r}.")
        return given
    kept = max(8, _SNIFFED_CHARACTERS * len(lines) // sum(map(len, lines)))
    dialect = clevercsv.Detector().detect(
        "\n".join(lines[:kept]), list(",;\t|"), method="consistency"
    )
    return (dialect.delimiter or None) if dialect else None


def _first_lines(text: str) -> list[str]:
    return list(islice(filter(str.strip, text.split("\n", 10 * _SAMPLE_ROWS)), _SAMPLE_ROWS))


def _space_or_comma(lines: list[str]) -> str:
    """Labels hold spaces too, so spaces separate cells only if every line has as many."""
    counts = {line.count(" ") for line in lines}
    return " " if len(counts) == 1 and counts != {0} else ","


def read_cells(source: Source, layout: FileLayout) -> tuple[list[Cells], str, int]:
    """Each column's cells as text, the separator, and the number of lines above the table."""
    head = source.text(_SAMPLE_CHARACTERS)
    separator = _separator(layout.separator, lines := _first_lines(head)) or _space_or_comma(lines)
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

    threads = thread_count() if len(head) > _BLOCK_BYTES // 2 else 1
    return (
        _parse(source, separator, width, above, threads, bool(layout.empty_rows)),
        separator,
        above,
    )


def read_lines(
    path: str | Path,
    default: str,
    *,
    separator: str | None = None,
    encoding: str | None = None,
    header: bool | None = None,
) -> tuple[list[list[str]], str]:
    """The cells of each non-blank line of a ragged file, and a note on how it was read."""
    source = Source(path, encoding)
    text = source.text()
    separator = _separator(separator, _first_lines(text[: 2**16])) or default
    try:
        rows = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        lines = [row for row in rows if "".join(row).strip()][bool(header) :]
    except csv.Error as error:
        raise InputError(f"Cannot read {source.name}: {error}.") from None
    return lines, f"Read each line of {source.name} as a list split at {separator_name(separator)}."


def _parse(
    source: Source, separator: str, width: int, above: int, threads: int, empty_rows: bool
) -> list[Cells]:
    """Blocks are shrunk to codes as they are parsed, so a large file is never held as text."""
    ragged = []

    def on_ragged(row: Any) -> str:
        if row.text.replace(separator, "").strip(' \t"\x1a'):
            ragged.append(row)
            return "error"
        return "skip"

    names, size = list(map(str, range(width))), max(_BLOCK_BYTES, _BLOCK_BYTES_PER_COLUMN * width)
    options = (
        pyarrow.csv.ReadOptions(
            column_names=names,
            skip_rows=above,
            encoding=source.encoding,
            block_size=size,
            use_threads=False,
        ),
        pyarrow.csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            invalid_row_handler=on_ragged,
            # In a file of one column, an empty row is an empty line.
            ignore_empty_lines=not (empty_rows and width == 1),
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pyarrow.binary()),
            null_values=[""],
            strings_can_be_null=True,
        ),
    )
    with source.open() as file:
        try:
            batches = pyarrow.csv.open_csv(file, *options)
            blocks = stream_map(lambda batch: list(map(Block.of, batch.columns)), batches, threads)
            work = column_work(sum(len(own[0].codes) for own in blocks), width)
            return thread_map(joined, zip(*blocks, strict=True), work)
        except pyarrow.ArrowInvalid as error:
            if ragged:
                raise _ragged(source, ragged[0].text, ragged[0].actual_columns, width) from None
            raise InputError(
                f"Cannot read {source.name}: {error}. Set `encoding` or `separator`."
            ) from None


def _ragged(source: Source, text: str, cells: int, width: int) -> InputError:
    return RaggedRowsError(
        f"A row of {source.name} has {cells} cells where the others have {width}: {text[:80]!r}. "
        "Mend the row, set `separator`, or read the file as sets or sequences."
    )
