"""What the mixtures share: their rows, their `k`, and fitting by EM."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Annotated, Any, Generic, Self

import numpy as np

from samefold.data.dataset import Data, Dataset
from samefold.data.schema import Floats
from samefold.errors import InputError, LimitError
from samefold.models.settings import PositiveInt
from samefold.models.shared_settings import Components, MaxIter, Tolerance
from samefold.native.learners.self_tuning import SelfTuning
from samefold.native.mixtures.classes import Classes
from samefold.native.mixtures.em import Family, Parameters, Run, Schedule, run_em
from samefold.native.mixtures.fitted import FittedMixture
from samefold.native.mixtures.rows import SparseRows, sparse_rows
from samefold.posterior.draws import Point
from samefold.selection.strategies import Grid, Strategy

MAX_RESPONSIBILITIES = 2**26
"""The most distinct rows times components."""

_K_LADDER = (1, 2, 3, 4, 6, 8, 16, 32, 64, 128)
_FEWEST_ROWS_PER_COMPONENT = 4


@dataclass(frozen=True, eq=False)
class Rows:
    """Training rows, and any validation rows, in both the labelled and the sparse form."""

    data: Dataset
    train: SparseRows
    valid: SparseRows | None

    @classmethod
    def of(cls, data: Dataset, valid: Dataset | None) -> "Rows":
        """Collapse and pack the rows once, for every proposal to share."""
        return cls(data, *sparse_rows(data, valid))


@dataclass(frozen=True, kw_only=True)
class MixtureLearner(SelfTuning[Rows]):
    """A mixture that, given no `k`, chooses its own settings on validation rows."""

    k: Components = None

    @abstractmethod
    def _proposals(self, data: Dataset) -> Strategy:
        """How to propose `k` and the other open settings."""

    def _strategy(self, data: Dataset) -> Strategy | None:
        return self._proposals(data) if self.k is None else None

    def _pack(self, data: Dataset, valid: Dataset | None) -> Rows:
        return Rows.of(data, valid)

    def _rehearsal(self) -> Self:
        return type(self)(k=2)


@dataclass(frozen=True, kw_only=True)
class EmMixture(MixtureLearner, Generic[Parameters]):
    """A mixture fitted by EM."""

    restarts: Annotated[PositiveInt, "Runs from different starts; the best is kept."] = 1
    max_iter: MaxIter = 100
    tol: Tolerance = 1e-4
    reseed: Annotated[bool, "Whether an emptied component takes over half of the largest."] = True

    @abstractmethod
    def _family(self, rows: Rows) -> Family[Parameters]:
        """The components over these rows."""

    @abstractmethod
    def _components(self, rows: Rows, family: Any, parameters: Parameters) -> tuple[Any, ...]:
        """Fitted components as distributions."""

    def _random_start(self, rows: Rows, k: int, rng: np.random.Generator) -> Floats:
        return Classes(rows.data.schema, rows.train, 1.0).random_shares(k, rng)

    def fit_from(self, data: Data, start: Point | Floats) -> FittedMixture:
        """Run EM from a given start, which also gives `k`.

        Args:
            data: The training rows.
            start: Responsibilities of shape (rows, k), or a `Point`: class weights, and
                profiles of shape (k, all states).
        """
        rows = Rows.of(self._training_rows(data), None)
        if isinstance(start, Point):
            expected = len(start.weights), int(rows.data.schema.first_state[-1])
            if start.profiles.shape != expected:
                raise InputError(
                    f"Expected profiles of shape {expected}; got {start.profiles.shape}."
                )
            classes = Classes(rows.data.schema, rows.train, 0.0)
            return self._best_run(rows, [classes.shares(start.weights, start.profiles.T)])
        given = np.asarray(start, dtype=np.float64)
        is_table = given.ndim == 2 and len(given) == len(rows.data)
        if not (is_table and (given >= 0).all() and np.allclose(given.sum(axis=1), 1)):
            raise InputError(f"Expected {len(rows.data):,} rows of responsibilities that sum to 1.")
        return self._best_run(
            rows, [np.stack([np.bincount(rows.train.which, c) for c in given.T], 1)]
        )

    def _fit_packed(self, rows: Rows, seed: int) -> FittedMixture:
        assert self.k is not None
        if (
            self.k * max(len(rows.train.counts), len(rows.train.layout.owner))
            > MAX_RESPONSIBILITIES
        ):
            raise LimitError(
                f"{len(rows.train.counts):,} distinct rows times {self.k:,} components is past the "
                f"limit of {MAX_RESPONSIBILITIES:,}. Lower `k`."
            )
        k, generators = self.k, np.random.default_rng(seed).spawn(self.restarts)
        return self._best_run(rows, (self._random_start(rows, k, rng) for rng in generators))

    def _best_run(self, rows: Rows, starts: Any) -> FittedMixture:
        family, schedule = self._family(rows), Schedule(self.max_iter, self.tol, self.reseed)
        runs = (run_em(family, rows.train, rows.valid, shares, schedule) for shares in starts)
        run: Run[Parameters] = max(runs, key=lambda one: one.score)
        components = self._components(rows, family, run.parameters)
        return FittedMixture(run.weights, components, trace=run.trace, converged=run.converged)

    def _stopping(self, fits: list[FittedMixture]) -> dict[str, Any]:
        return {"max_iter": round(np.median([len(fit.trace) for fit in fits]))}


def k_ladder(data: Dataset, start: int) -> tuple[Grid, int]:
    """The values of `k` that the rows can support, and the one nearest below `start`."""
    most = min(len(data) // _FEWEST_ROWS_PER_COMPONENT, MAX_RESPONSIBILITIES // len(data))
    values = [k for k in _K_LADDER if k <= max(most, 1)]
    return Grid(values), max(k for k in values if k <= start)
