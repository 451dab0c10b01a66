"""A run's folds, from what the user asked for. They keep groups, copies and time order."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Protocol

import numpy as np
import pandas as pd

from samefold.data import splits
from samefold.data.dataset import Dataset
from samefold.data.schema import Ints
from samefold.data.sequences import Sequences
from samefold.data.splits import Fold
from samefold.errors import InputError, LimitError
from samefold.experiments.harness.copies import Copies, unexplained_copies
from samefold.experiments.harness.labels import PerRow, label_codes

Rows = Dataset | Sequences

USUAL_FOLDS = 5
# A rule of thumb: folds that part more than this share of the copies get a warning. A lower share
# would warn of rows that are alike by chance.
_LEAKING_SHARE = 0.2


class Splitter(Protocol):
    """A scikit-learn splitter."""

    def split(self, rows: Any, classes: Any, groups: Any, /) -> Iterable[tuple[Any, Any]]:
        """The positions of each fold's training rows and test rows."""


Folds = int | PerRow | Splitter
"""A number of folds, each row's fold, pairs of training and test positions, or a splitter."""


class Scheme(StrEnum):
    """Where a run's folds came from."""

    SHUFFLED = "shuffled"
    GROUPED = "grouped"
    TIME = "time-ordered"
    LISTED = "given"
    TEST_SET = "test set"


@dataclass(frozen=True, eq=False)
class Folding:
    """Rows and their folds.

    Attributes:
        data: The rows, or their pieces where the folds divide counts. Their groups and times are
            those that inner folds must keep to.
        folds: The divisions of `data`.
        scheme: Where they came from.
        index: The labels of the user's rows.
        source: The user's row behind each piece; None if there are no pieces.
        clusters: Codes of rows that are not independent of each other, if any.
        copies: How many rows are copies that chance cannot explain. In folds that are not ours to
            change, how many held-out rows have such a copy among the training rows.
    """

    data: Rows
    folds: tuple[Fold, ...]
    scheme: Scheme
    index: pd.Index
    source: Ints | None = None
    clusters: Ints | None = None
    copies: int = 0


def given_folding(data: Rows, sizes: list[int]) -> Folding:
    """The one fold of training, any validation and test rows, stacked with these sizes."""
    fold = splits.given_split(sizes[0], sum(sizes[1:-1]), sizes[-1])
    _require_whole_groups(data, [fold])
    if data.attributes.times is not None:
        _require_time_order(data, [fold])
    return _as_given(data, None, [fold], Scheme.TEST_SET, data.index)


def fold_rows(
    data: Rows, folds: Any = None, repeats: int = 1, strata: Ints | None = None, seed: int = 0
) -> Folding:
    """The folds that `compare`'s `folds` asks for: a number, a label per row or a splitter."""
    folds, times = USUAL_FOLDS if folds is None else folds, data.attributes.times
    is_number = np.isscalar(folds)
    if is_number and times is None:
        return _shuffled(data, folds, repeats, strata, seed)
    if repeats != 1 or (strata is not None and not hasattr(folds, "split")):
        raise InputError("Time-ordered folds, and folds of your own, take no repeats or stratify.")
    if is_number:
        assert times is not None
        if data.groups is not None:
            times = _times_of_whole_groups(times, data.groups, folds)
            data = data.with_attributes(times=times)
        pieces, source, made = data, None, splits.time_folds(times, folds, data.counts)
    elif isinstance(folds, pd.Series):
        pieces, source, made = data, None, _labelled(folds)
    else:
        pieces, source, made = _from_splitter(data, folds, strata)
    _require_whole_groups(pieces, made)
    if times is None and all(fold.train[-1] < fold.test[0] for fold in made):
        # Such folds predict later rows from earlier ones, and so must the inner folds.
        pieces = pieces.with_attributes(times=np.arange(len(pieces)) if source is None else source)
    elif times is not None and not is_number:
        _require_time_order(pieces, made)
    return _as_given(pieces, source, made, Scheme.TIME if is_number else Scheme.LISTED, data.index)


def _shuffled(data: Rows, folds: int, repeats: int, strata: Ints | None, seed: int) -> Folding:
    scheme = Scheme.SHUFFLED if data.groups is None else Scheme.GROUPED
    if copies := _copies(data):
        joined = _joined(data.groups, copies.groups)
        if data.groups is not None and joined.max() + 1 < folds:
            raise InputError(
                f"{copies.rows:,} rows are exact copies of rows in other groups, which ties the "
                "groups together. Remove the copies, or give `folds` of your own."
            )
        data = data.with_attributes(groups=joined)
        if strata is not None and scheme is Scheme.SHUFFLED:
            strata = pd.Series(strata).groupby(joined).transform("first").to_numpy()
    pieces, source, made = splits.shuffled_folds(
        data, folds, seed=seed, repeats=repeats, strata=strata
    )
    count = copies.rows if copies else 0
    return Folding(pieces, tuple(made), scheme, data.index, source, data.groups, count)


