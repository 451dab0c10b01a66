"""The Dirichlet posterior of a network's tables, conditional on its structure."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from samefold.data.dataset import Data, Dataset, encode
from samefold.data.distinct import distinct_rows
from samefold.data.schema import Floats, Ints
from samefold.distribution import query_arguments
from samefold.enumeration import joint_states, log_sum_exp
from samefold.errors import InputError, UnsupportedError
from samefold.evidence import Given, state_index
from samefold.limits import require_cells
from samefold.native.counting.families import (
    Families,
    count_cells,
    draw_rows,
    families_of,
    network_from_counts,
    sum_cells,
)
from samefold.native.fitted import FittedNetwork
from samefold.network import Network
from samefold.posterior import export
from samefold.posterior.draws import dirichlet, safe_log
from samefold.posterior.intervals import interval_table
from samefold.posterior.stacks import to_container

_CHAINS = 2


@dataclass(frozen=True, eq=False, repr=False)
class NetworkPosterior:
    """Independent draws of every table. `cells` has shape (draws, all table cells)."""

    network: Network
    data: Dataset
    alpha: float
    cells: Floats
    seed: int

    @cached_property
    def _families(self) -> Families:
        return families_of(self.network.schema, self.network.parents)

    def query_interval(
        self, columns: Hashable | Sequence[Hashable], given: Given = None, *, level: float = 0.95
    ) -> pd.DataFrame:
        """A query's posterior mean and equal-tailed credible interval, by state."""
        schema = self.network.schema
        targets, row = query_arguments(schema, columns, given)
        states = joint_states(schema.cardinalities[list(targets)])
        rows = row.repeat(states.shape[1], axis=1)
        rows[list(targets)] = states
        scores = self.log_evidence(rows)
        answers = np.exp(scores - log_sum_exp(scores, axis=1)[:, None])
        return interval_table(answers, state_index(schema, targets), level, "the structure")

    def log_evidence(self, columns: np.ndarray) -> Floats:
        """log P(observed cells | draw) for rows of codes, shape (draws, rows)."""
        schema, parents = self.network.schema, self.network.parents
        # The engine is this call's own, so that its tables can be replaced.
        engine, scores = FittedNetwork(self.network)._engine, []
        for cells in np.maximum(self.cells, 1e-100):
            if engine is None:
                drawn = network_from_counts(schema, parents, self._families, cells, 0.0)
                scores.append(FittedNetwork(drawn)._log_any(columns))
            else:
                engine.set_tables(cells)
                scores.append(engine.log_evidence(columns))
        return np.array(scores)

    def to_arviz(self) -> Any:
        """The installed ArviZ's own container, with a variable `p_<column>` for each table."""
        rng, data, families = np.random.default_rng([self.seed, 1]), self.data, self._families
        draws = self.cells.reshape(_CHAINS, -1, self.cells.shape[1])
        length, rows = draws.shape[1], distinct_rows(data.columns)
        step = export.pointwise_step(_CHAINS, length, len(data))
        sparse = export.predictive_step(_CHAINS, length, data.columns.size)
        logs = safe_log(draws[:, ::step])
        pointwise = np.array([[sum_cells(families, c, rows.columns) for c in own] for own in logs])
        blank = np.full(len(data.schema), -1, dtype=np.int16)
        replicas = (
            draw_rows(families, cells, self.network.order, blank, len(data), rng)
            for own in draws[:, ::sparse]
            for cells in own
        )
        prior = dirichlet(np.full(draws[:1].shape, self.alpha), _row_starts(families), rng)
        density = safe_log(draws) @ (count_cells(families, data.columns) + self.alpha)
        groups = {
            "posterior": self._tables(draws),
            "prior": self._tables(prior),
            "sample_stats": export.group({"lp": (("chain", "draw"), density)}),
            **export.data_groups(
                data, pointwise.take(rows.which, 2), step, replicas, sparse, length
            ),
        }
        return to_container(groups)

    def _tables(self, draws: Floats) -> Any:
        network, bounds = self.network, self._families.first_cell
        # netCDF reads a slash in a name as a path.
        names = export.labels(str(name).replace("/", "\u2215") for name in network.nodes)
        variables = {
            f"p_{names[child]}": (
                ("chain", "draw", *(f"state_{names[member]}" for member in (*parents, child))),
                draws[..., bounds[child] : bounds[child + 1]].reshape(
                    *draws.shape[:2], *table.shape
                ),
            )
            for child, (parents, table) in enumerate(
                zip(network.parents, network.tables, strict=True)
            )
        }
        states = {
            f"state_{n}": export.labels(v.states)
            for n, v in zip(names, network.schema, strict=True)
        }
        return export.group(variables, **states).assign_attrs(conditional_on="the structure")


def network_posterior(
    model: Any, data: Data, *, alpha: float = 1.0, draws: int = 1000, seed: int = 0
) -> NetworkPosterior:
    """The posterior of any network's tables given rows, under Dirichlet(`alpha`) priors.

    Args:
        model: A network, or a fitted model of any backend that has one. Only its graph is used.
        data: Complete rows.
        alpha: The prior per table cell.
        draws: The number of draws, which ArviZ sees as two chains.
        seed: Seeds the draws.
    """
    network: Network = getattr(model, "network", model)
    dataset, families = encode(data, network.schema), families_of(network.schema, network.parents)
    if not dataset.is_complete:
        raise UnsupportedError(
            "The tables' posterior is a Dirichlet only if no cell is unobserved."
        )
    if not alpha > 0 or draws < _CHAINS or draws % _CHAINS:
        raise InputError(
            f"A posterior needs alpha above 0 and an even number of draws; got {alpha} and {draws}."
        )
    require_cells(draws * int(families.first_cell[-1]), "Lower `draws`.")
    counts = count_cells(families, dataset.columns) + alpha
    rng = np.random.default_rng(seed)
    cells = dirichlet(np.broadcast_to(counts, (draws, len(counts))), _row_starts(families), rng)
    return NetworkPosterior(network, dataset, alpha, cells, seed)


def _row_starts(families: Families) -> Ints:
    """Where each conditional distribution starts among the flat cells, then the end."""
    sizes = families.cardinalities
    return np.concatenate([[0], sizes.repeat(np.diff(families.first_cell) // sizes).cumsum()])
