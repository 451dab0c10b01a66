"""Races on real columns: the suite gaussians. Every side starts from a DataFrame."""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

import samefold as sf
from samefold.experiments.bench.inputs import Inputs
from samefold.experiments.bench.race import Contest, Peer, Race, close, no_worse, on_each
from samefold.settings import Covariance

# These are the inputs and settings that both sides of a race share. None is tuned.
_SHAPES = {
    "300 x 4": (300, 4),
    "100k x 2": (100_000, 2),
    "50k x 10": (50_000, 10),
    "5k x 100": (5000, 100),
    "1M x 20": (1_000_000, 20),
}
_FILES = {"ecoli70": "ecoli70.5000.csv", "sangiovese": "sangiovese.5000.csv"}
_K_AND_STEPS = {"300 x 4": (3, 50), "1M x 20": (8, 5), "ecoli70": (8, 50)}


def gaussians_races(inputs: Inputs) -> Iterator[Race]:
    """Hill climbing by BIC, and the same EM steps from one start.

    A generated table is one normal, so components overlap and no row's weight is negligible.
    """
    names = [*(name for name in _SHAPES if name != "100k x 2"), *_FILES]
    yield from on_each("gaussian_network", names, partial(_hill_climb, inputs))
    yield from on_each("gaussian_mixture", [*_SHAPES, "ecoli70"], partial(_em, inputs, "full"))
    for covariance in ("diagonal", "tied"):
        operation = f"gaussian_mixture, {covariance}"
        yield from on_each(operation, ["50k x 10", "ecoli70"], partial(_em, inputs, covariance))


def _frame(inputs: Inputs, name: str) -> pd.DataFrame:
    return _generated(*_SHAPES[name]) if name in _SHAPES else pd.read_csv(inputs.file(_FILES[name]))


@cache
def _generated(rows: int, columns: int) -> pd.DataFrame:
    """Each column is a regression on up to two earlier ones."""
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=(columns, rows))
    for child in range(1, columns):
        for parent in set(rng.integers(child, size=2).tolist()):
            numbers[child] += rng.choice([-1, 1]) * rng.uniform(0.3, 0.8) * numbers[parent]
    return pd.DataFrame(numbers[rng.permutation(columns)].T).add_prefix("x")


def _hill_climb(inputs: Inputs, name: str) -> Contest:
    frame = _frame(inputs, name)
    # PyBNesian takes only categoricals whose labels are Python objects.
    labels = frame.columns.difference(frame.select_dtypes("number").columns)
    frame = frame.astype(
        {c: pd.CategoricalDtype(pd.Index({*frame[c]}, object).sort_values()) for c in labels}
    )

    def theirs() -> Any:
        import pybnesian

        kind = pybnesian.CLGNetworkType() if len(labels) else pybnesian.GaussianNetworkType()
        return pybnesian.hc(frame, bn_type=kind, score="bic", operators=["arcs"]).arcs()

    def bic(edges: Any) -> float:
        return sf.network_score(edges, frame, gaussian=True)

    # Greedy searches that break ties otherwise can end a few percent apart.
    agree = no_worse("BIC", 0.03, lambda fitted: bic(fitted.edges), bic)
    peer = Peer("PyBNesian", theirs, "pybnesian")
    return Contest(partial(sf.native.GaussianNetwork().fit, frame), [peer], agree)


def _em(inputs: Inputs, covariance: Covariance, name: str) -> Contest:
    """The peers are handed the result of our first step, and take the rest."""
    frame, (k, steps) = _frame(inputs, name), _K_AND_STEPS.get(name, (8, 20))
    start = np.random.default_rng(0).dirichlet(np.full(k, 0.3), len(frame))
    first = sf.native.GaussianMixture(covariance=covariance, max_iter=1, tol=0).fit_from(
        frame, start
    )
    learner = sf.native.GaussianMixture(covariance=covariance, max_iter=steps + 1, tol=0)

    def scikit_learn() -> Any:
        from sklearn.mixture import GaussianMixture

        is_diagonal = covariance == "diagonal"
        precisions = 1 / first.covariances if is_diagonal else np.linalg.inv(first.covariances)
        mixture = GaussianMixture(
            k,
            covariance_type="diag" if is_diagonal else covariance,
            reg_covar=0,
            tol=0,
            max_iter=steps,
            weights_init=first.weights,
            means_init=first.means,
            precisions_init=precisions[0] if covariance == "tied" else precisions,
        )
        return mixture.fit(frame).weights_

    def pomegranate() -> Any:
        import torch
        from pomegranate.distributions import Normal
        from pomegranate.gmm import GeneralMixtureModel

        single = partial(torch.tensor, dtype=torch.float32)
        kind = "diag" if covariance == "diagonal" else "full"
        pairs = zip(first.means, first.covariances, strict=True)
        normals = [Normal(single(mean), single(spread), kind) for mean, spread in pairs]
        mixture = GeneralMixtureModel(normals, single(first.weights), max_iter=steps, tol=0)
        mixture.tol = -np.inf
        return mixture.fit(single(frame.to_numpy())).priors.numpy()

    peers = [Peer("scikit-learn", scikit_learn, "sklearn")]
    peers += [Peer("pomegranate", pomegranate, "pomegranate")] * (covariance != "tied")

    def agree(ours: Any, theirs: Any) -> tuple[bool, str]:
        return close(1e-3)(np.sort(ours.weights), np.sort(theirs))

    return Contest(partial(learner.fit_from, frame, start), peers, agree)


SUITES = {"gaussians": gaussians_races}
