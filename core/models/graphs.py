"""The forms in which a graph or a network may be given, and their one conversion."""

from collections.abc import Collection, Hashable, Sequence
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple, Protocol, TypeAlias, runtime_checkable

import numpy as np

from samefold.data.schema import Schema
from samefold.distributions.gaussian_network import FittedGaussianNetwork
from samefold.errors import InputError
from samefold.networks.graph import Parents, parents_from_edges, table_shapes
from samefold.networks.network import Network
from samefold.networks.writing import WRITERS, network_suffix
from samefold.protocol import optional_network

Edge = tuple[Hashable, Hashable]

GraphLike: TypeAlias = object
"""An edge list, a graph or network of networkx, pgmpy, pyAgrum or samefold, or a network file."""

_CONVERTERS = {
    "pgmpy": "samefold.adapters.pgmpy.objects:from_pgmpy",
    "pyagrum": "samefold.adapters.pyagrum.objects:from_pyagrum",
}


class Graph(NamedTuple):
    """Named nodes and (parent, child) edges, with no states or tables.

    `real` holds the real nodes of a Gaussian network, which can be no parents of the others.
    """

    nodes: tuple[Hashable, ...]
    edges: tuple[Edge, ...]
    real: frozenset[Hashable] = frozenset()


@runtime_checkable
class _HasEdges(Protocol):
    @property
    def edges(self) -> Any: ...


def libraries_of(given: object) -> set[str]:
    """The packages that define an object's class and its bases. Nothing is imported."""
    return {base.__module__.partition(".")[0] for base in type(given).__mro__}


def is_edge_list(given: Any) -> bool:
    """Whether an object holds one or more pairs of names, and nothing else."""

    def is_pair(edge: Any) -> bool:
        is_two = isinstance(edge, tuple | list) and len(edge) == 2
        return is_two and all(isinstance(end, str | int | np.integer) for end in edge)

    is_listing = isinstance(given, Collection) and not isinstance(given, str | dict | np.ndarray)
    return is_listing and len(given) > 0 and all(map(is_pair, given))


def is_network_file(given: object) -> bool:
    """Whether this is a path with a network file's extension, as opposed to a model's name."""
    if not isinstance(given, str | Path) or network_suffix(Path(given)) not in WRITERS:
        return False
    return ":" not in str(given) or Path(given).is_file()


def optional_graph(given: Any) -> Network | Graph | None:
    """A `Network` if the object has tables, a `Graph` if it has only edges, and otherwise None."""
    if isinstance(given, Graph):
        return given
    if isinstance(given, FittedGaussianNetwork):
        return Graph(given.nodes, tuple(given.edges), frozenset(given.schema.real_names))
    if (network := given if isinstance(given, Network) else optional_network(given)) is not None:
        return network
    if isinstance(given, str | Path):
        read = resolve_name("samefold.reading.networks:read_network_file")
        return read(given) if is_network_file(given) else None
    libraries = libraries_of(given)
    for library in libraries & _CONVERTERS.keys():
        if (converted := resolve_name(_CONVERTERS[library])(given)) is not None:
            return converted
    if "networkx" in libraries and isinstance(given, _HasEdges):
        return from_networkx(given)
    edges = given.edges if "samefold" in libraries and isinstance(given, _HasEdges) else given
    if is_edge_list(edges) or (isinstance(edges, list | tuple) and not edges):
        pairs = tuple((parent, child) for parent, child in edges)
        return Graph(tuple(dict.fromkeys(end for pair in pairs for end in pair)), pairs)
    return None


def optional_gaussian_network(given: object) -> FittedGaussianNetwork | None:
    """A Gaussian network of samefold's, or one of pgmpy's that has its regressions; else None."""
    if "pgmpy" in libraries_of(given):
        return resolve_name("samefold.adapters.pgmpy.objects:gaussian_from_pgmpy")(given)
    return given if isinstance(given, FittedGaussianNetwork) else None


def from_networkx(graph: Any) -> Graph:
    """The nodes and edges of a directed networkx graph."""
    if not graph.is_directed():
        raise InputError(f"This {type(graph).__name__} is undirected; its edges need directions.")
    return Graph(tuple(graph.nodes), tuple(graph.edges()))


def graph_of(given: GraphLike) -> Network | Graph:
    """`optional_graph` of an object that must be one."""
    if (graph := optional_graph(given)) is None:
        raise InputError(
            "Expected a network or a fitted one, a network file, a directed graph, or a list of "
            f"(parent, child) pairs; got {type(given).__name__}."
        )
    return graph


def network_with_parameters(given: GraphLike) -> Network | FittedGaussianNetwork:
    """A network in any form that has tables or regressions."""
    if (gaussian := optional_gaussian_network(given)) is not None:
        return gaussian
    if isinstance(network := graph_of(given), Graph):
        raise InputError(
            "This needs a network with tables, and got only a graph. Fit its tables first: "
            "sf.wrap(graph).fit(data)."
        )
    return network


def real_nodes(*given: Network | Graph) -> frozenset[Hashable]:
    """The nodes that are real in any Gaussian network among these."""
    return frozenset().union(*(graph.real for graph in given if isinstance(graph, Graph)))


def over_shared_nodes(*given: GraphLike) -> list[Network]:
    """Graphs as networks. One with no tables gains the others' nodes, as edge lists omit some."""
    graphs = list(map(graph_of, given))
    # A Gaussian network lists all of its nodes.
    graphs = [
        named_network(_schema_of_nodes(g), g) if isinstance(g, Graph) and g.real else g
        for g in graphs
    ]
    schema = next((graph.schema for graph in graphs if isinstance(graph, Network)), None)
    schema = schema or _schema_of_nodes(*graphs)
    return [
        graph if isinstance(graph, Network) else named_network(schema, graph) for graph in graphs
    ]


def _schema_of_nodes(*graphs: Network | Graph) -> Schema:
    return Schema.from_states({node: [0] for graph in graphs for node in graph.nodes})


def named_network(schema: Schema, graph: Graph) -> Network:
    """A graph over a schema's columns, with uniform tables."""
    for node in graph.nodes:
        schema.position(node)
    return bare_network(schema, named_parents(schema, graph.edges))


def bare_network(schema: Schema, parents: Parents) -> Network:
    """A graph with uniform tables, which take no memory."""
    tables = (np.broadcast_to(1 / shape[-1], shape) for shape in table_shapes(schema, parents))
    return Network(schema, parents, tuple(tables))


def named_parents(schema: Schema, edges: Sequence[Edge]) -> Parents:
    """The parents that named edges give a schema's columns."""
    require_acyclic(edges)
    positions = {(schema.position(parent), schema.position(child)) for parent, child in edges}
    return parents_from_edges(len(schema), list(positions))


def require_acyclic(edges: Sequence[Edge]) -> None:
    """Refuse edges that form a cycle, and name it."""
    sorter = TopologicalSorter[Hashable]()
    for parent, child in edges:
        sorter.add(child, parent)
    try:
        sorter.prepare()
    except CycleError as error:
        cycle = " -> ".join(map(repr, error.args[1]))
        raise InputError(f"The graph has a cycle: {cycle}.") from None
