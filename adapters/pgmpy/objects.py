"""A user's pgmpy objects: searches as models, and graphs and networks in samefold's form."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import networkx as nx
import numpy as np

from samefold.adapters.base import load, require_narrow
from samefold.adapters.pgmpy import gaussian
from samefold.adapters.pgmpy.models import (
    PgmpyLearner,
    PgmpyNetwork,
    coded_frame,
    declared_states,
    fit_tables,
    table_by_axes,
)
from samefold.data.dataset import Dataset
from samefold.data.schema import Schema
from samefold.distributions.gaussian_network import FittedGaussianNetwork
from samefold.errors import InputError, listing
from samefold.models.adapted import Wrapper, changed_options, describe_call, digest
from samefold.models.graphs import Graph, from_networkx, named_parents
from samefold.models.wrapping import cannot_wrap
from samefold.networks.network import Network
from samefold.settings import Alpha

_SCORES = {
    "bic-d": "BIC",
    "aic-d": "AIC",
    "ll-d": "LogLikelihood",
    "k2": "K2",
    "bdeu": "BDeu",
    "bds": "BDs",
}
_GAUSSIAN_TESTS = "pearsonr", "fisher_z", "gcm", "pearsonr_equivalence"
_EDGE_SETS = "forbidden_edges", "required_edges", "search_space"


def from_pgmpy(model: Any) -> Network | Graph | None:
    """A discrete network with its tables, or a graph. Anything else is None."""
    if not isinstance(model, nx.Graph):
        return None
    load("pgmpy", "pgmpy.models")
    from pgmpy.base import PDAG
    from pgmpy.models import DiscreteBayesianNetwork

    if isinstance(model, PDAG):
        return Graph(tuple(model.nodes), tuple(_extension(model)))
    graph = from_networkx(model)
    if not hasattr(model, "cpds"):
        return graph
    if gaussian.is_linear_gaussian(model):
        return graph._replace(real=frozenset(graph.nodes))
    if not isinstance(model, DiscreteBayesianNetwork):
        raise cannot_wrap(
            model,
            "Only discrete and linear Gaussian networks are; for its graph, pass its `edges()`.",
        )
    if not model.cpds:
        return graph
    try:
        model.check_model()
    except ValueError as error:
        raise InputError(f"pgmpy reports of this network: {error}") from None
    cpds = [model.get_cpds(node) for node in graph.nodes]
    schema = Schema.from_states({cpd.variable: cpd.state_names[cpd.variable] for cpd in cpds})
    parents = tuple(tuple(map(schema.position, cpd.variables[1:])) for cpd in cpds)
    tables = (table_by_axes(cpd, [*cpd.variables[1:], cpd.variable]) for cpd in cpds)
    # pgmpy lets a table's rows miss 1 by up to 0.01.
    return Network(schema, parents, tuple(t / np.sum(t, -1, keepdims=True) for t in tables))


def gaussian_from_pgmpy(model: Any) -> FittedGaussianNetwork | None:
    """A linear Gaussian network with its regressions. Anything else is None."""
    load("pgmpy", "pgmpy.models")
    return gaussian.from_linear_gaussian(model)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class WrappedGaussianGraph(Wrapper):
    """A LinearGaussianBayesianNetwork with no CPDs, whose regressions pgmpy fits."""

    is_deterministic: ClassVar[bool] = True
    takes_real_columns: ClassVar[bool] = True

    adapted: Graph

    def prepare(self, schema: Schema) -> None:
        """Import the library."""
        load("pgmpy", *gaussian.MODULES)

    def _description(self) -> str:
        edges = sorted(self.adapted.edges, key=repr)
        return f"LinearGaussianBayesianNetwork:edges={len(edges)}#{digest(repr(edges))}"

    def _fit(self, data: Dataset, seed: int) -> FittedGaussianNetwork:
        self.prepare(data.schema)
        for node in self.adapted.nodes:
            data.schema.position(node)
        return gaussian.fit_regressions(data, named_parents(data.schema, self.adapted.edges))


class _Unbound(NamedTuple):
    """The class and options of a score or a test, without the rows that it was made from."""

    kind: type
    options: dict[str, Any]

    @classmethod
    def of(cls, bound: object) -> "_Unbound":
        names = inspect.signature(type(bound)).parameters.keys() - {"data", "state_names"}
        return cls(type(bound), {n: getattr(bound, n) for n in sorted(names) if hasattr(bound, n)})

    def on(self, data: Dataset) -> Any:
        takes_states = "state_names" in inspect.signature(self.kind).parameters
        states = {"state_names": declared_states(data.schema)} if takes_states else {}
        return self.kind(data=coded_frame(data), **self.options, **states)


def wrap_search(search: Any) -> "WrappedSearch":
    """The learner for a search. Its options are copied as plain data, which holds no rows."""
    load("pgmpy", *PgmpyLearner.modules)
    from pgmpy.causal_discovery import ExpertInLoop

    if not hasattr(search, "get_params") or isinstance(search, ExpertInLoop):
        raise cannot_wrap(search, "Pass HillClimbSearch, GES or PC from pgmpy.causal_discovery.")
    options = changed_options(type(search), search.get_params(deep=False))
    options.pop("show_progress", None)
    for name in options.keys() & {"scoring_method", "ci_test"}:
        if hasattr(options[name], "data"):
            options[name] = _Unbound.of(options[name])
        _require_discrete(name, options[name])
    if knowledge := options.get("expert_knowledge"):
        lists = {name: sorted(getattr(knowledge, name), key=repr) for name in _EDGE_SETS}
        lists["temporal_order"] = [list(tier) for tier in knowledge.temporal_order if len(tier)]
        options["expert_knowledge"] = {name: items for name, items in lists.items() if items}
    if "start_dag" in options:
        options["start_dag"] = sorted(options["start_dag"].edges(), key=repr)
    return WrappedSearch(adapted=type(search)(), options=options)


def _require_discrete(option: str, value: Any) -> None:
    if isinstance(value, _Unbound):
        is_discrete = not any(w in value.kind.__name__ for w in ("Gauss", "Pearsonr", "FisherZ"))
    elif option == "scoring_method":
        is_discrete = str(value).lower() in _SCORES
    else:
        is_discrete = str(value).lower() not in _GAUSSIAN_TESTS
    if not is_discrete:
        raise InputError(
            f"pgmpy's search is given categorical columns, so its {option} must be a discrete one, "
            f"such as {listing(_SCORES if option == 'scoring_method' else ['chi_square'])}. "
            "For real columns, use the model pgmpy.gaussian_network."
        )


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class WrappedSearch(Wrapper):
    """A pgmpy search with the user's `options`, and pgmpy's tables for the graph that it finds.

    Columns are passed by position, as categories. With names, ties would follow PYTHONHASHSEED,
    and with integers pgmpy would choose a Gaussian score.
    """

    options: Mapping[str, Any] = field(default_factory=dict)
    alpha: Alpha = 1.0

    def prepare(self, schema: Schema) -> None:
        """Import the library."""
        load("pgmpy", *PgmpyLearner.modules)

    def _description(self) -> str:
        shown = {
            name: describe_call(value.kind.__name__, changed_options(*value))
            if isinstance(value, _Unbound)
            else value
            for name, value in self.options.items()
        }
        return describe_call(type(self.adapted).__name__, shown)

    def _fit(self, data: Dataset, seed: int) -> PgmpyNetwork:
        self.prepare(data.schema)
        require_narrow(data.schema, 1000, "pgmpy's search")
        search, edges = type(self.adapted)(**self._options_for(data, seed)), []
        if len(data.schema) > 1 and len(data) > 1:
            edges = _extension(search.fit(coded_frame(data)).causal_graph_)
        return fit_tables(data, edges, self.alpha)

    def _options_for(self, data: Dataset, seed: int) -> dict[str, Any]:
        from pgmpy import structure_score
        from pgmpy.base import DAG
        from pgmpy.causal_discovery import ExpertKnowledge, HillClimbSearch

        def by_position(groups: Any) -> list[tuple[int, ...]]:
            return [tuple(map(data.schema.position, group)) for group in groups]

        defaults = {"scoring_method": "bic-d", "show_progress": False, "n_jobs": 1}
        defaults |= dict.fromkeys(("seed", "random_state"), seed % 2**32)
        known = self.adapted.get_params(deep=False)
        options: dict[str, Any] = {k: v for k, v in defaults.items() if k in known}
        options |= self.options
        if isinstance(self.adapted, HillClimbSearch):
            # Another DAG of the same class could break the expert knowledge.
            options["return_type"] = "dag"
        if isinstance(name := options.get("scoring_method"), str):
            # A score that is named by a string cannot be given the states.
            options["scoring_method"] = _Unbound(
                getattr(structure_score, _SCORES[name.lower()]), {}
            )
        if "expert_knowledge" in options:
            lists = {key: by_position(value) for key, value in options["expert_knowledge"].items()}
            options["expert_knowledge"] = ExpertKnowledge(**lists)
        if "start_dag" in options:
            start = DAG()
            start.add_nodes_from(range(len(data.schema)))
            start.add_edges_from(by_position(options["start_dag"]))
            options["start_dag"] = start
        return {k: v.on(data) if isinstance(v, _Unbound) else v for k, v in options.items()}


def _extension(graph: Any) -> list[Any]:
    """The edges of a DAG, or of pgmpy's extension of a partially directed graph.

    Where PC's arrows conflict, that extension can hold a cycle. Its closing edge is reversed.
    """
    from pgmpy.base import PDAG

    dag = nx.DiGraph()
    dag.add_nodes_from(graph.nodes)
    for parent, child in (graph.to_dag() if isinstance(graph, PDAG) else graph).edges():
        dag.add_edge(*((child, parent) if nx.has_path(dag, child, parent) else (parent, child)))
    return list(dag.edges)
