"""The conformance suite for any model, and its comparison with a trusted one."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from math import log
from typing import Any

import numpy as np
import pandas as pd

from samefold.data.dataset import Data, Dataset, as_dataset
from samefold.errors import MissingBackendError, UnsupportedError
from samefold.experiments.checks.cases import drawn
from samefold.experiments.checks.properties import (
    PROPERTIES,
    NotApplicableError,
    Subject,
    is_independent,
)
from samefold.experiments.harness.entries import make_entries
from samefold.experiments.metrics.statistics import difference
from samefold.experiments.report.document import Document, Showable, Table, Text
from samefold.native.learners.independent import Independent
from samefold.protocol import Model

_UNEQUAL, _EQUAL, _ROWS = (2, 3, 4, 2), (3, 3, 3, 3), 400
_SAME_NATS, _SMALL_SHARE_OF_GAIN = 1e-4, 0.02


@dataclass(frozen=True, eq=False, repr=False)
class Conformance(Showable):
    """A line per model and check: its `verdict`, and a `note` that points at any cause."""

    table: pd.DataFrame

    @property
    def failures(self) -> list[str]:
        """Each failed check in a sentence."""
        failed = self.table[self.table["verdict"] == "fails"]
        return [f"{line.model}, {line.check}: {line.note}" for line in failed.itertuples()]

    @property
    def failed(self) -> bool:
        """Whether any check failed."""
        return bool(self.failures)

    def summary(self) -> Document:
        """The verdicts, then the notes."""
        noted = self.table[self.table["note"] != ""].itertuples()
        notes = [Text(f"{line.model}, {line.check}: {line.note}") for line in noted]
        count = len(self.failures)
        verdict = f"{count} of {len(self.table)} checks fail." if count else "No check fails."
        table = Table(self.table.drop(columns="note"), "", "checks", self.table)
        return Document("Conformance", verdict, [table, *notes])


def check_model(
    models: Any, *, against: str | Model | None = None, data: Data | None = None
) -> Conformance:
    """Run the conformance suite on a model, or on several.

    Args:
        models: As for `compare`.
        against: A trusted model that each should match, such as "native.chow_liu".
        data: The table for that comparison; by default, generated ones.
    """
    lines = []
    for entry in make_entries(models):
        outcomes = list(_conformance(entry.model))
        if against is not None:
            (trusted,) = make_entries(against)
            tables = (
                {"your data": as_dataset(data)}
                if data is not None
                else {
                    "binary data": drawn((2,) * 7, 2000),
                    "mixed state counts": drawn((3, 2, 4, 2, 3), 2000),
                }
            )
            for name, table in tables.items():
                comparison = partial(_against, entry.model, trusted.model, table)
                outcomes.append((f"matches {trusted.label} on {name}", *_attempt(comparison)))
        lines += [(entry.label, *outcome) for outcome in outcomes]
    return Conformance(pd.DataFrame(lines, columns=["model", "check", "verdict", "note"]))


def assert_conforms(
    model: str | Model, *, against: str | Model | None = None, data: Data | None = None
) -> None:
    """`check_model` for a test suite: raises `AssertionError` with every failure."""
    __tracebackhide__ = True
    if failures := check_model(model, against=against, data=data).failures:
        raise AssertionError("\n".join(failures))


def _conformance(model: Model) -> Iterator[tuple[str, str, str]]:
    subject, square = (Subject(model, drawn(sizes, _ROWS)) for sizes in (_UNEQUAL, _EQUAL))
    verdict, note = _attempt(lambda: _verdict(None if subject.scores.size else ""))
    if verdict != "passes":
        works_when_equal = (
            _attempt(lambda: _verdict(None if square.scores.size else ""))[0] == "passes"
        )
        hint = " It works when all state counts are equal, so a table's axes may be transposed."
        verdict = verdict if works_when_equal else "fails"
        yield "fits and scores", verdict, note + hint * (works_when_equal and verdict == "fails")
        if not works_when_equal:
            return
        subject = square
    for name, holds in PROPERTIES.items():
        yield name, *_attempt(lambda holds=holds: _verdict(holds(subject)))  # type: ignore[misc]


def _verdict(fault: str | None) -> tuple[str, str]:
    return ("passes", "") if fault is None else ("fails", fault)


def _attempt(check: Callable[[], tuple[str, str]]) -> tuple[str, str]:
    try:
        with np.errstate(all="ignore"):
            return check()
    except MissingBackendError:
        raise
    except (NotApplicableError, UnsupportedError) as error:
        return "skipped", str(error)
    except Exception as error:
        return "fails", f"It raised {type(error).__name__}: {error}"


def _against(model: Model, trusted: Model, data: Dataset) -> tuple[str, str]:
    """Another root, a tie or another local optimum moves the training likelihood very little."""
    ours, theirs = (
        np.asarray(own.fit(data, seed=0).log_prob(data), float) for own in (model, trusted)
    )
    if ours.shape == theirs.shape and np.allclose(ours, theirs, rtol=0, atol=_SAME_NATS):
        return "agrees", ""
    gap, alone = difference(ours, theirs), Independent().fit(data).log_prob(data)
    gain = theirs.mean() - alone.mean()
    scores = f"Its training log-likelihood is {ours.mean():.4f} against {theirs.mean():.4f}"
    if gap.is_tie or abs(gap.mean) <= _SMALL_SHARE_OF_GAIN * abs(gain):
        return "equivalent", f"{scores}: a tie, though not the same on every row."
    if np.allclose(ours * log(2), theirs, rtol=0.01):
        return "fails", f"{scores}: it is in bits, where nats are expected."
    if gap.mean > 0:
        return "fails", f"{scores}: it is a richer model, drops a term, or is not normalised."
    if is_independent(Subject(model, drawn(_EQUAL, _ROWS)).joint):
        return "fails", f"{scores}: it treats the columns as independent. Is each cell mixed apart?"
    if 0 <= (share := (ours.mean() - alone.mean()) / gain) < 1:
        return "fails", (
            f"{scores}: it gets {share:.0%} of the gain over independent columns. Does its search "
            "keep the weakest links, as a minimum spanning tree does?"
        )
    return "fails", f"{scores}, which is worse than independent columns."
