"""A fitted Bayesian network."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from samefold.data.schema import Codes, Floats, frozen
from samefold.distributions.network import NetworkDistribution
from samefold.errors import InferenceLimitError
from samefold.native.counting.families import (
    Families,
    families_of,
    flat_tables,
    sum_cells,
    sum_cells_by_state,
)
from samefold.native.counting.sampling import draw_rows

if TYPE_CHECKING:
    from samefold.native.inference.engine import Engine


class FittedNetwork(NetworkDistribution):
    """A network, learned or read from a file, that runs on the native kernels."""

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

    def _log_joint(self, columns: Codes, targets: tuple[int, ...]) -> Floats:
        if len(targets) > 1 or np.count_nonzero(columns.min(axis=1, initial=0) < 0) > 1:
            return super()._log_joint(columns, targets)
        return sum_cells_by_state(self._families, self._log_cells, frozen(columns), targets[0]).T

    def _scores_under(self, draws: Floats, columns: Codes) -> Floats:
        # The engine is this call's own, so that its tables can be replaced.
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
        from samefold.native.inference import reduced

        if self._engine is None:
            return reduced.most_probable(self.network, columns)
        return self._engine.most_probable(columns, self.schema.missing_codes)

    def _draw_rest(self, columns: Codes, rng: np.random.Generator) -> Codes:
        if self._engine is None:
            return super()._draw_rest(columns, rng)
        return self._engine.draw_rest(columns, rng)
