"""The Bayesian latent-class model: its posterior, and what its samplers share."""

import warnings
from abc import abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
from msgspec import Meta
from scipy.special import ndtr
from threadpoolctl import threadpool_limits

from samefold.data.cells import Cells, categorical_part
from samefold.data.dataset import Data, Dataset
from samefold.data.distinct import DistinctRows
from samefold.data.matching import encode
from samefold.data.rows import RowAttributes
from samefold.data.schema import Codes, Floats, Schema
from samefold.distributions.base import Distribution, counted
from samefold.distributions.densities import DensityDistribution
from samefold.distributions.forecasts import Forecast
from samefold.distributions.gaussian_mixture import FittedGaussianMixture
from samefold.distributions.queries import Given, query_arguments, query_interval, require_level
from samefold.distributions.tables import TableDistribution
from samefold.errors import InputError, require_cells
from samefold.latent_class.distribution import class_tables, profile_table
from samefold.latent_class.draws import (
    MixtureDraws,
    Point,
    aligned,
    chain_modes,
    distinct_cells,
    draw_rows,
    prior_draws,
    profiled_columns,
)
from samefold.latent_class.export import mixture_groups
from samefold.latent_class.real_columns import NO_REAL_COLUMNS, RealColumns
from samefold.models.learner import Learner
from samefold.numerics import log_sum_exp
from samefold.parallel import thread_map
from samefold.posterior.diagnostics import Diagnostics, r_hat_and_ess
from samefold.posterior.export import (
    ArvizData,
    arviz,
    group,
    is_before_arviz_1,
    pointwise_step,
    to_container,
)
from samefold.settings import NonNegativeInt, PositiveFloat, PositiveInt

_ROUNDING = 1e-9
# A rule of thumb: each array of a forecast takes 8 MiB. It changes no result.
_NORMALS_PER_BATCH = 2**20

RunChain = Callable[[Point, int, int, int], MixtureDraws]
"""Runs one chain from (start, warm-up steps, draws, seed)."""

# A scout is a short pilot chain. These lengths are rules of thumb.
_SCOUT_TUNE, _SCOUT_DRAWS = 100, 25
# How far a start's means lie from their row, in spreads of the column; a rule of thumb.
_START_JITTER = 0.1
_MODE_MARGIN = 5.0
"""In nats of log density. A mode this far below the best has under 1% of its density."""


