"""The table within a grid of cells: its header, and the titles and stray rows around it."""

import re
from collections import Counter
from itertools import groupby, islice
from math import isclose, log, prod

import numpy as np

from samefold.data.schema import MISSING
from samefold.errors import InputError, listing
from samefold.reading.cells import (
    Cells,
    RawTable,
    infinity,
    is_number,
    means_not_available,
    numbered,
    parse_number,
)
from samefold.reading.options import FileLayout
from samefold.reading.source import Source
from samefold.reading.surveys import (
    PLAIN_ANSWER_HEADERS,
    export_header_rows,
    header_texts,
    names_a_tools_columns,
)
from samefold.reading.ticks import tick_box

_HEADER_NOTES = {0: "no header, so columns are x1, x2, ...", 1: "the first row names the columns."}

# The numbers below are rules of thumb, checked against real files but not fitted to them.

# How often a column's name is also one of its values, or is a number above numbers.
_COINCIDENCE = 0.05
_ODDS_FOR_A_HEADER = 2.0
_DOUBT = 1.5
_MOST_TITLE_ROWS = 20
_SAMPLE_ROWS = 5_000

_FEWEST_ROWS = 10
_MOST_FOOTER_ROWS = 3
_TOTALS = "total", "totals", "sum", "grand total"
_ODDS_AGAINST_DATA = 10_000


def table_in_grid(
    source: Source, grid: list[Cells], layout: FileLayout, form: str, skipped: Counter[str]
) -> RawTable:
    """`form` says how the file was read, and `skipped` what was passed over to get the grid."""
    empty = _rows_equal_to(grid, [""] * len(grid))
    if empty.all():
        raise InputError(f"{source.name} is empty.")
    first_filled = int(empty.argmin())
    whole = [cells for cells in grid if cells[first_filled] or not cells.equal_to("").all()]
    columns = _without(whole, empty)
    titles, headers = heading_rows(columns, layout, source.name)
    columns = [cells.take(slice(titles, None)) for cells in columns]
    header_rows = [[cells[row] for cells in columns] for row in range(headers)]
    header = header_texts(header_rows) or [[""] * len(columns)]
    given = column_names(header)
    names, notes = numbered([text or f"x{position + 1}" for position, text in enumerate(given)])

    columns = [cells.take(slice(headers, None)) for cells in columns]
    if empty.any():
        filled = np.flatnonzero(~empty)
        start = filled[titles + headers - 1] + 1 if headers else filled[titles]
        stop = len(empty) if layout.empty_rows else filled[-1] + 1
        if layout.empty_rows or (layout.empty_rows is None and _are_blank_answers(whole, filled)):
            columns = [cells.take(slice(start, stop)) for cells in whole]
            empty[start:stop] = False
        elif layout.empty_rows is None:
            _refuse_doubtful_rows(source, columns, np.trim_zeros(~empty[start:]))
    for texts in header_rows:
        columns, repeats = _without_repeats(columns, texts)
        skipped["repeats of the header"] += repeats
    if layout.skip is None and (doubt := stray_row(columns, source.name, layout, headers, titles)):
        raise InputError(doubt)
    if len(header) > 1:
        columns = _with_spread_options(columns, header)

    skipped["title rows"] += titles
    skipped["blank rows"] += int(np.count_nonzero(empty))
    skipped["empty unnamed columns"] += len(grid) - len(whole)
    naming = _HEADER_NOTES.get(headers, f"the first {headers} rows are its header.")
    notes.insert(0, f"Read {source.name} as {form}; {naming}")
    notes += [f"Skipped {what} in {source.name}: {n}." for what, n in skipped.items() if n]
    named = dict(zip(names, columns, strict=True))
    unnamed = names[:1] if headers and not given[0] else ()
    return RawTable(source.name, named, bool(headers), notes=notes, unnamed=unnamed)


def _are_blank_answers(columns: list[Cells], filled_rows: np.ndarray) -> bool:
    """In a single column an empty row is a blank cell, unless one follows every row."""
    return len(columns) == 1 and bool((np.diff(filled_rows) == 1).any())


def _with_spread_options(columns: list[Cells], header: list[list[str]]) -> list[Cells]:
    """Tick boxes for the options of a question that are spread over columns, one label in each."""
    columns, questions = list(columns), spanning_names(header)
    for _, group in groupby(range(len(columns)), questions.__getitem__):
        # Two labels are enough to show that a column is no box.
        labels = {
            place: set(islice(filter(None, columns[place].occurring()), 2)) for place in group
        }
        has_only_boxes = len(labels) > 1 and all(len(found) <= 1 for found in labels.values())
        for place, found in labels.items():
            option, cells = header[1][place], columns[place]
            if option not in ("", *PLAIN_ANSWER_HEADERS) and (
                has_only_boxes or (len(found) == 1 and option.endswith(tuple(found)))
            ):
                columns[place] = tick_box(cells, list(map(bool, cells.texts)))
    return columns


