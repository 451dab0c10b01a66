"""A model under test: its fit to some data, its scores of probe rows, and what a check finds."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from math import prod, sqrt
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np

from samefold.data.dataset import Dataset
from samefold.data.schema import Floats
from samefold.errors import MissingBackendError, UnsupportedError
from samefold.experiments.harness.mass import TOLERANCE, score_fault
from samefold.models.learner import fit_with
from samefold.numerics import joint_states
from samefold.protocol import DiagnosesScores, Smooths, conditional_columns

# Rules of thumb. More rows take longer to score, and fewer errors fail more right models.
_MOST_LISTED, _PROBED_ROWS = 2**14, 64
_MONTE_CARLO_ERRORS = 6


class NotApplicableError(Exception):
    """A model lacks the ability that a property is about."""


class DoubtError(Exception):
    """A model is right, but does something that its author may not want."""


class Grade(StrEnum):
    """How a model did."""

    PASSES = "passes"
    AGREES = "agrees"
    EQUIVALENT = "equivalent"
    WARNS = "warns"
    FAILS = "fails"
    SKIPPED = "skipped"


class Finding(NamedTuple):
    """A grade, and a note that points at any cause."""

    grade: Grade
    note: str = ""


def attempt(check: Callable[[], Finding]) -> Finding:
    """A check's finding. A model that raises fails it, unless it declines the data."""
    try:
        with np.errstate(all="ignore"):
            return check()
    except MissingBackendError:
        raise
    except (NotApplicableError, UnsupportedError) as error:
        return Finding(Grade.SKIPPED, str(error))
    except DoubtError as error:
        return Finding(Grade.WARNS, str(error))
    except Exception as error:
        return Finding(Grade.FAILS, f"It raised {type(error).__name__}: {error}")


def checked(fault_of: Callable[..., str | None], *arguments: Any) -> Finding:
    """The finding of a property, which returns what is wrong, or None."""

    def check() -> Finding:
        fault = fault_of(*arguments)
        return Finding(Grade.PASSES) if fault is None else Finding(Grade.FAILS, fault)

    return attempt(check)


def allowed_smoothing(*models: object) -> float:
    """The pseudo-count to make room for: the largest that is stated, and at least 1."""
    stated = (model.alpha for model in models if isinstance(model, Smooths))
    return max([1.0, *(float(alpha) for alpha in stated if isinstance(alpha, Real))])