@dataclass(frozen=True, eq=False, repr=False)
class MixturePosterior(Distribution):
    """The posterior of latent classes. It scores a row by its mean likelihood over the draws.

    The posterior of a table with real columns is also a `DensityDistribution`. Any other is a
    `TableDistribution`.

    Attributes:
        schema: The columns.
        draws: The chains, with their classes aligned.
        data: The rows that it was fitted to.
        concentration: The prior on the weights.
        alpha: The prior on the tables.

    Example:
        >>> import samefold as sf
        >>> import pandas as pd
        >>> answers = pd.DataFrame([["yes"] * 3] * 300 + [["no"] * 3] * 100, columns=list("abc"))
        >>> posterior = sf.native.BayesianMixture(k=2).fit(answers)
        >>> posterior.draws.weights.shape, posterior.weights.round(2).tolist()
        ((4, 1000, 2), [0.75, 0.25])
    """

    schema: Schema
    draws: MixtureDraws
    data: Dataset
    concentration: float
    alpha: float

    @property
    def weights(self) -> Floats:
        """The mean weight of each class, shape (k,)."""
        return self.draws.mean().weights

    @property
    def profiles(self) -> pd.DataFrame:
        """The mean of P(state | class), with a row per (column, state) and a column per class."""
        return profile_table(self._states, self.draws.mean())[self._is_profiled]

    @property
    def means(self) -> pd.DataFrame:
        """The posterior mean of each class's mean, with a row per real column."""
        return self._by_real_column(self.draws.mean().means)

    @property
    def deviations(self) -> pd.DataFrame:
        """The posterior mean of each class's standard deviation, with a row per real column."""
        return self._by_real_column(self.draws.mean().deviations)

    @property
    def n_parameters(self) -> int:
        """The number of free parameters in one draw."""
        k, states = self.draws.profiles.shape[2:]
        return k - 1 + k * (states - len(self.schema) + 2 * len(self._real_names))

    def summary(self, *, level: float = 0.95) -> pd.DataFrame:
        """Each parameter's posterior `mean`, and its equal-tailed interval `lower` to `upper`.

        The rows are labelled by (parameter, class, column, state). The parameters are "weight",
        "probability", "mean" and "deviation", and a label that one lacks is "".
        """
        require_level(level)
        by_real_column = [(name, "") for name in self._real_names]
        parts = {
            "weight": (self.draws.weights, [("", "")]),
            "probability": (self.draws.profiles[..., self._is_profiled], self.profiles.index),
            "mean": (self.draws.means, by_real_column),
            "deviation": (self.draws.deviations, by_real_column),
        }
        labels = [
            (parameter, number, *label)
            for parameter, (_, within_class) in parts.items()
            for number in range(len(self.weights))
            for label in within_class
        ]
        size = self.draws.weights[..., 0].size
        values = np.hstack([draws.reshape(size, -1) for draws, _ in parts.values()])
        lower, upper = np.quantile(values, [(1 - level) / 2, (1 + level) / 2], axis=0)
        index = pd.MultiIndex.from_tuples(labels, names=["parameter", "class", "column", "state"])
        return pd.DataFrame({"mean": values.mean(axis=0), "lower": lower, "upper": upper}, index)

    def responsibilities(self, data: Data) -> pd.DataFrame:
        """P(class | row), shape (rows, k)."""
        rows = encode(data, self.schema)
        blocks = self.draws.class_scores(self._states, *self.draws.cells_of(rows))
        scores = np.concatenate([log_sum_exp(block, axis=2) for block in blocks])
        responsibilities = np.exp(scores - log_sum_exp(scores, axis=1)[:, None])
        return pd.DataFrame(responsibilities, rows.index).rename_axis(columns="component")

    @cached_property
    def diagnostics(self) -> Diagnostics:
        """R-hat, effective sample size, divergences and modes."""
        return diagnose(self.draws)

    @property
    def warnings(self) -> list[str]:  # type: ignore[override]
        """Empty if the chains converged."""
        return self.diagnostics.warnings

    def score_diagnostics(self, data: Data) -> Diagnostics:
        """The diagnostics of these rows' mean log-probability, which no class label affects.

        To first order, that mean is the average over draws of each draw's influence: the mean
        over rows of P(row | draw) / P(row).
        """
        data = encode(data, self.schema)
        rows, numbers = distinct_cells(self.draws.cells_of(data), data.frequencies)
        influence, start = np.zeros(self.draws.weights[..., 0].size), 0
        for block in self.draws.class_scores(self._states, rows.columns, numbers):
            ratios = np.exp(block - block.max(axis=(1, 2), keepdims=True)).sum(axis=1)
            ratios /= ratios.mean(axis=1, keepdims=True)
            influence += rows.counts[start : (start := start + len(block))] @ ratios
        by_chain = influence.reshape(self.draws.weights.shape[:2]) / rows.counts.sum()
        return diagnose_score(self.draws, by_chain)

    def to_arviz(self, *, seed: int = 0) -> ArvizData:
        """The installed ArviZ's own container. `seed` drives the prior and predictive groups."""
        rng = np.random.default_rng(seed)
        groups = mixture_groups(self.data, self.draws, self.concentration, self.alpha, rng)
        return to_container(groups)

    @abstractmethod
    def query_interval(
        self, columns: Hashable | Sequence[Hashable], given: Given = None, *, level: float = 0.95
    ) -> pd.DataFrame:
        """A query's posterior mean and equal-tailed credible interval, by state."""

    @cached_property
    def _states(self) -> Schema:
        return self.draws.states_of(self.schema)

    @property
    def _is_profiled(self) -> np.ndarray:
        """For each of those states, whether `profiles` has it."""
        return profiled_columns(self.schema, self._states).repeat(self._states.cardinalities)

    @property
    def _real_names(self) -> Sequence[Hashable]:
        return self.schema.real_names if self.draws.has_real_columns else ()

    def _by_real_column(self, values: Floats) -> pd.DataFrame:
        names = pd.Index(self._real_names, name="column", tupleize_cols=False)
        return pd.DataFrame(values.T, names).rename_axis(columns="class")

    def _log_predictive(self, cells: Cells) -> Floats:
        """The log of each row's mean likelihood over the draws."""
        rows, numbers = distinct_cells(cells)
        blocks = self.draws.class_scores(self._states, rows.columns, numbers)
        totals = np.concatenate([log_sum_exp(b.reshape(len(b), -1), axis=1) for b in blocks])
        return totals[rows.which] - np.log(self.draws.weights[..., 0].size)

    def _heading(self) -> str:
        chains, draws, k = self.draws.weights.shape
        classes, columns = counted(k, "latent class"), counted(len(self.schema), "column")
        return (
            f"Posterior of {classes} over {columns}: the means of "
            f"{counted(chains, 'chain')} of {draws:,} draws"
        )

    def _tables(self) -> dict[str, pd.DataFrame]:
        normals = {"Means": self.means, "Standard deviations": self.deviations}
        return class_tables(self.weights, self.profiles, normals)

    def _stored(self) -> dict[str, Any]:
        arrays = self.draws.mapped(np.asarray)
        draws = {name: values for name, values in arrays.items() if values.size}
        return {
            "draws": draws | {"stats": self.draws.stats},
            "rows": self.data.columns,
            "concentration": self.concentration,
            "alpha": self.alpha,
            "row_counts": self.data.counts,
            "row_weights": self.data.weights,
        }

    @classmethod
    def _restored(cls, schema: Schema, stored: Mapping[str, Any]) -> "MixturePosterior":
        attributes = RowAttributes(None, stored.get("row_counts"), stored.get("row_weights"))
        data = Dataset(schema, stored["rows"], attributes=attributes)
        if any(values.shape != (len(data),) for values in attributes.present().values()):
            raise InputError("The posterior's counts or weights do not fit its rows.")
        draws = MixtureDraws(**stored["draws"])
        return cls(schema, draws, data, stored["concentration"], stored["alpha"])


