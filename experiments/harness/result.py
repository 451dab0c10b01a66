"""The result of a comparison."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from samefold.errors import InputError, suggestion
from samefold.experiments.harness.design import Design
from samefold.experiments.harness.leaderboard import leaderboard, row_scores
from samefold.experiments.harness.outcome import FitRecord, Status
from samefold.experiments.harness.running.ledger import Outcomes
from samefold.experiments.harness.twins import Description, twin_sentences, twin_table
from samefold.experiments.metrics.prediction import reliability
from samefold.experiments.report.document import Document, Showable, Table, Text
from samefold.experiments.report.exports import export_table, records

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SHOWN = {
    "log_likelihood": "log-lik",
    "diff_se": "diff se",
    "log_loss": "log loss",
    "calibration_error": "calibr.",
    "pseudo_log_likelihood": "pseudo-ll",
    "parameters": "params",
    "fit_seconds": "fit s",
}


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Showable):
    """Every model's held-out scores on the same folds.

    Attributes:
        design: The sample space and folds.
        outcomes: Each model's fits by fold.
        models: Each model's name and settings.
        commands: The command lines that produced it, if any did.
        versions: The library versions of a stored run.
    """

    design: Design
    outcomes: Mapping[str, Outcomes]
    models: Mapping[str, Description]
    commands: tuple[str, ...] = ()
    versions: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def rows(self) -> pd.DataFrame:
        """Held-out log-probabilities in nats, with a line per row and a column per model."""
        return row_scores(self.design, self.outcomes)

    @cached_property
    def table(self) -> pd.DataFrame:
        """The leaderboard by model label, best first. docs/comparing.md defines its columns."""
        return leaderboard(self.design, self.outcomes, self.rows)

    @cached_property
    def twins(self) -> pd.DataFrame:
        """Whether each native model and its library twin agreed."""
        return twin_table(self.rows, self.models, self.design.groups)

    @property
    def ranked(self) -> pd.DataFrame:
        """The lines of `table` for models that finished every fold."""
        return self.table[self.table["status"] == Status.OK]

    @property
    def failed(self) -> bool:
        """Whether a model failed, or none was ranked."""
        return self.ranked.empty or any(Status(text).is_failure for text in self.table["status"])

    @property
    def verdict(self) -> str:
        """The outcome in a sentence."""
        ranked = self.ranked
        if ranked.empty or not np.isfinite(ranked["log_likelihood"].iloc[0]):
            return "No model has a finite score."
        best, score = ranked.index[0], ranked["log_likelihood"].iloc[0]
        opening = f"{best} scores best, at {score:.4f} nats per {self.design.unit}"
        if tied := ranked.index[1:][ranked["tie"].iloc[1:]].tolist():
            return f"{opening}, tied with {', '.join(tied)}."
        if len(ranked) == 1:
            return f"{best} scores {score:.4f} nats per {self.design.unit}."
        gap, error = ranked[["diff", "diff_se"]].iloc[1]
        margin = f" by {-gap:.4f} ± {error:.4f}" if np.isfinite(error) else ""
        return f"{opening}, ahead of {ranked.index[1]}{margin}."

    def fits(self, label: str) -> list[FitRecord]:
        """A model's record of each fold."""
        if label not in self.outcomes:
            raise InputError(f"There is no model {label!r}. {suggestion(label, self.outcomes)}")
        return [outcome.record for _, outcome in sorted(self.outcomes[label].items())]

    def edges(self, label: str, fold: int = 0) -> list[tuple[Hashable, Hashable]]:
        """The (parent, child) names that a model learned on a fold."""
        names = self.design.schema.names
        return [(names[p], names[c]) for p, c in self.fits(label)[fold].edges or ()]

    def validation_curve(self, label: str) -> pd.DataFrame:
        """The settings that a model tried on each fold, with their validation scores."""
        fits = enumerate(self.fits(label))
        curves = [fit.selection.curve.assign(fold=i) for i, fit in fits if fit.selection]
        return pd.concat(curves, ignore_index=True) if curves else pd.DataFrame()

    def reliability(self, label: str) -> pd.DataFrame:
        """A model's confidence against its accuracy on the targets, by bin."""
        totals = [fit.predictions for fit in self.fits(label) if fit.predictions]
        return reliability(totals) if totals else pd.DataFrame()

    def plot(self, kind: str = "differences") -> "Figure":
        """A Matplotlib figure: "differences", "time", "calibration" or "selection"."""
        from samefold.experiments.harness.plots import PLOTS

        if kind not in PLOTS:
            raise InputError(f"There is no plot {kind!r}. {suggestion(kind, PLOTS)}")
        return PLOTS[kind](self)

    def export(self, path: str | Path) -> None:
        """Write the leaderboard as .csv, .md or .tex."""
        export_table(self.table, Path(path))

    def to_json(self) -> dict[str, Any]:
        """The leaderboard and its context as JSON values. A number that is not finite is None."""
        curves = {label: self.validation_curve(label) for label in self.ranked.index}
        return {
            "models": records(self.table),
            "verdict": self.verdict,
            "design": self.design.summary(),
            "twins": records(self.twins),
            "validation_curves": {label: records(c) for label, c in curves.items() if len(c)},
            "notes": list(self.design.notes),
        }

    def summary(self) -> Document:
        """The leaderboard, what stands out in it, and the verdict."""
        table = self.table
        shown = table.drop(columns=["prepare_seconds", "chosen", "note"])
        shown["tie"] = np.where(table["tie"], "tie", "")
        shown.iloc[: min(1, len(self.ranked)), shown.columns.get_loc("tie")] = "best"
        if (table["status"] == Status.OK).all():
            shown = shown.drop(columns="status")
        shown["parameters"] = shown["parameters"].round()
        if (shown["parameters"] >= 1e15).any():
            shown["parameters"] = shown["parameters"].map("{:.3g}".format, na_action="ignore")
        else:
            shown["parameters"] = shown["parameters"].astype("Int64")
        remarks = [f"{label} chose {text}." for label, text in table["chosen"].items() if text]
        remarks += [f"{label}: {text}" for label, text in table["note"].items() if text]
        remarks += self.design.doubts()
        caption = f"Held-out log-likelihood per {self.design.unit}: {self.design.summary()}"
        return Document(
            "Comparison",
            self.verdict,
            [
                Table(shown.rename(columns=_SHOWN), caption, "leaderboard", exact=table),
                *map(Text, remarks + twin_sentences(self.twins)),
            ],
        )

    def document(self) -> Document:
        """The full report."""
        from samefold.experiments.harness.page import comparison_document

        return comparison_document(self)
