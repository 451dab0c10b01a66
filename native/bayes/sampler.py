"""The native sampler of the Bayesian latent-class model: its warm-up, and the loop that draws.

The module `moves` defines the posterior and the two moves on it. A chain starts with Gibbs sweeps.
If its warm-up shows that those mix slowly, it adds a Hamiltonian trajectory to each draw, or where
trajectories would cost too much, more sweeps.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from samefold.data.distinct import DistinctRows, distinct_rows
from samefold.data.schema import Floats, Ints, Schema
from samefold.errors import LimitError
from samefold.latent_class.draws import MixtureDraws, Point
from samefold.latent_class.posterior import MixtureSampler, RunChain
from samefold.latent_class.real_columns import (
    NO_REAL_COLUMNS,
    PRECISION_RATE,
    PRECISION_SHAPE,
    RealColumns,
)
from samefold.native.bayes.moves import (
    Dynamics,
    Target,
    Workspace,
    evaluate,
    gibbs,
    new_workspace,
    trajectory,
)
from samefold.native.kernels.jit import allocating_kernel
from samefold.numerics import safe_log, softmax_within

# The numbers in this module are rules of thumb, not tuned by any recorded measurement.
# Indicators take a byte each, so this is 1 GiB.
MAX_INDICATORS = 2**30
# The metric is a dense matrix, so the cost of a leapfrog step grows with the square of this.
_MAX_HAMILTONIAN_PARAMETERS = 1000
# The warm-up's windows, as fractions of it. The first has only Gibbs sweeps, and shows how well
# they mix. Each later one may set the metric anew, and then adapts the step size to it.
_FIRST_WINDOW, _LATER_WINDOWS = 0.3, (0.1, 0.2, 0.4)
# Above this lag-one autocorrelation, sweeps mix slowly enough to be worth more work per draw.
_SLOW_MIXING = 0.6
# The step size adapts towards this acceptance rate. A higher one needs more, smaller steps.
_TARGET_ACCEPTANCE = 0.8
# Step size times steps. If the posterior is normal and the metric fits it, a trajectory of length
# pi / 2 gives an independent draw. A longer one also crosses what the metric underestimates.
_TRAJECTORY_LENGTH = 2.5
# Limits on the cost of a draw: leapfrog steps beside sweeps, steps with no sweeps, and sweeps.
_MAX_STEPS, _MAX_STEPS_ALONE, _MAX_SWEEPS = 20, 100, 8
# The metric is summed over blocks of rows. Larger ones take more memory and fewer NumPy calls.
_ROWS_PER_BLOCK = 2048


@dataclass(frozen=True, kw_only=True)
class BayesianMixture(MixtureSampler):
    """Bayesian latent classes, sampled by Gibbs sweeps and Hamiltonian trajectories.

    Columns are independent within each class. The class weights, and each class's table of each
    categorical column, have symmetric Dirichlet priors. A real column is normal within each class,
    under a weak prior that is scaled from the training rows. `pymc.mixture` samples the same model.

    Args:
        k: Number of latent classes.
        alpha: Dirichlet prior per cell of each class's tables.
        concentration: Dirichlet prior per class weight.
        draws: Draws kept per chain.
        tune: Warm-up steps per chain.
        chains: Number of chains.
        scouts: Short chains that look for the best modes to start from; 0 starts at random.

    Returns:
        `fit` returns a `MixturePosterior`, which holds the draws and their diagnostics. It scores
        a row by the log of its mean likelihood over the draws.

    Example:
        >>> import samefold as sf
        >>> import pandas as pd
        >>> frame = pd.DataFrame([[0, 0, 0]] * 140 + [[1, 1, 1]] * 60, columns=["a", "b", "c"])
        >>> fitted = sf.native.BayesianMixture(k=2).fit(frame)
        >>> fitted.weights.round(1).tolist()
        [0.7, 0.3]
        >>> fitted.warnings
        []

    References:
        Diebolt and Robert (1994), "Estimation of Finite Mixture Distributions through Bayesian
        Sampling".
        Neal (2011), "MCMC Using Hamiltonian Dynamics".
    """

    def prepare(self, schema: Schema) -> None:
        """Load the kernels by running a tiny chain."""
        rows = distinct_rows(np.array([[0, 1]], dtype=np.int16))
        run = self.chain_runner(Schema.from_states({0: (0, 1)}), rows)
        run(Point(np.full(2, 0.5), np.full((2, 2), 0.5)), 20, 2, 0)

    def chain_runner(
        self, schema: Schema, rows: DistinctRows, real: RealColumns = NO_REAL_COLUMNS
    ) -> RunChain:
        """A function that runs one chain on these rows. Threads may call it at once."""
        return Sampler(schema, rows, real, self.alpha, self.concentration).run


class _Statistics(NamedTuple):
    """What is recorded of each draw, under ArviZ's names. Each field has shape (draws,).

    Attributes:
        lp: The log posterior density, up to a constant.
        acceptance_rate: The trajectory's probability of acceptance, or 1 if there was none.
        n_steps: Its number of leapfrog steps.
        diverging: Whether it diverged.
    """

    lp: Floats
    acceptance_rate: Floats
    n_steps: Ints
    diverging: NDArray[np.bool_]


class Sampler:
    """A posterior in the kernels' form, on which any number of chains can run."""

    def __init__(
        self,
        schema: Schema,
        rows: DistinctRows,
        real: RealColumns,
        alpha: float,
        concentration: float,
    ) -> None:
        sizes, self._first_state = schema.cardinalities, schema.first_state
        if len(rows.counts) * int(sizes.sum()) > MAX_INDICATORS:
            raise LimitError(
                f"{len(rows.counts):,} distinct rows times {sizes.sum():,} states is past the "
                f"limit of {MAX_INDICATORS:,}. Use fewer `columns`, or a sample of the rows."
            )
        # Each column's commonest state is its reference. States are numbered across all columns.
        commonest = [
            np.bincount(codes + 1, rows.counts, size + 1)[1:].argmax()
            for codes, size in zip(rows.columns, sizes, strict=True)
        ]
        self._references = self._first_state[:-1] + commonest
        self._features = np.delete(np.arange(sizes.sum()), self._references)
        self._owners = np.repeat(np.arange(len(sizes)), sizes - 1)
        gaps = np.flatnonzero(rows.columns.min(axis=1) < 0)
        columns = [*self._owners, *gaps]
        codes = [*(self._features - self._first_state[self._owners]), *[-1] * len(gaps)]
        indicators = np.empty((len(columns), len(rows.counts)), dtype=np.uint8)
        for line, column, code in zip(indicators, columns, codes, strict=True):
            line[:] = rows.columns[column] == code
        first = self._first_state - np.arange(len(sizes) + 1)
        self._target = Target(
            first,
            indicators,
            gaps,
            rows.counts * 1.0,
            alpha,
            concentration,
            numbers=np.ascontiguousarray(real.numbers),
            mean_precisions=real.reaches**-2,
            least_variances=real.floors**2,
            shape=PRECISION_SHAPE,
            rate=PRECISION_RATE,
        )
        # The lines of a position that hold the means, and the logs of the excess variances.
        self._mean_lines = len(self._features) + 2 * np.arange(len(real.numbers))
        self._variance_lines = self._mean_lines + 1
        self._has_fractions = bool((rows.counts % 1).any())

    def run(self, start: Point, tune: int, draws: int, seed: int) -> MixtureDraws:
        """One chain: `tune` steps of warm-up from `start`, and then the draws that are kept.

        A sweep gives each observation a class, so it needs whole counts. With weighted rows, the
        first window of warm-up sweeps over rounded counts, and the rest uses trajectories alone.
        """
        rng, target, position = np.random.default_rng(seed), self._target, self._position(start)
        k, size = position.shape[1], position.size
        if self._has_fractions:
            if size > _MAX_HAMILTONIAN_PARAMETERS:
                raise LimitError(
                    f"With weights, the native sampler takes {_MAX_HAMILTONIAN_PARAMETERS:,} "
                    f"parameters; this model has {size:,}. Lower `k`, or use pymc.mixture."
                )
            # Rounding up or down at random keeps each row's expected count.
            rounded = np.floor(target.counts + rng.random(len(target.counts)))
            target = target._replace(counts=rounded.clip(min=1e-9))
        space = new_workspace(target, k)
        dynamics = Dynamics(np.empty((0, 0)), position.copy(), position.copy(), np.empty(size))
        # The best step size shrinks with the fourth root of the dimension (Neal, 2011).
        step, sweeps = 0.8 * size**-0.25, 1

        def advance(count: int, adapt: bool) -> tuple[Floats, _Statistics]:
            nonlocal step
            out = np.empty((count, *position.shape))
            stats = _Statistics(*(np.zeros(count, kind) for kind in (float, float, int, bool)))
            step = _advance(target, position, space, dynamics, step, sweeps, adapt, rng, out, stats)
            return out, stats

        def warm_up(fraction: float) -> Floats:
            """Run one window of warm-up, and return the positions of its later half."""
            half = max(2, round(fraction * tune / 2))
            return advance(2 * half, adapt=True)[0][half:]

        recent = warm_up(_FIRST_WINDOW)
        is_slow = k > 1 and _autocorrelation(recent) > _SLOW_MIXING
        if self._has_fractions:
            target, sweeps = self._target, 0
        for fraction in _LATER_WINDOWS:
            # A metric that fits badly makes the step size collapse. More sweeps then do better.
            reaches = step * _MAX_STEPS > _TRAJECTORY_LENGTH
            is_wanted = not sweeps or (is_slow and reaches and size <= _MAX_HAMILTONIAN_PARAMETERS)
            scale = self._scale(recent.mean(axis=0), space) if is_wanted else np.eye(0)
            dynamics = dynamics._replace(scale=scale)
            recent = warm_up(fraction)
        if (correlation := _autocorrelation(recent)) > _SLOW_MIXING and not dynamics.scale.size:
            sweeps = min(_MAX_SWEEPS, round(1 / (1 - correlation)))
        positions, stats = advance(draws, adapt=False)
        by_name = {name: values[None] for name, values in stats._asdict().items()}
        return self._draws(positions, by_name)

    def _position(self, point: Point) -> Floats:
        """A point in the coordinates of `moves`, shape (lines, k)."""
        log_profiles, log_weights = safe_log(point.profiles.T), safe_log(point.weights)
        logits = log_profiles[self._features] - log_profiles[self._references[self._owners]]
        log_excess = safe_log(point.deviations**2 - self._target.least_variances)
        normals = np.stack([point.means.T, log_excess.T], axis=1).reshape(-1, len(log_weights))
        return np.ascontiguousarray(np.vstack([logits, normals, log_weights - log_weights[0]]))

    def _draws(self, positions: Floats, stats: dict[str, np.ndarray]) -> MixtureDraws:
        """Positions of shape (draws, lines, k) as one chain."""
        by_class = positions.transpose(0, 2, 1)
        logits = np.zeros((*by_class.shape[:2], self._first_state[-1]))
        logits[..., self._features] = by_class[..., : len(self._features)]
        weights = softmax_within(positions[:, -1], np.array([0, positions.shape[2]]))
        profiles = softmax_within(logits, self._first_state)
        variances = self._target.least_variances + np.exp(by_class[..., self._variance_lines])
        means, deviations = by_class[..., self._mean_lines], np.sqrt(variances)
        return MixtureDraws(weights[None], profiles[None], stats, means[None], deviations[None])

    def _scale(self, position: Floats, space: Workspace) -> Floats:
        """The `Dynamics.scale` for a position: a square root of the inverse Fisher information.

        The information is estimated as the sum over rows of count * score score', plus a diagonal
        for the prior. A row's score is the gradient of its log-likelihood:

            score[f, z]  = P(z | row) * ([the row has f] - P(f | z))    or 0 if f is unobserved
            score[-1, z] = P(z | row) - weight[z]

        and for a number that lies r deviations from its class's mean, or 0 for no number:

            score[m, z]     = P(z | row) * r / deviation
            score[m + 1, z] = P(z | row) * (r^2 - 1) / 2 * (1 - least variance / variance)

        A class that sits on one repeated value has r = 0, yet its mean is well known. So the
        diagonal also gets what the mean's exact curvature adds to that estimate, if it is positive:
        the sum over rows of count * P(z | row) * (1 - r^2) / variance.
        """
        target, point = self._target, self._draws(position[None], {}).at(0, 0)
        evaluate(target, position, space)
        features, deviations = len(self._features), point.deviations.T[..., None]
        shares, means = point.profiles[:, self._features].T[..., None], point.means.T[..., None]
        above_least = 1 - target.least_variances[:, None, None] / deviations**2
        prior, curvatures = np.full(position.shape, target.alpha / 2), np.zeros(means.shape[:2])
        prior[self._mean_lines] = target.mean_precisions[:, None]
        prior[self._variance_lines] = target.shape
        prior[-1] = target.concentration / 2
        information = np.diag(prior.ravel())
        for start in range(0, len(target.counts), _ROWS_PER_BLOCK):
            block = slice(start, start + _ROWS_PER_BLOCK)
            counts, marks = target.counts[block], target.indicators[:, block]
            responsibilities = space.responsibilities[:, block] / counts
            observed = np.ones((len(target.first), len(counts)))
            observed[target.gap_columns] -= marks[features:]
            scores = np.empty((*position.shape, len(counts)))
            scores[:features] = marks[:features, None] - shares * observed[self._owners, None]
            if len(target.numbers):
                distances = (target.numbers[:, None, block] - means) / deviations
                surpluses = np.nan_to_num(distances**2 - 1)
                scores[self._mean_lines] = np.nan_to_num(distances) / deviations
                scores[self._variance_lines] = surpluses / 2 * above_least
                curvatures -= (responsibilities * surpluses / deviations**2) @ counts
            scores[:-1] *= responsibilities
            scores[-1] = responsibilities - point.weights[:, None]
            scores[-1, 0] = 0
            flat = scores.reshape(position.size, -1) * np.sqrt(counts)
            information += flat @ flat.T
        of_means = np.arange(position.size).reshape(position.shape)[self._mean_lines]
        information[of_means, of_means] += curvatures.clip(min=0)
        scale = np.linalg.inv(np.linalg.cholesky(information)).T.copy()
        scale[position.size - position.shape[1]] = 0  # The weights' reference stays at 0.
        return scale


