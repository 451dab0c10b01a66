"""Finding where a table starts and ends, and whether its first row holds names."""

from math import log

import numpy as np

from samefold.errors import InputError, listing
from samefold.reading.cells import Cells
from samefold.reading.numbers import is_number

# How often a column's name is also one of its values, or is a number above numbers.
_COINCIDENCE = 0.05
_ODDS_FOR_A_HEADER = 2.0
_DOUBT = 1.5
_MOST_TITLE_ROWS = 20
_SAMPLE_ROWS = 20_000


def title_rows(columns: list[Cells]) -> int:
    """How many leading rows are titles that a spreadsheet padded to the table's width.

    A title fills only one or two cells, with text that the rest of its column never has.
    """
    length = min(len(columns[0].codes) - 1, _MOST_TITLE_ROWS)
    most_filled = min(2, (len(columns) - 1) // 2) or len(columns) - 1
    for row in range(length):
        filled = [cells for cells in columns if cells.texts[cells.codes[row]]]
        if len(filled) > most_filled or not filled or filled[0] is not columns[0]:
            return row
        if is_number(filled[0].texts[filled[0].codes[row]]):
            return row
        if any((cells.codes == cells.codes[row]).sum() > 1 for cells in filled):
            return row
    return 0


def has_header(columns: list[Cells], source_name: str) -> bool:
    """Whether the first row is names, by how surprising its cells would be as data."""
    first = [cells.texts[cells.codes[0]] for cells in columns]
    named = [text for text in first if text]
    # Joined files repeat their header, so rows equal to the first say nothing either way.
    differs = np.logical_or.reduce([c.codes[:_SAMPLE_ROWS] != c.codes[0] for c in columns])
    rows = np.concatenate(
        [[0], np.flatnonzero(differs) if differs.mean() > 0.9 else np.arange(1, len(differs))]
    )
    evidence = [_log_odds(cells.take(rows)) for cells in columns]
    odds = _ODDS_FOR_A_HEADER + sum(evidence)
    counts_up = any(first == [str(i + base) for i in range(len(first))] for base in (0, 1))
    if counts_up and not all((c.codes[rows[1:]] == c.codes[0]).any() for c in columns):
        return True
    if len(set(named)) < len(named):
        odds += log(_COINCIDENCE)
    if abs(odds) < _DOUBT:
        raise InputError(
            f"Cannot tell whether the first row of {source_name} ({listing(first)}) holds names or "
            "data. Set `header` (on the command line, --header or --no-header)."
        )
    return odds > 0


def refuse_units(columns: list[Cells], source_name: str) -> None:
    """A first row with words above several columns of nothing but numbers is no observation."""
    units = []
    for cells in columns if len(columns[0].codes) >= 10 else ():
        first = cells.texts[cells.codes[0]]
        if first in ("", "?") or is_number(first) or not is_number(cells.texts[cells.codes[-1]]):
            continue
        if all(
            is_number(text) or text in ("", "?") for text in cells.take(slice(1, None)).counts()
        ):
            units.append(first)
    if len(units) >= 2:
        raise InputError(
            f"The first row of data in {source_name} ({listing(units)}) looks like units or a "
            "second header. Remove it."
        )


def refuse_footer(columns: list[Cells], source_name: str) -> None:
    """A last row with a label of its own, above blanks that no other row has, is no observation."""
    if len(columns) < 3 or len(columns[0].codes) < 10:
        return
    label = columns[0].texts[columns[0].codes[-1]]
    lone_blanks = sum(
        not cells.texts[cells.codes[-1]] and not cells.equal_to("")[:-3].any() for cells in columns
    )
    is_total = label.casefold().rstrip(":") in ("total", "totals", "sum", "grand total")
    if columns[0].equal_to(label).sum() == 1 and (is_total or 2 * lone_blanks > len(columns)):
        raise InputError(
            f"The last row of {source_name} ({label!r}) looks like a footer, not data. Remove it."
        )


def _log_odds(cells: Cells) -> float:
    """log P(the first cell | it is a name) - log P(the first cell | it is data)."""
    counts = np.bincount(cells.codes[1:], minlength=len(cells.texts))
    text, rows = cells.texts[cells.codes[0]], len(cells.codes)
    if not text:
        return log(_COINCIDENCE) if counts[cells.codes[0]] and counts.max() < rows - 1 else 0.0
    # The Good-Turing chance that a further row brings a new value.
    novelty = ((counts == 1).sum() + 1) / rows
    others = [cells.texts[code] for code in np.flatnonzero(counts)[:50]]
    numeric = bool(others) and all(is_number(other) or other in ("", "?") for other in others)
    if counts[cells.codes[0]]:
        return log(_COINCIDENCE) * (2 if is_number(text) else 1)
    if is_number(text):
        return 2 * log(_COINCIDENCE) - log(novelty)
    return log(rows / _COINCIDENCE) if numeric else -log(novelty)
