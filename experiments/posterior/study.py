"""Latent-class posteriors for several numbers of classes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from samefold.data.dataset import Data, as_dataset
from samefold.errors import InputError
from samefold.experiments.harness import labels
from samefold.experiments.harness.compare import compare
from samefold.experiments.harness.labels import PerRow
from samefold.experiments.metrics.statistics import Sampling, difference, estimate
from samefold.experiments.posterior import plots
from samefold.experiments.posterior.plots import PredictiveCheck, predictive_check
from samefold.experiments.report.document import (
    Block,
    Document,
    Heading,
    Picture,
    Showable,
    Table,
    Text,
)
from samefold.experiments.report.progress import progress_bar
from samefold.latent_class.posterior import MixturePosterior, MixtureSampler, leave_one_out
from samefold.models.registry import name_and_settings, with_settings
from samefold.protocol import Model

_MOST_PARETO_K = 0.7
"""Past this, a row's PSIS-LOO estimate is unreliable. From Vehtari, Gelman and Gabry (2017)."""


@dataclass(frozen=True, eq=False, repr=False)
class PosteriorStudy(Showable):
    """The posterior for each k, and their comparison.

    Attributes:
        fits: The posteriors given all the rows, by k.
        table: By k: PSIS-LOO and held-out log-likelihood per row, with the diagnostics.
        checks: The posterior predictive check of each.
        notes: Why a held-out score is missing, if one is.
    """

    fits: Mapping[int, MixturePosterior]
    table: pd.DataFrame
    checks: Mapping[int, PredictiveCheck]
    notes: tuple[str, ...]

    @property
    def failed(self) -> bool:
        """Whether a held-out score is missing."""
        return bool(self.table["held_out"].isna().any())

    def _attachments(self) -> dict[str, Callable[[Path], None]]:
        """`posterior-k<k>.nc` for each k."""

        def write_netcdf(fitted: MixturePosterior, path: Path) -> None:
            fitted.to_arviz().to_netcdf(str(path), engine="h5netcdf")

        return {f"posterior-k{k}.nc": partial(write_netcdf, fit) for k, fit in self.fits.items()}

    def summary(self) -> Document:
        """The comparison, then each posterior's diagnostics in words and its figures."""
        table = self.table
        caption = "Bars are two standard errors of the difference from the best."
        blocks: list[Block] = [
            Table(table, "Log-likelihood per row, by PSIS-LOO and on held-out folds", "comparison"),
            Picture(partial(plots.comparison, table), caption, "comparison"),
            *map(Text, self.notes),
        ]
        for k in self.fits:
            blocks += [Heading(f"k = {k}"), *self._section(k)]
        best, fewest = table["loo"].idxmax(), table.index[table["tie"]].min()
        verdict = f"k = {best} predicts best by PSIS-LOO"
        verdict += "." if fewest == best else f"; k = {fewest} ties with it and is simpler."
        if doubtful := [str(k) for k, fitted in self.fits.items() if fitted.warnings]:
            verdict += f" Not converged: k = {', '.join(doubtful)}."
        return Document("Latent-class posteriors", verdict, blocks)

    def _section(self, k: int) -> Iterator[Block]:
        fitted, check = self.fits[k], self.checks[k]
        found = fitted.diagnostics
        if not found.problems:
            yield Text(
                f"The chains agree (r-hat {found.r_hat:.3f}), with at least {found.ess:.0f} "
                "effective draws of every parameter and no divergences."
            )
        else:
            problems = "; ".join(found.problems)
            longer = "" if len(found.modes) > 1 else "more `draws` and `tune`, or "
            yield Text(f"Do not trust the class profiles yet: {problems}. Try {longer}a smaller k.")
        if unreliable := int(self.table.loc[k, "high_pareto_k"]):
            yield Text(f"PSIS-LOO is unreliable for {unreliable} rows; prefer the held-out score.")
        yield Text(check.sentence)
        if len(fitted.profiles):
            caption = "Class profiles with 90% intervals."
            yield Picture(partial(plots.profiles, fitted), caption, f"profiles-k{k}")
        if len(fitted.means):
            caption = "Class means with 90% intervals; a band is one deviation each way."
            yield Picture(partial(plots.normals, fitted), caption, f"means-k{k}")
            caption = "The data, under the posterior predictive and each class's part of it."
            yield Picture(partial(plots.densities, fitted), caption, f"densities-k{k}")
        for name, draw, caption in (
            ("trace", partial(plots.trace, fitted), "Traces, with one colour per chain."),
            ("rank", partial(plots.ranks, fitted), "Ranks by chain; even bars mean agreement."),
            ("check", partial(plots.check, check), "The data against 95% of its replicates."),
        ):
            yield Picture(draw, caption, f"{name}-k{k}")