def _autocorrelation(positions: Floats) -> float:
    """The largest lag-one autocorrelation of any parameter, capped at 0.99."""
    centred = (positions - positions.mean(axis=0)).reshape(len(positions), -1)
    lagged = (centred[1:] * centred[:-1]).sum(axis=0) / ((centred**2).sum(axis=0) + 1e-300)
    return min(0.99, float(lagged.max()))


@allocating_kernel
def _advance(
    target: Target,
    position: Floats,
    space: Workspace,
    dynamics: Dynamics,
    step_size: float,
    sweeps: int,
    adapt: bool,
    rng: np.random.Generator,
    out: Floats,
    stats: _Statistics,
) -> float:
    """Fill `out`, shape (draws, lines, k), and `stats`. Returns the new step size.

    Each draw moves `position` by `sweeps` Gibbs sweeps, and then by one trajectory if `dynamics`
    has a metric. With `adapt`, the log of the step size moves by gain * (acceptance - target) after
    each trajectory, where the gain falls as the window goes on.
    """
    for draw in range(len(out)):
        # A sweep computes the density at its start, which is that of the previous draw.
        if sweeps:
            density = gibbs(target, position, space, rng)
        else:
            density = evaluate(target, position, space)
        if draw:
            stats.lp[draw - 1] = density
        for _ in range(sweeps - 1):
            gibbs(target, position, space, rng)
        stats.acceptance_rate[draw] = 1.0
        if dynamics.scale.size:
            for index in range(len(dynamics.momentum)):
                dynamics.momentum[index] = rng.standard_normal()
            # Varying the step size keeps trajectories from falling into a cycle.
            jittered = step_size * (0.7 + 0.6 * rng.random())
            max_steps = _MAX_STEPS if sweeps else _MAX_STEPS_ALONE
            stats.n_steps[draw] = min(max_steps, int(_TRAJECTORY_LENGTH / step_size) + 1)
            stats.acceptance_rate[draw], stats.diverging[draw] = trajectory(
                target, position, space, dynamics, jittered, stats.n_steps[draw], rng.random()
            )
            if adapt:
                excess = stats.acceptance_rate[draw] - _TARGET_ACCEPTANCE
                step_size = min(1.0, step_size * np.exp(excess * 1.5 / (draw + 5) ** 0.7))
        for line in range(len(position)):
            for component in range(position.shape[1]):
                out[draw, line, component] = position[line, component]
    stats.lp[-1] = evaluate(target, position, space)
    return step_size
