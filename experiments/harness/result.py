"""The result of a comparison: its tables, its figures and its report."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np
import pandas as pd

from samefold.errors import InputError, listing, suggestion
from samefold.experiments.harness.job import Design
from samefold.experiments.harness.leaderboard import (
    BEHIND,
    conditional_board,
    has_densities,
    leaderboard,
    learner_scores,
    predicted_columns,
    ranked_lines,
    row_scores,
    twin_sentences,
    twin_table,
    verdict,
)
from samefold.experiments.harness.outcome import (
    FitRecord,
    Marginal,
    Outcomes,
    Status,
    library_versions,
)
from samefold.experiments.metrics.prediction import reliability
from samefold.experiments.metrics.statistics import Scores
from samefold.experiments.report.document import (
    Block,
    Code,
    Document,
    Heading,
    Picture,
    Showable,
    Table,
    Text,
)
from samefold.experiments.report.exports import export_table, records
from samefold.protocol import Identity

if TYPE_CHECKING:
    from matplotlib.figure import Figure


PlotKind = Literal["differences", "conditional", "time", "calibration", "selection", "densities"]

_SHOWN = {
    "log_likelihood": "log-lik",
    "diff_se": "diff se",
    "log_loss": "log loss",
    "calibration_error": "calibr.",
    "pseudo_log_likelihood": "pseudo-ll",
    "parameters": "params",
    "fit_seconds": "fit s",
    "r_hat": "r-hat",
    "rmse_se": "rmse se",
    "mape_se": "mape se",
    "coverage": "in 90%",
    "coverage_se": "90% se",
}
_ON_ROWS = ["log_likelihood", "se", "diff", "diff_se", "tie", "mass"]
_COSTS = ["parameters", "fit_seconds"]
_NOT_SHOWN = ["margin", "ess", "mc_error", "prepare_seconds", "chosen", "status", "note"]
# A narrow terminal leaves these out, in this order.
_OPTIONAL = [
    *("fit s", "params", "r-hat", "kl", "brier", "log loss", "90% se", "mape se", "rmse se", "se"),
    *("mass", "calibr.", "pseudo-ll", "diff se", "diff"),
]
_IN_DENSITIES = (
    "Scores are densities in the columns' own units. Every model of bins is multiplied by one "
    "density within the bins, learned from the training rows."
)

_MOST_NETWORKS = 3


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Showable):
    """Every model's held-out scores on the same folds, as `compare` and `load` return them.

    Printing it shows the leaderboard, and `write` saves the full report.

    Attributes:
        design: The sample space and folds.
        outcomes: Each model's fits by fold.
        models: Each model's name and settings.
        commands: The command lines that produced it, if any did.
        versions: The library versions of a stored run.
        table: The leaderboard, with a line per model, best first.
        conditional: The leaderboard of the targets given the other columns.
        rows: Each held-out row's log-probability, with a column per model.
        verdict: The outcome in words.

    Example:
        >>> import samefold as sf
        >>> frame = sf.random_network(6).sample(1000)
        >>> result = sf.compare(frame, ["native.independent", "native.chow_liu"], progress=False)
        >>> result.verdict
        'native.chow_liu scores best, at ... nats per row, ahead of native.independent by ...'
        >>> result.rows.shape
        (1000, 2)
        >>> len(result.edges("native.chow_liu"))  # A tree over six columns.
        5
    """

    design: Design
    outcomes: Mapping[str, Outcomes]
    models: Mapping[str, Identity]
    commands: tuple[str, ...] = ()
    versions: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def rows(self) -> pd.DataFrame:
        """Held-out log-probabilities in nats, under the rows' index, with a column per model."""
        return row_scores(self.design, list(self.outcomes), self._scores)

    @cached_property
    def _scores(self) -> dict[str, Scores]:
        return learner_scores(self.design, self.outcomes)

    @cached_property
    def table(self) -> pd.DataFrame:
        """The leaderboard by model label, best first. docs/comparing.md defines its columns."""
        return leaderboard(self.design, self.outcomes, self._scores, self.conditional)

    @cached_property
    def conditional(self) -> pd.DataFrame:
        """The leaderboard by held-out log p(target | the other columns), with `table`'s columns.

        Regressions and classifiers are ranked here. With a `target`, so is every joint model.
        """
        return conditional_board(self.design, self.outcomes)

    @cached_property
    def twins(self) -> pd.DataFrame:
        """Whether each native model and its library twin agreed."""
        mc_errors = dict(self.table.get("mc_error", {}).items())
        return twin_table(self.design.held_out, self._scores, self.models, mc_errors)

    @property
    def ranked(self) -> pd.DataFrame:
        """The lines of `table` for joint models that finished every fold."""
        return ranked_lines(self.table)

    @property
    def _finished(self) -> list[str]:
        """The labels of the joint and conditional models that finished every fold."""
        return self.table.index[self.table["status"].isin([Status.OK, Status.CONDITIONAL])].tolist()

    @property
    def failed(self) -> bool:
        """Whether a model failed, or none was ranked."""
        return not self._finished or any(Status(text).is_failure for text in self.table["status"])

    @property
    def verdict(self) -> str:
        """The outcome in words: who scores best, and who predicts any targets best."""
        return verdict(self.design, self.table, self.conditional, self.outcomes)

    def fits(self, label: str) -> list[FitRecord]:
        """A model's record of each fold."""
        if label not in self.outcomes:
            raise InputError(f"There is no model {label!r}. {suggestion(label, self.outcomes)}")
        return [outcome.record for _, outcome in sorted(self.outcomes[label].items())]

    def edges(self, label: str, fold: int = 0) -> list[tuple[Hashable, Hashable]]:
        """The graph that a model learned on one fold.

        Args:
            label: The model's label in `table`.
            fold: The number of the fold, from 0.

        Returns:
            Pairs of (parent, child) names; none if the model is not one network.
        """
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

    def plot(self, kind: PlotKind = "differences") -> "Figure":
        """Draw one of the report's figures.

        Args:
            kind: "differences" shows each model's gap from the best, "conditional" that gap in
                predicting the targets, "time" its score against its time, "calibration" its
                confidence in the targets against its accuracy, "selection" the validation curves
                of the first fold, and "densities" each real column's fitted densities over its
                histogram.

        Returns:
            A Matplotlib figure, which needs no display.
        """
        from samefold.experiments.harness import plots

        labels = self._finished
        match kind:
            case "differences":
                return plots.differences(_finite_lines(self), self.design.unit)
            case "conditional":
                if not len(lines := _finite(self.conditional)):
                    raise InputError("A conditional plot needs a comparison with a `target`.")
                return plots.differences(lines, self.design.unit)
            case "time":
                return plots.time(_finite_lines(self))
            case "calibration":
                if not self.design.targets:
                    raise InputError("A calibration plot needs a comparison with a `target`.")
                return plots.reliability_figure({name: self.reliability(name) for name in labels})
            case "selection":
                return plots.selection({name: self.validation_curve(name) for name in labels})
            case "densities":
                if not (marginals := _marginals(self)):
                    raise InputError("A plot of densities needs a ranked model of real columns.")
                return plots.densities(marginals, self.design.schema.names)
        raise InputError(f"There is no plot {kind!r}. {suggestion(kind, get_args(PlotKind))}")

    def export(self, path: str | Path) -> None:
        """Write the leaderboard as .csv, .md or .tex."""
        export_table(self.table, Path(path))

    def to_json(self) -> dict[str, Any]:
        """The leaderboard and its context as JSON values. A number that is not finite is None."""
        curves = {label: self.validation_curve(label) for label in self._finished}
        return {
            "models": records(self.table),
            "conditional": records(self.conditional),
            "verdict": self.verdict,
            "design": self.design.summary(),
            "twins": records(self.twins),
            "validation_curves": {label: records(c) for label, c in curves.items() if len(c)},
            "notes": [*self.design.notes, *_on_forecasts(self)],
        }

    def summary(self) -> Document:
        """The leaderboard, what stands out in it, and the verdict."""
        tables = []
        if len(self.ranked) or not len(self.conditional):
            tables.append(self._joint_table())
        if len(self.conditional):
            tables.append(self._conditional_table())
        remarks = [*self._remarks(), *self.design.doubts(), *twin_sentences(self.twins)]
        if any(has_densities(self.design, self.outcomes, of_targets=of) for of in (False, True)):
            remarks.append(_IN_DENSITIES)
        remarks += _on_forecasts(self)
        if len(self.conditional) and len(self.ranked) and not self.design.targets:
            remarks.append("With `target`, the joint models' conditionals are ranked too.")
        return Document("Comparison", self.verdict, [*tables, *map(Text, remarks)])

    def _joint_table(self) -> Table:
        table = self.table
        shown = _shown(table, [*_ON_ROWS, *table.columns.intersection(["r_hat"]), *_COSTS])
        measure = "log density" if has_densities(self.design, self.outcomes) else "log-likelihood"
        caption = f"Held-out {measure} per {self.design.unit}: {self.design.summary()}"
        return Table(shown, caption, "leaderboard", table, optional=_optional(shown))

    def _conditional_table(self) -> Table:
        table, design = self.conditional, self.design
        is_density = has_densities(design, self.outcomes, of_targets=True)
        further = table.columns.drop([*_ON_ROWS, *_COSTS, *_NOT_SHOWN], errors="ignore")
        shown = _shown(table, [*_ON_ROWS, *further])
        predicted = predicted_columns(design, self.outcomes)
        subject = "each target" if design.targets[1:] else listing(predicted)
        measure = "log density" if is_density else "log-likelihood"
        caption = f"Held-out {measure} of {subject} given the rest of its row"
        caption += "" if len(self.ranked) else f": {design.summary()}"
        return Table(shown, caption, "conditional", table, optional=_optional(shown))

    def _remarks(self) -> Iterator[str]:
        """What each model chose, any `k` that its label leaves out, and its notes."""
        for label, chosen in self.ranked["chosen"].items():
            if chosen:
                yield f"{label} chose {chosen}."
            elif (k := self.models[label].settings.get("k")) not in (None, 1) and "k=" not in label:
                yield f"{label} has k={k}."
        for label, (status, note) in self.table[["status", "note"]].iterrows():
            if (
                note := self.conditional.loc[label, "note"]
                if status == Status.CONDITIONAL
                else note
            ):
                yield f"{label}: {note}"
        for label, note in self.conditional["note"].items():
            if label in self.ranked.index and BEHIND in note:
                yield f"{label}, in predicting: {note[note.index(BEHIND) :]}"

    def document(self) -> Document:
        """The full report: the leaderboard, then each section that has something to show."""
        twins = list(map(Text, twin_sentences(self.twins)))
        sections = {
            "Leaderboard": [block for block in self.summary().blocks if block not in twins],
            "Differences and time": _scores(self),
            "Fitted densities": _densities(self),
            "Chosen settings": _selection(self),
            "Calibration": _calibration(self),
            "Learned networks": _networks(self),
            "Cross-checks": twins,
            "Posterior diagnostics": _diagnostics(self),
            "Data": map(Text, self.design.notes),
            "Reproducing this run": _reproduction(self),
        }
        blocks: list[Block] = []
        for heading, content in sections.items():
            if section := list(content):
                blocks += [Heading(heading), *section]
        return Document("Model comparison", self.verdict, blocks)


