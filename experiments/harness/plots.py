"""The figures of a comparison, from the lines of its leaderboard and its other tables."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from samefold.errors import InputError
from samefold.experiments.harness.outcome import Marginal
from samefold.experiments.report.figures import BLUE, GREY, interval_rows, literal, new_figure

# Eleven markers against ten colours, so that no two of 110 models look alike.
_MARKERS = "os^Dv<>PX*p"


def differences(lines: pd.DataFrame, unit: str) -> Figure:
    """Each model's paired difference from the best, with the margin of a tie either side."""
    figure, (axes,) = new_figure(1.0 + 0.32 * len(lines))
    colours = [BLUE if tie else GREY for tie in lines["tie"]]
    interval_rows(axes, lines.index, lines["diff"], lines["margin"], colours)
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set_xlabel(f"difference from the best, nats per {unit}")
    return figure


def time(lines: pd.DataFrame) -> Figure:
    """Held-out score against the time of one fit."""
    figure, (axes,) = new_figure(3.8)
    for number, (label, line) in enumerate(lines.iterrows()):
        marker = _MARKERS[number % len(_MARKERS)]
        axes.plot(line["fit_seconds"], line["log_likelihood"], marker, ms=8, label=literal(label))
    axes.set(xscale="log", xlabel="seconds per fit", ylabel="held-out log-likelihood")
    # Within one decade Matplotlib labels the minor ticks, and those labels run into each other.
    low, high = np.log10(axes.get_xlim())
    axes.set_xlim(10 ** np.floor(low), 10 ** np.ceil(high))
    axes.xaxis.get_major_locator().set_params(numticks=5)
    axes.tick_params(axis="x", which="minor", labelbottom=False)
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right upper", frameon=False, fontsize=9)
    return figure


def reliability_figure(bins_by_label: Mapping[str, pd.DataFrame]) -> Figure:
    """Accuracy against confidence, from each model's reliability bins."""
    figure, (axes,) = new_figure(4.2)
    axes.plot([0, 1], [0, 1], color=GREY, linestyle="--", linewidth=1)
    for number, (label, bins) in enumerate(bins_by_label.items()):
        if len(bins):
            style = f"{_MARKERS[number % len(_MARKERS)]}-"
            axes.plot(bins["confidence"], bins["accuracy"], style, ms=4, label=literal(label))
    axes.set(xlabel="probability of the likeliest state", ylabel="share that were right")
    figure.legend(loc="outside right upper", frameon=False, fontsize=9)
    return figure


def densities(marginals: Mapping[str, Sequence[Marginal]], names: Sequence[Hashable]) -> Figure:
    """A panel per column, with each model's curve over the histogram. The best model is on top."""
    of_best = next(iter(marginals.values()))
    columns = 2 if len(of_best) == 4 else min(3, len(of_best))
    rows, legend_rows = -(-len(of_best) // columns), -(-len(marginals) // 2)
    figure, axes = new_figure(2.4 * rows + 0.2 * legend_rows + 0.4, rows, columns)
    for place, (panel, data) in enumerate(zip(axes, of_best, strict=False)):
        edges = np.linspace(data.low, data.high, len(data.bars) + 1)
        panel.stairs(data.bars, edges, fill=True, color=GREY, alpha=0.35, linewidth=0)
        for rank, (label, of_model) in enumerate(marginals.items()):
            one = of_model[place]
            panel.plot(
                np.linspace(one.low, one.high, len(one.curve)),
                one.curve,
                ["-", "--", ":"][rank // 10 % 3],
                linewidth=1.0 if rank else 2.2,
                zorder=3 - rank / len(marginals),
                label=literal(label),
            )
        # One narrow peak must not flatten the histogram.
        panel.set_ylim(0, min(panel.get_ylim()[1], 2 * max(data.bars)))
        panel.set_xlim(data.low, data.high)
        panel.set_xlabel(literal(names[data.position]))
        panel.locator_params(nbins=5)
    handles = axes[0].get_legend_handles_labels()
    figure.legend(*handles, loc="outside lower center", ncols=2, frameon=False, fontsize=9)
    for panel in axes[::columns]:
        panel.set_ylabel("density")
    for unused in axes[len(of_best) :]:
        unused.remove()
    return figure


def selection(curves: Mapping[str, pd.DataFrame]) -> Figure:
    """The validation curves of the first fold: for each setting, the best score at each value."""
    panels = []
    for label, curve in curves.items():
        if len(curve):
            curve = curve[curve.pop("fold") == 0]
            varied = [name for name in curve.columns[:-1] if curve[name].astype(str).nunique() > 1]
            panels += [(label, name, curve) for name in varied]
    if not panels:
        raise InputError("No model in this comparison chose among settings.")
    columns = min(3, len(panels))
    rows = -(-len(panels) // columns)
    figure, axes = new_figure(2.6 * rows, rows, columns)
    for panel, (label, name, curve) in zip(axes, panels, strict=False):
        keys = curve[name] if curve[name].dtype.kind in "iuf" else curve[name].astype(str)
        best = curve.groupby(keys)["log_likelihood"].max()
        panel.plot(range(len(best)), best, "o-", color=BLUE)
        texts = [f"{value:.3g}" if isinstance(value, float) else value for value in best.index]
        panel.set_xticks(range(len(best)), map(literal, texts), fontsize=8)
        panel.set_title(literal(label), fontsize=9)
        panel.set_xlabel(literal(name))
    for unused in axes[len(panels) :]:
        unused.remove()
    figure.supylabel("validation log-likelihood", fontsize=10)
    return figure
