"""A conditional linear Gaussian network.

Categorical columns have only categorical parents. Each real column is a linear regression on its
real parents, with one regression for each configuration of its categorical parents. Given the
categorical columns, the real ones are therefore jointly normal.
"""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from math import prod
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from samefold.data.cells import NUMBER, Cells
from samefold.data.distinct import distinct_rows
from samefold.data.schema import Codes, Floats, Ints, Schema, frozen
from samefold.distributions.base import counted, shortened
from samefold.distributions.densities import DensityDistribution
from samefold.distributions.forecasts import NormalMixtures
from samefold.distributions.network import NetworkDistribution
from samefold.distributions.normals import LOG_TWO_PI, Normals
from samefold.distributions.queries import state_index
from samefold.errors import InferenceLimitError, InputError, listing
from samefold.networks.graph import Parents, edges_of, networkx_graph

MAX_CONFIGURATIONS = 2**12
"""The most configurations of one row's unobserved categorical parents that are summed exactly.
Each takes about a millisecond."""

# A rule of thumb that bounds memory. It changes no result.
_BRANCHES_PER_BATCH = 2**16


class Regression(NamedTuple):
    """One real column given its parents.

    Attributes:
        categorical_parents: Their positions. The last varies fastest among the configurations.
        real_parents: Their positions.
        intercepts: Shape (configurations,).
        slopes: Shape (configurations, real parents).
        deviations: Of the residuals, shape (configurations,).
    """

    categorical_parents: tuple[int, ...]
    real_parents: tuple[int, ...]
    intercepts: Floats
    slopes: Floats
    deviations: Floats


def configurations_of(schema: Schema, parents: tuple[int, ...], codes: Codes) -> Ints:
    """Each row's configuration of some categorical columns, the last varying fastest."""
    configurations = np.zeros(codes.shape[1], dtype=np.int64)
    for parent in parents:
        configurations *= schema.cardinalities[parent]
        configurations += codes[parent]
    return configurations


