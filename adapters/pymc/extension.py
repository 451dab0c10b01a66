"""A user's model, extended from its training rows to held-out ones.

The model is built on both together, so that a group keeps one effect. Whatever the builder computes
from all its rows, such as a mean to centre by, is then put back as it was in training. `scoring`
confirms the result: the training rows must have the likelihood that they had.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from itertools import islice, product
from typing import Any

import numpy as np
import pandas as pd

from samefold.adapters.pymc.built import Build, Built, by_term, differs
from samefold.adapters.pymc.roles import Roles, appended, filled
from samefold.data.rounding import Rounding
from samefold.data.schema import Floats, Ints, Schema
from samefold.errors import UnsupportedError

Growth = tuple[int, int]
"""The length of an axis in training, and its length in the extended model."""

# Rules of thumb. The step of a numerical derivative is relative to the value, or near 0 to a small
# share of the column's range. More placements are seldom right, and each costs an evaluation.
_STEP, _LEAST_SIZE = 1e-6, 1e-4
_MOST_PLACEMENTS = 32


class Extension:
    """The model on the training rows followed by held-out rows.

    Blank cells of observed columns are filled in, so that every row has the same terms, and
    `blank_elements` says which to leave out.
    """

    def __init__(
        self, build: Build, roles: Roles, training: pd.DataFrame, held_out: pd.DataFrame
    ) -> None:
        self._build, self._roles, self._first = build, roles, len(training)
        both = appended(training, held_out)
        self._blanks = both[list(roles.observed)].isna()
        for name in (name for name in roles.feeding if self._blanks[name].any()):
            raise UnsupportedError(f"{name!r} has blanks, and another column is predicted from it.")
        fillers = {name: pair[0] for name, pair in roles.observed.items()}
        self._frame = filled(both, fillers)
        self._training = Built(build, filled(training, fillers))
        self._gaps = [gaps.to_numpy() for _, gaps in self._frame.isna().items() if gaps.any()]
        self.built = self._aligned(self._frame)
        self.observed = self.built.observed()
        self.count = len(held_out)

    def rows_of_elements(self) -> list[Ints]:
        """For each element of each observed variable, its held-out row from 1, or else 0.

        The builder may sort, split or reshape the rows. So each binary digit of that number is
        found by changing the cells of the rows that have it, and seeing which elements change.
        """
        numbers = np.append(np.zeros(self._first, np.int64), np.arange(1, self.count + 1))
        rows = [np.zeros(values.shape, np.int64) for values in self.observed]
        for digit in range(self.count.bit_length() if rows else 0):
            has_digit = (numbers >> digit & 1).astype(bool)
            changes = self._moved_by(dict.fromkeys(self._roles.observed, has_digit))
            for found, change in zip(rows, changes, strict=True):
                found += change * 2**digit
        return rows

    def blank_elements(self) -> list[np.ndarray]:
        """Which elements of each observed variable stand for blank cells."""
        if not self._blanks.any(axis=None):
            return [np.zeros(values.shape, bool) for values in self.observed]
        return self._moved_by({name: blank.to_numpy() for name, blank in self._blanks.items()})

    def log_jacobians(self, schema: Schema, rows: list[Ints]) -> Floats:
        """What makes each held-out row's density one in its columns' own units.

        The probability of an exact value is spread over the column's resolution, or else the
        ranking would change with those units.
        """
        total, is_held_out = np.zeros(self.count), np.arange(len(self._frame)) >= self._first
        names = [name for name in schema.real_names if name in self._roles.continuous]
        masses = self.built.point_masses() if names else []
        for name in names:
            values, (low, high) = self._frame[name].to_numpy(np.float64), self._roles.observed[name]
            # Towards the middle, so as to stay where a logarithm or a logit is defined.
            steps = _STEP * np.maximum(np.abs(values), _LEAST_SIZE * (high - low))
            steps = np.where(values < (low + high) / 2, steps, -steps) * is_held_out
            nudged, slopes = self._observed_with({name: values + steps}), np.zeros(self.count + 1)
            moved, is_mass = self._moved_by({name: is_held_out}), np.zeros(self.count + 1, bool)
            for place, (row, cells) in enumerate(zip(rows, moved, strict=True)):
                slopes[row[cells]] = np.abs(nudged[place] - self.observed[place])[cells]
                is_mass[row[cells]] = masses[place][cells]
            slopes = slopes[1:] / np.abs(steps[self._first :])
            slopes[is_mass[1:]] = 1 / Rounding.of(values[: self._first]).resolution
            slopes[self._blanks[name].to_numpy()[self._first :]] = 1
            if not (slopes > 0).all():
                raise UnsupportedError(f"It observes no smooth, one-to-one function of {name!r}.")
            # Where a column is observed as it is, the derivative is 1 but for rounding.
            total += np.where(np.abs(slopes - 1) < _STEP, 0, np.log(slopes))
        return total

    def point_masses(self, schema: Schema) -> dict[Hashable, Floats]:
        """The held-out values of each real column that have a probability, and not a density."""
        names = [name for name in schema.real_names if name in self._roles.continuous]
        found: dict[Hashable, Floats] = {name: np.empty(0) for name in names}
        masses = self.built.point_masses() if names else []
        if any(mass.any() for mass in masses):
            rows, is_held_out = self.rows_of_elements(), np.arange(len(self._frame)) >= self._first
            for name in names:
                places = zip(rows, self._moved_by({name: is_held_out}), masses, strict=True)
                numbers = np.concatenate([row[cells & mass] for row, cells, mass in places])
                values = self._frame[name].to_numpy(np.float64)
                found[name] = np.unique(values[self._first - 1 + numbers])
        return found

    def intervals(self, schema: Schema) -> list[tuple[Floats, Floats]]:
        """The ends of what each element stands for, where a density meets a discrete column.

        A state stands for the numbers nearer to it than to any other. Elsewhere, both ends are
        the element itself.
        """
        lower, upper = {}, {}
        for name in rounded_columns(self._roles, schema):
            states = np.sort(np.array(schema[name].states, dtype=np.float64))
            values = self._frame[name].to_numpy(np.float64)
            # The outer ends are left at the states themselves, which marks them as open.
            ends = np.concatenate([states[:1], (states[1:] + states[:-1]) / 2, states[-1:]])
            places = np.searchsorted(ends[1:-1], values[self._first :])
            lower[name] = np.append(values[: self._first], ends[places])
            upper[name] = np.append(values[: self._first], ends[places + 1])
        if not lower:
            return [(values, values) for values in self.observed]
        intervals = []
        ends_of = zip(self._observed_with(lower), self._observed_with(upper), strict=True)
        for values, (low, high) in zip(self.observed, ends_of, strict=True):
            is_wide, infinity = differs(low, high), np.where(high > low, np.inf, -np.inf)
            low = np.where(is_wide, np.where(differs(low, values), low, -infinity), values)
            high = np.where(is_wide, np.where(differs(high, values), high, infinity), values)
            intervals.append((np.minimum(low, high), np.maximum(low, high)))
        return intervals

    def placements(self, growths: set[Growth]) -> Iterator[dict[Growth, Ints]]:
        """Guesses, the likeliest first, at where the training's entries lie on each longer axis."""
        found = defaultdict(list)
        for places in self._renumberings():
            for short, long in growths:
                if len(places) == short and places.max(initial=0) < long:
                    found[short, long].append(places)
        # The entries of rows are never matched by label, since a held-out row is always new.
        found.pop((self._first, len(self._frame)), None)
        options = [[*found[growth], np.arange(growth[0])] for growth in sorted(growths)]
        for choice in islice(product(*options), _MOST_PLACEMENTS):
            yield dict(zip(sorted(growths), choice, strict=True))

    def _renumberings(self) -> Iterator[Ints]:
        """How the training's groups are numbered now, by coordinates, codes or dummy columns."""
        for dimension, labels in self._training.model.coords.items():
            index = pd.Index(list(self.built.model.coords.get(dimension) or ()))
            if (
                labels
                and index.is_unique
                and (places := index.get_indexer(list(labels))).min() >= 0
            ):
                yield places
        if not self.built.has_form_of(self._training):
            return
        for old, new in zip(self._training.values, self.built.values, strict=True):
            if old.ndim == 1 and old.dtype.kind in "iu" and 1 < len(old) <= len(new):
                pairs = np.unique(np.stack([old, new[: len(old)]]), axis=1)
                if np.array_equal(pairs[0], np.arange(pairs.shape[1])) and pairs.min() >= 0:
                    yield pairs[1].astype(np.int64)
            elif old.ndim == 2 and old.shape[1] < new.shape[1] and len(old) < len(new):
                dummies = {column.tobytes(): at for at, column in enumerate(new[: len(old)].T)}
                if all(column.tobytes() in dummies for column in old.T):
                    yield np.array([dummies[column.tobytes()] for column in old.T])

    def _moved_by(self, cells: Mapping[Hashable, np.ndarray]) -> list[np.ndarray]:
        """Which elements change when these cells of these columns take another value."""
        columns = {}
        for name, chosen in cells.items():
            values, (low, high) = self._frame[name], self._roles.observed[name]
            is_low = (values == low).to_numpy()
            columns[name] = values.mask(chosen & is_low, high).mask(chosen & ~is_low, low).array
        return list(map(differs, self.observed, self._observed_with(columns)))

    def _observed_with(self, columns: Mapping[Hashable, Any]) -> list[np.ndarray]:
        frame = self._frame.copy()
        for name, values in columns.items():
            frame[name] = values
        observed = self._aligned(frame).observed()
        if [values.shape for values in observed] != [values.shape for values in self.observed]:
            raise UnsupportedError("Which rows it observes depends on their observed values.")
        return observed

    def _aligned(self, frame: pd.DataFrame) -> Built:
        """The model of a frame, with the shifts, scales and other constants that training had."""
        built = Built(self._build, frame)
        if not built.has_form_of(self._training):
            return built
        pairs = zip(built.values, self._training.values, strict=True)
        return built.with_values([_as_in_training(new, old, self._gaps) for new, old in pairs])


