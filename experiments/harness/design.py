"""A run's design: the job without its rows, which is all that a result needs."""

import hashlib
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from samefold.data.binning import MOST_UNBINNED_VALUES
from samefold.data.schema import Ints, Schema
from samefold.data.sequences import Sequences
from samefold.errors import listing
from samefold.experiments.harness.job import Job
from samefold.splits import Fold


@dataclass(frozen=True, eq=False)
class Design:
    """The sample space and folds of a run. `Job` describes the fields that they share.

    Attributes:
        unit: "row" or "sequence".
        notes: What the reader decided about the data.
    """

    schema: Schema
    unit: str
    folds: tuple[Fold, ...]
    seed: int
    groups: Ints | None
    targets: tuple[Hashable, ...]
    refit: bool
    notes: tuple[str, ...]

    @classmethod
    def of(cls, job: Job) -> "Design":
        """The design of a job."""
        unit = "sequence" if isinstance(job.data, Sequences) else "row"
        shared = job.folds, job.seed, job.groups, job.targets, job.refit
        return cls(job.data.schema, unit, *shared, job.data.notes)

    @property
    def assignments(self) -> np.ndarray:
        """Each repeat's fold of each row, shape (repeats, rows)."""
        return np.stack([fold.assignment for fold in self.folds if fold.number == 0])

    @property
    def repeats(self) -> int:
        """How often each held-out row is scored."""
        return self.folds[-1].repeat + 1

    @property
    def is_given_split(self) -> bool:
        """Whether the user supplied the held-out rows."""
        return len(self.folds) == 1

    def fold_hash(self) -> str:
        """A SHA-256 of the folds and groups."""
        parts = [self.assignments, *([] if self.groups is None else [self.groups])]
        return hashlib.sha256(b"".join(part.astype("<i4").tobytes() for part in parts)).hexdigest()

    def doubts(self) -> list[str]:
        """A sentence on any columns that look like identifiers, as a DataFrame's are all kept."""
        most = max(MOST_UNBINNED_VALUES, len(self.folds[0].assignment) / 2)
        if self.unit != "row" or not (
            names := [v.name for v in self.schema if len(v.states) > most]
        ):
            return []
        return [
            f"Most values of {listing(names)} occur once, so no model can learn them, and they "
            "count against those that try. Drop or bin such columns."
        ]

    def summary(self) -> str:
        """The design in a phrase."""
        rows = len(self.folds[0].assignment)
        if self.is_given_split:
            return f"a given test set of {len(self.folds[0].test):,} {self.unit}s, seed {self.seed}"
        kind = "folds" if self.groups is None else "grouped folds"
        repeats = f", {self.repeats} repeats" if self.repeats > 1 else ""
        count = len(self.folds) // self.repeats
        return f"{count} {kind} of {rows:,} {self.unit}s{repeats}, seed {self.seed}"
