"""scikit-learn's GaussianMixture and GaussianNB."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from samefold.adapters.base import LibraryLearner, LibraryNetwork
from samefold.adapters.gaussian_mixture import (
    LibraryGaussianMixture,
    LibraryMixture,
    Parameters,
    Run,
)
from samefold.adapters.real_columns import Units, categorical_names, least_deviations, numbers_of
from samefold.adapters.sklearn.naive_bayes import NaiveBayes
from samefold.data.cells import Cells, categorical_part
from samefold.data.dataset import Dataset
from samefold.data.schema import Floats, Ints, frozen
from samefold.distributions.gaussian_network import FittedGaussianNetwork, Regression
from samefold.errors import UnsupportedError, listing
from samefold.models.learner import target_position
from samefold.networks.network import Network
from samefold.settings import Alpha, Covariance, Target

COVARIANCE_TYPES = {"full": "full", "diagonal": "diag", "tied": "tied"}
"""scikit-learn's name for each."""


class SklearnMixture(LibraryMixture):
    """A mixture whose complete rows scikit-learn scores."""

    @staticmethod
    def library_scores(parameters: Parameters, rows: Floats) -> Floats:
        from sklearn.mixture import GaussianMixture as Estimator

        weights, means, covariances = parameters
        is_diagonal = covariances.ndim == 2
        mixture = Estimator(len(weights), covariance_type="diag" if is_diagonal else "full")
        mixture.weights_, mixture.means_ = weights, means
        mixture.precisions_cholesky_ = (
            covariances**-0.5 if is_diagonal else np.linalg.inv(np.linalg.cholesky(covariances)).mT
        )
        return mixture.score_samples(rows)


def run_em(
    rows: Floats, start: Parameters, covariance: Covariance, ridge: float, steps: int, tol: float
) -> Run:
    """scikit-learn's EM from given parameters. It raises ValueError on a singular covariance."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.mixture import GaussianMixture as Estimator

    if covariance == "diagonal":
        precisions = 1 / start.covariances
    else:
        whiteners = np.linalg.inv(np.linalg.cholesky(start.covariances))
        precisions = (whiteners.mT @ whiteners)[0 if covariance == "tied" else slice(None)]
    mixture = Estimator(
        len(start.weights),
        covariance_type=COVARIANCE_TYPES[covariance],
        reg_covar=ridge,
        max_iter=steps,
        tol=tol,
        weights_init=start.weights,
        means_init=start.means,
        precisions_init=precisions,
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        mixture.fit(rows)
    covariances = np.broadcast_to(mixture.covariances_, start.covariances.shape).copy()
    return Run(Parameters(mixture.weights_, mixture.means_, covariances), not mixture.converged_)


@dataclass(frozen=True, kw_only=True)
class GaussianMixture(LibraryGaussianMixture):
    """scikit-learn's GaussianMixture, by maximum likelihood from k-means starts.

    `fit` returns a `FittedGaussianMixture`. Categorical columns get independent tables beside it,
    and blanks in real columns are declined.

    Args:
        k: Number of components; none chooses it on validation rows.
        covariance: full, diagonal or tied; none is full if `k` is given, and is otherwise chosen.
        alpha: Pseudo-count per state of a categorical column.
        restarts: Number of starts, of which the best is kept; none takes 5.
        max_iter: Most EM steps; none allows 3,000.
        tol: EM stops when a step gains under this many nats per row; 0 takes `max_iter` steps.

    Example:
        >>> import samefold as sf
        >>> import numpy as np
        >>> import pandas as pd
        >>> centres = np.repeat([0.0, 10.0], [300, 100])
        >>> frame = pd.DataFrame({"x": np.random.default_rng(0).normal(centres)})
        >>> fitted = sf.adapters.sklearn.GaussianMixture(k=2).fit(frame)
        >>> sorted(fitted.weights.round(2).tolist())
        [0.25, 0.75]
    """

    extra: ClassVar[str] = "sklearn"
    modules: ClassVar[tuple[str, ...]] = ("sklearn.cluster", "sklearn.mixture")
    library: ClassVar[str] = "scikit-learn"
    covariances: ClassVar[tuple[Covariance, ...]] = ("full", "tied", "diagonal")
    fit_type: ClassVar[type[LibraryMixture]] = SklearnMixture

    def _clusters(self, rows: Floats, k: int, seed: int) -> Ints:
        from sklearn.cluster import KMeans

        return KMeans(k, n_init=1, random_state=seed).fit_predict(rows)

    def _em(
        self, rows: Floats, start: Parameters, ridge: float, steps: int, tol: float
    ) -> Run | None:
        try:
            with np.errstate(all="ignore"):
                return run_em(rows, start, self.covariance or "full", ridge, steps, tol)
        except ValueError:
            return None


@dataclass(frozen=True, eq=False, repr=False)
class SklearnNaiveBayes(FittedGaussianNetwork):
    """Naive Bayes whose complete rows' numbers scikit-learn scores."""

    @cached_property
    def _estimator(self) -> Any:
        from sklearn.naive_bayes import GaussianNB

        model = GaussianNB()
        model.theta_ = np.column_stack([one.intercepts for one in self.regressions])
        model.var_ = np.column_stack([one.deviations for one in self.regressions]) ** 2
        # The class's own probability is in the categorical part.
        model.classes_, model.class_prior_ = np.arange(len(model.var_)), np.ones(len(model.var_))
        return model

    def _log_density(self, cells: Cells) -> Floats:
        if np.isnan(cells.numbers).any() or cells.codes.min() < 0:
            return super()._log_density(cells)
        (target,) = self.regressions[0].categorical_parents
        by_class = self._estimator.predict_joint_log_proba(cells.numbers.T)
        of_numbers = by_class[np.arange(cells.size), cells.codes[target]]
        return of_numbers + self.categorical._log_prob(frozen(cells.codes))