def posterior_study(
    data: Data,
    ks: Sequence[int] = (2, 3, 4),
    *,
    model: str | Model = "native.bayesian_mixture",
    folds: int = 5,
    counts: PerRow = None,
    weights: PerRow = None,
    seed: int = 0,
    progress: bool | None = None,
) -> PosteriorStudy:
    """Sample a posterior for each number of classes, and compare them in nats per row.

    Real columns are normal within each class, and are scored by densities in their own units. It
    needs the `arviz` extra.

    Args:
        data: The rows.
        ks: The numbers of classes.
        model: "native.bayesian_mixture" or "pymc.mixture", with any settings but `k`; or an
            instance of either's class, with `k` left at its default.
        folds: The number of folds for the held-out score.
        counts: A column, or a number per row, of the identical observations that each stands for.
        weights: A column, or a number per row, of sampling weights.
        seed: Seeds the chains and the folds.
        progress: Whether to show a progress bar.

    Returns:
        A `PosteriorStudy`. Its `table` has, for each k, the PSIS-LOO and held-out scores and the
        chains' diagnostics. `fits` has the posteriors, and `write` saves them with the figures.

    Example:
        >>> import samefold as sf
        >>> import pandas as pd
        >>> frame = pd.DataFrame({name: [0, 1] * 50 for name in "abc"})  # Two kinds of row.
        >>> sampler = sf.native.BayesianMixture(draws=100, tune=100)
        >>> study = sf.posterior_study(frame, [1, 2], model=sampler, folds=2, progress=False)
        >>> study.table["tie"].to_dict()  # False means clearly behind the best.
        {1: False, 2: True}

    References:
        Vehtari, Gelman and Gabry (2017), "Practical Bayesian model evaluation using leave-one-out
        cross-validation and WAIC".
    """
    _, fixed = name_and_settings(model)
    (table,) = labels.checked_parts(data)
    rows, _ = labels.encoded_part(table, [], counts, weights)
    dataset, ks = as_dataset(rows), sorted(set(ks))
    if not ks or not isinstance(with_settings(model), MixtureSampler):
        raise InputError("This needs at least one k, and native.bayesian_mixture or pymc.mixture.")
    if "k" in fixed:
        raise InputError("Give the numbers of classes as `ks` (-k), not as a setting of the model.")
    samplers = {str(k): with_settings(model, k=k) for k in ks}
    by_folds = compare(dataset, samplers, folds=folds, seed=seed, workers=0, progress=progress)
    fits, checks, loos = {}, {}, {}
    with progress_bar(len(ks), progress) as shown:
        for done, k in enumerate(ks):
            shown.advance(done, f"k = {k} on all the rows")
            fitted = samplers[str(k)].fit(dataset, seed=seed)
            assert isinstance(fitted, MixturePosterior)
            fits[k], checks[k] = fitted, predictive_check(fitted, np.random.default_rng(seed))
            loos[k] = leave_one_out(dataset, fitted.draws)
    sampling = Sampling(None, dataset.counts, dataset.weights)
    best = max(loos.values(), key=lambda loo: sampling.mean(loo.pointwise))
    lines = {}
    for k, loo in loos.items():
        level = estimate(loo.pointwise, sampling)
        gap = difference(loo.pointwise, best.pointwise, sampling)
        lines[k] = {
            "loo": level.mean,
            "se": level.se,
            "diff": gap.mean,
            "diff_se": gap.se,
            "tie": gap.is_tie,
            "held_out": by_folds.table.loc[str(k), "log_likelihood"],
            "r_hat": fits[k].diagnostics.r_hat,
            "ess": round(fits[k].diagnostics.ess),
            "high_pareto_k": int((loo.pareto_k > _MOST_PARETO_K).sum()),
        }
    missed = by_folds.table["note"].drop(by_folds.ranked.index).items()
    notes = tuple(f"No held-out score for k = {k}: {note}" for k, note in missed)
    by_k = pd.DataFrame.from_dict(lines, "index").rename_axis("k")
    return PosteriorStudy(fits, by_k, checks, notes)
