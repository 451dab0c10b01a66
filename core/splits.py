"""Seeded folds. They depend on the rows and the seed alone, never on a model."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from samefold.data.schema import Ints
from samefold.errors import InputError
from samefold.models.settings import checked_seed

_ALWAYS_TRAIN = -1
_VALIDATION = -2
_UNUSED = -3


class Split(NamedTuple):
    """Given training, validation and test rows."""

    train: Any
    valid: Any
    test: Any


@dataclass(frozen=True, eq=False)
class Fold:
    """One division of the rows.

    Attributes:
        repeat: Which shuffle it belongs to.
        number: Its place within that shuffle.
        assignment: For each row, the fold that holds it out; negative for rows never tested.
    """

    repeat: int
    number: int
    assignment: NDArray[np.signedinteger]

    @property
    def train(self) -> Ints:
        """Positions of the training rows."""
        return np.flatnonzero((self.assignment != self.number) & (self.assignment >= _ALWAYS_TRAIN))

    @property
    def valid(self) -> Ints:
        """Positions of the validation rows, which only a given split has."""
        return np.flatnonzero(self.assignment == _VALIDATION)

    @property
    def test(self) -> Ints:
        """Positions of the held-out rows."""
        return np.flatnonzero(self.assignment == self.number)


def given_split(train: int, valid: int, test: int) -> Fold:
    """The fold over training, validation and test rows that are stacked in that order."""
    roles = np.array([_ALWAYS_TRAIN, _VALIDATION, 0], dtype=np.int32)
    return Fold(0, 0, np.repeat(roles, [train, valid, test]))


def sliced_split(rows: int, train: slice, test: slice) -> Fold:
    """The fold that uses two stretches of the rows, and no others."""
    assignment = np.full(rows, _UNUSED, dtype=np.int8)
    assignment[train], assignment[test] = _ALWAYS_TRAIN, 0
    return Fold(0, 0, assignment)


def k_fold(
    rows: int,
    folds: int,
    *,
    seed: int = 0,
    repeats: int = 1,
    strata: Ints | None = None,
    groups: Ints | None = None,
) -> list[Fold]:
    """Shuffled folds in which each row is held out once per repeat.

    Args:
        rows: The number of rows.
        folds: Folds per repeat.
        seed: Seeds the shuffles.
        repeats: The number of independent shuffles.
        strata: Codes whose shares each fold should keep, shape (rows,).
        groups: Codes from 0 of rows that must stay in one fold, shape (rows,).
    """
    units, kind = (rows, "rows") if groups is None else (int(groups.max()) + 1, "groups")
    if not isinstance(folds, int | np.integer) or folds < 2:
        raise InputError(f"A comparison needs at least 2 folds; got {folds!r}.")
    if not isinstance(repeats, int | np.integer) or repeats < 1:
        raise InputError(f"A comparison needs at least 1 repeat; got {repeats!r}.")
    if folds > units:
        raise InputError(f"There are more folds ({folds}) than {kind} ({units}).")
    if strata is not None and groups is not None:
        raise InputError("Folds can be stratified or grouped, but not both.")

    result = []
    for repeat in range(repeats):
        rng = np.random.default_rng([checked_seed(seed), repeat])
        if groups is None:
            assignment = _deal(rng.permutation(rows), folds, strata)
        else:
            # Dealing groups by size gives each fold a like share of large and small ones.
            assignment = _deal(rng.permutation(units), folds, -np.bincount(groups))[groups]
        result += [Fold(repeat, number, assignment) for number in range(folds)]
    return result


def _deal(shuffled: Ints, folds: int, keys: Ints | None) -> NDArray[np.int32]:
    """Deal units out like cards, one key after another."""
    if keys is not None:
        shuffled = shuffled[np.argsort(keys[shuffled], kind="stable")]
    assignment = np.empty(len(shuffled), dtype=np.int32)
    assignment[shuffled] = np.arange(len(shuffled), dtype=np.int32) % folds
    return assignment
