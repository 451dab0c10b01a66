"""The two moves of the native sampler. Each leaves the posterior unchanged.

A Gibbs sweep draws each row's class, and then the parameters given those classes. It copes
with the skewed posteriors of rare cells, but moves slowly where classes overlap. A Hamiltonian
trajectory sums the classes out, so overlap does not hold it back.

Each column has a *reference* state, and its other states are *features*. A *position* holds all
parameters, free of bounds, with shape (features + 2 real columns + 1, k). Its lines are logits, but
for the two of each real column c, which start at m = features + 2 c:

    position[f, z]     = ln P(f | class z) - ln P(reference of f's column | class z)
    position[m, z]     = the mean of c in class z
    position[m + 1, z] = ln (the variance of c in class z - c's least variance)
    position[-1, z]    = ln weight[z] - ln weight[0]

In these coordinates, with the Jacobian included, the log posterior density is a constant plus

    sum over rows of count * ln sum over z of weight[z] * p(row's observed cells | z)
    + concentration * sum over z of ln weight[z]
    + alpha * sum over z and all states s of ln P(s | z)
    + sum over z and real columns of position[m + 1, z] - mean_precision * mean^2 / 2
                                     - (shape + 1) * ln variance - rate / variance
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from samefold.data.schema import Floats, Ints
from samefold.native.kernels.elementary import exp, log
from samefold.native.kernels.jit import allocating_kernel, vector_kernel

# These are rules of thumb, not tuned by any recorded measurement.
# A trajectory has diverged, and is abandoned, once its energy has risen by this much.
_DIVERGENCE = 1000.0
# Up to this many copies of a row draw their classes one by one. More copies share k - 1 binomial
# draws, which each cost more.
_MAX_COPIES_DRAWN_SINGLY = 12
# A binomial draw by inversion takes about as many steps as its mean, so a larger one is split.
_MAX_INVERTED_MEAN = 30


class Target(NamedTuple):
    """The distinct rows and the priors, which define the posterior.

    Attributes:
        first: Column c has the features `first[c]` to `first[c + 1]`; a constant column has none.
        indicators: A line for each feature that marks the rows which have it, and then a line for
            each of `gap_columns` that marks the rows where it is unobserved; shape (lines, rows).
        gap_columns: The columns with unobserved cells.
        counts: How often each row occurs.
        alpha: The Dirichlet prior per table cell.
        concentration: The Dirichlet prior per weight.
        numbers: In standard units, with NaN for no number; shape (real columns, rows).
        mean_precisions: Of the normal prior of each real column's means, which is centred on 0.
        least_variances: Each real column's.
        shape: Of the Gamma prior of 1 / variance, which is cut off at the least variance.
        rate: Of the same prior.
    """

    first: Ints
    indicators: NDArray[np.uint8]
    gap_columns: Ints
    counts: Floats
    alpha: float
    concentration: float
    numbers: Floats
    mean_precisions: Floats
    least_variances: Floats
    shape: float
    rate: float


class Workspace(NamedTuple):
    """One chain's scratch space.

    Attributes:
        responsibilities: P(class | row) times the row's count, shape (k, rows). A Gibbs sweep
            replaces them by the counts that it draws.
        row_max: Each row's largest ln P(row, class), shape (rows,).
        row_scale: What normalises each row's responsibilities, shape (rows,).
        log_weights: The logs of the class weights, shape (k,).
        log_normalisers: -ln P(reference state | class), shape (columns, k).
        line_counts: The responsibilities summed over each indicator's rows, shape (lines, k).
        class_counts: The responsibilities summed over all rows, shape (k,).
    """

    responsibilities: Floats
    row_max: Floats
    row_scale: Floats
    log_weights: Floats
    log_normalisers: Floats
    line_counts: Floats
    class_counts: Floats


class Dynamics(NamedTuple):
    """A trajectory's metric and scratch space. Below, `size` is the size of a position.

    Attributes:
        scale: A matrix S for which S S' approximates the posterior's covariance, shape
            (size, size). It is empty while the chain makes no trajectories.
        proposal: The position along the trajectory.
        gradient: The gradient of the log density there, in the shape of a position.
        momentum: Shape (size,).
    """

    scale: Floats
    proposal: Floats
    gradient: Floats
    momentum: Floats


def new_workspace(target: Target, k: int) -> Workspace:
    """Scratch space for a chain with k classes."""
    lines, rows = target.indicators.shape
    return Workspace(
        responsibilities=np.empty((k, rows)),
        row_max=np.empty(rows),
        row_scale=np.empty(rows),
        log_weights=np.empty(k),
        log_normalisers=np.empty((len(target.first) - 1, k)),
        line_counts=np.empty((lines, k)),
        class_counts=np.empty(k),
    )


@vector_kernel
def evaluate(target: Target, position: Floats, space: Workspace) -> float:
    """Return the log posterior density, and fill `space` with all but its counts.

    ln P(row, z) starts as that of a row in which every column has its reference state. Each of the
    row's features adds its logit, and each unobserved cell takes its column's term out again:

        ln P(row, z) = ln weight[z] - sum over columns c of log_normalisers[c, z]
                       + sum over the row's features f of position[f, z]
                       + sum over its unobserved columns c of log_normalisers[c, z]
                       + sum over its numbers of their normal log densities, less a constant
    """
    features, k = target.first[-1], position.shape[1]
    row_max, row_scale, log_normalisers = space.row_max, space.row_scale, space.log_normalisers
    density, weights_normaliser = 0.0, _log_one_plus_sum(position[-1, 1:])
    for component in range(k):
        base = position[-1, component] - weights_normaliser
        space.log_weights[component] = base
        density += target.concentration * base
        for column in range(len(target.first) - 1):
            start, stop = target.first[column], target.first[column + 1]
            log_normalisers[column, component] = _log_one_plus_sum(position[start:stop, component])
            base -= log_normalisers[column, component]
            density -= target.alpha * (stop - start + 1) * log_normalisers[column, component]
        log_joint = space.responsibilities[component]
        for row in range(len(log_joint)):
            log_joint[row] = base
        for line in range(len(target.indicators)):
            if line < features:
                change = position[line, component]
                density += target.alpha * change
            else:
                change = log_normalisers[target.gap_columns[line - features], component]
            marks = target.indicators[line]
            for row in range(len(log_joint)):
                log_joint[row] += change if marks[row] else 0.0
        for column in range(len(target.numbers)):
            density += _add_normal(target, position, column, component, log_joint)
        for row in range(len(log_joint)):
            row_max[row] = max(row_max[row], log_joint[row]) if component else log_joint[row]
            row_scale[row] = 0.0

    # A softmax over the classes, in place. `row_scale` first sums its terms, and is then inverted.
    for component in range(k):
        terms = space.responsibilities[component]
        for row in range(len(terms)):
            terms[row] = exp(terms[row] - row_max[row])
            row_scale[row] += terms[row]
    for row in range(len(row_scale)):
        density += target.counts[row] * (row_max[row] + log(row_scale[row]))
        row_scale[row] = target.counts[row] / row_scale[row]
    for component in range(k):
        terms = space.responsibilities[component]
        for row in range(len(terms)):
            terms[row] *= row_scale[row]
    return density


@allocating_kernel
def gibbs(target: Target, position: Floats, space: Workspace, rng: np.random.Generator) -> float:
    """Redraw `position` in place, and return the log density before the sweep.

        a row's counts by class  ~ Multinomial(its count, P(class | row))
        the weights              ~ Dirichlet(concentration + class counts)
        each table of each class ~ Dirichlet(alpha + the class's counts of the column's states)
        each normal of each class, as `_redraw_normal` says

    A Dirichlet draw is a normalised vector of Gamma draws, so its logits are differences of their
    logs. The counts of the rows must be whole numbers.
    """
    density = evaluate(target, position, space)
    k = position.shape[1]
    responsibilities, drawn = space.responsibilities, np.zeros(k)
    for row in range(len(target.counts)):
        count = int(target.counts[row])
        if count <= _MAX_COPIES_DRAWN_SINGLY:
            for _ in range(count):
                remaining, chosen = rng.random() * count, 0
                for component in range(k - 1):
                    remaining -= responsibilities[component, row]
                    chosen += remaining >= 0
                drawn[chosen] += 1
        else:
            remaining = float(count)
            for component in range(k - 1):
                probability = min(1.0, responsibilities[component, row] / max(remaining, 1e-300))
                drawn[component] = taken = _binomial(rng, count, probability)
                count -= taken
                remaining -= responsibilities[component, row]
            drawn[k - 1] = count
        for component in range(k):
            responsibilities[component, row] = drawn[component]
            drawn[component] = 0.0
    _sum_responsibilities(target, space)

    for component in range(k):
        shape = space.class_counts[component] + target.concentration
        position[-1, component] = _log_gamma(rng, shape)
        for column in range(len(target.first) - 1):
            start, stop = target.first[column], target.first[column + 1]
            reference_count = _observed_count(target, space, column, component)
            for line in range(start, stop):
                reference_count -= space.line_counts[line, component]
            reference = _log_gamma(rng, reference_count + target.alpha)
            for line in range(start, stop):
                shape = space.line_counts[line, component] + target.alpha
                position[line, component] = _log_gamma(rng, shape) - reference
        for column in range(len(target.numbers)):
            _redraw_normal(target, position, space, column, component, rng)
    for component in range(k - 1, -1, -1):
        position[-1, component] -= position[-1, 0]
    return density


@vector_kernel
def trajectory(
    target: Target,
    position: Floats,
    space: Workspace,
    dynamics: Dynamics,
    step_size: float,
    steps: int,
    uniform: float,
) -> tuple[float, bool]:
    """One move of Hamiltonian Monte Carlo (Neal, 2011), which updates `position` if it is accepted.

    The caller draws `dynamics.momentum` from a standard normal, and `uniform` from 0 to 1. With S
    for `dynamics.scale`, the leapfrog integrator alternates

        momentum += step_size * S' gradient       halved at the first and last positions
        proposal += step_size * S momentum        `steps` times

    The energy is |momentum|^2 / 2 minus the log density. The proposal is accepted with probability
    min(1, exp(-the rise in energy)).

    Returns:
        That probability, and whether the trajectory diverged.
    """
    scale, momentum, size = dynamics.scale, dynamics.momentum, len(dynamics.momentum)
    proposal, gradient, current = dynamics.proposal.flat, dynamics.gradient.flat, position.flat
    for index in range(size):
        proposal[index] = current[index]
    start_energy = energy_rise = 0.0
    for step in range(steps + 1):
        if step > 0:
            for index in range(size):
                line, velocity = scale[index], 0.0
                for other in range(size):
                    velocity += line[other] * momentum[other]
                proposal[index] += step_size * velocity
        density = _gradient(target, dynamics.proposal, space, dynamics.gradient)
        if step == 0:
            start_energy = _kinetic_energy(momentum) - density
        duration = step_size if 0 < step < steps else step_size / 2
        for index in range(size):
            line, impulse = scale[index], gradient[index] * duration
            for other in range(size):
                momentum[other] += impulse * line[other]
        energy_rise = _kinetic_energy(momentum) - density - start_energy
        if not energy_rise < _DIVERGENCE:  # NaN counts as a divergence too.
            return 0.0, True
    acceptance = min(1.0, np.exp(-energy_rise))
    if uniform < acceptance:
        for index in range(size):
            current[index] = proposal[index]
    return acceptance, False


@vector_kernel
def _gradient(target: Target, position: Floats, space: Workspace, out: Floats) -> float:
    """Return the log density, and fill `out`, shaped as `position`, with its gradient.

    Each entry is the count of its outcome, prior included, minus the count that the position
    expects. For a feature f of a column with m states, observed in n[z] rows of class z:

        out[f, z]  = line_counts[f, z] + alpha - (n[z] + m * alpha) * P(f | z)
        out[-1, z] = class_counts[z] + concentration - (all rows + k * concentration) * weight[z]

    The logit of the first weight is fixed, so out[-1, 0] is 0. For a real column, with the sums
    of `_residual_sums`:

        out[m, z]     = residuals / variance - mean_precision * mean
        out[m + 1, z] = 1 + exp(position[m + 1, z]) / variance
                            * ((rate + squares / 2) / variance - (shape + 1 + count / 2))
    """
    density = evaluate(target, position, space)
    _sum_responsibilities(target, space)
    k, grand_total = position.shape[1], 0.0
    for component in range(k):
        grand_total += space.class_counts[component] + target.concentration
        for column in range(len(target.first) - 1):
            start, stop = target.first[column], target.first[column + 1]
            observed = _observed_count(target, space, column, component)
            total = observed + target.alpha * (stop - start + 1)
            for line in range(start, stop):
                log_normaliser = space.log_normalisers[column, component]
                expected = total * exp(position[line, component] - log_normaliser)
                out[line, component] = space.line_counts[line, component] + target.alpha - expected
        for column in range(len(target.numbers)):
            line, mean, variance = _normal(target, position, column, component)
            count, residuals, squares = _residual_sums(target, space, column, component, mean)
            out[line, component] = residuals / variance - target.mean_precisions[column] * mean
            slope = (target.rate + squares / 2) / variance - (target.shape + 1 + count / 2)
            out[line + 1, component] = 1 + np.exp(position[line + 1, component]) / variance * slope
    for component in range(k):
        expected = grand_total * exp(space.log_weights[component])
        excess = space.class_counts[component] + target.concentration - expected
        out[-1, component] = excess if component else 0.0
    return density


@vector_kernel
def _normal(
    target: Target, position: Floats, column: int, component: int
) -> tuple[int, float, float]:
    """A real column's first line in a position, and a class's mean and variance there."""
    line = target.first[-1] + 2 * column
    variance = target.least_variances[column] + np.exp(position[line + 1, component])
    return line, position[line, component], variance


@vector_kernel
def _add_normal(
    target: Target, position: Floats, column: int, component: int, log_joint: Floats
) -> float:
    """Add one normal's log density to each row that has a number, and return its log prior."""
    line, mean, variance = _normal(target, position, column, component)
    numbers, log_variance, precision = target.numbers[column], np.log(variance), 1 / variance
    for row in range(len(log_joint)):
        term = (log_variance + precision * (numbers[row] - mean) ** 2) / 2
        log_joint[row] -= 0.0 if np.isnan(numbers[row]) else term
    of_variance = (target.shape + 1) * log_variance + target.rate * precision
    of_mean = target.mean_precisions[column] * mean**2 / 2
    return float(position[line + 1, component] - of_variance - of_mean)