def rounded_columns(roles: Roles, schema: Schema) -> list[Hashable]:
    """The columns of few values that the model gives a density."""
    return [v.name for v in schema if v.name in roles.continuous and v.kind != "real"]


def term_rows(rows: Ints, blanks: np.ndarray, ndim: int) -> tuple[Ints, np.ndarray]:
    """The held-out row of each term of a variable, and whether the term is of a blank cell."""
    is_blank = by_term(blanks, ndim)
    if (is_blank & by_term(~blanks & (rows > 0), ndim)).any():
        raise UnsupportedError("It observes several columns as one vector, and some are blank.")
    return rows.max(axis=tuple(range(ndim, rows.ndim)), initial=0), is_blank


def _as_in_training(new: np.ndarray, old: np.ndarray, gaps: list[np.ndarray]) -> np.ndarray:
    """An array of the extended model, given the training's. `gaps` are each column's blank rows."""
    if new.dtype.kind != "f" or new.ndim != old.ndim:
        return new
    if new.shape == old.shape:
        return old if differs(old, new).any() else new
    longer = np.flatnonzero(np.not_equal(new.shape, old.shape))
    if len(longer) > 1 or not 0 < old.shape[longer[0]] < new.shape[longer[0]]:
        return new
    result, training = np.moveaxis(new, longer[0], -1).copy(), np.moveaxis(old, longer[0], -1)
    gaps = [
        np.zeros(result.shape[-1], bool),
        *(gap for gap in gaps if len(gap) == result.shape[-1]),
    ]
    for place in np.ndindex(training.shape[:-1]):
        wanted, column = training[place], result[place]
        if differs(wanted, column[: len(wanted)]).any():
            attempts = (_rescaled(column, wanted, gap) for gap in gaps)
            if (mended := next((one for one in attempts if one is not None), None)) is None:
                return new
            result[place] = mended
    return np.moveaxis(result, -1, longer[0])


def _rescaled(column: Floats, wanted: Floats, is_filled: np.ndarray) -> Floats | None:
    """The column with the shift, scale and filler of blanks that make it start as `wanted`."""
    was_filled = is_filled[: len(wanted)]
    if was_filled.all():
        return None
    head, target = column[: len(wanted)][~was_filled], wanted[~was_filled]
    slope = target.std() / head.std() if head.std() else 1.0
    column = (column - head.mean()) * slope + target.mean()
    if was_filled.any():
        column[is_filled] = wanted[was_filled][0]
    if not np.allclose(column[: len(wanted)], wanted, rtol=0, atol=1e-5 * wanted.std() + 1e-12):
        return None
    return np.append(wanted, column[len(wanted) :])
