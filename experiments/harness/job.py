"""What every model of a run shares: the job that is run, and the design that a result keeps."""

import hashlib
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from samefold.data.dataset import Dataset, MissingCells
from samefold.data.encoding import MOST_UNBINNED_VALUES
from samefold.data.frames import as_series
from samefold.data.matching import stacked
from samefold.data.rows import weight_like_names
from samefold.data.schema import Floats, Ints, Schema
from samefold.data.sequences import Sequences
from samefold.data.splits import Fold, Split, assignments_of
from samefold.errors import InputError, listing
from samefold.experiments.harness import labels
from samefold.experiments.harness.folding import Folding, Rows, Scheme, fold_rows, given_folding
from samefold.experiments.harness.labels import PerRow, is_name
from samefold.experiments.metrics.statistics import HeldOut, Sampling

Targets = Hashable | Sequence[Hashable] | Literal["all"] | None

# As many fits as the usual folds give. More would narrow the margins, and take longer.
USUAL_SEEDS = 5

# A rule of thumb: with fewer effective held-out observations than this, the result warns.
_FEWEST_UNITS = 3


@dataclass(frozen=True, eq=False)
class Job:
    """The fixed part of a run.

    Attributes:
        data: Every row, over one schema. A row whose count the folds divide is there in pieces.
        folds: The divisions of those rows, one per fit. A single split is there once per seed.
        seeds: The seed of each fit.
        targets: The columns to predict.
        refit: Whether validation rows are added to the training rows.
        is_single_split: Whether the fits differ only in their seed.
        scores_given_length: Whether sequences are also scored given their length.
    """

    data: Rows
    folds: tuple[Fold, ...]
    seeds: tuple[int, ...]
    targets: tuple[Hashable, ...] = ()
    refit: bool = False
    is_single_split: bool = False
    scores_given_length: bool = False

    def parts(self, index: int) -> tuple[Rows, Rows | None, Rows]:
        """The training, validation and held-out rows of a fold."""
        fold = self.folds[index]
        train, valid = fold.train, fold.valid
        if self.refit:
            train, valid = np.concatenate([train, valid]), valid[:0]
        validation = self.data.take(valid) if len(valid) else None
        return self.data.take(train), validation, self.data.take(fold.test)


def split_parts(data: object, valid: object, test: object, refit: bool) -> list[Any]:
    """The rows to fold, or else a given split's training, any validation and test rows."""
    if isinstance(data, Split):
        if valid is not None or test is not None:
            raise InputError("A Split has its own validation and test rows; give no others.")
        data, valid, test = data
    if test is None and (valid is not None or refit):
        raise InputError("`valid` and `refit` belong to a given split, so they need `test` too.")
    return labels.checked_parts(data, valid, test)


def make_folding(
    parts: list[Any],
    per_row: dict[str, Any],
    counts: PerRow,
    weights: PerRow,
    missing: MissingCells | None,
    repeats: int,
    seed: int,
    by_bins: bool = False,
) -> Folding:
    """Encode the parts in one sample space, and fix the folds.

    `per_row` holds `groups`, `time`, `stratify` and `folds`. `compare` describes those and the
    other arguments. With `by_bins`, rows count as copies even if only their bins are the same.
    """
    time, stratify, folds = per_row["time"], per_row["stratify"], per_row["folds"]
    is_given_split = len(parts) > 1
    if is_given_split and (folds is not None or repeats != 1 or stratify is not None):
        raise InputError("A given test set takes no folds, repeats or stratify.")
    per_row = per_row | {"time": None if isinstance(time, bool) else time}
    per_row["folds"] = folds if _lists_labels(folds) else None
    rows, sizes, values = _labelled_rows(parts, per_row, counts, weights, missing)
    if "groups" in values:
        rows = rows.with_attributes(groups=labels.group_codes(values["groups"]))
    if time is True or "time" in values:
        times = np.arange(len(rows)) if time is True else labels.time_ranks(values["time"])
        rows = rows.with_attributes(times=times)
    if is_given_split and isinstance(rows, Dataset):
        labels.require_shared_labels(rows, sizes)

    def fold(rows: Rows) -> Folding:
        if is_given_split:
            return given_folding(rows, sizes)
        strata = _strata(rows, stratify, values)
        return fold_rows(rows, values.get("folds", folds), repeats, strata, seed)

    # Counted rows are never taken for copies, and no others are divided into pieces.
    if by_bins and isinstance(rows, Dataset) and rows.counts is None:
        folding = fold(rows.with_fields(measurements={}))
        return replace(folding, data=folding.data.with_fields(measurements=rows.measurements))
    return fold(rows)