@dataclass(frozen=True, kw_only=True)
class GaussianNaiveBayes(LibraryLearner[FittedGaussianNetwork]):
    """scikit-learn's GaussianNB for the real columns, and its CategoricalNB for the others.

    `fit` returns a `FittedGaussianNetwork` in which the class is the only parent of every feature.
    Blanks in real columns are declined.

    Args:
        target: The class column; none means the last column.
        alpha: Pseudo-count per table cell; 0 gives maximum likelihood.

    Example:
        >>> import samefold as sf
        >>> import numpy as np
        >>> import pandas as pd
        >>> kg = np.random.default_rng(0).normal([4.0, 20.0] * 200)
        >>> frame = pd.DataFrame({"kg": kg, "pet": ["cat", "dog"] * 200})
        >>> fitted = sf.adapters.sklearn.GaussianNaiveBayes().fit(frame)
        >>> fitted.table("kg")["(intercept)"].round().to_dict()
        {'cat': 4.0, 'dog': 20.0}
    """

    has_one_optimum: ClassVar[bool] = True
    is_deterministic: ClassVar[bool] = True
    takes_real_columns: ClassVar[bool] = True
    takes_weights: ClassVar[bool] = True
    extra: ClassVar[str] = "sklearn"
    modules: ClassVar[tuple[str, ...]] = ("sklearn.naive_bayes",)

    target: Target = None
    alpha: Alpha = 1.0

    def _fit(self, data: Dataset, seed: int) -> FittedGaussianNetwork:
        target = target_position(data.schema, self.target)
        variable, classes = data.schema.variables[target], data.columns[target]
        if variable.kind == "real":
            raise UnsupportedError(
                f"A classifier needs a categorical target, and {variable.name!r} is real. Name "
                "another `target`, or give this one `bins`."
            )
        numbers = numbers_of(data, "scikit-learn")
        units, least = Units.standard(numbers), least_deviations(numbers, data.counts)
        means, variances = class_moments(
            units.of(numbers), classes, len(variable.states), data.frequencies, var_smoothing=0
        )
        # In standard units, all the rows together have mean 0 and variance 1.
        sizes = np.bincount(classes, data.counts, len(variable.states))
        means[sizes == 0], variances[sizes < 2] = 0, 1
        means = means * units.scales + units.centres
        deviations = np.maximum(np.sqrt(variances) * units.scales, least)
        regressions = tuple(
            Regression((target,), (), intercepts, np.empty((len(sizes), 0)), spreads)
            for intercepts, spreads in zip(means.T, deviations.T, strict=True)
        )
        rare = [state for state, size in zip(variable.states, sizes, strict=True) if size < 2]
        doubt = f"Class {listing(rare)} has under two rows, so it has the whole table's variances."
        return SklearnNaiveBayes(
            data.schema, self._tables(data, target), regressions, warnings=(doubt,) * bool(rare)
        )

    def _tables(self, data: Dataset, target: int) -> LibraryNetwork:
        """The network of the categorical columns, in which each real one is a lone node."""
        schema, class_name = data.schema, data.schema.names[target]
        names = [*(name for name in categorical_names(schema) if name != class_name), class_name]
        star = NaiveBayes(alpha=self.alpha).fit(data.select(names)).network
        by_name = dict(zip(names, star.tables, strict=True))
        tables = tuple(by_name.get(name, np.ones(1)) for name in schema.names)
        parents = tuple((target,) if table.ndim == 2 else () for table in tables)
        return LibraryNetwork(Network(categorical_part(schema), parents, tables))


def class_moments(
    rows: Floats, classes: np.ndarray, count: int, frequencies: Floats | None = None, **options: Any
) -> tuple[Floats, Floats]:
    """GaussianNB's means and variances, each of shape (classes, columns)."""
    from sklearn.naive_bayes import GaussianNB

    # `fit` would leave out a class that the rows lack.
    model = GaussianNB(**options).partial_fit(rows, classes, np.arange(count), frequencies)
    return model.theta_, model.var_
