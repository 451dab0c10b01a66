"""The base classes of the mixture learners.

`MixtureLearner` packs the rows, and chooses `k` when none is given. `EmMixture` adds fitting by EM:
random starts, the choice between converging and stopping early, and shortcuts for large tables.

Neither has a `_fit` of its own. A fit goes through `Selector`, in `samefold.models.selection`:

    Selector._fit
        with no `k`: `_choose` tries each `k` on inner splits, and `refit` fits the best to all rows
        _fit_packed         draws the starts, for each trial and for the final fit
            _best_run       runs EM from them, each step being a call of `MixtureSteps`
                em.run_to_optimum   if `k` was given
                em.run_plain        if it is chosen: trials stop on their validation rows, and the
                                    final fit stops where they did
"""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np

from samefold.data.dataset import Data, Dataset, as_dataset
from samefold.data.schema import Floats, Schema
from samefold.distributions.gaussian_mixture import FittedGaussianMixture
from samefold.distributions.mixture import FittedMixture
from samefold.errors import InputError, LimitError
from samefold.latent_class.draws import Point
from samefold.models.selection import Selector, choose
from samefold.models.strategies import LadderSearch, Strategy
from samefold.native.base import NativeLearner
from samefold.native.em import Parameters, Run, run_plain, run_to_optimum
from samefold.native.mixtures.classes import Classes
from samefold.native.mixtures.steps import Family, Mixture, MixtureSteps, SparseRows, sparse_rows
from samefold.protocol import Selection, ran_out_warning
from samefold.settings import Components, Grid, MaxIter, PositiveInt, Tolerance

MixtureFit = TypeVar("MixtureFit", bound=FittedMixture | FittedGaussianMixture, covariant=True)

MAX_RESPONSIBILITIES = 2**26
"""The most distinct rows times components. One such array of float64 takes 512 MiB."""

# The rest are rules of thumb, not tuned by any recorded measurement.

_FEWEST_ROWS_PER_COMPONENT = 4
"""A search skips any `k` that leaves fewer, since such a fit would only memorise rows."""

_MOST_ROWS_TRIAL_SEARCH, _MOST_ROWS_FINAL_SEARCH = 6000, 2**15
"""With more distinct rows, settings are searched on a sample, which is quicker but less exact.

The first limit holds when a refit follows, and the second when the best trial is the final fit.
"""

_SAMPLED_ROWS = 2500
"""The size of that sample."""

_REFIT_STEPS = 3
"""Steps on all the rows of a large table after its best trial. More would undo its early stop."""

_STEPS_TO_CONVERGE = 3000
"""The default `max_iter` of a run to the optimum. It bounds the time of one that crawls."""

_STEPS_STOPPING_EARLY, _TOL_STOPPING_EARLY = 300, 1e-4
"""The default `max_iter` and `tol` of a run that stops early, which needs less precision."""

_FEWEST_STARTS, _MOST_STARTS = 2, 64
_WORK_OF_STARTS = 2e7
"""The CPU cycles that one step of all starts may take. More starts take longer and miss less."""


@dataclass(frozen=True, eq=False)
class Rows:
    """The training table, with its distinct rows and any validation rows as EM takes them.

    `train` is `SparseRows`, or a type of the family's own with `counts`, `which`, `width` and
    `thinned`.
    """

    data: Dataset
    train: Any
    valid: SparseRows | None

    @classmethod
    def of(cls, data: Dataset, valid: Dataset | None) -> "Rows":
        """Collapse and pack the rows once, for every proposal to share."""
        return cls(data, *sparse_rows(data, valid))

    @property
    def size(self) -> float:
        """The distinct training rows, or their effective number if that is lower."""
        return min(len(self.train.counts), float(self.train.counts.sum()))

    def sampled(self, seed: int) -> "Rows":
        """A sample of the training rows, with all the validation rows."""
        return replace(self, train=self.train.thinned(_SAMPLED_ROWS, np.random.default_rng(seed)))


@dataclass(frozen=True, kw_only=True)
class MixtureLearner(NativeLearner[MixtureFit], Selector[Rows, MixtureFit]):
    """A mixture that, given no `k`, chooses its own settings on validation rows."""

    k: Components = None

    @abstractmethod
    def _proposals(self, data: Dataset) -> Strategy:
        """How to propose `k` and the other open settings."""

    def _strategy(self, data: Dataset) -> Strategy | None:
        return self._proposals(data) if self.k is None else None

    def _pack(self, data: Dataset, valid: Dataset | None) -> Rows:
        return Rows.of(data, valid)

    def _warm_up_model(self) -> Self:
        return type(self)(k=2)


