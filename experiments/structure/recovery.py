"""Drawing data from a known network, and seeing what each search recovers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from samefold.data.dataset import Dataset
from samefold.data.schema import Floats
from samefold.data.splits import sliced_split
from samefold.distributions.gaussian_network import FittedGaussianNetwork
from samefold.errors import InputError
from samefold.experiments.harness.compare import run_job
from samefold.experiments.harness.densities import within_bin_scores
from samefold.experiments.harness.entries import Models, make_entries
from samefold.experiments.harness.job import Job
from samefold.experiments.harness.outcome import Status
from samefold.experiments.harness.running.plan import Resources
from samefold.experiments.metrics.statistics import difference
from samefold.experiments.report.document import Block, Document, Picture, Showable, Table, Text
from samefold.experiments.structure.graphs import GraphDifference, compare_graphs
from samefold.models import registry
from samefold.models.graphs import Graph, GraphLike, network_with_parameters
from samefold.native.networks import FittedNetwork
from samefold.networks.network import Network

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_DEFAULT_MODELS = "native.hill_climb native.tabu native.order_search pyagrum.tabu pyagrum.miic"
_GAUSSIAN_SEARCHES = "hill_climb", "tabu", "order_search"
_HELD_OUT_ROWS = 20_000
"""A rule of thumb: more rows give KL a smaller error, and take longer to score."""
_RATES = ["skeleton_precision", "skeleton_recall", "arrow_precision", "arrow_recall"]
_RUN_COLUMNS = [
    *("model", "size", "repeat", "shd", *_RATES, "relation", "equivalent"),
    *("kl", "kl_se", "fit_seconds", "status", "note"),
]
_CURVES = {
    "shd": "structural Hamming distance",
    "kl": "KL from the truth, nats per row",
    "skeleton_recall": "skeleton recall",
    "skeleton_precision": "skeleton precision",
}


@dataclass(frozen=True, eq=False, repr=False)
class Recovery(Showable):
    """What each model learned from each sample.

    Attributes:
        true: The network that the samples came from.
        runs: A line per model, size and repeat.
        graphs: For each model, its graph from the first sample of the largest size.
    """

    true: Network | FittedGaussianNetwork
    runs: pd.DataFrame
    graphs: dict[str, GraphDifference]

    @property
    def table(self) -> pd.DataFrame:
        """Means over repeats, by model and size. A model that missed a repeat has no line."""
        is_ok = self.runs["status"] == "ok"
        whole = is_ok.groupby([self.runs["model"], self.runs["size"]]).transform("all")
        measures = ["shd", *_RATES, "equivalent", "kl", "fit_seconds"]
        return self.runs[whole].groupby(["model", "size"], sort=False)[measures].mean()

    @property
    def failed(self) -> bool:
        """Whether a fit failed, or none finished."""
        return self.table.empty or any(Status(text).is_failure for text in self.runs["status"])

    def plot(self) -> "Figure":
        """The learning curves."""
        from samefold.experiments.report.figures import literal, new_figure

        figure, axes = new_figure(6.2, 2, 2, sharex=True)
        for panel, (measure, title) in zip(axes, _CURVES.items(), strict=True):
            for label, curve in self.table[measure].groupby("model", sort=False):
                panel.plot(curve.droplevel("model").sort_index(), "o-", ms=4, label=literal(label))
            panel.set(xscale="log", ylabel=title)
            panel.grid(alpha=0.3)
        if (self.table["kl"] > 0).all():
            axes[1].set_yscale("log")
        axes[2].set_xlabel("rows")
        axes[3].set_xlabel("rows")
        figure.legend(
            *axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False
        )
        return figure

    def summary(self) -> Document:
        """The table, the curves, and each model's graph against the truth."""
        from samefold.experiments.report.graphs import MOST_DRAWN_NODES

        table, size = self.table, self.runs["size"].max()
        nodes, edges = len(self.true.nodes), len(self.true.edges)
        caption = f"Means over repeats; the truth has {nodes} nodes and {edges} edges"
        short = table.columns.str.replace("skeleton", "skel.").str.replace("precision", "prec.")
        shown = table.set_axis(short.str.replace("_", " "), axis=1)
        blocks: list[Block] = [Table(shown, caption, "recovery", table)]
        failures = self.runs[self.runs["status"] != "ok"].drop_duplicates("model")
        blocks += [Text(f"{r.model}: {r.status}. {r.note}") for r in failures.itertuples()]
        if table.empty:
            return Document("Structure recovery", "No model finished.", blocks)
        blocks.append(Picture(self.plot, "Learning curves.", "curves"))
        for number, (label, graph) in enumerate(self.graphs.items(), 1):
            counts = graph.differences["kind"].value_counts().items()
            found = ", ".join(f"{count} {kind}" for kind, count in counts) or "no differences"
            opening = f"{label}, first sample of {size:,} rows: {found}"
            blocks.append(Text(f"{opening}; relation to the truth: {graph.relation}."))
            if len(self.true.nodes) <= MOST_DRAWN_NODES:
                caption = f"{label} against the true graph."
                blocks.append(Picture(graph.plot, caption, f"graph-{number}"))
        last = table["shd"][table.index.get_level_values("size") == size].dropna().droplevel("size")
        closest = ", ".join(last.index[last == last.min()])
        distance = f"{last.min():.1f} edits away"
        verdict = f"Closest to the true graph at {size:,} rows: {closest}, {distance}."
        return Document("Structure recovery", verdict if len(last) else "", blocks)


