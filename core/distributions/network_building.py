"""Gaussian networks that no table gave: from given regressions, at random, or over new columns."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from math import prod

import numpy as np

from samefold.data.cells import categorical_part
from samefold.data.encoding import REAL, binned_variable
from samefold.data.schema import Schema, Variable
from samefold.distributions.gaussian_network import FittedGaussianNetwork, Regression
from samefold.distributions.network import NetworkDistribution
from samefold.errors import InputError, UnsupportedError, listing
from samefold.networks.network import Network

_ROWS_FOR_BINS = 2000
"""A rule of thumb. The bins only label the answers to queries."""

# Conventions of simulation studies: no slope is so near 0 that its edge cannot be found.
_SLOPES, _DEVIATIONS, _INTERCEPT_SPREAD = (0.5, 1.5), (0.5, 1.5), 1.5


def lone_nodes(schema: Schema, network_type: type[NetworkDistribution]) -> NetworkDistribution:
    """The categorical part of a network whose every cell is a number."""
    tables = tuple(np.ones(1) for _ in schema)
    return network_type(Network(categorical_part(schema), ((),) * len(schema), tables))


def linear_network(
    names: Sequence[Hashable],
    regressions: Sequence[Regression],
    network_type: type[NetworkDistribution],
) -> FittedGaussianNetwork:
    """The network of real columns with these regressions."""
    schema = Schema(tuple(map(_unbinned, names)))
    categorical = lone_nodes(schema, network_type)
    return _with_bins(FittedGaussianNetwork(schema, categorical, tuple(regressions)))


def with_real_nodes(
    network: Network, real: int, network_type: type[NetworkDistribution], seed: int
) -> FittedGaussianNetwork:
    """The same graph, in which the last `real` nodes of a causal order get random regressions."""
    if not 0 <= real <= len(network.schema):
        raise InputError(f"`real` must be from 0 to {len(network.schema)}; got {real}.")
    rng = np.random.default_rng([seed, 1])
    positions = sorted(network.order[len(network.schema) - real :])
    variables, parents, tables = list(network.schema), list(network.parents), list(network.tables)
    regressions = []
    for position in positions:
        switches = tuple(parent for parent in parents[position] if parent not in positions)
        inputs = tuple(parent for parent in parents[position] if parent in positions)
        configurations = prod(len(variables[switch].states) for switch in switches)
        shape = configurations, len(inputs)
        # More parents get smaller slopes, or variances would grow without bound along the order.
        slopes = (
            rng.uniform(*_SLOPES, shape) * rng.choice([-1, 1], shape) / max(1, len(inputs)) ** 0.5
        )
        intercepts = rng.normal(0, _INTERCEPT_SPREAD, configurations)
        deviations = rng.uniform(*_DEVIATIONS, configurations)
        regressions.append(Regression(switches, inputs, intercepts, slopes, deviations))
        variables[position] = _unbinned(variables[position].name)
        parents[position], tables[position] = (), np.ones(1)
    schema = Schema(tuple(variables))
    categorical = network_type(Network(categorical_part(schema), tuple(parents), tuple(tables)))
    return _with_bins(FittedGaussianNetwork(schema, categorical, tuple(regressions)))


def over_columns(fitted: FittedGaussianNetwork, schema: Schema) -> FittedGaussianNetwork:
    """The same density over a table's schema, whose columns and states may be in any order."""
    fitted.schema.require_columns(schema.names)
    if differing := [
        v.name for v in schema if (v.kind == "real") != (fitted.schema[v.name].kind == "real")
    ]:
        raise UnsupportedError(
            f"{listing(differing)} must be real in both the network and the table."
        )
    network, columns = fitted.categorical.network, categorical_part(schema)
    nodes = [fitted.schema.position(name) for name in schema.names]
    codes = {
        node: _node_codes(network.schema.variables[node], column)
        for node, column in zip(nodes, columns, strict=True)
    }

    def moved(parents: Sequence[int]) -> tuple[int, ...]:
        return tuple(map(nodes.index, parents))

    tables = (
        network.tables[node][np.ix_(*(codes[one] for one in (*network.parents[node], node)))]
        for node in nodes
    )
    parents = tuple(moved(network.parents[node]) for node in nodes)
    regressions = []
    for name in schema.real_names:
        switches, inputs, *values = fitted.regressions[fitted.schema.real_names.index(name)]
        shape = network.schema.cardinalities[list(switches)]
        order = np.ravel(
            np.arange(shape.prod()).reshape(shape)[np.ix_(*map(codes.__getitem__, switches))]
        )
        regressions.append(Regression(moved(switches), moved(inputs), *(v[order] for v in values)))
    categorical = type(fitted.categorical)(Network(columns, parents, tuple(tables)))
    return FittedGaussianNetwork(schema, categorical, tuple(regressions))


def _node_codes(node: Variable, column: Variable) -> list[int]:
    """The node's code for each of the column's states."""
    codes = [code for state in column.states if (code := node.find(state)) is not None]
    if not len(set(codes)) == len(node.states) == len(column.states):
        raise UnsupportedError(
            f"The network's node {node.name!r} has the states {listing(node.states)}, and the "
            f"table's column has {listing(column.states)}."
        )
    return codes


def _unbinned(name: Hashable) -> Variable:
    return binned_variable(name, np.zeros(1), REAL)


def _with_bins(fitted: FittedGaussianNetwork) -> FittedGaussianNetwork:
    """The same network, whose real columns have the usual bins of its own samples."""
    rows = fitted.sample(_ROWS_FOR_BINS)
    variables = (
        binned_variable(v.name, rows[v.name].to_numpy(), REAL) if v.kind == "real" else v
        for v in fitted.schema
    )
    return replace(fitted, schema=Schema(tuple(variables)))