def _refuse_doubtful_rows(source: Source, columns: list[Cells], is_filled: np.ndarray) -> None:
    """Where most cells are empty, as with tick boxes, a row of them is a likely observation."""
    if inner := np.count_nonzero(~is_filled):
        chance = prod(cells.count("") / len(cells) for cells in columns)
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
    if rest is columns or all(cells.count(name) for cells, name in zip(rest, names, strict=True)):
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


def heading_rows(columns: list[Cells], layout: FileLayout, source_name: str) -> tuple[int, int]:
    """The numbers of title rows and of header rows."""
    # The first row of a tall header may fill as few cells as a title does.
    most_cells = 1 if (layout.header_rows or 0) > 1 else 2
    titles = _title_rows(columns, most_cells) if layout.skip is None else layout.skip
    if layout.skip is None and layout.header is not False and len(columns) > 3:
        # A row of question numbers may have been put above an export's header.
        starts = (row for row in range(titles + 2) if names_a_tools_columns(columns, row))
        titles = next(starts, titles)
    if titles + (layout.header_rows or 0) >= len(columns[0]):
        raise InputError(f"{source_name} has no rows left below its titles and header.")
    if layout.header_rows is not None or layout.header is False:
        return titles, layout.header_rows or 0
    for start in range(titles, -1, -1) if layout.skip is None else [titles]:
        if rows := export_header_rows(columns, start):
            return start, rows
    below_titles = [cells.take(slice(titles, None)) for cells in columns]
    return titles, int(layout.header or _has_header(below_titles, source_name))


def spanning_names(header: list[list[str]]) -> list[str]:
    """Each column's name in the first row. Over named options, a blank continues the last name."""
    names: list[str] = []
    for above, *below in zip(*header, strict=True):
        names.append(names[-1] if names and any(below) and not above else above)
    return names


def column_names(header: list[list[str]]) -> list[str]:
    """The first row's names, with the lower rows' added wherever they are blank or shared."""
    if len(header) == 1:
        return header[0]
    names, *lower = (spanning_names(header[row:]) for row in range(len(header)))
    uses = Counter(names)
    return [
        name
        if name and uses[name] == 1
        else ": ".join(part for part in (name, *below) if part not in ("", *PLAIN_ANSWER_HEADERS))
        for name, *below in zip(names, *lower, strict=True)
    ]