@vector_kernel
def _residual_sums(
    target: Target, space: Workspace, column: int, component: int, mean: float
) -> tuple[float, float, float]:
    """A class's count of a column's numbers, and its sums of number - mean and of their squares."""
    numbers, responsibilities = target.numbers[column], space.responsibilities[component]
    count = residuals = squares = 0.0
    for row in range(len(numbers)):
        is_blank = np.isnan(numbers[row])
        residual = 0.0 if is_blank else numbers[row] - mean
        count += 0.0 if is_blank else responsibilities[row]
        residuals += responsibilities[row] * residual
        squares += responsibilities[row] * residual * residual
    return count, residuals, squares


@allocating_kernel
def _redraw_normal(
    target: Target,
    position: Floats,
    space: Workspace,
    column: int,
    component: int,
    rng: np.random.Generator,
) -> None:
    """Draw a class's variance given its mean, and then its mean, from `_residual_sums`.

        1 / variance ~ Gamma(shape + count / 2, rate + squares / 2), cut off as the prior is
        mean         ~ Normal(the sum of the numbers / (variance * precision), 1 / precision)

    where precision = mean_precision + count / variance.
    """
    line, mean, _ = _normal(target, position, column, component)
    count, residuals, squares = _residual_sums(target, space, column, component, mean)
    least = target.least_variances[column]
    excess = _excess_variance(rng, target.shape + count / 2, target.rate + squares / 2, least)
    precision = target.mean_precisions[column] + count / (least + excess)
    centre = (count * mean + residuals) / ((least + excess) * precision)
    position[line, component] = centre + rng.standard_normal() / np.sqrt(precision)
    position[line + 1, component] = np.log(excess)


