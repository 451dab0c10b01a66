"""What a column of text holds: labels, a measurement, or nothing to model."""

import re
from collections import defaultdict
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd

from samefold.data.binning import MOST_UNBINNED_VALUES
from samefold.data.schema import MISSING, ordered_states
from samefold.data.spelling import case_free, folded
from samefold.errors import listing
from samefold.limits import MAX_STATES
from samefold.reading.cells import Cells
from samefold.reading.numbers import parse_number

_MOST_UNBINNED_INTEGERS = 50
_MOST_LABELS_AMONG_NUMBERS = 5
_FEWEST_ROWS_TO_JUDGE = 20
_IDENTIFIER_NAME = re.compile(r"(?i:(?:^|[\W_])(?:id|key|index))$|[a-z]I[dD]$")


class Column(NamedTuple):
    """A column's typed values, and what its spellings needed."""

    values: pd.Categorical
    notes: list[str]


def typed_column(name: str, cells: Cells, decimal: str | None, *, exact: bool = False) -> Column:
    """Numbers as numbers, one state per word, and blanks as NaN.

    With no `decimal` mark, numbers stay text. `exact` keeps every text as it is.
    """
    if cells.declared is not None:
        codes = np.where(cells.codes == len(cells.declared), -1, cells.codes)
        return Column(pd.Categorical.from_codes(codes, list(cells.declared)), [])
    counts = {text: count for text, count in cells.counts().items() if text not in ("", MISSING)}
    numbers = {text: text if exact else decimal and parse_number(text, decimal) for text in counts}
    spellings, notes = _spellings(name, {t: n for t, n in counts.items() if numbers[t] is None})
    values: dict[str, Hashable] = {**numbers, **spellings}
    states = ordered_states(values.values())
    position = {state: code for code, state in enumerate(states)}
    lookup = [position[values[text]] if text in values else -1 for text in cells.texts]
    codes = np.array(lookup, dtype=cells.codes.dtype)[cells.codes]
    return Column(pd.Categorical.from_codes(codes, list(states), validate=False), notes)


def reason_to_leave_out(name: str, values: pd.Categorical) -> str | None:
    """Why a column is no variable, if it is not."""
    distinct, filled = len(values.categories), int((values.codes >= 0).sum())
    if filled < _FEWEST_ROWS_TO_JUDGE:
        return None
    if values.categories.dtype.kind in "iu":
        span = int(values.categories.max()) - int(values.categories.min()) + 1
        is_named = _IDENTIFIER_NAME.search(name) and distinct > _MOST_UNBINNED_INTEGERS
        return "an identifier" if is_named or (distinct == filled and span <= 2 * filled) else None
    if is_measurement(values) or distinct <= min(MAX_STATES, max(filled / 2, MOST_UNBINNED_VALUES)):
        return None
    return f"an identifier or free text, with {distinct:,} values in {filled:,} cells"


def is_measurement(values: pd.Categorical) -> bool:
    """Whether a column has too many distinct numbers to treat each as a state."""
    numbers = [value for value in values.categories.tolist() if not isinstance(value, str)]
    whole = all(float(number).is_integer() for number in numbers)
    most = _MOST_UNBINNED_INTEGERS if whole else MOST_UNBINNED_VALUES
    return (
        len(numbers) > most and len(values.categories) - len(numbers) <= _MOST_LABELS_AMONG_NUMBERS
    )


def _spellings(name: str, counts: dict[str, int]) -> tuple[dict[str, str], list[str]]:
    """Each text's state: the commonest spelling of a word, or itself."""
    groups = defaultdict(list)
    for text in sorted(counts, key=lambda text: (-counts[text], text)):
        groups[folded(text)].append(text)
    states, notes = {text: text for text in counts}, []
    clashes = {form: texts for form, texts in groups.items() if len(texts) > 1}
    words = case_free(counts) if clashes else set()
    if merged := [texts for form, texts in clashes.items() if form in words]:
        states |= {text: texts[0] for texts in merged for text in texts}
        notes.append(f"In {name!r}, these are one state each: {listing(map('/'.join, merged), 4)}.")
    if apart := [texts for form, texts in clashes.items() if form not in words]:
        notes.append(
            f"In {name!r}, spelling keeps these apart: {listing(map('/'.join, apart), 4)}."
        )
    return states, notes
