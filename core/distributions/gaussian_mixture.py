"""A mixture of normals over the real columns, with latent classes over the categorical ones."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar

import numpy as np
import pandas as pd

from samefold.data.cells import NUMBER, Cells
from samefold.data.dataset import Data
from samefold.data.matching import encode
from samefold.data.schema import Floats, Schema
from samefold.distributions.base import counted
from samefold.distributions.densities import DensityDistribution
from samefold.distributions.forecasts import NormalMixtures, choose
from samefold.distributions.normals import Normals
from samefold.errors import InputError
from samefold.numerics import log_sum_exp
from samefold.settings import Covariance

_SHOWN_COMPONENTS = 12
# A rule of thumb that bounds memory. It changes no result.
_SCORES_PER_BLOCK = 2**21
_NEGLIGIBLE_WEIGHT = 1e-12
"""A forecast leaves out components with less, which are most of a large mixture's."""


@dataclass(frozen=True, eq=False, repr=False)
class FittedGaussianMixture(DensityDistribution):
    """p(x) = the sum over j of weights[j] N(real columns; j) P(each categorical column | j).

    Attributes:
        weights: Shape (k,).
        means: Of the real columns in the schema's order, shape (k, real columns).
        covariances: Shape (k, real columns, real columns). Where `covariance` is "diagonal", only
            the variances, shape (k, real columns).
        probabilities: P(state | component) for all states end to end, shape (k, states). A real
            column's states here are "a number" and then any labels. `profiles` has it labelled.
        covariance: "full", "diagonal" or "tied".
        trace: The mean training log density after each step of EM.
        converged: Whether EM reached an optimum.
        warnings: One sentence for each doubt about the fit.

    Example:
        >>> import samefold as sf
        >>> import numpy as np
        >>> import pandas as pd
        >>> centres = np.repeat([0.0, 10.0], [300, 100])
        >>> frame = pd.DataFrame({"x": np.random.default_rng(0).normal(centres)})
        >>> fitted = sf.native.GaussianMixture(k=2).fit(frame)
        >>> fitted.weights.round(2).tolist(), round(fitted.means[1, 0])
        ([0.75, 0.25], 10)
    """

    stored_as: ClassVar[str] = "gaussian_mixture"
    is_normalised: ClassVar[bool] = True

    schema: Schema
    weights: Floats
    means: Floats
    covariances: Floats
    probabilities: Floats
    covariance: Covariance = "full"
    trace: tuple[float, ...] = field(default=(), kw_only=True)
    converged: bool = field(default=True, kw_only=True)
    warnings: tuple[str, ...] = field(default=(), kw_only=True)

    def __post_init__(self) -> None:
        k, columns = len(self.weights), len(self.schema.real_names)
        expected = {
            "means": (k, columns),
            "covariances": (k, columns) if self.covariance == "diagonal" else (k, columns, columns),
            "probabilities": (k, int(self._categorical.first_state[-1])),
        }
        for name, shape in expected.items():
            if (found := vars(self)[name].shape) != shape:
                raise InputError(f"Expected {name} of shape {shape}; got {found}.")

    @property
    def n_parameters(self) -> int:
        """The number of free parameters."""
        k, columns = self.means.shape
        in_matrix = columns * (columns + 1) // 2
        spreads = {"full": k * in_matrix, "diagonal": k * columns, "tied": in_matrix}
        in_tables = self.probabilities.shape[1] - len(self.schema)
        return k - 1 + k * (columns + in_tables) + spreads[self.covariance]

    @property
    def profiles(self) -> pd.DataFrame:
        """P(state | component), with a row per (column, state) of the categorical columns."""
        sizes = self._categorical.cardinalities
        is_shown = (sizes > 1) | [variable.kind != "real" for variable in self.schema]
        table = pd.DataFrame(self.probabilities.T, self._categorical.state_labels)
        return table[is_shown.repeat(sizes)].rename_axis(columns="component")

    def responsibilities(self, data: Data) -> pd.DataFrame:
        """P(component | row), shape (rows, k)."""
        rows = encode(data, self.schema)
        table = pd.DataFrame(self._responsibilities(Cells.of(rows)), rows.index)
        return table.rename_axis(columns="component")

    def _heading(self) -> str:
        normals = counted(len(self.weights), "Gaussian")
        columns = counted(len(self.schema), "column")
        return f"Mixture of {normals} with {self.covariance} covariance over {columns}"

    def _tables(self) -> dict[str, pd.DataFrame]:
        """Of many components, it shows the heaviest."""
        shown = np.sort(np.argsort(-self.weights, kind="stable")[:_SHOWN_COMPONENTS])
        names = pd.Index(self.schema.real_names, name="column", tupleize_cols=False)
        is_diagonal = self.covariances.ndim == 2
        variances = self.covariances if is_diagonal else np.einsum("kii->ki", self.covariances)
        tables = {
            "Weights": pd.DataFrame([self.weights], ["weight"]),
            "Means": pd.DataFrame(self.means.T, names),
            "Standard deviations": pd.DataFrame(np.sqrt(variances).T, names),
            "Profiles: P(state | component)": self.profiles,
        }
        return {
            caption: table[shown].rename_axis(columns="component")
            for caption, table in tables.items()
            if len(table)
        }

    @cached_property
    def _normals(self) -> Normals:
        return Normals.of(self.means, self.covariances)

    def _normal_scores(self, numbers: Floats) -> Floats:
        """log p(known numbers | component) as a fresh array, shape (rows, k)."""
        return self._normals.log_densities(numbers)

    def _weighted_scores(self, cells: Cells) -> Floats:
        """log p(component, known cells), shape (rows, k)."""
        scores, k = self._normal_scores(cells.numbers), len(self.weights)
        tables = np.split(self.probabilities.T, self._categorical.first_state[1:-1])
        with np.errstate(divide="ignore"):
            scores += np.log(self.weights)
            for table, codes in zip(tables, cells.codes, strict=True):
                if len(table) > 1:
                    # The code -1 picks the appended 0, which sums an unobserved cell out.
                    scores += np.vstack([np.log(table), np.zeros(k)])[codes]
        return scores

    def _responsibilities(self, cells: Cells) -> Floats:
        scores = self._weighted_scores(cells)
        totals = log_sum_exp(scores, axis=1)
        self._require_possible(cells, totals)
        return np.exp(scores - totals[:, None])

    def _log_density(self, cells: Cells) -> Floats:
        out, size = np.empty(cells.size), 1 + _SCORES_PER_BLOCK // len(self.weights)
        for start in range(0, cells.size, size):
            block = slice(start, start + size)
            scores = self._weighted_scores(Cells(cells.codes[:, block], cells.numbers[:, block]))
            out[block] = log_sum_exp(scores, axis=1)
        return out

    def _sample(self, n: int, rng: np.random.Generator) -> Cells:
        chosen = rng.choice(len(self.weights), n, p=self.weights)
        tables = np.split(self.probabilities.T, self._categorical.first_state[1:-1])
        codes = np.array([choose(table[:, chosen], rng) for table in tables], dtype=np.int16)
        is_number = codes[list(self.schema.real_positions)] == NUMBER
        return Cells(codes, np.where(is_number, self._normals.draw(chosen, rng), np.nan))

    def _forecast(self, cells: Cells, position: int) -> NormalMixtures:
        means, deviations = self._normals.conditionals(cells.numbers, self._real_index(position))
        weights = self._responsibilities(cells)
        kept = np.nonzero(weights > _NEGLIGIBLE_WEIGHT)
        return NormalMixtures(kept[0], weights[kept], means[kept], deviations[kept])
