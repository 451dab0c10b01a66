"""How precisely a column's numbers were recorded, judged by how they repeat.

A recorded number stands for a *cell* of the real line. A density that is narrower than the cell
claims more than the data can show, and gains without limit on each repeated value.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from samefold.data.schema import Floats, Ints
from samefold.errors import UnsupportedError
from samefold.parallel import column_work, thread_map

# These are rules of thumb, not tuned by any recorded measurement.
_WIDEST_SHARE = 0.01
"""The widest cell of a repeated value, such as an exact zero, as a share of the spread."""
_LEAST_SHARE = 1e-6
"""The least deviation of numbers that were not rounded, as a share of their spread."""
_FEWEST_NEIGHBOURS = 3
"""With fewer pairs of adjacent values that both repeat, the step is the least gap."""

_WIDEST_RANGE = 1e120
"""Up to this size, and down to its inverse, sums of squares neither overflow nor vanish."""

_QUARTILE_RANGE = 1.349
"""The interquartile range of the standard normal."""


class Rounding(NamedTuple):
    """The distinct values of a column, and the scales on which they lie.

    Attributes:
        values: The distinct finite values, in increasing order.
        counts: How often each occurs.
        step: The usual gap between adjacent values where they crowd. Numbers that were not rounded
            have their least gap, which is tiny.
        spread: A standard deviation of the distinct values that ignores outliers; never 0.
    """

    values: Floats
    counts: Ints
    step: float
    spread: float

    @classmethod
    def of(cls, numbers: Floats, counts: Ints | None = None) -> "Rounding":
        """The rounding of a column whose rows each occur `counts` times. NaN is ignored."""
        values, counts = sorted_finite(numbers, counts)
        totals = np.ones(len(values), dtype=np.int64) if counts is None else counts
        if len(repeats := (values[1:] == values[:-1]).nonzero()[0] + 1):
            # The nth repeat adds to the value that is n places earlier once all are taken out.
            is_first = np.ones(len(values), dtype=bool)
            is_first[repeats] = False
            values, added, totals = values[is_first], totals[repeats], totals[is_first]
            np.add.at(totals, repeats - np.arange(1, len(repeats) + 1), added)
        if len(values) < 2:
            return cls(values, totals, 1.0, 1.0)
        quarter = len(values) // 4
        spread = float(values[-1 - quarter] - values[quarter]) / _QUARTILE_RANGE
        return cls(values, totals, _step(values, totals), spread)

    @property
    def is_whole(self) -> bool:
        """Whether every value is a whole number."""
        return not (self.values % 1).any()

    @property
    def resolution(self) -> float:
        """The width over which a probability of one exact value is spread, to make it a density."""
        width = max(self.step, _WIDEST_SHARE * self.spread)
        return float(np.ceil(width)) if self.is_whole else width

    @property
    def widest(self) -> float:
        """The width of the widest cell among these rows themselves."""
        repeats = int(self.counts.max(initial=1)) - 1
        share = min(repeats / max(int(self.counts.sum()), 1), _WIDEST_SHARE)
        return max(self.step, share * self.spread)

    def spaced(self, cuts: Sequence[float], fixed: Sequence[float] = ()) -> list[float]:
        """Those of some increasing cuts that leave no stretch narrower than the widest cell.

        A narrower stretch of a histogram would be a spike. `fixed` are cuts that will stay too.
        """
        kept: list[float] = []
        # Rounding error must not rule out two adjacent steps.
        least = 0.999 * self.widest
        for cut in cuts:
            if all(abs(cut - other) >= least for other in (*kept[-1:], *fixed)):
                kept.append(cut)
        return kept

    def leeways(self, numbers: Floats) -> Floats:
        """How far above each number a Gaussian model puts the mass that is recorded as it.

        That is half a step. A heap on one value has a deviation of half its cell, so it gets two.
        """
        widths = self.widths(numbers)
        return np.where(widths > 2 * self.step, widths, self.step / 2)

    def widths(self, numbers: Floats) -> Floats:
        """The width of the cell of each number.

        That is the step, or for a value that these rows hold, the room that its share of them
        would take if they were spread out.
        """
        if not len(self.values):
            return np.full(len(numbers), self.step)
        places = np.searchsorted(self.values, numbers).clip(max=len(self.values) - 1)
        shares = (
            np.where(self.values[places] == numbers, self.counts[places], 0) / self.counts.sum()
        )
        return np.maximum(self.step, np.minimum(shares, _WIDEST_SHARE) * self.spread)


def sorted_finite(values: Floats, counts: Ints | None) -> tuple[Floats, Ints | None]:
    """The finite values in increasing order, with their counts."""
    order = None if counts is None else np.argsort(values)
    values = np.sort(values) if order is None else values[order]
    # NaN is sorted last, after infinity.
    finite = slice(values.searchsorted(-np.inf, "right"), values.searchsorted(np.inf))
    return values[finite], None if counts is None else counts[order][finite]


def least_deviations(
    numbers: Floats, counts: Ints | None = None, names: Sequence[Hashable] = ()
) -> Floats:
    """The narrowest normal that each column can support; `numbers` has shape (columns, rows).

    That is half the widest cell. Such a normal still sums to within 1.5% of one over a grid of
    that step, so it gains nothing from the rounding. `names` are for messages.
    """

    def floor_of(column: int) -> float:
        rounding = Rounding.of(numbers[column], counts)
        subject = f"Column {names[column]!r}" if names else "A real column"
        if not len(rounding.values):
            raise UnsupportedError(f"{subject} has no number in the training rows.")
        largest = max(-rounding.values[0], rounding.values[-1])
        if largest > _WIDEST_RANGE or rounding.spread < 1 / _WIDEST_RANGE:
            raise UnsupportedError(
                f"{subject} reaches {largest:g}, so its variance is no float. Rescale it."
            )
        return max(rounding.widest / 2, _LEAST_SHARE * rounding.spread)

    return np.array(thread_map(floor_of, range(len(numbers)), column_work(*numbers.shape[::-1])))


def _step(values: Floats, counts: Ints) -> float:
    """The lower quartile of the gaps between adjacent values that both repeat.

    The least gap would not do, since a few values are often given more digits than the rest.
    """
    gaps, is_repeated = values[1:] - values[:-1], counts > 1
    if len(crowded := (is_repeated[1:] & is_repeated[:-1]).nonzero()[0]) < _FEWEST_NEIGHBOURS:
        return float(gaps.min())
    by_gap = crowded[np.argsort(gaps[crowded])]
    running = (np.minimum(counts[by_gap], counts[by_gap + 1]) - 1).cumsum()
    return float(gaps[by_gap[np.searchsorted(running, running[-1] / 4)]])
