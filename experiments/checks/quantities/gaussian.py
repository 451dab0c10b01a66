"""The cross-checks on real columns: Gaussian mixtures, networks, scores and naive Bayes.

Tolerances are relative to at least 1, so each value is a logarithm, a probability, or a number in
units of its column's deviation.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from math import log
from typing import Any, get_args

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from samefold import native
from samefold.adapters.gaussian_mixture import Parameters
from samefold.data.dataset import Dataset
from samefold.data.encoding import REAL
from samefold.data.rounding import least_deviations
from samefold.data.schema import Floats, Ints
from samefold.distributions.gaussian_network import FittedGaussianNetwork, Regression
from samefold.errors import UnsupportedError
from samefold.experiments.checks import gaussian_referee as referee
from samefold.experiments.checks.gaussian_referee import Mixture, Normal
from samefold.experiments.checks.quantity import (
    EXACT,
    FLOAT32,
    Quantity,
    Reading,
    leading,
    probes,
    real_numbers,
)
from samefold.native.scoring import network_score
from samefold.networks.graph import Parents, chain_parents, edges_of
from samefold.settings import Covariance, GaussianScore

# These sizes are rules of thumb: larger ones check more, and slow the referee.
_MOST_COLUMNS, _MOST_ROWS, _SCORED_ROWS, _STEPS, _SAMPLES = 6, 500, 20, 3, 20_000
_MONTE_CARLO_ERRORS = 5
_LEAST_RESIDUAL_SHARE, _FARTHEST_MEAN = 1e-4, 1e4
"""Past these, in units of a column's variance and deviation, rounding could exceed `EXACT`."""

_CLASS = "class"
_MIXTURE_LIBRARIES = {"sklearn": 1e-8, "pomegranate": 5 * FLOAT32}
# pgmpy rounds a joint normal to 8 decimals.
_JOINT_LIBRARIES = {"pgmpy": 1e-6}


def _quantity(
    name: str,
    right: Callable[[Dataset], ArrayLike],
    by_native: Callable[[Dataset], Any],
    by_library: Callable[[Any, Dataset], Any],
    libraries: Mapping[str, float],
) -> Quantity:
    """`by_library` gets a library's probes. Both sides give plain values, or a `Reading`."""

    def reading(values: Any) -> Reading:
        return values if isinstance(values, Reading) else Reading(values)

    return Quantity(
        name,
        lambda _sample, data: right(data),
        lambda data: reading(by_native(data)),
        lambda library, data: reading(by_library(probes(library), data)),
        libraries,
        partial(leading, columns=_MOST_COLUMNS, rows=_MOST_ROWS),
        takes_real_columns=True,
    )


def _scored(data: Dataset, *, with_blanks: bool = False) -> Floats:
    """A few rows. With blanks, each lacks another set of columns, but never all of them."""
    rows = real_numbers(leading(data, len(data.schema), rows=_SCORED_ROWS))
    patterns = np.arange(len(rows))[:, None] * 5 % (2 ** rows.shape[1] - 1)
    return np.where(with_blanks & (patterns >> np.arange(rows.shape[1]) & 1 == 1), np.nan, rows)


def _frame(data: Dataset, rows: Floats) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=pd.Index(data.schema.names, tupleize_cols=False))


def _halves(data: Dataset) -> Ints:
    """Two classes: the rows with the lower and the higher numbers in the first column."""
    return (real_numbers(data)[:, 0].argsort(kind="stable").argsort() >= len(data) / 2).astype(
        np.int64
    )


def _regular(data: Dataset, normal: Normal, rows: float) -> Normal:
    """A normal that was fitted to this many rows, unless native code is meant to differ on it."""
    covariance, columns = np.array(normal.covariance), len(normal.mean)
    floors = least_deviations(real_numbers(data).T)
    scales = np.sqrt(np.maximum(np.diag(covariance), floors**2))
    spare = (covariance - np.diag(floors**2)) / np.outer(scales, scales)
    is_wide = np.linalg.eigvalsh(spare).min() > _LEAST_RESIDUAL_SHARE
    if (
        rows < 2 * (columns + 2)
        or not is_wide
        or (np.abs(normal.mean) > _FARTHEST_MEAN * scales).any()
    ):
        raise UnsupportedError(
            "Maximum likelihood is no fair referee on these real columns: they have too few rows, "
            "are nearly collinear, or vary little beside their rounding or their mean."
        )
    return normal


