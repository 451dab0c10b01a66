"""A density under test, and what must hold of it. It is integrated where a table is summed."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from math import log, pi
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax
from scipy.stats import Covariance, multivariate_normal, qmc, t

from samefold.data.cells import Cells, categorical_part
from samefold.data.dataset import Dataset
from samefold.data.rounding import Rounding
from samefold.data.schema import Floats
from samefold.experiments.checks.cases import measured, with_numbers
from samefold.experiments.checks.mixtures import is_mixture, stops_early
from samefold.experiments.checks.properties import GENERAL_PROPERTIES, sampled
from samefold.experiments.checks.subject import (
    DoubtError,
    Grade,
    NotApplicableError,
    Subject,
    checked,
)
from samefold.models.learner import fit_with
from samefold.numerics import log_sum_exp
from samefold.protocol import HasNormals, Model, Samples, traits_of

# These are rules of thumb, tried on the densities that docs/validating.md counts.
_REPEATS, _POINTS_PER_REPEAT = 8, 2**10
_TAIL_FREEDOM, _WIDENING = 3, 1.2
_MOST_INTEGRATED_COLUMNS = 4
_MASS_TOLERANCE, _TOO_VAGUE, _ERRORS = 0.01, 0.05, 6
_SAMPLES, _MEAN_TOLERANCE = 5000, 0.01
_SAME_NATS, _STEP_GAIN, _MOMENT_GAP, _SPIKE_NATS = 0.01, 0.01, 0.05, 2.0
_WIDE_GAP = 9.0
_UNITS = np.array([16, 1 / 256])
"""Powers of two change no digit, so a model that ignores units repeats its very steps."""

INTEGRATES = "integrates to one"
MOMENTS_ONLY = (
    "Its means and variances are right. For the full check, give its fit `weights`, `means` and "
    "`covariances`."
)
M_STEP_HINT = (
    "Is each covariance weighted by the responsibilities, centred on its own mean and divided by "
    "their sum? Are the weights updated, and does EM run until it converges?"
)


class Integral(NamedTuple):
    """Weighted points that stand for a density, from independent scramblings of a Sobol set.

    Attributes:
        points: The rows, one scrambling after another.
        scores: Their log densities, shape (scramblings, points).
        log_volumes: The log of the volume that each stands for, in the same shape.
    """

    points: Dataset
    scores: Floats
    log_volumes: Floats

    def total(self, scale: float = 1.0) -> tuple[float, float]:
        """The integral of exp(scale * score), and its standard error."""
        return _mean_and_error(np.exp(scale * self.scores + self.log_volumes).sum(axis=1))

    def mean_of(self, values: Floats) -> tuple[float, float]:
        """The expectation of a value at each point, and its standard error."""
        weights = softmax(self.scores + self.log_volumes, axis=1)
        return _mean_and_error((weights * values.reshape(weights.shape)).sum(axis=1))


def _mean_and_error(estimates: Floats) -> tuple[float, float]:
    return float(estimates.mean()), float(estimates.std(ddof=1) / np.sqrt(len(estimates)))


@dataclass(eq=False)
class DensitySubject(Subject):
    """A model that scores real columns by a density."""

    @cached_property
    def fitted(self) -> Any:
        """The fit. It gets a copy, since numbers, unlike codes, can be overwritten."""
        return fit_with(self.model, deepcopy(self.data), None, self.seed)

    @cached_property
    def outcome(self) -> tuple[Hashable, ...]:
        """The columns that it scores."""
        return self.scored or self.data.schema.names

    @cached_property
    def numbers(self) -> Floats:
        """The training rows' real columns, shape (rows, real columns)."""
        return Cells.of(self.data).numbers.T

    @cached_property
    def integral(self) -> Integral:
        """Over the columns that it scores. Any others keep the values of one training row."""
        if len(self.outcome) > _MOST_INTEGRATED_COLUMNS:
            raise NotApplicableError(
                "It has too many columns to integrate; `compare` estimates that."
            )
        rng, schema = np.random.default_rng(self.seed), self.data.schema
        sets = (
            qmc.Sobol(len(self.outcome), seed=rng).random(_POINTS_PER_REPEAT)
            for _ in range(_REPEATS)
        )
        uniforms = np.vstack(list(sets)).clip(1e-12, 1 - 1e-12)
        rows = self.data.take(np.zeros(len(uniforms), dtype=np.int64)).with_attributes(index=None)
        cells, log_volumes = Cells.of(rows).repeat(1), np.full(len(rows), -log(_POINTS_PER_REPEAT))
        for name, uniform in zip(self.outcome, uniforms.T, strict=True):
            position = schema.position(name)
            states = len(categorical_part(schema).variables[position].states)
            # The whole part picks the state, and the rest is again uniform.
            codes, rest = np.divmod(uniform * states, 1)
            cells.codes[position], log_volumes = codes, log_volumes + log(states)
            if name in schema.real_names:
                line = schema.real_names.index(name)
                values = self.numbers[:, line]
                wide = t(_TAIL_FREEDOM, np.nanmean(values), _WIDENING * (np.nanstd(values) or 1))
                drawn = wide.ppf(rest.clip(1e-12))
                cells.numbers[line] = np.where(codes == 0, drawn, np.nan)
                log_volumes -= np.where(codes == 0, wide.logpdf(drawn), 0)
        filled = cells.to_dataset(schema)
        points = rows.with_fields(
            columns=filled.columns, measurements=rows.measurements | filled.measurements
        )
        # A model may take logarithms, and so give NaN where no row can be.
        scores = np.asarray(self.fitted.log_prob(points), dtype=np.float64)
        scores = np.where(np.isnan(scores), -np.inf, scores)
        return Integral(points, scores.reshape(_REPEATS, -1), log_volumes.reshape(_REPEATS, -1))

    def is_near(self, total: tuple[float, float], expected: float = 1.0) -> bool:
        """Whether an integral has a value, within its error and that of the scores."""
        ratio, error = total[0] / expected, total[1] / expected
        return abs(ratio - 1) <= _MASS_TOLERANCE + _ERRORS * error + self.room

    def require_joint(self) -> None:
        """Skip a property of joint distributions, if the model is conditional."""
        if self.scored:
            raise NotApplicableError("It is a conditional model.")

    def require_normalised(self) -> None:
        """Skip a property that would only repeat a fault in the total."""
        if integrates_to_one(self):
            raise NotApplicableError("It does not integrate to one.")