class TablePosterior(MixturePosterior, TableDistribution, stored_as="posterior"):
    """The posterior of latent classes over categorical columns."""

    def query_interval(
        self, columns: Hashable | Sequence[Hashable], given: Given = None, *, level: float = 0.95
    ) -> pd.DataFrame:
        """A query's posterior mean and equal-tailed credible interval, by state."""
        scores = partial(self.draws.log_likelihood, self.schema)
        return query_interval(scores, self.schema, columns, given, level, "k")

    def _log_prob(self, columns: Codes) -> Floats:
        return self._log_predictive(Cells(columns, np.empty((0, columns.shape[1]))))

    def _log_marginal(self, columns: Codes) -> Floats:
        return self._log_prob(columns)

    def _sample(self, n: int, rng: np.random.Generator) -> Codes:
        return draw_rows(self.schema, self.draws.pooled(), n, rng)


class DensityPosterior(MixturePosterior, DensityDistribution, stored_as="density_posterior"):
    """The posterior of latent classes with real columns, whose density is its predictive."""

    def query_interval(
        self, columns: Hashable | Sequence[Hashable], given: Given = None, *, level: float = 0.95
    ) -> pd.DataFrame:
        """A query's posterior mean and equal-tailed credible interval, by state or bin."""
        query_arguments(self.schema, columns, given)
        # The evidence only changes each draw's class weights, since columns are independent.
        ((log_joint,),) = self.draws.class_scores(self._states, *self._given(given))
        weights = np.exp(log_joint - log_sum_exp(log_joint, axis=0)).T
        binned = MixtureDraws(weights.reshape(self.draws.weights.shape), self._bin_profiles(), {})
        scores = partial(binned.log_likelihood, self.schema)
        return query_interval(scores, self.schema, columns, None, level, "k")

    def _bin_profiles(self) -> Floats:
        """The profiles over the schema's own states, where "a number" is divided among bins."""
        tables = np.split(self.draws.profiles, self._states.first_state[1:-1], axis=3)
        for line, position in enumerate(self.schema.real_positions):
            edges = np.array([-np.inf, *(self.schema.variables[position].edges or ()), np.inf])
            means, deviations = self.draws.means[..., [line]], self.draws.deviations[..., [line]]
            shares, table = np.diff(ndtr((edges - means) / deviations)), tables[position]
            tables[position] = np.concatenate([table[..., :1] * shares, table[..., 1:]], axis=3)
        return np.concatenate(tables, axis=3)

    @cached_property
    def _predictive(self) -> FittedGaussianMixture:
        """The same density, with a component for each class of each draw."""
        weights, profiles, means, deviations = self.draws.pooled()
        return FittedGaussianMixture(
            self.schema, weights / weights.sum(), means, deviations**2, profiles, "diagonal"
        )

    @property
    def _rows_per_batch(self) -> int:
        return 1 + _NORMALS_PER_BATCH // self.draws.weights.size

    def _log_density(self, cells: Cells) -> Floats:
        return self._log_predictive(cells)

    def _sample(self, n: int, rng: np.random.Generator) -> Cells:
        return self._predictive._sample(n, rng)

    def _forecast(self, cells: Cells, position: int) -> Forecast:
        return self._predictive._forecast(cells, position)

    def _draws_given(self, row: Cells, n: int, rng: np.random.Generator) -> Cells:
        """One column at a time would score every new row under every draw."""
        (weights,) = self._predictive._responsibilities(row)
        drawn, is_given = replace(self._predictive, weights=weights)._sample(n, rng), row.codes >= 0
        numbers = np.where(is_given[list(self.schema.real_positions)], row.numbers, drawn.numbers)
        return Cells(np.where(is_given, row.codes, drawn.codes), numbers)

    def _stored(self) -> dict[str, Any]:
        return super()._stored() | {"numbers": Cells.of(self.data).numbers}

    @classmethod
    def _restored(cls, schema: Schema, stored: Mapping[str, Any]) -> "MixturePosterior":
        fitted, numbers = super()._restored(schema, stored), stored["numbers"]
        draws, columns = fitted.draws, len(schema.real_names)
        if numbers.shape != (columns, len(fitted.data)):
            raise InputError("The posterior's numbers do not fit its rows.")
        if not draws.means.shape == draws.deviations.shape == (*draws.weights.shape, columns):
            raise InputError("The posterior's means or deviations do not fit its columns.")
        measurements = dict(zip(schema.real_names, numbers, strict=True))
        return replace(fitted, data=fitted.data.with_fields(measurements=measurements))