@allocating_kernel
def _excess_variance(rng: np.random.Generator, shape: float, rate: float, least: float) -> float:
    """An exact draw of variance - least, where 1 / variance ~ Gamma(shape, rate) below 1 / least.

    Where the cut keeps a good part of the Gamma, draws are repeated until one passes. Otherwise
    y = ln(variance / least) has the concave log density -shape * y - cut * exp(-y), where cut is
    rate / least. Its tangent at 0 gives an exponential envelope for rejection sampling. For a shape
    of 1 or more, either way accepts over a quarter of its tries.
    """
    cut = rate / least
    # Written so that NaN, which compares as false, ends the loops.
    if not cut < shape - np.sqrt(shape) / 2:
        while True:
            excess = rate / rng.standard_gamma(shape) - least
            if not excess <= 0:
                return float(excess)
    while True:
        y = rng.standard_exponential() / (shape - cut)
        if not rng.standard_exponential() < cut * (np.expm1(-y) + y):
            return float(least * np.expm1(y))


@vector_kernel
def _sum_responsibilities(target: Target, space: Workspace) -> None:
    """Fill `space.line_counts`, as indicators @ responsibilities', and `space.class_counts`."""
    for component in range(len(space.responsibilities)):
        responsibilities, class_count = space.responsibilities[component], 0.0
        for line in range(len(target.indicators)):
            marks, line_count = target.indicators[line], 0.0
            for row in range(len(responsibilities)):
                line_count += responsibilities[row] if marks[row] else 0.0
            space.line_counts[line, component] = line_count
        for row in range(len(responsibilities)):
            class_count += responsibilities[row]
        space.class_counts[component] = class_count