def integrates_to_one(subject: DensitySubject) -> str | None:
    """The density's integral is 1; if it is conditional, given the other cells of one row."""
    if not (subject.scores < np.inf).all():
        return "log_prob is NaN or infinite for some training rows; is a variance 0?"
    integral = subject.integral
    mean, error = total = integral.total()
    # An estimate can miss narrow peaks, in which case it is both low and vague.
    if error > _TOO_VAGUE * mean and (mean < 1 or subject.is_near(total)):
        raise NotApplicableError(f"Its integral is {mean:.2g}±{error:.1g}, which is too vague.")
    if subject.is_near(total):
        return None
    opening, schema = f"The density integrates to {mean:.4g}, not 1", subject.data.schema
    real = [schema.real_names.index(name) for name in subject.outcome if name in schema.real_names]
    scales = np.nanstd(subject.numbers[:, real], axis=0)
    constants = {(2 * pi) ** (power / 2) for count in (1, len(real)) for power in (count, -count)}
    constants.add((2 * pi) ** (max(len(real) - 1, 0) / 2))
    if any(subject.is_near(total, constant) for constant in constants):
        return f"{opening}: does its constant have ln(2 pi) / 2 once for each real column?"
    if subject.is_near(total, scales.prod()):
        return (
            f"{opening}, but to the product of the columns' deviations: the Jacobian of "
            "standardising them is missing."
        )
    for base, unit in ((2, "bits"), (10, "base-10 logarithms")):
        if subject.is_near(integral.total(log(base))):
            return f"{opening}: log_prob is in {unit}, where nats are expected."
    states = [len(schema[name].states) for name in subject.outcome if name not in schema.real_names]
    if states and subject.is_near(total, float(np.prod(states))):
        return f"{opening}: the categorical columns are dropped, or their tables are unnormalised."
    return (
        f"{opening}. If it transforms a column, is the Jacobian missing? Does each normal have "
        "half its log determinant, and do any weights sum to one?"
    )


