"""The predictive check and the figures of a latent-class posterior."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.special import ndtr

from samefold.data.cells import NUMBER
from samefold.data.dataset import Dataset
from samefold.data.rounding import Rounding
from samefold.data.schema import Floats
from samefold.experiments.metrics.divergence import state_pair_counts
from samefold.experiments.report.figures import BLUE, GREY, ORANGE, RED, literal, new_figure
from samefold.latent_class.draws import draw_cells, profiled_columns
from samefold.latent_class.posterior import MixturePosterior
from samefold.posterior.diagnostics import r_hat_and_ess

_REPLICATES = 100
"""A rule of thumb: more replicates steady the intervals, and take longer to draw."""

# These only affect how much a figure shows.
_MOST_STATES = 24
_MOST_WEIGHTS = 4
_RANK_BINS = 20
_MOST_REAL_COLUMNS = 12
_HISTOGRAM_BARS = 30


@dataclass(frozen=True, eq=False)
class PredictiveCheck:
    """Each statistic's `observed` value and its replicates' `lower`, `median` and `upper` (95%).

    Attributes:
        marginals: The share of each state. Here and in `pairs`, a real column has its bins.
        pairs: The mutual information of each pair of columns, in nats.
    """

    marginals: pd.DataFrame
    pairs: pd.DataFrame

    @property
    def sentence(self) -> str:
        """The check in words."""
        marginals, pairs = outside(self.marginals), outside(self.pairs)
        words = (
            f"Outside 95% of replicated tables lie {marginals.sum()} of {len(marginals)} state "
            f"shares and {pairs.sum()} of {len(pairs)} pairwise associations."
        )
        excess = self.pairs["observed"] - self.pairs["upper"]
        if (excess > 0).any():
            (one, other), worst = excess.idxmax(), self.pairs.iloc[excess.argmax()]
            words += (
                f" The largest miss is between {one} and {other}: {worst['observed']:.3f} nats in "
                f"the data, and {worst['median']:.3f} in replicates."
            )
        return words


def outside(table: pd.DataFrame) -> pd.Series:
    """Which observed statistics lie outside their replicates' interval."""
    observed = table["observed"]
    return (observed < table["lower"] - 1e-12) | (observed > table["upper"] + 1e-12)


def predictive_check(fitted: MixturePosterior, rng: np.random.Generator) -> PredictiveCheck:
    """Compare the data with 100 tables of its size, weights and unobserved cells."""
    data, draws = fitted.data.expanded(), fitted.draws
    replicated = []
    # A bin ends at a recorded number, which also stands for those that round down to it.
    roundings = map(Rounding.of, draws.cells_of(data).numbers)
    half_steps = np.array([rounding.step / 2 for rounding in roundings])[:, None]
    chains, steps = (rng.integers(size, size=_REPLICATES) for size in draws.weights.shape[:2])
    for at in zip(chains, steps, strict=True):
        cells = draw_cells(data.schema, draws.at(*at), len(data), rng)
        cells = cells._replace(numbers=cells.numbers - half_steps)
        columns = cells.binned(data.schema) if draws.has_real_columns else cells.codes
        columns[data.columns < 0] = -1
        replicated.append(_statistics(data.with_fields(columns=columns)))
    names = np.array(data.schema.names, dtype=object)
    pairs = pd.MultiIndex.from_arrays([names[side] for side in np.triu_indices(len(names), 1)])
    tables = []
    for part, index in enumerate((data.schema.state_labels, pairs)):
        quantiles = np.quantile([both[part] for both in replicated], [0.025, 0.5, 0.975], axis=0)
        columns_by_name = dict(zip(("lower", "median", "upper"), quantiles, strict=True))
        tables.append(pd.DataFrame({"observed": _statistics(data)[part], **columns_by_name}, index))
    return PredictiveCheck(*tables)


def _statistics(data: Dataset) -> tuple[Floats, Floats]:
    counts, starts = state_pair_counts(data, data.frequencies), data.schema.first_state[:-1]
    # Summing over blocks gives each pair's margins on the rows where both are observed.
    margins = np.add.reduceat(counts, starts, axis=1)
    totals = np.add.reduceat(margins, starts, axis=0)

    def summed(values: Floats, *axes: int) -> Floats:
        values = values * np.log(np.where(values > 0, values, 1))
        for axis in axes:
            values = np.add.reduceat(values, starts, axis=axis)
        return values

    information = summed(counts, 0, 1) - summed(margins, 0) - summed(margins, 0).T + summed(totals)
    upper = np.triu_indices(len(starts), 1)
    return np.diag(counts) / data.effective_size, (information / np.maximum(totals, 1e-300))[upper]


def trace(fitted: MixturePosterior) -> Figure:
    """The log density, the weights and the worst-mixing other parameter, draw by draw."""
    panels = _watched(fitted)
    figure, axes = new_figure(0.6 + 1.05 * len(panels), len(panels), sharex=True)
    for panel, (name, values) in zip(axes, panels.items(), strict=True):
        panel.plot(values.T, linewidth=0.5, alpha=0.7)
        panel.set_title(literal(name), loc="left", fontsize=9)
    axes[-1].set_xlabel("draw")
    return figure


