"""One line of a cross-check, and shrinking a table to the heart of a disagreement."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from samefold import backends
from samefold.data.dataset import Dataset
from samefold.errors import MissingBackendError, UnsupportedError
from samefold.experiments.checks.quantity import EXACT, Quantity, Reading, Verdict, sample_of

_MOST_SHRINK_TRIALS = 80


@dataclass(frozen=True)
class Line:
    """The three values where they differ most, the tolerance there, and the verdict."""

    native: float
    library_value: float
    referee: float
    tolerance: float
    verdict: Verdict
    note: str = ""


def judge(quantity: Quantity, library: str, data: Dataset) -> Line:
    """The referee alone decides who deviates. Native code is judged even with no library."""
    right = np.ravel(np.asarray(quantity.referee(sample_of(data), data), dtype=np.float64))
    if not right.size:
        return Line(np.nan, np.nan, np.nan, np.nan, Verdict.SKIPPED, "It needs two columns.")

    def theirs() -> Reading:
        backends.require(library)
        return quantity.library(library, data)

    ours = _Side(lambda: quantity.native(data), right, EXACT)
    other = _Side(theirs, right, quantity.libraries[library])
    if ours.is_wrong:
        shown, verdict = ours, Verdict.NATIVE_WRONG
    elif other.is_wrong:
        shown, verdict = other, Verdict.LIBRARY_DEVIATES
    elif ours.stood_aside or other.stood_aside:
        shown, verdict = ours if ours.stood_aside else other, Verdict.SKIPPED
    else:
        shown, verdict = (
            other,
            Verdict.AGREES if ours.witness == other.witness else Verdict.EQUIVALENT,
        )
    at = int(np.nan_to_num(shown.excess, nan=np.inf).argmax())
    note = "Another graph, as good by the referee." if verdict is Verdict.EQUIVALENT else shown.note
    return Line(ours.values[at], other.values[at], right[at], shown.allowed[at], verdict, note)


class _Side:
    """One implementation's attempt, measured against the referee."""

    def __init__(self, read: Callable[[], Reading], right: np.ndarray, tolerance: float) -> None:
        self.values, self.witness = np.full(len(right), np.nan), None
        self.allowed = tolerance * np.maximum(1, np.abs(right))
        self.note, self.stood_aside = "", False
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                reading = read()
            self.values[:] = np.ravel(reading.values).reshape(right.shape)
            self.allowed, self.witness = self.allowed + reading.error, reading.witness
        except (MissingBackendError, UnsupportedError) as error:
            self.note, self.stood_aside = str(error), True
        except Exception as error:
            self.note = f"It raised {type(error).__name__}: {str(error)[:200]}"
        self.excess = np.abs(self.values - right) / self.allowed
        self.is_wrong = not self.stood_aside and not (self.excess <= 1).all()


def shrink(quantity: Quantity, library: str, data: Dataset, line: Line) -> Dataset:
    """A small table that gives the same verdict, found by dropping columns and runs of rows."""
    trials = _MOST_SHRINK_TRIALS
    while trials:
        for smaller in islice(_smaller(data), trials):
            trials -= 1
            again = judge(quantity, library, smaller)
            if again.verdict is line.verdict and bool(again.note) == bool(line.note):
                data = smaller
                break
        else:
            break
    return data


def _smaller(data: Dataset) -> Iterator[Dataset]:
    """Halves first, then ever smaller cuts."""
    names, rows, parts = data.schema.names, np.arange(len(data)), 2
    while parts < 2 * max(len(names), len(rows)):
        if parts < 2 * len(names) and len(names) > 1:
            for cut in np.array_split(np.arange(len(names)), min(parts, len(names))):
                yield data.select([name for at, name in enumerate(names) if at not in cut])
        if parts < 2 * len(rows) and len(rows) > 1:
            for cut in np.array_split(rows, min(parts, len(rows))):
                yield data.take(np.delete(rows, cut))
        parts *= 2
