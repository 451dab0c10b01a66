"""Tables for a given graph: by counting, or by EM where cells are unobserved."""

import numpy as np

from samefold.data.dataset import Dataset
from samefold.data.distinct import distinct_rows
from samefold.native.counting.families import (
    families_of,
    fit_tables,
    flat_tables,
    network_from_counts,
)
from samefold.native.fitted import FittedNetwork
from samefold.networks.network import Network, Parents

_MOST_STEPS = 500
_TOLERANCE = 1e-10


def fit_graph(data: Dataset, parents: Parents, alpha: float) -> FittedNetwork:
    """The fitted network with this graph."""
    tables = fit_tables if data.is_complete else _fit_by_em
    return FittedNetwork(tables(data, parents, alpha), training=(data, alpha))


def _fit_by_em(data: Dataset, parents: Parents, alpha: float) -> Network:
    from samefold.native.inference.engine import Engine

    families, rows = families_of(data.schema, parents), distinct_rows(data.columns)
    counts, previous = np.zeros(families.first_cell[-1]), -np.inf
    network = network_from_counts(data.schema, parents, families, counts, alpha)
    engine, weights = Engine.of(network), rows.counts.astype(np.float64)
    for _ in range(_MOST_STEPS):
        counts, scores = engine.expected_counts(rows.columns, weights)
        network = network_from_counts(data.schema, parents, families, counts, alpha)
        engine.set_tables(flat_tables(network.tables))
        if abs((score := float(scores @ weights) / len(data)) - previous) < _TOLERANCE:
            break
        previous = score
    return network