@dataclass(frozen=True, kw_only=True)
class EmMixture(MixtureLearner[MixtureFit], Generic[MixtureFit, Parameters]):
    """A mixture fitted by EM.

    EM runs to the optimum, unless validation rows, `stop_after` or `tol=0` stop it early. A
    subclass sets these, which are rules of thumb and not tuned by any recorded measurement.

    Attributes:
        default_tol: The `tol` of a run to the optimum, if none is given.
        step_budget: The most components times steps for one trial on all the rows of a large
            table. A larger budget lets a large `k` fit better, and takes longer.
        k_ladder: The values of `k` that a search may try. Finer steps cost more fits.
    """

    default_tol: ClassVar[float]
    step_budget: ClassVar[int]
    k_ladder: ClassVar[tuple[int, ...]] = (1, 2, 3, 4, 6, 8, 16, 32, 64, 128)

    restarts: PositiveInt | None = None
    max_iter: MaxIter = None
    tol: Tolerance = None
    stop_after: PositiveInt | None = None
    reseed: bool = True

    @abstractmethod
    def _family(self, rows: Rows) -> Family[Parameters]:
        """The kind of component, bound to these rows."""

    @abstractmethod
    def _distribution(self, schema: Schema, mixture: Mixture[Parameters]) -> MixtureFit:
        """The fitted model with these weights and components."""

    @abstractmethod
    def _cells(self, schema: Schema) -> int:
        """Roughly the table cells of one component."""

    @abstractmethod
    def _step_work(self, rows: Rows, k: int) -> float:
        """Roughly the CPU cycles of one EM step, which decide how many starts are affordable."""

    def _random_start(self, rows: Rows, k: int, rng: np.random.Generator) -> Floats:
        return Classes(rows.data.schema, rows.train, 1.0).random_soft_counts(k, rng)

    def fit_from(self, data: Data, start: Point | Floats) -> MixtureFit:
        """Run EM from a given start, which also gives `k`.

        Args:
            data: The training rows.
            start: Responsibilities of shape (rows, k), or a `Point`: class weights, and
                profiles of shape (k, all states).

        Returns:
            The fitted mixture, as from `fit`.
        """
        data = as_dataset(data)
        rows = self._pack(self._usable_rows(data), None)
        if isinstance(start, Point):
            if not isinstance(rows.train, SparseRows):
                raise InputError("This mixture starts from responsibilities, not from a `Point`.")
            expected = len(start.weights), int(rows.data.schema.first_state[-1])
            if start.profiles.shape != expected:
                raise InputError(
                    f"Expected profiles of shape {expected}; got {start.profiles.shape}."
                )
            classes = Classes(rows.data.schema, rows.train, 0.0)
            return self._best_run(rows, [classes.soft_counts(start.weights, start.profiles.T)])
        given = np.asarray(start, dtype=np.float64)
        is_table = given.ndim == 2 and len(given) == len(data)
        if not (
            is_table
            and given.min(initial=0) >= 0
            and np.abs(np.einsum("rk->r", given) - 1).max() < 1e-5
        ):
            raise InputError(f"Expected {len(data):,} rows of responsibilities that sum to 1.")
        if (frequencies := data.frequencies) is not None:
            given = (given * frequencies[:, None])[frequencies > 0]
        if np.array_equal(rows.train.which, np.arange(len(given))):
            return self._best_run(rows, [given.copy()])
        by_component = [np.bincount(rows.train.which, column) for column in given.T]
        return self._best_run(rows, [np.stack(by_component, axis=1, dtype=np.float64)])

    def _fit_packed(self, rows: Rows, seed: int) -> MixtureFit:
        assert self.k is not None
        k, distinct = self.k, len(rows.train.counts)
        if k * max(distinct, rows.train.width) > MAX_RESPONSIBILITIES:
            raise LimitError(
                f"{distinct:,} distinct rows times {k:,} components is past the "
                f"limit of {MAX_RESPONSIBILITIES:,}. Lower `k`."
            )
        starts = self.restarts
        if starts is None and (k == 1 or not self._seeks_optimum(rows)):
            starts = 1
        elif starts is None:
            affordable = int(_WORK_OF_STARTS / self._step_work(rows, k))
            starts = min(max(affordable, _FEWEST_STARTS), _MOST_STARTS)
        generators = np.random.default_rng(seed).spawn(starts)
        return self._best_run(rows, (self._random_start(rows, k, rng) for rng in generators))

    def _seeks_optimum(self, rows: Rows) -> bool:
        return rows.valid is None and self.stop_after is None and self.tol != 0

    def _best_run(self, rows: Rows, starts: Iterable[Floats]) -> MixtureFit:
        """The best fit from these starts, each given as soft counts of shape (rows, k)."""
        family, seeks_optimum = self._family(rows), self._seeks_optimum(rows)
        max_iter = self.max_iter or (_STEPS_TO_CONVERGE if seeks_optimum else _STEPS_STOPPING_EARLY)

        def steps_from(soft_counts: Floats) -> MixtureSteps[Parameters]:
            reseeds = soft_counts.shape[1] * self.reseed
            # Each run has its own copy, since a family may remember its last step.
            return MixtureSteps(copy(family), rows.train, reseeds, with_prior=seeks_optimum)

        def stopping_early(soft_counts: Floats) -> Run[Mixture[Parameters]]:
            steps = steps_from(soft_counts)
            tol = _TOL_STOPPING_EARLY if self.tol is None else self.tol
            validate = None if rows.valid is None else partial(steps.score, rows=rows.valid)
            return run_plain(steps, soft_counts, self.stop_after or max_iter, tol, validate)

        if seeks_optimum:
            runs = ((steps_from(soft_counts), soft_counts) for soft_counts in starts)
            run = run_to_optimum(runs, max_iter, self.tol or self.default_tol)
        else:
            run = max(map(stopping_early, starts), key=lambda candidate: candidate.score)
        warning = f"{ran_out_warning(max_iter)} `max_iter` allows more."
        return replace(
            self._distribution(rows.data.schema, run.parameters),
            trace=run.trace,
            converged=run.converged,
            warnings=(warning,) if run.ran_out and not self.stop_after else (),
        )

    def _choose(
        self, strategy: Strategy, splits: list[tuple[Rows, Dataset]], seed: int, *, is_final: bool
    ) -> tuple[Selection, list[MixtureFit]]:
        """On a large table, choose every setting on a sample, then `k` again on all the rows."""
        first = splits[0][0]
        if first.size <= (_MOST_ROWS_FINAL_SEARCH if is_final else _MOST_ROWS_TRIAL_SEARCH):
            return super()._choose(strategy, splits, seed, is_final=is_final)
        samples = [(rows.sampled(seed), valid) for rows, valid in splits]
        on_sample, _ = super()._choose(strategy, samples, seed, is_final=False)

        def fit(settings: dict[str, Any], rows: Rows) -> MixtureFit:
            return replace(self, **settings)._budgeted()._fit_packed(rows, seed)

        # The search starts at the sample's `k`. That came from the whole table's ladder, which
        # may reach higher than the ladder of one split's training rows.
        ladder = Grid(sorted({*self._k_ladder(first.data).values, on_sample.chosen["k"]}))
        search = LadderSearch(on_sample.chosen, (("k", ladder),))
        on_all, fits = choose(fit, search, splits, seed, self._handicap)
        return Selection(on_all.chosen, on_sample.trials + on_all.trials), fits

    def within_budget(self, data: Dataset) -> Self:
        """This model, with `max_iter` cut to the step budget if the table is large."""
        is_large = self._pack(data, None).size > _MOST_ROWS_FINAL_SEARCH
        return self._budgeted() if is_large else self

    def _budgeted(self) -> Self:
        assert self.k is not None
        steps = min(max(1, self.step_budget // self.k), _STEPS_STOPPING_EARLY)
        return replace(self, max_iter=self.max_iter or steps)

    def refit(self, fitted: Any, data: Dataset, seed: int) -> MixtureFit:
        """On a large table, go on from the validated fit rather than start again."""
        if (rows := self._pack(data, None)).size <= _MOST_ROWS_TRIAL_SEARCH:
            return self._fit_packed(rows, seed)
        representatives = np.empty(len(rows.train.counts), dtype=np.int64)
        representatives[rows.train.which] = np.arange(len(data))
        responsibilities = fitted.responsibilities(data.take(representatives)).to_numpy()
        soft_counts = np.multiply(responsibilities, rows.train.counts[:, None], order="C")
        return replace(self, stop_after=_REFIT_STEPS)._best_run(rows, [soft_counts])

    def _k_ladder(self, data: Dataset) -> Grid:
        """The values of `k` worth trying: those with at most two table cells per data cell."""
        size = int(data.effective_size)
        by_cells = max(2, 2 * size * len(data.schema) // self._cells(data.schema))
        most = min(size // _FEWEST_ROWS_PER_COMPONENT, by_cells)
        if min(most, self.k_ladder[-1]) * len(data) > MAX_RESPONSIBILITIES:
            most = min(most, MAX_RESPONSIBILITIES // len(self._pack(data, None).train.counts))
        return Grid(k for k in self.k_ladder if k <= max(most, 1))

    def _stopping(self, data: Dataset, fits: Sequence[FittedMixture]) -> dict[str, Any]:
        return {"stop_after": round(np.median([len(fit.trace) for fit in fits]))}