def _whole(data: Dataset) -> Normal:
    return _regular(data, Normal.fitted(real_numbers(data).tolist()), len(data))


# Mixtures.


def _start(data: Dataset) -> Floats:
    return 0.1 + 0.8 * np.eye(2)[_halves(data)]


def _mixture(
    data: Dataset, start: Floats, covariance: Covariance = "full", steps: int = 1
) -> Mixture:
    """The referee's mixture after some M-steps from these responsibilities."""
    _whole(data)
    rows, shares = real_numbers(data).tolist(), start.tolist()
    for step in range(1, steps + 1):
        mixture = Mixture.maximised(rows, shares, covariance)
        for weight, normal in zip(*mixture, strict=True):
            _regular(data, normal, weight * len(rows))
        shares = list(map(mixture.responsibilities, rows)) if step < steps else shares
    return mixture


def _parameters(data: Dataset, covariance: Covariance = "full") -> Parameters:
    """The first M-step's mixture, which is how a library takes a start."""
    weights, normals = _mixture(data, _start(data), covariance)
    means, covariances = map(np.array, zip(*normals, strict=True))
    variances = np.einsum("kii->ki", covariances).copy()
    return Parameters(
        np.array(weights), means, variances if covariance == "diagonal" else covariances
    )


def _native_mixture(data: Dataset, covariance: Covariance = "full", steps: int = 1) -> Any:
    learner = native.GaussianMixture(
        k=2, covariance=covariance, max_iter=steps, tol=0, reseed=False
    )
    return learner.fit_from(data, _start(data))


def _densities(name: str, *, with_blanks: bool) -> Quantity:
    scored = partial(_scored, with_blanks=with_blanks)

    def by_library(library: Any, data: Dataset) -> list[float]:
        """Neither library takes blanks, so each row gets the mixture over its own columns."""
        weights, means, covariances = _parameters(data)
        scores = []
        for row in scored(data):
            known = np.flatnonzero(~np.isnan(row))
            part = Parameters(weights, means[:, known], covariances[:, known[:, None], known])
            scores.append(library.mixture_log_densities(part, row[None, known])[0])
        return scores

    return _quantity(
        name,
        lambda data: list(map(_mixture(data, _start(data)).log_density, scored(data).tolist())),
        lambda data: _native_mixture(data).log_prob(_frame(data, scored(data))),
        by_library,
        {"sklearn": EXACT} if with_blanks else _MIXTURE_LIBRARIES,
    )


def _em_steps(covariance: Covariance) -> Quantity:
    def right(data: Dataset) -> list[float]:
        mixture = _mixture(data, _start(data), covariance, _STEPS)
        return list(map(mixture.log_density, _scored(data).tolist()))

    def by_library(library: Any, data: Dataset) -> Floats:
        start = _parameters(data, covariance)
        fitted = library.mixture_steps(real_numbers(data), start, covariance, _STEPS - 1)
        return library.mixture_log_densities(fitted, _scored(data))

    return _quantity(
        f"Gaussian EM steps, {covariance}",
        right,
        lambda data: _native_mixture(data, covariance, _STEPS).log_prob(
            _frame(data, _scored(data))
        ),
        by_library,
        {"sklearn": 1e-8} if covariance == "tied" else _MIXTURE_LIBRARIES,
    )


def _log_deviations(normal: Normal) -> Floats:
    return np.log(np.diag(normal.covariance)) / 2


def _one_normal(data: Dataset) -> Any:
    return native.GaussianMixture(k=1, covariance="diagonal").fit(data)