def ranks(fitted: MixturePosterior) -> Figure:
    """For the same quantities, where each chain's draws fall among all the draws."""
    panels = _watched(fitted)
    rows = -(-len(panels) // 3)
    figure, axes = new_figure(0.3 + 2 * rows, rows, 3)
    for panel, (name, values) in zip(axes, panels.items(), strict=False):
        bins = values.ravel().argsort().argsort().reshape(values.shape) * _RANK_BINS // values.size
        for chain, ranked in enumerate(bins):
            heights = np.bincount(ranked, minlength=_RANK_BINS) * (0.5 * _RANK_BINS / len(ranked))
            panel.bar(range(_RANK_BINS), heights, 1.0, bottom=chain, alpha=0.8)
            panel.axhline(chain + 0.5, color="black", linewidth=0.6, linestyle="--")
        panel.set(xticks=[], yticks=range(len(bins)), xlabel="rank", ylabel="chain")
        panel.set_title(literal(name), fontsize=8)
    for unused in axes[len(panels) :]:
        unused.remove()
    return figure


def profiles(fitted: MixturePosterior) -> Figure:
    """P(state | class) for the states on which the classes differ most, one per column."""
    draws, states = fitted.draws, fitted.draws.states_of(fitted.schema)
    first, columns = states.first_state, np.flatnonzero(profiled_columns(fitted.schema, states))
    pooled = draws.profiles.reshape(-1, *draws.profiles.shape[2:])
    means = pooled.mean(axis=0)
    gaps = np.ptp(means, axis=0) + 1e-9 * means.mean(axis=0)
    shown = np.array([first[at] + gaps[first[at] : first[at + 1]].argmax() for at in columns])
    shown = shown[np.argsort(-gaps[shown], kind="stable")[:_MOST_STATES]]
    lower, upper = np.quantile(pooled[..., shown], [0.05, 0.95], axis=0)
    figure, (axes,) = new_figure(1.3 + (0.2 + 0.03 * len(means)) * len(shown))
    for number, label in enumerate(_class_labels(fitted)):
        places = np.arange(len(shown)) + 0.6 * ((number + 0.5) / len(means) - 0.5)
        (line,) = axes.plot(means[number, shown], places, "o", ms=4, label=label)
        axes.hlines(places, lower[number], upper[number], color=line.get_color())
    axes.set_yticks(range(len(shown)), [literal(_state_name(fitted, state)) for state in shown])
    axes.set(xlim=(0, 1), ylim=(len(shown) - 0.5, -0.5), xlabel="probability within the class")
    axes.hlines(np.arange(len(shown)) + 0.5, 0, 1, color=GREY, linewidth=0.3)
    _add_legend(figure)
    return figure


def normals(fitted: MixturePosterior) -> Figure:
    """Each class's mean of the real columns, with its 90% interval and one deviation each way."""
    figure, panels = _real_panels(fitted, 0.7 + 0.2 * len(fitted.weights))
    for line, panel in panels.items():
        panel.use_sticky_edges = False
        for number, label in enumerate(_class_labels(fitted)):
            means = fitted.draws.means[..., number, line]
            mean, deviation = means.mean(), fitted.draws.deviations[..., number, line].mean()
            (dot,) = panel.plot(mean, number, "o", ms=4, label=label)
            colour = dot.get_color()
            panel.hlines(number, *np.quantile(means, [0.05, 0.95]), color=colour)
            panel.barh(number, 2 * deviation, 0.6, mean - deviation, color=colour, alpha=0.2)
        panel.set(yticks=[], ylim=(len(fitted.weights) - 0.5, -0.5))
    _add_legend(figure)
    return figure


def densities(fitted: MixturePosterior) -> Figure:
    """Each real column's histogram, beside the posterior predictive and each class's part of it."""
    figure, panels = _real_panels(fitted, 1.9)
    draws, all_numbers = fitted.draws, fitted.draws.cells_of(fitted.data).numbers
    first, frequencies = draws.states_of(fitted.schema).first_state, fitted.data.frequencies
    for line, panel in panels.items():
        if not (is_number := np.isfinite(all_numbers[line])).any():
            continue
        numbers, edges = all_numbers[line, is_number], _bar_edges(all_numbers[line])
        weights = None if frequencies is None else frequencies[is_number]
        panel.hist(numbers, edges, weights=weights, density=True, color=GREY, alpha=0.4)
        # The model is averaged over the same bars, or a narrow class would dwarf the histogram.
        state = first[fitted.schema.real_positions[line]] + NUMBER
        shares = draws.weights * draws.profiles[..., state]
        shares /= shares.sum(axis=2, keepdims=True)
        below = ndtr((edges - draws.means[..., [line]]) / draws.deviations[..., [line]])
        by_class = (shares[..., None] * np.diff(below)).mean(axis=(0, 1)) / np.diff(edges)
        middles = (edges[1:] + edges[:-1]) / 2
        for heights, label in zip(by_class, _class_labels(fitted), strict=True):
            panel.plot(middles, heights, linewidth=1.2, label=label)
        panel.plot(middles, by_class.sum(axis=0), "k--", linewidth=0.9, label="all classes")
        panel.set(yticks=[])
    _add_legend(figure)
    return figure


def _bar_edges(numbers: Floats) -> Floats:
    """Bars that each span equally many steps of rounding, so that rounding makes no comb."""
    rounding = Rounding.of(numbers)
    span = np.ptp(rounding.values) + rounding.step
    width = rounding.step * np.ceil(span / _HISTOGRAM_BARS / rounding.step)
    # An empty bar at each end shows the mass that the model puts beyond the data.
    edges: Floats = width * np.arange(-1, np.ceil(span / width) + 2)
    return edges + float(rounding.values[0] - rounding.step / 2)


def _real_panels(fitted: MixturePosterior, height: float) -> tuple[Figure, dict[int, Any]]:
    """A titled panel for each real column. Of many, it takes those whose classes differ most."""
    point = fitted.draws.mean()
    separations = np.ptp(point.means, axis=0) / (point.weights @ point.deviations)
    shown = np.sort(np.argsort(-separations, kind="stable")[:_MOST_REAL_COLUMNS]).tolist()
    across = 2 if len(shown) == 4 else min(len(shown), 3)
    down = -(-len(shown) // across)
    figure, axes = new_figure(0.5 + height * down, down, across)
    for unused in axes[len(shown) :]:
        unused.remove()
    for line, panel in zip(shown, axes, strict=False):
        panel.set_title(literal(fitted.schema.real_names[line]), fontsize=9)
        panel.spines["left"].set_visible(False)
    return figure, dict(zip(shown, axes, strict=False))


def _class_labels(fitted: MixturePosterior) -> list[str]:
    return [f"class {number} ({weight:.0%})" for number, weight in enumerate(fitted.weights)]


def _add_legend(figure: Figure) -> None:
    """One legend for panels that all have the same lines."""
    lines = {line.get_label(): line for panel in figure.axes for line in panel.lines}
    if lines:
        across = min(len(lines), 4)
        figure.legend(
            handles=lines.values(), loc="outside upper center", ncols=across, frameon=False
        )


def check(result: PredictiveCheck) -> Figure:
    """Observed statistics against their replicates; red ones lie outside the interval."""
    figure, axes = new_figure(3.8, 1, 2)
    titles = "share of each state", "mutual information of each pair, nats"
    for panel, table, title in zip(axes, (result.marginals, result.pairs), titles, strict=True):
        colours = np.where(outside(table), RED, BLUE)
        observed = table["observed"]
        panel.vlines(observed, table["lower"], table["upper"], colours, linewidth=0.7, alpha=0.6)
        panel.scatter(observed, table["median"], s=8, c=colours)
        panel.axline((0, 0), slope=1, color=GREY, linewidth=0.8, linestyle="--")
        panel.set(xlabel="observed", ylabel="replicated")
        panel.set_title(title, fontsize=10)
    return figure


def comparison(table: pd.DataFrame) -> Figure:
    """PSIS-LOO, with the error of its difference from the best, beside the held-out score."""
    figure, (axes,) = new_figure(3.2)
    errors = 2 * table["diff_se"].fillna(0)
    axes.errorbar(table.index, table["loo"], errors, fmt="o-", color=BLUE, label="PSIS-LOO")
    axes.plot(table.index, table["held_out"], "s--", color=ORANGE, label="held-out folds")
    axes.set(xticks=table.index, xlabel="classes, k", ylabel="log-likelihood per row")
    axes.legend(frameon=False)
    axes.grid(alpha=0.3)
    return figure


def _state_name(fitted: MixturePosterior, state: int) -> str:
    return "{} = {}".format(*fitted.draws.states_of(fitted.schema).state_labels[state])


def _watched(fitted: MixturePosterior) -> dict[str, Floats]:
    draws = fitted.draws
    by_class = np.concatenate([draws.profiles, draws.means, draws.deviations], axis=3)
    k, flat = draws.weights.shape[2], by_class.reshape(*draws.weights.shape[:2], -1)
    panels = {"log posterior density": draws.stats["lp"]} if "lp" in draws.stats else {}
    for number in range(min(k, _MOST_WEIGHTS) if k > 1 else 0):
        panels[f"weight of class {number}"] = draws.weights[..., number]
    varying = np.flatnonzero(np.ptp(flat, axis=(0, 1)) > 0)
    worst = varying[r_hat_and_ess(flat[..., varying])[0].argmax()] if len(varying) else 0
    number, place = divmod(int(worst), by_class.shape[3])
    names = [_state_name(fitted, state) for state in range(draws.profiles.shape[3])]
    names += [f"{kind} of {name}" for kind in ("mean", "deviation") for name in fitted.means.index]
    return panels | {f"class {number}: {names[place]}": flat[..., worst]}