@dataclass(eq=False)
class Subject:
    """A model, and its fit to a table or to sequences.

    Attributes:
        seed: Seeds the fit, and any further data that a check generates.
        is_own_data: Whether the data is the user's, because the model takes no generated data.
    """

    model: Any
    data: Any
    seed: int = 0
    is_own_data: bool = False

    @cached_property
    def fitted(self) -> Any:
        """The fit."""
        return fit_with(self.model, self.data, None, self.seed)

    @cached_property
    def scored(self) -> tuple[Hashable, ...]:
        """The columns that it scores given the others; none if it scores whole rows."""
        return conditional_columns(self.fitted, self.data.schema)

    @cached_property
    def probes(self) -> Any:
        """The observations that the checks score."""
        return self.some_rows()

    @cached_property
    def scores(self) -> Floats:
        """The log-probability of each probe."""
        scores = np.array(self.fitted.log_prob(self.probes), dtype=np.float64)
        if scores.shape == (len(self.probes), len(self.data.schema)) and scores.shape[1] > 1:
            raise ValueError(
                "log_prob has one value per cell, not per row; is each cell mixed apart?"
            )
        if scores.shape != (len(self.probes),):
            raise ValueError(score_fault(scores, len(self.probes)))
        return scores

    @cached_property
    def noise(self) -> float:
        """The Monte Carlo error of one score, if that of the mean comes from independent ones."""
        if not isinstance(self.fitted, DiagnosesScores):
            return 0.0
        error = self.fitted.score_diagnostics(self.probes).mc_error
        return float(error) * sqrt(len(self.probes)) if np.isfinite(error) else 0.0

    @property
    def room(self) -> float:
        """How far, in nats, Monte Carlo error may move a score."""
        return _MONTE_CARLO_ERRORS * self.noise

    @property
    def mass_tolerance(self) -> float:
        """How far a total probability may be from 1."""
        return TOLERANCE + self.room

    def is_one(self, total: float) -> bool:
        """Whether a total probability is 1, within rounding and Monte Carlo error."""
        return abs(total - 1) <= TOLERANCE or abs(total - 1) <= self.mass_tolerance

    def is_same(self, one: Any, other: Floats) -> bool:
        """Whether two sets of scores are equal, within rounding and Monte Carlo error."""
        return np.shape(one) == other.shape and (
            np.allclose(one, other, 1e-6, 1e-6, equal_nan=True)
            or np.allclose(one, other, 1e-6, 2 * self.room, equal_nan=True)
        )

    def some_rows(self) -> Any:
        """A few training observations, evenly spaced."""
        return self.data.take(np.arange(0, len(self.data), 1 + len(self.data) // _PROBED_ROWS))

    def on(self, data: Any, later: int = 0) -> Self:
        """The same model on other data, perhaps with a later seed."""
        return replace(self, data=data, seed=self.seed + later)

    def require(self, ability: type, method: str) -> None:
        """Skip the property unless the fitted model has an ability that it need not have."""
        if not isinstance(self.fitted, ability):
            raise NotApplicableError(f"It has no `{method}`.")

    def require_takes(self, data: Any) -> None:
        """Raise if the model is known to misread this data."""

    def require_generated(self) -> None:
        """Skip a property that needs data made for it, if the model takes only the user's."""
        if self.is_own_data:
            raise NotApplicableError("This needs generated data, which it does not take.")


@dataclass(eq=False)
class TableSubject(Subject):
    """A model of tables.

    Attributes:
        states: The number of states that every column must have, if the model is so limited.
    """

    states: int | None = None

    def sizes(self, wanted: Sequence[int]) -> tuple[int, ...]:
        """State counts for a generated table, as near to those wanted as the model takes."""
        return tuple(self.states or size for size in wanted)

    def require_takes(self, data: Any) -> None:
        if self.states == 2 and data.schema.cardinalities.max() > 2:
            raise NotApplicableError("It takes only binary columns, and this data has others.")

    @cached_property
    def _outcome_shape(self) -> tuple[int, ...]:
        schema = self.data.schema
        return tuple(len(schema.variables[at].states) for at in self._outcome_positions)

    @cached_property
    def _outcome_positions(self) -> list[int]:
        return list(map(self.data.schema.position, self.scored or self.data.schema.names))

    @cached_property
    def _why_unlisted(self) -> str:
        is_large = prod(self._outcome_shape) > _MOST_LISTED
        return "There are too many possible rows to list." if is_large else ""

    @cached_property
    def probes(self) -> Dataset:
        """Every outcome in each context if they can be listed, or else some training rows."""
        if self._why_unlisted:
            return self.some_rows()
        if self.scored and self.is_own_data:
            return _with_every_outcome(self.some_rows(), self.scored)
        sizes = self.data.schema.cardinalities.copy()
        sizes[self._outcome_positions] = 1
        contexts = Dataset(self.data.schema, joint_states(sizes))
        if self.is_own_data:
            # A model of the user's may read the groups, or columns that are not modelled.
            contexts = self.data.take(np.arange(1))
        return _with_every_outcome(contexts, self.scored or self.data.schema.names)

    def outcomes(self, scale: float = 1.0) -> Floats:
        """exp(scale * score), with an axis for the contexts, then one per scored column."""
        if self._why_unlisted:
            raise NotApplicableError(self._why_unlisted)
        return np.exp(scale * self.scores).reshape(-1, *self._outcome_shape)

    def total(self, scale: float = 1.0) -> float:
        """The total probability, in the context where it is farthest from 1."""
        totals = self.outcomes(scale).reshape(-1, prod(self._outcome_shape)).sum(axis=1)
        return float(totals[np.abs(totals - 1).argmax()])

    def require_joint(self) -> None:
        """Skip a property of joint distributions, if the model is conditional."""
        if self.scored:
            raise NotApplicableError("It is a conditional model.")

    @property
    def joint(self) -> Floats:
        """The probabilities with one axis per column."""
        self.require_joint()
        return self.outcomes()[0]

    @property
    def counts(self) -> Floats:
        """How often training showed each row, with one axis per column."""
        counts = np.zeros(self.data.schema.cardinalities)
        np.add.at(counts, tuple(self.data.columns), 1)
        return counts


def _with_every_outcome(rows: Dataset, names: Sequence[Hashable]) -> Dataset:
    """Each row in turn, with every combination of the named columns' states."""
    positions = list(map(rows.schema.position, names))
    outcomes = joint_states(rows.schema.cardinalities[positions])
    repeated = rows.take(np.arange(len(rows)).repeat(outcomes.shape[1]))
    columns = repeated.columns.copy()
    columns[positions] = np.tile(outcomes, len(rows))
    kept = {name: values for name, values in repeated.measurements.items() if name not in names}
    return repeated.with_fields(columns=columns, measurements=kept).with_attributes(index=None)
