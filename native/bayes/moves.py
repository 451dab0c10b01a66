"""The two moves of the native sampler. Each leaves the posterior unchanged.

A Gibbs sweep draws the hidden classes and then the tables; it is exact in the skewed directions
of rare cells, but crawls where classes overlap. A Hamiltonian trajectory, with the classes
summed out, crosses just those directions.
"""

from typing import NamedTuple

import numpy as np

from samefold.data.schema import Floats
from samefold.native.bayes.density import (
    Target,
    Workspace,
    assign_shares,
    gradient,
    observed_mass,
    sum_shares,
)
from samefold.native.kernels.jit import allocating_kernel, vector_kernel

_DIVERGENCE = 1000.0
_ROWS_DRAWN_SINGLY = 12


class Dynamics(NamedTuple):
    """A trajectory's metric and scratch space.

    Attributes:
        scale: Maps unit momenta to positions: a square root of the posterior's covariance.
        proposal: The position under way.
        slope: The gradient there.
        momentum: A flat vector.
    """

    scale: Floats
    proposal: Floats
    slope: Floats
    momentum: Floats


@allocating_kernel
def gibbs(target: Target, position: Floats, space: Workspace, rng: np.random.Generator) -> float:
    """Redraw every parameter in place. Returns the log density before the sweep."""
    density, shares = assign_shares(target, position, space), space.shares
    features, k, drawn = len(position) - 1, len(shares), np.zeros(len(shares))
    for row in range(len(target.counts)):
        count = int(target.counts[row])
        if count <= _ROWS_DRAWN_SINGLY:
            for _ in range(count):
                left, chosen = rng.random() * count, 0
                for own in range(k - 1):
                    left -= shares[own, row]
                    chosen += left >= 0
                drawn[chosen] += 1
        else:
            rest = float(count)
            for own in range(k - 1):
                chance = min(1.0, shares[own, row] / max(rest, 1e-300))
                drawn[own] = taken = _binomial(rng, count, chance)
                count, rest = count - taken, rest - shares[own, row]
            drawn[k - 1] = count
        for own in range(k):
            shares[own, row], drawn[own] = drawn[own], 0.0
    sum_shares(target, space)

    for own in range(k):
        position[features, own] = _log_gamma(rng, space.sums[-1, own] + target.concentration)
        for column in range(len(target.first) - 1):
            start, stop = target.first[column], target.first[column + 1]
            rest = observed_mass(target, space, column, own)
            for line in range(start, stop):
                rest -= space.sums[line, own]
            reference = _log_gamma(rng, rest + target.alpha)
            for line in range(start, stop):
                position[line, own] = (
                    _log_gamma(rng, space.sums[line, own] + target.alpha) - reference
                )
    for own in range(k - 1, -1, -1):
        position[features, own] -= position[features, 0]
    return density


@allocating_kernel
def _log_gamma(rng: np.random.Generator, shape: float) -> float:
    """ln of a Gamma draw, which stays finite for a tiny shape."""
    if shape >= 1:
        return float(np.log(rng.standard_gamma(shape)))
    return float(np.log(rng.standard_gamma(shape + 1)) + np.log1p(-rng.random()) / shape)


@allocating_kernel
def _binomial(rng: np.random.Generator, trials: int, chance: float) -> int:
    """Exact, by halving at a Beta order statistic until inversion is short (Devroye, 1986)."""
    successes = 0
    while trials * min(chance, 1 - chance) > 30:
        rank = (trials + 1) // 2
        below = rng.standard_gamma(float(rank))
        middle = below / (below + rng.standard_gamma(float(trials + 1 - rank)))
        if middle <= chance:
            successes, trials, chance = (
                successes + rank,
                trials - rank,
                (chance - middle) / (1 - middle),
            )
        else:
            trials, chance = rank - 1, chance / middle
    rare = min(chance, 1 - chance)
    mass, left, count = np.exp(trials * np.log1p(-rare)), rng.random(), 0
    while left > mass and count < trials:
        left -= mass
        count += 1
        mass *= rare / (1 - rare) * (trials - count + 1) / count
    return successes + (count if chance <= 0.5 else trials - count)


@vector_kernel
def trajectory(
    target: Target,
    position: Floats,
    space: Workspace,
    dynamics: Dynamics,
    step: float,
    steps: int,
    uniform: float,
) -> tuple[float, bool]:
    """Leapfrog from `dynamics.momentum`, and accept or not. Returns the chance, and divergence."""
    scale, momentum = dynamics.scale, dynamics.momentum
    proposal, slope, current = dynamics.proposal.flat, dynamics.slope.flat, position.flat
    for index in range(len(momentum)):
        proposal[index] = current[index]
    start = change = 0.0
    for leap in range(steps + 1):
        for index in range(len(momentum) if leap else 0):
            line, move = scale[index], 0.0
            for other in range(len(momentum)):
                move += line[other] * momentum[other]
            proposal[index] += step * move
        if not leap:
            start = _kinetic(momentum)
        density = gradient(target, dynamics.proposal, space, dynamics.slope)
        start -= 0.0 if leap else density
        for index in range(len(momentum)):
            line, push = scale[index], slope[index] * (step if 0 < leap < steps else step / 2)
            for other in range(len(momentum)):
                momentum[other] += push * line[other]
        change = _kinetic(momentum) - density - start
        if not change < _DIVERGENCE:
            return 0.0, True
    chance = min(1.0, np.exp(-change))
    for index in range(len(momentum) if uniform < chance else 0):
        current[index] = proposal[index]
    return chance, False


@vector_kernel
def _kinetic(momentum: Floats) -> float:
    total = 0.0
    for index in range(len(momentum)):
        total += momentum[index] * momentum[index]
    return total / 2
