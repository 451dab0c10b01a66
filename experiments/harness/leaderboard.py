"""Outcomes to per-row scores and the ranked table."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from samefold.data.schema import Floats
from samefold.experiments.harness.design import Design
from samefold.experiments.harness.outcome import FitRecord, Status
from samefold.experiments.harness.running.ledger import Outcomes
from samefold.experiments.metrics.prediction import prediction_summary
from samefold.experiments.metrics.statistics import difference, estimate
from samefold.models.spec import format_settings

_LEADING = ["log_likelihood", "se", "diff", "diff_se", "tie"]
_TRAILING = ["parameters", "fit_seconds", "prepare_seconds", "chosen", "status", "note"]


def row_scores(design: Design, outcomes: Mapping[str, Outcomes]) -> pd.DataFrame:
    """Each held-out row's log-probability, averaged over repeats; NaN for a model not ranked."""
    held_out = np.flatnonzero(design.folds[0].assignment >= 0)
    scores = np.full((len(outcomes), len(held_out)), np.nan)
    tests = [fold.test - held_out[0] for fold in design.folds]
    for line, own in zip(scores, outcomes.values(), strict=True):
        if _failure(design, own) is None:
            line[:] = 0
            for index, rows in enumerate(tests):
                line[rows] += own[index].log_prob
    scores /= design.repeats
    return pd.DataFrame(scores.T, columns=pd.Index(list(outcomes), name="model"), copy=False)


def leaderboard(
    design: Design, outcomes: Mapping[str, Outcomes], rows: pd.DataFrame
) -> pd.DataFrame:
    """One line per model, best first. Models that missed a fold come last, unranked."""
    failures = {label: _failure(design, own) for label, own in outcomes.items()}
    means = {label: rows[label].to_numpy().mean() for label in outcomes if not failures[label]}
    ranked = sorted(means, key=lambda label: (-round(means[label], 10), label))
    lines = {
        label: _line(design, outcomes[label], rows[label].to_numpy(), rows[ranked[0]].to_numpy())
        for label in ranked
    }
    for label, failure in failures.items():
        if failure:
            lines[label] = {
                "tie": False,
                "chosen": "",
                "status": str(failure[0]),
                "note": failure[1],
            }
    found = dict.fromkeys(name for line in lines.values() for name in line)
    metrics = [name for name in found if name not in (*_LEADING, *_TRAILING)]
    index = pd.Index(list(lines), name="model")
    return pd.DataFrame(list(lines.values()), index, [*_LEADING, *metrics, *_TRAILING])


def _failure(design: Design, outcomes: Outcomes) -> tuple[Status, str] | None:
    for _, outcome in sorted(outcomes.items()):
        if not outcome.is_ok:
            return outcome.record.status, outcome.record.note
    if len(outcomes) < len(design.folds):
        return Status.UNFINISHED, f"{len(outcomes)} of {len(design.folds)} fits are stored."
    return None


def _line(design: Design, outcomes: Outcomes, scores: Floats, best: Floats) -> dict[str, Any]:
    records = [outcome.record for _, outcome in sorted(outcomes.items())]
    level, gap = estimate(scores, design.groups), difference(scores, best, design.groups)
    sizes = [record.parameters for record in records if record.parameters is not None]
    choices = Counter(format_settings(r.selection.chosen) for r in records if r.selection)
    return {
        "log_likelihood": level.mean,
        "se": level.se,
        "diff": gap.mean,
        "diff_se": gap.se,
        "tie": gap.is_tie,
        **_metrics(design, records),
        "parameters": np.mean(np.array(sizes, dtype=np.float64)) if sizes else np.nan,
        "fit_seconds": np.mean([record.fit_seconds for record in records]),
        "prepare_seconds": max(record.prepare_seconds for record in records),
        "chosen": choices.most_common(1)[0][0] if choices else "",
        "status": str(Status.OK),
        "note": _note(design, records, scores),
    }


def _metrics(design: Design, records: list[FitRecord]) -> dict[str, float]:
    metrics = {}
    totals = [record.predictions for record in records if record.predictions]
    if len(totals) == len(records) and (metrics := prediction_summary(totals)):
        rows = sum(len(fold.test) for fold in design.folds)
        if len(design.targets) == len(design.schema):
            metrics["pseudo_log_likelihood"] = -sum(t.sums["log_loss"] for t in totals) / rows
    divergences = [record.divergence for record in records if record.divergence]
    if len(divergences) == len(records) and (sums := np.sum(divergences, axis=0))[1]:
        metrics["kl"] = sums[0] / sums[1]
    return metrics


def _note(design: Design, records: list[FitRecord], scores: Floats) -> str:
    notes = []
    if impossible := int(np.isneginf(scores).sum()):
        notes.append(f"{impossible:,} held-out {design.unit}s have probability 0.")
    if warned := [record.warnings for record in records if record.warnings]:
        notes += warned[0]
        if len(records) > 1:
            notes.append(f"({len(warned)} of {len(records)} folds warned.)")
    return " ".join(notes)
