"""A fitted Bayesian network."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from samefold.data.dataset import Dataset
from samefold.data.schema import Codes, Floats, Schema
from samefold.distribution import Distribution
from samefold.errors import InferenceLimitError, UnsupportedError
from samefold.evidence import Given
from samefold.native.counting.families import (
    Families,
    draw_rows,
    families_of,
    flat_tables,
    sum_cells,
)
from samefold.network import Network

if TYPE_CHECKING:
    from samefold.native.bayes.conjugate import NetworkPosterior
    from samefold.native.inference.engine import Engine


@dataclass(frozen=True, eq=False)
class FittedNetwork(Distribution):
    """The distribution of one network, whether learned or read from a file.

    Attributes:
        network: The graph and tables.
        training: The rows and the `alpha` that gave the tables, which its posterior needs.
    """

    network: Network
    training: tuple[Dataset, float] | None = field(default=None, repr=False, kw_only=True)

    @property
    def schema(self) -> Schema:
        return self.network.schema

    @property
    def edges(self) -> list[tuple[Hashable, Hashable]]:
        """The (parent, child) names."""
        return self.network.edges

    @property
    def n_parameters(self) -> int:
        """The number of free parameters."""
        return self.network.n_parameters

    def posterior(self, *, draws: int = 1000, seed: int = 0) -> "NetworkPosterior":
        """The Dirichlet posterior of the tables, conditional on the structure."""
        from samefold.native.bayes.conjugate import network_posterior

        if self.training is None:
            raise UnsupportedError(
                "This network does not hold its training rows; pass them to `network_posterior`."
            )
        data, alpha = self.training
        return network_posterior(self.network, data, alpha=alpha, draws=draws, seed=seed)

    def to_arviz(self, *, seed: int = 0) -> Any:
        """The tables' posterior in the installed ArviZ's own container."""
        return self.posterior(seed=seed).to_arviz()

    def query_interval(
        self, columns: Hashable | Sequence[Hashable], given: Given = None, *, level: float = 0.95
    ) -> pd.DataFrame:
        """A query's posterior mean and credible interval, conditional on the structure."""
        return self.posterior().query_interval(columns, given, level=level)

    @cached_property
    def _families(self) -> Families:
        return families_of(self.schema, self.network.parents)

    @cached_property
    def _log_cells(self) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(flat_tables(self.network.tables))

    @cached_property
    def _engine(self) -> "Engine | None":
        """One plan for all rows, unless the network is too dense for it."""
        from samefold.native.inference.engine import Engine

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
        cells = flat_tables(self.network.tables)
        return draw_rows(self._families, cells, self.network.order, row[:, 0], n, rng)

    def _weighted_draws(self, row: Codes, n: int, rng: np.random.Generator) -> tuple[Codes, Floats]:
        """Likelihood weighting: observed cells are set, and their probabilities are the weight."""
        columns = self._forward(row, n, rng)
        columns.flags.writeable = False
        observed = (row[:, 0] >= 0).repeat(np.diff(self._families.first_cell))
        return columns, sum_cells(self._families, np.where(observed, self._log_cells, 0), columns)

    def _log_marginal(self, columns: Codes) -> Floats:
        from samefold.native.inference import reduced

        if self._engine is None:
            return reduced.log_evidence(self.network, columns)
        return self._engine.log_evidence(columns)

    def _posteriors(self, columns: Codes) -> tuple[Floats, Floats]:
        return self._engine.posteriors(columns) if self._engine else super()._posteriors(columns)

    def _most_probable(self, columns: Codes) -> Codes:
        from samefold.native.inference import reduced

        if self._engine is None:
            return reduced.most_probable(self.network, columns)
        return self._engine.complete(columns, None)

    def _draw_rest(self, columns: Codes, rng: np.random.Generator) -> Codes:
        if self._engine is None:
            return super()._draw_rest(columns, rng)
        return self._engine.complete(columns, rng)
