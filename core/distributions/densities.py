"""A distribution over rows with real columns: labelled methods over array ones."""

from abc import abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from samefold.data.cells import NUMBER, Cells, bin_count, categorical_part
from samefold.data.dataset import Data, Dataset
from samefold.data.matching import encode, encode_evidence
from samefold.data.schema import Codes, Floats, Schema, is_blank
from samefold.distributions.base import Distribution, sampling_generator
from samefold.distributions.forecasts import Forecast, choose, quantile
from samefold.distributions.queries import (
    Given,
    given_items,
    given_row,
    importance_estimate,
    importance_weights,
    query_arguments,
    require_level,
    require_possible,
    state_index,
)
from samefold.errors import InferenceLimitError, InputError, listing
from samefold.numerics import joint_states, log_sum_exp
from samefold.settings import checked_seed

# A rule of thumb that bounds the memory of forecasts. It changes no probability.
_ROWS_PER_BATCH = 2**13


class DensityDistribution(Distribution):
    """A density over a schema's real columns, in their own units, and its categorical ones.

    It has the methods of a `TableDistribution` but `posteriors`, and also `predict`, `forecast` and
    `describe`. Where those give probabilities of a real column, they are of its bins.

    A subclass writes `_log_density`, `_sample` and `_forecast`, which work on `Cells`.

    Example:
        >>> import samefold as sf
        >>> import numpy as np
        >>> import pandas as pd
        >>> x, noise = np.random.default_rng(0).normal(size=(2, 5000))
        >>> fitted = sf.native.GaussianMixture(k=1).fit(pd.DataFrame({"x": x, "y": 2 * x + noise}))
        >>> isinstance(fitted, sf.DensityDistribution)
        True
        >>> fitted.describe("y", {"x": 1.0})[["mean", "sd"]].round(1).to_numpy().tolist()
        [[2.0, 1.0]]
    """

    def log_prob(self, data: Data) -> Floats:
        """Log density of each row in nats: float64, shape (rows,).

        A blank cell is the state "?" where its column has that state, and is summed out otherwise.
        Extra columns are ignored. A plain 2-D array holds the model's columns in their order.
        """
        return self._scores(encode(data, self.schema))

    def log_evidence(self, data: Data) -> Floats:
        """Log density in nats of each row's observed cells, shape (rows,).

        Unlike in `log_prob`, columns may be absent, and NaN is never read as the state "?".
        """
        return self._scores(encode_evidence(data, self.schema))

    def sample(self, n: int, *, seed: int = 0, given: Given = None) -> pd.DataFrame:
        """Independent rows, conditional on `given` if there is any.

        Args:
            n: The number of rows.
            seed: The same seed gives the same rows.
            given: Raw values by column name, which every row then has.

        Returns:
            A DataFrame of floats and categoricals, shape (n, columns).
        """
        rng = sampling_generator(n, seed)
        if given is None or not len(given) or not n:
            return self._sample(int(n), rng).to_frame(self.schema)
        self._require_possible(row := self._given(given))
        return self._draws_given(row, int(n), rng).to_frame(self.schema)

    def query(self, columns: Hashable | Sequence[Hashable], given: Given = None) -> pd.Series:
        """The exact joint distribution of some columns given values of others.

        Args:
            columns: One column's name, or several. One of them may be real, and is asked about by
                its bins; `describe` gives its mean and interval.
            given: Raw values by column name. NaN and None are left out.

        Returns:
            One probability per joint state of `columns`, the last column varying fastest.
        """
        row, (targets, _) = self._given(given), query_arguments(self.schema, columns, given)
        probabilities = self._probabilities(row, targets)[0]
        return pd.Series(probabilities, state_index(self.schema, targets), name="probability")

    def estimate(
        self,
        columns: Hashable | Sequence[Hashable],
        given: Given = None,
        *,
        samples: int = 100_000,
        seed: int = 0,
    ) -> pd.DataFrame:
        """`query` by sampling, for several real columns or past the limit of exact inference.

        Returns `probability` and its standard error `se` by state, with `effective_samples`.
        """
        row, (targets, _) = self._given(given), query_arguments(self.schema, columns, given)
        rng = np.random.default_rng(checked_seed(seed))

        def draw(n: int) -> tuple[Codes, Floats]:
            cells, log_weights = self._weighted_draws(row, n, rng)
            return cells.binned(self._as_recorded), log_weights

        return importance_estimate(draw, self.schema, targets, samples)

    def describe(
        self,
        columns: Hashable | Sequence[Hashable],
        given: Given = None,
        *,
        level: float = 0.9,
        samples: int = 100_000,
        seed: int = 0,
    ) -> pd.DataFrame:
        """The mean, deviation and central interval of real columns, given values of others.

        Args:
            columns: One real column's name, or several.
            given: Raw values by column name. NaN and None are left out.
            level: The interval's probability.
            samples: The number of draws, which are used only past the limit of exact inference.
            seed: Seeds those draws.

        Returns:
            A row per column, with `mean`, `sd`, `lower`, `median` and `upper`. `se` is the Monte
            Carlo error of the mean, and is 0 where the answer is exact.
        """
        single = isinstance(columns, str) or not isinstance(columns, Sequence | pd.Index)
        names: list[Any] = [columns] if single else list(columns)  # type: ignore[arg-type]
        row = self._given(given)
        targets = [query_arguments(self.schema, [name], given)[0][0] for name in names]
        try:
            lines = [self._summary(row, target, level).assign(se=0.0) for target in targets]
        except InferenceLimitError:
            rng = np.random.default_rng(checked_seed(seed))
            cells, log_weights = self._weighted_draws(row, samples, rng)
            by_target = (cells.numbers[self._real_index(target)] for target in targets)
            lines = [_sampled_summary(values, log_weights, level) for values in by_target]
        return pd.concat(lines).set_axis(pd.Index(names, name="column", tupleize_cols=False))

    def forecast(self, data: Data, target: Hashable, *, level: float = 0.9) -> pd.DataFrame:
        """A real column's distribution given each row's other cells.

        Args:
            data: The rows. NaN and absent columns are summed out, and the target is ignored.
            target: The real column.
            level: The interval's probability.

        Returns:
            `mean`, `sd`, `lower`, `median` and `upper`, under the rows' index.
        """
        rows = encode_evidence(data, self.schema, ignored=[target])
        position = self.schema.position(target)
        parts = [self._summary(batch, position, level) for batch in self._batches(Cells.of(rows))]
        return pd.concat(parts).set_axis(rows.index)

    def predict(self, data: Data, target: Hashable) -> pd.Series:
        """A real target's mean, or else its likeliest state, given each row's other cells."""
        position = self.schema.position(target)
        if position not in self.schema.real_positions:
            return self.predict_proba(data, target).idxmax(axis=1).rename(target)
        rows = encode_evidence(data, self.schema, ignored=[target])
        return pd.Series(self._means(Cells.of(rows), position), rows.index, name=target)

    def predict_proba(self, data: Data, target: Hashable) -> pd.DataFrame:
        """P(target | each row's other cells), with one column per state or bin.

        NaN and absent columns are summed out, while the state "?" is evidence like any other. The
        target's own value is ignored. Shape (rows, the target's states).
        """
        targets = (self.schema.position(target),)
        rows = encode_evidence(data, self.schema, ignored=[target])
        parts = [self._probabilities(batch, targets) for batch in self._batches(Cells.of(rows))]
        return pd.DataFrame(np.vstack(parts), rows.index, state_index(self.schema, targets))

    def impute(self, data: Data) -> pd.DataFrame:
        """The rows with NaN and absent columns filled in, each cell given the row's observed ones.

        A real cell gets its mean, and a categorical one its likeliest state other than "?".
        """
        rows = encode_evidence(data, self.schema)
        observed = Cells.of(rows)
        filled = observed.take(np.arange(observed.size))
        for position, blank_code in enumerate(self._categorical.missing_codes):
            if not len(hidden := np.flatnonzero(observed.codes[position] < 0)):
                continue
            if position in self.schema.real_positions:
                means = self._means(observed.take(hidden), position)
                filled.codes[position, hidden] = NUMBER
                filled.numbers[self._real_index(position), hidden] = means
            else:
                probabilities = self._code_probabilities(observed.take(hidden), (position,))
                probabilities[:, np.arange(probabilities.shape[1]) == blank_code] = -1
                filled.codes[position, hidden] = probabilities.argmax(axis=1)
        return filled.to_frame(self.schema).set_axis(rows.index)

    @abstractmethod
    def _log_density(self, cells: Cells) -> Floats:
        """The log density of each row's known cells, with the others summed out."""

    @abstractmethod
    def _sample(self, n: int, rng: np.random.Generator) -> Cells:
        """Independent complete rows."""

    @abstractmethod
    def _forecast(self, cells: Cells, position: int) -> Forecast:
        """A real column's distribution, in rows where its cell is a number that is not known."""

    def _weighted_draws(self, row: Cells, n: int, rng: np.random.Generator) -> tuple[Cells, Floats]:
        """Complete rows with log weights that make them stand for p(rest, row)."""
        (log_evidence,) = self._log_density(row)
        cells = self._draws_given(row, n, rng) if log_evidence > -np.inf else self._sample(n, rng)
        return cells, np.full(n, log_evidence)

    def _draws_given(self, row: Cells, n: int, rng: np.random.Generator) -> Cells:
        """Random completions of one possible row, drawn one column at a time."""
        batches = self._batches(row.repeat(n))
        for cells in batches:
            for position in np.flatnonzero(row.codes[:, 0] < 0).tolist():
                cells.codes[position] = choose(self._code_probabilities(cells, (position,)).T, rng)
                unknown = np.flatnonzero(cells.codes[position] == NUMBER)
                if position in self.schema.real_positions and len(unknown):
                    forecast = self._forecast(cells.take(unknown), position)
                    cells.numbers[self._real_index(position), unknown] = forecast.draw(rng)
        return Cells.joined(batches)

    @cached_property
    def _categorical(self) -> Schema:
        return categorical_part(self.schema)

    @property
    def _as_recorded(self) -> Schema:
        """The schema whose edges put each drawn number in the bin that it would be recorded in."""
        return Schema(
            tuple(
                replace(v, edges=tuple(np.add(v.edges or (), v.leeways))) if v.leeways else v
                for v in self.schema
            )
        )

    @property
    def _rows_per_batch(self) -> int:
        """How many rows are forecast at once. Fewer suit a density with very many components."""
        return _ROWS_PER_BATCH

    def _batches(self, cells: Cells) -> list[Cells]:
        if not cells.size:
            raise InputError("The table has no rows.")
        rows, size = np.arange(cells.size), self._rows_per_batch
        return [cells.take(rows[start : start + size]) for start in rows[::size]]

    def _real_index(self, position: int) -> int:
        """A real column's line in `Cells.numbers`."""
        if position not in self.schema.real_positions:
            raise InputError(
                f"Column {self.schema.names[position]!r} is categorical, so it has no mean. "
                "`query` and `predict_proba` give its distribution."
            )
        return self.schema.real_positions.index(position)

    def _scores(self, data: Dataset) -> Floats:
        return self._log_density(Cells.of(data)) if len(data) else np.empty(0)

    def _given(self, given: Given) -> Cells:
        """Evidence as one row."""
        numbers = {}
        for name, value in given_items(given):
            if (variable := self.schema[name]).kind == "real" and not is_blank(value):
                numbers[variable.name] = pd.to_numeric(np.array([value], object), "coerce") * 1.0
                labels = variable.states[bin_count(variable) :]
                if not (np.isfinite(numbers[variable.name][0]) or value in labels):
                    wanted = (
                        f"a finite number or {listing(labels)}" if labels else "a finite number"
                    )
                    raise InputError(
                        f"Column {name!r} is real, so it takes {wanted}; got {value!r}."
                    )
        codes = given_row(self.schema, given)
        return Cells.of(Dataset.unchecked(self.schema, codes, measurements=numbers))

    def _require_possible(self, cells: Cells, log_evidence: Floats | None = None) -> None:
        log_evidence = self._log_density(cells) if log_evidence is None else log_evidence
        if log_evidence.min(initial=0) == -np.inf:
            require_possible(self.schema, cells.binned(self.schema), log_evidence)

    def _number_forecast(self, cells: Cells, position: int) -> Forecast:
        """`_forecast` for rows that lack the column, supposing that it holds a number."""
        self._real_index(position)
        self._require_possible(cells := cells.with_code(position, NUMBER))
        return self._forecast(cells, position)

    def _means(self, cells: Cells, position: int) -> Floats:
        forecasts = (self._number_forecast(batch, position) for batch in self._batches(cells))
        return np.concatenate([forecast.moments()[0] for forecast in forecasts])

    def _summary(self, cells: Cells, position: int, level: float) -> pd.DataFrame:
        levels = _quantile_levels(level)
        forecast = self._number_forecast(cells, position)
        means, variances = forecast.moments()
        quantiles = {
            name: quantile(forecast, share, means, variances) for name, share in levels.items()
        }
        return pd.DataFrame({"mean": means, "sd": np.sqrt(variances), **quantiles})

    def _code_probabilities(self, cells: Cells, targets: Sequence[int]) -> Floats:
        """P(the targets' joint codes | known cells), shape (rows, joint codes)."""
        sizes = self._categorical.cardinalities[list(targets)]
        if (sizes == 1).all():
            return np.ones((cells.size, 1))
        copies = _with_joint_codes(cells, targets, joint_states(sizes))
        log_joint = self._log_density(copies).reshape(cells.size, -1)
        log_evidence = log_sum_exp(log_joint, axis=1)
        self._require_possible(cells, log_evidence)
        return np.exp(log_joint - log_evidence[:, None])

    def _probabilities(self, cells: Cells, targets: Sequence[int]) -> Floats:
        """P(the targets' joint states | known cells), shape (rows, joint states)."""
        real = [target for target in targets if target in self.schema.real_positions]
        if len(real) > 1:
            raise InferenceLimitError("The bins of several real columns have no closed form.")
        by_codes = self._code_probabilities(cells, targets)
        if not real:
            return by_codes

        # Each joint code in which the real column is a number is divided among its bins.
        axis, variable = targets.index(real[0]), self.schema.variables[real[0]]
        sizes = self._categorical.cardinalities[list(targets)]
        copies = _with_joint_codes(cells, targets, joint_states(sizes))
        rows = np.flatnonzero((copies.codes[real[0]] == NUMBER) & (by_codes.ravel() > 0))
        cumulative = np.zeros((copies.size, bin_count(variable) + 1))
        cumulative[:, -1] = 1
        if len(rows):
            forecast = self._forecast(copies.take(rows), real[0])
            for place, edge in enumerate(variable.edges or ()):
                leeway = variable.leeways[place] if variable.leeways else 0.0
                cumulative[rows, place + 1] = forecast.cdf(np.full(len(rows), edge), leeway)
        shares = np.diff(cumulative).clip(min=0).reshape(cells.size, *sizes, -1)
        table = np.moveaxis(by_codes.reshape(cells.size, *sizes), 1 + axis, -1)
        in_bins = table[..., :1] * shares.take(NUMBER, 1 + axis)
        joined = np.concatenate([in_bins, table[..., 1:]], axis=-1)
        return np.moveaxis(joined, -1, 1 + axis).reshape(cells.size, -1)


def _with_joint_codes(cells: Cells, targets: Sequence[int], codes: Codes) -> Cells:
    """Each row once for each column of `codes`, which the targets are set to."""
    copies = cells.repeat(codes.shape[1])
    copies.codes[list(targets)] = np.tile(codes, cells.size)
    return copies


def _quantile_levels(level: float) -> dict[str, float]:
    require_level(level)
    return {"lower": (1 - level) / 2, "median": 0.5, "upper": (1 + level) / 2}


def _sampled_summary(values: Floats, log_weights: Floats, level: float) -> pd.DataFrame:
    """One line of `describe`, from weighted draws."""
    is_number = ~np.isnan(values)
    weights, _ = importance_weights(np.where(is_number, log_weights, -np.inf))
    values, weights = values[is_number], weights[is_number]
    mean = weights @ values
    quantiles = {
        name: np.quantile(values, share, method="inverted_cdf", weights=weights)
        for name, share in _quantile_levels(level).items()
    }
    deviation = np.sqrt(weights @ (values - mean) ** 2)
    error = np.linalg.norm(weights * (values - mean))
    return pd.DataFrame([{"mean": mean, "sd": deviation, **quantiles, "se": error}])