def _sampled_log_deviations(rows: Any) -> Reading:
    error = _MONTE_CARLO_ERRORS / np.sqrt(2 * _SAMPLES)
    return Reading(np.log(np.asarray(rows, dtype=np.float64).std(axis=0)), error=error)


def _library_sample(library: Any, data: Dataset) -> Reading:
    mean, covariance = map(np.array, _whole(data))
    return _sampled_log_deviations(library.normal_sample(mean, np.diag(covariance), _SAMPLES))


_OF_MIXTURES = [
    _densities("Gaussian log density", with_blanks=False),
    _densities("Gaussian mixture marginals", with_blanks=True),
    *map(_em_steps, get_args(Covariance)),
    _quantity(
        "fitted log deviations",
        lambda data: _log_deviations(_whole(data)),
        lambda data: np.log(_one_normal(data).covariances) / 2,
        lambda library, data: np.log(library.fitted_variances(real_numbers(data))) / 2,
        {"sklearn": 1e-4, "pomegranate": 5 * FLOAT32},
    ),
    _quantity(
        "sampled log deviations",
        lambda data: _log_deviations(_whole(data)),
        lambda data: _sampled_log_deviations(_one_normal(data).sample(_SAMPLES)),
        _library_sample,
        {"pomegranate": FLOAT32},
    ),
]


# Networks.


def _chain(data: Dataset, order: int = 2) -> Parents:
    return chain_parents(len(data.schema), order)


def _named(data: Dataset, graph: Parents) -> list[Any]:
    names = data.schema.names
    return [(names[parent], names[child]) for parent, child in edges_of(graph)]


def _native_network(data: Dataset) -> FittedGaussianNetwork:
    return native.GaussianNetwork(search=None, required=_named(data, _chain(data))).fit(data)


def _joint(data: Dataset) -> Normal:
    _whole(data)
    return referee.network_normal(real_numbers(data).tolist(), _chain(data))


def _standardised(data: Dataset, families: Sequence[tuple[float, ArrayLike, float]]) -> list[float]:
    """Each regression's prediction at the columns' means, its slopes and its log deviation."""
    numbers, values = real_numbers(data), []
    means, scales = numbers.mean(axis=0), numbers.std(axis=0)
    for child, (intercept, slopes, deviation) in enumerate(families):
        parents = list(_chain(data)[child])
        at_means = intercept + np.dot(slopes, means[parents])
        values += [
            at_means / scales[child],
            *(slopes * scales[parents] / scales[child]),
            log(deviation),
        ]
    return values


def _right_regressions(data: Dataset) -> list[float]:
    normal = _whole(data)
    fitted = (normal.regression(*family) for family in enumerate(_chain(data)))
    return _standardised(data, [(c, slopes, variance**0.5) for c, slopes, variance in fitted])


def _read_regressions(data: Dataset, regressions: Sequence[Regression]) -> list[float]:
    return _standardised(
        data,
        [
            (r.intercepts[0], r.slopes[0, np.argsort(r.real_parents)], r.deviations[0])
            for r in regressions
        ],
    )


def _of_first_column(data: Dataset, forecasts: ArrayLike) -> Floats:
    """Pairs of a mean and a deviation, in a form that no unit changes."""
    means, deviations = np.asarray(forecasts).T
    return np.append(means / real_numbers(data)[:, 0].std(), np.log(deviations))


def _right_conditionals(data: Dataset) -> Floats:
    joint, rows = _joint(data), _scored(data, with_blanks=True).tolist()
    return _of_first_column(data, [joint.conditional(0, row) for row in rows])


def _native_conditionals(data: Dataset) -> Floats:
    rows = _frame(data, _scored(data, with_blanks=True))
    return _of_first_column(
        data, _native_network(data).forecast(rows, data.schema.names[0])[["mean", "sd"]]
    )