def _as_given(
    data: Rows,
    source: Ints | None,
    folds: list[Fold],
    scheme: Scheme,
    index: pd.Index,
) -> Folding:
    """Folds that are not ours to change. Errors and inner folds still keep copies together."""
    copies = _copies(data)
    clusters = data.groups if copies is None else _joined(data.groups, copies.groups)
    inner, first = clusters, folds[0].assignment
    if data.groups is None and scheme is Scheme.LISTED and first.min() == 0 and first.max() > 1:
        # Whatever the user's folds keep apart, inner folds of whole folds keep apart too.
        inner = first.astype(np.int64) if copies is None else clusters
    # Among a table's many copies, a few rows are alike by chance. Those alone are no leak.
    parted = _parted_rows(copies.groups, folds) if copies else 0
    parted = parted if copies and parted > _LEAKING_SHARE * copies.rows else 0
    rows = data.with_attributes(groups=inner)
    return Folding(rows, tuple(folds), scheme, index, source, clusters, parted)


def _copies(data: Rows) -> Copies | None:
    """Counts say that identical rows are observations in their own right.

    But a density could win by spikes on counted numbers that chance would never repeat.
    """
    if data.counts is None:
        return unexplained_copies(data, data.groups)
    if isinstance(data, Dataset) and data.schema.real_names:
        with suppress(LimitError):
            if copies := _copies(data.expanded()):
                first = data.counts.cumsum() - data.counts
                return Copies(pd.factorize(copies.groups[first])[0], copies.rows)
    return None


def _joined(groups: Ints | None, copies: Ints) -> Ints:
    """Groups in which rows that share either code are together."""
    if groups is None:
        return copies
    from scipy.sparse import coo_array, csgraph

    nodes = int(groups.max() + copies.max()) + 2
    links = coo_array((np.ones(len(groups)), (groups, groups.max() + 1 + copies)), (nodes, nodes))
    return pd.factorize(csgraph.connected_components(links, directed=False)[1][groups])[0]


def _times_of_whole_groups(times: Ints, groups: Ints, folds: int) -> Ints:
    """Coarser times, which change only where every group that has begun has also ended."""
    ends = pd.Series(times).groupby(groups).transform("max").groupby(times).max().cummax()
    starts_anew = ends.index > ends.shift(fill_value=-1)
    if starts_anew.sum() <= folds:
        raise InputError(
            f"The groups overlap in time, so it cannot be cut into {folds + 1} stretches of whole "
            "groups. Leave out `groups` to predict their later rows, or `time` to predict new "
            "groups."
        )
    return (np.cumsum(starts_anew) - 1)[ends.index.get_indexer(pd.Index(times))]


def _labelled(labels: pd.Series) -> list[Fold]:
    """Each label is a fold, in the labels' sorted order. As in scikit-learn, -1 always trains."""
    for row in np.flatnonzero(label_codes(labels) < 0)[:1]:
        raise InputError(f"`folds` has no label for row {row + 1:,}.")
    assignment = pd.factorize(labels.mask(labels.astype(object) == -1), sort=True)[0]
    if assignment.max() < 0 or not np.ptp(assignment):
        raise InputError("`folds` needs at least two different labels.")
    return splits.folds_of([assignment.astype(np.int32)])


def _from_splitter(
    data: Rows, splitter: Any, strata: Ints | None
) -> tuple[Any, Ints | None, list[Fold]]:
    if not hasattr(splitter, "split"):
        if not hasattr(splitter, "__iter__"):
            raise InputError(
                "`folds` takes a number, a label per row, or a scikit-learn splitter; "
                f"got {type(splitter).__name__}."
            )
        return data, None, splits.listed_folds(len(data), splitter)

    def split(rows: Ints) -> list[Fold]:
        classes = None if strata is None else strata[rows]
        groups = None if data.groups is None else data.groups[rows]
        try:
            return splits.listed_folds(len(rows), splitter.split(rows[:, None], classes, groups))
        except (TypeError, ValueError) as error:
            raise InputError(
                f"The splitter failed: {str(error).rstrip('.')}. It gets `stratify` as y, and "
                "`groups`."
            ) from None

    return splits.divide_counts(data, split)


def _parted_rows(groups: Ints, folds: list[Fold]) -> int:
    """How many rows some fold holds out while it learns from others of their group."""
    is_parted = np.zeros(len(groups), dtype=bool)
    for fold in folds:
        is_seen = np.zeros(groups.max() + 1, dtype=bool)
        is_seen[groups[fold.train]] = is_seen[groups[fold.valid]] = True
        is_parted[fold.test] |= is_seen[groups[fold.test]]
    return int(is_parted.sum())


def _require_whole_groups(data: Rows, folds: list[Fold]) -> None:
    if data.groups is not None and _parted_rows(data.groups, folds):
        raise InputError(
            "Some group has both held-out rows and training rows in these folds. Keep each group "
            "on one side, or leave `groups` out."
        )


def _require_time_order(data: Rows, folds: list[Fold]) -> None:
    times = data.attributes.times
    assert times is not None
    if any(times[fold.train].max() > times[fold.test].min() for fold in folds):
        raise InputError(
            "Some training rows are later than held-out ones. Hold out only later rows, as a "
            "number of folds does, or leave `time` out."
        )
