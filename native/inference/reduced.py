"""Inference one row at a time, in networks too dense for a plan that serves every row.

Observed cells cut the graph, and columns with no observed descendant sum to one, so what is left
for one row is often small.
"""

from collections.abc import Sequence

import numpy as np

from samefold.data.distinct import distinct_rows
from samefold.data.schema import Codes, Floats
from samefold.native.inference.engine import Engine
from samefold.networks.network import Network


def log_evidence(network: Network, columns: Codes) -> Floats:
    """The log-probability of each row's observed cells."""
    rows, scores = distinct_rows(columns), []
    for row in rows.columns.T.tolist():
        needed = [code >= 0 for code in row]
        for child in reversed(network.order):
            for parent in network.parents[child] if needed[child] else ():
                needed[parent] = True
        engine, hidden, constant = _reduce(network, row, np.flatnonzero(needed).tolist())
        scores.append(constant + (engine.log_evidence(_blank(hidden))[0] if engine else 0.0))
    return np.array(scores)[rows.which]


def most_probable(network: Network, columns: Codes) -> Codes:
    """The most probable completion of each row."""
    out = columns.copy()
    for row in out.T:
        engine, hidden, _ = _reduce(network, row.tolist(), range(len(row)))
        if engine:
            barred = network.schema.missing_codes[hidden]
            row[hidden] = engine.most_probable(_blank(hidden), barred)[:, 0]
    return out


def _reduce(
    network: Network, row: list[int], kept: Sequence[int]
) -> tuple[Engine | None, list[int], float]:
    """An engine over the unobserved kept columns, those columns, and the log of all else."""
    hidden = [column for column in kept if row[column] < 0]
    place = {column: index for index, column in enumerate(hidden)}
    scopes, tables, constants = [], [], []
    for child in kept:
        family = (*network.parents[child], child)
        table = network.tables[child][tuple(slice(None) if m in place else row[m] for m in family)]
        top = float(table.max())
        constants.append(top)
        if table.ndim:
            scopes.append(tuple(place[member] for member in family if member in place))
            tables.append(table / (top or 1.0))
    sizes = network.schema.cardinalities[hidden].tolist()
    with np.errstate(divide="ignore"):
        constant = float(np.log(constants).sum())
    return Engine(sizes, tuple(scopes), tables) if hidden else None, hidden, constant


def _blank(hidden: list[int]) -> Codes:
    return np.full((len(hidden), 1), -1, dtype=np.int16)
