"""How well one fit predicts the run's targets, each from the rest of its row."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from samefold.data.cells import bin_count
from samefold.data.dataset import Dataset
from samefold.data.schema import UNOBSERVED, Floats
from samefold.distributions.bridging import BinForecast, WithinBins
from samefold.distributions.densities import DensityDistribution
from samefold.distributions.tables import TableDistribution, as_distribution
from samefold.errors import InferenceLimitError, SamefoldError, UnsupportedError
from samefold.experiments.harness.conditioning import Predictor, integrate, state_scores
from samefold.experiments.harness.densities import Density, within_bin_scores
from samefold.experiments.harness.outcome import Outcome
from samefold.experiments.metrics.prediction import COVERAGE, forecast_errors, prediction_totals
from samefold.numerics import log_sum_exp
from samefold.protocol import conditional_columns

_LOST_MASS = 0.05
"""A rule of thumb: a regression's forecast is not trusted if its integral is further from one."""


class TargetScorer:
    """Measures one fit on its held-out targets.

    Args:
        fitted: The fit.
        parts: Its training rows and its held-out rows.
        targets: The columns to predict.
        density: The fit as a density, if it scores any real column by one.
        reads_numbers: Whether the fit needs more of a row than its codes.
    """

    def __init__(
        self,
        fitted: Any,
        parts: tuple[Dataset, Dataset],
        targets: Sequence[Hashable],
        density: Density | None,
        *,
        reads_numbers: bool,
    ) -> None:
        self._fitted, self._targets, self._density = fitted, targets, density
        self._train, self._test = parts
        self._scored = conditional_columns(fitted, self._test.schema)
        self._real = [name for name in targets if name in self._test.schema.real_names]
        # Queries pass on only the codes, which is not enough for a model that reads numbers.
        is_table = isinstance(fitted, TableDistribution) or not reads_numbers
        self._has_queries = is_table and not self._scored
        is_averaged = density is not None and density.is_averaged
        self._is_exact = isinstance(fitted, DensityDistribution) and not is_averaged
        self._integrals: dict[Hashable, Any] = {}

    def added_to(self, outcome: Outcome, frequencies: Floats | None) -> Outcome:
        """The outcome with its targets' scores. What is left blank has its reason in a warning."""
        from samefold.experiments.metrics import divergence

        test, targets, scores = self._test, self._targets, outcome.log_prob
        assert scores is not None
        outcome = replace(outcome, target_log_prob=None, target_within_bins=None)
        record, missed = outcome.record, "predictions"
        try:
            if self._density is not None and self._real:
                within_bins = within_bin_scores(self._train, test, targets)
                densities = self._log_densities(scores)
                outcome = replace(
                    outcome, target_log_prob=densities, target_within_bins=within_bins
                )
            else:
                totals, log_prob = prediction_totals(self._predictor(), test, targets, frequencies)
                # Its own scores stand, since a count model also spends mass on values that no row
                # has.
                is_own = self._scored == tuple(targets[:1])
                outcome = replace(outcome, target_log_prob=scores if is_own else log_prob)
                record = replace(record, predictions=totals)
            if len(self._real) == 1:
                missed = "RMSE, MAPE or coverage"
                outcome = replace(outcome, forecast_errors=self._forecast_errors(self._real[0]))
            if self._has_queries:
                missed, counts = "KL", divergence.state_pair_counts(test, frequencies)
                tables = divergence.conditional_tables(self._predictor(), targets)
                sums = divergence.divergence_totals(test.schema, counts, tables, targets)
                record = replace(record, divergence=sums)
        except SamefoldError as error:
            record = replace(record, warnings=(*record.warnings, f"No {missed}: {error.args[0]}"))
        return replace(outcome, record=record)

    def _predictor(self) -> Any:
        if self._has_queries:
            return as_distribution(self._fitted, self._test.schema)
        return self._fitted if self._is_exact else Predictor(self._scorer.log_prob)

    @property
    def _scorer(self) -> Any:
        return self._fitted if self._density is None else self._density

    def _log_densities(self, scores: Floats) -> Floats:
        """The sum over targets of log p(target | the rest), given the held-out rows' scores."""
        test = self._test
        if (self._scored or test.schema.names) == tuple(self._targets[:1]):
            return scores
        total = np.zeros(len(test))
        for target in self._targets:
            observed = np.flatnonzero(test.columns[test.schema.position(target)] >= 0)
            if len(observed):
                log_evidence = self._log_evidence(observed, target)
                if not np.isfinite(log_evidence).all():
                    raise UnsupportedError(
                        "It gives some held-out rows probability 0, so it cannot predict from them."
                    )
                total[observed] += scores[observed] - log_evidence
        return total

    def _log_evidence(self, observed: np.ndarray, target: Hashable) -> Floats:
        """The log density of some held-out rows with the target summed or integrated out."""
        rows, variable = self._test.take(observed), self._test.schema[target]
        if self._is_exact:
            columns = rows.columns.copy()
            columns[rows.schema.position(target)] = UNOBSERVED
            with suppress(InferenceLimitError):
                return self._fitted.log_evidence(rows.with_fields(columns=columns))
        if target not in self._real:
            return log_sum_exp(state_scores(self._scorer.log_prob, rows, [target]), axis=1)
        log_totals = self._integral(observed, target).log_totals
        if len(labels := np.arange(bin_count(variable), len(variable.states))):
            of_labels = state_scores(self._scorer.log_prob, rows, [target], labels[None])
            log_totals = np.logaddexp(log_totals, log_sum_exp(of_labels, axis=1))
        return log_totals

    def _integral(self, observed: np.ndarray, target: Hashable) -> Any:
        """The score and the forecast share one, since it is what takes the time."""
        assert self._density is not None
        if target not in self._integrals:
            self._integrals[target] = integrate(self._density, self._test.take(observed), target)
        return self._integrals[target]

    def _forecast_errors(self, target: Hashable) -> Floats | None:
        """The errors of each held-out row, with NaN where the target is no number."""
        truth = self._test.measurements[target]
        means, is_covered = np.full(len(truth), np.nan), np.zeros(len(truth), dtype=bool)
        if len(known := np.flatnonzero(np.isfinite(truth))):
            means[known], is_covered[known] = self._forecast(known, target)
        return forecast_errors(truth, means, is_covered)

    def _forecast(self, known: np.ndarray, target: Hashable) -> tuple[Floats, np.ndarray]:
        """The target's mean in some held-out rows, and whether its central interval holds it."""
        rows, tail = self._test.take(known), (1 - COVERAGE) / 2
        truth = rows.measurements[target]
        if self._density is None:
            bins = bin_count(rows.schema[target])
            shares = self._predictor().predict_proba(rows, target).to_numpy()[:, :bins]
            if not (totals := shares.sum(axis=1, keepdims=True)).all():
                raise UnsupportedError("In some held-out rows it rules out every number.")
            forecast = BinForecast(shares / totals, WithinBins.of(self._train, target))
            # Each whole number is a cell that ends at it.
            below = forecast.cdf(truth - forecast.within.is_whole, leeway=0)
            return forecast.moments()[0], (forecast.cdf(truth, leeway=0) >= tail) & (
                below <= 1 - tail
            )
        if self._is_exact:
            with suppress(InferenceLimitError):
                table = self._fitted.forecast(rows, target, level=COVERAGE)
                means, lower, upper = table[["mean", "lower", "upper"]].to_numpy().T
                return means, (lower <= truth) & (truth <= upper)
        observed = np.flatnonzero(self._test.columns[rows.schema.position(target)] >= 0)
        integral, places = self._integral(observed, target), np.searchsorted(observed, known)
        if not np.isfinite(log_totals := integral.log_totals[places]).all():
            raise UnsupportedError("In some held-out rows it rules out every number.")
        has_labels = len(rows.schema[target].states) > bin_count(rows.schema[target])
        is_whole_mass = self._scored == (target,) and not (has_labels or self._density.is_averaged)
        if is_whole_mass and abs((total := float(np.exp(log_totals).mean())) - 1) > _LOST_MASS:
            raise UnsupportedError(f"Its density of {target!r} integrates to {total:.3g}.")
        is_covered = (integral.above[places] <= 1 - tail) & (integral.below[places] <= 1 - tail)
        return integral.means[places], is_covered