def _optional(shown: pd.DataFrame) -> tuple[str, ...]:
    return tuple(name for name in _OPTIONAL if name in shown)


def _shown(table: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    """Some columns of a leaderboard, as they are printed."""
    words = pd.Series(np.where(table["tie"], "tie", ""), table.index)
    words.iloc[: int(table["log_likelihood"].iloc[:1].notna().sum())] = "best"
    shown = table[columns].assign(tie=words.where(table["status"] == Status.OK, table["status"]))
    if "parameters" in shown:
        sizes = shown["parameters"].round()
        is_huge = (sizes >= 1e15).any()
        shown["parameters"] = (
            sizes.map("{:.3g}".format, "ignore") if is_huge else sizes.astype("Int64")
        )
    return shown.rename(columns=_SHOWN)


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


def _finite_lines(result: Comparison) -> pd.DataFrame:
    """The joint models whose score can be plotted or, if there are none, the conditional ones."""
    return joint if len(joint := _finite(result.table)) else _finite(result.conditional)


def _finite(table: pd.DataFrame) -> pd.DataFrame:
    return table[np.isfinite(table["log_likelihood"].astype(float))]


def _scores(result: Comparison) -> Iterator[Block]:
    if len(_finite_lines(result)):
        caption = (
            "Paired differences from the best. A bar that reaches 0 is a tie, shown in blue. The "
            "bars cover the held-out rows, the training rows and the seeds."
        )
        yield Picture(partial(result.plot, "differences"), caption, "differences")
        caption = (
            "Score against time, without imports and compilation. Models in workers share the "
            "cores; `samefold bench` times them on equal terms."
        )
        yield Picture(partial(result.plot, "time"), caption, "time")
    if len(_finite(result.table)) and len(_finite(result.conditional)) > 1:
        caption = "Paired differences from the best in predicting the targets."
        yield Picture(partial(result.plot, "conditional"), caption, "conditional")


def _on_forecasts(result: Comparison) -> list[str]:
    """Why a real target lacks some of its metrics."""
    design, table = result.design, result.conditional
    real = [name for name in design.targets if name in design.schema.real_names]
    if len(real) > 1:
        return ["RMSE, MAPE and coverage are given only where one target is real."]
    if "rmse" in table and table["mape"].isna().all():
        return [f"There is no MAPE, since {real[0]!r} is 0 in some rows."]
    return []


def _marginals(result: Comparison) -> dict[str, tuple[Marginal, ...]]:
    """Those of each ranked model that has any, best first."""
    found = {label: result.fits(label)[0].marginals for label in result.ranked.index}
    return {label: marginals for label, marginals in found.items() if marginals}


def _densities(result: Comparison) -> Iterator[Block]:
    if not (marginals := _marginals(result)):
        return
    caption = (
        "Each model's density of one column, over the first fold's training rows. A model of bins "
        "is multiplied by the shared density within them, and curves that coincide hide each other."
    )
    drawn, real = len(next(iter(marginals.values()))), len(result.design.schema.real_names)
    if drawn < real:
        caption += f" These are the first {drawn} of {real:,} real columns."
    if lacking := [label for label in result.ranked.index if label not in marginals]:
        caption += f" There is no curve for {', '.join(lacking)}."
    yield Picture(partial(result.plot, "densities"), caption, "densities")


def _selection(result: Comparison) -> Iterator[Block]:
    first_fits = [result.fits(label)[0] for label in result.ranked.index]
    if any(fit.selection and len(fit.selection.trials) > 1 for fit in first_fits):
        caption = "Validation curves on the first fold."
        yield Picture(partial(result.plot, "selection"), caption, "selection")


def _calibration(result: Comparison) -> Iterator[Block]:
    if "accuracy" in result.conditional:
        caption = "A calibrated model follows the diagonal."
        yield Picture(partial(result.plot, "calibration"), caption, "calibration")


def _networks(result: Comparison) -> Iterator[Block]:
    from samefold.experiments.report.graphs import MOST_DRAWN_NODES, draw_graph

    names, seen = result.design.schema.names, list[object]()
    for label in result.ranked.index:
        edges = result.edges(label)
        if not edges or set(edges) in seen or len(seen) == _MOST_NETWORKS:
            continue
        seen.append(set(edges))
        caption = f"{label} on the first fold: {len(edges):,} edges."
        if len(names) <= MOST_DRAWN_NODES:
            yield Picture(partial(draw_graph, names, edges), caption, f"network-{len(seen)}")
        else:
            yield Text(f"{caption} That is too large to draw.")


def _diagnostics(result: Comparison) -> Iterator[Block]:
    lines = {}
    for label in result._finished:
        folds = pd.DataFrame([fit.diagnostics for fit in result.fits(label)])
        if folds.size:
            r_hat, ess = folds["r_hat"].max(), folds["ess"].min()
            lines[label] = r_hat, round(ess), round(folds["divergences"].sum())
    if lines:
        columns = ["largest r-hat", "fewest effective draws", "divergences"]
        frame = pd.DataFrame(list(lines.values()), pd.Index(list(lines), name="model"), columns)
        yield Table(frame, "Of the held-out score, over all folds.", "diagnostics")


def _reproduction(result: Comparison) -> Iterator[Block]:
    yield from map(Code, result.commands)
    if not result.commands:
        yield Text(f"Call samefold.compare on the same data with {result.design.summary()}.")
        yield Code(f"models = {list(result.outcomes)!r}")
    versions = result.versions or library_versions()
    yield Text(", ".join(f"{name} {version}" for name, version in versions.items()))