@dataclass(frozen=True, eq=False, repr=False)
class FittedGaussianNetwork(DensityDistribution, stored_as="gaussian_network"):
    """A Bayesian network whose real columns are linear regressions with normal residuals.

    Attributes:
        categorical: The network of the categorical columns. In it, a real column is a node with no
            children, whose states are "a number" and then any labels.
        regressions: One for each real column, in the schema's order. `table` has each labelled.
        warnings: One sentence for each doubt about the fit.
        remarks: What a reader of its scores should know.

    Example:
        >>> import samefold as sf
        >>> import numpy as np
        >>> import pandas as pd
        >>> x, noise = np.random.default_rng(0).normal(size=(2, 5000))
        >>> fitted = sf.native.GaussianNetwork().fit(pd.DataFrame({"x": x, "y": 2 * x + noise}))
        >>> fitted.edges
        [('x', 'y')]
        >>> fitted.table("y")[["x", "(sd)"]].round(1).to_numpy().tolist()
        [[2.0, 1.0]]
    """

    is_normalised: ClassVar[bool] = True

    schema: Schema
    categorical: NetworkDistribution
    regressions: tuple[Regression, ...]
    warnings: tuple[str, ...] = field(default=(), kw_only=True)
    remarks: tuple[str, ...] = field(default=(), kw_only=True)

    @cached_property
    def parents(self) -> Parents:
        """For each column, the positions of its parents."""
        parents = list(self.categorical.network.parents)
        for position, regression in zip(self.schema.real_positions, self.regressions, strict=True):
            parents[position] = tuple(
                sorted(regression.categorical_parents + regression.real_parents)
            )
        return tuple(parents)

    @property
    def nodes(self) -> tuple[Hashable, ...]:
        """Every column's name, connected or not."""
        return self.schema.names

    @property
    def edges(self) -> list[tuple[Hashable, Hashable]]:
        """The (parent, child) names."""
        return [(self.nodes[parent], self.nodes[child]) for parent, child in edges_of(self.parents)]

    @property
    def n_parameters(self) -> int:
        """The number of free parameters."""
        sizes = (one.slopes.size + 2 * len(one.intercepts) for one in self.regressions)
        return self.categorical.n_parameters + sum(sizes)

    def to_networkx(self) -> Any:
        """The graph as a `networkx.DiGraph`."""
        return networkx_graph(self.nodes, self.edges)

    def table(self, name: Hashable) -> pd.DataFrame:
        """A column given its parents, with a row per configuration of the categorical ones.

        A real column has "(intercept)", a slope for each real parent, and "(sd)" of the residuals.
        A categorical one has a probability for each state.
        """
        if self.schema[name].kind != "real":
            return self.categorical.network.table(name)
        regression = self.regressions[self._real_index(self.schema.position(name))]
        given = regression.categorical_parents
        columns = ["(intercept)", *(self.nodes[p] for p in regression.real_parents), "(sd)"]
        values = np.column_stack([regression.intercepts, regression.slopes, regression.deviations])
        return pd.DataFrame(values, state_index(self.schema, given) if given else None, columns)

    def _heading(self) -> str:
        columns, edges = counted(len(self.schema), "column"), counted(len(self.edges), "edge")
        return f"Gaussian network of {columns}, with {edges}"

    def _tables(self) -> dict[str, pd.DataFrame]:
        parents = [", ".join(shortened(self.nodes[p]) for p in given) for given in self.parents]
        columns = pd.Index(list(self.nodes), name="column", tupleize_cols=False)
        graph = pd.DataFrame({"kind": [v.kind for v in self.schema], "parents": parents}, columns)
        return {"Graph; `table(column)` gives each regression or table": graph}

    @classmethod
    def _restored(cls, schema: Schema, stored: Mapping[str, Any]) -> Self:
        values = {part.name: stored[part.name] for part in fields(cls) if part.name in stored}
        values["regressions"] = tuple(Regression(*one) for one in stored["regressions"])
        return cls(schema=schema, **values)

    @cached_property
    def _lines(self) -> Ints:
        """Each real column's line in `Cells.numbers`, indexed by its position."""
        lines = np.full(len(self.schema), -1)
        lines[list(self.schema.real_positions)] = range(len(self.regressions))
        return lines

    @cached_property
    def _order(self) -> list[int]:
        """The lines of the real columns, with every parent before its children."""
        graph = {at: self._lines[list(r.real_parents)] for at, r in enumerate(self.regressions)}
        try:
            return list(TopologicalSorter(graph).static_order())
        except CycleError as error:
            cycle = listing(self.schema.real_names[line] for line in error.args[1])
            raise InputError(f"The graph has a cycle: {cycle}.") from None

    @cached_property
    def _switches(self) -> list[int]:
        """The categorical columns that are a parent of some real one."""
        return sorted({parent for one in self.regressions for parent in one.categorical_parents})

    def _predicted(self, line: int, cells: Cells) -> tuple[Floats, Floats]:
        """A real column's mean and deviation in rows whose parents are all known."""
        regression, chosen = self.regressions[line], slice(1)
        if regression.categorical_parents:
            chosen = configurations_of(self.schema, regression.categorical_parents, cells.codes)  # type: ignore[assignment]
        means = regression.intercepts[chosen] + np.zeros(cells.size)
        for parent, slopes in zip(regression.real_parents, regression.slopes.T, strict=True):
            means += slopes[chosen] * cells.numbers[self._lines[parent]]
        return means, regression.deviations[chosen]

    def _own_log_density(self, line: int, cells: Cells) -> Floats:
        """log p(a real column | its parents)."""
        means, deviations = self._predicted(line, cells)
        residuals = (cells.numbers[line] - means) / deviations
        return -(residuals**2 + LOG_TWO_PI) / 2 - np.log(deviations)

    def _normal_given(self, codes: Codes) -> Normals:
        """The joint normal of the real columns, given one row of codes; shape (columns, 1).

        With the slopes B, intercepts c and deviations s, (x - B x - c) / s is standard normal.
        """
        size = len(self.regressions)
        whitener, means, deviations = np.eye(size), np.empty(size), np.empty(size)
        for line in self._order:
            regression = self.regressions[line]
            (chosen,) = configurations_of(self.schema, regression.categorical_parents, codes)
            parents, slopes = self._lines[list(regression.real_parents)], regression.slopes[chosen]
            whitener[line, parents] = -slopes
            means[line] = regression.intercepts[chosen] + slopes @ means[parents]
            deviations[line] = regression.deviations[chosen]
        whitener /= deviations[:, None]
        return Normals(means[None], whitener[None], -np.log(deviations).sum(keepdims=True))

    def _by_normal(self, cells: Cells, rows: Ints) -> Iterator[tuple[Ints, Normals]]:
        """Some rows whose switches are known, grouped by the normal that those choose."""
        groups = distinct_rows(cells.codes[self._switches][:, rows])
        by_group = rows[np.argsort(groups.which, kind="stable")]
        for group in np.split(by_group, groups.counts.cumsum()[:-1]):
            yield group, self._normal_given(cells.codes[:, group[:1]])

    def _branches(self, cells: Cells) -> Iterator[tuple[Ints, Cells]]:
        """Each row under every configuration of its unobserved switches, in batches of whole rows.

        A batch comes with the position of each branch's row, in increasing order.
        """
        is_hidden = cells.codes[self._switches] < 0
        sizes = np.where(is_hidden, self.schema.cardinalities[self._switches, None], 1)
        if not is_hidden.any():
            yield np.arange(cells.size), cells
            return
        if (
            most := prod(sizes[:, np.log(sizes).sum(axis=0).argmax()].tolist())
        ) > MAX_CONFIGURATIONS:
            raise InferenceLimitError(
                f"The unobserved categorical parents of the real columns have {most:,} "
                f"configurations; the limit is {MAX_CONFIGURATIONS:,}."
            )
        step = _BRANCHES_PER_BATCH // most
        for start in range(0, cells.size, step):
            counts = sizes[:, start : start + step].prod(axis=0)
            owners = np.arange(start, start + len(counts)).repeat(counts)
            branches, rest = cells.take(owners), np.arange(len(owners))
            rest -= (counts.cumsum() - counts).repeat(counts)
            for switch, hidden, size in zip(self._switches, is_hidden, sizes, strict=True):
                rest, codes = np.divmod(rest, size[owners])
                branches.codes[switch] = np.where(hidden[owners], codes, branches.codes[switch])
            yield owners, branches

    def _branch_scores(self, cells: Cells) -> Floats:
        """The log density of rows whose switches are known."""
        scores = np.zeros(cells.size)
        for line in range(len(self.regressions)):
            scores += self._own_log_density(line, cells)
        if len(partial := np.flatnonzero(np.isnan(cells.numbers).any(axis=0))):
            for rows, normal in self._by_normal(cells, partial):
                scores[rows] = normal.log_densities(cells.numbers[:, rows])[:, 0]
        if self._categorical.first_state[-1] == len(self.schema):
            return scores
        # A column with one state is as good as observed, which spares summing it out.
        is_constant = self._categorical.cardinalities[:, None] == 1
        return scores + self.categorical._log_any(frozen(cells.codes * ~is_constant))

    def _log_density(self, cells: Cells) -> Floats:
        return np.concatenate(
            [
                np.logaddexp.reduceat(self._branch_scores(branches), _first_branches(owners))
                for owners, branches in self._branches(cells)
            ]
        )

    def _forecast(self, cells: Cells, position: int) -> NormalMixtures:
        parts = []
        for owners, branches in self._branches(cells):
            scores = self._branch_scores(branches)
            totals = np.logaddexp.reduceat(scores, _first_branches(owners))
            means, deviations = np.empty((2, branches.size, 1))
            for rows, normal in self._by_normal(branches, np.arange(branches.size)):
                numbers = branches.numbers[:, rows]
                means[rows], deviations[rows] = normal.conditionals(numbers, self._lines[position])
            weights = np.exp(scores - totals[owners - owners[0]])
            parts.append((owners, weights, means[:, 0], deviations[:, 0]))
        return NormalMixtures(*map(np.concatenate, zip(*parts, strict=True)))  # type: ignore[arg-type]

    def _sample(self, n: int, rng: np.random.Generator) -> Cells:
        unknown = np.full((len(self.regressions), 1), np.nan)
        return self._forward(self.categorical._sample(n, rng), unknown, rng)[0]

    def _weighted_draws(self, row: Cells, n: int, rng: np.random.Generator) -> tuple[Cells, Floats]:
        """Past the limit of exact inference, by likelihood weighting."""
        try:
            return super()._weighted_draws(row, n, rng)
        except InferenceLimitError:
            codes, of_codes = self.categorical._weighted_draws(frozen(row.codes), n, rng)
            cells, of_numbers = self._forward(codes, row.numbers, rng)
            return cells, of_codes + of_numbers

    def _forward(
        self, codes: Codes, known: Floats, rng: np.random.Generator
    ) -> tuple[Cells, Floats]:
        """Draw the numbers that `known` lacks, and give the log density of those that it has."""
        cells = Cells(codes, known.repeat(codes.shape[1], axis=1))
        log_weights = np.zeros(cells.size)
        for line in self._order:
            if np.isnan(known[line, 0]):
                cells.numbers[line] = rng.normal(*self._predicted(line, cells))
            else:
                log_weights += self._own_log_density(line, cells)
        cells.numbers[codes[list(self.schema.real_positions)] != NUMBER] = np.nan
        return cells, log_weights


def _first_branches(owners: Ints) -> Ints:
    return np.flatnonzero(np.diff(owners, prepend=-1))
