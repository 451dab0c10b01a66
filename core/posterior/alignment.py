"""Undoing label switching, and finding chains that differ by more than their labels."""

import numpy as np

from samefold.data.schema import Floats, Ints
from samefold.posterior.draws import MixtureDraws

_MOST_ROUNDS = 20
_MODE_DISTANCE = 3.0


def aligned(draws: MixtureDraws, reference: MixtureDraws | None = None) -> MixtureDraws:
    """The same draws, with each one's classes matched to a common set of profiles.

    Each draw takes the assignment that brings its weights and profiles closest, in Hellinger
    distance, to the mean of the aligned draws; the two steps alternate until nothing moves.
    Classes are then numbered by falling mean weight, or as in an aligned `reference`.
    """
    roots = _roots(draws)
    centre = roots[-1] if reference is None else _roots(reference).mean(axis=0)
    labels = _assign(roots, centre)
    for _ in range(_MOST_ROUNDS if reference is None else 0):
        centre = roots[np.arange(len(roots))[:, None], labels].mean(axis=0)
        previous, labels = labels, _assign(roots, centre)
        if (labels == previous).all():
            break
    labels = labels.reshape(draws.weights.shape)
    if reference is None:
        mean_weights = np.take_along_axis(draws.weights, labels, axis=2).mean(axis=(0, 1))
        labels = labels[..., np.argsort(-mean_weights, kind="stable")]
    chain, draw = np.indices(labels.shape[:2])[..., None]
    return MixtureDraws(
        draws.weights[chain, draw, labels], draws.profiles[chain, draw, labels], draws.stats
    )


def chain_modes(draws: MixtureDraws) -> list[list[int]]:
    """Aligned chains grouped by mode.

    Two chains are in different modes if some parameter's means lie more than three of their
    pooled within-chain standard deviations apart.
    """
    parameters = draws.parameters()
    means, variances = parameters.mean(axis=1), parameters.var(axis=1)
    modes: list[list[int]] = []
    for chain in range(len(parameters)):
        for mode in modes:
            spread = np.sqrt((variances[chain] + variances[mode[0]]) / 2)
            if (np.abs(means[chain] - means[mode[0]]) <= _MODE_DISTANCE * spread + 1e-12).all():
                mode.append(chain)
                break
        else:
            modes.append([chain])
    return modes


def _roots(draws: MixtureDraws) -> Floats:
    joined = np.concatenate([draws.weights[..., None], draws.profiles], axis=3)
    return np.sqrt(joined, out=joined).reshape(-1, *joined.shape[2:])


def _assign(roots: Floats, centre: Floats) -> Ints:
    """For each draw and each of the centre's classes, the draw's class that matches it."""
    affinity = centre @ roots.transpose(0, 2, 1)
    labels = affinity.argmax(axis=2)
    # Where every class has its own favourite, that is the best assignment already.
    for draw in np.flatnonzero((np.sort(labels, axis=1) != np.arange(len(centre))).any(axis=1)):
        from scipy.optimize import linear_sum_assignment

        labels[draw] = linear_sum_assignment(affinity[draw], maximize=True)[1]
    return labels