def recover(
    network: GraphLike,
    models: Models = None,
    *,
    sizes: Sequence[int] = (100, 1000, 10_000),
    repeats: int = 5,
    seed: int = 0,
    progress: bool | None = None,
    workers: int | None = None,
    timeout: float | None = None,
    memory_limit: float | None = None,
    scheduler: object = None,
) -> Recovery:
    """Fit every model to the same samples of a known network.

    Args:
        network: The truth, with its tables or regressions: a network of samefold's, pgmpy's or
            pyAgrum's, a fitted one, or a network file.
        models: As for `compare`. By default they are the native searches and pyAgrum's, or for a
            Gaussian network the native Gaussian searches and pgmpy's.
        sizes: The numbers of rows.
        repeats: Samples per size.
        seed: Seeds the samples and the fits.
        progress: Whether to show a progress bar.
        workers: How many worker processes to use; 0 fits everything in this process.
        timeout: Seconds per fit in a worker, as for `compare`.
        memory_limit: Gigabytes that one fit may allocate, as for `compare`.
        scheduler: A Dask client or scheduler address on which to run the fits.

    Returns:
        A `Recovery`. Its `table` has, by model and size, the mean number of wrong pairs of columns
        (`shd`), precision and recall, and KL from the truth in nats per row. `runs` has every fit.

    Example:
        >>> import samefold as sf
        >>> truth = sf.random_network(6)
        >>> result = sf.recover(truth, sf.native.ChowLiu(), sizes=[20, 2000], progress=False)
        >>> few, many = result.table["kl"]
        >>> many < few
        True
    """
    if repeats < 1 or not len(sizes) or min(sizes) < 1:
        raise InputError("Recovery needs at least one repeat, and sizes of at least one row.")
    true, sizes = network_with_parameters(network), sorted(set(sizes))
    truth = FittedNetwork(true) if isinstance(true, Network) else true
    models = _default_models(true) if models is None else models
    plan = [(size, repeat) for size in sizes for repeat in range(repeats)]
    rng = np.random.default_rng(seed)
    # Columns are shuffled, since a file's order is often causal and would settle ties.
    names = [truth.schema.names[position] for position in rng.permutation(len(truth.schema))]
    total = sum(size for size, _ in plan) + _HELD_OUT_ROWS
    # All samples are encoded at once, so a real column is real even in the smallest.
    rows = Dataset.from_frame(truth.sample(total, seed=seed)[names])
    ends = np.cumsum([_HELD_OUT_ROWS, *(size for size, _ in plan)])
    folds = tuple(
        sliced_split(total, slice(*span), slice(_HELD_OUT_ROWS)) for span in pairwise(ends)
    )
    entries = make_entries(models)
    resources = Resources(
        workers=workers, timeout=timeout, memory_limit=memory_limit, scheduler=scheduler
    )
    outcomes = run_job(Job(rows, folds, (seed,) * len(folds)), entries, resources, progress)

    held_out = rows.take(np.arange(_HELD_OUT_ROWS))
    true_scores, lines, graphs = truth.log_prob(held_out), [], {}

    @cache
    def within_bins(index: int) -> Floats | float:
        """What puts a model of bins in the units of a true density."""
        scores = within_bin_scores(rows.take(folds[index].train), held_out, names)
        return 0.0 if scores is None else scores

    for entry in entries:
        fits = outcomes[entry.label]
        failure = next((fit for fit in fits.values() if not fit.is_ok), None)
        for index, (size, repeat) in enumerate(plan):
            outcome = fits.get(index, failure)
            assert outcome is not None
            record = outcome.record
            line = {"model": entry.label, "size": size, "repeat": repeat, "note": record.note}
            line |= {"status": str(record.status), "fit_seconds": record.fit_seconds}
            if outcome.log_prob is not None:
                bridge = within_bins(index) if outcome.within_bins is None else 0.0
                line["kl"], line["kl_se"] = difference(true_scores, outcome.log_prob + bridge)
            if record.edges is not None:
                edges = tuple((names[parent], names[child]) for parent, child in record.edges)
                graph = compare_graphs(Graph(tuple(names), edges), truth)
                line |= {name: getattr(graph, name) for name in ("shd", *_RATES, "relation")}
                line["equivalent"] = float(graph.relation == "equivalent")
                if (size, repeat) == (sizes[-1], 0):
                    graphs[entry.label] = graph
            lines.append(line)
    return Recovery(true, pd.DataFrame(lines, columns=_RUN_COLUMNS), graphs)


def _default_models(true: Network | FittedGaussianNetwork) -> list[str]:
    names = _DEFAULT_MODELS.split()
    if isinstance(true, FittedGaussianNetwork):
        names = [f"native.gaussian_network:search={search}" for search in _GAUSSIAN_SEARCHES]
        # pgmpy takes no categorical column beside real ones.
        names += ["pgmpy.gaussian_network"] * (len(true.regressions) == len(true.nodes))
    return list(filter(registry.is_available, names))
