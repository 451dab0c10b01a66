"""Bayesian networks on the native kernels: fitted to a given graph, read from a file, or random."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, overload

import numpy as np

from samefold.data.dataset import Dataset
from samefold.data.distinct import distinct_rows
from samefold.data.schema import Codes, Floats, Schema, frozen
from samefold.distributions.gaussian_network import FittedGaussianNetwork
from samefold.distributions.network import NetworkDistribution, stored_network
from samefold.distributions.network_building import with_real_nodes
from samefold.errors import InferenceLimitError
from samefold.native.counting.families import (
    Families,
    draw_rows,
    families_of,
    fit_tables,
    network_from_counts,
    sum_cells,
    sum_cells_by_state,
)
from samefold.native.em import Step, run_to_optimum
from samefold.native.inference.engine import Engine, log_evidence, most_probable
from samefold.networks.graph import Parents
from samefold.networks.network import Network, flat_tables, generate_network
from samefold.protocol import ran_out_warning
from samefold.settings import NonNegativeInt, checked_seed, checked_setting

_MOST_STEPS, _TOLERANCE = 3000, 1e-10
"""EM's `max_iter` and `tol` for tables with unobserved cells, which trade precision against time.

They are rules of thumb, not tuned by any recorded measurement.
"""


class FittedNetwork(NetworkDistribution, stored_as="network"):
    """A Bayesian network that scores, samples and answers queries on the native kernels.

    Native network learners, `read_network` and `random_network` return one. To build one from a
    `Network`, call `FittedNetwork(network)`.

    Attributes:
        network: The graph and its conditional tables.
        schema: The columns and their states.
        training: The rows and the `alpha` that gave the tables, if it was fitted. `posterior`
            uses them.
        warnings: Says so if EM, which fits the tables when cells are unobserved, ran out of steps.

    Example:
        >>> import samefold as sf
        >>> import pandas as pd
        >>> frame = pd.DataFrame({"sky": ["grey"] * 3 + ["blue"] * 3, "rain": [1, 1, 0, 0, 0, 0]})
        >>> fitted = sf.native.ChowLiu(alpha=0).fit(frame)
        >>> isinstance(fitted, sf.FittedNetwork), fitted.edges
        (True, [('sky', 'rain')])
        >>> fitted.query("rain", {"sky": "grey"}).round(2).tolist()
        [0.33, 0.67]
    """

    @classmethod
    def _restored(cls, schema: Schema, stored: Mapping[str, Any]) -> "FittedNetwork":
        return cls(stored_network(schema, stored))

    @cached_property
    def _families(self) -> Families:
        return families_of(self.schema, self.network.parents)

    @cached_property
    def _log_cells(self) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(flat_tables(self.network.tables))

    @cached_property
    def _engine(self) -> Engine | None:
        """An inference plan that serves every row, or None if the network is too dense for one."""
        try:
            return Engine.of(self.network)
        except InferenceLimitError:
            return None

    def _log_prob(self, columns: Codes) -> Floats:
        return sum_cells(self._families, self._log_cells, columns)

    def _sample(self, n: int, rng: np.random.Generator) -> Codes:
        blank = np.full((len(self.schema), 1), -1, dtype=np.int16)
        return self._forward(blank, n, rng)

    def _forward(self, row: Codes, n: int, rng: np.random.Generator) -> Codes:
        """Ancestral sampling: `n` rows that keep the observed cells of `row`, and draw the rest."""
        cells = flat_tables(self.network.tables)
        return draw_rows(self._families, cells, self.network.order, row[:, 0], n, rng)

    def _weighted_draws(self, row: Codes, n: int, rng: np.random.Generator) -> tuple[Codes, Floats]:
        """Likelihood weighting: observed cells are set, and their probabilities are the weight."""
        columns = self._forward(row, n, rng)
        columns.flags.writeable = False
        observed = (row[:, 0] >= 0).repeat(np.diff(self._families.first_cell))
        return columns, sum_cells(self._families, np.where(observed, self._log_cells, 0), columns)

    def _log_marginal(self, columns: Codes) -> Floats:
        if self._engine is None:
            return log_evidence(self.network, columns)
        return self._engine.log_evidence(columns)

    def _log_joint(self, columns: Codes, targets: tuple[int, ...]) -> Floats:
        if len(targets) > 1 or np.count_nonzero(columns.min(axis=1, initial=0) < 0) > 1:
            return super()._log_joint(columns, targets)
        return sum_cells_by_state(self._families, self._log_cells, frozen(columns), targets[0]).T

    def _scores_under(self, draws: Floats, columns: Codes) -> Floats:
        # The tables are replaced below, so this needs a fresh engine and not the cached one.
        if (engine := FittedNetwork(self.network)._engine) is None:
            return super()._scores_under(draws, columns)
        scores = []
        for cells in draws:
            engine.set_tables(cells)
            scores.append(engine.log_evidence(columns))
        return np.array(scores)

    def _posteriors(self, columns: Codes) -> tuple[Floats, Floats]:
        return self._engine.posteriors(columns) if self._engine else super()._posteriors(columns)

    def _most_probable(self, columns: Codes) -> Codes:
        if self._engine is None:
            return most_probable(self.network, columns)
        return self._engine.most_probable(columns, self.schema.missing_codes)

    def _draw_rest(self, columns: Codes, rng: np.random.Generator) -> Codes:
        if self._engine is None:
            return super()._draw_rest(columns, rng)
        return self._engine.draw_rest(columns, rng)


def read_network(path: str | Path, *, encoding: str | None = None) -> FittedNetwork:
    """The Bayesian network in a file, as a fitted model.

    Args:
        path: A BIF, XMLBIF, Hugin NET, GeNIe XDSL, DSC or UAI file, compressed or not. NET needs
            pyAgrum, and XDSL needs pgmpy.
        encoding: The text encoding, such as "gbk". By default it is the one that an XML file
            declares, or else UTF-8, UTF-16 or Windows-1252.

    Returns:
        A model to query, score and sample. Its names and states are text, as written.

    Example:
        >>> import samefold as sf
        >>> with open("coin.bif", "w") as file:
        ...     print("network coin {}", file=file)
        ...     print("variable side { type discrete [2] { heads, tails }; }", file=file)
        ...     print("probability (side) { table 0.6, 0.4; }", file=file)
        >>> sf.read_network("coin.bif").query("side").round(2).to_dict()
        {'heads': 0.6, 'tails': 0.4}
    """
    from samefold.reading.networks import read_network_file

    return FittedNetwork(read_network_file(path, encoding))


@overload
def random_network(  # type: ignore[overload-overlap]
    nodes: int = 12,
    *,
    edges: int | None = None,
    states: int | tuple[int, int] = (2, 3),
    max_parents: int = 3,
    real: Literal[0] = 0,
    seed: int = 0,
) -> FittedNetwork: ...
@overload
def random_network(
    nodes: int = 12,
    *,
    edges: int | None = None,
    states: int | tuple[int, int] = (2, 3),
    max_parents: int = 3,
    real: int,
    seed: int = 0,
) -> FittedGaussianNetwork: ...
def random_network(
    nodes: int = 12,
    *,
    edges: int | None = None,
    states: int | tuple[int, int] = (2, 3),
    max_parents: int = 3,
    real: int = 0,
    seed: int = 0,
) -> FittedNetwork | FittedGaussianNetwork:
    """A Bayesian network with a random graph and random tables, over columns x1, x2, ...

    Args:
        nodes: The number of columns.
        edges: The exact number of edges; by default one and a half per node.
        states: Each column's number of states, or the fewest and the most.
        max_parents: The most parents of any column.
        real: How many of the columns are real. With any, it is a Gaussian network, in which
            they are linear regressions on their parents.
        seed: The same seed gives the same network.

    Returns:
        A model to query, score and sample. Its samples make a table whose true model is known.

    Example:
        >>> import samefold as sf
        >>> truth = sf.random_network(4, edges=5)
        >>> len(truth.edges)
        5
        >>> truth.sample(100).columns.tolist()
        ['x1', 'x2', 'x3', 'x4']
    """
    network = generate_network(nodes, edges, states, max_parents, checked_seed(seed))
    if real := checked_setting("real", real, NonNegativeInt):
        return with_real_nodes(network, real, FittedNetwork, seed)
    return FittedNetwork(network)


def fit_graph(data: Dataset, parents: Parents, alpha: float) -> FittedNetwork:
    """Fit the tables of a given graph: by counting, or by EM if some cells are unobserved."""
    if data.is_complete:
        return FittedNetwork(fit_tables(data, parents, alpha), training=(data, alpha))
    families = families_of(data.schema, parents)
    rows, size = distinct_rows(data.columns, data.frequencies), data.effective_size
    weights = rows.counts.astype(np.float64)
    no_counts = np.zeros(families.first_cell[-1])
    engine = Engine.of(network_from_counts(data.schema, parents, families, no_counts, alpha))

    def take_step(counts: Floats) -> Step[Network]:
        network = network_from_counts(data.schema, parents, families, counts, alpha)
        engine.set_tables(cells := flat_tables(network.tables))
        expected, scores = engine.expected_counts(rows.columns, weights)
        mean = float(scores @ weights) / size
        log_prior = alpha * np.log(cells).sum() if alpha else 0
        return Step(network, expected, mean, mean + log_prior / size)

    run = run_to_optimum([(take_step, no_counts)], _MOST_STEPS, _TOLERANCE)
    warnings = (ran_out_warning(_MOST_STEPS),) if run.ran_out else ()
    return FittedNetwork(run.parameters, training=(data, alpha), warnings=warnings)


def prepare_inference() -> None:
    """Load the inference kernels, which fitting a table with unobserved cells needs."""
    fit_graph(Dataset(Schema.from_states({0: (0, 1)}), np.array([[0, -1]], np.int16)), ((),), 1.0)
