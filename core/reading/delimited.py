"""Delimited text to a table, with every line accounted for."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import starmap
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.csv

from samefold.errors import InputError, LimitError, RaggedRowsError
from samefold.parallel import column_work, stream_map, thread_count, thread_map
from samefold.reading.cells import Cells, RawTable, is_number
from samefold.reading.chunks import Block, chunks, count_lines, joined
from samefold.reading.dialects import SAMPLE_ROWS, Dialect, Row, table_dialect, usual_width
from samefold.reading.grid import table_in_grid
from samefold.reading.options import FileLayout
from samefold.reading.source import Source

# The numbers below are rules of thumb, checked against real files but not fitted to them.
_SAMPLE_CHARACTERS, _FEWEST_SAMPLE_LINES = 2**20, 3
_CHUNK_BYTES, _CHUNK_BYTES_PER_COLUMN, _LARGEST_CHUNK, _LONGEST_ROW = 2**20, 2**12, 2**26, 2**29
_MOST_TITLES_WITH_CELLS = 10
_SEPARATORS_BEYOND_CHANCE = 8
_LINE_END = re.compile(r"\r\n?|\n")


class _Start(NamedTuple):
    """How a file begins.

    Attributes:
        width: The table's number of columns.
        titles: The rows of other widths above it.
        header: A header of another width, made as wide as the table.
        has_row_names: Whether the header is short because it leaves out a column of row names.
        lines: The number of lines before the first row of full width.
    """

    width: int
    titles: list[Row]
    header: Row | None
    has_row_names: bool
    lines: int


def read_delimited(source: Source, layout: FileLayout) -> RawTable:
    """The table in a text file. Each line is a row, a header, or is skipped and counted."""
    head = _head(source)
    dialect = table_dialect(source, head, layout)
    if not (rows := dialect.rows(head, SAMPLE_ROWS)):
        raise InputError(f"{source.name} is empty.")
    start = _start(rows, layout)
    if layout.quote is None:
        _refuse_swallowed_start(source, dialect, rows, start)
    threads = thread_count() if len(head) > _CHUNK_BYTES // 2 else 1
    columns, multiline, lines = _parse(source, dialect, start, threads)
    if layout.quote is None:
        _refuse_swallowed_rows(source, dialect, columns, multiline)

    above = [*start.titles, *([start.header] if start.header else [])]
    continued = sum(
        n * len(_LINE_END.findall(text)) for tally in multiline for text, n in tally.items()
    )
    used = sum(row.last - row.first + 1 for row in above) + len(columns[0]) - bool(start.header)
    skipped = {"title rows": len(start.titles), "blank rows": max(0, lines - used - continued)}
    form = f"{source.encoding.replace('_', '-')} text split at {dialect}"
    layout = replace(layout, header=True) if start.header else layout
    table = table_in_grid(source, columns, layout, form, Counter(skipped))
    table.separator = dialect.separator
    if continued:
        table.notes.append(f"Lines of {source.name} that continue a quoted cell: {continued:,}.")
    if start.header and start.has_row_names:
        _move_row_names(source, table, start.header)
    if layout.skip is None:
        _refuse_titles_that_are_data(source, table, start)
    return table


def _head(source: Source) -> str:
    """Whole lines from the start of a file."""
    head = source.text(_SAMPLE_CHARACTERS)
    if len(head) < _SAMPLE_CHARACTERS - 1:
        return head
    whole_lines = head[: head.rfind("\n") + 1]
    return whole_lines if whole_lines.strip().count("\n") >= _FEWEST_SAMPLE_LINES else source.text()


def _start(rows: list[Row], layout: FileLayout) -> _Start:
    width = usual_width(rows)
    first = next(place for place, row in enumerate(rows) if len(row.cells) == width)
    start = _Start(width, rows[:first], None, False, rows[first].first - 1)
    if not first or layout.header is False:
        return start
    lead, body = rows[first - 1], [row.cells for row in rows[first:] if len(row.cells) == width]
    filled = max(_filled_width(cells) for cells in body)
    if 1 < filled <= _filled_width(lead.cells) <= width:
        # Either the header or the rows end in spare separators.
        header = lead._replace(cells=(lead.cells + [""] * width)[:width])
        return start._replace(titles=rows[: first - 1], header=header)
    # R writes a name before each row, and nothing above those names.
    are_names = len({cells[0] for cells in body}) == len(body)
    if len(lead.cells) == width - 1 and are_names and (width > 3 or body[0][0].isdecimal()):
        header = lead._replace(cells=["", *lead.cells])
        return start._replace(titles=rows[: first - 1], header=header, has_row_names=True)
    return start


def _filled_width(cells: list[str]) -> int:
    return max(place + 1 for place, text in enumerate(cells) if text.strip())


def _move_row_names(source: Source, table: RawTable, header: Row) -> None:
    names = table.columns.pop(next(iter(table.columns)))
    if len(names.counts) < len(names):
        raise _ragged(source, header.first, len(header.cells) - 1, len(header.cells))
    index = pd.Index(names.texts).take(names.codes)
    table.index = index.astype(np.int64) if index.str.fullmatch(r"[0-9]{1,18}").all() else index
    table.notes.append("The first cell of each row names that row.")


def _refuse_titles_that_are_data(source: Source, table: RawTable, start: _Start) -> None:
    titles = [row for row in start.titles if not row.cells[0].startswith(("#", "%"))]
    with_cells = [row for row in titles if _filled_width(row.cells) > 1]
    first_cells = next(iter(table.columns.values()), Cells.of([]))
    for row in titles:
        if (
            len(with_cells) > _MOST_TITLES_WITH_CELLS
            or (start.width > 3 and abs(_filled_width(row.cells) - start.width) == 1)
            or (row.cells[0].strip() and first_cells.count(row.cells[0].strip()))
        ):
            remedy = "If it is a title, set `skip` to 0. "
            raise _ragged(source, row.first, len(row.cells), start.width, remedy)


def _parse(
    source: Source, dialect: Dialect, start: _Start, threads: int
) -> tuple[list[Cells], Sequence[dict[str, int]], int]:
    """The columns, the cells of each that span lines, and the file's number of lines.

    Chunks are shrunk to codes as they are parsed, so a large file of labels is never held as text.
    A column whose cells prove to be varied, as measurements are, keeps them as they come.
    """
    names = list(map(str, range(start.width)))
    as_bytes = pyarrow.csv.ConvertOptions(
        column_types=dict.fromkeys(names, pyarrow.binary()),
        null_values=[""],
        strings_can_be_null=True,
    )

    varied: set[int] = set()

    def block_of(column: int, cells: Any) -> Block:
        if column in varied:
            return Block(cells)
        if (block := Block.of(cells)).is_varied:
            varied.add(column)
        return block

    def parse(numbered: tuple[int, bytes]) -> tuple[list[list[Block]], int]:
        number, chunk = numbered
        skipped = 0 if number else start.lines
        table = _arrow_table(source, dialect, chunk, names, skipped, as_bytes)
        blocks = [list(starmap(block_of, enumerate(batch.columns))) for batch in table.to_batches()]
        return blocks, count_lines(chunk)

    size = min(_LARGEST_CHUNK, max(_CHUNK_BYTES, _CHUNK_BYTES_PER_COLUMN * start.width))
    try:
        parsed = stream_map(parse, enumerate(chunks(source, dialect, size)), threads)
        blocks = [list(map(Block.of_one, start.header.cells))] if start.header else []
        blocks += [block for of_chunk, _ in parsed for block in of_chunk]
        if not blocks:
            raise InputError(f"{source.name} is empty.")
        work = column_work(sum(block[0].size for block in blocks), start.width)
        columns, multiline = zip(*thread_map(joined, zip(*blocks, strict=True), work), strict=True)
    except pyarrow.ArrowException as error:
        source.text()  # This names the cause if the bytes are no text.
        raise InputError(f"Cannot read {source.name}: {error}. Set `separator`.") from None
    return list(columns), multiline, sum(lines for _, lines in parsed)


def _arrow_table(
    source: Source, dialect: Dialect, chunk: bytes, names: list[str], skipped: int, types: Any
) -> Any:
    """The rows of a chunk. A line of nothing but separators and spaces may have any width."""
    ragged = []

    def on_ragged(row: Any) -> str:
        if row.text.replace(dialect.separator, "").strip(' \t"\x1a'):
            ragged.append(row)
            return "error"
        return "skip"

    if len(chunk) > _LONGEST_ROW:
        raise LimitError(f"A row of {source.name} is over 512 MB long. Is a quote left open?")
    # A thread of Arrow's that lets go of a Python object while Python exits aborts the process.
    # So Arrow gets memory of its own, and no Python file.
    buffer = pyarrow.allocate_buffer(len(chunk))
    memoryview(buffer).cast("B")[:] = chunk
    reading = pyarrow.csv.ReadOptions(
        column_names=names, skip_rows=skipped, block_size=len(chunk) + 1, use_threads=False
    )
    parsing = pyarrow.csv.ParseOptions(
        delimiter=dialect.separator,
        quote_char=dialect.quote or False,
        newlines_in_values=True,
        invalid_row_handler=on_ragged,
        # In a file of one column, an empty row is an empty line.
        ignore_empty_lines=len(names) > 1,
    )
    try:
        return pyarrow.csv.read_csv(buffer, reading, parsing, types)
    except pyarrow.ArrowInvalid:
        if not ragged:
            raise
    text = _LINE_END.sub("\n", ragged[0].text)
    line = _line_of(source, dialect, f"\n{text}\n") + 1
    remedy = "A quote there may be left open. " if "\n" in text else ""
    raise _ragged(source, line, ragged[0].actual_columns, len(names), remedy)


def _refuse_swallowed_start(
    source: Source, dialect: Dialect, rows: list[Row], start: _Start
) -> None:
    """A stray quote near the top makes a title of the rows below, or leaves too few for a width."""
    above = [row for row in rows if row.first <= start.lines]
    for row in rows if len(rows) - len(above) < _FEWEST_SAMPLE_LINES else above:
        lines = dialect.separator.join(row.cells).strip().split("\n")
        counts = [line.count(dialect.separator) for line in lines if line.strip()]
        if len(counts) > 1 and counts[0] > 0 and 2 * counts.count(counts[0]) > len(counts):
            raise open_quote(source, row.first)


def _refuse_swallowed_rows(
    source: Source, dialect: Dialect, columns: list[Cells], multiline: Sequence[dict[str, int]]
) -> None:
    """A stray quote makes one cell of the rows up to the next quote, or to the end of the file."""
    doubts = [
        (text, rows)
        for column, texts in enumerate(multiline)
        for text in texts
        if (rows := _rows_within(text, dialect.separator, column, len(multiline)))
        and (rows > 2 or not _has_foreign_cells(text, dialect.separator, column, columns))
    ]
    # Among many cells of prose, a few have the right number of separators by chance.
    is_prose = sum(map(len, multiline)) > 3 * len(doubts)
    for text, rows in doubts:
        if not is_prose or (rows > 2 and rows * (len(multiline) - 1) >= _SEPARATORS_BEYOND_CHANCE):
            written = _LINE_END.sub("\n", text).partition(dialect.quote)[0]
            opening = dialect.quote + "\n".join(written.split("\n")[:2])
            raise open_quote(source, _line_of(source, dialect, opening))


def _rows_within(text: str, separator: str, column: int, width: int) -> int:
    """How many rows a cell would hold if its quotes were ordinary characters."""
    first, *middle, last = _LINE_END.split(text)
    whole = [line.count(separator) == width - 1 for line in middle if line.strip()]
    begins_as_row = first.count(separator) >= width - 1 - column
    ends_as_row = bool(last.strip()) and last.count(separator) in (column, width - 1)
    if begins_as_row and all(whole) and (ends_as_row or not last.strip()):
        return len(whole) + ends_as_row
    return sum(whole) if sum(whole) > max(2, len(whole) / 2) else 0


def _has_foreign_cells(text: str, separator: str, column: int, columns: list[Cells]) -> bool:
    """Whether the cells that a quoted text would give the other columns are all unlike theirs."""

    def is_foreign(cells: Cells, part: str) -> bool:
        has_few_labels = 4 * len(cells.counts) <= len(cells)
        is_word_among_numbers = is_number(cells[-1]) and not is_number(part)
        return part not in cells.counts and (has_few_labels or is_word_among_numbers)

    lines = _LINE_END.split(text.rstrip("\r\n"))
    first, last = lines[0].split(separator), lines[-1].split(separator)
    pairs = [
        *zip(columns[:column], last, strict=False),
        *zip(columns[:column:-1], reversed(first), strict=False),
    ]
    return bool(pairs) and all(is_foreign(cells, part.strip()) for cells, part in pairs)


def open_quote(source: Source, line: int) -> InputError:
    """The error for a quote that takes in the rows below it."""
    return InputError(
        f"The quote on line {line} of {source.name} stays open, and takes in the rows below. Mend "
        'that line, or set `quote` to "none" if quotes are ordinary characters in this file. If '
        "the cell does span lines, set `quote` to the quote character."
    )


def _line_of(source: Source, dialect: Dialect, part: str) -> int:
    """The line on which some text begins. A newline before the first line is on line 0."""
    text = f"\n{dialect.tidied(source.text())}\n"
    place = text.find(part) if part in text else text.find(part.rstrip())
    return text.count("\n", 0, place)


def _ragged(source: Source, line: int, cells: int, width: int, remedy: str = "") -> InputError:
    return RaggedRowsError(
        f"Line {line} of {source.name} has {cells:,} cells where the others have {width:,}. "
        f"{remedy}Mend the line, set `separator` or `quote`, or read the file as sets or sequences."
    )
