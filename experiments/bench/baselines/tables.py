"""Tables of a given graph."""

import numpy as np

from samefold.data.schema import Floats
from samefold.networks.network import Parents


def smoothed_tables(rows: np.ndarray, sizes: np.ndarray, parents: Parents) -> list[Floats]:
    """Add-one tables, with one `bincount` each."""
    tables = []
    for child, own in enumerate(parents):
        shape = sizes[[*own, child]]
        cells = np.ravel_multi_index(tuple(rows[:, member] for member in (*own, child)), shape)
        counts = np.bincount(cells, minlength=shape.prod()).reshape(shape) + 1.0
        tables.append(counts / counts.sum(axis=-1, keepdims=True))
    return tables


def log_prob(rows: np.ndarray, parents: Parents, tables: list[Floats]) -> Floats:
    """Each row's log-probability, with one lookup per table."""
    total = np.zeros(len(rows))
    for child, (own, table) in enumerate(zip(parents, tables, strict=True)):
        total += np.log(table)[tuple(rows[:, member] for member in (*own, child))]
    return total