def _title_rows(columns: list[Cells], most_cells: int) -> int:
    """How many leading rows are titles that a spreadsheet padded to the table's width.

    A title fills only one or two cells, with text that the rest of its column never has.
    """
    length = min(len(columns[0]) - 1, _MOST_TITLE_ROWS)
    most_filled = min(most_cells, (len(columns) - 1) // 2) or len(columns) - 1
    for row in range(length):
        filled = [cells for cells in columns if cells[row]]
        if len(filled) > most_filled or not filled or filled[0] is not columns[0]:
            return row
        if is_number(filled[0][row]):
            return row
        if any(cells.count(cells[row]) > 1 for cells in filled):
            return row
    return 0


def _has_header(columns: list[Cells], source_name: str) -> bool:
    """Whether the first row is names, by how surprising its cells would be as data."""
    first = [cells[0] for cells in columns]
    named = [text for text in first if text]
    # Joined files repeat their header, so rows equal to the first say nothing either way.
    differs = np.logical_or.reduce([~c.take(slice(_SAMPLE_ROWS)).equal_to(c[0]) for c in columns])
    is_rare = differs.mean() > (0.9 if len(columns) < 3 else 0.8)
    rows = np.concatenate([[0], np.flatnonzero(differs) if is_rare else np.arange(1, len(differs))])
    sample = [cells.take(rows) for cells in columns]
    odds = _ODDS_FOR_A_HEADER + sum(map(_log_odds, sample))
    # Where one name is a number, such as a year, others are likely to be; so that counts once.
    if any(is_number(cells[0]) and cells.count(cells[0]) == 1 for cells in sample):
        odds += 2 * log(_COINCIDENCE)
    counts_up = any(first == [str(i + base) for i in range(len(first))] for base in (0, 1))
    if counts_up and not all(cells.count(cells[0]) > 1 for cells in sample):
        return True
    if len(set(named)) < len(named):
        odds += log(_COINCIDENCE)
    # 1, 2, 3, 4 above ratings from 1 to 5 would be a rare row, and is a common header.
    shares = (cells.count(cells[0]) / len(cells) for cells in sample)
    if abs(odds) < _DOUBT or (counts_up and prod(shares) < _COINCIDENCE / 5):
        raise InputError(
            f"Cannot tell whether the first row of {source_name} ({listing(first)}) holds names or "
            "data. Set `header` (on the command line, --header or --no-header)."
        )
    return odds > 0


def _log_odds(cells: Cells) -> float:
    """log P(the first cell | it is a name) - log P(the first cell | it is data)."""
    text, rows = cells[0], len(cells)
    repeats = cells.count(text) - 1
    if not text:
        return log(_COINCIDENCE) if 0 < repeats < rows - 1 else 0.0
    if repeats:
        return log(_COINCIDENCE) * (2 if is_number(text) else 1)
    others = list(islice((other for other in cells.occurring() if other != text), 50))
    if not is_number(text) and others and all(_is_numeric(t) or t in ("", "?") for t in others):
        return log(rows / _COINCIDENCE)
    # The Good-Turing chance that a further row brings a new value. The first cell counts too.
    return -log(list(cells.counts.values()).count(1) / rows)


def stray_row(
    columns: list[Cells], source_name: str, layout: FileLayout, headers: int, titles: int
) -> str | None:
    """What is wrong and what to do, if the first or the last row does not look like data."""
    if len(columns[0]) < _FEWEST_ROWS:
        return None
    if layout.header_rows is None and (
        words := _units(columns) or (_second_header(columns) if headers else [])
    ):
        return (
            f"The first row of data in {source_name} ({listing(words)}) looks like units or a "
            f"second header. If it is, set `header_rows` to {headers + 1}; if it is data, to "
            f"{headers}."
        )
    if _is_footer(columns) or _is_sum(columns):
        return (
            f"The last row of {source_name} ({listing(cells[-1] for cells in columns)}) looks like "
            f"a total or a footer. Remove it or, if it is data, set `skip` to {titles}."
        )
    return None


def _units(columns: list[Cells]) -> list[str]:
    """Words above several columns of nothing but numbers."""
    units = [
        cells[0]
        for cells in columns
        if _is_lone_word(cells, 0)
        and all(_is_numeric(t) or _is_blank(t) or t == cells[0] for t in cells.possible_words())
        and is_number(cells[-1])
    ]
    return units if len(units) >= 2 else []


def _second_header(columns: list[Cells]) -> list[str]:
    """Words that never come again, above every column whose few labels all do."""

    def is_labelled(cells: Cells) -> bool:
        return 4 * len(cells.counts) < len(cells) and not _is_blank(cells[0])

    odd = [cells for cells in columns if _is_lone_word(cells, 0) and is_labelled(cells)]
    # The Good-Turing chance of a new label, in each column.
    chances = [list(cells.counts.values()).count(1) / len(cells) for cells in odd]
    if len(odd) < 2 or np.prod(chances) * _ODDS_AGAINST_DATA > 1:
        return []
    return [cells[0] for cells in odd] if len(odd) == sum(map(is_labelled, columns)) else []


def _is_footer(columns: list[Cells]) -> bool:
    """A label that says "total", or an odd one beside blanks as no earlier row has them."""
    first, label = columns[0], columns[0][-1]
    if len(columns) < 3 or first.count(label) > 1:
        return False
    if label.casefold().rstrip(":") in _TOTALS:
        return True
    blanks = [cells.equal_to("")[:-_MOST_FOOTER_ROWS] for cells in columns if not cells[-1]]
    lone_blanks = sum(not is_blank.any() for is_blank in blanks)
    stands_alone = len(blanks) == len(columns) - 1 and not np.all(blanks, axis=0).any()
    if not (stands_alone or 2 * lone_blanks > len(columns)):
        return False
    # Every name or identifier occurs once, so among those the label must be of another form.
    others = (_form(text) for text in islice(first.counts, 1000) if text != label)
    is_rare_label = 2 * len(first.counts) < len(first) and not is_number(label)
    return is_rare_label or _form(label) not in others


def _form(text: str) -> str:
    return re.sub(r"\d+", "9", re.sub(r"[^\W\d]+", "a", text))


def _is_sum(columns: list[Cells]) -> bool:
    """A row of totals holds no value that the rows above do."""
    are_new = (cells.count(cells[-1]) == 1 or cells[-1] in ("", "0") for cells in columns)
    return all(are_new) and any(map(_ends_in_its_sum, columns))


def _ends_in_its_sum(cells: Cells) -> bool:
    """Whether the last number adds up the whole numbers above it, and dwarfs each of them."""
    last = cells[-1]
    if not isinstance(total := parse_number(last, "."), int) or cells.count(last) > 1:
        return False
    numbers = {}
    for text in cells.occurring():
        if not (_is_blank(text) or text == last):
            if (number := parse_number(text, ".")) is None or 3 * abs(number) > total:
                return False
            numbers[text] = number
    added = sum(cells.counts[text] * number for text, number in numbers.items())
    return total >= _FEWEST_ROWS and isclose(added, total)


def _is_numeric(text: str) -> bool:
    return is_number(text) or infinity(text) is not None


def _is_blank(text: str) -> bool:
    return text in ("", MISSING) or means_not_available(text)


def _is_lone_word(cells: Cells, row: int) -> bool:
    text = cells[row]
    return not _is_blank(text) and not _is_numeric(text) and cells.count(text) == 1
