"""A weighted sum of densities over one table, and any fitted model as a density."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from samefold.data.cells import Cells
from samefold.data.dataset import Data
from samefold.data.matching import encode
from samefold.data.schema import Floats, Schema
from samefold.distributions.base import counted
from samefold.distributions.densities import DensityDistribution
from samefold.distributions.forecasts import Blend, Forecast
from samefold.errors import UnsupportedError
from samefold.numerics import log_sum_exp
from samefold.protocol import Fitted, Samples


@dataclass(frozen=True, eq=False, repr=False)
class DensityMixture(DensityDistribution, stored_as="density_mixture"):
    """p(x) = the sum over i of weights[i] p_i(x). A stack over real columns is one.

    Attributes:
        weights: Shape (k,).
        components: The k densities, over one schema.
        labels: A name for each component.
        warnings: The components' doubts, and why any intended one is left out.

    Example:
        >>> import samefold as sf
        >>> import numpy as np
        >>> import pandas as pd
        >>> x, noise = np.random.default_rng(0).normal(size=(2, 500))
        >>> frame = pd.DataFrame({"x": x, "y": x + noise / 10})
        >>> fitted = sf.Stack(["native.chow_liu", "native.gaussian_network"]).fit(frame)
        >>> isinstance(fitted, sf.DensityMixture), fitted.weights.round(1).tolist()
        (True, [0.0, 1.0])
    """

    weights: Floats
    components: tuple[DensityDistribution, ...]
    labels: tuple[str, ...] = field(default=(), kw_only=True)
    warnings: tuple[str, ...] = field(default=(), kw_only=True)
    schema: Schema = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "schema", self.components[0].schema)

    def responsibilities(self, data: Data) -> pd.DataFrame:
        """P(component | row), shape (rows, k)."""
        rows = encode(data, self.schema)
        by_row = self._responsibilities(Cells.of(rows)).T
        table = pd.DataFrame(by_row, rows.index, list(self.labels) or None)
        return table.rename_axis(columns="component")

    def _heading(self) -> str:
        components = counted(len(self.weights), "component")
        return f"Mixture of {components}, a density over {counted(len(self.schema), 'column')}"

    def _tables(self) -> dict[str, pd.DataFrame]:
        names = self.labels or [component._heading() for component in self.components]
        return {"Components": pd.DataFrame({"weight": self.weights, "model": names})}

    @classmethod
    def _restored(cls, schema: Schema, stored: Mapping[str, Any]) -> "DensityMixture":
        return cls(**stored)

    @property
    def _rows_per_batch(self) -> int:
        """The components' forecasts are all held at once."""
        return 1 + int(1 / sum(1 / component._rows_per_batch for component in self.components))

    def _weighted_scores(self, cells: Cells) -> Floats:
        """log p(component, known cells), shape (k, rows)."""
        scores = np.array([component._log_density(cells) for component in self.components])
        return scores + np.log(self.weights)[:, None]

    def _responsibilities(self, cells: Cells) -> Floats:
        scores = self._weighted_scores(cells)
        totals = log_sum_exp(scores, axis=0)
        self._require_possible(cells, totals)
        return np.exp(scores - totals)

    def _log_density(self, cells: Cells) -> Floats:
        total = np.full(cells.size, -np.inf)
        for weight, component in zip(self.weights, self.components, strict=True):
            np.logaddexp(total, component._log_density(cells) + np.log(weight), out=total)
        return total

    def _forecast(self, cells: Cells, position: int) -> Blend:
        weights = self._responsibilities(cells)
        # A component cannot condition on a row that it rules out, and its answer has no weight.
        forecasts = [
            component._forecast(cells.take(_possible_rows(shares)), position)
            for shares, component in zip(weights, self.components, strict=True)
            if shares.any()
        ]
        return Blend(weights[weights.any(axis=1)], forecasts)

    def _sample(self, n: int, rng: np.random.Generator) -> Cells:
        counts = zip(self.components, rng.multinomial(n, self.weights).tolist(), strict=True)
        parts = [component._sample(count, rng) for component, count in counts if count or not n]
        return Cells.joined(parts).take(rng.permutation(n))

    def _draws_given(self, row: Cells, n: int, rng: np.random.Generator) -> Cells:
        sizes = rng.multinomial(n, self._responsibilities(row)[:, 0]).tolist()
        counts = zip(self.components, sizes, strict=True)
        parts = [component._draws_given(row, count, rng) for component, count in counts if count]
        return Cells.joined(parts).take(rng.permutation(n))

    def _weighted_draws(self, row: Cells, n: int, rng: np.random.Generator) -> tuple[Cells, Floats]:
        counts = zip(self.components, rng.multinomial(n, self.weights).tolist(), strict=True)
        parts = [component._weighted_draws(row, count, rng) for component, count in counts if count]
        return Cells.joined([part[0] for part in parts]), np.concatenate(
            [part[1] for part in parts]
        )


def _possible_rows(responsibilities: Floats) -> np.ndarray:
    """Each row's own position or, where it has no responsibility, that of a row that has some."""
    rows = np.arange(len(responsibilities))
    return np.where(responsibilities > 0, rows, responsibilities.argmax())


def as_density(fitted: Fitted, schema: Schema) -> DensityDistribution:
    """A fitted density of anybody's, as one that a mixture can hold."""
    return fitted if isinstance(fitted, DensityDistribution) else _ForeignDensity(fitted, schema)


@dataclass(frozen=True, eq=False, repr=False)
class _ForeignDensity(DensityDistribution):
    """It can score rows, and perhaps sample them."""

    fitted: Fitted
    schema: Schema

    def _heading(self) -> str:
        return type(self.fitted).__name__

    def _log_density(self, cells: Cells) -> Floats:
        if not (rows := cells.to_dataset(self.schema)).is_complete:
            self._refuse("sum out a cell")
        return np.asarray(self.fitted.log_prob(rows), dtype=np.float64)

    def _sample(self, n: int, rng: np.random.Generator) -> Cells:
        if not isinstance(self.fitted, Samples):
            self._refuse("sample")
        rows: Any = self.fitted.sample(n, seed=int(rng.integers(2**31)))
        return Cells.of(encode(rows, self.schema))

    def _forecast(self, cells: Cells, position: int) -> Forecast:
        self._refuse("sum out a cell")

    def _refuse(self, action: str) -> NoReturn:
        raise UnsupportedError(f"{self._heading()} only scores whole rows, and cannot {action}.")
