"""What one fit on one fold produced, and the library versions behind it."""

import platform
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cache
from importlib import metadata

from samefold.data.schema import Floats
from samefold.experiments.metrics.prediction import PredictionTotals
from samefold.protocol import Selection

_LIBRARIES = "samefold numpy numba pandas pgmpy pomegranate torch pymc nutpie pyagrum scikit-learn"


class Status(StrEnum):
    """How a fit ended."""

    OK = "ok"
    NOT_INSTALLED = "not installed"
    DECLINED = "declined"
    FAILED = "failed"
    INVALID = "invalid"
    TIMEOUT = "timeout"
    OUT_OF_MEMORY = "out of memory"
    CRASHED = "crashed"
    UNFINISHED = "unfinished"
    CONDITIONAL = "conditional"
    """Of a line in the table of whole rows, never of a fit: the model is ranked elsewhere."""

    @property
    def is_failure(self) -> bool:
        """Whether something went wrong, rather than a model standing aside with a reason."""
        return self not in (Status.OK, Status.NOT_INSTALLED, Status.DECLINED, Status.CONDITIONAL)


@dataclass(frozen=True)
class Marginal:
    """One real column's density under a fit, and the histogram of its training rows.

    Attributes:
        position: The column's.
        low: Where the first bar and the curve begin.
        high: Where the last bar and the curve end.
        bars: The heights of bars of equal width.
        curve: The density at evenly spaced points.
    """

    position: int
    low: float
    high: float
    bars: list[float]
    curve: list[float]


@dataclass(frozen=True)
class FitRecord:
    """Everything about a fit but its row scores. Stored runs hold it as JSON.

    Attributes:
        status: How it ended.
        note: Why, if it is not ok; otherwise what the harness added to the model.
        fit_seconds: Wall time of `fit`.
        prepare_seconds: Wall time of imports and compilation before it.
        parameters: The number of free parameters, if the model says.
        warnings: The fitted model's doubts about itself.
        edges: (parent, child) positions, if it is a network.
        selection: The settings that it chose, if any.
        diagnostics: A sampler's r-hat, effective sample size, divergences and Monte Carlo error.
        predictions: Totals over the run's targets.
        divergence: Summed KL of the conditional tables, and the counts that weight it.
        limit: The time or memory limit that it passed.
        mass: How its probabilities are known to sum to one, in the words of the `mass` module.
            Only the first fold's is checked.
        mass_doubt: A sign, short of proof, that they do not.
        is_deterministic: Whether its model says that it ignores the seed.
        versions: The library versions of the machine that ran it, if that was another.
        is_given_length: Whether it is conditional on length, and the harness supplied the lengths.
        scored_columns: For a conditional model, the positions of the columns that it scores.
        marginals: For a joint model on the first fold, those of the first real columns.
    """

    status: Status
    note: str = ""
    fit_seconds: float = 0.0
    prepare_seconds: float = 0.0
    parameters: int | None = None
    warnings: tuple[str, ...] = ()
    edges: tuple[tuple[int, int], ...] | None = None
    selection: Selection | None = None
    diagnostics: dict[str, float] = field(default_factory=dict)
    predictions: PredictionTotals | None = None
    divergence: tuple[float, float] | None = None
    limit: float | None = None
    mass: str = ""
    is_deterministic: bool = False
    versions: dict[str, str] = field(default_factory=dict)
    is_given_length: bool = False
    scored_columns: tuple[int, ...] = ()
    mass_doubt: str = ""
    marginals: tuple[Marginal, ...] = field(default=(), repr=False)


@dataclass(frozen=True, eq=False)
class Outcome:
    """A fit's record and, if it is ok, the scores of each held-out row and of its targets.

    A sequence's target is its symbols, given its length.

    Attributes:
        record: Everything but the scores.
        log_prob: Of each row, or of a conditional model's columns given the others.
        target_log_prob: Of the run's targets, or else of a conditional model's own columns.
        within_bins: Where `log_prob` is a density, what a model of bins adds to its own to match.
        target_within_bins: Likewise for `target_log_prob`.
        forecast_errors: Where one target is real, each row's `prediction.forecast_errors`.
    """

    record: FitRecord
    log_prob: Floats | None = None
    target_log_prob: Floats | None = None
    within_bins: Floats | None = None
    target_within_bins: Floats | None = None
    forecast_errors: Floats | None = None

    @classmethod
    def ended(cls, status: Status, note: str, limit: float | None = None) -> "Outcome":
        """A fit that gave no scores."""
        return cls(FitRecord(status, note, limit=limit))

    def after(self, prepared: "Outcome") -> "Outcome":
        """This outcome with the time of the preparation before it."""
        seconds = prepared.record.prepare_seconds
        return replace(self, record=replace(self.record, prepare_seconds=seconds))

    @property
    def is_ok(self) -> bool:
        """Whether it has scores."""
        return self.record.status is Status.OK


Outcomes = dict[int, Outcome]
"""One model's outcomes by fold."""


@cache
def library_versions() -> dict[str, str]:
    """The versions of Python and of each installed library that could shape a result."""
    versions = {"python": platform.python_version()}
    for name in _LIBRARIES.split():
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def merged_versions(parts: Iterable[Mapping[str, str]]) -> dict[str, str]:
    """Each library's versions over several fits, such as "2.2 and 2.3"."""
    seen: dict[str, dict[str, None]] = defaultdict(dict)
    for part in parts:
        for name, text in part.items():
            seen[name] |= dict.fromkeys(text.split(" and "))
    return {name: " and ".join(versions) for name, versions in seen.items()}