def samples_follow_the_density(subject: DensitySubject) -> str | None:
    """Some bounded functions of a row have the same mean in a sample as under the density."""
    subject.require(Samples, "sample")
    subject.require_joint()
    subject.require_normalised()
    integral, sample = subject.integral, sampled(subject, _SAMPLES, subject.seed)
    pairs = zip(_features(subject, integral.points), _features(subject, sample), strict=True)
    for (hint, at_points), (_, in_sample) in pairs:
        expected, error = integral.mean_of(at_points)
        error = np.hypot(error, in_sample.std() / np.sqrt(_SAMPLES))
        if not abs(in_sample.mean() - expected) <= _MEAN_TOLERANCE + _ERRORS * error + subject.room:
            return f"Samples do not follow log_prob: {hint}"
    return None


def _features(subject: DensitySubject, rows: Dataset) -> Iterator[tuple[str, Floats]]:
    """Functions of a row, each with what a wrong mean suggests if the earlier ones are right."""
    cells, names = Cells.of(rows), rows.schema.real_names
    centres, scales = np.nanmean(subject.numbers, axis=0), np.nanstd(subject.numbers, axis=0)
    squashed = np.nan_to_num(np.tanh((cells.numbers.T - centres) / scales)).T
    states = [
        (variable.name, (codes == code) * 1.0)
        for variable, codes in zip(categorical_part(rows.schema), cells.codes, strict=True)
        for code in range(1, len(variable.states))
    ]
    for name, indicator in states:
        yield f"the states of {name!r} have other shares.", indicator
    for name, values in zip(names, squashed, strict=True):
        hint = (
            f"{name!r} has another centre or spread. Are components picked by their weights, is "
            "a variance used as a deviation, and is any transform undone?"
        )
        yield from ((hint, values), (hint, values**2))
    for one, other in combinations(range(len(names)), 2):
        hint = (
            f"the margins are right, but {names[one]!r} and {names[other]!r} are related "
            "otherwise. Does the sampler ignore correlations, or transpose its Cholesky factor?"
        )
        yield hint, squashed[one] * squashed[other]
    for name, indicator in states:
        hint = f"{name!r} is related otherwise to the numbers. Has each row a single component?"
        yield from ((hint, indicator * values) for values in squashed)


def integrates_out_blanks(subject: DensitySubject) -> str | None:
    """A row with an unobserved number scores the integral over that number."""
    subject.require_generated()
    subject.require_joint()
    if not traits_of(subject.model).fits_unobserved_cells:
        raise NotApplicableError("It does not set `fits_unobserved_cells`.")
    name, row = subject.data.schema.names[0], subject.data.take(np.arange(1))
    values = subject.numbers[:, 0]
    grid, step = np.linspace(-8, 8, 2001, retstep=True)
    line = row.take(np.zeros(len(grid), dtype=np.int64))
    scores = subject.fitted.log_prob(
        with_numbers(line, {name: values.mean() + values.std() * grid})
    )
    expected = log_sum_exp(np.nan_to_num(scores, nan=-np.inf), axis=0) + log(step * values.std())
    blank = with_numbers(row, {name: np.full(1, np.nan)})
    if abs(subject.fitted.log_prob(blank)[0] - expected) <= 2 * _SAME_NATS + subject.room:
        return None
    return "A row with an unobserved number does not score the integral over it; is it filled in?"


def follows_a_change_of_units(subject: DensitySubject) -> str | None:
    """In other units, scores shift by the Jacobian. A fit that depends on units is only doubted."""
    subject.require_generated()
    names = subject.data.schema.real_names
    columns = dict(zip(names, (subject.numbers * _UNITS).T, strict=True))
    other = subject.on(with_numbers(subject.data, columns, rebin=True))
    shift = -sum(
        log(unit) for name, unit in zip(names, _UNITS, strict=True) if name in subject.outcome
    )
    gap = float(np.abs(other.scores - subject.scores - shift).mean())
    if gap <= _SAME_NATS + subject.room:
        return None
    if shift and subject.is_same(other.scores, subject.scores):
        return "Scores stay the same in other units: the Jacobian of its scaling is missing."
    with suppress(NotApplicableError):
        if not integrates_to_one(subject) and (fault := integrates_to_one(other)):
            return f"In other units, it is no density. {fault}"
    raise DoubtError(
        f"In other units its scores are {gap:.2g} nats from where the Jacobian puts them. Is a "
        "regulariser, bandwidth, prior or start in the columns' own units?"
    )