def diagnose(draws: MixtureDraws) -> Diagnostics:
    """The diagnostics of aligned draws."""
    parameters = draws.parameters()
    varying = parameters[..., np.ptp(parameters, axis=(0, 1)) > draws.tolerances()]
    r_hats, sizes = r_hat_and_ess(varying)
    return Diagnostics(
        float(r_hats.max(initial=1.0)),
        float(sizes.min() if sizes.size else draws.weights[..., 0].size),
        int(draws.stats["diverging"].sum()),
        tuple(map(tuple, chain_modes(draws))),
    )


def diagnose_score(draws: MixtureDraws, influence: Floats) -> Diagnostics:
    """The diagnostics of one score, given each draw's influence on it as (chains, draws)."""
    divergences = int(draws.stats["diverging"].sum())
    if np.ptp(influence) < 1e-12:
        return Diagnostics(1.0, float(influence.size), divergences, ())
    (r_hat,), (ess,) = r_hat_and_ess(influence[..., None])
    return Diagnostics(float(r_hat), float(ess), divergences, (), float(influence.std() / ess**0.5))


class LeaveOneOut(NamedTuple):
    """PSIS-LOO: each row's expected log predictive density, and its Pareto shape."""

    pointwise: Floats
    pareto_k: Floats


def leave_one_out(data: Dataset, draws: MixtureDraws) -> LeaveOneOut:
    """ArviZ's PSIS-LOO of every row.

    Equal rows have equal results, so each distinct row is computed once, unweighted: count times
    log-likelihood would leave out whole patterns. Callers judge the Pareto shapes.

    A row that is equally likely under every draw, such as an all-blank one, says nothing about
    the parameters. Its value is exact, and its ratios have no tail to fit, so its shape is 0.

    Leaving out a row of weight w costs w times what leaving out one observation does, to second
    order.
    """
    rows, numbers = distinct_cells(draws.cells_of(data), data.frequencies)
    states, chains = draws.states_of(data.schema), ("chain", "draw")
    step = pointwise_step(draws.weights.shape[0], draws.weights.shape[1], len(rows.counts))
    pointwise = draws.thinned(step).log_likelihood(states, rows.columns, numbers)
    scores, pareto_k = pointwise.mean(axis=(0, 1)), np.zeros(len(rows.counts))
    if (varies := np.ptp(pointwise, axis=(0, 1)) > _ROUNDING).any():
        varying = pointwise if varies.all() else pointwise[..., varies]
        groups = {
            "posterior": group({"log_likelihood": (chains, pointwise @ rows.counts)}),
            "log_likelihood": group({"rows": ((*chains, "row"), varying)}),
        }
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            result = arviz().loo(to_container(groups), pointwise=True)
        scores[varies] = result.loo_i if is_before_arviz_1() else result.elpd_i
        pareto_k[varies] = result.pareto_k
    scores = scores[rows.which]
    if data.is_weighted and data.frequencies is not None:
        fitted = log_sum_exp(pointwise.reshape(-1, len(rows.counts)), axis=0)[rows.which]
        fitted -= np.log(pointwise[..., 0].size)
        weights = data.frequencies if data.counts is None else data.frequencies / data.counts
        scores = fitted + weights * (scores - fitted)
    return LeaveOneOut(scores, pareto_k[rows.which])