def make_job(
    folding: Folding,
    seed: int = 0,
    seeds: int | None = None,
    target: Targets = None,
    refit: bool = False,
) -> Job:
    """The job of these folds. Each fit gets another seed, so that no lucky one helps throughout."""
    targets = _targets(folding.data, target)
    folds, is_single_split = folding.folds, len(folding.folds) == 1
    if seeds is not None and not (isinstance(seeds, int | np.integer) and seeds >= 1):
        raise InputError(f"`seeds` is a whole number from 1; got {seeds!r}.")
    if is_single_split:
        folds = tuple(replace(folds[0], repeat=repeat) for repeat in range(seeds or USUAL_SEEDS))
    elif seeds not in (None, 1):
        raise InputError("`seeds` belongs to a single split. Each fold has its own; see `repeats`.")
    fit_seeds = (np.random.SeedSequence(seed).generate_state(len(folds)) >> 1).tolist()
    if is_single_split:
        fit_seeds[0] = seed
    return Job(folding.data, folds, tuple(fit_seeds), targets, refit, is_single_split)


def _lists_labels(folds: Any) -> bool:
    """Whether `folds` gives a label per row, rather than a number, a splitter or pairs."""
    if isinstance(as_series(folds), str | pd.Series | pd.Categorical | pd.Index):
        return True
    is_listed = isinstance(folds, list | tuple | range | np.ndarray) and len(folds) > 0
    return is_listed and not isinstance(folds[0], list | tuple | np.ndarray)


def _labelled_rows(
    parts: list[Any],
    per_row: dict[str, Any],
    counts: PerRow,
    weights: PerRow,
    missing: MissingCells | None,
) -> tuple[Rows, list[int], dict[str, pd.Series]]:
    """The parts as one table, each part's number of rows, and the values of each option given.

    Columns that say how rows are folded or counted are not modelled.
    """
    given = {option: value for option, value in per_row.items() if value is not None}
    if len(parts) > 1:
        labels.require_names("a given test set", **given, counts=counts, weights=weights)
    unmodelled = [value for option, value in given.items() if option != "stratify"]
    encoded: list[Rows] = []
    values: dict[str, list[pd.Series]] = {option: [] for option in given}
    for part in parts:
        found = {option: labels.values_per_row(part, given[option], option) for option in given}
        if encoded and isinstance(first := encoded[0], Dataset) and not first.is_complete:
            missing = missing or "marginalize"
        # A held-out column may be all blank, so blanks are a state until the states are pooled.
        treatment: MissingCells | None = "state" if encoded and missing else missing
        rows, kept = labels.encoded_part(part, unmodelled, counts, weights, treatment, not encoded)
        encoded.append(rows)
        for option, series in found.items():
            values[option].append(series if kept is None else series.iloc[kept])
    joined = {option: pd.concat(series, ignore_index=True) for option, series in values.items()}
    return _stacked(encoded, missing), list(map(len, encoded)), joined


def _stacked(parts: list[Any], missing: MissingCells | None) -> Rows:
    """The parts in one sample space, whose bin edges come from the training rows alone."""
    first, *rest = parts
    if not rest:
        return first
    if any(type(part) is not type(first) for part in rest):
        raise InputError("A comparison cannot mix tables with sequences.")
    for part, role in zip(rest, ["validation", "test"][-len(rest) :], strict=True):
        first.schema.require_columns(part.schema.names, f"The {role} data")
    if isinstance(first, Sequences):
        return Sequences.concat(parts)
    return stacked(parts).with_missing(missing) if missing else stacked(parts)


def _strata(rows: Rows, stratify: Any, values: dict[str, pd.Series]) -> Ints | None:
    if is_name(stratify) and isinstance(rows, Dataset) and stratify in rows.schema:
        return rows.columns[rows.schema.position(stratify)].astype(np.int64)
    return labels.label_codes(values["stratify"]) if "stratify" in values else None


def _targets(rows: Rows, target: Any) -> tuple[Hashable, ...]:
    if target is None:
        return ()
    if isinstance(rows, Sequences):
        raise InputError("Sequences have no columns to use as `target`.")
    if is_name(target) and target == "all" and target not in rows.schema:
        return rows.schema.names
    names = [target] if is_name(target) else target
    return tuple(rows.schema[name].name for name in names)