@vector_kernel
def _observed_count(target: Target, space: Workspace, column: int, component: int) -> float:
    """A class's count of the rows in which a column is observed."""
    count = space.class_counts[component]
    for gap in range(len(target.gap_columns)):
        if target.gap_columns[gap] == column:
            count -= space.line_counts[target.first[-1] + gap, component]
    return count


@vector_kernel
def _log_one_plus_sum(logits: Floats) -> float:
    """ln(1 + sum of exp(logits)), without overflow."""
    largest = 0.0
    for index in range(len(logits)):
        largest = max(largest, logits[index])
    total = exp(-largest)
    for index in range(len(logits)):
        total += exp(logits[index] - largest)
    return largest + log(total)


@vector_kernel
def _kinetic_energy(momentum: Floats) -> float:
    """|momentum|^2 / 2."""
    total = 0.0
    for index in range(len(momentum)):
        total += momentum[index] * momentum[index]
    return total / 2


@allocating_kernel
def _log_gamma(rng: np.random.Generator, shape: float) -> float:
    """The log of a Gamma draw.

    A draw with a tiny shape can underflow to 0. So below shape 1 this takes the log of
    Gamma(shape + 1) * Uniform^(1 / shape), which has the same distribution.
    """
    if shape >= 1:
        return float(np.log(rng.standard_gamma(shape)))
    return float(np.log(rng.standard_gamma(shape + 1)) + np.log1p(-rng.random()) / shape)


@allocating_kernel
def _binomial(rng: np.random.Generator, trials: int, probability: float) -> int:
    """An exact binomial draw (Devroye, 1986).

    It counts how many of `trials` uniforms lie below `probability`. Their median has a Beta
    distribution, and drawing it settles half of them. Once the rarer outcome has a small mean, its
    count is drawn by inverting the distribution function.
    """
    successes = 0
    while trials * min(probability, 1 - probability) > _MAX_INVERTED_MEAN:
        rank = (trials + 1) // 2
        below = rng.standard_gamma(float(rank))
        median = below / (below + rng.standard_gamma(float(trials + 1 - rank)))
        if median <= probability:
            successes += rank
            trials -= rank
            probability = (probability - median) / (1 - median)
        else:
            trials = rank - 1
            probability /= median
    rare = min(probability, 1 - probability)
    mass = np.exp(trials * np.log1p(-rare))
    remaining, count = rng.random(), 0
    while remaining > mass and count < trials:
        remaining -= mass
        count += 1
        mass *= rare / (1 - rare) * (trials - count + 1) / count
    return successes + (count if probability <= 0.5 else trials - count)
