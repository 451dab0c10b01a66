"""What every network file boils down to, and the checks that turn it into a `Network`."""

from collections.abc import Mapping, Sequence
from math import prod

import numpy as np

from samefold.data.schema import Floats, Schema, Variable
from samefold.errors import InputError, listing
from samefold.limits import require_cells
from samefold.networks.network import Network

ROUNDING_TOLERANCE = 0.02
"""A table's row may miss a sum of 1 by this much; it is then renormalised."""


def table_shape(schema: Schema, child: str, parents: Sequence[str]) -> tuple[int, ...]:
    """The shape of a family's table, child last."""
    if len({*parents, child}) <= len(parents):
        raise InputError(f"The table of {child!r} names a variable twice.")
    shape = tuple(len(schema[name].states) for name in (*parents, child))
    require_cells(prod(shape), f"That is the table of {child!r}.")
    return shape


def declared_schema(variables: Sequence[tuple[str, Sequence[str]]]) -> Schema:
    """The schema of a file's variables, whose states stay text, exactly as written."""
    for name, states in variables:
        if len(set(states)) < len(states):
            raise InputError(f"Variable {name!r} lists a state twice: {listing(states)}.")
    if not variables:
        raise InputError("It declares no variables.")
    return Schema(tuple(Variable(name, tuple(states)) for name, states in variables))


def probabilities(texts: Sequence[str], count: int, child: str) -> Floats:
    """Exactly `count` numbers."""
    if len(texts) != count:
        raise InputError(f"The table of {child!r} gives {len(texts)} numbers where {count} belong.")
    try:
        return np.array(texts, dtype=np.float64)
    except ValueError as error:
        raise InputError(f"The table of {child!r} has a bad number: {error}.") from None


def assemble(schema: Schema, families: Sequence[tuple[str, Sequence[str], Floats]]) -> Network:
    """The network with one (child, parents, table) per variable."""
    by_child: Mapping[str, tuple[Sequence[str], Floats]] = {f[0]: f[1:] for f in families}
    if len(by_child) < len(families):
        raise InputError("A variable has more than one table.")
    if absent := [name for name in schema.names if name not in by_child]:
        raise InputError(f"There is no table for {listing(absent)}.")
    parents, tables = [], []
    for name in schema.names:
        given, table = by_child[str(name)]
        sums = table.sum(axis=-1, keepdims=True)
        if np.isnan(table).any():
            raise InputError(f"The table of {name!r} lacks a row.")
        if (table < 0).any():
            raise InputError(f"The table of {name!r} has a negative probability.")
        if (worst := np.abs(sums - 1)).max() > ROUNDING_TOLERANCE:
            raise InputError(
                f"A row of the table of {name!r} sums to {sums.flat[worst.argmax()]:.6g}; "
                f"rounding may miss 1 by {ROUNDING_TOLERANCE} at most."
            )
        parents.append(tuple(map(schema.position, given)))
        tables.append(np.ascontiguousarray(table / sums))
    network = Network(schema, tuple(parents), tuple(tables))
    _ = network.order  # Refuses a cycle.
    return network
