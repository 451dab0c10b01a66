"""The same models compared on several datasets."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from samefold.experiments.harness.result import Comparison
from samefold.experiments.report.document import Document, Showable, Table


@dataclass(frozen=True, eq=False, repr=False)
class Comparisons(Showable):
    """One `Comparison` per dataset, which `result[name]` gives."""

    results: Mapping[str, Comparison]

    def __getitem__(self, name: str) -> Comparison:
        return self.results[name]

    @cached_property
    def table(self) -> pd.DataFrame:
        """Every leaderboard, indexed by dataset and model."""
        return pd.concat({name: one.table for name, one in self.results.items()}, names=["dataset"])

    @property
    def scores(self) -> pd.DataFrame:
        """Held-out log-likelihood, with a line per dataset and a column per model."""
        lines = {name: one.table["log_likelihood"] for name, one in self.results.items()}
        return pd.DataFrame(lines).T.rename_axis("dataset")

    @property
    def mean_rank(self) -> pd.Series:
        """Each model's mean rank, best first."""
        return mean_rank(self.scores)

    @property
    def failed(self) -> bool:
        """Whether a model failed on any dataset."""
        return any(one.failed for one in self.results.values())

    def to_json(self) -> dict[str, Any]:
        """Each comparison's JSON, and the mean ranks."""
        datasets = {name: one.to_json() for name, one in self.results.items()}
        return {"datasets": datasets, "mean_rank": self.mean_rank.to_dict()}

    def summary(self) -> Document:
        """The scores and ranks."""
        ranks = self.mean_rank
        return Document(
            "Comparison across datasets",
            f"{ranks.index[0]} has the best mean rank, {ranks.iloc[0]:.2f}.",
            [
                Table(self.scores[ranks.index], "Held-out log-likelihood", "scores"),
                Table(ranks.to_frame(), "Mean rank; a model with no score ranks last", "ranks"),
            ],
        )


def mean_rank(scores: pd.DataFrame) -> pd.Series:
    """The mean over lines of each column's rank. Equal scores share, and NaN ranks last."""
    ranks = scores.round(9).rank(axis=1, ascending=False, na_option="bottom")
    return ranks.mean().sort_values(kind="stable").rename("mean_rank")
