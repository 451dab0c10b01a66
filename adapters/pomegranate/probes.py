"""pomegranate's own numbers, with none of the adapters' workarounds, for cross-checks."""

import numpy as np

from samefold.adapters.base import load
from samefold.adapters.gaussian_mixture import Parameters
from samefold.adapters.pomegranate.gaussian import mixture_of, parameters_of
from samefold.adapters.pomegranate.models import PomegranateLearner, distribution, normalised
from samefold.data.dataset import Dataset
from samefold.data.schema import Floats
from samefold.networks.graph import Parents, edges_of, family_scopes
from samefold.networks.network import Network
from samefold.settings import Covariance

load("pomegranate", *PomegranateLearner.modules)


def graph(data: Dataset, algorithm: str) -> Parents:
    """The graph that `BayesianNetwork` learns with its default pseudo-count of 0."""
    from pomegranate.bayesian_network import BayesianNetwork

    learned = BayesianNetwork(algorithm=algorithm).fit(data.codes.astype(np.int64)).structure
    return tuple(tuple(sorted(map(int, parents))) for parents in learned)


def tree(data: Dataset) -> tuple[list[int], list[tuple[int, int]]]:
    """The nodes and edges of its Chow-Liu tree."""
    parents = graph(data, "chow-liu")
    return list(range(len(parents))), edges_of(parents)


def network(data: Dataset, parents: Parents, alpha: float) -> Network:
    """Tables of the declared shapes, smoothed through the library's `pseudocount`."""
    import torch

    tables = []
    for family in map(list, family_scopes(parents)):
        shape = data.schema.cardinalities[family]
        model = distribution(np.full(shape, 1 / shape[-1]), pseudocount=alpha)
        rows = torch.from_numpy(data.codes[:, family].astype(np.int64))
        tables.append(normalised(model.fit(rows[..., None] if len(family) > 1 else rows).probs[0]))
    return Network(data.schema, parents, tuple(tables))


def log_probabilities(network: Network, rows: Dataset) -> Floats:
    """Rows scored by `BayesianNetwork.log_probability`."""
    from pomegranate.bayesian_network import BayesianNetwork

    nodes = list(map(distribution, network.tables))
    edges = [(nodes[p], nodes[child]) for p, child in edges_of(network.parents)]
    model = BayesianNetwork(nodes, edges or None)
    return np.asarray(model.log_probability(rows.codes.astype(np.int64)), dtype=np.float64)


def mixture_log_densities(parameters: Parameters, rows: Floats) -> Floats:
    """Rows scored by a mixture of Normals, in the library's usual single precision."""
    return mixture_of(parameters, np.float32).log_probability(rows.astype(np.float32)).numpy()


def mixture_steps(
    rows: Floats, start: Parameters, covariance: Covariance, steps: int
) -> Parameters:
    """Steps of EM in single precision. The shape of the start gives the kind of covariance."""
    mixture = mixture_of(start, np.float32, max_iter=steps, tol=-np.inf)
    return parameters_of(mixture.fit(rows.astype(np.float32)))


def fitted_variances(rows: Floats) -> Floats:
    """Those of a diagonal Normal, in single precision."""
    from pomegranate.distributions import Normal

    return Normal(covariance_type="diag").fit(rows.astype(np.float32)).covs.numpy()


def normal_sample(means: Floats, variances: Floats, n: int) -> Floats:
    """Rows drawn from a diagonal Normal."""
    import torch
    from pomegranate.distributions import Normal

    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        return Normal(means.copy(), variances.copy(), "diag").sample(n).numpy()
