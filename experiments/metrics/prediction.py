"""How well a model predicts each target column from the rest of its row."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from importlib import import_module

import numpy as np
import pandas as pd

from samefold.data.dataset import Dataset
from samefold.data.schema import Codes, Floats
from samefold.distributions.base import Distribution
from samefold.errors import ImpossibleEvidenceError

CALIBRATION_BINS = 10
CELL_METRICS = "accuracy", "log_loss", "brier"
"""The modules of `cells`, in the order of their columns."""


@dataclass(frozen=True)
class PredictionTotals:
    """Sums over held-out cells, which add up across folds.

    Attributes:
        cells: How many cells were predicted.
        sums: The total of each of `CELL_METRICS`.
        calibration: Per bin of confidence, the cells, their summed confidence and their hits.
    """

    cells: int
    sums: dict[str, float]
    calibration: list[list[float]]


def prediction_totals(
    fitted: Distribution, test: Dataset, targets: Sequence[Hashable]
) -> PredictionTotals:
    """Predict each observed target cell from the other cells of its row."""

    def predictions() -> Iterator[tuple[Floats, Codes]]:
        for target in targets:
            codes = test.columns[test.schema.position(target)]
            rows = test if test.is_complete else test.take(np.flatnonzero(codes >= 0))
            if len(rows):
                yield _predictions(fitted, rows, target), codes[codes >= 0]

    return totals_of(predictions())


def totals_of(predictions: Iterable[tuple[Floats, Codes]]) -> PredictionTotals:
    """The totals over batches of predictions (cells, states) and true codes (cells,)."""
    cells, sums = 0, dict.fromkeys(CELL_METRICS, 0.0)
    metrics = {name: import_module(f"{__package__}.cells.{name}") for name in CELL_METRICS}
    calibration = np.zeros((3, CALIBRATION_BINS))
    for predicted, truth in predictions:
        values = {name: metric.measure(predicted, truth) for name, metric in metrics.items()}
        cells += len(truth)
        sums = {name: sums[name] + float(values[name].sum()) for name in sums}
        confidence = predicted.max(axis=1)
        bins = np.minimum(confidence * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(np.intp)
        for total, weights in zip(calibration, (None, confidence, values["accuracy"]), strict=True):
            total += np.bincount(bins, weights, CALIBRATION_BINS)
    return PredictionTotals(cells, sums, calibration.tolist())


def reliability(totals: Sequence[PredictionTotals]) -> pd.DataFrame:
    """Mean confidence against accuracy, for each bin that holds a cell."""
    cells, confidence, hits = np.sum([part.calibration for part in totals], axis=0)
    used = cells > 0
    return pd.DataFrame(
        {
            "cells": cells[used].astype(int),
            "confidence": confidence[used] / cells[used],
            "accuracy": hits[used] / cells[used],
        }
    )


def prediction_summary(totals: Sequence[PredictionTotals]) -> dict[str, float]:
    """The mean of each metric per cell, and the expected calibration error."""
    cells, bins = sum(part.cells for part in totals), reliability(totals)
    if not cells:
        return {}
    # A run that was resumed under a later release has some metrics on only some folds.
    names = [name for name in totals[0].sums if all(name in part.sums for part in totals)]
    means = {name: sum(part.sums[name] for part in totals) / cells for name in names}
    gaps = (bins["confidence"] - bins["accuracy"]).abs()
    return means | {"calibration_error": float(gaps @ bins["cells"]) / cells}


def _predictions(fitted: Distribution, rows: Dataset, target: Hashable) -> Floats:
    try:
        return fitted.predict_proba(rows, target).to_numpy()
    except ImpossibleEvidenceError:
        raise ImpossibleEvidenceError(
            "It gives some held-out rows probability 0, so it cannot predict from them."
        ) from None