def takes_counts_as_copies(subject: DensitySubject) -> str | None:
    """A row with a count has the effect of that many rows."""
    subject.require_generated()
    if not traits_of(subject.model).takes_weights:
        raise NotApplicableError("It does not set `takes_weights`, so it gets the copies.")
    first = subject.numbers[:, 0]
    data = subject.data.with_attributes(counts=np.where(first > np.quantile(first, 0.8), 5, 1))
    counted, copied = (
        subject.on(rows).fitted.log_prob(subject.probes) for rows in (data, data.expanded())
    )
    if subject.is_same(counted, copied):
        return None
    # Random starts and inner folds may differ between the two, but by less than the counts matter.
    is_nearer = np.abs(counted - copied).mean() < np.abs(counted - subject.scores).mean()
    if is_nearer and not traits_of(subject.model).is_deterministic:
        return None
    return "Counts give another fit than copies of rows. Does every sum use `data.frequencies`?"


def has_no_spike(subject: DensitySubject) -> str | None:
    """Where many rows share a value, the density there is no narrower than that value's cell."""
    subject.require_generated()
    real = [name for name in subject.data.schema.real_names if name in subject.outcome]
    if not real:
        raise NotApplicableError("It scores no real column.")
    values = subject.data.measurements[real[0]]
    # As with exact zeros, the repeated value lies apart from the others.
    is_repeated, repeated = np.arange(len(values)) % 3 == 0, values.min() - 2 * values.std()
    values = np.where(is_repeated, repeated, values)
    data = with_numbers(subject.data, {real[0]: values}, rebin=True)
    rows, step = data.take(np.flatnonzero(is_repeated)[:20]), Rounding.of(values).widest / 4
    advice = "Give each variance a floor that follows the column's rounding."
    try:
        below, at, above = (
            np.asarray(
                fitted.log_prob(with_numbers(rows, {real[0]: np.full(len(rows), repeated + move)}))
            )
            for fitted in [subject.on(data).fitted]
            for move in (-step, 0, step)
        )
    except (ArithmeticError, np.linalg.LinAlgError) as error:
        raise DoubtError(
            f"When a third of the rows share one value, it raises {error!r}. {advice}"
        ) from None
    if not np.median(at - np.fmax(below, above)) <= _SPIKE_NATS + subject.room:
        raise DoubtError(f"It collapses on a value that a third of the rows share. {advice}")
    return None


def is_fixed_point(subject: DensitySubject, trusted: Model | None) -> str | None:
    """One more step of EM gains little, or else the mixture at least has the data's moments."""
    subject.require_generated()
    subject.require_joint()
    data = measured(subject.seed, rows=2000)
    reference = DensitySubject(trusted, data, subject.seed)
    is_trusted = (
        checked(lambda: None if trusted and _shows_normals(reference) else "").grade is Grade.PASSES
    )
    if not (is_trusted or _shows_normals(subject)):
        raise NotApplicableError(
            "Neither it nor a trusted model shows `weights`, `means` and `covariances`."
        )
    if stops_early(subject):
        raise NotApplicableError("It stops early, or chooses its settings on validation rows.")
    subject.require_normalised()
    # Responsibilities matter where clusters overlap, but those can be cut to suit any weights.
    fits = [subject.on(data), subject.on(measured(subject.seed, rows=len(data), gap=_WIDE_GAP))]
    if fault := _em_fault(fits[0]) or _em_fault(fits[1]):
        return fault
    if _normals_of(fits[0]) is None:
        raise NotApplicableError(MOMENTS_ONLY)
    return None


