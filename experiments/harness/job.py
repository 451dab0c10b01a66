"""What every model of a run shares: the rows, the folds, the seed and what is measured."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from samefold.data.dataset import Dataset, MissingCells
from samefold.data.matching import stacked
from samefold.data.schema import MISSING, Ints
from samefold.data.sequences import Sequences
from samefold.errors import InputError, suggestion
from samefold.models.settings import checked_seed
from samefold.splits import Fold, Split, given_split, k_fold

Rows = Dataset | Sequences
Targets = Hashable | Sequence[Hashable] | Literal["all"] | None


@dataclass(frozen=True, eq=False)
class Job:
    """The fixed part of a run.

    Attributes:
        data: Every row, over one schema.
        folds: The divisions of those rows.
        seed: Passed to every fit.
        groups: Codes of rows that are not independent of each other, if any.
        targets: The columns to predict.
        refit: Whether validation rows are added to the training rows.
    """

    data: Rows
    folds: tuple[Fold, ...]
    seed: int
    groups: Ints | None = None
    targets: tuple[Hashable, ...] = ()
    refit: bool = False

    def parts(self, index: int) -> tuple[Rows, Rows | None, Rows]:
        """The training, validation and held-out rows of a fold."""
        fold = self.folds[index]
        train, valid = fold.train, fold.valid
        if self.refit:
            train, valid = np.concatenate([train, valid]), valid[:0]
        validation = self.data.take(valid) if len(valid) else None
        return self.data.take(train), validation, self.data.take(fold.test)


def make_job(
    data: Any,
    *,
    valid: Any = None,
    test: Any = None,
    folds: int | None = None,
    repeats: int = 1,
    stratify: Any = None,
    groups: Any = None,
    seed: int = 0,
    target: Targets = None,
    refit: bool = False,
    missing: MissingCells | None = None,
) -> Job:
    """Fix the sample space and the folds. `compare` describes the arguments."""
    seed = checked_seed(seed)
    if isinstance(data, Split):
        if valid is not None or test is not None:
            raise InputError("A Split has its own validation and test rows; give no others.")
        data, valid, test = data
    if test is not None:
        if folds is not None or repeats != 1 or stratify is not None or groups is not None:
            raise InputError("A given test set takes no folds, repeats, stratify or groups.")
        parts = [data, test] if valid is None else [data, valid, test]
        rows = _stacked(parts, missing)
        split = given_split(len(data), 0 if valid is None else len(valid), len(test))
        return Job(rows, (split,), seed, None, _targets(rows, target), refit)
    if valid is not None or refit:
        raise InputError("`valid` and `refit` belong to a given split, so they need `test` too.")

    group_codes, strata = _row_codes(data, groups, "groups"), _row_codes(data, stratify, "stratify")
    if group_codes is not None and (blank := group_codes < 0).any():
        # Nothing ties together rows that have no label.
        group_codes[blank] = group_codes.max() + 1 + np.arange(blank.sum())
    if _is_name(groups):
        data = _without_column(data, groups)
    rows = _as_rows(data, missing)
    if _is_name(stratify) and isinstance(rows, Dataset) and stratify in rows.schema:
        strata = rows.columns[rows.schema.position(stratify)].astype(np.int64)
    count = 5 if folds is None else folds
    made = k_fold(len(rows), count, seed=seed, repeats=repeats, strata=strata, groups=group_codes)
    return Job(rows, tuple(made), seed, group_codes, _targets(rows, target))


def _as_rows(data: Any, missing: MissingCells | None) -> Rows:
    if isinstance(data, pd.DataFrame):
        return Dataset.from_frame(data, missing=missing or "state")
    if not isinstance(data, Dataset | Sequences):
        raise InputError(
            f"Expected a DataFrame, a Dataset or Sequences; got {type(data).__name__}. "
            "`samefold.read` reads a file."
        )
    if not len(data):
        raise InputError("The table has no rows.")
    return data.with_missing(missing) if missing and isinstance(data, Dataset) else data


def _stacked(parts: list[Any], missing: MissingCells | None) -> Rows:
    """The parts in one sample space, whose bin edges come from the training rows alone."""
    first = _as_rows(parts[0], missing)
    if isinstance(first, Dataset) and missing is None and not first.is_complete:
        missing = "marginalize"
    # A held-out column may be all blank, so blanks are a state until the states are pooled.
    rest: list[Any] = [_as_rows(part, missing and "state") for part in parts[1:]]
    if any(type(part) is not type(first) for part in rest):
        raise InputError("A comparison cannot mix tables with sequences.")
    for part, role in zip(rest, ["validation", "test"][-len(rest) :], strict=True):
        first.schema.require_columns(part.schema.names, f"The {role} data")
    if isinstance(first, Sequences):
        return Sequences.concat([first, *rest])
    return _as_rows(stacked([first, *rest]), missing)


def _is_name(value: Any) -> bool:
    return value is not None and np.ndim(value) == 0


def _row_codes(data: Any, given: Any, what: str) -> Ints | None:
    """Codes for a named column, modelled or not, or for one label per row. A blank is -1."""
    if given is None:
        return None
    values = given
    if _is_name(given):
        known = data if isinstance(data, pd.DataFrame) else {}
        if isinstance(data, Dataset):
            known = {**dict.fromkeys(data.schema.names), **data.measurements, **data.aside}
            if given in known and known[given] is None:
                known[given] = data.select([given]).to_frame()[given]
        if given not in known:
            raise InputError(f"`{what}` names no column: {given!r}. {suggestion(given, known)}")
        values = known[given]
    if len(values) != len(data):
        raise InputError(f"`{what}` has {len(values):,} labels for {len(data):,} rows.")
    labels = pd.Series(values).astype(object)
    return pd.factorize(labels.mask(labels.isin(["", MISSING])))[0].astype(np.int64)


def _without_column(data: Any, name: Hashable) -> Any:
    """A held-out group's label is never seen in training, so it is not modelled."""
    if isinstance(data, pd.DataFrame):
        return data.drop(columns=[name])
    if name not in data.schema:
        return data
    kept = data.select([other for other in data.schema.names if other != name])
    return kept.noting(f"Left out {name!r}: it names the groups.")


def _targets(rows: Rows, target: Any) -> tuple[Hashable, ...]:
    if target is None:
        return ()
    if isinstance(rows, Sequences):
        raise InputError("Sequences have no columns to use as `target`.")
    if _is_name(target) and target == "all" and target not in rows.schema:
        return rows.schema.names
    names = [target] if _is_name(target) else target
    return tuple(rows.schema[name].name for name in names)