@dataclass(frozen=True, eq=False, kw_only=True)
class Design:
    """The sample space and folds of a run. `Job` and `Folding` describe the fields they share.

    Attributes:
        unit: "row" or "sequence".
        seed: The run's seed, from which the folds and each fit's seed follow.
        notes: What the reader decided about the data.
        groups: The clusters of `Folding`.
        counts: The count of each row or piece, if there are any.
        weights: Likewise its weight.
        times: The time order that inner folds keep. A stored run has only its hash.
    """

    schema: Schema
    unit: str
    folds: tuple[Fold, ...]
    scheme: Scheme
    is_single_split: bool
    seed: int
    targets: tuple[Hashable, ...]
    refit: bool
    notes: tuple[str, ...]
    index: pd.Index
    copies: int = 0
    source: Ints | None = None
    groups: Ints | None = None
    counts: Ints | None = None
    weights: Floats | None = None
    times: Ints | None = None

    @classmethod
    def of(cls, job: Job, folding: Folding, seed: int) -> "Design":
        """The design of a job."""
        return cls(
            schema=job.data.schema,
            unit="sequence" if isinstance(job.data, Sequences) else "row",
            folds=job.folds,
            scheme=folding.scheme,
            is_single_split=job.is_single_split,
            seed=int(seed),
            targets=job.targets,
            refit=job.refit,
            notes=job.data.notes,
            index=folding.index,
            copies=folding.copies,
            source=folding.source,
            groups=folding.clusters,
            counts=job.data.counts,
            weights=job.data.weights if job.data.is_weighted else None,
            times=job.data.attributes.times,
        )

    @property
    def assignments(self) -> np.ndarray:
        """Each repeat's fold of each row, shape (repeats, rows)."""
        return np.stack(assignments_of(self.folds))

    @property
    def repeats(self) -> int:
        """The number of assignments: shuffles, or the seeds of a single split."""
        return self.folds[-1].repeat + 1

    @cached_property
    def held_out(self) -> HeldOut:
        """Which rows each fit scores, and what each row stands for."""
        sampling = Sampling(self.groups, self.counts, self.weights)
        tests = [fold.test for fold in self.folds]
        return HeldOut(tests, len(self.folds[0].assignment), sampling, self.is_single_split)

    def fold_hash(self) -> str:
        """A SHA-256 of the folds, groups and time order."""
        parts = [part for part in (self.assignments, self.groups, self.times) if part is not None]
        return hashlib.sha256(b"".join(part.astype("<i4").tobytes() for part in parts)).hexdigest()

    def doubts(self) -> list[str]:
        """Sentences on what could make the scores mislead."""
        doubts = []
        if self.copies and not self._keeps_copies_together:
            doubts.append(
                f"{self.copies:,} held-out {self.unit}s are exact copies of training {self.unit}s, "
                "more than chance explains. That favours models that memorise."
            )
        if (units := self.held_out.effective_units) < min(_FEWEST_UNITS, len(self.index) / 2):
            doubts.append(
                f"A few large groups or weights make the held-out {self.unit}s count as only "
                f"{units:.1f} independent ones, so the errors are wide."
            )
        if self.unit != "row":
            return doubts
        weights = weight_like_names(self.schema) if self.weights is None else []
        doubts += [
            f"{name!r} is modelled as an answer. If it holds sampling weights, give "
            f"weights={name!r} (--weights)."
            for name in weights
        ]
        most = max(MOST_UNBINNED_VALUES, self._size(slice(None)) / 2)
        if names := [v.name for v in self.schema if len(v.states) > most]:
            doubts.append(
                f"Most values of {listing(names)} occur once, so no model can learn them, and they "
                "count against those that try. Drop or bin such columns."
            )
        return doubts

    def summary(self) -> str:
        """The design in a phrase."""
        noun = f"{self.unit}s" if self.counts is None else f"counted {self.unit}s"
        noun = noun if self.weights is None else f"weighted {noun}"
        if self.is_single_split:
            phrases = [f"a given test set of {self._size(self.folds[0].test):,} {noun}"]
        else:
            is_shuffled = self.scheme in (Scheme.SHUFFLED, Scheme.GROUPED)
            repeats = self.repeats if is_shuffled else 1
            kind = "folds" if self.scheme is Scheme.SHUFFLED else f"{self.scheme} folds"
            phrases = [f"{len(self.folds) // repeats} {kind} of {self._size(slice(None)):,} {noun}"]
            phrases += [f"{repeats} repeats"] * (repeats > 1)
        if self.copies and self._keeps_copies_together:
            phrases.append(f"{self.copies:,} copies kept with their originals")
        return ", ".join([*phrases, f"seed {self.seed}"])

    @property
    def _keeps_copies_together(self) -> bool:
        return self.scheme in (Scheme.SHUFFLED, Scheme.GROUPED)

    def _size(self, rows: Ints | slice) -> int:
        """The number of observations in some rows."""
        if self.counts is None:
            return len(self.folds[0].assignment[rows])
        return int(self.counts[rows].sum())