def _score(name: str, score: GaussianScore) -> Quantity:
    """The scores of chains of order 0, 1 and 2."""

    def totals(data: Dataset, scorer: Callable[[int, tuple[int, ...]], float]) -> list[float]:
        return [sum(scorer(*family) for family in enumerate(_chain(data, n))) for n in range(3)]

    def right(data: Dataset) -> list[float]:
        _whole(data)
        return totals(data, partial(referee.family_score, real_numbers(data).tolist(), score))

    return _quantity(
        name,
        right,
        lambda data: [
            network_score(_named(data, _chain(data, n)), data, score, gaussian=True)
            for n in range(3)
        ],
        lambda library, data: totals(data, library.gaussian_scorer(real_numbers(data), score)),
        {"pgmpy": EXACT},
    )


_OF_NETWORKS = [
    _quantity(
        "linear Gaussian parameters",
        _right_regressions,
        lambda data: _read_regressions(data, _native_network(data).regressions),
        lambda library, data: _read_regressions(
            data, library.regressions(real_numbers(data), _chain(data))
        ),
        {"pgmpy": EXACT},
    ),
    _quantity(
        "Gaussian network marginals",
        lambda data: list(map(_joint(data).log_density, _scored(data, with_blanks=True).tolist())),
        lambda data: _native_network(data).log_prob(_frame(data, _scored(data, with_blanks=True))),
        lambda library, data: library.gaussian_marginals(
            _native_network(data), _scored(data, with_blanks=True)
        ),
        _JOINT_LIBRARIES,
    ),
    _quantity(
        "Gaussian conditionals",
        _right_conditionals,
        _native_conditionals,
        lambda library, data: _of_first_column(
            data,
            library.gaussian_conditionals(
                _native_network(data), _scored(data, with_blanks=True), 0
            ),
        ),
        _JOINT_LIBRARIES,
    ),
    _score("Gaussian BIC", "bic"),
    _score("Gaussian AIC", "aic"),
    _score("BGe", "bge"),
]


# With a class beside the real columns.


def _with_class(data: Dataset) -> Dataset:
    """The real columns under their positions, and then the class."""
    frame = pd.DataFrame(real_numbers(data))
    bins: Any = dict.fromkeys(frame, REAL)
    return Dataset.from_frame(frame.assign(**{_CLASS: _halves(data)}), bins=bins)


def _right_posteriors(data: Dataset) -> list[list[float]]:
    classes = _mixture(data, np.eye(2)[_halves(data)], "diagonal")
    return list(map(classes.responsibilities, _scored(data).tolist()))


def _right_conditional_bic(data: Dataset) -> float:
    """Of the graph in which the class is the only parent of every real column."""
    weights, _ = _mixture(data, np.eye(2)[_halves(data)], "diagonal")
    parts = [real_numbers(data)[_halves(data) == half].tolist() for half in range(2)]
    columns = range(len(data.schema))
    of_numbers = sum(referee.log_likelihood(part, at, ()) for part in parts for at in columns)
    of_class = len(data) * sum(weight * log(weight) for weight in weights)
    return of_numbers + of_class - log(len(data)) / 2 * (1 + 4 * len(columns))


_WITH_A_CLASS = [
    _quantity(
        "Gaussian classifier posteriors",
        _right_posteriors,
        lambda data: (
            native.GaussianNaiveBayes(alpha=0)
            .fit(_with_class(data))
            .predict_proba(pd.DataFrame(_scored(data)), _CLASS)
        ),
        lambda library, data: library.class_posteriors(
            real_numbers(data), _halves(data), _scored(data)
        ),
        {"sklearn": 1e-6},
    ),
    _quantity(
        "conditional Gaussian BIC",
        _right_conditional_bic,
        lambda data: network_score(
            [(_CLASS, at) for at in range(len(data.schema))],
            _with_class(data),
            "bic",
            gaussian=True,
        ),
        lambda library, data: library.naive_bayes_bic(real_numbers(data), _halves(data)),
        {"pgmpy": EXACT},
    ),
]


QUANTITIES = [*_OF_MIXTURES, *_OF_NETWORKS, *_WITH_A_CLASS]
