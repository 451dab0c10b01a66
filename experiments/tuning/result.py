"""The result of tuning."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from samefold.experiments.report.document import Document, Picture, Showable, Table
from samefold.selection.record import Selection

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Tuning(Showable):
    """The trials, and the model fitted with the best of them.

    Attributes:
        spec: The best model in text form, for `-m` or `samefold.model`.
        selection: The chosen settings and every trial.
        fitted: That model, fitted to the training rows.
    """

    spec: str
    selection: Selection
    fitted: Any

    @property
    def best(self) -> dict[str, Any]:
        """The chosen settings."""
        return self.selection.chosen

    @property
    def table(self) -> pd.DataFrame:
        """Each trial's settings and validation log-likelihood, with the best so far."""
        curve = self.selection.curve
        curve.index = pd.RangeIndex(1, len(curve) + 1, name="trial")
        return curve.assign(best_so_far=curve["log_likelihood"].cummax())

    def plot(self) -> "Figure":
        """Each trial's score, and the best so far."""
        from samefold.experiments.report.figures import BLUE, GREY, new_figure

        figure, (axes,) = new_figure(3.4)
        table = self.table
        axes.plot(table["log_likelihood"], "o", color=GREY, ms=5, label="trial")
        axes.step(table.index, table["best_so_far"], where="post", color=BLUE, label="best so far")
        axes.set(xlabel="trial", ylabel="validation log-likelihood")
        axes.locator_params("x", integer=True)
        axes.legend(frameon=False)
        return figure

    def to_json(self) -> dict[str, Any]:
        """The trials, the best settings and the model's text form."""
        return {**super().to_json(), "best": self.best, "model": self.spec}

    def summary(self) -> Document:
        """The trials and their plot."""
        table = self.table
        verdict = (
            f"Best of {len(table)} trials: -m {self.spec}, with validation log-likelihood "
            f"{table['log_likelihood'].max():.4f}. That score chose it, so it is optimistic."
        )
        blocks = [Table(table, "", "trials"), Picture(self.plot, "Progress.", "progress")]
        return Document("Tuning", verdict, blocks)  # type: ignore[arg-type]