def _em_fault(fit: DensitySubject) -> str | None:
    if (normals := _normals_of(fit)) is not None:
        return _step_fault(fit.numbers, *normals)
    # Every M-step gives the mixture each column's mean and variance.
    standard = (
        Cells.of(fit.integral.points).numbers.T - fit.numbers.mean(axis=0)
    ) / fit.numbers.std(axis=0)
    for name, values in zip(fit.data.schema.names, standard.T, strict=True):
        for power, moment in ((1, "mean"), (2, "variance")):
            found, error = fit.integral.mean_of(values**power)
            if abs(found - (power - 1)) > _MOMENT_GAP + _ERRORS * error + fit.room:
                return (
                    f"Its {moment} of {name!r} differs from the data's, which any M-step matches. "
                    f"{M_STEP_HINT}"
                )
    return None


def _shows_normals(subject: DensitySubject) -> bool:
    return isinstance(subject.fitted, HasNormals) and is_mixture(subject)


def _normals_of(subject: DensitySubject) -> tuple[Floats, Floats, Floats] | None:
    """The weights, means and full covariances that a fit shows, if they give its scores."""
    if not _shows_normals(subject):
        return None
    fitted, rows = subject.fitted, Cells.of(subject.probes).numbers.T
    weights, means, shown = (
        np.asarray(part, dtype=np.float64)
        for part in (fitted.weights, fitted.means, fitted.covariances)
    )
    # With as many components as columns, variances have the shape of one tied matrix.
    for read in (lambda: shown, lambda: shown.reshape(len(weights), -1, 1) * np.eye(rows.shape[1])):
        with suppress(ValueError):
            covariances = np.broadcast_to(read(), (*means.shape, rows.shape[1]))
            scores = log_sum_exp(_log_terms(rows, weights, means, covariances), axis=1)
            if np.allclose(scores, subject.scores, rtol=0, atol=1e-3):
                return weights, means, covariances
    return None


def _log_terms(rows: Floats, weights: Floats, means: Floats, covariances: Floats) -> Floats:
    factors = map(Covariance.from_cholesky, np.linalg.cholesky(covariances))
    normals = map(multivariate_normal, means, factors)
    return np.log(weights) + np.column_stack([normal.logpdf(rows) for normal in normals])


def _step_fault(rows: Floats, weights: Floats, means: Floats, covariances: Floats) -> str | None:
    """Take one step within the narrowest family of covariances that holds the fit's."""
    terms = _log_terms(rows, weights, means, covariances)
    shares, identity = softmax(terms, axis=1).T, np.eye(rows.shape[1])
    if shares.sum(axis=1).min() < 5 * len(identity):
        raise DoubtError(f"A component has lost nearly all of its rows. {M_STEP_HINT}")
    due = shares.mean(axis=1)
    centres = np.array([np.average(rows, axis=0, weights=own) for own in shares])
    spreads = np.array([np.cov(rows.T, aweights=own, bias=True) for own in shares])
    if np.allclose(covariances, covariances[0]):
        spreads[:] = np.tensordot(due, spreads, 1)
    if np.allclose(covariances, covariances * identity):
        spreads *= identity
    if np.allclose(covariances, covariances[:, :1, :1] * identity):
        spreads = np.einsum("kii->k", spreads)[:, None, None] * identity / len(identity)
    after = _log_terms(rows, due, centres, spreads)
    reached = log_sum_exp(terms, axis=1).mean()
    if (gain := log_sum_exp(after, axis=1).mean() - reached) > _STEP_GAIN:
        return f"One more M-step gains {gain:.3f} nats per row. {M_STEP_HINT}"
    # Components that are all alike are a fixed point too, which a poor start can also reach.
    one = multivariate_normal(due @ means, np.tensordot(due, covariances, 1))
    if len(weights) > 1 and reached - one.logpdf(rows).mean() < _STEP_GAIN:
        raise DoubtError(f"Its components are all alike, on a table of two clusters. {M_STEP_HINT}")
    return None


DENSITY_PROPERTIES: dict[str, Callable[[DensitySubject], str | None]] = {
    INTEGRATES: integrates_to_one,
    **{f"{name} on real columns": holds for name, holds in GENERAL_PROPERTIES.items()},
    "samples follow the density": samples_follow_the_density,
    "integrates out blanks": integrates_out_blanks,
    "follows a change of units": follows_a_change_of_units,
    "takes counts as copies": takes_counts_as_copies,
    "has no spike on a repeated value": has_no_spike,
}