@dataclass(frozen=True, kw_only=True)
class MixtureSampler(Learner[TablePosterior | DensityPosterior]):
    """weights ~ Dirichlet(concentration); each class's table of each column ~ Dirichlet(alpha).

    The module `real_columns` has the prior of each class's normals.
    """

    fits_unobserved_cells: ClassVar[bool] = True
    takes_real_columns: ClassVar[bool] = True
    takes_weights: ClassVar[bool] = True

    k: PositiveInt = 3
    alpha: PositiveFloat = 1.0
    concentration: PositiveFloat = 1.0
    draws: Annotated[int, Meta(ge=8)] = 1000
    tune: Annotated[int, Meta(ge=20)] = 500
    chains: PositiveInt = 4
    scouts: NonNegativeInt = 8

    @abstractmethod
    def chain_runner(
        self, schema: Schema, rows: DistinctRows, real: RealColumns = NO_REAL_COLUMNS
    ) -> RunChain:
        """A function that runs one chain on these rows. Threads may call it at once.

        `schema` and `rows` are the table's categorical part, and `real` has the same rows' numbers.
        The chain's start and its draws are in standard units.
        """

    def run_chains(self, run: RunChain, starts: Sequence[Point], seed: int) -> MixtureDraws:
        """Aligned draws of one full-length chain from each start."""
        return aligned(_in_parallel(run, starts, self.tune, self.draws, [seed, 1]))

    def _fit(self, data: Dataset, seed: int) -> TablePosterior | DensityPosterior:
        schema, cells = categorical_part(data.schema), Cells.of(data)
        per_class = int(schema.first_state[-1]) + 2 * len(cells.numbers)
        require_cells(
            self.chains * self.draws * self.k * per_class, "Lower `draws`, `chains` or `k`."
        )
        real = RealColumns.of(cells.numbers, data.counts, data.schema.real_names)
        rows, numbers = distinct_cells(cells._replace(numbers=real.numbers), data.frequencies)
        real = real._replace(numbers=numbers)
        run = self.chain_runner(schema, rows, real)
        draws = self.run_chains(run, self._starts(run, schema, rows, real, seed), seed)
        family = DensityPosterior if draws.has_real_columns else TablePosterior
        return family(data.schema, draws.in_units_of(real), data, self.concentration, self.alpha)

    def _starts(
        self, run: RunChain, schema: Schema, rows: DistinctRows, real: RealColumns, seed: int
    ) -> list[Point]:
        """Where each chain starts: at the ends of the scouts that found the best modes.

        Chains start in every mode whose log density is close to the best, so that the diagnostics
        report them. A chain stuck in a much worse mode would give that mode too many draws, so
        none starts there.
        """
        count = self.scouts if self.scouts and self.k > 1 else self.chains
        points = _dispersed(schema, rows, real, self.k, count, np.random.default_rng(seed))
        if not self.scouts or self.k == 1:
            return points
        scouts = _in_parallel(run, points, _SCOUT_TUNE, _SCOUT_DRAWS, [seed, 0])
        density = scouts.log_likelihood(schema, rows.columns, real.numbers) @ rows.counts
        density += scouts.log_prior(self.concentration, self.alpha, real)
        mean_density = density.mean(axis=1)
        ranked = np.argsort(-mean_density, kind="stable")
        margin = _MODE_MARGIN + density[ranked[0]].std()
        kept = ranked[mean_density[ranked] >= mean_density.max() - margin]
        return [scouts.last(kept[chain % len(kept)]) for chain in range(self.chains)]


def _dispersed(
    schema: Schema,
    rows: DistinctRows,
    real: RealColumns,
    k: int,
    count: int,
    rng: np.random.Generator,
) -> list[Point]:
    """Random starts. A class's normals lie near a random row, and are as wide as the column."""
    # A flat prior, whatever the model's: a sparse one would start chains in a corner.
    spread = prior_draws(schema, k, 5.0, 1.0, count, rng)
    if len(real.numbers):
        chosen = rng.choice(
            len(rows.counts), spread.weights.shape, p=rows.counts / rows.counts.sum()
        )
        # On a constant column's very value the gradient is 0, which NUTS refuses as a start.
        means = rng.normal(np.nan_to_num(real.numbers.T[chosen]), _START_JITTER)
        deviations = np.broadcast_to(np.hypot(1.0, real.floors), means.shape)
        spread = replace(spread, means=means, deviations=deviations)
    return [spread.at(0, draw) for draw in range(count)]


def _in_parallel(
    run: RunChain, starts: Sequence[Point], tune: int, draws: int, entropy: list[int]
) -> MixtureDraws:
    seeds = np.random.SeedSequence(entropy).generate_state(len(starts)).tolist()
    # The chains share out the cores, so BLAS must not as well.
    with threadpool_limits(1, "blas"):
        runs = thread_map(
            lambda chain: run(starts[chain], tune, draws, seeds[chain]), range(len(starts))
        )
    return MixtureDraws.joined(runs)
