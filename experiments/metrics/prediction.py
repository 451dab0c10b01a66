"""How well a model predicts each target column from the rest of its row."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from samefold.data.dataset import Dataset
from samefold.data.schema import Codes, Floats
from samefold.errors import ImpossibleEvidenceError
from samefold.experiments.metrics.statistics import Sampling, estimate
from samefold.protocol import Predicts

CALIBRATION_BINS = 10
"""The customary number. More bins show finer faults, with more noise in each."""
COVERAGE = 0.9
"""The probability of the central interval whose coverage is measured."""
FORECAST_METRICS = "rmse", "rmse_se", "mape", "mape_se", "coverage", "coverage_se"


def accuracy(predicted: Floats, truth: Codes) -> Floats:
    """Whether the likeliest state is the true one. Tied states share the credit."""
    tied = predicted >= predicted.max(axis=1, keepdims=True) - 1e-12
    return tied[np.arange(len(truth)), truth] / tied.sum(axis=1)


def log_loss(predicted: Floats, truth: Codes) -> Floats:
    """-ln of the true state's probability."""
    with np.errstate(divide="ignore"):
        return -np.log(predicted[np.arange(len(truth)), truth])


def brier(predicted: Floats, truth: Codes) -> Floats:
    """The squared error summed over all states, from 0 to 2."""
    return (predicted**2).sum(axis=1) - 2 * predicted[np.arange(len(truth)), truth] + 1


CELL_METRICS = {"accuracy": accuracy, "log_loss": log_loss, "brier": brier}
"""Each metric of one predicted cell, under the name of its column in a leaderboard.

One takes probabilities of shape (cells, states) and true codes of shape (cells,), and gives one
value per cell.
"""


@dataclass(frozen=True)
class PredictionTotals:
    """Sums over held-out cells, which add up across folds.

    Attributes:
        cells: How many cells were predicted, by their rows' frequencies.
        sums: The total of each of `CELL_METRICS`.
        calibration: Per bin of confidence, the cells, their summed confidence and their hits.
        rows: The summed frequencies of the held-out rows, if they have any.
    """

    cells: float
    sums: dict[str, float]
    calibration: list[list[float]]
    rows: float | None = None


def prediction_totals(
    fitted: Predicts,
    test: Dataset,
    targets: Sequence[Hashable],
    frequencies: Floats | None = None,
) -> tuple[PredictionTotals, Floats]:
    """Predict each observed target cell from the other cells of its row.

    Returns the totals, and for each row the summed log-probability of its target cells.
    """
    log_prob = np.zeros(len(test))
    weights = np.ones(len(test)) if frequencies is None else frequencies

    def predictions() -> Iterator[tuple[Floats, Codes, Floats]]:
        for target in targets:
            codes = test.columns[test.schema.position(target)]
            if len(used := np.flatnonzero((codes >= 0) & (weights > 0))):
                rows = test if len(used) == len(test) else test.take(used)
                predicted, truth = _predictions(fitted, rows, target), codes[used]
                log_prob[used] -= log_loss(predicted, truth)
                yield predicted, truth, weights[used]

    return replace(totals_of(predictions()), rows=float(weights.sum())), log_prob


def totals_of(predictions: Iterable[tuple[Floats, Codes, Floats]]) -> PredictionTotals:
    """The totals over batches of predictions (cells, states), true codes and frequencies."""
    cells, sums = 0.0, dict.fromkeys(CELL_METRICS, 0.0)
    calibration = np.zeros((3, CALIBRATION_BINS))
    for predicted, truth, weights in predictions:
        values = {name: metric(predicted, truth) for name, metric in CELL_METRICS.items()}
        cells += float(weights.sum())
        sums = {name: sums[name] + float((values[name] * weights).sum()) for name in sums}
        confidence = predicted.max(axis=1)
        bins = np.minimum(confidence * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(np.intp)
        calibration[0] += np.bincount(bins, weights, CALIBRATION_BINS)
        calibration[1] += np.bincount(bins, confidence * weights, CALIBRATION_BINS)
        calibration[2] += np.bincount(bins, values["accuracy"] * weights, CALIBRATION_BINS)
    return PredictionTotals(cells, sums, calibration.tolist())


def reliability(totals: Sequence[PredictionTotals]) -> pd.DataFrame:
    """Mean confidence against accuracy, for each bin that holds a cell."""
    cells, confidence, hits = np.sum([part.calibration for part in totals], axis=0)
    used = cells > 0
    means = {"confidence": confidence[used] / cells[used], "accuracy": hits[used] / cells[used]}
    return pd.DataFrame({"cells": cells[used], **means})


def prediction_summary(totals: Sequence[PredictionTotals]) -> dict[str, float]:
    """The mean of each metric per cell, and the expected calibration error."""
    cells, bins = sum(part.cells for part in totals), reliability(totals)
    if not cells:
        return {}
    # A row that a later release finished has any new metric on only some folds.
    names = [name for name in totals[0].sums if all(name in part.sums for part in totals)]
    means = {name: sum(part.sums[name] for part in totals) / cells for name in names}
    gaps = (bins["confidence"] - bins["accuracy"]).abs()
    return means | {"calibration_error": float(gaps @ bins["cells"]) / cells}


def forecast_errors(truth: Floats, means: Floats, is_covered: np.ndarray) -> Floats:
    """Each row's squared error, absolute error over |truth|, and 1 if its interval holds the truth.

    The shape is (3, rows). All three are NaN where the truth is no number, and the second is
    infinite where it is 0.
    """
    with np.errstate(all="ignore"):
        errors = np.abs(means - truth)
        relative = np.where(truth == 0, np.inf, errors / np.abs(truth))
        return np.where(np.isfinite(truth), [errors**2, relative, is_covered], np.nan)


def forecast_summary(errors: Floats, sampling: Sampling) -> dict[str, float]:
    """The `FORECAST_METRICS` from `forecast_errors`. The RMSE's error is to first order."""
    masses = sampling.masses()
    known = np.flatnonzero(~np.isnan(errors[0]) & (True if masses is None else masses > 0))
    if not len(known):
        return {}
    squared, relative, covered = (estimate(line[known], sampling.take(known)) for line in errors)
    rmse = float(np.sqrt(squared.mean))
    mape = relative if np.isfinite(relative.mean) else (np.nan, np.nan)
    values = rmse, squared.se / (2 * rmse) if rmse else 0.0, *mape, *covered
    return dict(zip(FORECAST_METRICS, values, strict=True))


def _predictions(fitted: Predicts, rows: Dataset, target: Hashable) -> Floats:
    try:
        return fitted.predict_proba(rows, target).to_numpy()
    except ImpossibleEvidenceError:
        raise ImpossibleEvidenceError(
            "It gives some held-out rows probability 0, so it cannot predict from them."
        ) from None
