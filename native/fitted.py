"""A fitted Bayesian network."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from samefold.data.schema import Codes, Floats, Schema
from samefold.distribution import Distribution
from samefold.native.counting.families import (
    Families,
    draw_rows,
    families_of,
    flat_tables,
    sum_cells,
)
from samefold.network import Network


@dataclass(frozen=True, eq=False)
class FittedNetwork(Distribution):
    """The distribution of one network, whether learned or read from a file."""

    network: Network

    @property
    def schema(self) -> Schema:
        return self.network.schema

    @property
    def n_parameters(self) -> int:
        """The number of free parameters."""
        return self.network.n_parameters

    @cached_property
    def _families(self) -> Families:
        return families_of(self.schema, self.network.parents)

    @cached_property
    def _log_cells(self) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(flat_tables(self.network.tables))

    def _log_prob(self, columns: Codes) -> Floats:
        return sum_cells(self._families, self._log_cells, columns)

    def _sample(self, n: int, rng: np.random.Generator) -> Codes:
        cells = flat_tables(self.network.tables)
        return draw_rows(self._families, cells, self.network.order, n, rng)
