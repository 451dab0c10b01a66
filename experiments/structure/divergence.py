"""KL divergence from a true network."""

from typing import Any

import numpy as np

from samefold.data.dataset import Dataset
from samefold.errors import LimitError
from samefold.experiments.metrics.statistics import Estimate, difference
from samefold.native.counting.families import flat_tables
from samefold.native.fitted import FittedNetwork
from samefold.native.inference.engine import Engine
from samefold.networks.network import Network
from samefold.networks.triangulation import family_scopes
from samefold.protocol import network_of, optional_network

_SAMPLES = 100_000


def kl_divergence(true: Any, fitted: Any, *, seed: int = 0) -> Estimate:
    """KL(true || fitted) in nats per row, and its standard error.

    It is exact, with an error of 0, when `fitted` is a network over the same schema and the two
    graphs together are within the limit of exact inference. Otherwise it is a mean over 100,000
    rows drawn from `true`.
    """
    truth = network_of(true)
    if (learned := fitted if isinstance(fitted, Network) else optional_network(fitted)) is not None:
        try:
            if learned.schema == truth.schema:
                return Estimate(_exact(truth, learned), 0.0)
        except LimitError:
            pass
        fitted = FittedNetwork(learned)
    source = FittedNetwork(truth)
    rows = Dataset.from_frame(source.sample(_SAMPLES, seed=seed))
    return difference(source.log_prob(rows), fitted.log_prob(rows))


def _exact(true: Network, learned: Network) -> float:
    """Tables of ones over the learned families make the engine report their true marginals."""
    scopes = family_scopes(true.parents) + family_scopes(learned.parents)
    tables = [*true.tables, *map(np.ones_like, learned.tables)]
    engine = Engine(true.schema.cardinalities.tolist(), scopes, tables)
    blank = np.full((len(true.schema), 1), -1, dtype=np.int16)
    marginals, cells = engine.expected_counts(blank, np.ones(1))[0], flat_tables(true.tables)
    signs = np.where(np.arange(len(marginals)) < len(cells), 1.0, -1.0)
    cells, seen = np.concatenate([cells, flat_tables(learned.tables)]), marginals > 0
    with np.errstate(divide="ignore"):
        return max(0.0, float((signs * marginals)[seen] @ np.log(cells[seen])))
